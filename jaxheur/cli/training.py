"""The `identify` and `fit` commands. JAX is imported only once the files have been read."""

import itertools
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jaxheur as jh
from jaxheur.cli.console import print_stdout, report_write_errors
from jaxheur.cli.errors import add_error_context
from jaxheur.cli.records import Record, describe_table, name_columns, read_file, read_time
from jaxheur.cli.targets import check_paths, check_replaceable, find_interrupted_path, has_content
from jaxheur.models.labels import Label, check_same_unit, merge_labels
from jaxheur.tables import Table

_PLOTTED_WARMUP = 20  # Training fits each record's first state, so its plot should too.


def identify(arguments: Namespace) -> None:
    def search(records: Sequence[Record], **options: Any) -> jh.Model:
        sources, rows, inputs, outputs, times, *_ = map(list, zip(*records, strict=True))
        options |= {"time": times, "rows": rows, "sources": sources, "warmup": arguments.warmup}
        options |= {"open_loop": arguments.open_loop}
        model = jh.identify(
            inputs, outputs, time_limit=_compute_remaining_time(arguments), **options
        )
        return model.enable_resampling(arguments.resample) if arguments.resample else model

    _run_training(arguments, search)


def fit(arguments: Namespace) -> None:
    def search(records: Sequence[Record], **options: Any) -> jh.Model:
        options |= {"neurons": arguments.neurons}
        inputs, outputs = records[0].inputs, records[0].outputs
        return jh.fit(inputs, outputs, time_limit=_compute_remaining_time(arguments), **options)

    _run_training(arguments, search)


def _run_training(arguments: Namespace, search: Callable[..., jh.Model]) -> None:
    check_paths([*arguments.files, *arguments.test], [arguments.target, arguments.report])
    check_replaceable(arguments.target, "model", force=arguments.force)
    check_replaceable(arguments.report, "report", force=arguments.force)
    records: list[Record] = []
    for path in *arguments.files, *arguments.test:
        records.append(
            _read_record(read_file(path, arguments), arguments, records[-1] if records else None)
        )

    from jaxheur.cli import running
    from jaxheur.cli.resampling import resample_record
    from jaxheur.models.model import assign_units
    from jaxheur.nets.activation_dispatch import activation_names

    if arguments.resample:
        records = [resample_record(record, arguments.resample, print_stdout) for record in records]
    training, tests = records[: len(arguments.files)], records[len(arguments.files) :]
    running.check_tests(training, tests, arguments.warmup)
    if arguments.activations:
        activation_names(arguments.activations)
    names = "activations", "max_cost", "max_error", "effort", "seed"
    options = {name: getattr(arguments, name) for name in names}
    training = _shorten_sources(training)
    with add_error_context(*(record.source for record in training)):
        model = search(training, **options)
    model = assign_units(model, dict(training[-1].labels))

    target, report_target = arguments.target, arguments.report
    keeps_old_model = has_content(target) and any("Ctrl-C" in note for note in model.notes)
    if keeps_old_model:
        target = find_interrupted_path(target)
        report_target = report_target and find_interrupted_path(report_target)
    _save_model(model, target, force=arguments.force)
    print_stdout(f"\n{model.summary()}\n")
    test_runs = [running.run_record(model, record, arguments.warmup) for record in tests]
    for run in test_runs:
        running.print_scores(run, f"Test on {run.name}")
    print_stdout(f"Saved the model as {target}.")
    if report_target:
        warmup = arguments.warmup or _PLOTTED_WARMUP
        runs = [running.run_record(model, r, min(warmup, len(r.rows) // 2)) for r in training]
        running.write_report(
            report_target, arguments.line, model, print_stdout, training=runs, test=test_runs
        )
    if keeps_old_model:
        print_stdout(f"The search did not finish, so {arguments.target} is unchanged.")
        raise KeyboardInterrupt  # A script must not go on to use the old model as the new one.


def _shorten_sources(records: Sequence[Record]) -> list[Record]:
    """Keep only as much of each path as tells it apart, because a model's notes store it."""
    paths = [Path(record.source).parts for record in records]
    depth = next(
        depth for depth in itertools.count(1) if len({p[-depth:] for p in paths}) == len(set(paths))
    )
    return [
        record._replace(source=str(Path(*parts[-depth:])))
        for record, parts in zip(records, paths, strict=True)
    ]


def _read_record(table: Table, arguments: Namespace, previous: Record | None) -> Record:
    """Later files are matched to the earlier ones' labels, in case their order or units differ."""
    inputs, outputs = table.split(arguments.inputs), table.split(arguments.outputs)
    if not inputs or not outputs:
        raise ValueError(f"--{'outputs' if inputs else 'inputs'} names no column")
    specs = previous.labels if previous else inputs + outputs
    try:
        indices = table.find_indices(specs)
    except ValueError:
        if not previous or not all(spec.isdigit() for spec in inputs + outputs):
            raise
        indices = table.find_indices(inputs + outputs)
        with add_error_context(table.source):
            for expected, index in zip(previous.labels, indices, strict=True):
                check_same_unit(expected, table.labels[index])
    numbers = [index + 1 for index in indices]
    table = table.drop_unrelated_rows(numbers)
    names, values = table.select(numbers)
    time_name, seconds = (
        read_time(table, arguments, numbers) if "time" in arguments else (None, None)
    )
    count = len(previous.inputs) if previous else len(inputs)
    describe_table(
        table, print_stdout, inputs=names[:count], outputs=names[count:], time=[time_name]
    )
    labels = tuple(
        Label(name, table.units[index]) for name, index in zip(names, indices, strict=True)
    )
    if previous:  # The first file names a column, and the first that has a unit gives that.
        labels = tuple(map(merge_labels, previous.labels, labels))
    names = [label.name for label in labels]
    columns = (
        name_columns(names[:count], values[:, :count]),
        name_columns(names[count:], values[:, count:]),
    )
    return Record(table.source, table.rows, *columns, seconds, labels)


def _compute_remaining_time(arguments: Namespace) -> float | None:
    limit = arguments.time_limit
    return None if limit is None else max(arguments.started + limit - time.monotonic(), 0)


def _save_model(model: jh.Model, target: str, *, force: bool) -> None:
    """The search may have taken long, so a model that cannot be saved is put aside."""
    try:
        check_replaceable(target, "model", force=force)  # A file may have appeared meanwhile.
        with report_write_errors(target):
            model.save(target)
    except ValueError as error:
        with suppress(OSError, ValueError):
            fallback_path = Path(tempfile.mkdtemp(prefix="jaxheur-"), Path(target).name)
            model.save(fallback_path)
            error.args = (f"{error}. The new model is in {fallback_path}",)
        raise
