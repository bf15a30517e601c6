"""The `predict` and `score` commands, and the scoring of `--test` files."""

import dataclasses
import math
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np

from jaxheur import report
from jaxheur.cli.console import (
    Printer,
    print_stderr,
    print_stdout,
    report_write_errors,
    write_stdout,
)
from jaxheur.cli.errors import add_error_context
from jaxheur.cli.records import Record, describe_table, name_columns, read_file, read_time
from jaxheur.cli.resampling import resample_record
from jaxheur.cli.targets import check_paths, check_replaceable, resolve_csv_target, write_csv
from jaxheur.errors import InputError, Option
from jaxheur.models.columns import Columns
from jaxheur.models.dynamic_model import DynamicModel
from jaxheur.models.formatting import format_count
from jaxheur.models.labels import ColumnSpec, check_same_unit, match_columns
from jaxheur.models.model import Model
from jaxheur.models.storage import load
from jaxheur.models.timeline import Timeline, build_timeline
from jaxheur.report.runs import Run, run
from jaxheur.tables import Table, csv_text


def predict(arguments: Namespace) -> None:
    target = resolve_csv_target(arguments.target)
    check_paths([arguments.model, arguments.file], [target])
    model = load(arguments.model)
    record = _read_record(model, arguments, print_stderr, scored=False)
    result = run_record(model, record, arguments.warmup)
    names, values = model.output_names, result.predicted
    if record.is_resampled and record.time is not None:
        names, values = ("time (s)", *names), np.column_stack([record.time, values])
    text = csv_text(names, values)
    write_csv(target, text, "prediction", force=arguments.force)
    print_stderr(_format_notes(result))


def score(arguments: Namespace) -> None:
    check_paths([arguments.model, arguments.file], [arguments.report])
    check_replaceable(arguments.report, "report", force=arguments.force)
    model, printer = load(arguments.model), print_stderr if arguments.json else print_stdout
    record = _read_record(model, arguments, printer, scored=True)
    _check_test(record, arguments.warmup, model.graph.sample_period)
    result = run_record(model, record, arguments.warmup)
    if arguments.json:
        # msgspec writes null for a figure that is not finite, as strict JSON needs.
        scores = dict(zip(model.output_names, map(dataclasses.asdict, result.scores), strict=True))
        write_stdout(msgspec.json.format(msgspec.json.encode(scores)).decode() + "\n")
        print_stderr(_format_notes(result))
    else:
        print_scores(result, "Score")
    if arguments.report:
        write_report(arguments.report, arguments.line, model, printer, test=[result])


def run_record(model: Model, record: Record, warmup: int) -> Run:
    options = {"time": record.time, "rows": record.rows, "name": record.source}
    with add_error_context(record.source):
        return run(model, record.inputs, record.outputs or None, warmup=warmup, **options)


def check_tests(training: Sequence[Record], tests: Sequence[Record], warmup: int) -> None:
    """Reject before a search each test file that could not be scored after it."""
    timed = next((record for record in training if record.time is not None), None)
    period = _build_timeline(timed, None, 0).period if timed and tests else None
    for record in tests:
        _check_test(record, warmup, period)


def print_scores(result: Run, title: str) -> None:
    warmup_count = int(result.timeline.is_warmup.sum())
    print_stdout(
        f"{title}, after {format_count(warmup_count, 'row')} of warm-up:"
        if warmup_count
        else f"{title}:"
    )
    for name, score in zip(result.model.output_names, result.scores, strict=True):
        fvu = "undefined" if score.fvu is None else f"{score.fvu:.3g}"
        errors = f"RMSE {score.rmse:.4g}, worst {score.worst:.4g}, FVU {fvu}"
        print_stdout(f"  {name}: {errors} ({format_count(score.samples, 'sample')})")
    print_stdout("\n".join(f"  {line}" for line in _format_notes(result).splitlines()))


def write_report(
    target: str, command: str, model: Model, printer: Printer, **runs: Sequence[Run]
) -> None:
    with report_write_errors(target):
        report.page(model, command=command, **runs).save(target)
    printer(f"Wrote the report to {target}.")


def _choose_columns(
    table: Table, columns: Columns, specs: str | None, role: str
) -> list[ColumnSpec]:
    """The file's columns for a model's: those of the same names, unless the user gives others."""
    if specs is None:
        return [column.label for column in columns if not column.constant]
    chosen = table.split(specs)
    if len(chosen) != len(columns):
        names = ", ".join(repr(column.name) for column in columns)
        raise ValueError(f"--{role}s needs a column for each of the model's: {names}")
    pairs = [pair for pair in zip(chosen, columns, strict=True) if not pair[1].constant]
    for spec, column in pairs:
        for index in match_columns(spec, table.labels):
            with add_error_context(table.source):
                check_same_unit(column.label, table.labels[index])
    return [spec for spec, _ in pairs]


def _read_record(model: Model, arguments: Namespace, printer: Printer, *, scored: bool) -> Record:
    has_state, period = model.graph.has_state, model.graph.sample_period
    if arguments.warmup and not has_state:
        print_stderr("A static model has no state, so --warmup does nothing.")
        arguments.warmup = 0
    table = read_file(arguments.file, arguments)
    inputs = _choose_columns(table, model.inputs, arguments.inputs, "input")
    outputs = _choose_columns(table, model.outputs, arguments.outputs, "output")
    table = table.drop_unrelated_rows(inputs + outputs)
    time_name, seconds = (
        read_time(table, arguments, inputs + outputs, period) if has_state else (None, None)
    )
    found, values = table.select(inputs + outputs if scored else inputs)
    names = [column.name for column in model.inputs if not column.constant]
    record = Record(
        table.source, table.rows, name_columns(names, values[:, : len(names)]), {}, seconds
    )
    if scored:
        record = record._replace(outputs=name_columns(model.output_names, values[:, len(names) :]))
    elif arguments.warmup:
        output_names, measured = table.select(outputs)
        found, record = (
            found + output_names,
            record._replace(outputs=name_columns(model.output_names, measured)),
        )
    describe_table(
        table, printer, inputs=found[: len(names)], outputs=found[len(names) :], time=[time_name]
    )
    if resampling_period := _choose_resampling_period(model, arguments, seconds is not None):
        record = resample_record(record, resampling_period, printer)
    if arguments.warmup and not scored:
        with add_error_context(table.source):
            _check_warmup(np.column_stack([*record.outputs.values()]), arguments.warmup)
    if period and seconds is None:
        printer(
            f"With no time column, the rows are taken to be {period:.6g} s apart, as in training."
        )
    _warn_of_changed_constants(model, table)
    return record


def _choose_resampling_period(model: Model, arguments: Namespace, has_time: bool) -> float | None:
    if not isinstance(model, DynamicModel):
        if arguments.resample:
            print_stderr("A static model has no sample period, so --resample does nothing.")
        return None
    period = model.sample_period
    if not arguments.resample:
        return period if model.resamples_files and has_time else None
    if period and not math.isclose(arguments.resample, period, rel_tol=1e-3):
        raise InputError(Option("resample"), f" must be the model's sample period, {period:.6g} s")
    return period or arguments.resample


def _warn_of_changed_constants(model: Model, table: Table) -> None:
    """An input that never varied in training need not be there, but if it is, it should agree."""
    for column in model.inputs:
        with suppress(ValueError):
            if column.constant and (abs(table.select([column.label])[1] - column.low) > 0).any():
                was = f"{column.name!r} was always {column.low:g} in training"
                print_stderr(f"Warning: {was}, so the model ignores it. Here it has other values.")


def _build_timeline(record: Record, period: float | None, warmup: int) -> Timeline:
    with add_error_context(record.source):
        return build_timeline(
            len(record.rows), record.time, period, warmup, record.rows, record.source
        )


def _check_test(record: Record, warmup: int, period: float | None) -> None:
    inputs, outputs = (
        np.column_stack([*part.values()]) for part in (record.inputs, record.outputs)
    )
    with add_error_context(record.source):
        targets = _build_timeline(record, period, warmup).mask_unscored(inputs, outputs)
        _check_warmup(outputs, warmup)
        for name, column in name_columns(list(record.outputs), targets).items():
            if np.isnan(column).all():
                after = " after the warm-up" if warmup else ""
                raise ValueError(f"nothing to score: no row{after} has every input and {name!r}")


def _check_warmup(measured: np.ndarray, warmup: int) -> None:
    if warmup and np.isnan(measured[:warmup]).all():
        raise ValueError(
            f"there is no measured output in the warm-up's {format_count(warmup, 'row')}"
        )


def _format_notes(result: Run) -> str:
    rows = f"{result.outside:,} of {format_count(len(result.inputs), 'row')}"
    verb = "lies" if result.outside == 1 else "lie"
    return "\n".join([f"{rows} {verb} outside the training range.", *result.notes])
