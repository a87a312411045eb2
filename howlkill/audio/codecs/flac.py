"""Encoding only the frames of a FLAC file that were repaired, and copying the rest (RFC 9639).

Frames decode independently. A new one needs only the old one's number, and the checksums that follow from that.
"""

import hashlib
from collections.abc import Generator, Iterator
from functools import cache
from pathlib import Path

import av

from howlkill.audio.codecs.ffmpeg import open_input
from howlkill.audio.repaired import Repaired
from howlkill.audio.samples import SampleFormat
from howlkill.audio.track import blocks
from howlkill.runtime.threads import in_background

_FILE_START = b"fLaC\x80\0\0\x22"  # announces STREAMINFO as the only block of metadata
_BLOCK_SIZE, _FRAME_SIZES, _MD5 = slice(2, 4), slice(4, 10), slice(18, 34)  # in STREAMINFO
_FIXED_BLOCKS_SYNC = b"\xff\xf8"
_SAMPLE_FORMATS = {16: "s16", 24: "s32"}  # by bits: those that FFmpeg encodes
_CRC8, _CRC16 = 0x107, 0x18005
_CRC_PERIODS = {_CRC8: 127, _CRC16: 32_767}  # bits after which a checksum's weights repeat


class _Irregular(Exception):
    """The frames are not all of one length, or do not follow each other."""


def splice_flac(path: Path, source: Path, audio: Repaired, threads: int | None) -> bool:
    """Write the FLAC file `source` with `audio`'s repairs and no tags, or return False if it is not suited."""
    if audio.format.bits not in _SAMPLE_FORMATS:
        return False
    md5 = hashlib.md5(usedforsecurity=False)

    def digest() -> Generator[None]:
        stored = SampleFormat("signed", audio.format.bits // 8)
        for span in blocks(0, audio.frames, audio.channels):
            md5.update(stored.pack(audio.codes(*span)))
            yield

    try:
        with open_input(source) as file, path.open("wb") as output:
            stream_info = bytearray(file.streams.audio[0].codec_context.extradata or b"")
            stream_info[_FRAME_SIZES] = bytes(6)  # "not known"
            output.write(_FILE_START + stream_info)
            with in_background(digest(), threads):
                packets = (packet for packet in file.demux(audio=0) if packet.size)
                output.writelines(_frames(packets, audio, int.from_bytes(stream_info[_BLOCK_SIZE])))
            output.seek(len(_FILE_START) + _MD5.start)
            output.write(md5.digest())
    except _Irregular, av.FFmpegError:
        return False
    return True


def _frames(packets: Iterator[av.Packet], audio: Repaired, block_size: int) -> Iterator[bytes]:
    encoder, format = av.AudioCodecContext.create("flac", "w"), _SAMPLE_FORMATS[audio.format.bits]
    encoder.rate, encoder.layout, encoder.format = audio.rate, f"{audio.channels}c", format
    encoder.options = {"frame_size": str(block_size)}
    encoder.open()
    for start in range(0, audio.frames, block_size):
        stop, packet = min(start + block_size, audio.frames), next(packets, None)
        old = bytes(packet) if packet else b""
        if not (packet and (packet.pts, packet.duration) == (start, stop - start) and old[:2] == _FIXED_BLOCKS_SYNC):
            raise _Irregular
        is_last = stop == audio.frames  # its packet may take in the tags that follow it
        if not (is_last or audio.touches(start, stop)):
            yield old
            continue
        frame = av.AudioFrame.from_ndarray(audio.codes(start, stop).reshape(1, -1), format, encoder.layout)
        frame.rate = audio.rate
        new, *_ = encoder.encode(frame) + (encoder.encode(None) if is_last else [])
        yield _in_place_of(old, bytes(new))


def _in_place_of(old: bytes, new: bytes) -> bytes:
    """The new frame under the old one's header, apart from the byte that says how its channels are coded."""
    new_header, header = _header(new), bytearray(_header(old)[:-1])
    header[3] = new[3]
    header.append(_crc(header, _CRC8))
    body = new[len(new_header) : -2]
    # A checksum is linear, so one header can be swapped for another without reading the body.
    crc = int.from_bytes(new[-2:]) ^ _crc(new_header, _CRC16, len(body)) ^ _crc(header, _CRC16, len(body))
    return bytes(header) + body + crc.to_bytes(2)


def _header(frame: bytes) -> bytes:
    """Four fixed bytes, the frame's number in the manner of UTF-8, any unusual block size and rate, and a checksum."""
    number_bytes = max(f"{frame[4]:08b}".index("0"), 1)
    size_bytes, rate_bytes = {6: 1, 7: 2}.get(frame[2] >> 4, 0), {12: 1, 13: 2, 14: 2}.get(frame[2] & 15, 0)
    return frame[: 4 + number_bytes + size_bytes + rate_bytes + 1]


def _crc(data: bytes | bytearray, polynomial: int, zero_bytes: int = 0) -> int:
    """The checksum of `data` with so many zeros after it."""
    weights, bits, crc = _crc_weights(polynomial), int.from_bytes(data), 0
    for place in range(bits.bit_length()):
        crc ^= (bits >> place & 1) * weights[(place + 8 * zero_bytes) % len(weights)]
    return crc


@cache
def _crc_weights(polynomial: int) -> list[int]:
    """What a set bit adds to the checksum, by its distance from the end."""
    weights = [polynomial ^ 1 << polynomial.bit_length() - 1]
    while len(weights) < _CRC_PERIODS[polynomial]:
        weights.append(min(weights[-1] << 1, weights[-1] << 1 ^ polynomial))
    return weights
