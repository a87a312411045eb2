"""Feedback that is a line: which of a block's tracks are worth a verdict, and each one's odds."""

import numpy as np

from howlkill.detection.blocks import Scanned
from howlkill.detection.candidates import (
    CHANNEL_SHARE,
    LEAST_LOG_ODDS,
    TOGETHER_S,
    TRAITS,
    Described,
    Features,
    new_candidates,
)
from howlkill.detection.closeup import closeups
from howlkill.detection.features import outline
from howlkill.detection.scan import Indices, Scan
from howlkill.detection.surroundings import describe
from howlkill.detection.tracks import Tracks
from howlkill.dsp.ridge import LOBE_RATIO
from howlkill.models.network import load_network
from howlkill.models.sequence import load_sequence_network
from howlkill.models.trees import load_trees

SIEVE_LOG_ODDS = -5.0
MOST_PER_BLOCK = 48
SECOND_LOOK_WEIGHT = 0.55
STROKE_FRAMES, STROKE_PART, STROKE_FALL_DB = 12, 0.1, 15  # a long ring that beats may peak a little later
RINGS_OUT_S = 6.0  # a howl that was cut is gone sooner, so a tone that dies away for this long is at most a suspect
# A track's own peaks: those nearly as clear as its usual one, and fainter ones that are right on its pitch.
CLEAR_DB, ON_PITCH_BINS = 18.0, 0.15
DEPTH_DB = 40.0  # under a howl's top: a loop may ring this faintly for seconds before it takes off
# Past its last peak a tone runs on, scoring for each frame in which it is gone, seen, or hidden by the programme.
RUN_ON_FRAMES, EDGE_PEAKS, FLANK_BINS = 120, 9, 3
GONE_SCORE, SEEN_SCORE, HIDDEN_SCORE = -4.0, 1.0, -0.15
GONE_DB, SEEN_DB = 14.0, 6.0
LOBE_DB = 10 * np.log10(LOBE_RATIO)
# A steady tone is worth a mention if it is a good part of the whole, and outlasts any note or interrupts a talk.
STEADY_SHARE_DB, STEADY_SPREAD_BINS = -12.0, 0.04
STEADY_S, STEADY_IN_TALK_S, STEADY_PART = 8.0, 0.3, 0.8  # the last is of a recording too short for the first


def judge_tones(scanned: Scanned) -> np.ndarray:
    """The candidates among a block's tracks, each judged on its own."""
    if not scanned.own.any():
        return new_candidates(0)
    outlines = outline(scanned)
    steady = _loud_and_steady(scanned, outlines)
    chosen = np.union1d(sieve(outlines, scanned.own), steady)
    candidates = judge_tracks(scanned, outlines, chosen)
    candidates["steady"] = np.isin(chosen, steady)
    return candidates


def sieve(outlines: Features, eligible: np.ndarray) -> Indices:
    """The few eligible tracks that a glance cannot rule out."""
    log_odds = np.where(eligible, load_network("sieve")(outlines)[0], -np.inf)
    best = np.argsort(-log_odds, kind="stable")[:MOST_PER_BLOCK]
    return np.sort(best[log_odds[best] > SIEVE_LOG_ODDS])


def judge_tracks(scanned: Scanned, outlines: Features, chosen: Indices) -> np.ndarray:
    if not len(chosen):
        return new_candidates(0)
    candidates, features = describe_tracks(scanned, outlines, chosen)
    candidates["log_odds"] = features["odds"] = load_trees("judge")(features)
    if len(rows := np.flatnonzero(candidates["log_odds"] > LEAST_LOG_ODDS)):
        sequences = closeups(scanned, scanned.tracks.select(chosen[rows]))
        second = load_sequence_network("closeup")(sequences, {name: values[rows] for name, values in features.items()})
        candidates["log_odds"][rows] = both_looks(features["odds"][rows], second)
    of_bell = _partials_of_bells(candidates, dies_away(features))
    candidates["log_odds"][of_bell] = np.minimum(candidates["log_odds"][of_bell], 0)
    return candidates


def _partials_of_bells(tones: np.ndarray, dying: np.ndarray) -> np.ndarray:
    """The tones that die away for long, and the fainter ones that were struck with them."""
    bells = tones[dying & (tones["end_s"] - tones["start_s"] > RINGS_OUT_S)][:, None]
    return ((np.abs(tones["start_s"] - bells["start_s"]) < TOGETHER_S) & (tones["top_db"] <= bells["top_db"])).any(0)


def describe_tracks(scanned: Scanned, outlines: Features, chosen: Indices) -> Described:
    candidates, features = summarise(scanned, scanned.tracks.select(chosen)), describe(scanned, outlines, chosen)
    for name in TRAITS:
        candidates[name] = features[name]
    return Described(candidates, features)


def dies_away(features: Features) -> np.ndarray:
    """Which tracks start with others, are loudest at once and then fade, with no talk beside them, as a bell's do."""
    is_prompt = features["summit_place"] < np.maximum(STROKE_FRAMES / np.exp(features["length"]), STROKE_PART)
    return is_prompt & (features["fall"] > STROKE_FALL_DB) & (features["starting_count"] > 1) & (features["speech"] < 0)


def both_looks(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Trees and a network err in different ways, so the mean of their log odds is better than either."""
    return first + SECOND_LOOK_WEIGHT * (second - first)


def _loud_and_steady(scanned: Scanned, outlines: Features) -> Indices:
    scan, in_talk = scanned.scan, scanned.overview.speech.mean() > 0
    lasting_s = min(STEADY_S, STEADY_PART * len(scan.total_db) * scan.frame_s)
    steady = outlines["length"] > np.log((STEADY_IN_TALK_S if in_talk else lasting_s) / scan.frame_s)
    steady &= (outlines["share"] > STEADY_SHARE_DB) & (outlines["jitter"] < np.log(STEADY_SPREAD_BINS / 2))
    steady &= outlines["over_typical"] > STEADY_SHARE_DB
    steady &= (outlines["pitch_spread"] < np.log(STEADY_SPREAD_BINS)) | (
        outlines["length"] > np.log(lasting_s / scan.frame_s)
    )
    return np.flatnonzero(steady & scanned.own)[:MOST_PER_BLOCK]


def summarise(scanned: Scanned, tracks: Tracks) -> np.ndarray:
    """A candidate for each track, with even odds."""
    scan = scanned.scan
    peaks, candidates = tracks.peaks, new_candidates(len(tracks))
    centre, prominence_db = tracks.mean(peaks.fine_position), tracks.mean(peaks.prominence_db)
    # A track may have run on into a note or a faint partial nearby, which is not to be removed with it.
    audible = tracks.below_top_db < DEPTH_DB
    clear = audible & (peaks.prominence_db > tracks.spread(prominence_db) - CLEAR_DB)
    on_pitch = audible & (np.abs(peaks.fine_position - tracks.spread(centre)) < ON_PITCH_BINS)
    own, index = clear | on_pitch | (tracks.below_top_db == 0), np.arange(len(clear))
    first, last = tracks.least(np.where(own, index, len(own))), tracks.most(np.where(own, index, 0))
    candidates["start_s"] = scan.start_s + (peaks.frame[first] - _run_on(scan, tracks, first, -1)) * scan.frame_s
    candidates["end_s"] = scan.start_s + (peaks.frame[last] + _run_on(scan, tracks, last, 1)) * scan.frame_s
    position = np.where(clear, peaks.position, tracks.spread(centre))
    candidates["frequency_hz"] = centre * scan.bin_hz
    candidates["low_hz"] = np.minimum(tracks.least(position), centre) * scan.bin_hz
    candidates["high_hz"] = np.maximum(tracks.most(position), centre) * scan.bin_hz
    candidates["top_db"], candidates["prominence_db"] = tracks.top_db, prominence_db
    candidates["energy_db"], candidates["speech"] = tracks.energy_db + LOBE_DB, scanned.overview.speech.mean()
    for channel, has_peak in zip(scanned.block.source.chosen, peaks.channels.T, strict=True):
        candidates["channels"][:, channel] = tracks.mean(has_peak) > CHANNEL_SHARE
    return candidates


def _run_on(scan: Scan, tracks: Tracks, edge: Indices, direction: int) -> Indices:
    """For how many frames each tone carries on past its `edge` peak, hidden now and then by the programme."""
    inward = (edge[:, None] - direction * np.arange(EDGE_PEAKS)).clip(tracks.first[:, None], tracks.last[:, None])
    position = np.median(tracks.peaks.position[inward], axis=1, keepdims=True)
    tone_db = np.median(tracks.peaks.level_db[inward], axis=1, keepdims=True)
    frame = tracks.peaks.frame[edge, None] + direction * np.arange(RUN_ON_FRAMES)
    level_db = scan.level_at(frame, position)
    flanks_db = (scan.level_at(frame, position - FLANK_BINS) + scan.level_at(frame, position + FLANK_BINS)) / 2
    gone = level_db < np.maximum(tone_db - GONE_DB, tracks.top_db[:, None] - DEPTH_DB)
    gone |= (frame < 0) | (frame >= len(scan.total_db))
    seen = (level_db > flanks_db + SEEN_DB) & (level_db < tone_db + SEEN_DB)
    return np.select([gone, seen], [GONE_SCORE, SEEN_SCORE], HIDDEN_SCORE).cumsum(axis=1).argmax(axis=1)
