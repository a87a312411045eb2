"""`howlkill ringout`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from howlkill.batch.inputs import find_inputs
from howlkill.cli import options
from howlkill.cli.options import Force
from howlkill.cli.summary import count
from howlkill.cli.terminal import progress_bar, say, warn
from howlkill.errors import HowlkillError
from howlkill.notches import Notch
from howlkill.settings import DEFAULT_SETTINGS
from howlkill.storage.notch_lists import notch_document
from howlkill.storage.tables import text_table
lazy from howlkill.api import room


def ringout(
    paths: Annotated[
        list[Path], typer.Argument(metavar="IN", readable=False, help="Recordings of one room, or folders of them.")
    ],
    force: Force = False,
    plot: Annotated[Path | None, options.file_option("--plot", "FILE.png", options.SEEING, "Draw the notches.")] = None,
    as_json: options.Json = False,
    start: options.Start = None,
    end: options.End = None,
    sensitivity: options.Sensitivity = DEFAULT_SETTINGS.sensitivity,
) -> None:
    """Say which frequencies to cut on the desk, from recordings that howl or ring.

    \b
    Examples:
      howlkill ringout service.wav --plot notches.png
      howlkill ringout sundays --json
    """
    settings = options.make_settings(None, start, end, None, sensitivity=sensitivity)
    inputs = find_inputs(paths, recursive=True)
    if inputs.failures:
        raise HowlkillError(str(inputs.failures[0].error))
    if not (files := list(dict.fromkeys(file for file, _ in inputs.files))):
        raise HowlkillError("no recordings found", path=paths[0])
    with progress_bar(count(len(files), "recording")) as progress:
        advice = room.ringout(files, settings, overwrite=force, plot=plot, progress=progress)
    if as_json:
        print(notch_document(advice), flush=True)
    else:
        for line in _account(advice.notches, len(files)):
            say(line)
    for note in advice.notes:
        warn(note)


def _account(notches: Sequence[Notch], recordings: int) -> Iterator[str]:
    if not notches:
        yield f"Nothing in {count(recordings, 'recording')} needs a notch."
        return
    yield f"{count(len(notches), 'notch')} from {count(recordings, 'recording')}, worst first"
    rows = [
        (str(number), f"{each.frequency_hz:.0f}", f"{each.gain_db:g}", f"{each.q:g}", f"{each.band_hz:g}", each.note)
        for number, each in enumerate(notches, 1)
    ]
    evidence = ["evidence", *(_evidence(notch, recordings) for notch in notches)]
    for line, words in zip(text_table([("#", "Hz", "dB", "Q", "band", "note"), *rows]), evidence, strict=True):
        yield f"  {line}  {words}"
    yield 'Set each as a bell filter on the PA\'s output. On a graphic equaliser, pull down the "band" sliders.'


def _evidence(notch: Notch, recordings: int) -> str:
    parts = [
        f"{count(notch.howls, 'howl')}, {notch.howl_s:g} s" if notch.howls else "",
        "" if notch.margin_db is None else f"rang {notch.margin_db:g} dB short of howling",
        f"in {len(notch.recordings)} of {recordings}" if recordings > 1 else "",
    ]
    return "; ".join(filter(None, parts))
