"""The Python API for files, which the commands run too."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from howlkill.api.steering import check_fit, listed_findings, listing_notes, unanswered_directions
from howlkill.api.timeline import end_s
from howlkill.api.tracks import DETECTION_SHARE, default_chain, find_in_tracks, removed_and_left, repair_tracks
from howlkill.api.views import Views
from howlkill.audio.containers import check_extension, new_target
from howlkill.audio.recording import Recording, open_recording
from howlkill.audio.rewriting import writing_repaired
from howlkill.audio.start_time import read_timecode
from howlkill.chain import Recipe
from howlkill.events import Findings
from howlkill.progress import Progress, ignore_progress, part_of
from howlkill.results import Result
from howlkill.runtime.blas import one_blas_thread
from howlkill.settings import DEFAULT_SETTINGS, Settings
from howlkill.storage.event_lists import Listing
from howlkill.storage.outputs import StrPath, check_outputs
from howlkill.storage.report import write_convergence_log
from howlkill.validation import check_settings

VIEWS_SHARE = 0.5
"""Roughly how much of the time a plot or a review page takes, for the progress bar."""


def dehowl_file(
    path: StrPath,
    output: StrPath,
    settings: Settings = DEFAULT_SETTINGS,
    *,
    overwrite: bool = False,
    removed: StrPath | None = None,
    plot: StrPath | None = None,
    review: StrPath | None = None,
    labels: StrPath | None = None,
    log: StrPath | None = None,
    paper: Recipe | None = None,
    listing: Listing | None = None,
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
        review: Where to write a web page on which to hear and choose the repairs.
        labels: Where to write markers: .txt for Audacity, .csv for Reaper, .edl for Resolve, .xml for Premiere.
        log: Where to write, as CSV, the cost at each iteration of each factorisation.
        paper: A `PaperRecipe` to run, with no detector, in place of the default stages.
        listing: What `--events` read, to remove in place of `settings.events`.
        progress: Called with the fraction done.

    Raises:
        HowlkillError: An argument or a file cannot be used. No output is left half written.
    """
    views = Views(plot, review, labels)
    check_outputs([removed, log, *views.paths], main=output, overwrite=overwrite, inputs=[path])
    check_extension(path, output)
    if removed is not None:
        new_target(removed)  # refuses a format that cannot be written
    chain = default_chain(log_costs=log is not None) if paper is None else paper.chain()
    finding, repairing, drawing = _steps(progress, DETECTION_SHARE if chain.needs_findings else 0, views)
    with _opened(path, settings, views) as recording, ExitStack() as files:
        listed = Findings()
        if listing is not None:
            listed = listed_findings(listing, recording.tracks)
            settings = replace(settings, events=listed.events)
            check_fit(os.fspath(path), recording.tracks, settings)
        found = find_in_tracks(recording.tracks, settings, finding) if chain.needs_findings else Findings()
        with writing_repaired(
            recording, output, overwrite=overwrite, removed_output=removed, threads=settings.threads
        ) as write:
            repairs = repair_tracks(chain, recording.tracks, found, settings, files, repairing)
            conversion_notes = write([repair.audio for repair in repairs])
        findings = removed_and_left(repairs, found)
        if log is not None:
            write_convergence_log(log, [repair.costs for repair in repairs], overwrite=overwrite, inputs=[path])
        notes = [
            *conversion_notes,
            *(note for repair in repairs for note in repair.notes),
            *(listing_notes(listing, recording.tracks) if listing else ()),
        ]
        findings = replace(findings, suspects=findings.suspects + listed.suspects)
        result = _result(path, recording, settings, findings, os.fspath(output), notes)
        return views.write(recording, repairs, result, settings, overwrite=overwrite, progress=drawing)


def detect_file(
    path: StrPath,
    settings: Settings = DEFAULT_SETTINGS,
    *,
    overwrite: bool = False,
    labels: StrPath | None = None,
    plot: StrPath | None = None,
    review: StrPath | None = None,
    progress: Progress = ignore_progress,
) -> Result:
    """Find the events that `dehowl_file` would remove and the suspects that it would leave.

    The arguments are those of `dehowl_file`. `plot` and `review` preview the repair.
    """
    views = Views(plot, review, labels)
    check_outputs(views.paths, overwrite=overwrite, inputs=[path])
    finding, repairing, drawing = _steps(progress, DETECTION_SHARE if views.need_repair else 1, views)
    with _opened(path, settings, views) as recording, ExitStack() as files:
        findings, repairs = find_in_tracks(recording.tracks, settings, finding), []
        if views.need_repair:
            repairs = repair_tracks(default_chain(), recording.tracks, findings, settings, files, repairing)
        result = _result(path, recording, settings, findings, None)
        return views.write(recording, repairs, result, settings, overwrite=overwrite, progress=drawing)


@contextmanager
def _opened(path: StrPath, settings: Settings, views: Views) -> Iterator[Recording]:
    check_settings(settings)
    views.check_names()
    with one_blas_thread(), open_recording(path, settings.threads) as recording:
        check_fit(os.fspath(path), recording.tracks, settings)
        yield recording


def _steps(progress: Progress, detection_share: float, views: Views) -> tuple[Progress, Progress, Progress]:
    """The progress of detection, of the repair and of the views."""
    repaired = 1 - VIEWS_SHARE if views.need_repair else 1
    found = detection_share * repaired
    return part_of(progress, 0, found), part_of(progress, found, repaired), part_of(progress, repaired, 1)


def _result(
    path: StrPath,
    recording: Recording,
    settings: Settings,
    findings: Findings,
    output: str | None,
    notes: Sequence[str] = (),
) -> Result:
    duration_s = max(map(end_s, recording.tracks))
    return Result(
        path=os.fspath(path),
        status="clean" if not findings.events else "feedback" if output is None else "repaired",
        events=findings.events,
        suspects=findings.suspects,
        output=output,
        duration_s=duration_s,
        channels=max(track.channels for track in recording.tracks),
        timecode=read_timecode(recording),
        notes=(*recording.notes, *notes, *unanswered_directions(settings, findings.events, duration_s)),
    )
