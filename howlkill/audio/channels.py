"""Some of a source's channels, as a source."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from howlkill.audio.source import Source

READ_SAMPLES = 1 << 20  # so that the channels that are not wanted never take much memory


class ChannelView:
    def __init__(self, source: Source, chosen: Sequence[int]) -> None:
        self.source, self.chosen = source, list(chosen)
        self.rate, self.channels, self.frames = source.rate, len(chosen), source.frames

    def read(self, start: int, stop: int) -> NDArray[np.float32]:
        if self.channels == self.source.channels:
            return self.source.read(start, stop)
        block, step = np.empty((self.channels, stop - start), np.float32), READ_SAMPLES // self.source.channels
        for first in range(start, stop, step):
            last = min(first + step, stop)
            block[:, first - start : last - start] = self.source.read(first, last)[self.chosen]
        return block
