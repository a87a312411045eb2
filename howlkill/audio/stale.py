"""Metadata that measures the samples, and so is false once they change: loudness, peaks and checksums."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
lazy from mutagen import MutagenError, apev2, id3

from howlkill.audio.pcm.chunks import Bytes, chunks_of
from howlkill.audio.repaired import Repaired
from howlkill.audio.track import blocks

_TAG = re.compile(r"replaygain_|mp3gain_|r128_(track|album)_gain|itunnorm|^(rva2|rvad|rgad)\b", re.IGNORECASE)
_OLD_PRIMING = "iTunSMPB"  # describes the old encoder, so it goes without a word
_CHUNKS = (b"levl", b"ovvw", b"MD5 ")
_LOUDNESS_ELEMENTS = rb"(?:BWF_)?(?:LOUDNESS\w*|MAX_\w+_(?:LOUDNESS|PEAK_LEVEL))|(?:\w+:)?loudnessMetadata"
_XML_LOUDNESS = re.compile(rb"<(%b)\b[^<>]*(?<!/)>.{0,2000}?</\1>" % _LOUDNESS_ELEMENTS, re.DOTALL)
_BEXT_VERSION_AT, _BEXT_LOUDNESS_AT = 346, 412
_BEXT_NO_LOUDNESS = struct.pack("<5h", *[0x7FFF] * 5)  # EBU Tech 3285


def is_stale(tag_name: str) -> bool:
    return bool(_TAG.search(tag_name))


def stale_notes(names: list[str]) -> list[str]:
    listed = ", ".join(sorted({name.casefold(): name for name in names}.values()))
    return [f"what measured the old audio was dropped: {listed}"] if names else []


def drop_from_tags(tags: Any) -> list[str]:
    """Delete from any of mutagen's kinds of tags, and return the names that the user should hear of."""
    keys = [key for key in list(tags.keys()) if is_stale(key) or _OLD_PRIMING in key]
    for key in keys:
        del tags[key]
    return [next(filter(is_stale, key.split(":"))) for key in keys if is_stale(key)]


def without_stale_id3(block: bytes, dropped: list[str]) -> bytes:
    """An ID3v2 block of the same size and version. Its bytes change only if something has to go."""
    with suppress(MutagenError):
        file = io.BytesIO(block)
        tags = id3.ID3(file, translate=False, load_v1=False)
        count = len(tags)
        names = drop_from_tags(tags)
        if len(tags) < count:
            file.seek(0)
            tags.save(file, v2_version=max(tags.version[1], 3), v23_sep=None, padding=lambda room: max(room.padding, 0))
            dropped += names
            return file.getvalue()
    return block


def without_stale_ape(block: bytes, dropped: list[str]) -> bytes:
    with suppress(MutagenError):
        tags = apev2.APEv2(io.BytesIO(block))
        if names := drop_from_tags(tags):
            tags.save(file := io.BytesIO())
            dropped += names
            return file.getvalue()
    return block


def stale_chunk_changes(data: Bytes, repaired: Repaired, dropped: list[str]) -> Iterator[tuple[int, bytes]]:
    """What to overwrite, and where, in a copy of an uncompressed file. Nothing moves."""
    id3_blocks = [(-data.start, data.start)] if data.start else []
    for name, name_at, body_at, size in chunks_of(data):
        if name in _CHUNKS:
            dropped.append(f"the {name.decode().strip()} chunk")
            yield data.start + name_at, b"free" if data.at(0, 4) == b"caff" else b"JUNK"
        elif name in (b"PEAK", b"peak"):
            yield from _new_peaks(data, body_at, size, repaired)
        elif name == b"bext" and size >= _BEXT_LOUDNESS_AT + len(_BEXT_NO_LOUDNESS):
            version = int.from_bytes(data.at(body_at + _BEXT_VERSION_AT, 2), "little")
            loudness = data.at(body_at + _BEXT_LOUDNESS_AT, len(_BEXT_NO_LOUDNESS))
            if version == 2 and any(loudness) and loudness != _BEXT_NO_LOUDNESS:
                dropped.append("the loudness in the bext chunk")
                yield data.start + body_at + _BEXT_LOUDNESS_AT, _BEXT_NO_LOUDNESS
        elif name in (b"iXML", b"axml") and _XML_LOUDNESS.search(text := data.at(body_at, size)):
            dropped.append(f"the loudness in the {name.decode()} chunk")
            yield data.start + body_at, _XML_LOUDNESS.sub(lambda element: b" " * len(element[0]), text)
        elif name.lower() == b"id3 ":
            id3_blocks.append((body_at, size))
    for position, size in id3_blocks:
        block = data.id3() if position < 0 else data.at(position, size)
        if len(cleaned := without_stale_id3(block, dropped)) == len(block):
            yield data.start + position, cleaned


def _new_peaks(data: Bytes, body_at: int, size: int, repaired: Repaired) -> Iterator[tuple[int, bytes]]:
    """A PEAK chunk ends with each channel's largest magnitude and its frame. Most float files have one."""
    layout = {b"caff": ">fQ", b"FORM": ">fI", b"RIFX": ">fI"}.get(data.at(0, 4), "<fI")
    table_bytes = repaired.channels * struct.calcsize(layout)
    if size < table_bytes:
        return
    peaks, frames = np.zeros(repaired.channels), np.zeros(repaired.channels, int)
    for start, stop in blocks(0, repaired.frames, repaired.channels):
        magnitudes = np.abs(repaired.read(start, stop))
        higher = np.flatnonzero(magnitudes.max(axis=1) > peaks)
        peaks[higher], frames[higher] = magnitudes[higher].max(axis=1), start + magnitudes[higher].argmax(axis=1)
    table = b"".join(struct.pack(layout, peak, frame % 2**32) for peak, frame in zip(peaks, frames, strict=True))
    yield data.start + body_at + size - table_bytes, table
