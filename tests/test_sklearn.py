import pickle

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator, check_regressors_train

from jaxheur.sklearn import Regressor


def test_regressor_passes_check_estimator():
    # Each shape of data compiles a search, so the linear model stands in for most of the checks.
    check_estimator(Regressor(neurons=0), on_skip=None)


def test_pipeline_fits_product_and_keeps_column_names():
    x = pd.DataFrame(np.random.default_rng(0).uniform(-3, 5, (200, 2)), columns=["a", "b"])
    y = (x["a"] * x["b"]).rename("product")
    regressor = Regressor(neurons=3, activations=("square",), effort=0.02)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), regressor)
    prediction = pipeline.fit(x[:150], y[:150]).predict(x[150:])
    np.testing.assert_allclose(prediction, y[150:], atol=1e-3)
    assert regressor.model_.input_names + regressor.model_.output_names == ("a", "b", "product")


def test_regressor_with_neurons_passes_training_check():
    check_regressors_train("Regressor", Regressor(neurons=2, activations="tanh", effort=0.005))


def test_grid_search_selects_neurons_and_result_pickles():
    x = np.random.default_rng(0).uniform(-3, 5, (180, 2))  # The folds have the pipeline's shape.
    y = x[:, 0] * x[:, 1]
    regressor = Regressor(activations=("square",), effort=0.01)
    search = GridSearchCV(regressor, {"neurons": [0, 3]}, cv=4).fit(x, y)
    assert search.best_params_ == {"neurons": 3}
    np.testing.assert_allclose(pickle.loads(pickle.dumps(search)).predict(x), y, atol=1e-3)


def test_fit_accepts_feature_named_like_target():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["x", "y"])
    expected = 2 * x["y"] - x["x"]
    for target in expected.to_numpy(), expected.rename("y"):
        regressor = Regressor(neurons=0).fit(x, target)
        np.testing.assert_allclose(regressor.predict(x), expected, atol=1e-6)
        assert regressor.model_.output_names == ("y_target",)


def test_fit_accepts_constant_targets_and_features():
    x = np.random.default_rng(0).normal(size=(40, 2))
    np.testing.assert_allclose(Regressor().fit(x, np.full(40, 3.5)).predict(x), np.full(40, 3.5))
    np.testing.assert_allclose(Regressor().fit(0 * x, x[:, 0]).predict(x), x[:, 0].mean())
    targets = np.c_[np.full(40, 3.5), x[:, 0]]
    regressor = Regressor(neurons=0, max_error=[0.1, 0.1]).fit(x, targets)
    np.testing.assert_allclose(regressor.predict(x), targets, atol=1e-6)
