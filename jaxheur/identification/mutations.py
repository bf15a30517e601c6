"""The mutations. Where it can, a child starts with the same output as its parent."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np
from scipy.linalg import block_diag

from jaxheur.identification.candidate import MAX_STATES, DynamicCandidate, Neuron
from jaxheur.identification.initialization import compute_max_delay, sample_pole
from jaxheur.identification.neuron_mutations import (
    add_backlash,
    add_neuron,
    add_product,
    change_activation,
    remove_neuron,
    sharpen_neuron,
)
from jaxheur.identification.parent import Parent


def toggle_connection(parent: Parent) -> DynamicCandidate | None:
    candidate = parent.candidate
    index = parent.choose(range(len(candidate.neurons) + 1))
    if index == len(candidate.neurons):
        return candidate.replace(has_feedthrough=not candidate.has_feedthrough)
    neuron = candidate.neurons[index]
    gene = parent.choose(Neuron._fields[1:])
    if gene == "reads_inputs":
        toggled = {parent.choose(range(len(candidate.delays)))}
        neuron = neuron._replace(reads_inputs=tuple(sorted(set(neuron.reads_inputs) ^ toggled)))
    else:
        neuron = neuron._replace(**{gene: not getattr(neuron, gene)})
    reads = neuron.reads_state or neuron.reads_inputs
    if not reads or not (neuron.drives_state or neuron.drives_output):
        return None
    rewired = (*candidate.neurons[:index], neuron, *candidate.neurons[index + 1 :])
    return candidate.replace(neurons=rewired)


def add_state(parent: Parent) -> DynamicCandidate | None:
    """A lag of some signal, or a pair of states that oscillate."""
    candidate, rng = parent.candidate, parent.rng
    is_pair = rng.random() < 0.25
    if candidate.state_count + 1 + is_pair > MAX_STATES:
        return None
    pole = sample_pole(rng, parent.fit.objective.task)
    row = np.r_[parent.sample_direction(), np.zeros(len(candidate.neurons))]
    if candidate.neurons and rng.random() < 0.4:
        index = parent.choose(range(len(candidate.neurons)))
        row[candidate.bias_column + 1 + index] = 3 * candidate.neurons[index].drives_state
    child = candidate.add_state((1 - pole) * row, pole)
    if is_pair:
        angle = min((1 - pole) * np.exp(rng.uniform(0, 3)), rng.uniform(1, 3))
        child = child.add_state(np.zeros(child.weights.shape[1]), pole)
        rotation = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        new = slice(candidate.state_count, child.state_count)
        child.weights[new, new] = pole * np.array(rotation)
    return child


def remove_state(parent: Parent) -> DynamicCandidate | None:
    """Balanced truncation: drop the least observable direction of the states."""
    candidate, states, first = (
        parent.candidate,
        parent.candidate.state_count,
        parent.candidate.integrators,
    )
    if states == max(first, 1):
        return None
    power, outputs, preactivations = np.split(
        parent.compute_mean_jacobian(), [states, candidate.first_hidden_row]
    )
    preactivations = (
        0.1 * preactivations / (np.linalg.norm(preactivations, axis=1, keepdims=True) + 1e-12)
    )
    power = power / max(1, abs(np.linalg.eigvals(power)).max())
    gramian = outputs.T @ outputs + preactivations.T @ preactivations
    for _ in range(8):  # Each pass doubles the horizon.
        gramian, power = gramian + power.T @ gramian @ power, power @ power
    kept = _extend_basis(first, np.linalg.eigh(gramian[first:, first:])[1][:, 1:])
    return candidate.change_basis(kept.T, kept, np.zeros(states))


def toggle_integrator(parent: Parent, max_time_constants: float = 10) -> DynamicCandidate | None:
    """Free an integrator, or make one of a mode with few time constants in a window."""
    candidate, first = parent.candidate, parent.candidate.integrators
    if first == candidate.state_count or (first and parent.rng.random() < 0.5):
        return candidate.replace(integrators=first - 1)
    poles, modes = np.linalg.eig(
        parent.compute_mean_jacobian()[first : candidate.state_count, first:]
    )
    slowest = np.argmin(abs(poles - 1))
    if (
        abs(poles[slowest] - 1) * max(w.training_end for w in parent.fit.objective.task.windows)
        > max_time_constants
    ):
        return None
    basis = _extend_basis(first, np.linalg.qr(np.real(modes)[:, [slowest]], "complete")[0])
    return candidate.change_basis(basis.T, basis, np.zeros(len(basis))).replace(
        integrators=first + 1
    )


def _extend_basis(count: int, basis: np.ndarray) -> np.ndarray:
    """A basis for all the states, which leaves the integrators as they are."""
    return np.asarray(block_diag(np.eye(count), basis))


def shift_delay(parent: Parent) -> DynamicCandidate | None:
    delays, task = list(parent.candidate.delays), parent.fit.objective.task
    index = parent.choose(range(len(delays)))
    delays[index] += parent.choose((-1, 1)) * parent.choose((1, 1, 1, 2, 3, 6))
    if not 0 <= delays[index] <= compute_max_delay(task):
        return None
    return parent.candidate.replace(delays=tuple(delays))


def change_penalty(parent: Parent) -> DynamicCandidate | None:
    candidate = parent.candidate
    gene = parent.choose(
        ("linear_ridge", "prefilter_pole") + ("neuron_ridge",) * bool(candidate.neurons)
    )
    if gene == "prefilter_pole":
        return candidate.replace(
            prefilter_pole=parent.choose(
                [c for c in parent.settings.prefilter_poles if c != candidate.prefilter_pole]
            )
        )
    ridge = getattr(candidate, gene) * parent.choose((0.03, 0.2, 5, 30))
    return candidate.replace(**{gene: ridge}) if 1e-3 <= ridge <= 1e5 else None


def continue_training(parent: Parent) -> DynamicCandidate | None:
    """No change but more training."""
    return parent.candidate


MUTATIONS: Mapping[str, Callable[[Parent], DynamicCandidate | None]] = MappingProxyType(
    {
        mutate.__name__: mutate
        for mutate in (
            *(add_state, remove_state, shift_delay, change_penalty, toggle_connection),
            *(toggle_integrator, continue_training, add_neuron, add_product, add_backlash),
            *(sharpen_neuron, remove_neuron, change_activation),
        )
    }
)
