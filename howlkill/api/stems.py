"""The tracks of one performance: where each starts, and which of them carry the feedback found in any.

The performance's times count from the start of its earliest stem.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from howlkill.api.steering import misfit
from howlkill.api.timeline import as_played
from howlkill.audio.recording import open_recording
from howlkill.audio.source import Source
from howlkill.audio.start_time import read_timecode
from howlkill.detection.bleed import channels_in_step, clarity_db
from howlkill.events import Event, Findings
from howlkill.room.bleed import channels_ringing_with
from howlkill.settings import Settings
from howlkill.storage.markers import write_markers
from howlkill.timecode import Timecode

SAME_TONE_HZ = 4.0
SLACK_S = 0.25  # an event that reaches no further than this beyond another adds nothing to it


@dataclass(frozen=True, eq=False)
class Stem:
    """A recording, with its `tracks` as a player gives them, that starts `start_s` into the performance."""

    path: Path
    tracks: Sequence[Source]
    timecode: Timecode
    start_s: float = 0.0

    @property
    def end_s(self) -> float:
        return self.start_s + max(track.frames / track.rate for track in self.tracks)

    def own_settings(self, settings: Settings) -> Settings:
        """From the performance's times to this stem's."""
        if settings.end_s <= self.start_s:
            return replace(settings, start_s=0.0, end_s=math.inf, keep_s=((0.0, math.inf),))
        keep_s = [(max(start_s - self.start_s, 0.0), end_s - self.start_s) for start_s, end_s in settings.keep_s]
        return replace(
            settings,
            start_s=max(settings.start_s - self.start_s, 0.0),
            end_s=settings.end_s - self.start_s,
            keep_s=tuple(span for span in keep_s if span[1] > 0),
        )

    def places_for(self, event: Event) -> Iterator[Event]:
        """An event of the performance as each of this stem's tracks would have it, if it could."""
        start_s, end_s = (
            round(s - self.start_s, 6) for s in (max(event.start_s, self.start_s), min(event.end_s, self.end_s))
        )
        for stream in range(len(self.tracks)):
            own = replace(event, start_s=start_s, end_s=end_s, stream=stream, channels=())
            if start_s < end_s and not misfit(own, self.tracks):
                yield own


def open_stem(path: Path, files: ExitStack) -> Stem:
    recording = files.enter_context(open_recording(path))
    tracks = [as_played(track) for track in recording.tracks]
    return Stem(path, tracks, read_timecode(recording))


def aligned(stems: Sequence[Stem]) -> tuple[list[Stem], list[str]]:
    """By timecode if all have one, and else by their starts. Also notes on what may not line up."""
    starts_s = [stem.timecode.start_s for stem in stems if stem.timecode.start_s is not None]
    if len(starts_s) < len(stems):
        lacking = next(stem for stem in stems if stem.timecode.start_s is None)
        note = f"{lacking.path}: has no timecode, so all the stems are taken to start together"
        return list(stems), [note] if len(set(starts_s)) > 1 else []
    stems = [replace(stem, start_s=float(at_s - min(starts_s))) for stem, at_s in zip(stems, starts_s, strict=True)]
    alone = [a for a in stems if not any(a is not b and a.start_s < b.end_s and b.start_s < a.end_s for b in stems)]
    return stems, [f"{stem.path}: by its timecode, it overlaps no other stem" for stem in alone if len(stems) > 1]


def clearest_place(event: Event, stems: Iterable[Stem]) -> tuple[Stem, Event] | None:
    """The stem in which to look for an event of the performance, and the event as that stem has it."""
    places = [(stem, own) for stem in stems for own in stem.places_for(event)]
    return max(places, key=lambda place: _clarity_db(*place), default=None)


def write_performance_markers(path: Path, found: Mapping[Stem, Findings], *, overwrite: bool) -> list[str]:
    """Write every stem's events and suspects, each once, and return notes."""
    events, suspects = (
        _joined(
            replace(event.shifted(stem.start_s), channels=(), stream=0)
            for stem, findings in found.items()
            for event in getattr(findings, kind)
        )
        for kind in ("events", "suspects")
    )
    stems = sorted(found, key=lambda stem: stem.start_s)
    notes = write_markers(
        path,
        Findings(events, _apart_from(suspects, events)),
        stems[0].timecode,
        duration_s=max(stem.end_s for stem in stems),
        channels=(),
        overwrite=overwrite,
        inputs=[stem.path for stem in stems],
    )
    return [f"{stems[0].path}: {note}" for note in notes]


def shared(found: Mapping[Stem, Findings], receivers: Iterable[Stem]) -> dict[Stem, Findings]:
    """Add to each of `receivers` the feedback of other stems that it carries."""
    plainest, findings = _plainest(found), dict(found)
    for stem in receivers:
        carried = [
            replace(own, channels=channels)
            for donor, event in plainest
            if donor is not stem
            for own in stem.places_for(event.shifted(donor.start_s))
            if (channels := _carriers(donor, event, stem, own.stream))
        ]
        if carried:
            events = _joined([*found[stem].events, *carried])
            findings[stem] = Findings(events, _apart_from(found[stem].suspects, events))
    return findings


def _plainest(found: Mapping[Stem, Findings]) -> list[tuple[Stem, Event]]:
    """Each event in the stem where it is clearest. A fainter copy may be mostly programme, which bleeds too."""
    heard_in = [(stem, event) for stem, findings in found.items() for event in findings.events]
    kept: dict[Event, tuple[Stem, Event]] = {}
    for stem, event in sorted(heard_in, key=lambda place: -_clarity_db(*place)):
        heard = replace(event.shifted(stem.start_s), stream=0)
        if not any(_covers(other, heard) for other in kept):
            kept[heard] = stem, event
    return list(kept.values())


def _clarity_db(stem: Stem, event: Event) -> float:
    return clarity_db(stem.tracks[event.stream], event)


def _carriers(donor: Stem, event: Event, stem: Stem, stream: int) -> tuple[int, ...]:
    carriers = channels_ringing_with if event.kind == "ringing" else channels_in_step
    return carriers(donor.tracks[event.stream], event, stem.tracks[stream], donor.start_s - stem.start_s)


def _joined(events: Iterable[Event]) -> tuple[Event, ...]:
    """In order of time, with those that are the same feedback made one."""
    joined: list[Event] = []
    for event in sorted(events, key=lambda event: event.start_s):
        index = next((index for index, other in enumerate(joined) if _same(other, event)), None)
        if index is None:
            joined.append(event)
            continue
        other = joined[index]
        joined[index] = replace(
            other,
            end_s=max(other.end_s, event.end_s),
            low_hz=min(other.low_hz, event.low_hz),
            high_hz=max(other.high_hz, event.high_hz),
            channels=tuple(sorted({*other.channels, *event.channels})),
            confidence=max(other.confidence, event.confidence),
        )
    return tuple(joined)


def _apart_from(suspects: Iterable[Event], events: Sequence[Event]) -> tuple[Event, ...]:
    return tuple(suspect for suspect in suspects if not any(_same(event, suspect) for event in events))


def _same(first: Event, second: Event) -> bool:
    alike = (first.stream, first.kind, first.is_band) == (second.stream, second.kind, second.is_band)
    together = first.start_s < second.end_s and second.start_s < first.end_s
    return alike and together and max(first.low_hz, second.low_hz) < min(first.high_hz, second.high_hz) + SAME_TONE_HZ


def _covers(first: Event, second: Event) -> bool:
    return _same(first, second) and first.start_s < second.start_s + SLACK_S and second.end_s < first.end_s + SLACK_S
