"""The short-time Fourier transform and its inverse, on NumPy alone so that commands start quickly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

WINDOW_PEDESTALS = {"hann": 0.5, "hamming": 0.54}


def fast_size(size: float) -> int:
    """The smallest multiple of 4, at least `size`, whose FFT is quick."""
    odd_parts = (1, 3, 5, 9, 15, 25, 27, 45, 75, 81, 125)
    return min(odd << max(2, int(np.ceil(np.log2(max(size, 1) / odd)))) for odd in odd_parts)


@dataclass(frozen=True)
class Stft:
    """A transform with frames of `size` samples, `hop` apart, in single precision.

    Spectra are shaped (..., frames, bins) and divided by `size`. Frame t is centred on sample t × hop.
    An `analytic` transform is of complex samples, and has `size` bins.
    """

    size: int
    hop: int
    window_name: str = "hann"
    analytic: bool = False

    @cached_property
    def window(self) -> NDArray[np.float32]:
        pedestal = WINDOW_PEDESTALS[self.window_name]
        return (pedestal - (1 - pedestal) * np.cos(2 * np.pi * np.arange(self.size) / self.size)).astype(np.float32)

    def whole_frames(self, samples: np.ndarray) -> np.ndarray:
        """The spectra of the frames that fit inside `samples` (..., length), the first starting at sample 0."""
        frames = sliding_window_view(samples, self.size, axis=-1)[..., :: self.hop, :]
        # With the default norm NumPy transforms float32 input in double precision, at half the speed.
        return (np.fft.fft if self.analytic else np.fft.rfft)(frames * self.window, norm="forward")

    def forward(self, samples: np.ndarray) -> NDArray[np.complex64]:
        """The spectra of `samples` (..., length), with frames centred from the first sample to past the last."""
        length, half = samples.shape[-1], self.size // 2
        shape = (*samples.shape[:-1], length + -length % self.hop + self.size)
        padded = np.zeros(shape, np.complex64 if self.analytic else np.float32)
        padded[..., half : half + length] = samples
        return self.whole_frames(padded)

    def inverse(self, spectra: NDArray[np.complex64], length: int) -> np.ndarray:
        """The `length` samples whose transform is nearest to `spectra`."""
        frames = (np.fft.ifft if self.analytic else np.fft.irfft)(spectra.astype(np.complex64, copy=False), self.size)
        frames *= self.window * np.float32(self.size)
        samples, tail = self._overlap_add(frames), -self._layers
        # Away from the ends, the windows cover every hop alike.
        few = min(frames.shape[-2], self._layers)
        coverage = np.maximum(self._overlap_add(np.broadcast_to(self.window**2, (few, self.size))), np.float32(1e-12))
        samples[..., : few - 1, :] /= coverage[: few - 1]
        samples[..., few - 1 : tail, :] /= coverage[few - 1]
        samples[..., tail:, :] /= coverage[tail:]
        return samples.reshape(*frames.shape[:-2], -1)[..., self.size // 2 : self.size // 2 + length]

    @property
    def _layers(self) -> int:
        """How many frames overlap."""
        return -(-self.size // self.hop)

    def _overlap_add(self, frames: np.ndarray) -> np.ndarray:
        """(..., hops, hop)"""
        count, layers = frames.shape[-2], self._layers
        total = np.zeros((*frames.shape[:-2], count + layers, self.hop), frames.dtype)
        for layer in range(layers):
            part = frames[..., layer * self.hop : (layer + 1) * self.hop]
            total[..., layer : layer + count, : part.shape[-1]] += part
        return total
