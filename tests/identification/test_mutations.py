import numpy as np
import pytest
from scipy.signal import lfilter

from jaxheur.identification.assembly import compute_errors
from jaxheur.identification.candidate import Neuron
from jaxheur.identification.mutations import MUTATIONS
from jaxheur.identification.parent import Parent
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.training import TrainingState
from jaxheur.structure.workers import WorkMeter

SATURATION = Neuron("saturation", False, (0,), True, False)


@pytest.fixture
def evaluator(signals, create_evaluators):
    u, noise = signals
    return create_evaluators(u, lfilter([0, 0.2], [1, -0.8], u.clip(-1, 1)) + 0.01 * noise)[1]


def create_children(evaluator, candidate, name, count=4):
    """The parent on whitened states, and its children by one mutation."""
    state = TrainingState.create(evaluator.task, candidate, WorkMeter())
    parent = Parent.create(state, np.random.default_rng(0))
    children = [MUTATIONS[name](parent) for _ in range(count)]
    assert any(children)
    return state.candidate, [child.apply_mask() for child in children if child]


def assert_same_output(evaluator, child, parent, tolerance=1e-6):
    actual, expected = (compute_errors(evaluator.task, c)[0] for c in (child, parent))
    np.testing.assert_allclose(actual, expected, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "state_counts", "neuron_count"),
    [("add_state", (2, 3), 0), ("add_product", (1,), 2), ("add_backlash", (2,), 1)],
)
def test_addition_preserves_output(name, state_counts, neuron_count, evaluator, create_lag):
    parent, children = create_children(evaluator, create_lag(0.8, 0.2), name)
    for child in children:
        assert child.state_count in state_counts
        assert len(child.neurons) == neuron_count
        assert_same_output(evaluator, child, parent)


def test_add_neuron_beats_random_neuron(evaluator, create_lag):
    linear = evaluator.train_candidate(create_lag(0.8, 0.2), WorkMeter())
    mean_errors = []
    for settings in IdentifySettings(), IdentifySettings(trial_neurons=1):
        evaluator = evaluator.replace(task=evaluator.task.replace(settings=settings))
        _, children = create_children(evaluator, linear.candidate, "add_neuron", count=12)
        errors = [evaluator.train_candidate(child, WorkMeter(), 3).noise for child in children]
        mean_errors.append(np.mean(errors))
    assert mean_errors[0] < 0.75 * mean_errors[1]


def test_remove_state_drops_unobservable_state(evaluator, create_lag):
    candidate = create_lag(0.8, 0.2).add_state(np.array([0, 1.0, 0]), 0.3)
    parent, (child,) = create_children(evaluator, candidate, "remove_state", count=1)
    assert child.state_count == 1
    assert_same_output(evaluator, child, parent, 1e-5)


@pytest.mark.parametrize("name", ["remove_neuron", "change_activation", "sharpen_neuron"])
def test_neuron_mutation_changes_only_that_neuron(name, evaluator, create_lag):
    # The neuron stays in its linear range, so the input's own weight can replace it.
    candidate = create_lag(0.8, 0).add_neuron(SATURATION, np.array([0, 0.05, 0]))
    candidate.weights[0, -1] = 4
    parent, children = create_children(evaluator, candidate, name)
    for child in children:
        if name == "sharpen_neuron":
            assert child.weights[-1, 1] / parent.weights[-1, 1] in (2, 4)
        else:
            assert child.activations == (() if name == "remove_neuron" else ("square",))
            assert_same_output(evaluator, child, parent, 1e-3)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("toggle_integrator", {"integrators"}),
        ("shift_delay", {"delays"}),
        ("toggle_connection", {"has_feedthrough"}),
        ("change_penalty", {"linear_ridge", "prefilter_pole"}),
    ],
)
def test_mutation_changes_its_fields(name, fields, evaluator, create_lag):
    parent, children = create_children(evaluator, create_lag(0.995, 0.02, 6), name, count=8)
    names = "integrators", "delays", "has_feedthrough", "linear_ridge", "prefilter_pole"
    assert {n for n in names for c in children if getattr(c, n) != getattr(parent, n)} == fields
