"""Keeping BLAS on one thread. The signal processing runs threads of its own, which BLAS's would only fight."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy import threadpoolctl

from howlkill.runtime.threads import available_cores

ONE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
"""For a new process: BLAS reads these only as NumPy loads."""

_started_on_one_thread = False
_holders: list[None] = []  # an entry for each `one_blas_thread` that is in force


def start_blas_on_one_thread() -> None:
    """In a process of our own, keep BLAS from starting threads at all, unless it has loaded already."""
    global _started_on_one_thread
    if "numpy" not in sys.modules:
        os.environ.update(ONE_THREAD_ENVIRONMENT)
        _started_on_one_thread = True


@contextmanager
def one_blas_thread() -> Iterator[None]:
    if _started_on_one_thread:
        yield
        return

    _holders.append(None)
    try:
        with threadpoolctl.threadpool_limits(1, user_api="blas"):
            yield
    finally:
        _holders.pop()


def blas_threads() -> int:
    """How many threads BLAS may use. Apple's Accelerate cannot be asked, so then it is what was asked of it."""
    if counts := [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]:
        return min(counts)
    limit = os.environ.get("VECLIB_MAXIMUM_THREADS", "")
    return 1 if _holders else max(int(limit), 1) if limit.isdecimal() else available_cores()
