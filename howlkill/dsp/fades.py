"""Fades and cross-fades, counted in samples along the last axis."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def fade(samples: np.ndarray, rise: int, fall: int, start: int = 0, stop: int | None = None) -> np.ndarray:
    """In place, fade `samples` in from `start` and out to `stop`, and silence the rest. Either may lie outside them.

    A rise and a fall of one length add up to 1, so together they are a cross-fade.
    """
    for view, edge, length in (
        (samples, start, rise),
        (samples[..., ::-1], 0 if stop is None else samples.shape[-1] - stop, fall),
    ):
        view[..., : max(edge, 0)] = 0
        part = view[..., max(edge, 0) : max(edge + length, 0)]
        part *= np.linspace(0, 1, length, dtype=np.float32)[max(-edge, 0) :][: part.shape[-1]]
    return samples


def gate(spans: Iterable[tuple[int, int]], frames: range, length: int, fade_frames: int) -> NDArray[np.float32]:
    """Over some `frames` of a recording `length` long: 1 inside any of `spans`, and fading to 0 at their edges.

    The recording's own ends need no fade.
    """
    shares = np.zeros(len(frames), np.float32)
    for start, stop in spans:
        rise, fall = fade_frames * (start > 0), fade_frames * (stop < length)
        own = fade(np.ones_like(shares), rise, fall, start - frames.start, stop - frames.start)
        np.maximum(shares, own, out=shares)
    return shares
