"""Cutting a recording into blocks that are scanned one at a time."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from howlkill.audio.channels import ChannelView
from howlkill.audio.source import Source
from howlkill.detection.scan import Floats, Scan, scan, scan_transform
from howlkill.detection.tracks import Tracks, link

BLOCK_FRAMES = 720  # about 45 s: enough of the programme to tell a stranger from a note
MARGIN_FRAMES = 32
MOST_GROUPS = 8  # channels are scanned in pairs, or in this many larger groups
MOST_BOOST = 10.0  # a quiet channel is raised to meet its neighbour, but not one that holds only hiss


@dataclass(frozen=True)
class Block:
    """Some channels over `frames`. The tracks whose middle lies in `core` are this block's to report."""

    source: Source
    gains: Floats
    frames: range
    core: range

    def analyse(self) -> tuple[Scan, Tracks, np.ndarray]:
        """The block's scan, its tracks, and which of those are its own."""
        scanned = scan(self.source, self.frames, self.gains)
        tracks = link(scanned.peaks)
        middle = self.frames.start + (tracks.start + tracks.end) // 2
        return scanned, tracks, (middle >= self.core.start) & (middle < self.core.stop)


def plan_blocks(source: Source, spans_s: list[tuple[float, float]]) -> list[Block]:
    """The blocks that overlap `spans_s`. Where they lie does not depend on the spans, so neither do verdicts."""
    hop = scan_transform(source.rate).hop
    total = source.frames // hop + 1
    edges = np.linspace(0, total, max(1, round(total / BLOCK_FRAMES)) + 1).astype(int).tolist()
    group_size = max(2, -(-source.channels // MOST_GROUPS))
    levels, blocks = _channel_levels(source), []
    for first in range(0, source.channels, group_size):
        group = range(first, min(first + group_size, source.channels))
        loudest = levels[group].max() or 0.1
        gains = (0.1 / np.maximum(levels[group], loudest / MOST_BOOST)).astype(np.float32)
        for start, stop in pairwise(edges):
            frames = range(max(0, start - MARGIN_FRAMES), min(total, stop + MARGIN_FRAMES))
            from_s, to_s = frames.start * hop / source.rate, frames.stop * hop / source.rate
            if any(start_s < to_s and from_s < end_s for start_s, end_s in spans_s):
                blocks.append(Block(ChannelView(source, group), gains, frames, range(start, stop)))
    return blocks


def _channel_levels(source: Source) -> np.ndarray:
    """Each channel's RMS level, from snippets spread over the recording."""
    starts = np.linspace(0, source.frames, 32, endpoint=False).astype(int).tolist()
    return np.sqrt(np.mean([np.square(source.read(at, at + 1024), dtype=float).mean(axis=1) for at in starts], axis=0))
