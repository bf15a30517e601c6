"""A model run on one record, beside what was measured there."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxheur.models.data import Data, TableLike, check_lengths, select_columns
from jaxheur.models.formatting import format_count
from jaxheur.models.model import Model
from jaxheur.models.outliers import describe_masked, find_sentinels
from jaxheur.models.scores import Scores, compute_scores
from jaxheur.models.timeline import Timeline
from jaxheur.models.timing import RowNumbers, format_location


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Each array has a row for each sample, in the user's units, with NaN for what is missing."""

    model: Model
    name: str
    inputs: np.ndarray
    measured: np.ndarray
    predicted: np.ndarray
    timeline: Timeline
    notes: tuple[str, ...] = ()  # warnings about some of the rows

    @functools.cached_property
    def targets(self) -> np.ndarray:
        """The measured outputs that count: those with inputs, and after the warm-up."""
        return self.timeline.mask_unscored(self.inputs, self.measured)

    @functools.cached_property
    def residuals(self) -> np.ndarray:
        """Measured less predicted, where it counts."""
        return self.targets - self.predicted

    @functools.cached_property
    def scores(self) -> Scores:
        return compute_scores(self.predicted, self.targets)

    @functools.cached_property
    def outside(self) -> int:
        """How many rows have an input outside the training range."""
        return int(self.model.outside(self.inputs).sum())

    def __repr__(self) -> str:
        return f"<Run of {self.model!r} on {format_count(len(self.inputs), 'row')}>"


def run(
    model: Model,
    inputs: TableLike,
    outputs: TableLike | None = None,
    *,
    warmup: int = 0,
    time: ArrayLike | None = None,
    rows: RowNumbers = None,
    name: str = "",
) -> Run:
    """Run a model on a record, as the `predict` and `score` commands do.

    Args:
        outputs: what was measured, with NaN where nothing was.
        warmup: the rows whose measured outputs set a dynamic model's state, at the start and
            after each long gap. They are not scored.
        time: in seconds. It shows gaps, and must have the model's sample period.
        rows, name: the file's own row numbers and its name, for messages and plots.
    """
    values = select_columns(model.inputs, inputs, "input")
    measured = np.full((len(values), len(model.outputs)), np.nan)
    if outputs is not None:
        measured = select_columns(model.outputs, outputs, "output")
    check_lengths(values, measured)
    timeline = model.read_timeline(len(values), inputs, time, warmup, rows, name)
    predicted = model.predict_record(values, measured, timeline)

    lacks_input, notes = np.isnan(values).any(axis=1), list(timeline.notes)
    held = ", and the last value is held" if model.graph.has_state else ""
    for mask, problem in [
        (lacks_input, f"An input is missing, so there is no prediction{held},"),
        (~np.isfinite(predicted).all(axis=1) & ~lacks_input, "The model's output overflows"),
    ]:
        if mask.any():
            first = format_location(int(mask.argmax()), rows)
            notes.append(f"{problem} in {format_count(int(mask.sum()), 'row')}, first {first}.")
    for data in Data(model.input_names, values), Data(model.output_names, measured):
        notes += [
            f"This run includes {description}. If that code means missing, leave its cell empty."
            for description in describe_masked(
                data, find_sentinels(data.values), "sentinel value", rows
            )
        ]
    return Run(model, name, values, measured, predicted, timeline, tuple(notes))
