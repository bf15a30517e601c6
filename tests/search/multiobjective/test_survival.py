import jax
import numpy as np
import pytest

from jaxheur.search.multiobjective.survival import select_survivors

SIZE, COUNT = 24, 12
select_compiled = jax.jit(select_survivors, static_argnums=2)


def select(losses, violation=0.0):
    violation = np.broadcast_to(np.float32(violation), SIZE)
    return jax.device_get(select_compiled(losses.astype(np.float32), violation, COUNT))


def sample_sphere(seed):
    """Points of which none dominates another."""
    points = abs(np.random.default_rng(seed).normal(size=(SIZE, 3)))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(5))
def test_ranks_match_repeated_removal_of_the_front(seed):
    losses = np.random.default_rng(seed).uniform(size=(SIZE, 3))
    remaining, expected = set(range(SIZE)), np.zeros(SIZE, int)
    while remaining:
        remaining = {i for i in remaining if any(all(losses[j] < losses[i]) for j in remaining)}
        expected[list(remaining)] += 1
    survivors, ranks = select(losses)
    assert list(ranks) == list(expected[survivors]) == sorted(expected)[:COUNT]


@pytest.mark.parametrize("seed", range(5))
def test_truncation_matches_recomputing_every_distance_in_any_units(seed):
    losses = sample_sphere(seed)
    scaled, kept = losses / np.ptp(losses, axis=0), set(range(SIZE))

    def compute_distance(index):
        shifted = np.maximum(scaled[list(kept - {index})], scaled[index])
        return np.linalg.norm(shifted - scaled[index], axis=1).min()

    while len(kept) > COUNT:
        kept.remove(min(kept - set(losses.argmin(axis=0)), key=compute_distance))
    assert set(select(losses)[0]) == set(select(losses * [1e-25, 1, 1e25])[0]) == kept


def test_an_outlier_that_leads_by_a_rounding_error_is_removed():
    losses = sample_sphere(0)
    losses[:3] = [0, 0.6, 0.6], [0.6, 0.6, 0], [-1e-7, 0.6, 50]
    assert 0 in select(losses)[0] and 2 not in select(losses)[0]


def test_feasible_members_precede_infeasible_ones_and_failures_come_last():
    losses, violation = sample_sphere(0), np.arange(SIZE, 0, -1.0)
    losses[:2] += 10
    losses[2:15], violation[:4] = np.inf, 0
    survivors, ranks = select(losses, violation)
    assert list(survivors[:11]) == [0, 1, *range(23, 14, -1)]
    assert list(ranks == 0) == [True] * 2 + [False] * 10


def test_only_the_first_of_equal_members_has_rank_zero():
    survivors, ranks = select(np.ones((SIZE, 3)))
    assert list(survivors[ranks == 0]) == [0] and len(set(survivors)) == COUNT


def test_losses_whose_differences_overflow_still_give_distinct_survivors():
    survivors, ranks = select((2 * sample_sphere(0) - 1) * 3e38)
    assert len(set(survivors)) == COUNT and not ranks.any()
