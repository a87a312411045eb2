"""The steps of a rebuild, in order. Each reads the scenes, and the models that the steps before it saved."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from howlkill.models import save_arrays
from training import canceller, first_look, leveller, mapper, remover, second_look, validation
from training.clips import Clip
from training.examples import Examples
from training.scenes import Scene
from training.work import Item, Recipe, for_each_scene

# How many scenes of each family the first look learns from, and the second. A seventh of them are held out.
FIRST_SCENES = {
    "feedback": 9000,
    "clean": 7000,
    "everyday": 1500,
    "ringing": 1500,
    "subtle": 2400,
    "lone feedback": 1400,
    "lone sounds": 2000,
}
SECOND_SCENES = {
    "feedback": 5600,
    "clean": 9800,
    "everyday": 5600,
    "ringing": 2380,
    "subtle": 2100,
    "lone feedback": 4480,
    "lone sounds": 5250,
    "phrases": 1400,
    "bare": 1540,
    "long music": 2100,
    "lone bells": 560,
    "signals": 2450,
    "whistles": 1120,
}
SECOND_FROM = 700_000  # an index that the first look's scenes never reach
FEWEST_SCENES = 2
# How often a scene of each kind is used for the mask, which is slow to prepare, and for the models of ducking.
MASK_SHARES = {"echo": 0.8, "runaway": 0.7, "chirp": 0.7, "ringing": 0.25, "swell": 1.0, "whistle": 1.0, "wild": 0.4}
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

    def scenes(self, counts: Mapping[str, int], first: int = 0, *, held_out: bool = False) -> list[Item]:
        recipes = (
            Recipe(first + index, family, self.clips, self.rooms)
            for family, count in counts.items()
            for index in range(max(FEWEST_SCENES, round(count * self.scale)))
        )
        return [recipe for recipe in recipes if recipe.held_out == held_out]

    def real(self, *, held_out: bool = False) -> list[Item]:
        return [clip for clip in self.recordings if clip.held_out == held_out]

    def steps(self, usual: int) -> int:
        return max(20, round(usual * self.scale))

    def save(self, name: str, arrays: Mapping[str, Any], examples: int) -> None:
        save_arrays(name, arrays, {**self.origin, "examples": examples})
        logging.info("saved %s, from %d examples", name, examples)


def train_overview(build: Build) -> None:
    maps = _all(mapper.maps_of, build.scenes(FIRST_SCENES) + build.real())
    build.save("overview", vars(mapper.fit_map(maps, build.steps(7000))), len(maps))


def train_sieve(build: Build) -> None:
    items = build.scenes({family: count // 11 for family, count in FIRST_SCENES.items()})
    examples = Examples.join(_all(first_look.outlines_of, items))
    build.save("sieve", first_look.fit_sieve(examples, build.steps(5000)).arrays(), len(examples))


def train_judge(build: Build) -> None:
    examples = Examples.join(_all(first_look.tracks_of, build.scenes(FIRST_SCENES) + build.real()))
    build.save("judge", vars(first_look.fit_judge(examples, build.steps(1200))), len(examples))


def train_second_look(build: Build) -> None:
    scenes = for_each_scene(second_look.gather_examples, build.scenes(SECOND_SCENES, SECOND_FROM) + build.real())
    for model in second_look.fit_second_look(scenes, build.steps):
        build.save(*model)


def train_canceller(build: Build) -> None:
    ringing = partial(_by_chance, canceller.lines_of, _is_ringing)
    found = for_each_scene(ringing, build.scenes({"feedback": 9000, "ringing": 1500}))
    lines = list(filter(None, found + for_each_scene(canceller.lines_of, build.scenes({"clean": 2300}))))
    build.save("loop", canceller.fit_canceller(lines, build.steps(6000)).arrays(), len(lines))


def train_masks(build: Build) -> None:
    some = partial(_by_chance, remover.cells_of, _mask_share)
    found = for_each_scene(some, build.scenes({"feedback": 9000, "subtle": 2400, "lone feedback": 1400}))
    found += for_each_scene(remover.cells_of, build.scenes({"phrases": 800, "everyday": 500}))
    for model, steps, hidden in (("tone_mask", 20_000, (64, 24)), ("band_mask", 12_000, (64, 32))):
        cells = [each for each in found if each and each.model == model]
        build.save(model, remover.fit_mask(cells, build.steps(steps), hidden).arrays(), len(cells))


def train_leveller(build: Build) -> None:
    some = partial(_by_chance, leveller.duckings_of, _ducking_share)
    stretches = _all(some, build.scenes({"feedback": 9000, "subtle": 2400}))
    build.save("ducking", vars(leveller.fit_ducking(stretches)), len(stretches))
    build.save("lift", leveller.fit_lift(stretches, build.steps(4000)).arrays(), len(stretches))


def validate(build: Build) -> None:
    items = build.scenes(SECOND_SCENES, held_out=True) + build.real(held_out=True)
    print(validation.report(for_each_scene(validation.verdict_on, items)), flush=True)


def _all[Result](work: Callable[[Scene], list[Result] | None], items: list[Item]) -> list[Result]:
    return [each for its in for_each_scene(work, items) for each in its or ()]


def _by_chance[Result](work: Callable[[Scene], Result], share: Callable[[Scene], float], scene: Scene) -> Result | None:
    return work(scene) if np.random.default_rng([1, scene.identity]).random() < share(scene) else None


def _is_ringing(scene: Scene) -> bool:
    return scene.kind == "ringing"


def _mask_share(scene: Scene) -> float:
    return MASK_SHARES.get(scene.kind, USUAL_MASK_SHARE)


def _ducking_share(scene: Scene) -> float:
    return bool(scene.ducking_db.size) or UNDUCKED_SHARE * (scene.kind != "ringing")


STEPS: dict[str, Callable[[Build], None]] = {
    "overview": train_overview,
    "sieve": train_sieve,
    "judge": train_judge,
    "second-look": train_second_look,
    "canceller": train_canceller,
    "masks": train_masks,
    "leveller": train_leveller,
    "validate": validate,
}
