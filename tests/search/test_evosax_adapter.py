import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from evosax import algorithms

import jaxheur as jh
from jaxheur.search.loop import Search

KEY = jax.random.key(0)


@pytest.mark.parametrize("algorithm", ["PSO", functools.partial(algorithms.SNES)])
def test_both_families_solve_a_bowl_that_fails_in_places(algorithm):
    def loss(x):
        return jnp.where(x[0] < 0, jnp.nan, jnp.sum((x - 3) ** 2))

    space = jh.Real([-5, -np.inf, 0], [5, np.inf, np.inf])
    assert jh.minimize(KEY, loss, space, jh.evosax(algorithm), evaluations=5000).loss < 1e-4


def test_settings_reach_the_algorithm_and_it_follows_refined_points():
    problem = jh.Problem.of(jnp.sum, jh.Real(0, 8, 2), evaluations=100)
    optimizer = jh.evosax("SimpleGA", 4, crossover_rate=0.25)

    @jax.jit
    def told(points):
        run = optimizer.begin_run(KEY, points, jnp.ones(4), problem)
        # One copy of the space along, where it is mirrored.
        run = run._replace(vectors=run.vectors + 4)
        return optimizer.learn(KEY, run, points, jnp.zeros(4), problem).vectors

    reals = np.arange(0.5, 8, dtype="f").reshape(4, 2)
    vectors = told(jh.Point(reals, np.zeros((4, 0), "i")))
    np.testing.assert_allclose(vectors, 4.08 - (reals - 4) / 2, atol=1e-5)
    assert jax.tree.leaves(optimizer) == [0.25]


UNSUPPORTED = ["SV_CMA_ES", "SV_Open_ES"]


@pytest.mark.parametrize("name", sorted(set(algorithms.algorithms) - set(UNSUPPORTED)))
def test_every_algorithm_traces_a_whole_search(name):
    search = Search.of(jnp.sum, jh.Real(-1, 1, 3), jh.evosax(name), evaluations=500)
    assert jax.eval_shape(lambda key: search.result(search.run(key)), KEY).params.shape == (3,)


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_algorithms_with_several_populations_are_refused(name):
    for algorithm in (name, functools.partial(algorithms.algorithms[name], num_populations=2)):
        with pytest.raises(ValueError, match=f"{name} evolves several populations"):
            jh.evosax(algorithm)


def test_random_search_samples_the_whole_space():
    problem = jh.Problem.of(jnp.sum, jh.Real(10, 20, 2), evaluations=1000)
    optimizer = jh.evosax("RandomSearch", 500)

    @jax.jit(compiler_options={"xla_backend_optimization_level": 0})
    def propose_batch():
        run = optimizer.begin_run(KEY, problem.sample(KEY, 500), jnp.ones(500), problem)
        return optimizer.propose(KEY, run, problem)[1].reals

    quantiles = np.quantile(propose_batch(), [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quantiles, [10, 12.5, 15, 17.5, 20], atol=0.5)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"no 'CMAES'.*CMA_ES"):
        jh.evosax("CMAES")
    with pytest.raises(ValueError, match=r"no setting 'sigma'.*std_init"):
        jh.minimize(KEY, jnp.sum, jh.Real(0, 1, 2), jh.evosax(sigma=0.1), evaluations=100)


def test_without_evosax_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "evosax.algorithms", None)
    with pytest.raises(ImportError, match=r"pip install .*\[evosax\]"):
        jh.evosax()
