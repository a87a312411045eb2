"""What detection finds and removal takes."""

from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["howl", "ringing", "echo"]
"""A loop that howls, a PA that rings just short of it, or a loop whose delay is long enough to be heard as echoes."""


@dataclass(frozen=True)
class Event:
    """Feedback of one `kind`, strongest at `frequency_hz`, that stays between `low_hz` and `high_hz`.

    A howl is one tone, with its harmonics, skirts, quiet onset and tail, unless it `is_band`: then it fills its
    range, as an echo loop always does. A ringing PA lists its worst `modes_hz`. `channels` count from 0, and none
    means whichever carry it. `stream` counts a file's audio tracks from 0. Removal fills in `removed_db`, the fall
    in its level, and `clipped`, whether the recorder clipped during the event.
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
    kind: Kind = "howl"
    is_band: bool = False
    modes_hz: tuple[float, ...] = ()

    @property
    def is_tone(self) -> bool:
        return self.kind == "howl" and not self.is_band

    def channels_among(self, count: int) -> tuple[int, ...]:
        """Its channels in a track that has `count`: all of them, if it names none."""
        return self.channels or tuple(range(count))

    def shifted(self, by_s: float) -> Event:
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

    def __bool__(self) -> bool:
        """Whether there is feedback. Suspects do not count."""
        return bool(self.events)
