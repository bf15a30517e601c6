"""Schedules end within every limit, and results stay inside the space and the budget."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh

KEY = jax.random.key(0)


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_annealing_cools_before_patience_or_frozen_after_stops_it():
    def search(key, patience, frozen_after):
        optimizer, space = jh.annealing(frozen_after=frozen_after), jh.Real(-5, 5, 10)
        return jh.minimize(
            key, rosenbrock, space, optimizer, evaluations=200_000, patience=patience
        )

    limits = np.repeat([[2000, 10**9], [10**9, 5]], 5, axis=0).T
    result = jax.vmap(search)(jax.random.split(KEY, 10), *limits)
    assert set(result.reason) == {"no progress"} and result.evaluations[:5].max() < 50_000
    # The global minimum is 0, and the one local minimum is 3.9866.
    assert (np.minimum(result.loss, abs(result.loss - 3.9866)) < 1e-3).sum() >= 8
    assert result.loss.max() < 4


@jh.frozen
class Descend(jh.Optimizer):
    """Subtracts `stride` at each step, down to `floor`, and may claim `extra_steps`."""

    stride: float = 1.0
    floor: float = -np.inf
    extra_steps: int = jh.static(default=0)

    def steps(self, problem):
        return problem.affordable_steps(1, 1) + self.extra_steps

    def init(self, key, problem):
        return problem.start, jh.Report(problem.start, problem.loss(key, problem.start), 1)

    def step(self, key, state, problem):
        point = state._replace(reals=jnp.maximum(state.reals - self.stride, self.floor))
        return point, jh.Report(point, problem.loss(key, point), 1)


def descend(optimizer, evaluations=40, **options):
    space = jh.Real(-1000, 0)
    return jh.minimize(
        KEY, lambda x: x, space, optimizer, evaluations=evaluations, start=0.0, **options
    )


def test_expired_patience_starts_the_next_stage_of_nested_chains():
    inner = jh.chain(Descend(floor=-3.0), Descend(floor=-5.0))
    result = descend(jh.chain(inner, Descend(floor=-9.0)), evaluations=2 * 10**9, patience=4)
    # Each stage evaluates its start, descends to its floor, and then stalls for 4 evaluations.
    assert (result.loss, result.reason) == (-9, "no progress")
    assert result.evaluations == (1 + 3 + 4) + (1 + 2 + 4) + (1 + 4 + 4)


def test_optimizer_that_claims_too_many_steps_stays_within_the_budget():
    result = descend(Descend(extra_steps=1))
    assert (result.loss, result.evaluations, result.reason) == (-39, 40, "budget")
    assert descend(jh.chain(Descend(extra_steps=9), Descend())).evaluations == 40


def test_point_outside_the_space_never_becomes_the_result():
    result = descend(Descend(stride=300.0))
    assert (result.params, result.loss, result.reason) == (-900, -900, "out of bounds")


def test_invalid_schedule_is_named():
    with pytest.raises(ValueError, match=r"schedule\(0.53125\) is nan"):
        jh.annealing(schedule=lambda progress: jnp.sqrt(0.5 - progress))
    optimizer = jh.annealing(schedule=lambda progress: jnp.sqrt(0.98 - progress))
    assert descend(optimizer, evaluations=400).reason == "invalid temperature"


@jh.frozen
class ReverseSegment(jh.Move):
    """A 2-opt move on a tour. It also steps a real gene with no regard for its bounds."""

    def propose(self, state, draw, point, problem):
        ends = (jnp.stack([draw.pick, abs(draw.amount)]) * 0.999 * problem.choices).astype(int)
        indices = jnp.arange(problem.choices)
        is_reversed = (ends.min() <= indices) & (indices <= ends.max())
        order = jnp.where(is_reversed, ends.sum() - indices, indices)
        return jh.Point(point.reals + 0.3, point.choices[order])


@pytest.mark.parametrize("make_optimizer", [jh.annealing, jh.tabu])
def test_custom_move_keeps_a_valid_start_and_the_bounds(make_optimizer):
    cities = np.random.default_rng(0).uniform(size=(7, 2)).astype(np.float32)
    distances = np.linalg.norm(cities[:, None] - cities, axis=2)

    def loss(params):
        tour, bonus = params
        return jnp.asarray(distances)[tour, jnp.roll(tour, 1)].sum() - bonus

    space, optimizer = (jh.Choice(7, 7), jh.Real(0, 0.1)), make_optimizer(move=ReverseSegment())
    result = jh.minimize(KEY, loss, space, optimizer, evaluations=3000, start=(np.arange(7), 0.0))
    tours = np.array([*itertools.permutations(range(7))])
    shortest = distances[tours, np.roll(tours, 1, axis=1)].sum(axis=1).min()
    assert sorted(result.params[0].tolist()) == [*range(7)]
    assert 0.0999 < float(result.params[1]) <= 0.1
    assert result.loss == pytest.approx(shortest - 0.1, rel=1e-5)
