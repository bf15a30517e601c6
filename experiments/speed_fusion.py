"""Time annealing on researchers' own losses, beside a plain `jit(vmap(scan))` annealer.

    python experiments/speed_fusion.py [--chains 64 256] [--losses GRU PID]

A ratio is the plain form's warm time over ours, as the median of interleaved rounds.
"""

import argparse
import time
from typing import NamedTuple

import jax
import numpy as np
import speed_annealing as annealing
from losses import LOSSES
from printing import heading, row
from speed_annealing import BLOCK, Contestant, Job

import jaxheur as jh


class Timing(NamedTuple):
    seconds: np.ndarray  # of each warm round
    compile_seconds: float


def measure_seconds(run: Contestant) -> float:
    start = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - start


def time_contestants(contestants: dict[str, Contestant], round_count: int) -> dict[str, Timing]:
    first = [measure_seconds(run) for run in contestants.values()]
    rounds = [[measure_seconds(run) for run in contestants.values()] for _ in range(round_count)]
    columns = zip(contestants, np.transpose(rounds), first, strict=True)
    return {name: Timing(warm, cold - warm.min()) for name, warm, cold in columns}


def create_job(name: str, chains: int, evaluations: int) -> Job:
    loss = LOSSES[name]()
    return Job(loss.function, np.full(loss.gene_count, -1, np.float32), chains, evaluations)


def describe_form(job: Job) -> str:
    """The form of the loss for a batch of the job's size."""
    batch = np.zeros((job.chains, len(job.low)), np.float32)
    decisions = jh.explain_fusion(jax.vmap(jh.fuse_function(job.loss)), batch)
    return ", ".join(sorted({decision.form for decision in decisions}))


def compute_geometric_mean(ratios: list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))


def main() -> None:
    parser = argparse.ArgumentParser(description="Time annealing on researchers' own losses.")
    parser.add_argument("--chains", type=int, nargs="+", default=[128])
    parser.add_argument("--losses", nargs="+", default=[""], help="the starts of their names")
    parser.add_argument("--evaluations", type=int, default=400_000, help="of all chains together")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for chains in options.chains:
        heading(
            f"{chains:,} chains",
            "Form",
            "Plain, µs",
            "Own `vmap`",
            "`trials`",
            "Compile, s: plain / ours",
        )
        scan_ratios = []
        for name in (name for name in LOSSES if name.startswith(tuple(options.losses))):
            job = create_job(
                name, chains, BLOCK * max(options.evaluations // max(chains, 16) // BLOCK, 2)
            )
            contestants = {
                "plain": annealing.plain_search(job),
                "vmap": annealing.vmap_search(job),
                "trials": annealing.trials_search(job),
            }
            plain, *ours = time_contestants(contestants, options.rounds).values()
            ratios = [np.median(plain.seconds / timing.seconds) for timing in ours]
            scan_ratios += [ratios] if LOSSES[name]().has_scan else []
            row(
                name,
                describe_form(job),
                f"{np.median(plain.seconds) / chains / job.evaluations * 1e6:.3g}",
                *(f"{ratio:.1f}x" for ratio in ratios),
                f"{plain.compile_seconds:.1f} / {ours[0].compile_seconds:.1f}",
            )
        means = [f"{compute_geometric_mean(column):.1f}x" for column in np.transpose(scan_ratios)]
        row("Geometric mean of those with a scan", "", "", *means, "")


if __name__ == "__main__":
    main()
