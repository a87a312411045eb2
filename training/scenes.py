"""Training scenes: a programme, put through rooms and equipment, with or without feedback."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr

from howlkill.audio.source import ArraySource
from howlkill.dsp.fades import fade
from training import howls, instruments, loops
from training.clips import FOLDS, HELD_OUT, Clip, excerpt
from training.draw import Rng, gain, log_uniform, rms, wander, weighted
from training.equipment import as_mp3, automatic_gain, coloured, in_room, with_effect
from training.everyday import everyday_sound, lone_bell

RATES = {8000: 1, 16000: 10, 22050: 5, 32000: 1, 44100: 1.6, 48000: 1}
LOOPS = {"howl": 24, "chirp": 9, "runaway": 6, "ringing": 17, "echo": 13, "suppressed": 0, "resonant": 0, "moving": 0}
DRAWN = {
    "swell": (howls.swelling_tones, 6),
    "whistle": (howls.standing_whistle, 6),
    "wild": (howls.wild_howl, 17),
    "saturated": (howls.saturated_howl, 3),
    "recurring": (howls.recurring_bursts, 3),
}
KINDS = {  # for each family of scenes with feedback. The later ones give more of what is hard to learn
    "feedback": LOOPS | {name: odds for name, (_, odds) in DRAWN.items()},
    "ringing": {"ringing": 1},
    "subtle": {"suppressed": 16, "echo": 24, "whistle": 18, "howl": 22, "chirp": 8, "wild": 12},
    "phrases": {"resonant": 50, "howl": 22, "suppressed": 8, "wild": 10, "swell": 10},
    "lone feedback": {"wild": 56, "saturated": 12, "howl": 16, "runaway": 16},
    "bare": {"echo": 45, "runaway": 30, "ringing": 15, "suppressed": 10},
    "whistles": {"whistle": 1},
    "moving": {"moving": 1},
}
PROGRAMMES = {  # for each family of scenes
    "clean": {"speech": 19, "music": 48, "notes": 8, "ambience": 7, "sampled": 13, "synthetic": 5},
    "feedback": {"speech": 47, "music": 43, "notes": 1, "ambience": 3, "sampled": 6},
    "everyday": {"speech": 55, "music": 15, "ambience": 30},
    "ringing": {"speech": 42, "music": 54, "sampled": 4},
    "subtle": {"speech": 38, "music": 56, "sampled": 6},
    "phrases": {"speech": 85, "music": 15},
    "lone feedback": {"ambience": 1},
    "lone sounds": {"notes": 30, "ambience": 30, "sampled": 10, "synthetic": 12, "music": 10, "speech": 8},
    "bare": {"speech": 85, "music": 15},
    "long music": {"music": 1},
    "lone bells": {"ambience": 1},
    "signals": {"speech": 80, "music": 12, "ambience": 8},
    "whistles": {"speech": 55, "music": 45},
    "moving": {"speech": 45, "music": 55},
}
DURATIONS_S = {
    "clean": {(0.8, 6): 2, (6, 20): 4.5, (20, 50): 3.5},
    "ringing": {(5, 15): 2.5, (15, 50): 7.5},
    "bare": {(3, 15): 1},
    "long music": {(30, 50): 1},
    "whistles": {(8, 50): 1},
    "recurring": {(10, 45): 1},
    "runaway": {(2, 20): 8, (20, 45): 1},
    "feedback": {(2, 7): 1, (7, 20): 7.5, (20, 50): 1.5},
}
DUCKING_RATE = 50
HELD_OUT_ONE_IN = 7
FULL_SCALE = 32768  # scenes are rounded to 16 bits, as most recordings are


@dataclass(frozen=True)
class Scene:
    """`reference` is `mixture` without its feedback. Both are (channels, frames); a clean scene has no reference.

    Under a howl, a recorder's automatic gain turned the programme down by `ducking_db`, given `DUCKING_RATE` times
    a second. `reference` is turned down with it. `delay_s` and `top_gain_db` describe a simulated loop.
    """

    kind: str
    programme: str
    fold: int
    rate: int
    mixture: np.ndarray
    reference: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    ducking_db: np.ndarray = field(default_factory=lambda: np.zeros(0))
    delay_s: float = 0.0
    top_gain_db: float = -np.inf

    @property
    def source(self) -> ArraySource:
        return ArraySource(self.mixture.T, self.rate)

    @property
    def duration_s(self) -> float:
        return self.mixture.shape[1] / self.rate

    @property
    def identity(self) -> int:
        """A number that few other scenes have, for seeds."""
        return zlib.crc32(self.mixture[0, ::97].tobytes()) << 20 | self.mixture.shape[1] % (1 << 20)


def as_recorded(clip: Clip) -> Scene:
    """A whole clip with nothing done to it."""
    samples, rate = sf.read(clip.path, dtype="float32", always_2d=True)
    return Scene("as recorded", clip.kind, clip.fold, rate, samples.T)


def fold_of(index: int) -> int:
    """Whose artists a scene is made of."""
    return index % FOLDS if index % HELD_OUT_ONE_IN else HELD_OUT


def make_scene(index: int, family: str, clips: list[Clip], room_paths: list[Path]) -> Scene:
    rng, fold = np.random.default_rng([3, list(PROGRAMMES).index(family), index]), fold_of(index)
    rate, programme_kind = weighted(rng, RATES), weighted(rng, PROGRAMMES[family])
    kind = weighted(rng, KINDS[family]) if family in KINDS else "clean"
    lone = family.startswith("lone")
    alone = rng.random() < {"howl": 0.08, "runaway": 0.2, "wild": 0.2, "recurring": 0.25}.get(kind, 0) or lone
    durations_s = {(0.8, 4): 6, (4, 12): 3} if alone and kind != "recurring" else DURATIONS_S.get(kind)
    durations_s = DURATIONS_S[family] if family in ("bare", "long music", "whistles") else durations_s
    duration_s = log_uniform(rng, *weighted(rng, durations_s or DURATIONS_S["feedback"]))
    alone &= kind != "clean" and family not in ("phrases", "bare")
    own_rooms = [path for place, path in enumerate(room_paths) if (place % HELD_OUT_ONE_IN == 0) == (fold == HELD_OUT)]

    def room() -> np.ndarray:
        response, native_rate = sf.read(own_rooms[rng.integers(len(own_rooms))], dtype="float32", always_2d=True)
        response = response[np.argmax(np.abs(response[:, 0]) > 0.05 * np.abs(response).max()) :, 0]
        return soxr.resample(response, native_rate, rate)

    def cut(of_kind: str) -> np.ndarray:
        same_kind = [clip for clip in clips if clip.kind == of_kind] or clips
        choices = [clip for clip in same_kind if clip.fold == fold] or same_kind
        joined = of_kind == "speech" or kind != "clean" or rng.random() < 0.3
        return excerpt(choices, duration_s, rate, rng, joined=joined)

    programme = cut(programme_kind)
    if rng.random() < 0.15:  # a voice over music, a soloist over a band, an audience behind either
        other_kind = weighted(rng, {"speech": 3, "music": 3, "ambience": 2, "sampled": 1})
        other = cut(other_kind)[: len(programme)]
        programme[: len(other)] += other * np.float32(gain(rng.uniform(-25, -2)))
        programme_kind = "mixed" if programme_kind == "speech" != other_kind else programme_kind
    if family == "clean" and len(programme) > rate and rng.random() < 0.16:
        programme = with_effect(programme, rate, rng)
    if rng.random() < (
        0.4 if family == "bare" or (kind == "clean" and programme_kind in ("speech", "synthetic")) else 0.2
    ):
        programme = in_room(programme, room())
    elif rng.random() < 0.3:  # close to the microphone, the room is faint
        wet = in_room(programme, room())
        programme = programme + wet * np.float32(rms(programme) / rms(wet) * gain(rng.uniform(-25, -6)))
    if family == "phrases":  # with silence around it, a phrase must still not pass for part of the howl
        talking = wander(rng, len(programme), rate, log_uniform(rng, 0.1, 0.4)) + rng.uniform(-0.3, 0.6)
        programme = programme * np.clip(15 * (talking - min(0, talking.max() - 0.5)), 0, 1)
    if family == "everyday":
        programme, programme_kind = _with_everyday_sound(programme, rate, room, cut, rng), "everyday"
    elif family == "lone sounds" and rng.random() < 0.35:  # a bell, a beeper or a cry, with nothing else
        frames = round(log_uniform(rng, 1.5, 30) * rate)
        programme, programme_kind = everyday_sound(frames, rate, rng) + 1e-6 * rng.standard_normal(frames), "everyday"
    elif family == "lone bells":
        programme, programme_kind = lone_bell(rate, rng), "everyday"
    programme = coloured(programme, rate, rng)
    signal_share = {"signals": 1, "everyday": 0, "long music": 0}.get(family, 0.07 if kind == "clean" else 0.01)
    if signal_share and rng.random() < signal_share:
        programme, programme_kind = instruments.with_signal_tones(programme, rate, rng), "tones"
    if alone:
        programme_kind = "none"

    if kind in LOOPS:
        heard = loops.loop_scene(
            kind, _knock(len(programme), rate, rng) if alone else programme, rate, room, rng, bare=family == "bare"
        )
        if kind == "suppressed" and rng.random() < 0.5:  # a second mode takes its turn
            second = loops.loop_scene(kind, programme, rate, room, rng)
            heard = replace(heard, mixture=heard.mixture + second.mixture - second.reference)
    elif kind in DRAWN:
        howl = DRAWN[kind][0](programme, rate, room, rng)
        if family == "whistles":  # the microphone is switched on, or off, in the course of the recording
            start, stop = np.sort(rng.uniform([-0.3, 0.6], [0.4, 1.3]) * len(howl)).astype(int)
            howl = fade(howl, *[round(log_uniform(rng, 1e-3, 0.5) * rate)] * 2, start, stop)
        if alone:
            programme = _room_tone(len(howl), rate, rng) * rms(howl) * gain(rng.uniform(-80, -22))
        heard = loops.Heard(programme + howl, programme, 0.0, -np.inf, np.inf)
    else:
        if rng.random() < (0.35 if programme_kind == "speech" else 0.08):  # a PA with gain to spare
            path, _ = loops.draw_path("ringing", rate, room, rng, bare=rng.random() < 0.15)
            programme = loops.through_stable_loop(programme, path, rng.uniform(-16, -7.5), rate)
        heard = loops.Heard(programme, programme, 0.0, -np.inf, np.inf)
    mixture, reference, ducking_db = _recorded(heard, kind, rate, room, rng)
    if lone and rng.random() < 0.3:  # an editor's cut or a codec's delay leaves a moment of silence
        lead = ((0, 0), (rng.integers(rate // 8), 0))
        mixture, reference, ducking_db = np.pad(mixture, lead), np.pad(reference, lead), np.zeros(0)
    reference = reference[:0, :0] if kind == "clean" else reference
    mixture, reference = ((np.rint(x * FULL_SCALE) / FULL_SCALE).astype(np.float32) for x in (mixture, reference))
    return Scene(kind, programme_kind, fold, rate, mixture, reference, ducking_db, heard.delay_s, heard.top_gain_db)


def _room_tone(frames: int, rate: int, rng: Rng) -> np.ndarray:
    return coloured(
        np.cumsum(rng.standard_normal(frames)) * rng.uniform(0, 0.02) + rng.standard_normal(frames), rate, rng
    )


def _knock(frames: int, rate: int, rng: Rng) -> np.ndarray:
    """A knock on the microphone, which also sets the amplifier's ceiling, and then only the room's hiss."""
    quiet = _room_tone(frames, rate, rng) * np.float32(gain(rng.uniform(-60, -25)))
    knock = rng.standard_normal(rate // 100) * np.hanning(rate // 100)
    quiet[rng.integers(len(quiet) // 4) :][: len(knock)] += knock
    return quiet


def _with_everyday_sound(
    programme: np.ndarray, rate: int, room: loops.Rooms, cut: Callable[[str], np.ndarray], rng: Rng
) -> np.ndarray:
    sound = np.zeros(len(programme))
    if rng.random() < 0.45:  # a real one: an animal, a ringtone, applause, a note, a sting of music
        real = cut(weighted(rng, {"ambience": 6, "notes": 1.5, "music": 2}))
        real = real[: min(len(sound), int(log_uniform(rng, 0.5, 10) * rate))]
        fade = np.minimum(np.arange(len(real), 0, -1) / (0.1 * rate), 1)
        sound[rng.integers(len(sound) - len(real) + 1) :][: len(real)] = real * fade
    else:
        sound = everyday_sound(len(programme), rate, rng)
    if rng.random() < 0.6:
        sound = in_room(sound, room())
    return programme + sound / (np.abs(sound).max() + 1e-12) * rms(programme) * gain(rng.triangular(-5, 14, 45))


def _recorded(
    heard: loops.Heard, kind: str, rate: int, room: loops.Rooms, rng: Rng
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mixture, the reference and the ducking, as a desk's feed or a recorder in the audience has them."""
    signals = [heard.mixture] if kind == "clean" else [heard.mixture, heard.reference]
    in_audience, channels = rng.random() < (0.33 if kind in ("howl", "ringing") else 0.17), 1 + (rng.random() < 0.08)
    if in_audience:
        rooms = [room() for _ in range(channels)]
        recorded = [np.stack([in_room(x, each) for each in rooms]) for x in signals]
    else:
        lag, balance = rng.integers(rate // 1000), rng.uniform(0.3, 1)
        recorded = [np.stack([x, balance * np.roll(x, lag)][:channels]).astype(np.float32) for x in signals]
    mixture, reference, ducking_db = recorded[0], recorded[-1], np.zeros(0)
    if kind != "ringing" and rng.random() < (0.45 if in_audience else 0.06):
        ceiling, release_db_per_s = np.abs(reference).max() * log_uniform(rng, 0.4, 1.5), log_uniform(rng, 5, 100)
        ducked, usual = (automatic_gain(x, rate, ceiling, release_db_per_s) for x in (mixture, reference))
        mixture, reference = mixture * ducked, reference * ducked
        ducking_db = 20 * np.log10(usual / ducked)[:: rate // DUCKING_RATE]
    elif kind in LOOPS and not in_audience and rng.random() < (0.6 if kind == "runaway" else 0.12):
        mixture = mixture.clip(-heard.ceiling, heard.ceiling)  # the recorder is the loop's own converter
        if rng.random() < 0.4:  # converting the rate afterwards hides the ceiling
            mixture = soxr.resample(soxr.resample(mixture.T, rate, 0.9 * rate), 0.9 * rate, rate).T
            mixture = np.pad(mixture, ((0, 0), (0, 2)))[:, : reference.shape[1]]
    elif rng.random() < 0.05:
        ceiling = np.abs(mixture).max() * rng.uniform(0.2, 0.9)
        mixture = mixture.clip(-ceiling, ceiling)
    scale = np.float32(gain(rng.uniform(-22, -1)) / max(np.abs(mixture).max(), np.abs(reference).max(), 1e-9))
    mixture, reference = mixture * scale, reference * scale
    return as_mp3(mixture, rate, rng) if rng.random() < 0.03 else mixture, reference, ducking_db
