"""NMF steered by the detection: each howl has bases of its own, and the rest model the programme."""

from dataclasses import dataclass

import numpy as np

from howlkill.dsp.means import running_mean
from howlkill.dsp.ridge import LOBE_BINS, Ridge
from howlkill.nmf import factorize, find_method
from howlkill.removal.bands import Bands, Floats, Zone

PROGRAMME_BASES = 8
CALM_WEIGHT = 6  # in starting them, a frame with no howl counts as this many with one
ITERATIONS = 5
PRIOR_STRENGTH = 30.0  # the prior on a basis weighs this many times the data that the basis starts with
MOST_RIDGE_BASES = 4
ZONE_BASES = 3

# The first guess at the programme, in magnitudes.
BESIDE_BINS = 5
BESIDE_RATIO = 1.8  # makes up for the ridge's own bins, which count as 0 in the mean beside it
CALM_MEAN_RATIO, CALM_TOP_RATIO = 2, 3  # how far it may exceed what the calm frames hold
UNSEEN_SHARE = 0.3  # of a band's mean, where there are no calm frames

# The starting shapes of the howls' bases.
RIDGE_WIDTH_BINS, HARMONIC_WIDTH_BINS, SKIRT_WIDTH_BINS = 1.5, 2, 16
FAR_SHARE, OUTSIDE_ZONE_SHARE = 0.01, 0.1
LOUD_SHARE = 0.1  # of the ridge's greatest magnitude
NOVEL_NEPERS = 2.5  # about 11 dB
NOVELTY_AROUND_BINS, GENERAL_RISE_QUANTILE = 12, 0.3

# An update multiplies, so nothing that should be free to grow may start at 0.
PROGRAMME_FLOOR, NOVELTY_FLOOR, ACTIVATION_FLOOR, ZONE_FLOOR, SPECTRUM_FLOOR = 1e-4, 1e-4, 1e-3, 0.02, 0.05


@dataclass(frozen=True)
class Parts:
    """The power that the factors give to the howls and to the programme in each of the bands' edited cells."""

    howl: Floats
    programme: Floats
    costs: np.ndarray


def split(bands: Bands, method_name: str, *, track_cost: bool = False) -> Parts:
    method = find_method(method_name)
    values = np.sqrt(bands.power) if method.exponent == 1 else bands.power
    unit = values.mean()
    data: Floats = np.divide(values, unit)
    programme = _without_ridges(bands, data)
    howl_bases = [basis for ridge in bands.ridges for basis in _howl_bases(bands, ridge, data)]
    howl_bases += [basis for zone in bands.zones for basis in _zone_bases(bands, zone, data, programme)]
    spectra, activations = map(np.array, zip(*howl_bases, *_programme_bases(bands, programme), strict=True))
    mass = spectra * activations.sum(axis=1, keepdims=True)
    factors = factorize(
        data.T,
        method_name,
        init=(spectra.T, activations),
        alpha=1 + PRIOR_STRENGTH * mass.T if method.takes_alpha else None,
        n_iter=ITERATIONS,
        tol=0,
        accelerate=False,
        track_cost=track_cost,
    )
    howl, rest = (
        np.maximum(unit * factors.H[part, bands.edited].T @ factors.W[:, part].T, np.float32(1e-12))
        ** (2 // method.exponent)
        for part in (slice(len(howl_bases)), slice(len(howl_bases), None))
    )
    return Parts(howl, rest, factors.costs)


def _without_ridges(bands: Bands, data: Floats) -> Floats:
    """A first guess at the programme: the data, held down to the levels beside the howls and at other times."""
    programme = data.copy()
    for ridge in bands.ridges:
        on_ridge = np.minimum(bands.distance(ridge), bands.harmonic_distance(ridge)) < LOBE_BINS
        around = running_mean(np.where(on_ridge, 0, data[ridge.frames]), BESIDE_BINS, 1)
        np.minimum(programme[ridge.frames], BESIDE_RATIO * around, out=programme[ridge.frames], where=on_ridge)
    for zone in bands.zones:
        # With no calm to go by, the programme is what stands above the lasting part.
        usual = (
            CALM_MEAN_RATIO * data[bands.calm].mean(axis=0)
            if bands.has_calm
            else UNSEEN_SHARE * data[zone.frames].mean(axis=0)
        )
        inside = zone.distances(bands.bins) == 0
        np.minimum(programme[zone.frames], usual, out=programme[zone.frames], where=inside)
    if bands.has_calm:
        np.minimum(programme, CALM_TOP_RATIO * running_mean(data[bands.calm].max(axis=0)[None], 2, 1), out=programme)
    return np.maximum(programme, PROGRAMME_FLOOR * data)


def _programme_bases(bands: Bands, programme: Floats) -> list[tuple[Floats, Floats]]:
    """(spectrum, activation) pairs, each starting from one stretch of time. Most are stretches with no howl."""
    every = np.arange(len(programme))
    pool = np.concatenate([every[bands.calm].repeat(CALM_WEIGHT), every[~bands.calm]]) if bands.has_calm else every
    overall = programme[np.unique(pool)].mean(axis=0)
    spectra = [
        programme[np.unique(part)].mean(axis=0) + SPECTRUM_FLOOR * overall
        for part in np.array_split(pool, min(PROGRAMME_BASES, len(pool)))
    ]
    loudness: Floats = np.divide(programme.sum(axis=1), len(spectra))
    return [(spectrum / spectrum.sum(), loudness) for spectrum in spectra]


def _howl_bases(bands: Bands, ridge: Ridge, data: Floats) -> list[tuple[Floats, Floats]]:
    """(spectrum, activation) pairs that are silent outside the event.

    The ridge and its harmonics get one for each frequency that it drifts through. One more takes the skirts, side
    modes and intermodulation: whatever is new while it sounds.
    """
    distance, harmonic_distance = bands.distance(ridge), bands.harmonic_distance(ridge)
    loudness = np.sqrt(ridge.power / ridge.power.max())
    novelty, heard = _novelty(bands, ridge, loudness), data[ridge.frames]
    own, harmonics = (
        np.exp(-((distance / RIDGE_WIDTH_BINS) ** 2)),
        np.exp(-((harmonic_distance / HARMONIC_WIDTH_BINS) ** 2)),
    )
    on_ridge, loud = heard * (own + novelty * harmonics), ridge.position[loudness > LOUD_SHARE]
    low, high = loud.min(), loud.max()
    count = min(MOST_RIDGE_BASES, 1 + int(high - low))
    nearest = ((ridge.position - low) / (high - low + 1e-6) * count).astype(int).clip(0, count - 1)
    shares = [on_ridge * (nearest == index)[:, None] for index in np.unique(nearest)]
    skirts = FAR_SHARE + 1 / (1 + distance / SKIRT_WIDTH_BINS) ** 2
    shares.append(heard * loudness[:, None] * (novelty + NOVELTY_FLOOR) * skirts)
    return [_as_basis(share, ridge.frames, len(data)) for share in shares]


def _zone_bases(bands: Bands, zone: Zone, data: Floats, programme: Floats) -> list[tuple[Floats, Floats]]:
    """A band narrows as it grows, so each part of its time starts a basis from what the programme leaves over."""
    excess = np.maximum(data[zone.frames] - programme[zone.frames], ZONE_FLOOR * data[zone.frames])
    excess *= OUTSIDE_ZONE_SHARE + (1 - OUTSIDE_ZONE_SHARE) / (1 + zone.distances(bands.bins) / SKIRT_WIDTH_BINS)
    part = np.arange(len(excess)) * ZONE_BASES // len(excess)
    return [
        _as_basis(excess * np.where(part == n, 1, ZONE_FLOOR)[:, None], zone.frames, len(data)) for n in np.unique(part)
    ]


def _as_basis(share: np.ndarray, frames: slice, length: int) -> tuple[Floats, Floats]:
    spectrum, activation = (share.sum(axis=0) + 1e-20).astype(np.float32), np.zeros(length, np.float32)
    activation[frames] = share.sum(axis=1) + ACTIVATION_FLOOR * spectrum.sum() / len(share)
    return spectrum / spectrum.sum(), activation


def _novelty(bands: Bands, ridge: Ridge, loudness: Floats) -> Floats:
    """From 0 to 1, how far each bin stays above its usual level all the while the howl is loud."""
    level = loudness @ bands.level[ridge.frames] / loudness.sum()
    usual = (
        bands.level[bands.calm].mean(axis=0) if bands.has_calm else running_mean(level[None], NOVELTY_AROUND_BINS, 1)[0]
    )
    rise = level - usual
    rise -= max(0, np.quantile(rise, GENERAL_RISE_QUANTILE))  # the programme itself may be louder now
    return -np.expm1(np.minimum(NOVEL_NEPERS - rise, 0) / 2)
