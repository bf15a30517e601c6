"""Assigning dependent rows to folds, so that no row is validated by its own near-copies."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from jaxheur.fitting.replicates import label_replicates
from jaxheur.fitting.settings import FitSettings


class Folds(NamedTuple):
    indices: np.ndarray | None  # each row's fold; None if rows are validated one by one
    unit: str  # the unit of validation, for the summary
    warnings: tuple[str, ...]


def assign_folds(inputs: np.ndarray, row_numbers: np.ndarray, settings: FitSettings) -> Folds:
    """Folds for scaled, shuffled rows. `row_numbers` gives their order in the user's table."""
    if len(inputs) < settings.min_fold_groups:
        return Folds(None, "random rows", ())
    labels = label_replicates(inputs, settings)
    warnings = ()
    if labels is not None and (point_count := len(np.unique(labels))) < settings.min_fold_groups:
        labels = None
        warnings = (
            f"The table has only {point_count} distinct operating points. The validation scores "
            "hold at those points, and say nothing of inputs between them.",
        )

    table_order = np.argsort(row_numbers)
    groups = np.arange(len(inputs)) if labels is None else labels[table_order]
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    group_order = np.argsort(first_rows)
    points = inputs[table_order[first_rows[group_order]]]
    slow_inputs = points[:, _find_slow_inputs(points, settings)]
    if slow_inputs.size:
        group_folds = _cut_blocks(slow_inputs, settings)[np.argsort(group_order)]
        unit = "blocks of consecutive rows"
    elif labels is not None:
        # The labels are in farthest-first order, so this spreads each fold over the inputs' range.
        group_folds = np.arange(len(points)) % settings.fold_count
        unit = "whole operating points"
    else:
        return Folds(None, "random rows", warnings)
    return Folds(group_folds[groups][np.argsort(table_order)], unit, warnings)


def _find_slow_inputs(points: np.ndarray, settings: FitSettings) -> list[int]:
    """The columns that are serially correlated, other than because the table was sorted."""
    position = np.arange(len(points)) - (len(points) - 1) / 2
    threshold = max(settings.min_autocorrelation, 3 / len(points) ** 0.5)
    slow_inputs = []
    for index in np.flatnonzero(~_mask_sort_keys(points)):
        ranks = rankdata(points[:, index]) - (len(points) + 1) / 2
        # Sorting gives a trend to each column that is correlated with the sort key.
        ranks -= position * (ranks @ position) / (position @ position)
        if ranks[1:] @ ranks[:-1] > threshold * (ranks @ ranks):
            slow_inputs.append(int(index))
    return slow_inputs


def _mask_sort_keys(points: np.ndarray) -> np.ndarray:
    """Which columns are monotonic wherever the earlier sort keys are constant, as in a grid."""
    steps = np.sign(np.diff(points, axis=0))
    is_key = np.zeros(points.shape[1], bool)
    # Any column is monotonic over runs of two rows.
    while (is_boundary := steps[:, is_key].any(axis=1)).mean() < 0.4:
        runs = np.cumsum(is_boundary)
        is_monotonic = np.array(
            [
                not np.intersect1d(*(runs[(column == s) & ~is_boundary] for s in (-1, 1))).size
                for column in steps.T
            ]
        )
        if np.array_equal(is_monotonic, is_key):
            break
        is_key = is_monotonic
    return is_key


def _cut_blocks(points: np.ndarray, settings: FitSettings) -> np.ndarray:
    """Each point's block. Boundaries move to the largest step nearby, such as a new set point."""
    block_count = min(settings.fold_count, len(points))
    length = len(points) / block_count
    slack = int(settings.block_boundary_slack * length)
    steps = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1)
    boundaries = [
        centre - slack + steps[centre - slack : centre + slack + 1].argmax()
        for centre in np.rint(length * np.arange(1, block_count)).astype(int)
    ]
    return np.searchsorted(boundaries, np.arange(len(points)), side="right")
