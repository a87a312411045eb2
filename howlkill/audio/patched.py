"""A source with patches subtracted, which is again a source."""

import tempfile
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress

import numpy as np
from numpy.typing import NDArray

from howlkill.audio.source import Patch, Source
from howlkill.audio.track import blocks, using_temporary_folder

IN_MEMORY_BYTES = 8 << 20  # of each stage's patches: 20 s of 48 kHz stereo. More go to a temporary file
_SAMPLE_BYTES = np.dtype(np.float32).itemsize

Span = tuple[int, int]
"""Frames from a start up to a stop."""


class Patched:
    """The `Source` that is `original` minus the patches of every stage so far.

    It never changes, and its memory does not grow with its patches. `spans` are where it may differ from the
    original: in order, and never overlapping.
    """

    def __init__(self, original: Source, layers: Sequence[_Layer] = ()) -> None:
        self.original, self._layers = original, layers
        self.rate, self.channels, self.frames = original.rate, original.channels, original.frames
        self.spans = _union(span for layer in layers for span in layer.spans)

    def minus(self, patches: Iterable[Patch], files: ExitStack) -> Patched:
        """This source with more patches subtracted. It can be read until `files` closes."""
        return Patched(self.original, [*self._layers, _Layer(self, patches, files)])

    def read(self, start: int, stop: int) -> NDArray[np.float32]:
        samples = self.original.read(start, stop)
        if self.touches(start, stop):
            samples -= self.removed(start, stop)
        return samples

    def touches(self, start: int, stop: int) -> bool:
        return bool(_overlapping(self.spans, start, stop))

    def removed(self, start: int, stop: int) -> NDArray[np.float32]:
        """The sum of all patches, shaped (channels, stop − start). A zero leaves its sample exactly as it was."""
        total = np.zeros((self.channels, stop - start), np.float32)
        for layer in self._layers:
            layer.add_to(total, start)
        return total

    def patches(self) -> Iterator[Patch]:
        """The summed patches against the original, a block at a time."""
        for span in self.spans:
            for start, stop in blocks(*span, self.channels):
                yield Patch(start, self.removed(start, stop))


class _Layer:
    """One stage's patches, end to end in a file that has no name, so that not even a kill leaves it behind."""

    def __init__(self, source: Source, patches: Iterable[Patch], files: ExitStack) -> None:
        self.spans: list[Span] = []
        self._positions: list[int] = []
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        files.callback(self._close)
        reached = 0
        for patch in patches:
            if not reached <= patch.start <= patch.stop <= source.frames or len(patch.removed) != source.channels:
                raise ValueError("patches must come in order and fit their source")
            if not np.isfinite(patch.removed).all():
                raise ValueError("patches must be finite")
            reached = patch.stop
            if patch.removed.any():
                self._append(patch)

    def _append(self, patch: Patch) -> None:
        self.spans.append((patch.start, patch.stop))
        self._positions.append(self._file.tell())
        with using_temporary_folder("the repair"):
            for channel in patch.removed:
                self._file.write(np.ascontiguousarray(channel, np.float32).data)
            self._file.flush()

    def add_to(self, total: NDArray[np.float32], start: int) -> None:
        """Add the patches to (channels, frames) samples that begin at frame `start`."""
        stop = start + total.shape[1]
        for index in _overlapping(self.spans, start, stop):
            patch_start, patch_stop = self.spans[index]
            first, last = max(start, patch_start), min(stop, patch_stop)
            for channel, samples in enumerate(total[:, first - start : last - start]):
                skipped = channel * (patch_stop - patch_start) + first - patch_start
                with self._lock:
                    self._file.seek(self._positions[index] + skipped * _SAMPLE_BYTES)
                    samples += np.frombuffer(self._file.read(samples.nbytes), np.float32)

    def _close(self) -> None:
        with suppress(OSError):  # closing retries a write that failed, and was reported then
            self._file.close()


def _overlapping(spans: Sequence[Span], start: int, stop: int) -> range:
    """The indices of the ordered `spans` that share a frame with `start` to `stop`."""
    first = bisect_right(spans, start, key=lambda span: span[1])
    return range(first, bisect_right(spans, stop - 1, key=lambda span: span[0]))


def _union(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], stop)
        else:
            merged.append((start, stop))
    return merged
