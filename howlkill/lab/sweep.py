"""The howling paper's experiment: add two tones to clean audio, run the recipe over a grid, and score each run."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
lazy import librosa

from howlkill import __version__
from howlkill.audio.source import ArraySource
from howlkill.dsp.stft import Stft
from howlkill.errors import HowlkillError
from howlkill.lab.clips import Clip
from howlkill.lab.folder import VERSION, Folder
from howlkill.lab.model import HOWL_BASES, Masks, Model, magnitude_of
from howlkill.lab.score import score
from howlkill.lab.simulate import paper_tones
from howlkill.progress import Progress
from howlkill.runtime.blas import one_blas_thread
from howlkill.storage.journal import append_entry, read_entries

JOURNAL = "runs.jsonl"
_RUNS_IN_A_TASK = 32  # enough to pay for making the scene, few enough to lose little when stopped


class Cell(NamedTuple):
    """A point of the grid."""

    method: str
    k: int
    alpha_howl: float | None = None
    alpha_other: float | None = None
    beta: float | None = None

    def model(self, n_iter: int, seed: int) -> Model:
        return Model(
            method=self.method,
            n_components=self.k,
            alpha_howl=self.alpha_howl,
            alpha_other=self.alpha_other,
            beta=self.beta,
            n_iter=n_iter,
            seed=seed,
        )


class RunScore(NamedTuple):
    sdr_improvement_db: float
    dead_bases: int


class Summary(NamedTuple):
    """The runs of one cell. Failed runs count in the mean, as a user would get them."""

    runs: int
    sdr_improvement_db: float
    standard_error_db: float
    failure_rate: float


@dataclass(frozen=True)
class Excerpt:
    """Clean mono audio with a peak of 1. `digest` stands for its content, whatever the file is called."""

    name: str
    samples: NDArray[np.float32]
    digest: str

    @classmethod
    def of(cls, clip: Clip, rate: int) -> Excerpt:
        samples = clip.samples.mean(axis=0)
        if not samples.any():
            raise HowlkillError("is silent in mono, so there is nothing to score against", path=clip.name)
        digest = hashlib.sha256(f"{clip.rate}".encode() + samples.tobytes()).hexdigest()[:16]
        samples /= np.abs(samples).max()
        if clip.rate != rate:
            samples = librosa.resample(samples, orig_sr=clip.rate, target_sr=rate)
        return cls(clip.name, samples, digest)


def grid(
    ranks: Sequence[int], alphas_howl: Sequence[float], alphas_other: Sequence[float], betas: Sequence[float]
) -> list[Cell]:
    cells = []
    for rank in sorted(set(ranks)):
        for alphas in product(sorted(set(alphas_howl)), sorted(set(alphas_other))):
            cells.append(Cell("dirichlet" if min(alphas) > 0 else "dirichlet-extended", rank, *alphas))
        cells += [Cell("l1", rank, beta=beta) for beta in sorted(set(betas))]
    return cells


@dataclass(frozen=True)
class Sweep:
    """Every cell on every programme with every seed. A seed chooses both the tones and the starting factors."""

    programmes: Sequence[Excerpt]
    cells: Sequence[Cell]
    seeds: int
    n_iter: int
    rate: int
    stft: Stft

    def runs(self) -> Iterator[tuple[Excerpt, int, Cell]]:
        return product(self.programmes, range(self.seeds), self.cells)

    def key(self, programme: Excerpt, seed: int, cell: Cell) -> str:
        """All that a run's outcome depends on, so that it is reused only where it would come out the same."""
        framing = (self.rate, self.stft.size, self.stft.hop, self.stft.window_name)
        return " ".join(map(str, (__version__, programme.digest, seed, *cell, self.n_iter, *framing)))

    def complete(self, known: dict[str, RunScore], journal: Path, jobs: int, progress: Progress) -> None:
        """Do the runs that are not `known`, adding each to it and to the journal as it ends."""
        missing = [run for run in self.runs() if self.key(*run) not in known]
        tasks = []
        for _, group in groupby(missing, key=lambda run: (run[0].digest, run[1])):
            scene = list(group)
            programme, seed, _ = scene[0]
            for first in range(0, len(scene), _RUNS_IN_A_TASK):
                cells = {self.key(*run): run[2] for run in scene[first : first + _RUNS_IN_A_TASK]}
                tasks.append(delayed(_run_scene)(programme, seed, cells, self.n_iter, self.rate, self.stft))
        done = 0
        for outcomes in Parallel(min(jobs, len(tasks) or 1), return_as="generator_unordered")(tasks):
            append_entry(journal, VERSION, {"runs": outcomes})
            known.update(outcomes)
            done += len(outcomes)
            progress(done / len(missing))

    def summarise(self, known: dict[str, RunScore]) -> dict[Cell, Summary]:
        by_cell = defaultdict(list)
        for programme, seed, cell in self.runs():
            by_cell[cell].append(known[self.key(programme, seed, cell)])
        summaries = {}
        for cell, outcomes in by_cell.items():
            gains_db, dead = np.transpose(outcomes)
            error_db = gains_db.std() / max(len(outcomes) - 1, 1) ** 0.5
            summaries[cell] = Summary(len(outcomes), *np.round([gains_db.mean(), error_db, np.mean(dead > 0)], 4))
        return summaries

    def write_tables(self, known: dict[str, RunScore], folder: Folder) -> None:
        rows = ((run[0].name, run[1], *run[2], *known[self.key(*run)]) for run in self.runs())
        folder.write_table("sweep.csv", ("input", "seed", *Cell._fields, *RunScore._fields), rows)
        means = ((*cell, *summary) for cell, summary in self.summarise(known).items())
        folder.write_table("summary.csv", (*Cell._fields, *Summary._fields), means)


def read_journal(path: Path) -> dict[str, RunScore]:
    """The runs that earlier sweeps finished. Lines that are damaged, or of another version, are run again."""
    return read_entries(path, VERSION, _parse_runs)


def _parse_runs(entry: dict[str, Any]) -> dict[str, RunScore]:
    return {key: RunScore(float(gain_db), int(dead)) for key, (gain_db, dead) in entry["runs"].items()}


def _run_scene(
    programme: Excerpt, seed: int, cells: dict[str, Cell], n_iter: int, rate: int, stft: Stft
) -> dict[str, RunScore]:
    clean = ArraySource(programme.samples[:, None], rate)

    def sdr_db(samples: NDArray[np.float32]) -> float:
        return score(clean, ArraySource(samples[:, None], rate)).bss_sdr_db

    rng = np.random.default_rng([seed, int(programme.digest, 16)])
    mixture = paper_tones(programme.samples, rate, rng).mixture.astype(np.float32)
    spectra, magnitude, outcomes = stft.forward(mixture), magnitude_of(mixture[None], stft), {}
    with one_blas_thread():
        before_db = sdr_db(mixture)
        for key, cell in cells.items():
            factors = cell.model(n_iter, seed).fit(magnitude, track_cost=False)
            howl = stft.inverse(spectra * Masks(factors).of(HOWL_BASES), len(mixture))
            outcomes[key] = RunScore(round(sdr_db(mixture - howl) - before_db, 3), len(factors.dead))
    return outcomes
