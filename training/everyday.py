"""Sounds of halls, streets and weddings that resemble feedback: bells, glasses, beepers, cries and whistles."""

import numpy as np
from scipy import signal

from training.draw import Rng, gain, log_uniform, oscillate, rms, wander, weighted

BELL_RATIOS = (0.5, 1, 1.19, 1.5, 2, 2.5, 2.66, 3, 4, 5.3, 6.7)


def everyday_sound(frames: int, rate: int, rng: Rng) -> np.ndarray:
    """One source, heard once or several times."""
    return weighted(rng, {_strikes: 4, _beeps: 2, _cries: 4})(frames, rate, rng)


def _strikes(frames: int, rate: int, rng: Rng) -> np.ndarray:
    """A bell that tolls or a glass that is tapped."""
    large = rng.random() < 0.65
    ring = _ring(frames, large, rate, rng)
    gap_s = log_uniform(rng, 0.7, 5) if large else log_uniform(rng, 0.15, 2)
    gaps_s = gap_s * rng.normal(1, log_uniform(rng, 1e-3, 0.2), weighted(rng, {1: 2, 3: 2, 6: 3, 14: 3})).clip(0.2)
    first = rng.integers(frames // 2 + len(ring) // 2)  # the recording may start after the first stroke
    if rng.random() < 0.25:  # or be cut to start with it
        first = len(ring) // 2 + rng.integers(rate // 20)
    strokes, at = np.zeros(frames + len(ring) // 2), first + ((np.cumsum(gaps_s) - gaps_s[0]) * rate).astype(int)
    strokes[at[at < len(strokes)]] = gain(rng.normal(0, 2, np.sum(at < len(strokes))))
    return signal.fftconvolve(strokes, ring)[len(ring) // 2 :][:frames]


def lone_bell(rate: int, rng: Rng) -> np.ndarray:
    """One stroke, in a recording that was cut to hold just that."""
    ring = _ring(int(log_uniform(rng, 3, 40) * rate), rng.random() < 0.8, rate, rng, longest_s=60)
    return np.pad(ring, (int(log_uniform(rng, 1e-3, 0.5) * rate), 0))


def _ring(most_frames: int, large: bool, rate: int, rng: Rng, longest_s: float = 30) -> np.ndarray:
    """What follows a stroke. The low partials outlast the others, and beat."""
    hz, ring_s = (
        log_uniform(rng, *bounds) for bounds in (((320, 1800), (3, longest_s)) if large else ((700, 5000), (0.6, 6)))
    )
    ratios = np.array(BELL_RATIOS) if rng.random() < 0.6 else np.exp(rng.uniform(0, 2, rng.integers(2, 12)))
    if rng.random() < 0.3:  # a large bell or a gong has dozens of high partials
        ratios = np.append(ratios, np.exp(rng.uniform(1.5, 3.8, rng.integers(5, 30))) * ratios.min())
    time_s = np.arange(min(most_frames, int(ring_s * rate))) / rate
    ring = (
        rng.standard_normal(len(time_s)) * np.exp(-time_s / log_uniform(rng, 0.003, 0.05)) * log_uniform(rng, 0.03, 1)
    )
    for ratio in ratios / ratios.min() * rng.normal(1, 0.015, len(ratios)):
        if (partial_hz := hz * ratio / 2**large) < 0.48 * rate:
            own_ring_s = ring_s / ratio ** rng.uniform(0, 1.8)
            heard_s = time_s[: round(2 * own_ring_s * rate)]  # by then it has lost 120 dB
            beat = 1 + rng.random() ** 2 * _sine(log_uniform(rng, 0.1, 5) * heard_s + rng.random())
            decay = np.exp(np.log(1e-3) / own_ring_s * heard_s)
            ring[: len(heard_s)] += gain(rng.normal(0, 8)) * beat * decay * _sine(partial_hz * heard_s)
    return ring


def _sine(cycles: np.ndarray) -> np.ndarray:
    """In single precision, which is several times as quick."""
    return np.sin(2 * np.pi * (cycles - np.rint(cycles)).astype(np.float32))


def _beeps(frames: int, rate: int, rng: Rng) -> np.ndarray:
    """An alarm, a timer or a reversing lorry: an oscillator that is switched on and off, in a small loudspeaker."""
    time_s, on_s = np.arange(frames) / rate, log_uniform(rng, 0.12, 2.5)
    period_s = on_s * (1 + log_uniform(rng, 0.4, 5))
    since_s = time_s - rng.uniform(0, 0.7) * time_s[-1] * (rng.random() < 0.8)
    gate = (since_s >= 0) & (since_s % period_s < on_s) & (since_s < period_s * weighted(rng, {1: 4, 3: 3, 12: 3}))
    edge = np.ones(int(log_uniform(rng, 1, 0.006 * rate)))
    hz = log_uniform(rng, 500, min(4200, 0.45 * rate))
    phase = oscillate(hz * (1 + log_uniform(rng, 1e-7, 1e-4) * wander(rng, frames, rate, 1)), rate, rng)
    slope_db, even_db = rng.uniform(3, 22), rng.uniform(-50, 0)
    tone = sum(
        gain(rng.normal(-slope_db * (n - 1) + even_db * (n % 2 == 0), 4)) * np.sin(n * phase)
        for n in range(1, min(8, int(rate / 2 / hz) + 1))
    )
    level = gain(log_uniform(rng, 0.003, 0.3) * wander(rng, frames, rate, log_uniform(rng, 0.5, 5)))
    return tone * level * signal.oaconvolve(gate, edge / len(edge), "same")


def _cries(frames: int, rate: int, rng: Rng) -> np.ndarray:
    """Babies, cheers, animals, birds, door hinges and whistles from a crowd: a pitch that arches and shakes."""
    sound, whistles = np.zeros(frames), rng.random() < 0.4
    hz = log_uniform(rng, 1000, min(5000, 0.35 * rate)) if whistles else log_uniform(rng, 280, 1200)
    formants = [signal.iirpeak(log_uniform(rng, 600, 3600), log_uniform(rng, 3, 14), rate) for _ in range(3)]
    for _ in range(weighted(rng, {1: 3, 3: 3, 7: 2})):
        length = min(frames, int(log_uniform(rng, 0.3, 3) * rate))
        arch = signal.windows.tukey(length, rng.uniform(0.1, 1))
        bend = rng.normal(0, 0.06) + log_uniform(rng, 0.05, 0.5) * (arch - 1)
        bend += log_uniform(rng, 0.006, 0.08) * wander(rng, length, rate, log_uniform(rng, 0.7, 4))
        bend += log_uniform(rng, 0.002, 0.03) * wander(rng, length, rate, log_uniform(rng, 8, 80))
        pitch_hz = np.minimum(hz * np.exp(bend), 0.48 * rate)
        phase, slope = oscillate(pitch_hz, rate, rng), rng.uniform(3, 7) if whistles else rng.uniform(0, 1.5)
        cry = sum(np.sin(n * phase) * (n * pitch_hz < rate / 2) / n**slope for n in range(1, 4 if whistles else 10))
        cry = cry + rng.standard_normal(length) * gain(rng.uniform(-50, -20))
        if not whistles:
            cry *= 1 + rng.uniform(0, 0.8) * (rng.random() < 0.5) * np.sin(phase / rng.uniform(2, 9))  # a rasp
            cry = sum(gain(rng.normal(0, 6)) * signal.lfilter(*formant, cry) for formant in formants)
        cry *= arch ** rng.uniform(0.3, 1.5) * gain(3 * wander(rng, length, rate, log_uniform(rng, 1, 8)))
        start = rng.integers(frames - length + 1)
        sound[start : start + length] += cry / rms(cry) * gain(rng.normal(0, 3))
    return sound
