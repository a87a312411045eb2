"""The lasting peaks of a block's fine spectrum. A loop's mode sounds whatever is played; a note has a key and kin."""

import numpy as np

from howlkill.detection.candidates import Features
from howlkill.detection.scan import Indices, Scan
from howlkill.dsp import fine_spectrum as fine

MOST_PEAKS = 12
LOWEST_HZ = 50
SPACING_HZ = 8.0
LOUDNESS_WEIGHT = 0.2  # a peak in the programme's loud bands is heard sooner
TUNING_PEAKS = 200
KIN_RATIOS = (1 / 3, 1 / 2, 2 / 3, 3 / 4, 4 / 3, 3 / 2, 2, 3)
NEIGHBOUR_SEMITONES = (1, 2, 3, 4)
IN_TUNE, IN_TUNE_POINTS = 0.002, 17  # the share of a frequency that is searched to each side, and at how many points
FLANKS_HZ = (1, 2, 4, 10)
QUANTILES = (0.1, 0.3, 0.5, 0.9)
FLANK_BINS = 3
FALL_FRAMES = (2, 6)


def lasting_peaks(spectrum: fine.FineSpectrum) -> Indices:
    """Their bins, the most audible first."""
    audibility = spectrum.height + LOUDNESS_WEIGHT * spectrum.envelope
    audibility[: round(LOWEST_HZ / fine.BIN_HZ)] = -np.inf
    peaks, reach = [], round(SPACING_HZ / fine.BIN_HZ)
    for _ in range(MOST_PEAKS):
        peaks.append(peak := int(audibility.argmax()))
        audibility[max(0, peak - reach) : peak + reach] = -np.inf
    return np.array(peaks)


def describe_peaks(spectrum: fine.FineSpectrum, peaks: Indices, scan: Scan, frames: slice) -> Features:
    """`frames` are those of the scan that the spectrum was taken over."""
    height, hz = spectrum.height, peaks * fine.BIN_HZ
    over_time = spectrum.ripples[:, (peaks[:, None] + np.arange(-1, 2)).clip(0, fine.BINS - 1)].max(axis=2)

    def highest_near(ratio: float) -> np.ndarray:
        bins = np.rint(peaks[:, None] * ratio * (1 + IN_TUNE * np.linspace(-1, 1, IN_TUNE_POINTS))).astype(np.intp)
        return np.where(bins < fine.BINS, height[bins.clip(max=fine.BINS - 1)], 0).max(axis=1)

    features = {
        "pitch": np.log(hz),
        "height": height[peaks],
        "under_highest": height[peaks] - height[peaks].max(),
        "height_over_others": height[peaks] - height[peaks].mean(),
        "disagreement": np.ptp(spectrum.halves[:, peaks], axis=0),
        "spread": over_time.std(axis=0),
        "restlessness": np.abs(np.diff(over_time, axis=0, prepend=over_time[:1])).mean(axis=0),
        "envelope": spectrum.envelope[peaks],
        "level": spectrum.envelope[peaks] + height[peaks],
        "length": np.full(len(peaks), np.log(len(over_time))),
    }
    features |= dict(zip((f"ripple_{q}" for q in QUANTILES), np.quantile(over_time, QUANTILES, axis=0), strict=True))
    for flank_hz in FLANKS_HZ:
        flanks = (peaks[:, None] + round(flank_hz / fine.BIN_HZ) * np.array([-1, 1])).clip(0, fine.BINS - 1)
        features[f"drop_{flank_hz}_hz"] = height[peaks] - height[flanks].mean(axis=1)
    features |= {f"kin_{ratio:.2f}": highest_near(ratio) for ratio in KIN_RATIOS}
    for semitones in NEIGHBOUR_SEMITONES:
        features[f"neighbour_{semitones}"] = np.maximum(*(highest_near(2 ** (s * semitones / 12)) for s in (-1, 1)))
    return features | _tuning(spectrum, hz) | _over_time(scan, frames, hz)


def _tuning(spectrum: fine.FineSpectrum, hz: np.ndarray) -> Features:
    """How each peak lies against the scale that the passing ones keep to."""
    lowest = round(LOWEST_HZ / fine.BIN_HZ)
    loudest = spectrum.ripples[:, lowest:].max(axis=0) + LOUDNESS_WEIGHT * spectrum.envelope[lowest:]
    notes_hz = (lowest + np.argpartition(-loudest, TUNING_PEAKS)[:TUNING_PEAKS]) * fine.BIN_HZ
    semitones = 12 * np.log2(notes_hz / hz[:, None])
    others = np.abs(notes_hz - hz[:, None]) > SPACING_HZ
    pull = (np.exp(2j * np.pi * semitones) * others).mean(axis=1)
    return {"in_tune": pull.real, "tuning_strength": np.abs(pull), "out_of_tune": np.abs(np.angle(pull))}


def _over_time(scan: Scan, frames: slice, hz: np.ndarray) -> Features:
    """A mode never dies quickly, so it shows in every gap."""
    frame, position = np.arange(len(scan.total_db))[frames], hz[:, None] / scan.bin_hz
    own_db = scan.level_at(frame, position)
    flanks_db = (scan.level_at(frame, position - FLANK_BINS) + scan.level_at(frame, position + FLANK_BINS)) / 2
    features: Features = {"level_spread": own_db.std(axis=1), "flank_spread": flanks_db.std(axis=1)}
    for name, values_db in {
        "contrast": own_db - flanks_db,
        "share": own_db - scan.total_db[frame],
        **{f"change_{lag}": own_db[:, lag:] - own_db[:, :-lag] for lag in FALL_FRAMES},
        "flank_change": flanks_db[:, FALL_FRAMES[0] :] - flanks_db[:, : -FALL_FRAMES[0]],
    }.items():
        features |= dict(
            zip((f"{name}_{q}" for q in QUANTILES), np.quantile(values_db, QUANTILES, axis=1), strict=True)
        )
    return features
