"""Where the samples lie in an uncompressed file, and how they are stored."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass

from howlkill.audio.pcm.chunks import AIFF, CAF, RIFF, RIFX, W64, Bytes, ChunkStyle
from howlkill.audio.samples import Kind, SampleFormat

UNKNOWN_SIZE = 0xFFFFFFFF

SizeField = tuple[int, str, int]
"""A size in a header: its position, its `struct` format and its value."""


@dataclass(frozen=True)
class Header:
    """What a header says. Positions count from its first byte.

    `size` is that of the samples in bytes, or None if the writer did not know it. `size_fields` takes the true
    size of the samples and of the file, and gives the fields that state them.
    """

    container: str
    format: SampleFormat
    rate: float
    channels: int
    offset: int
    size: int | None
    chunks: ChunkStyle | None
    size_fields: Callable[[int, int], list[SizeField]]


def read_header(data: Bytes) -> Header | None:
    """The header of an uncompressed WAV, W64, AIFF, CAF or AU file, or None for anything else."""
    magic = data.at(0, 4)
    parsers = {b"FORM": _aiff, b"caff": _caf, b".snd": _au, b"dns.": _au}
    parser = _wave if magic in (b"RIFF", b"RIFX", b"RF64", b"BW64", b"riff") else parsers.get(magic)
    try:
        header = parser(data) if parser else None
    except struct.error, KeyError, OverflowError:  # a part is missing, or names a compressed format
        return None
    return header if header and header.format.is_supported and header.offset <= data.size else None


def _wave(data: Bytes) -> Header | None:
    magic = data.at(0, 4)
    style = {b"RIFX": RIFX, b"riff": W64}.get(magic, RIFF)
    order = style.size_format[0]
    form_at, first_at = (24, 40) if style is W64 else (8, 12)
    if data.at(form_at, 4).upper() != b"WAVE":
        return None
    chunks = style.find(data, first_at, {b"fmt ", b"data"})
    (format_at, _), (offset, size) = chunks[b"fmt "], chunks[b"data"]

    tag, channels, rate, _, frame_bytes, bits = data.unpack(format_at, order + "HHIIHH")
    width, low_aligned = math.ceil(bits / 8), False
    if tag == 0xFFFE:  # WAVE_FORMAT_EXTENSIBLE
        valid_bits, _, tag = data.unpack(format_at + 18, order + "HII")
        bits = valid_bits or bits
    elif bits == 24 and frame_bytes == 4 * channels:  # as ALSA's arecord writes S24_LE
        width, low_aligned = 4, True
    if channels and frame_bytes % channels == 0 and width < frame_bytes // channels <= 4:
        width = frame_bytes // channels
    kinds: dict[int, Kind] = {1: "unsigned" if width == 1 else "signed", 3: "float", 6: "alaw", 7: "ulaw"}
    padding_bits = max(8 * width - bits, 0) if tag == 1 else 0

    sizes_at = chunks[b"ds64"][0] if magic in (b"RF64", b"BW64") else None
    if sizes_at is not None:
        (size,) = data.unpack(sizes_at + 8, "<Q")

    def size_fields(size: int, file_size: int) -> list[SizeField]:
        frames = size // (width * channels)
        if sizes_at is not None:
            return [(sizes_at, "<Q", file_size - 8), (sizes_at + 8, "<Q", size), (sizes_at + 16, "<Q", frames)]
        if style is W64:
            return [(16, "<Q", file_size), (offset - 8, "<Q", size + 24)]
        fact = [(chunks[b"fact"][0], order + "I", frames)] if chunks.get(b"fact", (0, 0))[1] >= 4 else []
        return [(4, order + "I", file_size - 8), (offset - 4, order + "I", size), *fact]

    # Programs that write to a pipe put a huge size: ffmpeg all ones, and SoX and arecord nearly 2 GiB.
    unknown = size < 0 or size >= 1 << 62 or size == UNKNOWN_SIZE or data.size < 0x7FFF0000 <= size <= 1 << 31
    format = SampleFormat(kinds[tag], width, order, padding_bits, low_aligned)
    container = "w64" if style is W64 else "wav"
    return Header(container, format, rate, channels, offset, None if unknown else size, style, size_fields)


_AIFC_FORMATS = {
    b"raw ": SampleFormat("unsigned", 1),
    b"in24": SampleFormat("signed", 3, ">"),
    b"in32": SampleFormat("signed", 4, ">"),
    b"fl32": SampleFormat("float", 4, ">"),
    b"fl64": SampleFormat("float", 8, ">"),
    b"ulaw": SampleFormat("ulaw", 1),
    b"alaw": SampleFormat("alaw", 1),
}
_AIFC_BYTE_ORDERS = {b"none": ">", b"twos": ">", b"sowt": "<", b"42n1": "<", b"42ni": "<", b"23ni": "<"}


def _aiff(data: Bytes) -> Header | None:
    form = data.at(8, 4)
    if form not in (b"AIFF", b"AIFC"):
        return None
    chunks = AIFF.find(data, 12, {b"COMM", b"SSND"})
    (common_at, _), (sound_at, sound_size) = chunks[b"COMM"], chunks[b"SSND"]
    channels, _, bits, exponent, mantissa = data.unpack(common_at, ">HIHHQ")
    rate = math.ldexp(mantissa, exponent - 16383 - 63)  # an 80-bit float
    compression = data.at(common_at + 18, 4).lower() if form == b"AIFC" else b"none"
    format = _AIFC_FORMATS.get(compression) or SampleFormat(
        "signed", math.ceil(bits / 8), _AIFC_BYTE_ORDERS[compression], -bits % 8
    )
    lead = 8 + data.unpack(sound_at, ">I")[0]

    def size_fields(size: int, file_size: int) -> list[SizeField]:
        frames = size // (format.width * channels)
        return [(4, ">I", file_size - 8), (common_at + 2, ">I", frames), (sound_at - 4, ">I", size + lead)]

    return Header("aiff", format, rate, channels, sound_at + lead, max(sound_size - lead, 0), AIFF, size_fields)


def _caf(data: Bytes) -> Header:
    chunks = CAF.find(data, 8, {b"desc", b"data"})
    (description_at, _), (data_at, size) = chunks[b"desc"], chunks[b"data"]
    rate, codec, flags, frame_bytes, _, channels, bits = data.unpack(description_at, ">d4s5I")
    kinds: dict[bytes, Kind] = {b"lpcm": "float" if flags & 1 else "signed", b"ulaw": "ulaw", b"alaw": "alaw"}
    width = frame_bytes // max(channels, 1)
    format = SampleFormat(kinds[codec], width, "<" if flags & 2 else ">", 8 * width - bits)

    def size_fields(size: int, file_size: int) -> list[SizeField]:
        return [(data_at - 8, ">Q", size + 4)]  # an edit count comes before the samples

    return Header("caf", format, rate, channels, data_at + 4, max(size - 4, 0) if size >= 0 else None, CAF, size_fields)


_AU_ENCODINGS: dict[int, tuple[Kind, int]] = {
    1: ("ulaw", 1),
    2: ("signed", 1),
    3: ("signed", 2),
    4: ("signed", 3),
    5: ("signed", 4),
    6: ("float", 4),
    7: ("float", 8),
    27: ("alaw", 1),
}


def _au(data: Bytes) -> Header | None:
    order = ">" if data.at(0, 4) == b".snd" else "<"
    offset, size, encoding, rate, channels = data.unpack(4, order + "5I")
    if offset < 24:
        return None

    def size_fields(size: int, file_size: int) -> list[SizeField]:
        return [(8, order + "I", size)]

    format = SampleFormat(*_AU_ENCODINGS[encoding], order)
    return Header("au", format, rate, channels, offset, None if size == UNKNOWN_SIZE else size, None, size_fields)
