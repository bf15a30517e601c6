"""A trained network that is about to be mutated, and random inputs for its new neurons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxheur.identification.candidate import DynamicCandidate, Neuron
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.training import TrainingState


class Parent(NamedTuple):
    fit: TrainingState
    signals: np.ndarray  # [x, u, 1, h] at each sample
    rng: np.random.Generator

    @staticmethod
    def create(fit: TrainingState, rng: np.random.Generator) -> Parent:
        return Parent(fit, fit.objective.compute_signals(fit.run), rng)

    @property
    def candidate(self) -> DynamicCandidate:
        return self.fit.candidate

    @property
    def settings(self) -> IdentifySettings:
        return self.fit.objective.task.settings

    def choose[T](self, options: Sequence[T] | np.ndarray) -> T:
        return options[int(self.rng.integers(len(options)))]

    def compute_mean_jacobian(self) -> np.ndarray:
        """How `[x', y, preactivations]` vary with the states on average, at fixed inputs."""
        linear = self.signals[:, : self.candidate.bias_column + 1]
        gram = linear.T @ linear + 1e-6 * np.eye(linear.shape[1])
        coefficients = np.linalg.solve(gram, linear.T @ self.signals)[: self.candidate.state_count]
        return self.candidate.weights @ coefficients.T

    def regress_on_states(self, target: np.ndarray) -> np.ndarray:
        """The weights on `[x, u, 1]` that best predict `target` from the whitened states."""
        states = self.candidate.state_count
        direction = np.zeros(self.candidate.bias_column + 1)
        direction[:states] = self.signals[:, :states].T @ (target - target.mean())
        return direction

    def sample_direction(self) -> np.ndarray:
        """Weights on `[x, u, 1]` for a likely argument of a nonlinearity, with unit variance."""
        candidate, rng = self.candidate, self.rng
        states, bias = candidate.state_count, candidate.bias_column
        output = self.signals @ candidate.weights[rng.integers(states, candidate.first_hidden_row)]
        one_input = np.eye(bias + 1)[rng.integers(states, bias)]
        mixed = np.r_[rng.normal(size=states), np.zeros(bias + 1 - states)]
        kind = self.choose(
            ("input", "output", "derivative", "state", "state", "all", "copy", "copy")
        )
        if kind == "copy" and candidate.neurons:
            direction = self.choose(
                list(candidate.weights[candidate.first_hidden_row :, : bias + 1])
            ).copy()
        elif kind == "input":
            direction = one_input
        elif kind in ("output", "derivative"):
            direction = self.regress_on_states(output if kind == "output" else np.gradient(output))
        else:
            direction = mixed if kind == "state" else mixed + rng.normal() * states**0.5 * one_input
        direction[: candidate.integrators] = 0
        values = self.signals[:, : bias + 1] @ direction
        direction[bias] -= values.mean()
        return direction / (values.std() + 1e-12)

    def sample_neuron(self, direction: np.ndarray, template: Neuron) -> tuple[Neuron, np.ndarray]:
        """A neuron with a random activation, whose knee lies within the signal's range."""
        rng, states = self.rng, self.candidate.state_count
        activation = self.choose(self.fit.objective.task.activation_set)
        values = self.signals[:, : len(direction)] @ direction
        knee = self.choose(
            (values.mean(), self.choose(values), rng.uniform(*np.sort(values)[[0, -1]]))
        )
        gain = {"square": 0.5, "cube": 0.4, "abs": 1, "relu": 1}.get(activation)
        gain = gain or np.exp(rng.uniform(np.log(0.6), np.log(self.choose((4, 4, 20)))))
        input_weights = np.r_[direction[:-1], direction[-1] - knee] * gain * self.choose((-1, 1))
        inputs = tuple(map(int, np.flatnonzero(input_weights[states:-1])))
        genes = {"reads_state": bool(input_weights[:states].any()), "reads_inputs": inputs}
        return template._replace(activation=activation, **genes), input_weights

    def sample_wiring(self) -> Neuron:
        drives = self.choose(((True, False), (True, False), (False, True), (True, True)))
        return Neuron("", True, (), *drives)
