"""The Python API for ringing out a room from recordings of it."""

import os
from collections.abc import Sequence

from howlkill.api.steering import check_fit
from howlkill.api.timeline import as_played
from howlkill.api.tracks import DETECTION_SHARE, find_in_tracks
from howlkill.api.views import check_plot_name
from howlkill.audio.recording import open_recording
from howlkill.errors import HowlkillError
from howlkill.notches import Ringout
from howlkill.progress import Progress, ignore_progress, nth_part, part_of
from howlkill.room.modes import Howl, Ring, measure_howl, measure_rings
from howlkill.room.ranking import rank_notches
from howlkill.runtime.blas import one_blas_thread
from howlkill.settings import DEFAULT_SETTINGS, Settings
from howlkill.storage.outputs import StrPath, check_outputs
from howlkill.validation import check_settings
lazy from howlkill.plot.equaliser import draw_notches

# How near to howling a mode must be to be listed. Doubtful ringing may be notes, so it must come nearer.
SURE_MARGIN_DB, DOUBTFUL_MARGIN_DB = 10.0, 6.0


def ringout(
    paths: StrPath | Sequence[StrPath],
    settings: Settings = DEFAULT_SETTINGS,
    *,
    overwrite: bool = False,
    plot: StrPath | None = None,
    progress: Progress = ignore_progress,
) -> Ringout:
    """Rank the frequencies to notch on the desk, from one or more recordings of a room that howls or only rings.

    `plot` is where to draw the notches, as a PNG. The other arguments are those of `detect_file`.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not paths:
        raise HowlkillError("must name at least one recording", argument="paths")
    check_settings(settings)
    check_plot_name(plot)
    check_outputs([plot], overwrite=overwrite, inputs=paths)
    howls, rings, notes = [], [], []
    for index, path in enumerate(paths):
        its_howls, its_rings, its_notes = _listen(path, settings, nth_part(progress, index, len(paths)))
        howls += its_howls
        rings += its_rings
        notes += [f"{path}: {note}" for note in its_notes]
    notches = rank_notches(howls, rings)
    if plot is not None:
        draw_notches(plot, notches, overwrite=overwrite, inputs=paths)
    return Ringout(notches, tuple(notes))


def _listen(path: StrPath, settings: Settings, progress: Progress) -> tuple[list[Howl], list[Ring], list[str]]:
    name = os.fspath(path)
    with one_blas_thread(), open_recording(path, settings.threads) as recording:
        check_fit(name, recording.tracks, settings)
        found = find_in_tracks(recording.tracks, settings, part_of(progress, 0, DETECTION_SHARE))
        tracks = [as_played(track) for track in recording.tracks]
        howls = [measure_howl(tracks[each.stream], each, name) for each in found.events if each.kind == "howl"]
        rings = [
            ring
            for events, margin_db in ((found.events, SURE_MARGIN_DB), (found.suspects, DOUBTFUL_MARGIN_DB))
            for ring in measure_rings(tracks, [each for each in events if each.kind == "ringing"], margin_db, name)
        ]
    progress(1)
    notes = list(recording.notes)
    if any(event.kind == "echo" for event in found.events):
        notes.append("has an echo loop, which no notch cures: mute or turn down whatever sends the sound back")
    if (found.events or found.suspects) and not (howls or rings or notes):
        notes.append("has only faint ringing or suspects; hear them with detect --review, or add --sensitivity 1")
    return howls, rings, notes
