import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh

KEY = jax.random.key(0)
PROBLEM = jh.Problem.of(lambda _: 0.0, jh.Choice(100, 4), evaluations=100)


def chromosomes(*values):
    choices = jnp.repeat(jnp.array(values)[:, None], 4, axis=1)
    return jh.Point(jnp.zeros((len(values), 0)), choices)


def test_the_papers_best_is_a_parent_and_also_passes_on_unchanged():
    optimizer = jh.genetic(
        5,
        selection=lambda key, losses, count: jnp.full(count, 4),
        crossover=lambda key, mothers, fathers, problem: mothers,
        mutation=lambda key, children, problem: children._replace(choices=children.choices + 1),
        generational=True,
    )

    @jax.jit
    def children(optimizer):
        losses = jnp.array([3.0, jnp.inf, 0.0, 2.0, 1.0])
        state = optimizer.begin(KEY, chromosomes(10, 20, 30, 40, 50), losses, PROBLEM)
        return optimizer.ask(KEY, state, PROBLEM)[1].choices[:, 0]

    assert children(optimizer).tolist() == [30, 31, 21, 21, 21]


@pytest.mark.parametrize(
    ("optimizer", "losses", "survivors"),
    [
        (jh.genetic(3), [5.0, 0.5, np.inf], [21, 10, 11]),
        (jh.genetic(3), [1.0, 1.0, 1.0], [20, 21, 22]),  # Children win ties.
        (jh.paper_genetic(3), [9.0, 7.0, 8.0], [21, 22, 20]),
    ],
)
def test_who_survives(optimizer, losses, survivors):
    @jax.jit
    def survive(losses):
        state = optimizer.begin(KEY, chromosomes(10, 11, 12), jnp.array([1.0, 2.0, 3.0]), PROBLEM)
        return optimizer.tell(KEY, state, chromosomes(20, 21, 22), losses, PROBLEM).points.choices

    assert survive(np.float32(losses))[:, 0].tolist() == survivors


def test_a_duplicate_ranks_below_every_distinct_chromosome():
    optimizer, losses = jh.genetic(3), jnp.array([1.0, 2.0, 3.0])
    state = optimizer.begin(KEY, chromosomes(10, 11, 12), losses, PROBLEM)
    state = jax.jit(optimizer.tell)(KEY, state, chromosomes(10, 21, 10), jnp.ones(3), PROBLEM)
    assert state.points.choices[:, 0].tolist() == [10, 21, 11]


def test_one_max_is_solved():
    result = jh.minimize(KEY, jnp.sum, jh.Choice(2, 200), jh.genetic(), evaluations=5_000)
    assert not result.params.any()


def test_the_papers_rates_sweep_under_vmap():
    def loss(genes):
        return jnp.sum(genes != jnp.arange(10))

    def trial(crossover_rate, mutation_rate):
        optimizer = jh.paper_genetic(20, crossover_rate, mutation_rate)
        return jh.minimize(KEY, loss, jh.Choice(10, 10), optimizer, evaluations=20_000).history

    idle, papers = jax.vmap(trial)(np.float32([0, 0.75]), np.float32([0, 0.1]))
    assert idle[-1] == idle[0] > 0
    assert papers[-1] == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jh.genetic(1), "population must be at least 2"),
        (lambda: jh.paper_genetic(mutation_rate=10), "rate must be from 0 to 1"),
        (lambda: jh.rank_selection(3), "pressure must be from 1 to 2"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
