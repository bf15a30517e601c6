import math

import numpy as np
import pytest

NOISE = np.random.default_rng(1).normal(size=128)


def compute_tanh(x):
    return 2 * np.tanh(1.5 * x[:, 0] - 0.5 * x[:, 1] + 0.3) - 1


def test_training_recovers_weights(create_trainer, create_network):
    trained, _ = create_trainer(compute_tanh).train_candidate(create_network([0], [[1, -1, 0.1]]))
    np.testing.assert_allclose(np.sinh(trained.genes[0, :3]), [1.5, -0.5, 0.3], atol=1e-5)
    np.testing.assert_allclose(trained.weights, [[2, -1]], atol=1e-5)


def test_training_keeps_zero_weight_and_skips_missing_outputs(create_trainer, create_network):
    trainer = create_trainer(lambda x: np.where(x[:, 1] > 1, np.nan, np.tanh(2 * x[:, 0])))
    trained, _ = trainer.train_candidate(create_network([0], [[1, 0, 0.1]]))
    assert trained.genes[0, 1] == 0
    assert np.sinh(trained.genes[0, 0]) == pytest.approx(2, abs=1e-5)


def test_score_is_penalised_leave_one_out_error(create_trainer, create_network):
    """A square on one input spans the parabolas, for which leaving out a row can be refitted."""
    trainer = create_trainer(lambda x: (x[:, 0] + 0.5) ** 2 + 0.1 * NOISE)
    trained, _ = trainer.train_candidate(create_network([1], [[1, 0, 0.4]]))
    x = trainer.inputs[:, 0]
    y = (x + 0.5) ** 2 + 0.1 * NOISE
    fits = (np.polyfit(np.delete(x, k), np.delete(y, k), 2) for k in range(128))
    errors = [np.polyval(fit, x[k]) - y[k] for k, fit in enumerate(fits)]
    penalty = (2 * 3 + math.log(trained.cost)) / 128  # for three effective weights, and the cost
    assert trained.score == pytest.approx(np.mean(np.square(errors)) * math.exp(penalty), rel=2e-3)


def test_training_abandons_unreachable_target(create_trainer, create_network):
    trainer = create_trainer(lambda x: compute_tanh(x) + 0.1 * NOISE)
    network = create_network([0, 0], [[1, -1, 0.1], [0.1, 2, 1]])
    (trained, work), (abandoned, less_work) = (
        trainer.train_candidate(network, target) for target in (math.inf, 1e-9)
    )
    assert trained.score < abandoned.score == math.inf
    assert work - less_work > trainer.estimate_analysis_work(2) + 4 * trainer.estimate_step_work(2)


def test_polling_keeps_result_and_stops_training(create_trainer, create_network):
    trainer = create_trainer(lambda x: compute_tanh(x) + 0.1 * NOISE)
    network = create_network([0, 0], [[1, -1, 0.1], [0.1, 2, 1]])
    expected, one_step = (trainer.train_candidate(network, steps=n)[0] for n in (50, 1))
    # With such expensive steps, training polls after each.
    trainer.estimate_step_work = lambda _: trainer.settings.poll_work
    np.testing.assert_array_equal(trainer.train_candidate(network)[0].genes, expected.genes)
    trainer.is_stopped = lambda: True
    np.testing.assert_array_equal(trainer.train_candidate(network)[0].genes, one_step.genes)
    assert one_step.loss > expected.loss


def test_score_rejects_weights_that_cancel_in_float32(create_trainer, create_network):
    """The output is (x + b)^2 - b^2, whose terms are far larger than their difference."""
    for bias, is_rejected in (1, False), (300, True):
        trainer = create_trainer(lambda x, b=bias: x[:, 0] + x[:, 0] ** 2 / (2 * b))
        trained, _ = trainer.train_candidate(create_network([1], [[1, 0, bias]]), steps=0)
        assert trained.loss < 1e-4
        assert (trained.score == math.inf) == is_rejected
