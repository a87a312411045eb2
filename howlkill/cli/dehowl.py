"""`howlkill dehowl`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from howlkill.batch.inputs import is_folder
from howlkill.cli import options
from howlkill.cli.folder import Request, clean_into
from howlkill.cli.options import MANY, RESEARCH, SEEING, STEERING, Force, Quiet, file_option
from howlkill.cli.run import Run
from howlkill.cli.terminal import refuse, refuse_given
from howlkill.errors import HowlkillError
from howlkill.results import Result
from howlkill.settings import DEFAULT_SETTINGS, METHOD_NAMES
from howlkill.storage.event_lists import EventList
from howlkill.storage.outputs import is_standard_stream
lazy from howlkill.api.files import dehowl_file
lazy from howlkill.lab.paper import PaperRecipe


def _research(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, rich_help_panel=RESEARCH, help=help)


def dehowl(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            readable=False,
            help="IN OUT, where - is stdin or stdout. With -o DIR, any number of recordings and folders.",
        ),
    ],
    force: Force = False,
    quiet: Quiet = False,
    review: options.Review = None,
    plot: options.Plot = None,
    labels: options.Labels = None,
    removed: Annotated[
        Path | None,
        file_option("--removed", "FILE", SEEING, "Write all that was taken out. Only to listen, use --review."),
    ] = None,
    as_json: options.Json = False,
    events: Annotated[
        Path | None,
        file_option("--events", "FILE", STEERING, "Remove just what a review's list, Audacity labels or JSON name."),
    ] = None,
    frequencies: options.Frequencies = None,
    start: options.Start = None,
    end: options.End = None,
    keep: options.Keep = None,
    sensitivity: options.Sensitivity = DEFAULT_SETTINGS.sensitivity,
    max_reduction: Annotated[
        float | None, typer.Option(metavar="DB", rich_help_panel=STEERING, help="Turn nothing down by more than this.")
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--output-dir", "-o", metavar="DIR", rich_help_panel=MANY, help="Put the outputs here. A rerun resumes."
        ),
    ] = None,
    recursive: options.Recursive = False,
    stems: options.Stems = False,
    jobs: options.Jobs = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", rich_help_panel=MANY, help="Say what -o would do, and write nothing.")
    ] = False,
    report: options.Report = None,
    scheduler: options.Scheduler = None,
    method: Annotated[str | None, _research(metavar="NAME", help=f"The NMF method: {', '.join(METHOD_NAMES)}.")] = None,
    log: Annotated[Path | None, file_option("--log", "FILE.csv", RESEARCH, "Write the cost at each iteration.")] = None,
    paper: Annotated[
        bool, _research("--paper", help="Run the published recipe, which has no detector and changes any recording.")
    ] = False,
    alpha_howl: Annotated[float | None, _research(metavar="ALPHA", help="With --paper, α of the howl's bases.")] = None,
    alpha_other: Annotated[float | None, _research(metavar="ALPHA", help="With --paper, α of the other bases.")] = None,
    components: Annotated[int | None, _research("-k", metavar="K", help="With --paper, the number of bases.")] = None,
) -> None:
    """Remove the feedback from recordings, and leave all else as it was.

    \b
    Examples:
      howlkill dehowl talk.wav fixed.wav
      howlkill dehowl talk.mp4 fixed.mp4 --review talk.html --labels talk.edl
      howlkill dehowl gig.flac fixed.flac --keep 1:20-1:45
      howlkill dehowl talk.wav fixed.wav --frequency 2400 --start 12 --end 18
      howlkill dehowl multitrack -o cleaned --stems
      howlkill dehowl corpus -r -o cleaned --report corpus.csv

    Times are seconds or h:mm:ss.
    """
    settings = options.make_settings(
        frequencies,
        start,
        end,
        keep,
        sensitivity=sensitivity,
        max_reduction_db=max_reduction,
        method=method,
        threads=jobs,
    )
    choosers = {"--frequency": frequencies, "--sensitivity": sensitivity != DEFAULT_SETTINGS.sensitivity}
    if paper:
        refuse_given(
            {"--events": events, "--review": review, "--stems": stems, **choosers},
            "cannot go with --paper, which has no detector",
        )
    else:
        refuse_given({"--alpha-howl": alpha_howl, "--alpha-other": alpha_other, "-k": components}, "needs --paper")
    if events is not None:
        refuse_given(choosers, "cannot go with --events, which says exactly what to remove")
    request = Request(
        settings,
        None if events is None else EventList(events),
        _recipe(alpha_howl=alpha_howl, alpha_other=alpha_other, n_components=components, method=method)
        if paper
        else None,
    )
    run = Run(
        force=force,
        quiet=quiet,
        as_json=as_json,
        report=None if dry_run else report,
        recursive=recursive,
        cores=jobs,
        scheduler=scheduler,
        chosen=events is not None,
    )
    extras: dict[str, Any] = {"review": review, "plot": plot, "labels": labels, "removed": removed, "log": log}
    if folder is not None:
        refuse_given({f"--{name}": path for name, path in extras.items()}, "is for one recording: dehowl IN OUT")
        clean_into(folder, paths, request, run, dry_run=dry_run, stems=stems)
        return

    refuse_given(
        {"--dry-run": dry_run, "--recursive": recursive, "--stems": stems, "--scheduler": scheduler}, "needs -o DIR"
    )
    if len(paths) != 2 or is_folder(paths[0]):
        refuse("give a recording and its output (dehowl IN OUT), or a folder for the outputs (dehowl IN... -o DIR)")
    path, output = paths
    if as_json and is_standard_stream(output):
        refuse("--json and the audio cannot both go to stdout")

    def work(**manner: Any) -> Result:
        listing = request.listing(path, alone=True)
        result = dehowl_file(path, output, settings, paper=request.paper, listing=listing, **extras, **manner)
        notes = (f"{events} lists nothing to remove",) if listing and not listing.findings.events else ()
        return replace(result, notes=result.notes + notes)

    run.one(work, [path, *request.files], list(extras.values()), output)


def _recipe(**fields: Any) -> PaperRecipe:
    try:
        return PaperRecipe(**{name: value for name, value in fields.items() if value is not None})
    except HowlkillError as error:
        refuse(str(error))
