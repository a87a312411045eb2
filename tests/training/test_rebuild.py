"""Every step of a rebuild runs, on a handful of scenes, and makes a model that the product could load."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the training extra")

from howlkill.models import MODELS, load_arrays, origin_of  # noqa: E402
from training import clips, closeup, loops, mapper, scenes, steps  # noqa: E402

SAMPLES = Path(__file__).parents[2] / "sample_audio"


def test_every_step_makes_models_like_those_that_ship(tmp_path, monkeypatch, capsys):
    recordings = [clips.Clip(SAMPLES / f"{kind}_clean.flac", kind, kind, 14) for kind in ("speech", "music")]
    for index in range(2):
        clips.synthesise_room(index, tmp_path)
    recordings = [replace(clip, fold=fold) for fold, clip in enumerate(recordings)]
    build, saved = steps.Build(recordings, recordings, sorted(tmp_path.glob("*.wav")), 0.003, {}), {}
    monkeypatch.setattr(scenes, "RATES", {8000: 1})
    monkeypatch.setattr("training.work.CORES", 1)
    monkeypatch.setattr("training.work.keep_freed_memory", lambda: None)
    monkeypatch.setattr(steps, "save_arrays", lambda name, arrays, _: saved.update({name: arrays}))
    for step in steps.STEPS.values():
        step(build)
    assert sorted(saved) == sorted(path.stem for path in MODELS.glob("*.npz"))
    for name, arrays in saved.items():
        shipped = load_arrays(name)
        assert arrays.keys() == shipped.keys()
        assert np.array_equal(arrays.get("inputs", ()), shipped.get("inputs", ()))
        assert not any(np.isnan(array).any() for array in arrays.values() if array.dtype.kind == "f")
    assert "False removals" in capsys.readouterr().out


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.npz")), ids=lambda path: path.stem)
def test_each_model_records_what_made_it(path):
    assert origin_of(path.stem).keys() >= {"version", "scale", "minutes", "examples"}


def test_the_map_network_runs_as_it_was_trained():
    torch.manual_seed(0)
    learner, cues = mapper.MapLearner(5), torch.randn(1, 60, 7, 5)
    np.testing.assert_allclose(learner.export()(cues[0].numpy()), learner(cues)[0].detach(), atol=1e-5)


def test_the_closeup_network_runs_as_it_was_trained():
    torch.manual_seed(0)
    learners, sequences = [closeup.CloseupLearner(5, 2) for _ in range(2)], torch.randn(9, 96, 5)
    table = np.float32([[-1, 10], [1, 30]] * 500)  # so that the features' centres are 0 and 20, and spreads 1 and 10
    network = closeup.together([learner.export("ab", table) for learner in learners])
    standard = 2 * torch.rand(9, 2) - 1
    found = network(sequences.numpy(), {"a": standard[:, 0].numpy(), "b": 20 + 10 * standard[:, 1].numpy()})
    np.testing.assert_allclose(found, sum(each(sequences, standard) for each in learners).detach() / 2, atol=1e-4)


def test_a_loop_below_its_ceiling_is_the_linear_one():
    rng, rate = np.random.default_rng(0), 8000
    path = np.pad(rng.normal(size=900) * np.exp(-np.arange(900) / 150), (9, 0))
    path /= np.abs(np.fft.rfft(path, 8 * rate)).max()
    source = np.pad(rng.normal(0, 1e-3, rate), (rate // 10, 0)).astype(np.float32)
    safe, raised = (loops.through_stable_loop(source, path, gain_db, rate) for gain_db in (-12, -2))
    excess = loops._excess("ringing", safe, path, np.full(2 * loops.CONTROL_RATE, -2.0), -12, rate, rng)
    assert np.std(safe + excess - raised) < 0.01 * np.std(raised - safe)
