"""Check the default device against the CPU, and time it beside its peers.

    python experiments/device_check.py [checks] [speed] [--workers N] [--backend auto]

It runs from a checkout, and exits with 1 if a check fails. Nearly all of its time is compilation,
so the work is spread over processes. Once all have compiled, they time one after another.
"""

import argparse
import collections
import contextlib
import functools
import importlib.util
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The processes share one device.
sys.path.append(str(Path(__file__).parent.parent))

import jax
import jax.numpy as jnp
import numpy as np
import speed_annealing as annealing
from losses import LOSSES
from primitive_cases import CASES, generate_arguments
from printing import heading, row
from speed_annealing import Contestant
from speed_fusion import Timing, compute_geometric_mean, create_job, measure_seconds

import jaxheur as jh
from jaxheur.running.devices import count_cores

OPTIMIZERS = {
    name: getattr(jh, name)
    for name in (
        *("annealing", "parallel_tempering", "tabu", "differential_evolution", "genetic"),
        *("ant_colony", "gradient", "levenberg_marquardt", "memetic"),
    )
}
NETWORKS = {
    "Elman": jh.Elman(2, 6, 1),
    "wide Elman": jh.Elman(2, 70, 1),
    "ModifiedElman": jh.ModifiedElman(2, 3, 2, ("tanh", "logistic", "sine")),
    "Jordan": jh.Jordan(2, 3, 2, "softplus"),
    "DiagonalRecurrent": jh.DiagonalRecurrent(2, 4, 1, "relu"),
    "StateSpace": jh.StateSpace(2, 2, 3, 1),
    "FeedForward": jh.FeedForward(2, 5, 1, jh.PAPER_ACTIVATIONS),
}
BUILT_IN = "built-in Elman"
POPULATION = 32
UNROLLS = (5, 20)


def assert_matches_cpu(function: Any, reference: Any, *arguments: Any) -> None:
    expected = jax.jit(reference)(*jax.device_put(arguments, jax.devices("cpu")[0]))
    compare = functools.partial(np.testing.assert_allclose, rtol=5e-5, atol=5e-5)
    jax.tree.map(compare, jax.jit(function)(*arguments), expected)


def check_rule(name: str, backend: str) -> None:
    for emitter in ("xla", "pallas"):
        fused = jax.vmap(jh.fuse_function(CASES[name], backend=emitter), (0, None))
        assert_matches_cpu(fused, jax.vmap(CASES[name], (0, None)), *generate_arguments(name, 200))


def check_network(name: str, backend: str) -> None:
    network, u = NETWORKS[name], np.random.default_rng(0).uniform(-1, 1, (30, 2)).astype("f")
    params = jax.device_get(jax.vmap(network.init)(jax.random.split(jax.random.key(0), 150)))
    fused, plain = (jh.fuse_function(network.apply, backend=x) for x in (backend, "jax"))
    assert_matches_cpu(jax.vmap(fused, (0, None)), jax.vmap(plain, (0, None)), params, u)


def check_optimizer(name: str, backend: str) -> None:
    """One rounding can change a search's path, so this compares losses instead of points."""
    u = np.sin(np.arange(30, dtype="f"))

    def simulate(p: jax.Array) -> jax.Array:
        return jax.lax.scan(lambda x, u: (jnp.tanh(p[0] * x + p[1] * u), x), 0.0, u)[1]

    y = np.asarray(simulate(np.float32([0.6, -0.4])))
    loss = jh.LeastSquares(jh.fuse_function(lambda p: simulate(p) - y, backend=backend))
    problem = loss, jh.Real(-1, 1, 2), OPTIMIZERS[name]()
    search = jax.jit(jax.vmap(lambda key: jh.minimize(key, *problem, evaluations=3000)))
    result = jax.device_get(search(jax.random.split(jax.random.key(0), 40)))
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.vmap(lambda p: jnp.mean((simulate(p) - y) ** 2))(result.params)
    np.testing.assert_allclose(result.loss, expected, rtol=1e-2, atol=1e-9)
    np.testing.assert_allclose(np.median(result.params, axis=0), [0.6, -0.4], atol=1e-2)


class Task(NamedTuple):
    method: str  # "annealing" or "populations"
    loss: str
    chains: int


def create_contestants(task: Task, backend: str) -> dict[str, tuple[Contestant, int]]:
    """Each contestant with its evaluations a chain. The peers are slow, so they get fewer."""
    is_elman = "Elman" in task.loss
    work = annealing.Work(6, 100, task.chains, 6400 if is_elman else 3200)
    job = (
        work.job if task.loss == BUILT_IN else create_job(task.loss, work.chains, work.evaluations)
    )
    ours = job._replace(loss=jh.fuse_function(job.loss, backend=backend))
    if task.method == "annealing":
        ours = work._replace(backend=backend) if task.loss == BUILT_IN else ours
        create_peer, job = annealing.plain_search, job._replace(evaluations=100)
        runs = {"`vmap`": annealing.vmap_search(ours)}
        runs |= {"`trials`": annealing.trials_search(ours)} if is_elman else {}
    else:
        create_peer = functools.partial(annealing.plain_evolution, population=POPULATION)
        job = job._replace(evaluations=20 * POPULATION)
        methods = {"genetic": jh.genetic, "differential evolution": jh.differential_evolution}
        runs = {
            name: annealing.vmap_search(ours, optimizer=create(POPULATION))
            for name, create in methods.items()
        }
    peers = {"plain": create_peer(job)}
    if has_scan(task.loss):
        peers |= {f"unroll {n}": create_peer(annealing.unroll_scans(job, n)) for n in UNROLLS}
    if task.loss == BUILT_IN and importlib.util.find_spec("evosax"):
        peers["evosax"] = annealing.evosax_search(job)
    return {name: (run, ours.evaluations) for name, run in runs.items()} | {
        name: (run, job.evaluations) for name, run in peers.items()
    }


def has_scan(name: str) -> bool:
    return name == BUILT_IN or LOSSES[name]().has_scan


def list_tasks() -> list[Task]:
    tasks = [Task("annealing", BUILT_IN, chains) for chains in (128, 4096, 65_536)]
    tasks += [Task("annealing", "Elman by hand", chains) for chains in (128, 4096)]
    for name, create_loss in LOSSES.items():
        most_chains = 65_536 if create_loss().gene_count < 1000 else 2048  # for memory
        tasks += [Task("annealing", name, chains) for chains in (256, most_chains)]
        tasks += [Task("populations", name, 8)]
    return tasks


def run_worker(
    checks: list[tuple[Any, str]], tasks: list[Task], backend: str, barrier: Any, lock: Any
) -> tuple[list[str], dict[Task, dict[str, Timing]]]:
    """The failures, and timings in seconds an evaluation. Timing starts once all have compiled."""
    failures, prepared, timings = [], {}, {}
    for check, name in checks:
        with record_failure(failures, f"{check.__name__}({name!r})"):
            check(name, backend)
    for task in tasks:
        with record_failure(failures, str(task)):
            contestants = create_contestants(task, backend).items()
            prepared[task] = {key: (run, n, measure_seconds(run)) for key, (run, n) in contestants}
    barrier.wait()
    with lock:
        for task, contestants in prepared.items():
            timings[task] = {}
            for name, (run, evaluations, cold) in contestants.items():
                warm = min(measure_seconds(run) for _ in range(2))
                timings[task][name] = Timing(
                    np.array(warm / evaluations / task.chains), cold - warm
                )
    return failures, timings


@contextlib.contextmanager
def record_failure(failures: list[str], label: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        failures.append(f"{label}: {str(error).strip()[:500]}")


def print_timings(timings: dict[Task, dict[str, Timing]]) -> None:
    groups = collections.defaultdict(list)
    heading(
        "Loss",
        "Searches",
        "Through",
        "ns",
        "Over plain",
        "Over unrolled",
        "Compile, s: plain / ours",
    )
    for task, results in timings.items():
        plain = min(results[name].seconds for name in ("plain", "evosax") if name in results)
        unrolled = min([plain, *(x.seconds for name, x in results.items() if "unroll" in name)])
        for name, timing in results.items():
            if name.startswith(("plain", "evosax", "unroll")):
                continue
            ratios = plain / timing.seconds, unrolled / timing.seconds
            compile_seconds = (
                f"{results['plain'].compile_seconds:.0f} / {timing.compile_seconds:.0f}"
            )
            cells = f"{timing.seconds * 1e9:.3g}", *(f"{ratio:.1f}x" for ratio in ratios)
            row(task.loss, f"{task.chains:,}", name, *cells, compile_seconds)
            if task.loss != BUILT_IN and has_scan(task.loss):
                groups[task.chains, name].append(ratios)
    for (chains, name), ratios in groups.items():
        if len(ratios) > 1:
            means = (f"{compute_geometric_mean(column):.1f}x" for column in np.transpose(ratios))
            row(f"Geometric mean of {len(ratios)} with a scan", f"{chains:,}", name, "", *means, "")


def main() -> int:
    parser = argparse.ArgumentParser(description="Check and time the default device.")
    parser.add_argument("parts", nargs="*", default=["checks", "speed"])
    parser.add_argument("--workers", type=int, default=count_cores())
    parser.add_argument("--backend", default="pallas", help="as for jh.fuse_function")
    parser.add_argument("--losses", nargs="+", default=[""], help="the starts of their names")
    options, start = parser.parse_args(), time.perf_counter()
    groups = {check_rule: CASES, check_network: NETWORKS, check_optimizer: OPTIMIZERS}
    checks = [
        (f, name) for f, names in groups.items() for name in names if "checks" in options.parts
    ]
    tasks = [
        x
        for x in list_tasks()
        if "speed" in options.parts and x.loss.startswith(tuple(options.losses))
    ]
    context, count = multiprocessing.get_context("spawn"), options.workers
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        shared = options.backend, manager.Barrier(count), manager.Lock()
        futures = [
            pool.submit(run_worker, checks[i::count], tasks[i::count], *shared)
            for i in range(count)
        ]
        results = [future.result() for future in futures]
    timings = {task: timing for _, part in results for task, timing in part.items()}
    failures = [failure for part, _ in results for failure in part]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, with {count} processes")
    print_timings({task: timings[task] for task in tasks if task in timings})
    print("", *failures, sep="\n")
    print(f"{len(checks)} checks, {len(failures)} failures, {time.perf_counter() - start:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
