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
DOUBT_EXPONENT = 4


def restrained(remainder: Remainder, rest_gain: Floats) -> Floats:
    bands, traces = remainder.bands, remainder.traces
    if bands.zones:
        return rest_gain
    near, left, brief = np.zeros((3, *bands.power.shape), bool)
    for ridge in bands.ridges:
        distance = bands.distance(ridge)
        near[ridge.frames] |= (skirts := distance < SKIRT_BINS)
        brief[ridge.frames] |= len(ridge.power) < LONG_FRAMES
        if traces.is_passing:  # where the line is gone, a mask could only dig holes
            left[ridge.frames] |= skirts & _stands_out(bands.power[ridge.frames], distance)
        else:
            left[ridge.frames] |= skirts | (bands.harmonic_distance(ridge) < LINE_BINS)
    near, left, brief = (x[bands.edited] for x in (near, left, brief))
    most = np.where(near | left, left, np.where(brief, 1, _steady_share(bands)) * np.float32(traces.far_share))
    if traces.is_passing:  # what stands out for a moment is as often a voice, so only a sure mask counts in full
        rest_gain = rest_gain**DOUBT_EXPONENT
    return np.minimum(np.minimum(rest_gain, most), _above_floor(bands))


def _stands_out(power: Floats, distance: Floats) -> np.ndarray:
    """For each frame, whether the line that the cells are at `distance` from is above its flanks."""
    line, flanks = (
        running_mean((np.vecdot(power, part) / np.maximum(part.sum(axis=1), 1))[:, None], MOMENT_FRAMES, 0)
        for part in (distance < LINE_BINS, (distance > 2 * LINE_BINS) & (distance < SKIRT_BINS))
    )
    return line > LEFT_RATIO * flanks


def _above_floor(bands: Bands) -> np.ndarray | float:
    """The share of each cell that is above what its bin always holds: the room's noise, or a held note."""
    if not bands.has_calm:
        return 1.0
    floor = FLOOR_RATIO * np.quantile(bands.power[bands.calm], FLOOR_QUANTILE, axis=0)
    return np.maximum(1 - np.sqrt(floor / running_mean(bands.power[bands.edited], MOMENT_FRAMES, 0)), 0)


def _steady_share(bands: Bands) -> Floats:
    """The side modes and noise of a long howl last as it does. What rises above them is a voice or a note."""
    level = bands.level[bands.edited]
    return (STEADY_RATIO * np.exp(running_mean(level, STEADY_FRAMES, 0) - level)).clip(0, 1)
