"""`minimize_multiobjective` beside pymoo's NSGA-II, at 25,000 evaluations and 100 members.

python experiments/multiobjective.py                         hypervolumes and times
python experiments/multiobjective.py --problems ZDT1 ZDT4    the same for some problems

It needs pymoo, which also recomputes every loss and measures every hypervolume.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from printing import heading, row
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.indicators.hv import HV
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import jaxheur as jh

EVALUATIONS, POPULATION = 25_000, 100
REFERENCE = 1.1  # in each objective, where the true front spans 0 to 1


def compute_zdt(number: int, x: Array) -> Array:
    first, rest = x[0], x[1:]
    distance = 1 + 9 * jnp.mean(rest)
    if number == 4:
        distance = 1 + jnp.sum(10 + rest**2 - 10 * jnp.cos(4 * jnp.pi * rest))
    if number == 6:
        first = 1 - jnp.exp(-4 * first) * jnp.sin(6 * jnp.pi * first) ** 6
        distance = 1 + 9 * jnp.mean(rest) ** 0.25
    ratio = first / distance
    shape = 1 - (ratio**2 if number in (2, 6) else jnp.sqrt(ratio))
    if number == 3:
        shape -= ratio * jnp.sin(10 * jnp.pi * first)
    return jnp.stack([first, distance * shape])


def compute_dtlz(number: int, objective_count: int, x: Array) -> Array:
    position, rest = x[: objective_count - 1], x[objective_count - 1 :]
    if number == 7:
        distance = 2 + 9 * jnp.mean(rest)
        ripples = jnp.sum(position * (1 + jnp.sin(3 * jnp.pi * position)))
        return jnp.append(position, distance * objective_count - ripples)
    distance = jnp.sum((rest - 0.5) ** 2)
    if number in (1, 3):
        distance = 100 * (distance + jnp.sum(1 - jnp.cos(20 * jnp.pi * (rest - 0.5))))
    if number == 6:
        distance = jnp.sum(rest**0.1)
    if number == 4:
        position = position**100
    if number in (5, 6):
        position = position.at[1:].set((0.5 + distance * position[1:]) / (1 + distance))
    factors, complements, scale = position, 1 - position, 0.5
    if number != 1:
        # In float32 cos(pi / 2) is negative, which would make a larger distance look better.
        factors, complements = jnp.sin(jnp.pi / 2 * jnp.stack([1 - position, position]))
        scale = 1
    products = jnp.cumprod(jnp.append(1, factors)) * jnp.append(complements, 1)
    return scale * (1 + distance) * products[::-1]


class Case(NamedTuple):
    losses: Callable[[Array], Array]
    peer_problem: Any
    ideal: Any  # the corners of the true front
    nadir: Any


def build_cases() -> dict[str, Case]:
    cases = {}
    for number in (1, 2, 3, 4, 6):
        problem = get_problem(f"zdt{number}")
        front = problem.pareto_front()
        losses = functools.partial(compute_zdt, number)
        cases[f"ZDT{number}"] = Case(losses, problem, front.min(axis=0), front.max(axis=0))
    for count, numbers in ((3, range(1, 8)), (5, range(1, 5))):
        for number in numbers:
            distance_gene_count = {1: 5, 7: 20}.get(number, 10)
            problem = get_problem(
                f"dtlz{number}", n_var=count - 1 + distance_gene_count, n_obj=count
            )
            curve = [0.5**0.5, 0.5**0.5, 1]
            nadir = {1: 0.5, 5: curve, 6: curve, 7: [0.8594, 0.8594, 6]}.get(number, 1)
            ideal = [0, 0, 2.614] if number == 7 else 0
            losses = functools.partial(compute_dtlz, number, count)
            cases[f"DTLZ{number}, {count} objectives"] = Case(losses, problem, ideal, nadir)
    return cases


def measure_hypervolume(case: Case, points: np.ndarray) -> float:
    """As a fraction of the box from the ideal point to the reference point."""
    losses = case.peer_problem.evaluate(points.astype(float))
    scaled = (losses - np.array(case.ideal)) / np.subtract(case.nadir, case.ideal) / REFERENCE
    return HV(ref_point=np.ones(losses.shape[1]))(scaled)


def run_jaxheur(case: Case, seed: int) -> np.ndarray:
    space = jh.Real(case.peer_problem.xl, case.peer_problem.xu)
    front = jh.minimize_multiobjective(
        jax.random.key(seed), case.losses, space, evaluations=EVALUATIONS, population=POPULATION
    )
    return np.asarray(front.params)[np.asarray(front.valid)]


def run_pymoo(case: Case, seed: int) -> np.ndarray:
    return minimize(case.peer_problem, NSGA2(POPULATION), ("n_eval", EVALUATIONS), seed=seed).X


def measure_runs(run: Callable[..., np.ndarray], case: Case, seeds: range) -> np.ndarray:
    """The hypervolume and the wall time of each seed, as two rows."""
    measurements = []
    for seed in seeds:
        began = time.perf_counter()
        points = run(case, seed)
        seconds = time.perf_counter() - began
        measurements.append((measure_hypervolume(case, points), seconds))
    return np.array(measurements).T


def main() -> None:
    cases = build_cases()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5, help="at least 2: the first one compiles")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--problems", nargs="+", choices=cases, default=list(cases))
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error(f"--seeds must be at least 2, not {options.seeds}")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    volume_columns = "jaxheur, median", "worst", "pymoo, median", "worst"
    heading("Problem", *volume_columns, "First call, s", "Warm, s", "pymoo, s", "Ratio")
    for name in options.problems:
        volumes, seconds = measure_runs(run_jaxheur, cases[name], seeds)
        peer_volumes, peer_seconds = measure_runs(run_pymoo, cases[name], seeds)
        warm, peer = np.median(seconds[1:]), np.median(peer_seconds)
        summaries = [f"{f(x):.4f}" for x in (volumes, peer_volumes) for f in (np.median, np.min)]
        row(
            name,
            *summaries,
            f"{seconds[0]:.1f}",
            f"{warm:.3f}",
            f"{peer:.2f}",
            f"{peer / warm:.1f}",
        )


if __name__ == "__main__":
    main()
