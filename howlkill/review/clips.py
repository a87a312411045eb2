"""A few seconds of an incident: before, after, and what was removed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from howlkill.audio.patched import Patched
from howlkill.audio.source import ArraySource
from howlkill.incidents import Incident
from howlkill.plot.spectrogram import Viewport, close_up_band_hz, levels_db
from howlkill.review.media import mp3_base64, picture_urls

COLUMNS, ROWS = 280, 200
LEAD_S = 1.0
PROBES, PROBE_S = 40, 0.25
PEAK = 0.5  # howls hurt, so no clip is louder than this
MOST_GAIN = 30.0


def clip_span_s(incident: Incident, track: Patched, longest_s: float) -> tuple[float, float]:
    """The incident with a lead-in and a tail or, if that is too long, the part where most was removed."""
    duration_s = track.frames / track.rate
    start_s, end_s = max(incident.start_s - LEAD_S, 0), min(incident.end_s + LEAD_S, duration_s)
    if end_s - start_s <= longest_s:
        return start_s, end_s
    probes_s, size = np.linspace(incident.main.start_s, min(incident.main.end_s, end_s), PROBES), PROBE_S * track.rate
    removed = [np.abs(track.removed(round(at), round(at + size))).sum() for at in probes_s * track.rate]
    loudest_s = probes_s[PROBES // 2 if incident.is_suspect else np.argmax(removed)]
    start_s = float(np.clip(loudest_s - longest_s / 2, start_s, end_s - longest_s))
    return start_s, start_s + longest_s


def make_clip(incident: Incident, track: Patched, span_s: Sequence[float]) -> dict[str, Any]:
    """One channel, that which lost most, with one gain for all three versions so that they can be compared."""
    start, stop = (round(time_s * track.rate) for time_s in span_s)
    before, removed = track.original.read(start, stop), track.removed(start, stop)
    channel = np.abs(removed if removed.any() else before).sum(axis=1).argmax()
    versions = np.array([before[channel], before[channel] - removed[channel], removed[channel]])
    versions *= PEAK / max(np.abs(versions).max(), PEAK / MOST_GAIN)
    bottom_hz, top_hz = close_up_band_hz(incident, track.rate / 2)
    view = Viewport(0, span_s[1] - span_s[0], COLUMNS, bottom_hz, top_hz, ROWS)
    sources = (Patched(ArraySource(version[:, None], track.rate)) for version in versions)
    return {
        "span_s": span_s,
        "band_hz": (bottom_hz, top_hz),
        "pictures": picture_urls(np.array([levels_db([source], view)[0] for source in sources])),
        "sounds": [mp3_base64(version, track.rate) for version in versions],
    }
