"""Refusing a format with the name of one that works."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from howlkill.audio.codecs.copying import add_copy, copied_packets
from howlkill.audio.codecs.ffmpeg import open_input, open_output, pictures_of
from howlkill.audio.containers import Target, Unfit, new_target
from howlkill.errors import HowlkillError

_VIDEO_EXTENSIONS = (".mkv", ".mov")  # both take any sound, as PCM if need be


@contextmanager
def advising(target: Target, tracks: int, source: Path | None = None) -> Iterator[None]:
    """Turn a failure to write `target` into one line. `source` is the input, if it may have a picture."""
    try:
        yield
    except (Unfit, av.FFmpegError) as error:
        if isinstance(error, OSError) and error.errno != errno.EPERM:  # muxers refuse with -1, which reads as EPERM
            raise
        cause = f"cannot write as {target.container} ({error.strerror})" if isinstance(error, av.FFmpegError) else error
        raise HowlkillError(f"{cause}; use {_what_works(target, tracks, source)}", path=target.name) from error


def _what_works(failed: Target, tracks: int, source: Path | None) -> str:
    # A misnamed input that kept its extension kept its format too.
    for_sound = ".mka" if tracks > 1 or failed.extension == ".wav" else ".wav"
    if source is None or not failed.keeps_picture:
        return for_sound
    with open_input(source) as file:
        if not pictures_of(file):
            return for_sound
    for extension in _VIDEO_EXTENSIONS:
        target = new_target(f"trial{extension}")
        if target.container != failed.container and _takes_pictures(target, source):
            return extension
    return f"{for_sound} for the sound alone"


def _takes_pictures(target: Target, source: Path) -> bool:
    """Try it, with every packet, and write nothing."""
    try:
        with open_input(source) as file, open_output(None, target.container) as trial:
            copies = {old.index: new for old in pictures_of(file) if (new := add_copy(trial, old, target))}
            for packet in copied_packets(file, copies):
                trial.mux(packet)
            return len(copies) == len(pictures_of(file))
    except av.FFmpegError:
        return False
