"""A coarse map of a block: where feedback outweighs the programme, of what kind, and what the programme is.

Whatever its shape, feedback has one mark: the fine ripple of its spectrum lasts, where that of a voice moves on.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from howlkill.detection.scan import BAND_EDGES_HZ, LOW_BAND_SIZE, Floats, Indices, Scan, band_starts
from howlkill.dsp.delay import LONGEST_S, SHORTEST_S
from howlkill.dsp.stft import Stft
from howlkill.models.convolution import load_map_network

FRAMES_PER_STEP = 2  # so that steps do not overlap
BANDS = len(BAND_EDGES_HZ) - 1
MEMORY_STEPS = (1, 2, 4, 8)
RIPPLE_RANGE_DB = (-15, 30)
ECHO_WINDOW_STEPS = 32  # about 4 s
ECHO_TRANSFORM = Stft(ECHO_WINDOW_STEPS * LOW_BAND_SIZE, ECHO_WINDOW_STEPS * LOW_BAND_SIZE // 2)
ECHO_ENVELOPE_BINS = 256
CREST_DB = 4.0  # ripple above this is a peak


@dataclass(frozen=True)
class Overview:
    """Log odds. `feedback` and `power` are shaped (steps, bands), and the others (steps,).

    Attributes:
        feedback: That feedback is the greater part of a cell.
        speech: That the programme is a talk.
        ringing: That a PA is close to instability.
        echo: That any feedback comes from a loop with a long delay.
        power: Each cell's power, against the block's loudest.
    """

    feedback: Floats
    speech: Floats
    ringing: Floats
    echo: Floats
    power: Floats


def band_of(hz: np.ndarray) -> Indices:
    return np.searchsorted(BAND_EDGES_HZ[1:-1], hz)


def in_steps(per_frame: np.ndarray) -> np.ndarray:
    """From (frames, ...) to (steps, `FRAMES_PER_STEP`, ...)."""
    steps = -(-len(per_frame) // FRAMES_PER_STEP)
    rows = np.arange(steps * FRAMES_PER_STEP).clip(max=len(per_frame) - 1)
    return per_frame[rows].reshape(steps, FRAMES_PER_STEP, *per_frame.shape[1:])


def overview(scan: Scan) -> Overview:
    log_odds = load_map_network("overview")(map_cues(scan))
    power = in_steps(10 ** ((scan.band_db - scan.band_db.max()) / 10)).mean(axis=1)
    speech, ringing, echo = log_odds[..., 1:].mean(axis=1).T
    return Overview(log_odds[..., 0], speech, ringing, echo, power)


def map_cues(scan: Scan) -> Floats:
    """What the network is told, shaped (steps, bands, cues) and brought to about unit size by the numbers here."""
    pairs_db = in_steps(scan.band_db)
    level_db, total_db = pairs_db.max(axis=1), in_steps(scan.total_db).max(axis=1)
    quiet_db, typical_db, loudest_db = np.percentile(level_db, [10, 50, 100], axis=0)
    loud_db = np.percentile(total_db, 95)
    starts = band_starts(scan.bin_hz, scan.level_db.shape[1])
    top_db = np.full((len(scan.level_db), BANDS), scan.floor_db, np.float32)
    top_db[:, : len(starts) - 1] = np.maximum.reduceat(scan.level_db[:, : starts[-1]], starts[:-1], axis=1)
    cues = [
        (level_db - loud_db) / 20 + 1.5,
        (pairs_db[:, 1] - pairs_db[:, 0]).clip(-30, 30) / 8,
        (in_steps(top_db).max(axis=1) - level_db) / 5 + 1.5,
        (level_db - typical_db) / 12,
        (level_db - quiet_db) / 15 - 1,
        (level_db - loudest_db) / 15 + 1,
        (level_db - total_db[:, None]) / 15 + 1.5,
        2 * np.log(in_steps(scan.kurtosis).min(axis=1).clip(1, 12) / 2.5)[:, None],
        np.linspace(-1.5, 1.5, BANDS),
        np.log(len(level_db) / 100),
        *_ripple_cues(scan),
        *_echo_cues(scan, len(level_db)),
    ]
    return np.stack(np.broadcast_arrays(*cues), axis=-1, dtype=np.float32)


def _ripple_cues(scan: Scan) -> list[np.ndarray]:
    """How like each cell's ripple is to that of earlier steps, and to the block's mean."""
    ripple_db = scan.ripple_db[::FRAMES_PER_STEP].clip(*RIPPLE_RANGE_DB)
    steps, bins = ripple_db.shape
    starts = band_starts(scan.bin_hz, bins)
    averaging = np.zeros((bins, BANDS), np.float32)
    for band, (first, last) in enumerate(pairwise(starts)):
        averaging[first:last, band] = 1 / (last - first)

    def likeness(values: Floats, lag: int) -> Floats:
        products = np.zeros((steps, BANDS), np.float32)
        products[lag:] = (values[lag:] * values[:-lag]) @ averaging
        return products

    crests_db, mean_db = np.maximum(ripple_db - np.float32(CREST_DB), 0), ripple_db.mean(axis=0)
    highest_db = np.zeros(BANDS)
    highest_db[: len(starts) - 1] = np.maximum.reduceat(mean_db, starts[:-1])
    return [
        *(np.arcsinh(likeness(ripple_db, lag) / 12) for lag in MEMORY_STEPS),
        np.arcsinh(likeness(crests_db, 2) / 3),
        np.arcsinh(ripple_db @ (mean_db[:, None] * averaging) / 5),
        np.arcsinh(crests_db @ (np.maximum(mean_db, 0)[:, None] ** 2 * averaging) / 10),
        np.log(mean_db**2 @ averaging + 0.3) / 1.5,
        np.arcsinh(mean_db**3 @ averaging / 10) / 2,
        highest_db / 5,
    ]


def _echo_cues(scan: Scan, steps: int) -> list[np.ndarray]:
    """The strongest repeat in the seconds around each step: how far it stands out, its delay, and its gain by band.

    A repeat with gain g ripples the log spectrum by g, at one cycle for each 1 / delay hertz.
    """
    size, rate = ECHO_TRANSFORM.size, LOW_BAND_SIZE * scan.bin_hz
    samples = scan.low_band / (np.abs(scan.low_band).max() or 1)
    magnitude = np.abs(ECHO_TRANSFORM.forward(samples)[:, :-1]).reshape(
        -1, size // 2 // ECHO_ENVELOPE_BINS, ECHO_ENVELOPE_BINS
    )
    envelope = magnitude.mean(axis=2, keepdims=True)
    loudest = envelope.max(axis=1, keepdims=True) + np.float32(1e-7)
    ripple = np.log(magnitude + np.float32(0.05) * envelope + np.float32(1e-3) * loudest)
    ripple -= ripple.mean(axis=2, keepdims=True)
    first, last = round(SHORTEST_S * rate), round(LONGEST_S * rate)
    cepstra = np.abs(np.fft.irfft((ripple * (envelope / loudest) ** 0.3).reshape(len(ripple), -1), size)[:, first:last])
    # The window weakens late repeats, and the noise with them.
    cepstra *= np.linspace(1, 2, last - first, dtype=np.float32)
    lags = first + cepstra.argmax(axis=1)
    salience = cepstra.max(axis=1) / (cepstra.mean(axis=1) + np.float32(1e-9))

    angle = (np.arange(ECHO_ENVELOPE_BINS) * lags[:, None] % size * (2 * np.pi / size)).astype(np.float32)
    parts = ripple @ np.stack([np.cos(angle), np.sin(angle)], axis=2)
    gains = np.hypot(parts[..., 0], parts[..., 1]) * (2 / ECHO_ENVELOPE_BINS)
    centres_hz = (np.arange(gains.shape[1]) + 0.5) * ECHO_ENVELOPE_BINS * rate / size
    inside = band_of(centres_hz)[:, None] == np.arange(BANDS)
    by_band = gains @ (inside / np.maximum(inside.sum(axis=0), 1))
    window = np.rint(np.arange(steps) / (ECHO_WINDOW_STEPS / 2)).astype(int).clip(max=len(lags) - 1)
    return [
        np.log(salience / 8 + 0.3)[window, None] * 2,
        np.log(lags / first)[window, None] - 1,
        5 * by_band[window] - 0.5,
    ]
