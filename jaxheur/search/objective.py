"""From the user's functions to a `Problem`, and to the outputs that only the result needs."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxheur.search.arguments import split_static_args
from jaxheur.search.constraints import NO_DERIVATIVES, constrain_loss, flatten_constraints
from jaxheur.search.keys import loss_key
from jaxheur.search.optimizer import take
from jaxheur.search.problem import LeastSquares, Problem
from jaxheur.search.traced import Traced, trace
from jaxheur.space import Layout, Point

type Function = Callable[..., Any]


class Outputs(NamedTuple):
    """Functions that run once, on the result. They take the arguments of `Problem.functions`."""

    aux: Traced | None = None
    constraints: Traced | None = None


def build_problem(
    loss: Function,
    space: Any,
    needs_residuals: bool,
    *,
    args: tuple[Any, ...] = (),
    noisy: bool = False,
    constraints: Function | None = None,
    has_aux: bool = False,
    **options: Any,
) -> tuple[Problem, Outputs]:
    """The options are those of `minimize`."""
    if constraints is not None and not callable(constraints):
        raise ValueError(
            "constraints must be one function that returns an array, "
            f"not {type(constraints).__name__}"
        )
    if constraints is not None and needs_residuals:
        raise ValueError(NO_DERIVATIVES)
    if needs_residuals and not isinstance(loss, LeastSquares):
        loss = LeastSquares(loss)
    noisy, (args, restore_args) = bool(noisy), split_static_args(args)
    if restore_args is not None:
        loss = _bind_static_args(loss, restore_args, 1 + noisy)
        constraints = constraints and _bind_static_args(constraints, restore_args, 1)
    with_aux = loss.residuals if isinstance(loss, LeastSquares) else loss
    if has_aux:
        value = _select_output(with_aux, 0)
        is_least_squares = isinstance(loss, LeastSquares)
        loss = dataclasses.replace(loss, residuals=value) if is_least_squares else value
    if constraints is not None:
        loss = constrain_loss(loss, constraints, noisy)
    problem = Problem.of(loss, space, args=args, noisy=noisy, **options)
    outputs = Outputs()
    if has_aux:
        outputs = outputs._replace(aux=_trace_output(_select_output(with_aux, 1), problem, noisy))
    if constraints is not None:
        traced = _trace_output(lambda *xs: flatten_constraints(constraints(*xs)), problem, False)
        outputs = outputs._replace(constraints=traced)
    return problem, outputs


def compute_output(function: Traced, key: Array, point: Point, problem: Problem) -> Any:
    return function(loss_key(key), point, problem.layout, problem.args)


def _trace_output(function: Function, problem: Problem, takes_key: bool) -> Traced:
    def call(key: Array, point: Point, layout: Layout, args: tuple[Any, ...]) -> Any:
        return function(layout.decode(point), *([key] if takes_key else []), *args)

    def make_example() -> tuple[Array, Point]:
        key = loss_key(jax.random.key(0))
        return key, take(problem.sample(key, 1), 0)

    return trace(call, *jax.eval_shape(make_example), problem.layout, problem.args)


def _select_output(function: Function, index: int) -> Function:
    def call(*arguments: Any) -> Any:
        pair = function(*arguments)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            found = f"{len(pair)} values" if isinstance(pair, tuple | list) else "one value"
            raise ValueError(f"with has_aux=True the loss must return (value, aux), not {found}")
        return pair[index]

    return call


def _bind_static_args(function: Function, restore_args: Function, leading_count: int) -> Function:
    """`function` of the traced arguments. The first `leading_count` are not part of `args`."""
    if isinstance(function, LeastSquares):
        parts = function.residuals, function.normal_equations
        residuals, normal_equations = (
            part and _bind_static_args(part, restore_args, leading_count) for part in parts
        )
        return dataclasses.replace(function, residuals=residuals, normal_equations=normal_equations)
    return lambda *xs: function(*xs[:leading_count], *restore_args(xs[leading_count:]))
