"""The accuracy and time of `jaxheur identify` and `jaxheur fit`, and a comparison of two runs.

    python experiments/accuracy.py run [DATA] -o results/after [--quick]
    python experiments/accuracy.py compare results/before results/after

The problems are in identification.py and fitting.py. DATA has a directory for each measured set;
without it, only generated problems run. PYTHONPATH selects the checkout that is measured. Each time
is that of a whole command, and the first command of each shape compiles. It needs Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import fitting
import identification
import numpy as np
from printing import heading, row

import jaxheur as jh

type BenchmarkProblem = identification.LogProblem | fitting.TableProblem

QUICK_PROBLEMS = ("cascaded_tanks", "hair_dryer", "saturation", "harmonic", "pmsyrm_flux")
QUICK_EFFORT = 0.05
# One exact fit or one divergent run must not decide a mean. The floor is float32's resolution.
ERROR_RANGE = (1e-7, 1e3)
MAX_RATIO = 1.03  # of the geometric means, above which `compare` fails


class Measurement(NamedTuple):
    """One seed of one problem."""

    errors: dict[str, float]  # for each test record or output, in the unit of its goal
    relative_error: float  # the RMSE over the standard deviation; comparable between problems
    goals: dict[str, float]
    peers: dict[str, tuple[dict[str, float], float]]  # each peer's errors and seconds
    seconds: float
    cpu_seconds: float
    state_count: int
    neuron_count: int
    cost: float
    effort: float


def measure_problem(
    problem: BenchmarkProblem, seed: int, path: Path, options: argparse.Namespace, cache: str
) -> Measurement:
    """Run the problem's command, which writes a model beside `path`, and score that model."""
    effort, model_path = QUICK_EFFORT if options.quick else 1.0, path.with_suffix(".model")
    model_path.unlink(missing_ok=True)
    arguments = [*problem.write_arguments(path), "--seed", seed, "--effort", effort]
    # -P keeps the working directory from hiding the checkout on PYTHONPATH.
    command = [sys.executable, "-P", "-m", "jaxheur", *map(str, arguments), "-o", model_path]
    environment = {"JAX_COMPILATION_CACHE_DIR": cache} | os.environ
    started_at = time.perf_counter()
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    times = time.perf_counter() - started_at, usage.ru_utime + usage.ru_stime
    if child.returncode:  # One refused log must not end a run of several hours.
        return Measurement({"failed": np.inf}, np.inf, {}, {}, *times, 0, 0, 0, effort)
    model = jh.load(model_path)
    errors, relative_error = problem.compute_errors(model)
    peers = problem.run_peers(seed, path, options.sysid) if options.peers or options.sysid else {}
    sizes = len(getattr(model, "state", ())), len(model.activations), model.cost
    goals = {} if options.quick else problem.get_goals(peers)
    return Measurement(errors, relative_error, goals, peers, *times, *sizes, effort)


def read_measurement(path: Path) -> Measurement:
    return Measurement(**json.loads(path.read_text(encoding="utf-8")))


def print_measurements(name: str, runs: list[Measurement]) -> None:
    """One row for each test record or output, with medians over the seeds."""
    sizes = [(run.state_count, run.neuron_count, run.cost) for run in runs]
    state_count, neuron_count, cost = np.median(sizes, axis=0)
    seconds = [run.seconds for run in runs]
    for test in dict.fromkeys(test for run in runs for test in run.errors):
        errors = [run.errors.get(test, np.inf) for run in runs]
        goal_cell = ""
        if goals := [run.goals[test] for run in runs if test in run.goals]:
            verdict = "met" if np.median(errors) <= np.median(goals) else "**missed**"
            goal_cell = f"{np.median(goals):.3g}, {verdict}"
        peer_cells = []
        for peer in runs[0].peers:
            results = [run.peers[peer] for run in runs if peer in run.peers]
            error, peer_seconds = np.median([(e.get(test, np.nan), s) for e, s in results], axis=0)
            peer_cells.append(f"{peer} {error:.3g} in {peer_seconds:.0f} s")
        row(
            f"{name} {test}".strip(),
            f"{np.median(errors):.3g}",
            f"{max(errors):.3g}",
            goal_cell,
            "; ".join(peer_cells),
            f"{np.median(seconds):.0f}, {max(seconds):.0f}",
            f"{state_count:.0f} + {neuron_count:.0f}",
            f"{cost:,.0f}",
        )


def run_benchmark(options: argparse.Namespace) -> None:
    problems = identification.list_problems(options.data) | fitting.list_problems(options.data)
    if unknown := set(options.only or ()) - set(problems):
        sys.exit(f"--only has {sorted(unknown)}, but the problems are {', '.join(problems)}")
    selected = options.only or (QUICK_PROBLEMS if options.quick else problems)
    sizes = "Seconds: median, most", "States + neurons", "Instructions"
    heading("Problem", "Median", "Worst", "Goal", "Peers", *sizes)
    with tempfile.TemporaryDirectory() as cache:
        for name in filter(selected.__contains__, problems):
            seeds, create_problem = problems[name]
            seed_count, runs = options.seeds or (1 if options.quick else len(seeds)), []
            for seed in range(seeds.start, seeds.start + seed_count):
                path = options.output / name / f"{seed}.json"
                path.parent.mkdir(parents=True, exist_ok=True)
                if not (options.resume and path.exists()):
                    run = measure_problem(create_problem(seed), seed, path, options, cache)
                    path.write_text(json.dumps(run._asdict()), encoding="utf-8")
                runs.append(read_measurement(path))
            print_measurements(name, runs)


def compare_runs(before: Path, after: Path) -> float:
    """Print each problem that both runs have. Returns the geometric mean of the error ratios."""
    pairs: dict[str, list[tuple[Measurement, Measurement]]] = {}
    old_paths, new_paths = ({p.relative_to(d) for p in d.glob("*/*.json")} for d in (before, after))
    for path in sorted(old_paths & new_paths):
        old, new = read_measurement(before / path), read_measurement(after / path)
        if old.effort != new.effort:
            sys.exit(f"{path} has effort {old.effort} in {before}, but {new.effort} in {after}")
        pairs.setdefault(path.parent.name, []).append((old, new))
    if not pairs:
        sys.exit(f"{before} and {after} have no problem and seed in common")

    def average_errors(runs: Iterable[Measurement]) -> float:
        return geometric_mean(np.clip([run.relative_error for run in runs], *ERROR_RANGE))

    heading("Problem", "Seeds", "Before", "After", "Ratio", "Worst seed's", "CPU time ratio")
    ratios, time_ratios = {}, []
    for name, runs in pairs.items():
        old_error, new_error = map(average_errors, zip(*runs, strict=True))
        ratios[name] = new_error / old_error
        worst = max(average_errors([new]) / average_errors([old]) for old, new in runs)
        time_ratios.append(geometric_mean(new.cpu_seconds / old.cpu_seconds for old, new in runs))
        cells = (f"{ratio:.3f}" for ratio in (ratios[name], worst, time_ratios[-1]))
        row(name, len(runs), f"{old_error:.3g}", f"{new_error:.3g}", *cells)
    mean, worst_name = geometric_mean(ratios.values()), max(ratios, key=ratios.__getitem__)
    print(f"\nThe error ratios' geometric mean is {mean:.3f}.")
    print(f"The worst is {ratios[worst_name]:.3f}, on {worst_name}.")
    print(f"The CPU time ratios' geometric mean is {geometric_mean(time_ratios):.3f}.")
    if unpaired_count := len(old_paths ^ new_paths):
        print(f"Results that only one run has, which are left out: {unpaired_count}.")
    return mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="measure the problems, and store the results")
    run.add_argument("data", type=Path, nargs="?")
    run.add_argument("-o", "--output", type=Path, default=Path("results", "accuracy"))
    run.add_argument("--quick", action="store_true", help="five problems, one seed, low effort")
    run.add_argument("--only", nargs="+", metavar="PROBLEM")
    run.add_argument("--seeds", type=int, help="default: 5, or 3 on tables and long records")
    run.add_argument("--resume", action="store_true", help="keep the results that are stored")
    run.add_argument("--peers", action="store_true", help="also run linear models and scikit-learn")
    run.add_argument("--sysid", metavar="PYTHON", help="an interpreter that has jax-sysid, a peer")
    compare = commands.add_parser("compare", help=f"fail if errors grew by over {MAX_RATIO} times")
    compare.add_argument("before", type=Path)
    compare.add_argument("after", type=Path)
    options = parser.parse_args()
    if options.command == "run":
        run_benchmark(options)
    else:
        sys.exit(int(compare_runs(options.before, options.after) > MAX_RATIO))


if __name__ == "__main__":
    main()
