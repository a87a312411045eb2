"""Training the three networks of detection: the sieve, the judge and the context."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from howlkill.detection.candidates import sieve, summarise
from howlkill.detection.company import describe
from howlkill.detection.context import LEAST_ODDS, relations
from howlkill.detection.features import Features, outline
from howlkill.network import MODELS, Network, logistic
from training.fit import average, fit_classifier
from training.labels import FEEDBACK, PROGRAMME, UNCLEAR, label_tracks, scene_blocks
from training.scenes import FOLDS, Scene

SIEVE_SAMPLE = 60  # programme tracks drawn from each block


@dataclass(frozen=True)
class Examples:
    """One row a track. `about` holds its scene, fold, label, weight and `CANDIDATE`."""

    features: Features
    about: dict[str, np.ndarray]

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(*({name: x[rows] for name, x in table.items()} for table in (self.features, self.about)))

    @staticmethod
    def join(parts: list["Examples"]) -> "Examples":
        def stack(tables: list[Features]) -> Features:
            return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

        return Examples(stack([part.features for part in parts]), stack([part.about for part in parts]))


def collect(paths: list[Path], *, sieved: bool) -> Examples:
    """Every feature of the tracks that pass the sieve, or else the outlines of a sample of all tracks."""
    batches = np.array_split(np.arange(len(paths)), len(paths) // 200 + 1)
    jobs = (delayed(_collect)({index: paths[index] for index in batch}, sieved) for batch in batches)
    return Examples.join(Parallel(-1)(jobs))


def _collect(paths: dict[int, Path], sieved: bool) -> Examples:
    parts = []
    for index, path in paths.items():
        scene, rng = Scene.load(path), np.random.default_rng(index)
        for block in scene_blocks(scene):
            scan, tracks, own = block.analyse()
            if not own.any():
                continue
            outlines = outline(scan, tracks)
            labels, share = label_tracks(scene, block, scan, tracks)
            weights = np.where(labels == FEEDBACK, np.sqrt(share.clip(0.01, 1)), 1)
            if sieved:
                chosen = sieve(outlines, own)
            else:
                appeal = np.exp(outlines["length"] + 0.1 * outlines["under_strongest"])
                chance = np.where(labels == FEEDBACK, 1, np.minimum(1, SIEVE_SAMPLE * appeal / appeal.sum() + 0.02))
                chosen, weights = np.flatnonzero(rng.random(len(tracks)) < chance), weights / chance
            if len(chosen):
                features = describe(scan, tracks, outlines, chosen) if sieved else {n: x[chosen] for n, x in outlines.items()}
                about = {"label": labels[chosen], "weight": weights[chosen], "share": share[chosen]}
                about |= {name: np.full(len(chosen), x) for name, x in (("scene", index), ("fold", scene.fold))}
                about["candidate"] = summarise(scan, tracks.select(chosen))
                parts.append(Examples({name: x.astype(np.float32) for name, x in features.items()}, about))
    return Examples.join(parts)


def _fit(examples: Examples, hidden: tuple[int, ...], **options: float) -> Network:
    known = examples[examples.about["label"] != UNCLEAR]
    return fit_classifier(known.features, known.about["label"], known.about["weight"], hidden, **options)


def train_sieve(paths: list[Path]) -> None:
    examples = collect(paths, sieved=False)
    examples.about["weight"][examples.about["label"] == FEEDBACK] *= 10  # what it drops is lost for good
    _fit(examples, (32, 16), steps=6000).save(MODELS / "sieve.npz")


def cross_fit(examples: Examples, fit: Callable[[Examples, int], Network]) -> tuple[Network, np.ndarray]:
    """The mean of one network for each fold left out, and each row's odds by the network that never saw it."""
    folds, odds = examples.about["fold"], np.zeros(len(examples.about["fold"]))
    networks = Parallel(-1)(delayed(fit)(examples[folds != fold], fold) for fold in range(FOLDS))
    for fold, network in enumerate(networks):
        odds[folds == fold] = network(examples[folds == fold].features)[0]
    return average(networks), odds


def fit_judge(examples: Examples, seed: int) -> Network:
    """Two networks, the second with extra weight on the first's false alarms."""
    first = _fit(examples, (96, 32), steps=5000, dropout=0.1, seed=seed)
    alarm = logistic(first(examples.features)[0] + 2) * (examples.about["label"] == PROGRAMME)
    stressed = Examples(examples.features, examples.about | {"weight": examples.about["weight"] * (1 + 3 * alarm)})
    return average([first, _fit(stressed, (96, 32), steps=5000, dropout=0.1, seed=FOLDS + seed)])


def in_context(examples: Examples, odds: np.ndarray) -> Examples:
    """The plausible rows, described by their relations within their scenes."""
    examples.about["candidate"]["odds"] = odds
    rows = np.flatnonzero(odds > LEAST_ODDS)
    rows = rows[np.lexsort((examples.about["candidate"]["start_s"][rows], examples.about["scene"][rows]))]
    parts = []
    for scene_rows in np.split(rows, np.flatnonzero(np.diff(examples.about["scene"][rows])) + 1):
        about = {name: values[scene_rows] for name, values in examples.about.items()}
        parts.append(Examples(relations(about["candidate"]), about))
    return Examples.join(parts)


def train_judges(examples: Examples) -> Examples:
    """Save the judge and the context. Returns the plausible tracks, judged by networks that never saw their artist."""
    judge, odds = cross_fit(examples, fit_judge)
    judge.save(MODELS / "judge.npz")
    related = in_context(examples, odds)
    # Every howl counts alike here, so that the odds are those of the simulated population.
    related.about["weight"][:] = 1
    context, odds = cross_fit(related, lambda part, seed: _fit(part, (24, 12), steps=2500, seed=seed))
    context.save(MODELS / "context.npz")
    related.about["candidate"]["odds"] = odds
    return related
