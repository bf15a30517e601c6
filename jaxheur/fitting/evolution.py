"""What `fit` gives the evolution of structures: its first networks, its operators and selection."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxheur.fitting.candidate import StaticCandidate
from jaxheur.fitting.mutations import Mutator
from jaxheur.fitting.trainer import EXACT_FVU, Trainer
from jaxheur.structure.arguments import NamedWeights
from jaxheur.structure.evolution import StructureEvolution
from jaxheur.structure.front import ParetoArchive, sort_by_fitness
from jaxheur.structure.policy import EvolutionPolicy
from jaxheur.structure.population import GenerationState, Lineage, LineageResult, MutationWeights
from jaxheur.structure.workers import Workers

type _Lineage = Lineage[StaticCandidate]
type _History = Sequence[GenerationState[StaticCandidate]]

_EXACT_SCORE = 3 * EXACT_FVU


def evolve_networks(
    trainer: Trainer, workers: Workers, seed: int, work: float, max_cost: float, target: float
) -> Iterator[GenerationState[StaticCandidate]]:
    """Each generation. Once a score is as low as `target`, only the cost is improved."""
    settings, operators = trainer.settings, NetworkOperators(trainer, max_cost)
    lineage_work = settings.first_generation_steps * trainer.estimate_step_work(trainer.neurons)
    affordable_count = work / settings.generation_count / lineage_work
    first_count = np.clip(affordable_count, settings.min_jobs, settings.max_lineages)
    counts = np.geomspace(first_count, settings.final_lineages, settings.generation_count)
    policy = FitPolicy(
        operators=operators,
        lineage_counts=tuple(map(round, counts)),
        target=max(target, _EXACT_SCORE),
        work=work,
        generation_count=settings.generation_count,
        front_fraction=settings.front_fraction,
        seed=seed,
    )
    mutations = functools.partial(operators.list_mutations, settings.accuracy_mutations)
    evolution = StructureEvolution(mutations, operators.evaluate_child, policy, workers)
    population = [operators.create_network] * policy.lineage_counts[0]
    return evolution.iterate_generations(population, ParetoArchive())


@dataclass(frozen=True)
class NetworkOperators:
    trainer: Trainer
    max_cost: float

    def create_network(self, lineage: _Lineage) -> StaticCandidate | None:
        """Most lineages start as a full layer. Every third starts small, and grows to suit."""
        names, neuron_count = self.trainer.names, self.trainer.neurons
        options = [name for name in self.trainer.settings.initial_activations if name in names]
        activation = (options or names)[lineage.index % len(options or names)]
        small_count = min(int(lineage.rng.integers(1, 6)), neuron_count)
        # A network with no neurons cannot fail.
        for count in (small_count if lineage.index % 3 == 2 else neuron_count, 0):
            mutator = self._create_mutator(lineage)
            network = mutator.create_random_network(names.index(activation), count)
            if (trained := self._train_network(network, math.inf, lineage)) is not None:
                return trained
        return None

    def list_mutations(
        self, weights: NamedWeights, parent: StaticCandidate
    ) -> MutationWeights[StaticCandidate, StaticCandidate]:
        weights = weights if len(parent) else (("add_neuron", 1),)
        return {functools.partial(self._mutate, name): weight for name, weight in weights}

    def evaluate_child(
        self, child: StaticCandidate, parent: StaticCandidate, lineage: _Lineage
    ) -> StaticCandidate | None:
        """Training stops early once the child cannot beat its parent, or else the front."""
        if lineage.is_improving_front:
            target_score = lineage.front.get_best_error(self.trainer.compute_cost(child))
        else:
            target_score = parent.score
        return self._train_network(child, target_score, lineage)

    def _mutate(
        self, name: str, parent: StaticCandidate, lineage: _Lineage
    ) -> StaticCandidate | None:
        return self._create_mutator(lineage).create_child(name, parent)

    def _create_mutator(self, lineage: _Lineage) -> Mutator:
        return Mutator(self.trainer, lineage.rng, lineage.meter, lineage.population, self.max_cost)

    def _train_network(
        self, network: StaticCandidate, target_score: float, lineage: _Lineage
    ) -> StaticCandidate | None:
        network, work = self.trainer.train_candidate(network, target_score)
        lineage.meter.work += work
        return network if network.score < math.inf else None


@dataclass(frozen=True, kw_only=True)
class FitPolicy(EvolutionPolicy[StaticCandidate]):
    """Many lineages start, and the worst are dropped after each generation."""

    operators: NetworkOperators
    lineage_counts: tuple[int, ...]  # for each generation
    target: float
    child_work: float = 0.0
    mutation_attempts: int = 1000  # Some mutation applies to every network.

    def select_parents(self, history: _History) -> Sequence[StaticCandidate]:
        settings = self.operators.trainer.settings
        exact_count = sum(_has_reached(generation, _EXACT_SCORE) for generation in history)
        if len(history) > self.generation_count or exact_count == settings.exact_generations:
            return ()
        parents = self._truncate_population(history)
        return [parents[k % len(parents)] for k in range(max(len(parents), settings.min_jobs))]

    def select_survivors(
        self, history: _History, results: Sequence[LineageResult[StaticCandidate]]
    ) -> Sequence[StaticCandidate]:
        population = history[-1].population
        if not population:
            return super().select_survivors(history, results)
        offspring = [[] if result.best is None else [result.best] for result in results]
        # The first lineage yields to a point of its front that has overtaken the whole population.
        if (point := results[0].front.points[-1]).score < population[0].score:
            offspring[0].append(point)
        # Copies of one lineage compete with one another, so that it cannot crowd out the rest.
        count = len(self._truncate_population(history))
        copies = ([child for group in offspring[k::count] for child in group] for k in range(count))
        return [*(sort_by_fitness(group)[0] for group in copies), *population[count:]]

    def get_front_fraction(self, history: _History) -> float:
        return 1.0 if _has_reached(history[-1], self.target) else self.front_fraction

    def select_front_parent(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, lineage: _Lineage, mutations: object
    ) -> tuple[StaticCandidate, MutationWeights[StaticCandidate, StaticCandidate]]:
        """A point up to the first that reaches the target: often that one, or else a cheap one."""
        settings, points, rng = self.operators.trainer.settings, lineage.front.points, lineage.rng
        last = sum(point.score > self.target for point in points[:-1])
        is_at_target = points[last].score <= self.target and rng.random() < 0.6
        parent = points[last if is_at_target else int((last + 1) * rng.random() ** 1.5)]
        lowers_cost = rng.random() < (0.8 if is_at_target else 0.35)
        weights = settings.cost_mutations if lowers_cost else settings.accuracy_mutations
        return parent, self.operators.list_mutations(weights, parent)

    def _truncate_population(self, history: _History) -> tuple[StaticCandidate, ...]:
        return history[-1].population[: self.lineage_counts[len(history) - 1]]


def _has_reached(generation: GenerationState[StaticCandidate], score: float) -> bool:
    return generation.front.get_best_error(math.inf) <= score
