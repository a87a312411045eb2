"""What a track is like in itself. Levels are relative, so that a recording's gain does not matter.

The unnamed numbers define a feature's range or scale for the trained models. Changing one means training them again.
"""

import numpy as np

from howlkill.detection.blocks import Scanned
from howlkill.detection.candidates import Features
from howlkill.detection.scan import FRAMES_PER_STEP, Scan, band_of
from howlkill.detection.tracks import Tracks

AMPLITUDE_NEPERS_PER_DB = 0.115
MAINS_HZ, MAINS_HARMONICS = (50, 60), 14
SIGNAL_TONES_HZ = np.array([100, 350, 400, 425, 440, 450, 480, 620, 697, 770, 852, 941, 997, 1000, 1209, 1336, 1477])


def log_size(values: np.ndarray, least: float) -> np.ndarray:
    return np.log(np.abs(values) + np.float32(least))


def outline(scanned: Scanned) -> Features:
    """The features that are cheap enough to compute for every track."""
    scan, tracks, overview = scanned.scan, scanned.tracks, scanned.overview
    peaks, frames, energy_db = tracks.peaks, tracks.end - tracks.start + 1, tracks.energy_db
    share_db = peaks.level_db - scan.total_db[peaks.frame]
    typical_db, loud_db = np.percentile(scan.total_db, [50, 90])
    mapped = overview.feedback[peaks.frame // FRAMES_PER_STEP, tracks.spread(band_of(tracks.position * scan.bin_hz))]
    return {
        "length": np.log(frames),
        "fill": tracks.sizes / frames,
        "pitch": np.log(tracks.position * scan.bin_hz),
        "over_typical": (tracks.top_db - typical_db).clip(-60, 60),
        "over_loud": (tracks.top_db - loud_db).clip(-60, 60),
        "over_band": tracks.top_db - scan.mean_db[tracks.position.round().astype(int)],
        "under_strongest": np.maximum(energy_db - energy_db.max(), -60),
        "loud_length": energy_db - tracks.top_db,
        "prominence": tracks.mean(peaks.prominence_db),
        "top_prominence": tracks.most(peaks.prominence_db),
        "share": tracks.mean(share_db),
        "top_share": tracks.most(share_db),
        "pitch_spread": log_size(tracks.deviation(peaks.position), 1e-3),
        "jitter": tracks.mean(log_size(tracks.step(peaks.fine_position), 1e-4)),
        "incoherence": tracks.mean(log_size(peaks.fine_position - peaks.position, 1e-2)),
        "roughness": tracks.mean(log_size(tracks.step(tracks.step(peaks.level_db)), 1e-3)),
        "rise": tracks.below_top_db[tracks.first],
        "fall": tracks.below_top_db[tracks.last],
        "mapped": tracks.mean(mapped),
        "top_mapped": tracks.most(mapped),
        "speech": np.full(len(tracks), overview.speech.mean()),
        "ringing": np.full(len(tracks), overview.ringing.mean()),
    }


def envelope(tracks: Tracks) -> Features:
    """How the level moves: feedback grows in a straight line in dB, levels off, and dies with the room."""
    peaks, below_db = tracks.peaks, tracks.below_top_db
    step_db = tracks.step(peaks.level_db) / tracks.step(peaks.frame)
    summit = tracks.first_frame(below_db == 0)
    features = {
        "summit_place": (summit - tracks.start) / (tracks.end - tracks.start),
        "level_spread": log_size(tracks.deviation(peaks.level_db), 1e-2),
        "level_step": tracks.mean(log_size(step_db, 1e-3)),
        "level_step_size": log_size(tracks.mean(np.abs(step_db)), 1e-2),
        "steepest_rise": tracks.most(step_db),
        "steepest_fall": tracks.least(step_db),
        "rising_share": tracks.mean(step_db > 0),
        "turns": tracks.mean(tracks.step(np.sign(step_db)) != 0),
    }
    reached, left = {}, {}
    for depth_db in (0.2, 1, 3, 10, 25):
        near_top = below_db <= depth_db
        reached[depth_db] = tracks.first_frame(near_top)
        left[depth_db] = tracks.last_frame(near_top)
        features[f"time_within_{depth_db}"] = np.log(tracks.total(near_top))
    for deep, shallow in ((3, 1), (10, 3), (25, 10)):
        features[f"rise_time_{deep}"] = np.log1p(reached[shallow] - reached[deep])
        features[f"fall_time_{deep}"] = np.log1p(left[deep] - left[shallow])
    rising, falling = peaks.frame <= tracks.spread(reached[3]), peaks.frame >= tracks.spread(left[3])
    for name, part in (("onset", rising), ("tail", falling), ("body", ~rising & ~falling)):
        count = tracks.total(part) + 1e-3
        slope_db = tracks.total(step_db * part) / count
        features[f"{name}_slope"] = np.arcsinh(4 * slope_db)
        features[f"{name}_bend"] = log_size(
            tracks.total(np.abs(step_db - tracks.spread(slope_db)) * part) / count, 1e-2
        )
        features[f"{name}_length"] = np.log1p(count)
    return features


def intonation(scan: Scan, tracks: Tracks) -> Features:
    """How the pitch moves: a room holds a howl steadier than any player can hold a note."""
    peaks, hz = tracks.peaks, tracks.mean(tracks.peaks.fine_position) * scan.bin_hz
    step = tracks.step(peaks.fine_position)
    bend, offset = tracks.step(step), peaks.fine_position - tracks.spread(hz / scan.bin_hz)
    level_offset_db = peaks.level_db - tracks.spread(tracks.mean(peaks.level_db))
    loud = tracks.below_top_db < 6
    features = {
        "fine_spread": log_size(tracks.deviation(peaks.fine_position), 1e-4),
        "relative_spread": log_size(tracks.deviation(peaks.position) / tracks.position, 1e-6),
        "fine_offset": tracks.mean(log_size(offset, 1e-4)),
        "loud_jitter": tracks.total(log_size(step, 1e-4) * loud) / tracks.total(loud),
        "bend": tracks.mean(log_size(bend, 1e-4)),
        # Interference alone would shake the pitch in proportion to the noise around the peak.
        "bend_over_noise": tracks.mean(
            log_size(bend, 1e-4) + AMPLITUDE_NEPERS_PER_DB * np.minimum(peaks.prominence_db, 60)
        ),
        "pitch_turns": tracks.mean(tracks.step(np.sign(step)) != 0),
        "glide": np.arcsinh(100 * tracks.mean(step)),
        "sag": np.arcsinh(10 * tracks.mean(offset * level_offset_db)),
        "from_signal_tone": log_size(np.abs(hz[:, None] - SIGNAL_TONES_HZ).min(axis=1), 0.02).clip(max=2),
    }
    for bins in (0.003, 0.02, 0.1):
        features[f"steady_within_{bins}"] = tracks.mean(np.abs(step) < bins)
    for mains_hz in MAINS_HZ:
        hum_hz = mains_hz * np.round(hz / mains_hz).clip(1, MAINS_HARMONICS)
        features[f"from_mains_{mains_hz}"] = log_size(hz - hum_hz, 0.02).clip(max=3)
    return features
