"""A network in the search: its structure, its weights and the statistics from its training."""

import dataclasses
import functools
import math
from dataclasses import dataclass, field

import numpy as np

from jaxheur.fitting.projection import MAX_DEPTH

_create_empty = functools.partial(np.empty, 0)


@dataclass(frozen=True, eq=False)
class StaticCandidate:
    """Neurons that read the inputs and earlier neurons. The outputs read them all.

    A gene is the asinh of a weight. One that is exactly zero stays so in training. The fields
    after `noise` come from training, and a child carries its parent's until it is trained itself.
    """

    activation_indices: np.ndarray  # each neuron's index among the allowed activations
    genes: np.ndarray  # (neurons, inputs + 1 + neurons): for the inputs, the bias and the neurons
    penalty_strengths: tuple[float, float]  # of the penalties on genes and on output weights
    noise: float  # the mean squared error to expect, which scales the penalties
    weights: np.ndarray = field(default_factory=_create_empty)  # (outputs, neurons + 1), bias last
    saliency: np.ndarray = field(default_factory=_create_empty)  # of each neuron
    evidence: np.ndarray = field(default_factory=_create_empty)  # each gene's square over variance
    sample: np.ndarray = field(default_factory=_create_empty)  # the neurons' values in a few rows
    loss: float = math.inf  # the mean squared error with the penalties
    score: float = math.inf  # an estimate of the FVU on new rows
    design_effect: float = 1.0  # how many of its errors are worth one independent error
    cost: int = 0

    def __len__(self) -> int:
        return len(self.activation_indices)

    def replace(self, **changes: object) -> StaticCandidate:
        return dataclasses.replace(self, **changes)

    @property
    def fitness(self) -> float:
        return self.score

    @property
    def error(self) -> float:
        return self.score

    @property
    def bias_column(self) -> int:
        """The column of the biases, which is also the number of inputs."""
        return self.genes.shape[1] - len(self) - 1

    @property
    def links(self) -> np.ndarray:
        """(reader, source): the genes between neurons."""
        return self.genes[:, self.bias_column + 1 :]

    @property
    def levels(self) -> np.ndarray:
        """How many neurons come before each in its longest chain: `MAX_DEPTH` if too many."""
        reads, levels = self.links != 0, np.zeros(len(self), int)
        for _ in range(MAX_DEPTH):
            levels = np.max(reads * (levels + 1), axis=1, initial=0)
        return levels

    def select_neurons(self, neurons: np.ndarray) -> StaticCandidate:
        """These neurons in this order. The mean input from a dropped neuron joins the bias."""
        columns = np.concatenate([np.arange(self.bias_column + 1), self.bias_column + 1 + neurons])
        is_dropped = np.ones(len(self), bool)
        is_dropped[neurons] = False
        genes, dropped_links = (
            self.genes[np.ix_(neurons, columns)],
            self.links[neurons][:, is_dropped],
        )
        if dropped_links.any():
            mean_input = np.sinh(dropped_links) @ self.sample[is_dropped].mean(axis=1)
            genes[:, self.bias_column] = np.arcsinh(
                np.sinh(genes[:, self.bias_column]) + mean_input
            )
        return self.replace(
            activation_indices=self.activation_indices[neurons],
            genes=genes,
            sample=self.sample[neurons],
        )

    def add_neuron(self, activation_index: int, genes: np.ndarray) -> StaticCandidate:
        """With one more neuron, which nothing reads yet."""
        grown = np.zeros((len(self) + 1, len(genes) + 1))
        grown[:-1, :-1], grown[-1, :-1] = self.genes, genes
        sample = np.vstack([self.sample, np.zeros(self.sample.shape[1])])
        return self.replace(
            activation_indices=np.append(self.activation_indices, activation_index),
            genes=grown,
            sample=sample,
        )

    def sort_neurons(self) -> StaticCandidate:
        """With each neuron after those that it reads."""
        return self.select_neurons(np.argsort(self.levels, kind="stable"))
