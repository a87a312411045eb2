"""The command that repeats a repair with the list that the page saves."""

import math
import os
import shlex
import subprocess
import sys
from pathlib import Path

from howlkill.settings import DEFAULT_SETTINGS, Settings
from howlkill.storage.outputs import StrPath, is_standard_stream


def list_name(page: StrPath) -> str:
    """Browsers change odd characters in the name of a download, so it has none."""
    stem = "".join(letter if letter.isalnum() else "-" for letter in Path(page).stem).strip("-")
    return f"{stem or 'review'}-events.json"


def rerun_command(recording: StrPath, output: StrPath | None, events: str, settings: Settings) -> str:
    """It writes a new file, and keeps those of the settings that a list does not replace."""
    named = [Path(path) for path in (output, recording) if path is not None and not is_standard_stream(path)]
    model = named[0] if named else Path("stdin.wav")
    reviewed = model.with_name(f"{model.stem}-reviewed{model.suffix}")
    words = ["howlkill", "dehowl", _not_an_option(recording), _not_an_option(reviewed), "--events", events]
    for option, field in (("--start", "start_s"), ("--end", "end_s"), ("--max-reduction", "max_reduction_db")):
        if getattr(settings, field) != getattr(DEFAULT_SETTINGS, field):
            words += [option, _decimal(getattr(settings, field))]
    for start_s, end_s in settings.keep_s:
        words += ["--keep", f"{_decimal(start_s)}-{_decimal(end_s)}"] if end_s < math.inf else ["--end", str(start_s)]
    if settings.method != DEFAULT_SETTINGS.method:
        words += ["--method", settings.method]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _not_an_option(path: StrPath) -> str:
    name = os.fspath(path)
    return f"./{name}" if name.startswith("-") and not is_standard_stream(name) else name


def _decimal(value: float) -> str:
    return f"{value:f}".rstrip("0").rstrip(".")
