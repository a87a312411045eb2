"""Feedback from its physics: a microphone, an amplifier and a loudspeaker in a room, sample by sample."""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
from scipy import fft, signal

from howlkill.lab.acoustics import at_edge_of_instability, circulate
from training.draw import Rng, gain, log_uniform, rms, wander, weighted

Rooms = Callable[[], np.ndarray]

BLOCK = 512  # the path's first taps are applied sample by sample, so that any delay works, and the rest by FFT
CONTROL_RATE = 200
RING_OUT_S = 2.0
SOFT, HARD, LOPSIDED, LIMITER = range(4)
DELAYS_S = {  # for each kind of feedback, ranges of the time once round the loop, and their odds
    "howl": {(0.001, 0.005): 2, (0.005, 0.03): 7, (0.03, 0.07): 1},
    "chirp": {(0.001, 0.004): 4, (0.004, 0.012): 6},
    "moving": {(0.002, 0.006): 4, (0.006, 0.025): 6},
    "runaway": {(0.001, 0.01): 4, (0.01, 0.07): 4},
    "suppressed": {(0.001, 0.005): 4, (0.005, 0.03): 6},
    "resonant": {(0.001, 0.005): 4, (0.005, 0.03): 6},
    "ringing": {(0.001, 0.005): 1, (0.005, 0.05): 8, (0.05, 0.09): 0.7},
    "echo": {(0.07, 0.25): 5, (0.25, 0.65): 4, (0.65, 1.0): 0.7},
}


@dataclass(frozen=True)
class Heard:
    """What the microphone hears, and would have heard at a safe gain. The loop's input clips at `ceiling`."""

    mixture: np.ndarray
    reference: np.ndarray
    delay_s: float
    top_gain_db: float
    ceiling: float


def draw_frequency_hz(rng: Rng, rate: int) -> float:
    top_hz = 0.485 * rate
    ranges = {(250, min(6000, top_hz)): 6.5, (40, 300): 1.3, (65, top_hz): 1.2, (0.3 * top_hz, top_hz): 1}
    return log_uniform(rng, *weighted(rng, ranges))


def draw_path(kind: str, rate: int, rooms: Rooms, rng: Rng, *, bare: bool = False) -> tuple[np.ndarray, int]:
    """The response once round a loop that is at the edge of instability, and how many samples of it are delay.

    A `bare` loop is a room and a delay, with a loudspeaker that colours nothing.
    """
    delay = max(4, round(rate * log_uniform(rng, *weighted(rng, DELAYS_S[kind]))))
    length_s = log_uniform(rng, *weighted(rng, {(0.25, 0.9): 8, (0.02, 0.25): 1.5, (0.001, 0.02): 1}))
    path = rooms()[: int(length_s * rate)].astype(float)
    path *= signal.windows.tukey(2 * len(path), 0.5)[len(path) :]
    if bare:
        return np.pad(at_edge_of_instability(path, delay), (delay, 0)), delay
    is_close = rng.random() < (0.35 if kind in ("howl", "runaway", "ringing") else 0.8)  # to the loudspeaker
    if is_close:
        path[int(0.003 * rate) :] *= log_uniform(rng, 0.03, 0.6)
    path = np.pad(path, (0, rate // 20))  # room for the loudspeaker to ring
    centre_hz = draw_frequency_hz(rng, rate)
    if kind in ("chirp", "echo", "ringing") and rng.random() < 0.8:
        centre_hz = log_uniform(rng, *{"chirp": (800, 0.4 * rate), "echo": (400, 3500), "ringing": (250, 3600)}[kind])
    spreads = (
        {(1.15, 2): 5, (2, 5): 3, (5, 40): 1}
        if kind not in ("runaway", "ringing", "echo")
        else {(1.3, 2): 2, (2, 5): 5, (5, 40): 3}
    )
    spread = log_uniform(rng, *weighted(rng, spreads))
    band_hz = [max(centre_hz / spread, 25), min(centre_hz * spread, 0.49 * rate)]
    path = signal.sosfilt(signal.butter(rng.integers(1, 3), band_hz, "bandpass", fs=rate, output="sos"), path)
    for _ in range(weighted(rng, {0: 5, 1: 2, 3: 1})):
        resonance = signal.iirpeak(log_uniform(rng, *band_hz), log_uniform(rng, 3, 30), rate)
        path += rng.uniform(0.5, 3) * signal.lfilter(*resonance, path)
    path *= rng.choice([-1, 1])
    return np.pad(at_edge_of_instability(path, delay), (delay, 0)), delay


def through_stable_loop(programme: np.ndarray, path: np.ndarray, gain_db: float, rate: int) -> np.ndarray:
    """A linear loop's output, from its impulse response. That is damped to fit the FFT, and then restored."""
    size = fft.next_fast_len(round((8 if gain_db > -6 else 3) * rate), real=True)
    damping = np.exp(np.arange(size, dtype=np.float32) * np.float32(-6 / size))
    once = fft.rfft((gain(gain_db) * path * damping[: len(path)]).astype(np.float32), size)
    response = fft.irfft(1 / (1 - once), size) / damping
    return signal.oaconvolve(programme, response[: len(programme)])[: len(programme)]


def loop_scene(kind: str, programme: np.ndarray, rate: int, rooms: Rooms, rng: Rng, *, bare: bool = False) -> Heard:
    frames = len(programme)
    path, delay = draw_path(kind, rate, rooms, rng, bare=bare)
    safe_db = -60.0 if kind == "echo" and rng.random() < 0.8 else rng.uniform(-16, -9)
    hiss = rng.standard_normal(frames, np.float32) * np.float32(rms(programme) * gain(rng.uniform(-65, -32)))
    source = programme + hiss
    reference = through_stable_loop(source, path, safe_db, rate) if safe_db > -60 else source
    gain_db = _gain_curve_db(kind, frames / rate, safe_db, rng)
    if bare and kind != "ringing":
        gain_db[:] = rng.uniform(-1, 4) if rng.random() < 0.5 else log_uniform(rng, 1, 15)
    headroom = (1, 20) if kind == "ringing" else weighted(rng, {(0.4, 5): 7, (0.1, 0.4): 1, (5, 30): 1})
    headroom = (0.05, 1) if kind == "suppressed" else headroom
    ceiling = float(np.abs(reference).max()) * log_uniform(rng, *headroom)
    if gain_db.min() == gain_db.max() < 0:
        mixture = through_stable_loop(source, path, gain_db[0], rate)
    else:
        mixture = reference + ceiling * _excess(kind, reference / ceiling, path, gain_db, safe_db, rate, rng)
    return Heard(mixture, reference, delay / rate, float(gain_db.max()), ceiling)


def _gain_curve_db(kind: str, duration_s: float, safe_db: float, rng: Rng) -> np.ndarray:
    """The loop gain at `CONTROL_RATE`. 0 dB is the edge of instability."""
    time_s = np.arange(int(duration_s * CONTROL_RATE) + 2) / CONTROL_RATE

    def push(start_s: float, length_s: float, top_db: float, ramp_s: float) -> np.ndarray:
        corners_s = start_s + np.cumsum([0, ramp_s, length_s, ramp_s * log_uniform(rng, 0.3, 1.5)])
        return np.interp(time_s, corners_s, [safe_db, top_db, top_db, safe_db])

    if kind == "ringing":
        manner = weighted(rng, {"steady": 6, "at the edge": 2.5, "wandering": 1.5})
        if manner == "steady":
            return np.full(len(time_s), -log_uniform(rng, *weighted(rng, {(0.1, 1): 4, (1, 3): 4, (3, 6): 0.7})))
        if manner == "wandering":
            return rng.uniform(-2.5, -0.5) + 0.5 * wander(rng, len(time_s), CONTROL_RATE, log_uniform(rng, 0.03, 0.4))
        start_s = rng.uniform(-0.3, 0.6) * duration_s
        return push(start_s, rng.uniform(6, 60), rng.normal(0.05, 0.3), rng.uniform(0.1, 3))
    if kind == "resonant":  # one mode, so near the edge that each word sets off a ring far louder than itself
        return np.full(len(time_s), -log_uniform(rng, 0.03, 0.8))
    if kind == "suppressed":  # a feedback suppressor cuts the howl, lets go, and has to cut it again
        period_s, start_s = log_uniform(rng, 0.3, 2.5), rng.uniform(-0.3, 0.4) * duration_s
        cycles = (time_s - start_s) / period_s + 0.2 * wander(rng, len(time_s), CONTROL_RATE, 0.5 / period_s)
        return np.where((cycles > 0) & (cycles % 1 < rng.uniform(0.4, 0.9)), log_uniform(rng, 0.3, 6), safe_db)
    if kind == "runaway" or (kind == "echo" and rng.random() < 0.3):  # too high from the first sample to the last
        return np.full(len(time_s), rng.uniform(-2, 0) if rng.random() < 0.1 else log_uniform(rng, 0.5, 20))
    lengths_s, tops_db, ramps_s, counts = {
        "howl": ({(1.2, 7): 7, (0.3, 1.5): 1.5, (7, 60): 1}, (1, 12), (0.05, 1), {1: 7, 2: 2, 4: 1}),
        "moving": ({(2, 9): 1}, (1.5, 10), (0.05, 1), {1: 1}),
        "chirp": ({(0.05, 0.45): 1}, (4, 20), (0.02, 0.12), {1: 4, 2: 3, 4: 3}),
        "echo": ({(3, 12): 8, (12, 60): 2}, (0.7, 12), (0.02, 0.5), {1: 9, 2: 1}),
    }[kind]
    curve_db = np.max(
        [
            push(
                rng.uniform(-0.03, 0.9 if kind == "chirp" else 0.6) * duration_s,
                log_uniform(rng, *weighted(rng, lengths_s)),
                log_uniform(rng, *tops_db),
                log_uniform(rng, *ramps_s),
            )
            for _ in range(weighted(rng, counts))
        ],
        axis=0,
    )
    if rng.random() < 0.25:  # a hand on the microphone or, in a call, an echo suppressor that keeps trying
        speed_hz = log_uniform(rng, 0.2, 8 if kind == "echo" else 2)
        curve_db += rng.uniform(0.5, 3) * wander(rng, len(time_s), CONTROL_RATE, speed_hz) * (curve_db > -3)
    return np.maximum(curve_db, safe_db)


def _excess(
    kind: str, reference: np.ndarray, path: np.ndarray, gain_db: np.ndarray, safe_db: float, rate: int, rng: Rng
) -> np.ndarray:
    """What the raised gain adds to `reference`, in units of the amplifier's ceiling."""
    excess, raised = np.zeros(len(reference), np.float32), np.flatnonzero(gain_db > safe_db + 0.01)
    if not len(raised):
        return excess
    first = raised[0] * rate // CONTROL_RATE
    last = min(len(reference), round((raised[-1] / CONTROL_RATE + RING_OUT_S) * rate))
    control = np.arange(first, last) * (CONTROL_RATE / rate)
    detour_s = np.zeros(len(gain_db))
    if rng.random() < {"ringing": 0, "moving": 1}.get(kind, 0.3):  # the microphone moves, or two clocks drift apart
        reach_s = log_uniform(rng, *{"echo": (1e-5, 2e-4), "moving": (2e-4, 3e-3)}.get(kind, (1e-5, 1.5e-3)))
        speed_hz = log_uniform(rng, 0.05, 0.4 if kind == "moving" else 1.5)
        detour_s = reach_s * wander(rng, len(gain_db), CONTROL_RATE, speed_hz)
        detour_s = np.abs(detour_s - detour_s[raised[0]])
    gains, detours = (np.interp(control, np.arange(len(gain_db)), x) for x in (gain(gain_db), detour_s * rate))
    coded = kind == "echo" and rng.random() < 0.4  # a codec's noise follows the signal's level
    gains *= 1 + coded * log_uniform(rng, 0.02, 0.3) * rng.standard_normal(len(gains))
    limit = weighted(rng, {SOFT: 4, HARD: 3, LOPSIDED: 1, LIMITER: 2})
    amplifier = np.array([limit, rng.uniform(0.1, 0.6), 1 / (rate * log_uniform(rng, 0.03, 2)), gain(safe_db), 1.0])
    open_share = np.interp(control, np.arange(len(gain_db)), np.minimum((gain_db - safe_db) / 3, 1))

    path = np.pad(path, (0, max(0, 2 * BLOCK - len(path))))
    head = np.ascontiguousarray(path[BLOCK - 1 : 0 : -1], np.float32)
    safe, added, played = reference[first:last], excess[first:last], np.zeros(last - first + 3 * BLOCK, np.float32)

    def amplify(late_echo: np.ndarray, span: slice) -> np.ndarray:
        stop = min(span.stop, len(safe))
        _run(span.start, stop, safe, late_echo, head, gains, open_share, detours, amplifier, added, played)
        return played[BLOCK + span.start : BLOCK + span.stop]

    circulate(amplify, path[BLOCK:], BLOCK, last - first + BLOCK)
    if last < len(reference):
        added[-rate // 2 :] *= np.linspace(1, 0, len(added[-rate // 2 :]))
    return excess


@numba.njit(cache=True, fastmath=True)
def _run(start, stop, safe, late_echo, head, gains, open_share, detours, amplifier, added, played):  # type: ignore[no-untyped-def]
    """Fill `added`, the excess at the microphone, and `played`, that at the loudspeaker, from `start` to `stop`."""
    limit, bias, recovery, safe_gain, turned_down = amplifier
    for now in range(start, stop):
        recent, early_echo = played[now + 1 : now + BLOCK], np.float32(0)
        for tap in range(BLOCK - 1):
            early_echo += head[tap] * recent[tap]
        added[now] = late_echo[now] + early_echo
        then = max(now - detours[now], 0.0)
        before, share = int(then), then - int(then)
        after = min(before + 1, now)
        heard = (1 - share) * (safe[before] + added[before]) + share * (safe[after] + added[after])
        if limit == SOFT:
            heard = np.tanh(heard)
        elif limit == LOPSIDED:
            heard = (np.tanh(heard + bias) - np.tanh(bias)) * np.cosh(bias) ** 2
        elif limit == LIMITER:
            turned_down = min(1.0, turned_down * (1 + recovery), 1 / (abs(heard) + 1e-9))
            heard *= turned_down
        heard = min(max(heard, -1.0), 1.0) if limit == HARD else heard
        opened = gains[now] * heard - safe_gain * safe[now]
        played[BLOCK + now] = open_share[now] * opened + (1 - open_share[now]) * safe_gain * added[now]
    amplifier[4] = turned_down
