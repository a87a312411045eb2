"""Clean sounds that resemble feedback and that open recordings lack: organs, choirs, winds, whistling, bells."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mido
import numpy as np
import soundfile as sf
from scipy import ndimage, signal

from training.draw import Rng, gain, log_uniform, oscillate, rms, wander, weighted

MUSIC_RATE = 32000
SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 2, 4, 7, 9), tuple(range(12)))
# General MIDI: tuned percussion, organs, harmonics, strings, voices, reeds, pipes, leads and pads.
PURE_PROGRAMS = (
    *range(4, 6),
    *range(8, 24),
    31,
    40,
    44,
    48,
    *range(52, 55),
    60,
    *range(64, 81),
    82,
    85,
    *range(88, 104),
)


def melody(rng: Rng, duration_s: float, centre: float, beat_s: float, key: list[int]) -> Iterator[tuple[float, ...]]:
    """(start in s, length in s, MIDI pitch) of a line that walks about `centre` in `key`, with the odd long note."""
    pitches = [pitch for pitch in range(24, 109) if pitch % 12 in key]
    home = position = int(np.abs(np.array(pitches) - centre).argmin())
    time_s, legato = rng.uniform(0, beat_s), rng.uniform(0.7, 1.05)
    while time_s < duration_s:
        length_s = min(beat_s * weighted(rng, {0.5: 4, 1: 6, 2: 3, 4: 1.2, 8: 0.5}), rng.uniform(6, 12))
        step = round(rng.normal(0.2 * (home - position), 2 if rng.random() < 0.9 else 6))
        position = int(np.clip(position + step, 0, len(pitches) - 1))
        if rng.random() < 0.9:
            yield time_s, length_s * legato, pitches[position]
        time_s += length_s


def draw_key(rng: Rng) -> list[int]:
    tonic = rng.integers(12)
    return [(tonic + step) % 12 for step in SCALES[rng.integers(len(SCALES))]]


def sampled_piece(rng: Rng, duration_s: float, soundfont: Path, lead: int) -> np.ndarray:
    """A solo or a small ensemble led by General MIDI program `lead`, played by FluidSynth."""
    key, beat_s, messages = draw_key(rng), log_uniform(rng, 0.25, 1.5), []
    for channel in range(weighted(rng, {1: 4, 2: 2, 3: 2, 5: 2})):
        program = lead if channel == 0 or rng.random() < 0.35 else int(rng.integers(112))
        messages.append((0.0, mido.Message("program_change", channel=channel, program=program)))
        centre, pace = (rng.uniform(58, 92), 1) if channel == 0 else (rng.uniform(38, 76), rng.choice([0.5, 1, 2, 4]))
        for start_s, length_s, pitch in melody(rng, duration_s, centre, beat_s * pace, key):
            for time_s, velocity in ((start_s, int(rng.integers(55, 115))), (start_s + length_s - 0.005, 0)):
                messages.append((time_s, mido.Message("note_on", channel=channel, note=pitch, velocity=velocity)))
        if rng.random() < 0.5:  # swells
            for step, swell in enumerate(wander(rng, int(50 * duration_s), 50, rng.uniform(0.1, 0.6))):
                value = int(np.clip(90 + 20 * swell, 30, 127))
                messages.append((step / 50, mido.Message("control_change", channel=channel, control=11, value=value)))
    track, now = mido.MidiTrack(), 0
    for time_s, message in sorted(messages, key=lambda timed: timed[0]):
        tick = round(960 * time_s)
        track.append(message.copy(time=tick - now))
        now = tick
    with tempfile.TemporaryDirectory() as folder:
        score, audio = Path(folder, "piece.mid"), Path(folder, "piece.wav")
        mido.MidiFile(tracks=[track]).save(score)
        effects = ["-R", str(rng.integers(2)), "-C", "0", "-o", "synth.dynamic-sample-loading=1"]
        render = ["-O", "float", "-r", str(MUSIC_RATE), "-F", str(audio), str(soundfont), str(score)]
        subprocess.run(["fluidsynth", "-niq", *effects, *render], check=True, capture_output=True)
        return sf.read(audio, frames=int(duration_s * MUSIC_RATE))[0].mean(axis=1)


def glided_line(rng: Rng, duration_s: float) -> np.ndarray:
    """Whistling, or a singer: one voice that slides between notes, with vibrato, jitter and breath."""
    frames, whistles = int(duration_s * 200), rng.random() < 0.6
    centre = rng.uniform(80, 96) if whistles else rng.uniform(55, 79)
    pitch, level = np.full(frames, centre), np.zeros(frames)
    for start_s, length_s, note in melody(rng, duration_s, centre, log_uniform(rng, 0.25, 1.2), draw_key(rng)):
        pitch[int(200 * start_s) :] = note + rng.normal(0, 0.15)
        level[int(200 * start_s) : int(200 * (start_s + length_s))] = gain(rng.normal(0, 3))
    pitch = ndimage.gaussian_filter1d(pitch, rng.uniform(2, 10))
    vibrato = np.sin(oscillate(rng.uniform(4.5, 7) + 0.3 * wander(rng, frames, 200, 1), 200, rng))
    pitch += vibrato * log_uniform(rng, 0.01, 1.2) * np.abs(wander(rng, frames, 200, 0.5))
    pitch += log_uniform(rng, 0.03, 0.15) * wander(rng, frames, 200, 1.5)
    pitch += log_uniform(rng, 0.015, 0.08) * wander(rng, frames, 200, 12)
    level = ndimage.gaussian_filter1d(level, rng.uniform(2, 14)) * gain(
        2.5 * wander(rng, frames, 200, rng.uniform(1, 5))
    )
    position = np.arange(int(duration_s * MUSIC_RATE)) * (200 / MUSIC_RATE)
    hz, level = (np.interp(position, np.arange(frames), x) for x in (440 * 2 ** ((pitch - 69) / 12), level))
    phase, slope_db = oscillate(hz, MUSIC_RATE, rng), rng.uniform(18, 45) if whistles else rng.uniform(4, 16)
    voice = rng.standard_normal(len(hz)) * gain(rng.uniform(-55, -30))
    for number in range(1, 4 if whistles else 9):
        voice += gain(rng.normal(-slope_db * (number - 1), 4)) * np.sin(number * phase) * (number * hz < 15000)
    return voice * level


def additive_piece(rng: Rng, duration_s: float) -> np.ndarray:
    """Lines on an instrument of a few pure partials: flue pipes, glass, bells, bars and plain synthesisers."""
    ratios = weighted(rng, {(1, 2, 3, 4): 4, (1, 3, 5): 2, (1, 2.76, 5.4): 1, (1, 4, 10): 1, (0.5, 1, 1.19, 1.5, 2): 1})
    if rng.random() < 0.3:  # bells, plates and gongs have many partials in no order
        ratios = (1, *np.exp(rng.uniform(0.1, 3, rng.integers(3, 22))))
    levels = gain(rng.normal(0, 5, len(ratios)) - log_uniform(rng, 3, 100) / len(ratios) * np.abs(np.log2(ratios)))
    struck = rng.random() < (0.85 if len(ratios) > 5 else 0.4)
    attack_s = log_uniform(rng, 0.001, 0.01) if struck else log_uniform(rng, 0.01, 1.2)
    release_s = log_uniform(rng, 0.15, 1.5) if struck else log_uniform(rng, 0.02, 0.4)
    beating_hz = rng.uniform(0.3, 6) * (rng.random() < 0.4)
    key, beat_s, piece = draw_key(rng), log_uniform(rng, 0.3, 2), np.zeros(int(duration_s * MUSIC_RATE))
    for _ in range(rng.integers(1, 4)):
        for start_s, length_s, note in melody(rng, duration_s, rng.uniform(52, 92), beat_s, key):
            span = piece[int(start_s * MUSIC_RATE) :][: int((length_s * (not struck) + 7 * release_s) * MUSIC_RATE)]
            time_s = np.arange(len(span), dtype=np.float32) / MUSIC_RATE
            fade = np.maximum(time_s - length_s * (not struck), 0) / release_s
            swell = -np.expm1(-time_s / attack_s) * (1 + 0.4 * np.cos(2 * np.pi * beating_hz * time_s))
            for ratio, level in zip(ratios, levels * gain(rng.normal(0, 3)), strict=True):
                if (hz := ratio * 440 * 2 ** ((note - 69) / 12)) < 15000:
                    decay = np.exp(-fade * (ratio**0.7 if struck else 1))
                    span += level * swell * decay * np.sin(2 * np.pi * (hz * time_s.astype(float) + rng.random()))
    return piece


def with_signal_tones(programme: np.ndarray, rate: int, rng: Rng) -> np.ndarray:
    """`programme` with tones that are meant to be there, or are not feedback: line-up, beeps, phones, hum, whine."""
    time_s, kind = (
        np.arange(len(programme)) / rate,
        weighted(rng, {"line-up": 2, "beep": 3, "phone": 3, "hum": 3, "electrical": 4}),
    )
    level = rms(programme) * gain(rng.uniform(-8, 14))
    if kind == "electrical":  # pilot tones, monitors and power supplies: faint, and as steady as a clock
        hz = rng.uniform(0.1, 0.49) * rate * (1 + log_uniform(rng, 1e-7, 5e-5) * wander(rng, len(time_s), rate, 0.3))
        whine = np.sin(oscillate(hz, rate, rng)) * gain(log_uniform(rng, 0.02, 2) * wander(rng, len(time_s), rate, 1))
        return programme + whine * rms(programme) * gain(rng.uniform(-55, -24))
    if kind == "hum":
        mains_hz = rng.choice([50, 60]) * (1 + 3e-4 * wander(rng, len(time_s), rate, 0.05))
        phase, slope_db = oscillate(mains_hz, rate, rng), rng.uniform(0.5, 6)
        hum = sum(gain(rng.normal(-slope_db * n, 7)) * np.sin(n * phase) for n in range(1, rng.integers(2, 14)))
        return programme + hum / rms(hum) * level * gain(rng.uniform(-30, -5))
    start_s, gate = rng.uniform(0, 0.6 * time_s[-1]), np.zeros(len(time_s))
    if kind == "line-up":
        tones_hz, start_s = [rng.choice([1000, 1000, 997, 400, 440, 100, 3000])], start_s * rng.integers(2)
        gate[(time_s >= start_s) & (time_s < start_s + log_uniform(rng, 1, 60))] = 1
    elif kind == "beep":
        tones_hz = [1000 if rng.random() < 0.6 else log_uniform(rng, 400, 3500)]
        for at_s in rng.uniform(0, time_s[-1], rng.integers(1, 5)):
            gate[(time_s >= at_s) & (time_s < at_s + log_uniform(rng, 0.15, 1.5))] = 1
    else:
        key_hz = (rng.choice([697, 770, 852, 941]), rng.choice([1209, 1336, 1477]))
        tones_hz = weighted(rng, {(350, 440): 1, (440, 480): 1, (480, 620): 1, (425,): 2, (400, 450): 1, key_hz: 3})
        on_s, off_s = weighted(rng, {(0.5, 0.5): 1, (2, 4): 1, (1, 4): 1, (0.25, 0.25): 1, (0.4, 0.2): 1, (5, 0): 1})
        gate[((time_s - start_s) % (on_s + off_s) < on_s) & (abs(time_s - start_s - 5) < 5)] = 1
    gate = signal.oaconvolve(gate, (edge := np.ones(int(log_uniform(rng, 1, 0.015 * rate)))) / len(edge), "same")
    tones = sum(np.sin(2 * np.pi * (hz * time_s + rng.random())) for hz in tones_hz)
    return programme * (1 - gate * (rng.random() < 0.6)) + level * gate * tones
