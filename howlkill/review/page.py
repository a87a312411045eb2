"""Gathering what the page shows. Its script gets all of it as JSON, and only ever shows it as text."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from howlkill.audio.patched import Patched
from howlkill.events import Event
from howlkill.incidents import Incident, most_telling
from howlkill.plot.spectrogram import BOTTOM_HZ, Viewport, levels_db
from howlkill.progress import Progress, part_of
from howlkill.results import Result
from howlkill.review.clips import clip_span_s, make_clip
from howlkill.review.command import list_name, rerun_command
from howlkill.review.media import picture_urls
from howlkill.runtime.threads import map_in_order
from howlkill.settings import Settings
from howlkill.storage.outputs import StrPath, replacing
from howlkill.storage.report import JSON_VERSION, event_to_json
from howlkill.storage.tables import printable
from howlkill.storage.times import format_time

OVERVIEW_COLUMNS, OVERVIEW_ROWS = 1200, 120
# The more incidents, the shorter their clips, which bounds the page's size.
ALL_CLIPS_S, LONGEST_CLIP_S, MOST_CLIPS = 250, 8.0, 100
SHORTEST_CLIP_S = 0.05

Preview = Callable[[Sequence[Event]], AbstractContextManager[Sequence[Patched]]]
"""The recording's tracks as they would be with only these suspects removed."""


def write_review(
    path: StrPath,
    tracks: Sequence[Patched],
    result: Result,
    settings: Settings,
    preview: Preview,
    *,
    overwrite: bool,
    progress: Progress,
) -> None:
    incidents, top_hz = result.incidents, max(track.rate for track in tracks) / 2
    whole = Viewport(0, max(result.duration_s or 0, 0.1), OVERVIEW_COLUMNS, BOTTOM_HZ, top_hz, OVERVIEW_ROWS)
    overview = picture_urls(levels_db(tracks, whole, part_of(progress, 0, 0.5), settings.threads))
    heard, clips = most_telling(incidents, MOST_CLIPS), {}
    longest_s = min(LONGEST_CLIP_S, ALL_CLIPS_S / max(len(heard), 1))
    made = map_in_order(lambda incident: _clip(incident, tracks, preview, longest_s), heard, settings.threads)
    for incident, clip in zip(heard, made, strict=True):
        clips[incident.number] = clip
        progress(0.5 + 0.5 * len(clips) / len(heard))
    data = {
        "name": printable(Path(result.path).name),
        "path": os.fspath(result.path),
        "duration_s": whole.end_s,
        "is_preview": result.output is None,
        "overview": overview,
        "incidents": [_entry(incident, result) | {"clip": clips.get(incident.number)} for incident in incidents],
        "list_version": JSON_VERSION,
        "list_name": list_name(path),
        "command": rerun_command(result.path, result.output, list_name(path), settings),
    }
    html, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    inert = json.dumps(data).replace("<", r"\u003c")  # so that no name can end the element that holds it
    with replacing(path, overwrite=overwrite, inputs=[result.path]) as temporary:
        temporary.write_text(Template(html).substitute(style=style, script=script, data=inert), encoding="utf-8")


def _clip(incident: Incident, tracks: Sequence[Patched], preview: Preview, longest_s: float) -> dict[str, Any] | None:
    """None for a suspect that a user listed outside the recording."""
    stream = incident.main.stream
    if stream >= len(tracks):
        return None
    start_s, end_s = clip_span_s(incident, tracks[stream], longest_s)
    if end_s - start_s < SHORTEST_CLIP_S:
        return None
    within = [
        replace(event, start_s=max(event.start_s, start_s), end_s=min(event.end_s, end_s))
        for event in incident.events
        if event.start_s < end_s and start_s < event.end_s
    ]
    with preview(within) if incident.is_suspect else nullcontext(tracks) as repaired:
        return make_clip(incident, repaired[stream], (start_s, end_s))


def _entry(incident: Incident, result: Result) -> dict[str, Any]:
    return {
        "number": incident.number,
        "title": incident.title,
        "details": incident.details,
        "kind": incident.kind,
        "is_suspect": incident.is_suspect,
        "confidence": incident.confidence,
        "span_s": (incident.start_s, incident.end_s),
        "time": format_time(incident.start_s, 1),
        "timecode": result.timecode.at(incident.start_s),
        "frequencies_hz": incident.frequencies_hz,
        "events": [event_to_json(replace(event, removed_db=None, clipped=False)) for event in incident.events],
    }
