"""Test vectors: inputs, what `predict` makes of them, and how close an export must come."""

from dataclasses import dataclass

import numpy as np

from jaxheur.errors import InputError, Option
from jaxheur.export.float32 import TOLERANCE, to_float32
from jaxheur.models.columns import scale_values
from jaxheur.models.data import TableLike, select_columns
from jaxheur.models.model import Model

MAX_VALUES = 2_000_000
_ROW_COUNT = 500
_SAMPLE_COUNT = 2000
_USUAL_DEVIATION, _DIVERGED_DEVIATION = 10, 1000  # standard deviations from the training mean
_PERTURBATION = 1e-6  # standard deviations: about what float rounding does to a sum


@dataclass(frozen=True, eq=False)
class Vectors:
    inputs: np.ndarray  # float32 (samples, inputs)
    outputs: np.ndarray  # float32 (samples, outputs)
    tolerances: np.ndarray  # for each output
    warnings: tuple[str, ...] = ()


def build_vectors(model: Model, inputs: TableLike | None = None) -> Vectors:
    """From a user's record, or else from random inputs that cover the training ranges."""
    with np.errstate(all="ignore"):  # A model that diverges is reported in words.
        if inputs is not None:
            return _build_from_record(model, inputs)
        return _build_random_record(model) if model.graph.has_state else _build_random_rows(model)


def _build_from_record(model: Model, inputs: TableLike) -> Vectors:
    values = select_columns(model.inputs, inputs, "input")
    if not 0 < len(values) * (len(model.inputs) + len(model.outputs)) <= MAX_VALUES:
        raise ValueError(f"the test record must have from 1 row to {MAX_VALUES:,} values in all")
    values = _convert_checked(values, "the test record has a missing or huge input")
    outputs = model.predict(values.astype(float))
    return _add_tolerances(model, values, outputs)


def _build_random_rows(model: Model) -> Vectors:
    fractions = np.random.default_rng(0).random((8 * _ROW_COUNT, len(model.inputs)))
    inputs, outputs, is_reproducible = _probe_sensitivity(model, fractions)
    # Inputs that varied together in training leave corners where the outputs are extreme.
    # Those would widen the tolerance, so they come last.
    deviations = np.maximum(_compute_deviations(model, outputs[is_reproducible]), _USUAL_DEVIATION)
    kept = np.flatnonzero(is_reproducible)[np.argsort(deviations, kind="stable")[:_ROW_COUNT]]
    return _add_tolerances(model, inputs[kept], outputs[kept])


def _build_random_record(model: Model) -> Vectors:
    random, samples = np.random.default_rng(0), _SAMPLE_COUNT + max(model.graph.delays)
    fractions = np.column_stack([_draw_steps(random, samples) for _ in model.inputs])
    inputs, outputs, is_reproducible = _probe_sensitivity(model, fractions)
    kept = np.logical_and.accumulate(
        is_reproducible & (_compute_deviations(model, outputs) < _DIVERGED_DEVIATION)
    )
    warning = (
        f"the test vectors stop after {kept.sum()} of {samples} samples: on random steps within "
        "the training range, the model then diverges or amplifies rounding"
    )
    return _add_tolerances(model, inputs[kept], outputs[kept], () if kept.all() else (warning,))


def _probe_sensitivity(
    model: Model, fractions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inputs at these fractions of their ranges, the outputs, and which rows are reproducible.

    Where the output is sensitive to an input's last digit, float32 cannot reproduce it.
    """
    low, high, scale = np.array([(c.low, c.high, c.scale) for c in model.inputs]).T
    inputs = to_float32(low + (high - low) * fractions)
    perturbed = inputs + _PERTURBATION * scale * np.random.default_rng(1).choice(
        [-1, 1], inputs.shape
    )
    outputs = model.predict(inputs.astype(float))
    changes = scale_values(model.outputs, model.predict(perturbed)) - scale_values(
        model.outputs, outputs
    )
    tolerances = TOLERANCE * np.maximum(_compute_deviations(model, outputs), 1)
    return inputs, outputs, np.abs(changes).max(axis=1) < tolerances


def _compute_deviations(model: Model, outputs: np.ndarray) -> np.ndarray:
    """Each row's distance from the training mean, in standard deviations."""
    return np.abs(scale_values(model.outputs, outputs)).max(axis=1)


def _draw_steps(random: np.random.Generator, samples: int) -> np.ndarray:
    """Levels from 0 to 1, each held for 1 to 100 samples, to reach both fast and slow modes."""
    holds = np.round(100 ** random.random(samples)).astype(int)
    return np.repeat(random.triangular(0, 0.5, 1, samples), holds)[:samples]


def _add_tolerances(
    model: Model, inputs: np.ndarray, outputs: np.ndarray, warnings: tuple[str, ...] = ()
) -> Vectors:
    if not len(inputs):
        raise InputError(
            "the model diverges or amplifies rounding for random inputs within its training "
            "range: give a record to test on, with ",
            Option("inputs"),
        )
    expected = _convert_checked(outputs, "the model's output overflows a float")
    deviations = np.maximum([column.scale for column in model.outputs], outputs.std(axis=0))
    rounding = np.spacing(np.abs(expected).max(axis=0))
    return Vectors(inputs, expected, np.maximum(TOLERANCE * deviations, rounding), warnings)


def _convert_checked(values: np.ndarray, problem: str) -> np.ndarray:
    is_representable = (np.abs(values) < np.finfo(np.float32).max).all(axis=1)
    if not is_representable.all():
        raise ValueError(f"{problem} at sample {is_representable.argmin() + 1}")
    return to_float32(values)
