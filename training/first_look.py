"""Training the sieve and the trees that take the first look at tracks."""

import numpy as np

from howlkill.detection.blocks import plan_blocks
from howlkill.detection.features import outline
from howlkill.models.network import Network, logistic
from howlkill.models.trees import Trees
from training.boost import fit_trees
from training.examples import Examples, labelled_tracks, with_lookalikes_stressed, without_struck
from training.fit import fit_classifier
from training.labels import FEEDBACK, PROGRAMME, Truth
from training.scenes import Scene

SIEVE_SAMPLE = 60  # programme tracks drawn from each block


def outlines_of(scene: Scene) -> list[Examples]:
    """The outlines of a sample of a scene's tracks, for the sieve."""
    truth, rng, parts = Truth.of(scene), np.random.default_rng(scene.identity), []
    for scanned in (block.analyse() for block in plan_blocks(scene.source)):
        if scanned.own.any():
            outlines, (labels, weights) = outline(scanned), labelled_tracks(truth, scanned)
            appeal = np.exp(
                outlines["length"] + 0.1 * outlines["under_strongest"] + 0.3 * outlines["top_mapped"].clip(-8, 2)
            )
            chance = np.where(labels == FEEDBACK, 1, np.minimum(1, SIEVE_SAMPLE * appeal / appeal.sum() + 0.02))
            examples = Examples(outlines, {"label": labels, "weight": weights / chance})
            parts.append(examples[rng.random(len(labels)) < chance])
    return parts


def fit_sieve(examples: Examples, steps: int) -> Network:
    features, labels, weights = examples.known.lesson
    weights[labels == FEEDBACK] *= 10  # what it drops is lost for good
    return fit_classifier(features, labels, weights, (32, 16), steps=steps)


def fit_judge(examples: Examples, rounds: int) -> Trees:
    """Quick trees find the programme's hardest tracks, which then weigh more, while most easy ones are left out."""
    examples = with_lookalikes_stressed(without_struck(examples), 3).known
    features, labels, weights = examples.lesson
    rng, options = np.random.default_rng(0), {"feature_fraction": 0.2, "min_data_in_leaf": 40}
    rough = fit_trees(*examples[rng.random(len(labels)) < 0.3].lesson, num_iterations=80, learning_rate=0.15, **options)
    alarm = logistic(rough(features) + 2) * (labels == PROGRAMME)
    chance = np.where(labels == FEEDBACK, 1, np.minimum(1, 0.08 + 15 * alarm))
    weights *= (1 + 2 * alarm) / chance
    # Random thresholds carry over to unheard artists better than the best ones do.
    options |= {"num_iterations": rounds, "learning_rate": min(0.15, 90 / rounds), "num_leaves": 48}
    return fit_trees(*examples[rng.random(len(labels)) < chance].lesson, extra_trees=True, **options)
