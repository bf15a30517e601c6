"""Another library's optimizer as a baseline in `compare`, under the same budget and counting."""

import contextlib
import dataclasses
import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from jaxheur.checks import check_count, check_range
from jaxheur.search.arguments import PerTrial, has_per_trial, is_array
from jaxheur.search.keys import key_words
from jaxheur.search.objective import build_problem, compute_output
from jaxheur.search.optimizer import take
from jaxheur.search.result import Result, Stop
from jaxheur.space import Point

_UNSUPPORTED_OPTIONS = "noisy", "common_random_numbers", "sharding", "resume"


@dataclasses.dataclass(frozen=True)
class HostOptimizer:
    """An optimizer that runs in Python, such as SciPy's or pycma's, for `compare` only.

    `run(problem)` gets a `HostProblem` for each trial. What it returns is ignored: the result is
    the best point that it evaluated.
    """

    run: Callable[["HostProblem"], Any]

    def __post_init__(self) -> None:
        if not callable(self.run):
            raise ValueError(f"HostOptimizer takes a function of a problem, not {self.run!r}")


class _TrialEnded(BaseException):
    """Ends a trial from inside its loss. A library's `except Exception` does not catch it."""


class _Task:
    """A problem and its rules for stopping. The arguments are those of `minimize`."""

    def __init__(
        self,
        loss: Callable[..., Any],
        space: Any,
        *,
        constraints: Callable[..., Any] | None = None,
        target: float | None = None,
        patience: int | None = None,
        history: int = 100,
        diagnostics: bool = False,  # These two ask for the internals of a native optimizer.
        keep_state: bool = False,
        **options: Any,
    ) -> None:
        self.target = -math.inf if target is None else target
        self.patience = math.inf if patience is None else patience
        self.history_size = history
        check_range("target", self.target, least=-math.inf)
        check_range("patience", self.patience, least=1)
        check_count("history", history)
        for name in _UNSUPPORTED_OPTIONS:
            if options.pop(name, None):
                raise ValueError(f"a HostOptimizer does not take the option {name!r}")
        # Other libraries expect the plain loss at infeasible points too.
        self.problem, _ = build_problem(loss, space, False, **options)
        _, self.outputs = build_problem(loss, space, False, constraints=constraints, **options)
        if self.problem.permutations:
            raise ValueError("a HostOptimizer cannot search a Permutation")
        self.evaluate_point = jax.jit(self._compute_values)
        self.compute_aux = jax.jit(self._compute_aux)
        self.sample_start = jax.jit(lambda key: take(self.problem.first_points(key, 1), 0))

    def _compute_aux(self, point: Point) -> Any:
        assert self.outputs.aux is not None
        return compute_output(self.outputs.aux, jax.random.key(0), point, self.problem)

    def _compute_values(self, point: Point) -> Array:
        """The loss and then the constraints, in one array, since each transfer takes time."""
        key, values = jax.random.key(0), jnp.zeros(0)
        if self.outputs.constraints is not None:
            values = compute_output(self.outputs.constraints, key, point, self.problem)
        return jnp.append(self.problem.loss(key, point), values)


class HostProblem:
    """One trial's problem, on a flat NumPy vector of the real genes and then the discrete ones.

    Attributes:
        bounds: of shape (genes, 2). A discrete gene counts from 0, and the gene of a
            `Real(log=True)` is its logarithm.
        integrality: which genes are discrete. They are rounded before each evaluation.
        start: the user's `start`, or else a random point.
        evaluations: the budget. Once it is spent, or at a target, the next call ends the trial.
        seed: a positive integer, from the trial's key.
    """

    def __init__(self, task: _Task, key: Array) -> None:
        problem, options = task.problem, np.asarray(task.problem.layout.options)
        ranges = problem.layout.ranges
        low, high = np.append(ranges.low, 0 * options), np.append(ranges.high, options - 1)
        start = jax.device_get(task.sample_start(key))
        task.evaluate_point(start).block_until_ready()  # Compiles before the trial is timed.
        self.bounds = np.stack([low, high], axis=1).astype(float)
        self.integrality = np.arange(len(low)) >= problem.reals
        self.start = np.append(*start).astype(float)
        self.evaluations = problem.budget
        self.seed = int(np.asarray(key_words(key))[0]) % (2**31 - 1) + 1  # pycma's 0 is the clock.
        self._task, self._log = task, _TrialLog(task, start)
        # Evaluations that one of `loss` and `constraints` has paid for, and the other may use.
        self._prepaid: Counter[tuple[bytes, bool]] = Counter()

    def loss(self, vector: ArrayLike) -> float:
        """The loss at `vector`, clipped to the bounds; +inf where it is not finite."""
        return float(self._evaluate_vector(vector, is_loss=True)[0])

    def constraints(self, vector: ArrayLike) -> np.ndarray:
        """Feasible where all are at most 0. With the loss at the same point, it counts once."""
        return self._evaluate_vector(vector, is_loss=False)[1:]

    def _evaluate_vector(self, vector: ArrayLike, is_loss: bool) -> np.ndarray:
        if self._log.stop is not None:
            raise _TrialEnded
        vector = np.asarray(vector, float)
        point = self._to_point(vector)
        values = np.asarray(self._task.evaluate_point(point), float)
        if self._prepaid[vector.tobytes(), is_loss]:
            self._prepaid[vector.tobytes(), is_loss] -= 1
        elif is_loss or len(values) > 1:
            self._log.add_evaluation(point, values[0], values[1:])
            if len(values) > 1:
                self._prepaid[vector.tobytes(), not is_loss] += 1
        return values

    def _to_point(self, vector: np.ndarray) -> Point:
        problem = self._task.problem
        if vector.shape != (len(self.integrality),):
            raise ValueError(
                f"a HostProblem takes one vector of shape {self.integrality.shape}, "
                f"not {vector.shape}"
            )
        ranges, options = problem.layout.ranges, np.asarray(problem.layout.options)
        # `fmax` also moves NaN to the lower bound.
        reals = np.fmin(np.fmax(vector[: problem.reals], ranges.lowest), ranges.highest)
        choices = np.fmin(np.fmax(np.round(vector[problem.reals :]), 0), options - 1)
        genes: list[Any] = [reals.astype(problem.dtype), choices.astype(np.int32)]
        return Point(*genes)


class _TrialLog:
    """Best point, counter and stop reason of one trial."""

    def __init__(self, task: _Task, start: Point) -> None:
        self.task, self.point, self.count = task, start, 0
        self.violation = self.loss = math.inf
        self.improved_at, self.best_losses = [0], [math.inf]
        self.stop: Stop | None = None

    def add_evaluation(self, point: Point, loss: float, constraints: np.ndarray) -> None:
        self.count += 1
        violation = constraints.max(initial=0)
        loss = loss if violation == 0 else math.inf
        has_failed = violation == 0 and loss == math.inf
        if not has_failed and (violation, loss) < (self.violation, self.loss):
            self.point, self.violation, self.loss = point, violation, loss
            self.improved_at.append(self.count)
            self.best_losses.append(loss)
        if self.loss <= self.task.target:
            self.stop = Stop.TARGET
        elif self.count >= self.task.problem.budget:
            self.stop = Stop.BUDGET
        elif self.count - self.improved_at[-1] >= self.task.patience:
            self.stop = Stop.NO_PROGRESS

    def build_result(self) -> Result:
        """The history is evenly spaced, as a native optimizer's is, so that costs round alike."""
        problem, size = self.task.problem, self.task.history_size
        marks = np.linspace(problem.budget, 1, min(size, problem.budget))[::-1]
        spent = np.minimum(np.ceil(marks), self.count).astype(np.int32)
        history = np.array(self.best_losses)[np.searchsorted(self.improved_at, spent, "right") - 1]
        stop = Stop.NO_PROGRESS if self.stop is None else self.stop
        stop = Stop.NO_FINITE_LOSS if self.loss == math.inf else stop
        stop = Stop.NO_FEASIBLE_POINT if 0 < self.violation < math.inf else stop
        outputs = self.task.outputs
        fields: dict[str, Any] = {
            "loss": np.array(self.loss, problem.dtype),
            "evaluations": np.int32(self.count),
            "skipped": np.int32(0),
            "history": history.astype(problem.dtype),
            "history_evaluations": spent,
            "stop": np.int32(stop),
            "violation": outputs.constraints and np.array(self.violation, problem.dtype),
            "aux": outputs.aux and self.task.compute_aux(self.point),
        }
        return Result(problem.params(self.point), **fields)


def check_host_trials(loss: Callable[..., Any], space: Any, n: int, **options: Any) -> None:
    """Refuse a problem that `run_host_trials` cannot run."""
    for index in range(n if has_per_trial(options.get("start")) else 1):
        _Task(loss, space, **_select_trial(options, index, n))


def run_host_trials(
    key: Array,
    loss: Callable[..., Any],
    space: Any,
    optimizer: HostOptimizer,
    *,
    n: int,
    progress: bool | None,
    **options: Any,
) -> tuple[Result, float]:
    """The batched result of `n` trials in sequence, and their wall time without compilation."""
    results, seconds, task = [], 0.0, None
    hidden = None if progress is None else not progress
    for index, trial_key in enumerate(tqdm(jax.random.split(key, n), disable=hidden, leave=False)):
        if task is None or has_per_trial(options):
            task = _Task(loss, space, **_select_trial(options, index, n))
        problem, began = HostProblem(task, trial_key), time.perf_counter()
        with contextlib.suppress(_TrialEnded):
            optimizer.run(problem)
        seconds += time.perf_counter() - began
        if not problem._log.count:
            raise ValueError("a HostOptimizer's function returned without calling problem.loss")
        results.append(problem._log.build_result())
    return jax.tree.map(_stack_leaves, *results), seconds


def _stack_leaves(*leaves: Any) -> Any:
    return jnp.asarray(np.stack(leaves)) if is_array(leaves[0]) else leaves[0]


def _select_trial(options: dict[str, Any], index: int, count: int) -> dict[str, Any]:
    """The options with one row of each `PerTrial`."""

    def select_row(leaf: Any) -> Any:
        if not isinstance(leaf, Array | np.ndarray):
            return leaf
        if leaf.shape[:1] != (count,):
            raise ValueError(f"a PerTrial has shape {leaf.shape}, but needs a row for n={count}")
        return leaf[index]

    return jax.tree.map(
        lambda x: jax.tree.map(select_row, x.value) if isinstance(x, PerTrial) else x, options
    )
