"""The mutations. A child inherits its parent's weights, so it trains in a few steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxheur.fitting import pools
from jaxheur.fitting.candidate import StaticCandidate
from jaxheur.fitting.kernels import SAMPLE_ROWS, NeuronPool
from jaxheur.fitting.projection import MAX_DEPTH, MAX_LINKS
from jaxheur.fitting.trainer import Trainer
from jaxheur.structure.workers import WorkMeter

_NEAR_ZERO = 1e-9  # a gene that has no effect yet, but is trained


@dataclass(frozen=True)
class Mutator:
    """Makes children within the limits on size and cost, and counts the work of doing so."""

    trainer: Trainer
    rng: np.random.Generator
    meter: WorkMeter
    donors: Sequence[StaticCandidate] = ()  # other good networks, whose neurons a child may borrow
    max_cost: float = np.inf

    def create_random_network(self, activation_index: int, neurons: int) -> StaticCandidate:
        """A random layer with one activation."""
        rows = self.trainer.inputs
        weights = pools.normalise_rows(self.rng.normal(size=(neurons, rows.shape[1])))
        weights *= self.rng.uniform(0.5, 1.5, (neurons, 1))
        genes = np.pad(
            pools.sample_biases(self.rng, weights, rows, rows.shape[1]), [(0, 0), (0, neurons)]
        )
        sample = np.zeros((neurons, min(len(rows), SAMPLE_ROWS)))
        network = StaticCandidate(
            np.full(neurons, activation_index),
            genes,
            self.trainer.settings.initial_penalties,
            1e-2,
            sample=sample,
        )
        return self.limit_cost(network)

    def create_child(self, name: str, parent: StaticCandidate) -> StaticCandidate | None:
        """A child by the method `name`. Such a method returns the parent if it does not apply."""
        child = getattr(self, name)(parent)
        if child is parent or child.levels.max(initial=0) >= MAX_DEPTH:
            return None
        return self.limit_cost(child.sort_neurons())

    def add_neuron(self, parent: StaticCandidate) -> StaticCandidate:
        """Of many random neurons, add the one with the largest predicted gain."""
        if len(parent) == self.trainer.neurons:
            return parent
        pool = self._sample_pool(parent)
        # Damping decides how far the present neurons are assumed to adapt to the new one.
        predicted_gains = self.trainer.predict_gains(parent, pool, 10 ** self.rng.uniform(-8, -2))
        self.meter.work += self.trainer.estimate_analysis_work(len(parent) + 1)
        activation_index, genes, target = (part[np.argmax(predicted_gains)] for part in pool)
        if self.rng.random() < 0.7:  # Let it turn towards any input that the network reads.
            inputs = genes[: parent.bias_column]
            inputs[(inputs == 0) & parent.genes[:, : parent.bias_column].any(axis=0)] = _NEAR_ZERO
        child = parent.add_neuron(activation_index, genes)
        if target >= 0:
            child.links[target, -1] = _NEAR_ZERO
        return child

    def remove_neurons(self, parent: StaticCandidate, count: int = 1) -> StaticCandidate:
        """Drop neurons, more often those that matter least."""
        ranks = np.argsort(np.argsort(parent.saliency))
        return parent.select_neurons(
            np.sort(np.argsort(self.rng.random(len(parent)) * (ranks + 2))[count:])
        )

    def replace_neuron(self, parent: StaticCandidate) -> StaticCandidate:
        return self.add_neuron(self.remove_neurons(parent))

    def replace_two_neurons(self, parent: StaticCandidate) -> StaticCandidate:
        child = self.add_neuron(self.remove_neurons(parent, 2))
        is_valid = len(child) < len(parent) and child.levels.max() < MAX_DEPTH
        return self.add_neuron(child.sort_neurons()) if is_valid else child

    def change_activation(self, parent: StaticCandidate) -> StaticCandidate:
        """Give one neuron another activation."""
        return self._replace_activations(
            parent, np.arange(len(parent)) == self.rng.integers(len(parent))
        )

    def change_activation_group(self, parent: StaticCandidate) -> StaticCandidate:
        """Give another activation to all neurons of one kind."""
        return self._replace_activations(
            parent, parent.activation_indices == self.rng.choice(parent.activation_indices)
        )

    def add_links(self, parent: StaticCandidate) -> StaticCandidate:
        """Let one neuron be read by one or several of the others."""
        source = self.rng.integers(len(parent))
        can_read = (np.count_nonzero(parent.links, axis=1) < MAX_LINKS) & (
            parent.links[:, source] == 0
        )
        can_read &= (np.arange(len(parent)) != source) & (parent.links[source] == 0)
        readers = self.rng.permutation(np.flatnonzero(can_read))[: self.rng.choice([1, 2, 3, 99])]
        child = parent.replace(genes=parent.genes.copy())
        child.links[readers, source] = _NEAR_ZERO
        return child if len(readers) else parent

    def prune_weights(self, parent: StaticCandidate) -> StaticCandidate:
        """Set weights to zero for which there is little evidence: here and there, or an input's."""
        noisy_evidence = parent.evidence / self.rng.uniform(0.1, 1, parent.genes.shape)
        sizes = abs(parent.genes)
        sizes[:, parent.bias_column] = 0
        if parent.bias_column > 2 and self.rng.random() < 0.25:
            means = np.where(sizes.any(axis=0), noisy_evidence.mean(axis=0), np.inf)
            is_weak = (sizes > 0) & (
                np.arange(sizes.shape[1]) == np.argmin(means[: parent.bias_column])
            )
        else:
            is_removable = (sizes > 0) & (sizes < sizes.max(axis=1, keepdims=True))
            min_evidence = np.min(noisy_evidence, where=is_removable, initial=np.inf)
            is_weak = is_removable & (
                noisy_evidence <= max(10 ** self.rng.uniform(-0.5, 1), min_evidence)
            )
        return parent.replace(genes=np.where(is_weak, 0, parent.genes)) if is_weak.any() else parent

    def restore_weights(self, parent: StaticCandidate) -> StaticCandidate:
        """Let some input weights that are zero be trained again."""
        is_freed = (parent.genes == 0) & (
            self.rng.random(parent.genes.shape) < self.rng.uniform(0, 1.5)
        )
        is_freed[:, parent.bias_column :] = False
        genes = np.where(is_freed, _NEAR_ZERO, parent.genes)
        return parent.replace(genes=genes) if is_freed.any() else parent

    def change_penalties(self, parent: StaticCandidate) -> StaticCandidate:

        penalty_strengths = parent.penalty_strengths * 10 ** self.rng.normal(0, 0.6, 2)
        return parent.replace(
            penalty_strengths=tuple(
                np.clip(penalty_strengths, *self.trainer.settings.penalty_range)
            )
        )

    def perturb_weights(self, parent: StaticCandidate) -> StaticCandidate:
        perturbed = self.rng.normal(parent.genes, 10 ** self.rng.uniform(-1.5, -0.3))
        return parent.replace(genes=np.where(parent.genes == 0, 0, perturbed))

    def _replace_activations(self, parent: StaticCandidate, chosen: np.ndarray) -> StaticCandidate:
        activation = pools.sample_activations(self.rng, self.trainer, parent, 1)
        indices = np.where(chosen, activation, parent.activation_indices)
        is_unchanged = np.array_equal(indices, parent.activation_indices)
        return parent if is_unchanged else parent.replace(activation_indices=indices)

    def _sample_pool(self, parent: StaticCandidate) -> NeuronPool:
        draw = self.rng.random() if len(parent) else 1
        if draw < 0.3:
            return pools.sample_hidden_pool(self.rng, self.trainer, parent)
        pool = pools.sample_input_pool(self.rng, self.trainer, parent, self.donors)
        return pools.assign_readers(self.rng, pool, parent) if draw < 0.6 else pool

    def limit_cost(self, child: StaticCandidate) -> StaticCandidate:
        while len(child) and self.trainer.compute_cost(child) > self.max_cost:
            child = child.select_neurons(
                np.delete(np.arange(len(child)), self.rng.integers(len(child)))
            )
        return child
