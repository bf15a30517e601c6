"""The children of a generation, by one of two operators.

Simulated binary crossover with polynomial mutation changes genes one by one, which suits separable
problems. A differential step moves all real genes together, which suits coupled ones.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxheur.search.breeding import blend_crossover, multiscale_mutation
from jaxheur.search.optimizer import select, take
from jaxheur.search.problem import Problem, index_below
from jaxheur.search.variation import fractions
from jaxheur.space import Point

_CROSSOVER_INDEX = 15  # The larger a distribution index, the nearer a child is to its parent.
_MUTATION_INDEX = 20
_MIN_STEP_WEIGHT = 0.5  # of a difference. Shorter steps survive often, but gain little.
_MIN_OPERATOR_RATE = 0.1  # Neither operator dies out, since the better one changes over time.
# Differential steps settle early on a local front, so they take over only with a clear lead.
_DIFFERENTIAL_CREDIT = 0.7


def compute_differential_rate(is_differential: Array, problem: Problem) -> Array:
    """Each operator creates children in proportion to the members that it created."""
    fraction = jnp.mean(is_differential, dtype=problem.dtype)
    credit = _DIFFERENTIAL_CREDIT * fraction
    return jnp.clip(credit / (credit + 1 - fraction), _MIN_OPERATOR_RATE, 1 - _MIN_OPERATOR_RATE)


def create_offspring(
    key: Array, members: Point, ranks: Array, differential_rate: Array, problem: Problem
) -> tuple[Point, Array]:
    """One child for each member, and which of the children come from a differential step."""
    size, gene_count = len(ranks), problem.reals + problem.choices
    key, crossover_key, mutation_key = jax.random.split(key, 3)
    widths = [6, 2, problem.reals, problem.reals]
    picks, operator_draws, crossover_draws, mutation_draws = fractions(key, size, widths, problem)

    # Three binary tournaments for each child.
    first, second = jnp.split(index_below(size, picks).T, 2)
    winners = jnp.where(ranks[first] <= ranks[second], first, second)
    base, mate, other = (take(members, indices) for indices in winners)

    reals = _cross_reals(base.reals, mate.reals, crossover_draws)
    reals = _mutate_reals(reals, mutation_draws * max(gene_count, 2), problem)
    # Discrete genes take the genetic search's operators, which know each kind.
    crossed = blend_crossover()(crossover_key, base, mate, problem)
    choices = multiscale_mutation()(mutation_key, problem.clip_point(crossed), problem).choices

    is_differential = (operator_draws[:, 0] < differential_rate) & (problem.reals > 0)
    weight = _MIN_STEP_WEIGHT + (1 - _MIN_STEP_WEIGHT) * operator_draws[:, 1:]
    stepped = base.reals + weight * (mate.reals - other.reals)
    children = select(is_differential, Point(stepped, base.choices), Point(reals, choices))
    return problem.clip_point(children), is_differential


def _cross_reals(base: Array, mate: Array, draws: Array) -> Array:
    """Simulated binary crossover of half the genes, each near the value of either parent."""
    quarter, fraction = jnp.divmod(4 * draws, 1)
    spread = jnp.where(fraction < 0.5, 2 * fraction, 0.5 / (1 - fraction))
    spread **= 1 / (_CROSSOVER_INDEX + 1)
    crossed = base + (mate - base) * (1 + jnp.where(quarter == 0, spread, -spread)) / 2
    return jnp.where(quarter < 2, crossed, base)


def _mutate_reals(reals: Array, draws: Array, problem: Problem) -> Array:
    """Polynomial mutation of the genes whose draw is below 1."""
    signed = 2 * jnp.minimum(draws, 1) - 1
    steps = jnp.sign(signed) * (1 - abs(signed) ** (1 / (_MUTATION_INDEX + 1)))
    return reals + steps * problem.get_scale(reals)
