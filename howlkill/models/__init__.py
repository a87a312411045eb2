"""The trained models, stored here as plain arrays, and the code that runs them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from howlkill.errors import HowlkillError

MODELS = Path(__file__).parent
_ORIGIN = "origin"


def load_arrays(name: str) -> dict[str, Any]:
    path = MODELS / f"{name}.npz"
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return {key: stored[key] for key in stored if key != _ORIGIN}
    except (OSError, EOFError, ValueError, BadZipFile) as error:
        raise HowlkillError("this model is missing or damaged; install howlkill again", path=path) from error


def save_arrays(name: str, arrays: Mapping[str, Any], origin: Mapping[str, object]) -> None:
    """Store a model, with a record of what made it."""
    stored: dict[str, Any] = {**arrays, _ORIGIN: json.dumps(origin)}
    np.savez(MODELS / f"{name}.npz", **stored)


def origin_of(name: str) -> dict[str, Any]:
    """What made a model: the code's commit, the data, and the amount of training."""
    with np.load(MODELS / f"{name}.npz", allow_pickle=False) as stored:
        return json.loads(stored[_ORIGIN].item())
