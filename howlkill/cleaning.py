"""Detection and removal over the audio tracks of one recording. The array API and the file API both run this."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from howlkill.audio.source import Source
from howlkill.detection import find_feedback
from howlkill.events import Event, Findings
from howlkill.progress import Progress
from howlkill.removal import Repair
from howlkill.settings import Settings

if TYPE_CHECKING:
    from howlkill.lab.paper import PaperRecipe, PaperRepair

DETECTION_SHARE = 0.6
"""Roughly how much of a repair's time goes on detection, for the progress bar."""


def part_of(progress: Progress, first: float, last: float) -> Progress:
    """The progress of a step that takes the whole from `first` to `last`."""
    return lambda fraction: progress(first + (last - first) * fraction)


def find_in_tracks(tracks: Sequence[Source], settings: Settings, progress: Progress) -> Findings:
    found = []
    for stream, track in enumerate(tracks):
        listed = None if settings.events is None else _in_stream(settings.events, stream)
        found.append(find_feedback(track, replace(settings, events=listed), _share(progress, stream, tracks)))
    return Findings(*(_merge(getattr(each, kind.name) for each in found) for kind in fields(Findings)))


class Cleaning:
    """Finds the feedback at once, and removes it as each of `repairs`, one for each track, is iterated."""

    def __init__(
        self,
        tracks: Sequence[Source],
        settings: Settings,
        progress: Progress,
        *,
        paper: "PaperRecipe | None" = None,
        log_costs: bool = False,
    ) -> None:
        self.repairs: list[Repair | PaperRepair] = []
        self.found = Findings()
        if paper is None:
            self.found = find_in_tracks(tracks, settings, part_of(progress, 0, DETECTION_SHARE))
            progress = part_of(progress, DETECTION_SHARE, 1)
        for stream, track in enumerate(tracks):
            share = _share(progress, stream, tracks)
            if paper is None:
                events = _in_stream(self.found.events, stream)
                spared = _in_stream(self.found.suspects + self.found.unlisted, stream)
                self.repairs.append(Repair(track, events, settings, share, spared=spared, log_costs=log_costs))
            else:
                from howlkill.lab import paper as published

                self.repairs.append(published.PaperRepair(track, paper, settings, share))

    def removed(self) -> Findings:
        """What the repairs, once iterated, took out and left."""
        return Findings(_merge(repair.events for repair in self.repairs), self.found.suspects)

    def notes(self) -> list[str]:
        """What the repairs, once iterated, have to tell the user."""
        return [note for repair in self.repairs for note in getattr(repair, "notes", ())]


def _share(progress: Progress, stream: int, tracks: Sequence[Source]) -> Progress:
    return part_of(progress, stream / len(tracks), (stream + 1) / len(tracks))


def _in_stream(events: Iterable[Event], stream: int) -> tuple[Event, ...]:
    return tuple(event for event in events if event.stream == stream)


def _merge(events_by_stream: Iterable[Iterable[Event]]) -> tuple[Event, ...]:
    stamped = (replace(event, stream=stream) for stream, events in enumerate(events_by_stream) for event in events)
    return tuple(sorted(stamped, key=lambda event: event.start_s))
