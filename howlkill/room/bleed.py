"""Whether a PA that rings in one track of a performance is heard ringing in another."""

from dataclasses import replace

import numpy as np

from howlkill.audio.source import Source
from howlkill.dsp import fine_spectrum as fine
from howlkill.dsp.ridge import TINY_POWER
from howlkill.events import Event
from howlkill.room.modes import at_loop_rate, spread_stretches

MOST_STRETCHES, SHORTEST_S = 4, 10.0  # over less, unrelated sounds seem coherent
MODES, MODE_SPACING_BINS, LOWEST_HZ = 5, 16, 100
LEAST_COHERENCE, LEAST_HEIGHT_SHARE = 0.7, 0.5


def channels_ringing_with(source: Source, event: Event, other: Source, later_s: float) -> tuple[int, ...]:
    """The channels of `other` that carry the ringing `event` of `source`. It comes `later_s` later there.

    At the modes they keep in step with the source, and have its peaks too. What only feeds the PA has no peaks.
    """
    start_s, end_s = max(event.start_s, -later_s), min(event.end_s, other.frames / other.rate - later_s)
    if end_s - start_s < SHORTEST_S:
        return ()
    carriers = set()
    for _, first_s, last_s in spread_stretches([replace(event, start_s=start_s, end_s=end_s)], MOST_STRETCHES):
        ringing = at_loop_rate(source, event.channels, first_s, last_s)
        heights = _heights(ringing)
        modes = _highest(heights)
        for channel in range(other.channels):
            heard = at_loop_rate(other, [channel], first_s + later_s, last_s + later_s)
            has_peaks = np.median(_heights(heard)[modes] - LEAST_HEIGHT_SHARE * heights[modes]) > 0
            if has_peaks and np.median(_coherence(ringing, heard, modes)) > LEAST_COHERENCE:
                carriers.add(channel)
    return tuple(sorted(carriers))


def _heights(samples: fine.Floats) -> fine.Floats:
    """How far each bin stands above its surroundings, in both halves of the time."""
    return fine.FineSpectrum.of(samples).halves.min(axis=0)


def _highest(heights: fine.Floats) -> np.ndarray:
    """The bins of the highest peaks, each from another part of the spectrum."""
    starts = np.arange(round(LOWEST_HZ / fine.BIN_HZ), fine.BINS - MODE_SPACING_BINS, MODE_SPACING_BINS)
    peaks = starts + heights[starts[:, None] + np.arange(MODE_SPACING_BINS)].argmax(axis=1)
    return peaks[np.argsort(heights[peaks])[-MODES:]]


def _coherence(first: fine.Floats, second: fine.Floats, bins: np.ndarray) -> np.ndarray:
    length = min(len(first), len(second))
    one, two = (fine.TRANSFORM.whole_frames(samples[:length])[:, bins].T for samples in (first, second))
    return np.abs(np.vecdot(one, two)) ** 2 / (np.vecdot(one, one).real * np.vecdot(two, two).real + TINY_POWER)
