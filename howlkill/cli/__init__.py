"""The commands: the only place that prints or exits."""

from howlkill.cli.app import main

__all__ = ["main"]
