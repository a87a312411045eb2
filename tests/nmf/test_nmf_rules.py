"""Each method is its published rule, and descends where theory says that it must."""

import numpy as np
import pytest
import scalar_rules
from threadpoolctl import threadpool_limits

from howlkill.errors import HowlkillError
from howlkill.nmf import METHODS, factorize, random_start, tiles
from howlkill.settings import METHOD_NAMES

every_method = pytest.mark.parametrize("method", METHOD_NAMES)
either_way = pytest.mark.parametrize("accelerate", [False, True])
WITHOUT_PRIOR = [name for name in METHOD_NAMES if not METHODS[name].prior]


def spectrogram(seed=0, shape=(60, 45), rank=6):
    """Sparse parts over a wide range of levels, with noise."""
    rng = np.random.default_rng(seed)
    model = rng.gamma(0.3, 1, (shape[0], rank)) @ rng.gamma(0.3, 1, (rank, shape[1])) + 1e-3
    return 10 * model * rng.gamma(8, 1 / 8, shape)


def descends(costs):
    return np.all(np.diff(costs) <= 1e-5 * np.abs(costs[:-1]))


def test_the_names_are_the_methods():
    assert tuple(METHODS) == METHOD_NAMES == tuple(scalar_rules.RULES)


@pytest.mark.parametrize(
    ("method", "weighted"),
    [*((name, False) for name in METHOD_NAMES), *((name, True) for name in [*WITHOUT_PRIOR, "l1"])],
)
def test_steps_and_costs_equal_the_scalar_rule(method, weighted, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_CELLS", 1)  # several tiles, the last one short
    rng = np.random.default_rng(1)
    X, W, H = rng.gamma(2, 5, (35, 7)), rng.uniform(0.1, 1, (35, 3)), rng.uniform(1, 30, (3, 7))
    W /= W.sum(axis=0)
    weights = rng.choice([0, 0.5, 1, 2], X.shape) if weighted else np.ones(X.shape)
    prior = {
        "dirichlet": {"alpha": rng.uniform(0.1, 3, W.shape)},
        "dirichlet-extended": {"alpha": np.tile([-14.0, 1, 2], (35, 1))},
        "l1": {"beta": np.array([40.0, 5, 0])},
    }.get(method, {})

    found = factorize(
        X, method, init=(W, H), n_iter=4, accelerate=False, weights=weights if weighted else None, **prior
    )

    costs = [scalar_rules.cost(method, X, W, H, weights, **prior)]
    for _ in range(4):
        W, H = scalar_rules.iterate(method, X, W, H, weights, **prior)
        costs.append(scalar_rules.cost(method, X, W, H, weights, **prior))
    np.testing.assert_allclose(found.W, W, rtol=1e-4)
    np.testing.assert_allclose(found.H, H, rtol=1e-4)
    np.testing.assert_allclose(found.costs, costs, rtol=1e-4)
    assert (method == "dirichlet-extended") <= (W == 0).any()


@pytest.mark.parametrize("method", [name for name in METHOD_NAMES if METHODS[name].descends])
@either_way
@pytest.mark.parametrize("weighted", [False, True])
def test_the_cost_never_rises(method, accelerate, weighted):
    for seed in range(3):
        X, rng = spectrogram(seed), np.random.default_rng(seed)
        weights = rng.choice([0, 0.2, 1, 3], X.shape) * (rng.random((60, 1)) > 0.1) if weighted else None
        prior = {"alpha": rng.choice([1, 1, 1.5, 20], (60, 4))} if METHODS[method].takes_alpha else {}
        start = random_start(X.shape, 4, seed)
        found = factorize(X, method, init=start, n_iter=80, tol=0, accelerate=accelerate, weights=weights, **prior)
        assert descends(found.costs)
        assert found.costs[-1] < 0.9 * found.costs[0]


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_acceleration_halves_the_iterations_and_reports_the_true_cost(method):
    X = spectrogram(shape=(120, 90), rank=20)
    plain, fast = (factorize(X, method, 12, n_iter=n, tol=0, accelerate=on) for n, on in ((100, False), (50, True)))
    assert fast.costs[-1] < plain.costs[-1]
    assert factorize(X, method, init=(fast.W, fast.H), n_iter=0).costs[0] == pytest.approx(fast.costs[-1], rel=1e-4)


@pytest.mark.parametrize("method", [*WITHOUT_PRIOR, "dirichlet"])
@pytest.mark.parametrize("level", [1e-12, 1e-6, 1e6, 1e12])
def test_the_level_does_not_matter(method, level):
    X = spectrogram()
    usual, scaled = (factorize(x, method, 4, n_iter=15, accelerate=False) for x in (X, level * X))
    np.testing.assert_allclose(scaled.W @ scaled.H / level, usual.W @ usual.H, rtol=2e-3, atol=1e-5)
    np.testing.assert_allclose(scaled.costs, usual.costs * level ** METHODS[method].degree, rtol=1e-3)


@every_method
@either_way
@pytest.mark.parametrize("level", [1e-6, 1, 1e6])
def test_zeros_and_a_start_at_the_wrong_level(method, accelerate, level):
    X = level * spectrogram()
    X[:5], X[:, 10:20], X[30, 30] = 0, 0, 0
    found = factorize(X, method, init=random_start(X.shape, 6, 0), n_iter=100, tol=0, accelerate=accelerate)
    model = found.W @ found.H
    assert np.isfinite(model).all() and np.isfinite(found.costs).all()
    assert min(found.W.min(), found.H.min()) >= 0
    assert model[:, 10:20].max() < 1e-2 * X.mean()
    assert descends(found.costs) or not METHODS[method].descends


@every_method
@either_way
def test_silence_gives_a_silent_model(method, accelerate):
    found = factorize(np.zeros((9, 7)), method, 3, accelerate=accelerate)
    assert not (found.W @ found.H).any()
    assert np.isfinite(found.costs).all()


@every_method
@either_way
def test_zeros_in_the_start_stay_zero(method, accelerate):
    X = spectrogram()
    W, H = random_start(X.shape, 4, 0)
    W[10:, 0], W[3], H[1, :30], H[:, 40] = 0, 0, 0, 0
    given = W.copy(), H.copy(), X.copy()
    prior = {"alpha": 3} if METHODS[method].takes_alpha else {}
    found = factorize(X, method, init=(W, H), n_iter=20, accelerate=accelerate, **prior)
    assert not found.W[W == 0].any() and not found.H[H == 0].any()
    assert found.W.any(axis=0).all() and np.isfinite(found.costs).all()
    assert all(map(np.array_equal, given, (W, H, X), strict=True))


@every_method
def test_hidden_cells_are_predicted_and_not_seen(method):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (40, 2)) @ rng.uniform(1, 30, (2, 30))
    weights = rng.random(X.shape) > 0.3
    weights[7, 6:] = False
    found, spoilt = (factorize(x, method, 2, weights=weights, n_iter=150) for x in (X, np.where(weights, X, 1e9)))
    np.testing.assert_array_equal(found.W, spoilt.W)
    np.testing.assert_allclose(found.W @ found.H, X, rtol=0.1)


@either_way
def test_dirichlet_bases_sum_to_one_and_follow_alpha(accelerate):
    alpha = [-40, 1, 1e4]
    found = factorize(spectrogram(), "dirichlet-extended", 3, alpha=alpha, accelerate=accelerate)
    np.testing.assert_allclose(found.W.sum(axis=0), 1, rtol=1e-5)
    assert np.count_nonzero(found.W[:, 0]) < 30
    np.testing.assert_allclose(found.W[:, 2], 1 / 60, rtol=0.2)
    assert found.dead == ()


@either_way
@pytest.mark.parametrize("weights", [None, np.ones((60, 45))])
def test_dead_bases_are_reported(accelerate, weights):
    for alpha, dead in (([1, -1e6, 1], (1,)), (-1e6, (0, 1, 2))):
        found = factorize(spectrogram(), "dirichlet-extended", 3, alpha=alpha, accelerate=accelerate, weights=weights)
        assert found.dead == dead
        assert not found.H[list(dead)].any() and np.isfinite(found.costs).all()


def test_a_basis_that_starts_at_zero_is_dead():
    W, H = random_start((60, 45), 3, 0)
    found = factorize(spectrogram(), init=(W * [1, 1, 0], H), n_iter=3)
    assert found.dead == (2,) and not found.H[2].any()


def test_the_l1_penalty_sharpens_and_cannot_be_evaded_by_scaling():
    X, beta = spectrogram(), [3000, 0, 0]
    free, sparse = factorize(X, "l1", 3, beta=0), factorize(X, "l1", 3, beta=beta)
    assert sparse.W[:, 0].max() / sparse.W[:, 0].sum() > 2 * free.W[:, 0].max() / free.W[:, 0].sum()
    rescaled = factorize(X, "l1", init=(sparse.W / 100, sparse.H * 100), beta=beta, n_iter=0)
    assert rescaled.costs[0] == pytest.approx(sparse.costs[-1], rel=1e-4)


def test_student_t_tends_to_itakura_saito():
    runs = [("student-t", {"nu": 1e8}), ("is", {})]
    student, saito = (factorize(spectrogram(), name, 4, n_iter=10, accelerate=False, **more) for name, more in runs)
    np.testing.assert_allclose(student.W, saito.W, rtol=1e-3)
    np.testing.assert_allclose(student.costs, saito.costs, rtol=1e-3)


def test_stopping_and_the_history():
    X, fractions = spectrogram(), []
    assert 10 < factorize(X, "kl", 3, n_iter=1000, tol=1e-4).n_iter < 200
    full = factorize(X, "kl", 3, n_iter=300, tol=0, accelerate=False, progress=fractions.append)
    assert (full.n_iter, len(full.costs), len(full.seconds), len(fractions), fractions[-1]) == (300, 301, 301, 300, 1)
    untracked = factorize(X, "kl", 3, n_iter=300, tol=0, accelerate=False, track_cost=False)
    assert untracked.costs.size == 0
    np.testing.assert_array_equal(untracked.W, full.W)
    assert full.W.dtype == full.H.dtype == np.float32
    assert not np.allclose(factorize(X, seed=1, n_iter=1).W, factorize(X, seed=2, n_iter=1).W)


@pytest.mark.parametrize("method", ["kl", "cauchy", "euclidean"])
def test_threads_do_not_change_the_result(method):
    X, results = spectrogram(shape=(1025, 600)), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(factorize(X, method, 20, n_iter=5))
    np.testing.assert_array_equal(results[0].W, results[1].W)
    np.testing.assert_array_equal(results[0].costs, results[1].costs)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"X": [[1, -1]]}, "X must be non-negative"),
        ({"X": [[1, np.nan]]}, "X must be non-negative"),
        ({"X": [[1e300]]}, "finite in single precision"),
        ({"X": [[1j]]}, "pass the magnitude"),
        ({"X": [1, 2]}, "X must be a matrix"),
        ({"X": np.ones((0, 3))}, "X must be a matrix"),
        ({"method": "frobenius"}, "method must be one of"),
        ({"n_components": 0}, "n_components"),
        ({"n_iter": 2.5}, "n_iter"),
        ({"tol": -1}, "tol"),
        ({"seed": -1}, "seed"),
        ({"init": (np.ones((4, 2)), np.ones((2, 4)))}, "init has shapes"),
        ({"init": (np.ones((4, 2)), np.ones((2, 3))), "n_components": 3}, "but init has 2"),
        ({"weights": np.ones((3, 4))}, "weights has shape"),
        ({"alpha": 2}, "alpha is only for"),
        ({"beta": 2}, "beta is only for"),
        ({"nu": 2}, "nu is only for"),
        ({"method": "dirichlet", "alpha": 0}, "dirichlet-extended takes any"),
        ({"method": "dirichlet", "alpha": [1, 2]}, "alpha has shape"),
        ({"method": "dirichlet-extended", "alpha": np.nan}, "alpha must be finite"),
        ({"method": "l1", "beta": -1}, "beta must not be negative"),
        ({"method": "student-t", "nu": 0}, "nu must be above 0"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(HowlkillError, match=words):
        factorize(**{"X": np.ones((4, 3)), **arguments})
