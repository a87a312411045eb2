"""Training the network that maps where a block's feedback is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from howlkill.detection.blocks import plan_blocks
from howlkill.detection.map_cues import map_cues
from howlkill.detection.scan import BANDS
from howlkill.models.convolution import MapNetwork
from training.fit import descend
from training.labels import UNCLEAR, Truth, label_map
from training.scenes import Scene

WIDTH = 24
STRIDES = (1, 2, 4, 9, 24)
BATCH_STEPS, LONGEST_CROP = 1600, 240
KIND_WEIGHTS = torch.tensor([0.05, 0.15, 0.05])  # of speech, ringing and echo, against the cells


@dataclass(frozen=True)
class Map:
    """A block's cues, and the answers of `label_map`. `appeal` is how often it is drawn, against the others."""

    cues: np.ndarray
    cells: np.ndarray
    kinds: np.ndarray
    appeal: float


def maps_of(scene: Scene) -> list[Map]:
    truth, maps = Truth.of(scene), []
    for block in plan_blocks(scene.source):
        cells, kinds = label_map(truth, block)
        appeal = 1.7 if truth.feedback.size else 1.0
        maps.append(Map(map_cues(block.scan()).astype(np.float16), cells.astype(np.float16), kinds, appeal))
    return maps


class MapLearner(torch.nn.Module):
    """`MapNetwork`, over (batch, steps, bands, cues)."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.entry, self.leave = torch.nn.Linear(inputs, WIDTH), torch.nn.Linear(WIDTH, 4)

        def layers(make) -> torch.nn.ModuleList:  # type: ignore[no-untyped-def]
            return torch.nn.ModuleList(map(make, STRIDES))

        self.in_time = layers(lambda s: torch.nn.Conv2d(WIDTH, WIDTH, (3, 1), padding=(s, 0), dilation=(s, 1)))
        self.in_frequency = layers(lambda _: torch.nn.Conv2d(WIDTH, WIDTH, (1, 3), padding=(0, 1), bias=False))
        self.of_step, self.of_band, self.mix = (
            layers(lambda _: torch.nn.Linear(WIDTH, WIDTH, False)) for _ in range(3)
        )

    def forward(self, cues: torch.Tensor) -> torch.Tensor:
        cells = self.entry(cues).relu()
        for layer in range(len(STRIDES)):
            image = cells.permute(0, 3, 1, 2)
            total = (self.in_time[layer](image) + self.in_frequency[layer](image)).permute(0, 2, 3, 1)
            total = total + self.of_step[layer](cells.mean(2, True)) + self.of_band[layer](cells.mean(1, True))
            cells = cells + self.mix[layer](total.relu())
        return self.leave(cells)

    def export(self) -> MapNetwork:
        def array(parts: Sequence[torch.Tensor]) -> np.ndarray:
            return torch.stack(list(parts)).detach().numpy().copy()

        near = []
        for in_time, in_frequency in zip(self.in_time, self.in_frequency, strict=True):
            (before, now, after), (below, here, above) = (
                x.weight.flatten(2).permute(2, 1, 0) for x in (in_time, in_frequency)
            )
            near.append(torch.stack([now + here, before, after, below, above]))
        entry, leave = (array([*layer.weight.T, layer.bias]) for layer in (self.entry, self.leave))
        far = [
            torch.stack([step.weight.T, band.weight.T]) for step, band in zip(self.of_step, self.of_band, strict=True)
        ]
        bias, mix = array([layer.bias for layer in self.in_time]), array([layer.weight.T for layer in self.mix])
        return MapNetwork(np.array(STRIDES), entry, array(near), array(far), bias, mix, leave)


def map_loss(log_odds: torch.Tensor, cues: torch.Tensor, cells: torch.Tensor, kinds: torch.Tensor) -> torch.Tensor:
    """Loud cells count for most, since they decide whether a stretch is feedback."""
    weights = 0.15 + 2 * (cues[..., 0] - 0.5).sigmoid() * (2 * cues[..., 6] - 1).sigmoid()
    per_step = cross_entropy(log_odds[..., 1:].mean(2), kinds.clamp(min=0), reduction="none") * (kinds != UNCLEAR)
    return 2 * cross_entropy(log_odds[..., 0], cells, weights) + (per_step * KIND_WEIGHTS).sum(-1).mean()


def fit_map(maps: list[Map], steps: int) -> MapNetwork:
    """A batch is of blocks of like length, each cropped to the shortest."""
    torch.manual_seed(0)
    rng, maps = np.random.default_rng(0), sorted(maps, key=lambda each: len(each.cues))
    lengths, appeal = np.array([(len(each.cues), each.appeal) for each in maps]).T
    chance = appeal * lengths.clip(30, LONGEST_CROP) ** 0.7
    learner = MapLearner(maps[0].cues.shape[2])

    def batch_loss() -> torch.Tensor:
        length = int(min(lengths[rng.choice(len(maps), p=chance / chance.sum())], LONGEST_CROP))
        alike = np.flatnonzero((lengths >= length) & (lengths <= (1.2 * length if length < LONGEST_CROP else np.inf)))
        crops = []
        for index in rng.choice(alike, min(BATCH_STEPS // length, 48), p=appeal[alike] / appeal[alike].sum()):
            each, start = maps[index], rng.integers(len(maps[index].cues) - length + 1)
            rows = slice(start, start + length)
            crops.append((each.cues[rows], np.broadcast_to(each.cells[rows], (length, BANDS)), each.kinds[rows]))
        cues, cells, kinds = (torch.from_numpy(np.stack(part)).float() for part in zip(*crops, strict=True))
        return map_loss(learner(cues), cues, cells, kinds)

    descend(learner, batch_loss, steps, rate=5e-3, decay=0.03)
    return learner.export()
