"""The files that show what was found and done: a plot, a review page and markers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from howlkill.api.steering import misfit
from howlkill.api.tracks import default_chain, repair_tracks
from howlkill.audio.containers import extension
from howlkill.audio.patched import Patched
from howlkill.audio.played import played_repair
from howlkill.audio.recording import Recording
from howlkill.chain import Repair
from howlkill.errors import HowlkillError
from howlkill.events import Event, Findings
from howlkill.progress import Progress, ignore_progress, part_of
from howlkill.results import Result
from howlkill.settings import Settings
from howlkill.storage.markers import check_marker_format, write_markers
from howlkill.storage.outputs import StrPath
lazy from howlkill.plot.picture import draw
lazy from howlkill.review.page import write_review


@dataclass(frozen=True)
class Views:
    """Where to write each, if anywhere."""

    plot: StrPath | None
    review: StrPath | None
    labels: StrPath | None

    @property
    def paths(self) -> list[StrPath | None]:
        return [self.plot, self.review, self.labels]

    @property
    def need_repair(self) -> bool:
        return self.plot is not None or self.review is not None

    def check_names(self) -> None:
        check_plot_name(self.plot)
        if self.review is not None and extension(self.review) not in (".html", ".htm"):
            raise HowlkillError("a review page's name must end in .html", path=self.review)
        if self.labels is not None:
            check_marker_format(self.labels)

    def write(
        self,
        recording: Recording,
        repairs: Sequence[Repair],
        result: Result,
        settings: Settings,
        *,
        overwrite: bool,
        progress: Progress,
    ) -> Result:
        """Returns the result, with any notes on them."""
        findings, notes = Findings(result.events, result.suspects), []
        if self.labels is not None:
            notes = write_markers(
                self.labels,
                findings,
                result.timecode,
                duration_s=result.duration_s or 0,
                channels=[track.channels for track in recording.tracks],
                overwrite=overwrite,
                inputs=[recording.path],
            )
        plot_share = 0 if self.plot is None else 1 if self.review is None else 0.5
        with ExitStack() as files:
            tracks = _played(recording, repairs, files) if self.need_repair else []
            if self.plot is not None:
                after, drawing = "After" if result.output else "After (a preview)", part_of(progress, 0, plot_share)
                draw(
                    self.plot,
                    tracks,
                    findings,
                    recording=recording.path,
                    after=after,
                    overwrite=overwrite,
                    progress=drawing,
                    threads=settings.threads,
                )
            if self.review is not None:
                write_review(
                    self.review,
                    tracks,
                    result,
                    settings,
                    lambda suspects: _without(suspects, recording, replace(settings, threads=1)),  # clips have theirs
                    overwrite=overwrite,
                    progress=part_of(progress, plot_share, 1),
                )
        return replace(result, notes=(*result.notes, *notes))


def check_plot_name(plot: StrPath | None) -> None:
    if plot is not None and extension(plot) != ".png":
        raise HowlkillError("a plot's name must end in .png", path=plot)


def _played(recording: Recording, repairs: Sequence[Repair], files: ExitStack) -> list[Patched]:
    pairs = zip(repairs, recording.tracks, strict=True)
    return [played_repair(repair.audio, track.clock, files) for repair, track in pairs]


@contextmanager
def _without(suspects: Sequence[Event], recording: Recording, settings: Settings) -> Iterator[list[Patched]]:
    """The tracks with only these removed. Those that a user listed roughly would need a search, and stay."""
    exact = (each for each in suspects if each.frequency_hz and each.high_hz < math.inf)
    found = Findings(tuple(each for each in exact if not misfit(each, recording.tracks)))
    with ExitStack() as files:
        repairs = repair_tracks(default_chain(), recording.tracks, found, settings, files, ignore_progress)
        yield _played(recording, repairs, files)
