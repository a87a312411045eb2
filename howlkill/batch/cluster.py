"""Running jobs on a Dask cluster that shares this machine's file system."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

lazy from distributed import Client, KilledWorker, as_completed
lazy from distributed.comm import get_address_host_port
lazy from distributed.versions import VersionMismatchWarning

from howlkill.batch.jobs import Job, JobResult, crashed, failure, run_job
from howlkill.errors import HowlkillError

CONNECT_S = 10


def run_on_cluster(
    jobs: Sequence[Job], address: str, threads: int, tell: Callable[[str], None]
) -> Iterator[tuple[int, JobResult]]:
    """Yield each job's index and outcome as it ends. Dask itself reruns the jobs of a worker that dies."""
    try:
        warnings.filterwarnings("ignore", category=VersionMismatchWarning)  # a table of libraries, mostly harmless
    except ImportError:  # that loaded Dask, which sets up its loggers as it does
        raise HowlkillError("--scheduler needs Dask: pip install 'howlkill[cluster]'") from None

    for name in ("distributed", "distributed.client", "tornado", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # they log tracebacks for what is reported here
    try:
        get_address_host_port(address)  # a client with a malformed address takes long to close
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except Exception as error:
        raise HowlkillError(f"{address}: cannot reach a Dask scheduler there ({error})") from None
    try:
        with client:
            _check_version(client, address)
            if not client.nthreads():
                tell(f"{address}: waiting for a worker to join")
            yield from _outcomes(client, jobs, threads)
    except HowlkillError:
        raise
    except Exception as error:  # Dask has no one type for a lost connection
        raise HowlkillError(f"{address}: the scheduler went away; run the command again to resume") from error


def _check_version(client: Client, address: str) -> None:
    versions: Any = client.get_versions()
    ours, theirs = (versions[side]["packages"]["distributed"] for side in ("client", "scheduler"))
    if ours != theirs:
        raise HowlkillError(f"{address}: the scheduler has Dask {theirs} and this machine {ours}; install one version")


def _outcomes(client: Client, jobs: Sequence[Job], threads: int) -> Iterator[tuple[int, JobResult]]:
    futures = client.map(run_job, [_portable(job.on_threads(threads)) for job in jobs], pure=False)
    indices = {future.key: index for index, future in enumerate(futures)}
    pending = as_completed(futures, loop=client.loop, with_results=True, raise_errors=False)
    del futures
    for future, outcome in pending:
        index = indices[future.key]
        job = jobs[index]
        if future.status == "cancelled":
            raise ConnectionError
        if not isinstance(outcome, JobResult):
            raised = outcome[1]
            unexpected = HowlkillError(f"the cluster raised {raised!r}", path=job.path)
            outcome = crashed(job) if isinstance(raised, KilledWorker) else failure(job, unexpected)
        future.release()  # or Dask would make the result again when the worker that holds it dies
        yield index, _as_named(outcome, job)


def _portable(job: Job) -> Job:
    """The workers have working directories of their own."""
    output, staging = (path and path.absolute() for path in (job.output, job.staging))
    return replace(job, path=job.path.absolute(), output=output, staging=staging)


def _as_named(outcome: JobResult, job: Job) -> JobResult:
    """Undo `_portable`, so that files have the names that the user gave."""
    if outcome.error:
        return failure(job, outcome.error.renamed(job.path.absolute(), job.path))
    output = outcome.result.output and str(job.output)
    return outcome._replace(result=replace(outcome.result, path=str(job.path), output=output))
