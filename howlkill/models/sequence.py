"""A small network over a sequence and a row of features, stored as plain arrays and run on NumPy."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from howlkill.models import load_arrays
from howlkill.models.network import rectified

KERNEL_FRAMES, STRIDE_FRAMES = 4, 2


@dataclass(frozen=True)
class SequenceNetwork:
    """The mean of several members. Each halves the sequence again and again, and weighs the mean and the maximum of
    every halving beside the features named in `inputs`, which are held within the `limits` that it learned from.

    Attributes:
        limits: Shaped (2, inputs).
        halvings: Each shaped (members, `KERNEL_FRAMES` × cues + 1, width). The last row is the bias.
        dense: Each shaped (members, inputs + 1, outputs), likewise.
    """

    inputs: tuple[str, ...]
    limits: NDArray[np.float32]
    halvings: tuple[NDArray[np.float32], ...]
    dense: tuple[NDArray[np.float32], ...]

    def __call__(self, sequences: NDArray[np.float32], features: dict[str, np.ndarray]) -> NDArray[np.float32]:
        """One number for each of (rows, frames, cues) `sequences`."""
        table = np.stack([features[name] for name in self.inputs], axis=1, dtype=np.float32).clip(*self.limits)
        values, parts = sequences[None], [np.broadcast_to(table, (len(self.dense[0]), *table.shape))]
        for weights in self.halvings:
            starts = np.arange(0, values.shape[2] - KERNEL_FRAMES + 1, STRIDE_FRAMES)
            windows = values.take(starts[:, None] + np.arange(KERNEL_FRAMES), axis=2)
            values = _layer(windows.reshape(len(windows), -1, weights.shape[1] - 1), weights)
            values = rectified(values).reshape(len(weights), len(table), len(starts), -1)
            parts += [values.mean(axis=2), values.max(axis=2)]
        values = _layer(np.concatenate(parts, axis=2), self.dense[0])
        for weights in self.dense[1:]:
            values = _layer(rectified(values), weights)
        return values[..., 0].mean(axis=0)

    def arrays(self) -> dict[str, np.ndarray]:
        """As `load_sequence_network` reads them."""
        layers = {f"{part}_{n}": x for part in ("halvings", "dense") for n, x in enumerate(getattr(self, part))}
        return {"inputs": np.array(self.inputs), "limits": self.limits} | layers


def _layer(values: np.ndarray, weights: NDArray[np.float32]) -> NDArray[np.float32]:
    return values @ weights[:, :-1] + weights[:, -1:]


@cache
def load_sequence_network(name: str) -> SequenceNetwork:
    stored = load_arrays(name)
    halvings, dense = (tuple(x for key, x in stored.items() if key.startswith(part)) for part in ("halvings", "dense"))
    return SequenceNetwork(tuple(stored["inputs"].tolist()), stored["limits"], halvings, dense)
