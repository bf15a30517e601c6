"""The commands and their options. Nothing slow is imported here, so `--help` is quick."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

_EXAMPLE = """To try it:
  jaxheur example plant -o log.csv
  jaxheur identify log.csv --inputs u --outputs y -o plant.json --report plant.html
  jaxheur export plant.json --to c -o plant_c"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nSee '{self.prog} --help'.\n")


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import distributions

        installed = [found.version for found in distributions(name="jaxheur")]
        print("jaxheur", installed[0] if installed else "(not installed)")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Each command sets `run`, the module and function of this package that does its work."""
    root = _Parser(
        prog="jaxheur",
        description="From a measured log or table to a small, validated model and tested C.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_command(name: str, module: str, purpose: str) -> argparse.ArgumentParser:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        command = commands.add_parser(
            name, help=purpose, description=description, allow_abbrev=False
        )
        command.set_defaults(run=f"{module}:{name}")
        if name != "show":
            force = "replace an output file even if jaxheur did not write it"
            command.add_argument("--force", action="store_true", help=force)
        return command

    _add_identify_options(
        add_command("identify", "training", "find a dynamic model of a plant from its logs")
    )
    _add_fit_options(add_command("fit", "training", "find a static model of a table"))
    _add_predict_options(
        add_command("predict", "running", "run a model on a file, and write its outputs as CSV")
    )
    _add_score_options(add_command("score", "running", "measure a model's error on a file"))
    _add_model_argument(add_command("show", "models", "print a model's summary"))
    _add_pick_options(
        add_command("pick", "models", "save another point of a model's front of error against cost")
    )
    _add_export_options(add_command("export", "models", "write a model as tested C or ONNX"))
    _add_example_options(
        add_command("example", "examples", "write made-up data to try the commands on")
    )
    return root


def _add_identify_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("files", nargs="+", metavar="LOG", help="a record; - is standard input")
    _add_training_options(command, "LOG")
    _add_warmup_option(command, "rows at the start of each record that only set the state")
    open_loop = "state that no controller set the inputs from the outputs"
    command.add_argument("--open-loop", action="store_true", help=open_loop)
    _add_search_options(command)
    _add_reader_options(command, has_time=True)


def _add_fit_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("files", nargs=1, metavar="TABLE", help="the data; - is standard input")
    _add_training_options(command, "TABLE")
    command.add_argument(
        "--neurons", type=_make_number_parser(int), metavar="N", help="use at most N neurons"
    )
    _add_search_options(command)
    _add_reader_options(command, has_time=False)
    command.set_defaults(warmup=0, resample=None)


def _add_predict_options(command: argparse.ArgumentParser) -> None:
    _add_running_options(command)
    command.add_argument("-o", dest="target", metavar="CSV", help="default: standard output")


def _add_score_options(command: argparse.ArgumentParser) -> None:
    _add_running_options(command)
    command.add_argument("--json", action="store_true", help="print only JSON")
    _add_report_option(command)


def _add_pick_options(command: argparse.ArgumentParser) -> None:
    _add_model_argument(command)
    command.add_argument(
        "-o", dest="target", required=True, metavar="NEW", help="the file to write"
    )
    command.add_argument(
        "--point", type=_make_number_parser(int, 1), metavar="N", help="its number in `show`"
    )
    _add_bound_options(command)


def _add_export_options(command: argparse.ArgumentParser) -> None:
    _add_model_argument(command)
    add = command.add_argument
    add("--to", required=True, choices=("c", "onnx"), help="the format")
    add("-o", dest="target", required=True, metavar="DIRECTORY", help="it is created if need be")
    add("--vectors", metavar="FILE", help="test on this file's inputs, not on made-up ones")
    add("--no-self-test", action="store_true", help="write the files without testing them")
    _add_reader_options(command, has_time=False)


def _add_example_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("kind", choices=("plant", "flux"), help="a plant's log, or a motor's flux map")
    add("-o", dest="target", metavar="CSV", help="default: standard output")
    add(
        "--seed", type=_parse_seed, default=0, metavar="N", help="another seed gives a fresh record"
    )
    add(
        "--rows",
        type=_make_number_parser(int, 1, 10_000_000),
        metavar="N",
        help="default: 1500, or 400",
    )


def _add_model_argument(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a model file")


def _add_training_options(command: argparse.ArgumentParser, noun: str) -> None:
    add = command.add_argument
    add("--inputs", required=True, metavar="A,B", help="columns, by name or by number from 1")
    add("--outputs", required=True, metavar="Y,Z", help="columns, by name or by number from 1")
    add("-o", dest="target", required=True, metavar="MODEL", help="the model file to write")
    add("--test", action="append", default=[], metavar=noun, help="only scored; may be repeated")
    _add_report_option(command)


def _add_running_options(command: argparse.ArgumentParser) -> None:
    _add_model_argument(command)
    add = command.add_argument
    add("file", metavar="FILE", help="the data; - is standard input")
    _add_warmup_option(command, "set the state from the first N measured outputs")
    add("--inputs", metavar="A,B", help="the columns, if not named as in training")
    add("--outputs", metavar="Y,Z", help="the measured columns, if not named as in training")
    _add_reader_options(command, has_time=True)


def _add_warmup_option(command: argparse.ArgumentParser, purpose: str) -> None:
    command.add_argument(
        "--warmup", type=_make_number_parser(int), default=0, metavar="N", help=purpose
    )


def _add_report_option(command: argparse.ArgumentParser) -> None:
    command.add_argument("--report", metavar="PAGE", help="also write a self-contained HTML page")


def _add_search_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("the search")
    add = group.add_argument
    add(
        "--seed",
        type=_parse_seed,
        default=0,
        metavar="N",
        help="the same seed gives the same model",
    )
    add(
        "--effort",
        type=_make_number_parser(float),
        default=1.0,
        metavar="X",
        help="scale the work by X",
    )
    add(
        "--time-limit",
        type=_make_number_parser(float),
        metavar="S",
        help="save the best after S seconds",
    )
    add("--activations", type=_make_list_parser(str.strip), metavar="A,B", help="use only these")
    _add_bound_options(group)


def _add_bound_options(group: argparse._ActionsContainer) -> None:
    cost = "the best model within C instructions on a Cortex-M4F"
    error = "the cheapest model within a validation RMSE of E; one number, or one for each output"
    group.add_argument("--max-cost", type=_make_number_parser(float), metavar="C", help=cost)
    group.add_argument(
        "--max-error", type=_make_list_parser(_make_number_parser(float)), metavar="E", help=error
    )


def _add_reader_options(command: argparse.ArgumentParser, *, has_time: bool) -> None:
    add = command.add_argument_group("reading files (needed only where an error asks)").add_argument
    add("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")
    add("--sheet", metavar="NAME", help="a spreadsheet's sheet, or a MATLAB or NumPy variable")
    add(
        "--header",
        type=_make_number_parser(int),
        metavar="ROW",
        help="the row of names; 0 if there is none",
    )
    add("--encoding", metavar="NAME", help="of text that is not UTF-8, such as cp1252")
    if has_time:
        add("--time", metavar="COLUMN", help="the time column; 'none' takes rows as evenly spaced")
        add("--dates", choices=("dmy", "mdy"), help="whether the day or the month comes first")
        add(
            "--resample",
            type=_parse_period,
            metavar="SECONDS",
            help="put the samples on an even grid; a model remembers it",
        )


def _make_number_parser(
    kind: type[float], minimum: int = 0, maximum: float = math.inf
) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if minimum <= (value := kind(text)) <= maximum and value != math.inf:
                return value
        except ValueError:
            pass
        noun = "a whole number" if kind is int else "a number"
        bounds = (
            f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum:,}"
        )
        raise argparse.ArgumentTypeError(f"{text!r} is not {noun} {bounds}")

    return parse


def _parse_period(text: str) -> float:
    with suppress(ValueError):
        if 1e-30 <= (value := float(text)) <= 1e30:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _make_list_parser[T](parse: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    return lambda text: tuple(map(parse, text.split(",")))


_parse_seed = _make_number_parser(int, 0, 2**31 - 1)
