"""A PA just short of howling. Each ring is brief and ordinary; their sum, over most of a minute, is not."""

from itertools import pairwise
from typing import Any

import numpy as np

from howlkill.detection.blocks import Scanned
from howlkill.detection.candidates import MOST_MODES, Described, new_candidates
from howlkill.detection.modes import describe_peaks, lasting_peaks
from howlkill.detection.scan import DB_PER_NEPER, FRAMES_PER_STEP, band_of
from howlkill.detection.witnesses import witnesses_of_ringing
from howlkill.dsp import fine_spectrum as fine
from howlkill.models.trees import load_trees

WORTH_A_LOOK_LOG_ODDS = -2.0
LISTED_LOG_ODDS = 0.0  # a listed mode is cut harder, so it must be likelier than not
LEAD_S = 2.0
OCTAVES_HZ = (100, 400, 800, 1600, 3200, 7000)
LAGS_S = (0.002, 0.015, 0.06, 0.25, 0.9)
MODE_NEPERS = 0.9  # about 8 dB
WIDTH_NEPERS, WIDEST_BINS = 0.7, 40  # a peak's width is taken 6 dB down
LOUDNESS_EXPONENT = 0.3  # loud bands count for a little more


def judge_ringing(scanned: Scanned, tones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part of a block that may ring, if there is one, and its likely modes."""
    if not (found := find_ringing(scanned)):
        return new_candidates(0), new_candidates(0)
    (span, of_span), (modes, of_modes) = found
    modes["log_odds"] = load_trees("mode")(of_modes)
    span["log_odds"] = load_trees("ringing")(of_span | witnesses_of_ringing(span, modes, tones))
    modes = modes[np.argsort(-modes["log_odds"], kind="stable")]
    listed = modes[: np.clip(np.sum(modes["log_odds"] > LISTED_LOG_ODDS), 1, MOST_MODES)]
    modes_hz = listed["frequency_hz"][np.argsort(-listed["prominence_db"], kind="stable")]
    span["frequency_hz"], span["modes_hz"][0, : len(modes_hz)] = modes_hz[0], modes_hz
    return span, modes


def find_ringing(scanned: Scanned) -> tuple[Described, Described] | None:
    """The part of a block that may ring, if there is one, and the peaks that may be its modes."""
    block, scan, overview = scanned.block, scanned.scan, scanned.overview
    step_s, end_s = FRAMES_PER_STEP * scan.frame_s, block.source.frames / block.source.rate
    steps = np.flatnonzero(overview.ringing > WORTH_A_LOOK_LOG_ODDS)
    if len(steps) * step_s < fine.SHORTEST_S:
        return None
    start_s = max(scan.start_s + steps[0] * step_s - LEAD_S, block.core.start * scan.frame_s)
    end_s = min(scan.start_s + steps[-1] * step_s + LEAD_S, block.core.stop * scan.frame_s, end_s)
    if end_s - start_s < fine.SHORTEST_S:
        return None
    spectrum = fine.FineSpectrum.of(fine.at_loop_rate(block.loudest_channel(start_s, end_s), block.source.rate))
    during = slice(steps[0], steps[-1] + 1)
    mapped = {
        "ringing": overview.ringing[during].mean(),
        "top_ringing": overview.ringing.max(),
        "block_ringing": overview.ringing.mean(),
        "speech": overview.speech.mean(),
        "echo": overview.echo[during].mean(),
        "share": np.log(scanned.feedback_power[during].sum() / overview.power[during].sum() + 1e-6),
    }
    evidence = _evidence(spectrum) | mapped | {"length": np.log(end_s - start_s)}
    span = new_candidates(1)
    span["start_s"], span["end_s"], span["speech"] = start_s, end_s, mapped["speech"]
    span["high_hz"], span["channels"][0, block.source.chosen] = min(fine.RATE, block.source.rate) / 2, True

    peaks = lasting_peaks(spectrum)
    modes = span.repeat(len(peaks))
    modes["frequency_hz"] = modes["low_hz"] = modes["high_hz"] = peaks * fine.BIN_HZ
    modes["prominence_db"] = 2 * DB_PER_NEPER * spectrum.height[peaks]
    frames = slice(*(round((s - scan.start_s) / scan.frame_s) for s in (start_s, end_s)))
    of_modes = describe_peaks(spectrum, peaks, scan, frames)
    of_modes["mapped"] = overview.feedback[during].mean(axis=0)[band_of(modes["frequency_hz"])]
    of_modes |= {f"whole_{name}": np.full(len(peaks), value) for name, value in evidence.items()}
    return Described(span, {name: np.array([value]) for name, value in evidence.items()}), Described(modes, of_modes)


def _evidence(spectrum: fine.FineSpectrum) -> dict[str, Any]:
    """A loop's peaks are there all the while, so both halves agree on them. Notes come and go."""
    halves, envelope = spectrum.halves, spectrum.envelope
    mean, agreed, spread = halves.mean(axis=0), halves.min(axis=0), spectrum.ripples.std(axis=0)
    evidence: dict[str, Any] = {}
    for low_hz, high_hz in pairwise(OCTAVES_HZ):
        bins = slice(round(low_hz / fine.BIN_HZ), round(high_hz / fine.BIN_HZ))
        first, second = halves[:, bins]
        evidence |= {
            f"top_{low_hz}": agreed[bins].max(),
            f"spread_{low_hz}": spread[bins][agreed[bins].argmax()],
            f"agreement_{low_hz}": np.mean(first * second),
            f"disagreement_{low_hz}": np.mean((first - second) ** 2),
            f"skew_{low_hz}": np.mean(mean[bins] ** 3) / (mean[bins].std() ** 3 + 1e-6),
            f"level_{low_hz}": envelope[bins].mean(),
        }
    cepstra = fine.cepstrum(halves * np.exp(LOUDNESS_EXPONENT * envelope))
    for shortest_s, longest_s in pairwise(LAGS_S):
        first, second = cepstra[:, round(shortest_s * fine.RATE) : round(longest_s * fine.RATE)]
        both = np.abs(first + second)
        evidence[f"agreement_{shortest_s}_s"] = first @ second
        evidence[f"correlation_{shortest_s}_s"] = (
            first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-20)
        )
        evidence[f"spike_{shortest_s}_s"] = both.max() / (np.median(both) + 1e-20)
    top = int(agreed.argmax())
    return evidence | {
        "top": agreed[top],
        "top_pitch": np.log(top * fine.BIN_HZ + 20),
        "top_spread": spread[top],
        "top_level": envelope[top] + mean[top],
        "top_width": np.count_nonzero(mean[max(0, top - WIDEST_BINS) : top + WIDEST_BINS] > mean[top] - WIDTH_NEPERS),
        "peaks": np.count_nonzero(agreed > MODE_NEPERS),
        "top_over_dip": agreed[top] + halves.max(axis=0).min(),
    }
