"""Set-up for a process that is ours alone: the command, or one of its workers. The API leaves its host's alone."""

import atexit
import gc
import signal
import sys
lazy import ctypes

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # no system has them all
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_OBJECTS_PER_COLLECTION = 100_000


def prepare_exit() -> list[int]:
    """Make Ctrl-C, a polite kill and a closed terminal exit by an exception, which clears up on its way out.

    Returns a list that gets their numbers as they arrive.
    """
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1 or number == signal.SIGINT:  # a closing terminal and its shell both send a hang-up
            sys.exit(128 + number)

    for number in signal.Signals:
        if number.name in _STOP_SIGNALS and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    return received


def collect_garbage_seldom() -> None:
    """The collections during the imports, and the last one, would take a seventh of a short run."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """Stop glibc from giving each block's arrays back to the system, only to fault them in again for the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_ARENA_MAX, 1)  # what one thread frees, another can use
