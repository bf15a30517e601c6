"""Linearised cross-validation over folds, for rows whose errors are correlated."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve

_MIN_REMAINDER = 1e-6  # of a direction's information, when one fold alone determines it


def index_folds(folds: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """The used rows of each fold, of shape (folds, capacity). Unfilled entries are out of range."""
    members = [np.flatnonzero(is_used & (folds == fold)) for fold in np.unique(folds)]
    # A few capacities let similar tables share their compiled programs.
    capacity = 1 << (max(map(len, members)) - 1).bit_length()
    indices = np.full((len(members), capacity), np.iinfo(np.int32).max, np.int32)
    for row, rows in zip(indices, members, strict=True):
        row[: len(rows)] = rows
    return indices


def cross_validate(
    basis: Array, gene_basis: Array, errors: Array, fold_rows: Array
) -> tuple[Array, Array]:
    """The sum of squared out-of-fold errors, and their design effect.

    The design effect is how many errors carry as much information as one independent error.
    `basis` and `gene_basis` are orthonormal: for each output's weights, and for the shared genes.
    """
    features = jnp.concatenate([basis, gene_basis], axis=1)

    def leave_out(rows: Array) -> Array:
        fold = (jnp.take(array, rows, axis=-1, fill_value=0) for array in (features, errors))
        return jax.vmap(_compute_out_of_fold_errors)(*fold)

    residuals = lax.map(leave_out, fold_rows)
    total = jnp.sum(residuals**2)
    return total, jnp.maximum(jnp.sum(residuals.sum(axis=-1) ** 2) / (total + 1e-300), 1)


def _compute_out_of_fold_errors(features: Array, errors: Array) -> Array:
    """`(I - H)^-1 errors`, for the fold's block `H = features.T @ features` of the hat matrix."""
    features *= (1 - _MIN_REMAINDER) ** 0.5
    feature_count, row_count = features.shape
    if row_count <= feature_count:
        return solve(jnp.eye(row_count) - features.T @ features, errors, assume_a="pos")
    remainder = jnp.eye(feature_count) - features @ features.T  # Woodbury's identity
    return errors + solve(remainder, features @ errors, assume_a="pos") @ features
