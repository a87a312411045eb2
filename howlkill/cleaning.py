"""Detection and removal over the audio tracks of one recording. The array API and the file API both run this."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from howlkill.audio.source import Source
from howlkill.detection import find_feedback
from howlkill.errors import HowlkillError
from howlkill.events import Event, Findings
from howlkill.progress import Progress
from howlkill.removal import Repair
from howlkill.settings import Settings
from howlkill.times import format_time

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
    return Findings(_merge(each.events for each in found), _merge(each.suspects for each in found))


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
                self.repairs.append(Repair(track, events, settings, share, log_costs=log_costs))
            else:
                from howlkill.lab import paper as published

                self.repairs.append(published.PaperRepair(track, paper, settings, share))

    def removed(self) -> Findings:
        """What the repairs, once iterated, took out and left."""
        return Findings(_merge(repair.events for repair in self.repairs), self.found.suspects)

    def notes(self) -> list[str]:
        """What the repairs, once iterated, have to tell the user."""
        return [note for repair in self.repairs for note in getattr(repair, "notes", ())]


def check_fit(name: str, tracks: Sequence[Source], settings: Settings) -> None:
    """Refuse to be steered to what a recording does not have: the directions were meant for another one."""
    nyquist_hz = max(track.rate for track in tracks) / 2
    for frequency_hz in settings.frequencies_hz:
        if frequency_hz >= nyquist_hz:
            raise HowlkillError(f"{name}: holds nothing at {frequency_hz:g} Hz; its limit is {nyquist_hz:g} Hz")
    for event in settings.events or ():
        if problem := _misfit(event, tracks):
            raise HowlkillError(f"{name}: the event listed at {format_time(event.start_s)} {problem}")


def _misfit(event: Event, tracks: Sequence[Source]) -> str | None:
    if event.stream >= len(tracks):
        return "is in an audio track that does not exist"
    track = tracks[event.stream]
    if event.start_s >= track.frames / track.rate:
        return f"starts after the recording ends, at {format_time(track.frames / track.rate)}"
    if max(event.low_hz, event.frequency_hz) >= track.rate / 2:
        return f"lies above the recording's limit of {track.rate / 2:g} Hz"
    if any(channel >= track.channels for channel in event.channels):
        return "is in a channel that does not exist"
    return None


def _share(progress: Progress, stream: int, tracks: Sequence[Source]) -> Progress:
    return part_of(progress, stream / len(tracks), (stream + 1) / len(tracks))


def _in_stream(events: Iterable[Event], stream: int) -> tuple[Event, ...]:
    return tuple(event for event in events if event.stream == stream)


def _merge(events_by_stream: Iterable[Iterable[Event]]) -> tuple[Event, ...]:
    stamped = (replace(event, stream=stream) for stream, events in enumerate(events_by_stream) for event in events)
    return tuple(sorted(stamped, key=lambda event: event.start_s))
