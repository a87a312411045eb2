"""Moving a stream to another file packet for packet, with all that describes it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from howlkill.audio.codecs.ffmpeg import open_input, open_output, timecode_tags
from howlkill.audio.containers import MP4_FAMILY, Target
from howlkill.audio.stale import is_stale

_STATISTICS = ("DURATION", "BPS", "NUMBER_OF_", "_STATISTICS_")  # Matroska's figures for the old packets


def add_copy(output: OutputContainer, old: Stream, target: Target) -> Stream | None:
    """Add a stream like `old`, or return None if the container cannot hold it."""
    if old.disposition & Disposition.attached_pic:
        return None
    trial = open_output(None, target.container)  # a stream cannot be taken out again once it is added
    try:
        _add_like(trial, old, target)
        trial.start_encoding()
    except ValueError, av.FFmpegError:
        return None
    finally:
        with suppress(av.FFmpegError):  # some muxers cannot end a file that has no packets
            trial.close()
    return _add_like(output, old, target)


def _add_like(output: OutputContainer, old: Stream, target: Target) -> Stream:
    new = output.add_stream_from_template(old, opaque=True)
    describe_like(new, old, replaced=False)
    if isinstance(old, av.VideoStream) and isinstance(new, av.VideoStream):
        if old.average_rate:
            new.codec_context.framerate = old.average_rate
        if old.sample_aspect_ratio:  # the container's, which overrides that in the packets
            new.codec_context.sample_aspect_ratio = old.sample_aspect_ratio
        # The tag tells how H.264 is framed in AVI, and Apple's players need HEVC tagged hvc1.
        demuxer = old.container.format.name
        if demuxer == target.container == "avi" or (target.container in MP4_FAMILY and demuxer.startswith("mov")):
            new.codec_context.codec_tag = old.codec_context.codec_tag
        for key, value in timecode_tags(old.container).items():  # from which the muxer makes a new timecode track
            new.metadata.setdefault(key, value)
    return new


def attach_picture(output: OutputContainer, path: Path, index: int) -> None:
    """Matroska keeps cover art as an attachment, which FFmpeg presents as a stream of one packet."""
    with open_input(path) as file:
        picture = file.streams[index]
        subtype = "png" if picture.name == "png" else "jpeg"
        about = {"filename": f"cover.{subtype}", "mimetype": f"image/{subtype}", **picture.metadata}
        output.add_attachment(about["filename"], about["mimetype"], bytes(next(file.demux(picture))))


def describe_like(new: Stream, old: Stream, *, replaced: bool) -> None:
    new.disposition = old.disposition
    for key, value in old.metadata.items():
        if not (replaced and (key.startswith(_STATISTICS) or is_stale(key))):
            new.metadata[key] = value


def copied_packets(source: InputContainer, copies: Mapping[int, Stream]) -> Iterator[av.Packet]:
    if not copies:
        return
    for packet in packets_until_damage(source, (source.streams[index] for index in copies)):
        packet.stream = copies[packet.stream_index]
        yield packet


def packets_until_damage(source: InputContainer, streams: Iterable[Stream]) -> Iterator[av.Packet]:
    """Damage that ends the file early ended the decoding too, and the user has been told."""
    with suppress(av.InvalidDataError, av.EOFError):
        yield from (packet for packet in source.demux(tuple(streams)) if packet.size)
