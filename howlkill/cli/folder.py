"""`howlkill dehowl -o DIR`: from the recordings that a user names to a job for each."""

import os
from dataclasses import dataclass
from pathlib import Path

from howlkill.audio.containers import EXTENSIONS, extension
from howlkill.batch.inputs import check_collisions, is_folder
from howlkill.cli.run import Run
from howlkill.cli.terminal import refuse
from howlkill.errors import HowlkillError
from howlkill.results import Result
from howlkill.settings import Settings
from howlkill.storage.event_lists import EventList, Listing
from howlkill.storage.outputs import explaining_os_errors, is_standard_stream
lazy from howlkill.batch.jobs import Job
lazy from howlkill.batch.journal import read_journal
lazy from howlkill.lab.paper import PaperRecipe

type _Recipe = PaperRecipe  # an alias stays lazy, where a dataclass would load the name itself
Plans = dict[Path, tuple[Settings, Listing | None]]
"""How to repair each recording."""


@dataclass(frozen=True)
class Request:
    """All that the user said about what to remove, and how."""

    settings: Settings
    listed: EventList | None
    paper: _Recipe | None

    @property
    def files(self) -> list[Path]:
        return [] if self.listed is None else [self.listed.path]

    def listing(self, path: Path, *, alone: bool) -> Listing | None:
        return None if self.listed is None else self.listed.for_recording(path, alone=alone)


def clean_into(folder: Path, paths: list[Path], request: Request, run: Run, *, dry_run: bool, stems: bool) -> None:
    looks_like_a_file = os.path.lexists(folder) or extension(folder) in EXTENSIONS or is_standard_stream(folder)
    if looks_like_a_file and not is_folder(folder):
        refuse(f"{folder}: is not a folder; to name the output itself, leave out -o: dehowl IN OUT")
    records = read_journal(folder)
    inputs = run.gather(paths, folder, records)
    alone = len(inputs.files) == 1
    if request.listed and not request.listed.is_json and not alone and not stems:
        refuse(f"{request.listed.path}: labels are for one recording, or --stems; for several, give detect's JSON")
    try:
        check_collisions(inputs.files, folder)
    except HowlkillError as error:
        refuse(str(error))

    files = [path for path, _ in inputs.files]
    plans = _plan_stems(files, request, run, inputs.failures) if stems else _plan_each(files, request, inputs.failures)
    jobs = [
        Job(path, settings, folder / name, records.get(name.as_posix()), request.paper, run.force, dry_run, listing)
        for path, name in inputs.files
        if path in plans
        for settings, listing in [plans[path]]
    ]
    if not dry_run:
        with explaining_os_errors(folder, "write"):
            folder.mkdir(parents=True, exist_ok=True)
    run.many(jobs, inputs.failures, [*files, *request.files], folder)


def _plan_each(files: list[Path], request: Request, failures: list[Result]) -> Plans:
    plans = {}
    for path in files:
        try:
            plans[path] = request.settings, request.listing(path, alone=len(files) == 1)
        except HowlkillError as error:
            failures.append(Result(str(path), "failed", error=str(error)))
    return plans


def _plan_stems(files: list[Path], request: Request, run: Run, failures: list[Result]) -> Plans:
    survey = run.survey(list(dict.fromkeys(files)), request.settings, request.listed)
    failures += [result for result in survey.results if result.error]
    return {stem.path: (stem.own_settings(request.settings), Listing(its)) for stem, its in survey.findings.items()}
