"""The part of a spectrogram that a repair works on, with the howls marked in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from howlkill.dsp.means import running_mean
from howlkill.dsp.ridge import Ridge

BAND_BINS = 16
MOST_EXTRA_BANDS = 56
MOST_LINE_BANDS = 12
DOMINANT_SHARE = 0.45  # of all the power, in the ridge's own bin: such a howl is far above the programme
LINE_NEPERS = 1.2  # of power: a lasting line stands about 5 dB above the bins around it
LINE_BINS = 3  # a cell nearer than this to a ridge is on it
HARMONICS = 7
NEGLIGIBLE_SHARE, NEGLIGIBLE_ZONE_SHARE = 5e-6, 5e-5  # of a howl's power, and of a whole band's
LOUD_SHARE = 1e-2  # of a ridge's greatest power: below it, the path may have strayed
MARGIN_BINS, HARMONIC_MARGIN_BINS = 32, 3
FEWEST_CALM_FRAMES = 16

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Zone:
    """A rectangle that feedback fills, and its power in each of its frames."""

    frames: slice
    low_bin: float
    high_bin: float
    power: Floats

    def distances(self, bins: NDArray[np.intp]) -> Floats:
        """How far outside it each of `bins` is."""
        return np.maximum(np.maximum(self.low_bin - bins, bins - self.high_bin), 0).astype(np.float32)


@dataclass(frozen=True)
class Bands:
    """Power, shaped (frames, len(bins)), of what is left once the coherent parts are out.

    Every event has a ridge, its strongest line, and a band has a zone too. `calm` marks the frames with no howl,
    and `edited` spans those that may change.
    """

    power: Floats
    bins: NDArray[np.intp]
    bin_hz: float
    ridges: list[Ridge]
    zones: list[Zone]
    calm: NDArray[np.bool_]
    edited: slice

    @cached_property
    def has_calm(self) -> bool:
        return bool(self.calm.sum() >= FEWEST_CALM_FRAMES)

    @cached_property
    def level(self) -> Floats:
        """The natural log of the power."""
        return np.log(self.power)

    def distance(self, ridge: Ridge) -> Floats:
        """In each of the ridge's frames, how many bins each bin is from it."""
        return np.abs(self.bins.astype(np.float32) - _position(ridge))

    def harmonic_distance(self, ridge: Ridge) -> Floats:
        """The same, from its nearest harmonic."""
        position, bins = _position(ridge), self.bins.astype(np.float32)
        return np.abs(bins - position * np.rint(bins / position).clip(2, np.inf))


def _position(ridge: Ridge) -> Floats:
    return np.maximum(ridge.position, 1).astype(np.float32)[:, None]


def choose_bins(power: Floats, ridges: list[Ridge], zones: list[Zone], calm: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The bands around each howl and its harmonics, and those that gain the most power while it sounds."""
    bins = power.shape[1]
    excess = power[~calm].mean(axis=0) - (power[calm].mean(axis=0) if calm.any() else 0)
    howl_power, most = max(ridge.power.mean() for ridge in ridges), MOST_EXTRA_BANDS
    if not calm.any() and not zones and howl_power < DOMINANT_SHARE * excess.sum():
        # With no calm to compare with, only a lasting line can be told from the programme.
        level = np.log(power[::4]).mean(axis=0)[None]
        excess *= (level - running_mean(level, BAND_BINS // 2, 1))[0] > LINE_NEPERS
        most = MOST_LINE_BANDS
    excess = np.maximum.reduceat(excess, np.arange(0, bins, BAND_BINS))
    chosen = np.zeros(len(excess), bool)
    strongest = np.argsort(-excess, kind="stable")[:most]
    chosen[strongest] = excess[strongest] > NEGLIGIBLE_SHARE * howl_power
    chosen[1:-1] |= chosen[:-2] & chosen[2:]  # a lone band left out would stand as a stripe

    def choose(low_bin: float, high_bin: float) -> None:
        chosen[int(max(0, low_bin) // BAND_BINS) : int(max(0, high_bin) // BAND_BINS) + 1] = True

    for ridge in ridges:
        loud = ridge.position[ridge.power >= LOUD_SHARE * ridge.power.max()]
        for number in range(1, HARMONICS + 1):
            margin = MARGIN_BINS if number == 1 else HARMONIC_MARGIN_BINS
            choose(number * loud.min() - margin, number * loud.max() + margin)
    for zone in zones:
        choose(zone.low_bin - MARGIN_BINS, zone.high_bin + MARGIN_BINS)
        chosen |= excess > NEGLIGIBLE_ZONE_SHARE * zone.power.mean()  # distortion reaches everywhere
    return np.flatnonzero(np.repeat(chosen, BAND_BINS)[:bins])
