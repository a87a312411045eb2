"""Programmes and feedback for the tests of detection and removal."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile as sf
from scipy import signal

SAMPLES = Path(__file__).parents[2] / "sample_audio"
RATE = 16000


@cache
def programme(kind="speech", rate=RATE, seconds=10):
    samples, native = sf.read(SAMPLES / f"{kind}_clean.flac", always_2d=True)
    mono = np.resize(signal.resample_poly(samples.mean(axis=1), rate, native), round(seconds * rate))
    mono *= 0.03 / mono.std()
    mono.flags.writeable = False
    return mono


def squeal(hz, start_s=3.0, end_s=6.0, *, rate=RATE, seconds=10, level=0.15, drift=2e-4):
    """A tone that grows at 60 dB/s, wavers, and dies away at 100 dB/s."""
    time = np.arange(round(seconds * rate)) / rate
    level_db = np.minimum(60 * (time - start_s - 0.6), 100 * (end_s - time)).clip(-200, 0) + np.sin(2.3 * time)
    return level * 10 ** (level_db / 20) * np.sin(2 * np.pi * np.cumsum(hz * (1 + drift * np.sin(1.1 * time))) / rate)


def improvement_db(clean, mixture, estimate):
    return 10 * np.log10(np.sum((mixture - clean) ** 2) / np.sum((estimate - clean) ** 2))


def band_db(samples, hz, span_s, width_hz=15, rate=RATE):
    part = samples[round(span_s[0] * rate) : round(span_s[1] * rate)]
    power = np.abs(np.fft.rfft(part * np.hanning(len(part)))) ** 2
    return 10 * np.log10(power[np.abs(np.fft.rfftfreq(len(part), 1 / rate) - hz) < width_hz].mean())
