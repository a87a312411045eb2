"""What the tones of a block say of its surges, and what they and its modes say of its ringing."""

import numpy as np

from howlkill.detection.candidates import LEAST_LOG_ODDS, Features, gap_s, same_pitch, share_of_surges
from howlkill.models.network import logistic

MAJOR_SHARE = 0.05
INNOCENT_LOG_ODDS = -2.0
WORST_MODES = 3


def witnesses_of_surges(surges: np.ndarray, tones: np.ndarray) -> Features:
    """A surge that is one clean line is for the judges of tones, which can tell a beep or a bell."""
    tones = _with_a_blank(tones)
    share, log_odds = share_of_surges(surges, tones), tones["log_odds"].clip(LEAST_LOG_ODDS)
    leader, during = tones[share.argmax(axis=1)], gap_s(surges[:, None], tones) < 0
    return {
        "leader_share": share.max(axis=1),
        "leader_odds": leader["log_odds"].clip(LEAST_LOG_ODDS),
        "leader_width": np.log((leader["high_hz"] - leader["low_hz"] + 0.1) / (leader["frequency_hz"] + 100)),
        "leader_length": (leader["end_s"] - leader["start_s"]) / (surges["end_s"] - surges["start_s"]),
        "leader_prominence": leader["prominence_db"],
        "top_odds": np.where(share > MAJOR_SHARE, log_odds, LEAST_LOG_ODDS).max(axis=1),
        "odds_meanwhile": np.where(during, log_odds, LEAST_LOG_ODDS).max(axis=1),
        "odds_elsewhere": np.where(during, LEAST_LOG_ODDS, log_odds).max(axis=1),
        "likely_count": np.log1p(during @ logistic(log_odds)),
        "line_share": share.sum(axis=1),
        "likely_share": share @ logistic(log_odds),
        "innocent_share": share @ (log_odds < INNOCENT_LOG_ODDS),
    }


def witnesses_of_ringing(spans: np.ndarray, modes: np.ndarray, tones: np.ndarray) -> Features:
    """For a span and its own modes. Near the edge, those are often held long enough to be tracked."""
    tones, worst = _with_a_blank(tones), modes[np.argsort(-modes["log_odds"], kind="stable")[:WORST_MODES]]
    log_odds, length_s = tones["log_odds"].clip(LEAST_LOG_ODDS), spans["end_s"][0] - spans["start_s"][0]
    held = (-gap_s(spans[0], tones) / length_s).clip(0) * logistic(log_odds + 2)
    features = {"mode_count": logistic(modes["log_odds"]).sum(), "tone_odds": log_odds.max(), "held": held.sum()}
    for rank, mode in enumerate(worst):
        at_mode = same_pitch(mode, tones) & (held > 0)
        features |= {
            f"mode_{rank}_odds": mode["log_odds"],
            f"mode_{rank}_prominence": mode["prominence_db"],
            f"mode_{rank}_tone_odds": log_odds[at_mode].max(initial=LEAST_LOG_ODDS),
            f"mode_{rank}_tones": np.count_nonzero(at_mode & (log_odds > LEAST_LOG_ODDS)) / length_s,
            f"mode_{rank}_held": held @ at_mode,
        }
    return {name: np.array([value]) for name, value in features.items()}


def _with_a_blank(tones: np.ndarray) -> np.ndarray:
    """The first stands for no tone at all."""
    blank = np.zeros(1, tones.dtype)
    blank["log_odds"] = LEAST_LOG_ODDS
    return np.concatenate([blank, tones])
