"""Simulated rooms, from a booth to a church."""

import numpy as np
import pyroomacoustics
from scipy import signal

from training.draw import Rng, log_uniform, rms

ROOM_RATE = 44100


def make_room(rng: Rng) -> np.ndarray:
    """An impulse response: image-source early reflections, a diffuse tail that dulls as it decays, and modes."""
    size_m = log_uniform(rng, 2.5, 22) * np.array([1, rng.uniform(0.5, 1), rng.uniform(0.3, 0.7)]) + 1
    reverb_s = log_uniform(rng, 0.12, 0.9) * np.sqrt(size_m[0] / 4)
    walls = pyroomacoustics.Material(float(np.clip(0.03 * size_m.mean() / reverb_s, 0.03, 0.9)))
    room = pyroomacoustics.ShoeBox(size_m, fs=ROOM_RATE, materials=walls, max_order=7)
    talker = size_m * rng.uniform(0.1, 0.9, 3)
    room.add_source(talker)
    room.add_microphone(talker + (size_m * rng.uniform(0.1, 0.9, 3) - talker) * log_uniform(rng, 0.1, 1))
    room.compute_rir()
    early = signal.sosfilt(signal.butter(2, 50, "highpass", fs=ROOM_RATE, output="sos"), room.rir[0][0])
    early = early[max(0, int(np.abs(early).argmax()) - 20) :]

    time_s = np.arange(int(min(reverb_s + 0.1, 2.5) * ROOM_RATE)) / ROOM_RATE
    stft = signal.ShortTimeFFT.from_window("hann", ROOM_RATE, 512, 384)
    noise = stft.stft(rng.standard_normal(len(time_s)))
    decay_s = reverb_s / (1 + stft.f / log_uniform(rng, 2000, 20000))
    tail = stft.istft(noise * 10 ** (-3 * np.abs(stft.t(len(time_s))) / decay_s[:, None]), k1=len(time_s))
    handover = slice(int(0.015 * ROOM_RATE), int(0.05 * ROOM_RATE))
    response = tail * np.minimum(time_s / 0.03, 1) * rms(early[handover]) / rms(tail[handover]) * rng.uniform(0.4, 1.2)
    response[: len(early)] += early[: len(response)]

    if rng.random() < 0.5:  # a few modes that outlast the rest, as in stairwells and stone chambers
        energy = np.abs(np.fft.rfft(response)).mean()
        for _ in range(rng.integers(1, 12)):
            ring = np.sin(2 * np.pi * log_uniform(rng, 50, 900) * time_s) * 1e-3 ** (
                time_s / reverb_s / rng.uniform(1, 2)
            )
            response += ring * energy * log_uniform(rng, 1, 10) / np.abs(np.fft.rfft(ring)).max()
    return response * signal.windows.tukey(2 * len(response), 0.2)[len(response) :] / np.linalg.norm(response)
