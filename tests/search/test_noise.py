"""A noisy search against the true loss, which the tests know in closed form."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxheur as jh

KEY, SPACE = jax.random.key(0), jh.Real(-5, 5, 5)
# These searches take less time than optimizing their programs would.
jit_quickly = jax.jit(compiler_options={"xla_backend_optimization_level": 0})


def noisy_bowl(x, key):
    return jnp.sum((x - 0.5) ** 2) + jax.random.normal(key)


def compute_true_loss(result):
    return ((np.asarray(result.params) - 0.5) ** 2).sum(axis=-1)


@jit_quickly
def run_seeds(target, patience):
    def search(key):
        options = {"evaluations": 5000, "noisy": True, "target": target, "patience": patience}
        return jh.minimize(key, noisy_bowl, SPACE, jh.annealing(), **options)

    return jax.vmap(search)(jax.random.split(KEY, 64))


def test_estimate_and_history_are_unbiased():
    result = run_seeds(-np.inf, 10**9)
    true_loss = compute_true_loss(result)
    z_scores = (result.loss - true_loss) / result.standard_error
    assert abs(z_scores.mean()) < 0.4 and 0.7 < z_scores.std() < 1.3
    assert np.median(true_loss) < 0.15 and result.evaluations.max() <= 5000
    assert result.history.mean(axis=0).min() > 0  # The lowest draw would be near -3.5.
    np.testing.assert_array_equal(result.history[:, -1], result.loss)


def test_target_is_reached_by_the_true_loss():
    assert set(run_seeds(-0.5, 10**9).reason) == {"budget"}
    result = run_seeds(2.0, 10**9)
    assert set(result.reason) == {"target"} and compute_true_loss(result).max() < 2


def test_patience_waits_for_the_true_loss_to_settle():
    result = run_seeds(-np.inf, 1000)
    assert np.mean(result.reason == "no progress") > 0.7
    assert np.median(compute_true_loss(result)) < 0.3


def test_best_trial_is_chosen_without_its_reported_estimate():
    result = run_seeds(-np.inf, 10**9)
    groups = [jh.take(result, slice(start, start + 8)) for start in range(0, 64, 8)]
    best = jax.tree.map(lambda *parts: np.stack(parts), *(group.best() for group in groups))
    true_loss = compute_true_loss(best)
    assert true_loss.mean() < compute_true_loss(result).mean()
    assert abs(np.mean((best.loss - true_loss) / best.standard_error)) < 0.8


def test_minibatch_adam_matches_plain_optax():
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(256, 5)).astype(np.float32)
    outputs = (inputs.sum(axis=1) + generator.normal(size=256)).astype(np.float32)
    adam, start = optax.adam(1e-2), jnp.zeros(5)

    def loss(weights, key):
        rows = jax.random.bits(key, (8,), jnp.uint8).astype(int)
        return jnp.mean((jnp.asarray(inputs)[rows] @ weights - jnp.asarray(outputs)[rows]) ** 2)

    def train_plain(key):
        def update(carry, key):
            updates, state = adam.update(jax.grad(loss)(carry[0], key), carry[1])
            return (carry[0] + updates, state), None

        return jax.lax.scan(update, (start, adam.init(start)), jax.random.split(key, 2000))[0][0]

    def train(key):
        options = {"evaluations": 2000, "noisy": True, "start": start}
        return jh.minimize(key, loss, SPACE, jh.gradient(adam), **options).params

    def compute_excess_loss(weights):
        exact = np.linalg.lstsq(inputs, outputs)[0]
        return np.mean(((np.asarray(weights) - exact) @ inputs.T) ** 2)

    keys = jax.random.split(KEY, 32)
    ours, plain = (
        compute_excess_loss(jit_quickly(jax.vmap(run))(keys)) for run in (train, train_plain)
    )
    assert ours < 1.4 * plain


def test_budget_too_small_for_the_fresh_draws_is_named():
    with pytest.raises(ValueError, match="noisy=True reserves 20 of evaluations=40"):
        jh.minimize(KEY, noisy_bowl, SPACE, jh.genetic(), evaluations=40, noisy=True)
