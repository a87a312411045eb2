"""The work on one file of many. A job runs alike in this process, in a local worker and on a cluster."""

import filecmp
import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from howlkill import __version__
from howlkill.api.files import dehowl_file, detect_file
from howlkill.batch.journal import Record, digest
from howlkill.chain import Recipe
from howlkill.errors import HowlkillError
from howlkill.progress import Progress, ignore_progress
from howlkill.results import Result
from howlkill.settings import Settings
from howlkill.storage.event_lists import Listing
from howlkill.storage.outputs import check_output, explaining_os_errors


@dataclass(frozen=True)
class Job:
    """Clean `path` into `output`, or only detect if there is none.

    `record` is the journal's entry for `output`. The output is made in the folder `staging`, and the job stops if
    that goes. `version` is that of the howlkill that made the job.
    """

    path: Path
    settings: Settings
    output: Path | None = None
    record: Record | None = None
    paper: Recipe | None = None
    overwrite: bool = False
    dry_run: bool = False
    listing: Listing | None = None
    staging: Path | None = None
    version: str = __version__

    def on_threads(self, threads: int | None) -> Job:
        return replace(self, settings=replace(self.settings, threads=threads))


class JobResult(NamedTuple):
    """`record` is for the journal, and `staged` for `publish`, if there is anything new. `error` is why it failed."""

    result: Result
    record: Record | None = None
    error: HowlkillError | None = None
    staged: str | None = None


def failure(job: Job, error: HowlkillError) -> JobResult:
    return JobResult(Result(str(job.path), "failed", error=str(error)), error=error)


def crashed(job: Job) -> JobResult:
    """Give up on a job that kills its workers."""
    return failure(job, HowlkillError("its worker crashed or was killed each time it was tried", path=job.path))


def run_job(job: Job, progress: Progress = ignore_progress) -> JobResult:
    """Never raises an Exception, since one bad file must not stop the rest."""
    try:
        if job.version != __version__:
            raise HowlkillError(f"its worker has howlkill {__version__}, not {job.version}", path=job.path)
        if job.output is None:
            return JobResult(detect_file(job.path, job.settings, progress=progress))
        return _clean(job, job.output, progress)
    except HowlkillError as error:
        return failure(job, error)
    except Exception as error:
        return failure(job, HowlkillError(f"unexpected {type(error).__name__}: {error}", path=job.path))


def _clean(job: Job, output: Path, progress: Progress) -> JobResult:
    if job.path.exists() and not job.path.is_file():
        raise HowlkillError("is not a regular file", path=job.path)
    if os.path.lexists(output):
        check_output(output, overwrite=True, inputs=[job.path])
    in_the_way = os.path.lexists(output) and not job.overwrite
    if in_the_way and job.record and job.record.output_sha256 == digest(output):
        return JobResult(_finished(job, job.record))
    if job.dry_run:
        with explaining_os_errors(job.path, "read"):
            job.path.open("rb").close()
        notes = (f"{output}: already exists, and would be checked but not replaced",) if in_the_way else ()
        return JobResult(Result(str(job.path), "planned", output=str(output), notes=notes))

    return _make(job, output, progress, in_the_way=in_the_way)


def _make(job: Job, output: Path, progress: Progress, *, in_the_way: bool) -> JobResult:
    assert job.staging
    staged = job.staging / f"{os.urandom(8).hex()}{output.suffix}"

    def while_wanted(fraction: float) -> None:
        if not staged.parent.is_dir():
            raise HowlkillError("the run has ended, or this worker cannot see its output folder", path=job.path)
        progress(fraction)

    input_sha256 = digest(job.path)
    while_wanted(0)
    try:
        result = dehowl_file(
            job.path, staged, job.settings, paper=job.paper, listing=job.listing, progress=while_wanted
        )
    except HowlkillError as error:
        raise error.renamed(staged, output) from None
    record = Record(
        input_sha256, _recipe(job), digest(staged), result.duration_s, result.events, result.suspects, result.notes
    )
    result = replace(result, output=str(output))
    # A run killed between publishing an output and recording it has left just what was made again here.
    if in_the_way and filecmp.cmp(staged, output, shallow=False):
        staged.unlink()
        return JobResult(result, record)
    return JobResult(result, record, staged=staged.name)


def _finished(job: Job, record: Record) -> Result:
    if record.input_sha256 != digest(job.path):
        difference = "from another input"
    elif record.settings_sha256 != _recipe(job):
        difference = "with other settings or by another version"
    else:
        output = str(job.output)
        return Result(str(job.path), "skipped", record.events, record.suspects, output, record.duration_s, record.notes)
    raise HowlkillError(f"already exists, but was made {difference} (use --force to replace it)", path=job.output)


def _recipe(job: Job) -> str:
    """A digest of everything but the input that decides the output."""
    listed = () if job.listing is None else (job.listing.findings, job.listing.from_first_sample)
    return hashlib.sha256(repr((__version__, job.on_threads(None).settings, job.paper, *listed)).encode()).hexdigest()
