"""When each sample of a track is due, which is what keeps it in step with the picture."""

from array import array
from bisect import bisect_right
from collections.abc import Callable
from fractions import Fraction

from howlkill.audio.clock import Clock

_MIN_GAP_S = 0.05  # less is jitter, which silence would turn into clicks; it counts once it adds up to this


class Timeline:
    """Runs of consecutive frames, each with its timestamp. Phones and screen recorders leave gaps between runs."""

    def __init__(self, rate: int, time_base: Fraction) -> None:
        self._rate, self._time_base, self._tick_s = rate, time_base, float(time_base)
        self._frames, self._timestamps = array("q", [0]), array("q", [0])

    @property
    def is_continuous(self) -> bool:
        return len(self._frames) == 1

    def start_run(self, frame: int, timestamp: int) -> None:
        if frame == self._frames[-1]:
            self._timestamps[-1] = timestamp
        else:
            self._frames.append(frame)
            self._timestamps.append(timestamp)

    def gap_s(self, frame: int, timestamp: int) -> float:
        """How much later than the last run predicts a frame is stamped."""
        return (timestamp - self._timestamps[-1]) * self._tick_s - (frame - self._frames[-1]) / self._rate

    def from_zero(self) -> Timeline:
        """The same runs, with the first at time 0."""
        moved = Timeline(self._rate, self._time_base)
        for frame, timestamp in zip(self._frames, self._timestamps, strict=True):
            moved.start_run(frame, timestamp - self._timestamps[0])
        return moved

    def clock(self, origin_s: float, max_gap_s: float) -> Clock:
        """The gaps that a player leaves, if it starts at `origin_s`. A longer jump restarts the timestamps."""
        gaps = []
        for frame, timestamp in zip(self._frames, self._timestamps, strict=True):
            late_s = timestamp * self._tick_s - frame / self._rate - origin_s
            if _MIN_GAP_S < late_s <= max_gap_s:
                gaps.append((frame, round(late_s * self._rate)))
            if abs(late_s) > _MIN_GAP_S:
                origin_s += late_s
        return Clock(self._rate, tuple(gaps))

    def time_s(self, track_s: Fraction) -> float:
        """The time that the file gives the sample that is `track_s` into the track."""
        run = self._run_at(int(track_s * self._rate))
        return float(self._timestamps[run] * self._time_base + track_s - Fraction(self._frames[run], self._rate))

    def stamper(self, unit_s: Fraction, time_base: Fraction) -> Callable[[int], int]:
        """`time_s` as a function from units of `unit_s` to units of `time_base`. Priming has negative times.

        It runs for every packet, so it keeps to integers, which are many times faster than fractions.
        """
        frames, per_units = (unit_s * self._rate).as_integer_ratio()
        ticks, per_frames = (1 / (time_base * self._rate)).as_integer_ratio()
        new_ticks, per_old_ticks = (self._time_base / time_base).as_integer_ratio()

        def stamp(units: int) -> int:
            run = self._run_at(units * frames // per_units)
            # Rounded apart, as demuxers round priming, so that coarse timestamps come back as they were.
            rest = _nearest((units * frames - self._frames[run] * per_units) * ticks, per_units * per_frames)
            return _nearest(self._timestamps[run] * new_ticks, per_old_ticks) + rest

        return stamp

    def _run_at(self, frame: int) -> int:
        return bisect_right(self._frames, frame, 1) - 1


def _nearest(numerator: int, denominator: int) -> int:
    """Halves go away from zero, as in FFmpeg."""
    size = (2 * abs(numerator) + denominator) // (2 * denominator)
    return size if numerator >= 0 else -size
