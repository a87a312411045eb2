"""SMPTE timecode, drop-frame included."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

ASSUMED_FPS = Fraction(24)
DAY_S = 86_400
_LABEL = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.,])(\d{2,3})")


@dataclass(frozen=True)
class Timecode:
    """A recording's place on an editor's timeline.

    Attributes:
        start_s: The real time from 00:00:00:00 to the recording's start, if it states one.
        fps: Its frame rate, if it states one.
        drop_frame: Whether labels are skipped to keep 29.97 or 59.94 fps in step with the clock.
    """

    start_s: Fraction | None = None
    fps: Fraction | None = None
    drop_frame: bool = False

    @classmethod
    def from_label(cls, label: str, fps: Fraction) -> Timecode:
        """`01:00:00:00`, or `01:00:00;00` for drop-frame. Other text gives no start."""
        if not (match := _LABEL.fullmatch(label)):
            return cls(fps=fps)
        counting = cls(fps=fps, drop_frame=match[4] != ":" and round(fps) % 30 == 0)
        minutes = 60 * int(match[1]) + int(match[2])
        frame = (60 * minutes + int(match[3])) * counting.timebase + int(match[5])
        return cls((frame - counting._dropped * (minutes - minutes // 10)) / fps, fps, counting.drop_frame)

    @property
    def rate(self) -> Fraction:
        return self.fps or ASSUMED_FPS

    @property
    def timebase(self) -> int:
        """The frames that a label counts to a second."""
        return max(1, round(self.rate))

    @property
    def _dropped(self) -> int:
        """The labels skipped at each minute but every tenth."""
        return self.timebase // 15 if self.drop_frame else 0

    def frame(self, time_s: float) -> int:
        """The frame, counted from 00:00:00:00, that shows at a time of the recording."""
        return math.floor(((self.start_s or 0) + Fraction(str(round(time_s, 6)))) * self.rate)

    def label(self, frame: int) -> str:
        minute = 60 * self.timebase - self._dropped
        tens, rest = divmod(frame, 10 * minute + self._dropped)
        frame += self._dropped * (9 * tens + max(rest - self._dropped, 0) // minute)
        seconds, frames = divmod(frame, self.timebase)
        return f"{_clock(seconds)}{';' if self.drop_frame else ':'}{frames:02}"

    def at(self, time_s: float) -> str:
        """What the source's timecode reads at a time: nothing if it has none, and no frames if it has no rate."""
        if self.start_s is None or not (self.start_s or self.fps):  # programs that know no time write a zero
            return ""
        return self.label(self.frame(time_s)) if self.fps else _clock(math.floor(self.start_s + time_s))


def _clock(seconds: int) -> str:
    return f"{seconds % DAY_S // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
