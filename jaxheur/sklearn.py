"""`jh.fit` as a scikit-learn regressor."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jaxheur.extras import require
from jaxheur.fitting.fit import fit
from jaxheur.fitting.split import MIN_ROWS
from jaxheur.models.columns import Column
from jaxheur.models.data import Data, as_data
from jaxheur.models.front import MaxError, check_bounds

_base = require("sklearn.base", "sklearn")
_validation = require("sklearn.utils.validation", "sklearn")


class Regressor(_base.MultiOutputMixin, _base.RegressorMixin, _base.BaseEstimator):
    """A small network with evolved activations. The settings are those of `jh.fit`.

    After `fit`, `model_` is the `StaticModel`, which can be saved and exported. It omits constant
    targets, and is None if no target or no feature varies: the prediction is then the mean.
    """

    def __init__(
        self,
        neurons: int | None = None,
        activations: str | Sequence[str] | None = None,
        max_cost: float | None = None,
        max_error: MaxError = None,
        effort: float = 1.0,
        time_limit: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.neurons = neurons
        self.activations = activations
        self.max_cost = max_cost
        self.max_error = max_error
        self.effort = effort
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        checks = {"multi_output": True, "y_numeric": True, "ensure_min_samples": MIN_ROWS}
        inputs, outputs = _validation.validate_data(self, X, y, **checks)
        settings = self.get_params()
        seed = settings.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = _validation.check_random_state(seed).randint(2**31 - 1)
        # Data frames are read as they are, so that the model keeps their column names.
        features = as_data(X if hasattr(X, "columns") else inputs, "x")
        targets = as_data(y if hasattr(y, "iloc") else outputs, "y")
        check_bounds(len(targets.names), self.max_cost, self.max_error)
        self._output_shape = outputs.shape[1:]
        self._target_means = targets.values.mean(axis=0)
        self._is_modelled = _mask_varying(targets) & _mask_varying(features).any()
        self.model_ = None
        if self._is_modelled.any():
            if np.size(settings["max_error"]) > 1:
                settings["max_error"] = np.asarray(self.max_error)[self._is_modelled]
            names = _rename_targets(targets.names, features.names)
            self.model_ = fit(
                dict(zip(features.names, features.values.T, strict=True)),
                {names[i]: targets.values[:, i] for i in np.flatnonzero(self._is_modelled)},
                seed=int(seed),
                progress=False,
                **settings,
            )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        _validation.check_is_fitted(self)
        inputs = _validation.validate_data(self, X, reset=False)
        predictions = np.tile(self._target_means, (len(inputs), 1))
        if self.model_ is not None:
            predictions[:, self._is_modelled] = self.model_.predict(inputs)
        return predictions.reshape(-1, *self._output_shape)


def _mask_varying(data: Data) -> np.ndarray:
    return np.array(
        [not column.constant for column in map(Column.from_values, data.names, data.values.T)]
    )


def _rename_targets(target_names: Sequence[str], feature_names: Sequence[str]) -> list[str]:
    """scikit-learn lets a target share a feature's name, but a model's columns must be unique."""
    names: list[str] = []
    for name in target_names:
        while name in feature_names or name in names:
            name += "_target"
        names.append(name)
    return names
