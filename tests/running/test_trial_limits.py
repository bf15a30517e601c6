"""Time limits, noise and constants in `trials`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.running import trials
from jaxheur.running.pacing import Pace
from jaxheur.search.keys import search_key  # Philox compiles several times faster.

KEY = jax.random.key(0)


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


class SimulatedClock:
    """Stands in for `time`: each step of a search takes a millisecond."""

    def __init__(self, monkeypatch):
        self.seconds, bind_tiles = 0.0, trials._bind_tiles

        def bind_timed_tiles(*arguments):
            run_tiles = bind_tiles(*arguments)

            def run_timed_tiles(function, runs=None, *span):
                self.seconds += 1e-3 * int(span[1] - span[0]) if span else 0
                return run_tiles(function, runs, *span)

            return run_timed_tiles

        monkeypatch.setattr(trials, "time", self)
        monkeypatch.setattr(trials, "_bind_tiles", bind_timed_tiles)

    def monotonic(self):
        return self.seconds


def test_every_stage_finishes_its_schedule_within_the_time_limit(monkeypatch):
    clock = SimulatedClock(monkeypatch)
    # The first stage stays hot, so a minimum needs the second to start and to cool.
    optimizer = jh.chain(
        jh.annealing(1e9, jh.polynomial_cooling(0), jh.uniform_move()), jh.annealing()
    )
    options = {"evaluations": 10**9, "n": 4, "time_limit": 2}
    result = jh.trials(KEY, rosenbrock, jh.Real(-5, 5, 10), optimizer, **options)
    assert set(result.reason) == {"time limit"} and clock.seconds < 2.11
    assert (np.minimum(result.loss, abs(result.loss - 3.9866)) < 1e-3).all()


def test_noisy_run_resumes_exactly_after_a_time_limit(monkeypatch, tmp_path):
    def loss(params, key):
        return jnp.sum((params["x"] - 0.5) ** 2) + params["noise"] * jax.random.normal(
            search_key(key)
        )

    def search(**options):
        space = {"x": jh.Real(-5, 5, 3), "noise": 0.1}
        options |= {"evaluations": 100_000, "n": 2, "noisy": True}
        return jh.trials(KEY, loss, space, jh.annealing(), **options)

    SimulatedClock(monkeypatch)
    paused = search(time_limit=0.5, checkpoint=tmp_path / "run.npz")
    true_loss = ((paused.params["x"] - 0.5) ** 2).sum(axis=1)
    assert set(paused.reason) == {"time limit"}
    assert (abs(paused.loss - true_loss) < 4 * paused.standard_error).all()
    unbroken = search()
    jax.tree.map(np.testing.assert_array_equal, search(checkpoint=tmp_path / "run.npz"), unbroken)
    jax.tree.map(np.testing.assert_array_equal, search(time_limit=1.5), unbroken)
    assert jh.space_like(unbroken.best().params)["noise"] == 0.1


@pytest.mark.parametrize("has_schedule", [False, True])
def test_idle_steps_do_not_lengthen_a_timed_round(has_schedule):
    pace = Pace(60.0, has_schedule, has_checkpoint=False, origin=0.0, length=100)
    assert pace.plan_next(1.0, 1.001, load=0, done=0, steps=10**6).length == 100
    assert pace.plan_next(1.0, 1.001, load=1, done=0, steps=10**6).length == 1600
