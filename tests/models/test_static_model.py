import jax
import numpy as np

import jaxheur as jh
from jaxheur.models.columns import Column
from jaxheur.models.static_model import Layer

MODEL = jh.StaticModel(
    inputs=(Column("a", 100.0, 10.0, 80.0, 120.0), Column("b", 0.0, 0.5, -1.0, 1.0)),
    outputs=(Column("y", -3.0, 2.0, -9.0, 3.0),),
    layers=(
        Layer(np.array([[1.0, -2.0], [0.0, 1.0]]), np.array([0.5, 0.0]), ("tanh", "linear")),
        Layer(np.array([[0.5, 0.25]]), np.array([-1.0]), ("square",)),
        Layer(np.array([[3.0]]), np.array([0.25]), ("linear",)),
    ),
)
X = np.random.default_rng(0).uniform([75, -1], [120, 1], (1500, 2))


def predict_reference(x):
    a, b = (x[:, :1] - 100) / 10, x[:, 1:] / 0.5
    return -3 + 2 * (3 * (0.5 * np.tanh(a - 2 * b + 0.5) + 0.25 * b - 1) ** 2 + 0.25)


def test_predict_agrees_with_numpy_plain_and_traced():
    np.testing.assert_allclose(MODEL.predict(X), predict_reference(X), atol=1e-12)
    np.testing.assert_allclose(jax.jit(jax.vmap(MODEL.predict))(X), predict_reference(X), atol=1e-4)
    assert np.isnan(MODEL.predict([[np.nan, 0.0], [100.0, 0.0]])[:, 0]).tolist() == [True, False]
    np.testing.assert_array_equal(MODEL.outside(X), X[:, 0] < 80)


def test_jacobian_agrees_with_finite_differences():
    differences = [
        (predict_reference(X + perturbation) - predict_reference(X - perturbation)) / 2e-5
        for perturbation in 1e-5 * np.eye(2)
    ]
    np.testing.assert_allclose(MODEL.jacobian(X), np.stack(differences, axis=2), atol=1e-6)


def test_formula_gives_the_same_values():
    names = {"a": X[:, :1], "b": X[:, 1:], "tanh": np.tanh, "square": np.square}
    exec(MODEL.formula(), names)
    np.testing.assert_allclose(names["y"], predict_reference(X), atol=1e-12)
    assert MODEL.structure == "2 neurons in 2 layers (1 tanh, 1 square)"
