"""A track with its patches taken out, and the difference that this makes."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from howlkill.audio.samples import FLOAT32, FLOAT64
from howlkill.audio.source import Patch
from howlkill.audio.track import Spool, Track, blocks


class Repaired:
    """The `Audio` that is `track` minus its patches, rounded to the track's own format.

    The patches go to a temporary file as they arrive. So memory stays flat, writers may read in any order, and
    they know from the start whether there is anything to repair.
    """

    def __init__(self, files: ExitStack, track: Track, patches: Iterable[Patch]) -> None:
        self.track = track
        self.rate, self.channels, self.frames, self.format = track.rate, track.channels, track.frames, track.format
        self.spans: list[tuple[int, int]] = []
        for patch in patches:
            if not (self.spans[-1][1] if self.spans else 0) <= patch.start <= patch.stop <= track.frames:
                raise ValueError("patches must come in order and lie inside their track")
            if not np.isfinite(patch.removed).all():
                raise ValueError("patches must be finite")
            if patch.removed.any():
                if not self.spans:
                    self._removed = Spool(files, track.name, FLOAT32, track.rate, track.channels)
                for start, stop in blocks(patch.start, patch.stop, track.channels):
                    block = patch.removed[:, start - patch.start : stop - patch.start]
                    self._removed.write(start, np.stack(list(block), axis=1))  # faster than copying a transpose
                self.spans.append((patch.start, patch.stop))

    def codes(self, start: int, stop: int) -> NDArray:
        codes = self.track.codes(start, stop)
        if self.spans and start < self._removed.frames:
            removed = self._removed.codes(start, min(stop, self._removed.frames))
            if (changed := removed != 0).any():
                samples = np.empty(removed.shape)
                self.format.decode(codes[: len(removed)], samples)
                samples -= removed
                # Untouched codes are kept, because not all survive a round trip: µ-law has two zeros.
                np.copyto(codes[: len(removed)], self.format.encode(samples), where=changed)
        return codes

    def exact(self, start: int, stop: int) -> NDArray[np.float64]:
        return self.track.decoded(self.codes(start, stop), start)

    def changed_bytes(self) -> Iterator[tuple[int, bytes]]:
        """What to overwrite, and where, in a copy of the track's file."""
        for span in self.spans:
            for start, stop in blocks(*span, self.channels):
                yield self.track.position(start), self.format.pack(self.codes(start, stop))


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
