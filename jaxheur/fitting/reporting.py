"""What a fitted model's summary says: its scores beside the references, notes and warnings."""

import dataclasses

import numpy as np

from jaxheur.fitting.baselines import fit_lookup_table
from jaxheur.fitting.split import Split
from jaxheur.models.data import Data
from jaxheur.models.outliers import collect_outlier_warnings
from jaxheur.models.scores import CLOSE_FVU
from jaxheur.models.static_model import StaticModel


def annotate_model(
    model: StaticModel, linear: StaticModel, split: Split, trained_rows: int, notes: tuple[str, ...]
) -> StaticModel:
    """`trained_rows` is how many rows the model was last trained on, or 0 for the search's own."""
    settings = split.settings
    rows = slice(min(trained_rows or settings.scored_rows, settings.scored_rows))
    scores = model.scores | {
        "training": model.score(split.x[rows], split.y[rows]),
        "baseline": linear.scores["validation"],
    }
    validation_count = int(split.is_validation[: settings.scored_rows].sum())
    source = (
        f"The validation scores come from {validation_count:,} rows that the search did not see: "
        f"{split.folds.unit}."
    )
    if trained_rows:
        source += f" The model was then trained on {trained_rows:,} rows, validation rows included."
    notes += (*split.notes, source)
    if sum(split.varying) <= settings.lookup_max_inputs:
        size = model.estimate_cost().bytes
        shape, scores["lookup"] = fit_lookup_table(split, size)
        grid = " x ".join(map(str, shape))
        notes += (f"The lookup table has {grid} points, to match the model's {size:,} bytes.",)
    warnings = model.warnings + split.folds.warnings
    warnings += tuple(
        f"The inputs explain little of {column.name!r}: on validation rows, the error is "
        f"{score.rmse / column.scale:.0%} of its standard deviation."
        for column, score in zip(model.outputs, scores["validation"], strict=True)
        if score.rmse > settings.poor_error * column.scale
    )
    if model.error > CLOSE_FVU:
        values = np.hstack([split.x[: settings.scored_rows], split.y[: settings.scored_rows]])
        warnings += collect_outlier_warnings(Data(model.input_names + model.output_names, values))
    if validation_count < settings.min_validation_rows:
        warnings += (f"With only {len(split.x)} rows, the validation scores are rough.",)
    elif (
        model.error > CLOSE_FVU
        and validation_count < settings.min_validation_rows * _estimate_design_effect(model, split)
    ):
        warnings += (
            "The validation scores are rough: neighbouring rows share their errors, so the table "
            "holds few independent samples. Check the model on separate data.",
        )
    return dataclasses.replace(model, scores=scores, notes=notes, warnings=warnings)


def _estimate_design_effect(model: StaticModel, split: Split) -> float:
    """How many of the model's errors carry as much information as one independent error."""
    if split.folds.indices is None:
        return 1.0
    rows = slice(split.settings.scored_rows)
    folds = split.folds.indices[rows]
    errors = model.predict(split.x[rows]) - split.y[rows]
    errors = np.nan_to_num(errors / [column.scale for column in model.outputs])
    fold_sums = np.array([np.bincount(folds, column) for column in errors.T])
    return float(np.sum(fold_sums**2) / np.sum(errors**2))
