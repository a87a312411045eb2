"""The frequencies at which a recorded PA howled, or came near to it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from howlkill.audio.channels import ChannelView
from howlkill.audio.source import Source
from howlkill.dsp import fine_spectrum as fine
from howlkill.dsp.ridge import LOBE_BINS, TINY_POWER, ridge_transform
from howlkill.events import Event
from howlkill.removal.loop_filter import EARLY_TAPS, loop_filter

STRETCH_S, MOST_STRETCHES = 45.0, 12
MOST_FRAMES = 64
RESPONSE_SIZE = 8 * fine.RATE  # an eighth of a hertz, since a peak near instability is sharp
MODE_RANGE_HZ = (50, 7500)
MODE_SPREAD_NEPERS = 1.4  # the most that a mode's height varies over time: 12 dB


@dataclass(frozen=True)
class Howl:
    """`share` is its part of all the power recorded meanwhile."""

    event: Event
    share: float
    recording: str


@dataclass(frozen=True)
class Ring:
    """`margin_db` more gain would have made it howl."""

    frequency_hz: float
    margin_db: float
    recording: str


def measure_howl(source: Source, event: Event, recording: str) -> Howl:
    stft, channels = ridge_transform(source.rate), ChannelView(source, event.channels_among(source.channels))
    starts = np.linspace(event.start_s, event.end_s, MOST_FRAMES) * source.rate - stft.size // 2
    power = np.zeros(stft.size // 2 + 1)
    for start in starts.astype(int).tolist():
        power += (np.abs(stft.whole_frames(channels.read(start, start + stft.size))) ** 2).sum(axis=(0, 1))
    low, high = (round(hz * stft.size / source.rate) for hz in (event.low_hz, event.high_hz))
    own = power[max(low - int(LOBE_BINS), 0) : high + int(LOBE_BINS) + 1].sum()
    return Howl(event, float((own + TINY_POWER) / (power.sum() + TINY_POWER)), recording)


def measure_rings(
    tracks: Sequence[Source], ringing: Sequence[Event], widest_margin_db: float, recording: str
) -> Iterator[Ring]:
    for event, start_s, end_s in spread_stretches(ringing, MOST_STRETCHES):
        samples = at_loop_rate(tracks[event.stream], event.channels, start_s, max(end_s, start_s + fine.SHORTEST_S))
        ripples = fine.FineSpectrum.of(samples).ripples
        for frequency_hz, margin_db in _near_instability(loop_filter(samples, event.modes_hz), widest_margin_db):
            if event.low_hz <= frequency_hz <= event.high_hz and not _is_a_note(ripples, frequency_hz):
                yield Ring(frequency_hz, margin_db, recording)


def spread_stretches(events: Sequence[Event], most: int) -> list[tuple[Event, float, float]]:
    """Parts of the events, with their starts and ends: spread over them all, and few enough to bound the time."""
    stretches = []
    for event in events:
        count = max(1, round((event.end_s - event.start_s) / STRETCH_S))
        stretches += [
            (event, *span_s) for span_s in pairwise(np.linspace(event.start_s, event.end_s, count + 1).tolist())
        ]
    return stretches[:: max(1, math.ceil(len(stretches) / most))]


def at_loop_rate(source: Source, channels: Sequence[int], start_s: float, end_s: float) -> fine.Floats:
    """The loudest of `channels`, or of all if none is named, as the fine spectrum takes it."""
    span = round(start_s * source.rate), round(end_s * source.rate)
    heard = (ChannelView(source, [channel]).read(*span)[0] for channel in channels or range(source.channels))
    return fine.at_loop_rate(max(heard, key=lambda samples: samples.std()), source.rate)


def _is_a_note(ripples: fine.Floats, frequency_hz: float) -> bool:
    """A note comes and goes, while a mode lifts whatever is played by the same amount."""
    middle = round(frequency_hz / fine.BIN_HZ)
    return bool(ripples[:, middle - 1 : middle + 2].max(axis=1).std() > MODE_SPREAD_NEPERS)


def _near_instability(taps: fine.Floats, widest_margin_db: float) -> Iterator[tuple[float, float]]:
    """The frequency and margin of each place where the loop's response L comes close to 1, as Nyquist would ask."""
    loop = np.fft.rfft(np.roll(np.pad(taps, (0, RESPONSE_SIZE - len(taps))), -EARLY_TAPS))
    distance, hz = np.abs(1 - loop), np.fft.rfftfreq(RESPONSE_SIZE, 1 / fine.RATE)
    nearest = (distance < np.roll(distance, 1)) & (distance <= np.roll(distance, -1))
    nearest &= (distance < 1 - 10 ** (-widest_margin_db / 20)) & (MODE_RANGE_HZ[0] < hz) & (hz < MODE_RANGE_HZ[1])
    return zip(hz[nearest].tolist(), (-20 * np.log10(1 - distance[nearest])).tolist(), strict=True)
