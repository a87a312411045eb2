"""Training the models that follow the first look: close-ups, modes, surges, echoes, ringing and context.

Each is told the odds that those before it gave. So all learn from scenes that the first look never saw, and pass on
odds that were given by a copy of themselves that never saw the scene.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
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
from howlkill.detection.tones import both_looks, first_look, sieve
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
from training.labels import FEEDBACK, Truth, label_modes, label_ringing, label_surge
from training.scenes import Scene

FOLDS = 3
CLOSEUP_STEPS, SPAN_ROUNDS, ECHO_ROUNDS, CONTEXT_ROUNDS = 11_000, 500, 250, 250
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
    """A scene's examples by model, and the tones that the first look ruled out."""

    identity: int
    examples: dict[str, Examples]
    innocent: np.ndarray


def gather_examples(scene: Scene) -> Gathered:
    truth, innocent, parts = Truth.of(scene), [new_candidates(0)], defaultdict(list)
    for scanned in (block.analyse() for block in plan_blocks(scene.source)):
        if scanned.own.any() and len(chosen := sieve(outlines := outline(scanned), scanned.own)):
            labels, weights = labelled_tracks(truth, scanned)
            tones = Examples.of(first_look(scanned, outlines, chosen), scene, labels[chosen], weights[chosen])
            tones.about["closeup"] = closeups(scanned, scanned.tracks.select(chosen)).astype(np.float16)
            plausible = tones.features["odds"] > LEAST_LOG_ODDS
            parts["closeup"].append(tones[plausible])
            innocent.append(tones.about["candidate"][~plausible])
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
    return Gathered(scene.identity, {name: Examples.join(its) for name, its in parts.items()}, np.concatenate(innocent))


def fit_second_look(scenes: Sequence[Gathered], scaled: Callable[[int], int]) -> Iterator[tuple[str, Any, int]]:
    """Each model's name, arrays, and number of examples. `scaled` gives the steps to take for a usual number."""
    tones, modes, surges, ringing = (
        Examples.join([scene.examples[name] for scene in scenes if name in scene.examples])
        for name in ("closeup", "mode", "surge", "ringing")
    )
    tones = with_lookalikes_stressed(without_struck(tones), 1.5)
    yield "closeup", _fit_closeups(tones, scaled(CLOSEUP_STEPS)).arrays(), len(tones)
    yield "mode", vars(_cross_fit(modes, scaled(SPAN_ROUNDS))), len(modes)

    plausible, its_modes = _candidates(tones), _candidates(modes)
    all_tones = {scene.identity: np.concatenate([plausible[scene.identity], scene.innocent]) for scene in scenes}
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

    tones = _in_context(tones, [_candidates(surges), _candidates(ringing), its_modes])
    yield "context", vars(_fit_context(tones.known, scaled(CONTEXT_ROUNDS))), len(tones)


def _folds(examples: Examples) -> list[np.ndarray]:
    return [(examples.about["scene"] >> 20) % FOLDS == fold for fold in range(FOLDS)]


def _candidates(examples: Examples) -> dict[int, np.ndarray]:
    by_scene = {scene: examples.about["candidate"][rows] for scene, rows in examples.by_scene().items()}
    return defaultdict(lambda: new_candidates(0), by_scene)


def _fit_closeups(tones: Examples, steps: int) -> SequenceNetwork:
    """A member for each fold, which also judges the candidates that it did not see."""
    members = []
    for unseen in _folds(tones):
        seen = tones[~unseen].known
        members.append(fit_closeup(seen.about["closeup"], *seen.lesson, steps))
        for rows in np.split(np.flatnonzero(unseen), range(PREDICTED_ROWS, unseen.sum(), PREDICTED_ROWS)):
            some = tones[rows]
            second = members[-1](some.about["closeup"].astype(np.float32), some.features)
            tones.about["candidate"]["log_odds"][rows] = both_looks(some.features["odds"], second)
    return together(members)


def _cross_fit(examples: Examples, rounds: int) -> Trees:
    """Trees from all the examples. Each candidate is also judged, by trees that did not see it."""

    def fit(seen: Examples) -> Trees:
        return fit_trees(*seen.known.lesson, num_iterations=rounds, **SPAN_OPTIONS)

    for unseen in _folds(examples):
        examples.about["candidate"]["log_odds"][unseen] = fit(examples[~unseen])(examples[unseen].features)
    return fit(examples)


def _fit_echo(surges: Examples, rounds: int) -> Trees:
    """Whether a surge that is feedback comes from an echo loop."""
    surges = surges[surges.about["label"] == FEEDBACK]
    return fit_trees(
        surges.features, surges.about["is_echo"], surges.about["weight"], num_iterations=rounds, **SPAN_OPTIONS
    )


def _in_context(tones: Examples, others: list[dict[int, np.ndarray]]) -> Examples:
    """The tones that are still plausible, described by their relations within their scenes."""
    tones = Examples({}, {name: values for name, values in tones.about.items() if name != "closeup"})
    tones = tones[np.lexsort((tones.about["candidate"]["start_s"], tones.about["scene"]))]
    tones = tones[tones.about["candidate"]["log_odds"] > LEAST_LOG_ODDS]
    told: list[Features] = [
        relations(Evidence(its, *(by_scene[scene] for by_scene in others))) for scene, its in _candidates(tones).items()
    ]
    return replace(tones, features=stacked(told))


def _fit_context(tones: Examples, rounds: int) -> Trees:
    features, labels, weights = tones.lesson
    options = {"learning_rate": 0.05, "num_leaves": 8, "min_data_in_leaf": 80, "lambda_l2": 20}
    rising = [
        int(name.endswith("odds") and not name.endswith("loudest_odds") and name != "elsewhere_odds")
        for name in features
    ]
    return fit_trees(
        features, labels, weights**0.75, features["odds"], num_iterations=rounds, monotone_constraints=rising, **options
    )
