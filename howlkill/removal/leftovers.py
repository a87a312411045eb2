"""Checking a repair: what still stands out where the feedback was, and bringing that down too."""

import numpy as np

from howlkill.dsp.means import running_mean
from howlkill.dsp.ridge import power_of
from howlkill.removal.bands import LINE_BINS, Floats
from howlkill.removal.remainder import Remainder

LASTING_FRAMES = 12  # to each side: longer than any syllable
AROUND_BINS = 12
ALLOWED_NEPERS, SURE_NEPERS = 1.2, 2.5  # of power: about 5 and 11 dB
STRIDE_FRAMES = 3
LASTING_QUANTILE = 0.25
SOUNDING_SHARE = 1e-4  # of a ridge's top power. Under that lie its lead-in and tail, or the slack in a label


def excess(remainder: Remainder, tone_gain: Floats, rest_gain: Floats) -> Floats:
    """By how many nepers what these gains leave of the events lastingly exceeds the programme, in each edited cell.

    The programme is the same bin while there is no feedback and, for a line, the bins around it too.
    """
    bands = remainder.bands
    power = power_of((1 - tone_gain) * remainder.tone_spectra + (1 - rest_gain) * remainder.rest)
    lasting = _lasting(np.log(power))
    over_around = lasting - running_mean(lasting, AROUND_BINS, 1)
    over_line, over_zone = np.zeros_like(lasting), over_around  # only a calm tells a leftover line from a held note
    if bands.has_calm:
        usual = np.log(running_mean(bands.power[bands.calm].mean(axis=0)[None], 1, 1))
        over_line = np.minimum(over_around, lasting - usual)
        over_zone = np.log(running_mean(_lasting(power), 1, 1)) - usual if bands.zones else over_zone
    over_line, over_zone = (x.repeat(STRIDE_FRAMES, axis=0)[: len(power)] for x in (over_line, over_zone))
    nepers = np.zeros_like(power)
    for ridge in bands.ridges:
        on_line = np.zeros(bands.power.shape, bool)
        sounding = ridge.power > SOUNDING_SHARE * ridge.power.max()
        on_line[ridge.frames] = (bands.distance(ridge) < LINE_BINS) & sounding[:, None]
        on_line = on_line[bands.edited]
        # A note may cross a howl's pitch for a while. What is left of the howl stands out nearly all the way.
        along = np.where(on_line, over_line, -np.inf).max(axis=1)[on_line.any(axis=1)]
        if len(along) and np.quantile(along, LASTING_QUANTILE) > SURE_NEPERS:
            nepers[on_line] = over_line[on_line]
    for zone in bands.zones:
        inside = np.zeros(bands.power.shape, bool)
        inside[zone.frames] = zone.distances(bands.bins) == 0
        inside = inside[bands.edited]
        # The programme too may be louder for a while. So only a plain failure brings a band down.
        along = ((over_zone * inside).sum(axis=1) / np.maximum(inside.sum(axis=1), 1))[inside.any(axis=1)]
        if len(along) and np.quantile(along, LASTING_QUANTILE) > ALLOWED_NEPERS:
            nepers[inside] = over_zone[inside]
    return nepers


def _lasting(cells: Floats) -> Floats:
    """A mean over `LASTING_FRAMES` to each side, at every `STRIDE_FRAMES`th frame."""
    return running_mean(running_mean(cells, STRIDE_FRAMES, 0)[::STRIDE_FRAMES], LASTING_FRAMES // STRIDE_FRAMES, 0)


def without_leftovers(remainder: Remainder, tone_gain: Floats, rest_gain: Floats) -> tuple[Floats, Floats]:
    """The gains, raised wherever they leave something that stands out."""
    nepers = excess(remainder, tone_gain, rest_gain)
    nepers *= ((nepers - ALLOWED_NEPERS) / (SURE_NEPERS - ALLOWED_NEPERS)).clip(0, 1)
    kept = np.exp(-nepers / 2)
    return 1 - (1 - tone_gain) * kept, 1 - (1 - rest_gain) * kept
