"""Taking the coherent part of the feedback out of a few seconds of one or two channels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from howlkill.dsp.ridge import Ridge, power_of, ridge_transform, trace
from howlkill.dsp.stft import Stft
from howlkill.events import Event
from howlkill.removal.bands import Bands, Floats, Zone, choose_bins
from howlkill.removal.echo import Spectra, predict_echo
from howlkill.removal.remainder import Remainder
from howlkill.removal.tone import fit_tone
from howlkill.removal.traces import find_traces, programme_power

LINE_WIDTH = 0.025  # how far to each side, as a share of its frequency, a band's strongest line is traced
LINE_SHARE = 0.2  # with less of its band's power, that line is no tone
OVERHANG_FRAMES = 2  # half a window
BUILD_UP_FRAMES = 32  # a loop may ring for a second before it is noticed, which must not pass for programme


@dataclass(frozen=True)
class Analysis:
    """Samples taken apart.

    Attributes:
        span: The samples that are to be repaired. The others are context.
        coherent: The tones and echoes over that span, shaped (channels, length).
        calm: Which of the transform's frames have no feedback.
        remainder: What is left for the mask. None if subtracting the tones leaves no trace of them.
    """

    stft: Stft
    span: slice
    coherent: Floats
    calm: NDArray[np.bool_]
    remainder: Remainder | None


def analyse(samples: Floats, rate: int, events: Sequence[Event], span: slice, *, subtract: bool = True) -> Analysis:
    """Take (channels, length) `samples` apart. Event times count from the first of them."""
    stft = ridge_transform(rate)
    bin_hz, length = rate / stft.size, samples.shape[1]
    samples = samples - samples.mean(axis=1, keepdims=True)
    unit = np.float32(max(samples.max(), -samples.min()) or 1)
    samples /= unit
    spectra = stft.forward(samples)
    frames = spectra.shape[1]

    def frames_over(start: float, stop: float, margin: int) -> slice:
        first = min(max(0, int(start // stft.hop) - margin), frames - 1)
        return slice(first, max(first + 1, min(frames, int(stop // stft.hop) + 2 + margin)))

    ridges, zones, lines, calm = [], [], [], np.ones(frames, bool)
    for event in events:
        rows = frames_over(event.start_s * rate, event.end_s * rate, 0)
        calm[max(0, rows.start - BUILD_UP_FRAMES) : rows.stop] = False
        ridge, zone = _mark(spectra, rows, event, bin_hz)
        ridges.append(ridge)
        zones += [zone] if zone else []
        lines += [ridge] if not zone or ridge.power.sum() > LINE_SHARE * zone.power.sum() else []
    programme, edited = programme_power(spectra, ridges, calm), frames_over(span.start, span.stop, 1)

    coherent, tones = np.zeros_like(samples), []
    if subtract and not _add_echoes(coherent, samples, rate, events):
        for ridge in sorted(lines, key=lambda ridge: -ridge.power.sum()):
            if tone := fit_tone(spectra, ridge, stft, length):
                spectra[tone.cells] -= tone.spectra
                tone.add_to(coherent)
                tones.append(tone)
    traces = find_traces(spectra, ridges, edited, programme)
    if not zones and len(tones) == len(ridges) and not traces:
        return Analysis(stft, span, coherent[:, span] * unit, calm, None)

    # A tone's own spectra are only near enough to judge by. The mask's must add up to the samples exactly.
    for tone in tones:
        spectra[tone.cells] += tone.spectra
    bins = choose_bins(power_of(spectra), ridges, zones, calm)
    spectra = spectra.take(bins, axis=2)
    parts = np.zeros_like(spectra)
    first = max(0, min(ridge.frames.start for ridge in ridges) - OVERHANG_FRAMES)
    last = max(ridge.frames.stop for ridge in ridges) + OVERHANG_FRAMES
    parts[:, first : last + 1] = stft.forward(coherent[:, first * stft.hop : last * stft.hop]).take(bins, axis=2)
    spectra -= parts
    bands = Bands(power_of(spectra), bins, bin_hz, ridges, zones, calm, edited)
    remainder = Remainder(stft, span, unit, parts[:, edited], spectra[:, edited], bands, traces)
    return Analysis(stft, span, coherent[:, span] * unit, calm, remainder)


def _mark(spectra: Spectra, frames: slice, event: Event, bin_hz: float) -> tuple[Ridge, Zone | None]:
    """An event's strongest line and, if it is a band, its rectangle."""
    low, high = event.low_hz / bin_hz, event.high_hz / bin_hz
    if not event.is_band:
        return trace(spectra, frames, low, high), None
    inside = power_of(spectra[:, frames, min(int(low), spectra.shape[2] - 1) : int(high) + 1])
    strongest = int(low) + int(inside.sum(axis=0).argmax())
    ridge = trace(spectra, frames, strongest * (1 - LINE_WIDTH), strongest * (1 + LINE_WIDTH))
    return ridge, Zone(frames, low, high, inside.sum(axis=1))


def _add_echoes(echoes: Floats, samples: Floats, rate: int, events: Sequence[Event]) -> bool:
    """Fill in the echoes of the bands that have a delay, and say whether any has. They hold the loop's tones too."""
    found = False
    for event in events:
        span = slice(max(0, round(event.start_s * rate)), round(min(event.end_s * rate, samples.shape[1])))
        if event.is_band and span.start < span.stop and (echo := predict_echo(samples, rate, span, event)) is not None:
            echoes[:, span], found = echo[:, span], True
    return found
