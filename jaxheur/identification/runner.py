"""Running the stages of one search, which share their workers, their seeds and their budget."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jaxheur.identification.evaluator import FitnessEvaluator, ScoredCandidate
from jaxheur.identification.evolution import IdentifyPolicy, evaluate_child, list_mutations
from jaxheur.identification.settings import IdentifySettings
from jaxheur.structure.evolution import StructureEvolution
from jaxheur.structure.front import ParetoArchive
from jaxheur.structure.population import GenerationState
from jaxheur.structure.workers import Workers, WorkMeter


@dataclass
class StageRunner:
    workers: Workers
    seeds: np.random.SeedSequence
    budget: float
    settings: IdentifySettings
    work: float = 0.0  # so far
    missed_deadline: bool = False  # whether a deadline cut an evolution short

    def run_jobs[Item, Result](
        self,
        job: Callable[[Item, np.random.Generator, WorkMeter], Result | None],
        items: Sequence[Item],
        always: bool = False,
    ) -> list[Result]:
        """The results of a job on each item, without those that are None."""
        seeds = self.seeds.spawn(len(items))
        results, work = self.workers.run_jobs(job, items, seeds, always=always)
        self.work += work + self.settings.job_work * len(items)
        return [result for result in results if result is not None]

    def evolve_population(
        self,
        evaluator: FitnessEvaluator,
        population: Sequence[ScoredCandidate],
        front: ParetoArchive[ScoredCandidate],
        *,
        fraction: float,
        generation_count: int,
        is_linear: bool,
        deadline: float = math.inf,
    ) -> list[GenerationState[ScoredCandidate]]:
        """Spend a fraction of the budget. Returns the initial population and each generation."""
        evaluator = evaluator.replace(is_stopped=lambda: evolution.is_stopped())
        policy = IdentifyPolicy(
            evaluator=evaluator,
            seeds=self.seeds,
            earlier_work=self.work,
            work=fraction * self.budget,
            generation_count=generation_count,
            deadline=deadline,
        )
        mutations = functools.partial(list_mutations, self.settings, is_linear)
        evaluate = functools.partial(evaluate_child, evaluator)
        evolution, history = StructureEvolution(mutations, evaluate, policy, self.workers), []
        for generation in evolution.iterate_generations(population, front):
            history.append(generation)
            self.work = policy.earlier_work + generation.work
            text = f"error {generation.population[0].error:.2%} of the standard deviation"
            self.workers.show_progress(self.work / self.budget, text)
        self.missed_deadline |= history[-1].work < policy.work and evolution.is_stopped()
        return history
