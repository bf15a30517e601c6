"""One network of the search, at its exact size, and changes of shape that preserve its output."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MAX_STATES = 12
MAX_NEURONS = 12


class Neuron(NamedTuple):
    """A neuron's genes: its activation, what it reads and what it drives."""

    activation: str
    reads_state: bool
    reads_inputs: tuple[int, ...]
    drives_state: bool
    drives_output: bool


@dataclass(frozen=True, eq=False)
class DynamicCandidate:
    """The rows of `weights` give [x', y, preactivations]; its columns take [x, u, 1, h]."""

    weights: np.ndarray
    starts: np.ndarray  # (windows, states): the first state of each window of the data
    delays: tuple[int, ...]
    neurons: tuple[Neuron, ...] = ()
    integrators: int = 0  # The first states have a pole at exactly 1, and drive no other state.
    has_feedthrough: bool = True  # whether the inputs reach the outputs within the same sample
    prefilter_pole: float = 0.0  # Training minimises e(k) - this * e(k-1), which discounts drift.
    linear_ridge: float = 1.0  # the precision of the prior on the weights
    neuron_ridge: float = 1.0

    @property
    def state_count(self) -> int:
        return self.starts.shape[1]

    @property
    def bias_column(self) -> int:
        """The column of the constant. The neurons' columns follow it."""
        return self.state_count + len(self.delays)

    @property
    def first_hidden_row(self) -> int:
        """The row of the first neuron."""
        return len(self.weights) - len(self.neurons)

    @property
    def activations(self) -> tuple[str, ...]:
        return tuple(neuron.activation for neuron in self.neurons)

    @functools.cached_property
    def free(self) -> np.ndarray:
        """Which weights are trained. The rest are zero, but for the integrators' poles."""
        states, bias, hidden = self.state_count, self.bias_column, self.first_hidden_row
        free = np.zeros(self.weights.shape, bool)
        free[:hidden, :bias] = free[:, bias] = True
        free[:states, : self.integrators] = False
        free[states:hidden, states:bias] = self.has_feedthrough
        for index, neuron in enumerate(self.neurons):
            free[hidden + index, self.integrators * neuron.drives_state : states] = (
                neuron.reads_state
            )
            free[hidden + index, [states + i for i in neuron.reads_inputs]] = True
            free[:states, bias + 1 + index] = neuron.drives_state
            free[states:hidden, bias + 1 + index] = neuron.drives_output
        return free

    @property
    def degrees_of_freedom(self) -> int:
        """The free weights, less those that a change of the states' basis makes redundant."""
        return int(self.free.sum()) - self.state_count * (self.state_count + 1 - self.integrators)

    def replace(self, **changes: object) -> DynamicCandidate:
        return dataclasses.replace(self, **changes)

    def apply_mask(self) -> DynamicCandidate:
        weights = np.where(self.free, self.weights, 0)
        np.fill_diagonal(weights[: self.integrators], 1)
        return self.replace(weights=weights)

    def change_basis(
        self, forward: np.ndarray, inverse: np.ndarray, centre: np.ndarray
    ) -> DynamicCandidate:
        """The same network on the states `forward @ (x - centre)`. `inverse` undoes `forward`."""
        states, weights = self.state_count, self.weights.copy()
        weights[:, self.bias_column] += weights[:, :states] @ centre
        weights[:states, self.bias_column] -= centre
        weights = np.hstack([weights[:, :states] @ inverse, weights[:, states:]])
        weights = np.vstack([forward @ weights[:states], weights[states:]])
        return self.replace(weights=weights, starts=(self.starts - centre) @ forward.T)

    def whiten_states(
        self, states: np.ndarray, changes: np.ndarray
    ) -> tuple[DynamicCandidate, np.ndarray]:
        """The network on states that are uncorrelated, as are their changes, with unit variance.

        One prior then suits the weights of any plant, and float32 loses no digits to states
        that cancel. Also returns how much each new state changes in a sample.
        """
        centre = states.mean(axis=0)
        covariance = (states - centre).T @ (states - centre) / len(states)
        change_covariance = changes.T @ changes / len(changes)
        # The other states must not take up any part of an integrator.
        first, rest = np.split(np.eye(self.state_count), [self.integrators])
        rest = _whiten(rest, covariance, change_covariance)
        first = _whiten(first - first @ covariance @ rest.T @ rest, covariance, change_covariance)
        forward = np.vstack([first, rest])
        rates = np.sqrt(np.clip(np.diag(forward @ change_covariance @ forward.T), 1e-8, 4))
        return self.change_basis(forward, np.linalg.inv(forward), centre).apply_mask(), rates

    def add_state(self, row: np.ndarray, pole: float, start: float = 0.0) -> DynamicCandidate:
        """One more state, `x' = pole * x + row @ signals`, which nothing reads yet."""
        index = self.state_count
        weights = np.insert(np.insert(self.weights, index, row, axis=0), index, 0, axis=1)
        weights[index, index] = pole
        return self.replace(weights=weights, starts=np.insert(self.starts, index, start, axis=1))

    def reduce_delay(self, index: int) -> DynamicCandidate:
        """One sample of an input's dead time becomes a state, so the input is available earlier."""
        new, column = self.state_count, self.state_count + 1 + index
        child = self.add_state(np.zeros(self.weights.shape[1]), pole=0.0)
        child.weights[:, [new, column]] = child.weights[:, [column, new]]
        child.weights[new, column] = 1
        neurons = tuple(
            neuron._replace(reads_state=neuron.reads_state or index in neuron.reads_inputs)
            for neuron in self.neurons
        )
        delays = tuple(delay - (k == index) for k, delay in enumerate(self.delays))
        return child.replace(neurons=neurons, delays=delays)

    def add_neuron(self, neuron: Neuron, input_weights: np.ndarray) -> DynamicCandidate:
        """One more neuron, on `input_weights @ [x, u, 1]`, which nothing reads yet."""
        weights = np.zeros((self.weights.shape[0] + 1, self.weights.shape[1] + 1))
        weights[:-1, :-1], weights[-1, : len(input_weights)] = self.weights, input_weights
        return self.replace(weights=weights, neurons=(*self.neurons, neuron))

    def remove_neuron(self, index: int, signals: np.ndarray) -> DynamicCandidate:
        """One neuron fewer. Its outgoing weights move to the signals that best predict it."""
        column, weights = self.bias_column + 1 + index, self.weights.copy()
        products = signals.T @ signals / len(signals)
        for row in np.flatnonzero(weights[:, column]):
            regressors = self.free[row] & (np.arange(len(products)) != column)
            gram = products[np.ix_(regressors, regressors)]
            gram = gram + 1e-6 * np.diag(np.diag(gram) + 1)
            coefficients = np.linalg.solve(gram, products[regressors, column])
            weights[row, regressors] += weights[row, column] * coefficients
        weights = np.delete(
            np.delete(weights, column, axis=1), self.first_hidden_row + index, axis=0
        )
        neurons = self.neurons[:index] + self.neurons[index + 1 :]
        return self.replace(weights=weights, neurons=neurons)


def _whiten(rows: np.ndarray, covariance: np.ndarray, change_covariance: np.ndarray) -> np.ndarray:
    """Combinations of `rows` that whiten `covariance` and diagonalise `change_covariance`."""
    variances, axes = np.linalg.eigh(rows @ covariance @ rows.T)
    floor = 1e-10 * variances.max(initial=1e-10)
    rows = (axes / np.sqrt(np.maximum(variances, floor))).T @ rows
    return np.linalg.eigh(rows @ change_covariance @ rows.T)[1].T @ rows
