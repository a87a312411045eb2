"""A track frame by frame, with what lies beside it, for the network that takes a second look at the plausible ones."""

import numpy as np

from howlkill.detection.blocks import Scanned
from howlkill.detection.scan import BANDS, FRAMES_PER_STEP, Floats, Indices, band_of
from howlkill.detection.tracks import FRAME_STRIDE, Tracks, nearest

PART_FRAMES = 32  # a track too long to be seen whole is seen at its start, its middle and its end
MARGIN_FRAMES = 10
FLANK_BINS = (3, 6, 14)
RATIOS = (1 / 3, 1 / 2, 2 / 3, 3 / 2, 2, 3, 4, 5)
BAND_STEPS = (-6, -2, 0, 2, 6)
DEPTH_DB = 70.0


def closeups(scanned: Scanned, tracks: Tracks) -> Floats:
    """Shaped (tracks, frames, cues). The factors and offsets only bring each cue to about unit size."""
    scan, peaks, frame = scanned.scan, tracks.peaks, _frames_in_view(tracks)
    row = frame.clip(0, len(scan.total_db) - 1)
    keys = tracks.spread(np.arange(len(tracks))) * FRAME_STRIDE + peaks.frame
    peak = nearest(keys, np.arange(len(tracks))[:, None] * FRAME_STRIDE + frame)
    position, has_peak = peaks.position[peak], peaks.frame[peak] == frame

    def relative(level_db: np.ndarray) -> np.ndarray:
        return (level_db - tracks.top_db[:, None]).clip(-DEPTH_DB, DEPTH_DB / 2) / 20 + 1.5

    own_db = np.where(has_peak, peaks.level_db[peak], scan.level_at(frame, position))
    step_db = np.diff(own_db, axis=1, prepend=own_db[:, :1])
    offset = peaks.fine_position - tracks.spread(tracks.mean(peaks.fine_position))
    band = band_of(tracks.position * scan.bin_hz)[:, None]
    onsets_db = np.diff(scan.band_db, axis=0, prepend=scan.band_db[:1]).clip(0, 20).mean(axis=1)
    cues = [
        has_peak,
        (frame >= tracks.start[:, None]) & (frame <= tracks.end[:, None]),
        frame == row,
        np.diff(frame, axis=1, prepend=frame[:, :1]) != 1,
        relative(own_db),
        np.arcsinh(step_db) / 2,
        np.log(np.abs(np.diff(step_db, axis=1, prepend=step_db[:, :1])) + 0.01) / 2,
        has_peak * np.arcsinh(20 * offset[peak]) / 2,
        has_peak * np.arcsinh(50 * tracks.step(peaks.fine_position)[peak]) / 2,
        has_peak * np.log(np.abs(peaks.fine_position - peaks.position)[peak] + 0.003) / 3,
        relative(scan.total_db[row]),
        onsets_db[row] / 3,
        np.log(scan.kurtosis.clip(1, 12)[row] / 2.5),
        scanned.overview.feedback[row // FRAMES_PER_STEP, band].clip(-8, 8) / 4,
        *(relative(scan.band_db[row, (band + step).clip(0, BANDS - 1)]) for step in BAND_STEPS),
    ]
    for bins in FLANK_BINS:
        below_db, above_db = (scan.level_at(frame, position + side * bins) for side in (-1, 1))
        cues += [relative(np.minimum(below_db, above_db)), relative(np.maximum(below_db, above_db))]
    for ratio in RATIOS:
        partial_db, beside_db = (scan.level_at(frame, position * ratio + bins) for bins in (0, FLANK_BINS[0]))
        cues += [relative(partial_db), (partial_db - beside_db).clip(-15, 30) / 12]
    return np.stack(cues, axis=-1, dtype=np.float32)


def _frames_in_view(tracks: Tracks) -> Indices:
    """Shaped (tracks, frames). They run on unbroken if the track and its margins fit."""
    middle = (tracks.start + tracks.end - PART_FRAMES) // 2
    firsts = [
        np.minimum(middle - PART_FRAMES, tracks.start - MARGIN_FRAMES),
        middle,
        np.maximum(middle + PART_FRAMES, tracks.end + MARGIN_FRAMES - PART_FRAMES),
    ]
    return np.concatenate([first[:, None] + np.arange(PART_FRAMES) for first in firsts], axis=1)
