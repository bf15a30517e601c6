"""Small tasks of one shape, so that the direct tests share their compiled programs."""

import math

import numpy as np
import pytest

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.evaluator import FitnessEvaluator
from jaxheur.identification.probe import Probe
from jaxheur.identification.records import ScaledRecord
from jaxheur.identification.runner import StageRunner
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.windows import create_tasks
from jaxheur.structure.workers import Workers


@pytest.fixture
def runner():
    """It also puts JAX in float64."""
    with Workers(progress=False) as workers:
        yield StageRunner(workers, np.random.SeedSequence(0), 0.3, IdentifySettings())


@pytest.fixture
def signals():
    """An input of steps, and white noise, each of 420 samples."""
    rng = np.random.default_rng(0)
    return np.repeat(rng.normal(size=84), 5), rng.normal(size=420)


@pytest.fixture
def create_evaluators(runner):
    """Gives two evaluators for a record: with validation data reserved, and without."""

    def create(u, y, **settings):
        record, activations = ScaledRecord(u[:, None], y[:, None]), ("saturation", "square")
        tasks = create_tasks([record], activations, 0, IdentifySettings(**settings))
        probe = Probe(tasks[0], np.random.default_rng(0))
        return [
            FitnessEvaluator(task, probe, lambda c: int(c.free.sum()), math.inf, lambda: False)
            for task in tasks
        ]

    return create


@pytest.fixture
def create_lag():
    """Gives the candidate x' = pole * x + gain * u, y = x."""

    def create(pole, gain, delay=0):
        weights = np.array([[pole, gain, 0.0], [1, 0, 0]])
        return DynamicCandidate(weights, np.zeros((1, 1)), (delay,), has_feedthrough=False)

    return create
