"""Whether a user's directions suit a recording, and whether they led anywhere."""

from collections.abc import Iterator, Sequence

from howlkill.api.timeline import clock_of, end_s, event_for_player
from howlkill.audio.source import Source
from howlkill.errors import HowlkillError
from howlkill.events import Event, Findings
from howlkill.settings import Settings
from howlkill.storage.event_lists import Listing
from howlkill.storage.times import format_time

MOST_NOTES = 10
NEAR_RATIO = 1.1
"""A ratio of frequencies a little wider than detection searches."""


def listed_findings(listing: Listing, tracks: Sequence[Source]) -> Findings:
    """What a list means for this recording, in a player's times."""
    findings = listing.for_tracks([track.channels for track in tracks])
    if not listing.from_first_sample:
        return findings

    def moved(event: Event) -> Event:
        return event_for_player(event, clock_of(tracks[event.stream])) if event.stream < len(tracks) else event

    return Findings(tuple(map(moved, findings.events)), tuple(map(moved, findings.suspects)))


def listing_notes(listing: Listing, tracks: Sequence[Source]) -> Iterator[str]:
    yield from listing.notes
    if listing.is_from_mono([track.channels for track in tracks]):
        yield "the list looks like that of a mono copy, so it was applied to every channel that carries the feedback"


def check_fit(name: str, tracks: Sequence[Source], settings: Settings) -> None:
    """Refuse to be steered to what a recording does not have: the directions were meant for another one."""
    nyquist_hz = max(track.rate for track in tracks) / 2
    for frequency_hz in settings.frequencies_hz:
        if frequency_hz >= nyquist_hz:
            raise HowlkillError(f"holds nothing at {frequency_hz:g} Hz; its limit is {nyquist_hz:g} Hz", path=name)
    for event in settings.events or ():
        if problem := misfit(event, tracks):
            raise HowlkillError(f"the event listed at {format_time(event.start_s)} {problem}", path=name)


def misfit(event: Event, tracks: Sequence[Source]) -> str | None:
    if event.stream >= len(tracks):
        return "is in an audio track that does not exist"
    track = tracks[event.stream]
    if event.start_s >= end_s(track):
        return f"starts after the recording ends, at {format_time(end_s(track))}"
    if max(event.low_hz, event.frequency_hz) >= track.rate / 2:
        return f"lies above the recording's limit of {track.rate / 2:g} Hz"
    if any(channel >= track.channels for channel in event.channels):
        return "is in a channel that does not exist"
    return None


def unanswered_directions(settings: Settings, events: Sequence[Event], duration_s: float) -> Iterator[str]:
    """A note for each direction that none of `events` answers."""
    spans_s = settings.editable_spans_s(duration_s)
    if duration_s and not spans_s:
        yield f"the times given leave none of its {duration_s:.1f} s to look at"
    for hz in settings.frequencies_hz:
        if not any(event.low_hz / NEAR_RATIO <= hz <= event.high_hz * NEAR_RATIO for event in events):
            yield f"found no tone near {hz:g} Hz"
    unanswered = [
        listed
        for listed in settings.events or ()
        if any(start_s < listed.end_s and listed.start_s < stop_s for start_s, stop_s in spans_s)
        and not any(_overlap(listed, event) for event in events)
    ]
    for listed in unanswered[:MOST_NOTES]:
        yield f"found no tone in the event listed at {format_time(listed.start_s)}"
    if unanswered[MOST_NOTES:]:
        yield f"found no tone in {len(unanswered) - MOST_NOTES} more of the listed events"


def _overlap(first: Event, second: Event) -> bool:
    return first.stream == second.stream and first.start_s < second.end_s and second.start_s < first.end_s
