"""The Python API for files, which the commands run too."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from howlkill.audio.containers import check_extension, extension, new_target
from howlkill.audio.recording import Recording, open_recording
from howlkill.audio.source import Patch
from howlkill.audio.writing import write_repaired
from howlkill.blas import one_blas_thread
from howlkill.cleaning import Cleaning, find_in_tracks, part_of
from howlkill.errors import HowlkillError
from howlkill.events import Findings
from howlkill.labels import write_labels
from howlkill.outputs import StrPath
from howlkill.plot.spectrogram import Change
from howlkill.progress import Progress, ignore_progress
from howlkill.report import write_convergence_log
from howlkill.results import Result
from howlkill.settings import Settings
from howlkill.steering import check_fit, dead_ends
from howlkill.validation import DEFAULT_SETTINGS, check_outputs, check_settings

if TYPE_CHECKING:
    from howlkill.lab.paper import PaperRecipe

PLOT_SHARE = 0.5
"""Roughly how much of the time a plot takes, for the progress bar."""


def dehowl_file(
    path: StrPath,
    output: StrPath,
    settings: Settings = DEFAULT_SETTINGS,
    *,
    overwrite: bool = False,
    removed: StrPath | None = None,
    plot: StrPath | None = None,
    log: StrPath | None = None,
    paper: "PaperRecipe | None" = None,
    progress: Progress = ignore_progress,
) -> Result:
    """Remove acoustic feedback from an audio or video file of any length.

    Args:
        path: The recording, or "-" for stdin. It is never changed.
        output: Where to write the cleaned recording, or "-" for WAV on stdout. Another extension converts.
        settings: Ways to steer detection and removal.
        overwrite: Whether to replace outputs that exist.
        removed: Where to write the sound that was taken out.
        plot: Where to draw spectrograms before and after, as a PNG.
        log: Where to write, as CSV, the cost at each iteration of each factorisation.
        paper: Run this published recipe, with no detector, in place of the default pipeline.
        progress: Called with the fraction done.

    Raises:
        HowlkillError: An argument or a file cannot be used. No output is left half written.
    """
    check_outputs([removed, plot, log], main=output, overwrite=overwrite, inputs=[path])
    check_extension(path, output)
    if removed is not None:
        new_target(removed)  # refuses a format that cannot be written
    with _opened(path, settings, plot) as (recording, changes):
        working, drawing = _split(progress, plot)
        cleaning = Cleaning(recording.tracks, settings, working, paper=paper, log_costs=log is not None)
        patches = _watched(cleaning, changes)
        write_repaired(
            recording, output, patches, overwrite=overwrite, removed_output=removed, threads=settings.threads
        )
        findings = cleaning.removed()
        recording.notes += cleaning.notes()
        if log is not None:
            write_convergence_log(log, [repair.costs for repair in cleaning.repairs], overwrite=overwrite)
        if plot is not None:
            from howlkill.plot.picture import draw

            draw(plot, changes, findings, title=Path(path).name, after="After", overwrite=overwrite, progress=drawing)
        return _result(path, recording, settings, findings, os.fspath(output))


def detect_file(
    path: StrPath,
    settings: Settings = DEFAULT_SETTINGS,
    *,
    overwrite: bool = False,
    labels: StrPath | None = None,
    plot: StrPath | None = None,
    progress: Progress = ignore_progress,
) -> Result:
    """Find the events that `dehowl_file` would remove and the suspects that it would leave.

    `labels` is where to write them as Audacity labels, and `plot` previews the repair. The other arguments are
    those of `dehowl_file`.
    """
    check_outputs([labels, plot], overwrite=overwrite, inputs=[path])
    with _opened(path, settings, plot) as (recording, changes):
        working, drawing = _split(progress, plot)
        if plot is None:
            findings = find_in_tracks(recording.tracks, settings, working)
        else:
            from howlkill.plot.picture import draw

            preview = Cleaning(recording.tracks, settings, working)
            for _ in chain.from_iterable(_watched(preview, changes)):
                pass
            findings, after = preview.found, "After (a preview)"
            draw(plot, changes, findings, title=Path(path).name, after=after, overwrite=overwrite, progress=drawing)
        if labels is not None:
            write_labels(labels, findings, overwrite=overwrite)
        return _result(path, recording, settings, findings, None)


@contextmanager
def _opened(path: StrPath, settings: Settings, plot: StrPath | None) -> Iterator[tuple[Recording, list[Change]]]:
    """The recording and, if there is to be a plot, a place to keep each track's changes for it."""
    check_settings(settings)
    if plot is not None and extension(plot) != ".png":
        raise HowlkillError(f"{plot}: a plot's name must end in .png")
    with one_blas_thread(), open_recording(path) as recording, ExitStack() as files:
        check_fit(os.fspath(path), recording.tracks, settings)
        yield recording, [] if plot is None else [Change(files, track) for track in recording.tracks]


def _watched(cleaning: Cleaning, changes: Sequence[Change]) -> Sequence[Iterable[Patch]]:
    return list(map(Change.watch, changes, cleaning.repairs)) if changes else cleaning.repairs


def _split(progress: Progress, plot: StrPath | None) -> tuple[Progress, Progress]:
    """The progress of the work itself, and of the plot."""
    share = 1 if plot is None else 1 - PLOT_SHARE
    return part_of(progress, 0, share), part_of(progress, share, 1)


def _result(path: StrPath, recording: Recording, settings: Settings, findings: Findings, output: str | None) -> Result:
    duration_s = max(track.frames / track.rate for track in recording.tracks)
    return Result(
        path=os.fspath(path),
        status="clean" if not findings.events else "feedback" if output is None else "repaired",
        events=findings.events,
        suspects=findings.suspects,
        output=output,
        duration_s=duration_s,
        notes=(*recording.notes, *dead_ends(settings, findings.events, duration_s)),
    )
