"""`howlkill decompose`"""

import math
from pathlib import Path
from typing import Annotated

import typer

from howlkill.cli import lab_options as lab
from howlkill.cli.options import Force, Quiet
from howlkill.cli.terminal import progress_bar, say, warn
lazy from howlkill.audio.source import ArraySource
lazy from howlkill.detection import find_feedback
lazy from howlkill.lab.clips import Framing, Reading
lazy from howlkill.lab.decompose import FILES, Decomposition, component_files, earlier_components
lazy from howlkill.lab.figures import draw_factors
lazy from howlkill.lab.folder import Folder
lazy from howlkill.lab.model import Model, basis_names
lazy from howlkill.settings import Settings


def decompose(
    path: Annotated[Path, typer.Argument(metavar="IN", help="The recording.")],
    output: Annotated[Path, typer.Argument(metavar="OUT_DIR", help="The folder for the results.")],
    method: Annotated[str, typer.Option(metavar="NAME", help=f"One of {lab.METHODS_HELP}.")] = "kl",
    k: lab.Rank = 20,
    iterations: lab.Iterations = 100,
    seed: Annotated[int, typer.Option(min=0, metavar="S", help="Chooses the starting factors.")] = 0,
    accelerate: lab.Accelerate = True,
    window: lab.Window = "64ms",
    hop: lab.Hop = None,
    window_shape: lab.WindowShape = "hann",
    start: lab.Start = 0.0,
    duration: lab.Duration = math.inf,
    alpha_howl: lab.AlphaHowl = None,
    alpha_other: lab.AlphaOther = None,
    beta: lab.Beta = None,
    nu: lab.Nu = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Factorise a recording, and write its factors, each basis's sound, and which bases howl.

    \b
    Examples:
      howlkill decompose talk.wav parts
      howlkill decompose gig.flac parts --method cauchy -k 50 --start 1:20 --duration 30
    """
    model = Model(
        method=method,
        n_components=k,
        alpha_howl=alpha_howl,
        alpha_other=alpha_other,
        beta=beta,
        nu=nu,
        n_iter=iterations,
        seed=seed,
        accelerate=accelerate,
    )
    framing, folder = Framing(window, hop, window_shape), Folder(output, force, [path])
    clip = Reading(start, duration, framing, k).read(path)
    lab.warn_about(clip)
    folder.prepare([*FILES, *component_files(k), *earlier_components(output)])

    with progress_bar("Finding feedback", quiet=quiet) as progress:
        events = find_feedback(ArraySource(clip.samples.T, clip.rate), Settings(), progress).events
    with progress_bar("Factorising", quiet=quiet) as progress:
        parts = Decomposition(clip, framing.at(clip.rate), model, events, progress)
    with progress_bar("Writing", quiet=quiet) as progress:
        parts.write(folder, progress)
        draw_factors(parts, folder)

    if parts.factors.dead and clip.samples.any():
        warn(f"{path}: dead bases: {basis_names(parts.factors.dead)}; try a higher α or a smaller -k")
    if quiet:
        return
    say(f"{path} -> {output}: {k} bases by {method}, cost {parts.factors.costs[-1]:.6g} after {iterations} iterations")
    if parts.howling:
        say("Howling bases: " + ", ".join(f"w{basis + 1} ({parts.peaks_hz[basis]:.0f} Hz)" for basis in parts.howling))
    elif events:
        say("There is feedback, but no basis is mostly feedback, so howl.wav is silent. Try a larger -k.")
    else:
        say("No feedback was found, so no basis is howling and howl.wav is silent.")
