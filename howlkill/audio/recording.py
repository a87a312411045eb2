"""Opening any file as tracks that can be read at any position."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from howlkill.audio.pcm.adpcm import AdpcmBlocks, find_blocks
from howlkill.audio.pcm.chunks import RIFF, Bytes
from howlkill.audio.pcm.headers import read_header
from howlkill.audio.pcm.recovery import Extent, compressed_wav_notes, find_extent, whole_gsm_frames
from howlkill.audio.track import Track, check_limits, temporary_path, using_temporary_folder
from howlkill.errors import HowlkillError
from howlkill.storage.outputs import StrPath, explaining_os_errors, is_standard_stream
lazy from howlkill.audio.codecs import decoding, endings, probe, sndfile
lazy from howlkill.audio.codecs.sndfile import Encoding
lazy from howlkill.audio.codecs.streams import Stream

# An alias stays lazy, where a dataclass would load the name itself.
type _Encoding = Encoding
type _Streams = Sequence[Stream]

_VOC_SLACK_BYTES = 16  # writers disagree on whether a block's size counts its header


@dataclass(frozen=True)
class Recording:
    """An open file, with a `Source` for each audio stream and `notes` for the user, such as that it is cut off.

    `file` has its bytes, even if they came through a pipe, and `id3_bytes` of them come before the container.
    Each subclass adds what it takes to write its kind of file back.
    """

    path: Path
    file: Path
    container: str
    tracks: Sequence[Track]
    notes: Sequence[str]
    id3_bytes: int


@dataclass(frozen=True)
class PcmRecording(Recording):
    """Uncompressed, and read where it lies."""

    extent: Extent


@dataclass(frozen=True)
class AdpcmRecording(Recording):
    """Made of blocks that can be replaced one by one."""

    blocks: AdpcmBlocks


@dataclass(frozen=True)
class SndfileRecording(Recording):
    """Decoded by libsndfile."""

    encoding: _Encoding


@dataclass(frozen=True)
class FfmpegRecording(Recording):
    """Decoded by FFmpeg, with one of `streams` for each track."""

    streams: _Streams


@contextmanager
def open_recording(path: StrPath, threads: int | None = 1) -> Iterator[Recording]:
    """Open a file by its content, whatever its extension. `-` is stdin. `threads` may share the decoding."""
    name = "stdin" if is_standard_stream(path) else os.fspath(path)
    with ExitStack() as files:
        with explaining_os_errors(name, "read"):
            recording = _open(files, Path(path), _seekable(files, path, name), name, threads)
        yield recording


def _seekable(files: ExitStack, path: StrPath, name: str) -> Path:
    """The file itself, or a temporary copy of a pipe."""
    pipe: BinaryIO
    if is_standard_stream(path):
        if sys.stdin is None or sys.stdin.isatty():
            raise HowlkillError("nothing is piped in", path="stdin")
        pipe = sys.stdin.buffer
    else:
        mode = Path(path).stat().st_mode
        if stat.S_ISREG(mode):
            return Path(path)
        if not stat.S_ISFIFO(mode):
            raise HowlkillError(f"is {'a folder' if stat.S_ISDIR(mode) else 'not a regular file'}", path=name)
        pipe = files.enter_context(Path(path).open("rb"))  # noqa: SIM115
    copy = temporary_path(files, name)
    with using_temporary_folder(name), copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _open(files: ExitStack, path: Path, local: Path, name: str, threads: int | None) -> Recording:
    file = files.enter_context(local.open("rb", buffering=0))
    data = Bytes(file)
    if not data.start + data.size:
        raise HowlkillError("is empty (0 bytes), so it is not an audio file", path=name)

    if header := read_header(data):
        check_limits(name, header.rate, header.channels)
        extent = find_extent(data, header)
        offset = data.start + header.offset
        track = Track(name, file, header.format, round(header.rate), header.channels, extent.frames, offset)
        notes = [extent.note] if extent.note else []
        return PcmRecording(path, local, header.container, [track], notes, data.start, extent)

    if not _is_only_for_ffmpeg(data) and (decoded := sndfile.decode(files, local, name, threads=threads)):
        spool, encoding = decoded
        container = {"WAVEX": "wav", "RF64": "wav"}.get(encoding.format, encoding.format.lower())
        if (container, encoding.subtype) == ("wav", "GSM610"):
            spool.frames = min(spool.frames, whole_gsm_frames(data))
        notes = compressed_wav_notes(data, spool.frames / spool.rate)
        if blocks := find_blocks(data):
            return AdpcmRecording(path, local, container, [spool], notes, data.start, blocks)
        return SndfileRecording(path, local, container, [spool], notes, data.start, encoding)

    try:
        media = decoding.decode(files, local, data, name)
    except decoding.Unreadable:
        # FFmpeg is stricter about Ogg headers than the reference decoders are.
        if data.at(0, 4) != b"OggS" or not (decoded := sndfile.decode(files, local, name, ogg=True)):
            raise
        spool, encoding = decoded
        notes = endings.ogg_notes(data, spool.frames / spool.rate)
        return SndfileRecording(path, local, "ogg", [spool], notes, data.start, encoding)
    notes = compressed_wav_notes(data, media.tracks[0].frames / media.tracks[0].rate) or media.notes
    return FfmpegRecording(path, local, media.container, media.tracks, notes, data.start, media.streams)


def is_recording(path: Path) -> bool:
    """Whether a file's content is sound that can be read, at the cost of a look at its start."""
    with suppress(OSError), path.open("rb") as file:
        data = Bytes(file)
        return (
            bool(read_header(data)) or probe.has_sound(path) or (not _is_only_for_ffmpeg(data) and sndfile.opens(path))
        )
    return False


def _is_only_for_ffmpeg(data: Bytes) -> bool:
    """libsndfile prints warnings as it opens MP3, bare or in a WAV file, and plays a VOC's later headers as sound."""
    if data.at(0, 19) == b"Creative Voice File":
        block_at = int.from_bytes(data.at(20, 2), "little")
        return block_at + int.from_bytes(data.at(block_at + 1, 3), "little") + _VOC_SLACK_BYTES < data.size
    if data.at(0, 4) != b"RIFF":
        return data.at(0, 2) >= b"\xff\xe0"
    format_at, _ = RIFF.find(data, 12, {b"fmt "}).get(b"fmt ", (0, 0))
    return data.at(format_at, 2) == b"\x55\0"
