"""Make the clips in this folder. Its README says what to install."""

import subprocess
import tempfile
from pathlib import Path

import mido
import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from scipy import signal

from howlkill.audio.writing import write_audio
from howlkill.lab.acoustics import diffuse_room
from howlkill.lab.simulate import Loop, closed_loop
from howlkill.results import Result
from howlkill.storage.report import json_document

FOLDER = Path(__file__).parent
PEAK = 0.4  # leaves room for the feedback

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TALK = (
    "Good evening, and thank you all for coming. Can you hear me at the back? "
    "Let me turn this up a little, because the hall is much fuller than we expected. "
    "That is better. Now, let us begin with the harbour, and how it was built."
)

SOUND_FONT = "/usr/share/sounds/sf2/FluidR3_GM.sf2"
MUSIC_RATE, MUSIC_S, BEATS_PER_MINUTE = 44_100, 10, 120
PIANO, GUITAR, BASS, DRUMS = 0, 1, 2, 9  # MIDI channels
PROGRAMS_AND_PANS = {PIANO: (0, 48), GUITAR: (25, 88), BASS: (32, 64)}
KICK, SNARE, HI_HAT = 36, 38, 42
CHORDS = ((38, 57, 62, 66), (35, 59, 62, 66), (31, 55, 59, 62), (33, 57, 61, 64))  # D, Bm, G, A; the bass first
MELODY = (  # (pitch, beats)
    *((69, 1), (74, 0.5), (76, 0.5), (78, 1.5), (76, 0.5), (74, 0.5), (73, 0.5), (71, 1), (66, 1), (71, 1)),
    *((74, 0.5), (71, 0.5), (79, 1), (78, 0.5), (76, 0.5), (74, 1), (76, 1.5), (73, 0.5), (69, 1), (73, 1), (74, 2)),
)


def speech(rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """A talk in a small hall."""
    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json"))
    voice = PiperVoice.load(model, config)
    rate = voice.config.sample_rate
    pause = np.zeros(rate // 4)
    sentences = voice.synthesize(TALK, SynthesisConfig(normalize_audio=False))
    dry = np.concatenate([pause, *(part for sentence in sentences for part in (sentence.audio_float_array, pause))])
    wet = signal.fftconvolve(dry, diffuse_room(rate, 0.4, rng, direct_db=14))[: len(dry)]
    return wet + rng.normal(0, 1e-3 * np.abs(wet).max(), len(wet)), rate


def score() -> list[tuple[int, int, float, float, int]]:
    """Four bars and a last chord, as (channel, pitch, start beat, beats, velocity)."""
    starts = np.cumsum([0, *(beats for _, beats in MELODY)])
    notes = [(PIANO, pitch, start, beats, 92) for (pitch, beats), start in zip(MELODY, starts, strict=False)]
    for bar, (root, *triad) in enumerate(CHORDS):
        for eighth in range(8):
            beat = 4 * bar + eighth / 2
            notes.append((GUITAR, triad[(0, 1, 2, 1)[eighth % 4]], beat, 0.9, 70))
            notes.append((DRUMS, HI_HAT, beat, 0.2, 45 if eighth % 2 else 62))
            if eighth in (0, 3, 4):
                notes += [(BASS, root + 7 * (eighth == 4), beat, 0.45 if eighth == 3 else 1.4, 90)]
                notes += [(DRUMS, KICK, beat, 0.2, 78)]
            if eighth in (2, 6):
                notes.append((DRUMS, SNARE, beat, 0.2, 66))
    root, *triad = CHORDS[0]
    return [*notes, (BASS, root, 16, 2, 90), *((GUITAR, pitch, 16, 2, 70) for pitch in triad)]


def music(rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """The score, played a little unevenly."""
    song = mido.MidiFile()
    track = song.add_track()
    track.append(mido.MetaMessage("set_tempo", tempo=mido.bpm2tempo(BEATS_PER_MINUTE)))
    for channel, (program, pan) in PROGRAMS_AND_PANS.items():
        track.append(mido.Message("program_change", channel=channel, program=program))
        track.append(mido.Message("control_change", channel=channel, control=10, value=pan))
    changes = []
    for channel, pitch, beat, beats, velocity in score():
        start = 0.5 + beat + rng.uniform(0, 0.02)
        changes += [
            (start, channel, pitch, velocity + int(rng.integers(-8, 9))),
            (start + 0.95 * beats, channel, pitch, 0),
        ]
    now = 0
    for beat, channel, pitch, velocity in sorted(changes):
        tick = round(beat * song.ticks_per_beat)
        track.append(mido.Message("note_on", channel=channel, note=pitch, velocity=velocity, time=tick - now))
        now = tick
    with tempfile.TemporaryDirectory() as folder:
        midi, wave = f"{folder}/song.mid", f"{folder}/song.wav"
        song.save(midi)
        render = ["-r", str(MUSIC_RATE), "-O", "float", "-F", wave, SOUND_FONT, midi]
        subprocess.run(["fluidsynth", "-niq", *render], check=True)
        return soundfile.read(wave, frames=MUSIC_S * MUSIC_RATE)


def save(name: str, suffix: str, clean: np.ndarray, rate: int, loop: Loop, rng: np.random.Generator) -> None:
    scene = closed_loop(clean * (PEAK / np.abs(clean).max()), rate, rng, loop)
    mixture = FOLDER / f"{name}_feedback{suffix}"
    write_audio(FOLDER / f"{name}_clean.flac", scene.clean, rate, overwrite=True, subtype="PCM_16")
    write_audio(mixture, scene.mixture, rate, overwrite=True, subtype="PCM_16")
    truth = json_document([Result(mixture.name, "feedback", scene.events)])
    mixture.with_suffix(".json").write_text(truth + "\n", encoding="utf-8")


def main() -> None:
    rng = np.random.default_rng(0)
    save("music", ".flac", *music(rng), Loop(start_s=3, duration_s=3.5, centre_hz=1300, ceiling=0.6), rng)
    save("speech", ".wav", *speech(rng), Loop(start_s=5, duration_s=3.5, centre_hz=2400, ceiling=0.6), rng)


if __name__ == "__main__":
    main()
