import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile as sf
from scene_kit import RATE, SAMPLES, band_db, programme

from howlkill.lab.acoustics import circulate
from howlkill.lab.simulate import Loop, closed_loop, paper_tones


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


def simulate(folder, clean, *options):
    """What the command adds to `clean`, and its true events."""
    sf.write(folder / "clean.wav", clean, RATE, "FLOAT")
    done = command("simulate", folder / "clean.wav", folder / "a.wav", *options)
    assert done.returncode == 0, done.stderr
    return sf.read(folder / "a.wav")[0] - clean, json.loads((folder / "a.json").read_text())["files"][0]["events"]


def test_a_ringing_pa_rings_at_its_worst_modes_after_every_sound_and_dies_away(tmp_path):
    clicks = np.zeros(12 * RATE)
    clicks[[RATE, 7 * RATE]] = 0.5
    feedback, (event,) = simulate(tmp_path, clicks, "--kind", "ringing", "--ceiling", "0.5")
    assert (event["kind"], event["start_s"], event["end_s"]) == ("ringing", 0, 12)
    assert event["low_hz"] <= event["frequency_hz"] == event["modes_hz"][0] <= event["high_hz"]
    for click_s in (1, 7):
        ring = np.abs(np.fft.rfft(feedback[click_s * RATE : (click_s + 4) * RATE], 32 * RATE))  # modes are sharp
        assert min(abs(ring.argmax() / 32 - hz) for hz in event["modes_hz"][:2]) < 0.5  # these two tie in this room
        soon, late = (band_db(feedback, event["frequency_hz"], (click_s + s, click_s + s + 1), 3) for s in (0, 4))
        assert soon > late + 10


def test_an_echo_loop_repeats_at_its_delay_until_it_is_muted(tmp_path):
    click = np.zeros(10 * RATE)
    click[3 * RATE] = 0.5
    feedback, (event,) = simulate(tmp_path, click, "--kind", "echo", "--delay", "400")
    assert (event["kind"], event["is_band"], event["start_s"], event["end_s"]) == ("echo", True, 2, 8.5)
    assert event["low_hz"] < 1000 < 2000 < event["high_hz"]
    repeats = np.abs(feedback[3 * RATE :][: round(1.6 * RATE)]).reshape(4, -1)[1:]
    assert repeats.argmax(axis=1).max() < 0.002 * RATE
    assert np.abs(feedback[round(8.8 * RATE) :]).max() < 0.01 * np.abs(feedback).max()


def test_a_loop_runs_on_unbroken_from_block_to_block(tmp_path, monkeypatch):
    clean = programme().astype(np.float32)
    feedback, _ = simulate(tmp_path, clean, "--gain", "-1", "--duration", "7")
    monkeypatch.setattr("howlkill.lab.simulate._BLOCK_FRAMES", len(clean))
    whole = closed_loop(clean, RATE, np.random.default_rng(0), Loop(excess_db=-1, duration_s=7))
    assert np.abs(feedback - (whole.mixture - clean)).max() < 1e-5 * np.abs(feedback).max()


@pytest.mark.parametrize("options", [("ringing", "--gain", "0"), ("echo", "--delay", "12")])
def test_a_loop_that_would_not_be_of_its_kind_is_refused(tmp_path, options):
    done = command("simulate", SAMPLES / "speech_clean.flac", tmp_path / "a.wav", "--kind", *options)
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert options[1] in done.stderr
