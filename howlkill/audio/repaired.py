"""A track with its patches taken out, and the difference that this makes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from howlkill.audio.patched import Patched, Span
from howlkill.audio.samples import FLOAT32, FLOAT64
from howlkill.audio.track import Spool, Track, blocks
from howlkill.runtime.threads import map_in_order


class Repaired:
    """The `Audio` that is `track` minus what was removed from it in `patched`, rounded to the track's own format."""

    def __init__(self, track: Track, patched: Patched) -> None:
        self.track, self._patched, self.spans, self.touches = track, patched, patched.spans, patched.touches
        self.rate, self.channels, self.frames, self.format = track.rate, track.channels, track.frames, track.format

    def codes(self, start: int, stop: int) -> NDArray:
        codes = self.track.codes(start, stop)
        if self.touches(start, stop):
            removed = np.stack(list(self._patched.removed(start, stop)), axis=1)  # faster than copying a transpose
            samples = np.empty(removed.shape)
            self.format.decode(codes, samples)
            samples -= removed
            # Untouched codes are kept, because not all survive a round trip: µ-law has two zeros.
            np.copyto(codes, self.format.encode(samples), where=removed != 0)
        return codes

    def exact(self, start: int, stop: int) -> NDArray[np.float64]:
        return self.track.decoded(self.codes(start, stop), start)

    def read(self, start: int, stop: int) -> NDArray[np.float32]:
        if not self.touches(start, stop):
            return self.track.read(start, stop)
        samples = np.zeros((self.channels, stop - start), np.float32)
        first, last = max(start, 0), min(stop, self.frames)
        samples[:, first - start : last - start] = self.exact(first, last).T
        return samples

    def changed_bytes(self, threads: int | None) -> Iterator[tuple[int, bytes]]:
        """What to overwrite, and where, in a copy of the track's file."""

        def change(block: Span) -> tuple[int, bytes]:
            return self.track.position(block[0]), self.format.pack(self.codes(*block))

        return map_in_order(change, [block for span in self.spans for block in blocks(*span, self.channels)], threads)


class Removed:
    """The `Audio` that gives the original back when it is added to the repaired samples."""

    def __init__(self, repaired: Repaired) -> None:
        self._repaired = repaired
        self.rate, self.channels, self.frames = repaired.rate, repaired.channels, repaired.frames
        # A difference can reach twice full scale, which no integer format holds.
        # In a user's file, bits that the header calls padding may still be set.
        bits = repaired.format.bits if isinstance(repaired.track, Spool) else 8 * repaired.format.width
        self.format = FLOAT32 if repaired.track.lossy or bits <= 24 else FLOAT64

    def exact(self, start: int, stop: int) -> NDArray[np.float64]:
        return self._repaired.track.exact(start, stop) - self._repaired.exact(start, stop)
