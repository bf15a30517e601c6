"""Time jaxheur beside its peers, in one run and on the same work.

    python experiments/speed.py [annealing] [genetic] [overhead] [cold] [memory] [--seed N]

Every ratio is the faster peer's warm time over ours: the median of several interleaved rounds,
with the lowest and highest in brackets. "Wide" asks XLA for 512-bit vectors, as `trials` does, and
the plain form then gets them too. The seed draws the sizes, afresh by default.
"""

import argparse
import itertools
import platform
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optimizers
import speed_annealing as annealing
import speed_genetic as genetic
from printing import heading, row
from speed_annealing import BLOCK, Contestant, Work
from speed_fusion import measure_seconds

import jaxheur as jh
from jaxheur.running.devices import count_cores

Size = tuple[int, int, int]  # neurons, samples, chains

TANH_OPERATIONS = 8  # the multiplications and multiply-adds in one tanh
OPERATIONS_PER_RUN = 1e10  # sets each size's evaluations, so that a run takes a moment


def race(contestants: dict[str, Contestant], rounds: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each contestant's warm seconds in each round, and its result."""
    results = {name: jax.block_until_ready(run()) for name, run in contestants.items()}
    seconds = [[measure_seconds(run) for run in contestants.values()] for _ in range(rounds)]
    return dict(zip(contestants, np.transpose(seconds), strict=True)), results


def spread(values: np.ndarray, unit: str = "x") -> str:
    return f"{np.median(values):.1f}{unit} ({values.min():.1f}-{values.max():.1f})"


def operations(hidden: int, samples: int) -> int:
    """The multiplications and multiply-adds that one evaluation cannot do without."""
    return samples * (hidden * (hidden + 2 + TANH_OPERATIONS) + 1)


def draw_sizes(random: np.random.Generator) -> list[Size]:
    def between(low: int, high: int) -> int:
        return round(np.exp(random.uniform(np.log(low), np.log(high))))

    sizes = [(6, 100, 64)]
    for widths in [(2, 3), (4, 5), (6, 7), (8, 9), (10, 12)]:
        for chains in [(16, 256), (256, 4096)]:
            sizes.append((between(*widths), between(50, 5000), between(*chains)))
    sizes += [(6, 100, 1), (6, 100, 6)]
    for widths, chains in [((32, 90), (1, 1)), *(((n, 2 * n), (4, 32)) for n in (32, 64, 128))]:
        sizes.append((between(*widths), between(50, 200), between(*chains)))
    return sizes


def work_of(hidden: int, samples: int, chains: int) -> Work:
    # Narrow networks take about as long until they fill a vector.
    work = operations(hidden, samples) * max(chains, 16 if hidden < 32 else 4)
    return Work(hidden, samples, chains, BLOCK * max(2, round(OPERATIONS_PER_RUN / work / BLOCK)))


def time_annealing(options: argparse.Namespace) -> None:
    sizes = options.sizes or draw_sizes(np.random.default_rng(options.seed))
    square, peak = jnp.ones((2048, 2048)), 0.0
    heading(
        *("Neurons, samples, chains", "Evaluations", "Plain, µs", "evosax, µs", "Own `vmap`"),
        *("Own `vmap`, wide", "`trials`", "`trials` of the limit", "Median loss: ours / best peer"),
    )
    for work in itertools.starmap(work_of, sizes):
        contestants = {
            "plain": annealing.plain_search(work.job),
            "evosax": annealing.evosax_search(work.job),
            "wide plain": annealing.plain_search(work.job, annealing.WIDE),
            "vmap": annealing.vmap_search(work),
            "wide vmap": annealing.vmap_search(work, annealing.WIDE),
            "trials": annealing.trials_search(work),
            "product": lambda: (square @ square)[0],
        }
        seconds, losses = race(contestants, options.rounds)
        peer = np.minimum(seconds["plain"], seconds["evosax"])
        wide_peer = np.minimum(peer, seconds["wide plain"])
        peak = max(peak, len(square) ** 3 / seconds["product"].min())
        count = work.chains * work.evaluations
        rate = count * operations(work.hidden, work.samples) / np.median(seconds["trials"])
        loss = {name: np.median(values) for name, values in losses.items()}
        row(
            f"{work.hidden}, {work.samples}, {work.chains}",
            f"{work.evaluations:,}",
            *(f"{np.median(seconds[name]) / count * 1e6:.3g}" for name in ("plain", "evosax")),
            spread(peer / seconds["vmap"]),
            *(spread(wide_peer / seconds[name]) for name in ("wide vmap", "trials")),
            f"{rate / peak:.0%}",
            f"{loss['vmap']:.2g} / {min(loss['plain'], loss['evosax']):.2g}",
        )
    print(f"\nThe limit is a matrix product's {peak / 1e9:.0f} billion multiply-adds a second.")
    seconds = measure_seconds(annealing.numpy_search(Work(6, 100, 1, 1000)))
    print(f"A NumPy loop takes {seconds * 1e3:.0f} µs an evaluation at 6 neurons and 100 samples.")


def time_genetic(options: argparse.Namespace) -> None:
    def over_seeds(build: Any, sizes: genetic.Sizes, seeds: int) -> Contestant:
        run, keys = jax.jit(jax.vmap(build(sizes))), jax.random.split(jax.random.key(1), seeds)
        return lambda: run(keys)

    def with_trials(sizes: genetic.Sizes, seeds: int) -> Contestant:
        search = genetic.arguments(sizes)
        return lambda: jh.trials(jax.random.key(1), n=seeds, **search)

    one, whole, seeds = genetic.Sizes(), genetic.Sizes(generations=1000), 8
    contestants = {"plain": over_seeds(genetic.plain, one, seeds)}
    contestants |= {
        "vmap": over_seeds(genetic.tuned, one, seeds),
        "trials": with_trials(one, seeds),
    }
    seconds, results = race(contestants, options.rounds)
    heading(
        "Genetic search", "Plain, s", "Own `vmap`", "`trials`", "Trained, skipped", "Median error"
    )
    row(
        f"One generation, {seeds} seeds",
        f"{np.median(seconds['plain']):.2f}",
        *(spread(seconds["plain"] / seconds[name]) for name in ("vmap", "trials")),
        f"{results['vmap'][1].sum()}, {seeds * one.population - results['vmap'][1].sum()}",
        f"{np.median(results['vmap'][0]):.1e} / plain {np.median(results['plain'][0]):.1e}",
    )
    began = time.perf_counter()
    result = with_trials(whole, seeds)()
    ours = time.perf_counter() - began
    # Every generation of the plain form is the same work, so one of them times them all.
    plain = whole.generations * seconds["plain"]
    trained, skipped = (
        int(n.sum()) // whole.iterations for n in (result.evaluations, result.skipped)
    )
    row(
        f"1,000 generations, {seeds} seeds, ours cold",
        f"{np.median(plain):.0f} (scaled)",
        "",
        spread(plain / ours),
        f"{trained:,}, {skipped:,}",
        f"{np.median(result.loss):.1e}",
    )


def time_cold(options: argparse.Namespace) -> None:
    readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    example = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0]
    commands = {
        "The README's example": ["-c", example],
        "`jaxheur --help`": ["-m", "jaxheur", "-h"],
    }
    heading("From starting Python", "Time")
    for name, arguments in commands.items():
        seconds = [
            measure_seconds(lambda arguments=arguments: python(arguments))
            for _ in range(options.rounds)
        ]
        row(name, f"{np.median(seconds):.2f} s ({min(seconds):.2f}-{max(seconds):.2f})")


def measure_memory(_: argparse.Namespace) -> None:
    heading("100,000 chains, 6 neurons, 100 samples", "Peak memory")
    for name in ("vmap", "trials"):
        program = f"import speed; speed.report_peak_memory('{name}')"
        row(f"`{name}`", python(["-c", program]).strip())


def report_peak_memory(name: str) -> None:
    jax.block_until_ready(getattr(annealing, f"{name}_search")(Work(6, 100, 100_000, 100))())
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


def python(arguments: list[str]) -> str:
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=Path(__file__).parent, text=True
    )


PARTS = {
    "memory": measure_memory,  # First: a child's peak starts at that of its parent.
    "cold": time_cold,
    "annealing": time_annealing,
    "genetic": time_genetic,
    "overhead": lambda options: optimizers.overhead(options.rounds),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time jaxheur beside its peers.")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of {', '.join(PARTS)}")
    parser.add_argument("--seed", type=int, default=int(time.time()) % 10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=lambda text: tuple(map(int, text.split(","))),
        metavar="NEURONS,SAMPLES,CHAINS",
        help="for annealing, in place of the drawn ones",
    )
    options = parser.parse_args()
    print(
        f"JAX {jax.__version__}, Python {platform.python_version()}, {count_cores()} cores, "
        f"{jax.device_count()} x {jax.devices()[0].device_kind}, seed {options.seed}"
    )
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
