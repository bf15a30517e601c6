"""What a multiobjective search returns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxheur.checks import is_traced
from jaxheur.search.multiobjective.hypervolume import compute_hypervolume
from jaxheur.values import frozen


@frozen
class ParetoFront:
    """The final population. Valid rows come first, in ascending order of the first objective.

    Under `vmap`, every field has leading axes.
    """

    params: Any  # every array has a leading axis of rows
    losses: Array  # (rows, objectives); all +inf where one objective was not finite
    valid: Array  # feasible, finite, not dominated, and not a repeat of an earlier row's losses
    violation: Array  # each row's largest positive constraint value, or 0
    evaluations: Array

    def get_params(self, index: Any) -> Any:
        """The parameters of one row, as the losses receive them."""
        if self.valid.ndim != 1:
            raise ValueError("get_params takes one front, not a batch: select one with jh.take")
        return jax.tree.map(lambda x: x[index] if getattr(x, "ndim", 0) else x, self.params)

    def compute_hypervolume(self, reference: ArrayLike) -> Array:
        """The volume that the valid rows dominate, up to `reference`; one for each of a batch."""
        losses = jnp.where(self.valid[..., None], self.losses, jnp.inf)
        return compute_hypervolume(losses, reference)

    def __repr__(self) -> str:
        if is_traced(self) or not isinstance(self.losses, Array | np.ndarray):
            return f"ParetoFront(losses={self.losses})"
        counts = np.sum(np.asarray(self.valid), axis=-1)
        if counts.ndim:
            summary = f"{counts.size:,} fronts of {counts.min():,} to {counts.max():,} points"
        elif counts:
            summary = f"{counts:,} points of {self.losses.shape[-1]} objectives"
        elif np.isfinite(np.asarray(self.losses)).any():
            summary = f"no feasible point, lowest violation {self.violation[0]:.4g},"
        else:
            summary = "no finite losses"
        return f"ParetoFront({summary} after {np.max(self.evaluations):,} evaluations)"
