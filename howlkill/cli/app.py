"""The Typer application: the commands, their options and their help."""

from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from howlkill import __version__
from howlkill.cli.launch import COMMANDS, EVERYDAY_COMMANDS
from howlkill.cli.terminal import say


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode="rich",
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_howlkill)
    for name in commands:
        panel = "Everyday commands" if name in EVERYDAY_COMMANDS else "Research commands"
        app.command(name, rich_help_panel=panel)(getattr(import_module(f"howlkill.cli.{name}"), name))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        say(f"howlkill {__version__}")
        raise typer.Exit


def _howlkill(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Remove acoustic feedback (howling) from recordings.

    \b
    Examples:
      howlkill dehowl talk.wav fixed.wav      clean a recording
      howlkill detect talk.wav                only say where the feedback is
      howlkill ringout talk.wav               say what to cut on the desk
      howlkill dehowl --help                  see the ways to steer it
    """
