"""The experiments' pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogFormatter, MaxNLocator
from numpy.typing import NDArray
lazy import librosa

from howlkill.lab.converge import Mean
from howlkill.lab.folder import Folder
from howlkill.storage.outputs import replacing
lazy from howlkill.lab.decompose import Decomposition
lazy from howlkill.lab.sweep import Cell, Summary

EARLY_ITERATIONS = 10
RANGE_DB = 50
MOST_LABELS = 40
MOST_COLUMNS = 400
MAPS_IN_A_ROW = 4


def draw_convergence(groups: Mapping[str, Sequence[Mean]], folder: Folder) -> None:
    """A row of plots for each measure, since different costs cannot share an axis."""
    figure = Figure(figsize=(12, 3.6 * len(groups)), layout="constrained")
    for row, (measure, means) in zip(figure.subplots(len(groups), 3, squeeze=False), groups.items(), strict=True):
        early, whole, timed = row
        for mean in means:
            early.plot(mean.costs[: EARLY_ITERATIONS + 1], marker=".", label=mean.method)
            whole.plot(mean.costs)
            timed.plot(mean.seconds, mean.costs)
        # The first few costs dwarf the rest, and the left plot has them already.
        later = np.array([mean.costs[min(EARLY_ITERATIONS, len(mean.costs) // 4) :] for mean in means])
        if margin := 0.05 * np.ptp(later):
            whole.set_ylim(later.min() - margin, later.max() + margin)
            timed.set_ylim(whole.get_ylim())
        if min(mean.costs.min() for mean in means) > 0:
            early.set_yscale("log")
        early.set(xlabel="iteration", ylabel=measure)
        early.legend()
        whole.set_xlabel("iteration")
        timed.set_xlabel("seconds")
        for axes in row:
            axes.grid(alpha=0.3)
        for axes in (early, whole):
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _save(figure, folder, "convergence.png")


def draw_sweep(summaries: Mapping[Cell, Summary], folder: Folder) -> None:
    limit_db = max(1, *(abs(summary.sdr_improvement_db) for summary in summaries.values()))
    gains_db = {cell: summary.sdr_improvement_db for cell, summary in summaries.items()}
    figure = _heat_maps(gains_db, "{:.1f}", mark_best=True, cmap="RdBu", vmin=-limit_db, vmax=limit_db)
    figure.suptitle("Mean SDR improvement, dB (the best of each map is boxed)")
    _save(figure, folder, "sdr.png")
    failures = {cell: 100 * summary.failure_rate for cell, summary in summaries.items()}
    figure = _heat_maps(failures, "{:.0f}", mark_best=False, cmap="Greys", vmin=0, vmax=100)
    figure.suptitle("Failure rate: runs in which a basis died, %")
    _save(figure, folder, "failures.png")


def _heat_maps(values: Mapping[Cell, float], style: str, *, mark_best: bool, **colours: Any) -> Figure:
    """A map of α_howl × α_other for each K, and one of β × K."""
    maps: dict[tuple[str, str, str], dict[tuple[Any, Any], float]] = {}
    for cell, value in sorted(values.items(), key=lambda item: item[0].method == "l1"):
        if cell.method == "l1":
            maps.setdefault(("L1", "β", "K"), {})[cell.beta, cell.k] = value
        else:
            panel = (f"Dirichlet, K = {cell.k}", "α howl", "α other")
            maps.setdefault(panel, {})[cell.alpha_howl, cell.alpha_other] = value
    rows = -(-len(maps) // MAPS_IN_A_ROW)
    columns = -(-len(maps) // rows)
    wide, high = (max(len({point[axis] for point in points}) for points in maps.values()) for axis in (0, 1))
    figure = Figure(figsize=(max(6, columns * (1 + 0.5 * wide)), 0.4 + rows * (1 + 0.4 * high)), layout="constrained")
    for place, ((title, x_name, y_name), points) in enumerate(maps.items()):
        xs, ys = (sorted({point[axis] for point in points}) for axis in (0, 1))
        table = np.array([[points[x, y] for x in xs] for y in ys])
        axes = figure.add_subplot(rows, columns, place + 1, title=title, xlabel=x_name, ylabel=y_name)
        image = axes.imshow(table, origin="lower", aspect="auto", **colours)
        axes.set_xticks(range(len(xs)), [f"{x:g}" for x in xs])
        axes.set_yticks(range(len(ys)), [f"{y:g}" for y in ys])
        for (y, x), value in np.ndenumerate(table):
            dark = np.mean(image.to_rgba(np.array(value))[:3]) < 0.45
            axes.text(x, y, style.format(value), ha="center", va="center", color="white" if dark else "black")
        if mark_best:
            y, x = divmod(int(table.argmax()), len(xs))
            axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, edgecolor="orange", linewidth=2.5))
    return figure


def draw_factors(parts: Decomposition, folder: Folder) -> None:
    """A row for each basis: its spectrum on the left and its activation on the right."""
    W, H, rank = parts.factors.W, parts.factors.H, len(parts.factors.H)
    figure = Figure(figsize=(13, 2 + 0.25 * min(rank, MOST_LABELS)), layout="constrained")
    spectra, activations = figure.subplots(1, 2, sharey=True)
    edges_hz = np.geomspace(parts.frequencies_hz[1], parts.frequencies_hz[-1], MOST_COLUMNS + 1)
    _strips(spectra, W.T, parts.frequencies_hz, edges_hz, parts.exponent)
    edges_s = np.linspace(parts.times_s[0], parts.times_s[-1], MOST_COLUMNS + 1)
    mesh = _strips(activations, H, parts.times_s, edges_s, parts.exponent)
    spectra.set(title="W", xlabel="Hz", xscale="log", ylim=(rank - 0.5, -0.5))
    spectra.xaxis.set_major_formatter(LogFormatter())
    activations.set(title="H", xlabel="seconds")

    labelled = sorted({*range(0, rank, -(-rank // MOST_LABELS)), *parts.howling})
    notes = librosa.hz_to_note(np.maximum(parts.peaks_hz, 1), unicode=False)
    for_each = [
        f"{hz:.0f} Hz, {note}" if hz >= 16 else f"{hz:.0f} Hz" for hz, note in zip(parts.peaks_hz, notes, strict=True)
    ]
    for basis in parts.factors.dead:
        for_each[basis] = "dead"
    spectra.set_yticks(labelled, [f"{'howl: ' * (k in parts.howling)}w{k + 1} ({for_each[k]})" for k in labelled])
    for basis, label in zip(labelled, spectra.get_yticklabels(), strict=True):
        label.set_color("red" if basis in parts.howling else "black")
    figure.colorbar(mesh, ax=activations, label="dB from the row's peak")
    _save(figure, folder, "factors.png")


def _strips(axes: Axes, rows: NDArray, positions: NDArray, edges: NDArray, exponent: int) -> Any:
    # Each column shows the highest of the values that it covers, so that a tone one bin wide is not lost.
    nearest = np.interp(edges[:-1], positions, np.arange(len(positions))).round().astype(int)
    shown = np.maximum.reduceat(rows, nearest, axis=1)
    levels_db = 20 / exponent * np.log10(shown / (rows.max(axis=1, keepdims=True) + 1e-30) + 1e-12)
    return axes.pcolormesh(edges, np.arange(len(rows) + 1) - 0.5, levels_db, cmap="magma", vmin=-RANGE_DB, vmax=0)


def _save(figure: Figure, folder: Folder, name: str) -> None:
    with replacing(folder.path / name, overwrite=folder.overwrite, inputs=folder.inputs) as temporary:
        figure.savefig(temporary, format="png", dpi=90)
