"""What static and dynamic models share. Their fields are exactly what the model file holds."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

import jaxheur
from jaxheur.checks import check_count
from jaxheur.files import PathLike, write_file
from jaxheur.models.columns import Column
from jaxheur.models.cost import Cost, estimate_graph_cost
from jaxheur.models.data import TableLike, check_lengths, check_unique, select_columns
from jaxheur.models.formatting import replace_unprintable
from jaxheur.models.formula import format_formula
from jaxheur.models.front import MaxError, check_bounds
from jaxheur.models.graph import Graph
from jaxheur.models.model_file import Key, decode_model, encode_model
from jaxheur.models.scores import Score, compute_mean_fvu, compute_scores
from jaxheur.models.summary import format_front, format_ranges, format_scores
from jaxheur.models.timeline import Timeline, build_timeline
from jaxheur.models.timing import RowNumbers


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """A trained network with its scaling, in the user's own units."""

    kind: ClassVar[str]

    inputs: Annotated[tuple[Column, ...], Key("inputs")]
    outputs: Annotated[tuple[Column, ...], Key("outputs")]
    seed: Annotated[int, Key("seed")] = 0
    # One score for each output, under "validation", "baseline" (a linear model's, on the
    # same validation data) and "training".
    scores: Annotated[dict[str, tuple[Score, ...]], Key("scores")] = field(default_factory=dict)
    # What the summary reports about the data and the checks.
    notes: Annotated[tuple[str, ...], Key("notes")] = ()
    warnings: Annotated[tuple[str, ...], Key("warnings")] = ()  # reasons not to trust the model
    # The best validation FVU after each round of the search.
    history: Annotated[tuple[float, ...], Key("history")] = ()
    # The search's best model at each cost, cheapest first. A subclass narrows it to its own type.
    front: Annotated[tuple[Model, ...], Key("front")] = ()

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Model.__repr__  # A dataclass's own would print every weight.

    def __post_init__(self) -> None:
        if not self.outputs or all(column.constant for column in self.inputs):
            raise ValueError("a model needs an input that varies, and an output")
        if any(column.constant for column in self.outputs):
            raise ValueError("a model's outputs cannot be constant")
        check_unique(self.input_names)
        check_unique(self.output_names)
        for label, scores in self.scores.items():
            if len(scores) != len(self.outputs):
                raise ValueError(f"the {label!r} scores are not one for each output")
        for point in self.front:
            if (point.input_names, point.output_names) != (self.input_names, self.output_names):
                raise ValueError("a model on the front has other columns")
            if point.front:
                raise ValueError("a model on the front has a front of its own")

    @abstractmethod
    def build_graph(self) -> Graph:
        """Lower the model to the graph that simulation, cost, formula and exports read."""

    @abstractmethod
    def predict(self, inputs: TableLike) -> Any:
        """Outputs of shape (samples, outputs)."""

    @property
    @abstractmethod
    def structure(self) -> str:
        """The network in a few words."""

    @abstractmethod
    def format_details(self) -> list[str]:
        """The lines that this kind of model adds to the summary."""

    @functools.cached_property
    def graph(self) -> Graph:
        return self.build_graph()

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.outputs)

    @property
    def cost(self) -> int:
        """Estimated instructions for one sample of the exported C, on a Cortex-M4F."""
        return self.estimate_cost().instructions

    def estimate_cost(self) -> Cost:
        """The instructions, operations and memory of the exported C."""
        return estimate_graph_cost(self.graph)

    def formula(self, digits: int = 7) -> str:
        """The model as equations in the user's units, one for each neuron."""
        return format_formula(self.graph, digits)

    @property
    def error(self) -> float:
        """The validation FVU, averaged over outputs. Infinite if there is none."""
        return (
            compute_mean_fvu(self.scores["validation"]) if "validation" in self.scores else math.inf
        )

    def score(self, inputs: TableLike, outputs: TableLike) -> tuple[Score, ...]:
        """The error on each output. Rows with a missing input or output are left out."""
        values = select_columns(self.inputs, inputs, "input")
        measured = select_columns(self.outputs, outputs, "output")
        check_lengths(values, measured)
        measured[np.isnan(values).any(axis=1)] = np.nan
        return compute_scores(self.predict(values), measured)

    def read_timeline(
        self,
        row_count: int,
        inputs: TableLike,
        time: ArrayLike | None,
        warmup: int,
        rows: RowNumbers,
        source: str,
    ) -> Timeline:
        """A record's gaps and warm-up. A model with no state has neither."""
        return build_timeline(row_count)

    def predict_record(
        self, inputs: np.ndarray, measured: np.ndarray, timeline: Timeline
    ) -> np.ndarray:
        """As `predict`, across the gaps of `timeline`, and with `measured` for its warm-up."""
        return self.predict(inputs)

    def outside(self, inputs: TableLike) -> np.ndarray:
        """For each row, whether any input lies outside the range seen in training."""
        values = select_columns(self.inputs, inputs, "input")
        low, high = np.array([(column.low, column.high) for column in self.inputs]).T
        return ((values < low) | (values > high)).any(axis=1)

    def pick(
        self, *, point: int | None = None, max_cost: float | None = None, max_error: MaxError = None
    ) -> Self:
        """Another model from this one's front of error against cost.

        Args:
            point: take this point of the front, where 1 is the cheapest.
            max_cost: take the most accurate model that costs at most this.
            max_error: take the cheapest model whose validation RMSE, in the user's units, is
                at most this: one number, or one for each output. If there is none, the result is
                the best model, with a warning.
        """
        if point is None:
            chosen, warnings = self._pick_within_bounds(max_cost, max_error)
        elif max_cost is not None or max_error is not None:
            raise ValueError("give either a point, or bounds on the cost and the error")
        elif not self.front:
            raise ValueError("this model has no front to pick from")
        else:
            check_count("point", point, most=len(self.front))
            chosen, warnings = self.front[point - 1], ()
        # The baseline, the front and the history belong to the whole search.
        scores = dict(chosen.scores)
        if "baseline" in self.scores:
            scores.setdefault("baseline", self.scores["baseline"])
        return replace(
            cast(Self, chosen),
            scores=scores,
            notes=chosen.notes or self.notes,
            warnings=chosen.warnings + warnings,
            history=self.history,
            front=self.front,
        )

    def _pick_within_bounds(
        self, max_cost: float | None, max_error: MaxError
    ) -> tuple[Model, tuple[str, ...]]:
        """The chosen point, and a warning if it misses `max_error`."""
        check_bounds(len(self.outputs), max_cost, max_error)
        points = (self, *self.front)
        affordable = [point for point in points if max_cost is None or point.cost <= max_cost]
        if not affordable:
            cheapest = min(point.cost for point in points)
            raise ValueError(f"no model costs at most {max_cost:g}: the cheapest costs {cheapest}")
        best = self if max_cost is None else min(affordable, key=lambda point: point.error)
        if max_error is None:
            return best, ()
        for point in sorted(affordable, key=lambda point: point.cost):
            errors = [score.rmse for score in point.scores.get("validation", ())]
            if np.less_equal(errors or math.inf, max_error).all():
                return point, ()
        bounds = ", ".join(f"{bound:g}" for bound in np.ravel(max_error))
        return best, (f"No model reached a validation RMSE of {bounds}. This is the best found.",)

    def summary(self) -> str:
        """The structure, the scores, the warnings and the front, as text."""
        heading = [
            f"{self.kind.capitalize()} model: {self.structure}",
            f"Inputs: {format_ranges(self.inputs)}",
            f"Outputs: {format_ranges(self.outputs)}",
            f"Cost: about {self.cost:,} instructions on a Cortex-M4F. Seed: {self.seed}",
        ]
        remarks = [*(f"Warning: {warning}" for warning in self.warnings), *self.notes]
        points = [(p.cost, p.scores.get("validation", ()), p.structure) for p in self.front]
        scores, front = format_scores(self.outputs, self.scores), format_front(points)
        parts = filter(None, [heading, scores, remarks, self.format_details(), front])
        return "\n\n".join("\n".join(map(replace_unprintable, lines)) for lines in parts)

    def save(self, path: PathLike) -> None:
        """Write the model as one JSON file. An old file stays whole if this fails."""
        content = encode_model(self, self.kind)
        # Never replace a file with one that does not load.
        decode_model(content, f"the model for {path}", {self.kind: type(self)})
        write_file(path, content)

    def _repr_html_(self) -> str:
        return jaxheur.report.model_html(self)

    def __repr__(self) -> str:
        columns = f"{', '.join(self.input_names)} -> {', '.join(self.output_names)}"
        error = f"; validation FVU {self.error:.3g}" if "validation" in self.scores else ""
        return f"<{type(self).__name__} {columns}: {self.structure}{error}>"


def check_array(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    """Reject weights that do not fit the rest of a model."""
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but the model needs {shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds a value that is not finite")


def assign_units[M: Model](model: M, units: Mapping[str, str]) -> M:
    """The model and its front, with `Column.unit` set from a mapping of column names to units."""
    inputs, outputs = (
        tuple(replace(column, unit=units.get(column.name, "")) for column in columns)
        for columns in (model.inputs, model.outputs)
    )
    front = tuple(assign_units(point, units) for point in model.front)
    return replace(model, inputs=inputs, outputs=outputs, front=front)
