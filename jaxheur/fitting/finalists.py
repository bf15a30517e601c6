"""From the search's candidates to models: their validation scores, and the choice among them."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxheur.fitting.baselines import fit_linear_weights
from jaxheur.fitting.candidate import StaticCandidate
from jaxheur.fitting.layout import build_layers, build_linear_layers
from jaxheur.fitting.settings import FitSettings
from jaxheur.fitting.split import Split
from jaxheur.fitting.trainer import EXACT_FVU, Trainer
from jaxheur.models.front import find_pareto_front
from jaxheur.models.scores import Scores
from jaxheur.models.static_model import Layer, StaticModel
from jaxheur.nets.activation_dispatch import Names


class Finalist(NamedTuple):
    candidate: StaticCandidate
    model: StaticModel  # with the validation scores from before it was trained on those rows
    rows: int = 0  # how many rows it was last trained on, if that included the validation ones

    @property
    def selection_score(self) -> float:
        """Lower is better. Validation rows are few, but the search cannot have fitted them."""
        return 2 * math.log(self.candidate.score) + math.log(compute_validation_error(self.model))


def select_model(
    finalists: Sequence[Finalist], value_count: int, prefer_cheap: bool, settings: FitSettings
) -> StaticModel:
    """The best finalist or, if `prefer_cheap`, the cheapest that is not significantly worse.

    A finalist is excluded if another costs no more and has a lower validation error.
    """
    front = find_pareto_front(finalist.model for finalist in finalists)
    finalists = [finalist for finalist in finalists if finalist.model in front]
    best = min(finalists, key=lambda finalist: finalist.selection_score)
    # A selection score is the sum of three logs of mean squares.
    standard_error = 3 * math.sqrt(2 * best.candidate.design_effect / value_count)
    limit = (
        best.selection_score + prefer_cheap * settings.selection_standard_errors * standard_error
    )
    return min(
        (f.model for f in finalists if f.selection_score <= limit), key=lambda model: model.cost
    )


def compute_validation_error(model: StaticModel) -> float:
    """The mean squared error, relative to each output's variance over all rows."""
    pairs = zip(model.scores["validation"], model.outputs, strict=True)
    return (
        float(np.mean(np.square([score.rmse / column.scale for score, column in pairs])))
        + EXACT_FVU
    )


@dataclass(frozen=True)
class ModelBuilder:
    """Builds and scores the models of one table."""

    split: Split
    names: Names
    seed: int
    is_stopped: Callable[[], bool]

    def score_validation(self, model: StaticModel) -> Scores:
        rows = np.flatnonzero(self.split.is_validation[: self.split.settings.scored_rows])
        return model.score(self.split.x[rows], self.split.y[rows])

    def create_trainer(
        self, row_count: int, neuron_count: int, *, with_validation: bool
    ) -> Trainer:
        inputs, outputs = self.split.scale_rows(row_count, with_validation=with_validation)
        folds = None if self.split.folds.indices is None else self.split.folds.indices[:row_count]
        return Trainer(
            inputs, outputs, folds, self.names, neuron_count, self.split.settings, self.is_stopped
        )

    def fit_linear_model(self) -> StaticModel:
        before, after = (
            self._build_model(
                build_linear_layers(
                    fit_linear_weights(self.split, with_validation=with_validation).T
                )
            )
            for with_validation in (False, True)
        )
        return dataclasses.replace(after, scores={"validation": self.score_validation(before)})

    def build_finalist(self, candidate: StaticCandidate) -> Finalist:
        model = self._build_model(build_layers(candidate, self.names))
        scores = {"validation": self.score_validation(model)}
        return Finalist(candidate, dataclasses.replace(model, scores=scores))

    def retrain_finalist(self, finalist: Finalist, trainer: Trainer, work: float) -> Finalist:
        """The finalist after training on other rows, unless that fails or would delay a stop."""
        settings, size = self.split.settings, len(finalist.candidate)
        steps = min(work / trainer.estimate_step_work(size), settings.final_steps)
        if self.is_stopped():
            if trainer.estimate_analysis_work(size) > settings.max_stopped_work:
                return finalist
            steps = 0  # This still solves for the output weights.
        candidate = trainer.train_candidate(finalist.candidate, steps=int(steps))[0]
        if candidate.score == math.inf:
            return finalist
        layers = self._build_model(build_layers(candidate, self.names)).layers
        model = dataclasses.replace(finalist.model, layers=layers)
        return Finalist(candidate, model, len(trainer.inputs))

    def _build_model(self, layers: list[Layer]) -> StaticModel:
        weights = np.zeros((len(layers[0].bias), len(self.split.inputs)))
        weights[:, self.split.varying] = layers[0].weights
        return StaticModel(
            inputs=self.split.inputs,
            outputs=self.split.outputs,
            layers=(dataclasses.replace(layers[0], weights=weights), *layers[1:]),
            seed=self.seed,
        )


def subsample_front(
    front: Sequence[StaticCandidate], target: float, point_count: int
) -> list[StaticCandidate]:
    """About `point_count` points of `front`, even in log error, and those near `target`."""
    if not front:
        return []
    step = (front[-1].score / front[0].score) ** (1 / point_count)
    kept = [front[0]]
    for point in front[1:]:
        if point.score <= step * kept[-1].score or target / 2 < point.score < 8 * target:
            kept.append(point)
    return [*kept, front[-1]]
