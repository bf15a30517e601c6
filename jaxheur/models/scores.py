"""The error of a prediction, in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from jaxheur.models.model_file import Key

CLOSE_FVU = 0.01  # an RMSE of a tenth of the standard deviation


@dataclass(frozen=True)
class Score:
    """The error on one output, in the user's units."""

    rmse: Annotated[float, Key("rmse")]
    worst: Annotated[float, Key("worst")]
    fvu: Annotated[float | None, Key("fvu")]  # None where the measured output is constant
    samples: Annotated[int, Key("samples")]


Scores = tuple[Score, ...]


def compute_scores(prediction: np.ndarray, measured: np.ndarray) -> Scores:
    """A score for each column of two (rows, outputs) arrays. Missing measurements are left out."""
    return tuple(_compute_score(*pair) for pair in zip(prediction.T, measured.T, strict=True))


def compute_mean_fvu(scores: Sequence[Score]) -> float:
    """One number for all outputs, by which models are ranked."""
    return float(np.mean([score.fvu for score in scores if score.fvu is not None] or [0.0]))


def _compute_score(prediction: np.ndarray, measured: np.ndarray) -> Score:
    present = ~np.isnan(measured)
    if not present.any():
        raise ValueError("there is nothing to score: an output has no measured value")
    measured = measured[present]
    errors = np.nan_to_num(abs(prediction[present] - measured), nan=np.inf, posinf=np.inf)
    rmse, deviation = _compute_rms(errors), _compute_rms(abs(measured - measured.mean()))
    fvu = (rmse / deviation) * (rmse / deviation) if np.ptp(measured) > 0 else None
    return Score(rmse, float(errors.max()), fvu, len(measured))


def _compute_rms(magnitudes: np.ndarray) -> float:
    largest = float(magnitudes.max())  # Dividing by it keeps the squares in range.
    return (
        largest * float(np.mean((magnitudes / largest) ** 2)) ** 0.5
        if 0 < largest < np.inf
        else largest
    )
