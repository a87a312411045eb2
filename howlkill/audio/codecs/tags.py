"""Carrying tags and cover art over to a file that was encoded afresh."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy import mutagen
lazy from av.container import InputContainer
lazy from mutagen import flac, mp4, oggflac, oggopus, oggvorbis

from howlkill.audio.codecs import sndfile
from howlkill.audio.pcm.chunks import Bytes
from howlkill.audio.recording import FfmpegRecording, Recording
from howlkill.audio.stale import drop_from_tags, without_stale_ape, without_stale_id3
lazy from howlkill.audio.codecs.ffmpeg import open_input

_ID3V1_BYTES, _APE_FOOTER_BYTES = 128, 32

OUTER_TAGS = ("mp3", "mp2", "adts", "ac3", "eac3", "flac")
"""The containers whose tags may stand before and after the stream."""


def basic(recording: Recording) -> dict[str, str]:
    """The tags that any format can take, such as title and artist, by FFmpeg's names."""
    if not isinstance(recording, FfmpegRecording):
        return sndfile.read_tags(recording.file)

    with open_input(recording.file) as file:
        found = {key.lower(): value for key, value in of_media(file).items()}
    return {key: found[key].encode(errors="replace").decode() for key in sndfile.TAG_NAMES if key in found}


def of_media(file: InputContainer) -> dict[str, str]:
    """A file's tags, which Ogg keeps in its stream."""
    found = {**file.metadata, **(file.streams.audio[0].metadata if file.format.name == "ogg" else {})}
    return {key: value for key, value in found.items() if key != "iTunSMPB"}


def has_itunes_tags(path: Path) -> bool:
    source = _load(path, "mp4")
    return source is not None and any(key.isprintable() and key != "©too" for key in source.tags or ())


def carry(recording: Recording, output: Path, container: str, *, changed: bool) -> list[str]:
    """Copy every tag and picture, if the output keeps its tags in the same way as the input.

    If the samples have `changed`, the tags that measured them are left out, and their names are returned.
    """
    family = "ogg" if container == "opus" else container
    dropped: list[str] = []
    if family != recording.container:
        return dropped
    if family in ("flac", "ogg") or (family in ("mp4", "mov") and has_itunes_tags(recording.file)):
        dropped += _carry_inner_tags(recording.file, output, family, changed=changed)
    if family in OUTER_TAGS:
        dropped += _carry_outer_tags(recording.file, output, changed=changed)
    return dropped


def _load(path: Path, container: str) -> Any:
    with suppress(mutagen.MutagenError), path.open("rb") as file:
        if container == "ogg":
            return mutagen.File(file, [oggvorbis.OggVorbis, oggopus.OggOpus, oggflac.OggFLAC])
        return flac.FLAC(file) if container == "flac" else mp4.MP4(file)
    return None


def _carry_inner_tags(source_path: Path, output_path: Path, container: str, *, changed: bool) -> list[str]:
    source, output = _load(source_path, container), _load(output_path, container)
    if source is None or output is None:
        return []
    dropped = drop_from_tags(source.tags) if changed and source.tags else []
    if container == "flac":
        stale = (flac.StreamInfo, flac.SeekTable, flac.Padding)
        output.metadata_blocks[1:] = [block for block in source.metadata_blocks if not isinstance(block, stale)]
    elif container == "ogg":
        output.tags[:] = source.tags
    else:
        output.tags = source.tags
        output.tags.pop("----:com.apple.iTunes:iTunSMPB", None)  # the old priming
    try:
        with output_path.open("r+b") as file:
            output.save(file)
    except mutagen.MutagenError as error:
        raise error.__context__ if isinstance(error.__context__, OSError) else OSError(str(error)) from None
    return dropped


def _carry_outer_tags(source_path: Path, output_path: Path, *, changed: bool) -> list[str]:
    """ID3v2 stands before the audio, and APEv2 and ID3v1 after it, so their bytes can be copied."""
    with source_path.open("rb") as file:
        data = Bytes(file)
        end = id3v1_at = data.size - _ID3V1_BYTES * (data.at(data.size - _ID3V1_BYTES, 3) == b"TAG")
        if data.at(end - _APE_FOOTER_BYTES, 8) == b"APETAGEX":
            size, _, flags = data.unpack(end - _APE_FOOTER_BYTES + 12, "<III")
            end -= size + _APE_FOOTER_BYTES * (flags >> 31)  # the flag announces a header
        before, ape, id3v1 = data.id3(), data.at(end, id3v1_at - end), data.at(id3v1_at, _ID3V1_BYTES)
    dropped: list[str] = []
    if changed:
        before, ape = before and without_stale_id3(before, dropped), ape and without_stale_ape(ape, dropped)
    with output_path.open("r+b") as output:
        if before:
            with tempfile.TemporaryFile() as audio:
                shutil.copyfileobj(output, audio)
                audio.seek(0)
                output.seek(0)
                output.write(before)
                shutil.copyfileobj(audio, output)
        output.seek(0, 2)
        output.write(ape + id3v1)
    return dropped
