import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize

import jaxheur as jh

KEY = jax.random.key(0)


def run_comparison(run, loss=jnp.sum, space=None, **options):
    problems = {"problem": (loss, space or jh.Real(-1, 1, 2))}
    options = {"evaluations": 50, "n": 2} | options
    return jh.compare(KEY, problems, {"host": jh.HostOptimizer(run)}, **options)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({}, "budget"), ({"target": -0.5}, "target"), ({"patience": 5}, "no progress")],
)
def test_the_result_matches_the_optimizers_own_log(options, reason):
    logs = {}

    def sample_forever(problem):
        generator, log = np.random.default_rng(problem.seed), logs.setdefault(problem.seed, [])
        for _ in range(1000):
            with contextlib.suppress(Exception):
                log.append(problem.loss(generator.uniform(*problem.bounds.T)))

    result = run_comparison(sample_forever, history=8, **options).results["problem"]["host"]
    assert len(logs) == 2 and set(result.reason) == {reason}
    for trial, log in enumerate(logs.values()):
        best, spent = np.minimum.accumulate(log), np.asarray(result.history_evaluations[trial])
        np.testing.assert_array_equal(result.history[trial], best[spent - 1])
        assert result.loss[trial] == min(log) == np.sum(np.asarray(result.params)[trial])
        stop_indices = {"budget": 49, "target": np.argmax(best <= -0.5)}
        expected_count = 1 + stop_indices.get(reason, np.argmin(log) + 5)
        assert result.evaluations[trial] == len(log) == expected_count


def test_vectors_are_rounded_and_clipped_and_a_point_counts_once():
    def evaluate_points(problem):
        np.testing.assert_allclose(problem.bounds, [[np.log(0.1), np.log(10)], [0, 4]], rtol=1e-6)
        assert list(problem.integrality) == [False, True]
        assert problem.constraints([-99, 1.6]) == [5] and problem.loss([-99, 1.6]) == 5
        assert problem.loss([0, 99]) == 7

    space = {"rate": jh.Real(0.1, 10, log=True), "size": jh.Integer(3, 7)}
    comparison = run_comparison(
        evaluate_points, lambda x: x["size"], space, constraints=lambda x: x["size"]
    )
    result = jax.device_get(jh.take(comparison.results["problem"]["host"], 0))
    assert (result.evaluations, result.violation, result.loss) == (2, 5, np.inf)
    assert result.reason == "no feasible point" and result.params["rate"] == pytest.approx(0.1)


def test_scipy_and_a_native_optimizer_get_constraints_aux_and_per_trial_values():
    def run_cobyla(problem):
        limits = scipy.optimize.NonlinearConstraint(problem.constraints, -np.inf, 0)
        scipy.optimize.minimize(problem.loss, problem.start, method="COBYLA", constraints=limits)

    limits = np.float32([0.25, 0.5])
    comparison = jh.compare(
        KEY,
        {"problem": (lambda x, limit: (x**2, 2 * x), jh.Real(-1, 1))},
        {"scipy": jh.HostOptimizer(run_cobyla), "native": jh.paper_annealing(1e-9)},
        evaluations=400,
        n=2,
        has_aux=True,
        constraints=lambda x, limit: limit - x,
        args=(jh.PerTrial(limits),),
        target=jh.PerTrial([0.0, 0.0]),
    )
    for result in jax.device_get(comparison.results["problem"]).values():
        assert np.all(result.params >= limits) and not result.violation.any()
        np.testing.assert_allclose(result.params, limits, atol=0.1)
        np.testing.assert_allclose(result.aux, 2 * result.params)
    assert comparison.markdown().count("| 2/2 |") == 2


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        (print, {"noisy": True}, "host on problem: .* option 'noisy'"),
        (print, {"space": jh.Permutation(3)}, "cannot search a Permutation"),
        (print, {"start": jh.PerTrial(np.zeros((3, 2)))}, "a row for n=2"),
        (lambda problem: None, {}, "without calling problem.loss"),
        (lambda problem: problem.loss(np.zeros((5, 2))), {}, r"one vector of shape \(2,\)"),
        ("scipy", {}, "takes a function"),
    ],
)
def test_bad_input_is_rejected(run, options, message):
    with pytest.raises(ValueError, match=message):
        run_comparison(run, **options)
