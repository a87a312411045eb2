"""What a surge is like. As in `features`, the unnamed numbers belong to the trained model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from howlkill.detection.blocks import Scanned
from howlkill.detection.candidates import Described
from howlkill.detection.repeats import LONGEST_S, describe_repeat
from howlkill.detection.scan import Floats, in_steps
from howlkill.dsp.delay import Repeat, find_repeat

EDGE_STEPS = 6
NO_REPEAT = Repeat(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Surge:
    """One `candidate`: its `steps` of the overview, its `frames` and `bins` of the scan, and the power in each bin."""

    candidate: np.ndarray
    steps: slice
    frames: slice
    bins: slice
    spectrum: Floats
    echo_log_odds: float


def describe_surges(scanned: Scanned, surges: Sequence[Surge]) -> Described:
    block, candidates, rows = scanned.block, np.concatenate([surge.candidate for surge in surges]), []
    for surge, candidate in zip(surges, candidates, strict=True):
        start_s, end_s = candidate["start_s"], candidate["end_s"]
        samples = block.loudest_channel(start_s, min(end_s, start_s + LONGEST_S))
        repeat = find_repeat(samples, block.source.rate, candidate["low_hz"], candidate["high_hz"]) or NO_REPEAT
        of_repeat = describe_repeat(scanned.scan, start_s, end_s, repeat.delay_s, candidate["frequency_hz"])
        rows.append(_on_the_map(scanned, surge) | vars(repeat) | _course(scanned, surge) | of_repeat)
    return Described(candidates, {name: np.array([row[name] for row in rows]) for name in rows[0]})


def _on_the_map(scanned: Scanned, surge: Surge) -> dict[str, float]:
    scan, overview, span, spectrum = scanned.scan, scanned.overview, surge.steps, surge.spectrum
    feedback, share = scanned.feedback_power, scanned.feedback_share
    weights = feedback[span] / feedback[span].sum()
    in_band, in_step = weights.sum(axis=0), weights.sum(axis=1)
    level_db, total_db = (10 * np.log10(x.sum(axis=1) + 1e-9) for x in (feedback[span], overview.power))
    elsewhere = np.ones(len(share), bool)
    elsewhere[span] = False
    others_db = total_db[elsewhere] if elsewhere.any() else np.full(1, -90.0)
    ripple_db = scan.ripple_db[surge.frames].mean(axis=0)
    ordered = np.sort(spectrum)[::-1] / spectrum.sum()
    steps, summit = len(level_db), int(np.argmax(level_db > level_db.max() - 3))
    bands = np.arange(len(in_band))
    return {
        "length": np.log(steps),
        "block_share": steps / len(share),
        "steps_before": min(span.start, 20),
        "steps_after": min(len(share) - span.stop, 20),
        "mean_log_odds": (weights * overview.feedback[span]).sum(),
        "top_log_odds": overview.feedback[span].max(),
        "band_log_odds": overview.feedback[span, in_band.argmax()].mean(),
        "share": share[span].mean(),
        "share_elsewhere": share[elsewhere].sum() / max(elsewhere.sum(), 1),
        "speech": overview.speech.mean(),
        "speech_during": overview.speech[span].mean(),
        "ringing": overview.ringing.mean(),
        "echo": surge.echo_log_odds,
        "over_typical": level_db.max() - np.median(others_db),
        "over_loudest": level_db.max() - others_db.max(),
        "level_spread": level_db.std(),
        "level_step": np.abs(np.diff(level_db, prepend=level_db[0])) @ in_step,
        "rise_steps": summit,
        "trend": level_db[steps // 2 :].mean() - level_db.mean(),
        "band": in_band @ bands,
        "band_spread": np.sqrt(in_band @ (bands - in_band @ bands) ** 2),
        "tonal_share": ordered[:3].sum(),
        "comb_share": ordered[:24].sum(),
        "ripple": ripple_db.std(),
        "kurtosis": in_step @ np.log(in_steps(scan.kurtosis).min(axis=1)[span].clip(1, 12)),
    }


def _course(scanned: Scanned, surge: Surge) -> dict[str, float]:
    """How the strongest band and the strongest line move. A loop narrows and holds; a cry arches; a stroke dies."""
    scan, overview, span, bins = scanned.scan, scanned.overview, surge.steps, surge.bins
    band_db = 10 * np.log10(overview.power[:, scanned.feedback_power[span].sum(axis=0).argmax()] + 1e-10)
    band_db -= band_db[span].max()
    before_db, during_db, after_db = np.split(band_db, [span.start, span.stop])
    elsewhere_db = np.concatenate([before_db, after_db, [-60] * (len(during_db) == len(band_db))])
    level_db = scan.level_db[surge.frames, bins]
    top_db, column = level_db.max(axis=1), level_db.argmax(axis=1)
    weights = 10 ** ((top_db - top_db.max()) / 40)
    weights /= weights.sum()
    pitch, contrast_db = np.log(bins.start + column + 1), top_db - level_db.mean(axis=1)
    usual_pitch = pitch[np.argmin(np.abs(pitch - np.median(pitch[weights >= weights.mean() / 2])))]
    astray, rise_db = np.abs(pitch - usual_pitch), np.diff(top_db, prepend=top_db[0])
    return {
        "band_before": before_db[-EDGE_STEPS:].mean() if len(before_db) else 10,
        "band_after": after_db[:EDGE_STEPS].mean() if len(after_db) else 10,
        "band_usual": np.median(elsewhere_db),
        "band_top_elsewhere": elsewhere_db.max(),
        "band_as_loud_elsewhere": np.mean(elsewhere_db > np.median(during_db)),
        "band_median": np.median(during_db),
        "band_low": np.quantile(during_db, 0.15),
        "band_step": np.abs(np.diff(during_db, prepend=during_db[0])).mean(),
        "pitch_held": weights @ (astray < 0.01),
        "pitch_near": weights @ (astray < 0.04),
        "pitch_gliding": weights @ ((astray > 0.04) & (astray < 0.3)),
        "pitch_step": weights @ np.abs(np.diff(pitch, prepend=pitch[0])).clip(max=0.05),
        "contrast": weights @ contrast_db,
        "narrowing": contrast_db[len(contrast_db) // 2 :].mean() - contrast_db.mean(),
        "line_step": weights @ np.abs(rise_db),
        "line_steepest_rise": rise_db.max(),
        "line_rising": weights @ (rise_db > 0),
        "line_summit": top_db.argmax() / len(top_db),
        "line_at_top": np.mean(top_db > top_db.max() - 1),
    }
