"""CMA-ES and the default optimizer beside pycma, SciPy and evosax. Needs the `benchmarks` extra.

python experiments/bbob.py unimodal   evaluations to 1e-8 on the unimodal functions of COCO's BBOB
python experiments/bbob.py targets    the fraction of BBOB's targets that each optimizer reaches
python experiments/bbob.py time       warm time to a target for 64 seeds, on a loss in JAX
python experiments/bbob.py scaling    time for an evaluation, from 10 to 10,000 genes

The defaults of jaxheur were tuned on instances 1 to 5.
"""

import argparse
import contextlib
import functools
import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cma
import cocoex
import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from evosax.algorithms import CMA_ES
from printing import heading, row

import jaxheur as jh

BOUND = 5.0
TARGETS = np.logspace(2, -8, 51)  # COCO's differences from the optimal loss
EVALUATIONS_PER_DIMENSION = 10_000
SEED_COUNT = 64
UNIMODAL_FUNCTIONS = {
    1: "sphere",
    2: "separable ellipsoid",
    5: "linear slope",
    6: "attractive sector",
    7: "step ellipsoid",
    8: "Rosenbrock",
    9: "rotated Rosenbrock",
    10: "ellipsoid",
    11: "discus",
    12: "bent cigar",
    13: "sharp ridge",
    14: "different powers",
}
FUNCTION_GROUPS = {
    "Separable": range(1, 6),
    "Moderate": range(6, 10),
    "Ill-conditioned": range(10, 15),
    "Multimodal": range(15, 20),
    "Weak structure": range(20, 25),
    "All": range(1, 25),
}


class SearchFinishedError(Exception):
    """Raised by the loss, so that every optimizer stops at exactly the same limits."""


class RecordedProblem:
    """A BBOB problem that records the evaluation at which each target is first reached."""

    def __init__(self, function: int, dimension: int, instance: int) -> None:
        self.problem = cocoex.BareProblem("bbob", function, dimension, instance)
        self.dimension, self.budget = dimension, EVALUATIONS_PER_DIMENSION * dimension
        self.thresholds = (self.problem.best_value() + TARGETS).tolist()
        self.evaluation_count, self.hit_times = 0, []

    def __call__(self, x: np.ndarray) -> float:
        loss = self.problem(x)
        self.evaluation_count += 1
        while len(self.hit_times) < len(TARGETS) and loss <= self.thresholds[len(self.hit_times)]:
            self.hit_times.append(self.evaluation_count)
        if len(self.hit_times) == len(TARGETS) or self.evaluation_count == self.budget:
            raise SearchFinishedError
        return loss


def run_ask_tell(optimizer: jh.Optimizer | None, problem: RecordedProblem, seed: int) -> None:
    space = jh.Real(-BOUND, BOUND, problem.dimension)
    search = jh.AskTell(jax.random.key(seed), space, optimizer, evaluations=problem.budget)
    while not search.done:
        search.tell([problem(x) for x in search.ask()])


def run_callback(optimizer: jh.Optimizer | None, problem: RecordedProblem, seed: int) -> None:
    """The search of `run_ask_tell`, several times sooner, from `minimize` with a host callback."""
    finished_loss = -1e30

    # Numbers cross as 32-bit words, since a callback's thread does not see `enable_x64`.
    def evaluate_words(words: np.ndarray) -> np.ndarray:
        points = np.array(words).view(np.float64).reshape(-1, problem.dimension)
        losses = np.full(len(points), finished_loss)
        with contextlib.suppress(SearchFinishedError):
            losses[:] = [problem(x) for x in points]
        return losses.view(np.uint32).reshape(*words.shape[:-2], 2)

    def loss(x: jax.Array) -> jax.Array:
        words, shape = jax.lax.bitcast_convert_type(x, "uint32"), jnp.zeros(2, "uint32")
        words = jax.pure_callback(evaluate_words, shape, words, vmap_method="expand_dims")
        return jax.lax.bitcast_convert_type(words, "float64")

    arguments = jax.random.key(seed), loss, jh.Real(-BOUND, BOUND, problem.dimension), optimizer
    jax.block_until_ready(jh.minimize(*arguments, evaluations=problem.budget, target=finished_loss))


def run_pycma(is_bipop: bool, problem: RecordedProblem, seed: int) -> None:
    """The setup of pycma's own BBOB experiments, with bounds."""
    generator = np.random.default_rng(seed)
    options = {"bounds": [-BOUND, BOUND], "seed": seed, "verbose": -9}
    sample_start = functools.partial(generator.uniform, -4, 4, problem.dimension)
    while True:
        cma.fmin2(problem, sample_start, 2, options, restarts=9, bipop=is_bipop)
        options["seed"] += 1000


def run_scipy(method: Callable[..., Any], problem: RecordedProblem, seed: int) -> None:
    """SciPy's defaults, with their local search, restarted until the budget is spent."""
    generator = np.random.default_rng(seed)
    # The default tolerance is relative to the loss, to which BBOB adds an offset of up to 1,000.
    options = {"tol": 1e-12} if method is scipy.optimize.differential_evolution else {}
    while True:
        method(problem, [(-BOUND, BOUND)] * problem.dimension, rng=generator, **options)


SOLVERS = {
    "default": functools.partial(run_callback, None),
    "default, AskTell": functools.partial(run_ask_tell, None),
    "cma_es": functools.partial(run_ask_tell, jh.cma_es()),
    "pycma IPOP": functools.partial(run_pycma, False),
    "pycma BIPOP": functools.partial(run_pycma, True),
    "differential_evolution": functools.partial(run_scipy, scipy.optimize.differential_evolution),
    "dual_annealing": functools.partial(run_scipy, scipy.optimize.dual_annealing),
}


def run_solver(name: str, function: int, dimension: int, instance: int, cache: Path | None) -> dict:
    """The evaluations that one run spent, and those at which it reached each target."""
    path = cache and cache / f"{name}-f{function}-d{dimension}-i{instance}.json"
    if path and path.exists():
        return json.loads(path.read_text())
    problem = RecordedProblem(function, dimension, instance)
    with contextlib.suppress(SearchFinishedError), jax.enable_x64():
        SOLVERS[name](problem, 100 * instance + function)
    record = {"evaluations": problem.evaluation_count, "hit_times": problem.hit_times}
    if path:
        path.write_text(json.dumps(record))
    return record


def compute_expected_running_time(records: list[dict]) -> float:
    """The evaluations of all runs, divided by the number of runs that reached the last target."""
    success_count = sum(len(record["hit_times"]) == len(TARGETS) for record in records)
    total = sum(record["evaluations"] for record in records)
    return total / success_count if success_count else np.inf


def report_unimodal(options: argparse.Namespace) -> None:
    for dimension in options.dimensions:
        heading(f"{dimension} dimensions", "cma_es", "pycma", "Ratio")
        ratios = []
        for function, label in UNIMODAL_FUNCTIONS.items():
            ours, theirs = (
                compute_expected_running_time(
                    [
                        run_solver(name, function, dimension, i, options.cache)
                        for i in options.instances
                    ]
                )
                for name in ("cma_es", "pycma IPOP")
            )
            ratios.append(ours / theirs)
            row(f"f{function} {label}", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ratios[-1]:.2f}")
        print(f"\nMedian ratio {np.median(ratios):.2f}, worst {np.max(ratios):.2f}")


def report_targets(options: argparse.Namespace) -> None:
    for dimension in options.dimensions:
        heading(f"{dimension} dimensions", *FUNCTION_GROUPS, "All, in a tenth of the budget")
        for name in options.solvers:
            hit_times = np.full((24, len(options.instances), len(TARGETS)), np.inf)
            for function, (index, instance) in itertools.product(
                range(1, 25), enumerate(options.instances)
            ):
                times = run_solver(name, function, dimension, instance, options.cache)["hit_times"]
                hit_times[function - 1, index, : len(times)] = times
            groups = [hit_times[np.array(group) - 1] < np.inf for group in FUNCTION_GROUPS.values()]
            early = hit_times <= EVALUATIONS_PER_DIMENSION * dimension / 10
            row(name, *(f"{np.mean(is_reached):.3f}" for is_reached in (*groups, early)))


def run_evosax(loss: Any, space: jh.Real, budget: int, key: jax.Array) -> jax.Array:
    """evosax's own loop, with no bounds or restarts, and the population of the other two."""
    population = 4 + int(3 * np.log(space.shape[0]))
    algorithm = CMA_ES(population, solution=jnp.zeros(space.shape))
    params = algorithm.default_params.replace(std_init=0.4 * space.high)
    mean = jax.random.uniform(key, space.shape, float, 0.8 * space.low, 0.8 * space.high)

    def is_running(state: Any) -> jax.Array:
        return (state.best_fitness > TARGETS[-1]) & (state.generation_counter * population < budget)

    def run_generation(state: Any) -> Any:
        ask_key, tell_key = jax.random.split(jax.random.fold_in(key, state.generation_counter))
        points, state = algorithm.ask(ask_key, state, params)
        return algorithm.tell(tell_key, points, jax.vmap(loss)(points), state, params)[0]

    first_state = algorithm.init(key, mean, params)
    return jax.lax.while_loop(is_running, run_generation, first_state).best_fitness


def run_cma_es(loss: Any, space: jh.Real, budget: int, key: jax.Array) -> jax.Array:
    return jh.minimize(key, loss, space, jh.cma_es(), evaluations=budget, target=TARGETS[-1]).loss


def time_pycma(loss: Any, space: jh.Real, seed: int) -> float:
    """The CPU seconds of one seed in pycma's `ask` and `tell`, which leaves out the loss."""
    compute_losses, seconds = jax.jit(jax.vmap(loss)), 0.0
    start = 0.8 * np.random.default_rng(seed).uniform(space.low, space.high, space.shape)
    strategy = cma.CMAEvolutionStrategy(start, 0.4 * space.high, {"seed": seed, "verbose": -9})
    while strategy.best.f > TARGETS[-1] and not strategy.stop():
        ask_time = time.process_time()
        points = strategy.ask()
        seconds += time.process_time() - ask_time
        losses = np.asarray(compute_losses(np.array(points))).tolist()
        tell_time = time.process_time()
        strategy.tell(points, losses)
        seconds += time.process_time() - tell_time
    return seconds


def time_program(program: Any, keys: jax.Array) -> tuple[float, np.ndarray]:
    """The CPU seconds of one call, and its result."""
    start_time = time.process_time()
    losses = np.asarray(program(keys))
    return time.process_time() - start_time, losses


def report_time(options: argparse.Namespace, round_count: int = 3) -> None:
    heading(
        "Function", "Dimensions", "Seconds", "evosax, ratio", "pycma, ratio", "Solved", "By evosax"
    )
    keys = jax.random.split(jax.random.key(0), SEED_COUNT)
    for name, dimension in itertools.product(["sphere", "elliptic"], options.dimensions):
        with jax.enable_x64():
            loss = jh.benchmarks.standard_function(jax.random.key(7), name, dimension)
            arguments = loss, loss.space(), EVALUATIONS_PER_DIMENSION * dimension
            programs = [
                jax.jit(jax.vmap(functools.partial(run, *arguments))).lower(keys).compile()
                for run in (run_cma_es, run_evosax)
            ]
            seconds = np.zeros((round_count, 3))
            for index in range(round_count):
                times, losses = zip(*(time_program(p, keys) for p in programs), strict=True)
                seconds[index] = *times, SEED_COUNT * time_pycma(loss, loss.space(), index + 1)
        ours, *peers = np.median(seconds, axis=0)
        ratios = (f"{peer / ours:.1f}" for peer in peers)
        row(name, dimension, f"{ours:.3f}", *ratios, *np.sum(np.array(losses) <= TARGETS[-1], 1))


def report_scaling(options: argparse.Namespace, budget: int = 4000) -> None:
    heading("Genes", "Microseconds an evaluation, full", "Diagonal")
    for gene_count in (10, 30, 100, 300, 1000, 10_000):
        cells = ["", ""]
        for is_diagonal in (True,) if gene_count > 1000 else (False, True):
            search = functools.partial(
                jh.minimize,
                loss=lambda x: jnp.sum(x**2),
                space=jh.Real(-BOUND, BOUND, gene_count),
                optimizer=jh.cma_es(diagonal=is_diagonal),
                evaluations=budget,
            )
            program = jax.jit(lambda key, search=search: search(key).loss)
            seconds = min(time_program(program, jax.random.key(0))[0] for _ in range(3))
            cells[is_diagonal] = f"{1e6 * seconds / budget:.3g}"
        row(f"{gene_count:,}", *cells)


REPORTS = {
    "unimodal": report_unimodal,
    "targets": report_targets,
    "time": report_time,
    "scaling": report_scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reports", nargs="+", choices=REPORTS)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[10, 20])
    parser.add_argument("--instances", type=int, nargs="+", default=[6, 7, 8, 9, 10])
    solvers = ["default", "pycma IPOP", "differential_evolution", "dual_annealing"]
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=solvers)
    parser.add_argument("--cache", type=Path, help="a directory that stores the result of each run")
    options = parser.parse_args()
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    for name in options.reports:
        REPORTS[name](options)


if __name__ == "__main__":
    main()
