"""The stage that fills the hole which a recorder's automatic gain leaves in the programme under a howl.

Trees say whether there is one, and a network how deep it is at each moment.
"""

import numpy as np

from howlkill.audio.channels import ChannelView
from howlkill.audio.patched import Patched
from howlkill.audio.source import Patch
from howlkill.chain import Report, StageRun
from howlkill.dsp.fades import gate
from howlkill.dsp.means import running_mean
from howlkill.events import Findings
from howlkill.models.network import load_network
from howlkill.models.trees import load_trees
from howlkill.progress import Progress
from howlkill.removal.ducking import Stretch, measure_levels, plan_stretches
from howlkill.runtime.threads import map_in_order
from howlkill.settings import Settings
from howlkill.storage.times import format_time

DUCKED_LOG_ODDS = 2.5  # as for an event, since a false lift harms the programme
MOST_LIFT_DB = 40.0
FADE_S = 0.05


def restore_level(source: Patched, findings: Findings, settings: Settings, progress: Progress) -> StageRun:
    if settings.max_reduction_db <= MOST_LIFT_DB:  # whatever was left of the howl on purpose would come up too
        return Report()
    stretches, notes = plan_stretches(source, findings.events), []
    editable = [
        (round(start_s * source.rate), round(end_s * source.rate))
        for start_s, end_s in settings.editable_spans_s(source.frames / source.rate)
    ]

    def lift(stretch: Stretch) -> tuple[Patch, float] | None:
        levels = measure_levels(source, stretch)
        if levels is None or load_trees("ducking")(levels.whole)[0] < DUCKED_LOG_ODDS:
            return None
        lift_db = lifted_db(load_network("lift")(levels.each)[0], levels.headroom_db)
        frame = np.arange(stretch.start, stretch.stop)
        gain = 10 ** (np.interp(frame, levels.start + levels.hop * (np.arange(len(lift_db)) + 0.5), lift_db) / 20)
        spans = [(max(start, stretch.start), min(stop, stretch.stop)) for start, stop in editable]
        shares = gate(spans, range(stretch.start, stretch.stop), source.frames, round(FADE_S * source.rate))
        gain = 1 + (gain - 1) * shares
        removed = np.zeros((source.channels, len(frame)), np.float32)
        samples = ChannelView(source, stretch.channels).read(stretch.start, stretch.stop)
        peak = np.abs(ChannelView(source.original, stretch.channels).read(stretch.start, stretch.stop)).max()
        removed[list(stretch.channels)] = np.where(gain > 1, samples - (samples * gain).clip(-peak, peak), 0)
        return Patch(stretch.start, removed), 20 * np.log10(gain.max())

    for done, lifted in enumerate(map_in_order(lift, stretches, settings.threads), 1):
        if lifted and lifted[1] > 0:
            yield lifted[0]
            span = " to ".join(format_time(frame / source.rate) for frame in (lifted[0].start, lifted[0].stop))
            notes.append(
                f"from {span} automatic gain had ducked the programme; it was lifted by up to {lifted[1]:.0f} dB"
            )
        progress(done / len(stretches))
    return Report(notes=tuple(notes))


def lifted_db(wanted_db: np.ndarray, headroom_db: np.ndarray) -> np.ndarray:
    """The network's answer, held under the programme around it, and smoothed."""
    return running_mean(np.minimum(wanted_db, headroom_db).clip(0, MOST_LIFT_DB)[:, None], 1, 0)[:, 0]
