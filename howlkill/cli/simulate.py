"""`howlkill simulate`"""

from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import numpy as np

from howlkill.cli.options import Force, time_option
from howlkill.cli.terminal import say, warn
from howlkill.errors import HowlkillError
from howlkill.storage.times import format_time
lazy from howlkill.audio.containers import new_target
lazy from howlkill.audio.writing import write_blockwise
lazy from howlkill.lab.mixing import Mixture, open_programme, read_room
lazy from howlkill.lab.simulate import TYPICAL_LOOPS, ClosedLoop, Feedback, Loop, PaperTones, Programme
lazy from howlkill.results import Result
lazy from howlkill.storage.outputs import check_outputs, replacing
lazy from howlkill.storage.report import json_document

_LOOP = "The loop (defaults are for loop / ringing / echo)"
_SHORTEST_ECHO_S = 0.05  # the ear joins an earlier repeat to the sound itself


class Kind(StrEnum):
    LOOP = "loop"
    RINGING = "ringing"
    ECHO = "echo"
    PAPER = "paper"


def _loop_option(*names: str, **details: Any) -> Any:
    return typer.Option(*names, rich_help_panel=_LOOP, **details)


def simulate(
    clean: Annotated[Path, typer.Argument(metavar="CLEAN", help="A recording without feedback.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="Where to write it with feedback.")],
    kind: Annotated[Kind, typer.Option(metavar="KIND", help="One of the kinds above.")] = Kind.LOOP,
    seed: Annotated[int, typer.Option(min=0, help="Each seed gives another room, or other tones.")] = 0,
    start: Annotated[
        float | None, time_option(help="When the gain goes up: a fifth in / 0 / a fifth in.", rich_help_panel=_LOOP)
    ] = None,
    duration: Annotated[
        float | None, time_option(help="How long it stays up: 3 s / to the end / 6 s.", rich_help_panel=_LOOP)
    ] = None,
    gain: Annotated[
        float | None,
        _loop_option(min=-10, max=30, metavar="DB", help="Above 0 it howls; just below, it rings: 4 / -1 / 2."),
    ] = None,
    delay: Annotated[
        float | None, _loop_option(min=2, max=1000, metavar="MS", help="The time once round the loop: 12 / 20 / 250.")
    ] = None,
    frequency: Annotated[
        float | None, _loop_option(min=50, metavar="HZ", help="Roughly where it is strongest: 2000 / 1200 / 1500.")
    ] = None,
    reverb: Annotated[float, _loop_option(min=0.01, max=5, metavar="S", help="The room's reverberation time.")] = 0.4,
    room: Annotated[Path | None, _loop_option(metavar="FILE", help="A measured impulse response to use.")] = None,
    ceiling: Annotated[
        float | None,
        _loop_option(
            min=0.01, max=100, metavar="RATIO", help="Where it clips, against the programme's peak: 1 / 4 / 1."
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Add feedback to a clean recording, and list the true events in a JSON file beside it.

    \b
    Kinds:
      loop     A PA whose gain is too high for a while, so that it howls
      ringing  A PA just short of howling, which rings on every word
      echo     Two devices on one call, whose echoes build until one is muted
      paper    The howling paper's two tones

    \b
    Examples:
      howlkill simulate talk.wav howling.wav --start 4 --frequency 1200
      howlkill simulate talk.wav call.wav --kind echo --delay 400
      howlkill simulate talk.wav tones.wav --kind paper --seed 7
    """
    holds_any_level = new_target(output).container in ("wav", "w64", "aiff", "caf", "au")
    truth = output.parent / f"{output.stem}.json"
    check_outputs([output, truth], overwrite=force, inputs=[clean, *([room] if room else [])])
    with ExitStack() as files:
        programme, rng = open_programme(files, clean), np.random.default_rng(seed)
        feedback: Feedback
        if kind is Kind.PAPER:
            feedback = PaperTones(programme, rng)
        else:
            loop = _loop_for(
                kind,
                programme,
                start_s=start,
                duration_s=duration,
                excess_db=gain,
                delay_s=delay and delay / 1000,
                centre_hz=frequency,
                reverb_s=reverb,
                ceiling=ceiling,
            )
            _check_loop(loop, programme, clean)
            feedback = ClosedLoop(programme, rng, loop, read_room(room, programme.rate) if room else None)
        mixture = Mixture(files, str(output), programme, feedback)

        if not holds_any_level and mixture.passes_full_scale():
            warn(f"{output}: the feedback goes past full scale and is clipped; a .wav file would hold it")
        with replacing(truth, overwrite=force, inputs=[clean]) as temporary:
            result = Result(str(output), "feedback" if mixture.events else "clean", mixture.events)
            temporary.write_text(json_document([result]) + "\n", encoding="utf-8")
            write_blockwise(output, mixture, overwrite=force, inputs=[clean])
    for event in mixture.events:
        what = "" if event.is_tone else f"{event.kind}, strongest at "
        say(f"{format_time(event.start_s)} to {format_time(event.end_s)}  {what}{event.frequency_hz:g} Hz")
    say(f"Wrote {output} and {truth}")


def _loop_for(kind: Kind, programme: Programme, **options: Any) -> Loop:
    """The typical loop of its kind, with the options that were given."""
    loop = TYPICAL_LOOPS["ringing" if kind is Kind.RINGING else "echo" if kind is Kind.ECHO else "howl"]
    if kind is not Kind.RINGING:
        loop = replace(loop, start_s=programme.frames / programme.rate / 5)
    return replace(loop, **{name: value for name, value in options.items() if value is not None})


def _check_loop(loop: Loop, programme: Programme, path: Path) -> None:
    """It must fit the recording, and be what its true events will call it."""
    length_s, top_hz = programme.frames / programme.rate, programme.rate / 2
    if loop.start_s >= length_s:
        raise HowlkillError(f"ends at {format_time(length_s)}, before --start {format_time(loop.start_s)}", path=path)
    if not loop.centre_hz < top_hz:
        raise HowlkillError(f"holds nothing at {loop.centre_hz:g} Hz; its limit is {top_hz:g} Hz", path=path)
    if loop.kind == "ringing" and not loop.safe_db < loop.excess_db < 0:
        raise HowlkillError(f"--kind ringing needs a --gain between {loop.safe_db:g} and 0 dB; above that, it howls")
    if loop.kind == "echo" and loop.delay_s < _SHORTEST_ECHO_S:
        raise HowlkillError(f"--kind echo needs a --delay of {1000 * _SHORTEST_ECHO_S:g} ms or more")
