"""Penalties on the columns of W, each with the update of W that goes with it."""

from dataclasses import dataclass

import numpy as np

from howlkill.nmf.divergences import Matrix

LOG_FLOOR = 1e-15  # what a zero of W counts as under the logarithm, so that the cost stays finite


def unit_sum(W: Matrix, Ht: Matrix) -> tuple[Matrix, Matrix]:
    """The same product with every column of W summing to 1. A zero column stays zero and silences its activation."""
    sums = W.sum(axis=0)
    return np.divide(W, np.where(sums > 0, sums, 1)), Ht * sums


@dataclass(frozen=True)
class Dirichlet:
    """−Σ (α − 1) log w, on columns that sum to 1. `counts` is α − 1, and 0 where W is held at zero."""

    counts: Matrix

    def cost(self, W: Matrix) -> float:
        return -float(np.sum(self.counts * np.log(np.maximum(W, LOG_FLOOR)), dtype=np.float64))

    def update(self, W: Matrix, up: Matrix, down: Matrix) -> Matrix:
        shares = W * up + self.counts
        if down.ndim == 2:
            # A slight pull towards the present W, which keeps descent, defines the rows that are wholly hidden.
            pull = 1e-3 * down.max(axis=0)
            shares = _on_simplex(np.maximum(shares + pull * W, 0), down + pull)
        np.maximum(shares, 0, out=shares)
        sums = shares.sum(axis=0)
        return np.divide(shares, np.where(sums > 0, sums, 1), out=shares)


def _on_simplex(shares: Matrix, prices: Matrix) -> Matrix:
    """shares / (prices + λ), with the λ that makes each column sum to 1.

    Without weights a column has one price and this is plain normalising. The reciprocal of the sum is concave in λ,
    so Newton's method climbs to the root from below.
    """
    alive = shares.any(axis=0)
    tops = np.ascontiguousarray(shares.T[alive], np.float64)
    bottoms = np.where(tops > 0, prices.T[alive], np.inf)
    bottoms -= bottoms.min(axis=1, keepdims=True)
    offset = (tops - bottoms).max(axis=1, keepdims=True)
    for _ in range(50):
        shifted = bottoms + offset
        columns = tops / shifted
        sums = columns.sum(axis=1, keepdims=True)
        if (sums < 1 + 1e-6).all():
            break
        offset += sums * (sums - 1) / (columns / shifted).sum(axis=1, keepdims=True)
    shares[:, alive] = columns.T
    return shares


@dataclass(frozen=True)
class L1:
    """Σ β ‖w‖₁ / ‖w‖₂: the L1 norm of each basis at unit length, which no rescaling against H can lower."""

    beta: Matrix

    def cost(self, W: Matrix) -> float:
        return float(np.sum(self.beta * W.sum(axis=0) / _lengths(W), dtype=np.float64))

    def update(self, W: Matrix, up: Matrix, down: Matrix) -> Matrix:
        lengths = _lengths(W)
        slope = self.beta / lengths
        return W * gradient_ratio(up + slope * (W.sum(axis=0) / lengths) * (W / lengths), down + slope)


def gradient_ratio(up: Matrix, down: Matrix) -> Matrix:
    """up / down, and 1 for an entry that no visible cell depends on."""
    if down.all():
        return up / down
    return np.divide(up, down, out=np.ones_like(up), where=down > 0)


def _lengths(W: Matrix) -> Matrix:
    lengths = np.linalg.norm(W.astype(np.float64), axis=0).astype(np.float32)
    return np.where(lengths > 0, lengths, 1)
