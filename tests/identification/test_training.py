import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter

from jaxheur.identification.training import TrainingState, train_weights
from jaxheur.structure.workers import WorkMeter


def test_training_reaches_least_squares_optimum(signals, create_evaluators, create_lag):
    u, noise = signals
    y = lfilter([0, 0.2], [1, -0.8], u) + 0.05 * noise

    def compute_residuals(parameters):
        pole, gain, offset, start = parameters
        return lfilter([0, gain], [1, -pole], u) + offset + start * pole ** np.arange(len(u)) - y

    expected = least_squares(compute_residuals, [0.5, 1, 0, 0])
    evaluator = create_evaluators(u, y)[1]
    state = evaluator.train_candidate(create_lag(0.3, 1.0), WorkMeter(), is_final=True)
    assert state.candidate.weights[0, 0] == pytest.approx(expected.x[0], abs=1e-3)
    assert state.noise == pytest.approx(np.sqrt(np.mean(expected.fun**2)), rel=1e-3)


def test_training_ignores_validation_samples(signals, create_evaluators, create_lag):
    u, _ = signals
    y = lfilter([0, 0.2], [1, -0.8], u) + 5 * (np.arange(len(u)) >= 350)
    state = create_evaluators(u, y)[0].train_candidate(create_lag(0.7, 0.3), WorkMeter())
    assert state.candidate.weights[0, 0] == pytest.approx(0.8, abs=1e-3)


def test_training_stops_early_for_unreachable_target(signals, create_evaluators, create_lag):
    u, noise = signals
    task = create_evaluators(u, lfilter([0, 0.2], [1, -0.8], u) + noise)[1].task
    meters = {np.inf: WorkMeter(), 1e-300: WorkMeter()}
    for target_loss, meter in meters.items():
        state = TrainingState.create(task, create_lag(0.3, 1.0), meter)
        train_weights(state, 25, lambda: False, tolerance=0, target_loss=target_loss)
    assert meters[1e-300].work < 0.7 * meters[np.inf].work


def test_training_rejects_divergent_candidate(signals, create_evaluators, create_lag):
    evaluator = create_evaluators(*signals)[1]
    assert evaluator.train_candidate(create_lag(1.1, 1.0), WorkMeter()) is None
