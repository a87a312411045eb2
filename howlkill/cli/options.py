"""The options that commands share, and how they become Settings."""

from pathlib import Path
from typing import Annotated, Any

import typer

from howlkill.cli.terminal import refuse
from howlkill.errors import HowlkillError
from howlkill.settings import Settings
from howlkill.storage.times import parse_span, parse_time
from howlkill.validation import check_settings

SEEING, STEERING, MANY, RESEARCH = "Seeing what it did", "Steering", "Many files", "Research"

_OPTION_OF = {
    "sensitivity": "--sensitivity",
    "frequencies_hz": "--frequency",
    "start_s": "--start",
    "max_reduction_db": "--max-reduction",
    "method": "--method",
}


def file_option(name: str, metavar: str, panel: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, rich_help_panel=panel, help=help, readable=False)


def time_option(*names: str, **details: Any) -> Any:
    """An option that takes seconds or h:mm:ss: `Annotated[float, time_option("--start", help=...)]`."""
    return typer.Option(*names, parser=_seconds, metavar="TIME", **details)


def _seconds(value: str | float) -> float:
    """Typer hands a parser the default too, as it is."""
    try:
        return parse_time(value) if isinstance(value, str) else value
    except HowlkillError as error:
        raise typer.BadParameter(str(error)) from error


Force = Annotated[bool, typer.Option("--force", "-f", help="Replace outputs that already exist.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")]
Json = Annotated[bool, typer.Option("--json", rich_help_panel=SEEING, help="Print the findings as one JSON document.")]
Plot = Annotated[
    Path | None,
    file_option("--plot", "FILE.png", SEEING, "Draw spectrograms before and after, with what was found marked."),
]
Review = Annotated[
    Path | None, file_option("--review", "FILE.html", SEEING, "Write a page on which to hear and choose each repair.")
]
Labels = Annotated[
    Path | None,
    file_option("--labels", "FILE", SEEING, "Write markers: .txt Audacity, .csv Reaper, .edl Resolve, .xml Premiere."),
]
Report = Annotated[Path | None, file_option("--report", "FILE.csv", MANY, "Write a table with a row for each file.")]

Frequencies = Annotated[
    list[float] | None,
    typer.Option(
        "--frequency",
        metavar="HZ",
        rich_help_panel=STEERING,
        help="Take the tone near this frequency, and nothing else, for feedback. Repeatable.",
    ),
]
Start = Annotated[float | None, time_option("--start", rich_help_panel=STEERING, help="Leave all before this time.")]
End = Annotated[float | None, time_option("--end", rich_help_panel=STEERING, help="Leave all after this time.")]
Keep = Annotated[
    list[str] | None,
    typer.Option(
        "--keep", metavar="SPAN", rich_help_panel=STEERING, help="Leave a span, such as 1:20-1:45. Repeatable."
    ),
]
Sensitivity = Annotated[
    float,
    typer.Option(metavar="0..1", rich_help_panel=STEERING, help="From only the surest feedback to the suspects too."),
]

Recursive = Annotated[bool, typer.Option("--recursive", "-r", rich_help_panel=MANY, help="Look inside subfolders too.")]
Stems = Annotated[
    bool, typer.Option("--stems", rich_help_panel=MANY, help="Take the recordings for tracks of one performance.")
]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", rich_help_panel=MANY, help="Use this many cores, not all."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", rich_help_panel=MANY, help="Run on a Dask cluster that shares the file system."),
]


def make_settings(
    frequencies: list[float] | None, start: float | None, end: float | None, keep: list[str] | None, **others: Any
) -> Settings:
    """`others` are fields of Settings, with None for the default."""
    try:
        keep_s = tuple(map(parse_span, keep or ()))
    except HowlkillError as error:
        refuse(f"--keep: {error}")
    if end is not None and end <= (start or 0):
        refuse(f"--end must be after --start ({start or 0:g} s), not {end}")
    given = {"frequencies_hz": tuple(frequencies or ()), "start_s": start, "end_s": end, "keep_s": keep_s, **others}
    settings = Settings(**{name: value for name, value in given.items() if value is not None})
    try:
        check_settings(settings)
    except HowlkillError as error:
        refuse(f"{_OPTION_OF[error.argument]} {error.reason}" if error.argument in _OPTION_OF else str(error))
    return settings
