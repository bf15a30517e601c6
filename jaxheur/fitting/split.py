"""A table made ready for the search: checked, scaled, shuffled, and with validation rows."""

from dataclasses import dataclass

import numpy as np

from jaxheur.fitting.folds import Folds, assign_folds
from jaxheur.fitting.settings import FitSettings
from jaxheur.models.columns import Columns, scale_values
from jaxheur.models.data import as_data, build_training_columns
from jaxheur.models.formatting import format_count
from jaxheur.models.outliers import remove_sentinels
from jaxheur.structure.arguments import TableLike

MIN_ROWS = 8


@dataclass(frozen=True, eq=False)
class Split:
    """Shuffled rows in the user's units. Any prefix is a sample that covers the inputs."""

    inputs: Columns
    outputs: Columns
    x: np.ndarray
    y: np.ndarray  # NaN where missing
    is_validation: np.ndarray  # whether each row is hidden from the search
    folds: Folds
    notes: tuple[str, ...]
    table: tuple[np.ndarray, np.ndarray]  # all the user's inputs and outputs, in their order
    settings: FitSettings

    @staticmethod
    def create(inputs: TableLike, outputs: TableLike, seed: int, settings: FitSettings) -> Split:
        given_x, input_notes = remove_sentinels(as_data(inputs, "x"))
        given_y, output_notes = remove_sentinels(as_data(outputs, "y"))
        input_columns, output_columns, notes = build_training_columns(given_x, given_y, MIN_ROWS)
        notes += input_notes + output_notes
        x, y = given_x.values, given_y.values
        x[:, [c.constant for c in input_columns]] = [c.low for c in input_columns if c.constant]
        rows = np.flatnonzero(~np.isnan(x).any(axis=1) & ~np.isnan(y).all(axis=1))
        if len(rows) < len(x):
            incomplete = format_count(len(x) - len(rows), "row")
            notes += (f"Left out {incomplete} with a missing input, or with no output.",)
        rng = np.random.default_rng(seed)
        rows = _promote_rare_rows(rng.permutation(rows), x, input_columns, rng, settings)
        # An output that was seldom measured is represented in any prefix.
        present = ~np.isnan(y[rows])
        priorities = np.where(present, np.cumsum(present, axis=0, dtype=np.int32), len(x)).min(
            axis=1
        )
        rows = rows[np.argsort(priorities, kind="stable")][: settings.final_rows]
        distinct = _find_distinct_rows(
            scale_values(input_columns, x[rows]),
            scale_values(output_columns, y[rows]),
            rng,
            settings,
        )
        if len(distinct) < len(rows):
            notes += (
                f"Left out {format_count(len(rows) - len(distinct), 'repeat')} of other rows.",
            )
        rows = rows[distinct]
        folds = assign_folds(scale_values(input_columns, x[rows]), rows, settings)
        is_validation = _mask_validation_rows(y[rows], folds.indices, settings)
        return Split(
            input_columns,
            output_columns,
            x[rows],
            y[rows],
            is_validation,
            folds,
            notes,
            (x, y),
            settings,
        )

    @property
    def varying(self) -> list[bool]:
        return [not column.constant for column in self.inputs]

    def scale_rows(self, rows: int, *, with_validation: bool) -> tuple[np.ndarray, np.ndarray]:
        """The first rows, scaled. Without `with_validation`, validation outputs are NaN."""
        x, y = scale_values(self.inputs, self.x[:rows]), scale_values(self.outputs, self.y[:rows])
        if not with_validation:
            y[self.is_validation[:rows]] = np.nan
        return x[:, self.varying], y


def _promote_rare_rows(
    rows: np.ndarray,
    x: np.ndarray,
    columns: Columns,
    rng: np.random.Generator,
    settings: FitSettings,
) -> np.ndarray:
    """Move rows from sparse parts of any input's range forward, where a subsample includes them.

    The outputs play no part, since selecting rows by their noise would bias the fit.
    """
    sample_size = settings.search_row_range[0]
    if len(rows) <= sample_size:
        return rows
    density = np.full(len(rows), len(rows))
    for column, values in zip(columns, x.T, strict=True):
        if not column.constant:
            fractions = (values[rows] - column.low) / (column.high - column.low)
            bins = (fractions * (settings.density_bins - 1) + 0.5).astype(np.uint8)
            density = np.minimum(density, np.bincount(bins)[bins])
    # Weighted sampling without replacement, with weights of 1 / density.
    count = sample_size // settings.rare_row_period
    rare = np.sort(np.argpartition(rng.exponential(density), count)[:count])
    return np.insert(
        np.delete(rows, rare), (settings.rare_row_period - 1) * np.arange(count), rows[rare]
    )


def _find_distinct_rows(
    x: np.ndarray, y: np.ndarray, rng: np.random.Generator, settings: FitSettings
) -> np.ndarray:
    """The rows to keep. A copy of a validation row would leak it into training."""
    input_hashes = np.sum(x * rng.normal(size=(1, x.shape[1])), axis=1)
    output_hashes = np.sum(np.nan_to_num(y) * rng.normal(size=(1, y.shape[1])), axis=1)
    firsts = np.unique(input_hashes + 1j * output_hashes, return_index=True)[1]
    # Where the same inputs give different outputs, how often each occurs is information.
    has_copies = len(firsts) >= settings.min_distinct_rows and len(
        np.unique(input_hashes)
    ) > 0.9 * len(firsts)
    return np.sort(firsts) if has_copies else np.arange(len(x))


def _mask_validation_rows(
    y: np.ndarray, folds: np.ndarray | None, settings: FitSettings
) -> np.ndarray:
    # The middle fold of each period is taken, since the ends of a sweep cannot be interpolated.
    positions = np.arange(len(y)) if folds is None else folds - settings.validation_period // 2
    is_validation = positions % settings.validation_period == 0
    for present in ~np.isnan(y.T):
        # An output that was measured in only some folds must still be on both sides.
        if is_validation[present].all() or not is_validation[present].any():
            is_validation[present] = np.arange(present.sum()) % settings.validation_period == 0
    return is_validation
