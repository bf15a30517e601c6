"""A candidate as the dense layers that a model holds."""

import numpy as np

from jaxheur.fitting.candidate import StaticCandidate
from jaxheur.models.static_model import Layer
from jaxheur.nets.activation_dispatch import Names


def build_linear_layers(matrix: np.ndarray) -> list[Layer]:
    """A model with no hidden layer, from weights of shape (outputs, inputs + 1)."""
    return [Layer(matrix[:, :-1], matrix[:, -1], ("linear",) * len(matrix))]


def build_layers(candidate: StaticCandidate, names: Names) -> list[Layer]:
    """One layer for each level of neurons. Identity neurons carry signals to later layers."""
    inputs, levels, weights = candidate.bias_column, candidate.levels, np.sinh(candidate.genes)
    activations = [names[activation_index] for activation_index in candidate.activation_indices]
    if set(activations) <= {"linear"}:
        sums = np.linalg.solve(
            np.eye(len(weights)) - weights[:, inputs + 1 :], weights[:, : inputs + 1]
        )
        return build_linear_layers(candidate.weights @ np.vstack([sums, np.eye(inputs + 1)[-1]]))
    # Signals are numbered inputs first, then neurons.
    biases, weights = weights[:, inputs], np.delete(weights, inputs, axis=1)
    layers, present = [], np.arange(inputs)
    for level in range(levels.max() + 1):
        neurons = np.flatnonzero(levels == level)
        carried = (present >= inputs) | weights[levels > level][:, present].any(axis=0)
        layers.append(
            Layer(
                np.vstack([weights[np.ix_(neurons, present)], np.eye(len(present))[carried]]),
                np.pad(biases[neurons], (0, int(carried.sum()))),
                tuple(activations[neuron] for neuron in neurons) + ("linear",) * carried.sum(),
            )
        )
        present = np.concatenate([inputs + neurons, present[carried]])
    return layers + build_linear_layers(candidate.weights[:, [*present - inputs, -1]])
