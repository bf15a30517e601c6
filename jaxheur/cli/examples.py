"""The `example` command."""

from argparse import Namespace

import numpy as np

from jaxheur.benchmarks import examples
from jaxheur.cli.console import print_stderr
from jaxheur.cli.targets import check_paths, resolve_csv_target, write_csv
from jaxheur.tables import csv_text


def example(arguments: Namespace) -> None:
    target = resolve_csv_target(arguments.target)
    check_paths([], [target])
    size = {"rows": arguments.rows} if arguments.rows else {}
    columns = getattr(examples, arguments.kind)(arguments.seed, **size)
    values = np.column_stack(list(columns.values()))
    write_csv(target, csv_text(list(columns), values), "example", force=arguments.force)
    if target:
        print_stderr(f"Wrote {target}: {len(values):,} rows of {', '.join(columns)}.")
