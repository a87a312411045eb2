"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Called with the fraction of the work that is done, from 0 to 1."""


def ignore_progress(fraction: float) -> None:
    """The `Progress` of a caller that shows none."""
