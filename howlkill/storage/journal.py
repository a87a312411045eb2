"""Files that work is resumed from: a line of JSON for each thing that was finished."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from howlkill.storage.outputs import explaining_os_errors


def read_entries[Value](
    path: Path, version: int, parse: Callable[[dict[str, Any]], Mapping[str, Value]]
) -> dict[str, Value]:
    """All that `parse` makes of the lines. Later ones replace earlier ones, and a missing file has none."""
    known: dict[str, Value] = {}
    with explaining_os_errors(path, "read"), suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            # A line torn by a kill, or of another version, costs only the time to do its work again.
            with suppress(ValueError, TypeError, LookupError, AttributeError):
                entry = json.loads(line)
                if entry.pop("version") == version:
                    known |= parse(entry)
    return known


def append_entry(path: Path, version: int, entry: Mapping[str, object]) -> None:
    with explaining_os_errors(path, "write"), path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        after_torn_line = b"" if file.read() in (b"", b"\n") else b"\n"
        file.write(after_torn_line + json.dumps({"version": version, **entry}).encode() + b"\n")
