"""What may be feedback, reduced to the few numbers that are kept once its block is gone."""

from typing import NamedTuple

import numpy as np

from howlkill.audio.track import MAX_CHANNELS

MOST_MODES = 8
LEAST_LOG_ODDS = -6.0  # below this no second look makes a candidate a suspect
SAME_HZ, TOUCHING_HZ, DRIFT = 2.5, 3.0, 0.002  # pitches are alike within so many hertz, plus this share of theirs
TOGETHER_S = 0.2  # tones that start or sound within this of each other may have one cause
CHANNEL_SHARE = 0.25  # of a candidate's peaks, in which a channel must be among the loudest to count as its own
_NUMBERS = (
    *("start_s", "end_s", "frequency_hz", "low_hz", "high_hz"),
    *("top_db", "energy_db", "prominence_db", "delay_s", "speech", "log_odds"),
)
TRAITS = ("band_top", "band_mean", "share", "over_typical", "jitter", "in_tune", "mapped", "fundamental_top", "rise")
CANDIDATE = np.dtype(
    [(name, float) for name in _NUMBERS]
    + [(name, np.float32) for name in TRAITS]
    + [("steady", bool), ("channels", bool, MAX_CHANNELS), ("modes_hz", np.float32, MOST_MODES)]
)
"""`log_odds` is the natural log of the odds that it is feedback, and `speech` that the programme is a talk.

`steady` marks a loud, unwavering tone, which is worth a mention whatever its odds. An echo loop has a `delay_s`,
a ringing PA has `modes_hz`, and a tone keeps the features in `TRAITS`.
"""


Features = dict[str, np.ndarray]
"""What a model is told, by name. Each has a row for each candidate."""


class Described(NamedTuple):
    """Candidates that are yet to be judged."""

    candidates: np.ndarray
    features: Features


class Evidence(NamedTuple):
    """The judged candidates of a recording, or of a block, of each sort."""

    tones: np.ndarray
    surges: np.ndarray
    ringing: np.ndarray
    modes: np.ndarray


def new_candidates(count: int) -> np.ndarray:
    """With even odds."""
    return np.zeros(count, CANDIDATE)


def in_order(candidates: np.ndarray) -> np.ndarray:
    return candidates[np.lexsort((candidates["frequency_hz"], candidates["start_s"]))]


def gap_s(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The time between candidates, negative where they overlap."""
    return np.maximum(one["start_s"], other["start_s"]) - np.minimum(one["end_s"], other["end_s"])


def same_pitch(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(one["frequency_hz"] - other["frequency_hz"]) < SAME_HZ + DRIFT * one["frequency_hz"]


def touching_pitch(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether their ranges of frequency meet, as those of the pieces of a drifting tone do."""
    apart_hz = np.maximum(one["low_hz"], other["low_hz"]) - np.minimum(one["high_hz"], other["high_hz"])
    return apart_hz < TOUCHING_HZ + DRIFT * one["frequency_hz"]


def share_of_surges(surges: np.ndarray, tones: np.ndarray) -> np.ndarray:
    """How much of each surge's energy each tone has, shaped (surges, tones)."""
    surge = surges[:, None]
    inside = (-gap_s(surge, tones) / np.maximum(tones["end_s"] - tones["start_s"], 1e-3)).clip(0, 1)
    inside *= (tones["high_hz"] >= surge["low_hz"]) & (tones["low_hz"] <= surge["high_hz"])
    return inside * 10 ** ((tones["energy_db"] - surge["energy_db"]).clip(max=10) / 10)
