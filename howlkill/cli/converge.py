"""`howlkill converge`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from howlkill.cli import lab_options as lab
from howlkill.cli.options import Force, Quiet
from howlkill.cli.terminal import progress_bar, say, warn
from howlkill.errors import HowlkillError
from howlkill.settings import CAUCHY_METHOD_NAMES
lazy from howlkill.lab.clips import Framing, Reading
lazy from howlkill.lab.converge import Curve, Timing, means_by_measure, race, timings, write_curves
lazy from howlkill.lab.figures import draw_convergence
lazy from howlkill.lab.folder import Folder
lazy from howlkill.lab.model import Model, magnitude_of

_TAKEN_BY = {
    "alpha_howl": ("dirichlet", "dirichlet-extended"),
    "alpha_other": ("dirichlet", "dirichlet-extended"),
    "beta": ("l1",),
    "nu": ("student-t",),
}


def converge(
    paths: Annotated[list[Path], typer.Argument(metavar="IN...", help="The recordings.")],
    output: lab.OutputFolder,
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", metavar="NAME", help=f"Repeatable: {lab.METHODS_HELP}. By default, the Cauchy rules."),
    ] = None,
    k: lab.Rank = 200,
    iterations: lab.Iterations = 200,
    seeds: lab.Seeds = 10,
    accelerate: lab.Accelerate = False,
    window: lab.Window = "4096",
    hop: lab.Hop = None,
    window_shape: lab.WindowShape = "hamming",
    start: lab.Start = 0.0,
    duration: lab.Duration = 60.0,
    alpha_howl: lab.AlphaHowl = None,
    alpha_other: lab.AlphaOther = None,
    beta: lab.Beta = None,
    nu: lab.Nu = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Race NMF methods from the same starting points. The defaults are the Cauchy paper's experiment.

    \b
    Examples:
      howlkill converge music/*.flac -o race
      howlkill converge song.wav -o race --method kl --method is -k 20 --seeds 3
    """
    shared = Model(method="kl", n_components=k, n_iter=iterations, accelerate=accelerate)
    names = list(dict.fromkeys(methods or CAUCHY_METHOD_NAMES))
    models = _models(shared, names, alpha_howl=alpha_howl, alpha_other=alpha_other, beta=beta, nu=nu)
    reading, folder = Reading(start, duration, Framing(window, hop, window_shape), k), Folder(output, force, paths)
    clips = []
    for path in dict.fromkeys(paths):
        clips.append(clip := reading.read(path))
        lab.warn_about(clip)
        if not clip.samples.any():
            raise HowlkillError("is silent, so there is nothing to factorise", path=path)
    folder.prepare(["convergence.csv", "times.csv", "convergence.png"])

    curves: list[Curve] = []
    for index, clip in enumerate(clips):
        with progress_bar(f"{index + 1}/{len(clips)} {clip.name}", quiet=quiet) as progress:
            magnitude = magnitude_of(clip.samples, reading.framing.at(clip.rate))
            curves += race(clip.name, magnitude, models, seeds, progress)

    groups = means_by_measure(curves)
    times = list(timings(groups))
    write_curves(curves, folder)
    folder.write_table("times.csv", Timing._fields, times)
    draw_convergence(groups, folder)
    for timing in times:
        if timing.failure_rate:
            warn(f"{timing.method}: a basis died in {timing.failure_rate:.0%} of the runs")
    if not quiet:
        say(f"{output}: means of {len(clips)} input(s) × {seeds} seed(s), K = {k}, {iterations} iterations")
        for measure in groups:
            _say_times(measure, [timing for timing in times if timing.measure == measure])


def _models(shared: Model, names: list[str], **options: Any) -> list[Model]:
    """Give each method the options that are its own."""
    for option, value in options.items():
        if value is not None and not set(names) & set(_TAKEN_BY[option]):
            raise HowlkillError(f"--{option.replace('_', '-')} needs --method {' or '.join(_TAKEN_BY[option])}")
    return [
        replace(shared, method=name, **{option: options[option] for option in options if name in _TAKEN_BY[option]})
        for name in names
    ]


def _say_times(measure: str, times: list[Timing]) -> None:
    say()
    rows = (
        [
            timing.method,
            f"{timing.seconds:.3f}",
            f"{timing.ms_per_iteration:.2f}",
            f"{timing.final_cost:.6g}",
            f"{timing.iterations_to_common_cost} iterations, {timing.seconds_to_common_cost:.3f} s",
        ]
        for timing in times
    )
    lab.say_table([measure, "seconds", "ms each", "final cost", f"to reach {times[0].common_cost:.6g}"], rows)
