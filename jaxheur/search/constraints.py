"""Constraints as one scalar code that ranks every feasible point ahead of every infeasible one.

A feasible point's code is its loss, unchanged. An infeasible point's code grows with its total
violation, and lies in the range of floats whose squares overflow. Optimizers therefore follow
Deb's (2000) feasibility rules with no penalty weight, and with no change to their own code.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.search.integer_loss import round_up_integers
from jaxheur.search.progress import Run
from jaxheur.search.result import Stop


def get_loss_limit(dtype: Any) -> float:
    """The code above all feasible points and below all infeasible ones: 1.8e19 in float32."""
    return 2.0 ** (np.finfo(dtype).maxexp // 2)


def flatten_constraints(values: Any) -> Array:
    """What a constraint function returned, as one vector of the search's dtype."""
    leaves = [jnp.ravel(jnp.asarray(leaf)) for leaf in jax.tree.leaves(values)]
    if not leaves:
        raise ValueError(f"constraints must return an array, not {values!r}")
    for leaf in leaves:
        check_constraint_dtype(leaf.dtype)
    return jnp.concatenate([leaf.astype(jnp.result_type(float)) for leaf in leaves])


def check_constraint_dtype(dtype: Any) -> None:
    # True would count as a violation, which is the opposite of what `x <= limit` means.
    if not (jnp.issubdtype(dtype, jnp.floating) or jnp.issubdtype(dtype, jnp.integer)):
        raise ValueError(
            f"constraints must be real numbers, not {dtype}: write x - limit for x <= limit"
        )


def encode_loss(loss: Any, values: Any, xp: Any = jnp) -> Any:
    """The code of a loss whose constraint `values` lie along the last axis.

    An infeasible point's loss is ignored, so it may be undefined. `xp` is `jax.numpy` or `numpy`.
    """
    limit, tiny = get_loss_limit(values.dtype), np.finfo(values.dtype).tiny
    total = xp.sum(xp.maximum(values, 0), axis=-1)
    # The fourth root fits the range of all positive floats into the range above `limit`.
    infeasible = limit**1.5 * xp.sqrt(xp.sqrt(xp.maximum(total, tiny)))
    feasible = xp.where(xp.isfinite(loss) & (loss < limit), loss, xp.inf)
    return xp.where(total == 0, feasible, xp.where(xp.isfinite(total), infeasible, xp.inf))


def decode_loss(code: Any, xp: Any = jnp) -> Any:
    """The loss of a feasible point, and +inf for any other."""
    return xp.where(code < get_loss_limit(code.dtype), code, xp.inf)


def decode_run(run: Run, values: Any, xp: Any = jnp) -> Run:
    """A finished run with losses in place of codes. `values` are the constraints at its point."""
    tally, code = run.tally, run.tally.loss
    loss = decode_loss(code, xp)
    # An optimum lies within rounding of the boundary, where a second evaluation may fall on the
    # other side. So the code, which the search ranked the point by, decides if it is feasible.
    is_feasible = loss < xp.inf
    is_infeasible = ~is_feasible & (code < xp.inf)
    least = xp.where(is_infeasible, np.finfo(code.dtype).tiny, xp.zeros_like(code))
    largest = xp.max(xp.where(xp.isnan(values), xp.inf, values), initial=0)
    violation = xp.where(is_feasible, 0, xp.maximum(largest, least))
    has_no_error = tally.stop < Stop.OUT_OF_BOUNDS.value
    stop = xp.where(is_infeasible & has_no_error, Stop.NO_FEASIBLE_POINT.value, tally.stop)
    if evidence := run.evidence:
        error = xp.where(is_feasible, evidence.estimate.standard_error, xp.inf)
        estimate = evidence.estimate._replace(standard_error=error)
        selection_loss = decode_loss(evidence.selection_loss, xp)
        evidence = evidence._replace(estimate=estimate, selection_loss=selection_loss)
    return run._replace(
        tally=tally._replace(loss=loss, stop=stop),
        history=decode_loss(run.history, xp),
        evidence=evidence,
        violation=violation,
    )


def constrain_loss(
    loss: Callable[..., Any], constraints: Callable[..., Any], noisy: bool
) -> Callable[..., Any]:
    """The function that returns the code. `constraints` does not get a noisy loss's key."""

    def compute_code(params: Any, *arguments: Any) -> Any:
        value = loss(params, *arguments)
        if (
            isinstance(value, tuple | list | dict | None)
            or np.ndim(value)
            or np.iscomplexobj(value)
        ):
            return value  # `Problem.of` names the fault.
        values = flatten_constraints(constraints(params, *arguments[noisy:]))
        return _refuse_derivative(encode_loss(round_up_integers(value, values.dtype), values))

    return compute_code


NO_DERIVATIVES = (
    "constraints= cannot be used with gradient, levenberg_marquardt or memetic, which would stall "
    "at the first boundary: use the default optimizer, or add a penalty to the loss"
)


@jax.custom_jvp
def _refuse_derivative(code: Array) -> Array:
    return code


@_refuse_derivative.defjvp
def _raise_no_derivative(primals: Any, tangents: Any) -> NoReturn:
    raise ValueError(NO_DERIVATIVES)
