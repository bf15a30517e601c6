"""The commands that need only a model: `show`, `pick` and `export`."""

from argparse import Namespace
from pathlib import Path

import jaxheur as jh
from jaxheur.cli.console import print_stderr, print_stdout, report_write_errors
from jaxheur.cli.errors import add_error_context
from jaxheur.cli.records import describe_table, name_columns, read_file
from jaxheur.cli.targets import check_paths, check_replaceable, is_same_file


def show(arguments: Namespace) -> None:
    print_stdout(jh.load(arguments.model).summary())


def pick(arguments: Namespace) -> None:
    choice = {name: getattr(arguments, name) for name in ("point", "max_cost", "max_error")}
    if all(value is None for value in choice.values()):
        raise ValueError("say which model, with --point, --max-cost or --max-error")
    check_paths([arguments.model], [arguments.target])
    check_replaceable(arguments.target, "model", force=arguments.force)
    model = jh.load(arguments.model)
    with add_error_context(arguments.model):
        model = model.pick(**choice)
    with report_write_errors(arguments.target):
        model.save(arguments.target)
    print_stdout(f"{model.summary()}\n\nSaved the model as {arguments.target}.")


def export(arguments: Namespace) -> None:
    model, path, inputs = jh.load(arguments.model), Path(arguments.model), None
    if is_same_file(Path(arguments.target, f"{path.stem}.{arguments.to}"), arguments.model):
        raise ValueError(f"cannot export to {arguments.target}: it would replace {path}")
    if arguments.vectors:
        table = read_file(arguments.vectors, arguments)
        labels = [column.label for column in model.inputs if not column.constant]
        found, values = table.select(labels)
        describe_table(table, print_stdout, inputs=found)
        inputs = name_columns([label.name for label in labels], values)
    write = jh.export_c if arguments.to == "c" else jh.export_onnx
    with report_write_errors(arguments.target):
        self_test = not arguments.no_self_test
        result = write(model, arguments.target, path.stem, inputs, self_test, force=arguments.force)
    print_stdout(str(result))
    for warning in result.warnings:
        print_stderr(f"Warning: {warning}")
