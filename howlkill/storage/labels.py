"""Audacity label files: a line `start end text` for each label, and optionally `\\ low high` under it."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from howlkill.errors import HowlkillError
from howlkill.events import Event, Findings, Kind
from howlkill.incidents import Incident, group_incidents
from howlkill.storage.outputs import StrPath, replacing
from howlkill.storage.times import parse_time

LOWEST_NAMED_HZ = 20
BARE_HZ = (100, 24_000)
"""A label that is only a number means a frequency in this range. A smaller one counts the labels."""
TYPED_RATIO = 1.1
"""How far off, as a ratio, a frequency that someone typed may be."""
LINE_CHARACTERS = 500
"""Further on, a line can hold only a label's remarks."""

_NUMBER = r"(?<![\d.])((?:\d{1,2}\s(?=\d{3}(?!\d)))?\d[\d.,]*)"
_FREQUENCY = re.compile(rf"(?:{_NUMBER}\s*[-–]\s*)?{_NUMBER}\s*(k?)Hz\b", re.IGNORECASE)
_CHANNELS = re.compile(r"\bchannels?\s+(\d{1,4}(?:\s*(?:\+|,|and)\s*\d{1,4}\b(?![\d.,]*\s*k?Hz))*)", re.IGNORECASE)
_TRACK = re.compile(r"\btrack\s+(\d{1,4})", re.IGNORECASE)
_BARE_FREQUENCY = re.compile(r"~?\s*(\d+(?:[.,]\d+)?)\s*(k?)", re.IGNORECASE)
_AS_WRITTEN = re.compile(r"(feedback|suspect) \d+[.,]\d Hz")
_MONO_AS_FIRST_WRITTEN = re.compile(_AS_WRITTEN.pattern + r", channel 1(, track \d+)?")
_KIND_WORDS: dict[Kind, str] = {"howl": "band", "ringing": "ringing PA", "echo": "echo loop"}
_SUSPECT = re.compile(r"suspect\b", re.IGNORECASE)


def write_labels(
    path: StrPath, findings: Findings, *, overwrite: bool, channels: Sequence[int] = (), inputs: Iterable[StrPath] = ()
) -> None:
    """`channels` is how many each track has. Labels of a mono track name none, so that they suit a stereo copy."""
    mono = {stream for stream, count in enumerate(channels) if count == 1}
    text = "".join(
        _label(incident, replace(event, channels=()) if event.stream in mono else event)
        for incident in group_incidents(findings.events, findings.suspects)
        for event in incident.events
    )
    with replacing(path, overwrite=overwrite, inputs=inputs) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _label(incident: Incident, event: Event) -> str:
    # The text repeats the frequency because Audacity drops the ranges on export unless told otherwise.
    text = f"{'suspect' if incident.is_suspect else 'feedback'} {event.frequency_hz:.1f} Hz"
    if not event.is_tone:
        text += f", {_KIND_WORDS[event.kind]}"
    if event.channels:
        text += ", channel " + "+".join(str(channel + 1) for channel in event.channels)
    if event.stream:
        text += f", track {event.stream + 1}"
    text += f", incident {incident.number}"
    high_hz = event.high_hz if math.isfinite(event.high_hz) else -1
    return f"{event.start_s:.6f}\t{event.end_s:.6f}\t{text}\n\\\t{event.low_hz:.6f}\t{high_hz:.6f}\n"


def parse_labels(text: str, channels: Sequence[int] | None = None) -> Findings:
    """The labels as events, apart from points and those whose text starts with "suspect". Errors name the line.

    `channels` is how many each of the recording's tracks has, if that is known.
    """
    labels: list[tuple[str, Event]] = []
    points, previous = set(point_lines(text)), None
    for number, first, second, rest in _lines(text):
        try:
            if first != "\\":
                if number not in points:
                    labels.append((rest, _parse_label(first, second, rest, channels)))
            elif previous is None:
                raise HowlkillError("this frequency range has no label; to drop a label, delete both of its lines")
            elif previous not in points:
                words, event = labels.pop()
                labels.append((words, _with_range(event, second, rest, measured=bool(_AS_WRITTEN.match(words)))))
        except HowlkillError as error:
            raise HowlkillError(f"line {number}: {error}") from None
        previous = None if first == "\\" else number
    if points and not labels:
        raise HowlkillError(
            f"line {min(points)}: the label is a point; give it a start and an end, around the feedback"
        )
    labels.sort(key=lambda label: label[1].start_s)
    return Findings(
        events=tuple(event for words, event in labels if not _SUSPECT.match(words)),
        suspects=tuple(event for words, event in labels if _SUSPECT.match(words)),
    )


def names_a_lone_channel(text: str) -> bool:
    """Whether some labels are as version 0.1.0 wrote them for a mono recording, too."""
    return any(_MONO_AS_FIRST_WRITTEN.fullmatch(words) for *_, words in _lines(text))


def point_lines(text: str) -> list[int]:
    """The numbers of the lines whose labels have no length. They mark other things than feedback."""
    points = []
    for number, start, end, _ in _lines(text):
        with suppress(HowlkillError):  # it is not a label
            if _parse_seconds(start) == _parse_seconds(end or start):
                points.append(number)
    return points


def _lines(text: str) -> Iterator[tuple[int, str, str, str]]:
    """The number and the three fields of each line that is not blank."""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        # Editors turn tabs into spaces, and spreadsheets add quotes.
        if line := line[:LINE_CHARACTERS].replace('"', "").replace("\N{NO-BREAK SPACE}", " ").strip():
            first, second, rest = [*re.split(r" *\t\s*" if "\t" in line else r"\s+", line, maxsplit=2), "", ""][:3]
            yield number, first, second, rest


def _parse_label(start: str, end: str, text: str, channels: Sequence[int] | None) -> Event:
    start_s, end_s = _parse_seconds(start), _parse_seconds(end)
    if end_s < start_s:
        raise HowlkillError("the label ends before it starts")
    (stream,) = _named(_TRACK, text, None if channels is None else len(channels)) or (0,)
    its_channels = channels[stream] if channels and stream < len(channels) else None
    event = Event(start_s, end_s, 0.0, 0.0, math.inf, _named(_CHANNELS, text, its_channels), stream=stream)
    remarks = [remark.strip().casefold() for remark in text.split(",")]
    for kind, words in _KIND_WORDS.items():
        if words.casefold() in remarks:
            event = replace(event, kind=kind, is_band=kind != "ringing")
    if bare := _BARE_FREQUENCY.fullmatch(text):
        hz = _parse_number(bare[1]) * (1000 if bare[2] else 1)
        return replace(event, frequency_hz=hz) if BARE_HZ[0] <= hz <= BARE_HZ[1] else event
    return _with_named_frequency(event, *frequency.groups()) if (frequency := _FREQUENCY.search(text)) else event


def _named(pattern: re.Pattern[str], text: str, count: int | None) -> tuple[int, ...]:
    """The tracks or channels that a text names, counted from 0, of a recording that has `count` of them.

    Among other words, as in "squeal in track 3 of the set", one that the recording lacks is only a remark.
    """
    for match in pattern.finditer(text):
        numbers = [int(digits) for digits in re.findall(r"\d+", match[1])]
        neighbours = f"{text[: match.start()].rpartition(',')[2]} {text[match.end() :].partition(',')[0]}"
        for direction in (_FREQUENCY, _CHANNELS, _TRACK):
            neighbours = direction.sub("", neighbours)
        if not any(map(str.isalpha, neighbours)) or (min(numbers) > 0 and (count is None or max(numbers) <= count)):
            return tuple(map(_from_one, numbers))
    return ()


def _with_named_frequency(event: Event, low: str | None, high: str, kilo: str) -> Event:
    """Apply a text's "2400 Hz" or "2.4-2.6 kHz"."""
    low_hz, high_hz = sorted(_parse_number(text) * (1000 if kilo else 1) for text in (low or high, high))
    if low_hz < LOWEST_NAMED_HZ:
        raise HowlkillError(f"{low_hz:g} Hz is below hearing; write frequencies plainly, such as 2400 Hz")
    return replace(event, low_hz=low_hz, high_hz=high_hz) if low else replace(event, frequency_hz=high_hz)


def _with_range(event: Event, low: str, high: str, *, measured: bool) -> Event:
    """Apply a range line. A frequency in the text picks a tone inside it, or names one if `measured` by detection."""
    if not high:
        raise HowlkillError("a frequency range needs a low and a high frequency")
    low_hz, high_hz = _parse_number(low), _parse_number(high)
    low_hz, high_hz = max(low_hz, 0.0), high_hz if high_hz >= 0 else math.inf  # Audacity writes -1 for "no bound"
    if high_hz < low_hz:
        raise HowlkillError("the frequency range ends below its start")
    if measured and low_hz <= event.frequency_hz <= high_hz:  # if outside, the range was redrawn
        return replace(event, low_hz=low_hz, high_hz=high_hz)
    if event.frequency_hz and not measured and low_hz < high_hz:
        if not low_hz / TYPED_RATIO <= event.frequency_hz <= high_hz * TYPED_RATIO:
            span = f"{low_hz:g} to {high_hz:g} Hz"
            raise HowlkillError(
                f"the label says {event.frequency_hz:g} Hz, but its range is {span}; change one of them"
            )
        if event.is_tone and (low_hz or high_hz < math.inf):
            low_hz, high_hz = (
                max(low_hz, event.frequency_hz / TYPED_RATIO),
                min(high_hz, event.frequency_hz * TYPED_RATIO),
            )
    if low_hz == high_hz:  # a click in the spectrogram
        return replace(event, frequency_hz=low_hz, low_hz=0.0, high_hz=math.inf)
    return replace(event, frequency_hz=0.0, low_hz=low_hz, high_hz=high_hz) if low_hz or high_hz < math.inf else event


def _parse_seconds(text: str) -> float:
    return parse_time(text[:30].replace(",", ".")) if ":" in text else max(_parse_number(text), 0.0)


def _parse_number(text: str) -> float:
    """A number with a decimal point or, as some locales save it, a decimal comma."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        readings = f"{text.replace(',', '')} or {text.replace(',', '.')}"
        raise HowlkillError(f"{text!r} could mean {readings}; write one of those")
    if re.fullmatch(r"\d{1,3}(\s\d{3}|[\s,.]\d{3}[.,]\d+)", text):
        raise HowlkillError(f"{text!r} is not one plain number; leave out any thousands separator")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise HowlkillError(f"{text[:30]!r} is not a number; a label is its start, end and text, with tabs between")
    return number


def _from_one(number: int) -> int:
    if number == 0:
        raise HowlkillError("channels and tracks in labels count from 1")
    return number - 1
