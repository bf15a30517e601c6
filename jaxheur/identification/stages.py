"""The whole search, stage by stage."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.dominance import DominanceFilter
from jaxheur.identification.evaluator import FitnessEvaluator, ScoredCandidate
from jaxheur.identification.finalists import retrain_entries, select_final
from jaxheur.identification.initial_population import select_initial_population, train_linear_models
from jaxheur.identification.runner import StageRunner
from jaxheur.identification.windows import Task
from jaxheur.structure.front import ParetoArchive, sort_by_fitness


class SearchResult(NamedTuple):
    """Of these, only `best` has been trained on the validation data."""

    best: ScoredCandidate
    task: Task  # the measured windows that `best` was trained on
    baseline: ScoredCandidate  # the best linear model
    leaders: list[ScoredCandidate]  # after each generation
    front: Sequence[ScoredCandidate]


def compute_budget(task: Task) -> float:
    """The work at an effort of 1."""
    settings, (min_work, max_work) = task.settings, task.settings.work_range
    growth = (task.value_count / settings.small_log_values) ** settings.work_exponent
    return float(np.clip(min_work * growth, min_work, max_work))


def run_search(
    runner: StageRunner,
    evaluator: FitnessEvaluator,
    full_task: Task,
    deadline: float,
    compute_validation_error: Callable[[DynamicCandidate], float],
) -> SearchResult:
    """`evaluator` excludes the validation data. `deadline` ends the evolution stages."""
    settings, linear = runner.settings, train_linear_models(runner, evaluator)
    front = ParetoArchive((), settings.front_gain).add_points(linear).drop_insignificant()
    # With these weights, least squares minimises the mean of the outputs' RMS errors.
    output_weights = linear[0].errors ** -0.5 / np.mean(linear[0].errors ** -0.5)
    task = evaluator.task.replace(output_weights=output_weights)
    evaluator = evaluator.replace(task=task)
    full_task = full_task.replace(output_weights=output_weights)

    is_long = task.value_count >= settings.long_log_values
    lineage_count = settings.long_log_lineages if is_long else settings.short_log_lineages
    population = select_initial_population(linear, lineage_count - 1)
    evolve_population = functools.partial(runner.evolve_population, evaluator, deadline=deadline)
    history = evolve_population(
        [linear[0], *population][: settings.linear_lineages],
        front,
        fraction=settings.linear_fraction,
        generation_count=settings.linear_generations,
        is_linear=True,
    )
    leaders = [generation.population[0] for generation in history]
    baseline = leaders[-1]
    evaluator.probe.calibrate_limit(baseline.candidate)
    if not task.is_linear:
        history = evolve_population(
            [baseline, *population],
            history[-1].front,
            fraction=settings.nonlinear_fraction,
            generation_count=settings.nonlinear_generations,
            is_linear=False,
        )
        leaders += [generation.population[0] for generation in history[1:]]
    population, points = history[-1].population, history[-1].front.points

    if full_task.sample_count < 2 * task.sample_count:
        # Earlier generations make an ensemble more diverse. A long log needs no ensemble.
        generations = history[: len(history) // 4 : -4]
        entries = [entry for generation in generations for entry in generation.population]
    else:
        entries = population[:2]
    dominance = DominanceFilter(baseline, points, compute_validation_error)
    most_accurate = dominance.find_most_accurate()
    fittest = sort_by_fitness(dominance.drop_dominated([*population, *points, most_accurate]))[0]
    entries = [leaders[-1], *entries, baseline, fittest, most_accurate]
    entries = [*{id(entry): entry for entry in entries}.values()]
    if best := select_final(runner, evaluator, full_task, entries, dominance):
        return SearchResult(best, full_task, baseline, leaders, points)

    # The search was stopped, so only the fittest is trained, briefly, on the validation data too.
    unsplit_task = task.replace(windows=tuple(w.reserve_validation(0) for w in task.windows))
    evaluator = evaluator.replace(task=unsplit_task, is_stopped=lambda: False)
    if last := retrain_entries(runner, evaluator, task, [fittest], settings.stopped_work, True):
        return SearchResult(last[0], unsplit_task, baseline, leaders, points)
    return SearchResult(fittest, task, baseline, leaders, points)
