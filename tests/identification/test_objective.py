import jax
import numpy as np
import pytest

from jaxheur.identification.candidate import DynamicCandidate, Neuron
from jaxheur.identification.objective import Objective
from jaxheur.identification.probe import Probe, Stability
from jaxheur.identification.records import ScaledRecord
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.windows import create_tasks
from jaxheur.structure.workers import WorkMeter

RNG = np.random.default_rng(0)
U, Y = RNG.normal(size=(2, 120, 1))
Y[50] = np.nan
TASK = create_tasks([ScaledRecord(U, Y)], ("logistic", "cube"), 0, IdentifySettings())[1]
NEURONS = tuple(Neuron(name, True, (0,), True, True) for name in TASK.activation_set)
CANDIDATE = DynamicCandidate(0.2 * RNG.normal(size=(5, 6)), np.array([[0.3, -0.2]]), (2,), NEURONS)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def compute_errors(candidate):
    objective = Objective(TASK, candidate, WorkMeter())
    return objective.simulate_windows(objective.vector).errors[0]


def test_jacobian_matches_finite_differences():
    objective = Objective(TASK, CANDIDATE.apply_mask(), WorkMeter())
    gains, vector = objective.compute_gains(0.7, np.ones(1)), objective.vector

    def compute_residuals(vector):
        return objective.compute_residuals(objective.simulate_windows(vector), gains)[0]

    perturbations = 1e-6 * np.eye(len(vector))
    differences = [
        (compute_residuals(vector + perturbation) - compute_residuals(vector - perturbation)) / 2e-6
        for perturbation in perturbations
    ]
    (jacobian,) = objective.compute_jacobians(objective.simulate_windows(vector), gains)
    np.testing.assert_allclose(jacobian.T, differences, atol=1e-5)


def test_shape_changes_preserve_output():
    candidate = CANDIDATE.apply_mask()
    states = RNG.normal(size=(50, 2)) @ [[3, 1], [0, 0.2]] + 5
    for changed in (
        candidate.whiten_states(states, np.diff(states, axis=0))[0],
        candidate.add_state(np.ones(6), 0.5),
        candidate.add_neuron(NEURONS[0], np.ones(4)),
    ):
        np.testing.assert_allclose(compute_errors(changed), compute_errors(candidate), atol=1e-9)
    # The new state starts at zero, not at the input before the record, and that dies away.
    less_delayed = candidate.reduce_delay(0).apply_mask()
    assert less_delayed.delays == (1,)
    np.testing.assert_allclose(
        compute_errors(less_delayed)[40:], compute_errors(candidate)[40:], atol=1e-9
    )


@pytest.mark.parametrize(
    ("pole", "cube", "integrators", "stability"),
    [
        (0.9, 0, 0, Stability.BOUNDED),
        (1.0, 0, 1, Stability.BOUNDED),
        (1.004, 0, 0, Stability.DIVERGENT),
        (0.9, 0.1, 0, Stability.DIVERGENT),  # It is stable only while the state is below 1.
    ],
)
def test_probe_detects_divergence(pole, cube, integrators, stability):
    weights = np.array([[pole, 0.1, 0.01, cube], [1, 0, 0, 0], [1, 0, 0, 0]])
    candidate = DynamicCandidate(weights, np.zeros((1, 1)), (0,), NEURONS[1:], integrators)
    assert (
        Probe(TASK, np.random.default_rng(0)).check_stability(candidate, WorkMeter()) is stability
    )
