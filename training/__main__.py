"""Rebuild the models in howlkill/models from Debian's recordings, and from any further folders."""

import argparse
import logging
import subprocess
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from howlkill import __version__
from training.clips import HELD_OUT, KINDS, Clip, find_clips, into_folds, synthesise_clip, synthesise_room
from training.gather import gather
from training.steps import STEPS, Build
from training.work import on_every_core

MUSIC_CLIPS, ROOMS = 360, 250


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("work", type=Path, help="for about 9 GB of audio, which a rerun reuses")
    parser.add_argument("folders", type=Path, nargs="*", help=f"each with subfolders among: {', '.join(KINDS)}")
    parser.add_argument("--no-debian", action="store_true", help="learn from the folders alone")
    parser.add_argument("--rooms", type=Path, help="a folder of impulse responses to use beside the simulated ones")
    parser.add_argument(
        "--soundfonts", type=Path, nargs="+", default=sorted(Path("/usr/share/sounds").glob("sf?/[A-Z]*"))
    )
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the usual amount of data and training")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS), help="run only these")
    options = parser.parse_args()
    if not options.soundfonts:
        parser.error("at least one General MIDI soundfont is needed")
    if options.no_debian and not any(map(find_clips, options.folders)):
        parser.error("the folders hold no recordings")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%X")
    build = prepare(options)
    for step in options.steps:
        logging.info("step: %s", step)
        STEPS[step](build)


def prepare(options: argparse.Namespace) -> Build:
    """Gather and synthesise whatever the work folder does not yet hold."""
    work, folders = options.work, list(options.folders)

    def make_many(name: str, count: int, make: Callable[..., None], **arguments: object) -> None:
        indices = range(max(8, round(count * options.scale)))
        _once(work / name, lambda folder: on_every_core(partial(make, folder=folder, **arguments), indices))

    if not options.no_debian:
        _once(work / "debian", gather)
        folders.insert(0, work / "debian")
    make_many("rooms", ROOMS, synthesise_room)
    make_many("music", MUSIC_CLIPS, synthesise_clip, soundfonts=options.soundfonts)
    clips = into_folds([clip for folder in (*folders, work / "music") for clip in find_clips(folder)])
    rooms = sorted((work / "rooms").glob("*.wav")) + sorted(options.rooms.glob("*.*") if options.rooms else [])
    recordings = [clip for clip in clips if not clip.path.is_relative_to(work / "music")]
    return Build(clips, recordings, rooms, options.scale, _origin(clips, options.scale))


def _origin(clips: list[Clip], scale: float) -> dict[str, object]:
    minutes = Counter[str]()
    for clip in clips:
        minutes[f"{clip.kind}{', held out' * (clip.fold == HELD_OUT)}"] += clip.duration_s / 60  # type: ignore[assignment]
    described = ["git", "-C", Path(__file__).parent, "describe", "--always", "--dirty"]
    return {
        "version": __version__,
        "commit": subprocess.run(described, capture_output=True, text=True, check=False).stdout.strip(),
        "scale": scale,
        "minutes": {name: round(total) for name, total in sorted(minutes.items())},
    }


def _once(folder: Path, make: Callable[[Path], object]) -> None:
    finished = folder.with_suffix(".finished")
    if not finished.exists():
        logging.info("making %s", folder.name)
        folder.mkdir(parents=True, exist_ok=True)
        make(folder)
        finished.touch()


if __name__ == "__main__":
    main()
