"""Limits on the mask that hold whatever its network says, so that it takes no more than a tone can account for."""

import numpy as np

from howlkill.dsp.means import running_mean
from howlkill.removal.bands import LINE_BINS, Bands, Floats
from howlkill.removal.remainder import Remainder

SKIRT_BINS = 16
MOMENT_FRAMES, LEFT_RATIO = 2, 4.0  # to each side, and of powers
FLOOR_QUANTILE, FLOOR_RATIO = 0.15, 5.0  # in noise, that is nearly the mean
LONG_FRAMES = 60  # about 2 s
STEADY_FRAMES, STEADY_RATIO = 8, 4.0


def restrained(remainder: Remainder, rest_gain: Floats) -> Floats:
    bands = remainder.bands
    if bands.zones:
        return rest_gain
    traces = remainder.traces
    most = _where_left(bands) if traces.is_pure else _far_share(bands, traces.far_share)
    return np.minimum(np.minimum(rest_gain, most), _above_floor(bands))


def _where_left(bands: Bands) -> np.ndarray:
    """The cells around each line, at the moments when it stands out. Elsewhere a mask could only dig holes."""
    cells = np.zeros(bands.power.shape, bool)
    for ridge in bands.ridges:
        distance, power = bands.distance(ridge), bands.power[ridge.frames]
        near = distance < SKIRT_BINS
        line, flanks = (
            running_mean((np.vecdot(power, part) / np.maximum(part.sum(axis=1), 1))[:, None], MOMENT_FRAMES, 0)
            for part in (distance < LINE_BINS, near & (distance > 2 * LINE_BINS))
        )
        cells[ridge.frames] |= near & (line > LEFT_RATIO * flanks)
    return cells[bands.edited]


def _above_floor(bands: Bands) -> np.ndarray | float:
    """The share of each cell that is above what its bin always holds: the room's noise, or a held note."""
    if not bands.has_calm:
        return 1.0
    floor = FLOOR_RATIO * np.quantile(bands.power[bands.calm], FLOOR_QUANTILE, axis=0)
    return np.maximum(1 - np.sqrt(floor / running_mean(bands.power[bands.edited], MOMENT_FRAMES, 0)), 0)


def _far_share(bands: Bands, most: float) -> np.ndarray:
    """How much may go from cells away from the tones and their harmonics.

    The side modes and noise of a long howl last as it does, and what rises above them is a voice or a note.
    """
    near, brief = np.zeros((2, *bands.power.shape), bool)
    for ridge in bands.ridges:
        distance, harmonic_distance = bands.distance(ridge), bands.harmonic_distance(ridge)
        near[ridge.frames] |= (distance < SKIRT_BINS) | (harmonic_distance < LINE_BINS)
        brief[ridge.frames] |= len(ridge.power) < LONG_FRAMES
    level = bands.level[bands.edited]
    steady = STEADY_RATIO * np.exp(np.minimum(running_mean(level, STEADY_FRAMES, 0) - level, 0))
    far = np.where(brief[bands.edited], 1, steady.clip(max=1)) * np.float32(most)
    return np.where(near[bands.edited], 1, far)
