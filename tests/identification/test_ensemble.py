import numpy as np
import pytest
from scipy.signal import lfilter

from jaxheur.identification.ensemble import build_distillation_task
from jaxheur.identification.evaluator import ScoredCandidate
from jaxheur.identification.probe import Stability
from jaxheur.identification.validation import Validation


@pytest.fixture
def build_ensemble(signals, create_evaluators, create_lag):
    """Gives the ensemble of lags with these gains and validation errors."""
    u, _ = signals
    evaluator = create_evaluators(u, lfilter([0, 0.2], [1, -0.8], u))[1]

    def build(gains, errors):
        validations = [Validation(*[np.array([error])] * 3, len(u), 1.0) for error in errors]
        finalists = [
            ScoredCandidate(create_lag(0.8, gain), 0.0, validation, 1, Stability.BOUNDED)
            for gain, validation in zip(gains, validations, strict=True)
        ]
        return build_distillation_task(evaluator, finalists)

    return build


def test_synthetic_windows_hold_median_of_accurate_finalists(build_ensemble):
    task, members = build_ensemble([0.1, 0.19, 0.15, 0.9, 0.8], [0.05, 0.05, 0.05, 0.2, 0.2])
    assert [member.candidate.weights[0, 1] for member in members] == [0.15, 0.19, 0.1]
    assert len(task.windows) > 1
    for window in task.windows[1:]:
        expected = lfilter([0, 0.15], [1, -0.8], window.delay_inputs([0]), axis=0)
        np.testing.assert_allclose(window.outputs, expected, atol=1e-9)


def test_no_ensemble_if_finalists_agree_or_are_few(build_ensemble):
    assert build_ensemble([0.2, 0.201, 0.202], [0.05] * 3) is None
    assert build_ensemble([0.1, 0.2], [0.05] * 2) is None
