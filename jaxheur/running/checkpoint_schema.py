"""The names that checkpoints use for classes and fields. A stored name never changes.

Renaming a class or a function, or reordering fields, needs no change here. After renaming a field,
add its new name to `_STORED_FIELD_NAMES`.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax

from jaxheur.search import (
    annealing,
    ant_colony,
    breeding,
    chain,
    cma_es,
    differential_evolution,
    evosax_adapter,
    genetic,
    gradient,
    levenberg_marquardt,
    loop,
    memory,
    moves,
    parallel_tempering,
    portfolio,
    refine,
    restarts,
    schedules,
    tabu,
)
from jaxheur.space import Point

# Optimizers and their parts.
COMPONENT_IDS: dict[type, str] = {
    annealing.Annealing: "annealing",
    annealing.SelfTuningAnnealing: "annealing",
    ant_colony.AntColony: "ant_colony",
    breeding.BlendCrossover: "blend_crossover",
    breeding.MultipointCrossover: "multipoint_crossover",
    breeding.MultiscaleMutation: "multiscale_mutation",
    breeding.RankSelection: "rank_selection",
    breeding.RedrawMutation: "redraw_mutation",
    breeding.TournamentSelection: "tournament_selection",
    chain.Chain: "chain",
    cma_es.CmaEs: "cma_es",
    differential_evolution.DifferentialEvolution: "differential_evolution",
    evosax_adapter.Evosax: "evosax",
    genetic.Genetic: "genetic",
    gradient.Gradient: "gradient",
    levenberg_marquardt.LevenbergMarquardt: "levenberg_marquardt",
    moves.AdaptiveMove: "adaptive_move",
    moves.UniformMove: "uniform_move",
    parallel_tempering.ParallelTempering: "parallel_tempering",
    portfolio.Portfolio: "portfolio",
    refine.Refine: "refine",
    refine.RefineOnce: "memoized_refine",
    schedules.GeometricCooling: "geometric_cooling",
    schedules.PolynomialCooling: "polynomial_cooling",
    tabu.Tabu: "tabu",
}

# The states that format 1 stored by position. A newer state class needs no entry.
STATE_IDS: dict[type, str] = {
    annealing.AnnealingState: "annealing",
    ant_colony.Archive: "ant_colony",
    chain.ChainState: "chain",
    differential_evolution.EvolutionState: "differential_evolution",
    evosax_adapter.EvosaxState: "evosax",
    genetic.GeneticState: "genetic",
    gradient.GradientState: "gradient",
    gradient._Descent: "descent",
    levenberg_marquardt.LevenbergMarquardtState: "levenberg_marquardt",
    loop.Run: "run",
    loop.Tally: "progress",
    memory.Memory: "loss_cache",
    moves.AdaptiveState: "adaptive_move",
    moves.Draw: "draw",
    Point: "point",
    restarts.RestartingState: "restarts",
    tabu.TabuState: "tabu",
}

# For each class, the stored name of each field whose attribute has a different name.
_STORED_FIELD_NAMES: dict[type, dict[str, str]] = {
    chain.Chain: {"shares": "fractions"},
    loop.Run: {"tally": "progress"},
    moves.AdaptiveMove: {"trail": "history_length"},
    moves.AdaptiveState: {"trail": "iterate_history"},
}


def get_settings(component: Any) -> dict[str, Any]:
    """The fields of a dataclass, by stored name."""
    names = _STORED_FIELD_NAMES.get(type(component), {})
    fields = dataclasses.fields(component)
    return {names.get(field.name, field.name): getattr(component, field.name) for field in fields}


def get_children(node: Any) -> dict[str, Any] | None:
    """The children of a pytree node by stored name, or None for a leaf."""
    if jax.tree_util.all_leaves([node]):
        return None
    names = _STORED_FIELD_NAMES.get(type(node), {})
    children = {}
    for (key,), child in jax.tree.leaves_with_path(node, is_leaf=lambda item: item is not node):
        # A dict's key may be any value, and may contain the separator.
        is_dict_key = isinstance(key, jax.tree_util.DictKey)
        name = repr(key.key) if is_dict_key else jax.tree_util.keystr((key,), simple=True)
        children[names.get(name, name)] = child
    return children


def iterate_fields(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf, in pytree order, with a stored path such as "progress/point/reals"."""
    children = get_children(node)
    if children is None:
        yield path, node
        return
    for name, child in children.items():
        yield from iterate_fields(child, f"{path}/{name}" if path else name)
