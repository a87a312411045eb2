"""What subtraction leaves for the mask, and the way back from its cells to samples."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from howlkill.dsp.stft import Stft
from howlkill.events import Event
from howlkill.removal.bands import HARMONICS, Bands, Floats
from howlkill.removal.traces import Traces

TONE_BINS = 4  # how far a tone spreads to each side


@dataclass(frozen=True)
class Remainder:
    """The cells that may change, in the bands that matter.

    Attributes:
        span: The samples that are to be repaired.
        unit: The samples' peak, which all spectra here are divided by.
        tone_spectra: The coherent parts, shaped (channels, edited frames, bins).
        rest: All else in those cells.
    """

    stft: Stft
    span: slice
    unit: np.float32
    tone_spectra: NDArray[np.complex64]
    rest: NDArray[np.complex64]
    bands: Bands
    traces: Traces

    def cells_of(self, tone: Event) -> np.ndarray:
        """Which edited cells hold another tone or its harmonics, apart from those on a howl's own ridge."""
        bands = self.bands
        time_s = np.arange(len(bands.power))[:, None] * self.stft.hop / (self.stft.size * bands.bin_hz)
        number = np.round(bands.bins * bands.bin_hz / tone.frequency_hz).clip(1, HARMONICS)
        low, high = (number * hz / bands.bin_hz for hz in (tone.low_hz, tone.high_hz))
        cells = (bands.bins > low - TONE_BINS) & (bands.bins < high + TONE_BINS)
        cells = cells & (time_s > tone.start_s) & (time_s < tone.end_s)
        for ridge in bands.ridges:
            cells[ridge.frames] &= bands.distance(ridge) > TONE_BINS / 2
        return cells[bands.edited]

    def correction(self, tone_gain: Floats, rest_gain: Floats) -> Floats:
        """What to add to the coherent parts, over `span`, to have these shares of them and of the rest."""
        stft, first = self.stft, self.bands.edited.start * self.stft.hop
        samples = np.empty((len(self.rest), self.span.stop - self.span.start), np.float32)
        spectra = np.zeros((len(rest_gain), stft.size // 2 + 1), np.complex64)
        for channel, tone, rest in zip(samples, self.tone_spectra, self.rest, strict=True):
            spectra[:, self.bands.bins] = ((tone_gain - 1) * tone + rest_gain * rest) * self.unit
            channel[:] = stft.inverse(spectra, self.span.stop - first)[self.span.start - first :]
        return samples
