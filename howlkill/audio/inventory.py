"""What a file holds besides sound and picture, so that an output can be compared with its input.

An inventory maps each item's name to its value. Only headers are read.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

lazy from mutagen import MutagenError, flac

from howlkill.audio.codecs import sndfile
from howlkill.audio.pcm.chunks import Bytes, chunks_of
from howlkill.audio.stale import is_stale, stale_notes
lazy from howlkill.audio.codecs.probe import describe

Inventory = dict[str, str]

_MOST_NAMED = 12
# What describes the container or its writer, and not the recording.
_TECHNICAL_TAG = re.compile(
    r"encoder|software|encoded_by|major_brand|minor_version|compatible_brands|handler_name|vendor_id|itunsmpb"
    r"|(duration|bps|number_of_\w+|_statistics_\w+)(-\w+)?|waveformatextensible_channel_mask|variant_bitrate"
)
_TECHNICAL_CHUNKS = (
    *(b"fmt ", b"data", b"fact", b"ds64", b"JUNK", b"junk", b"PAD ", b"FLLR", b"INFO", b"PEAK", b"peak"),
    *(b"COMM", b"SSND", b"FVER", b"NAME", b"AUTH", b"ANNO", b"(c) ", b"CHAN"),
    *(b"desc", b"free", b"kuki", b"pakt", b"chan", b"info"),
)
_PARENT_BOXES = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"udta")
_TECHNICAL_BOXES = (
    *(b"ftyp", b"free", b"skip", b"wide", b"mdat", b"moof", b"mfra", b"sidx", b"styp", b"mvex", b"iods", b"mvhd"),
    *(b"tkhd", b"edts", b"tref", b"tapt", b"load", b"meta", b"name", b"chpl", b"loci", b"titl", b"hnti", b"hinf"),
)
_SPATIAL_AUDIO_BOXES = (b"SA3D", b"SAND")
_XMP_UUID, _SPHERICAL_UUID = bytes.fromhex("be7acfcb"), bytes.fromhex("ffcc8263")  # their first bytes
_MAX_DESCRIPTION_BYTES = 1 << 16


def lost_notes(source: Path, output: Path, *, with_picture: bool, channels: int, stale: list[str]) -> list[str]:
    """Name what `source` has and `output` lacks. `stale` names what was dropped on purpose."""
    old, new = (take_inventory(path, with_picture=with_picture, channels=channels) for path in (source, output))
    # Formats name a tag differently, or spell its value differently, but seldom both.
    lost = [name for name, value in old.items() if name not in new and value not in new.values()]
    others = [name for name in lost if not is_stale(name)]
    listed = ", ".join(others[:_MOST_NAMED]) + (f" and {len(others) - _MOST_NAMED} more" * (len(others) > _MOST_NAMED))
    notes = [f"not carried over to the output: {listed}"] if others else []
    return notes + stale_notes([*filter(is_stale, lost), *stale])


def take_inventory(path: Path, *, with_picture: bool, channels: int) -> Inventory:
    with path.open("rb") as file:
        data = Bytes(file)
        magic, parts = data.at(0, 4), [*_chunks(data)]
        is_chunked = next(chunks_of(data), None) is not None
        if data.at(4, 4) in (b"ftyp", b"moov", b"mdat", b"wide"):
            parts += _boxes(data, 0, data.size)
    tags = _flac_tags(path) if magic == b"fLaC" else sndfile.read_tags(path) if is_chunked else {}
    if not (is_chunked or magic == b"fLaC") or channels > 2:  # FFmpeg is slow to load, but knows the speakers
        media_tags, media_parts = describe(path, with_picture=with_picture)
        tags, parts = tags or media_tags, parts + media_parts
    tags = {name.casefold(): value for name, value in tags.items()}
    kept = {name: value for name, value in tags.items() if value and not _TECHNICAL_TAG.fullmatch(name)}
    return kept | {part: part for part in parts}


def _flac_tags(path: Path) -> Inventory:
    with suppress(MutagenError), path.open("rb") as file:
        found = flac.FLAC(file)
        extras = {"cover art": found.pictures, "the cue sheet": found.cuesheet}
        return dict(found.tags or ()) | {name: name for name, present in extras.items() if present}
    return {}


def _chunks(data: Bytes) -> Iterator[str]:
    for name, _, body_at, _ in chunks_of(data):
        kind = data.at(body_at, 4) if name == b"LIST" else name
        if kind not in _TECHNICAL_CHUNKS:
            yield f"the {kind.decode('latin-1').strip()} chunk"


def _boxes(data: Bytes, position: int, end: int, parent: bytes = b"") -> Iterator[str]:
    """The boxes of an MP4 or QuickTime file that FFmpeg may not know."""
    with suppress(struct.error):  # the file is cut off
        while position + 8 <= end:
            (size, name), body_at = data.unpack(position, ">I4s"), position + 8
            if size == 1:
                (size,), body_at = data.unpack(body_at, ">Q"), body_at + 8
            if size < 8 or name == b"moof":  # the rest is sound and picture
                return
            if name in _PARENT_BOXES[_PARENT_BOXES.index(parent) + 1 if parent else 0 :]:
                yield from _boxes(data, body_at, position + size, name)
            elif name == b"stsd":
                description = data.at(body_at, min(size, _MAX_DESCRIPTION_BYTES))
                yield from (
                    f"the {box.decode()} box (ambisonics)" for box in _SPATIAL_AUDIO_BOXES if box in description
                )
            elif name == b"XMP_" or (name == b"uuid" and data.at(body_at, 4) == _XMP_UUID):
                yield "the XMP box"
            elif name == b"uuid":
                if data.at(body_at, 4) != _SPHERICAL_UUID:  # FFmpeg writes that again in its newer form
                    yield f"the uuid box {data.at(body_at, 4).hex()}"
            elif parent not in (b"mdia", b"minf", b"stbl") and name not in _TECHNICAL_BOXES and name.isascii():
                yield f"the {name.decode().strip()} box"  # the others, which start with ©, are tags
            position += size
