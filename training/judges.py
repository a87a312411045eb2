"""Training the judges: of tracks, close-ups, modes, surges, echoes, ringing and context.

Each is told the odds that those before it gave. A model is too sure of the artists that it learned from, so the odds
that it passes on were given by a copy of itself that never heard the scene's artists.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from howlkill.detection.blocks import plan_blocks
from howlkill.detection.candidates import LEAST_LOG_ODDS, Evidence, Features, new_candidates
from howlkill.detection.closeup import closeups
from howlkill.detection.context import relations
from howlkill.detection.features import outline
from howlkill.detection.ringing import find_ringing
from howlkill.detection.surge_features import describe_surges
from howlkill.detection.surges import find_surges
from howlkill.detection.tones import both_looks, describe_tracks, sieve
from howlkill.detection.witnesses import witnesses_of_ringing, witnesses_of_surges
from howlkill.models.sequence import SequenceNetwork
from howlkill.models.trees import Trees
from training.boost import fit_trees
from training.closeup import fit_closeup, together
from training.examples import (
    Examples,
    labelled_tracks,
    programme_weight,
    stacked,
    with_lookalikes_stressed,
    without_struck,
)
from training.first_look import fit_judge
from training.labels import FEEDBACK, UNCLEAR, Truth, label_modes, label_ringing, label_surge
from training.scenes import Scene

JUDGE_ROUNDS, COPY_ROUNDS, CLOSEUP_STEPS = 1200, 400, 14_000
SPAN_ROUNDS, ECHO_ROUNDS, CONTEXT_ROUNDS = 500, 250, 400
SPAN_OPTIONS = {
    "learning_rate": 0.05,
    "num_leaves": 24,
    "min_data_in_leaf": 15,
    "feature_fraction": 0.3,
    "extra_trees": True,
}
PREDICTED_ROWS = 2000


@dataclass(frozen=True)
class Gathered:
    """A scene's examples by model, and the close-ups of its tracks, block by block."""

    examples: dict[str, Examples]
    closeups: list[np.ndarray]


def gather_examples(scene: Scene) -> Gathered:
    truth, sequences, parts = Truth.of(scene), [], defaultdict(list)
    for scanned in (block.analyse() for block in plan_blocks(scene.source)):
        if scanned.own.any() and len(chosen := sieve(outlines := outline(scanned), scanned.own)):
            labels, weights = labelled_tracks(truth, scanned)
            described = describe_tracks(scanned, outlines, chosen)
            parts["judge"].append(Examples.of(described, scene, labels[chosen], weights[chosen]))
            sequences.append(closeups(scanned, scanned.tracks.select(chosen)).astype(np.float16))
        if outlined := find_surges(scanned):
            surges = describe_surges(scanned, outlined)
            labels = np.array([label_surge(truth, surge) for surge in surges.candidates])
            weights = np.where(labels == FEEDBACK, len(labels) ** -0.5, programme_weight(scene))
            parts["surge"].append(examples := Examples.of(surges, scene, labels, weights))
            examples.about["is_echo"] = np.full(len(labels), scene.kind == "echo")
        if found := find_ringing(scanned):
            span, modes = found
            labels = np.array([label_ringing(truth, span.candidates[0])])
            weights = np.where(labels == FEEDBACK, 1, programme_weight(scene))
            parts["ringing"].append(Examples.of(span, scene, labels, weights))
            labels = label_modes(truth, modes.candidates)
            parts["mode"].append(Examples.of(modes, scene, labels, np.ones(len(labels))))
    return Gathered({name: Examples.join(its) for name, its in parts.items()}, sequences)


def fit_judges(scenes: Sequence[Gathered], scaled: Callable[[int], int]) -> Iterator[tuple[str, Any, int]]:
    """Each model's name, arrays, and number of examples. `scaled` gives the steps to take for a usual number."""
    tones, modes, surges, ringing = (_joined(scenes, name) for name in ("judge", "mode", "surge", "ringing"))
    yield "judge", vars(fit_judge(tones, scaled(JUDGE_ROUNDS))), len(tones)
    _cross_judge(tones, partial(fit_judge, rounds=scaled(COPY_ROUNDS)))
    tones.features["odds"] = tones.about["candidate"]["log_odds"].astype(np.float32)
    plausible = tones.features["odds"] > LEAST_LOG_ODDS
    every_sequence = (sequence for scene in scenes for block in scene.closeups for sequence in block)
    sequences = np.array(list(compress(every_sequence, plausible)))
    doubted = with_lookalikes_stressed(without_struck(tones[plausible]), 1.5)
    yield "closeup", _fit_closeups(doubted, sequences, scaled(CLOSEUP_STEPS)).arrays(), len(doubted)
    tones.about["candidate"][plausible] = doubted.about["candidate"]
    yield "mode", vars(_cross_fit(modes, scaled(SPAN_ROUNDS))), len(modes)

    all_tones, its_modes = _candidates(tones), _candidates(modes)
    told = [witnesses_of_surges(its, all_tones[scene]) for scene, its in _candidates(surges).items()]
    surges = without_struck(replace(surges, features=surges.features | stacked(told)))
    yield "surge", vars(_cross_fit(surges, scaled(SPAN_ROUNDS))), len(surges)
    yield "echo", vars(_fit_echo(surges, scaled(ECHO_ROUNDS))), len(surges)

    told = [
        witnesses_of_ringing(
            span[None], its_modes[scene][its_modes[scene]["start_s"] == span["start_s"]], all_tones[scene]
        )
        for scene, span in zip(ringing.about["scene"].tolist(), ringing.about["candidate"], strict=True)
    ]
    ringing = replace(ringing, features=ringing.features | stacked(told))
    yield "ringing", vars(_cross_fit(ringing, scaled(SPAN_ROUNDS))), len(ringing)

    tones = _in_context(doubted, [_candidates(surges), _candidates(ringing), its_modes])
    yield "context", vars(_fit_context(tones.known, scaled(CONTEXT_ROUNDS))), len(tones)


def _joined(scenes: Sequence[Gathered], name: str) -> Examples:
    """One model's examples, each with the number of its scene."""
    parts = {number: scene.examples[name] for number, scene in enumerate(scenes) if name in scene.examples}
    joined = Examples.join(list(parts.values()))
    joined.about["scene"] = np.repeat(list(parts), list(map(len, parts.values())))
    return joined


def _candidates(examples: Examples) -> dict[int, np.ndarray]:
    by_scene = {scene: examples.about["candidate"][rows] for scene, rows in examples.by_scene().items()}
    return defaultdict(lambda: new_candidates(0), by_scene)


def _fit_closeups(tones: Examples, sequences: np.ndarray, steps: int) -> SequenceNetwork:
    """A member for each fold, which also judges the candidates that it did not see."""
    members = []
    for unseen in tones.folds:
        seen = ~unseen & (tones.about["label"] != UNCLEAR)
        members.append(fit_closeup(sequences[seen], *tones[seen].lesson, steps))
        for rows in np.split(np.flatnonzero(unseen), range(PREDICTED_ROWS, unseen.sum(), PREDICTED_ROWS)):
            features = tones[rows].features
            second = members[-1](sequences[rows].astype(np.float32), features)
            tones.about["candidate"]["log_odds"][rows] = both_looks(features["odds"], second)
    return together(members)


def _cross_judge(examples: Examples, fit: Callable[[Examples], Trees]) -> None:
    """Give each candidate the log odds of trees that were fitted to the other folds."""
    for unseen in examples.folds:
        examples.about["candidate"]["log_odds"][unseen] = fit(examples[~unseen])(examples[unseen].features)


def _cross_fit(examples: Examples, rounds: int) -> Trees:
    """Trees from all the examples. Each candidate is also judged, by trees that did not see it."""

    def fit(seen: Examples) -> Trees:
        return fit_trees(*seen.known.lesson, num_iterations=rounds, **SPAN_OPTIONS)

    _cross_judge(examples, fit)
    return fit(examples)


def _fit_echo(surges: Examples, rounds: int) -> Trees:
    """Whether a surge that is feedback comes from an echo loop."""
    surges = surges[surges.about["label"] == FEEDBACK]
    return fit_trees(
        surges.features, surges.about["is_echo"], surges.about["weight"], num_iterations=rounds, **SPAN_OPTIONS
    )


def _in_context(tones: Examples, others: list[dict[int, np.ndarray]]) -> Examples:
    """The tones that are still plausible, described by their relations within their scenes."""
    tones = Examples({}, tones.about)
    tones = tones[np.lexsort((tones.about["candidate"]["start_s"], tones.about["scene"]))]
    tones = tones[tones.about["candidate"]["log_odds"] > LEAST_LOG_ODDS]
    told: list[Features] = [
        relations(Evidence(its, *(by_scene[scene] for by_scene in others))) for scene, its in _candidates(tones).items()
    ]
    return replace(tones, features=stacked(told))


def _fit_context(tones: Examples, rounds: int) -> Trees:
    features, labels, weights = tones.lesson
    options = {"learning_rate": 0.05, "num_leaves": 12, "min_data_in_leaf": 80, "lambda_l2": 20}
    rising = [
        int(name.endswith("odds") and not name.endswith("loudest_odds") and name != "elsewhere_odds")
        for name in features
    ]
    return fit_trees(
        features, labels, weights**0.75, features["odds"], num_iterations=rounds, monotone_constraints=rising, **options
    )
