"""Simulated annealing. One step is a block of moves, whose random numbers are drawn together."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jaxheur.checks import check_range
from jaxheur.fusion.transform import fuse_function
from jaxheur.lanes import largest_in_batch
from jaxheur.search.moves import (
    Draw,
    Move,
    adaptive_move,
    draw_moves,
    limit_steps,
    propose_inside,
    sample_initial_points,
    uniform_move,
)
from jaxheur.search.optimizer import Optimizer, Report, report_best, select, take
from jaxheur.search.problem import Problem
from jaxheur.search.result import Stop
from jaxheur.search.schedules import Schedule, check_schedule, geometric_cooling, polynomial_cooling
from jaxheur.search.warm_start import estimate_step_fraction, mask_local_points
from jaxheur.space import Point
from jaxheur.values import frozen, static

_BLOCK = 64  # the most moves between two adaptations
_SAMPLES = 32
# By default, cooling starts well above the loss's measured scale, which a plateau understates,
# and sweeps down through many decades.
_DEFAULT_HEAT, _DEFAULT_POWER = 50.0, 30.0
_SWEEPS_PER_TEMPERATURE = 10  # the least that `frozen_after` counts as one temperature
# After a start, the default descends until this progress, and then anneals as it would without one.
_DESCENT_END = 0.4
# The fraction of a permutation's uphill moves that the default accepts, at first and at last.
_FIRST_UPHILL_RATE, _LAST_UPHILL_RATE = 0.1, 1e-3
_FEEDBACK_GAIN = 5.0  # on the log of the temperature, over the square root of the budget


class AnnealingState(NamedTuple):
    point: Point
    loss: Array
    start_temperature: Array
    moves: Array  # made so far
    quiet_temperatures: Array  # coolings since the point last changed
    move_state: Any
    min_progress: Array  # of the schedule, where a time limit or a stall has overtaken the budget
    last_change: Array  # the number of the last move that changed the loss


class Chain(NamedTuple):
    point: Point
    loss: Array
    best_point: Point
    best_loss: Array
    changed_at: Array  # the index of the last move that changed the loss, or -1


@fuse_function
def run_metropolis_block(
    chain: Chain,
    propose: Callable[[Draw, Point], Point],
    evaluate: Callable[[Array, Point], Array],
    draws: Draw,
    acceptance_thresholds: Array,
    move_count: Array,
    observe: Callable[[Chain, Point, Array], Any],
) -> tuple[Chain, tuple[Array, Any]]:
    """The chain after a block's first `move_count` moves, and which of them it accepted.

    Beside those is `observe(chain, proposal, loss)` of each move.

    By the Metropolis rule, a move is accepted unless it raises the loss by more than its threshold.
    """

    def try_move(chain: Chain, move: tuple[Array, Draw, Array]) -> tuple[Chain, Any]:
        index, draw, threshold = move
        proposal, rejected = propose(draw, chain.point), jnp.full_like(chain.loss, jnp.nan)
        loss = lax.cond(index < move_count, evaluate, lambda *_: rejected, index, proposal)
        accepted = loss <= chain.loss + threshold
        observation = observe(chain, proposal, loss)
        point, loss = select(accepted, (proposal, loss), (chain.point, chain.loss))
        best = select(loss < chain.best_loss, (point, loss), (chain.best_point, chain.best_loss))
        changed_at = jnp.where(loss != chain.loss, index, chain.changed_at)
        return Chain(point, loss, *best, changed_at), (accepted, observation)

    indices = jnp.arange(len(acceptance_thresholds), dtype=jnp.int32)
    return lax.scan(try_move, chain, (indices, draws, acceptance_thresholds))


@frozen
class Annealing(Optimizer):
    temperature: Any
    schedule: Schedule
    move: Move
    frozen_after: Any
    calibration: str | None = static()

    @property
    def has_schedule(self) -> bool:
        return True

    def is_confined_to_moves(self, problem: Problem) -> bool:
        return not self.move.covers_space and problem.start is not None

    def steps(self, problem: Problem) -> int:
        return -(-self._moves(problem) // self._block(problem))

    def init(self, key: Array, problem: Problem) -> tuple[AnnealingState, Report]:
        # Splitting the key would cost compile time. A loss reads its keys as another generator's.
        points = sample_initial_points(self.move, key, self._samples(problem), problem)
        keys = jax.random.split(key, len(points.reals))
        # One at a time, so that memory stays that of a single move.
        losses = lax.map(lambda pair: problem.loss(*pair), (keys, points))
        report = report_best(points, losses)
        point, loss = report.point, report.loss
        if self.calibration == "accept_all":
            point, loss = take((points, losses), 0)
        zero = jnp.zeros((), jnp.int32)
        temperature = self._start_temperature(losses, problem)
        move_state = self._init_move(point, points, losses, problem)
        progress = jnp.zeros((), problem.dtype)
        state = AnnealingState(point, loss, temperature, zero, zero, move_state, progress, zero)
        return state, report

    def step(
        self, key: Array, state: AnnealingState, problem: Problem
    ) -> tuple[AnnealingState, Report]:
        block, total = self._block(problem), self._moves(problem)
        done = largest_in_batch(state.moves)
        count = jnp.clip(total - done, 0, block)
        # The temperature of the move before the block, then of each move in it.
        numbers = jnp.clip(done + jnp.arange(-1, block, dtype=jnp.int32), 0, total - 1)
        progress = (numbers.astype(problem.dtype) + 0.5) / max(total, 1)
        schedule = self.get_schedule(problem)
        cooling = jax.vmap(schedule)(progress)
        previous_progress, state = state.min_progress, self._apply_limits(state, done, problem)
        # One more value for each lane, so that a batch still shares the values of the block.
        is_overtaken = state.min_progress > progress
        cooling = jnp.where(is_overtaken, schedule(state.min_progress), cooling)
        temperatures = state.start_temperature * cooling[1:]
        is_valid = jnp.all(cooling >= 0) & (state.start_temperature >= 0)
        if problem.noisy and problem.status is not None:
            # A chain that is colder than the noise stays on its first lucky draw.
            temperatures = jnp.maximum(temperatures, problem.status.noise)
        fractions = jax.random.uniform(key, (3, block), problem.dtype)
        draws = draw_moves(self.move, key, numbers[1:], fractions[:2], temperatures, problem)
        # An increase is below -T log(u) with probability exp(-increase / T).
        acceptance_thresholds = -temperatures * jnp.log(1 - fractions[2])
        # Moves keep a permutation valid, so one repair serves the whole block.
        state = state._replace(point=problem.repair_permutations(state.point))
        problem = dataclasses.replace(problem, repairs_permutations=False)
        chain, (accepted, observations) = run_metropolis_block(
            Chain(state.point, state.loss, state.point, state.loss, jnp.full((), -1, jnp.int32)),
            lambda draw, point: propose_inside(self.move, state.move_state, draw, point, problem),
            lambda index, point: problem.loss(jax.random.fold_in(key, index), point),
            draws,
            acceptance_thresholds,
            count,
            lambda chain, proposal, loss: self._observe_move(chain, proposal, loss, problem),
        )
        state = state._replace(point=chain.point, loss=chain.loss, moves=done + count)
        stalled = False
        if self.frozen_after is not None:
            cooled = (jnp.diff(cooling) != 0) | (cooling[1:] == 0)
            has_skipped = schedule(previous_progress) != schedule(state.min_progress)
            cooled = cooled.at[0].max(is_overtaken[0] & has_skipped)
            state, stalled = self._detect_freezing(state, done, chain.changed_at, cooled, problem)
        move_state = self.move.adapt(state.move_state, draws, accepted, chain.point, problem)
        error = jnp.where(is_valid, 0, Stop.INVALID_TEMPERATURE.value)
        report = Report(chain.best_point, chain.best_loss, count, stalled, error=error)
        interval = (
            jnp.maximum(progress[0], previous_progress),
            jnp.maximum(progress[-1], state.min_progress),
        )
        state = state._replace(move_state=move_state)
        return self._adapt_search(state, accepted, observations, interval, problem), report

    def get_schedule(self, problem: Problem) -> Schedule:
        """The function from progress to a fraction of the state's `start_temperature`."""
        return self.schedule

    def _init_move(self, point: Point, points: Point, losses: Array, problem: Problem) -> Any:
        return self.move.init(point, problem)

    def _observe_move(self, chain: Chain, proposal: Point, loss: Array, problem: Problem) -> Any:
        """What `_adapt_search` needs to know about one move."""
        return None

    def _adapt_search(
        self,
        state: AnnealingState,
        accepted: Array,
        observations: Any,
        interval: tuple[Array, Array],
        problem: Problem,
    ) -> AnnealingState:
        """The state after a block of moves that spanned an `interval` of progress."""
        return state

    def _apply_limits(self, state: AnnealingState, done: Array, problem: Problem) -> AnnealingState:
        """Skip ahead in the schedule, so that it ends before the time or the patience does.

        A stall spends the middle half of the patience on the rest of the schedule, and the last
        quarter on a descent from the best point. An improvement pauses that.
        """
        status, block, total = problem.status, self._block(problem), self._moves(problem)
        if status is None:
            return state
        stall_count, patience = status.stall_count, status.patience
        can_expire = patience - stall_count < total - done
        moves_to_descent = patience - patience // 4 - stall_count
        is_descending = can_expire & (moves_to_descent <= block)
        is_cooling = is_descending | (can_expire & (stall_count >= patience // 4))
        progress = jnp.maximum(state.min_progress, done.astype(problem.dtype) / max(total, 1))
        fraction = block / jnp.maximum(moves_to_descent, block).astype(problem.dtype)
        progress = jnp.where(is_cooling, progress + (1 - progress) * fraction, state.min_progress)
        # A schedule is defined below 1: at 1, a geometric one would start another level.
        final_progress = 1 - jnp.finfo(problem.dtype).eps
        progress = jnp.minimum(jnp.maximum(progress, status.time_fraction), final_progress)
        point, loss = select(
            is_descending & (status.best_loss < state.loss),
            (status.best_point, status.best_loss),
            (state.point, state.loss),
        )
        return state._replace(point=point, loss=loss, min_progress=progress)

    def _detect_freezing(
        self, state: AnnealingState, done: Array, changed_at: Array, cooled: Array, problem: Problem
    ) -> tuple[AnnealingState, Array]:
        """Count the temperatures since the loss changed, and compare them with `frozen_after`."""
        quiet = _count_quiet(state.quiet_temperatures, changed_at, cooled)
        last_change = jnp.where(changed_at < 0, state.last_change, done + changed_at)
        # A continuous schedule cools at each move, and a few rejections in a row are no freeze.
        min_moves = max(_BLOCK, _SWEEPS_PER_TEMPERATURE * (problem.reals + problem.choices))
        limit = jnp.asarray(self.frozen_after, jnp.int32)
        is_frozen = (quiet > limit) & ((state.moves - last_change) // min_moves >= limit)
        return state._replace(quiet_temperatures=quiet, last_change=last_change), is_frozen

    def _samples(self, problem: Problem) -> int:
        """How many random points measure the loss's scale."""
        return (
            max(1, min(_SAMPLES, problem.budget // 4, 4 + problem.budget // 25))
            if self.calibration
            else 1
        )

    def _moves(self, problem: Problem) -> int:
        return problem.affordable_steps(self._samples(problem), 1)

    def _block(self, problem: Problem) -> int:
        """Short searches take short blocks, so that the moves of a few genes still get to adapt."""
        genes = problem.reals + problem.choices
        return max(4, min(_BLOCK, max(problem.budget // 100, genes // 8)))

    def _start_temperature(self, losses: Array, problem: Problem) -> Array:
        if self.calibration is None:
            return jnp.asarray(self.temperature, problem.dtype)
        if problem.start is not None and self.move.covers_space and len(losses) > 2:
            # The temperature must be able to leave the start, so only uniform points measure it.
            losses = losses[~mask_local_points(len(losses))][1:]
        finite, genes = losses < jnp.inf, problem.reals + problem.choices
        rises = losses - losses.min()
        if self.is_confined_to_moves(problem):
            # The samples are a walk, so neighbours differ by one move instead of in every gene.
            rises, genes = jnp.abs(jnp.diff(losses, prepend=losses[:1])), 1
            finite = (rises > 0) & (rises < jnp.inf)
        rises = jnp.sort(jnp.where(finite, rises, jnp.inf))
        if self.calibration == "accept_all":
            # The largest rise that was seen is then taken 99 times in 100.
            return 100 * jnp.max(rises, where=rises < jnp.inf, initial=0)
        # The better quarter sets the scale: the rest may be unstable, and vast.
        rise = rises[(finite.sum() + 2) // 4]
        return self.temperature * jnp.where(rise < jnp.inf, rise, 0) / genes


@frozen
class SelfTuningAnnealing(Annealing):
    """The default, which also fits its schedule to a start and to permutations.

    A permutation freezes within one decade of temperature, which a sweep through many would cross
    in a small part of the budget. Feedback on the acceptance rate holds the temperature there.
    """

    def get_schedule(self, problem: Problem) -> Schedule:
        descent_end, feedback_end = self._get_phases(problem)
        if feedback_end == 0:
            return self.schedule

        def compute_cooling(progress: Array) -> Array:
            cooling = self.schedule(jnp.maximum(progress - feedback_end, 0) / (1 - feedback_end))
            return jnp.where(progress < descent_end, 0, cooling)

        return compute_cooling

    def _get_phases(self, problem: Problem) -> tuple[float, float]:
        """The progress at which the descent from a start ends, and then the feedback."""
        descent_end = _DESCENT_END if problem.start is not None and self.move.covers_space else 0.0
        if not problem.permutations:
            return descent_end, descent_end
        # Other genes need the sweep, while a permutation needs only a short final descent.
        fraction = 0.95 if problem.is_permuted.all() and not problem.reals else 0.5
        return descent_end, descent_end + fraction * (1 - descent_end)

    def _init_move(self, point: Point, points: Point, losses: Array, problem: Problem) -> Any:
        state = self.move.init(point, problem)
        if not self._get_phases(problem)[0]:
            return state
        return limit_steps(state, estimate_step_fraction(points, losses, problem))

    def _observe_move(self, chain: Chain, proposal: Point, loss: Array, problem: Problem) -> Any:
        """Whether it is an uphill move of a permutation."""
        if not problem.permutations:
            return None
        is_rearranged = jnp.any((proposal.choices != chain.point.choices) & problem.is_permuted)
        return is_rearranged & (chain.loss < loss) & (loss < jnp.inf)

    def _adapt_search(
        self,
        state: AnnealingState,
        accepted: Array,
        observations: Any,
        interval: tuple[Array, Array],
        problem: Problem,
    ) -> AnnealingState:
        (descent_end, feedback_end), (before, after) = self._get_phases(problem), interval
        if problem.permutations:
            phase = (before - descent_end) / (feedback_end - descent_end)
            rate = _FIRST_UPHILL_RATE * (_LAST_UPHILL_RATE / _FIRST_UPHILL_RATE) ** phase
            error = jnp.sum(rate - accepted.astype(problem.dtype), where=observations)
            change = jnp.clip(_FEEDBACK_GAIN / problem.budget**0.5 * error, -1, 1)
            factor = jnp.where((phase >= 0) & (phase < 1), jnp.exp(change), 1)
            state = state._replace(start_temperature=state.start_temperature * factor)
        if not descent_end:
            return state
        # The descent has shrunk the steps, which would take long to grow again.
        is_reheating = (before < descent_end) & (descent_end <= after)
        move_state = select(is_reheating, self.move.init(state.point, problem), state.move_state)
        point, loss, status = state.point, state.loss, problem.status
        if status is not None:
            # Halfway through the sweep the chain is frozen, and the better basin gets the rest.
            midpoint = (1 + feedback_end) / 2
            is_returning = (before < midpoint) & (midpoint <= after) & (status.best_loss < loss)
            point, loss = select(is_returning, (status.best_point, status.best_loss), (point, loss))
        return state._replace(point=point, loss=loss, move_state=move_state)


def _count_quiet(before: Array, changed_at: Array, cooled: Array) -> Array:
    """How often the temperature has fallen since the last move that changed anything."""
    since_change = jnp.arange(len(cooled), dtype=jnp.int32) > changed_at
    return jnp.where(changed_at < 0, before, 0) + jnp.sum(cooled & since_change, dtype=jnp.int32)


def annealing(
    temperature: Any = "auto",
    schedule: Schedule | None = None,
    move: Move | None = None,
    frozen_after: Any = None,
) -> Optimizer:
    """Simulated annealing. By default it sets its own temperature and step sizes.

    Args:
        temperature: where cooling starts. "auto" measures the loss's scale on a few random
            points, and "accept_all" starts hot enough to take every move.
        schedule: `polynomial_cooling()`, `geometric_cooling()`, or any function from the share
            of the budget spent to a share of the start temperature.
        move: `adaptive_move()`, `uniform_move()` or your own `Move`.
        frozen_after: stop when this many temperatures in a row leave the solution unchanged.
            A temperature counts once it has lasted 64 moves, and 10 for each gene.
    """
    calibration, optimizer_class = None, Annealing
    if isinstance(temperature, str):
        if temperature not in ("auto", "accept_all"):
            raise ValueError(
                f'temperature must be a number, "auto" or "accept_all", not "{temperature}"'
            )
        temperature, calibration = 1.0, temperature
    if calibration == "auto" and schedule is None:
        temperature, schedule = _DEFAULT_HEAT, polynomial_cooling(_DEFAULT_POWER)
        optimizer_class = SelfTuningAnnealing
    check_range("temperature", temperature)
    if frozen_after is not None:
        check_range("frozen_after", frozen_after, 1)
    schedule = polynomial_cooling() if schedule is None else schedule
    if jax.tree_util.all_leaves([schedule]):
        check_schedule(schedule)
        schedule = Partial(schedule)
    move = move or adaptive_move()
    return optimizer_class(temperature, schedule, move, frozen_after, calibration)


def paper_annealing(temperature: Any = 3e-3, frozen_after: Any = None) -> Optimizer:
    """Kalınlı's (2002) annealing: uniform moves of one weight, at 15 temperatures that fall by 0.9.

    The paper gives no start temperature; those from 1e-3 to 1e-2 reproduce its table.
    """
    return annealing(temperature, geometric_cooling(0.9, 15), uniform_move(1.0), frozen_after)
