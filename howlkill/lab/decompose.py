"""Splitting a clip into one sound for each basis, and saying which of them howl."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from howlkill.audio.writing import write_audio
from howlkill.dsp.ridge import LOBE_BINS
from howlkill.dsp.stft import Stft
from howlkill.events import Event
from howlkill.lab.clips import Clip
from howlkill.lab.converge import Curve, write_curves
from howlkill.lab.folder import VERSION, Folder
from howlkill.lab.model import Masks, Model, magnitude_of, peak_hz
from howlkill.nmf import METHODS
from howlkill.progress import Progress
from howlkill.storage.outputs import explaining_os_errors, replacing

FILES = ("factors.npz", "howl.wav", "rest.wav", "convergence.csv", "factors.png")
HOWLING_SHARE = 0.5
_COMPONENT = re.compile(r"w\d{2,}\.wav")


def component_files(rank: int) -> list[str]:
    return [f"components/w{basis + 1:0{max(2, len(str(rank)))}}.wav" for basis in range(rank)]


def earlier_components(folder: Path) -> list[str]:
    """Those that a run with another K left. Among the new ones they would no longer add up to the input."""
    return [f"components/{path.name}" for path in folder.glob("components/*") if _COMPONENT.fullmatch(path.name)]


class Decomposition:
    """A clip's factors. `howling` are the bases with most of their energy inside `events`, timed from its start."""

    def __init__(self, clip: Clip, stft: Stft, model: Model, events: Sequence[Event], progress: Progress) -> None:
        self.clip, self.stft, self.model, self.exponent = clip, stft, model, METHODS[model.method].exponent
        magnitude = magnitude_of(clip.samples, stft)
        self.level = model.scaled(magnitude)[1]
        self.factors = model.fit(magnitude, progress)
        self.frequencies_hz = np.fft.rfftfreq(stft.size, 1 / clip.rate)
        self.times_s = clip.start_s + np.arange(magnitude.shape[1]) * stft.hop / clip.rate
        self.peaks_hz = peak_hz(self.factors.W, self.frequencies_hz[1])
        self.howling = self._howling(events)

    def _howling(self, events: Sequence[Event]) -> list[int]:
        inside = np.zeros((len(self.frequencies_hz), len(self.times_s)), np.float32)
        margin_hz, margin_s = LOBE_BINS * self.frequencies_hz[1], self.stft.size / self.clip.rate / 2
        for event in events:
            rows = np.searchsorted(self.frequencies_hz, [event.low_hz - margin_hz, event.high_hz + margin_hz])
            columns = np.searchsorted(
                self.times_s - self.clip.start_s, [event.start_s - margin_s, event.end_s + margin_s]
            )
            inside[slice(*rows), slice(*columns)] = 1
        W, H = (factor.astype(np.float64) ** (2 / self.exponent) for factor in (self.factors.W, self.factors.H))
        energy_inside = np.sum(W.T @ inside * H, axis=1)
        return np.flatnonzero(energy_inside > HOWLING_SHARE * W.sum(axis=0) * H.sum(axis=1)).tolist()

    def write(self, folder: Folder, progress: Progress) -> None:
        self._write_sounds(folder, progress)
        factors, model = self.factors, self.model
        write_curves([Curve(self.clip.name, model.method, model.seed, factors.costs, factors.seconds, False)], folder)
        settings = {
            "input": self.clip.name,
            "start_s": self.clip.start_s,
            "duration_s": self.clip.samples.shape[1] / self.clip.rate,
            "rate": self.clip.rate,
            "window": self.stft.size,
            "hop": self.stft.hop,
            "window_shape": self.stft.window_name,
            "exponent": self.exponent,
            **{name: value for name, value in asdict(model).items() if value is not None},
            **{name: np.asarray(value).tolist() for name, value in model.options(model.n_components).items()},
        }
        with (
            replacing(folder.path / "factors.npz", overwrite=folder.overwrite, inputs=folder.inputs) as path,
            path.open("wb") as file,
        ):
            np.savez(
                file,
                version=VERSION,
                W=factors.W,
                H=factors.H,
                level=self.level,
                frequencies_hz=self.frequencies_hz,
                times_s=self.times_s,
                howl_bases=np.array(self.howling, int),
                dead_bases=np.array(factors.dead, int),
                settings=json.dumps(settings),
            )

    def _write_sounds(self, folder: Folder, progress: Progress) -> None:
        rank, length = self.model.n_components, self.clip.samples.shape[1]
        rest = [basis for basis in range(rank) if basis not in self.howling]
        # Cells that no basis claims are shared by the rest, so that the parts always add up to the input.
        heirs = [basis for basis in rest if basis not in self.factors.dead] or rest or self.howling
        sounds = {name: [basis] for basis, name in enumerate(component_files(rank))}
        sounds |= {"howl.wav": self.howling, "rest.wav": rest}
        masks, spectra = Masks(self.factors), [self.stft.forward(channel) for channel in self.clip.samples]
        for index, (name, bases) in enumerate(sounds.items()):
            mask = masks.of(bases, unclaimed=len(set(bases) & set(heirs)) / len(heirs))
            samples = np.stack([self.stft.inverse(channel * mask, length) for channel in spectra], axis=1)
            write_audio(folder.path / name, samples, self.clip.rate, overwrite=folder.overwrite, inputs=folder.inputs)
            progress((index + 1) / len(sounds))
        for name in set(earlier_components(folder.path)) - set(sounds) if folder.overwrite else ():
            with explaining_os_errors(folder.path / name, "delete"):
                (folder.path / name).unlink()
