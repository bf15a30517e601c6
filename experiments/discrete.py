"""OneMax, tours, assignments and warm starts, beside pymoo and exact solutions.

python experiments/discrete.py [one_max] [tours] [assignments] [warm_starts] [--seeds N]
"""

import argparse
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from printing import heading, row
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from pymoo.operators.crossover.ox import OrderCrossover
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.mutation.inversion import InversionMutation
from pymoo.operators.sampling.rnd import BinaryRandomSampling, PermutationRandomSampling
from pymoo.optimize import minimize
from scipy import optimize, sparse

import jaxheur as jh

PERMUTATION_OPTIMIZERS = "annealing", "parallel_tempering", "tabu", "genetic"
WARM_OPTIMIZERS = *PERMUTATION_OPTIMIZERS, "differential_evolution", "ant_colony", "evosax"
PERMUTATION_BUDGET = 400_000
FIRST_INSTANCE = 100  # The defaults were tuned on instances below this.


def run_searches(loss: Any, space: Any, name: str, arrays: Any, evaluations: int) -> np.ndarray:
    """The final loss of one search for each array, which is the loss's second argument."""
    optimizer, keys = getattr(jh, name)(), jax.random.split(jax.random.key(0), len(arrays))
    search = functools.partial(jh.minimize, evaluations=evaluations)
    pairs = zip(keys, arrays, strict=True)
    return np.array([search(key, loss, space, optimizer, args=(x,)).loss for key, x in pairs])


def run_pymoo(losses: Any, gene_count: int, algorithm: GA, evaluations: int, seed: int) -> float:
    class BatchProblem(Problem):
        def _evaluate(self, x: np.ndarray, out: dict[str, Any], *_: Any, **__: Any) -> None:
            out["F"] = losses(x)

    problem = BatchProblem(n_var=gene_count, xl=0, xu=gene_count - 1)
    return minimize(problem, algorithm, ("n_eval", evaluations), seed=seed).F[0]


def format_spread(values: Any, form: str) -> str:
    return f"{np.median(values):{form}} ({np.max(values):{form}})"


def measure_one_max(options: argparse.Namespace) -> None:
    heading("OneMax, 200 bits, 5,000 evaluations", "Wrong bits: median (worst)", "Solved")
    targets = np.random.default_rng(FIRST_INSTANCE).integers(2, size=(options.seeds, 200))
    results = {
        "jh.genetic()": run_searches(
            lambda bits, target: jnp.sum(bits != target),
            jh.Choice(2, 200),
            "genetic",
            targets,
            5000,
        )
    }
    for size in (32, 100):
        operators = {"crossover": UniformCrossover(), "mutation": BitflipMutation()}
        algorithm = GA(size, BinaryRandomSampling(), **operators)
        results[f"pymoo's GA, population {size}"] = np.array(
            [
                run_pymoo(lambda x, t=target: (x != t).sum(axis=1), 200, algorithm, 5000, seed)
                for seed, target in enumerate(targets)
            ]
        )
    for name, errors in results.items():
        row(name, format_spread(errors, "g"), f"{np.sum(errors == 0)} of {len(errors)}")


def create_distances(city_count: int, instance: int) -> np.ndarray:
    cities = np.random.default_rng([city_count, instance]).uniform(size=(city_count, 2))
    return np.linalg.norm(cities[:, None] - cities, axis=2)


def compute_tour_length(tour: Array, distances: Array) -> Array:
    return distances[tour, jnp.roll(tour, 1)].sum()


def solve_tour(distances: np.ndarray) -> float:
    """The shortest length, by integer programming with subtour cuts (Dantzig et al., 1954)."""
    first, second = np.triu_indices(len(distances), 1)
    cities = np.arange(len(distances))[:, None]
    constraints = [optimize.LinearConstraint((first == cities) | (second == cities), 2, 2)]
    while True:
        solution = optimize.milp(
            distances[first, second], integrality=1, bounds=(0, 1), constraints=constraints
        )
        used = solution.x > 0.5
        graph = sparse.coo_array((solution.x[used], (first[used], second[used])), distances.shape)
        subtour_count, labels = sparse.csgraph.connected_components(graph, directed=False)
        if subtour_count == 1:
            return solution.fun
        members = labels == np.arange(subtour_count)[:, None]
        is_inside = members[:, first] & members[:, second]
        constraints.append(optimize.LinearConstraint(is_inside, ub=members.sum(axis=1) - 1))


def measure_tours(options: argparse.Namespace) -> None:
    heading("Cities", "Optimizer", "Excess over the shortest tour: median (worst)")
    for size in (50, 100):
        instances = [create_distances(size, FIRST_INSTANCE + i) for i in range(options.seeds)]
        shortest, space = np.array([*map(solve_tour, instances)]), jh.Permutation(size)
        for name in PERMUTATION_OPTIMIZERS:
            lengths = run_searches(compute_tour_length, space, name, instances, PERMUTATION_BUDGET)
            row(size, name, format_spread(lengths / shortest - 1, "z.1%"))
        operators = {"crossover": OrderCrossover(), "mutation": InversionMutation()}
        algorithm, excesses = GA(100, PermutationRandomSampling(), **operators), []
        for seed, distances in enumerate(instances[: options.peer_seeds]):

            def compute_lengths(tours: np.ndarray, distances: Any = distances) -> np.ndarray:
                return distances[tours, np.roll(tours, 1, axis=1)].sum(axis=1)

            length = run_pymoo(compute_lengths, size, algorithm, PERMUTATION_BUDGET, seed)
            excesses.append(length / shortest[seed] - 1)
        if excesses:
            row(size, f"pymoo's GA, {len(excesses)} instances", format_spread(excesses, "z.1%"))


def measure_assignments(options: argparse.Namespace) -> None:
    heading("Linear assignment of 50", "Excess over the optimum: median (worst)")
    costs = [create_distances(100, FIRST_INSTANCE + i)[:50, 50:] for i in range(options.seeds)]
    optima = np.array([cost[optimize.linear_sum_assignment(cost)].sum() for cost in costs])

    def compute_cost(jobs: Array, cost: Array) -> Array:
        return cost[jnp.arange(50), jobs].sum()

    for name in PERMUTATION_OPTIMIZERS:
        losses = run_searches(compute_cost, jh.Permutation(50), name, costs, PERMUTATION_BUDGET)
        row(name, format_spread(losses / optima - 1, "z.1%"))


def measure_warm_starts(options: argparse.Namespace) -> None:
    """Rosenbrock's function, from starts at three distances from its minimum."""
    distances, space = (1e-3, 1e-2, 0.3), jh.Real(-5, 5, 20)
    heading("Final loss over the start's: median (worst)", *(f"{x:g} spans" for x in distances))

    def compute_loss(x: Array) -> Array:
        return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    directions = np.random.default_rng(FIRST_INSTANCE).uniform(-1, 1, (options.seeds, 20))
    keys = jax.random.split(jax.random.key(0), options.seeds)
    for name in WARM_OPTIMIZERS:
        optimizer, cells = getattr(jh, name)(), []
        search = functools.partial(jh.minimize, evaluations=2_000)
        for distance in distances:
            ratios = [
                search(key, compute_loss, space, optimizer, start=start).loss / compute_loss(start)
                for key, start in zip(keys, np.float32(1 + 10 * distance * directions), strict=True)
            ]
            cells.append(format_spread(ratios, ".2g"))
        row(name, *cells)


MEASUREMENTS = {
    "one_max": measure_one_max,
    "tours": measure_tours,
    "assignments": measure_assignments,
    "warm_starts": measure_warm_starts,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(MEASUREMENTS))
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--peer-seeds", type=int, default=2, help="for pymoo's tours")
    arguments = parser.parse_args()
    for measurement in arguments.names or MEASUREMENTS:
        MEASUREMENTS[measurement](arguments)
