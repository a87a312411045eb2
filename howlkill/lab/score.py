"""How close an estimate is to its reference, by three signal-to-distortion ratios."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg

from howlkill.audio.source import Source
from howlkill.errors import HowlkillError

TAPS = 512  # of the filter that BSS Eval forgives
LIMIT_DB = 150.0  # single precision tells nothing apart beyond this, and a number is handier than infinity
_FFT_SIZE = 16_384


@dataclass(frozen=True)
class Scores:
    """`sdr_db` forgives nothing, `si_sdr_db` one gain, and `bss_sdr_db` a fixed filter in each channel."""

    sdr_db: float
    si_sdr_db: float
    bss_sdr_db: float

    def __sub__(self, other: Scores) -> Scores:
        return Scores(self.sdr_db - other.sdr_db, self.si_sdr_db - other.si_sdr_db, self.bss_sdr_db - other.bss_sdr_db)


def score(reference: Source, estimate: Source, names: tuple[str, str] = ("the reference", "the estimate")) -> Scores:
    """Score in one pass and in constant memory. Energies are summed over channels. `names` are for errors."""
    for unit, wanted, found in (
        ("Hz", reference.rate, estimate.rate),
        ("channel(s)", reference.channels, estimate.channels),
        ("frames", reference.frames, estimate.frames),
    ):
        if found != wanted:
            raise HowlkillError(f"has {found} {unit}, but {names[0]} has {wanted}", path=names[1])

    # What no filter of the reference explains is the same for the estimate as for its error. The error is the
    # smaller of the two, so it loses less to rounding.
    own, cross = np.zeros((2, reference.channels, TAPS))
    estimate_energy = error_energy = 0.0
    step = _FFT_SIZE - TAPS
    for start in range(0, reference.frames, step):
        with_past = reference.read(start - TAPS, start + step).astype(np.float64)
        clean, estimated = with_past[:, TAPS:], estimate.read(start, start + step).astype(np.float64)
        error = estimated - clean
        spectra = fft.rfft(with_past) * fft.rfft([clean, error], _FFT_SIZE).conj()
        by_delay = fft.irfft(spectra)[..., TAPS:0:-1]
        own += by_delay[0]
        cross += by_delay[1]
        estimate_energy += float(np.vdot(estimated, estimated))
        error_energy += float(np.vdot(error, error))

    clean_energy = own[:, 0].sum()
    if not clean_energy:
        raise HowlkillError("is silent, so there is nothing to score against", path=names[0])
    beyond_gain = error_energy - cross[:, 0].sum() ** 2 / clean_energy
    beyond_filter = error_energy - sum(map(_explained_energy, own, cross, strict=True))
    return Scores(
        _ratio_db(clean_energy, error_energy),
        *(_ratio_db(estimate_energy - max(rest, 0), rest) for rest in (beyond_gain, beyond_filter)),
    )


def _explained_energy(own: NDArray[np.float64], cross: NDArray[np.float64]) -> float:
    if not own[0]:
        return 0.0
    # The slight ridge keeps the equations solvable for a reference with empty bands.
    gram = linalg.toeplitz(own) + 1e-12 * own[0] * np.eye(TAPS)
    return float(cross @ linalg.cho_solve(linalg.cho_factor(gram), cross))


def _ratio_db(signal: float, distortion: float) -> float:
    if signal <= 0 or distortion <= 0:
        return LIMIT_DB if signal > 0 else -LIMIT_DB
    return max(-LIMIT_DB, min(LIMIT_DB, 10 * math.log10(signal / distortion)))
