"""What every optimizer promises, as checks that you can run on your own.

`check(optimizer)` runs them all, and raises AssertionError at the first broken promise. Everything
runs under strict dtype and rank promotion. Compiling is most of the cost, so the cases of
`check_search` differ only in their arguments, and share one program.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.search.loop import Search
from jaxheur.search.optimizer import Optimizer
from jaxheur.search.problem import LeastSquares
from jaxheur.search.result import Result, Stop
from jaxheur.space import Choice, Real

_SEEDS, _EVALUATIONS = 16, 20_000
_CENTRE = (0.3, -0.6, 0.1, 0.7, -0.2)
_BEST_CHOICES = (2, 0, 3)
_CONSTANTS = {"count": 3, "name": "fixed", "array": np.array([1.5, 2.5], np.float32)}
# No point inside the bounds has a loss below its square. A point outside has a loss of 0, so a
# search that evaluates one reports it.
_FLOOR = 1e-7


class Case(NamedTuple):
    """A bowl in five reals, with three choices that move it. The defaults give a plain bowl."""

    options: int = 1
    centre: tuple[float, ...] = _CENTRE
    low: tuple[float, ...] = (-1.0,) * 5
    high: tuple[float, ...] = (1.0,) * 5
    unit: float = 1.0  # of the reals
    gain: float = 1.0  # of the residuals
    slope: float = 1.0
    fails_below: float = -2.0  # in the first real, which starts at -0.9
    failure: float = np.nan
    least: float = 0.0  # the lowest loss inside the bounds


CASES = {
    "bowl": Case(),
    "mixed genes": Case(options=4),
    "loss times 1e-9": Case(gain=1e-9**0.5),
    "loss times 1e9": Case(gain=1e9**0.5),
    "bounds times 1e5": Case(unit=1e5),
    "optimum on a bound": Case(centre=(1.1, -1.1, *_CENTRE[2:]), least=0.02),
    "equal bounds": Case(low=(-1, -0.6, -1, -1, -1), high=(1, -0.6, 1, 1, 1)),
    "NaN at the start and over half the space": Case(fails_below=0.0),
    "infinity at the start and over half the space": Case(fails_below=0.0, failure=-np.inf),
    "flat loss": Case(slope=0.0),
    "no finite loss": Case(fails_below=2.0, least=np.inf),
}


def _residuals(params: dict[str, Any], case: Case) -> Array:
    reals, choices = params["reals"], params["choices"]
    low, high = case.low * case.unit, case.high * case.unit  # pyright: ignore[reportOperatorIssue]
    inside = jnp.all((low <= reals) & (reals <= high))
    inside &= jnp.all((choices >= 0) & (choices.astype(reals.dtype) < case.options))
    wrong = (choices != jnp.array(_BEST_CHOICES, choices.dtype)) & (case.options > 1)
    wrong = wrong.astype(reals.dtype)
    offsets = reals / case.unit - jnp.asarray(case.centre) + 0.1 * jnp.pad(wrong, (0, 2))
    residuals = jnp.append(case.slope * jnp.append(offsets, 0.5 * wrong), _FLOOR)
    # Three times each, so that the mean square of the nine is the plain sum of squares.
    residuals = jnp.where(reals[0] < case.fails_below * case.unit, case.failure, 3 * residuals)
    return jnp.where(inside, case.gain * residuals, 0)


_LOSS = LeastSquares(_residuals)


@jax.jit
def _run_seeds(search: Search) -> Any:
    return jax.vmap(search.run)(jax.random.split(jax.random.key(0), _SEEDS))


@jax.jit
def _losses_of(genes: dict[str, Array], case: Case) -> Array:
    losses = jax.vmap(_LOSS, (0, None))(genes, case)
    return jnp.where(jnp.isfinite(losses), losses, jnp.inf)


def check_search(
    optimizer: Optimizer, name: str, derivative_free: bool = True, *, discrete: bool = True
) -> None:
    """Run one of `CASES` on 16 seeds, with 20,000 evaluations each."""
    given = CASES[name]
    case = Case._make(np.asarray(field, np.float32) for field in given)
    low, high = case.low * case.unit, case.high * case.unit  # pyright: ignore[reportOperatorIssue]
    choices = Choice(given.options, 3) if discrete else np.zeros(3, np.int32)
    space = {"reals": Real(low, high), "choices": choices, **_CONSTANTS}
    reals = np.clip(np.full(5, -0.9, np.float32) * case.unit, low, high)
    start = {"reals": reals, "choices": np.zeros(3, np.int32), **_CONSTANTS}
    with _strictly(x64=False):
        search = Search.of(
            _LOSS, space, optimizer, evaluations=_EVALUATIONS, args=(case,), start=start
        )
        result = search.result(jax.device_get(_run_seeds(search)))
        choices = np.broadcast_to(result.params["choices"], (_SEEDS, 3))
        losses = _losses_of({"reals": result.params["reals"], "choices": choices}, case)

    is_inside = (result.loss > 0) & (result.stop != Stop.OUT_OF_BOUNDS)
    _require(np.all(is_inside), name, "a point outside the bounds was evaluated")
    _require_honest(result, np.asarray(losses), 1e-10 * given.gain**2, _EVALUATIONS, name)
    kept = all(np.array_equal(result.params[key], value) for key, value in _CONSTANTS.items())
    _require(kept, name, "a constant was changed")
    if given.least == np.inf:
        return
    excess, first = (
        np.asarray(loss) / given.gain**2 - given.least
        for loss in (result.loss, np.asarray(result.history)[:, 0])
    )
    _require(np.all(excess < np.inf), name, "the search stalled where the loss is not finite")
    if given.slope == 0:
        return
    if not derivative_free:
        _require(np.all(excess < first), name, "a search made no progress")
    elif given.options > 1:
        _require(np.all(excess < 1e-3), name, f"only {np.sum(excess < 1e-3)} of 16 seeds solved it")
    else:
        share = np.median(excess / np.minimum(first, 1))
        _require(share < 1e-6, name, f"the loss fell only to {share:.2g} of its start")


def _run_once(loss: LeastSquares, space: Any, optimizer: Optimizer, budget: int) -> Result:
    search = Search.of(loss, space, optimizer, evaluations=budget)
    # So short a search takes less time than optimizing its program would.
    run = jax.jit(Search.run, compiler_options={"xla_backend_optimization_level": 0})
    return jax.device_get(search.result(jax.device_get(run(search, jax.random.key(0)))))


def check_budget(optimizer: Optimizer) -> None:
    """Count the calls of a loss of one float64 real, under budgets that no batch divides."""
    name, seen = "budget", []

    def record(reals: np.ndarray) -> np.ndarray:
        seen.extend(np.ravel(reals))
        return np.zeros(reals.shape, np.int32)

    def residuals(x: Array) -> Array:
        # As float32, since a callback's thread does not see this one's `enable_x64`.
        shown = jax.lax.stop_gradient(x).astype(jnp.float32)
        shape = jax.ShapeDtypeStruct((), jnp.int32)
        zero = jax.pure_callback(record, shape, shown, vmap_method="expand_dims")
        return x - 0.25 + zero.astype(x.dtype)

    def search(budget: int) -> Result:
        seen.clear()
        result = _run_once(LeastSquares(residuals), Real(-1, 1), optimizer, budget)
        _require(len(seen) <= budget, name, f"{len(seen)} evaluations were made, of {budget}")
        return result

    with _strictly(x64=True):
        try:
            search(1)
        except ValueError as error:
            _require("budget" in str(error), name, f"an error does not name the budget: {error}")
        result = search(2003)
    _require(np.all(np.abs(seen) <= 1), name, "a point outside the bounds was evaluated")
    _require(result.loss.dtype == np.float64, name, "a float64 search gave a float32 loss")
    _require_honest(result, (result.params - 0.25) ** 2, 1e-28, 2003, name)


def check_one_choice(optimizer: Optimizer) -> None:
    """Search a space that is one choice and nothing else."""
    costs = np.array([3.0, 2.0, 4.0, 1.0, 5.0], np.float32)
    with _strictly(x64=True):
        loss = LeastSquares(lambda index: jnp.asarray(costs)[index])
        result = _run_once(loss, Choice(5), optimizer, 2003)
    _require(result.params == 3, "one choice", "the best of five values was not found")
    _require_honest(result, costs[result.params] ** 2, 0, 2003, "one choice")


def check(optimizer: Optimizer, derivative_free: bool = True, *, discrete: bool = True) -> None:
    """Run every check.

    Args:
        derivative_free: if False, progress is required, but no solutions.
        discrete: if False, every space has only real genes.
    """
    for name, case in CASES.items():
        if discrete or case.options == 1:
            check_search(optimizer, name, derivative_free, discrete=discrete)
    check_budget(optimizer)
    if derivative_free and discrete:
        check_one_choice(optimizer)


@contextlib.contextmanager
def _strictly(x64: bool) -> Iterator[None]:
    with (
        jax.enable_x64(x64),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        yield


def _require_honest(result: Result, losses: Any, rounding: float, budget: int, name: str) -> None:
    history, loss = np.asarray(result.history), np.asarray(result.loss)
    same = np.allclose(loss, losses, rtol=1e-2, atol=rounding)
    _require(same, name, "the reported loss is not the loss of the reported parameters")
    _require(np.all(history[..., 1:] <= history[..., :-1]), name, "the best so far rose")
    _require(np.all(np.asarray(result.evaluations) <= budget), name, "the budget was exceeded")


def _require(kept: Any, name: str, complaint: str) -> None:
    if not kept:
        raise AssertionError(f"{name}: {complaint}")
