"""Reading format 1, which stored state by position and optimizers by a digest of Python names.

The tables record that format's names and order, so they never change.
"""

import dataclasses
import functools
import inspect
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxheur.running.checkpoint_schema import COMPONENT_IDS, STATE_IDS, get_children, get_settings
from jaxheur.running.loss_probes import Probes, evaluate_points, matches_probes
from jaxheur.running.signatures import compute_digest
from jaxheur.search.keys import search_key
from jaxheur.search.loop import Search
from jaxheur.search.problem import Problem

_SAMPLE_COUNT = 8
_MAX_DEPTH = 12

# By identifier: the class name, then the settings in order.
_COMPONENTS = {
    "adaptive_move": "AdaptiveMove acceptance history_length",
    "annealing": "Annealing temperature schedule move frozen_after calibration",
    "ant_colony": "AntColony locality spread ants archive",
    "blend_crossover": "BlendCrossover reach",
    "chain": "Chain stages fractions",
    "differential_evolution": "DifferentialEvolution weight crossover elite population",
    "evosax": "Evosax settings algorithm population",
    "genetic": "Genetic selection crossover mutation population generational",
    "geometric_cooling": "GeometricCooling rate levels",
    "gradient": "Gradient numbers optimizer options block",
    "levenberg_marquardt": "LevenbergMarquardt damping tries",
    "memoized_refine": "RefineOnce outer inner evaluations capacity together",
    "multipoint_crossover": "MultipointCrossover rate cuts",
    "multiscale_mutation": "MultiscaleMutation genes finest",
    "parallel_tempering": "ParallelTempering chain ratio replicas",
    "polynomial_cooling": "PolynomialCooling power",
    "rank_selection": "RankSelection pressure",
    "redraw_mutation": "RedrawMutation rate",
    "refine": "Refine outer inner evaluations",
    "tabu": "Tabu tenure return_after move neighbours",
    "tournament_selection": "TournamentSelection size",
    "uniform_move": "UniformMove size",
}

# By identifier: the fields in order.
_STATES = {
    "adaptive_move": "steps strides iterate_history",
    "annealing": "point loss start_temperature moves quiet_temperatures move_state",
    "ant_colony": "points losses",
    "chain": "stages best best_loss stalled calls",
    "descent": "trial anchor retreats optax_state",
    "differential_evolution": "members losses archive memory rates",
    "draw": "number pick amount",
    "evosax": "inner vectors lowest",
    "genetic": "points losses",
    "gradient": "descent choices best best_loss iterations",
    "levenberg_marquardt": "point loss damping",
    "loss_cache": "seed fingerprints losses next_slot",
    "point": "reals choices",
    "progress": "point loss evaluations skipped improved_at stop",
    "restarts": "run idle",
    "run": "state progress history history_evaluations",
    "tabu": "point loss best_point best_loss barred wandered draws move_state",
}

_DIGEST_NAMES = "number of trials", "key", "budget", "space", "start", "optimizer"
REQUIRED_NAMES = *_DIGEST_NAMES, "stopping rule or history size", "data", "loss"


def find_difference(stored: dict[str, np.ndarray], search: Search, keys: np.ndarray) -> str | None:
    """The name of the first part of the problem that differs from the stored one."""
    problem, layout = search.problem, search.problem.layout
    captured = [function.captured for function in problem.functions.values()]
    start = None if problem.start is None else (problem.start.reals, problem.start.choices)
    digests = (
        len(keys),
        compute_digest(keys),
        problem.budget,
        compute_digest(layout.low, layout.high, layout.options, layout.arrays),
        compute_digest(start),
        compute_digest(*_iterate_settings(search.optimizer, _MAX_DEPTH)),
    )
    for name, digest in zip(_DIGEST_NAMES, digests, strict=True):
        if stored[name].tolist() != digest:
            return name
    if "schedule" in stored and not _matches_schedules(stored["schedule"], search.optimizer):
        return "schedule"
    # The digest includes the target's type, which `Search` does not always keep.
    targets = search.target, float(search.target), np.asarray(search.target).tolist()
    rules = [compute_digest(target, search.patience, search.history) for target in targets]
    if stored["stopping rule or history size"].tolist() not in rules:
        return "stopping rule or history size"
    if stored["data"].tolist() != compute_digest(problem.args, captured):
        return "data"
    probes = Probes(*_sample_points(problem), stored["loss"])
    return None if matches_probes(problem, probes) else "loss"


def name_fields(stored: dict[str, np.ndarray], template: Any) -> dict[str, np.ndarray] | None:
    """The positional arrays by stored path, or None if their number does not fit `template`."""
    paths = list(_iterate_paths(template, ()))
    if {name for name in stored if name.startswith("arr_")} != {
        f"arr_{index}" for index in range(len(paths))
    }:
        return None
    return {path: stored[f"arr_{index}"] for index, path in enumerate(paths)}


def matches_best_points(problem: Problem, fields: dict[str, np.ndarray]) -> bool:
    """Whether the loss has its stored value at the best points, where no penalty hides a change."""
    best = np.argsort(fields["progress/loss"])[:_SAMPLE_COUNT]
    reals, choices, losses = (
        fields[f"progress/{name}"][best] for name in ("point/reals", "point/choices", "loss")
    )
    draws = [evaluate_points(problem, reals, choices, seed) for seed in (0, 1)]
    is_noisy = not np.array_equal(
        draws[0], draws[1]
    )  # Then the stored values cannot be reproduced.
    return is_noisy or matches_probes(problem, Probes(reals, choices, losses))


def convert_loss_fields(
    fields: dict[str, np.ndarray], initial: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Adapt the search of an integer or noisy loss, which format 1 treated like any other."""
    if "loss_offset" in initial:  # The stored losses are plain floats, as with no offset.
        fields = fields | {"loss_offset": np.zeros_like(initial["loss_offset"])}
    elif "evidence/candidate_loss" in initial:
        # The stored best is the lowest draw, so it becomes a candidate that must be validated.
        fields = fields | {"evidence/candidate_loss": fields["progress/loss"]}
        for genes in ("reals", "choices"):
            fields[f"evidence/candidate/{genes}"] = fields.pop(f"progress/point/{genes}")
        for path in ("progress/loss", "progress/stop", "history", "history_evaluations"):
            del fields[path]
    else:
        return fields
    # The loop reserves a part of the budget for these losses, which may shrink a population.
    return {path: array[*map(slice, initial[path].shape)] for path, array in fields.items()}


def _iterate_paths(node: Any, path: tuple[str, ...]) -> Iterator[str]:
    children = get_children(node)
    if children is None:
        yield "/".join(path)
        return
    # The state of a library or of a user's optimizer has its own order.
    identifier = STATE_IDS.get(type(node))
    for name in children if identifier is None else _STATES[identifier].split():
        yield from _iterate_paths(children[name], (*path, name))


def _iterate_settings(value: Any, depth: int) -> Iterator[Any]:
    """The names and numbers that format 1 digested."""
    if isinstance(value, jax.Array | np.ndarray | np.generic | int | float | str):
        yield value
        return
    parts: Iterable[Any] = ()
    if COMPONENT_IDS.get(type(value)) in _COMPONENTS:
        class_name, *names = _COMPONENTS[COMPONENT_IDS[type(value)]].split()
        parts = class_name, *map(get_settings(value).get, names)
    elif isinstance(value, tuple | list):
        parts = value
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, list(value.keywords.values())
    elif inspect.isfunction(value):
        parts = value.__name__, *inspect.getclosurevars(value).nonlocals.values()
    elif dataclasses.is_dataclass(value):
        parts = type(value).__name__, *vars(value).values()
    for part in parts if depth else ():
        yield from _iterate_settings(part, depth - 1)


def _matches_schedules(stored: np.ndarray, optimizer: Any) -> bool:
    def is_annealing(part: Any) -> bool:
        return COMPONENT_IDS.get(type(part)) == "annealing"

    parts = filter(is_annealing, jax.tree.leaves(optimizer, is_leaf=is_annealing))
    progress = jnp.linspace(0.01, 0.6, _SAMPLE_COUNT, dtype=jnp.float32)
    values = np.float32([jax.vmap(get_settings(part)["schedule"])(progress) for part in parts])
    return values.shape == stored.shape and np.allclose(stored, values, rtol=1e-4, atol=0)


def _sample_points(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The random points at which format 1 evaluated the loss."""
    layout: Any = jax.device_get(problem.layout)
    low, high, options = layout.low, layout.high, layout.options
    shape = _SAMPLE_COUNT, len(low) + len(options)
    fractions = np.asarray(jax.random.uniform(search_key(jax.random.key(0)), shape, low.dtype))
    with np.errstate(over="ignore", invalid="ignore"):
        span = np.where(np.isfinite(high - low), high - low, 2)
    origin = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - span, -1))
    reals = np.clip(origin + fractions[:, : len(low)] * span, low, high)
    choices = (fractions[:, len(low) :] * options.astype(low.dtype)).astype(np.int32)
    return reals, np.minimum(choices, options - 1)
