import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile as sf
from scene_kit import RATE, SAMPLES, band_db, programme

from howlkill.lab.simulate import Loop, circulate, closed_loop, paper_tones


def command(*words):
    return subprocess.run([sys.executable, "-m", "howlkill", *map(str, words)], capture_output=True, text=True)


@pytest.mark.parametrize("delay", [1, 7, 32])
def test_the_block_loop_equals_a_sample_by_sample_one(delay):
    rng = np.random.default_rng(delay)
    path, drive, heard = rng.normal(0, 0.1, 50), rng.normal(size=400), np.zeros(500)
    for now in range(400):
        heard[now + delay : now + delay + 50] += np.tanh(heard[now] + drive[now]) * path
    quick = circulate(lambda heard, span: np.tanh(heard[span] + drive[span]), path, delay, 400)
    assert quick == pytest.approx(heard[:400], abs=1e-4)


@pytest.mark.parametrize(("excess_db", "howls"), [(-1.5, False), (1.5, True)])
def test_a_silent_room_howls_only_past_the_edge(excess_db, howls):
    loop = Loop(start_s=0, duration_s=9, excess_db=excess_db, reverb_s=0.15)
    mixture = closed_loop(np.zeros(10 * RATE), RATE, np.random.default_rng(0), loop).mixture
    assert (mixture[8 * RATE : 9 * RATE].std() > 0.01) == howls


def test_the_papers_tones_follow_its_protocol():
    scene = paper_tones(programme(), RATE, np.random.default_rng(0))
    howl = scene.mixture - scene.clean
    assert [(event.start_s, event.end_s) for event in scene.events] == [(2, 5), (4, 7)]
    assert np.abs(howl[: 4 * RATE]).max() == pytest.approx(0.2 * np.abs(scene.clean).max(), rel=0.01)
    assert all(
        band_db(howl, e.frequency_hz, (2, 7), 2) > band_db(howl, e.frequency_hz + 9, (2, 7), 2) + 40
        for e in scene.events
    )


def test_the_true_events_can_be_handed_to_dehowl(tmp_path):
    clean, howling, fixed = SAMPLES / "speech_clean.flac", tmp_path / "howling.wav", tmp_path / "fixed.wav"
    assert command("simulate", clean, howling, "--kind", "paper").returncode == 0
    assert command("dehowl", howling, fixed, "--events", tmp_path / "howling.json").returncode == 0
    assert (
        json.loads(command("score", clean, fixed, "--mixture", howling, "--json").stdout)["improvement"]["sdr_db"] > 30
    )
    assert "howling.wav" in command("simulate", clean, howling).stderr


def test_a_measured_room_decides_the_frequency(tmp_path):
    time = np.arange(4410) / 44100
    sf.write(tmp_path / "room.wav", np.sin(2 * np.pi * 700 * time) * np.exp(-60 * time), 44100)
    done = command("simulate", SAMPLES / "speech_clean.flac", tmp_path / "a.wav", "--room", tmp_path / "room.wav")
    assert done.returncode == 0, done.stderr
    (event,) = json.loads((tmp_path / "a.json").read_text())["files"][0]["events"]
    assert event["frequency_hz"] == pytest.approx(700, abs=45)


@pytest.mark.parametrize("option", [("--start", "1:00"), ("--frequency", "90000")])
def test_a_loop_that_does_not_fit_the_recording_is_refused(tmp_path, option):
    done = command("simulate", SAMPLES / "speech_clean.flac", tmp_path / "a.wav", *option)
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert "speech_clean.flac" in done.stderr
