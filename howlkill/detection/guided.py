"""Finding the tone that a user points at, by a rough frequency or a label. Their word replaces the verdict."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from howlkill.audio.source import Source
from howlkill.detection.blocks import Scanned
from howlkill.detection.candidates import CHANNEL_SHARE, new_candidates, touching_pitch
from howlkill.detection.features import outline
from howlkill.detection.merge import as_event, join_spans, merge
from howlkill.detection.tones import MOST_PER_BLOCK, judge_tracks
from howlkill.events import Event
from howlkill.settings import Settings

TOLERANCE, TOLERANCE_HZ = 0.06, 4.0  # a semitone either way, and a little more in the bass
WIDE = 1.25  # a range whose ends are a major third apart or more is a band, and no pointer at one tone
PLAUSIBLE_LOG_ODDS = -5.0
PLAUSIBLE_RINGING_LOG_ODDS = -3.0
ALIKE_LOG_ODDS = 3.0
LASTING_S = 1.0
# The user means a long, loud tone sooner than a likely one. In log odds, the worth of its log length and of a decibel:
LENGTH_WORTH, DB_WORTH = 3.0, 0.15
TRUSTED_LOG_ODDS = (-8, 4)

Ranges = list[tuple[float, float]]


@dataclass(frozen=True)
class _Place:
    """Where to look for a tone. No `channels` means any."""

    spans_s: Ranges
    low_hz: float
    high_hz: float
    channels: tuple[int, ...] = ()


@dataclass(frozen=True)
class Search:
    """The `places` to look in, by the index of a `listed` event or, if there is no list, of a named frequency."""

    source: Source
    listed: list[Event] | None
    places: dict[int, _Place]

    @classmethod
    def of(cls, source: Source, spans_s: Ranges, settings: Settings) -> Search:
        if settings.events is None:
            return cls(source, None, dict(enumerate(_Place(spans_s, *_around(hz)) for hz in settings.frequencies_hz)))
        duration_s = source.frames / source.rate
        listed = [_as_range(e) for e in settings.events if e.start_s < duration_s and e.low_hz < source.rate / 2]
        places = {
            index: _Place([(event.start_s, event.end_s)], event.low_hz, event.high_hz, event.channels)
            for index, event in enumerate(listed)
            if not event.frequency_hz
        }
        return cls(source, listed, places)

    def look_in(self, scanned: Scanned) -> list[tuple[int, np.ndarray]]:
        """For each place that a block reaches, the strongest of its tracks there."""
        scan, tracks, chosen_channels = scanned.scan, scanned.tracks, scanned.block.source.chosen
        if not self.places or not len(tracks):
            return []
        outlines, hz = outline(scanned), tracks.position * scan.bin_hz
        start_s, end_s = (scan.start_s + frame * scan.frame_s for frame in (tracks.start, tracks.end))
        order = np.argsort(-outlines["length"] - 0.1 * outlines["prominence"], kind="stable")
        in_channel = np.array([tracks.mean(has_peak) > CHANNEL_SHARE for has_peak in tracks.peaks.channels.T])
        found = {}
        for index, place in self.places.items():
            spans_s = [(from_s, to_s) for from_s, to_s in place.spans_s if from_s < end_s.max() and to_s > scan.start_s]
            if spans_s:
                there = np.any([(start_s < to_s) & (end_s > from_s) for from_s, to_s in spans_s], axis=0)
                there &= (hz >= place.low_hz) & (hz <= place.high_hz)
                if place.channels:
                    there &= in_channel[np.isin(chosen_channels, place.channels)].any(axis=0)
                found[index] = order[(there & scanned.own)[order]][:MOST_PER_BLOCK]
        chosen = np.unique(np.concatenate([np.zeros(0, np.intp), *found.values()]))
        candidates = judge_tracks(scanned, outlines, chosen)
        return [(index, candidates[np.searchsorted(chosen, its)]) for index, its in found.items()]

    def events(self, sought: list[tuple[int, np.ndarray]], ringing: np.ndarray) -> list[Event]:
        """What the user meant, given all that `look_in` found, and the stretches that may ring."""
        parts: dict[int, list[np.ndarray]] = defaultdict(lambda: [new_candidates(0)])
        for index, candidates in sought:
            parts[index].append(candidates)
        found = {index: np.concatenate(parts[index]) for index in self.places}
        if self.listed is None:
            return [replace(event, confidence=1.0) for event in self._named(found, ringing)]
        top_hz = self.source.rate / 2
        pinned = (_pin_down(e, found[index], top_hz) if index in found else e for index, e in enumerate(self.listed))
        return [replace(event, high_hz=min(event.high_hz, top_hz)) for event in pinned if event]

    def _named(self, found: dict[int, np.ndarray], ringing: np.ndarray) -> list[Event]:
        """For each frequency, every sounding of the most howl-like tone near it, and any ringing there."""
        duration_s, tones, events = self.source.frames / self.source.rate, [new_candidates(0)], []
        for index, place in self.places.items():
            near = found[index]
            near = near[(near["end_s"] - near["start_s"] > LASTING_S) | (near["log_odds"] > PLAUSIBLE_LOG_ODDS)]
            if len(near):
                best = _likeliest(near)
                likely = near["log_odds"] > min(best["log_odds"] - ALIKE_LOG_ODDS, PLAUSIBLE_LOG_ODDS)
                tones.append(near[touching_pitch(best, near) & likely])
            has_mode = ((ringing["modes_hz"] > place.low_hz) & (ringing["modes_hz"] < place.high_hz)).any(axis=1)
            for span in join_spans(ringing[has_mode & (ringing["log_odds"] > PLAUSIBLE_RINGING_LOG_ODDS)]):
                event = as_event(span, duration_s, "ringing")
                if modes_hz := tuple(hz for hz in event.modes_hz if place.low_hz < hz < place.high_hz):
                    band = {"low_hz": round(place.low_hz, 1), "high_hz": round(place.high_hz, 1)}
                    events.append(replace(event, frequency_hz=modes_hz[0], modes_hz=modes_hz, **band))  # type: ignore[arg-type]
        howls, _ = merge(np.concatenate(tones), new_candidates(0))
        return events + [as_event(howl, duration_s) for howl in howls]


def _around(hz: float) -> tuple[float, float]:
    return max(0, hz / (1 + TOLERANCE) - TOLERANCE_HZ), hz * (1 + TOLERANCE) + TOLERANCE_HZ


def _as_range(event: Event) -> Event:
    """A rough frequency becomes the range around it, and a wide range becomes a band."""
    if not event.is_tone:
        return replace(event, is_band=event.kind != "ringing")
    if event.frequency_hz and event.high_hz == np.inf:
        low_hz, high_hz = _around(event.frequency_hz)
        return replace(event, frequency_hz=0.0, low_hz=low_hz, high_hz=high_hz)
    is_wide = not event.frequency_hz and WIDE * event.low_hz <= event.high_hz < np.inf
    return replace(event, is_band=event.is_band or is_wide)


def _pin_down(event: Event, candidates: np.ndarray, top_hz: float) -> Event | None:
    """The event with its tone's frequency filled in. None if it gives no range, and there is no tone to be found."""
    if not len(candidates):
        middle_hz = round((event.low_hz + min(event.high_hz, top_hz)) / 2, 1)
        return replace(event, frequency_hz=middle_hz) if event.high_hz < np.inf or not event.is_tone else None
    candidates["start_s"] = np.maximum(candidates["start_s"], event.start_s)
    candidates["end_s"] = np.minimum(candidates["end_s"], event.end_s)
    howls, _ = merge(_likeliest(candidates)[None], candidates[candidates["log_odds"] > PLAUSIBLE_LOG_ODDS])
    tone = as_event(howls[0], np.inf)
    pinned = replace(event, frequency_hz=tone.frequency_hz)
    return replace(pinned, low_hz=tone.low_hz, high_hz=tone.high_hz) if event.is_tone else pinned


def _likeliest(candidates: np.ndarray) -> np.ndarray:
    length = np.log(np.maximum(candidates["end_s"] - candidates["start_s"], 0) + 0.05)
    return candidates[
        np.argmax(
            candidates["log_odds"].clip(*TRUSTED_LOG_ODDS) + LENGTH_WORTH * length + DB_WORTH * candidates["top_db"]
        )
    ]
