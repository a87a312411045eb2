"""The one loop."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from howlkill.errors import HowlkillError
from howlkill.nmf import arguments, divergences
from howlkill.nmf.divergences import Matrix
from howlkill.nmf.methods import Method, find_method
from howlkill.nmf.priors import L1, Dirichlet, gradient_ratio, unit_sum
from howlkill.nmf.tiles import EPSILON, Gradient, Tiles, workers_for
from howlkill.progress import Progress, ignore_progress

FLOOR = 1e-15  # of a factor's largest entry: products of smaller ones are denormal, and slow


@dataclass(frozen=True)
class Factors:
    W: Matrix
    H: Matrix
    costs: NDArray[np.float64]
    seconds: NDArray[np.float64]
    n_iter: int

    @property
    def dead(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(~self.W.any(axis=0)).tolist())


def random_start(shape: tuple[int, ...], n_components: int, seed: int | None) -> tuple[Matrix, Matrix]:
    """W and H, uniform on (0, 1]."""
    rng = np.random.default_rng(seed)
    return 1 - rng.random((shape[0], n_components), np.float32), 1 - rng.random((n_components, shape[1]), np.float32)


def _floored(factor: Matrix) -> Matrix:
    return np.maximum(factor, FLOOR * factor.max(), out=factor, where=factor > 0)


@dataclass(frozen=True)
class _Problem:
    method: Method
    prior: Dirichlet | L1 | None
    by_row: Tiles
    by_column: Tiles

    def gradient(self, W: Matrix, Ht: Matrix, with_cost: bool) -> Gradient:
        gradient = self.by_row.gradient(W, Ht, with_cost)
        return gradient._replace(cost=gradient.cost + self.prior.cost(W)) if self.prior and with_cost else gradient

    def next_W(self, W: Matrix, gradient: Gradient) -> Matrix:
        if self.prior:
            return _floored(self.prior.update(W, gradient.up, gradient.down))
        return self._step(W, gradient)

    def next_Ht(self, W: Matrix, Ht: Matrix) -> Matrix:
        return self._step(Ht, self.by_column.gradient(Ht, W, False))

    def _step(self, factor: Matrix, gradient: Gradient) -> Matrix:
        return _floored(factor * self.method.step(gradient_ratio(gradient.up, gradient.down)))


def factorize(
    X: ArrayLike,
    method: str = "kl",
    n_components: int | None = None,
    *,
    n_iter: int = 200,
    tol: float = 1e-5,
    seed: int | None = 0,
    init: tuple[ArrayLike, ArrayLike] | None = None,
    alpha: ArrayLike | None = None,
    beta: ArrayLike | None = None,
    nu: float | None = None,
    weights: ArrayLike | None = None,
    accelerate: bool = True,
    track_cost: bool = True,
    progress: Progress = ignore_progress,
) -> Factors:
    began = time.perf_counter()
    rule = find_method(method)
    data = arguments.non_negative_matrix("X", X)
    if nu is not None:
        rule = replace(rule, divergence=partial(divergences.student_t, nu=nu))
    mask = None if weights is None else arguments.non_negative_matrix("weights", weights)
    if mask is not None:
        if mask.shape != data.shape:
            raise HowlkillError(f"weights has shape {mask.shape}, but X has {data.shape}")
        data = data * (mask > 0)
    mean = float(data.mean(dtype=np.float64))
    level = 2.0 ** round(math.log2(mean)) if mean else 1.0
    if init is None:
        rank = arguments.whole_number("n_components", 20 if n_components is None else n_components, 1)
        W, H = random_start(data.shape, rank, seed)
        H *= 4 * mean / rank
    else:
        W, H = arguments.given_start(init, data.shape, n_components)
    prior = arguments.make_prior(rule, W, level, alpha, beta)
    W, Ht = np.array(W, order="C"), np.divide(H.T, level, order="C")
    if rule.takes_alpha:
        W, Ht = unit_sum(W, Ht)
    data = np.divide(data, level, order="C")
    data += EPSILON
    with_cost = track_cost or accelerate or tol > 0
    costs, seconds = [], []
    with workers_for(data.size) as workers:
        sides = [
            Tiles(
                np.ascontiguousarray(x),
                None if m is None else np.ascontiguousarray(m),
                W.shape[1],
                rule.divergence,
                workers,
            )
            for x, m in ((data, mask), (data.T, None if mask is None else mask.T))
        ]
        problem = _Problem(rule, prior, *sides)
        for done in range(n_iter + 1):
            if done < n_iter or with_cost:
                gradient = problem.gradient(W, Ht, with_cost)
            if with_cost:
                costs.append(gradient.cost * level**rule.degree)
                seconds.append(time.perf_counter() - began)
            if done == n_iter:
                break
            W = problem.next_W(W, gradient)
            Ht = problem.next_Ht(W, Ht)
            progress((done + 1) / n_iter)
    return Factors(
        W,
        np.multiply(Ht.T, level * W.any(axis=0)[:, None], dtype=np.float32, order="C"),
        np.array(costs),
        np.array(seconds),
        done,
    )
