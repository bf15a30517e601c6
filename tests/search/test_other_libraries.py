"""Searches as researchers compose them: on other libraries' models, and in their own loops."""

import equinox
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, nnx

import jaxheur as jh

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(20, 2)).astype("f")
Y = X @ np.array([[0.5], [-1.5]], "f") + 0.25


def trained(predict, params):
    def residuals(params):
        return predict(params) - Y

    space, optimizer = jh.space_like(params, -5, 5), jh.levenberg_marquardt()
    return jh.minimize(KEY, residuals, space, optimizer, evaluations=100, start=params).params


def test_a_flax_linen_model():
    model = linen.Dense(1)
    params = trained(lambda params: model.apply(params, X), jax.jit(model.init)(KEY, X))
    np.testing.assert_allclose(params["params"]["kernel"], [[0.5], [-1.5]], atol=1e-4)


def test_a_flax_nnx_model():
    graph, state = nnx.split(nnx.Linear(2, 1, rngs=nnx.Rngs(0)))
    state = trained(lambda state: nnx.merge(graph, state)(X), state)
    np.testing.assert_allclose(nnx.merge(graph, state)(X), Y, atol=1e-4)


def test_an_equinox_model_comes_back_whole():
    model = equinox.nn.MLP(2, 1, width_size=1, depth=0, key=KEY)
    model = trained(lambda model: jax.vmap(model)(X), model)
    np.testing.assert_allclose(jax.vmap(model)(X), Y, atol=1e-4)


def test_a_sweep_over_settings_data_and_seeds_compiles_once(caplog):
    def trial(weight, centre, key):
        optimizer = jh.differential_evolution(weight=weight)
        loss = lambda x: jnp.sum((x - centre) ** 2)  # noqa: E731
        return jh.minimize(key, loss, jh.Real(-1, 1, 2), optimizer, evaluations=2000).params

    over_seeds = jax.vmap(trial, (None, None, 0))
    sweep = jax.jit(jax.vmap(jax.vmap(over_seeds, (None, 0, None)), (0, None, None)))
    weights, centres = np.array([0.0, 0.6], "f"), np.array([-0.5, 0.1, 0.7], "f")
    keys = jax.random.split(KEY, 4)
    with jax.log_compiles():
        found = np.asarray(sweep(weights, centres, keys))
        sweep(weights + 0.1, -centres, keys)
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 1
    errors = np.abs(found - centres[:, None, None]).max(axis=-1)
    assert errors[1].max() < 1e-4 < errors[0].min()  # With no weight, nothing moves.
