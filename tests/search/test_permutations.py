import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.search import permutations

KEY = jax.random.key(0)


def minimize_strictly(loss, space, optimizer, evaluations):
    """Under strict promotion, and unoptimized, since compiling takes longer than these searches."""
    search = jax.jit(
        lambda key: jh.minimize(key, loss, space, optimizer, evaluations=evaluations),
        compiler_options={"xla_backend_optimization_level": 0},
    )
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        return search(KEY)


def test_each_operator_makes_the_rearrangement_that_it_names():
    size, fractions = 7, (np.arange(12, dtype=np.float32) + 0.5) / 12
    pairs = itertools.permutations(range(size), 2)
    cases = [(*pair, *rest) for pair in pairs for rest in itertools.product(range(3), fractions)]
    rearrange = jax.jit(jax.vmap(permutations.rearrange, (None, 0, 0, 0, 0)))
    results = rearrange(jnp.arange(size), *map(np.array, zip(*cases, strict=True))).tolist()
    for (anchor, partner, operator, _), result in zip(cases, results, strict=True):
        assert sorted(result) == [*range(size)] != result
        changed = [index for index, element in enumerate(result) if element != index]
        if operator == permutations.SWAP:
            assert changed == sorted([anchor, partner])
            continue
        assert abs(result.index(anchor) - result.index(partner)) == 1
        if operator == permutations.REVERSAL:
            segment = result[changed[0] : changed[-1] + 1]
            assert segment == sorted(segment, reverse=True)
        else:
            assert np.sum(abs(np.diff(result)) != 1) <= 3


def test_order_crossover_keeps_a_slice_and_the_order_of_the_rest():
    mother, father = np.int32([3, 0, 5, 1, 4, 2]), np.int32([5, 4, 3, 2, 1, 0])
    child = jax.jit(permutations.cross_order)(mother, father, 2, 4)
    assert child.tolist() == [4, 3, 5, 1, 2, 0]


def test_annealing_finds_the_tour_around_a_circle():
    angles = np.sort(np.random.default_rng(0).uniform(0, 2 * np.pi, 40))
    cities = np.exp(1j * angles)
    shortest, shuffled = abs(cities - np.roll(cities, 1)).sum(), cities[np.arange(40) * 7 % 40]
    distances = jnp.float32(abs(shuffled[:, None] - shuffled))

    def compute_length(tour):
        return distances[tour, jnp.roll(tour, 1)].sum()

    space = jh.Permutation(40)
    result = minimize_strictly(compute_length, space, jh.annealing(), 15_000)
    assert result.loss == pytest.approx(shortest, rel=1e-5)


SPACE = {
    "count": jh.Integer(-100, 100, 2),
    "order": jh.Permutation(5),
    "kind": jh.Choice(3),
    "rate": jh.Real(1e-9, 1.0, log=True),
}
OPTIMUM = {"count": [-100, 23], "order": [3, 0, 4, 1, 2], "kind": 1}


def compute_mixed_loss(params):
    """The distance from `OPTIMUM`, or -1 at an invalid value, which a search would report."""
    loss = jnp.log10(params["rate"] / 1e-7) ** 2
    is_valid = (
        (params["rate"] >= 1e-9) & (params["rate"] <= 1) & (abs(params["count"]) <= 100).all()
    )
    for name in sorted(OPTIMUM.keys() & params.keys()):
        loss += jnp.sum(jnp.log1p(abs(params[name] - np.int32(OPTIMUM[name])).astype(float)))
        if isinstance(SPACE[name], jh.Permutation):
            is_valid &= jnp.all(jnp.sum(2 ** params[name]) == 2 ** SPACE[name].n - 1)
    return jnp.where(is_valid, loss, -1)


@pytest.mark.parametrize("name", ["tabu", "genetic"])  # docs/spaces.md runs annealing.
def test_a_space_of_every_kind_is_solved(name):
    result = minimize_strictly(compute_mixed_loss, SPACE, getattr(jh, name)(), 8_000)
    assert 0 <= result.loss < 1e-3
    assert {name: result.params[name].tolist() for name in OPTIMUM} == OPTIMUM


@pytest.mark.parametrize("name", ["differential_evolution", "ant_colony"])
def test_integers_are_searched_in_order_and_permutations_are_refused(name):
    optimizer, space = getattr(jh, name)(), {key: SPACE[key] for key in ("count", "kind", "rate")}
    result = minimize_strictly(compute_mixed_loss, space, optimizer, 3_000)
    assert 0 <= result.loss < 1e-3
    with pytest.raises(ValueError, match=f"{name} cannot search a Permutation"):
        jh.minimize(KEY, compute_mixed_loss, SPACE, optimizer, evaluations=3_000)


def test_the_loss_gets_valid_values_from_any_custom_optimizer():
    problem, random = (
        jh.Problem.of(compute_mixed_loss, SPACE, evaluations=9),
        np.random.default_rng(0),
    )
    points = jh.Point(
        random.normal(0, 30, (200, 1)).astype(np.float32),
        random.integers(-3, 4, (200, problem.choices), np.int32) ** 7,
    )
    losses = jax.jit(jh.Problem.losses)(problem, KEY, points)
    expected = jax.jit(jax.vmap(compute_mixed_loss))(problem.params(points))
    assert losses.min() >= 0
    np.testing.assert_allclose(losses, expected, rtol=1e-4)
