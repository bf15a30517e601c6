"""A result is the point that the loss saw, and a target is never reached by rounding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh

KEY, LOG_SPACE = jax.random.key(0), jh.Real(0.1, 10, 6, log=True)
LIMITS = np.random.default_rng(0).uniform(0.3, 4, (16, 6)).astype("f")


def compute_large_loss(integers):
    return 10**9 + abs(integers - 7).sum()


def test_log_genes_stay_feasible_in_trials_and_after_resuming():
    options = {"constraints": lambda x, limit: limit - x, "args": (jh.PerTrial(LIMITS),), "n": 16}
    search = KEY, lambda x, _: x.sum(), LOG_SPACE, jh.cma_es()
    first = jh.trials(*search, evaluations=5000, keep_state=True, **options)
    second = jh.trials(*search, evaluations=5100, resume=first, **options)
    assert (first.params >= LIMITS).all() and (second.params >= LIMITS).all()
    assert (second.loss <= first.loss + 1e-5).all()


def test_ask_and_tell_returns_log_genes_that_it_asked_for():
    search, asked = jh.AskTell(KEY, jh.Real(0.9, 1.1, 40, log=True), evaluations=20), []
    while not search.done:
        asked += (points := search.ask())
        search.tell([point.sum() for point in points])
    np.testing.assert_array_equal(search.result().params, min(asked, key=np.sum))


@pytest.mark.parametrize("target", [10**9, 10**9 + 40])
def test_a_rounded_integer_loss_never_reaches_a_target_falsely(target):
    space, options = jh.Integer(0, 50, 3), {"evaluations": 300, "target": target}
    constrained = jh.minimize(KEY, compute_large_loss, space, constraints=lambda x: -x, **options)
    search = jh.AskTell(KEY, space, **options)
    while not search.done:
        search.tell([int(compute_large_loss(point)) for point in search.ask()])
    for result in (constrained, search.result()):
        assert result.reason != "target" or compute_large_loss(result.params) <= target


def test_success_rates_use_the_exact_integer_loss():
    problems = {"offset": (compute_large_loss, jh.Integer(0, 50, 8))}
    comparison = jh.compare(KEY, problems, {"genetic": jh.genetic()}, evaluations=200, n=6)
    losses = comparison.losses("offset")["genetic"]
    for target in (10**9, int(np.median(losses)), int(losses.max())):
        rate = comparison.compute_success_rates("offset", target)["genetic"]
        assert rate == np.mean(losses <= target)


def test_patience_starts_the_second_stage_of_the_default():
    options = {"evaluations": 100_000, "patience": 500, "diagnostics": True}
    result = jh.minimize(KEY, lambda x: jnp.floor(x @ x), jh.Real(-2, 2, 2), **options)
    assert result.diagnostics["stage"][-1] == 1 and result.evaluations < 3000


def test_a_time_limit_is_reported_before_a_feasible_point_is_found():
    options = {"constraints": lambda x: x + 9, "evaluations": 6000, "n": 2, "time_limit": 0}
    result = jh.trials(KEY, jnp.sum, jh.Real(-2, 2, 2), jh.genetic(), **options)
    assert set(result.reason) == {"time limit"} and (result.violation > 0).all()
