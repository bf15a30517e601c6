"""The one search loop: the best so far, the count of evaluations, the history and the stop."""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxheur.checks import is_traced
from jaxheur.lanes import largest_in_batch
from jaxheur.search import constraints, integer_loss
from jaxheur.search.compilation import jit_cached
from jaxheur.search.diagnostics import compute_diagnostics
from jaxheur.search.keys import search_key
from jaxheur.search.meshes import call_with_auto_axes
from jaxheur.search.noise import Evidence, Validator, share_key
from jaxheur.search.objective import Outputs, compute_output
from jaxheur.search.optimizer import Optimizer, Report, select
from jaxheur.search.options import NEVER, resolve_options
from jaxheur.search.problem import Problem
from jaxheur.search.progress import (
    Run,
    Tally,
    add_costs,
    check_bounds,
    keep_lowest,
    replace_best,
    replace_last_entry,
)
from jaxheur.search.result import Result, Stop
from jaxheur.search.resume import (
    SearchState,
    add_previous_costs,
    build_state,
)
from jaxheur.search.status import SearchStatus
from jaxheur.search.tiling import call_in_tiles
from jaxheur.values import frozen, static


@frozen
class Search:
    """A problem, an optimizer and the rules for stopping. `minimize` and `trials` drive it."""

    problem: Problem
    optimizer: Optimizer
    target: Any = -math.inf
    patience: Any = NEVER
    history: int = static(default=100)
    # A search inside another one sets neither, and leaves the result's accuracy to the outer one.
    validator: Validator | None = static(default=None)
    probes_offset: bool = static(default=False)
    integer_target: Any = None  # `target`, in the dtype of an integer loss
    outputs: Outputs = Outputs()
    shares_keys: bool = static(default=False)
    records_diagnostics: bool = static(default=False)
    keeps_state: bool = static(default=False)
    previous: SearchState | None = None  # of the search that this one continues

    @staticmethod
    def of(
        loss: Callable[..., Any], space: Any, optimizer: Optimizer | None = None, **options: Any
    ) -> "Search":
        """Check the arguments of `minimize`, before anything runs."""
        search = Search(**resolve_options(loss, space, optimizer, **options))
        try:
            search._check_budget()
        except ValueError as error:
            if "budget" not in str(error):
                raise
            raise ValueError(f"{error}{search._describe_reserves()}") from None
        if search.problem.has_integer_loss:
            dtype = search.problem.functions["loss"].results.dtype
            rounded = integer_loss.round_target(search.target, dtype)
            exact = dataclasses.replace(search, probes_offset=True, integer_target=rounded)
            with contextlib.suppress(ValueError):  # The budget may cover only the first batch.
                exact._check_budget()
                return exact
        return search

    def _check_budget(self) -> None:
        """Refuse a budget that is too small to start."""
        self.optimizer.steps(self.optimizer_problem)
        self.optimizer_problem.affordable_steps(1, 1)

    def _describe_reserves(self) -> str:
        """Why the optimizer gets less than `evaluations`, as the end of a sentence."""
        spent = self.previous.budget if self.previous else 0
        reserves = {
            "resume= has spent": spent,
            "noisy=True reserves": self.validator.reserve if self.validator else 0,
            "has_aux=True reserves": self._aux_cost,
        }
        total = f"evaluations={self.problem.budget + spent:,}"
        return "".join(f", and {name} {n:,} of {total}" for name, n in reserves.items() if n)

    @property
    def _aux_cost(self) -> int:
        return int(self.outputs.aux is not None)

    @property
    def optimizer_problem(self) -> Problem:
        """The problem with the budget that is left after the loop's own evaluations."""
        reserve = (
            self.validator.reserve if self.validator else self.probes_offset * integer_loss.COST
        )
        budget = max(self.problem.budget - reserve - self._aux_cost, 0)
        return dataclasses.replace(self.problem, budget=budget)

    @property
    def steps(self) -> int:
        return self.optimizer.steps(self.optimizer_problem)

    @property
    def needs_finish(self) -> bool:
        """Whether `finish` does anything."""
        return any(
            (self.validator, self.probes_offset, self.keeps_state, self.previous, *self.outputs)
        )

    @property
    def _final_cost(self) -> int:
        """The most evaluations that `finish` takes."""
        cost = self.validator.final_cost if self.validator else int(self.probes_offset)
        return cost + self._aux_cost

    def begin(self, key: Array) -> Run:
        problem, spent = self.optimizer_problem, 0
        if self.probes_offset:
            own_key = _derive_loop_key(key, 0)
            probes, spent = problem.first_points(own_key, integer_loss.PROBES), integer_loss.PROBES
            losses = lax.map(lambda point: problem.compute_exact_loss(own_key, point), probes)
            offset = integer_loss.choose_offset(losses)
            if self.previous and self.previous.loss_offset is not None:
                offset = self.previous.loss_offset  # The optimizer's state holds codes.
            problem = dataclasses.replace(problem, loss_offset=offset)
        init_key = jax.random.fold_in(search_key(key), 0)
        state, report = self.optimizer.init(init_key, self._share_key(problem, key, 0))
        if isinstance(report.evaluations, int):
            problem.affordable_steps(report.evaluations, 1)
        zero, no_loss = jnp.zeros((), jnp.int32), jnp.full_like(report.loss, jnp.inf)
        tally = Tally(problem.clip_point(report.point), no_loss, zero + spent, zero, zero, zero)
        report = check_bounds(report, problem)
        tally, evidence = add_costs(tally, report), None
        if self.validator:
            evidence = self.validator.initialize(_derive_loop_key(key, 0), tally.point, problem)
            spent = tally.evaluations + self.validator.draw_count
            tally = tally._replace(evaluations=spent)
            tally = replace_best(tally, tally.point, evidence.estimate.mean, True)
        else:
            tally = keep_lowest(tally, report)
        size = min(self.history, self.steps + 1)
        run = Run(state, tally, jnp.zeros(size), jnp.zeros(size), evidence, problem.loss_offset)
        run = run._replace(tally=tally._replace(stop=self._decide_stop(run, report)))
        if not isinstance(report.idle_steps, int):
            run = run._replace(idle_steps=zero)
        if self.records_diagnostics:
            values = compute_diagnostics(self.optimizer, state, problem)
            run = run._replace(diagnostics={name: jnp.full(size, x) for name, x in values.items()})
        history = jnp.full(size, self._decode_best_loss(run))
        return run._replace(history=history, history_evaluations=jnp.full(size, tally.evaluations))

    def advance(
        self, key: Array, run: Run, done: Any, until: Any, time_fractions: Any = (0.0, 0.0)
    ) -> Run:
        """Take the steps after step `done`, up to step `until` or a reason to stop.

        `time_fractions` say how much of a time limit will have elapsed at those two steps.
        """
        if self.steps == 0:
            return run
        done, dtype = jnp.asarray(done, jnp.int32), self.problem.dtype
        first_fraction, last_fraction = (jnp.asarray(part, dtype) for part in time_fractions)
        time_per_step = (last_fraction - first_fraction) / jnp.maximum(until - done, 1).astype(
            dtype
        )
        step_costs = []

        @jax.jit(inline=True)
        def take_step(carry: tuple[Array, Run]) -> tuple[Array, Run]:
            (step, run), omitted = carry, 0
            if run.idle_steps is not None:
                omitted = jnp.minimum(-largest_in_batch(-run.idle_steps), until - step - 1)
            step += 1 + omitted
            time_fraction = first_fraction + time_per_step * (step - done).astype(dtype)
            status = self._get_status(run)._replace(
                time_fraction=time_fraction, omitted_steps=omitted
            )
            run, cost = self._take_step(key, run, step, status)
            step_costs.append(cost if isinstance(cost, int) else 1)
            return step, run

        # A custom optimizer may claim too many steps. The loop below reuses this trace.
        take_step.trace((done, run))
        most_spent = self.problem.budget - self._final_cost - step_costs[0]

        def unfinished(carry: tuple[Array, Run]) -> Array:
            step, tally = carry[0], carry[1].tally
            # Stopped lanes of a batch step on with the rest, but their tallies no longer change.
            is_affordable = tally.evaluations <= most_spent
            return largest_in_batch((step < until) & tally.running & is_affordable)

        return lax.while_loop(unfinished, take_step, (done, run))[1]

    def finish(self, key: Array, run: Run) -> Run:
        """The run with the values to report, instead of those that the search ranked by."""
        run = self._finish_loss(key, run)
        if self.outputs.aux is not None:
            aux_key = _derive_loop_key(key, NEVER - 1)
            aux = compute_output(self.outputs.aux, aux_key, run.tally.point, self.problem)
            tally = run.tally._replace(evaluations=run.tally.evaluations + 1)
            run = replace_last_entry(run._replace(aux=aux), tally, run.history[-1])
        if self.outputs.constraints is not None:
            values = compute_output(self.outputs.constraints, key, run.tally.point, self.problem)
            run = constraints.decode_run(run, values)
        run = add_previous_costs(run, self.previous) if self.previous else run
        if not self.keeps_state:
            return run._replace(state=None)  # It may be large.
        budget = self.problem.budget + (self.previous.budget if self.previous else 0)
        return run._replace(state=build_state(self.optimizer, run, self.optimizer_problem, budget))

    def _finish_loss(self, key: Array, run: Run) -> Run:
        """The run with a noisy loss's estimate, or an integer loss's exact value."""
        tally = run.tally
        if self.probes_offset:
            loss = self.problem.compute_exact_loss(key, tally.point)
            tally, last_entry = tally._replace(loss=loss), loss.astype(self.problem.dtype)
            tally = tally._replace(evaluations=tally.evaluations + 1)
        elif self.validator and run.evidence:
            evidence, point, cost = self.validator.finalize(
                _derive_loop_key(key, NEVER),
                run.evidence,
                tally.point,
                tally.evaluations,
                self.problem,
            )
            run, last_entry = run._replace(evidence=evidence), evidence.estimate.mean
            stop = jnp.where(tally.running, Stop.BUDGET.value, tally.stop)
            has_failed = (last_entry == jnp.inf) & (stop < Stop.OUT_OF_BOUNDS.value)
            stop = jnp.where(has_failed, Stop.NO_FINITE_LOSS.value, stop)
            spent = tally.evaluations + cost
            tally = tally._replace(point=point, loss=last_entry, evaluations=spent, stop=stop)
        else:
            return run
        return replace_last_entry(run, tally, last_entry)

    def run(self, key: Array) -> Run:
        """The whole search."""
        run = self.advance(key, self.begin(key), 0, self.steps)
        return self.finish(key, run)

    def result(self, run: Run) -> Result:
        """The user's view of a finished run. It takes no arithmetic, so it compiles nothing."""
        tally, evidence = run.tally, run.evidence
        return Result(
            self.problem.params(tally.point),
            tally.loss,
            tally.evaluations,
            tally.skipped,
            run.history,
            run.history_evaluations,
            tally.stop,
            evidence and evidence.estimate.standard_error,
            evidence and evidence.selection_loss,
            run.violation,
            run.aux,
            run.diagnostics,
            run.state if self.keeps_state else None,
        )

    def _take_step(
        self, key: Array, run: Run, step: Array, status: SearchStatus
    ) -> tuple[Run, Any]:
        """The run after one step, and the evaluations that the optimizer reported."""
        problem = dataclasses.replace(self.optimizer_problem, status=status)
        if self.probes_offset:
            problem = dataclasses.replace(problem, loss_offset=run.loss_offset)
        # The barrier keeps the generator's key schedule in one piece, which compiles faster.
        step_key = jax.random.fold_in(*lax.optimization_barrier((search_key(key), step)))
        state, report = self.optimizer.step(
            step_key, run.state, self._share_key(problem, key, step)
        )
        report = check_bounds(report, problem)
        following = run._replace(tally=add_costs(run.tally, report))
        if self.validator:
            following = self._validate_if_due(self.validator, key, following, report, step)
        else:
            following = following._replace(tally=keep_lowest(following.tally, report))
        tally = following.tally._replace(stop=self._decide_stop(following, report))
        if self.keeps_state or self.records_diagnostics:  # A stopped lane's state is now visible.
            state = select(run.tally.running, state, run.state)
        was_running = run.tally.running
        tally, evidence = select(
            was_running, (tally, following.evidence), (run.tally, run.evidence)
        )
        run = run._replace(state=state, tally=tally, evidence=evidence)
        if run.idle_steps is not None:
            run = run._replace(idle_steps=jnp.where(tally.running, report.idle_steps, NEVER))
        # Later entries are filled too, so that a run that stops early has a full history.
        size, steps = len(run.history), self.steps
        marks = [steps - back * steps // max(size - 1, 1) for back in range(size)]
        due = jnp.array(marks[::-1], jnp.int32) >= step
        if run.diagnostics is not None:
            values, old = compute_diagnostics(self.optimizer, state, problem), run.diagnostics
            new = {name: jnp.where(due & was_running, values[name], old[name]) for name in old}
            run = run._replace(diagnostics=new)
        history = jnp.where(due, self._decode_best_loss(run), run.history)
        spent = jnp.where(due, tally.evaluations, run.history_evaluations)
        return run._replace(history=history, history_evaluations=spent), report.evaluations

    def _share_key(self, problem: Problem, key: Array, step: Any) -> Problem:
        return share_key(problem, _derive_loop_key(key, step)) if self.shares_keys else problem

    def _decode_best_loss(self, run: Run) -> Array:
        if run.loss_offset is not None:
            return integer_loss.decode_loss(run.tally.loss, run.loss_offset)
        if self.outputs.constraints is not None:
            return constraints.decode_loss(run.tally.loss)
        return run.tally.loss

    def _validate_if_due(
        self, validator: Validator, key: Array, run: Run, report: Report, step: Array
    ) -> Run:
        assert run.evidence is not None
        tally, evidence = run.tally, validator.observe(run.evidence, report, self.problem)
        cost = 3 * validator.draw_count
        is_due = step % (self.steps // (validator.validation_count + 1) + 1) == 0
        is_due &= tally.running & (report.evaluations > 0) & (evidence.candidate_loss < jnp.inf)
        is_due &= tally.evaluations <= self.problem.budget - self._final_cost - cost

        def validate() -> tuple[Tally, Evidence]:
            validated, point, improved = validator.validate(
                _derive_loop_key(key, step), evidence, tally.point, self.problem
            )
            counted = tally._replace(evaluations=tally.evaluations + cost)
            counted = replace_best(counted, point, validated.estimate.mean, improved)
            return select(is_due, (counted, validated), (tally, evidence))

        both = lax.cond(largest_in_batch(is_due), validate, lambda: (tally, evidence))
        return run._replace(tally=both[0], evidence=both[1])

    def _get_status(self, run: Run) -> SearchStatus:
        tally, zero = run.tally, jnp.zeros((), self.problem.dtype)
        noise = zero
        patience = jnp.asarray(self.patience).astype(jnp.int32)
        if self.validator and run.evidence:
            noise = self.validator.compute_noise(run.evidence)
            # Only a validation can show an improvement, so the patience spans at least two.
            interval = self.problem.budget // (self.validator.validation_count + 1)
            patience = jnp.maximum(patience, min(2 * interval, NEVER))
        stall_count = tally.evaluations + tally.skipped - tally.improved_at
        return SearchStatus(zero, 0, patience, stall_count, tally.point, tally.loss, noise)

    def _decide_stop(self, run: Run, report: Report) -> Array:
        loss, status = run.tally.loss, self._get_status(run)
        if self.validator and run.evidence:
            loss = self.validator.compute_upper_bound(run.evidence)
        if run.loss_offset is None:
            target = jnp.asarray(self.target, loss.dtype)
        else:
            target = integer_loss.encode_target(self.integer_target, run.loss_offset)
        if self.outputs.constraints is not None:  # No infeasible point reaches a target.
            target = jnp.minimum(target, constraints.get_loss_limit(loss.dtype))
        stalled = report.stalled | (status.stall_count >= status.patience)
        stop = jnp.where(stalled, Stop.NO_PROGRESS.value, Stop.BUDGET.value)
        stop = jnp.where(loss <= target, Stop.TARGET.value, stop)
        stop = jnp.where(loss == jnp.inf, Stop.NO_FINITE_LOSS.value, stop)
        stop = jnp.where(run.tally.evaluations > self.problem.budget, Stop.OVER_BUDGET.value, stop)
        error = jnp.asarray(report.error, jnp.int32)
        return jnp.where(error > 0, error, stop.astype(jnp.int32))


def _derive_loop_key(key: Array, step: Any) -> Array:
    """The key of the loop's own evaluations. The optimizer's keys come from `step` itself."""
    # Without the barriers, XLA compiles the generator again for each operation that reads it.
    arguments = lax.optimization_barrier((search_key(key), ~jnp.asarray(step, jnp.uint32)))
    return lax.optimization_barrier(jax.random.fold_in(*arguments))


def minimize(
    key: Array,
    loss: Callable[..., Any],
    space: Any,
    optimizer: Optimizer | None = None,
    *,
    evaluations: int,
    args: tuple[Any, ...] = (),
    start: Any = None,
    constraints: Callable[..., Any] | None = None,
    has_aux: bool = False,
    noisy: bool = False,
    common_random_numbers: bool = False,
    target: Any = None,
    patience: Any = None,
    history: int = 100,
    diagnostics: bool = False,
    keep_state: bool = False,
    resume: Result | None = None,
    sharding: Any = None,
) -> Result:
    """Search a space for the lowest `loss(params, *args)`. Works under `jit` and `vmap`.

    It has no derivative: `grad` and `jacfwd` through it raise a ValueError.

    Args:
        optimizer: by default `select_optimizer(space, evaluations)`. With `constraints`, `cma_es`
            or `genetic` replaces annealing unless the space has a `Permutation`.
        evaluations: the budget, which is never exceeded.
        start: parameters to begin from, shaped like the space.
        constraints: `constraints(params, *args)` is an array, and a point is feasible where every
            entry is at most 0. A feasible point always ranks ahead of an infeasible one.
        has_aux: the loss returns `(value, aux)`. One more evaluation, within the budget, gives
            `result.aux`.
        noisy: call `loss(params, key, *args)`, with a new key at each evaluation. Up to a fifth
            of the budget then chooses the result and estimates its loss, from fresh draws.
        common_random_numbers: all evaluations of one step, such as a generation, get one key.
        target: stop once the loss is this low.
        patience: stop after this many evaluations without a new best. Annealing finishes its
            schedule within them, and a `chain` goes on to its next stage.
        history: the most entries that the result's history holds.
        diagnostics: record the optimizer's temperature, step size and the like beside the history.
        keep_state: return the optimizer's final state in `result.state`.
        resume: a result with a state, to continue up to a total of `evaluations`.
        sharding: a `jax.NamedSharding` that spreads a population over devices.
    """
    search = Search.of(
        loss,
        space,
        optimizer,
        evaluations=evaluations,
        args=args,
        start=start,
        constraints=constraints,
        has_aux=has_aux,
        noisy=noisy,
        common_random_numbers=common_random_numbers,
        target=target,
        patience=patience,
        history=history,
        diagnostics=diagnostics,
        keep_state=keep_state,
        resume=resume,
        sharding=sharding,
    )
    may_be_batched = is_traced(search, key) and sharding is None
    run = jit_cached(_run_in_tiles if may_be_batched else _run_whole, search, key)
    return search.result(run(search, key))


def _run_whole(search: Search, key: Array) -> Run:
    if search.problem.sharding is None:
        return search.run(key)
    return call_with_auto_axes(Search.run, search, key)


def _run_in_tiles(search: Search, key: Array) -> Run:
    return call_in_tiles(search.problem, Search.run, search, key)
