"""File extensions, and the kind of file that each one asks for."""

from pathlib import Path

from howlkill.errors import HowlkillError
from howlkill.outputs import StrPath, is_standard_stream

# Containers go by the names of FFmpeg's muxers.
_OUTPUT_EXTENSIONS = {
    "wav": ".wav .wave .bwf .rf64",
    "w64": ".w64",
    "aiff": ".aif .aiff .aifc",
    "caf": ".caf",
    "au": ".au .snd",
    "flac": ".flac",
    "mp3": ".mp3",
    "ogg": ".ogg .oga",
    "opus": ".opus",
    "mp4": ".m4a .m4b .mp4 .m4v",
    "mov": ".mov",
    "matroska": ".mkv .mka",
    "webm": ".webm",
}
_CONTAINERS = {suffix: name for name, suffixes in _OUTPUT_EXTENSIONS.items() for suffix in suffixes.split()}
_PICTURELESS_EXTENSIONS = (".m4a", ".m4b", ".mka")

MULTITRACK = frozenset({"mp4", "mov", "matroska", "webm"})

EXTENSIONS = frozenset(_CONTAINERS) | {
    *(".aac", ".ac3", ".mp2", ".wv", ".wma", ".3gp", ".avi", ".ts", ".mts", ".m2ts", ".flv"),
    *(".sph", ".nist", ".voc", ".paf", ".ircam", ".svx", ".8svx", ".avr", ".sds", ".wve", ".pvf"),
}
"""The extensions, in lower case, by which recordings are picked out of a folder."""


def extension(path: StrPath) -> str:
    return Path(path).suffix.lower()


def container_named_by(path: StrPath) -> str:
    if is_standard_stream(path):
        return "wav"
    if extension(path) not in _CONTAINERS:
        raise HowlkillError(f"{path}: the extension must be one of {' '.join(_CONTAINERS)}")
    return _CONTAINERS[extension(path)]


def keeps_container(source: StrPath, output: StrPath) -> bool:
    """Whether the output's name leaves the format to the input, even if the input's extension is wrong."""
    return not is_standard_stream(output) and extension(output) in ("", extension(source))


def check_extension(source: StrPath, output: StrPath) -> None:
    """Refuse, before any work is done, an output whose extension names no format that can be written."""
    if not keeps_container(source, output) and not is_standard_stream(source):
        container_named_by(output)


def wants_picture(path: StrPath) -> bool:
    return container_named_by(path) in MULTITRACK and extension(path) not in _PICTURELESS_EXTENSIONS
