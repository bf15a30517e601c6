"""Training one candidate, and computing the fitness by which the search ranks it."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.probe import Probe, Stability, needs_float64
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.training import TrainingState, train_weights
from jaxheur.identification.validation import Validation, validate_candidate
from jaxheur.identification.windows import Task
from jaxheur.structure.workers import WorkMeter


class ScoredCandidate(NamedTuple):
    """A trained candidate that passed the probe."""

    candidate: DynamicCandidate
    fitness: float  # the log of `error`, plus the penalties; lower is better
    validation: Validation
    cost: int
    stability: Stability
    ancestor: DynamicCandidate | None = None  # this, before training on the validation data

    @property
    def error(self) -> float:
        return float(self.errors.mean())

    @property
    def errors(self) -> np.ndarray:
        return self.validation.errors


@dataclasses.dataclass(frozen=True)
class FitnessEvaluator:
    task: Task
    probe: Probe
    cost: Callable[[DynamicCandidate], int]
    max_cost: float
    is_stopped: Callable[[], bool]

    def replace(self, **changes: object) -> FitnessEvaluator:
        return dataclasses.replace(self, **changes)

    def train_candidate(
        self,
        candidate: DynamicCandidate,
        meter: WorkMeter,
        steps: int | None = None,
        *,
        parent: TrainingState | None = None,
        is_final: bool = False,
        max_work: float = math.inf,
    ) -> TrainingState | None:
        """None if the candidate costs too much or diverges. A child far behind ends early."""
        if self.is_stopped() or (self.max_cost < math.inf and self.cost(candidate) > self.max_cost):
            return None
        settings = self.task.settings
        if steps is None:
            steps = settings.final_steps if is_final else settings.child_steps
        tolerance = settings.final_tolerance if is_final else settings.child_tolerance
        is_comparable = (
            parent is not None and parent.candidate.prefilter_pole == candidate.prefilter_pole
        )
        fit = TrainingState.create(
            self.task, candidate, meter, parent.noise if parent and is_comparable else None
        )
        if fit is None:
            return None
        target_loss = (
            settings.target_loss_ratio * parent.loss if parent and is_comparable else math.inf
        )
        candidate = train_weights(
            fit, steps, lambda: meter.work > max_work or self.is_stopped(), tolerance, target_loss
        )
        return None if self.is_stopped() else TrainingState.create(self.task, candidate, meter)

    def score_candidate(
        self,
        fit: TrainingState | None,
        is_competitive: Callable[[ScoredCandidate], bool] = lambda _: True,
    ) -> ScoredCandidate | None:
        """None if the candidate fails the probe, which is skipped unless `is_competitive`."""
        if fit is None:
            return None
        candidate, validation, settings = fit.candidate, validate_candidate(fit), self.task.settings
        fitness, cost = _compute_fitness(candidate, validation, settings), self.cost(candidate)
        entry = ScoredCandidate(candidate, fitness, validation, cost, Stability.BOUNDED)
        if not math.isfinite(fitness) or not is_competitive(entry) or needs_float64(fit):
            return None
        stability = self.probe.check_stability(candidate, fit.objective.meter)
        if stability is Stability.DIVERGENT:
            return None
        return entry._replace(
            fitness=fitness + settings.far_penalty * (stability is Stability.FAR),
            stability=stability,
        )


def _compute_fitness(
    candidate: DynamicCandidate, validation: Validation, settings: IdentifySettings
) -> float:
    _, difference_rms, errors, sample_count, design_effect = validation
    # Slow drift can hide a wrong fast response, which the errors' changes show.
    weight = settings.difference_weight
    log_error = (1 - weight) * math.log(errors.mean()) + weight * np.log(difference_rms).mean()
    # A weight must gain more than chance gives it, and correlated errors raise that chance.
    chance_gain = (2 * design_effect**0.5 + design_effect / 4) / sample_count
    size = candidate.degrees_of_freedom + 2 * np.log2(np.maximum(candidate.delays, 1)).sum()
    return log_error + (chance_gain + settings.min_weight_penalty / len(errors)) * size
