"""The last stages: training the finalists on all the data, and selecting or distilling a model."""

from collections.abc import Sequence

import numpy as np

from jaxheur.identification.assembly import compute_errors
from jaxheur.identification.candidate import MAX_STATES, DynamicCandidate
from jaxheur.identification.dominance import DominanceFilter
from jaxheur.identification.ensemble import build_distillation_task
from jaxheur.identification.evaluator import FitnessEvaluator, ScoredCandidate
from jaxheur.identification.mutations import toggle_integrator
from jaxheur.identification.objective import Objective
from jaxheur.identification.parent import Parent
from jaxheur.identification.runner import StageRunner
from jaxheur.identification.training import TrainingState, train_weights
from jaxheur.identification.windows import Task
from jaxheur.structure.front import ParetoArchive, sort_by_fitness
from jaxheur.structure.workers import WorkMeter


def select_final(
    runner: StageRunner,
    evaluator: FitnessEvaluator,
    task: Task,
    entries: Sequence[ScoredCandidate],
    dominance: DominanceFilter,
) -> ScoredCandidate | None:
    """The best after training on `task`, all the data. None if the search is stopped before that.

    A dominated finalist may join the ensemble, but neither it nor its descendant is returned.
    """
    search_task, evaluator = evaluator.task, evaluator.replace(task=task)
    work = runner.settings.retraining_fraction * runner.budget
    finalists = retrain_entries(runner, evaluator, search_task, entries, work)
    eligible = dominance.drop_dominated(finalists)
    if evaluator.is_stopped() or not eligible:
        return None
    if task.sample_count >= 2 * search_task.sample_count:
        variants = _train_without_delay(runner, evaluator, eligible[0])
        eligible = dominance.drop_dominated(sort_by_fitness(eligible + variants))
    # Where only white noise is left, the data determines the model, and an ensemble adds bias.
    is_white = eligible[0].validation.is_white
    student = None if is_white else _distil(runner, evaluator, finalists, eligible[0], dominance)
    return student or _prefer_integrator(runner, evaluator, eligible, dominance)


def _distil(
    runner: StageRunner,
    evaluator: FitnessEvaluator,
    finalists: list[ScoredCandidate],
    best_eligible: ScoredCandidate,
    dominance: DominanceFilter,
) -> ScoredCandidate | None:
    """A network that is trained on the data and on the finalists' ensemble, where that helps."""
    settings, task = runner.settings, evaluator.task
    if not (ensemble := build_distillation_task(evaluator, finalists)):
        return None
    evaluator, members = evaluator.replace(task=ensemble[0]), dominance.drop_dominated(ensemble[1])
    work = settings.distillation_fraction / settings.student_count * runner.budget
    students = retrain_entries(runner, evaluator, task, members[: settings.student_count], work)
    if not students:
        return members[0] if members else best_eligible
    history = runner.evolve_population(
        evaluator,
        (students * settings.distillation_lineages)[: settings.distillation_lineages],
        ParetoArchive(),
        fraction=settings.distillation_fraction,
        generation_count=settings.distillation_generations,
        is_linear=task.is_linear,
    )
    entries = (entry for generation in history for entry in generation.population)
    best = sort_by_fitness(dominance.drop_dominated(entries))[0]
    candidate = best.candidate.replace(starts=best.candidate.starts[: len(task.windows)])
    # The ensemble's responses must not outweigh what was measured.
    errors = np.sqrt(np.nanmean(np.concatenate(compute_errors(task, candidate)) ** 2, axis=0))
    if errors.mean() > settings.max_student_error_ratio * best_eligible.validation.noise.mean():
        return None
    return best._replace(candidate=candidate)


def _train_without_delay(
    runner: StageRunner, evaluator: FitnessEvaluator, entry: ScoredCandidate
) -> list[ScoredCandidate]:
    """A short dead time may hide a faint early response, which only a long, clean log shows."""
    candidate = entry.candidate
    if not 0 < sum(candidate.delays) <= min(3, MAX_STATES - candidate.state_count):
        return []
    for index in np.repeat(range(len(candidate.delays)), candidate.delays):
        candidate = candidate.reduce_delay(int(index))
    variant = entry._replace(candidate=candidate)
    work = runner.settings.distillation_fraction * runner.budget  # A long log needs no ensemble.
    return retrain_entries(runner, evaluator, evaluator.task, [variant], work)


def _prefer_integrator(
    runner: StageRunner,
    evaluator: FitnessEvaluator,
    finalists: list[ScoredCandidate],
    dominance: DominanceFilter,
) -> ScoredCandidate:
    """The best finalist, or a simpler one with an integrator that is not clearly worse.

    Noise often favours a slight leak over a true integrator, and a longer run then goes wrong.
    """
    best = finalists[0]
    if best.candidate.integrators:
        return best

    def add_integrator(
        entry: ScoredCandidate, rng: np.random.Generator, meter: WorkMeter
    ) -> ScoredCandidate | None:
        state = TrainingState.create(evaluator.task, entry.candidate, meter)
        candidate = state and toggle_integrator(Parent.create(state, rng), max_time_constants=1)
        state = candidate and evaluator.train_candidate(candidate, meter, is_final=True)
        child = evaluator.score_candidate(state)
        return child and child._replace(ancestor=entry.ancestor)

    entries = sort_by_fitness(finalists + runner.run_jobs(add_integrator, [best]))
    margin = runner.settings.integrator_log_likelihood / best.validation.sample_count
    integrating = [
        entry
        for entry in dominance.drop_dominated(entries)
        if entry.candidate.integrators
        and entry.candidate.state_count <= best.candidate.state_count
        and entry.candidate.degrees_of_freedom <= best.candidate.degrees_of_freedom
        and entry.fitness < best.fitness + margin
    ]
    return integrating[0] if integrating else best


def retrain_entries(
    runner: StageRunner,
    evaluator: FitnessEvaluator,
    old_task: Task,
    entries: Sequence[ScoredCandidate],
    work: float,
    always: bool = False,
) -> list[ScoredCandidate]:
    """Entries from `old_task`, trained on the evaluator's task with equal work. Fittest first."""

    def retrain_entry(
        entry: ScoredCandidate, _: np.random.Generator, meter: WorkMeter
    ) -> ScoredCandidate | None:
        candidate = _assign_starts(entry.candidate, old_task, evaluator.task, meter)
        max_work = work / len(entries) - runner.settings.job_work
        for steps in (None, 0):  # Training may lead to a network that fails the probe.
            state = evaluator.train_candidate(
                candidate, meter, steps, is_final=True, max_work=max_work
            )
            if retrained := evaluator.score_candidate(state):
                return retrained._replace(ancestor=entry.ancestor or entry.candidate)
        return None

    return sort_by_fitness(runner.run_jobs(retrain_entry, entries, always))


def _assign_starts(
    candidate: DynamicCandidate, old_task: Task, task: Task, meter: WorkMeter
) -> DynamicCandidate:
    """The candidate with a first state for each window of another task."""
    old_keys, keys = ([id(w.input_history) for w in each.windows] for each in (old_task, task))
    old_starts = dict(zip(old_keys, candidate.starts, strict=True))
    starts = np.array([old_starts.get(key, candidate.starts[0]) for key in keys])
    candidate = candidate.replace(starts=starts)
    if set(keys) <= set(old_keys):
        return candidate
    objective = Objective(task, candidate, meter, free=np.zeros_like(candidate.free))
    state = TrainingState.from_objective(objective, np.ones(candidate.state_count))
    return train_weights(state, 5, lambda: False)
