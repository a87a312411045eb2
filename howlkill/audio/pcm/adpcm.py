"""Repairing ADPCM in WAV or AIFF-C. Its blocks decode independently, so only those that changed are encoded again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy import av

from howlkill.audio.pcm.chunks import AIFF, RIFF, Bytes
from howlkill.audio.repaired import Repaired
from howlkill.audio.samples import INT16

_ENCODERS = {2: "adpcm_ms", 17: "adpcm_ima_wav"}  # by format tag
_BLOCK_SIZES = tuple(1 << power for power in range(5, 14))  # those that FFmpeg can encode
_IMA4_BLOCK_BYTES = 34  # for each channel


@dataclass(frozen=True)
class AdpcmBlocks:
    """Blocks of `block_bytes` that fill the file from position `start` to `stop`."""

    encoder: str
    block_bytes: int
    start: int
    stop: int

    def changed_bytes(self, audio: Repaired) -> Iterator[tuple[int, bytes]]:
        """What to overwrite, and where, in a copy of the file."""
        for start, stop in audio.spans:
            encoder = av.AudioCodecContext.create(self.encoder, "w")
            assert isinstance(encoder, av.AudioCodecContext)
            encoder.rate, encoder.layout = audio.rate, f"{audio.channels}c"
            encoder.format = "s16" if self.encoder == "adpcm_ms" else "s16p"
            if self.encoder in _ENCODERS.values():
                encoder.options = {"block_size": str(self.block_bytes)}
            encoder.open()
            size = encoder.frame_size
            # The block before is encoded too, and dropped, so that the step size has adapted.
            for index in range(max(start // size - 1, 0), -(-stop // size)):
                codes = np.zeros((size, audio.channels), np.int16)
                samples = audio.exact(index * size, min((index + 1) * size, audio.frames))
                codes[: len(samples)] = INT16.encode(samples)
                frame = av.AudioFrame.from_ndarray(codes.reshape(1, -1), "s16", encoder.layout.name)
                frame.rate = audio.rate
                (packet,) = encoder.encode(frame)
                position = self.start + index * self.block_bytes
                if index >= start // size and position < self.stop:
                    yield position, bytes(packet)[: self.stop - position]


def find_blocks(data: Bytes) -> AdpcmBlocks | None:
    """The blocks of a file that libsndfile has decoded, or None if it is not ADPCM of a usual kind."""
    return _aifc_blocks(data) if data.at(8, 4) == b"AIFC" else _wav_blocks(data)


def _aifc_blocks(data: Bytes) -> AdpcmBlocks | None:
    chunks = AIFF.find(data, 12, {b"COMM", b"SSND"})
    if not {b"COMM", b"SSND"} <= chunks.keys():
        return None
    channels, compression = data.unpack(chunks[b"COMM"][0], ">H16x4s")
    if compression != b"ima4" or channels > 2:
        return None
    sound_at, size = chunks[b"SSND"]
    start, stop = sound_at + 8 + data.unpack(sound_at, ">I")[0], min(sound_at + size, data.size)
    return AdpcmBlocks("adpcm_ima_qt", _IMA4_BLOCK_BYTES * channels, data.start + start, data.start + stop)


def _wav_blocks(data: Bytes) -> AdpcmBlocks | None:
    chunks = RIFF.find(data, 12, {b"fmt ", b"data"})
    if data.at(0, 4) != b"RIFF" or not {b"fmt ", b"data"} <= chunks.keys():
        return None
    tag, channels, _, _, block_bytes = data.unpack(chunks[b"fmt "][0], "<HHIIH")
    if tag not in _ENCODERS or channels > 2 or block_bytes not in _BLOCK_SIZES:
        return None
    offset, size = chunks[b"data"]
    return AdpcmBlocks(_ENCODERS[tag], block_bytes, data.start + offset, data.start + min(offset + size, data.size))
