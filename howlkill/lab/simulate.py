"""Feedback with a known answer: the howling paper's two tones, and a public-address loop in a room.

It is made a block at a time. The functions that take an array gather the blocks into a `Scene`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import signal

from howlkill.audio.source import ArraySource, Source
from howlkill.audio.track import blocks
from howlkill.events import Event, Kind
from howlkill.lab.acoustics import ReturnPath, Samples, at_edge_of_instability, diffuse_room, loop_response
from howlkill.lab.truth import echo_in, ringing_of, tones_in

SAFE_GAIN_DB = -10.0
MUTED_DB = -60.0
PAPER_SPANS = ((0.2, 0.5), (0.4, 0.7))  # 2–5 s and 4–7 s of the paper's ten seconds
PAPER_LEVEL = 0.2
RING_OUT_S = 4.0  # after the gain is back to safe, the loop is followed this much further
HISS = 1e-3  # of the amplifier's ceiling, so that a silent room howls too
_BLOCK_FRAMES = 1 << 16


@dataclass(frozen=True)
class Scene:
    """`mixture` is `clean` with the feedback that `events` lists. Both are (frames,) or (frames, channels)."""

    mixture: Samples
    clean: Samples
    events: tuple[Event, ...]


@dataclass(frozen=True)
class Programme:
    """A clean recording. `read(start, stop)` gives (frames, channels) samples."""

    read: Callable[[int, int], Samples]
    rate: int
    channels: int
    frames: int

    def mono(self, start: int, stop: int) -> Samples:
        return self.read(start, stop).mean(axis=1)

    def peak(self, *, mono: bool) -> np.floating:
        read = self.mono if mono else self.read
        return np.max([np.abs(read(*span)).max() for span in blocks(0, self.frames, self.channels)])


class Feedback(Protocol):
    """What is added to every channel of a programme."""

    def pieces(self) -> Iterator[tuple[int, Samples]]:
        """Each piece's first frame and its samples, in order and without overlap. It can be asked only once."""
        ...

    def events(self, sound: Source) -> Sequence[Event]:
        """The truth, given the `sound` of the pieces. The events name no channels."""
        ...


@dataclass(frozen=True, kw_only=True)
class Loop:
    """A microphone, amplifier and loudspeaker whose gain is too high for a while.

    Attributes:
        start_s: When the gain starts to rise.
        duration_s: How long until it starts to fall.
        excess_db: The loop gain meanwhile. Above 0 it howls; just below 0 it rings.
        ramp_s: How long the rise and the fall each take.
        delay_s: The time once round the loop, besides the room's response.
        centre_hz: Where loudspeaker and microphone are most sensitive. The howl settles near here.
        reverb_s: The room's time to decay by 60 dB.
        ceiling: Where the amplifier clips, as a multiple of the programme's peak.
        band: The loudspeaker's and microphone's corner frequencies, as multiples of `centre_hz`.
        direct_db: The direct sound's level over the reverberation's, in a made-up room.
        safe_db: The loop gain at all other times, at which the clean recording is taken to have been made.
        kind: What its true events are called, which decides how they are measured.
    """

    start_s: float = 2.0
    duration_s: float = 3.0
    excess_db: float = 4.0
    ramp_s: float = 0.25
    delay_s: float = 0.012
    centre_hz: float = 2000.0
    reverb_s: float = 0.4
    ceiling: float = 1.0
    band: tuple[float, float] = (0.7, 1.4)
    direct_db: float = 0.0
    safe_db: float = SAFE_GAIN_DB
    kind: Kind = "howl"

    def gain(self, frames: int, rate: int, start: int = 0) -> Samples:
        """The loop gain at each of `frames` samples from `start` on, where 1 is the edge of instability."""
        corners_s = self.start_s + np.array([0, self.ramp_s, self.duration_s, self.duration_s + self.ramp_s])
        corners_db = [self.safe_db, self.excess_db, self.excess_db, self.safe_db]
        times_s = np.arange(start, start + frames) / rate
        return 10 ** (np.interp(times_s, np.maximum.accumulate(corners_s), corners_db) / 20)

    def span(self, frames: int, rate: int, after_s: float = 0) -> range:
        """The frames of a recording from the gain's rise until `after_s` past the end of its fall."""
        end_s = min(self.start_s + self.duration_s + self.ramp_s + after_s, frames / rate)
        return range(max(0, round(self.start_s * rate)), round(end_s * rate))


TYPICAL_LOOPS: dict[Kind, Loop] = {
    "howl": Loop(),
    # A PA with headroom to spare, left just short of howling.
    "ringing": Loop(
        kind="ringing",
        start_s=0,
        duration_s=math.inf,
        excess_db=-1,
        delay_s=0.02,
        ceiling=4,
        band=(0.3, 3),
        centre_hz=1200,
    ),
    # Two devices on one call, close together, until someone mutes.
    "echo": Loop(
        kind="echo",
        duration_s=6,
        excess_db=2,
        ramp_s=0.1,
        delay_s=0.25,
        centre_hz=1500,
        band=(0.4, 2.5),
        direct_db=12,
        safe_db=MUTED_DB,
    ),
}


class PaperTones:
    """Two sines at random frequencies under Hann envelopes, as Ogawa, Kitamura and Ayano add."""

    def __init__(self, programme: Programme, rng: np.random.Generator) -> None:
        self._rate, self._level = programme.rate, PAPER_LEVEL * programme.peak(mono=False)
        self._tones = [  # each one's frames, frequency in Hz, and phase in turns
            (
                range(round(first * programme.frames), round(last * programme.frames)),
                round(rng.uniform(80, min(10_000, 0.4875 * programme.rate)), 1),
                rng.random(),
            )
            for first, last in PAPER_SPANS
        ]

    def pieces(self) -> Iterator[tuple[int, Samples]]:
        for start, stop in blocks(self._tones[0][0].start, self._tones[-1][0].stop, 1):
            piece = np.zeros(stop - start)
            for span, hz, phase in self._tones:
                ages = np.arange(max(start, span.start), min(stop, span.stop)) - span.start
                hann = 0.5 + 0.5 * np.cos(np.pi * (2 * ages + 1 - len(span)) / max(len(span) - 1, 1))
                sine = np.sin(2 * np.pi * (hz * ages / self._rate + phase))
                piece[ages + span.start - start] += self._level * hann * sine
            yield start, piece

    def events(self, sound: Source) -> Sequence[Event]:
        return [Event(span.start / self._rate, span.stop / self._rate, hz, hz, hz) for span, hz, _ in self._tones]


class ClosedLoop:
    """What `loop` feeds back through `room`, an impulse response that is made up if not given."""

    def __init__(self, programme: Programme, rng: np.random.Generator, loop: Loop, room: Samples | None = None) -> None:
        self._programme, self._rng, self._loop, rate = programme, rng, loop, programme.rate
        room = diffuse_room(rate, loop.reverb_s, rng, loop.direct_db) if room is None else room
        band_hz = [loop.band[0] * loop.centre_hz, min(loop.band[1] * loop.centre_hz, 0.49 * rate)]
        self._delay = max(1, round(loop.delay_s * rate))
        path = signal.lfilter(*signal.butter(1, band_hz, "bandpass", fs=rate), room)
        self._path = at_edge_of_instability(path, self._delay)
        self._active = loop.span(programme.frames, rate, RING_OUT_S)

    def pieces(self) -> Iterator[tuple[int, Samples]]:
        programme, loop, delay, end = self._programme, self._loop, self._delay, self._active.stop
        ceiling = loop.ceiling * (programme.peak(mono=True) or 0.1)
        microphone = ReturnPath(self._path, delay)
        heard: Samples = np.zeros(delay)
        step = delay * -(-_BLOCK_FRAMES // delay)
        for start in self._active[::step]:
            piece = np.empty(min(step, end - start))
            gain = loop.gain(len(piece), programme.rate, start)
            sound = programme.mono(start, start + len(piece)) + self._rng.normal(0, HISS * ceiling, len(piece))
            extra_drive = (gain - 10 ** (loop.safe_db / 20)) * sound
            for offset in range(0, len(piece), delay):
                trip = slice(offset, offset + delay)
                piece[trip] = heard[: len(piece) - offset]
                if start + trip.stop < end:
                    heard = microphone.play(ceiling * np.tanh((gain[trip] * heard + extra_drive[trip]) / ceiling))
            yield start, piece

    def events(self, sound: Source) -> Sequence[Event]:
        loop, frames, rate = self._loop, sound.frames, sound.rate
        if loop.kind == "ringing":
            response = 10 ** (loop.excess_db / 20) * loop_response(self._path, self._delay)
            return [ringing_of(response, rate, loop.span(frames, rate))]
        if loop.kind == "echo":  # what was played last still has to come round
            return echo_in(sound, loop.span(frames, rate, loop.delay_s))
        return tones_in(sound, self._active)


def true_events(feedback: Feedback, sound: Source, channels: int) -> tuple[Event, ...]:
    return tuple(replace(event, channels=tuple(range(channels))) for event in feedback.events(sound))


def paper_tones(clean: Samples, rate: int, rng: np.random.Generator) -> Scene:
    """Add `PaperTones` to an array."""
    return _scene(clean, rate, PaperTones(_programme(clean, rate), rng))


def closed_loop(clean: Samples, rate: int, rng: np.random.Generator, loop: Loop, room: Samples | None = None) -> Scene:
    """Add a `ClosedLoop` to an array."""
    return _scene(clean, rate, ClosedLoop(_programme(clean, rate), rng, loop, room))


def _programme(clean: Samples, rate: int) -> Programme:
    samples = clean.reshape(len(clean), -1)
    return Programme(lambda start, stop: samples[start:stop], rate, samples.shape[1], len(samples))


def _scene(clean: Samples, rate: int, feedback: Feedback) -> Scene:
    howl = np.zeros(len(clean))
    for start, piece in feedback.pieces():
        howl[start : start + len(piece)] = piece
    events = true_events(feedback, ArraySource(howl[:, None], rate), clean.size // len(clean))
    return Scene((clean.T + howl).T, clean, events)
