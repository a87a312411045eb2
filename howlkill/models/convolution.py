"""A small convolutional network over time and frequency, stored as plain arrays and run on NumPy."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from howlkill.models import load_arrays
from howlkill.models.network import rectified


@dataclass(frozen=True)
class MapNetwork:
    """Residual layers. In each, a cell sees the cells `strides` steps before and after it and the bands beside it,
    the mean of its step, and the mean of its band.

    Attributes:
        entry: Shaped (inputs + 1, width). As in `leave`, the last row is the bias.
        near: For each layer, the weights of the cell itself, those before and after, and those below and above:
            (layers, 5, width, width).
        far: Those of its step's mean and its band's: (layers, 2, width, width).
        bias: Shaped (layers, width).
        mix: What each layer's rectified sum adds to the cell: (layers, width, width).
        leave: Shaped (width + 1, outputs).
    """

    strides: NDArray[np.int64]
    entry: NDArray[np.float32]
    near: NDArray[np.float32]
    far: NDArray[np.float32]
    bias: NDArray[np.float32]
    mix: NDArray[np.float32]
    leave: NDArray[np.float32]

    def __call__(self, cues: NDArray[np.float32]) -> NDArray[np.float32]:
        """From (steps, bands, inputs) to (steps, bands, outputs)."""
        cells = rectified(_times(cues, self.entry[:-1]) + self.entry[-1])
        for stride, near, far, bias, mix in zip(self.strides, self.near, self.far, self.bias, self.mix, strict=True):
            total = _times(cells, near[0])
            total[stride:] += _times(cells[:-stride], near[1])
            total[:-stride] += _times(cells[stride:], near[2])
            total[:, 1:] += _times(cells, near[3])[:, :-1]
            total[:, :-1] += _times(cells, near[4])[:, 1:]
            total += (np.full(cells.shape[1], 1 / cells.shape[1], np.float32) @ cells @ far[0])[:, None]
            total += cells.mean(axis=0) @ far[1] + bias
            cells += _times(rectified(total), mix)
        return _times(cells, self.leave[:-1]) + self.leave[-1]


def _times(cells: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """One matrix product, where `@` would make one for each step."""
    return (cells.reshape(-1, cells.shape[2]) @ weights).reshape(*cells.shape[:2], weights.shape[1])


@cache
def load_map_network(name: str) -> MapNetwork:
    return MapNetwork(**load_arrays(name))
