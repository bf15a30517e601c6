"""Time every command, cold and warm, on small and large files.

    python experiments/commands.py            # the table in docs/commands.md
    python experiments/commands.py --quick    # short searches, and 20,000 rows for a large file

Cold is a run with an empty compilation cache. Warm is the median of the runs that follow. Each
time is that of a whole process. It needs Linux or macOS.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from printing import heading, row

PLANT = "--inputs u --outputs y"
FLUX = "--inputs i_d,i_q --outputs psi_d,psi_q"
SEARCHES = [
    f"identify log.csv {PLANT} -o plant.json",
    f"fit map.csv {FLUX} -o flux.json",
    f"identify large_log.csv {PLANT} -o large.json",
    f"fit large_map.csv {FLUX} -o large.json",
]
OTHERS = [
    "--help",
    "show plant.json",
    "pick plant.json --point 1 -o cheap.json",
    "export plant.json --to c -o firmware",
    "predict flux.json map.csv",
    "predict plant.json log.csv",
    "predict plant.json log.csv --warmup 20",
    "score plant.json log.csv --warmup 20",
    "score plant.json log.csv --report page.html",
    "predict flux.json large_map.csv",
    "predict plant.json large_log.csv --warmup 20",
    "score plant.json large_log.csv --warmup 20",
    "score plant.json large_log.csv --report page.html",
]


def run(line: str, folder: Path, cache: str) -> tuple[float, float]:
    """One command's seconds and its peak memory in MB."""
    environment = {name: value for name, value in os.environ.items() if name[:4] != "JAX_"}
    environment["JAX_COMPILATION_CACHE_DIR"] = cache
    command = [sys.executable, "-m", "jaxheur", *line.split()]
    with (folder / "output.txt").open("w") as output:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if child.returncode:
        sys.exit(f"jaxheur {line} failed:\n{(folder / 'output.txt').read_text()[-2000:]}")
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def report(line: str, folder: Path, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        seconds, memory = zip(*(run(line, folder, cache) for _ in range(1 + repeats)), strict=True)
    shown = line.replace(f" {PLANT}", "").replace(f" {FLUX}", "")
    warm = statistics.median(seconds[1:])
    row(f"`{shown}`", f"{seconds[0]:.2f}", f"{warm:.2f}", f"{max(memory):,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--rows", type=int, help="in the large files; default 1,000,000")
    parser.add_argument("--no-large-searches", action="store_true", help="they take longest")
    arguments = parser.parse_args()
    rows = arguments.rows or (20_000 if arguments.quick else 1_000_000)
    effort, repeats = (" --effort 0.01", 1) if arguments.quick else ("", 3)
    print(f"Python {platform.python_version()}, JAX {version('jax')}, {os.cpu_count()} cores.")
    print(f"The log has 1,500 rows, the map 400, and the large files {rows:,}.")
    heading("Command", "Cold (s)", "Warm (s)", "Memory (MB)")
    with tempfile.TemporaryDirectory() as name:
        for kind, file in ("plant", "log.csv"), ("flux", "map.csv"):
            run(f"example {kind} -o {file}", Path(name), name)
            run(f"example {kind} -o large_{file} --rows {rows}", Path(name), name)
        for line in SEARCHES[: 2 if arguments.no_large_searches else None]:
            report(line + effort, Path(name), 1)
        for line in OTHERS:
            report(line, Path(name), repeats)


if __name__ == "__main__":
    main()
