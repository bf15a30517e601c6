import jax
import numpy as np
import pytest

from jaxheur.fitting.candidate import StaticCandidate
from jaxheur.fitting.settings import FitSettings
from jaxheur.fitting.trainer import Trainer


@pytest.fixture
def create_trainer():
    """Gives a trainer for `function(inputs)`. All have one shape, so they compile once."""
    inputs = np.random.default_rng(0).uniform(-2, 2, (128, 2))
    with jax.enable_x64():
        yield lambda function: Trainer(
            inputs, function(inputs)[:, None], None, ("tanh", "square"), 3, FitSettings()
        )


@pytest.fixture
def create_network():
    """Gives a layer from each neuron's activation index, and its two input weights and bias."""

    def create(activation_indices, weights):
        genes = np.pad(np.arcsinh(weights), [(0, 0), (0, len(weights))])
        return StaticCandidate(np.array(activation_indices), genes, (0.3, 0.03), 1e-9)

    return create
