"""Writing a repaired recording, or new audio."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from howlkill.audio import sndfile
from howlkill.audio.containers import container_named_by, keeps_container
from howlkill.audio.recording import Recording
from howlkill.audio.repaired import Removed, Repaired
from howlkill.audio.samples import FLOAT32
from howlkill.audio.source import Patch
from howlkill.outputs import StrPath, replacing


def write_repaired(
    recording: Recording,
    output: StrPath,
    patches: Sequence[Iterable[Patch]],
    *,
    overwrite: bool,
    removed_output: StrPath | None = None,
) -> None:
    """Write the recording minus its patches, of which there is one iterable for each track."""
    with ExitStack() as files:
        repaired = [Repaired(files, track, its) for track, its in zip(recording.tracks, patches, strict=True)]
        path = files.enter_context(replacing(output, overwrite=overwrite, inputs=[recording.file]))
        if recording.extent and (
            keeps_container(recording.path, output) or container_named_by(output) == recording.container
        ):
            shutil.copyfile(recording.file, path)
            with path.open("r+b") as file:
                for position, data in repaired[0].changed_bytes():
                    file.seek(position)
                    file.write(data)
        else:
            sndfile.encode(
                path, repaired[0], sndfile.encoding_for(container_named_by(output), repaired[0], str(output)), {}
            )
        if removed_output:
            path = files.enter_context(replacing(removed_output, overwrite=overwrite, inputs=[recording.file]))
            removed = Removed(repaired[0])
            sndfile.encode(
                path,
                removed,
                sndfile.encoding_for(container_named_by(removed_output), removed, str(removed_output)),
                {},
            )


class _Samples:
    def __init__(self, samples: NDArray[np.floating], rate: int) -> None:
        self._samples = samples[:, None] if samples.ndim == 1 else samples
        self.rate, self.format = rate, FLOAT32
        self.frames, self.channels = self._samples.shape

    def exact(self, start: int, stop: int) -> NDArray[np.float64]:
        return self._samples[start:stop].astype(np.float64)


def write_audio(
    path: StrPath, samples: NDArray[np.floating], rate: int, *, overwrite: bool, subtype: str | None = None
) -> None:
    """Write (frames,) or (frames, channels) samples in the format that the extension names."""
    audio = _Samples(samples, rate)
    with replacing(path, overwrite=overwrite) as temporary:
        sndfile.encode(temporary, audio, sndfile.encoding_for(container_named_by(path), audio, str(path), subtype), {})
