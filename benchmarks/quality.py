"""How much feedback goes, what each stage contributes, and whether clean audio is left alone.

python -m benchmarks.quality [AUDIO_FOLDER]
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import noisereduce
import numpy as np
import soundfile

import howlkill
from benchmarks.material import clean_files, print_table, programme
from howlkill.audio.source import ArraySource
from howlkill.dsp.ridge import ridge_transform
from howlkill.events import Kind
from howlkill.lab.acoustics import diffuse_room
from howlkill.lab.paper import PaperRecipe
from howlkill.lab.simulate import TYPICAL_LOOPS, closed_loop, paper_tones
from howlkill.removal.analysis import analyse
from howlkill.removal.factors import split
from training import howls

RATE, SECONDS, RINGING_SECONDS = 16_000, 12, 40

Remover = Callable[[np.ndarray, np.ndarray], np.ndarray]


def loop_of(kind: Kind) -> Callable[..., np.ndarray]:
    """The loop that `howlkill simulate` makes of this kind, at a random pitch and delay."""

    def add(clean: np.ndarray, rate: int, rooms: Callable[[], np.ndarray], rng: np.random.Generator) -> np.ndarray:
        usual = TYPICAL_LOOPS[kind]
        centre_hz, delay_s = (value * 2 ** rng.uniform(-1, 1) for value in (usual.centre_hz, usual.delay_s))
        return closed_loop(clean, rate, rng, replace(usual, centre_hz=centre_hz, delay_s=delay_s)).mixture - clean

    return add


KINDS = {
    "Paper's tones": lambda clean, rate, rooms, rng: paper_tones(clean, rate, rng).mixture - clean,
    "Closed loop": loop_of("howl"),
    "Wild squeal": howls.wild_howl,
    "Standing whistle": howls.standing_whistle,
    "Echo loop": loop_of("echo"),
    "Ringing PA": loop_of("ringing"),
}


def sdr_db(clean: np.ndarray, estimate: np.ndarray) -> float:
    return min(60.0, 10 * np.log10(np.sum(clean**2) / (np.sum((estimate - clean) ** 2) + 1e-30)))


def scenes(files: Sequence[Path], kind: str, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every scene that is drawn counts, however faint its feedback."""
    rng = np.random.default_rng(1)
    for _ in range(count):
        clean = programme(files, RINGING_SECONDS if kind == "Ringing PA" else SECONDS, RATE, rng)
        yield clean + KINDS[kind](clean, RATE, lambda: diffuse_room(RATE, rng.uniform(0.2, 1), rng), rng), clean


def first_stages(mixture: np.ndarray, clean: np.ndarray, *, method: str | None, coherent: bool) -> np.ndarray:
    """The detector's events, removed by subtraction, by the plain Wiener mask of one NMF method, or by both."""
    result = mixture.copy()
    if events := [event for event in howlkill.detect(mixture, RATE).events if event.kind != "ringing"]:
        span = slice(round(events[0].start_s * RATE), round(max(event.end_s for event in events) * RATE))
        analysis = analyse(mixture[None].astype(np.float32), RATE, events, span, subtract=coherent)
        result[span] -= analysis.coherent[0]
        if method and (remainder := analysis.remainder):
            parts = split(remainder.bands, method)
            wiener = parts.howl / (parts.howl + parts.programme)
            result[span] -= remainder.correction(np.ones_like(wiener), wiener)[0]
    return result


def paper_recipe(mixture: np.ndarray, clean: np.ndarray) -> np.ndarray:
    source = ArraySource(mixture[:, None], RATE)
    with ExitStack() as files:
        repair = PaperRecipe().chain().run(source, howlkill.Findings(), howlkill.Settings(), files)
        return mixture - repair.audio.removed(0, len(mixture))[0]


def ideal_mask(mixture: np.ndarray, clean: np.ndarray) -> np.ndarray:
    stft = ridge_transform(RATE)
    wanted, howl = (np.abs(stft.forward(x)) ** 2 for x in (clean, mixture - clean))
    return stft.inverse(stft.forward(mixture) * wanted / (wanted + howl + 1e-30), len(mixture))


def whole(mixture: np.ndarray, clean: np.ndarray, **settings: str) -> np.ndarray:
    return howlkill.dehowl(mixture, RATE, howlkill.Settings(**settings))


REMOVERS: dict[str, Remover] = {
    "noisereduce": lambda mixture, clean: noisereduce.reduce_noise(mixture, RATE),
    "`dehowl --paper`": paper_recipe,
    "NMF mask, no prior": partial(first_stages, method="kl", coherent=False),
    "NMF mask, Cauchy model": partial(first_stages, method="cauchy", coherent=False),
    "NMF mask, Dirichlet prior": partial(first_stages, method="dirichlet", coherent=False),
    "Subtraction alone": partial(first_stages, method=None, coherent=True),
    "Subtraction, then that mask": partial(first_stages, method="dirichlet", coherent=True),
    "**`dehowl`**: every stage": whole,
    "`dehowl --method kl`": partial(whole, method="kl"),
    "`dehowl --method cauchy`": partial(whole, method="cauchy"),
    "Ideal mask, from the true signals": ideal_mask,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", nargs="?", type=Path, help="a folder of recordings without feedback")
    parser.add_argument("--scenes", type=int, default=10, help="of each kind")
    options = parser.parse_args()
    files = clean_files(options.audio)
    suites = [list(scenes(files, kind, options.scenes)) for kind in KINDS]

    def row(name: str) -> list[str]:
        gains = [[sdr_db(clean, REMOVERS[name](x, clean)) - sdr_db(clean, x) for x, clean in suite] for suite in suites]
        return [name, *(f"{mean:.1f}" for mean in np.mean(gains, axis=1)), f"{np.min(gains):.1f}"]

    print_table("Mean improvement in SDR, dB", ["", *KINDS, "Worst scene"], map(row, REMOVERS))
    removals = [len(howlkill.detect_file(path).events) for path in files]
    hours = sum(soundfile.info(path).duration for path in files) / 3600
    counts = [str(len(files)), f"{hours:.2f}", str(removals.count(0)), str(sum(removals))]
    print_table("Clean audio", ["Files", "Hours", "Untouched", "False removals"], [counts])


if __name__ == "__main__":
    main()
