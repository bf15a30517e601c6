"""The structures are subsets of eight items, so that all 256 can be enumerated."""

import itertools
import math
import time
from typing import NamedTuple

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.structure import workers

GAINS = np.array([0.9, -0.4, 0.6, 0.05, -0.1, 1.3, 0.15, 0.3])


class Subset(NamedTuple):
    items: frozenset[int]
    fitness: float
    error: float
    cost: int


def evaluate_subset(items, parent=None, lineage=None):
    error = math.exp(-GAINS[sorted(items)].sum())
    return Subset(items, math.log(error) + 0.2 * len(items), error, len(items))


def toggle_item(parent, lineage):
    return parent.items ^ {int(lineage.rng.integers(len(GAINS)))}


POPULATION = [evaluate_subset(frozenset({1, 4}))] * 3


def evolve_subsets(mutations=None, evaluate=evaluate_subset, **policy):
    mutations = {toggle_item: 1} if mutations is None else mutations
    return jh.evolve_structures(POPULATION, mutations, evaluate, jh.EvolutionPolicy(**policy))


def test_evolution_finds_optimum_and_whole_front():
    subsets = [
        evaluate_subset(frozenset(items))
        for size in range(9)
        for items in itertools.combinations(range(8), size)
    ]
    expected_front = [
        subset
        for subset in subsets
        if not any(other.cost <= subset.cost and other.error < subset.error for other in subsets)
    ]
    result = evolve_subsets(work=900, front_fraction=0.5)[-1]
    assert result.best == result.population[0] == min(subsets, key=lambda s: s.fitness)
    assert list(result.front.points) == expected_front


def test_lineage_climbs_to_optimum_within_one_generation():
    result = evolve_subsets(work=300, generation_count=1, front_fraction=0)[-1]
    assert result.population[0].items == set(np.flatnonzero(GAINS > 0.2))


def test_result_depends_on_seed_and_not_on_core_count(monkeypatch):
    histories = []
    for core_count, seed in (1, 0), (8, 0), (8, 1):
        monkeypatch.setattr(workers, "count_cores", lambda count=core_count: count)
        histories.append(evolve_subsets(work=60, seed=seed))
    assert histories[0] == histories[1] != histories[2]


def test_mutations_follow_frequencies_within_budget():
    calls = []
    mutations = {
        lambda parent, lineage, name=name: calls.append(name) or parent.items: frequency
        for name, frequency in {"often": 3, "seldom": 1, "never": 0}.items()
    }
    history = evolve_subsets(mutations, work=1200, generation_count=4)
    assert [generation.work for generation in history] == [0, 300, 600, 900, 1200]
    assert len(calls) == 1200
    assert calls.count("often") == pytest.approx(900, abs=45)
    assert "never" not in calls


def test_failed_children_leave_parents_unchanged():
    def raise_singular(*_):
        raise np.linalg.LinAlgError

    for evaluate in (lambda *_: None, lambda *_: Subset({0}, math.nan, 0.0, 0), raise_singular):
        assert evolve_subsets(evaluate=evaluate, work=30)[-1].population == tuple(POPULATION)
    assert evolve_subsets({lambda *_: None: 1}, work=30)[-1].work == 30


def test_time_limit_still_runs_first_initializer():
    initializers = [lambda lineage: evaluate_subset(frozenset({lineage.index}))] * 3
    policy, started_at = jh.EvolutionPolicy(work=1e9), time.monotonic()
    history = jh.evolve_structures(
        initializers, {toggle_item: 1}, evaluate_subset, policy, time_limit=0
    )
    assert [subset.items for subset in history[-1].population] == [{0}]
    assert time.monotonic() - started_at < 30


def test_archive_drops_insignificant_points():
    points = [Subset(None, 0, error, cost) for cost, error in enumerate([1, 0.95, 0.85, 0.9])]
    archive = jh.ParetoArchive(gain=0.9).add_points(points)
    assert [point.cost for point in archive.points] == [0, 1, 2]
    assert [point.cost for point in archive.drop_insignificant().points] == [0, 2]
    assert archive.is_improved_by(Subset(None, 0, 0.85, 1))
    assert not archive.is_improved_by(Subset(None, 0, 0.86, 1))


def test_evolution_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="initial_population"):
        jh.evolve_structures([], {toggle_item: 1}, evaluate_subset)
    for mutations in {}, {toggle_item: 0}, {toggle_item: 2, print: -1}:
        with pytest.raises(ValueError, match="mutations"):
            evolve_subsets(mutations)
    with pytest.raises(ValueError, match="front_fraction"):
        evolve_subsets(front_fraction=2)
