"""What subtraction left of the tones, and so whether a mask has anything to do, and how far from them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from howlkill.dsp.ridge import LOBE_RATIO, TINY_POWER, Ridge, power_of
from howlkill.removal.bands import HARMONICS, LINE_BINS, Floats

OFFSETS = np.arange(-12, 13)  # in bins, from a line
ON_LINE, FLANKS = abs(OFFSETS) < LINE_BINS, abs(OFFSETS) > 2 * LINE_BINS
BURST_NEPERS, LASTING_NEPERS, HARMONIC_NEPERS = 1.0, 0.7, 1.5  # of power over the flanks: about 4, 3 and 6.5 dB
LEFT_SHARE = 0.1  # of the ridge's power. Among close modes, a line that is left need not stand out
HARMONIC_STRIDE_FRAMES = 4
DOMINANCE_RANGE = (2.0, 5.0)  # the loudest tone's power at its height, against the programme's mean power
PURE_SHARE = 5e-3  # of the programme's power: a pure tone leaves less than this on its line


@dataclass(frozen=True)
class Traces:
    """What is left of the tones of one piece.

    Attributes:
        stands_out: Whether any of them, or a harmonic, is still above its flanks.
        is_passing: Whether they do so only at moments, or faintly, and have no harmonics.
        far_share: The most that may go from cells away from them. Only a howl that is well above the programme, and
            is no pure tone, has side modes and noise worth taking.
    """

    stands_out: bool
    is_passing: bool
    far_share: float

    def __bool__(self) -> bool:
        return self.stands_out or self.far_share > 0


def programme_power(spectra: np.ndarray, ridges: list[Ridge], calm: NDArray[np.bool_]) -> float:
    """The mean power of a frame without its howl, in (channels, frames, bins) spectra that still have it."""
    parts, loudest = spectra.view(np.float32), max(ridges, key=lambda ridge: ridge.power.max())
    totals = np.vecdot(parts, parts).sum(axis=0)
    others = totals[calm] if calm.any() else np.maximum(totals[loudest.frames] - LOBE_RATIO * loudest.power, 0)
    return float(others.mean()) + TINY_POWER


def find_traces(left: np.ndarray, ridges: list[Ridge], edited: slice, programme: float) -> Traces:
    """In the `edited` frames of the spectra that subtraction `left`."""
    bursts, lasts, has_harmonics, residue = False, False, False, 0.0
    for ridge in ridges:
        first = ridge.frames.start
        own = np.arange(max(first, edited.start), min(ridge.frames.stop, edited.stop)) - first
        if len(own):
            power, loudness = _around(left, ridge, own, np.ones(1))[0], ridge.power[own] / ridge.power[own].sum()
            mean, lasting = loudness @ power, loudness @ np.log(power)
            line = float(mean[ON_LINE].mean())
            residue = max(residue, line)
            bursts |= line > min(np.exp(BURST_NEPERS) * mean[FLANKS].mean(), LEFT_SHARE * loudness @ ridge.power[own])
            lasts |= lasting[ON_LINE].mean() - lasting[FLANKS].mean() > LASTING_NEPERS
            has_harmonics = has_harmonics or _has_harmonics(left, ridge, own[::HARMONIC_STRIDE_FRAMES])
    is_pure = not has_harmonics and LOBE_RATIO * residue < PURE_SHARE * programme
    dominance = LOBE_RATIO * max(ridge.power.max() for ridge in ridges) / programme
    far_share = 0.0 if is_pure else float(np.interp(dominance, DOMINANCE_RANGE, [0, 1]))
    return Traces(bool(bursts or lasts or has_harmonics), is_pure or not (lasts or has_harmonics), far_share)


def _has_harmonics(spectra: np.ndarray, ridge: Ridge, own: np.ndarray) -> bool:
    levels = np.log(_around(spectra, ridge, own, np.arange(2, HARMONICS + 1)))
    lasting = np.average(levels, axis=1, weights=ridge.power[own])
    return bool((lasting[:, OFFSETS == 0] - lasting[:, ~ON_LINE].mean(axis=1, keepdims=True)).max() > HARMONIC_NEPERS)


def _around(spectra: np.ndarray, ridge: Ridge, own: np.ndarray, multiples: np.ndarray) -> Floats:
    """The power, shaped (multiples, frames, `OFFSETS`), around multiples of a ridge in some of its `own` frames."""
    bins = spectra.shape[2]
    columns = np.rint(multiples[:, None] * ridge.position[own]).astype(np.intp)[..., None] + OFFSETS
    cells = (ridge.frames.start + own[:, None]) * bins + columns.clip(0, bins - 1)
    return power_of(spectra.reshape(len(spectra), -1).take(cells, axis=1))
