"""Comparing a file that FFmpeg wrote with what was meant to be in it, before it is published. Nothing is decoded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer

from howlkill.audio.codecs.endings import MAX_PRIMING_FRAMES
from howlkill.audio.codecs.ffmpeg import open_input, pictures_of
from howlkill.audio.codecs.probe import first_packets
from howlkill.audio.containers import Unfit

_MAX_SLIP_S = 0.045  # about a frame of the picture
_ASPECT_TOLERANCE = 0.005  # containers round to whole pixels
_STATES_LENGTH = ("mov", "ogg")  # by demuxer


@dataclass(frozen=True)
class Sound:
    """An audio track of the output, with its times on the input's timeline. None stands for what is not known."""

    channels: int
    start_s: float | None
    length_s: float | None


def start_s(packets: Mapping[int, av.Packet], stream: av.stream.Stream) -> float | None:
    """The time of the stream's entry in `first_packets`."""
    packet = packets.get(stream.index)
    return None if packet is None else (packet.pts or 0) * float(packet.time_base)


def check_streams(path: Path, sounds: Sequence[Sound], with_pictures_of: Path | None) -> None:
    """Raise `Unfit` unless the file has the `sounds` and the pictures, each of the same shape and all in sync."""
    with open_input(path) as file:
        packets = first_packets(file)
        if [stream.codec_context.channels for stream in file.streams.audio] != [sound.channels for sound in sounds]:
            raise Unfit("this format would lose audio tracks or channels")
        starts_s, tolerance_s = [], _MAX_SLIP_S
        for stream, sound in zip(file.streams.audio, sounds, strict=True):
            priming_s = MAX_PRIMING_FRAMES / stream.codec_context.rate
            tolerance_s = max(tolerance_s, _MAX_SLIP_S + priming_s)
            starts_s.append((sound.start_s, start_s(packets, stream)))
            if sound.length_s and stream.duration and file.format.name.startswith(_STATES_LENGTH):
                length_s = stream.duration * float(stream.time_base)
                if abs(length_s - sound.length_s) > _MAX_SLIP_S + 2 * priming_s:
                    raise Unfit(f"this format would make {sound.length_s:.2f} s of sound last {length_s:.2f} s")
        if with_pictures_of:
            with open_input(with_pictures_of) as source:
                _check_pictures(source, file)
                old_packets = first_packets(source)
                for old, new in zip(pictures_of(source), pictures_of(file), strict=True):
                    starts_s.append((start_s(old_packets, old), start_s(packets, new)))
    shifts_s = [new - old for old, new in starts_s if old is not None and new is not None] or [0]
    if (slip_s := max(shifts_s) - min(shifts_s)) > tolerance_s:
        raise Unfit(f"this format would put the sound {slip_s:.2f} s out of sync")


def _check_pictures(source: InputContainer, output: InputContainer) -> None:
    if len(pictures_of(source)) != len(pictures_of(output)):
        raise Unfit("this format would lose the picture")
    for old, new in zip(pictures_of(source), pictures_of(output), strict=True):
        if new.codec_context is None or new.codec_context.codec.id != old.codec_context.codec.id:
            raise Unfit(f"this format cannot hold the {old.name} video of the input")
        old_aspect, new_aspect = (float(stream.sample_aspect_ratio or 1) for stream in (old, new))
        if not math.isclose(old_aspect, new_aspect, rel_tol=_ASPECT_TOLERANCE):
            raise Unfit("this format would change the picture's aspect ratio")
        if _is_turned(old) and not _is_turned(new):
            raise Unfit("this format would lose the picture's rotation")


def _is_turned(picture: av.VideoStream) -> bool:
    """Whether its display matrix, which starts (a, b) in 16.16 fixed point, does more than scale and shift."""
    matrix = memoryview(picture.codec_context.coded_side_data.get("display_matrix", bytes(8))).cast("i")
    return matrix[0] < 0 or matrix[1] != 0
