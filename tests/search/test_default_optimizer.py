import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh

KEY, BOX = jax.random.key(0), jh.Real(-5, 5, 10)


@pytest.mark.parametrize(
    ("space", "evaluations", "make_expected"),
    [
        (BOX, 999, jh.annealing),
        (BOX, 1_000, jh.cma_es),
        (jh.Real(-1, 1, 5_000), 10**6, jh.cma_es),
        (jh.Integer(0, 99, 10), 5_000, jh.cma_es),
        ({"rate": jh.Real(1e-6, 1, log=True), "kind": jh.Choice(3)}, 500, jh.cma_es),
        ((BOX, jh.Choice(2, 11)), 10**6, jh.annealing),
        ((BOX, jh.Permutation(4)), 10**6, jh.annealing),
    ],
)
def test_selection_follows_the_documented_table(space, evaluations, make_expected):
    assert jh.select_optimizer(space, evaluations) == make_expected()


@pytest.mark.parametrize("evaluations", [1, 2, 99, 100, 999, 1_000])
def test_selected_optimizer_accepts_the_budget(evaluations):
    problem = jh.Problem.of(jnp.sum, jh.Real(0, 1), evaluations=evaluations)
    optimizer = jh.select_optimizer(jh.Real(0, 1), evaluations)
    assert optimizer.steps(problem) >= 0


def test_large_budget_solves_a_narrow_valley_and_separable_rastrigin():
    def loss(x, is_valley):
        valley = jnp.sum(x - 1) ** 2 * 1e4 + jnp.sum((x - 1) ** 2)
        rastrigin = jnp.sum((x - 2) ** 2 + 20 * jnp.sin(np.pi * x) ** 2)
        return jnp.where(is_valley, valley, rastrigin)

    def search(is_valley):
        optimizer = jh.select_optimizer(BOX, 60_000)
        options = {"evaluations": 60_000, "args": (is_valley,), "target": 1e-3}
        return jh.minimize(KEY, loss, BOX, optimizer, **options, diagnostics=True)

    options = {"xla_backend_optimization_level": 0}
    result = jax.jit(jax.vmap(search), compiler_options=options)(np.array([True, False]))
    assert set(result.reason) == {"target"} and result.evaluations[0] < 5_000
    assert result.diagnostics["stage"][:, -1].tolist() == [0, 1]


def test_invalid_budget_is_named():
    with pytest.raises(ValueError, match="evaluations must be at least 1"):
        jh.select_optimizer(BOX, 0)
