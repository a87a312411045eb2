"""What was found and done, in words and tables for people."""

from collections import Counter
from collections.abc import Iterator, Sequence

from howlkill.incidents import NOUNS, Incident
from howlkill.results import Result
from howlkill.storage.tables import text_table
from howlkill.storage.times import format_time

TALLIES: dict[str, str] = {
    "repaired": "repaired",
    "feedback": "with feedback",
    "suspect": "with suspects only",
    "clean": "without feedback",
    "skipped": "already done",
    "planned": "to do",
    "failed": "failed",
}


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def account(results: Sequence[Result], *, many: bool, chosen: bool = False) -> Iterator[str]:
    fresh = [result for result in results if result.status not in ("skipped", "failed")]
    for result in fresh:
        if result.status == "planned":
            yield f"{result.path} -> {result.output}"
        elif result.events or result.suspects or not many:
            incidents = result.incidents
            yield _headline(result, incidents)
            yield from _table(result, incidents)
    if any(event.clipped for result in fresh for event in result.events):
        yield "Where the recorder clipped, some distortion may remain."
    if suspects := [suspect for result in fresh for suspect in result.suspects]:
        how = "run detect on that file with" if many else "add"
        yield f"Suspects may be part of the programme, so they stay. To hear and choose, {how} --review FILE.html."
    if suspects and not chosen:  # a list takes neither of these options
        hz = max(suspects, key=lambda suspect: suspect.end_s - suspect.start_s).frequency_hz
        one = f"To remove just one tone, give dehowl its pitch, as in --frequency {hz:.0f}. " if hz else ""
        yield f"{one}To remove them all, give it --sensitivity 1."
    if many:
        statuses = Counter(
            "suspect" if result.status == "clean" and result.suspects else result.status for result in results
        )
        tallies = [f"{statuses[status]} {words}" for status, words in TALLIES.items() if statuses[status]]
        yield f"{count(len(results), 'file')}: {', '.join(tallies)}"


def _headline(result: Result, incidents: Sequence[Incident]) -> str:
    kinds = Counter(incident.kind for incident in incidents if not incident.is_suspect)
    counts = [count(kinds[kind], noun) for kind, noun in NOUNS.items() if kinds[kind]]
    feedback = " and ".join(filter(None, [", ".join(counts[:-1]), *counts[-1:]]))
    suspects = f", {count(len(incidents) - kinds.total(), 'suspect')}" if result.suspects else ""
    if result.output is None:
        return f"{result.path}: {feedback or 'no feedback'} found{suspects}"
    if result.events:
        return f"{result.path} -> {result.output}: {feedback} removed{suspects}"
    return f"{result.path} -> {result.output}: no feedback found{suspects}; the audio is unchanged"


def _table(result: Result, incidents: Sequence[Incident]) -> list[str]:
    """A line for each incident. Empty columns are left out."""
    judged = any(incident.confidence < 1 for incident in incidents)
    several_tracks = any(event.stream for event in result.events + result.suspects)
    several_channels = (result.channels or 1) > 1

    def row(incident: Incident) -> dict[str, str]:
        channels = {channel for event in incident.events for channel in event.channels}
        return {
            "#": str(incident.number),
            "kind": incident.kind,
            "timecode": result.timecode.at(incident.start_s),
            "start": format_time(incident.start_s),
            "end": format_time(incident.end_s),
            "Hz": ", ".join(f"{hz:.0f}" for hz in incident.frequencies_hz),
            "dB removed": "" if incident.removed_db is None else f"{incident.removed_db:.1f}",
            "confidence": f"{incident.confidence:.2f}" if judged else "",
            "track": _from_one({event.stream for event in incident.events}) if several_tracks else "",
            "channels": _from_one(channels) if several_channels else "",
            "": "suspect" if incident.is_suspect else "clipped" if incident.clipped else "",
        }

    rows = [row(incident) for incident in incidents]
    shown = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    return [f"  {line}" for line in text_table([shown, *([row[name] for name in shown] for row in rows)]) if line]


def _from_one(indices: set[int]) -> str:
    return "+".join(str(index + 1) for index in sorted(indices)) if len(indices) <= 4 else f"{len(indices)} in all"
