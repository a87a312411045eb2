"""Running a list of jobs to the end, wherever they are to run."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from howlkill.batch.jobs import Job, JobResult, failure, run_job
from howlkill.batch.journal import append_record
from howlkill.batch.staging import publish, staging_in
from howlkill.errors import HowlkillError
from howlkill.progress import Progress
from howlkill.results import Result
lazy from howlkill.batch.cluster import run_on_cluster
lazy from howlkill.batch.local import run_locally


@dataclass(frozen=True)
class Runner:
    """Runs jobs on `cores` of this machine, or on the cluster of `scheduler`. `tell` takes news for the user."""

    cores: int | None
    scheduler: str | None
    progress: Progress
    tell: Callable[[str], None]

    def run(self, jobs: Sequence[Job], folder: Path | None) -> list[Result]:
        """The jobs' results, in their order. What is finished goes in the journal of `folder` at once."""
        sizes = [_size(job.path) for job in jobs]
        # The largest go first, so that no worker is left with a long file when the others have finished.
        order = sorted(range(len(jobs)), key=lambda index: -sizes[index])
        results: dict[int, Result] = {}
        done, total = 0, sum(sizes)
        with ExitStack() as stack:
            if folder and not all(job.dry_run for job in jobs):
                staging = stack.enter_context(staging_in(folder))
                jobs = [replace(job, staging=staging) for job in jobs]
            for position, outcome in stack.enter_context(closing(self._outcomes([jobs[index] for index in order]))):
                index = order[position]
                results[index] = _finish(jobs[index], outcome, folder)
                done += sizes[index]
                self.progress(done / total)
        return [results[index] for index in range(len(jobs))]

    def _outcomes(self, jobs: Sequence[Job]) -> Generator[tuple[int, JobResult]]:
        if all(job.dry_run for job in jobs):
            yield from enumerate(map(run_job, jobs))
        elif self.scheduler:
            yield from run_on_cluster(jobs, self.scheduler, self.cores or 1, self.tell)
        elif len(jobs) == 1:
            yield 0, run_job(jobs[0].on_threads(self.cores), self.progress)
        else:
            yield from run_locally(jobs, self.cores)


def _finish(job: Job, outcome: JobResult, folder: Path | None) -> Result:
    if outcome.staged and job.staging and job.output:
        staged = job.staging / outcome.staged
        try:
            publish(staged, job.output, job.path, overwrite=job.overwrite)
        except HowlkillError as error:
            staged.unlink(missing_ok=True)
            return failure(job, error).result
    if outcome.record and folder and job.output:
        append_record(folder, job.output.relative_to(folder).as_posix(), outcome.record, job.path)
    return outcome.result


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size + 1
    return 1
