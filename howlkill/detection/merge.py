"""From judged candidates to whole ones: a howl may have been seen in pieces, in several channels, and as harmonics."""

import numpy as np

from howlkill.detection.candidates import MOST_MODES, gap_s, in_order, touching_pitch
from howlkill.events import Event, Kind
from howlkill.models.network import logistic

JOINED_GAP_S = 1.0
ONSET_S, TAIL_S = 0.4, 0.6  # a howl is there before it stands out, and after
ECHO_ONSET_S = 0.6
SAME_SPAN_GAP_S = 0.3
SAME_MODE_HZ = 4.0
HARMONIC_HZ, HARMONIC_DB = 2.0, 6.0  # a harmonic is this near a multiple, and this much fainter
FAINT_DB = 22.0  # a tone this far below a howl is one of its side modes


def merge(seeds: np.ndarray, pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Grow each of `seeds`, surest first, by the seeds and doubtful `pieces` that continue it.

    Returns the howls, and the pieces that joined none.
    """
    pool = np.concatenate([seeds[np.argsort(-seeds["log_odds"], kind="stable")], pieces])
    free, howls = np.ones(len(pool), bool), []
    for index in range(len(seeds)):
        if not free[index]:
            continue
        howl, front = pool[index].copy(), [index]
        free[index] = False
        while front:
            member = pool[front.pop()]
            joining = np.flatnonzero(free & (gap_s(member, pool) < JOINED_GAP_S) & touching_pitch(member, pool))
            free[joining] = False
            front.extend(joining)
            _absorb(howl, member)
        howls.append(howl)
    return np.array(howls, seeds.dtype), pool[free]


def join_spans(candidates: np.ndarray) -> np.ndarray:
    """Candidates that meet in time become one, whatever their pitch: a surge or a ringing that blocks cut up."""
    joined: list[np.ndarray] = []
    for candidate in in_order(candidates):
        if joined and gap_s(joined[-1], candidate) < SAME_SPAN_GAP_S:
            whole = joined[-1]
            _absorb(whole, candidate)
            whole["delay_s"] = whole["delay_s"] or candidate["delay_s"]
            whole["log_odds"] = max(whole["log_odds"], candidate["log_odds"])
            whole["modes_hz"] = _all_modes_hz(whole["modes_hz"], candidate["modes_hz"])
        else:
            joined.append(candidate.copy())
    return np.array(joined, candidates.dtype)


def _absorb(howl: np.ndarray, piece: np.ndarray) -> None:
    if piece["log_odds"] > 0:
        howl["channels"] |= piece["channels"]
        if piece["top_db"] > howl["top_db"]:
            howl["frequency_hz"], howl["top_db"] = piece["frequency_hz"], piece["top_db"]
    for least, most in (("start_s", "end_s"), ("low_hz", "high_hz")):
        howl[least], howl[most] = min(howl[least], piece[least]), max(howl[most], piece[most])


def _all_modes_hz(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The most prominent of both lists, which zeros fill up."""
    modes_hz: list[float] = []
    for hz in np.column_stack([first, second]).ravel():
        if hz and all(abs(hz - other) > SAME_MODE_HZ for other in modes_hz):
            modes_hz.append(hz)
    return np.pad(modes_hz, (0, MOST_MODES))[:MOST_MODES]


def unexplained(tones: np.ndarray, howls: np.ndarray) -> np.ndarray:
    """The `tones` that are not a harmonic or a faint companion of one of `howls`, which removal takes with it."""
    kept = np.ones(len(tones), bool)
    for howl in howls:
        within = (tones["start_s"] > howl["start_s"] - ONSET_S) & (tones["end_s"] < howl["end_s"] + TAIL_S)
        within[within] = (tones["channels"][within] <= howl["channels"]).all(axis=1)
        number = np.round(tones["frequency_hz"] / howl["frequency_hz"])
        harmonic = (number > 1) & (
            np.abs(tones["frequency_hz"] / np.maximum(number, 1) - howl["frequency_hz"]) < HARMONIC_HZ
        )
        fainter_db = np.where(harmonic, HARMONIC_DB * ~tones["steady"], FAINT_DB)  # hum's harmonics may be as loud
        kept &= ~(within & (tones["top_db"] < howl["top_db"] - fainter_db))
    return tones[kept]


def as_event(candidate: np.ndarray, duration_s: float, kind: Kind = "howl", *, is_band: bool = False) -> Event:
    """Rounded, so that an event that was saved and read back is the same event."""
    onset_s, tail_s = (0, 0) if kind == "ringing" else (ONSET_S, TAIL_S)
    if kind == "echo":  # the first repeats are no louder than the programme
        onset_s, tail_s = ECHO_ONSET_S + 2 * candidate["delay_s"], TAIL_S + candidate["delay_s"]
    start_s, end_s = max(candidate["start_s"] - onset_s, 0), min(candidate["end_s"] + tail_s, duration_s)
    frequency_hz, low_hz, high_hz = (round(float(candidate[name]), 1) for name in ("frequency_hz", "low_hz", "high_hz"))
    return Event(
        start_s=round(float(start_s), 3),
        end_s=round(float(end_s), 3),
        frequency_hz=frequency_hz,
        low_hz=low_hz,
        high_hz=high_hz,
        channels=tuple(np.flatnonzero(candidate["channels"]).tolist()),
        confidence=round(float(logistic(candidate["log_odds"])), 3),
        kind=kind,
        is_band=is_band,
        modes_hz=tuple(round(float(hz), 1) for hz in candidate["modes_hz"] if hz),
    )
