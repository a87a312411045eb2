"""How much audio an uncompressed file really holds, whatever its header says."""

import struct
from dataclasses import dataclass

from howlkill.audio.pcm.chunks import RIFF, RIFX, Bytes, ChunkStyle
from howlkill.audio.pcm.headers import UNKNOWN_SIZE, Header

_WRAP = 1 << 32
_MAX_JUNK_BYTES = 1024  # recorders write in larger buffers, so less than this after the audio is not audio
_MIN_AUDIO_BYTES = 8
_GSM_BLOCK_BYTES, _GSM_BLOCK_FRAMES = 65, 320
_TAGS = (b"ID3", b"id3 ", b"TAG", b"APETAGEX", b"LIST", b"bext", b"iXML", b"cue ", b"JUNK", b"_PMX", b"MARK", b"APPL")


@dataclass(frozen=True)
class Extent:
    """The true number of frames, what to tell the user, and (position, bytes) that put the header right."""

    frames: int
    note: str | None = None
    corrections: tuple[tuple[int, bytes], ...] = ()


def find_extent(data: Bytes, header: Header) -> Extent:
    frame_bytes = header.channels * header.format.width
    available = data.size - header.offset
    frames = available // frame_bytes
    found_s = frames / header.rate
    if header.size is None:
        note = None
    elif header.size > available:
        note = cut_off_note(found_s, header.size // frame_bytes / header.rate)
    else:
        # Past 4 GiB, some writers let a 32-bit size wrap round.
        for size in reversed(range(header.size, available + 1, _WRAP)):
            if _audio_ends(data, header.chunks, header.offset, size):
                return Extent(size // frame_bytes)
        stated_s = header.size // frame_bytes / header.rate
        note = f"the header was never finished: it says {stated_s:.2f} s, and {found_s:.2f} s were recovered"
    corrections = tuple(
        (data.start + position, struct.pack(layout, min(value, 256 ** struct.calcsize(layout) - 1)))
        for position, layout, value in header.size_fields(frames * frame_bytes, data.size)
    )
    return Extent(frames, note, corrections)


def compressed_wav_notes(data: Bytes, found_s: float) -> list[str]:
    """Decoders of compressed WAV stop at the end of the file, or at the stated size, without a word."""
    offset, size = RIFF.find(data, 12, {b"data"}).get(b"data", (0, 0)) if data.at(0, 4) == b"RIFF" else (0, 0)
    if size in (0, UNKNOWN_SIZE):
        return []
    if offset + size > data.size:
        return [cut_off_note(found_s)]
    if _audio_ends(data, RIFF, offset, size):
        return []
    return [f"the header was never finished: only the {found_s:.2f} s that it states were read"]


def whole_gsm_frames(data: Bytes) -> int:
    """libsndfile decodes a torn block of GSM in WAV, and even a byte of padding, as a whole block of noise."""
    offset, size = (RIFX if data.at(0, 4) == b"RIFX" else RIFF).find(data, 12, {b"data"}).get(b"data", (0, 0))
    return min(size or data.size, data.size - offset) // _GSM_BLOCK_BYTES * _GSM_BLOCK_FRAMES


def cut_off_note(found_s: float, stated_s: float | None = None) -> str:
    if stated_s is None:
        return f"the file is cut off after {found_s:.2f} s"
    return f"the file is cut off: {found_s:.2f} s of {stated_s:.2f} s are there"


def _audio_ends(data: Bytes, chunks: ChunkStyle | None, offset: int, size: int) -> bool:
    """Whether what follows `size` bytes of samples is something other than more samples."""
    end = chunks.after(data, offset, size) if chunks else offset + size
    if data.size - end < (_MAX_JUNK_BYTES if size else _MIN_AUDIO_BYTES) or data.at(end, 8).startswith(_TAGS):
        return True
    if chunks and chunks.fill_the_rest(data, end):
        return True
    # Zeros after a finished recording are padding.
    step = 1 << 20
    rest = (data.at(position, step) for position in range(end, data.size, step))
    return size > 0 and all(block == bytes(len(block)) for block in rest)
