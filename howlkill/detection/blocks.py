"""Cutting a recording into blocks that are scanned one at a time."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from howlkill.audio.channels import ChannelView
from howlkill.audio.source import Source
from howlkill.detection.overview import Overview, overview
from howlkill.detection.scan import Balance, Scan, scan, scan_transform
from howlkill.detection.tracks import Tracks, link
from howlkill.models.network import logistic

BLOCK_FRAMES = 720  # about 45 s: enough of the programme to tell a stranger from a note
MARGIN_FRAMES = 32
MOST_GROUPS = 8  # channels are scanned in pairs, or in this many larger groups
MOST_BOOST = 10.0  # a quiet channel is raised to meet its neighbour, but not one that holds only hiss
SNIPPETS, SNIPPET_FRAMES = 32, 1024


@dataclass(frozen=True)
class Block:
    """Some channels over `frames`. What lies in `core` is this block's to report."""

    source: ChannelView
    balance: Balance
    frames: range
    core: range

    def scan(self) -> Scan:
        return scan(self.source, self.frames, self.balance)

    def analyse(self) -> Scanned:
        scanned = self.scan()
        tracks = link(scanned.peaks)
        middle = self.frames.start + (tracks.start + tracks.end) // 2
        return Scanned(
            self, scanned, overview(scanned), tracks, (middle >= self.core.start) & (middle < self.core.stop)
        )

    def loudest_channel(self, start_s: float, end_s: float) -> np.ndarray:
        """Its samples, without their offset."""
        start, stop = (int(np.clip(s * self.source.rate, 0, self.source.frames)) for s in (start_s, end_s))
        loudest = self.balance.loudest
        samples = ChannelView(self.source, [loudest]).read(start, stop)[0]
        return (samples - self.balance.offsets[loudest]) * self.balance.gains[loudest]


@dataclass(frozen=True)
class Scanned:
    """All that one pass over a block gives. `own` marks the tracks whose middle lies in its core."""

    block: Block
    scan: Scan
    overview: Overview
    tracks: Tracks
    own: np.ndarray

    @cached_property
    def feedback_power(self) -> np.ndarray:
        """The part of each of the overview's (steps, bands) cells that it gives to feedback."""
        return logistic(self.overview.feedback) * self.overview.power

    @cached_property
    def feedback_share(self) -> np.ndarray:
        """Of each step, by power or by amplitude: a loop in the treble is heard well above a bass with more power."""
        chance = logistic(self.overview.feedback)
        return np.max([np.average(chance, 1, self.overview.power**exponent) for exponent in (1, 0.5)], axis=0)


def plan_blocks(source: Source) -> list[Block]:
    hop = scan_transform(source.rate).hop
    total = source.frames // hop + 1
    edges = np.linspace(0, total, max(1, round(total / BLOCK_FRAMES)) + 1).astype(int).tolist()
    group_size, blocks = max(2, -(-source.channels // MOST_GROUPS)), []
    offsets, levels = _offsets_and_levels(source)
    for first in range(0, source.channels, group_size):
        group = range(first, min(first + group_size, source.channels))
        balance = _balance(offsets[group], levels[group])
        for start, stop in pairwise(edges):
            frames = range(max(0, start - MARGIN_FRAMES), min(total, stop + MARGIN_FRAMES))
            blocks.append(Block(ChannelView(source, group), balance, frames, range(start, stop)))
    return blocks


def _offsets_and_levels(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's DC offset and RMS level, from snippets spread over the recording."""
    length = max(1, min(SNIPPET_FRAMES, source.frames))
    starts = np.linspace(0, max(0, source.frames - length), SNIPPETS).astype(int).tolist()
    snippets = np.array([source.read(at, at + length) for at in starts], float)
    return np.median(snippets.mean(axis=2), axis=0), np.sqrt(snippets.var(axis=2).mean(axis=0))


def _balance(offsets: np.ndarray, levels: np.ndarray) -> Balance:
    loudest = max(levels.max(), np.finfo(np.float32).tiny)
    gains = loudest / np.maximum(levels, loudest / MOST_BOOST) if levels.any() else np.ones(len(levels))
    gains /= max(loudest, 1)  # floats far above full scale would overflow once squared
    return Balance(offsets.astype(np.float32), gains.astype(np.float32), int(levels.argmax()))
