"""Files for the tests, and a repair of known shape to put into them."""

import heapq
import struct
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soundfile

from howlkill.audio.patched import Patched
from howlkill.audio.recording import open_recording
from howlkill.audio.rewriting import writing_repaired
from howlkill.audio.source import Patch

MUSIC = soundfile.read(Path(__file__).parents[2] / "sample_audio" / "music_clean.flac", start=20_000)[0]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))


def programme(frames, channels=2):
    """Music with something different in each channel, taken as it is for any rate."""
    return np.stack([MUSIC[30_000 * channel :][:frames, channel % 2] for channel in range(channels)], axis=1)


def howl(frames, channels):
    """A tone in the middle third, and silence around it."""
    tone, third = np.zeros((frames, channels), np.float32), frames // 3
    tone[third : 2 * third] = (0.2 * np.hanning(third) * np.sin(0.3 * np.arange(third)))[:, None]
    return tone


def howl_patch(track):
    third = track.frames // 3
    return Patch(third, howl(track.frames, track.channels)[third : 2 * third].T)


def write_repaired(recording, output, patches, **options):
    """Write the recording minus `patches`, of which there is a list for each track, and return the notes."""
    with ExitStack() as files, writing_repaired(recording, output, **options) as write:
        return write([Patched(track).minus(its, files) for track, its in zip(recording.tracks, patches, strict=True)])


def repair(source, output, streams=None, **options):
    """Subtract `howl` from the tracks that `streams` lists (by default, all), and return the notes."""
    with open_recording(source) as recording:
        patches = [
            [howl_patch(track)] if streams is None or index in streams else []
            for index, track in enumerate(recording.tracks)
        ]
        return [*recording.notes, *write_repaired(recording, output, patches, **{"overwrite": False, **options})]


def read(path):
    """The first track as (frames, channels), and the notes."""
    with open_recording(path) as recording:
        return recording.tracks[0].read(0, recording.tracks[0].frames).T, recording.notes


def snr_db(reference, estimate):
    """In the worst channel."""
    return np.min(10 * np.log10((reference**2).sum(axis=0) / (((reference - estimate) ** 2).sum(axis=0) + 1e-30)))


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def wav_bytes(samples, *, channels=2, rate=8000, width=2, bits=16, tag=1, extension=b"", before=b"", after=b""):
    """A WAV file around the bytes of `samples`, with more chunks `before` and `after` them."""
    fields = struct.pack("<HHIIHH", tag, channels, rate, rate * channels * width % 2**32, channels * width, bits)
    return chunk(b"RIFF", b"WAVE" + chunk(b"fmt ", fields + extension) + before + chunk(b"data", samples) + after)


def pcm16(samples):
    return np.round(samples * 32768).astype("<i2").tobytes()


def id3_block(body=bytes(300)):
    return b"ID3\x03\0\0" + bytes([0, 0, len(body) >> 7, len(body) & 0x7F]) + body


def audio_packets(stream, samples, start=0, gap=0):
    """Encode from sample time `start`, with the second half `gap` samples late."""
    packets = []
    for first in range(0, len(samples), 1024):
        block = np.ascontiguousarray(samples[first : first + 1024], np.float32)
        frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", stream.codec_context.layout.name)
        frame.rate, frame.time_base, frame.pts = (
            stream.codec_context.rate,
            Fraction(1, stream.codec_context.rate),
            start + first,
        )
        packets += stream.encode(frame)
    packets += stream.encode(None)
    if stream.name == "libmp3lame":  # FFmpeg states no more of the delay than fits in one packet
        skip = packets[0].get_sidedata("skip_samples")
        skip.update(struct.pack("<I", 1105) + bytes(6))
        packets[0].set_sidedata(skip)
    for packet in packets[len(packets) // 2 :] if gap else ():
        packet.pts = packet.dts = packet.pts + gap
    return packets


def add_audio(file, codec, rate, channels=2, layout=None):
    stream = file.add_stream(codec, rate, options={"strict": "experimental"})
    stream.codec_context.layout = layout or f"{channels}c"
    if codec in ("aac", "libmp3lame", "libopus", "wmav2"):
        stream.codec_context.bit_rate = min(48_000, 2 * rate) * channels
    return stream


def write_lossy(path, codec, samples, rate=48_000, options=None, layout=None):
    with av.open(str(path), "w", container_options=options) as file:
        file.mux(audio_packets(add_audio(file, codec, rate, samples.shape[1], layout), samples))
    return path


def write_video(path, tracks, *, video="mpeg4", start_s=0, gap_s=0, options=None, prepare=None):
    """One second of picture, and for each (codec, rate) in `tracks` a second of music with a howl."""
    with av.open(str(path), "w", container_options=options) as file:
        quiet = {"x265-params": "log-level=none:pools=none"} if video == "libx265" else {}
        picture = file.add_stream(video, 10, width=64, height=64, options=quiet)
        streams = [add_audio(file, codec, rate) for codec, rate in tracks]
        if prepare:
            prepare(file)
        file.start_encoding()
        packets = [[]]
        for index in range(10):
            frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), 20 * index, np.uint8))
            frame.pts = index
            packets[0] += picture.encode(frame)
        packets[0] += picture.encode(None)
        for stream in streams:
            samples = programme(stream.codec_context.rate) + howl(stream.codec_context.rate, 2)
            packets.append(
                audio_packets(
                    stream,
                    samples,
                    round(start_s * stream.codec_context.rate),
                    round(gap_s * stream.codec_context.rate),
                )
            )
        file.mux(list(heapq.merge(*packets, key=lambda packet: (packet.dts or 0) * packet.time_base)))
    return path


def decode(path, index=0):
    """A track as FFmpeg plays it: (frames, channels), and (frame, time in s) for each packet."""
    with av.open(str(path)) as file:
        resampler, blocks, times, count = av.AudioResampler("flt"), [], [], 0
        for frame in file.decode(audio=index):
            times.append((count, (frame.pts or 0) * frame.time_base))
            count += frame.samples
            blocks += [block.to_ndarray().reshape(block.samples, -1) for block in resampler.resample(frame)]
    return np.concatenate(blocks), times


def packets_of(path, kind, index=0):
    with av.open(str(path)) as file:
        packets = file.demux(getattr(file.streams, kind)[index])
        return [(bytes(packet), packet.pts * packet.time_base) for packet in packets if packet.size]
