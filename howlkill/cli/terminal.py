"""Printing, usage errors and the progress bar. Rich loads only when it is used."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import NoReturn

lazy from rich import console, progress

from howlkill.progress import Progress, ignore_progress

LONG_WORK_S = 0.5
_ESCAPED_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}


def say(line: str = "", *, stderr: bool = False) -> None:
    """Print one line. File names in it cannot break the line or drive the terminal."""
    print(line.translate(_ESCAPED_CONTROLS), file=sys.stderr if stderr else sys.stdout, flush=True)


def warn(line: str) -> None:
    """Print one warning or error."""
    say(f"howlkill: {line}", stderr=True)


def refuse(reason: str) -> NoReturn:
    """End with a usage error, in one line."""
    warn(reason)
    sys.exit(2)


def refuse_given(options: Mapping[str, object], reason: str) -> None:
    """Refuse the first of `options` that the user gave, rather than ignore it."""
    for name, value in options.items():
        if value is not None and value is not False:
            refuse(f"{name} {reason}")


@contextmanager
def progress_bar(description: str, *, quiet: bool = False) -> Iterator[Progress]:
    """A bar on stderr, which appears only on a terminal and once the work has proved long."""
    if quiet or not sys.stderr.isatty():
        yield ignore_progress
        return

    due, lock = time.monotonic() + LONG_WORK_S, Lock()
    show: Progress | None = None
    with ExitStack() as stack:

        def report(fraction: float) -> None:
            nonlocal show
            with lock:
                if show is None and time.monotonic() > due:
                    show = stack.enter_context(_visible_bar(description))
            if show:
                show(fraction)

        yield report


@contextmanager
def _visible_bar(description: str) -> Iterator[Progress]:
    columns = (progress.TextColumn("{task.description}", markup=False), *progress.Progress.get_default_columns()[1:])
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(description.translate(_ESCAPED_CONTROLS), total=1)
        yield lambda fraction: bar.update(task, completed=fraction)
