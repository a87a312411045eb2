from dataclasses import replace

import numpy as np
import pytest
from scene_kit import RATE, band_db, programme, squeal
from scipy import signal

import howlkill
from howlkill import Event, Settings
from howlkill.audio.source import ArraySource
from howlkill.detection.blocks import plan_blocks
from howlkill.detection.candidates import Evidence, new_candidates
from howlkill.detection.find import pooled
from howlkill.detection.tones import judge_tones
from howlkill.detection.verdict import decide
from howlkill.lab.acoustics import diffuse_room
from howlkill.lab.simulate import Loop, closed_loop

TIME = np.arange(10 * RATE) / RATE


def tones(*frequencies_hz):
    return sum(np.sin(2 * np.pi * hz * TIME) for hz in frequencies_hz)


def test_the_scan_measures_a_tone_to_a_tenth_of_a_hertz():
    (block,) = plan_blocks(ArraySource((programme() + 0.1 * tones(1234.56))[:, None], RATE))
    scan, tracks = block.analyse().scan, block.analyse().tracks
    longest = tracks.sizes.argmax()
    assert tracks.sizes[longest] > 0.9 * len(scan.total_db)
    assert tracks.mean(tracks.peaks.fine_position)[longest] * scan.bin_hz == pytest.approx(1234.56, abs=0.1)


@pytest.mark.parametrize("kind", ["speech", "music"])
@pytest.mark.parametrize("seed", range(3))
def test_a_closed_loop_is_found_where_the_simulator_says(kind, seed):
    loop = Loop(start_s=2 + seed, centre_hz=900 * (seed + 1), excess_db=5, reverb_s=0.25)
    scene = closed_loop(programme(kind), RATE, np.random.default_rng(seed), loop)
    events = howlkill.detect(scene.mixture, RATE).events
    assert any(abs(e.frequency_hz - true.frequency_hz) < 4 for e in events for true in scene.events)
    assert all(loop.start_s - 1 < e.start_s < e.end_s < loop.start_s + loop.duration_s + 2 for e in events)


@pytest.mark.parametrize("kind", ["speech", "music"])
@pytest.mark.parametrize("reverb_s", [0.001, 0.5, 2.5])
def test_clean_audio_has_no_events_in_any_room(kind, reverb_s):
    wet = signal.fftconvolve(programme(kind), diffuse_room(RATE, reverb_s, np.random.default_rng(0), direct_db=-3))
    assert not howlkill.detect(wet, RATE).events


def bell(hz, ring_s, strokes_s):
    """Partials in no order, the higher dying sooner."""
    ring = sum(tones(hz * n) * 1e-3 ** (n * TIME / ring_s) / n for n in (1, 2.02, 2.37, 3.04, 4.1, 5.2))
    return signal.fftconvolve(np.isin(TIME, strokes_s).astype(float), ring)[: len(TIME)]


SIGNALS = {
    "line-up tone": lambda speech: np.where(TIME < 5, 0.125 * tones(1000), speech),
    "line-up tone alone": lambda speech: 0.125 * tones(997),
    "censor beep": lambda speech: np.where(abs(TIME - 4) < 0.35, 0.1 * tones(1000), speech),
    "dial tone": lambda speech: speech + 0.04 * tones(350, 440) * (abs(TIME - 5) < 2),
    "ringback": lambda speech: speech + 0.05 * tones(425) * (TIME % 5 > 4),
    "key presses": lambda speech: speech + 0.04 * tones(770, 1336) * (TIME % 0.5 < 0.25) * (abs(TIME - 3) < 2),
    "timer": lambda speech: speech + (0.1 * tones(1870) + 0.02 * tones(5610)) * (TIME % 1.5 > 0.9) * (TIME < 6),
    "church bell": lambda speech: speech + 0.06 * bell(287, 14, [1, 3, 5, 7]),
    "tapped glass": lambda speech: speech + 0.15 * bell(1310, 2.5, [4, 4.25, 4.5, 4.75]),
    "50 Hz hum": lambda speech: speech + 0.01 * tones(50, 150) + 0.004 * tones(100, 250),
    "60 Hz hum": lambda speech: speech + 0.02 * tones(120) + 0.005 * tones(60, 180, 300),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_signal_tones_bells_and_hum_are_not_feedback(name):
    samples = SIGNALS[name](programme())
    assert np.array_equal(howlkill.dehowl(samples, RATE), samples)


def test_a_track_that_only_dies_away_is_at_most_a_suspect_and_so_are_its_partials(monkeypatch):
    monkeypatch.setattr("howlkill.detection.tones.load_trees", lambda name: lambda features: features["length"] + 20)
    monkeypatch.setattr("howlkill.detection.tones.sieve", lambda outlines, own: np.flatnonzero(own))
    monkeypatch.setattr("howlkill.detection.tones.both_looks", lambda first, second: first)
    (block,) = plan_blocks(ArraySource(0.2 * bell(437, 14, [0.25])[:, None], RATE))
    found = judge_tones(block.analyse())
    partials = found[found["start_s"] < 0.4]
    assert len(partials) >= 6 and (partials["log_odds"] == 0).all()


@pytest.mark.parametrize("gain", [1e-6, 1e6])
def test_the_level_does_not_matter(gain):
    mixture = programme() + squeal(1730)
    (usual,), (scaled,) = (howlkill.detect(mixture * each, RATE).events for each in (1, gain))
    assert replace(scaled, confidence=usual.confidence) == usual


def test_harmonics_belong_to_their_howl():
    (event,) = howlkill.detect(programme() + 0.15 * np.tanh(squeal(913, level=2)), RATE).events
    assert event.frequency_hz == pytest.approx(913, abs=2)


def judged(*rows, speech=-5):
    """Evidence of tones, each given as (start, end, Hz, log odds)."""
    tones = new_candidates(len(rows))
    tones["start_s"], tones["end_s"], tones["frequency_hz"], tones["log_odds"] = np.transpose(rows)
    tones["low_hz"] = tones["high_hz"] = tones["frequency_hz"]
    tones["prominence_db"], tones["speech"] = 30, speech
    return Evidence(tones, *(new_candidates(0) for _ in range(3)))


def test_only_a_certain_howl_vouches_for_doubtful_tones_beside_it_or_at_its_pitch():
    def removed(howl_log_odds):
        evidence = judged((10, 13, 900, howl_log_odds), (11, 12, 1330, 0.5), (80, 81, 900, 0.5), (90, 91, 1330, 0.5))
        return sorted(round(event.start_s) for event in decide(evidence, 0.5, 100)[0])

    assert removed(howl_log_odds=9) == [10, 11, 80]
    assert removed(howl_log_odds=3) == [10]


def test_the_faint_returns_of_a_proven_mode_go_in_a_talk_but_not_in_music():
    rows = (10, 13, 900, 9), (3000, 3001, 900, -2), (3050, 3051, 1330, -2)
    assert [len(decide(judged(*rows, speech=speech), 0.5, 3600)[0]) for speech in (5, -5)] == [2, 1]


def test_a_howl_vouches_for_the_ringing_of_its_own_pa_only():
    def kinds(mode_hz):
        span = judged((0, 40, mode_hz, 1)).tones
        return sorted(e.kind for e in decide(judged((10, 13, 900, 9))._replace(ringing=span), 0.5, 40)[0])

    assert (kinds(900), kinds(1330)) == (["howl", "ringing"], ["howl"])


def test_the_rest_of_the_recording_moves_the_odds_of_a_tone():
    def first_log_odds(*tones):
        """Tones, one after another, are (Hz, log odds when judged alone). No two are as long, as a beeper's are."""
        rows = ((1 + 4 * n, 3 + 4 * n + np.sin(n), *tone) for n, tone in enumerate(tones))
        return pooled([judged(*rows)]).tones["log_odds"][0]

    alone = first_log_odds((880, 2))
    assert first_log_odds((880, 2), (880, 5), (880, 5)) > alone + 0.3  # feedback returns
    assert first_log_odds((880, 2), *((hz, -1) for hz in (988, 1047, 1175, 1319, 1397))) < alone - 0.3  # a tune


def test_a_howl_that_moves_to_another_channel_is_followed():
    mixture = np.column_stack(
        [programme() + squeal(1520, 1, 4.5), programme()[::-1] + squeal(1520, 4.2, 6, level=0.08)]
    )
    cleaned = howlkill.dehowl(mixture, RATE)
    for channel, span_s in enumerate(((2, 4), (5, 6))):
        assert band_db(cleaned[:, channel], 1520, span_s) < band_db(mixture[:, channel], 1520, span_s) - 15


def test_a_howl_an_octave_above_one_in_another_channel_is_its_own_event():
    mixture = np.column_stack([programme() + squeal(1100, level=0.3), programme()[::-1] + squeal(2200, level=0.1)])
    found = {(round(event.frequency_hz, -1), event.channels) for event in howlkill.detect(mixture, RATE).events}
    assert found == {(1100, (0,)), (2200, (1,))}


def test_a_label_is_pinned_to_the_tone_in_its_own_channel():
    mixture = np.column_stack([programme() + squeal(1100, level=0.3), programme() + squeal(2500, level=0.05)])
    (event,) = howlkill.detect(mixture, RATE, Settings(events=(Event(2.9, 6.4, 0, 0, np.inf, (1,)),))).events
    assert (event.frequency_hz, event.channels) == (pytest.approx(2500, abs=2), (1,))


@pytest.mark.parametrize("duration_s", [0.12, 0.25])
def test_a_chirp_in_a_talk_is_found(duration_s):
    loop = Loop(start_s=4.2, duration_s=duration_s, excess_db=12, ramp_s=0.03, delay_s=0.003, reverb_s=0.03)
    scene = closed_loop(programme(), RATE, np.random.default_rng(1), loop)
    events = howlkill.detect(scene.mixture, RATE).events
    assert events and all(3.5 < event.start_s < 4.3 < event.end_s < 5.5 for event in events)


@pytest.mark.parametrize("hz", [44, 58])
def test_a_howl_in_the_lowest_octave_is_found(hz):
    (event,) = howlkill.detect(programme() + squeal(hz, drift=2e-3), RATE).events
    assert event.frequency_hz == pytest.approx(hz, abs=1)


LEFT_TONES = {
    "buzz": (120, sum(0.1 * tones(120 * n) / n for n in range(1, 12))),
    "line-up tone": (1000, 0.125 * tones(1000) * (TIME < 5)),
    "beep": (1000, 0.15 * tones(1000) * (abs(TIME - 4) < 0.35)),
}


@pytest.mark.parametrize("name", LEFT_TONES)
def test_a_loud_steady_tone_is_left_but_listed_and_can_be_removed(name):
    hz, tone = LEFT_TONES[name]
    result = howlkill.separate(programme() + tone, RATE)
    assert not result.events and [round(suspect.frequency_hz) for suspect in result.suspects] == [hz]
    cleaned = howlkill.dehowl(programme() + tone, RATE, Settings(sensitivity=1))
    assert band_db(cleaned, hz, (3.7, 4.3)) < band_db(tone, hz, (3.7, 4.3)) - 10


def test_a_howl_across_block_edges_is_one_event():
    mixture = programme(seconds=140) + squeal(2210, 30, 110, seconds=140)
    (event,) = howlkill.detect(mixture, RATE).events
    assert (event.start_s, event.end_s) == (pytest.approx(30, abs=1.2), pytest.approx(110.5, abs=1.2))


def test_a_howl_with_no_programme_in_a_two_second_file():
    hiss = np.random.default_rng(0).normal(0, 1e-4, 2 * RATE)
    (event,) = howlkill.detect(hiss + squeal(2870, 0.1, 1.6, seconds=2), RATE).events
    assert event.frequency_hz == pytest.approx(2870, abs=3)


@pytest.mark.parametrize("carriers", [(0,), (1,), (0, 1), (4,), (1, 2, 5), (17,)])
def test_an_event_lists_the_channels_that_carry_it(carriers):
    mixture = np.column_stack([np.roll(programme(), 7001 * channel) for channel in range(max(carriers) + 2)])
    for order, channel in enumerate(carriers):
        mixture[:, channel] += np.roll(squeal(1520), 5 * order) / (1 + order)
    (event,) = howlkill.detect(mixture, RATE).events
    assert event.channels == carriers


def test_a_howl_in_opposite_phase_does_not_cancel():
    mixture = np.column_stack([programme() + squeal(1520), programme() - squeal(1520)])
    assert [event.channels for event in howlkill.detect(mixture, RATE).events] == [(0, 1)]


def test_a_rough_frequency_picks_one_tone_and_overrules_the_judge():
    mixture = programme() + 0.05 * tones(1000) + squeal(2500)
    (event,) = howlkill.detect(mixture, RATE, Settings(frequencies_hz=(1030,))).events
    assert (event.frequency_hz, event.start_s, event.end_s) == (pytest.approx(1000, abs=0.2), 0, 10)


@pytest.mark.parametrize(("low_hz", "high_hz"), [(0, np.inf), (2200, 2900)])
def test_a_label_is_pinned_to_the_tone_inside_it(low_hz, high_hz):
    label = Event(2.9, 6.4, 0, low_hz, high_hz)
    (event,) = howlkill.detect(programme() + squeal(2500), RATE, Settings(events=(label,))).events
    assert (event.frequency_hz, event.start_s, event.end_s) == (pytest.approx(2500, abs=2), 2.9, 6.4)


@pytest.mark.parametrize("seed", range(25))
def test_odd_signals_never_break_the_pipeline(seed):
    rng = np.random.default_rng(seed)
    rate, frames = int(rng.choice([1000, 8000, 11025, 48000])), int(10 ** rng.uniform(0, 4.7))
    sine = np.sin(rng.uniform(0, np.pi) * np.arange(frames))
    shapes = [np.ones(frames), sine, np.sign(sine), rng.normal(size=frames), rng.random(frames) < 1e-3, 0 * sine]
    samples = np.column_stack([shapes[index] for index in rng.integers(6, size=2)]) * 10 ** rng.uniform(-9, 3)
    start_s, hz = rng.uniform(0, frames / rate), rng.uniform(1, rate / 2 - 1)
    listed = Event(start_s, start_s + 10 ** rng.uniform(-3, 1), hz * rng.integers(2), hz, hz)
    for settings in (Settings(), Settings(frequencies_hz=(hz,)), Settings(events=(listed,))):
        with np.errstate(all="raise", under="ignore"):
            cleaned = howlkill.dehowl(samples, rate, settings)
        assert np.sum(cleaned**2) <= 1.5 * np.sum(samples**2)
