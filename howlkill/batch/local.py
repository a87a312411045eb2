"""Running jobs in worker processes on this machine."""

import multiprocessing
import os
import shutil
import signal
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress

import psutil
from joblib.externals.loky import ProcessPoolExecutor, cpu_count

from howlkill.batch.jobs import Job, JobResult, crashed, run_job
from howlkill.runtime.blas import ONE_THREAD_ENVIRONMENT
from howlkill.runtime.process import collect_garbage_seldom, keep_freed_memory, prepare_exit

ATTEMPTS = 2
IDLE_S = 10
"""A worker that gets no job for this long ends itself, as it must if the command was killed."""


def run_locally(jobs: Sequence[Job], cores: int | None) -> Iterator[tuple[int, JobResult]]:
    """Yield each job's index and outcome as it ends, on `cores` threads in all.

    Each worker is a pool of its own. In a shared one, such as `joblib.Parallel` makes, a crash would abort every
    job in flight and not say which caused it.
    """
    cores = cores or cpu_count()
    idle = [_new_worker() for _ in range(min(cores, len(jobs)))]
    threads = cores // len(idle)
    waiting = deque((index, 1) for index in range(len(jobs)))
    running: dict[Future[JobResult], tuple[ProcessPoolExecutor, int, int]] = {}
    ended: list[tuple[int, JobResult]] = []
    try:
        while True:
            while idle and waiting:
                worker, (index, attempt) = idle.pop(), waiting.popleft()
                running[_submit(worker, jobs[index].on_threads(threads))] = worker, index, attempt
            yield from ended  # only now, so that no worker waits on the caller
            ended.clear()
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, index, attempt = running.pop(future)
                if future.exception() is None:
                    ended.append((index, future.result()))
                else:
                    worker.shutdown(kill_workers=True)
                    worker = _new_worker()
                    if attempt < ATTEMPTS:
                        waiting.appendleft((index, attempt + 1))
                    else:
                        ended.append((index, crashed(jobs[index])))
                idle.append(worker)
    finally:
        if running:
            for child in multiprocessing.active_children():
                child.terminate()
        for worker in [*idle, *(worker for worker, _, _ in running.values())]:
            worker.shutdown()


@contextmanager
def _deaf_to_hang_ups() -> Iterator[None]:
    """Processes started here leave a closed terminal to the command. Else loky's would die before clearing up."""
    if sys.platform == "win32":
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@_deaf_to_hang_ups()
def _new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, timeout=IDLE_S, initializer=_prepare_worker, env=ONE_THREAD_ENVIRONMENT)


def _prepare_worker() -> None:
    prepare_exit()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the command too, which then ends its workers
    collect_garbage_seldom()
    keep_freed_memory()


def _run_while_wanted(job: Job, command_pid: int) -> JobResult:
    """Stop, and clear up for it, if the command is killed. On Windows, an orphan's parent id does not show that."""

    def check(fraction: float) -> None:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(command_pid).status() != psutil.STATUS_ZOMBIE:
                return
        raise _Orphaned

    try:
        outcome = run_job(job, check)
        check(1)
    except _Orphaned:
        if job.staging:
            shutil.rmtree(job.staging, ignore_errors=True)
        raise SystemExit from None
    return outcome


class _Orphaned(BaseException):
    """Not an Exception, so that the job does not take it for a failure of its file."""


@_deaf_to_hang_ups()
def _submit(worker: ProcessPoolExecutor, job: Job) -> Future[JobResult]:
    try:
        return worker.submit(_run_while_wanted, job, os.getpid())
    except BrokenExecutor as error:  # it died between two jobs
        future: Future[JobResult] = Future()
        future.set_exception(error)
        return future
