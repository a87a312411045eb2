"""From the names that a user gives to the recordings they mean, and to where each one's output goes."""

# ruff: noqa: PTH110, PTH112, PTH113 (unlike those of Path, these tests do not raise for a forbidden file)

import mimetypes
import os
import tempfile
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from howlkill.audio.containers import EXTENSIONS
from howlkill.errors import HowlkillError
from howlkill.results import Result
from howlkill.storage.outputs import is_standard_stream
lazy from howlkill.audio.recording import is_recording

_SILENT_TYPES = ("text/", "image/", "application/json", "application/pdf")  # a corpus may have one for each recording


@dataclass
class Inputs:
    """The recordings that were found.

    Attributes:
        files: Each recording, with its name relative to the folder that was given.
        failures: One for each folder that could not be listed.
        other_files: How many files in the folders are not recordings.
        subfolders: How many folders were not entered, for want of `recursive`.
        outputs: How many files were outputs of an earlier run.
    """

    files: list[tuple[Path, Path]] = field(default_factory=list)
    failures: list[Result] = field(default_factory=list)
    other_files: int = 0
    subfolders: int = 0
    outputs: int = 0


def find_inputs(
    paths: Sequence[Path], *, recursive: bool, folder: Path | None = None, written: Collection[str] = ()
) -> Inputs:
    """List the recordings, each once, apart from the output `folder` and the names `written` in it before."""
    inputs, seen = Inputs(), set()
    own = None if folder is None else _real(folder)
    for path in paths:
        if written and len(paths) > 1 and _real(path) == own:
            continue  # a wildcard that matched the output folder of the last run
        for file, name in _walk(path, recursive, own, inputs) if is_folder(path) else [(path, Path(path.name))]:
            real = _real(file)
            if own and written and real.is_relative_to(own) and real.relative_to(own).as_posix() in written:
                inputs.outputs += 1
            elif (real, name) not in seen:
                seen.add((real, name))
                inputs.files.append((file, name))
    return inputs


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not is_standard_stream(path)


def _walk(top: Path, recursive: bool, own: Path | None, inputs: Inputs) -> Iterator[tuple[Path, Path]]:
    def fail(error: OSError) -> None:
        inputs.failures.append(Result(error.filename, "failed", error=f"{error.filename}: {error.strerror}"))

    visited = {_real(top), own}
    for parent, subfolders, names in os.walk(top, onerror=fail, followlinks=True):
        # Real folders come first, so that one that is also linked to keeps its own name.
        candidates = sorted(subfolders, key=lambda name: (Path(parent, name).is_symlink(), name))
        subfolders.clear()
        for name in candidates:
            real = _real(Path(parent, name))
            if name.startswith(".") or real in visited:
                continue
            visited.add(real)
            if recursive:
                subfolders.append(name)
            else:
                inputs.subfolders += 1
        for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            is_special = os.path.exists(file) and not os.path.isfile(file)  # a broken link is listed, and fails
            if not is_special and _is_recording(file):
                yield file, file.relative_to(top)
            else:
                inputs.other_files += 1


def _is_recording(file: Path) -> bool:
    """By its extension where that tells, and otherwise by its content."""
    if file.suffix.lower() in EXTENSIONS:
        return True
    if mimetypes.types_map.get(file.suffix.lower(), "").startswith(_SILENT_TYPES):
        return False

    return is_recording(file)


def check_collisions(files: Sequence[tuple[Path, Path]], folder: Path) -> None:
    """Refuse two inputs that share an output, and an output that would land on an input."""
    sources = {_real(file): file for file, _ in files}
    taken: dict[str, list[tuple[Path, Path]]] = {}
    for file, name in files:
        output = _real(folder / name)
        if output in sources:
            raise HowlkillError("is an input, and an input is never replaced; choose another -o", path=sources[output])
        alike = taken.setdefault(unicodedata.normalize("NFC", str(output)).casefold(), [])
        for other_file, other_output in alike:
            if other_output == output or _ignores_case(folder):
                raise HowlkillError(f"{other_file} and {file} would both be written to {folder / name}")
        alike.append((file, output))


def _ignores_case(folder: Path) -> bool:
    existing = next(path for path in (folder, *_real(folder).parents) if path.is_dir())
    with tempfile.NamedTemporaryFile(prefix=".howlkill-", dir=existing) as probe:
        return (existing / Path(probe.name).name.upper()).exists()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
