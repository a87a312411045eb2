"""What the research commands share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from howlkill.cli.options import time_option
from howlkill.cli.terminal import say, warn
from howlkill.settings import METHOD_NAMES
from howlkill.storage.tables import text_table
lazy from howlkill.lab.clips import Clip

_ANALYSIS, _PRIORS = "Analysis", "Settings of particular methods"

METHODS_HELP = ", ".join(METHOD_NAMES)


def _option(*names: str, panel: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel)


OutputFolder = Annotated[Path, typer.Option("--output-dir", "-o", metavar="DIR", help="The folder for the results.")]
Rank = Annotated[int, typer.Option("-k", min=1, metavar="K", help="The number of bases.")]
Iterations = Annotated[int, typer.Option(min=1, metavar="N", help="How many iterations each factorisation runs.")]
Seeds = Annotated[int, typer.Option(min=1, metavar="N", help="Repeat with the seeds 0 to N − 1.")]
Accelerate = Annotated[bool, typer.Option(help="Take longer steps than the published rule, where they lower the cost.")]
Window = Annotated[str, _option(panel=_ANALYSIS, metavar="LENGTH", help="In samples (1024) or as a time (64ms).")]
Hop = Annotated[str | None, _option(panel=_ANALYSIS, metavar="LENGTH", help="Likewise. By default, half the window.")]
WindowShape = Annotated[str, _option(panel=_ANALYSIS, metavar="NAME", help="hann or hamming.")]
Start = Annotated[float, time_option("--start", help="Where to begin in each file.", rich_help_panel=_ANALYSIS)]
Duration = Annotated[float, time_option("--duration", help="The most to read from there.", rich_help_panel=_ANALYSIS)]
AlphaHowl = Annotated[float | None, _option(panel=_PRIORS, metavar="ALPHA", help="The Dirichlet α of w1 and w2.")]
AlphaOther = Annotated[float | None, _option(panel=_PRIORS, metavar="ALPHA", help="That of the other bases.")]
Beta = Annotated[float | None, _option("--beta", panel=_PRIORS, metavar="BETA", help="The L1 weight on w1 and w2.")]
Nu = Annotated[float | None, _option("--nu", panel=_PRIORS, metavar="NU", help="Student's degrees of freedom.")]


def warn_about(clip: Clip) -> None:
    for note in clip.notes:
        warn(f"{clip.name}: {note}")


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for line in text_table([header, *rows], left_columns=1):
        say(line)
