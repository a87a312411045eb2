"""Ways to store a sample, and exact conversion to and from numbers with full scale at 1."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["signed", "unsigned", "float", "ulaw", "alaw"]


@dataclass(frozen=True)
class SampleFormat:
    """Samples of `width` bytes, of which `padding_bits` are unused: the lowest, or the highest if `low_aligned`.

    Bytes unpack to *codes*, one array element a sample, and codes decode to numbers.
    """

    kind: Kind
    width: int
    byte_order: str = "<"
    padding_bits: int = 0
    low_aligned: bool = False

    @property
    def is_supported(self) -> bool:
        widths = {"signed": (1, 2, 3, 4), "float": (4, 8)}.get(self.kind, (1,))
        return self.width in widths and 0 <= self.padding_bits < 8 * self.width - 1

    @property
    def bits(self) -> int:
        """The bits of a linear format that holds every value."""
        return 16 if self.kind in ("ulaw", "alaw") else 8 * self.width - self.padding_bits

    @property
    def whole_bits(self) -> int:
        """`bits`, raised to a size that every uncompressed format has."""
        return max(16, -(-self.bits // 8) * 8)

    @property
    def _code_type(self) -> np.dtype:
        letter = {"signed": "i", "float": "f"}.get(self.kind, "u")
        return np.dtype(f"{self.byte_order}{letter}{4 if self.width == 3 else self.width}")

    def unpack(self, data: NDArray[np.uint8]) -> NDArray:
        """The codes in `data`, which ends with one spare byte so that 3-byte samples can be fetched as words."""
        words: NDArray = np.ndarray((data.size - 1) // self.width, self._code_type, data.data, strides=self.width)
        if self.width != 3:
            return words
        codes = words.astype(np.int32)
        if self.byte_order == "<":
            codes <<= 8
        else:
            codes &= -256
        return codes

    def pack(self, codes: NDArray) -> bytes:
        words = np.ascontiguousarray(codes, self._code_type).reshape(-1)
        if self.width != 3:
            return words.tobytes()
        high_bytes = words.view(np.uint8)[self.byte_order == "<" :]
        packed = np.empty((words.size, 3), np.uint8)
        for index in range(3):  # three long copies are several times faster than many short ones
            packed[:, index] = high_bytes[index::4]
        return packed.tobytes()

    def decode(self, codes: NDArray, out: NDArray[np.floating]) -> None:
        if self.kind == "float":
            with np.errstate(over="ignore", invalid="ignore"):  # readers check for non-finite samples
                out[...] = codes
        elif self.kind in ("ulaw", "alaw"):
            out[...] = _companded_values(self.kind)[codes]
        else:
            out[...] = codes << self.padding_bits if self.low_aligned else codes
            if self.kind == "unsigned":
                out -= 128
            out *= 2.0 ** (1 - 8 * codes.itemsize)

    def encode(self, samples: NDArray[np.floating]) -> NDArray:
        """The nearest codes. Integers clip at full scale, and floats do not."""
        code_type = self._code_type.newbyteorder("=")
        if self.kind == "float":
            return samples.astype(code_type)
        if self.kind in ("ulaw", "alaw"):
            values = _companded_values(self.kind)
            order = np.argsort(values, kind="stable").astype(np.uint8)
            return order[np.searchsorted((values[order[:-1]] + values[order[1:]]) / 2, samples)]
        full_scale = 2.0 ** (self.bits - 1)
        steps = np.multiply(samples, full_scale, dtype=np.float64)
        np.clip(np.rint(steps, out=steps), -full_scale, full_scale - 1, out=steps)
        if self.kind == "unsigned":
            steps += full_scale
        codes = steps.astype(code_type)
        if not self.low_aligned:
            codes <<= 8 * codes.itemsize - self.bits
        return codes

    def rounded(self, samples: NDArray[np.floating]) -> NDArray[np.float64]:
        """What `samples` read back as, once stored."""
        stored = np.empty(samples.shape)
        self.decode(self.encode(samples), stored)
        return stored


INT16 = SampleFormat("signed", 2)
INT32 = SampleFormat("signed", 4)
FLOAT32 = SampleFormat("float", 4)
FLOAT64 = SampleFormat("float", 8)


def integer_format(bits: int) -> SampleFormat:
    """`bits` at the top of a 16- or 32-bit word, which is how codecs take and give integers."""
    width = 2 if bits <= 16 else 4
    return SampleFormat("signed", width, padding_bits=8 * width - bits)


@cache
def _companded_values(kind: Kind) -> NDArray[np.float64]:
    """The value of each of the 256 codes of ITU-T G.711."""
    code = np.arange(256) ^ (0xFF if kind == "ulaw" else 0xD5)
    segment, step = code >> 4 & 7, code & 15
    if kind == "ulaw":
        magnitude = ((step * 8 + 132) << segment) - 132
    else:
        magnitude = np.where(segment == 0, step * 16 + 8, (step * 8 + 132) << segment)
    return np.where(code & 0x80, -magnitude, magnitude) / 32768
