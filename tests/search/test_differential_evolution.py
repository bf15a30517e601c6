import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jaxheur as jh
from jaxheur.search.keys import search_key
from jaxheur.search.variation import fractions

KEY = jax.random.key(0)
PROBLEM = jh.Problem.of(jnp.sum, jh.Real(-100, 100, 4), evaluations=100)
PARENTS = jh.Point(np.random.default_rng(0).normal(size=(6, 4)).astype("f"), np.zeros((6, 0), "i"))
LOSSES = np.array([3, 0, 5, 1, 4, 2], "f")


@jax.jit
def children_of(optimizer, parents):
    return optimizer.ask(KEY, optimizer.begin(KEY, parents, LOSSES, PROBLEM), PROBLEM)[1].reals


def test_a_child_is_its_parent_moved_towards_a_leader_and_by_a_difference():
    x = PARENTS.reals
    children = np.asarray(
        children_of(jh.differential_evolution(6, weight=0.7, crossover=1.0), PARENTS)
    )
    for i, child in enumerate(children):
        picks = itertools.product([1, 3], set(range(6)) - {i}, range(6))
        mutants = [x[i] + 0.7 * (x[leader] - x[i] + x[a] - x[b]) for leader, a, b in picks]
        assert np.abs(np.array(mutants) - child).max(axis=1).min() < 1e-5


def test_no_crossover_still_changes_one_gene():
    children = np.asarray(
        children_of(jh.differential_evolution(6, weight=0.7, crossover=0.0), PARENTS)
    )
    # A leader's child may draw a difference of zero, while the archive still holds the members.
    changed = (children != PARENTS.reals).sum(axis=1)
    assert changed[LOSSES > 1].tolist() == [1] * 4
    assert changed.max() == 1


def test_the_memory_takes_the_weighted_lehmer_mean_of_the_rates_that_worked():
    optimizer, gains = jh.differential_evolution(6), np.array([1, -1, 3, 0, -np.inf, 2], "f")
    rates = np.random.default_rng(1).uniform(size=(6, 2)).astype("f")

    @jax.jit
    def learn():
        run = optimizer.begin_run(KEY, PARENTS, LOSSES, PROBLEM)._replace(rates=rates)
        return optimizer.learn(KEY, run, PARENTS, LOSSES - gains, PROBLEM)

    run, weights = learn(), np.maximum(gains, 0)
    np.testing.assert_allclose(run.memory[0], weights @ rates**2 / (weights @ rates), rtol=1e-5)
    np.testing.assert_array_equal(run.losses, LOSSES - weights)


def test_restarts_leave_a_trap_and_keep_the_distance_travelled():
    """Four members fall into the wide basin, and cannot reach 30 from -1 to 1 in one run."""

    def loss(x):
        return jnp.minimum(1 + (x[0] + 0.5) ** 2, 1e3 * (x[0] - 0.9) ** 2) + (x[1] - 30) ** 2

    space, optimizer = (jh.Real(-1, 1), jh.Real(-np.inf, np.inf)), jh.differential_evolution(4)
    results = jh.trials(KEY, loss, space, optimizer, evaluations=40_000, n=8)
    assert np.max(results.loss) < 0.1


@pytest.mark.parametrize("setting", [{"population": 3}, {"weight": -1}, {"crossover": 2}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        jh.differential_evolution(**setting)


def test_a_draw_in_chunks_is_uniform_and_never_repeats():
    problem = jh.Problem.of(jnp.sum, jh.Real(0, 1), evaluations=9)
    (drawn,) = fractions(search_key(jax.random.key(0)), 3, [50_001], problem)
    assert drawn.shape == (3, 50_001) and scipy.stats.kstest(drawn.ravel(), "uniform").pvalue > 0.01
    assert abs(np.corrcoef(drawn) - np.eye(3)).max() < 0.02
