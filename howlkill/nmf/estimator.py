"""`factorize` in scikit-learn's manner, which needs no scikit-learn."""

from dataclasses import dataclass, fields
from typing import Any, Self

from numpy.typing import ArrayLike
lazy from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

from howlkill.errors import HowlkillError
from howlkill.nmf.arguments import non_negative_matrix
from howlkill.nmf.divergences import Matrix
from howlkill.nmf.loop import Factors, factorize


@dataclass(eq=False)
class NMF:
    """X ≈ transform(X) @ components_, for X shaped (samples, features): a spectrogram's frames are its rows.

    The parameters are those of `factorize`, where `max_iter` is `n_iter` and `random_state` is `seed`. A prior acts
    on the components. `fit` sets `components_`, `n_components_`, `n_features_in_`, `n_iter_` and `costs_`.
    """

    n_components: int | None = None
    method: str = "kl"
    max_iter: int = 200
    tol: float = 1e-5
    random_state: int | None = 0
    alpha: ArrayLike | None = None
    beta: ArrayLike | None = None
    nu: float | None = None
    accelerate: bool = True

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Matrix:
        factors = self._factorize(non_negative_matrix("X", X), n_components=self.n_components)
        self.components_, self.n_iter_, self.costs_ = factors.W.T, factors.n_iter, factors.costs
        self.n_components_, self.n_features_in_ = self.components_.shape
        return factors.H.T

    def transform(self, X: ArrayLike) -> Matrix:
        """The activations that best explain X with the components as they are."""
        data, bases = non_negative_matrix("X", X), self._fitted().T
        if data.shape[1] != len(bases):
            raise HowlkillError(f"has {data.shape[1]} features, but the components have {len(bases)}", argument="X")
        return self._factorize(data, bases=bases).H.T

    def inverse_transform(self, X: ArrayLike) -> Matrix:
        activations, components = non_negative_matrix("X", X), self._fitted()
        if activations.shape[1] != len(components):
            raise HowlkillError(f"must have a column for each of {len(components)} components", argument="X")
        return activations @ components

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise HowlkillError("is not a parameter of NMF", argument=min(unknown))
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        return Tags(None, TargetTags(False), TransformerTags(["float32"]), input_tags=InputTags(positive_only=True))

    def _fitted(self) -> Matrix:
        if not hasattr(self, "components_"):
            raise HowlkillError("this NMF is not fitted yet; call fit first")
        return self.components_

    def _factorize(self, data: Matrix, **which: Any) -> Factors:
        own = {"n_iter": "max_iter", "seed": "random_state"}
        shared = {name: getattr(self, name) for name in ("method", "tol", "alpha", "beta", "nu", "accelerate")}
        try:
            return factorize(data.T, n_iter=self.max_iter, seed=self.random_state, **shared, **which)
        except HowlkillError as error:
            raise HowlkillError(error.reason, argument=own.get(error.argument or "", error.argument)) from None
