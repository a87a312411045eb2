"""The steps of a rebuild, in order. Each reads the scenes, and the models that the steps before it saved."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from howlkill.models import save_arrays
from training import canceller, first_look, judges, leveller, mapper, remover, validation
from training.clips import HELD_OUT, Clip
from training.examples import Examples
from training.labels import STABLE
from training.scenes import Scene, fold_of
from training.work import Item, Recipe, for_each_scene

# How many scenes of each family there are. A seventh of them are held out.
SCENES = {
    "feedback": 8400,
    "clean": 8800,
    "everyday": 4000,
    "ringing": 2600,
    "subtle": 2600,
    "lone feedback": 4000,
    "lone sounds": 4400,
    "phrases": 1100,
    "bare": 1600,
    "long music": 1400,
    "lone bells": 500,
    "signals": 1900,
    "whistles": 800,
    "moving": 1300,
}
MAP_SHARE, SIEVE_SHARE = 0.45, 0.07  # of the scenes. These models are small, and the map's cues fill much memory
FEWEST_SCENES = 2
# How often a scene of each kind is used for the mask, which is slow to prepare, and for the models of ducking.
MASK_SHARES = {"echo": 0.7, "runaway": 0.6, "ringing": 0.2, "swell": 0.7, "whistle": 0.7, "wild": 0.7, "moving": 0.6}
USUAL_MASK_SHARE, UNDUCKED_SHARE = 0.5, 0.18


@dataclass(frozen=True)
class Build:
    """`recordings` are the real ones among `clips`. `scale` is the share of the usual amount of data and training.
    `origin` is what each model records of its making."""

    clips: list[Clip]
    recordings: list[Clip]
    rooms: list[Path]
    scale: float
    origin: Mapping[str, object]

    def scenes(self, share: float = 1.0, families: Iterable[str] = SCENES, *, held_out: bool = False) -> list[Item]:
        return [
            Recipe(index, family, self.clips, self.rooms)
            for family in families
            for index in range(max(FEWEST_SCENES, round(SCENES[family] * share * self.scale)))
            if (fold_of(index) == HELD_OUT) == held_out
        ]

    def real(self, *, held_out: bool = False) -> list[Item]:
        return [clip for clip in self.recordings if (clip.fold == HELD_OUT) == held_out]

    def steps(self, usual: int) -> int:
        return max(20, round(usual * self.scale))

    def save(self, name: str, arrays: Mapping[str, Any], examples: int) -> None:
        save_arrays(name, arrays, {**self.origin, "examples": examples})
        logging.info("saved %s, from %d examples", name, examples)


def train_overview(build: Build) -> None:
    maps = _all(mapper.maps_of, build.scenes(MAP_SHARE) + build.real())
    build.save("overview", vars(mapper.fit_map(maps, build.steps(8000))), len(maps))


def train_sieve(build: Build) -> None:
    examples = Examples.join(_all(first_look.outlines_of, build.scenes(SIEVE_SHARE)))
    build.save("sieve", first_look.fit_sieve(examples, build.steps(5000)).arrays(), len(examples))


def train_judges(build: Build) -> None:
    scenes = for_each_scene(judges.gather_examples, build.scenes() + build.real())
    for model in judges.fit_judges(scenes, build.steps):
        build.save(*model)


def train_canceller(build: Build) -> None:
    scenes = build.scenes(1, ["ringing"]) + build.scenes(0.5, ["phrases", "bare"]) + build.scenes(0.3, ["long music"])
    lines = list(filter(None, for_each_scene(partial(_by_chance, canceller.lines_of, _is_stable), scenes)))
    build.save("loop", canceller.fit_canceller(lines, build.steps(6000)).arrays(), len(lines))


def train_masks(build: Build) -> None:
    some = partial(_by_chance, remover.cells_of, _mask_share)
    found = for_each_scene(some, build.scenes(1, ["feedback", "subtle", "moving"]))
    found += for_each_scene(remover.cells_of, build.scenes(0.15, ["lone feedback"]) + build.scenes(0.6, ["phrases"]))
    for model, steps, hidden in (("tone_mask", 20_000, (64, 24)), ("band_mask", 12_000, (64, 32))):
        cells = [each for each in found if each and each.model == model]
        build.save(model, remover.fit_mask(cells, build.steps(steps), hidden).arrays(), len(cells))


def train_leveller(build: Build) -> None:
    some = partial(_by_chance, leveller.duckings_of, _ducking_share)
    stretches = _all(some, build.scenes(1, ["feedback", "subtle", "moving"]))
    build.save("ducking", vars(leveller.fit_ducking(stretches)), len(stretches))
    build.save("lift", leveller.fit_lift(stretches, build.steps(4000)).arrays(), len(stretches))


def validate(build: Build) -> None:
    items = build.scenes(held_out=True) + build.real(held_out=True)
    print(validation.report(for_each_scene(validation.verdict_on, items)), flush=True)


def _all[Result](work: Callable[[Scene], list[Result] | None], items: list[Item]) -> list[Result]:
    return [each for its in for_each_scene(work, items) for each in its or ()]


def _by_chance[Result](work: Callable[[Scene], Result], share: Callable[[Scene], float], scene: Scene) -> Result | None:
    return work(scene) if np.random.default_rng([1, scene.identity]).random() < share(scene) else None


def _is_stable(scene: Scene) -> bool:
    return scene.kind in (*STABLE, "clean")


def _mask_share(scene: Scene) -> float:
    return MASK_SHARES.get(scene.kind, USUAL_MASK_SHARE)


def _ducking_share(scene: Scene) -> float:
    return bool(scene.ducking_db.size) or UNDUCKED_SHARE * (scene.kind != "ringing")


STEPS: dict[str, Callable[[Build], None]] = {
    "overview": train_overview,
    "sieve": train_sieve,
    "judges": train_judges,
    "canceller": train_canceller,
    "masks": train_masks,
    "leveller": train_leveller,
    "validate": validate,
}
