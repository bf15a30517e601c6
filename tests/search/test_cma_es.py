import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jaxheur as jh

KEY = jax.random.key(0)
# These searches take less time than optimizing their programs would.
jit_quickly = jax.jit(compiler_options={"xla_backend_optimization_level": 0})


def run_seeds(loss, space, optimizer, seed_count=4, **options):
    def search(key):
        return jh.minimize(key, loss, space, optimizer, **options)

    return jit_quickly(jax.vmap(search))(jax.random.split(KEY, seed_count))


def test_covariance_converges_to_the_inverse_hessian():
    rotation = scipy.stats.ortho_group.rvs(6, random_state=0)
    hessian_root = np.float32(np.logspace(0, 3, 6)[:, None] * rotation)
    problem = jh.Problem.of(
        lambda x: jnp.sum((hessian_root @ x) ** 2), jh.Real(-5, 5, 6), evaluations=2_700
    )
    optimizer = jh.cma_es()

    @jit_quickly
    def search(keys):
        state, _ = optimizer.init(keys[0], problem)
        return jax.lax.scan(lambda state, key: optimizer.step(key, state, problem), state, keys[1:])

    state, reports = search(jax.random.split(KEY, 300))
    factor = state.distribution.deviations[:, None] * state.distribution.factor
    assert np.linalg.cond(hessian_root @ np.float64(factor)) < 4  # It starts at 1,000.
    assert reports.loss.min() < 1e-8


def test_restarts_grow_the_population_until_it_averages_out_ripples():
    def loss(x):  # Rastrigin's function, with bounds too wide to matter
        return jnp.sum(x**2 + 20 * jnp.sin(np.pi * x) ** 2)

    def search(growth, key):
        optimizer = jh.cma_es(population_growth=growth)
        return jh.minimize(key, loss, jh.Real(-20, 30, 10), optimizer, evaluations=100_000).loss

    losses = jax.jit(jax.vmap(search))(np.repeat([1.0, 2.0], 6), jax.random.split(KEY, 12))
    assert np.mean(losses[6:]) < 0.5 * np.mean(losses[:6])


def test_diagonal_form_learns_the_scales_of_many_genes():
    scales = np.logspace(0, 2, 120, dtype=np.float32)
    result = run_seeds(
        lambda x: jnp.sum((scales * (x - 1)) ** 2),
        jh.Real(-5, 5, 120),
        jh.cma_es(),
        seed_count=1,
        evaluations=25_000,
        target=1e-4,
    )
    assert set(result.reason) == {"target"}


def test_state_of_many_genes_holds_no_matrix():
    problem = jh.Problem.of(jnp.sum, jh.Real(-1, 1, 10_000), evaluations=1_000)
    state, _ = jax.eval_shape(jh.cma_es().init, KEY, problem)
    assert sum(leaf.size for leaf in jax.tree.leaves(state)) < 200 * 10_000


def test_warm_start_is_refined_and_then_left():
    """The start lies in a narrow basin that random points miss, beside a wide and deeper one."""

    def loss(x):
        return jnp.minimum(1e4 * jnp.sum((x - 3) ** 2), jnp.sum((x + 2) ** 2) - 1)

    options = {"evaluations": 10_000, "start": np.full(8, 3.001, np.float32)}
    result = run_seeds(loss, jh.Real(-5, 5, 8), jh.cma_es(), **options)
    assert np.all(result.history[:, 0] <= 0.0801)
    assert np.all(result.history_evaluations[:, 5] < 600) and np.all(result.history[:, 5] < 1e-3)
    np.testing.assert_allclose(result.loss, -1, atol=1e-4)


def test_every_kind_of_gene_is_solved_together():
    space = {
        "rate": jh.Real(1e-8, 1.0, log=True),
        "offset": jh.Real(-np.inf, np.inf),
        "gain": jh.Real(0, np.inf),
        "counts": jh.Integer(-1000, 1000, 4),
        "kinds": jh.Choice(5, 3),
    }
    counts, kinds = np.array([-1000, -7, 0, 831]), np.array([4, 0, 2])

    def loss(params):
        offsets = params["counts"] - counts
        reals = jnp.log(params["rate"] / 1e-6) ** 2 + (params["offset"] - 300) ** 2 + params["gain"]
        return reals + jnp.sum(jnp.cumsum(offsets) ** 2) + jnp.sum(params["kinds"] != kinds)

    result = run_seeds(loss, space, jh.cma_es(step_size=0.1), evaluations=20_000, diagnostics=True)
    assert np.all(result.params["counts"] == counts) and np.all(result.params["kinds"] == kinds)
    assert np.all(result.loss < 1e-8)
    assert np.all(result.diagnostics["population_size"][:, 0] == 10)
    np.testing.assert_allclose(result.diagnostics["step_size"][:, 0], 0.1, rtol=1e-5)


def test_checkpoint_resumes_exactly(tmp_path):
    def run_trials(**options):
        arguments = KEY, lambda x: jnp.sum(jnp.sin(5 * x) + x**2), jh.Real(-2, 2, 2), jh.cma_es()
        return jh.trials(*arguments, evaluations=3_000, n=1, tile_width=1, **options)

    interrupted = run_trials(checkpoint=tmp_path / "run.npz", time_limit=0)
    resumed, unbroken = run_trials(checkpoint=tmp_path / "run.npz"), run_trials()
    assert set(interrupted.reason) == {"time limit"}
    np.testing.assert_array_equal(resumed.history, unbroken.history)


def test_permutation_is_refused():
    with pytest.raises(ValueError, match="cma_es cannot search a Permutation"):
        jh.minimize(KEY, jnp.sum, jh.Permutation(5), jh.cma_es(), evaluations=100)


@pytest.mark.parametrize(
    "setting",
    [{"population": 3}, {"step_size": 0}, {"diagonal": "yes"}, {"population_growth": 0.5}],
)
def test_invalid_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        jh.cma_es(**setting)
