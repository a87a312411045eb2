import csv
import json
import re
import shutil
import struct
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from howlkill import Event, Findings, detect_file
from howlkill.storage.markers import write_markers
from howlkill.timecode import Timecode

NTSC = Fraction(30000, 1001)
FINDINGS = Findings((Event(59.5, 61, 2740, 2730, 2750, removed_db=30),), (Event(3700, 3701.25, 880, 870, 890),))
CASES = [(NTSC, "01:00:00;02"), (2 * NTSC, "09:59:00;04"), (NTSC, "00:59:00:00"), (Fraction(25), "10:00:00:00")]


def write(name, timecode, title="a.mov"):
    return write_markers(name, FINDINGS, timecode, duration_s=4000, channels=[1], overwrite=False, inputs=[title])


def read_back(name, *options):
    """As OpenTimelineIO reads it. That has no build for this Python, so it runs as a program."""
    if not shutil.which("otioconvert"):
        pytest.skip("needs OpenTimelineIO's otioconvert")
    subprocess.run(["otioconvert", "-i", name, "-o", "read.otio", *options], check=True)
    return json.loads(Path("read.otio").read_text())


def edl_frames(name, fps):
    (track,) = read_back(name, "-a", f"rate={float(fps)}")["tracks"]["children"]
    return [clip["source_range"]["start_time"]["value"] for clip in track["children"] if "media_references" in clip]


@pytest.mark.parametrize(("fps", "start"), [*CASES, (Fraction(24000, 1001), "01:00:00:00")])
def test_timecodes_agree_with_opentimelineio(fps, start):
    timecode = Timecode.from_label(start, fps)
    frames = [*range(0, 120_000, 7)]
    frames.append(max(frames[-1] + 2, timecode.frame(0)))
    cuts = [f"{timecode.label(frame)} {timecode.label(frame + 1)}" for frame in frames]
    Path("a.edl").write_text("".join(f"{n:06} A V C {cut} {cut}\n" for n, cut in enumerate(cuts, 1)))
    assert timecode.label(timecode.frame(0)) == start
    assert edl_frames("a.edl", fps) == frames
    assert not re.search(rf":\d[1-9]:00;0[0-{round(fps) // 15 - 1}]", " ".join(cuts))  # the numbers that are dropped


@pytest.mark.parametrize(("fps", "start"), CASES)
def test_premiere_and_resolve_markers_are_read_back(fps, start):
    timecode, name = Timecode.from_label(start, fps), "<a> & \x1b\n001 b.mov"
    assert write("m.xml", timecode, name) == write("m.edl", timecode, name) == []
    origin, frames = timecode.frame(0), [int(59.5 * fps), int(3700 * fps)]

    timeline = read_back("m.xml")
    assert (timeline["name"], timeline["global_start_time"]["value"]) == ("<a> & ??001 b.mov", origin)
    markers = timeline["tracks"]["markers"]
    assert [marker["name"] for marker in markers] == ["Howl 1", "Suspect howl 2"]
    assert [marker["marked_range"]["start_time"]["value"] for marker in markers] == frames
    duration = markers[0]["marked_range"]["duration"]
    assert (frames[0] + duration["value"]) / duration["rate"] == pytest.approx(61, abs=1.01 / fps)

    text = Path("m.edl").read_text()
    assert edl_frames("m.edl", fps) == [origin + frame for frame in frames]
    assert ("FCM: DROP FRAME" in text) == (";" in start)
    assert f"|M:Howl 1: 2740 Hz; 30 dB removed |D:{int(61 * fps) + 1 - frames[0]}\n" in text


def test_reaper_regions_count_from_the_start_of_the_recording():
    assert write("m.CSV", Timecode()) == []
    assert list(csv.reader(Path("m.CSV").read_text().splitlines())) == [
        ["#", "Name", "Start", "End", "Length"],
        ["R1", "Howl 1: 2740 Hz; 30 dB removed", "0:59.500", "1:01.000", "0:01.500"],
        ["R2", "Suspect howl 2: 880 Hz", "1:01:40.000", "1:01:41.250", "0:01.250"],
    ]


def test_a_videos_rate_and_timecode_reach_the_table_and_the_markers(run):
    with av.open("v.mov", "w") as file:
        file.metadata["timecode"] = "00:00:59;15"
        picture, sound = file.add_stream("mpeg4", NTSC), file.add_stream("pcm_s16le", 8000, layout="mono")
        picture.cctx.width = picture.cctx.height = 16
        for _ in range(60):
            file.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        samples = np.random.default_rng(0).normal(0, 100, 16000) + 9000 * np.sin(np.pi / 4 * np.arange(16000))
        frame = av.AudioFrame.from_ndarray(samples.astype(np.int16)[None], layout="mono")
        frame.sample_rate = 8000
        file.mux([*sound.encode(frame), *sound.encode(), *picture.encode()])
    Path("list.txt").write_text("0.51\t1.5\t1000 Hz\n")
    done = run("dehowl", "v.mov", "out.mov", "--events", "list.txt", "--labels", "m.edl")
    assert "00:01:00;02" in done.out and "00:01:00;02 00:01:00;03" in Path("m.edl").read_text()


def test_a_broadcast_wavs_timecode_is_read():
    ixml = b"<TIMECODE_RATE>25/1</TIMECODE_RATE><TIMECODE_FLAG>NDF</TIMECODE_FLAG> "
    chunks = {b"bext": bytes(338) + struct.pack("<Q", 36_000 * 22050) + bytes(256), b"iXML": ixml}
    wav = Path("clean.wav").read_bytes()[8:]
    for (name, body), expected in zip(chunks.items(), ["10:00:01", "10:00:01:12"], strict=True):
        wav += name + struct.pack("<I", len(body)) + body
        Path("field.wav").write_bytes(b"RIFF" + struct.pack("<I", len(wav)) + wav)
        assert detect_file("field.wav").timecode.at(1.5) == expected


def test_an_assumed_timeline_is_named_and_an_unknown_format_is_refused(run):
    assert "24 fps that starts at 00:00:00:00" in run("detect", "clean.wav", "--labels", "m.edl").err
    assert "m.srt: the name for labels must" in run("dehowl", "howl.wav", "out.wav", "--labels", "m.srt", code=1).err
    assert not Path("out.wav").exists()
