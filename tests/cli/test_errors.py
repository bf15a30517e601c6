"""The library's errors name its parameters, and the command line's name its flags."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import jaxheur as jh
from jaxheur.errors import ArgumentError, InputError, Option

PREDICT = "predict lag.json other.csv"


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("u;y\n1.234;1\n2.345;2\n", "with --decimal , or --decimal ."),
        ("x,400,500\n1,2,3\n4,5,6\n", "with --header, or --header 0 if"),
        ("time,u\n02/01/2024,1\n03/01/2024,2\n", "with --dates dmy or --dates mdy"),
        ("time,u\n0,1\n1,2\n2,3\n", "ignore them with --time none"),
        ("timestamp,u\n5000,1\n5050,2\n5100,3\n", "as in --time 'timestamp (s)' or"),
    ],
)
def test_advice_names_the_flag(cli, content, advice):
    Path("other.csv").write_text(content)
    assert cli(PREDICT).fails_with("other.csv", advice)


def test_invalid_argument_is_reported_as_its_flag(cli):
    result = cli("pick square.json --max-error 1,2 -o new.json")
    assert result.fails_with("error: --max-error needs one number")


def test_export_advice_names_the_flag(cli):
    Path("lag.c").write_text("int speed;")
    assert cli("export lag.json --to c -o . --no-self-test").fails_with("replace it with --force")


@pytest.mark.parametrize(
    "error", [InputError("pass ", Option("sheet", 2)), ArgumentError("effort", "is negative")]
)
def test_error_survives_pickling(error):
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_only_the_cli_package_spells_flags():
    package = Path(jh.__file__).parent
    flags = [
        (path.name, match[0])
        for path in package.rglob("*.py")
        if path.parent not in (package, package / "cli") and "--" in (source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant) and (match := re.search(r" --[a-z]+", str(node.value)))
    ]
    assert flags == []
