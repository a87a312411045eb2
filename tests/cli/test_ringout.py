import json
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
import soxr
from matplotlib.image import imread

import howlkill
from benchmarks.ringout import RATE, equaliser, is_hit, simulate, worst_mode
from howlkill import Event, Notch
from howlkill.audio.source import ArraySource
from howlkill.room.modes import Howl, Ring, measure_rings
from howlkill.room.ranking import rank_notches


@pytest.mark.parametrize("gain_db", [2, -1.5])
def test_the_worst_mode_of_a_loop_is_listed_and_the_notches_add_gain(speech, gain_db):
    talk, hits = soxr.resample(speech[1], speech[2], RATE), 0
    for seed in range(3):
        recording, loop = simulate(talk, gain_db, np.random.default_rng(seed))
        sf.write("room.wav", recording, RATE, "FLOAT")
        notches = howlkill.ringout("room.wav").notches
        hits += is_hit(notches, worst_mode(loop)[0])
        assert worst_mode(loop * equaliser(notches))[1] < worst_mode(loop)[1] - 0.3
    assert hits == 3


def test_the_command_ranks_draws_and_prints_json(run):
    table = run("ringout", "howl.wav", "clean.wav", "--plot", "eq.png").out.splitlines()
    assert table[2].split()[:6:4] == ["1", "2500"] and "F7  1 howl" in table[2] and "in 1 of 2" in table[2]
    assert imread("eq.png").shape[1] > 1000
    document = json.loads(run("ringout", "howl.wav", "--json").out)
    stored = json.loads((Path(__file__).parent / "stored" / "notches-1.json").read_text())
    worst = document["notches"][0]
    assert document["version"] == 1 and worst.keys() >= stored["notches"][0].keys()
    assert worst["frequency_hz"] == pytest.approx(2740, abs=3) and -9 <= worst["gain_db"] <= -3


def test_a_clean_recording_needs_no_notch_and_a_missing_one_is_named(run):
    assert run("ringout", "clean.wav", "--plot", "eq.png").out == "Nothing in 1 recording needs a notch.\n"
    assert "missing.wav: " in run("ringout", "clean.wav", "missing.wav", code=1).err


def test_what_howls_every_week_comes_first_and_is_cut_deepest():
    def howl(hz, recording):
        return Howl(Event(0, 2, hz, hz - 1, hz + 1), 0.9, recording)

    weekly, once, ringing = rank_notches([howl(500, "a"), howl(1000, "a"), howl(1004, "b")], [Ring(3000, 3, "b")])
    assert (weekly.frequency_hz, weekly.howls, weekly.recordings) == (1000, 2, ("a", "b"))
    assert weekly.gain_db < once.gain_db < ringing.gain_db and ringing.margin_db == 3


@pytest.mark.parametrize(("hz", "band_hz", "note"), [(261.6, 250, "C4"), (440, 400, "A4"), (3000, 3150, "F#7")])
def test_a_notch_names_its_band_and_note(hz, band_hz, note):
    notch = Notch(hz, -3, 8, 0, 0, None, ())
    assert (notch.band_hz, notch.note) == (band_hz, note)


def test_a_note_that_comes_and_goes_gets_no_notch(speech):
    talk = soxr.resample(speech[1], speech[2], RATE)
    time_s = np.arange(len(talk)) / RATE
    note = 0.1 * np.sin(2 * np.pi * 3520 * time_s) * np.exp(-(time_s % 6)) * (time_s % 6 < 3)
    recording, loop = simulate(talk + note, -1.5, np.random.default_rng(0))
    rings = measure_rings([ArraySource(recording[:, None], RATE)], [Event(0, time_s[-1], 0, 0, RATE / 2)], 10, "a")
    notches = rank_notches([], rings)
    assert is_hit(notches, worst_mode(loop)[0]) and all(abs(notch.frequency_hz - 3520) > 5 for notch in notches)
