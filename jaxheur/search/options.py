"""From the arguments of `minimize` to the fields of a `Search`, with every check on them."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxheur.checks import check_count, check_range
from jaxheur.search.arguments import has_per_trial
from jaxheur.search.chain import chain
from jaxheur.search.cma_es import cma_es
from jaxheur.search.default_optimizer import has_mostly_unordered_genes, select_optimizer
from jaxheur.search.diagnostics import count_accepted_moves
from jaxheur.search.genetic import genetic
from jaxheur.search.integer_loss import round_up_integers
from jaxheur.search.noise import Validator
from jaxheur.search.objective import build_problem
from jaxheur.search.optimizer import Optimizer, PopulationOptimizer
from jaxheur.search.portfolio import Portfolio
from jaxheur.search.result import Result
from jaxheur.search.resume import read_state, resume_optimizer
from jaxheur.space import Layout

NEVER = 2**31 - 1  # as a count of evaluations or steps
_MAX_POPULATION = 32  # the default of `genetic`


def resolve_options(
    loss: Callable[..., Any],
    space: Any,
    optimizer: Optimizer | None,
    *,
    evaluations: int,
    target: Any = None,
    patience: Any = None,
    history: int = 100,
    keys_only: bool = False,
    common_random_numbers: bool = False,
    diagnostics: bool = False,
    keep_state: bool = False,
    resume: Result | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The fields by name. With `keys_only`, a `noisy` loss gets keys, but counts as exact."""
    if has_per_trial((space, optimizer, target, patience, resume, options)):
        raise ValueError("PerTrial works only in jh.trials: with minimize, use jax.vmap")
    is_default = optimizer is None
    if optimizer is None:
        optimizer = _select_default(space, evaluations, options.get("constraints") is not None)
        if patience is not None and isinstance(optimizer, Portfolio):
            optimizer = chain(optimizer.cma, optimizer.evolution)  # A stall starts its next stage.
    if not isinstance(optimizer, Optimizer):
        raise ValueError(f"expected an optimizer such as jh.annealing(), not {optimizer!r}")
    if common_random_numbers and not options.get("noisy"):
        raise ValueError("common_random_numbers=True needs noisy=True")
    target = -math.inf if target is None else target
    if isinstance(target, int) and abs(target) > NEVER:  # JAX would refuse it as an int32.
        target = float(target)
    patience = NEVER if patience is None else patience
    check_range("target", target, least=-math.inf)
    check_range("patience", patience, least=1)
    check_count("history", history)
    previous = None
    if resume is not None:
        previous = read_state(resume, evaluations, options.get("start"))
        evaluations, options["start"] = evaluations - previous.budget, resume.params
    problem, outputs = build_problem(
        loss, space, optimizer.needs_residuals, evaluations=evaluations, **options
    )
    if keys_only:
        problem = dataclasses.replace(problem, noisy=False)
    if diagnostics:
        optimizer = count_accepted_moves(optimizer)
    if not problem.has_integer_loss and isinstance(target, int):
        rounded_down = -float(round_up_integers(-target, problem.dtype, np))
        target = target if rounded_down == target else rounded_down
    if previous is not None:
        problem = dataclasses.replace(problem, start=problem.clip_point(previous.best_point))
        optimizer = resume_optimizer(optimizer, previous, problem, is_default)
        previous = dataclasses.replace(previous, optimizer=None, start=None)
    return {
        "problem": problem,
        "optimizer": optimizer,
        "target": target,
        "patience": patience,
        "history": history,
        "validator": Validator.of(problem, optimizer) if problem.noisy else None,
        "outputs": outputs,
        "shares_keys": bool(common_random_numbers),
        "records_diagnostics": bool(diagnostics),
        "keeps_state": bool(keep_state),
        "previous": previous,
    }


def _select_default(space: Any, evaluations: int, has_constraints: bool) -> Optimizer:
    optimizer = select_optimizer(space, evaluations)
    if not has_constraints or isinstance(optimizer, PopulationOptimizer):
        return optimizer
    layout = Layout.of(space)
    if layout.find_genes("permutation"):  # Feedback sets its temperature.
        return optimizer
    # Otherwise annealing would measure its temperature on the codes of infeasible points.
    if has_mostly_unordered_genes(layout):
        return genetic(max(2, min(_MAX_POPULATION, math.isqrt(evaluations))))
    return cma_es()
