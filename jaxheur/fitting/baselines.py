"""The baselines of a network: a linear model, and a lookup table of the same size."""

import itertools
import math

import numpy as np

from jaxheur.fitting.split import Split
from jaxheur.models.columns import scale_values, unscale_values
from jaxheur.models.scores import Scores, compute_mean_fvu, compute_scores


def fit_linear_weights(split: Split, *, with_validation: bool) -> np.ndarray:
    """Least-squares weights of shape (varying inputs + 1, outputs), with the bias last."""
    x, y = split.scale_rows(split.settings.baseline_rows, with_validation=with_validation)
    # The penalty keeps inputs that are nearly copies from getting huge weights that cancel.
    penalty = 1e-10 * len(x) * np.eye(x.shape[1] + 1)
    return _solve_least_squares(np.column_stack([x, np.ones(len(x))]), y, penalty)


def fit_lookup_table(split: Split, size: int) -> tuple[tuple[int, ...], Scores]:
    """The shape and validation scores of a multilinear table of floats, of about `size` bytes.

    The grid is even. Its values are fitted to the rows that the search saw.
    """
    columns = tuple(column for column in split.inputs if not column.constant)
    shape = _choose_grid(len(columns), size // (4 * len(split.outputs)))
    low, high = scale_values(columns, np.array([(c.low, c.high) for c in columns]).T)
    x, y = split.scale_rows(split.settings.baseline_rows, with_validation=False)
    basis = _build_interpolation_basis((x - low) / (high - low), shape)
    cells = np.eye(math.prod(shape)).reshape(*shape, -1)
    # Smoothing fills the cells that no row falls in.
    steps = [np.diff(cells, axis=axis).reshape(-1, cells.shape[-1]) for axis in range(len(shape))]
    roughness = np.sum([step.T @ step for step in steps], axis=0)
    is_validation = split.is_validation[: split.settings.baseline_rows]
    tables = [
        _solve_least_squares(basis, y, weight * roughness)
        for weight in split.settings.lookup_smoothing
    ]
    predictions = [unscale_values(split.outputs, basis[is_validation] @ table) for table in tables]
    return shape, min(
        (
            compute_scores(p, split.y[: split.settings.baseline_rows][is_validation])
            for p in predictions
        ),
        key=compute_mean_fvu,
    )


def _solve_least_squares(basis: np.ndarray, y: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    def solve(column: np.ndarray) -> np.ndarray:
        rows = basis[~np.isnan(column)]
        return np.linalg.solve(rows.T @ rows + penalty, rows.T @ column[~np.isnan(column)])

    return np.column_stack([solve(column) for column in y.T])


def _choose_grid(inputs: int, cells: int) -> tuple[int, ...]:
    """The squarest grid with at most that many cells, and at least two along each input."""
    shape = [2] * inputs
    for axis in itertools.cycle(range(inputs)):
        if math.prod(shape) // shape[axis] * (shape[axis] + 1) > cells:
            break
        shape[axis] += 1
    return tuple(shape)


def _build_interpolation_basis(fractions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each row's weight on each cell, for inputs from 0 to 1."""
    weights = np.ones((len(fractions), 1))
    for column, size in zip(fractions.T, shape, strict=True):
        hats = np.maximum(1 - abs(column[:, None] * (size - 1) - np.arange(size)), 0)
        weights = (weights[:, :, None] * hats[:, None]).reshape(len(fractions), -1)
    return weights
