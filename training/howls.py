"""Feedback of many kinds, to add to a programme: simulated loops, and tones drawn to look like recorded ones."""

from collections.abc import Callable

import numpy as np
from scipy import signal

from howlkill.lab.simulate import Loop, at_edge_of_instability, circulate
from training.draw import Rng, gain, log_uniform, oscillate, rms, wander, weighted

Rooms = Callable[[], np.ndarray]


def draw_frequency_hz(rng: Rng, rate: int) -> float:
    top_hz = 0.485 * rate
    low_hz, high_hz = weighted(rng, {(250, min(6000, top_hz)): 6, (65, top_hz): 2.5, (0.3 * top_hz, top_hz): 1.5})
    return log_uniform(rng, low_hz, high_hz)


def feedback_path(rate: int, room: np.ndarray, rng: Rng) -> np.ndarray:
    """A room between a loudspeaker and a microphone that have resonances of their own."""
    path = room[: int(log_uniform(rng, 0.25, 0.9) * rate)].copy()
    path *= signal.windows.tukey(2 * len(path), 0.5)[len(path) :]
    if rng.random() < 0.3:  # the microphone is right in front of the loudspeaker
        path[int(0.003 * rate) :] *= log_uniform(rng, 0.03, 0.6)
    centre_hz = draw_frequency_hz(rng, rate)
    spread = log_uniform(rng, *weighted(rng, {(1.15, 3): 5, (3, 8): 1}))
    band_hz = [centre_hz / spread, min(centre_hz * spread, 0.49 * rate)]
    path = signal.sosfilt(signal.butter(rng.integers(1, 3), band_hz, "bandpass", fs=rate, output="sos"), path)
    for _ in range(weighted(rng, {0: 3, 1: 2, 3: 1})):
        resonance = signal.iirpeak(rng.uniform(*band_hz), log_uniform(rng, 3, 30), rate)
        path += rng.uniform(0.5, 3) * signal.lfilter(*resonance, path)
    return path


def loop_howl(programme: np.ndarray, rate: int, rooms: Rooms, rng: Rng, *, ringing: bool) -> np.ndarray:
    """What a loop adds: pushed past instability once or several times, or else held at the edge."""
    frames, duration_s = len(programme), len(programme) / rate
    if ringing:
        start_s, length_s = rng.uniform(-0.2, 0.6) * duration_s, rng.uniform(5, 50)
        pushes = [
            Loop(start_s=start_s, duration_s=length_s, excess_db=rng.normal(0.1, 0.3), ramp_s=rng.uniform(0.1, 3))
        ]
    else:
        pushes = [
            Loop(
                start_s=rng.uniform(-0.05, 0.7) * duration_s,
                duration_s=log_uniform(rng, *weighted(rng, {(1.2, 6): 6, (0.25, 1.5): 2, (5, 60): 1.5})),
                excess_db=log_uniform(rng, 1.5, 10),
                ramp_s=log_uniform(rng, 0.05, 1),
            )
            for _ in range(weighted(rng, {1: 7, 2: 2, 4: 1}))
        ]
    loop_gain = np.max([push.gain(frames, rate) for push in pushes], axis=0)
    if rng.random() < 0.25:
        loop_gain *= gain((0.2 if ringing else 1.5) * wander(rng, frames, rate, log_uniform(rng, 0.2, 2)))
    ceiling = np.abs(programme).max() * (log_uniform(rng, 1, 30) if ringing else log_uniform(rng, 0.2, 4))
    hiss = rng.standard_normal(frames) * rms(programme) * gain(rng.uniform(-60, -30))
    extra_drive = np.maximum(loop_gain - 0.33, 0) * (programme + hiss)

    delay = round(rate * (log_uniform(rng, 0.004, 0.04) if rng.random() < 0.9 else log_uniform(rng, 0.05, 0.3)))
    path = at_edge_of_instability(feedback_path(rate, rooms(), rng), delay)
    moving = not ringing and rng.random() < 0.25
    detour = (
        np.abs(wander(rng, frames, rate, log_uniform(rng, 0.1, 1.5))) * rate * log_uniform(rng, 2e-5, 1e-3) * moving
    )
    limit = _amplifier(rng, delay / rate)
    first = int(np.argmax(extra_drive != 0))
    last = min(frames, frames - int(np.argmax(loop_gain[::-1] > 0.6)) + 2 * rate)

    def amplify(heard: np.ndarray, span: slice) -> np.ndarray:
        now, fed_back = slice(first + span.start, first + span.stop), heard[span]
        if moving:
            past = np.arange(max(0, span.start - rate // 200), span.stop)
            fed_back = np.interp(np.arange(span.start, span.stop) - detour[now], past, heard[past])
        return ceiling * limit((loop_gain[now] * fed_back + extra_drive[now]) / ceiling)

    howl = np.zeros(frames)
    howl[first:last] = circulate(amplify, path, delay, last - first)
    if last < frames:
        howl[last - rate // 2 : last] *= np.linspace(1, 0, rate // 2)
    if not ringing and rng.random() < 0.3:  # the recorder is far from the loop
        far = signal.oaconvolve(howl, rooms())[:frames]
        howl = far * rms(howl) / rms(far) * gain(rng.uniform(-20, 3))
    return howl


def _amplifier(rng: Rng, block_s: float) -> Callable[[np.ndarray], np.ndarray]:
    """A way to stay within ±1."""
    bias, recovery, turned_down = rng.uniform(0.1, 0.6), np.exp(block_s / log_uniform(rng, 0.05, 2)), 1.0

    def limiter(block: np.ndarray) -> np.ndarray:
        nonlocal turned_down
        before, turned_down = turned_down, min(1, turned_down * recovery, 0.8 / (np.abs(block).max() + 1e-9))
        return np.clip(block * (before + (turned_down - before) * np.arange(len(block)) / len(block)), -1, 1)

    def lopsided(block: np.ndarray) -> np.ndarray:
        return (np.tanh(block + bias) - np.tanh(bias)) * np.cosh(bias) ** 2

    return weighted(rng, {np.tanh: 4, (lambda block: block.clip(-1, 1)): 2, lopsided: 1.5, limiter: 2})


def swelling_tones(programme: np.ndarray, rate: int, rooms: Rooms, rng: Rng) -> np.ndarray:
    """Pure tones that swell and fade, as when someone rides the fader."""
    howl, level_db = np.zeros(len(programme)), rng.uniform(-10, 16)
    for _ in range(rng.integers(1, 4)):
        length = min(int(log_uniform(rng, 0.8, 8) * rate), len(howl))
        start = rng.integers(len(howl) - length + 1)
        envelope = np.sin(np.pi * np.linspace(0, 1, length) ** log_uniform(rng, 0.7, 1.5)) ** rng.uniform(1, 4)
        hz = draw_frequency_hz(rng, rate) * (1 + log_uniform(rng, 1e-7, 3e-4) * wander(rng, length, rate, 0.5))
        howl[start : start + length] += gain(level_db + rng.normal(0, 3)) * envelope * np.sin(oscillate(hz, rate, rng))
    return howl * rms(programme)


def standing_whistle(programme: np.ndarray, rate: int, rooms: Rooms, rng: Rng) -> np.ndarray:
    """A loop that whistles all the while, wavering as the air and the microphone move."""
    frames = len(programme)
    drift = log_uniform(rng, 2e-5, 5e-3) * wander(rng, frames, rate, log_uniform(rng, 0.03, 0.5))
    hz = np.minimum(max(draw_frequency_hz(rng, rate), rng.uniform(150, 500)) * (1 + drift), 0.497 * rate)
    level = gain(log_uniform(rng, 0.5, 5) * wander(rng, frames, rate, log_uniform(rng, 0.04, 0.8)))
    howl = level * np.sin(oscillate(hz, rate, rng))
    if rng.random() < 0.2:
        howl = _overdriven(howl, rng)
    return howl / rms(howl) * rms(programme) * gain(rng.uniform(-20, 8))


def wild_howl(programme: np.ndarray, rate: int, rooms: Rooms, rng: Rng, hz: float | None = None) -> np.ndarray:
    """Squeals as field recordings show them: drifting, jumping, pulsing, rough, overdriven, several at once."""
    length = min(int(log_uniform(rng, 0.5, 9) * rate), len(programme))
    hz, envelope = hz or draw_frequency_hz(rng, rate), _wild_envelope(length, rate, rng)
    howl = _wild_tone(hz, envelope, rate, rng)
    for _ in range(weighted(rng, {0: 6, 1: 2, 2: 1, 4: 1})):
        other_hz = hz * (1 + rng.normal(0, 0.04) if rng.random() < 0.5 else log_uniform(rng, 0.4, 2.5))
        other = envelope ** rng.uniform(0.7, 2) if rng.random() < 0.6 else _wild_envelope(length, rate, rng)
        howl += _wild_tone(other_hz, other, rate, rng) * gain(rng.uniform(-28, -2))
    if rng.random() < 0.3:  # a crowd of faint modes rings along
        for other_hz in hz * np.exp(rng.normal(0, log_uniform(rng, 0.03, 0.8), rng.integers(4, 16))):
            phase = oscillate(np.full(length, min(other_hz, 0.49 * rate)), rate, rng)
            howl += envelope ** rng.uniform(0.3, 1.5) * np.sin(phase) * gain(rng.uniform(-45, -20))
    if rng.random() < 0.18:  # another mode takes over
        takeover = np.clip((np.arange(length) / length - rng.uniform(0.2, 0.8)) * rng.uniform(10, 100), 0, 1)
        howl += takeover * (_wild_tone(draw_frequency_hz(rng, rate), envelope, rate, rng) - howl)
    if rng.random() < 0.75:
        howl = _overdriven(howl, rng)
    if rng.random() < 0.35:  # the amplifier's hiss and the cabinet's rattle come up with the gain
        hiss = signal.lfilter([1], [1, -rng.uniform(0, 0.97)], rng.standard_normal(length))
        howl = howl + hiss / rms(hiss) * rms(howl) * gain(rng.uniform(-38, -16)) * envelope ** rng.uniform(0, 1)
    howl = howl * signal.windows.tukey(length, min(1, log_uniform(rng, 0.03, 0.6) * rate / length))
    if rng.random() < 0.3:
        howl = signal.oaconvolve(howl, rooms())
    howl = howl[: len(programme)] / rms(howl[:length]) * rms(programme) * gain(rng.uniform(-5, 20))
    start = rng.integers(len(programme) - len(howl) + 1)
    return np.pad(howl, (start, len(programme) - len(howl) - start))


def recurring_bursts(programme: np.ndarray, rate: int, rooms: Rooms, rng: Rng) -> np.ndarray:
    """A microphone that keeps straying near the loudspeaker: squeals that come back at about one frequency."""
    hz, scatter = draw_frequency_hz(rng, rate), log_uniform(rng, 1e-4, 0.02)
    if rng.random() < 0.4:
        return sum(
            wild_howl(programme, rate, rooms, rng, hz * (1 + rng.normal(0, scatter))) for _ in range(rng.integers(2, 5))
        )
    frames = len(programme)
    level_db = rng.uniform(18, 45) * wander(rng, frames, rate, log_uniform(rng, 0.25, 1.2))
    envelope = gain(-8 * np.logaddexp(0, (np.quantile(level_db, rng.uniform(0.85, 0.99)) - level_db) / 8))
    bend = scatter * (wander(rng, frames, rate, log_uniform(rng, 0.1, 1)) - envelope * rng.uniform(0, 2))
    howl = envelope * np.sin(oscillate(np.minimum(hz * (1 + bend), 0.497 * rate), rate, rng))
    return _overdriven(howl, rng) * rms(programme) * gain(rng.uniform(3, 22))


def _wild_envelope(length: int, rate: int, rng: Rng) -> np.ndarray:
    time_s, shape = np.arange(length) / rate, weighted(rng, {"held": 4, "switched": 3, "burst": 2, "bursts": 3})
    if shape == "bursts":
        level_db = rng.uniform(6, 22) * wander(rng, length, rate, log_uniform(rng, 0.5, 2.5))
        return gain(np.minimum(level_db - level_db.max() * rng.uniform(0.5, 1), 0))
    if shape == "switched":  # a microphone is switched on into far too much gain, and saturates at once
        level_db = np.minimum(log_uniform(rng, 300, 5000) * time_s - 40, 0)
        return gain(level_db + log_uniform(rng, 0.05, 2) * wander(rng, length, rate, log_uniform(rng, 0.3, 6)))
    top_s = time_s[-1] * rng.uniform(0, 0.4)
    fall_s = top_s + (time_s[-1] - top_s) * (rng.uniform(0.5, 1.3) if shape == "held" else rng.uniform(0.02, 0.3))
    rise_db, fall_db = log_uniform(rng, 10, 400) * (time_s - top_s), log_uniform(rng, 20, 200) * (fall_s - time_s)
    level_db = -8 * np.logaddexp(0, -np.minimum(rise_db, fall_db) / 8)
    level_db += log_uniform(rng, 0.05, 4) * wander(rng, length, rate, log_uniform(rng, 0.3, 5))
    return gain(level_db - level_db.max())


def _wild_tone(hz: float, envelope: np.ndarray, rate: int, rng: Rng) -> np.ndarray:
    length = len(envelope)
    bend = log_uniform(rng, 2e-5, 8e-3) * wander(rng, length, rate, log_uniform(rng, 0.15, 1.5))
    if rng.random() < 0.35:  # the pitch sags as the amplifier saturates
        bend -= envelope**2 * log_uniform(rng, 1e-3, 0.04)
    if rng.random() < 0.2:
        bend += rng.normal(0, 0.02) * np.tanh(
            (np.arange(length) - rng.integers(length)) / (rate * rng.uniform(0.02, 0.3))
        )
    phase = oscillate(np.clip(hz * (1 + bend), 50, 0.497 * rate), rate, rng)
    roughness, skirt_hz = log_uniform(rng, 0.002, 0.3), log_uniform(rng, 5, 120)
    in_phase, quadrature = (roughness * wander(rng, length, rate, skirt_hz * rng.uniform(0.3, 1)) for _ in range(2))
    return envelope * ((1 + in_phase) * np.sin(phase) + quadrature * np.cos(phase))


def _overdriven(howl: np.ndarray, rng: Rng) -> np.ndarray:
    """Saturation adds harmonics and intermodulation, which the loudspeaker then colours."""
    fine = signal.resample_poly(howl / np.abs(howl).max(), 3, 1) * log_uniform(rng, 0.3, 15)
    bias = rng.uniform(0, 0.6) * (rng.random() < 0.45)
    bent = signal.resample_poly(np.tanh(fine + bias) - np.tanh(bias), 1, 3)
    coloured = signal.lfilter([1, -1], [1, -0.99], signal.lfilter([1, *rng.normal(0, 0.3, 4)], [1], bent))
    return coloured / np.abs(coloured).max()
