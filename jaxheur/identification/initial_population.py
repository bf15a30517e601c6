"""The first stage of the search: linear models, which form the initial population."""

import numpy as np

from jaxheur.identification import initialization, mutations
from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.evaluator import FitnessEvaluator, ScoredCandidate
from jaxheur.identification.parent import Parent
from jaxheur.identification.runner import StageRunner
from jaxheur.structure.front import sort_by_fitness
from jaxheur.structure.workers import WorkMeter


def train_linear_models(runner: StageRunner, evaluator: FitnessEvaluator) -> list[ScoredCandidate]:
    """Linear models of many orders and dead times, best first. There is always one."""
    task = evaluator.task

    def screen_models(
        plan: tuple[tuple[int, ...], int], rng: np.random.Generator, meter: WorkMeter
    ) -> list[tuple[float, DynamicCandidate]]:
        delays, stride = plan
        if stride:
            models = initialization.fit_subspace_models(task, delays, stride)
        else:
            models = (
                initialization.sample_linear_model(rng, task, delays, order)
                for order in task.settings.random_orders
            )
        fits = (
            evaluator.train_candidate(model, meter, task.settings.screening_steps)
            for model in models
        )
        return [(fit.noise, fit.candidate) for fit in fits if fit]

    def train_model(
        candidate: DynamicCandidate, rng: np.random.Generator, meter: WorkMeter
    ) -> list[ScoredCandidate]:
        fit = evaluator.train_candidate(candidate, meter)
        variant = fit and mutations.toggle_integrator(Parent.create(fit, rng))
        entries = (
            evaluator.score_candidate(fit),
            evaluator.score_candidate(variant and evaluator.train_candidate(variant, meter)),
        )
        return [entry for entry in entries if entry]

    def train_fallback(
        delays: tuple[int, ...], rng: np.random.Generator, meter: WorkMeter
    ) -> ScoredCandidate | None:
        """A first-order model, with less delay and less training until it is stable."""
        uninterruptible = evaluator.replace(is_stopped=lambda: False)
        for steps, lags in ((8, delays), (8, (0,) * len(delays)), (0, (0,) * len(delays))):
            model = initialization.sample_linear_model(rng, task, lags, 1).replace(
                has_feedthrough=False
            )
            if entry := uninterruptible.score_candidate(
                uninterruptible.train_candidate(model, meter, steps)
            ):
                return entry
        return None

    delays = initialization.estimate_delays(task)
    entries = runner.run_jobs(train_fallback, delays[:1], always=True)
    plans = [(option, stride) for option in delays for stride in task.settings.subspace_strides]
    screened = [pair for pairs in runner.run_jobs(screen_models, plans) for pair in pairs]
    screened.sort(key=lambda pair: pair[0])
    chosen = []
    for order in sorted({candidate.state_count for _, candidate in screened}):
        best, *others = (candidate for _, candidate in screened if candidate.state_count == order)
        undelayed = [other for other in others if not any(other.delays)]
        chosen += [best, best.replace(prefilter_pole=0.95), *(undelayed or others)[: order <= 4]]
    entries += [entry for group in runner.run_jobs(train_model, chosen) for entry in group]
    return sort_by_fitness(entries)


def select_initial_population(linear: list[ScoredCandidate], count: int) -> list[ScoredCandidate]:
    """Linear models of different kinds. Small ones are favoured even where they fit worse,
    since extra states often only compensate for a missing neuron."""
    kinds: dict[tuple[int, bool, int], ScoredCandidate] = {}
    for entry in linear:
        candidate = entry.candidate
        kind = candidate.state_count, max(candidate.delays) > 1, candidate.integrators
        kinds.setdefault(kind, entry)

    def compute_priority(entry: ScoredCandidate) -> float:
        states, fitness_gap = entry.candidate.state_count, entry.fitness - linear[0].fitness
        fitter_count = sum(
            kind[0] == states and e.fitness < entry.fitness for kind, e in kinds.items()
        )
        return (
            min(fitness_gap, 0.4 + 0.1 * fitness_gap) + 0.1 * abs(states - 2) + 0.25 * fitter_count
        )

    return (sorted(kinds.values(), key=compute_priority) * count)[:count]
