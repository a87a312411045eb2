"""The start timecode and frame rate that a video or a Broadcast WAV file states."""

import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from howlkill.audio.pcm.chunks import Bytes, chunks_of
from howlkill.audio.recording import FfmpegRecording, Recording
from howlkill.storage.outputs import explaining_os_errors
from howlkill.timecode import Timecode
lazy from howlkill.audio.codecs.ffmpeg import as_fraction, open_input, pictures_of

_TIME_REFERENCE_AT = 338  # in the bext chunk: EBU Tech 3285
_MOST_IXML_BYTES = 1 << 16
_IXML_RATE = re.compile(rb"<TIMECODE_RATE>\s*([1-9]\d{0,5}(?:/[1-9]\d{0,3})?)\s*<")
_IXML_DROP_FRAME = re.compile(rb"<TIMECODE_FLAG>\s*DF")
_USUAL_FPS = [
    *(Fraction(1000 * fps, 1001) for fps in (24, 30, 48, 60, 120)),
    *map(Fraction, (24, 25, 30, 48, 50, 60, 100, 120)),
]
_FPS_TOLERANCE = 0.02  # a phone's frames come unevenly, and an editor takes the usual rate nearest to their mean


def read_timecode(recording: Recording) -> Timecode:
    with explaining_os_errors(recording.path, "read"):
        if isinstance(recording, FfmpegRecording):
            return _of_video(recording.file)
        return _of_broadcast_wav(recording.file, recording.tracks[0].rate)


def _of_broadcast_wav(path: Path, rate: int) -> Timecode:
    with path.open("rb") as file:
        data = Bytes(file)
        bodies = {
            name: data.at(body_at, min(max(size, 0), _MOST_IXML_BYTES))
            for name, _, body_at, size in chunks_of(data)
            if name in (b"bext", b"iXML")
        }
    reference = bodies.get(b"bext", b"")[_TIME_REFERENCE_AT : _TIME_REFERENCE_AT + 8]
    ixml = bodies.get(b"iXML", b"")
    fps = Fraction(match[1].decode()) if (match := _IXML_RATE.search(ixml)) else None
    drop_frame = fps is not None and round(fps) % 30 == 0 and bool(_IXML_DROP_FRAME.search(ixml))
    return Timecode(Fraction(int.from_bytes(reference, "little"), rate) if reference else None, fps, drop_frame)


def _of_video(path: Path) -> Timecode:
    with open_input(path) as file:
        picture = next(iter(pictures_of(file)), None)
        if picture is None or not (stated := picture.average_rate or picture.guessed_rate):
            return Timecode()
        fps = as_fraction(stated)
        usual = min(_USUAL_FPS, key=lambda usual: abs(usual - fps))
        tags = {name.lower(): value for part in (file, *file.streams) for name, value in part.metadata.items()}
        timecode = Timecode.from_label(
            tags.get("timecode", ""), usual if abs(usual / fps - 1) < _FPS_TOLERANCE else fps
        )
        starts_s = [(s.start_time or 0) * as_fraction(s.time_base) for s in (picture, *file.streams.audio)]
    if timecode.start_s is None:
        return timecode
    # The label is the first picture's, and the sound may start whole frames sooner.
    early_frames = int((starts_s[0] - min(starts_s)) * timecode.rate)
    return replace(timecode, start_s=timecode.start_s - early_frames / timecode.rate)
