import numpy as np
import pytest

from jaxheur.fitting.mutations import Mutator
from jaxheur.fitting.settings import FitSettings
from jaxheur.structure.workers import WorkMeter

NOISE = np.random.default_rng(1).normal(size=128)


@pytest.fixture
def trainer(create_trainer):
    return create_trainer(lambda x: 3 * np.tanh(2 * x[:, 0]) + x[:, 1] ** 2 + 0.01 * NOISE)


def create_children(trainer, network, name, count, max_cost=np.inf):
    parent = trainer.train_candidate(network)[0]
    mutator = Mutator(trainer, np.random.default_rng(0), WorkMeter(), max_cost=max_cost)
    children = [mutator.create_child(name, parent) for _ in range(count)]
    return parent, [child for child in children if child is not None]


@pytest.mark.parametrize("name", dict(FitSettings().accuracy_mutations))
def test_mutation_gives_valid_child_and_keeps_parent(name, trainer, create_network):
    network = create_network([0, 1], [[2, 0.1, 0.1], [0, 1, 0.1]])
    parent, children = create_children(trainer, network, name, 8)
    np.testing.assert_array_equal(parent.genes, trainer.train_candidate(network)[0].genes)
    assert children
    for child in children:
        assert len(child) == {"add_neuron": 3, "remove_neurons": 1}.get(name, 2)
        assert not np.triu(child.links).any()  # Each neuron reads only earlier ones.
        fields = "genes", "activation_indices", "penalty_strengths"
        assert not all(np.array_equal(getattr(child, f), getattr(parent, f)) for f in fields)


def test_add_neuron_selects_missing_term(trainer, create_network):
    _, children = create_children(trainer, create_network([0], [[2, 0.1, 0.1]]), "add_neuron", 12)
    assert np.mean([child.activation_indices.sum() for child in children]) > 0.7  # of squares


def test_removals_prefer_what_matters_least(trainer, create_network):
    network = create_network([0, 1], [[2, 0.1, 0.1], [0, 1, 0.1]])
    parent, children = create_children(trainer, network, "remove_neurons", 200)
    assert np.mean([child.activation_indices[0] == 0 for child in children]) > 0.58
    for child in create_children(trainer, network, "prune_weights", 5)[1]:
        assert np.argwhere(child.genes != parent.genes).tolist() == [[0, 1]]


def test_child_respects_max_cost(trainer, create_network):
    network = create_network([0, 1], [[2, 0.1, 0.1], [0.1, 1, 0.1]])
    max_cost = trainer.compute_cost(network)
    _, children = create_children(trainer, network, "add_neuron", 5, max_cost)
    assert max(map(trainer.compute_cost, children)) <= max_cost
