"""Opening files with PyAV, which bundles FFmpeg's libraries."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import Container, InputContainer, OutputContainer
from av.stream import Disposition

from howlkill.audio.samples import FLOAT32, FLOAT64, INT16, INT32, SampleFormat

SAMPLE_FORMATS = {"u8": SampleFormat("unsigned", 1), "s16": INT16, "s32": INT32, "flt": FLOAT32, "dbl": FLOAT64}


@contextmanager
def open_input(path: Path) -> Iterator[InputContainer]:
    """Open a file object, so that the name plays no part and a playlist cannot lead to other files or hosts.

    A descriptor would not do: on Windows, FFmpeg and Python need not share a table of them.
    """
    with path.open("rb", buffering=0) as file:
        file.name = ""  # type: ignore[misc]
        with av.open(file, "r", container_options={"protocol_whitelist": "none"}) as container:
            yield container


def open_output(path: Path | None, container: str, options: Mapping[str, str] | None = None) -> OutputContainer:
    """A muxer that gives the same bytes on every run, apart from MXF's. With no path, it writes nothing."""
    options = {"strict": "unofficial", **(options or {})}  # Dolby Vision is "unofficial"
    if container != "mxf":  # editors tell MXF files apart by a random identifier
        options["fflags"] = "+bitexact"
    url = f"file:{path or os.devnull}"
    return av.open(url, "w", format=container, container_options=options)


def pictures_of(file: InputContainer) -> list[av.VideoStream]:
    """The video streams, apart from cover art."""
    return [stream for stream in file.streams.video if not stream.disposition & Disposition.attached_pic]


def timecode_tags(file: Container) -> dict[str, str]:
    """What a timecode track states. An editor conforms by both."""
    keys = ("timecode", "reel_name")
    return {key: data.metadata[key] for data in file.streams.data for key in keys if key in data.metadata}


def as_fraction(rational: Any) -> Fraction:
    """PyAV's own rationals have only 32 bits."""
    return Fraction(rational.numerator, rational.denominator)


def codes_of(frame: av.AudioFrame) -> np.ndarray:
    """A frame's samples as (frames, channels)."""
    samples = frame.to_ndarray()
    return samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
