"""The coherent part of a howl: a sine whose amplitude and phase move slowly.

Subtracting it leaves the programme at the same frequency in place, which no mask can do. Each moment counts by how
quiet the programme is there, so the tone is measured in the pauses and carried through the words.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from howlkill.dsp.ridge import Ridge
from howlkill.dsp.smooth import Smoother
from howlkill.dsp.stft import Stft

STEPS_PER_FRAME = 2
FASTEST_CYCLES = 0.064  # a step: the envelope and the phase move at up to about 4 Hz
MARGIN_BINS = 12
CAUTION_RATIO = 1.5  # the programme is taken to be this much louder than measured, so that less of it passes for tone
FEWEST_FRAMES = 8
ROUNDS = 2
MISFIT_SHARE = 0.3  # what is left right at the tone's frequency may be tone that the fit has yet to reach
FADE_STEPS = 8
BATCH_FRAMES = 64  # so that synthesis stays in cache
FIRST_BLUR_STEPS, MISFIT_BLUR_STEPS, POWER_BLUR_STEPS = 15, 9, 5
QUIETEST_SHARE, ROUNDING_SHARE = 0.1, 1e-8  # floors on the programme's power: of its median, and of the tone's peak
MOST_CLARITY = 1e4  # of a frame's power over its flanks': more says nothing further of its frequency
LOUD_SHARE = 1 / 30  # of the ridge's greatest power: a fainter frame counts for less
EDGE_WEIGHT, OUTLIER_WEIGHT = 1e-4, 4


@dataclass(frozen=True)
class Tone:
    """Twice the real part of envelope × exp(i × phase), from sample `start`, with `STEPS_PER_FRAME` points a `hop`.

    `spectra` are its share of the `cells` of the spectra that it was fitted to.
    """

    start: int
    hop: int
    envelope: NDArray[np.complex128]  # (channels, points)
    phase: NDArray[np.float64]
    cells: tuple[slice, slice, slice]
    spectra: NDArray[np.complex64]

    def add_to(self, samples: NDArray[np.float32]) -> None:
        """Add the tone to (channels, length) `samples`."""
        # A product with these triangles draws straight lines through each hop's points, far faster than np.interp.
        place = np.arange(self.hop) * STEPS_PER_FRAME / self.hop
        lines = np.maximum(1 - np.abs(place - np.arange(STEPS_PER_FRAME + 1)[:, None]), 0).astype(np.float32)
        phase, envelope = (
            sliding_window_view(x, len(lines), axis=-1)[..., ::STEPS_PER_FRAME, :] for x in (self.phase, self.envelope)
        )
        phase = (phase - 2 * np.pi * np.rint(phase[:, 1:2] / (2 * np.pi))).astype(np.float32)
        real, imaginary = (2 * x.astype(np.float32) for x in (envelope.real, envelope.imag))
        for first in range(0, len(phase), BATCH_FRAMES):
            hops = slice(first, first + BATCH_FRAMES)
            angle = phase[hops] @ lines
            tone = real[:, hops] @ lines * np.cos(angle) - imaginary[:, hops] @ lines * np.sin(angle)
            part = samples[:, self.start + first * self.hop :][:, : angle.size]
            part += tone.reshape(len(tone), -1)[:, : part.shape[1]]


def fit_tone(spectra: NDArray[np.complex64], ridge: Ridge, stft: Stft, length: int) -> Tone | None:
    """The tone on `ridge`, in the `spectra` of `length` samples. None if it is too brief."""
    frames = len(ridge.column)
    if frames < FEWEST_FRAMES:
        return None
    # A band of a spectrogram is the spectrogram of that band moved down to 0 Hz, at a far lower sample rate.
    low = max(0, (int(ridge.column.min()) - MARGIN_BINS) // 4 * 4)
    size = -(-(int(ridge.column.max()) + MARGIN_BINS - low) // 8) * 8
    cells = (slice(None), ridge.frames, slice(low, low + size))
    narrow, band = Stft(size, size // 4, analytic=True), spectra[cells]
    baseband = narrow.inverse(band, (frames - 1) * narrow.hop + 1)

    stride = narrow.hop // STEPS_PER_FRAME
    fine, points = np.arange(baseband.shape[1]), np.arange(0, baseband.shape[1], stride)
    start, step = ridge.frames.start * stft.hop, stft.hop / STEPS_PER_FRAME
    sample = start + step * np.arange(len(points))
    inside = (sample > step / 2) & (sample < length - step)  # the recording's ends cut the tone off
    inside[[0, -1]] = False

    def demodulated(phase: np.ndarray) -> np.ndarray:
        shifted = baseband * np.exp(-1j * np.interp(fine, points, phase))
        return np.array([_blur(channel, 2 * stride - 1)[::stride] for channel in shifted])

    phase = _first_phase(ridge, low, len(points))
    envelope, phase = _refine(demodulated, phase, inside)
    fade = np.sin(np.linspace(0, np.pi / 2, FADE_STEPS)) ** 2  # a tone that stopped short would click
    envelope[:, :FADE_STEPS] *= fade if start > 0 else 1
    envelope[:, -FADE_STEPS:] *= fade[::-1] if sample[-1] < length else 1
    model = np.array([np.interp(fine, points, channel) for channel in envelope]) * np.exp(
        1j * np.interp(fine, points, phase)
    )
    phase += 2 * np.pi * low * step / stft.size * np.arange(len(points))
    return Tone(start, stft.hop, envelope, phase, cells, narrow.forward(model)[:, :frames, : band.shape[2]])


def _first_phase(ridge: Ridge, low_bin: int, points: int) -> np.ndarray:
    """The integral of the ridge's smoothed frequency."""
    precision = np.minimum(ridge.power / ridge.flank_power, MOST_CLARITY)
    precision *= np.minimum(ridge.power / (LOUD_SHARE * ridge.power.max()), 1)
    precision[[0, 1, -3, -2, -1]] *= EDGE_WEIGHT  # these frames may hang over the recording's ends
    centre = np.average(ridge.position, weights=precision)
    offset, smoother = ridge.position - centre, Smoother(len(precision), STEPS_PER_FRAME * FASTEST_CYCLES)
    smooth = smoother(offset[None], precision)[0]
    smooth = smoother(offset[None], 1 / (1 / precision + OUTLIER_WEIGHT * (offset - smooth) ** 2))[0]
    position = np.interp(
        (np.arange(points) - 0.5) / STEPS_PER_FRAME, np.arange(len(smooth)), smooth.clip(offset.min(), offset.max())
    )
    return np.cumsum(position + centre - low_bin) * (np.pi / 2 / STEPS_PER_FRAME)


def _refine(
    demodulated: Callable[[np.ndarray], np.ndarray], phase: np.ndarray, inside: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the envelope and the phase in turn, with the weights of a Cauchy model of the programme."""
    smoother, time = Smoother(len(phase), FASTEST_CYCLES), np.linspace(-1, 1, len(phase))
    observed = demodulated(phase)
    channels = len(observed)
    envelope = np.array([_blur(channel * inside, FIRST_BLUR_STEPS) for channel in observed]) / (
        _blur(inside, FIRST_BLUR_STEPS) + 1e-9
    )

    def precision_of(residual: np.ndarray) -> np.ndarray:
        misfit = np.array([_blur(channel * inside, MISFIT_BLUR_STEPS) for channel in residual])
        power = (np.abs(residual - misfit) ** 2 + MISFIT_SHARE * np.abs(misfit) ** 2).mean(axis=0)
        power = _blur(power * inside, POWER_BLUR_STEPS) / (_blur(inside, POWER_BLUR_STEPS) + 1e-9)
        floor = QUIETEST_SHARE * np.median(power) + ROUNDING_SHARE * np.abs(observed).max() ** 2 + 1e-30
        return 2 * inside / (CAUTION_RATIO * (power + floor))

    for _ in range(ROUNDS):
        precision = precision_of(observed - envelope)
        parts = smoother(np.concatenate([observed.real, observed.imag]), precision)
        envelope = parts[:channels] + 1j * parts[channels:]
        precision = precision_of(observed - envelope)
        mix = _principal_mix(envelope)
        common, seen = mix.conj() @ envelope, mix.conj() @ observed
        strength = np.abs(common) ** 2 + 1e-30
        turned = np.unwrap(np.angle(common))
        wanted, certainty = phase + turned + (seen * common.conj()).imag / strength, precision * strength + 1e-20
        line = np.polyval(np.polyfit(time, wanted, 1, w=np.sqrt(certainty)), time)
        refined = line + smoother((wanted - line)[None], certainty)[0]
        envelope, phase = envelope * np.exp(1j * (phase - refined)), refined
        observed = demodulated(phase)

    # With the phase right the envelope is real, and what is left across it needs far fewer terms.
    precision, along = precision_of(observed - envelope), np.exp(1j * np.angle(envelope @ np.abs(common)))[:, None]
    aligned = observed / along
    return along * (smoother(aligned.real, precision) + 1j * smoother(aligned.imag, precision)), phase


def _principal_mix(envelope: np.ndarray) -> np.ndarray:
    """The unit mix of channels that carries the most of the tone."""
    return np.linalg.eigh(envelope @ envelope.conj().T)[1][:, -1]


def _blur(values: np.ndarray, width: int) -> np.ndarray:
    """A triangular moving average over an odd `width`."""
    return np.convolve(values, _triangle(width))[width // 2 :][: len(values)]


@cache
def _triangle(width: int) -> np.ndarray:
    kernel = np.bartlett(width + 2)[1:-1]
    return kernel / kernel.sum()
