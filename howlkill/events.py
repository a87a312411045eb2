"""What detection finds and removal takes."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Event:
    """One howl: a tone near `frequency_hz` that stays between `low_hz` and `high_hz`.

    Its harmonics, skirts, quiet onset and tail belong to it. `channels` count from 0, and none means whichever
    carry the tone. `stream` counts a file's audio tracks from 0. Removal fills in `removed_db`, the fall in level
    at the tone, and `clipped`, whether the recorder clipped during the event.
    """

    start_s: float
    end_s: float
    frequency_hz: float
    low_hz: float
    high_hz: float
    channels: tuple[int, ...] = ()
    confidence: float = 1.0
    stream: int = 0
    removed_db: float | None = None
    clipped: bool = False

    def shifted(self, by_s: float) -> "Event":
        return replace(self, start_s=self.start_s + by_s, end_s=self.end_s + by_s)


@dataclass(frozen=True)
class Findings:
    """`events` are feedback. `suspects` may be, and are left in place. Both are in order of time.

    `unlisted` are the tones that the detector would have reported but the user's own list leaves out. Like suspects,
    they are kept clear of when a howl beside them is removed.
    """

    events: tuple[Event, ...] = ()
    suspects: tuple[Event, ...] = ()
    unlisted: tuple[Event, ...] = ()
