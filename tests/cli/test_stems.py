import json
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
import soxr
from scipy.signal import oaconvolve

from benchmarks.ringout import RATE, simulate
from howlkill import Event
from howlkill.audio.source import ArraySource
from howlkill.detection.bleed import channels_in_step
from howlkill.lab.acoustics import diffuse_room

FAINT_DB = -26


def write(name, samples, rate, start_s=None):
    """With `start_s`, a Broadcast WAV that starts so long after ten o'clock."""
    sf.write(name, samples, rate, "FLOAT")
    if start_s is not None:
        bext = bytes(338) + struct.pack("<Q", (36_000 + start_s) * rate) + bytes(256)
        wav = Path(name).read_bytes()[8:] + b"bext" + struct.pack("<I", len(bext)) + bext
        Path(name).write_bytes(b"RIFF" + struct.pack("<I", len(wav)) + wav)


@pytest.fixture
def band(speech):
    """A howling vocal; drums, at another rate and from 2 s on, with it faint on the right; keys near its pitch."""
    howling, clean, rate = speech
    howl, rng = (howling - clean)[: 11 * rate], np.random.default_rng(0)
    time_s = np.arange(len(howl)) / rate
    drums = rng.normal(0, 0.2, (2, len(howl))) * np.exp(-6 * (time_s % 0.25))
    drums[1] += 10 ** (FAINT_DB / 20) * np.roll(howl, 200)
    notes = sum(np.sin(2 * np.pi * 2745 * harmonic / 5 * time_s) for harmonic in range(1, 9))
    Path("band").mkdir()
    write("band/vocal.wav", howling[: len(howl)], rate, 0)
    write("band/drums.wav", soxr.resample(drums.T[2 * rate :], rate, 16000), 16000, 2)
    write("band/keys.wav", 0.03 * notes * np.exp(-3 * (time_s % 1)) + rng.normal(0, 1e-3, len(howl)), rate, 0)


def check_repair(folder, level_db):
    assert Path(folder, "keys.wav").read_bytes() == Path("band/keys.wav").read_bytes()
    assert level_db(f"{folder}/vocal.wav") < level_db("band/vocal.wav") - 20
    (before, rate), (after, _) = sf.read("band/drums.wav"), sf.read(f"{folder}/drums.wav")
    assert np.array_equal(before[:, 0], after[:, 0])
    spectra = np.abs(np.fft.rfft([samples[int(4.5 * rate) : 6 * rate, 1] for samples in (before, after)])) ** 2
    howl_before, howl_after = spectra[:, round(2738 * 1.5) : round(2743 * 1.5)].sum(axis=1)
    assert howl_after < howl_before / 4


def test_a_howl_goes_from_every_stem_that_carries_it_and_no_other(run, band, level_db):
    assert not run("detect", "band/drums.wav", "--json").files[0]["events"]
    run("dehowl", "band", "-o", "out", "--stems", "-j", 1)
    check_repair("out", level_db)


@pytest.mark.parametrize("source", ["typed", "of the vocal", "of all"])
def test_one_list_serves_all_the_stems(run, band, level_db, source):
    if source == "of all":
        run("detect", "band", "--stems", "--labels", "list.txt", "-j", 1)
    else:
        text = "5.2\t9.1\t2700 Hz\n" if source == "typed" else run("detect", "band/vocal.wav", "--json").out
        Path("list.txt").write_text(text)
    run("dehowl", "band", "-o", "out", "--stems", "--events", "list.txt", "-j", 1)
    check_repair("out", level_db)


def test_times_are_the_performances_and_a_bad_stem_fails_alone(run, band):
    Path("band/keys.wav").write_text("not audio")
    done = run("detect", "band", "--stems", "--start", 7, "--json", "-j", 1, code=1)
    starts_s = {entry["path"]: [event["start_s"] for event in entry["events"]][:1] for entry in done.files}
    assert starts_s == {"band/vocal.wav": [7], "band/drums.wav": [5], "band/keys.wav": []}


@pytest.mark.parametrize("length_s", [0.3, 1, 4])
def test_noise_and_a_neighbouring_note_are_not_taken_for_the_howl(length_s):
    rng, time_s = np.random.default_rng(0), np.arange(4 * 4000)[:, None] / 4000
    howl, event = np.sin(2 * np.pi * 1000 * time_s), Event(0, length_s, 1000, 999, 1001)
    others = rng.normal(0, 1, (len(howl), 100))
    others[:, :2] += np.hstack([howl, np.sin(2 * np.pi * 1004 * time_s)])
    assert channels_in_step(ArraySource(howl, 4000), event, ArraySource(others, 4000), 0) == (0,)


def test_ringing_goes_from_a_stem_that_hears_the_pa_and_not_from_one_that_feeds_it(run, speech):
    talk, rng = soxr.resample(speech[1], speech[2], RATE), np.random.default_rng(0)
    ringing, room = simulate(talk, -1, rng)[0], diffuse_room(RATE, 0.6, rng, 0)
    heard, wanted = (oaconvolve(samples, room)[: len(talk)] for samples in (ringing, talk))
    Path("band").mkdir()
    for name, samples in {"vocal": ringing, "room": heard, "line": talk, "other": talk[::-1]}.items():
        write(f"band/{name}.wav", samples, RATE)
    listed = {"path": "band/vocal.wav", "events": [{"start_s": 0, "end_s": len(talk) / RATE, "kind": "ringing"}]}
    Path("list.json").write_text(json.dumps({"version": 2, "files": [listed]}))
    done = run("dehowl", "band", "-o", "out", "--stems", "--events", "list.json", "--json", "-j", 1)
    assert [entry["path"] for entry in done.files if entry["events"] + entry["suspects"]] == [
        "band/room.wav",
        "band/vocal.wav",
    ]
    assert np.std(sf.read("out/room.wav")[0] - wanted) < 0.9 * np.std(heard - wanted)
