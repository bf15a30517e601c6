"""Time every optimizer's own work, from 10 to 10,000 genes.

    python experiments/speed_scaling.py [--optimizers genetic tabu] [--genes 300 1000]

The cells are nanoseconds of wall time for each gene of each evaluation, in one search of a sphere.
An optimizer whose cost grows no faster than its genes has a flat row.
"""

import argparse
import functools

import jax
import jax.numpy as jnp
from printing import heading, row
from speed_fusion import measure_seconds

import jaxheur as jh

OPTIMIZERS = (
    *("annealing", "parallel_tempering", "tabu", "differential_evolution", "genetic"),
    *("ant_colony", "cma_es", "gradient", "memetic"),
)
EVALUATIONS = 20_000


def measure_cost(name: str, gene_count: int) -> float:
    problem = lambda x: jnp.sum((x - 1) ** 2), jh.Real(-5, 5, gene_count), getattr(jh, name)()
    search = jax.jit(lambda key: jh.minimize(key, *problem, evaluations=EVALUATIONS))
    run = functools.partial(search, jax.random.key(0))
    evaluations = int(run().evaluations)
    return min(measure_seconds(run) for _ in range(3)) / evaluations / gene_count * 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description="Time every optimizer from 10 to 10,000 genes.")
    parser.add_argument("--optimizers", nargs="+", default=OPTIMIZERS)
    parser.add_argument("--genes", type=int, nargs="+", default=[10, 100, 300, 1000, 10_000])
    options = parser.parse_args()
    heading("Optimizer", *(f"{count:,} genes" for count in options.genes))
    for name in options.optimizers:
        row(f"`{name}`", *(f"{measure_cost(name, count):.1f}" for count in options.genes))


if __name__ == "__main__":
    main()
