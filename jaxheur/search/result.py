"""What a search returns."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxheur
from jaxheur.checks import is_traced
from jaxheur.values import frozen


class Stop(enum.IntEnum):
    """Why a search stopped."""

    BUDGET = 0
    TARGET = 1
    NO_PROGRESS = 2
    NO_FINITE_LOSS = 3
    TIME_LIMIT = 4
    INTERRUPTED = 5
    # Errors in a custom optimizer or schedule, which compiled code cannot raise.
    OUT_OF_BOUNDS = 6
    OVER_BUDGET = 7
    INVALID_TEMPERATURE = 8
    NO_FEASIBLE_POINT = 9  # Set only on a finished search, so never inside another one.


@frozen
class Result:
    """The outcome of a search. Under `vmap` or `trials`, every field has leading axes."""

    params: Any
    loss: Array  # of `params`; +inf if no feasible point had a finite loss
    evaluations: Array
    skipped: Array  # evaluations that remembered results made unnecessary
    history: Array  # the best loss so far, at evenly spaced steps
    history_evaluations: Array  # the evaluations spent at those steps
    stop: Array  # a `Stop`
    # With `noisy=True`, `loss` is a mean of fresh draws, and these two are set.
    standard_error: Array | None = None  # of `loss`
    selection_loss: Array | None = None  # a mean of other draws, by which `best` ranks trials
    violation: Array | None = None  # with `constraints`: the largest positive entry, or 0
    aux: Any = None  # with `has_aux=True`: the loss's second output at `params`
    diagnostics: dict[str, Array] | None = None  # with `diagnostics=True`: at `history`'s steps
    state: Any = None  # with `keep_state=True`: a `SearchState`, which `resume=` continues

    @property
    def reason(self) -> Any:
        """`stop` in words, such as "budget" or "no finite loss"; an array of them for a batch."""
        words = np.array([stop.name.lower().replace("_", " ") for stop in Stop], dtype=object)
        return words[np.asarray(self.stop)]

    def best(self) -> "Result":
        """The trial with the lowest loss in a batch, or the least violation if none is feasible."""
        # The lowest of many estimates is biased, so the reported one takes no part in the ranking.
        losses = self.loss if self.selection_loss is None else self.selection_loss
        if self.violation is not None:
            losses = jnp.where(jnp.any(losses < jnp.inf), losses, self.violation)
        index = jnp.unravel_index(jnp.argmin(losses), losses.shape)
        return jax.tree.map(lambda x: x[index] if isinstance(x, Array | np.ndarray) else x, self)

    def _repr_html_(self) -> str | None:
        return jaxheur.report.result_html(self)  # Loaded only when a notebook asks.

    def __repr__(self) -> str:
        if is_traced(self) or not isinstance(self.loss, Array | np.ndarray):
            return f"Result(loss={self.loss})"
        loss, spent = np.asarray(self.loss), np.max(np.asarray(self.evaluations))
        reasons = ", ".join(sorted(set(np.ravel(self.reason))))
        if self.violation is not None and np.any(violation := np.asarray(self.violation)):
            least = violation.min()
            feasible = f"{np.count_nonzero(violation == 0):,} feasible"
            reasons += f"; violation {least:.4g}" if least else f"; {feasible}"
        if loss.ndim == 0:
            error = "" if self.standard_error is None else f" ± {self.standard_error:.2g}"
            return f"Result(loss {loss:.4g}{error} after {spent:,} evaluations; stopped: {reasons})"
        best = (
            loss.min()
            if self.selection_loss is None
            else loss.flat[int(self.selection_loss.argmin())]
        )
        return (
            f"Result({loss.size:,} trials: best loss {best:.4g}, median "
            f"{np.median(loss):.4g}, after up to {spent:,} evaluations; stopped: {reasons})"
        )
