"""The Python API for audio in memory. Arrays are (frames,) or (frames, channels), as soundfile reads them."""

from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from howlkill.api.steering import check_fit
from howlkill.api.tracks import DETECTION_SHARE, default_chain, find_in_tracks, removed_and_left, repair_tracks
from howlkill.audio.source import ArraySource
from howlkill.audio.track import check_limits
from howlkill.errors import HowlkillError
from howlkill.events import Event, Findings
from howlkill.progress import Progress, ignore_progress, part_of
from howlkill.runtime.blas import one_blas_thread
from howlkill.settings import DEFAULT_SETTINGS, Settings
from howlkill.validation import check_settings

SURROUND_CHANNELS = 8


@dataclass(frozen=True)
class Separation[Sample: np.number]:
    """Audio split in two, so that `cleaned + removed` is the input.

    Attributes:
        cleaned: The programme, with the input's shape and dtype.
        removed: The feedback, with the input's shape and scale. For integer input it is float64.
        events: What was removed.
        suspects: What may be feedback, and was left in `cleaned`.
    """

    cleaned: NDArray[Sample]
    removed: NDArray[np.floating]
    events: tuple[Event, ...]
    suspects: tuple[Event, ...]


def dehowl[Sample: np.number](
    y: NDArray[Sample],
    sr: float,
    settings: Settings = DEFAULT_SETTINGS,
    *,
    axis: int = 0,
    progress: Progress = ignore_progress,
) -> NDArray[Sample]:
    """Remove acoustic feedback from audio.

    Args:
        y: Samples shaped (frames,) or (frames, channels): floats with full scale at 1, or integers. Not changed.
        sr: The sample rate in Hz.
        settings: Ways to steer detection and removal.
        axis: The axis of time: -1 for the (channels, frames) of librosa and torchaudio.
        progress: Called with the fraction done.

    Returns:
        A new array with the shape and dtype of `y`. Samples away from a repair are exactly those of `y`.

    Raises:
        HowlkillError: An argument cannot be used, such as a `y` that looks transposed. It is a ValueError.
    """
    return _clean(np.asarray(y), sr, settings, axis, progress)[0]


def separate[Sample: np.number](
    y: NDArray[Sample],
    sr: float,
    settings: Settings = DEFAULT_SETTINGS,
    *,
    axis: int = 0,
    progress: Progress = ignore_progress,
) -> Separation[Sample]:
    """Do what `dehowl` does, and also return the removed signal, the events and the suspects."""
    y = np.asarray(y)
    cleaned, findings = _clean(y, sr, settings, axis, progress)
    removed = np.subtract(y, cleaned, dtype=y.dtype.type if y.dtype.kind == "f" else np.float64)
    return Separation(cleaned, removed, findings.events, findings.suspects)


def detect(
    y: NDArray[np.number],
    sr: float,
    settings: Settings = DEFAULT_SETTINGS,
    *,
    axis: int = 0,
    progress: Progress = ignore_progress,
) -> Findings:
    """Find the events that `dehowl` would remove and the suspects that it would leave. It takes the same arguments."""
    source, _, _ = _open(np.asarray(y), sr, settings, axis)
    with one_blas_thread():
        return find_in_tracks([source], settings, progress)


def _clean[Sample: np.number](
    y: NDArray[Sample], sr: float, settings: Settings, axis: int, progress: Progress
) -> tuple[NDArray[Sample], Findings]:
    source, lowest, full_scale = _open(y, sr, settings, axis)
    cleaned = y.copy()
    with one_blas_thread(), ExitStack() as files:
        found = find_in_tracks([source], settings, part_of(progress, 0, DETECTION_SHARE))
        repairs = repair_tracks(
            default_chain(), [source], found, settings, files, part_of(progress, DETECTION_SHARE, 1)
        )
        for patch in repairs[0].audio.patches():
            part = _with_channels(cleaned, axis)[patch.start : patch.stop]
            repaired = part - patch.removed.T.astype(np.float64) * full_scale
            if y.dtype.kind != "f":
                repaired = np.clip(np.rint(repaired), lowest, lowest + 2 * full_scale - 1)
            np.copyto(part, repaired, casting="unsafe", where=patch.removed.T != 0)
    return cleaned, removed_and_left(repairs, found)


def _open(y: NDArray[np.number], sr: float, settings: Settings, axis: int) -> tuple[ArraySource, float, float]:
    """Check the arguments, and return a source with the lowest value and the full scale of the samples."""
    check_settings(settings)
    if not isinstance(sr, Real) or not float(sr).is_integer():
        raise HowlkillError(f"must be a whole number of Hz, not {sr!r}", argument="sr")
    if y.dtype.kind not in "fiu":
        raise HowlkillError(f"must hold floats or integers, not {y.dtype}", argument="y")
    if y.ndim not in (1, 2):
        raise HowlkillError(f"must be shaped (frames,) or (frames, channels), not {y.shape}", argument="y")
    if not isinstance(axis, Integral) or not -y.ndim <= axis < y.ndim:
        raise HowlkillError(f"must be an axis of y, which is shaped {y.shape}, not {axis!r}", argument="axis")
    frames, channels = _with_channels(y, axis).shape
    if 0 < frames < channels and channels > SURROUND_CHANNELS:  # a few frames of surround sound are merely short
        advice = f"pass y.T, or axis={0 if axis % 2 else -1}"
        raise HowlkillError(f"must have time on axis {axis}, but {y.shape} looks transposed; {advice}", argument="y")
    check_limits("y", int(sr), channels)
    extremes = float(y.min(initial=0)), float(y.max(initial=0))
    if not np.isfinite(extremes).all():
        raise HowlkillError("holds NaN or infinite samples", argument="y")

    lowest, full_scale = _scale(y.dtype, *extremes)
    samples = y if y.dtype.kind == "f" else (y.astype(np.float32) - (lowest + full_scale)) / full_scale
    source = ArraySource(_with_channels(samples, axis), int(sr))
    check_fit("y", [source], settings)
    return source, lowest, full_scale


def _scale(dtype: np.dtype, least: float, most: float) -> tuple[float, float]:
    if dtype.kind == "f":
        return -1.0, 1.0
    # No audio has 64 bits: such an array was widened from samples of 16 or 32.
    widths = [8 * dtype.itemsize] if dtype.itemsize < 8 else [16, 32]
    for full_scale in (2.0 ** (bits - 1) for bits in widths):
        lowest = -full_scale if dtype.kind == "i" else 0.0
        if lowest <= least and most < lowest + 2 * full_scale:
            return lowest, full_scale
    raise HowlkillError("holds integers wider than 32 bits; pass floats with full scale at 1", argument="y")


def _with_channels(samples: NDArray, axis: int) -> NDArray:
    """A (frames, channels) view."""
    return samples[:, np.newaxis] if samples.ndim == 1 else np.moveaxis(samples, axis, 0)
