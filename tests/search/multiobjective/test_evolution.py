import io
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh

KEY = jax.random.key(0)
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
MATRIX = (ROTATION * np.logspace(0, 1.5, 4)[:, None]).astype(np.float32)


def compute_distances(params, limit):
    """Distances to two points 1 apart, in coupled genes. On the front, they sum to 1."""
    position = MATRIX @ params["x"]
    distances = jnp.linalg.norm(position[None] - jnp.eye(2, 4, -1), axis=1)
    return jnp.where(params["x"][0] < 1.5, distances, jnp.array([-jnp.inf, jnp.nan]))


def limit_first_distance(params, limit):
    return {"first": jnp.linalg.norm(MATRIX @ params["x"]) - limit}


@pytest.fixture(scope="module")
def fronts():
    """One front for each of three limits: inactive, active and infeasible."""
    space = {"x": jh.Real(-2, 2, 4), "constant": np.arange(3)}

    def search(key, limit):
        options = {"constraints": limit_first_distance, "args": (limit,), "population": 30}
        return jh.minimize_multiobjective(
            key, compute_distances, space, evaluations=9_010, **options
        )

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        batch = jax.jit(jax.vmap(search))(jax.random.split(KEY, 3), np.float32([9, 0.5, -1]))
    return jax.device_get(batch)


def test_the_front_of_coupled_genes_is_found_and_evenly_covered(fronts):
    front = jh.take(fronts, 0)
    first, second = front.losses.T
    assert front.valid.all() and front.evaluations == 9_000
    np.testing.assert_allclose(first + second, 1, atol=0.03)
    gaps = np.diff([0, *first, 1])
    assert np.all(gaps[1:-1] > 0) and gaps.max() < 0.08
    # 30 evenly spaced points leave 29 triangles uncovered.
    assert fronts.compute_hypervolume([1, 1])[0] == pytest.approx(0.5 - 0.5 / 29, abs=0.015)


def test_each_row_has_the_losses_of_its_params(fronts):
    front = jh.take(fronts, 0)
    position = front.params["x"] @ MATRIX.T
    np.testing.assert_allclose(front.losses[:, 0], np.linalg.norm(position, axis=1), atol=1e-5)
    np.testing.assert_array_equal(front.get_params(7)["x"], front.params["x"][7])
    np.testing.assert_array_equal(front.get_params(7)["constant"], np.arange(3))


def test_an_active_constraint_ends_the_front_at_its_boundary(fronts):
    front = jh.take(fronts, 1)
    assert front.valid.all() and not front.violation.any()
    assert 0.48 < front.losses[:, 0].max() <= 0.5


def test_no_row_is_valid_without_a_feasible_point(fronts):
    front = jh.take(fronts, 2)
    assert not front.valid.any() and fronts.compute_hypervolume([9, 9])[2] == 0
    expected = 1 + np.linalg.norm(front.params["x"] @ MATRIX.T, axis=1)
    np.testing.assert_allclose(front.violation, expected, rtol=1e-5)
    assert front.violation[0] == front.violation.min() < 1.1
    assert "no feasible point" in repr(front) and "3 fronts of 0 to 30 points" in repr(fronts)
    with pytest.raises(ValueError, match="no valid row"):
        jh.plot_pareto_front(front)


def test_a_front_of_every_discrete_kind_matches_enumeration():
    table = np.random.default_rng(0).integers(0, 9, (6, 4, 3))

    def compute_losses(params):
        values = jnp.append(params["order"], jnp.stack([params["choice"], params["integer"] - 5]))
        return tuple(jnp.asarray(table)[jnp.arange(6), values].sum(axis=0))

    space = {"order": jh.Permutation(4), "choice": jh.Choice(4), "integer": jh.Integer(5, 8)}
    space |= {"name": "constant", "rate": jh.Real(1e-6, 1, log=True)}
    front = jh.minimize_multiobjective(KEY, compute_losses, space, evaluations=10_000)
    assert np.all(np.sort(front.params["order"]) == np.arange(4))
    assert np.all((front.params["rate"] >= 1e-6) & (front.params["rate"] <= 1))
    genes = itertools.product(itertools.permutations(range(4)), range(4), range(4))
    points = np.array([table[np.arange(6), [*order, a, b]].sum(axis=0) for order, a, b in genes])
    expected = {tuple(x) for x in points if not np.any((points <= x).all(1) & (points < x).any(1))}
    found = np.asarray(front.losses)[np.asarray(front.valid)]
    assert sorted(map(tuple, found)) == sorted(expected) and len(front.valid) == 100
    assert front.get_params(0)["name"] == "constant"


@pytest.mark.parametrize("objective_count", [2, 3])
def test_plot_shows_each_pair_of_valid_losses_with_names_as_text(objective_count):
    losses, valid = np.random.default_rng(0).uniform(size=(5, objective_count)), np.arange(5) < 4
    front = jh.ParetoFront(None, losses, valid, np.zeros(5), 10)
    figure = jh.plot_pareto_front(front, [r"$\frac$", "b", "c"][:objective_count])
    figure.savefig(io.BytesIO(), format="svg")
    pairs = [[0, 1], [0, 2], [1, 2]][: len(figure.axes)]
    assert len(figure.axes) == objective_count * (objective_count - 1) // 2
    for axes, pair in zip(figure.axes, pairs, strict=True):
        np.testing.assert_array_equal(axes.lines[-1].get_xydata(), losses[:4, pair])


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        (jnp.sum, {}, "use jh.minimize for one"),
        (lambda x: jnp.tile(x, 3), {}, r"2 to 5 objectives, not shape \(6,\)"),
        (lambda x: {"a": x}, {}, "a vector or a tuple"),
        (lambda x: 1j * x, {}, "real numbers"),
        (jnp.abs, {"constraints": lambda x: x <= 1}, "not bool"),
        (jnp.abs, {"constraints": lambda x: None}, "must return an array"),
        (jnp.abs, {"constraints": [jnp.abs]}, "constraints must be one function"),
        (jnp.abs, {"population": 101}, "population=101 exceeds evaluations=100"),
        (jnp.abs, {"start": np.full(2, 3.0)}, "outside"),
    ],
)
def test_bad_input_is_rejected(losses, options, message):
    with pytest.raises(ValueError, match=message):
        jh.minimize_multiobjective(KEY, losses, jh.Real(0, 1, 2), evaluations=100, **options)
