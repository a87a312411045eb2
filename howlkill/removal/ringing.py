"""The stage that undoes a ringing PA: a filter for each stretch of under a minute, applied where it fits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np
lazy import soxr

from howlkill.audio.channels import ChannelView
from howlkill.audio.patched import Span
from howlkill.audio.source import Patch, Source
from howlkill.chain import Report, StageRun
from howlkill.dsp import fine_spectrum as fine
from howlkill.dsp.convolve import BlockSpectra, frequency_response
from howlkill.dsp.fades import fade
from howlkill.events import Event, Findings
from howlkill.progress import Progress
from howlkill.removal.loop_filter import EARLY_TAPS, LATE_TAPS, loop_filter
from howlkill.removal.pieces import frames_of
from howlkill.removal.trial import shares_at, try_out
from howlkill.runtime.threads import map_in_order
from howlkill.settings import Settings

STRETCH_S = 45.0  # long enough to tell the loop from the voice, and short enough to follow a fader
LONGEST_RUN = 4  # stretches that one estimate may serve
RUNS_AT_ONCE = 2  # an event has a multiple of so many, so that no thread waits for another's last one
REUSE_RATIO = 0.85  # between the fits of two stretches. A change of voice alone may move it further
CROSSFADE_S, FADE_S = 1.0, 0.1
SHORTEST_CHUNK_S, CHUNK_CHANNEL_S = 6, 32  # the second is shared between the channels
SHARE_STEP = 16  # frames: the share moves too slowly for such stairs to be heard
LOWEST_HZ, EDGE_HZ, EDGE_SHARE = 20, 5, 0.01  # a range's edges slope over these hertz, plus this share of their own
LEVEL_STRIDE = 7
ESTIMATE_SHARE = 0.7  # of the stage's time


@dataclass(frozen=True)
class _Filter:
    """From frame `start` to `stop`: the ringing's `taps`, and each channel's `shares` of it from `seen_start` on.

    `fades` are the frames over which it comes in and goes out. `energies` are at the worst mode, before and after.
    """

    event: int
    start: int
    stop: int
    fades: tuple[int, int]
    taps: fine.Floats
    seen_start: int
    shares: dict[int, fine.Floats]
    energies: np.ndarray


def undo_ringing(source: Source, findings: Findings, settings: Settings, progress: Progress) -> StageRun:
    events = [
        replace(event, channels=event.channels_among(source.channels))
        for event in findings.events
        if event.kind == "ringing"
    ]
    runs = [(index, *run) for index, event in enumerate(events) for run in _runs(source, event)]
    filters: list[_Filter] = []
    for done, found in enumerate(
        map_in_order(lambda run: list(_fit(source, events[run[0]], *run, settings)), runs, settings.threads), 1
    ):
        filters += found
        progress(ESTIMATE_SHARE * done / len(runs))

    step = max(SHORTEST_CHUNK_S, CHUNK_CHANNEL_S // source.channels) * source.rate
    chunks = sorted({chunk for each in filters for chunk in range(each.start // step, -(-each.stop // step))})
    for done, patch in enumerate(
        map_in_order(lambda n: _apply(source, filters, n * step, step), chunks, settings.threads), 1
    ):
        yield patch
        progress(ESTIMATE_SHARE + (1 - ESTIMATE_SHARE) * done / len(chunks))
    energies = np.full((len(events), 2), 1e-30)
    for each in filters:
        energies[each.event] += each.energies
    falls_db = (10 * np.log10(energies[:, 0] / energies[:, 1])).tolist()
    treated = {each.event for each in filters}
    return Report(
        events=tuple(replace(events[index], removed_db=round(falls_db[index], 1)) for index in sorted(treated)),
        left=tuple(event for index, event in enumerate(events) if index not in treated),
    )


def _runs(source: Source, event: Event) -> Iterator[tuple[list[int], list[Span]]]:
    """Channels, and stretches in a row that may share an estimate. A pair shares its filters, which keeps its image."""
    start, stop = frames_of(event, source)
    edges = np.linspace(start, stop, max(1, round((stop - start) / source.rate / STRETCH_S)) + 1).astype(int).tolist()
    stretches = [(first, last) for first, last in pairwise(edges) if first < last]
    count = min(len(stretches), RUNS_AT_ONCE * math.ceil(len(stretches) / (RUNS_AT_ONCE * LONGEST_RUN)))
    runs = [stretches[len(stretches) * n // count : len(stretches) * (n + 1) // count] for n in range(count)]
    for _, pair in groupby(sorted(event.channels), key=lambda channel: channel // 2):
        channels = list(pair)
        yield from ((channels, run) for run in runs)


def _fit(
    source: Source, event: Event, index: int, channels: list[int], stretches: list[Span], settings: Settings
) -> Iterator[_Filter]:
    """A filter for each stretch whose ringing is not negligible. An estimate serves for as long as it fits alike."""
    rate, (event_start, event_stop), half = source.rate, frames_of(event, source), round(CROSSFADE_S * source.rate / 2)
    taps, own_fit = None, 0.0
    for start, stop in stretches:
        first, last = max(start - half, event_start), min(stop + half, event_stop)
        missing = max(0, round(fine.SHORTEST_S * rate) - (last - first))
        seen_start = max(0, first - missing)
        powers, heard = _at_loop_rate(ChannelView(source, channels).read(seen_start, last + missing), rate)
        loudest = int(np.argmax(powers))
        trial = None if taps is None else try_out(heard[loudest], taps)
        if taps is None or trial is None or not REUSE_RATIO * own_fit < trial.fit < own_fit / REUSE_RATIO:
            taps = _within(loop_filter(heard[loudest], event.modes_hz), event.low_hz, event.high_hz)
            taps *= 1 - 10 ** (-settings.max_reduction_db / 20)
            trial = try_out(heard[loudest], taps)
            own_fit = trial.fit if trial else 0
        trials = [trial if place == loudest else try_out(samples, taps) for place, samples in enumerate(heard)]
        if any(trials):
            rise = 2 * half if first < start else round(FADE_S * rate) * (first > 0)
            fall = 2 * half if last > stop else round(FADE_S * rate) * (last < source.frames)
            shares = {channel: each.shares for channel, each in zip(channels, trials, strict=True) if each}
            energies = [power * each.energies for power, each in zip(powers, trials, strict=True) if each]
            yield _Filter(index, first, last, (rise, fall), taps, seen_start, shares, np.sum(energies, axis=0))


def _at_loop_rate(samples: fine.Floats, rate: int) -> tuple[list[float], list[fine.Floats]]:
    """Each channel's power, and its samples at unit level."""
    return samples[:, ::LEVEL_STRIDE].var(axis=1).tolist(), [fine.at_loop_rate(channel, rate) for channel in samples]


def _within(taps: fine.Floats, low_hz: float, high_hz: float) -> fine.Floats:
    """The filter, silent outside a range of frequencies."""
    hz = np.fft.rfftfreq(len(taps), 1 / fine.RATE)
    inside = np.clip(
        np.minimum(hz - max(low_hz, LOWEST_HZ), min(high_hz, hz[-1]) - hz) / (EDGE_HZ + EDGE_SHARE * hz), 0, 1
    )
    return np.fft.irfft(np.fft.rfft(taps) * inside).astype(np.float32)


def _apply(source: Source, filters: list[_Filter], start: int, length: int) -> Patch:
    rate, stop = source.rate, min(start + length, source.frames)
    late, early = (math.ceil(taps * rate / fine.RATE) for taps in (LATE_TAPS, EARLY_TAPS))
    samples, removed = source.read(start - late, stop + early), np.zeros((source.channels, stop - start), np.float32)
    for each in filters:
        first, last = max(start, each.start), min(stop, each.stop)
        times_s = (np.arange(first, last, SHARE_STEP) - each.seen_start) / rate
        for channel, shares in each.shares.items() if first < last else ():
            ringing = _filtered(samples[channel, first - start : late + last - start + early], rate, each.taps)
            ringing = fade(ringing[late : late + last - first], *each.fades, each.start - first, each.stop - first)
            ringing *= shares_at(times_s, shares).repeat(SHARE_STEP)[: len(ringing)]
            removed[channel, first - start : last - start] += ringing
    return Patch(start, removed)


def _filtered(samples: fine.Floats, rate: int, taps: fine.Floats) -> fine.Floats:
    """One channel through a filter that works at the loop's rate."""
    blocks = BlockSpectra.of(soxr.resample(samples, rate, fine.RATE), LATE_TAPS, EARLY_TAPS)
    return soxr.resample(blocks.filtered(frequency_response(taps, blocks.size, EARLY_TAPS)), fine.RATE, rate)
