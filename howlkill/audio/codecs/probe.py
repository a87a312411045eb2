"""What FFmpeg sees in a file's headers and first packets."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from howlkill.audio.codecs import dolby
from howlkill.audio.codecs.ffmpeg import open_input, pictures_of, timecode_tags
from howlkill.audio.codecs.speakers import speakers_of

_MOST_PACKETS = 2000  # in which to find each stream's first
_TECHNICAL_SIDE_DATA = ("cpb_properties", "palette")


def has_sound(path: Path) -> bool:
    """Whether a file holds audio that can be decoded."""
    with suppress(av.FFmpegError, OSError), open_input(path) as file:
        streams = [stream for stream in file.streams.audio if stream.codec_context]
        return bool(streams) and any(packet.decode() for packet in islice(file.demux(tuple(streams)), _MOST_PACKETS))
    return False


def layout_of(path: Path) -> str | None:
    """The speakers of the first audio track, if FFmpeg can tell."""
    with suppress(av.FFmpegError, IndexError), open_input(path) as file:
        return file.streams.audio[0].codec_context.layout.name
    return None


def first_packets(file: InputContainer) -> dict[int, av.Packet]:
    """The first packet that has a time, of each stream of sound or picture, by the stream's index."""
    streams = [*file.streams.audio, *pictures_of(file)]
    found: dict[int, av.Packet] = {}
    with suppress(av.FFmpegError):
        for packet in islice(file.demux(tuple(streams)), _MOST_PACKETS):
            if packet.size and packet.pts is not None:
                found.setdefault(packet.stream_index, packet)
            if len(found) == len(streams):
                break
    return found


def describe(path: Path, *, with_picture: bool) -> tuple[dict[str, str], list[str]]:
    """The tags of a file and of its streams, and a name for each of its other properties."""
    with suppress(av.FFmpegError), open_input(path) as file:
        pictures = pictures_of(file) if with_picture else []
        streams = (*pictures, *file.streams.audio)
        tags = {
            name: value
            for metadata in (*(stream.metadata for stream in streams), file.metadata)
            for name, value in metadata.items()
            if (name, value) != ("language", "und")
        }
        tags |= timecode_tags(file)
        parts = ["chapters"] if file.chapters() else []
        parts += ["cover art" for stream in file.streams.video if stream.disposition & Disposition.attached_pic]
        for picture in pictures:
            side_data = picture.codec_context.coded_side_data if picture.codec_context else ()
            parts += [f"the picture's {name} data" for name in side_data if name not in _TECHNICAL_SIDE_DATA]
        packets = first_packets(file)
        for stream in (stream for stream in file.streams.audio if stream.codec_context):
            parts += _sound_properties(stream.codec_context, packets.get(stream.index))
        return tags, parts
    return {}, []


def _sound_properties(codec: av.AudioCodecContext, first: av.Packet | None) -> list[str]:
    parts = []
    if codec.layout.nb_channels > 2 and (speakers := speakers_of(codec.layout.name)):
        parts.append(f"the speaker positions {'+'.join(speakers)}")
    if codec.profile and ("Atmos" in codec.profile or "DTS:X" in codec.profile):
        parts.append(f"the objects of {codec.profile}")
    if first is not None and codec.codec.canonical_name in ("ac3", "eac3"):
        dialnorm = dolby.encoder_options(bytes(first)).get("dialnorm", dolby.NEUTRAL_DIALNORM)
        if dialnorm != dolby.NEUTRAL_DIALNORM:
            parts.append(f"the dialogue level (dialnorm {dialnorm} dB)")
    return parts
