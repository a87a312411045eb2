"""How far a model V is from data X, and which way each cell pulls.

Each function takes one tile of X, the same tile of V and three spare tiles. It overwrites all but X, because at this
size allocating costs as much as computing. It returns the two positive parts of the gradient, `down` − `up`, and the
cost, for which it calls `total` (the weighted sum of a tile, or of the product of two). Without `total` the cost is 0.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Total = Callable[..., float]

DEFAULT_NU = 2.0


class Terms(NamedTuple):
    up: Matrix
    down: Matrix | None  # None stands for all ones, whose product with a factor is a plain sum
    cost: float


Divergence = Callable[[Matrix, Matrix, Matrix, Total | None], Terms]


def euclidean(X: Matrix, V: Matrix, spare: Matrix, total: Total | None) -> Terms:
    """½ (X − V)²"""
    if not total:
        return Terms(X, V, 0)
    error = np.subtract(X, V, out=spare[0])
    return Terms(X, V, total(error, error) / 2)


def kullback_leibler(X: Matrix, V: Matrix, spare: Matrix, total: Total | None) -> Terms:
    """X log(X / V) − X + V"""
    if not total:
        return Terms(np.divide(X, V, out=V), None, 0)
    excess = total(np.subtract(V, X, out=spare[0]))
    ratio = np.divide(X, V, out=V)
    return Terms(ratio, None, excess + total(X, np.log(ratio, out=spare[0])))


def itakura_saito(X: Matrix, V: Matrix, spare: Matrix, total: Total | None) -> Terms:
    """X / V − log(X / V) − 1"""
    inverse = np.divide(1, V, out=V)
    ratio = np.multiply(X, inverse, out=spare[0])
    cost = 0.0
    if total:
        cells = np.subtract(ratio, np.log(ratio, out=spare[1]), out=spare[1])
        cells -= 1
        cost = total(cells)
    return Terms(np.multiply(ratio, inverse, out=ratio), inverse, cost)


def cauchy(X: Matrix, V: Matrix, spare: Matrix, total: Total | None) -> Terms:
    """log(X / V) + 1.5 log(C / 3X²) with C = 2X² + V², split as Takamune et al. propose: 3V / C − 3X² / VC."""
    squared, down, cost = _cauchy_parts(X, V, spare, total)
    return Terms(np.multiply(squared, down, out=squared), down, cost)


def cauchy_conventional(X: Matrix, V: Matrix, spare: Matrix, total: Total | None) -> Terms:
    """The same cost, split as Liutkus et al. do: 3V / C − 1 / V."""
    _, down, cost = _cauchy_parts(X, V, spare, total)
    return Terms(np.divide(1, V, out=V), down, cost)


def _cauchy_parts(X: Matrix, V: Matrix, spare: Matrix, total: Total | None) -> tuple[Matrix, Matrix, float]:
    """r², 3V / C and the cost. Written in r = X / V, which stays in range where VC would underflow."""
    ratio = np.divide(X, V, out=spare[0])
    cost = -2 * total(np.log(ratio, out=spare[1])) if total else 0.0
    squared = np.square(ratio, out=ratio)
    spread = np.add(squared, 0.5, out=spare[1])
    spread *= 2 / 3  # C / 3V²
    if total:
        cost += 1.5 * total(np.log(spread, out=spare[2]))
    spread *= V
    return squared, np.divide(1, spread, out=spread), cost


def student_t(X: Matrix, V: Matrix, spare: Matrix, total: Total | None, nu: float = DEFAULT_NU) -> Terms:
    """log(V / X) + (1 + ν/2) log((ν + 2X / V) / (ν + 2)): the negative log-likelihood, less its value at V = X."""
    inverse = np.divide(1, V, out=V)
    ratio = np.multiply(X, inverse, out=spare[0])
    spread = np.multiply(ratio, 2 / (nu + 2), out=spare[1])
    cost = 0.0
    if total:
        # log1p keeps the limit of large ν, where the sum under the logarithm rounds to 1.
        cost = (1 + nu / 2) * total(np.log1p(np.subtract(spread, 2 / (nu + 2), out=spare[2]), out=spare[2]))
        cost -= total(np.log(ratio, out=spare[2]))
    spread += nu / (nu + 2)
    ratio /= spread
    return Terms(np.multiply(ratio, inverse, out=ratio), inverse, cost)
