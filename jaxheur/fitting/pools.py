"""Random neurons, from which a network selects its next."""

from collections.abc import Sequence

import numpy as np

from jaxheur.fitting.candidate import StaticCandidate
from jaxheur.fitting.kernels import NeuronPool
from jaxheur.fitting.projection import MAX_DEPTH, MAX_LINKS
from jaxheur.fitting.trainer import POOL_SIZE, Trainer

Random = np.random.Generator


def sample_activations(
    rng: Random, trainer: Trainer, parent: StaticCandidate, count: int
) -> np.ndarray:
    """Random activations, of which some follow what has worked so far."""
    activation_indices = rng.integers(len(trainer.names), size=count)
    if not len(parent):
        return activation_indices
    return np.where(
        rng.random(count) < 0.3, rng.choice(parent.activation_indices, count), activation_indices
    )


def sample_biases(rng: Random, weights: np.ndarray, signals: np.ndarray, bias: int) -> np.ndarray:
    """Genes with these weights, and biases that centre each neuron near a row of the signals."""
    rows = signals[rng.integers(len(signals), size=len(weights))]
    biases = rng.normal(-np.sum(weights * rows, axis=1), 0.5)
    return np.arcsinh(np.insert(weights, bias, biases, axis=1))


def normalise_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + 1e-30)


def sample_input_pool(
    rng: Random, trainer: Trainer, parent: StaticCandidate, donors: Sequence[StaticCandidate]
) -> NeuronPool:
    """Neurons that read the inputs and feed the outputs. A few are copied from a donor."""
    weights = _sample_directions(rng, parent) * _sample_magnitudes(rng)
    genes = np.pad(
        sample_biases(rng, weights, trainer.inputs, parent.bias_column), [(0, 0), (0, len(parent))]
    )
    activation_indices = sample_activations(rng, trainer, parent, POOL_SIZE)
    if donors and rng.random() < 0.3:
        donor = donors[int(rng.integers(len(donors)))]
        taken = rng.permutation(np.flatnonzero(donor.levels == 0))[:4]
        activation_indices[: len(taken)] = donor.activation_indices[taken]
        genes[: len(taken), : parent.bias_column + 1] = donor.genes[taken, : parent.bias_column + 1]
    return NeuronPool(activation_indices, genes, np.full(POOL_SIZE, -1))


def assign_readers(rng: Random, pool: NeuronPool, parent: StaticCandidate) -> NeuronPool:
    """The same neurons, each to be read by a present one that has an unused link."""
    readers = np.flatnonzero(np.count_nonzero(parent.links, axis=1) < MAX_LINKS)
    return pool._replace(targets=rng.choice(readers, POOL_SIZE)) if len(readers) else pool


def sample_hidden_pool(rng: Random, trainer: Trainer, parent: StaticCandidate) -> NeuronPool:
    """Neurons that read one or two of the present ones, and perhaps the inputs too."""
    ranks = rng.random((POOL_SIZE, len(parent))) + (parent.levels == MAX_DEPTH - 1)
    read = (ranks < 1) & (
        ranks.argsort().argsort() < rng.integers(1, MAX_LINKS + 1, (POOL_SIZE, 1))
    )
    # Equal weights on equal scales are as good a guess as any, and make products of squares.
    link_weights = read * np.where(rng.random((POOL_SIZE, 1)) < 0.5, 1, rng.normal(size=read.shape))
    direct = _sample_directions(rng, parent) * (rng.random((POOL_SIZE, 1)) < 0.5)
    weights = normalise_rows(np.hstack([direct, link_weights])) * _sample_magnitudes(rng)
    weights[:, parent.bias_column :] /= parent.sample.std(axis=1) + 1e-2
    signals = np.hstack([trainer.inputs[: parent.sample.shape[1]], parent.sample.T])
    genes = sample_biases(rng, weights, signals, parent.bias_column)
    return NeuronPool(
        sample_activations(rng, trainer, parent, POOL_SIZE), genes, np.full(POOL_SIZE, -1)
    )


def _sample_directions(rng: Random, parent: StaticCandidate) -> np.ndarray:
    """Half are random. The others lie along an input, or along a present neuron's weights."""
    present = parent.genes[:, : parent.bias_column]
    known = np.vstack([np.eye(parent.bias_column), np.sinh(present[present.any(axis=1)])])
    directions = known[rng.integers(len(known), size=POOL_SIZE)] * rng.choice(
        [-1, 1], (POOL_SIZE, 1)
    )
    directions[::2] = rng.normal(size=directions[::2].shape)
    if len(parent) > 1 and rng.random() < 0.7:  # Favour the inputs that matter so far.
        directions[::2] *= abs(present).mean(axis=0)
    return normalise_rows(directions)


def _sample_magnitudes(rng: Random) -> np.ndarray:
    # A steep neuron always has a large predicted gain, from a few rows, so most pools have none.
    steepest = 10 ** (0.2 + 1.6 * rng.random() ** 2)
    return np.exp(rng.uniform(np.log(0.3), np.log(steepest), (POOL_SIZE, 1)))
