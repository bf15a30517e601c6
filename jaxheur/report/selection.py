"""Which columns to show, where a model has more than a page can hold."""

import numpy as np

from jaxheur.models.model import Model

MAX_INPUTS = 6
MAX_OUTPUTS = 6


def select_outputs(model: Model) -> list[int]:
    """The outputs with the worst validation scores, in the model's order."""
    errors = [score.fvu or 0 for score in model.scores.get("validation", ())]
    order = sorted(range(len(model.outputs)), key=lambda index: -errors[index] if errors else 0)
    return sorted(order[:MAX_OUTPUTS])


def find_varying_inputs(model: Model) -> list[int]:
    return [index for index, column in enumerate(model.inputs) if not column.constant]


def select_inputs(model: Model) -> list[int]:
    return find_varying_inputs(model)[:MAX_INPUTS]


def build_mean_inputs(model: Model, rows: int) -> np.ndarray:
    return np.tile([float(column.offset) for column in model.inputs], (rows, 1))


def check_kind(model: Model, kind: str, other: str) -> None:
    if model.kind != kind:
        raise ValueError(f"this plot is for a {kind} model; for a {model.kind} one, use {other}")
