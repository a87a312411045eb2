"""Training the network that takes a second look at the plausible tracks."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from howlkill.detection.candidates import Features
from howlkill.models.sequence import KERNEL_FRAMES, STRIDE_FRAMES, SequenceNetwork
from training.fit import descend

HALVINGS, HIDDEN = (32, 32, 32, 32), (96, 32)
BATCH_ROWS = 128
NOISE = 0.3  # of each feature's spread, or the network would know the artists by heart
HIDDEN_SHARE = 0.25  # of the rows show no features, so that it has to learn from the sequences too
OUTLIERS = 0.002


class CloseupLearner(torch.nn.Module):
    """One member of a `SequenceNetwork`, over standardised features."""

    def __init__(self, cues: int, inputs: int) -> None:
        super().__init__()
        widths, sizes = (cues, *HALVINGS), (inputs + 2 * sum(HALVINGS), *HIDDEN, 1)
        self.halvings = torch.nn.ModuleList(torch.nn.Linear(KERNEL_FRAMES * a, b) for a, b in pairwise(widths))
        self.dense = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in pairwise(sizes))

    def forward(self, values: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
        parts = [table]
        for layer in self.halvings:
            count = (values.shape[1] - KERNEL_FRAMES) // STRIDE_FRAMES + 1
            windows = [values[:, lag::STRIDE_FRAMES][:, :count] for lag in range(KERNEL_FRAMES)]
            values = layer(torch.cat(windows, 2)).relu()
            parts += [values.mean(1), values.amax(1)]
        values = self.dense[0](torch.cat(parts, 1))
        for layer in self.dense[1:]:
            values = layer(values.relu())
        return values[:, 0]

    def export(self, inputs: Sequence[str], table: np.ndarray) -> SequenceNetwork:
        """With the standardisation of `table` folded into the first dense layer."""
        halvings, dense = (
            tuple(torch.cat([x.weight.T, x.bias[None]]).detach().numpy()[None] for x in layers)
            for layers in (self.halvings, self.dense)
        )
        limits, centre, spread = _statistics(table)
        dense[0][0, : len(inputs)] /= spread[:, None]
        dense[0][0, -1] -= centre @ dense[0][0, : len(inputs)]
        return SequenceNetwork(tuple(inputs), limits, halvings, dense)


def _statistics(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's limits, and its mean and spread within them."""
    limits = np.quantile(table, [OUTLIERS, 1 - OUTLIERS], axis=0).astype(np.float32)
    return limits, table.clip(*limits).mean(axis=0), table.clip(*limits).std(axis=0) + np.float32(1e-3)


def fit_closeup(
    sequences: np.ndarray, features: Features, labels: np.ndarray, weights: np.ndarray, steps: int
) -> SequenceNetwork:
    """Rows that the first judge was sure of, and rightly, are drawn less often and count for more."""
    torch.manual_seed(len(labels))
    table = np.stack(list(features.values()), axis=1, dtype=np.float32)
    limits, centre, spread = _statistics(table)
    rows, targets = torch.from_numpy((table.clip(*limits) - centre) / spread), torch.from_numpy(labels).float()
    appeal = 0.15 + ((1 - 2 * targets) * torch.from_numpy(features["odds"] + 1) / 2).sigmoid()
    batches = iter(torch.multinomial(appeal * torch.from_numpy(weights), steps * BATCH_ROWS, True).split(BATCH_ROWS))
    learner = CloseupLearner(sequences.shape[2], len(features))

    def batch_loss() -> torch.Tensor:
        batch = next(batches)
        shown = (rows[batch] + NOISE * torch.randn(len(batch), len(features))) * (
            torch.rand(len(batch), 1) > HIDDEN_SHARE
        )
        log_odds = learner(torch.from_numpy(sequences[batch.numpy()]).float(), shown)
        return cross_entropy(log_odds, targets[batch], 1 / appeal[batch])

    descend(learner, batch_loss, steps, rate=3e-3, decay=0.2)
    return learner.export(list(features), table)


def together(members: Sequence[SequenceNetwork]) -> SequenceNetwork:
    halvings, dense = (
        tuple(map(np.concatenate, zip(*(getattr(member, part) for member in members), strict=True)))
        for part in ("halvings", "dense")
    )
    return SequenceNetwork(members[0].inputs, members[0].limits, halvings, dense)
