"""Feedback that is a band and not a line: echo loops, overloads, and squeals too rough or brief to track."""

import numpy as np

from howlkill.detection.blocks import Scanned
from howlkill.detection.candidates import CHANNEL_SHARE, new_candidates, share_of_surges
from howlkill.detection.scan import BAND_EDGES_HZ, DB_PER_NEPER, FRAMES_PER_STEP
from howlkill.detection.surge_features import Surge, describe_surges
from howlkill.detection.witnesses import witnesses_of_surges
from howlkill.models.trees import load_trees

# Of a step's power, feedback must reach the first share, and lasts while over the second, or a part of its highest.
ONSET_SHARE, HELD_SHARE, HELD_PART = 0.15, 0.13, 0.5
PLAIN_SHARE, FEWEST_FAINT_STEPS = 0.33, 8  # a surge that is both faint and brief is not worth a look
LONGEST_GAP_STEPS = 5
MOST_PER_BLOCK, MOST_WHILE_RINGING = 12, 3  # in a ringing PA every phrase is a surge
BAND_SHARE = 0.02  # a band with this much of the strongest one's feedback belongs to the surge
CERTAIN_LOG_ODDS, NO_ECHO_LOG_ODDS = 5.0, -1.0
ALL_SHARE = 0.85


def judge_surges(scanned: Scanned, tones: np.ndarray, *, is_ringing: bool) -> np.ndarray:
    """One that is all certain tones, with no sign of an echo, needs no closer look."""
    surges = find_surges(scanned, MOST_WHILE_RINGING if is_ringing else MOST_PER_BLOCK)
    candidates = np.concatenate([new_candidates(0), *(surge.candidate for surge in surges)])
    settled = share_of_surges(candidates, tones[tones["log_odds"] > CERTAIN_LOG_ODDS]).sum(axis=1) > ALL_SHARE
    settled &= np.array([surge.echo_log_odds < NO_ECHO_LOG_ODDS for surge in surges], bool)
    candidates["log_odds"] = CERTAIN_LOG_ODDS
    if not settled.all():
        others, features = describe_surges(scanned, [surges[index] for index in np.flatnonzero(~settled)])
        features |= witnesses_of_surges(others, tones)
        others["log_odds"] = load_trees("surge")(features)
        others["delay_s"] = features["delay_s"] * (load_trees("echo")(features) > 0)
        candidates[~settled] = others
    return candidates


def find_surges(scanned: Scanned, most: int = MOST_PER_BLOCK) -> list[Surge]:
    """The strongest stretches of a block that the overview gives to feedback."""
    block, feedback = scanned.block, scanned.feedback_power
    first, last = ((edge - block.frames.start) // FRAMES_PER_STEP for edge in (block.core.start, block.core.stop))
    spans = [span for span in _spans(scanned.feedback_share) if span.start < last and span.stop > first]
    return [_outlined(scanned, span) for span in sorted(spans, key=lambda span: -feedback[span].sum())[:most]]


def _outlined(scanned: Scanned, steps: slice) -> Surge:
    block, scan, feedback = scanned.block, scanned.scan, scanned.feedback_power[steps]
    frames, in_band = slice(steps.start * FRAMES_PER_STEP, steps.stop * FRAMES_PER_STEP), feedback.sum(axis=0)
    bands = np.flatnonzero(in_band >= BAND_SHARE * in_band.max())
    low_hz, high_hz = BAND_EDGES_HZ[[bands[0], bands[-1] + 1]].clip(max=block.source.rate / 2)
    low, high = (round(hz / scan.bin_hz) for hz in (low_hz, high_hz))
    bins = slice(low, max(high, low + 1))
    spectrum = np.exp((scan.level_db[frames, bins] - scan.band_db.max()) / DB_PER_NEPER).sum(axis=0)
    candidate = new_candidates(1)
    candidate["start_s"], candidate["end_s"] = (scan.start_s + n * scan.frame_s for n in (frames.start, frames.stop))
    candidate["low_hz"], candidate["high_hz"] = low_hz, high_hz
    candidate["frequency_hz"] = np.clip((low + spectrum.argmax()) * scan.bin_hz, low_hz, high_hz)
    candidate["energy_db"] = scan.band_db.max() + 10 * np.log10(FRAMES_PER_STEP * in_band.sum())
    candidate["top_db"], candidate["speech"] = scan.total_db[frames].max(), scanned.overview.speech.mean()
    candidate["channels"][0, block.source.chosen] = _loudest_channels(scanned, frames, bins)
    echo_log_odds = np.average(scanned.overview.echo[steps], weights=feedback.sum(axis=1))
    return Surge(candidate, steps, frames, bins, spectrum, float(echo_log_odds))


def _spans(share: np.ndarray) -> list[slice]:
    spans = []
    for run in _runs(share > HELD_PART * ONSET_SHARE):
        held = np.zeros(len(share), bool)
        held[run] = share[run] > min(HELD_SHARE, HELD_PART * share[run].max())
        for span in _runs(held):
            is_brief = span.stop - span.start < FEWEST_FAINT_STEPS
            if share[span].max() > (PLAIN_SHARE if is_brief else ONSET_SHARE):
                spans.append(span)
    return spans


def _runs(marked: np.ndarray) -> list[slice]:
    steps = np.flatnonzero(marked)
    runs = np.split(steps, np.flatnonzero(np.diff(steps) > LONGEST_GAP_STEPS) + 1)
    return [slice(run[0], run[-1] + 1) for run in runs if len(run)]


def _loudest_channels(scanned: Scanned, frames: slice, bins: slice) -> np.ndarray:
    """Which of the block's channels have a good part of the peaks in a rectangle."""
    peaks = scanned.scan.peaks
    inside = (peaks.frame >= frames.start) & (peaks.frame < frames.stop)
    peaks = peaks[inside & (peaks.position >= bins.start) & (peaks.position < bins.stop)]
    weights = 10 ** ((peaks.level_db - scanned.scan.total_db.max()) / 20)
    return weights @ peaks.channels >= CHANNEL_SHARE * weights.sum()
