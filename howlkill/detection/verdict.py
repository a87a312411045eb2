"""From judged candidates to events and suspects."""

import numpy as np

from howlkill.detection.candidates import TOGETHER_S, Evidence, gap_s, same_pitch, share_of_surges, touching_pitch
from howlkill.detection.merge import as_event, join_spans, merge, unexplained
from howlkill.detection.tones import LOBE_DB
from howlkill.dsp.ridge import WINDOW_S
from howlkill.events import Event

# Removing a note is far worse than leaving a squeal, so the bar for an event is well above even.
EVENT_LOG_ODDS = 2.5
SUSPECT_LOG_ODDS = -0.5
COMPANION_LOG_ODDS = 3.0  # a howl lowers the bar for its companions as far as it clears it, up to this
RETURN_LOG_ODDS = 2.0  # and this much further for its own returns in a talk, where nothing else comes back to one pitch
VOUCHED_LOG_ODDS = 2.0  # and this much for the ringing of its own PA
PIECE_LOG_ODDS = -2.0  # enough for a track that continues an event
STRUCK_PARTIALS, STRUCK_S, STRUCK_LOG_ODDS = 2, 2.0, 1.0  # a struck tone is at most a suspect
SURE_ECHO_LOG_ODDS = 3.5  # below this, the delay under a tone may be that of a sequenced beat
TONAL_SHARE = 0.7  # a surge with this much of its energy in tones that are removed needs no more
INSIDE_SHARE = 0.7  # of a tone's time, for it to go with a surge


def decide(evidence: Evidence, sensitivity: float, duration_s: float) -> tuple[list[Event], list[Event]]:
    """Events and suspects."""
    bar = float(np.interp(sensitivity, [0, 0.5, 1], [2 * EVENT_LOG_ODDS, EVENT_LOG_ODDS, SUSPECT_LOG_ODDS]))
    tones = evidence.tones.copy()
    tones["log_odds"][_struck(tones)] = STRUCK_LOG_ODDS
    sure = _sure_tones(tones, bar)
    sure |= tones["steady"] & (sensitivity == 1)
    surges = evidence.surges[evidence.surges["log_odds"] >= SUSPECT_LOG_ODDS]
    sure_surges, doubtful_surges = _sure_spans(surges[~_made_of(surges, tones[sure])], bar)
    # An echo loop's modes lie a few hertz apart, and go with it.
    in_echo = _overlapping(tones, sure_surges[sure_surges["delay_s"] > 0], INSIDE_SHARE)
    tones, sure = tones[~in_echo], sure[~in_echo]

    howls, others = merge(tones[sure], tones[~sure & ((tones["log_odds"] > PIECE_LOG_ODDS) | tones["steady"])])
    in_surge = _overlapping(others, sure_surges, INSIDE_SHARE)
    others = others[~in_surge | others["steady"] & (others["log_odds"] < PIECE_LOG_ODDS)]
    mentioned = (others["log_odds"] >= SUSPECT_LOG_ODDS) | others["steady"]
    doubts, _ = merge(others[mentioned], others[~mentioned])
    doubts = unexplained(doubts, np.concatenate([howls, doubts]))
    doubtful_surges = doubtful_surges[~_overlapping(doubtful_surges, np.concatenate([howls, doubts]))]
    sure_ringing, doubtful_ringing = _sure_ringing(evidence.ringing, howls, bar)

    def as_events(tones: np.ndarray, surges: np.ndarray, ringing: np.ndarray) -> list[Event]:
        return [
            *(as_event(tone, duration_s) for tone in tones),
            *(as_event(surge, duration_s, "echo" if surge["delay_s"] else "howl", is_band=True) for surge in surges),
            *(as_event(span, duration_s, "ringing") for span in ringing),
        ]

    events = as_events(unexplained(howls, howls), sure_surges, sure_ringing)
    return events, as_events(doubts, doubtful_surges, doubtful_ringing)


def _struck(tones: np.ndarray) -> np.ndarray:
    """The likely but not certain tones that begin, after the recording does, at the very moment of several lasting
    lines that are no feedback, as the partials of a bell do."""
    log_odds, start_s = tones["log_odds"], tones["start_s"]
    partials_s = np.sort(start_s[(tones["end_s"] - start_s > STRUCK_S) & (log_odds < STRUCK_LOG_ODDS)])
    first, last = (np.searchsorted(partials_s, start_s + side * TOGETHER_S) for side in (-1, 1))
    is_likely = (log_odds > STRUCK_LOG_ODDS) & (log_odds < 2 * EVENT_LOG_ODDS)
    return is_likely & (last - first >= STRUCK_PARTIALS) & (start_s > TOGETHER_S)


def _sure_tones(tones: np.ndarray, bar: float) -> np.ndarray:
    """The surer a howl, the less is asked of a tone that sounds with it, as its modes do, or repeats its pitch."""
    log_odds, allowance = tones["log_odds"], np.zeros(len(tones))
    for howl in tones[log_odds >= bar]:
        related = (gap_s(howl, tones) < TOGETHER_S) | touching_pitch(howl, tones)
        returning = same_pitch(howl, tones) & (tones["speech"] > 0)
        lead = min(howl["log_odds"] - bar, COMPANION_LOG_ODDS)
        np.maximum(allowance, lead * (related | returning) + RETURN_LOG_ODDS * returning, out=allowance)
    return log_odds >= bar - allowance


def _sure_spans(spans: np.ndarray, bar: float) -> tuple[np.ndarray, np.ndarray]:
    """The sure and the doubtful ones, joined. A likely span that meets a sure one is sure."""
    joined = join_spans(spans[spans["log_odds"] >= SUSPECT_LOG_ODDS])
    sure = joined["log_odds"] >= bar
    return joined[sure], joined[~sure]


def _sure_ringing(spans: np.ndarray, howls: np.ndarray, bar: float) -> tuple[np.ndarray, np.ndarray]:
    """A PA whose worst mode howls meanwhile need only be likely to ring."""
    sure, doubtful = _sure_spans(spans, bar)
    howling = [(same_pitch(span, howls) & (gap_s(span, howls) < 0)).any() for span in doubtful]
    vouched = np.array(howling, bool) & (doubtful["log_odds"] >= bar - VOUCHED_LOG_ODDS)
    return np.concatenate([sure, doubtful[vouched]]), doubtful[~vouched]


def _overlapping(candidates: np.ndarray, others: np.ndarray, share: float = 0.0) -> np.ndarray:
    """Which candidates spend more than this share of their time with one of `others`, in one of its channels."""
    found, length_s = np.zeros(len(candidates), bool), candidates["end_s"] - candidates["start_s"]
    for other in others:
        during = -gap_s(other, candidates) > share * length_s
        found[during] |= (candidates["channels"][during] & other["channels"]).any(axis=1)
    return found


def _made_of(surges: np.ndarray, tones: np.ndarray) -> np.ndarray:
    """Which surges are no more than these tones."""
    shares = np.array([share_of_surges(surge[None], _loud_parts(tones, surge)).sum() for surge in surges])
    return (shares > TONAL_SHARE) & ((surges["delay_s"] == 0) | (surges["log_odds"] < SURE_ECHO_LOG_ODDS))


def _loud_parts(tones: np.ndarray, surge: np.ndarray) -> np.ndarray:
    """The tones that sound with a surge. One that outlasts it is taken to be loud during it, as far as it can be."""
    tones = tones[gap_s(surge, tones) < 0]
    at_most_db = tones["top_db"] + LOBE_DB + 10 * np.log10(-gap_s(surge, tones) / (WINDOW_S / 2))
    tones["energy_db"] = np.minimum(tones["energy_db"], at_most_db)
    tones["start_s"], tones["end_s"] = surge["start_s"], surge["end_s"]
    return tones
