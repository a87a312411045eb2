"""Draw the README's picture: each kind of feedback, simulated on the sample talk, before and after.

python -m benchmarks.picture
"""

from pathlib import Path

import numpy as np
import soundfile
from matplotlib.figure import Figure

import howlkill
from howlkill.dsp.stft import Stft
from howlkill.lab.simulate import TYPICAL_LOOPS, closed_loop

ROOT = Path(__file__).parents[1]
TITLES = {"howl": "A howl", "ringing": "A ringing PA", "echo": "An echo loop"}
TRANSFORM = Stft(2048, 256)
TOP_KHZ, RANGE_DB = 4, 55


def level_db(samples: np.ndarray) -> np.ndarray:
    return 20 * np.log10(np.abs(TRANSFORM.forward(samples)).T + 1e-9)


def main() -> None:
    clean, rate = soundfile.read(ROOT / "sample_audio/speech_clean.flac")
    top_db, extent = level_db(clean).max(), (0, len(clean) / rate, 0, rate / 2000)
    figure = Figure((12, 5), layout="constrained")
    columns = figure.subplots(2, len(TITLES), sharex=True, sharey=True).T
    for column, (kind, loop) in zip(columns, TYPICAL_LOOPS.items(), strict=True):
        mixture = closed_loop(clean, rate, np.random.default_rng(0), loop).mixture
        panels = {TITLES[kind]: mixture, "After dehowl": howlkill.dehowl(mixture, rate)}
        for axes, (title, samples) in zip(column, panels.items(), strict=True):
            image = axes.imshow(level_db(samples), "magma", origin="lower", aspect="auto", extent=extent)
            image.set_clim(top_db - RANGE_DB, top_db)
            axes.set(title=title, ylim=(0, TOP_KHZ), xlabel="Time (s)", ylabel="kHz")
            axes.label_outer()
    figure.savefig(ROOT / "docs/images/kinds.jpg", dpi=100)


if __name__ == "__main__":
    main()
