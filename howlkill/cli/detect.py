"""`howlkill detect`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from howlkill.batch.inputs import is_folder
from howlkill.cli import options
from howlkill.cli.options import Force, Quiet
from howlkill.cli.run import Run
from howlkill.cli.terminal import refuse_given, warn
from howlkill.results import Result
from howlkill.settings import DEFAULT_SETTINGS, Settings
from howlkill.storage.outputs import check_outputs
lazy from howlkill.api.files import detect_file
lazy from howlkill.api.stems import write_performance_markers
lazy from howlkill.batch.jobs import Job
lazy from howlkill.storage.markers import check_marker_format

FEEDBACK_FOUND = 3


def detect(
    paths: Annotated[
        list[Path], typer.Argument(metavar="IN", readable=False, help="Recordings or folders, or - for stdin.")
    ],
    check: Annotated[bool, typer.Option("--check", help="Exit with 3 if there is feedback, for CI.")] = False,
    force: Force = False,
    quiet: Quiet = False,
    review: options.Review = None,
    plot: options.Plot = None,
    labels: options.Labels = None,
    as_json: options.Json = False,
    frequencies: options.Frequencies = None,
    start: options.Start = None,
    end: options.End = None,
    keep: options.Keep = None,
    sensitivity: options.Sensitivity = DEFAULT_SETTINGS.sensitivity,
    recursive: options.Recursive = False,
    stems: options.Stems = False,
    jobs: options.Jobs = None,
    report: options.Report = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Say where the feedback is, and change nothing.

    \b
    Examples:
      howlkill detect talk.wav --review talk.html
      howlkill detect talk.wav --labels talk.txt
      howlkill detect corpus -r --check --report corpus.csv

    Times are seconds or h:mm:ss.
    """
    settings = options.make_settings(frequencies, start, end, keep, sensitivity=sensitivity, threads=jobs)
    run = Run(
        force=force, quiet=quiet, as_json=as_json, report=report, recursive=recursive, cores=jobs, scheduler=scheduler
    )
    if stems:
        refuse_given({"--review": review, "--plot": plot}, "is for one recording; give it the clearest stem")
        results = _detect_in_stems(paths, settings, labels, run)
    elif len(paths) > 1 or is_folder(paths[0]) or scheduler is not None:
        refuse_given({"--review": review, "--plot": plot, "--labels": labels}, "is for one recording, on this machine")
        inputs = run.gather(paths)
        files = list(dict.fromkeys(file for file, _ in inputs.files))
        results = run.many([Job(file, settings) for file in files], inputs.failures, files, None)
    else:
        work = partial(detect_file, paths[0], settings, labels=labels, plot=plot, review=review)
        results = run.one(work, paths, [labels, plot, review], None)
    if check and any(result.events for result in results):
        raise typer.Exit(FEEDBACK_FOUND)


def _detect_in_stems(paths: list[Path], settings: Settings, labels: Path | None, run: Run) -> list[Result]:
    inputs = run.gather(paths)
    files = list(dict.fromkeys(file for file, _ in inputs.files))
    check_outputs([labels, run.report], overwrite=run.force, inputs=files)
    if labels is not None:
        check_marker_format(labels)
    survey = run.survey(files, settings)
    if labels is not None and survey.findings:
        for note in write_performance_markers(labels, survey.findings, overwrite=run.force):
            warn(note)
    return run.conclude([*survey.results, *inputs.failures], many=True, overwrite_report=run.force)
