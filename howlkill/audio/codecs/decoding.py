"""Decoding lossy audio and the sound of videos: once and front to back, because seeking in them is inexact."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from howlkill.audio.codecs.endings import cut_off_notes
from howlkill.audio.codecs.ffmpeg import open_input, pictures_of
from howlkill.audio.codecs.streams import MAX_LOST_S, Stream, StreamDecoder
from howlkill.audio.pcm.chunks import Bytes
from howlkill.audio.track import Spool
from howlkill.errors import HowlkillError

_BROADCAST_CONTAINERS = ("mpegts", "mpeg", "vob")  # their timestamps may start afresh at any point
_MAX_BROADCAST_GAP_S = 10
_UNREADABLE = "is not an audio or video file, or is too damaged to read"


class Unreadable(HowlkillError):
    """FFmpeg makes nothing of the file."""


@dataclass(frozen=True)
class Decoded:
    container: str
    tracks: list[Spool]
    streams: list[Stream]
    notes: list[str]


def decode(files: ExitStack, path: Path, data: Bytes, name: str) -> Decoded:
    try:
        with open_input(path) as file:
            if not file.streams.audio:
                raise HowlkillError("has no audio", path=name)
            container = _container(file, data)
            known = [stream for stream in file.streams.audio if stream.codec_context]
            decoders = {stream.index: StreamDecoder(files, stream, container, name) for stream in known}
            reached_s, notes = 0.0, []
            try:
                for packet in file.demux():
                    if packet.pts is not None and packet.time_base:
                        reached_s = max(reached_s, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
                    if (stream := packet.stream) and stream.index in decoders:
                        decoders[stream.index].feed(packet)
            except av.InvalidDataError, av.EOFError:
                notes.append(f"the file is damaged: nothing after {reached_s:.2f} s can be read")
            decoders = {index: decoder for index, decoder in decoders.items() if decoder.succeeded}
            if not decoders:
                raise (
                    Unreadable(_UNREADABLE, path=name)
                    if known
                    else HowlkillError("its audio is in an unknown format", path=name)
                )
            tracks, streams = zip(*(decoder.finish() for decoder in decoders.values()), strict=True)
            _set_clocks(file, container, tracks, streams)
            notes = notes or cut_off_notes(file, data, container, reached_s)
            for decoder in decoders.values():
                notes += decoder.notes(end_is_explained=bool(notes))
            notes += [
                f"stream {stream.index} (audio) cannot be decoded, and was not examined"
                for stream in file.streams.audio
                if stream.index not in decoders
            ]
            return Decoded(container, list(tracks), list(streams), notes)
    except av.FFmpegError as error:
        raise Unreadable(_UNREADABLE, path=name) from error


def _set_clocks(file: InputContainer, container: str, tracks: Sequence[Spool], streams: Sequence[Stream]) -> None:
    """A player's time starts with the first sound or picture."""
    starts_s = [
        stream.timeline.time_s(Fraction(0)) for track, stream in zip(tracks, streams, strict=True) if track.frames
    ]
    starts_s += [old.start_time * float(old.time_base) for old in pictures_of(file) if old.start_time is not None]
    stated_s = file.duration / av.time_base if file.duration else MAX_LOST_S
    max_gap_s = _MAX_BROADCAST_GAP_S if container in _BROADCAST_CONTAINERS else stated_s
    for track, stream in zip(tracks, streams, strict=True):
        track.clock = stream.timeline.clock(min(starts_s, default=0), max_gap_s)


def _container(file: InputContainer, data: Bytes) -> str:
    """The muxer that writes files like this one."""
    demuxer = file.format.name.partition(",")[0]
    if demuxer == "mov":
        return "mov" if file.metadata.get("major_brand", "qt").startswith("qt") else "mp4"
    if demuxer == "matroska":
        return "webm" if b"webm" in data.at(0, 48) else "matroska"
    if demuxer == "mp3" and file.streams.audio[0].codec_context.codec.canonical_name != "mp3":
        return "mp2"
    if demuxer == "mpeg" and data.at(4, 1) >= b"\x40":  # an MPEG-2 pack header
        return "vob"
    return "adts" if demuxer == "aac" else demuxer
