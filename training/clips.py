"""The clean recordings that scenes are made of: finding them, making more, and cutting excerpts."""

import csv
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr

from training import instruments
from training.draw import Rng, rms, weighted
from training.rooms import ROOM_RATE, make_room

KINDS = ("speech", "music", "notes", "ambience", "sampled", "synthetic")
HELD_OUT_SHARE = 0.2  # of the time
FOLDS, HELD_OUT = 3, -1


@dataclass(frozen=True)
class Clip:
    path: Path
    kind: str
    artist: str
    duration_s: float
    fold: int = 0


def find_clips(folder: Path) -> list[Clip]:
    """The files in `folder`'s subfolders, whose names give their kind. SOURCES.tsv, if any, names the artists."""
    credits, sources = {}, folder / "SOURCES.tsv"
    if sources.exists():
        rows = csv.DictReader(sources.read_text("utf-8").splitlines(), delimiter="\t")
        credits = {folder / row["file"]: row["credit"].split(" - ")[0] for row in rows}
    paths = sorted(path for kind in KINDS for path in folder.glob(f"{kind}/*"))
    return [Clip(p, p.parent.name, credits.get(p, p.stem.split("_")[0]), sf.info(p).duration) for p in paths]


def into_folds(clips: list[Clip]) -> list[Clip]:
    """Hold out a share of each kind, and deal the rest evenly: whole artists, so that every test is on strangers."""
    durations_s, allowance_s, folds = Counter(), Counter(), {}
    for clip in clips:
        durations_s[clip.artist, clip.kind] += clip.duration_s
        allowance_s[clip.kind] += HELD_OUT_SHARE * clip.duration_s
    for artist, kind in sorted(durations_s, key=lambda key: zlib.crc32(key[0].encode())):
        if durations_s[artist, kind] <= allowance_s[kind]:
            allowance_s[kind] -= durations_s[artist, kind]
            folds[artist, kind] = HELD_OUT
    dealt_s = {kind: np.zeros(FOLDS) for kind in KINDS}
    for (artist, kind), duration_s in durations_s.most_common():
        if (artist, kind) not in folds:
            folds[artist, kind] = fold = int(dealt_s[kind].argmin())
            dealt_s[kind][fold] += duration_s
    return [replace(clip, fold=folds[clip.artist, clip.kind]) for clip in clips]


def excerpt(choices: list[Clip], duration_s: float, rate: int, rng: Rng, *, joined: bool) -> np.ndarray:
    """Part of a clip, or of several end to end, at a random pitch and unit level."""
    parts: list[np.ndarray] = []
    odds = np.array([1.0 if clip.kind == "speech" else min(clip.duration_s, 300) ** 0.6 for clip in choices])
    _, artists = np.unique([clip.artist for clip in choices], return_inverse=True)
    odds /= np.bincount(artists, odds)[artists] ** 0.4  # a prolific artist teaches less by the minute
    while (missing_s := duration_s - sum(map(len, parts)) / rate) > 0.3 and (joined or not parts):
        clip = choices[rng.choice(len(choices), p=odds / odds.sum())]
        if not parts or rng.random() < 0.4:
            reach = 3 if clip.kind == "speech" else weighted(rng, {3: 3, 7: 2, 12: 1})
            semitones = rng.integers(-reach, reach + 1) + rng.normal(0, weighted(rng, {0.0: 5, 0.08: 3, 0.4: 2}))
        with sf.SoundFile(clip.path) as file:
            played_rate = file.samplerate * 2 ** (semitones / 12)
            length = min(file.frames, int(missing_s * played_rate))
            file.seek(int(rng.integers(file.frames - length + 1) * (rng.random() < 0.9)))
            samples = file.read(length, "float32", always_2d=True)
        part = soxr.resample((samples[:, 0] + samples[:, -1]) / 2, played_rate, rate)
        part = part[:: -1 if clip.kind != "speech" and rng.random() < 0.04 else 1]
        parts.append(part / np.float32(rms(part)) + np.float32(1e-6) * rng.standard_normal(len(part), np.float32))
    return np.concatenate(parts)


def synthesise_clip(index: int, folder: Path, soundfonts: list[Path]) -> None:
    """Write half a minute of made-up music. The start of its name stands for the artist."""
    rng = np.random.default_rng([1, index])
    if index % 8 < 5:
        lead = int(rng.choice(instruments.PURE_PROGRAMS) if rng.random() < 0.7 else rng.integers(112))
        name = f"sampled/program{lead}_{index}"
        piece = instruments.sampled_piece(rng, 30, soundfonts[rng.integers(len(soundfonts))], lead)
    else:
        name = f"synthetic/voice{index}"
        piece = (instruments.glided_line if index % 8 == 5 else instruments.additive_piece)(rng, 30)
    if np.abs(piece).max() > 1e-4:  # some programs have no samples in the range drawn
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        sf.write(folder / f"{name}.wav", 0.9 * piece / np.abs(piece).max(), instruments.MUSIC_RATE)


def synthesise_room(index: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    sf.write(folder / f"{index}.wav", make_room(np.random.default_rng([2, index])), ROOM_RATE, "FLOAT")
