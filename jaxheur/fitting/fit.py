"""`fit`: search, choose on validation rows, and report."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from jaxheur.checks import check_count, check_range
from jaxheur.fitting.budget import MAX_NEURONS, Budget
from jaxheur.fitting.evolution import evolve_networks
from jaxheur.fitting.finalists import Finalist, ModelBuilder, select_model, subsample_front
from jaxheur.fitting.reporting import annotate_model
from jaxheur.fitting.settings import FitSettings
from jaxheur.fitting.split import Split
from jaxheur.models.front import MaxError, check_bounds, find_pareto_front
from jaxheur.models.static_model import StaticModel
from jaxheur.nets.activation_dispatch import activation_names
from jaxheur.nets.activations import ACTIVATIONS
from jaxheur.structure.arguments import TableLike
from jaxheur.structure.workers import Workers

# A step function has no gradient, and a steep saturation does its job.
_ACTIVATIONS = tuple(name for name in ACTIVATIONS if name != "sign")


def fit(
    inputs: TableLike,
    outputs: TableLike,
    *,
    neurons: int | None = None,
    activations: str | Sequence[str] | None = None,
    max_cost: float | None = None,
    max_error: MaxError = None,
    effort: float = 1.0,
    seed: int = 0,
    time_limit: float | None = None,
    progress: bool = True,
) -> StaticModel:
    """Find a small network for a table: its size, each neuron's activation and its weights.

    Args:
        inputs, outputs: arrays of shape (rows, columns) or (rows,), data frames, or mappings from
            names to columns. NaN marks a missing value.
        neurons: the most hidden neurons. With 0 the model is linear.
        activations: the names to choose from.
        max_cost: the most instructions that the exported C may take on a Cortex-M4F.
        max_error: return the cheapest model whose validation RMSE, in the user's units, is at most
            this: one number, or one for each output.
        effort: scales the work of the search. The same effort and seed give the same model.
        time_limit: in seconds. This and Ctrl-C end the search with the best model so far.
        progress: show a bar, if standard error is a terminal.
    """
    workers, settings = Workers(time_limit, progress), FitSettings()
    if neurons is not None:
        check_count("neurons", neurons, 0, MAX_NEURONS)
    check_count("seed", seed, 0, 2**63 - 1)
    check_range("effort", effort, 1e-3, 1e3)
    allowed = _ACTIVATIONS if activations is None else activation_names(activations)
    split = Split.create(inputs, outputs, seed, settings)
    check_bounds(len(split.outputs), max_cost, max_error)
    budget = Budget.create(split, neurons, effort)
    names = tuple(name for name in ACTIVATIONS if name in allowed)
    builder = ModelBuilder(split, names, int(seed), lambda: workers.stopped)

    with workers:
        linear = builder.fit_linear_model()
        if max_cost is not None and max_cost < linear.cost:
            raise ValueError(f"max_cost is {max_cost:g}, but a linear model costs {linear.cost:g}")
        finalists, history = _search_finalists(builder, budget, workers, max_cost, max_error)
        finalists = [f for f in finalists if max_cost is None or f.model.cost <= max_cost]
        best = linear
        if finalists:
            selected = select_model(finalists, split.y.size, neurons is None, settings)
            best = min(linear, selected, key=lambda model: model.error)
        points = [linear, *(finalist.model for finalist in finalists)]
        front = find_pareto_front(point for point in points if point.cost <= best.cost)
        chosen = dataclasses.replace(best, front=front).pick(max_error=max_error)

        def finish_model(model: StaticModel, more_rows: bool) -> StaticModel:
            finalist = next((f for f in finalists if f.model.layers is model.layers), None)
            if finalist is None:
                return annotate_model(
                    model, linear, split, min(len(split.x), settings.baseline_rows), workers.notes
                )
            if more_rows and budget.final_rows > budget.rows and not workers.stopped:
                neuron_count = max(len(finalist.candidate), 1)
                trainer = builder.create_trainer(
                    budget.final_rows, neuron_count, with_validation=True
                )
                finalist = builder.retrain_finalist(
                    finalist, trainer, budget.work * settings.final_fraction
                )
            model = dataclasses.replace(model, layers=finalist.model.layers)
            return annotate_model(model, linear, split, finalist.rows, workers.notes)

        front = tuple(finish_model(point, more_rows=False) for point in front)
        model = finish_model(chosen, more_rows=True)
        # A subsample would hide the worst error.
        scores = model.scores | {"training": model.score(*split.table)}
        return dataclasses.replace(model, scores=scores, front=front, history=history)


def _search_finalists(
    builder: ModelBuilder,
    budget: Budget,
    workers: Workers,
    max_cost: float | None,
    max_error: MaxError,
) -> tuple[list[Finalist], tuple[float, ...]]:
    """The finalists, trained on the validation rows too, and each generation's best error."""
    if not budget.neurons:
        return [], ()
    search_trainer, final_trainer = (
        builder.create_trainer(budget.rows, budget.neurons, with_validation=with_validation)
        for with_validation in (False, True)
    )
    settings = builder.split.settings
    scales = np.array([column.scale for column in builder.split.outputs])
    # The margin is for the sampling error of the validation rows.
    target = 0.0 if max_error is None else 0.5 * float(np.min(max_error / scales)) ** 2
    max_cost = math.inf if max_cost is None else max_cost
    candidates, history = [], []
    for generation in evolve_networks(
        search_trainer, workers, builder.seed, budget.work, max_cost, target
    ):
        if generation.population:
            points = subsample_front(
                generation.front.points, target, settings.finalist_front_points
            )
            leaders = generation.population[: settings.finalist_lineages]
            candidates = list(dict.fromkeys([*leaders, *points]))
            history.append(min([builder.build_finalist(leaders[0]).model.error, *history]))
            fraction_done = 0.97 * len(history) / settings.generation_count
            workers.show_progress(fraction_done, f"validation FVU {history[-1]:.3g}")
    work = budget.work * settings.finalist_fraction
    finalists = workers.map(
        lambda candidate: builder.retrain_finalist(
            builder.build_finalist(candidate), final_trainer, work
        ),
        candidates,
    )
    return finalists, tuple(history)
