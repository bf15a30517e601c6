import types

import numpy as np
import pytest
from scipy.signal import lfilter

from jaxheur.identification import finalists
from jaxheur.identification.assembly import compute_errors
from jaxheur.identification.dominance import DominanceFilter
from jaxheur.identification.evolution import IdentifyPolicy
from jaxheur.identification.records import ScaledRecord
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.windows import Window
from jaxheur.structure.front import ParetoArchive
from jaxheur.structure.population import GenerationState
from jaxheur.structure.workers import WorkMeter


def select_final(runner, evaluator, task, candidate):
    """The last stages, for one finalist that nothing dominates."""
    entry = evaluator.score_candidate(evaluator.train_candidate(candidate, WorkMeter()))
    dominance = DominanceFilter(entry, [], lambda _: 0.0)
    return entry, finalists.select_final(runner, evaluator, task, [entry], dominance)


def test_final_training_uses_validation_data(runner, signals, create_evaluators, create_lag):
    u, noise = signals
    y = lfilter([0, 0.2], [1, -0.8], u) + 0.02 * noise + 0.5 * (np.arange(420) >= 336)
    search, full = create_evaluators(u, y)
    entry, best = select_final(runner, search, full.task, create_lag(0.8, 0.2))
    before, after = (np.nanmean(compute_errors(full.task, e.candidate)) for e in (entry, best))
    assert (before, after) == pytest.approx((-0.1, 0), abs=0.01)
    assert best.ancestor is entry.candidate


@pytest.mark.parametrize(("pole", "expected"), [(1.0, 1), (0.998, 0)])
def test_integrator_replaces_insignificant_leak(
    pole, expected, runner, signals, create_evaluators, create_lag
):
    u, noise = signals
    search, full = create_evaluators(u, lfilter([0, 0.05], [1, -pole], u) + 0.02 * noise)
    entry, best = select_final(runner, search, full.task, create_lag(0.999, 0.05))
    assert (entry.candidate.integrators, best.candidate.integrators) == (0, expected)


def test_long_log_recovers_early_response(runner, signals, create_evaluators, create_lag):
    u, noise = signals
    search, full = create_evaluators(u, lfilter([0, 0.01, 0.2], [1, -0.8], u) + 1e-3 * noise)
    long_task = full.task.replace(windows=full.task.windows * 2)
    runner.budget = 3
    entry, best = select_final(runner, search, long_task, create_lag(0.8, 0.2, delay=1))
    assert best.candidate.delays == (0,)
    assert best.error < 1.2e-3 < entry.error / 3


@pytest.mark.parametrize(("ensemble_gain", "is_distilled"), [(0.22, True), (2.0, False)])
def test_student_follows_ensemble_unless_it_contradicts_data(
    ensemble_gain, is_distilled, runner, signals, create_evaluators, create_lag, monkeypatch
):
    u, noise = signals
    y = lfilter([0, 0.2], [1, -0.8], u) + lfilter([0.03], [1, -0.7], noise)
    search, full = create_evaluators(u, y)
    inputs = u[::-1, None]
    record = ScaledRecord(inputs, lfilter([0, ensemble_gain], [1, -0.8], inputs, axis=0))
    window = Window.create(record, 0, 420, len(full.task.windows[0].outputs), 20)
    task = full.task.replace(windows=(*full.task.windows, window))
    monkeypatch.setattr(finalists, "build_distillation_task", lambda _, members: (task, members))
    runner.budget, runner.settings = 0.5, IdentifySettings(neuron_mutations=(("add_neuron", 0),))
    _, best = select_final(runner, search, full.task, create_lag(0.8, 0.2))
    response = compute_errors(full.task, best.candidate)[0][:420, 0] + y
    gain = np.polyfit(lfilter([0, 1], [1, -0.8], u), response, 1)[0]
    assert gain == pytest.approx(0.21 if is_distilled else 0.2, abs=0.004)


def select_parent_fitnesses(fitnesses, work, is_white=False, generation_count=2, neurons=(1,)):
    """The next parents, after generations that all had these fitnesses."""
    validation = types.SimpleNamespace(is_white=is_white)
    fields = {"validation": validation, "candidate": types.SimpleNamespace(neurons=neurons)}
    population = tuple(types.SimpleNamespace(fitness=fitness, **fields) for fitness in fitnesses)
    evaluator = types.SimpleNamespace(task=types.SimpleNamespace(settings=IdentifySettings()))
    policy = IdentifyPolicy(evaluator=evaluator, seeds=None, earlier_work=0, work=100)
    history = [GenerationState(population, ParetoArchive(), work)] * generation_count
    return [parent.fitness for parent in policy.select_parents(history)]


def test_trailing_lineage_is_replaced_late_in_stage():
    assert select_parent_fitnesses([0, 0.1, 0.2, 0.8], work=10) == [0, 0.1, 0.2, 0.8]
    assert select_parent_fitnesses([0, 0.1, 0.2, 0.8], work=90) == [0, 0, 0.1, 0.2]


def test_evolution_ends_on_budget_or_on_stall_with_white_errors():
    assert not select_parent_fitnesses([0, 0], work=100)
    assert not select_parent_fitnesses([0, 0], work=50, is_white=True, generation_count=9)
    assert select_parent_fitnesses([0, 0], work=50, is_white=False, generation_count=9)
    assert select_parent_fitnesses([0, 0], work=50, is_white=True, generation_count=2)


def test_linear_leader_ends_evolution_sooner():
    stalled = {"is_white": True, "generation_count": 9}
    assert select_parent_fitnesses([0, 0], work=10, **stalled)
    assert not select_parent_fitnesses([0, 0], work=10, neurons=(), **stalled)
    assert select_parent_fitnesses([0, 0], work=1, neurons=(), **stalled)
