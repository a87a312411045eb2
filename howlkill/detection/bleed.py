"""Whether a howl that is plain in one track has reached another.

There it may be far too faint to find, and a note may lie on its pitch. But only the howl keeps in step with the howl.
"""

import math
from collections.abc import Iterator

import numpy as np
lazy import soxr

from howlkill.audio.source import Source
from howlkill.dsp.ridge import FLANK_BINS, TINY_POWER, ridge_transform
from howlkill.events import Event

STRETCH_S = 2.0  # for this long a microphone stays put, and two recorders' clocks agree
MOST_STRETCHES = 8
FRAMES_ALIKE = 2.0  # overlapping frames: about this many count as one
ROUGH_RATIO = 1.06
LEAST_COHERENCE, TIMES_CHANCE = 0.2, 7.0
PLAIN_COHERENCE, STANDS_OUT = 0.8, 10 ** (9 / 10)  # a brief howl cannot beat chance by much, so it must show too


def clarity_db(source: Source, event: Event) -> float:
    """How far the strongest tone in an event's range stands above its flanks, in the channel where it is clearest."""
    contrasts = [
        _strongest(_spectra(source, start_s, length_s, source.rate), event, source.rate)[2]
        for start_s, length_s in _stretches(event)
    ]
    return float(10 * np.log10(np.concatenate(contrasts, axis=1)).mean(axis=1).max())


def channels_in_step(source: Source, event: Event, other: Source, later_s: float) -> tuple[int, ...]:
    """The channels of `other` that carry an event of `source`. It comes `later_s` later there."""
    agreed, standing_out = np.zeros((2, other.channels))
    most = by_chance = total = TINY_POWER
    for start_s, length_s in _stretches(event):
        column, tone, _ = _strongest(_spectra(source, start_s, length_s, source.rate), event, source.rate)
        heard, contrast = _at(_spectra(other, start_s + later_s, length_s, source.rate), column)
        howl = tone[np.abs(tone).sum(axis=1).argmax()].astype(complex)
        # Only phases are compared, so that a drum hit counts for no more than a pause.
        agreed += np.abs(heard / (np.abs(heard) + TINY_POWER) @ howl.conj()) ** 2
        standing_out += (contrast > STANDS_OUT) @ np.abs(howl)
        most += np.abs(howl).sum() ** 2
        by_chance += FRAMES_ALIKE * np.vdot(howl, howl).real
        total += np.abs(howl).sum()
    beyond_chance = agreed > max(LEAST_COHERENCE * most, TIMES_CHANCE * by_chance)
    plain = (agreed > PLAIN_COHERENCE * most) & (standing_out > total / 2)
    return tuple(np.flatnonzero(beyond_chance | plain).tolist())


def _stretches(event: Event) -> Iterator[tuple[float, float]]:
    """The start and length of each. They cover the event or, if it is long, are spread over it."""
    count = math.ceil((event.end_s - event.start_s) / STRETCH_S)
    length_s = (event.end_s - event.start_s) / count
    for start_s in np.linspace(event.start_s, event.end_s - length_s, min(count, MOST_STRETCHES)):
        yield start_s, length_s


def _spectra(source: Source, start_s: float, length_s: float, rate: int) -> np.ndarray:
    """(channels, frames, bins) at `rate`, whatever the source's own."""
    stft, start = ridge_transform(rate), round(start_s * source.rate)
    size = max(round(length_s * rate), stft.size)
    samples = source.read(start, start + math.ceil((size + 1) * source.rate / rate))
    if source.rate != rate:
        samples = soxr.resample(samples.T, source.rate, rate).T
    return stft.whole_frames(samples[:, :size])


def _strongest(spectra: np.ndarray, event: Event, rate: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's loudest bin in the event's range, and what `_at` gives there."""
    range_hz = event.low_hz, event.high_hz
    if event.frequency_hz and event.high_hz == math.inf:
        range_hz = event.frequency_hz / ROUGH_RATIO, event.frequency_hz * ROUGH_RATIO
    low, high = (round(min(2 * hz / rate, 1) * (spectra.shape[2] - 1)) for hz in range_hz)
    column = low + np.abs(spectra[:, :, low : high + 1]).max(axis=0).argmax(axis=1)
    return column, *_at(spectra, column)


def _at(spectra: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (channels, frames) cells in those bins, and their power over that of their flanks."""
    frame, flanks = np.arange(len(column)), (column[:, None] + FLANK_BINS).clip(0, spectra.shape[2] - 1)
    cells, beside = spectra[:, frame, column], np.median(np.abs(spectra[:, frame[:, None], flanks]), axis=2)
    return cells, (np.abs(cells) ** 2 + TINY_POWER) / (beside**2 + TINY_POWER)
