import json
import math
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile as sf
from hypothesis import given, settings
from hypothesis import strategies as st

from howlkill import Event, Findings, HowlkillError, Settings
from howlkill.api.steering import unanswered_directions
from howlkill.storage.event_lists import EventList
from howlkill.storage.labels import parse_labels, write_labels
from howlkill.storage.times import format_time, parse_span, parse_time
from howlkill.validation import check_event

LABELS = "1.5\t2.25\tfeedback 1000.0 Hz, channel 2\n\\\t990\t1010\n70\t71\tcafé\n"
LISTED = (Event(1.5, 2.25, 1000, 990, 1010, (1,)), Event(70, 71, 0, 0, math.inf))


def read(data):
    Path("list").write_bytes(data if isinstance(data, bytes) else data.encode())
    return EventList(Path("list")).for_recording("howl.wav", alone=True).findings


def document(*events, **entry):
    return json.dumps({"version": 1, "files": [{"path": "howl.wav", "events": events, **entry}]})


def test_json_and_labels_fed_back_give_the_same_audio(run):
    run("dehowl", "howl.wav", "plain.wav")
    Path("found.json").write_text(run("detect", "howl.wav", "--json", "--labels", "found.txt").out)
    for kind in ("json", "txt"):
        run("dehowl", "howl.wav", f"{kind}.wav", "--events", f"found.{kind}")
        assert Path(f"{kind}.wav").read_bytes() == Path("plain.wav").read_bytes() != Path("howl.wav").read_bytes()


@pytest.mark.parametrize(
    "label",
    [
        "5.2\t9.1\n",
        "5.2\t9.1\tabout 2.7 kHz\n",
        "5.2\t9.1\t\n\\\t2400\t3100\n",
        document({"start_s": 5.2, "end_s": 9.1}),
    ],
)
def test_a_drawn_event_is_removed(run, level_db, label):
    Path("list").write_text(label)
    run("dehowl", "howl.wav", "out.wav", "--events", "list")
    assert level_db("out.wav") < level_db("howl.wav") - 15


@pytest.mark.parametrize("text", ["", "5.2\t9.1\tsuspect 2740.0 Hz\n\\\t2730\t2750\n"])
def test_deleted_events_and_suspects_stay(run, text):
    Path("list").write_text(text)
    done = run("dehowl", "howl.wav", "out.wav", "--events", "list")
    assert Path("out.wav").read_bytes() == Path("howl.wav").read_bytes() and "lists nothing to remove" in done.err
    assert ("To hear and choose, add --review" in done.out) == bool(text)


def test_directions_that_lead_to_no_tone_are_pointed_out(run):
    sf.write("silence.wav", np.zeros(16000), 8000)
    Path("list").write_text("0.5\t1.5\n")
    assert "no tone in the event listed at 0:00.50" in run("dehowl", "silence.wav", "a.wav", "--events", "list").err
    assert "no tone near 900 Hz" in run("detect", "silence.wav", "--frequency", 900).err
    assert run("detect", "howl.wav", "--frequency", 2700).err == ""


def test_each_track_of_a_file_keeps_its_own_events(run, speech):
    howling, clean, rate = speech
    with av.open("two.mka", "w") as container:
        streams = [container.add_stream("pcm_s16le", rate=rate, layout="mono") for _ in range(2)]
        for stream, samples in zip(streams, [clean, howling], strict=True):
            frame = av.AudioFrame.from_ndarray((samples[None] * 32767).astype(np.int16), "s16", "mono")
            frame.rate, frame.pts = rate, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    found = run("detect", "two.mka", "--json", "--labels", "two.txt").files[0]["events"]
    removed = run("dehowl", "two.mka", "out.mka", "--events", "two.txt", "--json").files[0]["events"]
    assert {event["stream"] for event in found} == {event["stream"] for event in removed} == {1}


def test_labels_survive_writing_and_reading():
    findings = Findings((Event(1.001, 2, 440.5, 430.1, 450, (0, 3), stream=1),), (Event(0.5, 3, 880, 870, 890, (0,)),))
    write_labels("list", findings, overwrite=False)
    text = Path("list").read_text()
    assert text.startswith("0.500000\t3.000000\tsuspect 880.0 Hz, channel 1, incident 1\n\\\t870.000000\t890.000000\n")
    assert parse_labels(text) == findings
    assert len(parse_labels(text.replace("suspect", "feedback")).events) == 2


@pytest.mark.parametrize(
    "saved",
    [
        LABELS,
        LABELS.encode("utf-8-sig"),
        LABELS.replace("\n", "\r\n").encode("utf-16"),
        LABELS.encode("cp1252"),
        LABELS.replace("\n", "\r"),
        LABELS.replace("\t", "   ").rstrip(),
        "\n" + LABELS.replace("\n", "\t\n\n"),
        LABELS.replace(".", ","),
        LABELS.replace(" ", "\N{NO-BREAK SPACE}"),
        LABELS.replace("70\t71", "1:10\t0:01:11"),
        LABELS.replace("feedback", '"feedback').replace("2\n", '2"\n'),
    ],
)
def test_labels_as_people_save_them(saved):
    assert read(saved).events == LISTED


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("1 2 feedback 1060.0 Hz", (1060, 0, math.inf)),  # Audacity dropped the range
        ("1 2 feedback 1060.0 Hz\n\\ 2000 3000", (0, 2000, 3000)),  # the range was redrawn
        ("1 2 squeal 3, 2.4-2.6 kHz", (0, 2400, 2600)),
        ("1 2 2400 Hz or so\n\\ 2000 3000", (0, 2400 / 1.1, 2400 * 1.1)),
        ("1 2 1060 Hz\n\\ -1 -1", (1060, 0, math.inf)),
        ("1 2\n\\ 1060 1060", (1060, 0, math.inf)),
        ("1 2\n\\ -1 500", (0, 0, 500)),
        ("1 2\n\\ 500 -1", (0, 500, math.inf)),
    ],
)
def test_where_a_label_says_to_look(text, wanted):
    (event,) = read(text).events
    assert (event.frequency_hz, event.low_hz, event.high_hz) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LABELS + "\nsoon\t3", "line 5: 'soon' is not a number"),
        ("1 234,5\t1 240", "line 1: .*thousands separator"),
        ("1\t2\tat 2 740 Hz", "line 1: .*thousands separator"),
        ("1\t2\tat 2.740 Hz", "line 1: 2.74 Hz is below hearing"),
        ("3\t2", "line 1: .*ends before"),
        ("3\t3\there", "line 1: .*point"),
        ("1\tnan", "line 1: 'nan' is not a number"),
        ("1,250\t2000", "line 1: .*1250 or 1.250"),
        ("1\t2\n\\\t5\t6\n\\\t7\t8", "line 3: .*no label"),
        ("1\t2\n\\\t500", "line 2: .*low and a high"),
        ("1\t2\n\\\t500\t400", "line 2: .*below its start"),
        ("1\t2\tchannel 0", "line 1: .*count from 1"),
        ('{"version": 1,\n"files": [,]}', "line 2: not valid JSON"),
        ("[" * 100_000, "is not what --json prints"),
        ('{"version": 3, "files": []}', "has version 3"),
        (document({"start_s": 1}), r"files\[0\]\.events\[0\]: end_s"),
        (document({"start_s": 1, "end_s": 2, "frequency": 5}), ".*unknown key 'frequency'"),
        (document({"start_s": 1, "end_s": 2, "channels": "left"}), ".*channels must be"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_list_is_refused_with_the_place(text, message):
    with pytest.raises(HowlkillError, match=f"^list: {message}"):
        read(text)


def test_a_failed_detection_is_not_taken_for_a_clean_one():
    with pytest.raises(HowlkillError, match="no findings"):
        read(document(status="failed"))


NUMBERS = st.sampled_from(["0", "1", "2.5", "3,5", "-1", "1:10", "900", "1e999", "", "x"])
TEXTS = st.lists(st.sampled_from([*"019.,- ", "Hz", "kHz", "channel ", "track ", "suspect"]), max_size=6).map("".join)
LINES = st.tuples(NUMBERS | st.just("\\"), NUMBERS, NUMBERS | TEXTS).map("\t".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(LINES, min_size=1, max_size=3).map("\n".join))
def test_any_text_gives_valid_events_or_names_a_line(text):
    try:
        findings = parse_labels(text)
    except HowlkillError as error:
        assert str(error).startswith("line ")
    else:
        assert all(0 <= event.start_s < event.end_s and 0 <= event.low_hz <= event.high_hz for event in findings.events)


@settings(derandomize=True, deadline=None)
@given(st.floats(0, 1e6))
def test_a_printed_time_can_be_typed_back(seconds):
    assert parse_time(format_time(seconds)) == pytest.approx(seconds, abs=0.00501)


def test_times_and_spans():
    assert parse_span("1:20-1:01:45.5") == (80, 3705.5)
    assert parse_time("90:00") == 5400
    for text in ["1:75", "1:75:00", "-3", "", "nan", "1:2:3:4"]:
        with pytest.raises(HowlkillError, match="not a time"):
            parse_time(text)


def test_labels_carry_the_kind(tmp_path):
    events = (
        Event(1, 2, 900, 890, 910),
        Event(2, 3, 2400, 2000, 3000, is_band=True),
        Event(3, 40, 928, 0, 8000, kind="ringing"),
        Event(4, 9, 1500, 600, 4000, (1,), kind="echo", is_band=True),
    )
    write_labels(tmp_path / "kinds.txt", Findings(events), overwrite=False)
    assert parse_labels((tmp_path / "kinds.txt").read_text()).events == events
    assert parse_labels("1\t2\tthe band plays, with an echo at 900 Hz").events[0].is_tone


def test_a_range_is_checked_against_the_frequency():
    (event,) = parse_labels("1\t2\t2400 Hz\n\\\t1000\t5000").events
    assert 2100 < event.low_hz < 2400 < event.high_hz < 2700
    with pytest.raises(HowlkillError, match=r"line 2: the label says 2400 Hz, but its range is 500 to 700 Hz"):
        parse_labels("1\t2\t2400 Hz\n\\\t500\t700")
    with pytest.raises(HowlkillError, match="frequency_hz must be 0, or from low_hz to high_hz"):
        check_event(Event(1, 2, 2400, 500, 700))


@pytest.mark.parametrize(("text", "hz"), [("1506", 1506), ("1.5k", 1500), ("2,7 K", 2700), ("3", 0), ("20260101", 0)])
def test_a_label_that_is_only_a_number(text, hz):
    assert read(f"1\t2\t{text}").events[0].frequency_hz == hz


def test_a_point_label_among_others_is_passed_over(run, level_db):
    Path("list").write_text("1\t1\tapplause at 2 Hz\n\\\t500\t400\n5.2\t9.1\t2740 Hz\n")
    assert "point label in line 1" in run("dehowl", "howl.wav", "out.wav", "--events", "list").err
    assert level_db("out.wav") < level_db("howl.wav") - 15


@pytest.mark.parametrize(
    ("text", "stream", "channels"),
    [
        ("squeal in track 3 of the set", 0, ()),
        ("from channel 12 on the desk", 0, ()),
        ("squeal on channel 2", 0, (1,)),
        ("song track 7, track 2", 1, ()),
        ("2740 Hz channel 4", 0, (3,)),  # on its own it is a direction, and will be refused
    ],
)
def test_a_remark_names_only_tracks_and_channels_that_exist(text, stream, channels):
    (event,) = parse_labels(f"1\t2\t{text}", channels=[2, 2]).events
    assert (event.stream, event.channels) == (stream, channels)


def test_labels_from_a_mono_copy_repair_both_channels(run, speech):
    howling, clean, rate = speech
    sf.write("stereo.wav", np.stack([howling, howling / 2], axis=1), rate)
    run("detect", "howl.wav", "--labels", "list")
    assert "1+2" in run("dehowl", "stereo.wav", "out.wav", "--events", "list").out
    assert np.std(2 * sf.read("out.wav")[0][:, 1] - clean) < 0.2 * np.std(howling - clean)
    Path("list").write_text("5.2\t9.1\t2740 Hz, channel 1\n")
    assert "channels" in run("dehowl", "stereo.wav", "half.wav", "--events", "list").out


@pytest.mark.parametrize(
    "wrong",
    [{"removed_db": "x"}, {"clipped": [1]}, {"end_s": math.inf}, {"end_s": 10**400}, {"kind": {}}, {"stream": 1.5}],
)
def test_a_wrong_value_in_json_gets_one_line(run, wrong):
    Path("list").write_text(document(suspects=[{"start_s": 0, "end_s": 2, **wrong}]))
    (line,) = run("dehowl", "clean.wav", "out.wav", "--events", "list", code=1).err.splitlines()
    assert f"suspects[0]: {next(iter(wrong))} must be" in line


@pytest.mark.parametrize("name", ["findings-1.json", "labels-1.txt"])
def test_a_stored_list_from_a_mono_copy_repairs_each_channel_that_howls(run, speech, name):
    howling, clean, rate = speech
    sf.write("stereo.wav", np.stack([howling, howling / 2, clean], axis=1), rate)
    done = run("dehowl", "stereo.wav", "out.wav", "--events", Path(__file__).parent / "stored" / name)
    before, after = sf.read("stereo.wav")[0], sf.read("out.wav")[0]
    assert "mono copy" in done.err and np.std(2 * after[:, 1] - clean) < 0.2 * np.std(howling - clean)
    assert np.array_equal(before[:, 2], after[:, 2])


def test_json_that_names_the_recording_keeps_to_its_channels():
    Path("list").write_text(document({"start_s": 1, "end_s": 2, "channels": [0]}))
    listed = EventList(Path("list"))
    assert listed.for_recording("howl.wav", alone=True).for_tracks([2]).events[0].channels == (0,)
    assert listed.for_recording("other.wav", alone=True).for_tracks([2]).events[0].channels == ()


def test_suspects_in_a_list_get_no_advice_that_a_list_would_refuse(run):
    Path("list").write_text("1\t2\tsuspect 500 Hz\n")
    out = run("dehowl", "clean.wav", "out.wav", "--events", "list").out
    assert "1 suspect" in out and "--sensitivity" not in out


def test_a_long_list_that_leads_nowhere_gets_few_notes():
    listed = Settings(events=tuple(Event(at, at + 1, 0, 0, math.inf) for at in range(1000)))
    notes = list(unanswered_directions(listed, [], 1000))
    assert len(notes) == 11 and "990 more" in notes[-1]
