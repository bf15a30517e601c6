"""evosax's algorithms inside `minimize`, which adds bounds, discrete genes and restarts."""

import contextlib
import dataclasses
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.checks import check_count
from jaxheur.extras import require
from jaxheur.search.optimizer import PopulationOptimizer
from jaxheur.search.problem import Problem
from jaxheur.search.restarts import Restarting
from jaxheur.search.warm_start import estimate_step_fraction
from jaxheur.space import Point
from jaxheur.values import frozen, static

_WIDTH = 4.0  # of the bounds in evosax's coordinates, where its usual first deviation is 1
_MARGIN = 0.01  # of the span: a strip outside each bound that maps onto the bound itself
_EAGER_ALGORITHMS = {"CMAAnchoredLES", "LM_MA_ES"}  # Their constructors need concrete arrays.


class EvosaxState(NamedTuple):
    inner: Any
    vectors: Array  # the last batch, in evosax's coordinates
    lowest: Array  # the lowest best and the lowest mean loss of any batch


@frozen
class Evosax(Restarting):
    settings: dict[str, Any]
    algorithm: Callable[..., Any] = static()
    population: int | None = static()

    def size(self, problem: Problem) -> int:
        # Twice CMA-ES's usual size, and so even, as mirrored sampling needs.
        return self.population or 2 * (4 + int(3 * math.log(problem.reals + problem.choices)))

    def steps(self, problem: Problem) -> int:
        problem.refuse_permutations("evosax")
        return super().steps(problem)

    def begin_run(self, key: Array, points: Point, losses: Array, problem: Problem) -> EvosaxState:
        vectors = _encode(points, problem)
        with self._built(problem) as (algorithm, params):
            if hasattr(algorithm, "get_population"):
                inner = algorithm.init(key, vectors, losses, params)
            else:
                inner = algorithm.init(key, vectors[jnp.argmin(losses)], params)
                if problem.start is not None and "std_init" not in self.settings:
                    inner = _limit_deviation(inner, estimate_step_fraction(points, losses, problem))
        return EvosaxState(inner, vectors, _summary(losses))

    def propose(self, key: Array, run: EvosaxState, problem: Problem) -> tuple[EvosaxState, Point]:
        with self._built(problem) as (algorithm, params):
            vectors, inner = algorithm.ask(key, run.inner, params)
        # An algorithm that has broken down stands still until it is restarted.
        vectors = jnp.where(jnp.isfinite(vectors), vectors.astype(problem.dtype), run.vectors)
        return EvosaxState(_typed_like(run.inner, inner), vectors, run.lowest), _decode(
            vectors, problem
        )

    def learn(
        self, key: Array, run: EvosaxState, points: Point, losses: Array, problem: Problem
    ) -> EvosaxState:
        # Where `refine` has moved a gene, the algorithm hears of the move.
        moved = _encode(points, problem) - _encode(_decode(run.vectors, problem), problem)
        vectors = run.vectors + jnp.where(_rising(run.vectors, problem), moved, -moved)
        # Some algorithms do sums on losses, so a failure counts as worse than all, but finite.
        finite = losses < jnp.inf
        worst = jnp.max(losses, where=finite, initial=run.lowest[0])
        fitness = jnp.where(finite, losses, 2 * worst - run.lowest[0] + 1e-3 * jnp.abs(worst))
        with self._built(problem) as (algorithm, params):
            if hasattr(algorithm, "get_population"):
                fitness = losses  # These compare across batches, where that stand-in could win.
            inner, _ = algorithm.tell(key, vectors, fitness, run.inner, params)
        lowest = jnp.minimum(run.lowest, _summary(losses))
        return EvosaxState(_typed_like(run.inner, inner), vectors, lowest)

    def standings(self, run: EvosaxState) -> Array:
        return run.lowest

    @contextlib.contextmanager
    def _built(self, problem: Problem) -> Iterator[tuple[Any, Any]]:
        """The algorithm and its parameters, under the promotion rules that it was written for."""
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            algorithm, params = _construct(self.algorithm, self.size(problem), problem)
            known = [field.name for field in dataclasses.fields(params)]
            if unknown := sorted(set(self.settings) - set(known)):
                raise ValueError(
                    f"{type(algorithm).__name__} has no setting {unknown[0]!r}: "
                    f"it has {', '.join(known) or 'none'}"
                )
            yield algorithm, params.replace(**self.settings)


def _construct(
    factory: Callable[..., Any], population_size: int, problem: Problem
) -> tuple[Any, Any]:
    """An algorithm and its default parameters."""
    shape, options = (problem.reals + problem.choices,), {}
    if _has_required_parameter(factory, "sampling_fn"):
        bounds = -_WIDTH / 2, _WIDTH / 2
        options["sampling_fn"] = lambda key: jax.random.uniform(key, shape, problem.dtype, *bounds)
    # Evaluating each operation at once is slow, so only the algorithms that need it do so.
    is_eager = _get_class_names(factory) & _EAGER_ALGORITHMS
    with jax.ensure_compile_time_eval() if is_eager else contextlib.nullcontext():
        solution = jnp.zeros(shape, problem.dtype)
        algorithm = factory(population_size=population_size, solution=solution, **options)
        return algorithm, algorithm.default_params


def _has_required_parameter(factory: Callable[..., Any], name: str) -> bool:
    parameter = inspect.signature(factory).parameters.get(name)
    return parameter is not None and parameter.default is parameter.empty


def _get_class_names(factory: Any) -> set[str]:
    """The names of an algorithm's class and its bases, also through a `functools.partial`."""
    return {base.__name__ for base in getattr(getattr(factory, "func", factory), "__mro__", ())}


def _limit_deviation(inner: Any, fraction: Array) -> Any:
    """An algorithm's first state, with a standard deviation of at most `fraction` of the span."""
    if not hasattr(inner, "std"):
        return inner
    return _typed_like(inner, inner.replace(std=jnp.minimum(inner.std, _WIDTH * fraction)))


def _summary(losses: Array) -> Array:
    return jnp.stack([losses.min(), losses.mean()])


def _typed_like(old: Any, new: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.asarray(b, jnp.asarray(a).dtype), old, new)


def _frame(problem: Problem) -> tuple[Array, Array, Array]:
    """Each gene's centre, span and whether it has two bounds. A choice is a row of equal bins."""
    options = problem.options.astype(problem.dtype)
    bounded = jnp.isfinite(problem.low) & jnp.isfinite(problem.high)
    edge = jnp.clip(0, problem.low, problem.high)
    centre = jnp.where(bounded, problem.low + problem.span / 2, edge)
    return (
        jnp.append(centre, options / 2)[None],
        jnp.append(problem.span, options)[None],
        jnp.append(bounded, jnp.ones(problem.choices, bool))[None],
    )


def _encode(points: Point, problem: Problem) -> Array:
    centre, span, _ = _frame(problem)
    genes = jnp.concatenate([points.reals, points.choices.astype(problem.dtype) + 0.5], axis=1)
    return jnp.where(span > 0, _WIDTH * (genes - centre) / span, 0)


def _mirrorings(vectors: Array, problem: Problem) -> Array:
    """How many walls lie between each coordinate and the bounds' own copy of the space."""
    return jnp.where(_frame(problem)[2], jnp.round(vectors / (_WIDTH * (1 + 2 * _MARGIN))), 0)


def _rising(vectors: Array, problem: Problem) -> Array:
    return _mirrorings(vectors, problem) % 2 == 0


def _decode(vectors: Array, problem: Problem) -> Point:
    """Mirror the space at its bounds. Clipping alone would leave a plateau to get lost on."""
    centre, span, _ = _frame(problem)
    offsets = vectors / _WIDTH - _mirrorings(vectors, problem) * (1 + 2 * _MARGIN)
    genes = centre + span * jnp.where(_rising(vectors, problem), offsets, -offsets)
    choices = jnp.clip(genes[:, problem.reals :].astype(jnp.int32), 0, problem.options[None] - 1)
    return Point(problem.clip(genes[:, : problem.reals]), choices)


def evosax(
    algorithm: str | Callable[..., Any] = "CMA_ES", population: int | None = None, **settings: Any
) -> PopulationOptimizer:
    """An algorithm of evosax, which sees each gene's bounds as -2 to 2.

    Args:
        algorithm: its name in `evosax.algorithms`, its class, or a `functools.partial` of that.
        population: by default, it grows with the logarithm of the number of genes.
        settings: fields of the algorithm's `default_params` to replace, such as `std_init`.
    """
    table = require("evosax.algorithms", extra="evosax").algorithms
    if isinstance(algorithm, str):
        if algorithm not in table:
            raise ValueError(f"evosax has no {algorithm!r}: choose from {', '.join(sorted(table))}")
        algorithm = table[algorithm]
    if not callable(algorithm):
        raise ValueError("pass the algorithm's name or class, not an instance of it")
    if "SV_ES" in _get_class_names(algorithm):
        raise ValueError(
            f"{getattr(algorithm, 'func', algorithm).__name__} evolves several populations at "
            "once, which jh.evosax does not support: use CMA_ES or Open_ES"
        )
    if population is not None:
        check_count("population", population)
    return Evosax(settings, algorithm, population)
