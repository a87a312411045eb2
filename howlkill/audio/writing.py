"""Writing new audio, in the format that a name asks for.

Encoders are imported where they are used, so that a WAV file does not pay for loading them.
"""

import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from howlkill.audio.containers import Target, new_target
from howlkill.audio.samples import FLOAT32
from howlkill.audio.track import Audio, check_limits, temporary_path, using_temporary_folder
from howlkill.errors import HowlkillError
from howlkill.storage.outputs import (
    StrPath,
    explaining_os_errors,
    is_standard_stream,
    replacing,
)
lazy from howlkill.audio.codecs import remux, sndfile

SNDFILE_CONTAINERS = ("wav", "w64", "aiff", "caf", "au", "flac")


def write_audio(
    path: StrPath,
    samples: NDArray[np.floating],
    rate: int,
    *,
    overwrite: bool,
    subtype: str | None = None,
    inputs: Sequence[Path] = (),
) -> None:
    """Write (frames,) or (frames, channels) samples in the format that the extension names.

    `subtype` is soundfile's name for the samples of a lossless file: by default FLOAT, or PCM_24 in FLAC.
    `inputs` are the files that they came from.
    """
    write_blockwise(path, _Samples(samples, rate), overwrite=overwrite, subtype=subtype, inputs=inputs)


def write_blockwise(
    path: StrPath, audio: Audio, *, overwrite: bool, subtype: str | None = None, inputs: Sequence[Path] = ()
) -> None:
    """`write_audio` for audio that is not in memory."""
    target = new_target(path)
    check_limits(target.name, audio.rate, audio.channels)
    with publishing(path, overwrite, inputs) as temporary:
        write_encoded(temporary, target, [audio], {}, subtype=subtype)


def write_encoded(
    path: Path,
    target: Target,
    audios: Sequence[Audio],
    metadata: Mapping[str, str],
    *,
    subtype: str | None = None,
    layout: str | None = None,
) -> list[str]:
    """Write one track or several to a temporary `path`, and return notes for the user."""
    if target.container in SNDFILE_CONTAINERS:
        sndfile.encode(path, audios[0], sndfile.encoding_for(target, audios[0], subtype), metadata)
        return []

    return remux.write_new(path, target, audios, metadata, layout)


@contextmanager
def publishing(output: StrPath, overwrite: bool, inputs: Sequence[Path] = (), skip_bytes: int = 0) -> Iterator[Path]:
    """Yield a temporary file that becomes `output`. A pipe gets it from `skip_bytes` on, once its header is final."""
    if not is_standard_stream(output):
        with replacing(output, overwrite=overwrite, inputs=inputs) as path:
            yield path
        return
    if sys.stdout is None or sys.stdout.isatty():
        raise HowlkillError("audio must go to a pipe or a file", path="stdout")
    with ExitStack() as files:
        path = temporary_path(files, "stdout")
        with using_temporary_folder("stdout"):
            yield path
        with explaining_os_errors("stdout", "write"), path.open("rb") as file:
            file.seek(skip_bytes)
            shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()


class _Samples:
    """The `Audio` of an array."""

    def __init__(self, samples: NDArray[np.floating], rate: int) -> None:
        self._samples = samples[:, None] if samples.ndim == 1 else samples
        self.rate, self.format = rate, FLOAT32
        self.frames, self.channels = self._samples.shape

    def exact(self, start: int, stop: int) -> NDArray[np.float64]:
        return np.array(self._samples[start:stop], np.float64, order="C")
