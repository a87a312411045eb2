"""The small neural networks that ship with the package, stored as plain arrays and run on NumPy."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from howlkill.models import load_arrays


@dataclass(frozen=True)
class Network:
    """Dense layers with rectifiers between them, over the features named in `inputs`."""

    inputs: tuple[str, ...]
    weights: tuple[NDArray[np.float32], ...]
    biases: tuple[NDArray[np.float32], ...]

    def __call__(self, features: dict[str, np.ndarray]) -> NDArray[np.float32]:
        """The outputs, along a new first axis, for features that broadcast to one shape."""
        shape = np.broadcast_shapes(*(features[name].shape for name in self.inputs))
        values = np.empty((len(self.inputs), *shape), np.float32)
        for row, name in zip(values, self.inputs, strict=True):
            row[...] = features[name]
        values = values.reshape(len(values), -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = weight @ (rectified(values) if layer else values)
            values += bias[:, None]
        return values.reshape(len(values), *shape)

    def arrays(self) -> dict[str, np.ndarray]:
        """As `load_network` reads them."""
        layers = {f"weight_{layer}": weight for layer, weight in enumerate(self.weights)}
        return {"inputs": np.array(self.inputs)} | layers | {f"bias_{n}": bias for n, bias in enumerate(self.biases)}


@cache
def load_network(name: str) -> Network:
    stored = load_arrays(name)
    layers = range(len(stored) // 2)
    weights, biases = (tuple(stored[f"{part}_{layer}"] for layer in layers) for part in ("weight", "bias"))
    return Network(tuple(stored["inputs"].tolist()), weights, biases)


def rectified(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """In place. This is three times as quick as `np.maximum`."""
    return values.clip(0, np.inf, out=values)


def logistic(log_odds: np.ndarray) -> np.ndarray:
    """The probability for log odds."""
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)
