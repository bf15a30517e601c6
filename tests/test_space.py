import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.space import Layout


def test_a_point_round_trips_through_any_pytree():
    table = np.arange(3)
    space = {"w": [jh.Real(-1, 1, (2, 3)), jh.Real(0, [1, 2])], "g": jh.Choice(2**30, 2)}
    layout = Layout.of(space | {"name": "text", "table": table, "none": None})
    point = jh.Point(np.arange(8, dtype=np.float32), np.int32([2**30 - 1, 3]))
    params = layout.decode(point)
    assert params["w"][0].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert params["g"].tolist() == [2**30 - 1, 3]
    assert (params["name"], params["none"]) == ("text", None) and params["table"] is table
    assert layout.high.tolist() == [1] * 7 + [2]
    np.testing.assert_equal(layout.encode(params), point)


def test_bounds_round_inwards_by_less_than_one_float():
    low = np.random.default_rng(0).normal(size=200) * np.logspace(-20, 20, 200)
    high = low + np.abs(low)
    ranges = Layout.of(jh.Real(low, high)).ranges
    assert (low <= ranges.lowest).all() and (ranges.highest <= high).all()
    assert (np.nextafter(ranges.lowest, -np.inf) < low).all()
    assert (np.nextafter(ranges.highest, np.inf) > high).all()
    assert Layout.of(jh.Real(0.7, 0.7)).ranges.lowest == np.float32(0.7)


def test_start_on_an_inexact_bound_is_moved_inside():
    problem = jh.Problem.of(lambda x: x, jh.Real(0.7, 1), evaluations=9, start=0.7)
    assert 0.7 <= float(problem.start.reals[0]) < 0.7000001


def create_problem(space, start):
    return jh.Problem.of(lambda _: 0.0, space, evaluations=9, start=start)


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["numpy", "jit"])
def test_any_genes_decode_to_valid_values(transform):
    space = jh.Real(1e-6, 0.3, 4, log=True), jh.Integer(-3, [5, 2**29]), jh.Permutation(5)
    reals = np.float32([[np.nan, -np.inf, 200, np.log(0.01)]])
    point = jh.Point(reals, np.int32([[-7, 2**31 - 1, 9, 0, 9, -4, 2]]))
    rates, integers, order = transform(Layout.of(space).decode)(point)
    np.testing.assert_allclose(rates[0], [1e-6, 1e-6, 0.3, 0.01], rtol=1e-6)
    assert float(rates.min()) >= 1e-6 and float(rates.max()) <= 0.3
    assert (integers.tolist(), order.tolist()) == ([[-3, 2**29]], [[3, 1, 4, 0, 2]])


def test_a_start_of_every_kind_round_trips():
    space = jh.Real(0.7, 9, 2, log=True), jh.Integer(10**9, 10**9 + 5), jh.Permutation(3)
    problem = create_problem(space, (np.array([0.7, 9]), 10**9 + 1, np.array([2, 0, 1])))
    rates, integer, order = problem.params(problem.start)
    np.testing.assert_allclose(rates, [0.7, 9], rtol=1e-6)
    assert (integer, order.tolist()) == (10**9 + 1, [2, 0, 1])


def test_a_log_gene_keeps_its_derivative_on_a_bound():
    low = np.logspace(-9, 3, 50)
    layout = Layout.of(jh.Real(low, 1e4, log=True))
    gradient = jax.jit(jax.grad(lambda x: layout.decode(jh.Point(x, layout.options)).sum()))
    np.testing.assert_allclose(gradient(layout.low), low, rtol=1e-5)


def test_normal_equations_are_converted_to_log_genes():
    matrix, space = np.float32([[1, 2], [3, -1]]), (jh.Real(1, 9, log=True), jh.Real(0, 9))

    def compute_residuals(params):
        return matrix @ jnp.stack(params)

    def compute_equations(params):
        return jnp.asarray(matrix.T @ matrix), matrix.T @ compute_residuals(params)

    problems = [
        jh.Problem.of(jh.LeastSquares(compute_residuals, given), space, evaluations=9, start=(3, 2))
        for given in (compute_equations, None)
    ]
    solve = jax.jit(lambda problem: problem.normal_equations(jax.random.key(0), problem.start))
    for given, automatic in zip(*map(solve, problems), strict=True):
        np.testing.assert_allclose(given, automatic, rtol=1e-5)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
@pytest.mark.parametrize("high", [0.3, np.inf])
def test_space_like_keeps_dtypes_and_bounds(dtype, high):
    params = [np.zeros(2, dtype), np.zeros(1, np.float32)]
    problem = create_problem(jh.space_like(params, -high, high), params)
    narrow, wide = problem.params(
        problem.clip_point(jh.Point(np.float32([1e9, -1e9, 0]), np.int32([])))
    )
    assert (narrow.dtype, wide.dtype) == (dtype, np.float32)
    assert all(0.29 < abs(float(value)) < high for value in narrow)


def test_space_like_searches_only_what_its_filter_selects():
    params = {"body": [np.ones((2, 2)), np.ones(2)], "head": [np.ones(3), "name"]}

    def count_genes(rule):
        return len(Layout.of(jh.space_like(params, filter=rule)).low)

    assert count_genes(True) == 9
    assert count_genes(lambda array: array.ndim == 1) == 5
    assert count_genes({"body": False, "head": True}) == 3
    assert count_genes({"body": lambda array: array.ndim == 2, "head": False}) == 4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jh.Real(1, 0), "reversed bounds"),
        (lambda: jh.Real([0, 2], [1, 1]), "reversed bounds"),
        (lambda: jh.Real(np.nan, 1), "NaN"),
        (lambda: jh.Real([0, 0], 1, shape=(3,)), "do not fit"),
        (lambda: jh.Real(0, 1, shape=-1), "size in shape"),
        (lambda: Layout.of(jh.Real(1_700_000_010, 1_700_000_060)), "fewer than two float32"),
        (lambda: Layout.of(jh.Real(1e300, np.inf)), "fewer than two float32"),
        (lambda: jh.Real(0, 1, log=True), "positive low"),
        (lambda: jh.Real(0, 1, dtype=int), "must be a float type"),
        (lambda: jh.Integer(3, 2), "reversed bounds"),
        (lambda: jh.Integer(0, 2.5), "high must be a 32-bit integer"),
        (lambda: jh.Integer(-(2**31) - 1, 0), "low must be a 32-bit integer"),
        (lambda: jh.Integer(-(2**30), 2**30), "more than 2"),
        (lambda: jh.Permutation(0), "at least 1"),
        (lambda: jh.space_like([np.ones(2)], filter=["yes"]), "filter must hold bools"),
        (lambda: create_problem({"gain": jh.Real(-5, 5)}, {"gain": 7}), r"start\['gain'\]=7.0 is"),
        (lambda: create_problem(jh.Real(1, 2, log=True), -1), r"=-1.0 is outside .* \[1.0, 2.0\]"),
        (lambda: create_problem(jh.Integer(1, 3, 2), np.array([1, 0])), r"start\[1\]=0 is outside"),
        (lambda: create_problem(jh.Integer(1, 3), 1.5), "must hold integers"),
        (lambda: create_problem(jh.Permutation(3), np.array([0, 2, 2])), "it lacks 1"),
        (lambda: jh.Choice(0), "at least 1"),
        (lambda: jh.Choice(2.5), "integer"),
        (lambda: Layout.of({"a": 1.0}), "nothing to search"),
        (lambda: Layout.of([jh.Real(0, 1, 2)]).encode([np.zeros(3)]), r"params\[0\] has shape"),
    ],
)
def test_bad_spaces_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
