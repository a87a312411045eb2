"""Tones drawn to look like recorded feedback, for the ways of real equipment that no simple loop has."""

import numpy as np
from scipy import signal

from howlkill.dsp.fades import fade
from training.draw import Rng, gain, log_uniform, oscillate, rms, wander, weighted
from training.loops import Rooms, draw_frequency_hz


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
    length = min(int(log_uniform(rng, 0.5, 12) * rate), len(programme))
    hz, envelope = hz or draw_frequency_hz(rng, rate), _wild_envelope(length, rate, rng)
    if length > 2 * rate and rng.random() < 0.3:  # the loop rings faintly for a while before it takes off
        ring_db = rng.uniform(-36, -14) + rng.uniform(1, 5) * wander(rng, length, rate, log_uniform(rng, 0.3, 2))
        takeoff_s, time_s = rng.uniform(0.2, 0.5) * length / rate, np.arange(length) / rate
        grown = gain(np.minimum(log_uniform(rng, 25, 150) * (time_s - takeoff_s), 0))
        envelope = grown * envelope + (1 - grown) * gain(ring_db)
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
        howl = howl + _hiss(length, rng) * rms(howl) * gain(rng.uniform(-38, -10)) * envelope ** rng.uniform(0, 1)
    if length < len(programme) or rng.random() < 0.5:  # or else the recording was cut out of the howl
        howl = howl * signal.windows.tukey(length, min(1, log_uniform(rng, 0.03, 0.6) * rate / length))
    if rng.random() < 0.15:  # the hand that holds the microphone bumps it first
        bump = rng.standard_normal(min(length, int(log_uniform(rng, 0.03, 0.4) * rate)))
        bump = signal.lfilter([1], [1, -rng.uniform(0.5, 0.98)], bump) * np.linspace(1, 0, len(bump)) ** 2
        howl[: len(bump)] += bump / rms(bump) * rms(howl) * gain(rng.uniform(-15, 3))
    if rng.random() < 0.3:
        howl = signal.oaconvolve(howl, rooms())
    return _placed(howl[: len(programme)] / rms(howl[:length]), programme, rng)


def saturated_howl(programme: np.ndarray, rate: int, rooms: Rooms, rng: Rng) -> np.ndarray:
    """An amplifier held hard against its rails: one steady, harsh tone, over the noise of all that gain."""
    length = min(int(log_uniform(rng, 0.8, 10) * rate), len(programme))
    bend = log_uniform(rng, 2e-5, 1e-3) * wander(rng, length, rate, log_uniform(rng, 0.2, 3))
    tone = np.sin(oscillate(log_uniform(rng, 250, 0.2 * rate) * (1 + bend), rate, rng))
    howl = _overdriven(tone + gain(rng.uniform(-55, -25)) * rng.standard_normal(length), rng, (2, 30))
    howl *= gain(log_uniform(rng, 0.15, 2.5) * wander(rng, length, rate, log_uniform(rng, 0.2, 2)))
    howl += _hiss(length, rng) * rms(howl) * gain(rng.uniform(-40, -15))
    if length < len(programme):  # or else the recording was cut out of the howl
        howl = fade(howl, *(round(log_uniform(rng, 0.02, 0.3) * rate) for _ in range(2)))
    return _placed(howl / rms(howl), programme, rng)


def _hiss(length: int, rng: Rng) -> np.ndarray:
    hiss = signal.lfilter([1], [1, -rng.uniform(0, 0.97)], rng.standard_normal(length))
    return hiss / rms(hiss)


def _placed(howl: np.ndarray, programme: np.ndarray, rng: Rng) -> np.ndarray:
    """A howl of unit level, at some time and level against the programme."""
    spare = len(programme) - len(howl)
    start = rng.integers(spare + 1)
    return np.pad(howl * rms(programme) * gain(rng.uniform(-5, 20)), (start, spare - start))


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
    if rng.random() < 0.3:  # the loop flutters between neighbouring modes
        bend += log_uniform(rng, 1e-3, 0.015) * wander(rng, length, rate, log_uniform(rng, 4, 30))
    if rng.random() < 0.15:  # it pulses once for each time round the loop
        pulse = np.sin(oscillate(log_uniform(rng, 6, 30) * (1 + 0.1 * wander(rng, length, rate, 2)), rate, rng))
        bend, envelope = bend + log_uniform(rng, 5e-4, 0.015) * pulse, envelope * (1 + rng.uniform(0, 0.8) * pulse)
    phase = oscillate(np.clip(hz * (1 + bend), 35, 0.497 * rate), rate, rng)
    roughness, skirt_hz = log_uniform(rng, 0.002, 0.5), log_uniform(rng, 5, 120)
    in_phase, quadrature = (roughness * wander(rng, length, rate, skirt_hz * rng.uniform(0.3, 1)) for _ in range(2))
    return envelope * ((1 + in_phase) * np.sin(phase) + quadrature * np.cos(phase))


def _overdriven(howl: np.ndarray, rng: Rng, drives: tuple[float, float] = (0.3, 15)) -> np.ndarray:
    """Saturation adds harmonics and intermodulation, which the loudspeaker then colours."""
    fine = signal.resample_poly(howl / np.abs(howl).max(), 3, 1) * log_uniform(rng, *drives)
    bias = rng.uniform(0, 0.6) * (rng.random() < 0.45)
    bent = signal.resample_poly(np.tanh(fine + bias) - np.tanh(bias), 1, 3)
    coloured = signal.lfilter([1, -1], [1, -0.99], signal.lfilter([1, *rng.normal(0, 0.3, 4)], [1], bent))
    return coloured / np.abs(coloured).max()
