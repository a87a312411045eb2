"""`howlkill sweep`"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from joblib import cpu_count

from howlkill.cli import lab_options as lab
from howlkill.cli.options import Force, Quiet
from howlkill.cli.terminal import progress_bar, say
from howlkill.errors import HowlkillError
lazy from howlkill.lab.clips import Framing, Reading
lazy from howlkill.lab.figures import draw_sweep
lazy from howlkill.lab.folder import Folder
lazy from howlkill.lab.sweep import JOURNAL, Cell, Excerpt, Summary, Sweep, grid, read_journal

RANKS = "5,10,50,100"
ALPHAS_HOWL = "-300,-100,-30,-10,-3,0.01"
ALPHAS_OTHER = "0.5,1,2,10"
BETAS = "10,100,300,1000,3000"


def _axis(name: str, what: str, default: str) -> Any:
    help = f"{what}, with commas between. [dim]Default: {default}"
    return typer.Option(name, metavar="LIST", help=help, rich_help_panel="The grid")


def sweep(
    paths: Annotated[list[Path], typer.Argument(metavar="CLEAN...", help="Recordings without feedback.")],
    output: lab.OutputFolder,
    ranks: Annotated[list[str] | None, _axis("-k", "Numbers of bases", RANKS)] = None,
    alphas_howl: Annotated[list[str] | None, _axis("--alpha-howl", "α of w1 and w2", ALPHAS_HOWL)] = None,
    alphas_other: Annotated[list[str] | None, _axis("--alpha-other", "α of the other bases", ALPHAS_OTHER)] = None,
    betas: Annotated[list[str] | None, _axis("--beta", "L1 weights (none skips L1)", BETAS)] = None,
    seeds: lab.Seeds = 5,
    iterations: lab.Iterations = 100,
    rate: Annotated[int, typer.Option(min=1000, max=192_000, metavar="HZ", help="Resample to this rate.")] = 16_000,
    window: lab.Window = "64ms",
    hop: lab.Hop = None,
    window_shape: lab.WindowShape = "hann",
    start: lab.Start = 0.0,
    duration: lab.Duration = 10.0,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Processes. By default, one for each core.")
    ] = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Run the howling paper's experiment: add two tones, remove them over a grid of settings, and map the scores.

    Run it again to resume or to widen the grid: finished runs are kept.

    \b
    Examples:
      howlkill sweep speech/*.wav -o speech-sweep
      howlkill sweep music/*.wav -o music-sweep --window 128ms -k 5,10 --alpha-howl=-100,-30,0.01
    """
    cells = grid(
        _numbers("-k", ranks or [RANKS], int),
        _numbers("--alpha-howl", alphas_howl or [ALPHAS_HOWL], float),
        _numbers("--alpha-other", alphas_other or [ALPHAS_OTHER], float),
        [] if betas == ["none"] else _numbers("--beta", betas or [BETAS], float),
    )
    for cell in cells:
        cell.model(iterations, 0)  # refuses bad settings before any work
    jobs, framing = min(jobs or cpu_count(), cpu_count()), Framing(window, hop, window_shape)
    reading, programmes = Reading(start, duration, framing, max(cell.k for cell in cells), rate, jobs), []
    for path in dict.fromkeys(paths):
        lab.warn_about(clip := reading.read(path))
        programmes.append(Excerpt.of(clip, rate))
    known = read_journal(output / JOURNAL)
    # Beside a journal the other files are an earlier sweep's, and the journal has all that they say.
    folder = Folder(output, force or bool(known), paths)
    folder.prepare([JOURNAL, "sweep.csv", "summary.csv", "sdr.png", "failures.png"])

    experiment = Sweep(programmes, cells, seeds, iterations, rate, framing.at(rate))
    if not quiet:
        done = sum(experiment.key(*run) in known for run in experiment.runs())
        sizes = f"{len(programmes)} input(s) × {seeds} seed(s) × {len(cells)} setting(s)"
        say(f"{output}: {sizes}, of which {done} run(s) were already done")
    with progress_bar("Sweeping", quiet=quiet) as progress:
        experiment.complete(known, output / JOURNAL, jobs, progress)

    summaries = experiment.summarise(known)
    experiment.write_tables(known, folder)
    draw_sweep(summaries, folder)
    if not quiet:
        _say_best(summaries)


def _numbers[Number: (int, float)](option: str, lists: list[str], kind: Callable[[str], Number]) -> list[Number]:
    text = ",".join(lists)
    try:
        return [kind(part) for part in text.replace("−", "-").split(",")]
    except ValueError:
        raise HowlkillError(f"{option} takes numbers with commas between, such as 5,10, not {text!r}") from None


def _say_best(summaries: dict[Cell, Summary]) -> None:
    ranked = sorted(summaries, key=lambda cell: summaries[cell].sdr_improvement_db)
    rows = (
        [
            cell.method,
            *("" if value is None else f"{value:g}" for value in cell[1:]),
            f"{summaries[cell].sdr_improvement_db:.1f} ± {summaries[cell].standard_error_db:.1f}",
            f"{summaries[cell].failure_rate:.0%}",
        ]
        for _, cell in sorted({cell.method: cell for cell in ranked}.items())
    )
    lab.say_table(["the best of", "K", "α howl", "α other", "β", "SDR improvement, dB", "failures"], rows)
