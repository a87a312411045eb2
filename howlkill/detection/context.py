"""A last look at each tone beside all else in the recording.

Feedback comes back at the same frequencies, brings other modes with it, and sits on the peaks of a ringing PA.
Lookalikes at many pitches are an instrument, those that start together a bell, and those that repeat exactly a beeper.
"""

import numpy as np

from howlkill.detection.candidates import (
    LEAST_LOG_ODDS,
    TRAITS,
    Evidence,
    Features,
    gap_s,
    in_order,
    same_pitch,
    touching_pitch,
)
from howlkill.models.network import logistic
from howlkill.models.trees import load_trees

NEIGHBOURHOOD_S = 45.0
ADJOINING_S, MEANWHILE_S, STARTING_S = 1.0, 0.3, 0.15
INCIDENT_S = 3.0
CLOSE_RATIO = 1.22
SUREST_LOG_ODDS = 12.0
NO_HOWL = -50.0
BATCH = 128


def judge_in_context(evidence: Evidence) -> Evidence:
    """With only the plausible tones, in order of time, and their final log odds."""
    tones = in_order(evidence.tones[(evidence.tones["log_odds"] > LEAST_LOG_ODDS) | evidence.tones["steady"]])
    if len(tones):
        features = relations(evidence._replace(tones=tones))
        tones["log_odds"] = features["odds"] + load_trees("context")(features)
    return evidence._replace(tones=tones)


def relations(evidence: Evidence) -> Features:
    """Features of tones that are in order of time."""
    rows = np.arange(len(evidence.tones))
    batches = [_relate(evidence, rows[first : first + BATCH]) for first in range(0, len(rows), BATCH)]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _relate(evidence: Evidence, rows: np.ndarray) -> Features:
    """The limits and offsets only keep each feature in the range that the model learned from."""
    tones, own = evidence.tones, evidence.tones[rows]
    from_s, to_s = own["start_s"][0] - NEIGHBOURHOOD_S, own["end_s"].max() + NEIGHBOURHOOD_S
    columns = np.flatnonzero((tones["end_s"] > from_s) & (tones["start_s"] < to_s) | (tones["log_odds"] > 0))
    one, other = own[:, None], tones[columns]
    apart_s, distinct = gap_s(one, other), rows[:, None] != columns
    touching, near = touching_pitch(one, other), apart_s < NEIGHBOURHOOD_S
    interval = np.abs(np.log(other["frequency_hz"] / one["frequency_hz"]))
    groups = {
        "recurring": same_pitch(one, other) & distinct & (near | (other["log_odds"] > 0)),
        "adjoining": touching & distinct & (apart_s < ADJOINING_S),
        "meanwhile": ~touching & (apart_s < MEANWHILE_S),
        "starting": ~touching & (np.abs(other["start_s"] - one["start_s"]) < STARTING_S),
        "ending": ~touching & (np.abs(other["end_s"] - one["end_s"]) < MEANWHILE_S),
        "close_mode": ~touching & (apart_s < ADJOINING_S) & (interval < np.log(CLOSE_RATIO)),
        "elsewhere": ~touching & near & (apart_s >= MEANWHILE_S),
    }
    features = {
        "odds": own["log_odds"].clip(max=SUREST_LOG_ODDS),
        "length": _log_length(own),
        "pitch": np.log(own["frequency_hz"]),
        "prominence": own["prominence_db"],
        "speech": own["speech"],
    }
    features |= {name: own[name] for name in TRAITS}
    features |= _beside_howls(own, other, distinct & (apart_s < INCIDENT_S) & (other["log_odds"] > 0))
    for name, group in groups.items():
        log_odds = np.where(group, other["log_odds"].clip(max=SUREST_LOG_ODDS), LEAST_LOG_ODDS)
        loudest = other[np.where(group, other["energy_db"], -np.inf).argmax(axis=1)]
        features[f"{name}_odds"] = log_odds.max(axis=1)
        features[f"{name}_count"] = np.log1p((group * logistic(log_odds + 2)).sum(axis=1).clip(max=8))
        features[f"{name}_doubts"] = np.log1p((group * logistic(-log_odds)).sum(axis=1).clip(max=8))
        features[f"{name}_louder"] = (loudest["top_db"] - own["top_db"]).clip(-30, 30) * group.any(axis=1)
        features[f"{name}_loudest_odds"] = np.where(group.any(axis=1), loudest["log_odds"], 0)
    unlike = np.abs(_log_length(other) - _log_length(one)) + np.abs(other["top_db"] - one["top_db"]) / 10
    features["twin"] = np.where(groups["recurring"], unlike, 2).min(axis=1)

    surges, ringing, modes = evidence.surges, evidence.ringing, evidence.modes
    in_surge = (gap_s(one, surges) < 0) & touching_pitch(one, surges)
    for name, others, group in (
        ("surge", surges, in_surge),
        ("ringing", ringing, gap_s(one, ringing) < 0),
        ("mode", modes, same_pitch(one, modes) & ((gap_s(one, modes) < 0) | (modes["log_odds"] > 0))),
    ):
        features[f"{name}_odds"] = np.where(group, others["log_odds"], LEAST_LOG_ODDS).max(1, initial=LEAST_LOG_ODDS)
    return features


def _beside_howls(own: np.ndarray, others: np.ndarray, near: np.ndarray) -> Features:
    """How each tone lies against the likely howls `near` it, shaped (own, others). A loop's modes share their time."""
    leader = others[np.where(near, others["top_db"] + 3 * others["log_odds"].clip(max=4), -np.inf).argmax(axis=1)]
    features = {
        "odds": leader["log_odds"].clip(max=SUREST_LOG_ODDS),
        "louder": (leader["top_db"] - own["top_db"]).clip(-30, 40),
        "interval": np.log(own["frequency_hz"] / leader["frequency_hz"]),
        "distance": np.abs(np.log(own["frequency_hz"] / leader["frequency_hz"])),
        "start": own["start_s"] - leader["start_s"],
        "end": own["end_s"] - leader["end_s"],
        "since_first": own["start_s"] - np.where(near, others["start_s"], np.inf).min(axis=1),
        "until_last": np.where(near, others["end_s"], -np.inf).max(axis=1) - own["end_s"],
        "jitter": own["jitter"] - leader["jitter"],
    }
    return {f"howl_{name}": np.where(near.any(axis=1), values, NO_HOWL) for name, values in features.items()}


def _log_length(tones: np.ndarray) -> np.ndarray:
    return np.log(tones["end_s"] - tones["start_s"] + 0.1)
