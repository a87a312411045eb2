"""One run of `dehowl` or `detect`, over one recording or many, from checking its outputs to its exit code."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from howlkill.batch.inputs import Inputs, find_inputs
from howlkill.cli.summary import account, count
from howlkill.cli.terminal import progress_bar, refuse, refuse_given, say, warn
from howlkill.errors import HowlkillError
from howlkill.results import Result
from howlkill.settings import Settings
from howlkill.storage.event_lists import EventList
from howlkill.storage.outputs import check_outputs, is_standard_stream
from howlkill.storage.report import is_report, json_document, write_report
lazy from howlkill.batch.jobs import Job
lazy from howlkill.batch.runner import Runner
lazy from howlkill.batch.stems import Survey, survey


@dataclass(frozen=True, kw_only=True)
class Run:
    """`chosen` is whether the user has listed what to remove, with --events."""

    force: bool
    quiet: bool
    as_json: bool = False
    report: Path | None = None
    recursive: bool = False
    cores: int | None = None
    scheduler: str | None = None
    chosen: bool = False

    def one(
        self, work: Callable[..., Result], inputs: Sequence[Path], extras: Sequence[Path | None], main: Path | None
    ) -> list[Result]:
        """Call `work` on the first of `inputs`. A failure is a result too, which the JSON and the report list."""
        path = inputs[0]
        check_outputs([self.report], overwrite=self.force, inputs=inputs)
        try:
            check_outputs([*extras, self.report], main=main, overwrite=self.force, inputs=inputs)
            with progress_bar(path.name, quiet=self.quiet) as progress:
                result = work(overwrite=self.force, progress=progress)
        except HowlkillError as error:
            result = Result(str(path), "failed", error=str(error))
        return self.conclude([result], many=False, overwrite_report=self.force)

    def gather(self, paths: Sequence[Path], folder: Path | None = None, written: Collection[str] = ()) -> Inputs:
        """Find the recordings, and say what was passed over."""
        if any(map(is_standard_stream, paths)):
            refuse("- (stdin) can only be the one input, and not with -o or --scheduler")
        inputs = find_inputs(paths, recursive=self.recursive, folder=folder, written=written)
        passed_over = [
            (inputs.subfolders, "subfolder", "(add -r to look inside)"),
            (inputs.other_files, "file", "with no sound that can be read"),
            (inputs.outputs, "output", "of an earlier run"),
        ]
        remark = " and ".join(f"{count(number, noun)} {why}" for number, noun, why in passed_over if number)
        if not inputs.files and not inputs.failures:
            raise HowlkillError(f"no recordings found{remark and '; passed over '}{remark}", path=paths[0])
        if remark and not self.quiet:
            warn(f"passed over {remark}")
        return inputs

    def many(
        self, jobs: Sequence[Job], failures: Sequence[Result], inputs: Sequence[Path], folder: Path | None
    ) -> list[Result]:
        """Run `jobs`. `failures` are the files that failed before they could become one."""
        # A run that resumes brings its own report up to date.
        overwrite_report = self.force or bool(folder and self.report and is_report(self.report))
        check_outputs([self.report], overwrite=overwrite_report, inputs=inputs)
        return self.conclude([*self._run(jobs, folder), *failures], many=True, overwrite_report=overwrite_report)

    def survey(self, stems: Sequence[Path], settings: Settings, listed: EventList | None = None) -> Survey:
        """Find which of a performance's stems carry which feedback."""
        refuse_given({"--frequency": settings.frequencies_hz or None}, "cannot go with --stems; list it in --events")
        found = survey(stems, settings, listed, self._run)
        for note in found.notes:
            warn(note)
        return found

    def _run(self, jobs: Sequence[Job], folder: Path | None = None) -> list[Result]:
        with progress_bar(count(len(jobs), "file"), quiet=self.quiet) as progress:
            return Runner(self.cores, self.scheduler, progress, warn).run(jobs, folder)

    def conclude(self, results: list[Result], *, many: bool, overwrite_report: bool) -> list[Result]:
        if self.report is not None:
            write_report(self.report, results, overwrite=overwrite_report)
        if self.as_json:
            print(json_document(results), flush=True)
        elif not self.quiet:
            audio_on_stdout = any(result.output and is_standard_stream(result.output) for result in results)
            for line in account(results, many=many, chosen=self.chosen):
                say(line, stderr=audio_on_stdout)
        for result in results:
            for note in result.notes:
                warn(f"{result.path}: {note}")
        failures = [result for result in results if result.error]
        for result in failures:
            error = str(result.error)
            warn(f"{result.path}: {error}" if many and not error.startswith(f"{result.path}:") else error)
        if failures:
            sys.exit(1)
        return results
