"""`jh.identify`: from a log to a validated simulation model."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from time import monotonic

import numpy as np
from numpy.typing import ArrayLike

from jaxheur.checks import check_count, check_range
from jaxheur.identification import assembly, diagnostics, stages
from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.evaluator import FitnessEvaluator, ScoredCandidate
from jaxheur.identification.feedback import check_no_feedback
from jaxheur.identification.initialization import sample_linear_model
from jaxheur.identification.probe import Probe
from jaxheur.identification.records import Log, read_log
from jaxheur.identification.runner import StageRunner
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.validation import compute_autocorrelation
from jaxheur.identification.windows import Task, create_tasks
from jaxheur.models.dynamic_model import DynamicModel
from jaxheur.models.front import MaxError, check_bounds, find_pareto_front
from jaxheur.models.scores import Scores, compute_mean_fvu
from jaxheur.nets.activation_dispatch import Names, activation_names
from jaxheur.structure.arguments import TableLike
from jaxheur.structure.workers import Workers

# Tanh and the dead zone are left out: with linear weights, two of these do the same for less.
_DEFAULT_SET = ("logistic", "softplus", "saturation", "abs", "relu", "square", "cube", "radial")


def identify(
    inputs: TableLike | Sequence[TableLike],
    outputs: TableLike | Sequence[TableLike],
    *,
    time: ArrayLike | None = None,
    rows: ArrayLike | None = None,
    sources: str | Sequence[str] | None = None,
    sample_period: float | None = None,
    warmup: int = 0,
    open_loop: bool = False,
    activations: str | Sequence[str] | None = None,
    max_cost: float | None = None,
    max_error: MaxError = None,
    effort: float = 1.0,
    seed: int = 0,
    time_limit: float | None = None,
    progress: bool = True,
) -> DynamicModel:
    """Find a small model that simulates a plant's outputs from its inputs.

    `inputs` and `outputs` are arrays, data frames or mappings from names to columns. For several
    records, they are lists of those, and so are `time`, `rows` and `sources`. NaN marks a missing
    value. A time limit or Ctrl-C ends the search with the best model so far.

    Args:
        time: each row's time, in seconds or as dates. It gives the sample period, and shows gaps.
            By default it is the time index of a data frame of inputs.
        rows: each row's number in its file, for messages.
        sources: the record's name, for messages.
        sample_period: in seconds, where there is no `time`.
        warmup: how many measured samples will set the state when the model is used.
        open_loop: declares that no controller computed the inputs from the outputs. Without it,
            a log in which an input is an exact function of the outputs is refused.
        activations: those that neurons may have. "linear" asks for a linear model.
        max_cost: the most Cortex-M4F instructions that one step may take.
        max_error: return the cheapest model with at most this validation RMSE.
        effort: scales the work. Without a time limit, a seed always gives the same model.
    """
    workers, settings = Workers(time_limit, progress), IdentifySettings()
    deadline = monotonic() + settings.evolution_time_fraction * (
        math.inf if time_limit is None else time_limit
    )
    check_count("warmup", warmup, least=0)
    check_count("seed", seed, least=0, most=2**63 - 1)
    check_range("effort", effort, 1e-3, 1e3)
    activation_set = _parse_activations(activations)
    log = read_log(inputs, outputs, time, rows, sources, sample_period)
    check_bounds(len(log.outputs), max_cost, max_error)
    search_task, full_task = create_tasks(log.records, activation_set, warmup, settings)

    rng, cost = np.random.default_rng(seed), functools.partial(assembly.compute_cost, log)
    first_order = sample_linear_model(rng, search_task, (0,) * search_task.input_count, 1)
    min_cost = cost(first_order.replace(has_feedthrough=False))
    if max_cost is not None and max_cost < min_cost:
        raise ValueError(f"no model costs at most {max_cost:g}: the cheapest costs {min_cost}")

    with workers:
        if not open_loop:
            check_no_feedback(log, full_task)
        probe, max_cost = Probe(search_task, rng), max_cost or math.inf
        evaluator = FitnessEvaluator(search_task, probe, cost, max_cost, lambda: workers.stopped)
        budget = effort * stages.compute_budget(full_task)
        runner = StageRunner(workers, np.random.SeedSequence(seed), budget, settings)
        score_validation = functools.cache(
            functools.partial(assembly.score_free_run, log, search_task, validation=True)
        )
        result = stages.run_search(
            runner,
            evaluator,
            full_task,
            deadline,
            lambda candidate: compute_mean_fvu(score_validation(candidate)),
        )
        deadline_notes = (
            "The search was shortened to keep the time limit.",
        ) * runner.missed_deadline
        notes = log.notes + (workers.notes or deadline_notes)
        model = _assemble_model(log, evaluator, result, score_validation, notes, seed)
    return model.pick(max_error=max_error)


def _parse_activations(activations: str | Sequence[str] | None) -> Names:
    names = activation_names(_DEFAULT_SET if activations is None else activations)
    return tuple(name for name in dict.fromkeys(names) if name != "linear") or ("linear",)


def _assemble_model(
    log: Log,
    evaluator: FitnessEvaluator,
    result: stages.SearchResult,
    score_validation: Callable[[DynamicCandidate], Scores],
    notes: tuple[str, ...],
    seed: int,
) -> DynamicModel:
    """The best entry as a model, with its scores, its checks and the front."""
    excitation_warnings = diagnostics.collect_excitation_warnings(log, result.task)

    def convert_entry(entry: ScoredCandidate, task: Task) -> DynamicModel:
        candidate, (noise, difference_rms, *_) = entry.candidate, entry.validation
        scores = {
            "validation": score_validation(entry.ancestor or candidate),
            "baseline": score_validation(result.baseline.candidate),
            "training": assembly.score_free_run(log, task, candidate, validation=False),
        }
        return assembly.build_model(
            log,
            candidate,
            assembly.find_steady_start(task, evaluator.probe, candidate),
            seed=seed,
            scores=scores,
            noise=tuple(noise.tolist()),
            noise_correlation=tuple(compute_autocorrelation(noise, difference_rms).tolist()),
            notes=notes
            + diagnostics.collect_training_notes(log, task, entry)
            + (diagnostics.format_probe_note(evaluator.probe, entry),),
            warnings=excitation_warnings
            + diagnostics.collect_accuracy_warnings(
                log, entry, scores["validation"], task.settings
            ),
        )

    model = convert_entry(result.best, result.task)
    errors = assembly.compute_errors(result.task, result.best.candidate)
    history = np.minimum.accumulate(
        [compute_mean_fvu(score_validation(e.candidate)) for e in result.leaders]
    )
    return dataclasses.replace(
        model,
        notes=model.notes + diagnostics.collect_residual_notes(log, result.task, errors),
        history=tuple(history.tolist()),
        front=find_pareto_front(convert_entry(entry, evaluator.task) for entry in result.front),
    )
