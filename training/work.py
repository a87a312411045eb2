"""Running something over many scenes on every core. A scene is made when it is wanted, and is never stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from joblib import Parallel, delayed

from howlkill.runtime.blas import one_blas_thread
from howlkill.runtime.process import keep_freed_memory
from training.clips import Clip
from training.scenes import Scene, as_recorded, make_scene

BATCH = 100
CORES = -1  # all


@dataclass(frozen=True)
class Recipe:
    """All that a scene follows from."""

    index: int
    family: str
    clips: list[Clip]
    rooms: list[Path]


Item = Recipe | Clip
"""A scene to be simulated, or a clip to be taken as it was recorded."""


def on_every_core[Result](work: Callable[..., Result], jobs: Sequence) -> list[Result]:
    """Each call has new workers, so that they load the models as they now are."""
    batches = (jobs[first : first + BATCH] for first in range(0, len(jobs), BATCH))
    done = Parallel(CORES, "multiprocessing", batch_size=1)(delayed(_in_turn)(work, batch) for batch in batches)
    return [result for batch in done for result in batch]


def for_each_scene[Result](work: Callable[[Scene], Result], items: Sequence[Item]) -> list[Result]:
    return on_every_core(partial(_on_scene, work), items)


def _in_turn[Result](work: Callable[..., Result], jobs: Sequence) -> list[Result]:
    keep_freed_memory()
    with one_blas_thread():
        return [work(job) for job in jobs]


def _on_scene[Result](work: Callable[[Scene], Result], item: Item) -> Result:
    return work(
        as_recorded(item) if isinstance(item, Clip) else make_scene(item.index, item.family, item.clips, item.rooms)
    )
