"""Linking peaks from frame to frame into tracks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from howlkill.detection.scan import DB_PER_NEPER, Floats, Indices, Peaks

FEWEST_PEAKS = 3
LONGEST_GAP_FRAMES = 6  # about a syllable: the programme hides a tone for that long
CLEAREST_DB = 30  # more prominence than this makes a peak no surer
WEIGHT_PER_DB = -0.08  # in nepers, for each decibel that a peak is below its track's top
# How far a track may move, in bins plus a share of its frequency: from one frame to the next, and across a gap.
STEP_BINS, STEP_SHARE, STEP_TOP_BIN = 1.0, 0.004, 600
GAP_BINS, GAP_SHARE = 0.3, 0.001
NEVER = 1 << 30  # later than any frame
FRAME_STRIDE = 1e6  # more bins than any frame has, so that one number orders peaks by frame and frequency


@dataclass(frozen=True)
class Tracks:
    """`peaks` holds the first track's peaks in order of time, then the second's, and so on."""

    peaks: Peaks
    sizes: Indices

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def first(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def last(self) -> Indices:
        return self.first + self.sizes - 1

    @cached_property
    def start(self) -> Indices:
        return self.peaks.frame[self.first]

    @cached_property
    def end(self) -> Indices:
        return self.peaks.frame[self.last]

    @cached_property
    def top_db(self) -> Floats:
        return self.most(self.peaks.level_db)

    @cached_property
    def below_top_db(self) -> Floats:
        return self.spread(self.top_db) - self.peaks.level_db

    @cached_property
    def energy_db(self) -> np.ndarray:
        return self.top_db + DB_PER_NEPER * np.log(self.total(np.exp(-self.below_top_db / DB_PER_NEPER)))

    @cached_property
    def weights(self) -> Floats:
        """How much each peak counts in its track's means: loud, clear peaks are the least disturbed."""
        weights = np.exp(self.below_top_db * np.float32(WEIGHT_PER_DB))
        weights *= np.minimum(self.peaks.prominence_db, CLEAREST_DB) ** 2
        return weights / self.spread(self.total(weights))

    @cached_property
    def position(self) -> Floats:
        return self.mean(self.peaks.position)

    def spread(self, per_track: np.ndarray) -> np.ndarray:
        return np.repeat(per_track, self.sizes)

    def total(self, per_peak: np.ndarray) -> Floats:
        return np.add.reduceat(per_peak, self.first, dtype=np.float32)

    def most(self, per_peak: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(per_peak, self.first)

    def least(self, per_peak: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(per_peak, self.first)

    def first_frame(self, marked: np.ndarray) -> Indices:
        """That of each track's first marked peak."""
        return self.least(np.where(marked, self.peaks.frame, NEVER))

    def last_frame(self, marked: np.ndarray) -> Indices:
        return self.most(np.where(marked, self.peaks.frame, 0))

    def mean(self, per_peak: np.ndarray) -> Floats:
        return self.total(per_peak * self.weights)

    def deviation(self, per_peak: np.ndarray) -> Floats:
        return np.sqrt(self.mean((per_peak - self.spread(self.mean(per_peak))) ** 2))

    def step(self, per_peak: np.ndarray) -> np.ndarray:
        """The change since each track's previous peak. A first peak takes the change that follows it."""
        steps = np.diff(per_peak, prepend=per_peak[:1])
        steps[self.first] = steps[self.first + 1]
        return steps

    def select(self, chosen: Indices) -> Tracks:
        sizes = self.sizes[chosen]
        members = np.repeat(self.first[chosen] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        return Tracks(self.peaks[members], sizes)


def link(peaks: Peaks) -> Tracks:
    """Join peaks in consecutive frames, then join the pieces across short gaps."""
    count = len(peaks.frame)
    keys, previous = peaks.frame * FRAME_STRIDE + peaks.position, np.arange(count)
    earlier, later = _pair(keys + FRAME_STRIDE, keys, STEP_BINS + STEP_SHARE * np.minimum(peaks.position, STEP_TOP_BIN))
    previous[later] = earlier
    piece = _first_of_chain(previous)

    sizes = np.bincount(piece, minlength=count)
    is_end = sizes[piece] >= FEWEST_PEAKS
    starts = np.flatnonzero(is_end & (piece == np.arange(count)))
    is_end[earlier] = False
    ends = np.flatnonzero(is_end)
    # The peaks at a break are disturbed by whatever broke the track, so steady pieces are matched by their mean.
    clarity = np.minimum(peaks.prominence_db, CLEAREST_DB) ** 3
    mean = np.bincount(piece, clarity * peaks.position, count) / np.maximum(np.bincount(piece, clarity, count), 1)
    mean_keys = peaks.frame * FRAME_STRIDE + mean[piece]
    for gap in range(1, LONGEST_GAP_FRAMES + 2):
        for key in (mean_keys, keys):
            ends, starts = ends[np.argsort(key[ends], kind="stable")], starts[np.argsort(key[starts], kind="stable")]
            earlier, later = _pair(
                key[ends] + gap * FRAME_STRIDE, key[starts], GAP_BINS + GAP_SHARE * peaks.position[ends]
            )
            previous[starts[later]] = ends[earlier]
            ends, starts = np.delete(ends, earlier), np.delete(starts, later)

    members = np.flatnonzero(sizes[piece] >= FEWEST_PEAKS)
    track = _first_of_chain(previous)[members]
    track_sizes = np.bincount(track)
    return Tracks(peaks[members[np.argsort(track, kind="stable")]], track_sizes[track_sizes > 0])


def nearest(ordered: np.ndarray, wanted: np.ndarray) -> Indices:
    """For each of `wanted`, the index of the closest of `ordered`."""
    return np.searchsorted((ordered[1:] + ordered[:-1]) / 2, wanted)


def _pair(wanted: np.ndarray, offered: np.ndarray, reach: np.ndarray) -> tuple[Indices, Indices]:
    """Indices into two ordered arrays of the values that are each other's closest, and within `reach`."""
    if not len(offered) or not len(wanted):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    choice = nearest(offered, wanted)
    close = np.flatnonzero(np.abs(offered[choice] - wanted) < reach)
    mutual = close[nearest(wanted, offered[choice[close]]) == close]
    return mutual, choice[mutual]


def _first_of_chain(previous: Indices) -> Indices:
    while not np.array_equal(further := previous[previous], previous):
        previous = further
    return previous
