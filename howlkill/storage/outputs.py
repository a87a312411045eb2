"""Writing files so that a failure loses nothing."""

import os
import stat
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import combinations
from pathlib import Path
from typing import TextIO

from howlkill.errors import HowlkillError
from howlkill.storage.temporary import ORDINARY, PRIVATE, rename, temporary_file

StrPath = str | os.PathLike[str]

STANDARD_STREAM = "-"
"""The name that stands for stdin or stdout."""
_ACL_USERS_AND_GROUPS = (2, 4, 8)  # ACL_USER, ACL_GROUP_OBJ and ACL_GROUP


def is_standard_stream(path: StrPath) -> bool:
    return os.fspath(path) == STANDARD_STREAM


def same_file(first: StrPath, second: StrPath) -> bool:
    """Whether two names lead to one file, through links of either kind, or will once it is written."""
    try:
        return Path(first).samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def _status(path: StrPath, stream: TextIO) -> os.stat_result | None:
    """That of the regular file behind a name, or behind `stream` if the shell redirected it to one."""
    with suppress(OSError, AttributeError):  # no such file, or a stream with no descriptor
        status = os.fstat(stream.fileno()) if is_standard_stream(path) else Path(path).stat()
        if stat.S_ISREG(status.st_mode):
            return status
    return None


def _file_id(path: StrPath, stream: TextIO) -> tuple[int, int] | None:
    return (status.st_dev, status.st_ino) if (status := _status(path, stream)) else None


def keep_private(path: Path, inputs: Iterable[StrPath], mode: int | None = None) -> None:
    """Give a file `mode`, or its own, less the access of whoever cannot read one of the `inputs`."""
    own = path.stat()
    mode = stat.S_IMODE(own.st_mode if mode is None else mode)
    own_list = _access_list(path)
    for name in inputs:
        if (source := _status(name, sys.stdin)) is None:
            continue
        its_list = _access_list(name)
        # Under an access list, the group's bits apply to all whom it names, and it may shut some of the others out.
        same_group = (source.st_gid, its_list) == (own.st_gid, own_list)
        is_public = source.st_mode & stat.S_IROTH and (same_group or not its_list)
        if not is_public:
            mode &= ~stat.S_IRWXO
        if not (source.st_mode & stat.S_IRGRP if same_group else is_public):
            mode &= ~stat.S_IRWXG
    with suppress(OSError):  # the file system has no permissions, or the file is another user's
        path.chmod(mode)


def _access_list(path: StrPath) -> set[tuple[int, ...]]:
    """Who may read, by those entries of a Linux access control list that the permission bits do not show."""
    with suppress(OSError, AttributeError):  # it has none, or this is another system
        stored = os.getxattr(sys.stdin.fileno() if is_standard_stream(path) else path, "system.posix_acl_access")
        entries = struct.iter_unpack("<HHI", stored[4:])
        return {(kind, who, rights & stat.S_IROTH) for kind, rights, who in entries if kind in _ACL_USERS_AND_GROUPS}
    return set()


@contextmanager
def explaining_os_errors(path: StrPath, action: str) -> Iterator[None]:
    """Turn the system's errors into one line, such as "a.wav: cannot write: No space left on device"."""
    try:
        yield
    except OSError as error:
        raise HowlkillError(f"cannot {action}: {error.strerror or error}", path=path) from error


def check_output(path: StrPath, *, overwrite: bool, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy something."""
    output_id = _file_id(path, sys.stdout)
    if output_id and any(_file_id(source, sys.stdin) == output_id for source in inputs):
        raise HowlkillError("is also an input, and an input is never replaced", path=path)
    if is_standard_stream(path):
        return
    target = Path(os.path.realpath(path))
    with explaining_os_errors(path, "write"):
        if Path(path).is_dir():
            raise HowlkillError("is a folder", path=path)
        if Path(path).exists() and not Path(path).is_file():
            raise HowlkillError("is not a regular file", path=path)
        if os.path.lexists(path) and not overwrite:
            raise HowlkillError("already exists (use --force to replace it)", path=path)
        if not target.parent.is_dir():
            raise HowlkillError("its folder does not exist", path=path)
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise HowlkillError("cannot write: its folder is read-only", path=path)


def check_outputs(
    extras: Iterable[StrPath | None], *, main: StrPath | None = None, overwrite: bool, inputs: Sequence[StrPath]
) -> None:
    """Refuse outputs that would destroy a file or each other. Only the main one may be stdout."""
    outputs = [path for path in extras if path is not None]
    if any(map(is_standard_stream, outputs)):
        raise HowlkillError("only the cleaned recording can go to stdout; give the other outputs file names", path="-")
    outputs = outputs if main is None else [main, *outputs]
    for first, second in combinations(outputs, 2):
        if same_file(first, second):
            raise HowlkillError("is named for two outputs", path=second)
    for path in outputs:
        check_output(path, overwrite=overwrite, inputs=inputs)


@contextmanager
def replacing(path: StrPath, *, overwrite: bool, inputs: Iterable[StrPath] = ()) -> Iterator[Path]:
    """Yield an empty temporary file, which takes the name `path` only if the block ends without an error.

    From its first byte it is no more readable than the `inputs`, or than the file that it replaces. Its name has no
    extension to go by, so writers must be told the format.
    """
    inputs = tuple(inputs)
    check_output(path, overwrite=overwrite, inputs=inputs)
    target = Path(os.path.realpath(path))
    with explaining_os_errors(path, "write"), temporary_file(target.parent, ORDINARY) as temporary:
        mode = (_status(target, sys.stdout) or temporary.stat()).st_mode
        keep_private(temporary, inputs, mode | PRIVATE)
        yield temporary
        check_output(path, overwrite=overwrite, inputs=inputs)  # the name may have been taken meanwhile
        keep_private(temporary, inputs, mode)
        rename(temporary, target)
