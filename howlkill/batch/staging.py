"""A run's hold on its output folder. Workers only stage their outputs, and the command alone publishes them.

So nothing reaches the folder once the command has ended, however it ended and wherever the workers are.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock, Timeout

from howlkill.errors import HowlkillError
from howlkill.storage.outputs import check_output, explaining_os_errors, keep_private
from howlkill.storage.temporary import hidden_name

LOCK_NAME = ".howlkill.lock"


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    """Lock `folder` against other runs, and yield a hidden folder in it, which is gone when the block ends."""
    with ExitStack() as stack:
        with explaining_os_errors(folder, "write"):
            try:
                stack.enter_context(FileLock(folder / LOCK_NAME, blocking=False))
            except Timeout:
                raise HowlkillError(
                    "another run is writing here; wait for it, or choose another -o", path=folder
                ) from None
            stack.callback(_remove_lock, folder)
            for left_by_a_kill in folder.glob(".howlkill-*.partial"):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
            staging = hidden_name(folder)
            stack.callback(shutil.rmtree, staging, ignore_errors=True)
            staging.mkdir()
            with suppress(OSError):  # for workers that run as another user
                shutil.copymode(folder, staging)
        yield staging


def _remove_lock(folder: Path) -> None:
    with suppress(OSError):  # on Windows it is still open, and goes with its release
        (folder / LOCK_NAME).unlink()


def publish(staged: Path, output: Path, source: Path, *, overwrite: bool) -> None:
    with explaining_os_errors(output, "write"):
        output.parent.mkdir(parents=True, exist_ok=True)
        check_output(output, overwrite=overwrite, inputs=[source])
        target = Path(os.path.realpath(output))
        keep_private(staged, [source], target.stat().st_mode if target.exists() else None)
        beside = hidden_name(target.parent)  # a subfolder may be on another file system
        try:
            shutil.move(staged, beside)
            beside.replace(target)
        finally:
            beside.unlink(missing_ok=True)
