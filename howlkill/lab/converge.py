"""The Cauchy paper's experiment: run methods from the same starting points, and compare how their costs fall."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from howlkill.lab.folder import Folder
from howlkill.lab.model import Model
from howlkill.nmf import METHODS
from howlkill.nmf.divergences import Matrix
from howlkill.progress import Progress


class Curve(NamedTuple):
    """The cost at the start and after each iteration, and when it was reached."""

    input: str
    method: str
    seed: int
    costs: NDArray[np.float64]
    seconds: NDArray[np.float64]
    failed: bool


class Mean(NamedTuple):
    """A method's curves, averaged over inputs and seeds."""

    method: str
    costs: NDArray[np.float64]
    seconds: NDArray[np.float64]
    failure_rate: float


class Timing(NamedTuple):
    """`common_cost` is the lowest that every method with this measure reached."""

    method: str
    measure: str
    seconds: float
    ms_per_iteration: float
    final_cost: float
    common_cost: float
    iterations_to_common_cost: int
    seconds_to_common_cost: float
    failure_rate: float


def race(name: str, magnitude: Matrix, models: Sequence[Model], seeds: int, progress: Progress) -> Iterator[Curve]:
    """Methods take turns within each seed, so that a busy moment on the machine does not fall on one of them."""
    for index, (seed, model) in enumerate(product(range(seeds), models)):

        def report(fraction: float, index: int = index) -> None:
            progress((index + fraction) / (seeds * len(models)))

        factors = replace(model, seed=seed).fit(magnitude, report)
        yield Curve(name, model.method, seed, factors.costs, factors.seconds, bool(factors.dead))


def means_by_measure(curves: Sequence[Curve]) -> dict[str, list[Mean]]:
    groups: dict[str, list[Mean]] = {}
    for method in dict.fromkeys(curve.method for curve in curves):
        own = [(curve.costs, curve.seconds, curve.failed) for curve in curves if curve.method == method]
        costs, seconds, failure_rate = (np.mean(part, axis=0) for part in zip(*own, strict=True))
        groups.setdefault(METHODS[method].measure, []).append(Mean(method, costs, seconds, float(failure_rate)))
    return groups


def timings(groups: dict[str, list[Mean]]) -> Iterator[Timing]:
    for measure, means in groups.items():
        common = max(float(mean.costs.min()) for mean in means)
        for method, costs, seconds, failure_rate in means:
            reached, each_ms = int(np.argmax(costs <= common)), 1000 * float(np.diff(seconds).mean())
            yield Timing(
                method, measure, seconds[-1], each_ms, costs[-1], common, reached, seconds[reached], failure_rate
            )


def write_curves(curves: Sequence[Curve], folder: Folder) -> None:
    rows = (
        (curve.input, curve.method, curve.seed, iteration, cost, round(seconds, 6))
        for curve in curves
        for iteration, (cost, seconds) in enumerate(zip(curve.costs.tolist(), curve.seconds.tolist(), strict=True))
    )
    folder.write_table("convergence.csv", ("input", "method", "seed", "iteration", "cost", "seconds"), rows)
