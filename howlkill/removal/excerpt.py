"""A piece of one or two channels, from its samples to what the mask is told. Training learns from just this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from howlkill.audio.source import Source
from howlkill.events import Event
from howlkill.removal.analysis import Analysis, analyse
from howlkill.removal.bands import Floats
from howlkill.removal.declip import clipped_samples, declip, lost_share
from howlkill.removal.pieces import Piece


@dataclass(frozen=True)
class Excerpt:
    """A piece, taken apart. All but the analysis cover the frames in view.

    Attributes:
        recorded: The (channels, frames) samples.
        restored: The same, with any clipped peaks restored.
        clipped: Which frames were clipped, in any channel.
        lost: From 0 to 1 for each sample, how surely clipping left nothing of the programme.
    """

    recorded: Floats
    restored: Floats
    clipped: NDArray[np.bool_]
    lost: Floats
    analysis: Analysis


def take_apart(source: Source, piece: Piece, events: Sequence[Event]) -> Excerpt:
    """Declip the piece, and fit the tones and echoes of `events`."""
    restored = recorded = source.read(piece.seen.start, piece.seen.stop)
    clipped = np.array([clipped_samples(channel) for channel in recorded])
    lost = np.broadcast_to(np.float32(0), recorded.shape)
    if clipped.any():
        lost = np.array([lost_share(channel, source.rate) for channel in clipped])
        # Peaks can be restored only from the samples between them, and as those of a few tones.
        restorable = clipped & (lost < 1) & all(event.is_tone for event in events)
        restored = np.array([declip(*channel, source.rate) for channel in zip(recorded, restorable, strict=True)])
    offset_s = piece.seen.start / source.rate
    analysis = analyse(restored, source.rate, [event.shifted(-offset_s) for event in events], piece.span)
    return Excerpt(recorded, restored, np.logical_or.reduce(clipped), lost, analysis)
