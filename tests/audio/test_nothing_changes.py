"""An output differs from its input only by the repair, or the user is told, or it is refused with advice that works."""

import hashlib
import os
import re
import struct
from fractions import Fraction

import av
import mutagen
import numpy as np
import pytest
import soundfile
from audio_files import (
    audio_packets,
    chunk,
    decode,
    howl,
    packets_of,
    pcm16,
    programme,
    read,
    repair,
    snr_db,
    wav_bytes,
    write_lossy,
    write_video,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st
from mutagen import apev2, id3, mp4, ogg

from howlkill.audio.codecs import encoding, remux, speakers
from howlkill.audio.recording import open_recording
from howlkill.audio.writing import write_audio
from howlkill.errors import HowlkillError

RATE = 48_000
LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
SOURCES = {  # the encoder, and the most channels
    "a.wav": (None, 8),
    "a.flac": (None, 8),
    "a.ogg": (None, 8),
    "a.opus": ("libopus", 8),
    "a.webm": ("libopus", 8),
    "a.m4a": ("aac", 8),
    "alac.m4a": ("alac", 3),
    "a.mp3": ("libmp3lame", 2),
    "a.ac3": ("ac3", 6),
    "a.mka": ("eac3", 6),
    "a.mov": ("pcm_s24le", 8),
}
EXTENSIONS = ("", ".wav", ".flac", ".caf", ".mp3", ".ogg", ".opus", ".m4a", ".mov", ".mka", ".webm")


def voices(frames, channels):
    """Two tones in each channel that no other has. Both are above what a subwoofer gets."""
    hz = 400 + 170 * np.arange(channels)
    phase = 2 * np.pi * np.arange(frames)[:, None] * hz / RATE
    return 0.15 * (np.sin(phase) + np.sin(2.7 * phase)) * np.hanning(frames)[:, None]


def repair_as_advised(source, output):
    """The output and the notes. After a refusal, that is the output in the format that it names."""
    try:
        return output, repair(source, output)
    except HowlkillError as error:
        assert not output.exists()
        output = output.with_suffix(re.search(r"; use (\.\w+)", str(error))[1])
        return output, repair(source, output)


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(st.sampled_from(list(SOURCES)), st.sampled_from(EXTENSIONS), st.integers(1, 8), st.integers(9000, 12_000))
@example("a.opus", "", 3, 9000)
@example("a.opus", "", 5, 9000)
@example("a.opus", "", 7, 9000)
@example("a.wav", ".m4a", 3, 9000)
@example("a.wav", ".m4a", 6, 9000)
@example("a.wav", ".ogg", 6, 9000)
@example("a.wav", ".opus", 8, 9000)
def test_every_channel_keeps_its_sound_place_and_length(tmp_path_factory, name, extension, channels, frames):
    folder, (encoder, most) = tmp_path_factory.mktemp("case"), SOURCES[name]
    channels = min(channels, most)
    samples = voices(frames, channels) + howl(frames, channels)
    if encoder is None:
        soundfile.write(folder / name, samples, RATE)
    else:
        write_lossy(folder / name, encoder, samples, layout=LAYOUTS[channels - 1])
    before = read(folder / name)[0]
    output, _ = repair_as_advised(folder / name, folder / f"out{extension}")
    after, notes = read(output)
    assert notes == [] and after.shape[1] == channels
    padded = output.suffix in (".mka", ".webm") or name in ("a.mka", "a.webm")  # Matroska ends on a whole packet
    assert 0 <= len(after) - len(before) <= (1536 if padded else 0)
    expected = before - howl(*before.shape)
    heard = np.abs(np.fft.rfft(before, axis=0))[len(before) // 160 :].max(axis=0) > 50  # the input's LFE is empty
    assert snr_db(expected[:, heard], after[: len(before), heard]) > 15


def test_aac_that_would_lose_a_channel_becomes_pcm_where_it_can(tmp_path, monkeypatch):
    source = write_lossy(tmp_path / "in.mov", "aac", voices(9000, 6), layout="hexagonal")
    monkeypatch.setitem(speakers._LAYOUTS, "aac", ("5.1",))  # as for a layout that the encoder lacks
    assert "became pcm" in repair(source, tmp_path / "out.mov")[0]
    assert snr_db(read(source)[0] - howl(9000, 6), read(tmp_path / "out.mov")[0]) > 60


def test_real_surround_may_become_aac_and_ambisonic_opus_stays_so(tmp_path):
    samples = voices(9000, 6)
    samples[:, 3] = 0.3 * np.sin(np.arange(9000) / 150) * np.hanning(9000)
    write_lossy(tmp_path / "a.mov", "pcm_s24le", samples, layout="5.1")
    assert repair(tmp_path / "a.mov", tmp_path / "a.m4a", streams=[]) == []
    assert snr_db(samples, read(tmp_path / "a.m4a")[0]) > 15

    write_audio(tmp_path / "b.opus", voices(9000, 4), RATE, overwrite=False)
    with (tmp_path / "b.opus").open("r+b") as file:
        page = ogg.OggPage(file)
        page.packets[0] = page.packets[0][:18] + b"\2" + page.packets[0][19:]
        file.seek(0)
        file.write(page.write())
    repair(tmp_path / "b.opus", tmp_path / "out.opus")
    assert (tmp_path / "out.opus").read_bytes()[28:][:25] == page.packets[0]


@pytest.mark.parametrize(("codec", "layout"), [("ac3", "stereo"), ("ac3", "5.1"), ("eac3", "stereo")])
def test_dolby_keeps_its_dialogue_level(tmp_path, codec, layout):
    def write(path, dialnorm):
        with av.open(str(path), "w") as file:
            stream = file.add_stream(codec, RATE, options={"dialnorm": dialnorm})
            stream.codec_context.layout = layout
            file.mux(audio_packets(stream, voices(9000, stream.codec_context.channels)))
        return path

    def as_played(path):
        with av.open(str(path)) as file:
            file.streams.audio[0].codec_context.options = {"target_level": "-31"}
            return np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])[:2900]

    source = write(tmp_path / f"in.{codec}", "-20")
    assert repair(source, tmp_path / "out") == []
    assert np.std(as_played(tmp_path / "out")) == pytest.approx(np.std(as_played(source)), rel=0.05)
    assert np.std(as_played(source)) < 0.3 * np.std(as_played(write(tmp_path / f"loud.{codec}", "-31")))
    assert "dialnorm -20" in repair(source, tmp_path / "out.wav")[0]


def test_priming_that_an_itunes_tag_states_shifts_nothing(tmp_path):
    samples, frames = np.pad(voices(20_000, 2), [(1088, 416), (0, 0)]), 20_000
    options = {"use_editlist": "0", "avoid_negative_ts": "make_zero"}
    tagged = mp4.MP4(write_lossy(tmp_path / "in.m4a", "aac", samples, options=options))
    tagged["----:com.apple.iTunes:iTunSMPB"] = [f" 00000000 00000840 000001A0 {frames:016X}".encode()]
    tagged.save()
    assert repair(tmp_path / "in.m4a", tmp_path / "out.m4a") == []
    after = read(tmp_path / "out.m4a")[0]
    assert len(after) == frames and snr_db(voices(frames, 2) - howl(frames, 2), after) > 20


@pytest.mark.parametrize("subtype", ["OPUS", "VORBIS"])
def test_chained_ogg_is_whole(tmp_path, subtype):
    for part in "ab":
        soundfile.write(tmp_path / f"{part}.ogg", programme(110_000), RATE, subtype)
    (tmp_path / "in.ogg").write_bytes((tmp_path / "a.ogg").read_bytes() + (tmp_path / "b.ogg").read_bytes())
    assert not [note for note in repair(tmp_path / "in.ogg", tmp_path / "out.ogg") if "chained" not in note]
    expected = np.tile(read(tmp_path / "a.ogg")[0], (2, 1)) - howl(220_000, 2)
    assert snr_db(expected, read(tmp_path / "out.ogg")[0]) > 15


def test_ogg_that_only_libsndfile_reads_is_repaired(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "in.ogg", voices(9000, 3), RATE)
    before = read(tmp_path / "in.ogg")[0]

    def refuse(path):
        raise av.InvalidDataError(1, "Header processing failed")

    with monkeypatch.context() as patch:
        patch.setattr("howlkill.audio.codecs.decoding.open_input", refuse)
        assert repair(tmp_path / "in.ogg", tmp_path / "out.ogg") == []
    assert snr_db(before - howl(9000, 3), read(tmp_path / "out.ogg")[0]) > 15


@pytest.mark.parametrize("channels", [1, 2])
def test_ima4_keeps_its_header(tmp_path, channels):
    source = write_lossy(tmp_path / "in.aifc", "adpcm_ima_qt", voices(9600, channels))
    assert repair(source, tmp_path / "out.aifc") == []
    assert (tmp_path / "out.aifc").read_bytes()[:1000] == source.read_bytes()[:1000]
    assert snr_db(read(source)[0] - howl(9600, channels), decode(tmp_path / "out.aifc")[0]) > 20


def test_long_mp3_is_finished_at_the_highest_bit_rate(tmp_path):
    write_audio(tmp_path / "a.mp3", programme(100_000), RATE, overwrite=False)
    repair(tmp_path / "a.mp3", tmp_path / "b.mp3")
    assert mutagen.File(tmp_path / "b.mp3").info.bitrate > 300_000
    assert snr_db(programme(100_000) - howl(100_000, 2), read(tmp_path / "b.mp3")[0]) > 20


def test_a_wavs_measures_are_brought_up_to_date_or_dropped(tmp_path):
    data = pcm16(programme(3000, 1) / 8 + howl(3000, 1))
    bext = bytes(346) + b"\2\0" + bytes(64) + struct.pack("<5h", -2300, 500, -100, -2000, -2100) + bytes(180)
    before = chunk(b"bext", bext) + chunk(b"PEAK", struct.pack("<IIfI", 1, 0, 0.2, 1500)) + chunk(b"levl", bytes(120))
    source = tmp_path / "in.wav"
    source.write_bytes(wav_bytes(data, channels=1, before=before, after=chunk(b"MD5 ", hashlib.md5(data).digest())))
    assert repair(source, tmp_path / "same.wav", streams=[]) == []
    (note,) = repair(source, tmp_path / "out.wav")
    assert all(name in note for name in ("MD5", "levl", "loudness"))
    written, magnitudes = (tmp_path / "out.wav").read_bytes(), np.abs(read(tmp_path / "out.wav")[0])
    assert b"MD5 " not in written and b"levl" not in written and b"\xff\x7f" * 5 in written
    assert struct.unpack_from("<fI", written, written.index(b"PEAK") + 16) == (magnitudes.max(), magnitudes.argmax())
    assert "the bext chunk" in repair(source, tmp_path / "out.flac")[0]


@pytest.mark.parametrize("name", ["a.flac", "a.opus", "a.m4a", "a.mp3", "ape.mp3", "a.wav", "a.mkv"])
def test_replaygain_is_dropped_with_a_note(tmp_path, name):
    source, key, value = tmp_path / name, "REPLAYGAIN_TRACK_GAIN", "-5.05 dB"
    if name == "a.mkv":
        write_video(source, [("flac", RATE)], prepare=lambda file: file.metadata.update({key: value}))
    else:
        write_audio(source, programme(9000), RATE, overwrite=False)
        tagged = apev2.APEv2() if name == "ape.mp3" else mutagen.File(source)
        if name in ("a.mp3", "a.wav"):
            tagged["TXXX"] = id3.TXXX(desc=key, text=value)
        elif name == "a.m4a":
            tagged[f"----:com.apple.iTunes:{key}"] = [value.encode()]
        else:
            tagged[key] = value
        tagged.save(source)
    (note,) = repair(source, tmp_path / "out")
    assert key.lower() in note.lower() and key.lower().encode() not in (tmp_path / "out").read_bytes().lower()
    assert read(tmp_path / "out")[0].shape == read(source)[0].shape


def remuxed(source, path, prepare_picture):
    """A copy whose container can say something else than the picture's packets do."""
    with av.open(str(source)) as old, av.open(str(path), "w") as file:
        streams = [file.add_stream_from_template(stream, opaque=True) for stream in old.streams]
        prepare_picture(streams[0])
        for packet in (packet for packet in old.demux() if packet.size):
            packet.stream = streams[packet.stream_index]
            file.mux(packet)
    return path


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4"])
def test_the_picture_keeps_its_shape(tmp_path, name):
    def shape(picture, aspect):
        picture.codec_context.sample_aspect_ratio = Fraction(aspect)

    square = write_video(
        tmp_path / "a.mkv", [("aac", RATE)], video="libx264", prepare=lambda it: shape(it.streams[0], 1)
    )
    source = remuxed(square, tmp_path / "in.mkv", lambda it: shape(it, "16/11"))
    repair(source, tmp_path / name)
    with av.open(str(tmp_path / name)) as file:
        assert file.streams.video[0].display_aspect_ratio == Fraction(16, 11)


@pytest.mark.parametrize("fault", ["aspect ratio", "out of sync", "of sound last"])
def test_an_output_that_came_out_wrong_is_not_published(tmp_path, monkeypatch, fault):
    source = write_video(tmp_path / "in.mp4", [("aac", RATE)], video="libx264")
    add_copy, placed = remux.add_copy, encoding.Encoded.placed

    def squashed(output, old, target):
        new = add_copy(output, old, target)
        new.codec_context.sample_aspect_ratio = Fraction(1, 2)
        return new

    def late(track, timeline):
        for packet in placed(track, timeline):
            packet.pts = packet.dts = packet.pts + RATE // 2
            yield packet

    if fault == "aspect ratio":
        monkeypatch.setattr(remux, "add_copy", squashed)
    elif fault == "out of sync":
        monkeypatch.setattr(encoding.Encoded, "placed", late)
    else:
        monkeypatch.setattr(encoding.Encoded, "placed", lambda *given: iter(list(placed(*given))[:20]))
    with pytest.raises(HowlkillError, match=f"out.mp4: .*{fault}.*; use .mkv"):
        repair(source, tmp_path / "out.mp4")
    assert [path.name for path in tmp_path.iterdir()] == ["in.mp4"]


def test_boxes_that_are_left_out_are_named(tmp_path):
    source = write_lossy(tmp_path / "in.mp4", "aac", voices(9000, 4))
    data, ambisonics = bytearray(source.read_bytes()), struct.pack(">I4s2xI2x5I", 36, b"SA3D", 1, 4, 0, 1, 2, 3)
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"mp4a"):
        at = data.rindex(parent) - 4
        (size,) = struct.unpack_from(">I", data, at)
        struct.pack_into(">I", data, at, size + len(ambisonics))
    xmp = struct.pack(">I4s16s", 28, b"uuid", bytes.fromhex("be7acfcb97a942e89c71999491e3afac")) + b"<x/>"
    source.write_bytes(data[: at + size] + ambisonics + data[at + size :] + xmp)
    (note,) = repair(source, tmp_path / "out.mp4")
    assert "SA3D" in note and "XMP" in note


def test_a_track_that_cannot_be_decoded_does_not_stop_the_others(tmp_path):
    source = write_video(tmp_path / "in.mov", [("pcm_s16le", RATE), ("pcm_s16be", RATE)])
    source.write_bytes(source.read_bytes().replace(b"sowt", b"zzzz"))
    examined, left_out = repair(source, tmp_path / "out.mov")
    assert "stream 1 (audio) cannot be decoded" in examined and "left out" in left_out
    assert snr_db(programme(RATE), read(tmp_path / "out.mov")[0]) > 60


@pytest.mark.parametrize(
    ("name", "video", "audio", "extension", "advised"),
    [
        ("a.wmv", "wmv2", "wmav2", ".wmv", ".wmv"),
        ("a.wmv", "wmv2", "wmav2", ".mkv", ".wav"),
        ("a.mp4", "libx264", "aac", ".webm", ".mkv"),
        ("a.flv", "libx264", "adpcm_swf", ".flv", ".mkv"),
        ("a.avi", "mpeg4", "mp2", ".avi", ".avi"),
    ],
)
def test_old_formats_are_repaired_or_the_advice_works(tmp_path, name, video, audio, extension, advised):
    source = write_video(tmp_path / name, [(audio, 44_100)], video=video)
    output, _ = repair_as_advised(source, tmp_path / f"out{extension}")
    assert output.suffix == advised
    assert abs(len(read(output)[0]) - len(read(source)[0])) < 0.1 * RATE
    if advised != ".wav":
        assert len(packets_of(output, "video")) == 10


def test_a_cut_off_avi_with_h264_from_an_mp4_is_repaired(tmp_path):
    first = write_video(tmp_path / "a.mp4", [("libmp3lame", RATE)], video="libx264")
    source = remuxed(first, tmp_path / "in.avi", lambda it: setattr(it.codec_context, "codec_tag", "avc1"))
    os.truncate(source, source.stat().st_size - 4000)
    (note,) = repair(source, tmp_path / "out.avi")
    assert "cut off" in note and len(read(tmp_path / "out.avi")[0]) == len(read(source)[0])


@pytest.mark.parametrize("name", ["out.wav", "out.flac", "out.m4a"])
def test_a_late_start_and_a_gap_become_silence_where_there_are_no_timestamps(tmp_path, name):
    source = write_video(tmp_path / "in.mov", [("pcm_s16le", RATE)], start_s=0.25)
    gapped = write_video(tmp_path / "in.mkv", [("pcm_s16le", RATE)], gap_s=0.5)
    for path, at, length in [(source, 0, RATE // 4), (gapped, 23 * 1024, RATE // 2)]:
        notes = repair(path, tmp_path / name, overwrite=True, removed_output=tmp_path / "removed.wav")
        assert f"{length / RATE:.2f} s of silence" in notes[0]
        after = read(tmp_path / name)[0]
        assert abs(len(after) - RATE - length) <= 48 and len(read(tmp_path / "removed.wav")[0]) == len(after)
        assert (
            snr_db(programme(RATE)[at:], after[at - RATE :]) > 20
            and np.abs(after[at:][2048 : length - 2048]).max() < 1e-3
        )
        with open_recording(path) as recording:
            assert recording.tracks[0].clock.player_s(0.9) == pytest.approx(0.9 + length / RATE, abs=0.001)


def test_loudness_in_xml_is_dropped_and_the_rest_of_it_stays(tmp_path):
    loudness = "<LOUDNESS><LOUDNESS_VALUE>-23</LOUDNESS_VALUE></LOUDNESS>"
    peak = "<BEXT><BWF_MAX_TRUE_PEAK_LEVEL>-1</BWF_MAX_TRUE_PEAK_LEVEL></BEXT>"
    ixml = chunk(b"iXML", f"<BWFXML>{loudness}<TAKE>3</TAKE>{peak}</BWFXML>".encode())
    (tmp_path / "in.wav").write_bytes(wav_bytes(pcm16(programme(3000)), after=ixml))
    (note,) = repair(tmp_path / "in.wav", tmp_path / "out.wav")
    kept = (tmp_path / "out.wav").read_bytes()[-len(ixml) :][8:].strip(b"\0")
    assert "iXML" in note and kept.replace(b" ", b"") == b"<BWFXML><TAKE>3</TAKE><BEXT></BEXT></BWFXML>"


def test_the_reel_stays_with_the_timecode(tmp_path):
    tags = {"timecode": "10:00:00:0", "reel_name": "A001"}
    source = write_video(tmp_path / "in.mov", [("aac", RATE)], prepare=lambda it: it.streams[0].metadata.update(tags))
    assert repair(source, tmp_path / "out.mov") == []
    with av.open(str(tmp_path / "out.mov")) as file:
        assert file.streams.data[0].metadata.items() >= tags.items()
    assert "reel_name" in repair(source, tmp_path / "out.wav")[0]


def test_dolby_keeps_its_purpose(tmp_path):
    with av.open(str(tmp_path / "in.ac3"), "w") as file:
        stream = file.add_stream("ac3", RATE, options={"audio_service_type": "vi"})
        stream.codec_context.layout = "stereo"
        file.mux(audio_packets(stream, voices(9000, 2)))
    repair(tmp_path / "in.ac3", tmp_path / "out.ac3")
    assert (tmp_path / "out.ac3").read_bytes()[5] & 7 == 2


def test_long_priming_in_matroska_is_not_taken_for_a_cut(tmp_path):
    repair(write_lossy(tmp_path / "in.mp3", "libmp3lame", programme(20_007, 1), 8000), tmp_path / "out.mkv")
    assert read(tmp_path / "out.mkv")[1] == []


@pytest.mark.parametrize(("lacking_bytes", "blocks"), [(0, 11), (30, 10)])
def test_gsm_gains_no_block(tmp_path, lacking_bytes, blocks):
    soundfile.write(source := tmp_path / "in.wav", programme(11 * 320, 1), 8000, "GSM610")
    os.truncate(source, source.stat().st_size - lacking_bytes)
    repair(source, tmp_path / "out.wav")
    assert len(decode(tmp_path / "out.wav")[0]) == blocks * 320


@pytest.mark.parametrize(
    ("name", "codec", "renamed"),
    [("a.voc", "pcm_s16le", "b.voc"), ("a.wav", "g722", "b.wav"), ("a.caf", "adpcm_ima_qt", "b.wav")],
)
def test_rare_and_misnamed_formats_keep_their_sound(tmp_path, name, codec, renamed):
    source = write_lossy(tmp_path / name, codec, programme(9600, 1), 16_000).rename(tmp_path / renamed)
    output, _ = repair_as_advised(source, tmp_path / f"out{source.suffix}")
    assert snr_db(decode(source)[0] - howl(9600, 1), decode(output)[0]) > 50
