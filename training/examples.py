"""Candidates with their features and labels, which the detector's models learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from howlkill.detection.blocks import Scanned
from howlkill.detection.candidates import Described, Features
from howlkill.detection.tones import dies_away
from training.clips import FOLDS
from training.labels import FEEDBACK, PROGRAMME, UNCLEAR, Truth, label_tracks
from training.scenes import Scene

# Bells and beepers are in every everyday scene, and in few real recordings. Real music is where false alarms were.
PROGRAMME_WEIGHTS = {"everyday": 0.4, "music": 2.0, "notes": 1.5}


@dataclass(frozen=True)
class Examples:
    """One row a candidate. `about` holds its label and weight, and may hold its scene, fold and `CANDIDATE`."""

    features: Features
    about: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.about["label"])

    def __getitem__(self, rows: np.ndarray) -> Examples:
        return Examples(*({name: values[rows] for name, values in table.items()} for table in vars(self).values()))

    @classmethod
    def of(cls, described: Described, scene: Scene, labels: np.ndarray, weights: np.ndarray) -> Examples:
        about = {"label": labels, "weight": weights, "fold": np.full(len(labels), scene.fold)}
        features = {name: values.astype(np.float32) for name, values in described.features.items()}
        return cls(features, about | {"candidate": described.candidates})

    @classmethod
    def join(cls, parts: Sequence[Examples]) -> Examples:
        return cls(stacked([part.features for part in parts]), stacked([part.about for part in parts]))

    @property
    def known(self) -> Examples:
        return self[self.about["label"] != UNCLEAR]

    @property
    def lesson(self) -> tuple[Features, np.ndarray, np.ndarray]:
        """The features, labels and weights."""
        return self.features, self.about["label"], self.about["weight"]

    @property
    def folds(self) -> list[np.ndarray]:
        """The rows of each fold's artists."""
        return [self.about["fold"] == fold for fold in range(FOLDS)]

    def by_scene(self) -> dict[int, np.ndarray]:
        """Each scene's rows, which lie together."""
        scenes = self.about["scene"]
        return {
            int(scenes[rows[0]]): rows for rows in np.split(np.arange(len(self)), np.flatnonzero(np.diff(scenes)) + 1)
        }


def stacked(tables: Sequence[Features]) -> Features:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def programme_weight(scene: Scene) -> float:
    return PROGRAMME_WEIGHTS.get(scene.programme, 1.0)


def labelled_tracks(truth: Truth, scanned: Scanned) -> tuple[np.ndarray, np.ndarray]:
    """Each track's label and weight. A howl counts by its share of the feedback, and for more in a long scene, where
    howls are scarcer."""
    labels, share = label_tracks(truth, scanned)
    worth = 2 * np.maximum(share, 1e-3 * scanned.tracks.sizes).clip(0.03, 0.5)
    worth *= np.sqrt(max(len(scanned.scan.total_db) / 200, 0.5))
    return labels, np.where(labels == FEEDBACK, worth, programme_weight(truth.scene))


def with_lookalikes_stressed(tracks: Examples, times: float) -> Examples:
    """In a talk nearly all that holds a pitch is feedback, so the bells, beeps and hum that do must not be outvoted."""
    features, labels, weights = tracks.lesson
    lookalike = (labels == PROGRAMME) & (features["speech"] > 0) & (features["length"] > 2)
    return Examples(features, tracks.about | {"weight": weights * np.where(lookalike, times, 1)})


def without_struck(examples: Examples) -> Examples:
    """With no talk beside it, a loop that rings out after a knock is just like a bell, and must not teach that a
    bell is feedback."""
    features = examples.features
    if "summit_place" in features:
        struck = dies_away(features)
    else:
        struck = (features["rise_steps"] <= 2) & (features["trend"] < -2) & (features["length"] > 2.5)
    struck &= features["speech"] < 0
    labels = np.where(struck & (examples.about["label"] == FEEDBACK), UNCLEAR, examples.about["label"])
    return Examples(features, examples.about | {"label": labels, "weight": examples.about["weight"] * (1 + 2 * struck)})
