import numpy as np
import pytest
from scipy.signal import lfilter

from jaxheur.identification.objective import Objective
from jaxheur.identification.training import TrainingState
from jaxheur.identification.validation import compute_autocorrelation, validate_candidate
from jaxheur.structure.workers import WorkMeter


def test_cross_validation_matches_refitting(signals, create_evaluators, create_lag):
    """For y = a u + b, with each fold left out whole, the linearisation is exact."""
    u, noise = signals
    y = u + lfilter([0.1], [1, -0.99], noise)
    basis, expected = np.c_[u, np.ones_like(u)], []
    for fold in np.split(np.arange(20, 420), 8):
        weights = np.linalg.lstsq(np.delete(basis, fold, 0), np.delete(y, fold))[0]
        expected += [*(basis[fold] @ weights - y[fold])]

    weights = np.array([[0, 0, 0], [0, *np.linalg.lstsq(basis, y)[0]]])
    candidate = create_lag(0, 0).replace(weights=weights, linear_ridge=1e-9)
    task = create_evaluators(u, y, left_out_fraction=1.0)[1].task
    objective = Objective(task, candidate, WorkMeter(), free=weights != 0)
    state = TrainingState.from_objective(objective, np.ones(1))
    noise = validate_candidate(state).noise[0]
    assert noise == pytest.approx(np.sqrt(np.mean(np.square(expected))), rel=1e-3)
    assert noise > 1.03 * state.noise


@pytest.mark.parametrize("pole", [0, 0.7])
def test_validation_measures_error_correlation(pole, signals, create_evaluators, create_lag):
    u, noise = signals
    y = lfilter([0, 0.2], [1, -0.8], u) + lfilter([0.05], [1, -pole], noise)
    state = create_evaluators(u, y)[1].train_candidate(create_lag(0.8, 0.2), WorkMeter())
    validation = validate_candidate(state)
    assert compute_autocorrelation(*validation[:2])[0] == pytest.approx(pole, abs=0.1)
    assert validation.design_effect == pytest.approx((1 + pole) / (1 - pole), rel=0.5)
    assert validation.is_white == (pole == 0)


def test_error_includes_uncertainty_of_first_state(signals, create_evaluators, create_lag):
    """An integrator keeps the error of its first state, which is a mean over 20 warm-up samples."""
    u, noise = signals
    evaluator = create_evaluators(u, lfilter([0, 0.05], [1, -1], u) + 0.05 * noise)[1]
    integrator = create_lag(1, 0.05).replace(integrators=1)
    validation = validate_candidate(evaluator.train_candidate(integrator, WorkMeter()))
    assert (validation.errors / validation.noise) ** 2 - 1 == pytest.approx(1 / 20, rel=0.25)
