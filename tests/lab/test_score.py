import json
from dataclasses import astuple

import numpy as np
import pytest
from lab_kit import refused, run, run_apart, save, sdr_db
from scipy import linalg, signal

from howlkill.audio.source import ArraySource
from howlkill.lab.score import LIMIT_DB, TAPS, score


def scores(reference, estimate):
    return score(*(ArraySource(samples.reshape(len(samples), -1), 16_000) for samples in (reference, estimate)))


def filtered_and_noisy(length):
    rng = np.random.default_rng(0)
    clean = signal.lfilter([1], [1, -0.9], rng.standard_normal(length)).astype(np.float32)
    return clean, (signal.lfilter([0.6, 0, 0.3], [1], clean) + 0.1 * rng.standard_normal(length)).astype(np.float32)


@pytest.mark.parametrize("length", [700, 3000])
def test_each_ratio_equals_its_definition(length, monkeypatch):
    monkeypatch.setattr("howlkill.lab.score._FFT_SIZE", 1024)  # several blocks
    clean, estimate = (samples.astype(np.float64) for samples in filtered_and_noisy(length))
    scaled = clean * (clean @ estimate) / (clean @ clean)
    delays, padded = linalg.convolution_matrix(clean, TAPS), np.pad(estimate, (0, TAPS - 1))
    filtered = delays @ np.linalg.lstsq(delays, padded)[0]
    wanted = sdr_db(clean, estimate), sdr_db(scaled, estimate), sdr_db(filtered, padded)
    assert astuple(scores(clean, estimate)) == pytest.approx(wanted, abs=1e-4)


def test_bss_eval_equals_mir_eval():
    """The figure is from mir_eval 0.8.2's `bss_eval_sources`."""
    assert scores(*filtered_and_noisy(50_000)).bss_sdr_db == pytest.approx(26.034909, abs=1e-4)


def test_the_limits():
    tone = np.sin(0.3 * np.arange(20_000)).astype(np.float32)
    assert astuple(scores(tone, tone)) == (LIMIT_DB,) * 3
    assert astuple(scores(tone, 0 * tone)) == pytest.approx((0, -LIMIT_DB, -LIMIT_DB), abs=1e-9)
    halved = scores(tone, tone / 2)
    assert halved.sdr_db == pytest.approx(6.02, abs=0.01)
    assert min(halved.si_sdr_db, halved.bss_sdr_db) > 100


def test_channels_add_their_energies_even_if_one_is_silent():
    clean, estimate = filtered_and_noisy(5000)
    pair, noisy = np.c_[clean, 0 * clean], np.c_[clean, 0.1 * estimate]
    assert astuple(scores(pair, noisy)) == pytest.approx([sdr_db(pair, noisy)] * 3, abs=1e-3)


def test_the_command_shows_the_improvement(tmp_path):
    clean, noise = np.random.default_rng(0).normal(0, 0.1, (2, 32_000))
    a, b, c = (save(tmp_path / f"{gain}.wav", clean + gain * noise, 16_000) for gain in (0, 0.1, 1))
    assert run("score", a, b, "--mixture", c).splitlines()[-1].split()[:2] == ["improvement", "20.00"]
    document = json.loads(run("score", a, b, "--json"))
    assert document.keys() == {"version", "estimate"}
    assert document["estimate"]["sdr_db"] == pytest.approx(20, abs=0.2)


def test_files_that_do_not_match_are_refused(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 1000)
    reference = save(tmp_path / "reference.wav", noise, 16_000)
    refused("b.wav: has 8000 Hz", "score", reference, save(tmp_path / "b.wav", noise, 8000))
    refused("has 2 channel", "score", reference, save(tmp_path / "b.wav", np.c_[noise, noise], 16_000))
    refused("b.wav: is silent", "score", save(tmp_path / "b.wav", 0 * noise, 16_000), reference)
    result = run_apart("score", reference, save(tmp_path / "b.wav", noise[1:], 16_000))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "has 999 frames" in result.stderr
