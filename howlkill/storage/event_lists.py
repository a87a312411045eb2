"""Reading a user's list of what to remove: Audacity labels, or the JSON that the commands print."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from howlkill.errors import HowlkillError
from howlkill.events import Event, Findings
from howlkill.storage.labels import names_a_lone_channel, parse_labels, point_lines
from howlkill.storage.outputs import StrPath, explaining_os_errors
from howlkill.storage.report import JSON_VERSION, event_from_json

MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class Listing:
    """What a file lists for one recording. Its full meaning is known only once the recording is open.

    Attributes:
        findings: As they are read without the recording.
        from_first_sample: Whether their times count from each track's first sample, as in version 1 of the JSON.
        labels: The text, if it is a file of labels.
        notes: For the user.
        may_be_of_a_copy: Whether detection may have written it for another copy of the recording, such as a mono one.
    """

    findings: Findings
    from_first_sample: bool = False
    labels: str | None = None
    notes: tuple[str, ...] = ()
    may_be_of_a_copy: bool = False

    def for_tracks(self, channels: Sequence[int]) -> Findings:
        """The findings, for a recording whose audio tracks have these numbers of channels."""
        findings = self.findings if self.labels is None else parse_labels(self.labels, channels)
        if not self.is_from_mono(channels):
            return findings
        return Findings(
            *(tuple(replace(e, channels=()) for e in kind) for kind in (findings.events, findings.suspects))
        )

    def is_from_mono(self, channels: Sequence[int]) -> bool:
        """Whether it names only the first of several channels, and so is taken to mean all that carry the feedback."""
        named = {channel for event in self.findings.events + self.findings.suspects for channel in event.channels}
        return self.may_be_of_a_copy and named == {0} and max(channels) > 1


class EventList:
    """The findings that a file lists, by recording. Labels name no recording."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with explaining_os_errors(path, "read"), path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        try:
            if len(data) > MAX_BYTES:
                raise HowlkillError(f"is too large for a list of events (the limit is {MAX_BYTES >> 20} MiB)")
            text = data.decode(json.detect_encoding(data), errors="replace")
            self.is_json = text.lstrip().startswith(("{", "["))
            self._by_recording = _parse_json(text) if self.is_json else {"": _read_labels(text, path)}
        except HowlkillError as error:
            raise HowlkillError(str(error), path=path) from None

    def for_recording(self, recording: StrPath, *, alone: bool) -> Listing:
        """What is listed for `recording`. When it is cleaned `alone`, a list for one recording may call it anything."""
        listing = self._by_recording.get(os.path.realpath(recording))
        if listing is None and alone and len(self._by_recording) == 1:
            (listing,) = self._by_recording.values()
            if listing and self.is_json:
                listing = replace(listing, may_be_of_a_copy=True)
        if listing is None:
            raise HowlkillError(f"{self.path} has no findings for this recording", path=recording)
        return listing


def _read_labels(text: str, path: Path) -> Listing:
    findings, points = parse_labels(text), point_lines(text)
    more = f" and {len(points) - 1} more" * (len(points) > 1)
    notes = (f"{path}: passed over the point label in line {points[0]}{more}",) if points else ()
    return Listing(findings, labels=text, notes=notes, may_be_of_a_copy=names_a_lone_channel(text))


def _parse_json(text: str) -> dict[str, Listing | None]:
    """The findings by real path, with None for a recording that was not analysed."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise HowlkillError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError, ValueError:
        document = None
    if not isinstance(document, dict) or not isinstance(document.get("files"), list):
        raise HowlkillError('is not what --json prints: it has no list of "files"')
    version = document.get("version")
    if version not in (1, JSON_VERSION):
        raise HowlkillError(f"has version {version!r}, and only versions 1 to {JSON_VERSION} can be read")

    by_recording: dict[str, Listing | None] = {}
    for index, entry in enumerate(document["files"]):
        if not isinstance(entry, dict) or "events" not in entry:
            raise HowlkillError(f'files[{index}] has no "events"')
        events, suspects = (
            _parse_events(entry.get(key, []), f"files[{index}].{key}") for key in ("events", "suspects")
        )
        path = os.path.realpath(str(entry.get("path", "")).replace("\0", ""))
        if path in by_recording:
            raise HowlkillError(f"files[{index}] lists a recording for the second time")
        analysed = events or entry.get("status") not in ("failed", "planned")
        by_recording[path] = Listing(Findings(events, suspects), from_first_sample=version == 1) if analysed else None
    return by_recording


def _parse_events(entries: Any, place: str) -> tuple[Event, ...]:
    if not isinstance(entries, list):
        raise HowlkillError(f"{place} must be a list")
    events = []
    for index, entry in enumerate(entries):
        try:
            events.append(event_from_json(entry))
        except HowlkillError as error:
            raise HowlkillError(f"{place}[{index}]: {error}") from None
    return tuple(sorted(events, key=lambda event: event.start_s))
