import dataclasses

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.models.columns import Column
from jaxheur.models.scores import Score
from jaxheur.models.static_model import Layer


def build_columns(names):
    return tuple(Column(name, 0.0, 1.0, -2.0, 2.0) for name in names)


def add_search_results(model):
    """The model as a search would leave it: a validation RMSE of 0.02, and a linear one of 0.3."""
    scores = {
        label: (Score(rmse, 3 * rmse, rmse**2, 100),) * len(model.outputs)
        for label, rmse in [("validation", 0.02), ("baseline", 0.3)]
    }
    model = dataclasses.replace(model, scores=scores)
    return dataclasses.replace(model, front=(model,), history=(0.1, 0.01, 0.0004))


@pytest.fixture(scope="session")
def dynamic():
    """Each output follows x, where x(k + 1) = 0.9 x(k) + 0.1 abs(u(k)), every 0.5 s."""

    def build(u="u", outputs=("y",)):
        model = jh.DynamicModel(
            inputs=build_columns([u]),
            outputs=build_columns(outputs),
            activations=("abs",),
            hidden=np.array([[0.0, 1.0, 0.0]]),
            state=np.array([[0.9, 0.0, 0.0, 0.1]]),
            output=np.tile([1.0, 0.0, 0.0, 0.0], (len(outputs), 1)),
            delays=(0,),
            start_state=np.zeros(1),
            start_input=np.zeros(1),
            sample_period=0.5,
        )
        return add_search_results(model)

    return build


@pytest.fixture(scope="session")
def static():
    """The output is the square of the sum of the inputs."""

    def build(inputs=("a", "b"), y="y"):
        hidden = Layer(np.ones((1, len(inputs))), np.zeros(1), ("square",))
        layers = hidden, Layer(np.ones((1, 1)), np.zeros(1), ("linear",))
        return add_search_results(
            jh.StaticModel(inputs=build_columns(inputs), outputs=build_columns([y]), layers=layers)
        )

    return build


@pytest.fixture(scope="session")
def noisy_run():
    """A run on the model's own outputs, with noise and whatever `extra` makes of the inputs."""

    def build(model, rows=400, noise=0.02, extra=lambda u: 0, seed=0, **options):
        random = np.random.default_rng(seed)
        hold = 8 if model.kind == "dynamic" else 1
        u = np.repeat(random.uniform(-2, 2, (rows // hold, len(model.inputs))), hold, axis=0)
        y = model.predict(u) + random.normal(0, noise, (rows, len(model.outputs))) + extra(u)
        return jh.report.run(model, u, y, **options)

    return build
