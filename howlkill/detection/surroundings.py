"""What surrounds a track. A note has partials that start with it and other notes like it; a howl is a stranger.

As in `features`, the unnamed numbers belong to the trained models.
"""

import numpy as np

from howlkill.detection.blocks import Scanned
from howlkill.detection.candidates import Features
from howlkill.detection.features import envelope, intonation, log_size
from howlkill.detection.scan import FRAMES_PER_STEP, Indices, Scan, band_of
from howlkill.detection.tracks import FRAME_STRIDE, Tracks, nearest

POINTS = 12  # moments at which the spectrum along a track is sampled
RATIOS = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 4 / 3, 3 / 2, 2, 3, 4, 5, 7)
PEERS = 400
ABSENT_DB = -70.0
SEMITONES_PER_LOG_UNIT = float(12 / np.log(2))
CONCERT_PITCH_HZ = 440


def describe(scanned: Scanned, outlines: Features, chosen: Indices) -> Features:
    """Every feature of the `chosen` tracks, given the outlines of all."""
    scan, everyone = scanned.scan, scanned.tracks
    tracks = everyone.select(chosen)
    return (
        {name: values[chosen] for name, values in outlines.items()}
        | envelope(tracks)
        | intonation(scan, tracks)
        | _partials(scan, tracks)
        | _edges(scan, tracks)
        | _switching(scan, tracks)
        | _same_band(scan, tracks)
        | _on_the_map(scanned, tracks)
        | _returns(scan, tracks)
        | _peers(scan, everyone, outlines, chosen)
        | _programme(scan, everyone, tracks)
    )


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = (x - x.mean(axis=-1, keepdims=True) for x in (first, second))
    return (first * second).sum(axis=-1) / np.sqrt((first**2).sum(axis=-1) * (second**2).sum(axis=-1) + 1e-2)


def _partials(scan: Scan, tracks: Tracks) -> Features:
    """The spectrum along the track: at simple ratios of its frequency, at its flanks, and as a whole."""
    points = tracks.first[:, None] + (tracks.sizes[:, None] * (np.arange(POINTS) + 0.5) / POINTS).astype(np.intp)
    frame, position, own_db = tracks.peaks.frame[points], tracks.peaks.position[points], tracks.peaks.level_db[points]
    weights = tracks.weights[points] / tracks.weights[points].sum(axis=1, keepdims=True)
    features = {f"shape_{point}": tracks.below_top_db[points[:, point]] for point in range(POINTS)}

    keys = scan.peaks.frame * FRAME_STRIDE + scan.peaks.position
    ratios = np.array(RATIOS, np.float32)[:, None, None]
    wanted = frame * FRAME_STRIDE + position * ratios
    match = nearest(keys, wanted)
    locked = np.abs(keys[match] - wanted) < 0.12 * np.maximum(ratios, 1) + 2e-4 * position * ratios
    partial_db = scan.level_at(frame, position * ratios)
    relative_db = np.maximum(partial_db - own_db, ABSENT_DB)
    for name, rows in {
        "level": (relative_db * weights).sum(axis=-1),
        "locked": (locked * np.minimum(scan.peaks.prominence_db[match], 30) * weights).sum(axis=-1),
        "follows": _correlation(partial_db, own_db) * (relative_db.max(axis=-1) > ABSENT_DB),
    }.items():
        features |= {f"partial_{ratio:.2f}_{name}": row for ratio, row in zip(RATIOS, rows, strict=True)}
    for ratio in (2, 3):  # distortion grows faster than the tone that causes it
        growth_db = relative_db[RATIOS.index(ratio)]
        features[f"partial_{ratio}_late"] = (growth_db * weights).sum(axis=1) - growth_db[:, :3].mean(axis=1)
    for bins in (3, 6, 12):
        flanks_db = np.maximum(scan.level_at(frame, position - bins), scan.level_at(frame, position + bins))
        features[f"flank_{bins}"] = ((flanks_db - own_db) * weights).sum(axis=1)

    rest_power = np.maximum(1 - 1.5 * 10 ** ((own_db - scan.total_db[frame]) / 10), 1e-3)
    rest_db = scan.total_db[frame] + 10 * np.log10(rest_power)
    features["rest_follows"] = _correlation(rest_db, own_db)
    features["rest_spread"] = rest_db.std(axis=1)
    features["rest_level"] = (rest_db.mean(axis=1) - np.median(scan.total_db)).clip(-40, 40)
    features["rest_dip"] = (rest_db - own_db).min(axis=1)
    return features


def _edges(scan: Scan, tracks: Tracks) -> Features:
    """Just before and after the track, at its frequency and across the spectrum."""
    features, last_frame = {}, len(scan.total_db) - 1
    for name, peak, direction in (("before", tracks.first, -1), ("after", tracks.last, 1)):
        frame, position = tracks.peaks.frame[peak], tracks.peaks.position[peak]
        for frames in (1, 2, 5, 12):
            beyond = frame + direction * frames
            features[f"{name}_{frames}"] = np.maximum(scan.level_at(beyond, position) - tracks.top_db, -90)
        total_db = scan.total_db[(frame + 4 * direction).clip(0, last_frame)]
        features[f"total_{name}"] = (total_db - tracks.top_db).clip(-60, 60)
        features[f"room_{name}"] = np.log1p(np.minimum(frame if direction < 0 else last_frame - frame, 30))

    # A struck or tongued note begins with a burst across the spectrum.
    attack = tracks.first_frame(tracks.below_top_db < 10)[:, None]
    probes = tracks.position[:, None] * np.geomspace(0.3, 3, 32)
    burst_db = scan.level_at(attack, probes) - scan.level_at(attack - 2, probes)
    features["attack_burst"] = np.median(burst_db, axis=1).clip(-30, 30)
    return features


def _switching(scan: Scan, tracks: Tracks) -> Features:
    """A beeper or a stroke starts within milliseconds and splashes sideways. A loop needs time, and lifts the hiss."""
    loud, position = tracks.below_top_db < 8, tracks.position[:, None]
    first, last = tracks.first_frame(loud)[:, None], tracks.last_frame(loud)[:, None]
    start, end = first + np.arange(-2, 2), last + np.arange(-1, 3)
    body = first + ((last - first) * np.linspace(0.2, 0.8, 5)).astype(np.intp)
    features = {}
    for bins in (4, 9, 20):
        start_db, end_db, body_db = (
            np.minimum(scan.level_at(frame, position - bins), scan.level_at(frame, position + bins))
            for frame in (start, end, body)
        )
        for name, edge_db in (("start", start_db.max(axis=1)), ("end", end_db.max(axis=1))):
            features[f"{name}_splash_{bins}"] = np.maximum(edge_db - tracks.top_db, -90)
            features[f"{name}_splash_{bins}_over_body"] = edge_db - np.median(body_db, axis=1)

    probes = np.linspace(200, 3800, 48) / scan.bin_hz
    outside = np.concatenate([first - np.array([3, 6, 10]), last + np.array([4, 7, 11])], axis=1)
    during_db, outside_db = (scan.level_at(frame[..., None], probes).mean(axis=2) for frame in (body, outside))
    features["floor_rise"] = (during_db.min(axis=1) - outside_db.min(axis=1)).clip(-30, 30)
    features["floor_spread"] = log_size(during_db.std(axis=1), 0.1)
    features["floor_depth"] = np.maximum(during_db.min(axis=1) - tracks.top_db, -90)
    return features


def _same_band(scan: Scan, tracks: Tracks) -> Features:
    """The track's frequency during the rest of the block, where a standing tone shows through every pause."""
    frame, position = np.arange(0, len(scan.total_db), 2), tracks.position[:, None]
    band_db = scan.level_at(frame, position)
    flanks_db = np.maximum(scan.level_at(frame, position - 4), scan.level_at(frame, position + 4))
    outside = (frame < tracks.start[:, None] - 2) | (frame > tracks.end[:, None] + 2)
    count, relative_db = outside.sum(axis=1) + 1e-3, np.maximum(band_db - tracks.top_db[:, None], ABSENT_DB)
    ordered_db, ordered_flanks_db = np.sort(band_db, axis=1), np.sort(flanks_db, axis=1)
    features = {
        "time_outside": np.log1p(np.minimum(count, 200)),
        "band_top": np.where(outside, relative_db, ABSENT_DB).max(axis=1),
        "band_mean": (relative_db * outside).sum(axis=1) / count,
        "band_ridge": ((band_db - flanks_db > 8) & outside).sum(axis=1) / count,
        "band_loud": ((relative_db > -10) & outside).sum(axis=1) / count,
    }
    for share in (0.15, 0.5, 0.85):
        rank = int(share * len(frame))
        features[f"band_contrast_{share}"] = ordered_db[:, rank] - ordered_flanks_db[:, rank]
        features[f"band_depth_{share}"] = np.maximum(ordered_db[:, rank] - tracks.top_db, -90)
    return features


def _on_the_map(scanned: Scanned, tracks: Tracks) -> Features:
    """What the overview makes of the track's time and band, and the shape of the waveform meanwhile."""
    scan, overview, step = scanned.scan, scanned.overview, tracks.peaks.frame // FRAMES_PER_STEP
    band, last_step = band_of(tracks.position * scan.bin_hz), len(overview.speech) - 1
    before, after = (
        (tracks.start // FRAMES_PER_STEP - 3).clip(0),
        (tracks.end // FRAMES_PER_STEP + 3).clip(0, last_step),
    )
    return {
        "mapped_before": overview.feedback[before, band],
        "mapped_after": overview.feedback[after, band],
        "mapped_in_step": tracks.mean(overview.feedback.max(axis=1)[step]),
        "mapped_in_band": overview.feedback.max(axis=0)[band],
        "speech_meanwhile": tracks.mean(overview.speech[step]),
        "ringing_meanwhile": tracks.mean(overview.ringing[step]),
        "echo_meanwhile": tracks.mean(overview.echo[step]),
        "kurtosis": tracks.mean(np.log(scan.kurtosis.clip(1, 12))[tracks.peaks.frame]),
    }


def _returns(scan: Scan, tracks: Tracks) -> Features:
    """How often the block's other peaks fall on just this frequency, as a mode's do, against those nearby."""
    positions, centre = np.sort(scan.peaks.fine_position), tracks.mean(tracks.peaks.fine_position)

    def others_within(bins: float) -> np.ndarray:
        own = tracks.total(np.abs(tracks.peaks.fine_position - tracks.spread(centre)) < bins)
        return (np.searchsorted(positions, centre + bins) - np.searchsorted(positions, centre - bins) - own).clip(0)

    exact, close, nearby = (others_within(bins) for bins in (0.1, 0.5, 4))
    return {
        "returns": exact / len(scan.total_db),
        "returns_over_close": np.log((exact + 1) / (close + 5)),
        "returns_over_nearby": np.log((close + 1) / (nearby + 8)),
    }


def _peers(scan: Scan, everyone: Tracks, outlines: Features, chosen: Indices) -> Features:
    """The block's other strong tracks: which start, end or sound with this one, resemble it, or share its scale."""
    peers = np.argsort(-outlines["under_strongest"] - 0.5 * outlines["prominence"], kind="stable")[:PEERS]

    def difference(values: np.ndarray) -> np.ndarray:
        return values[peers].astype(np.float32) - values[chosen, None].astype(np.float32)

    semitones, louder_db = (
        difference(outlines["pitch"]) * np.float32(SEMITONES_PER_LOG_UNIT),
        difference(everyone.top_db),
    )
    longer, clearer_db, shakier = (difference(outlines[name]) for name in ("length", "prominence", "jitter"))
    distance = np.abs(semitones)
    other = (distance > 0.25) & (np.abs(difference(everyone.position)) > 1)
    simultaneous = (everyone.start[peers] < everyone.end[chosen, None]) & (
        everyone.end[peers] > everyone.start[chosen, None]
    )
    starts_too = other & (np.abs(difference(everyone.start)) <= 1)
    ends_too = other & (np.abs(difference(everyone.end)) <= 2)
    alike = other & (longer > -0.7) & (clearer_db > -10)
    # The partials of one note are whole multiples of a fundamental, so each pair stands in a ratio of small numbers.
    position, own_position = everyone.position[peers], everyone.position[chosen, None]
    together = other & simultaneous & (longer > -1)
    spacing = np.maximum(np.abs(position - own_position), 1)
    number, multiple = own_position / spacing, own_position / position
    groups = {
        "fundamental": together
        & (multiple > 1.5)
        & (np.abs(multiple - multiple.round()) < 0.003 * multiple.clip(max=15)),
        "comb": together & (number > 1.5) & (np.abs(number - number.round()) < 0.02) & (number < 25),
        "starting": starts_too,
        "ending": ends_too,
        "twin": other & simultaneous & (np.abs(longer) < 0.4),
        "meanwhile": other & simultaneous,
        "lower": other & simultaneous & (semitones < 0) & (longer > -0.7),
        "elsewhere": other & ~simultaneous,
        "near": other & ~simultaneous & (distance < 5),
        "higher": other & ~simultaneous & (semitones > -2),
        "alike": alike & ~simultaneous,
        "alike_near": alike & ~simultaneous & (distance < 12),
        "as_steady": alike & (shakier < 0.5),
        "handover": other & (distance < 12) & (np.abs(everyone.start[peers] - everyone.end[chosen, None]) < 5),
        "again": ~other & (peers != chosen[:, None]),
    }
    features = {}
    for name, group in groups.items():
        features[f"{name}_top"] = np.where(group, louder_db, -60).max(axis=1).clip(-60, 40)
        features[f"{name}_count"] = np.log1p((group & (louder_db > -15)).sum(axis=1))
    comparable = other & (louder_db > -20)
    features["longest_peer"] = np.where(comparable, longer, -4).max(axis=1)
    features["clearest_peer"] = np.where(comparable, clearer_db, -50).max(axis=1)
    features["steadiest_peer"] = np.where(comparable & (longer > -1), shakier, 6).min(axis=1)

    weight = (np.exp(outlines["length"] + 0.07 * outlines["under_strongest"])[peers]).astype(np.float32) * other
    weight /= weight.sum(axis=1, keepdims=True) + np.float32(1e-9)
    turn = np.float32(2 * np.pi) * semitones
    in_tune, across = (weight * np.cos(turn)).sum(axis=1), (weight * np.sin(turn)).sum(axis=1)
    features["in_tune"], features["tuning_strength"] = in_tune, np.hypot(in_tune, across)
    features["out_of_tune"] = np.abs(np.arctan2(across, in_tune))
    features["in_octaves"] = log_size((weight * (np.cos(turn / 12) > 0.995)).sum(axis=1), 1e-3)
    features["from_concert_pitch"] = np.abs(
        (SEMITONES_PER_LOG_UNIT * (outlines["pitch"][chosen] - np.log(CONCERT_PITCH_HZ)) + 0.5) % 1 - 0.5
    )
    return features


def _programme(scan: Scan, everyone: Tracks, tracks: Tracks) -> Features:
    """The kind of programme, the same for every track of a block: speech has pauses, and no steady partials."""
    peaks, frames = everyone.peaks, len(scan.total_db)
    strong = peaks.level_db > scan.total_db[peaks.frame] - 30
    steady = np.abs(everyone.step(peaks.fine_position)) < 0.05
    quiet_db, typical_db, loud_db = np.percentile(scan.total_db, [10, 50, 90])
    features = {
        "track_density": np.log(strong.sum() / frames + 0.01),
        "steady_density": np.log((strong & steady).sum() / frames + 0.01),
        "long_density": np.log((strong & everyone.spread(everyone.sizes > 10)).sum() / frames + 0.01),
        "pause_depth": min(typical_db - quiet_db, 50),
        "headroom": min(loud_db - typical_db, 50),
        "liveliness": np.log(np.median(np.abs(np.diff(scan.total_db))) + 0.01),
    }
    return {name: np.full(len(tracks), value) for name, value in features.items()}
