"""The mutations that add, remove or reshape a neuron."""

import numpy as np

from jaxheur.identification.candidate import MAX_NEURONS, MAX_STATES, DynamicCandidate, Neuron
from jaxheur.identification.kernels import NEURON_SIZES
from jaxheur.identification.objective import Objective
from jaxheur.identification.parent import Parent
from jaxheur.identification.training import create_solver


def _select_trial_neuron(parent: Parent, trials: list[tuple[Neuron, np.ndarray]]) -> int:
    """The trial neuron with the largest predicted gain, once the other weights have adapted."""
    fit, candidate, extended = parent.fit, parent.candidate, parent.candidate
    for trial in trials:
        extended = extended.add_neuron(*trial)
    free = extended.free.copy()
    free[len(candidate.weights) :] = False
    objective = Objective(fit.objective.task, extended, fit.objective.meter, free)
    jacobians = objective.compute_jacobians(objective.simulate_windows(objective.vector), fit.gains)
    hessian = objective.compute_hessian(jacobians)
    gradient = objective.compute_gradient(jacobians, fit.residuals)

    trial_indices = np.r_[
        objective.columns - candidate.weights.shape[1], np.full(extended.starts.size, -1)
    ]
    is_old, is_new = trial_indices < 0, trial_indices >= 0
    variance = fit.noise**2
    # Damping keeps the other weights near enough for the linearisation to hold.
    damping = fit.precision + 0.01 * variance * fit.objective.task.sample_count / fit.size**2
    solve = create_solver(hessian[np.ix_(is_old, is_old)], damping, objective.meter)
    coefficients = solve(hessian[np.ix_(is_old, is_new)])
    schur_complement = (
        hessian[np.ix_(is_new, is_new)] - hessian[np.ix_(is_new, is_old)] @ coefficients
    )
    gradient = gradient[is_new] - coefficients.T @ gradient[is_old]
    predicted_gains = []
    for index in range(len(trials)):
        is_own = trial_indices[is_new] == index
        ridge = 1e-6 * hessian.diagonal()[is_new][is_own] + variance
        solve = create_solver(schur_complement[np.ix_(is_own, is_own)], ridge, objective.meter)
        predicted_gains.append(
            gradient[is_own] @ solve(gradient[is_own]) - 4 * variance * is_own.sum()
        )
    return int(np.argmax(np.nan_to_num(predicted_gains, nan=-np.inf)))


def add_neuron(parent: Parent) -> DynamicCandidate | None:
    capacity = NEURON_SIZES[-1] - len(parent.candidate.neurons)
    if len(parent.candidate.neurons) >= MAX_NEURONS:
        return None
    count = min(parent.settings.trial_neurons, capacity)
    trials = [
        parent.sample_neuron(parent.sample_direction(), parent.sample_wiring())
        for _ in range(count)
    ]
    return parent.candidate.add_neuron(*trials[_select_trial_neuron(parent, trials)])


def add_product(parent: Parent) -> DynamicCandidate | None:
    """Two squares, whose difference is the product of two signals."""
    candidate = parent.candidate
    if (
        "square" not in parent.fit.objective.task.activation_set
        or len(candidate.neurons) + 2 > MAX_NEURONS
    ):
        return None
    first, second = parent.sample_direction(), parent.sample_direction()
    inputs = np.flatnonzero((abs(first) + abs(second))[candidate.state_count : -1])
    neuron = Neuron("square", True, tuple(map(int, inputs)), True, False)
    return candidate.add_neuron(neuron, (first + second) / 2).add_neuron(
        neuron, (first - second) / 2
    )


def add_backlash(parent: Parent) -> DynamicCandidate | None:
    """Backlash: a state that follows a signal only once that has crossed a dead band."""
    candidate = parent.candidate
    is_full = candidate.state_count >= MAX_STATES or len(candidate.neurons) >= MAX_NEURONS
    if is_full or "saturation" not in parent.fit.objective.task.activation_set:
        return None
    signal = parent.sample_direction()
    if parent.rng.random() < 0.5:
        signal = np.eye(len(signal))[
            parent.rng.integers(candidate.state_count, candidate.bias_column)
        ]
    width = parent.choose((0.1, 0.25, 0.5))
    inputs = tuple(map(int, np.flatnonzero(signal[candidate.state_count : -1])))
    child = candidate.add_state(np.r_[signal, np.zeros(len(candidate.neurons))], pole=0.0)
    input_weights = np.insert(signal, candidate.state_count, -1) / width
    child = child.add_neuron(Neuron("saturation", True, inputs, True, not inputs), input_weights)
    child.weights[candidate.state_count, -1] = -width
    return child


def remove_neuron(parent: Parent) -> DynamicCandidate | None:
    count = len(parent.candidate.neurons)
    if not count:
        return None
    return parent.candidate.remove_neuron(parent.choose(range(count)), parent.signals)


def change_activation(parent: Parent) -> DynamicCandidate | None:
    candidate, task = parent.candidate, parent.fit.objective.task
    if not candidate.neurons:
        return None
    index = parent.choose(range(len(candidate.neurons)))
    input_weights = candidate.weights[
        candidate.first_hidden_row + index, : candidate.bias_column + 1
    ]
    direction = input_weights / (
        np.std(parent.signals[:, : len(input_weights)] @ input_weights) + 1e-12
    )
    extended = candidate
    for _ in range(min(8, NEURON_SIZES[-1] - len(candidate.neurons))):
        neuron, new_weights = parent.sample_neuron(direction, candidate.neurons[index])
        if parent.rng.random() < 0.5:  # Keep the knee where it is.
            new_weights = input_weights * np.exp(0.5 * parent.rng.normal())
        if neuron.activation != candidate.neurons[index].activation:
            extended = extended.add_neuron(neuron, new_weights)
    if extended is candidate:
        return None
    objective = Objective(task, extended, parent.fit.objective.meter)
    signals = objective.compute_signals(objective.simulate_windows(objective.vector))
    # Take the replacement whose nonlinear part is most correlated with the old neuron's.
    linear, values = np.hsplit(signals, [candidate.bias_column + 1])
    gram = linear.T @ linear
    values = values - linear @ np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), linear.T @ values)
    correlations = abs(values[:, index] @ values) / (np.linalg.norm(values, axis=0) + 1e-6)
    best = len(candidate.neurons) + int(np.argmax(correlations[len(candidate.neurons) :]))
    child = candidate.add_neuron(
        extended.neurons[best],
        extended.weights[extended.first_hidden_row + best, : len(input_weights)],
    )
    kept = np.r_[: candidate.weights.shape[1], candidate.bias_column + 1 + best]
    return child.remove_neuron(index, signals[:, kept])


def sharpen_neuron(parent: Parent) -> DynamicCandidate | None:
    """Steepen one sigmoidal neuron, which training does only slowly. Dry friction needs that."""
    candidate = parent.candidate
    if not candidate.neurons:
        return None
    index = parent.choose(range(len(candidate.neurons)))
    if candidate.neurons[index].activation not in ("logistic", "tanh", "saturation"):
        return None
    weights, factor = candidate.weights.copy(), parent.choose((2, 4))
    weights[candidate.first_hidden_row + index] *= factor
    return candidate.replace(weights=weights, neuron_ridge=candidate.neuron_ridge / factor**2)
