"""Taking the howls out of a few seconds of one or two channels."""

from collections.abc import Sequence

import numpy as np

from howlkill.events import Event
from howlkill.removal.tone import take_tone
from howlkill.removal.view import HARMONICS, Floats, View, choose_bins
from howlkill.ridge import power_of, ridge_transform, trace

TONE_BINS = 4  # how far a tone spreads to each side
OVERHANG_FRAMES = 2  # half a window
BUILD_UP_FRAMES = 32  # a loop may ring for a second before it is noticed, which must not pass for programme


class Analysis:
    """`samples` (channels, length) taken apart: coherent `tones`, and the `rest` in the bands that matter.

    Event times count from the first sample. Only `span` of the samples is to be repaired; the others are context.
    """

    def __init__(
        self, samples: Floats, rate: int, events: Sequence[Event], span: slice, *, coherent: bool = True
    ) -> None:
        self.stft = stft = ridge_transform(rate)
        self.span, bin_hz, length = span, rate / stft.size, samples.shape[1]
        self.unit = np.float32(np.abs(samples).max() or 1)
        spectra = stft.forward(samples / self.unit)
        frames = spectra.shape[1]

        def frames_over(start: float, stop: float, margin: int) -> slice:
            first = min(max(0, int(start // stft.hop) - margin), frames - 1)
            return slice(first, max(first + 1, min(frames, int(stop // stft.hop) + 2 + margin)))

        self.ridges = [
            trace(spectra, frames_over(e.start_s * rate, e.end_s * rate, 0), e.low_hz / bin_hz, e.high_hz / bin_hz)
            for e in events
        ]
        calm = np.ones(frames, bool)
        for ridge in self.ridges:
            calm[max(0, ridge.frames.start - BUILD_UP_FRAMES) : ridge.frames.stop] = False
        bins, edited = choose_bins(power_of(spectra), self.ridges, calm), frames_over(span.start, span.stop, 1)
        whole = spectra.take(bins, axis=2)

        self.tones = np.zeros_like(samples)
        for ridge in sorted(self.ridges, key=lambda ridge: -ridge.power.sum()) if coherent else ():
            if tone := take_tone(spectra, ridge, stft, length):
                tone.add_to(self.tones)
        del spectra
        self.tone_spectra = np.zeros_like(whole)
        first = max(0, min(ridge.frames.start for ridge in self.ridges) - OVERHANG_FRAMES)
        last = max(ridge.frames.stop for ridge in self.ridges) + OVERHANG_FRAMES
        sounding = self.tones[:, first * stft.hop : last * stft.hop]
        self.tone_spectra[:, first : last + 1] = stft.forward(sounding).take(bins, axis=2)
        whole -= self.tone_spectra
        self.view = View(power_of(whole), bins, bin_hz, self.ridges, calm, edited)
        self.rest, self.tone_spectra = whole[:, edited], self.tone_spectra[:, edited]

    def cells_of(self, tone: Event) -> np.ndarray:
        """Which edited cells hold another tone or its harmonics, apart from those on a howl's own ridge."""
        view = self.view
        time_s = np.arange(len(view.power))[:, None] * self.stft.hop / (self.stft.size * view.bin_hz)
        number = np.round(view.bins * view.bin_hz / tone.frequency_hz).clip(1, HARMONICS)
        low, high = (number * hz / view.bin_hz for hz in (tone.low_hz, tone.high_hz))
        cells = (view.bins > low - TONE_BINS) & (view.bins < high + TONE_BINS)
        cells = cells & (time_s > tone.start_s) & (time_s < tone.end_s)
        for ridge in self.ridges:
            cells[ridge.frames] &= view.distances(ridge)[0] > TONE_BINS / 2
        return cells[view.edited]

    def removed(self, tone_gain: Floats, rest_gain: Floats) -> Floats:
        """The samples over `span` that these shares of the tones and of the rest make."""
        stft, first = self.stft, self.view.edited.start * self.stft.hop
        removed = self.tones[:, self.span].copy()
        spectra = np.zeros((len(rest_gain), stft.size // 2 + 1), np.complex64)
        for channel, tone, rest in zip(removed, self.tone_spectra, self.rest, strict=True):
            spectra[:, self.view.bins] = (tone_gain - 1) * tone + rest_gain * rest
            channel += stft.inverse(spectra, self.span.stop - first)[self.span.start - first :]
        return removed * self.unit

    def ridge_energies(self, tone_gain: Floats, rest_gain: Floats, strength: float) -> list[np.ndarray]:
        """The energy along each ridge before, and after removing `strength` times these shares."""
        energies, edited = [], self.view.edited
        for ridge in self.ridges:
            row = np.arange(ridge.frames.start, ridge.frames.stop) - edited.start
            shown = (row >= 0) & (row < edited.stop - edited.start)
            row, column = row[shown], np.searchsorted(self.view.bins[:-1], ridge.column[shown])
            tone, rest = self.tone_spectra[:, row, column], self.rest[:, row, column]
            left = (1 - strength * tone_gain[row, column]) * tone + (1 - strength * rest_gain[row, column]) * rest
            energies.append(np.array([power_of(tone + rest).sum(), power_of(left).sum()]) * float(self.unit) ** 2)
        return energies
