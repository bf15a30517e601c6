import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.search.constraints import decode_loss, encode_loss
from jaxheur.search.loop import Search

KEY, BOX = jax.random.key(0), jh.Real(-2, 2, 2)
OPTIMIZER = jh.differential_evolution()


def compute_sum(x, *_):
    return jnp.sum(x)


def compute_disc(x, squared_radius=1.0):
    return jnp.sum(x**2) - squared_radius


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_codes_rank_feasible_then_infeasible_then_failed_points(dtype):
    largest, tiny = np.finfo(dtype).max, np.finfo(dtype).tiny
    ranked = [(-largest, 0), (-1, -np.inf), (0, -0.0), (tiny, -1), (1e18, 0)]
    ranked += [(-largest, tiny), (np.nan, 1), (-5, 1.00001), (0, largest / 2)]
    failed = [(np.nan, 0), (-np.inf, 0), (largest, 0), (0, np.nan), (0, np.inf)]
    losses, values = np.array(ranked + failed, dtype).T
    codes = encode_loss(losses, values[:, None], np)
    assert np.all(np.diff(codes[: len(ranked) + 1]) > 0) and np.all(codes[len(ranked) :] == np.inf)
    assert decode_loss(codes, np).tolist() == [*losses[:5], *[np.inf] * 9]


def test_result_is_the_constrained_optimum_or_says_that_none_is_feasible():
    def search(squared_radius, target):
        options = {"args": (squared_radius,), "target": target, "constraints": compute_disc}
        return jh.minimize(KEY, compute_sum, BOX, OPTIMIZER, evaluations=4000, **options)

    radii, targets = np.float32([1, 1e-6, -3, -2]), np.float32([-9, -9, 1e38, -9])
    result = jax.vmap(search)(radii, targets)
    assert result.reason.tolist() == ["budget"] * 2 + ["no feasible point"] * 2
    np.testing.assert_allclose(result.loss, [-(2**0.5), -(2e-6**0.5), np.inf, np.inf], rtol=1e-3)
    np.testing.assert_allclose(result.violation, [0, 0, 3, 2], rtol=1e-5)
    history = np.asarray(result.history)
    assert history[1, 0] == np.inf and np.array_equal(history[:, -1], result.loss)
    assert result.best().violation == 0 and "2 feasible" in repr(result)
    infeasible = jax.tree.map(lambda x: x[2:], result)
    assert infeasible.best().violation == result.violation[3] and "violation 2" in repr(infeasible)


def test_the_default_optimizer_solves_a_knapsack_that_enumeration_solves():
    values, weights = np.random.default_rng(0).integers(1, 30, (2, 10))
    subsets = np.array(list(itertools.product((0, 1), repeat=10)))
    result = jh.minimize(
        KEY,
        lambda x: -x @ values,
        jh.Choice(2, 10),
        evaluations=5000,
        constraints=lambda x: {"weight": x @ weights - 50},
    )
    assert result.loss == -np.max((subsets @ values)[subsets @ weights <= 50])


def test_real_genes_keep_a_population_optimizer_at_a_small_budget():
    search = Search.of(compute_sum, BOX, evaluations=50, constraints=compute_disc)
    assert search.optimizer == jh.cma_es()


def test_ask_and_tell_returns_the_best_feasible_point_that_it_was_told():
    search = jh.AskTell(KEY, BOX, jh.genetic(), evaluations=300)
    points = np.array(search.ask())
    with pytest.raises(ValueError, match="a row for each"):
        search.tell(points.sum(axis=1), constraints=[1.0])
    search.tell(points.sum(axis=1), constraints=points + 3)
    early = search.result()
    assert early.reason == "no feasible point" and early.violation == np.max(early.params + 3)
    with pytest.raises(ValueError, match="in every call"):
        search.tell(np.zeros(len(search.ask())))
    feasible_losses = []
    while not search.done:
        points = np.array(search.ask())
        losses, values = points.sum(axis=1), np.sum(points**2, axis=1) - 1
        search.tell(losses, values)
        feasible_losses += losses[values <= 0].tolist()
    assert search.result().loss == min(feasible_losses) and search.result().violation == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": jh.gradient()}, "cannot be used with gradient"),
        ({"optimizer": jh.levenberg_marquardt()}, "cannot be used with gradient"),
        ({"optimizer": jh.memetic(4, 4)}, "cannot be used with gradient"),
        ({"constraints": lambda x: x <= 1}, "not bool"),
        ({"constraints": lambda x: None}, "must return an array"),
        ({"constraints": [compute_disc]}, "one function"),
        ({"loss": lambda x: x}, "must return a scalar"),
    ],
)
def test_invalid_combinations_are_refused(options, message):
    defaults = {"loss": compute_sum, "optimizer": OPTIMIZER, "constraints": compute_disc}
    with pytest.raises(ValueError, match=message):
        jh.minimize(KEY, space=BOX, evaluations=100, **defaults | options)
