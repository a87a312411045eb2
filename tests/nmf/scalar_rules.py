"""The published rules and costs, one number at a time and in double precision."""

from math import log, sqrt

import numpy as np

NU = 2.0


def _cauchy_cost(x, v):
    return log(x / v) + 1.5 * log((2 * x**2 + v**2) / (3 * x**2))


def _kl_cost(x, v):
    return x * log(x / v) - x + v


def _c(x, v):
    return 2 * x**2 + v**2


def _z(x, v):
    return (2 + NU) * v * x / (2 * x + NU * v)


def _me(b, a):
    return b / (a + sqrt(a**2 + 2 * a * b))


def _root(top, bottom):
    return sqrt(top / bottom)


def _quotient(top, bottom):
    return top / bottom


_KL = (_kl_cost, lambda x, v: x / v, lambda x, v: 1, _quotient)

# The cost of a cell, its terms in the upper and lower sums, and the multiplier made from those sums.
RULES = {
    "euclidean": (lambda x, v: (x - v) ** 2 / 2, lambda x, v: x, lambda x, v: v, _quotient),
    "kl": _KL,
    "is": (lambda x, v: x / v - log(x / v) - 1, lambda x, v: x / v**2, lambda x, v: 1 / v, _root),
    "l1": _KL,
    "dirichlet": _KL,
    "dirichlet-extended": _KL,
    "cauchy": (_cauchy_cost, lambda x, v: x**2 / (v * _c(x, v)), lambda x, v: v / _c(x, v), _root),
    "cauchy-mm": (_cauchy_cost, lambda x, v: 1 / v, lambda x, v: 3 * v / _c(x, v), _root),
    "cauchy-me": (_cauchy_cost, lambda x, v: 1 / v, lambda x, v: 0.75 * v / _c(x, v), _me),
    "cauchy-naive": (_cauchy_cost, lambda x, v: 1 / v, lambda x, v: 3 * v / _c(x, v), _quotient),
    "student-t": (
        lambda x, v: log(v / x) + (1 + NU / 2) * (log(1 + 2 * x / (NU * v)) - log(1 + 2 / NU)),
        lambda x, v: _z(x, v) / v**2,
        lambda x, v: 1 / v,
        _root,
    ),
}


def cost(method, X, W, H, weights, alpha=None, beta=None):
    total = sum(weights[i, j] * RULES[method][0](X[i, j], W[i] @ H[:, j]) for i, j in np.ndindex(X.shape))
    if alpha is not None:
        total -= sum((alpha[i, k] - 1) * log(max(W[i, k], 1e-15)) for i, k in np.ndindex(W.shape))
    if beta is not None:
        total += sum(beta[k] * sum(W[:, k]) / sqrt(W[:, k] @ W[:, k]) for k in range(len(H)))
    return total


def iterate(method, X, W, H, weights, alpha=None, beta=None):
    W = _update(method, X, W, H, weights, alpha, beta)
    return W, _update(method, X.T, H.T, W.T, weights.T).T


def _update(method, X, W, H, weights, alpha=None, beta=None):
    _, upper, lower, multiplier = RULES[method]
    new = np.empty_like(W)
    for i, k in np.ndindex(W.shape):
        top, bottom = (
            sum(weights[i, j] * term(X[i, j], W[i] @ H[:, j]) * H[k, j] for j in range(X.shape[1]))
            for term in (upper, lower)
        )
        if beta is not None:
            length = sqrt(W[:, k] @ W[:, k])
            top, bottom = top + beta[k] * sum(W[:, k]) * W[i, k] / length**3, bottom + beta[k] / length
        new[i, k] = W[i, k] * multiplier(top, bottom) if alpha is None else max(W[i, k] * top + alpha[i, k] - 1, 0)
    return new if alpha is None else new / new.sum(axis=0)
