"""A recording's whole repair, as a stream of patches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from howlkill.audio.channels import ChannelView
from howlkill.audio.source import Patch, Source
from howlkill.events import Event
from howlkill.parallel import map_in_order
from howlkill.progress import Progress, ignore_progress
from howlkill.removal.analysis import Analysis
from howlkill.removal.declip import clipped_samples, declip, taken_from
from howlkill.removal.factors import split
from howlkill.removal.mask import cues, mask
from howlkill.removal.pieces import Piece, frames_of, gate, plan_pieces
from howlkill.settings import Settings


@dataclass
class _Outcome:
    """One piece's repair. Events are named by their index."""

    removed: np.ndarray
    energies: list[tuple[int, np.ndarray]] = field(default_factory=list)  # at the tone, before and after
    clipped: set[int] = field(default_factory=set)
    costs: list[tuple[float, np.ndarray]] = field(default_factory=list)


class Repair:
    """Iterate once for the patches that remove `events`. Nothing changes outside their times and channels.

    A howl's side modes go with it, so any tone beside it that is to stay must be among the `spared`.

    Afterwards `events` say how much was removed, and `costs` holds each factorisation's start in seconds and cost
    history, if `log_costs` is set.
    """

    def __init__(
        self,
        source: Source,
        events: Sequence[Event],
        settings: Settings,
        progress: Progress = ignore_progress,
        *,
        spared: Sequence[Event] = (),
        log_costs: bool = False,
    ) -> None:
        self.source, self.settings, self.progress, self.log_costs = source, settings, progress, log_costs
        self.events = tuple(replace(e, channels=e.channels or tuple(range(source.channels))) for e in events)
        self.spared = spared
        self.costs: list[tuple[float, np.ndarray]] = []
        self._spans = np.array([frames_of(event, source) for event in events]).reshape(-1, 2)

    def __iter__(self) -> Iterator[Patch]:
        pieces = plan_pieces(self.source, self.events)
        energies, clipped = np.full((len(self.events), 2), 1e-30), set()
        handover = np.zeros((self.source.channels, 0), np.float32)
        outcomes = map_in_order(self._repair, pieces, self.settings.threads)
        for done, (piece, outcome) in enumerate(zip(pieces, outcomes, strict=True), 1):
            for index, energy in outcome.energies:
                energies[index] += energy
            clipped |= outcome.clipped
            self.costs += outcome.costs
            outcome.removed[:, : handover.shape[1]] += handover
            finished, handover = np.split(outcome.removed, [piece.stop - piece.start - piece.joins[1]], axis=1)
            yield Patch(piece.start, finished)
            self.progress(done / len(pieces))
        falls_db = (10 * np.log10(energies[:, 0] / energies[:, 1])).tolist()
        self.events = tuple(
            replace(event, removed_db=round(fall_db, 1), clipped=index in clipped)
            for index, (event, fall_db) in enumerate(zip(self.events, falls_db, strict=True))
        )

    def _repair(self, piece: Piece) -> _Outcome:
        """Channels that carry the same howls are repaired in pairs, with one mask, which keeps a stereo image."""
        outcome = _Outcome(np.zeros((self.source.channels, piece.stop - piece.start), np.float32))
        seen = range(max(0, piece.start - piece.context), min(self.source.frames, piece.stop + piece.context))
        in_view = np.flatnonzero((self._spans[:, 0] < seen.stop) & (self._spans[:, 1] > seen.start)).tolist()
        groups: dict[tuple[int, tuple[int, ...]], list[int]] = {}
        for channel in range(self.source.channels):
            carried = tuple(index for index in in_view if channel in self.events[index].channels)
            if any(self._spans[index, 0] < piece.stop and self._spans[index, 1] > piece.start for index in carried):
                groups.setdefault((channel // 2, carried), []).append(channel)
        for (_, carried), channels in groups.items():
            outcome.removed[channels] = self._repair_channels(piece, seen, channels, carried, outcome)
        return outcome

    def _repair_channels(
        self, piece: Piece, seen: range, channels: list[int], carried: tuple[int, ...], outcome: _Outcome
    ) -> np.ndarray:
        rate, span = self.source.rate, slice(piece.start - seen.start, piece.stop - seen.start)
        events, offset_s = [self.events[index] for index in carried], seen.start / rate
        samples = ChannelView(self.source, channels).read(seen.start, seen.stop)
        recorded = samples[:, span].copy()
        for channel in samples:
            if (clipped := clipped_samples(channel)).any():
                channel[:] = declip(channel, clipped, rate)
                outcome.clipped |= {i for i in carried if clipped[slice(*(self._spans[i] - seen.start).clip(0))].any()}

        analysis = Analysis(samples, rate, [event.shifted(-offset_s) for event in events], span)
        parts = split(analysis.view, self.settings.method, track_cost=self.log_costs)
        gains = mask(cues(analysis, parts))
        for tone in self.spared:
            if tone.end_s > offset_s and tone.start_s < seen.stop / rate:
                gains[1][analysis.cells_of(tone.shifted(-offset_s))] = 0
        strength = 1 - 10 ** (-self.settings.max_reduction_db / 20)
        outcome.energies += zip(carried, analysis.ridge_energies(*gains, strength), strict=True)
        if self.log_costs:
            outcome.costs.append((piece.start / rate, parts.costs))
        removed = taken_from(recorded, samples[:, span], analysis.removed(*gains))
        return removed * (gate(piece, events, self.source) * np.float32(strength))
