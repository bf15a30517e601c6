import types

from jaxheur.fitting.evolution import FitPolicy
from jaxheur.fitting.settings import FitSettings
from jaxheur.structure.front import ParetoArchive
from jaxheur.structure.population import GenerationState, LineageResult

OPERATORS = types.SimpleNamespace(trainer=types.SimpleNamespace(settings=FitSettings()))
POLICY = FitPolicy(operators=OPERATORS, lineage_counts=(6, 2, 2, 2, 2), target=0.01)


def create_network(score):
    return types.SimpleNamespace(score=score, fitness=score, error=score, cost=1)


def create_history(*scores, generation_count=1):
    population = tuple(map(create_network, scores))
    generation = GenerationState(population, ParetoArchive(population[:1]), 0)
    return [GenerationState((), ParetoArchive(), 0)] + [generation] * generation_count


def test_copies_of_lineage_compete_only_with_each_other():
    history = create_history(1, 5, 9)
    assert [parent.score for parent in POLICY.select_parents(history)] == [1, 5] * 3
    results = [LineageResult(create_network(s), history[-1].front) for s in (1, 5, 0.5, 4, 0.7, 5)]
    assert [network.score for network in POLICY.select_survivors(history, results)] == [0.5, 4, 9]
    results[0] = results[0]._replace(front=ParetoArchive((create_network(0.1),)))
    assert POLICY.select_survivors(history, results)[0].score == 0.1


def test_reached_target_moves_work_to_front_and_exact_fit_ends_evolution():
    assert POLICY.get_front_fraction(create_history(0.02)) < 1
    assert POLICY.get_front_fraction(create_history(0.005)) == 1
    assert POLICY.select_parents(create_history(0.005, generation_count=3))
    assert not POLICY.select_parents(create_history(1e-14, generation_count=3))
