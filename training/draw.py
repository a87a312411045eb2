"""Random numbers and curves for the simulations."""

from collections.abc import Mapping

import numpy as np
from scipy.interpolate import CubicSpline

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def weighted[Option](rng: Rng, odds: Mapping[Option, float]) -> Option:
    weights = np.array(list(odds.values()), float)
    return list(odds)[rng.choice(len(weights), p=weights / weights.sum())]


def wander(rng: Rng, frames: int, rate: float, speed_hz: float) -> np.ndarray:
    """A smooth random curve of about unit spread that changes at up to `speed_hz`."""
    knots = int(2 * speed_hz * frames / rate) + 4
    stride = max(1, int(rate / speed_hz / 64))  # a spline at every sample would be most of a scene's cost
    coarse = np.arange(0, frames + stride, stride)
    curve = CubicSpline(np.arange(knots), rng.standard_normal(knots))(1 + rng.random() + coarse * (2 * speed_hz / rate))
    return np.interp(np.arange(frames), coarse, curve)


def gain(db: float | np.ndarray) -> np.ndarray:
    return 10 ** (np.asarray(db) / 20)


def rms(samples: np.ndarray) -> float:
    return float(np.linalg.norm(samples)) / samples.size**0.5 + 1e-12


def oscillate(hz: np.ndarray, rate: int, rng: Rng) -> np.ndarray:
    """The phase, in radians, of a tone whose frequency at each sample is `hz`."""
    return 2 * np.pi * (np.cumsum(hz) / rate + rng.random())
