"""What `identify` gives the evolution of structures: its operators and its selection."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.evaluator import FitnessEvaluator, ScoredCandidate
from jaxheur.identification.mutations import MUTATIONS
from jaxheur.identification.parent import Parent
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.training import TrainingState
from jaxheur.structure.policy import EvolutionPolicy
from jaxheur.structure.population import GenerationState, Lineage, MutationWeights

# The lineage's cache is the `TrainingState` of its parent, which is too large to keep for long.
type _Lineage = Lineage[ScoredCandidate]
type _History = Sequence[GenerationState[ScoredCandidate]]


def list_mutations(
    settings: IdentifySettings, is_linear: bool, parent: ScoredCandidate
) -> MutationWeights[ScoredCandidate, DynamicCandidate]:
    weights = dict(settings.linear_mutations + (() if is_linear else settings.neuron_mutations))
    if not is_linear and not parent.candidate.neurons:
        weights["add_neuron"] *= settings.first_neuron_factor
    return {functools.partial(_mutate, name): weight for name, weight in weights.items()}


def _mutate(name: str, _: ScoredCandidate, lineage: _Lineage) -> DynamicCandidate | None:
    return MUTATIONS[name](Parent.create(cast(TrainingState, lineage.cache), lineage.rng))


def evaluate_child(
    evaluator: FitnessEvaluator,
    candidate: DynamicCandidate,
    parent: ScoredCandidate,
    lineage: _Lineage,
) -> ScoredCandidate | None:
    """None unless the child improves on its parent or on the front."""

    def is_competitive(child: ScoredCandidate) -> bool:
        # A network that has seen the validation data cannot be compared with the front's points.
        improves_front = not parent.ancestor and lineage.front.is_improved_by(child)
        return improves_front or child.fitness < parent.fitness

    parent_state = cast(TrainingState, lineage.cache)
    state = evaluator.train_candidate(candidate, lineage.meter, parent=parent_state)
    child = evaluator.score_candidate(state, is_competitive)
    if child and child.fitness < parent.fitness:
        lineage.cache = state
    return child and child._replace(ancestor=parent.ancestor)


@dataclass(frozen=True, kw_only=True)
class IdentifyPolicy(EvolutionPolicy[ScoredCandidate]):
    """A few lineages run until the work is spent. One that falls far behind is replaced."""

    evaluator: FitnessEvaluator
    seeds: np.random.SeedSequence  # shared with the other stages
    earlier_work: float  # of those stages
    child_work: float = 0.0
    front_fraction: float = 0.0
    mutation_attempts: int = 1

    def create_seeds(self, history: _History, count: int) -> list[np.random.SeedSequence]:
        return self.seeds.spawn(count)

    def prepare_lineage(self, lineage: _Lineage, parent: ScoredCandidate) -> None:
        task, meter = self.evaluator.task, lineage.meter
        meter.work += task.settings.job_work
        lineage.cache = TrainingState.create(task, parent.candidate, meter)
        lineage.work_limit = lineage.work_limit + meter.work if lineage.cache else 0

    def select_parents(self, history: _History) -> Sequence[ScoredCandidate]:
        settings, population = self.evaluator.task.settings, history[-1].population
        remaining_fraction = 1 - history[-1].work / self.work
        if remaining_fraction <= 0 or self._has_converged(history):
            return ()
        margin = settings.replacement_margin + settings.early_margin * remaining_fraction
        if population[-1].fitness > population[0].fitness + margin:
            return population[len(history) % (len(population) // 2)], *population[:-1]
        return population

    def _has_converged(self, history: _History) -> bool:
        settings, leader = self.evaluator.task.settings, history[-1].population[0]
        if len(history) <= settings.stall_generations:
            return False
        earlier = history[-1 - settings.stall_generations].population[0]
        # A linear plant needs less evidence: every lineage has been trying to add a first neuron.
        has_neurons = bool(leader.candidate.neurons)
        min_work = settings.min_converged_work if has_neurons else settings.min_linear_work
        return (
            self.earlier_work + history[-1].work > min_work
            and leader.fitness > earlier.fitness - settings.stall_gain
            and leader.validation.is_white
        )
