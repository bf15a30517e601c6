import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.search.moves import Draw

KEY = jax.random.key(0)


def states(optimizer, problem, key=KEY):
    """The state after each step of a user's own scan."""

    def one_step(state, key):
        state, _ = optimizer.step(key, state, problem)
        return state, state

    keys = jax.random.split(key, optimizer.steps(problem))
    return jax.lax.scan(one_step, optimizer.init(key, problem)[0], keys)[1]


def evaluated_points(optimizer, loss, space, evaluations):
    seen = []

    def watched(x):
        jax.debug.callback(seen.append, x, ordered=True)
        return loss(x)

    problem = jh.Problem.of(watched, space, evaluations=evaluations)
    jax.block_until_ready(jax.jit(lambda: states(optimizer, problem))())
    jax.effects_barrier()
    return np.array(seen)


@pytest.mark.parametrize(
    "move", [jh.uniform_move(), jh.adaptive_move()], ids=["uniform", "adaptive"]
)
def test_a_fixed_temperature_samples_the_boltzmann_law(move):
    energies = np.float32([[0.0, 1.0, 0.3], [2.0, 0.6, 1.4]])
    problem = jh.Problem.of(
        lambda c: jnp.asarray(energies)[c[0], c[1]],
        (jh.Choice(2), jh.Choice(3)),
        evaluations=640_000,
    )
    optimizer = jh.annealing(0.7, lambda progress: jnp.ones_like(progress), move)
    visits = np.asarray(jax.jit(lambda: states(optimizer, problem))().point.choices)
    shares = np.bincount(visits @ [3, 1]) / len(visits)
    weights = np.exp(-energies.ravel() / 0.7)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.015)


def test_the_papers_schedule_spreads_the_budget_over_15_temperatures():
    shares = jh.geometric_cooling()((jnp.arange(150) + 0.5) / 150)
    np.testing.assert_allclose(shares, np.repeat(0.9 ** np.arange(15), 10), rtol=1e-5)


def test_the_papers_move_changes_one_weight_by_up_to_one_and_clips():
    points = evaluated_points(jh.paper_annealing(), lambda x: 0 * x.sum(), jh.Real(-2, 2, 4), 600)
    changes = np.diff(points, axis=0)  # A flat loss accepts every move.
    assert len(points) == 600 and ((changes != 0).sum(axis=1) <= 1).all()
    assert -1 <= changes.min() < -0.95 and 0.95 < changes.max() <= 1
    assert points.min() == -2 and points.max() == 2


def test_an_accept_all_start_takes_nearly_every_move_at_any_scale():
    optimizer = jh.paper_annealing("accept_all")
    points = evaluated_points(optimizer, lambda x: 1e6 * x @ x, jh.Real(-5, 5, 30), 400)[32:132]
    # After a refused move, the next point differs from it in two weights.
    assert ((np.diff(points, axis=0) != 0).sum(axis=1) <= 1).mean() > 0.97


def test_the_stop_rule_counts_whole_temperatures_without_a_change():
    def search(frozen_after):
        optimizer = jh.paper_annealing(1e-6, frozen_after)
        return jh.minimize(KEY, jnp.float32, jh.Choice(2), optimizer, evaluations=1501)

    result = jax.vmap(search)(jnp.array([3, 5, 20]))
    assert result.reason.tolist() == ["no progress", "no progress", "budget"]
    # The optimum is found within the first temperature. Each lasts 100 moves, in blocks of 15.
    assert result.evaluations.tolist() == [406, 616, 1501]


@pytest.mark.parametrize(
    ("plant", "activation", "published"),
    [("linear", "linear", 4.97e-3), ("rational", "tanh", 0.02176), ("pendulum", "tanh", 0.02943)],
)
def test_the_default_beats_the_papers_mean_error(plant, activation, published):
    net = jh.Elman(1, 6, 1, activation, bias=False)

    def trial(key):
        data_key, search_key = jax.random.split(key)
        u, y = getattr(jh.benchmarks, plant)(data_key)

        def loss(params):
            return jh.rms(net.apply(params, u), y)

        result = jh.minimize(search_key, loss, net.space(), jh.annealing(), evaluations=54_000)
        return result.loss, loss(result.params)

    reported, true = jax.jit(jax.vmap(trial))(jax.random.split(KEY, 32))
    assert reported.mean() <= published
    np.testing.assert_allclose(reported, true, rtol=1e-3)


def test_the_adaptive_step_shrinks_on_a_bound_when_every_move_inwards_fails():
    move, problem = jh.adaptive_move(), jh.Problem.of(jnp.sum, jh.Real(0, 1, 2), evaluations=9)
    point, amounts = jh.Point(jnp.array([0.0, 1.0]), jnp.zeros(0, int)), np.float32([-1, 1, 1, -1])
    draws = Draw(np.int32([0, 0, 1, 1]), amounts * 0, amounts / 2)
    state, is_clipped = move.init(point, problem), np.array([True, False, True, False])
    adapted = jax.jit(move.adapt)(state, draws, is_clipped, point, problem)
    assert (adapted.steps < state.steps).all()


def test_a_custom_move_gets_a_new_key_and_the_temperature():
    @jh.frozen
    class Probe(jh.Move):
        def propose(self, state, draw, point, problem):
            return point._replace(reals=jnp.stack([jax.random.uniform(draw.key), draw.temperature]))

    optimizer = jh.annealing(2.0, jh.polynomial_cooling(1), Probe())
    numbers, temperatures = evaluated_points(optimizer, jnp.sum, jh.Real(0, 2, 2), 201)[1:].T
    np.testing.assert_allclose(temperatures, 2 - (np.arange(200) + 0.5) / 100, atol=1e-5)
    assert len(set(numbers)) == 200 and abs(numbers.mean() - 0.5) < 0.07


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="temperature must be at least 0"):
        jh.annealing(-1.0)
    with pytest.raises(ValueError, match='a number, "auto" or "accept_all"'):
        jh.annealing("hot")
