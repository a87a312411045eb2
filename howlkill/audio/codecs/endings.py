"""Whether a compressed file is whole."""

lazy from av.container import InputContainer

from howlkill.audio.pcm.chunks import Bytes
from howlkill.audio.pcm.recovery import cut_off_note

MAX_PRIMING_FRAMES = 2112  # which a container may show or hide
_MAX_SHORTFALL_S = 0.1  # a whole file may end this much before its stated length
_MAX_OGG_PAGE_BYTES = 65_307
_OGG_HEADER_BYTES, _OGG_FLAGS_AT, _OGG_LAST_PAGE = 27, 5, 4
_MICROSECONDS = 1e6


def ogg_notes(data: Bytes, reached_s: float) -> list[str]:
    tail = data.at(max(data.size - _MAX_OGG_PAGE_BYTES, 0), _MAX_OGG_PAGE_BYTES)
    page = tail[tail.rfind(b"OggS\0") :]
    header, rest = page[:_OGG_HEADER_BYTES], page[_OGG_HEADER_BYTES:]
    # The header's last byte counts the sizes that follow it.
    whole = len(header) == _OGG_HEADER_BYTES and len(rest) >= header[-1] + sum(rest[: header[-1]])
    return [] if whole and header[_OGG_FLAGS_AT] & _OGG_LAST_PAGE else [cut_off_note(reached_s)]


def cut_off_notes(file: InputContainer, data: Bytes, container: str, reached_s: float) -> list[str]:
    if container == "ogg":
        return ogg_notes(data, reached_s)
    if container in ("avi", "asf"):
        return [cut_off_note(reached_s)] if _stated_bytes(data, container) > data.size else []
    # Elsewhere, FFmpeg's duration is a guess from the bit rate. An MP3 that states its length also has a start.
    stated = container in ("mp4", "mov", "matroska", "webm", "flac", "wv", "flv", "mxf")
    stated_s = (file.duration or 0) / _MICROSECONDS if stated or (container == "mp3" and file.start_time) else 0
    # Matroska counts the priming into the length, and at a low rate that is long.
    rates = [stream.codec_context.rate for stream in file.streams.audio if stream.codec_context]
    priming_s = max((MAX_PRIMING_FRAMES / rate for rate in rates if rate), default=0)
    return [cut_off_note(reached_s, stated_s)] if reached_s < stated_s - max(_MAX_SHORTFALL_S, priming_s) else []


def _stated_bytes(data: Bytes, container: str) -> int:
    """Where the file's first chunk ends, or in ASF its second, which holds the packets."""
    if container == "avi":
        return 8 + int.from_bytes(data.at(4, 4), "little")
    header_bytes = int.from_bytes(data.at(16, 8), "little")
    return header_bytes + int.from_bytes(data.at(header_bytes + 16, 8), "little")
