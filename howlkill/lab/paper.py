"""The recipe of Ogawa, Kitamura and Ayano: factorise everything, and mask out w1 and w2. It has no detector."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from howlkill.audio.source import Patch, Source, overlap_add
from howlkill.chain import Chain, Costs, Report, StageRun
from howlkill.dsp.fades import fade
from howlkill.dsp.stft import Stft
from howlkill.errors import HowlkillError
from howlkill.events import Event, Findings
from howlkill.lab.clips import FACTOR_ENTRY_BYTES, Framing, available_bytes
from howlkill.lab.model import HOWL_BASES, Masks, Model, magnitude_of, peak_hz
from howlkill.nmf import METHODS, Factors
from howlkill.nmf.divergences import Matrix
from howlkill.progress import Progress
from howlkill.runtime.threads import MOST_THREADS, map_in_order
from howlkill.settings import Settings

LONGEST_BLOCK_S = 20.0  # so that the blocks of a long recording stay near the paper's ten seconds
FADE_S = 0.05
FRAMING = Framing("128ms")
ACTIVE_FRACTION = 0.03  # a basis sounds while it is within 30 dB of its peak


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(Model):
    """The published recipe, with the best settings that `howlkill sweep` found for speech and music together."""

    framing: Framing = FRAMING

    def chain(self) -> Chain:
        return Chain((partial(_mask_howl_bases, self),), needs_findings=False)


class _Block(NamedTuple):
    """Frames `start` to `stop` of the source. Where it fades, it overlaps its neighbour's fade, if it has one."""

    start: int
    stop: int
    fade_in: int
    fade_out: int


class _RepairedBlock(NamedTuple):
    patch: Patch
    events: list[Event]
    factors: Factors


def _mask_howl_bases(
    recipe: PaperRecipe, source: Source, findings: Findings, settings: Settings, progress: Progress
) -> StageRun:
    """The recipe as a stage. Its events describe each block's w1 and w2, and its notes say whether bases died."""
    stft = recipe.framing.at(source.rate)
    bins_and_frames = stft.size // 2 + LONGEST_BLOCK_S * source.rate / stft.hop
    if FACTOR_ENTRY_BYTES * recipe.n_components * bins_and_frames * MOST_THREADS > available_bytes():
        raise HowlkillError(f"{recipe.n_components} bases do not fit in memory; use a smaller -k")
    blocks = list(_blocks(source, settings, stft))
    events: list[Event] = []
    costs: list[Costs] = []
    failed: list[bool] = []

    def repaired_blocks() -> Iterator[Patch]:
        repair = partial(_repair, source, recipe, settings, stft)
        for done, (patch, its_events, factors) in enumerate(map_in_order(repair, blocks, settings.threads), 1):
            events.extend(its_events)
            costs.append((patch.start / source.rate, factors.costs))
            failed.append(bool(factors.dead and factors.H.any()))
            yield patch
            progress(done / len(blocks))

    yield from overlap_add(repaired_blocks())
    note = (
        f"a basis died in {sum(failed)} of {len(blocks)} factorisation(s), which the paper counts as failure; "
        "try a higher α or a smaller -k"
    )
    return Report(tuple(sorted(events, key=lambda event: event.start_s)), (note,) if any(failed) else (), tuple(costs))


def _blocks(source: Source, settings: Settings, stft: Stft) -> Iterator[_Block]:
    rate, frames = source.rate, source.frames
    half_fade = round(FADE_S * rate / 2)
    for start_s, end_s in settings.editable_spans_s(math.inf):
        start, stop = math.ceil(min(start_s * rate, frames)), math.floor(min(end_s * rate, frames))
        if stop - start < max(stft.size, 4 * half_fade):
            continue
        edges = np.linspace(start, stop, math.ceil((stop - start) / (LONGEST_BLOCK_S * rate)) + 1).astype(int)
        for first, last in pairwise(edges.tolist()):
            fades = (2 * half_fade * (edge not in (0, frames)) for edge in (first, last))
            yield _Block(max(first - half_fade, start), min(last + half_fade, stop), *fades)


def _repair(source: Source, recipe: PaperRecipe, settings: Settings, stft: Stft, block: _Block) -> _RepairedBlock:
    samples = source.read(block.start, block.stop)
    magnitude = magnitude_of(samples, stft)
    factors = recipe.fit(magnitude)
    bases = howl_bases(recipe, factors)
    mask = np.minimum(Masks(factors).of(bases), 1 - 10 ** (-settings.max_reduction_db / 20))
    for channel in samples:
        channel[:] = stft.inverse(stft.forward(channel) * mask, len(channel))
    fade(samples, block.fade_in, block.fade_out)
    start_s, end_s, channels = block.start / source.rate, block.stop / source.rate, range(len(samples))
    events = [
        replace(
            event,
            start_s=min(start_s + event.start_s, end_s - FADE_S),
            end_s=min(start_s + event.end_s, end_s),
            channels=tuple(channels),
        )
        for event in _describe(factors, bases, magnitude, mask, stft, source.rate)
    ]
    return _RepairedBlock(Patch(block.start, samples), events, factors)


def howl_bases(model: Model, factors: Factors) -> list[int]:
    """w1 and w2, if they live. With no prior to steer those, the two bases that are nearest to single tones."""
    bases = list(HOWL_BASES)
    if not METHODS[model.method].prior:
        bases = np.argsort(factors.W.sum(axis=0) / np.maximum(factors.W.max(axis=0), 1e-30))[: len(bases)].tolist()
    return [basis for basis in bases if factors.H[basis].any()]


def _describe(
    factors: Factors, bases: Sequence[int], magnitude: Matrix, mask: Matrix, stft: Stft, rate: int
) -> Iterator[Event]:
    """Each basis as an event at its strongest frequency. Two that share a tone make one."""
    rows = factors.W[:, bases].argmax(axis=0)
    for group in [list(bases)] if len(bases) > 1 and np.ptp(rows) <= 1 else [[basis] for basis in bases]:
        W, H = factors.W[:, group], factors.H[group]
        spectrum, activation = W @ H.sum(axis=1), W.sum(axis=0) @ H
        hz, row = round(float(peak_hz(spectrum[:, None], rate / stft.size)[0]), 1), int(spectrum.argmax())
        active = np.flatnonzero(activation >= ACTIVE_FRACTION * activation.max())
        before = magnitude[row, active].astype(np.float64) + 1e-30
        left = float(np.linalg.norm(before * (1 - mask[active, row])) / np.linalg.norm(before))
        start_s, end_s = float(active[0]) * stft.hop / rate, float(active[-1] + 1) * stft.hop / rate
        yield Event(start_s, end_s, hz, hz, hz, removed_db=-20 * math.log10(max(left, 1e-6)))
