import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxheur as jh
from jaxheur.export.names import quote_for_comment, to_identifier

AWKWARD = [
    "*/ oops /*",
    "/*/",
    "why??/",
    "end\\",
    "a\nb\r#error",
    "°C 温度",
    "\u202eevil\0",
    "%s{x}",
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("plant_2", "plant_2"),
        ("my motor (v1.2)", "my_motor_v1_2"),
        ("2nd", "model_2nd"),
        ("ölçüm", "olcum"),
        ("温度", "u6e29u5ea6"),
        ("../up", "up"),
        ("_MATH", "model_MATH"),
        ("", "model"),
        ("line\n", "line"),
    ],
)
def test_identifiers(name, expected):
    assert to_identifier(name) == expected


def test_long_names_stay_distinct():
    first, second = (to_identifier("温" * 80 + end) for end in "ab")
    assert first != second and len(first + "_test_tolerances") <= 63


def test_linker_symbols_differ_within_31_characters(dynamic, compile_c, tmp_path):
    symbols = []
    for name in (f"traction_motor_thermal_model_of_axle_{number}" for number in (1, 2)):
        jh.export_c(dynamic(), tmp_path, name, self_test=False)
        object_file = tmp_path / f"{name}.o"
        compile_c("-c", tmp_path / f"{name}.c", "-o", object_file)
        # The self-test calls the functions by their full names.
        compile_c(object_file, tmp_path / f"{name}_selftest.c", "-o", tmp_path / "selftest")
        listing = subprocess.check_output(["nm", "-g", object_file], text=True)
        symbols += re.findall(r" T _?(\w+)", listing)
    assert len({symbol[:31] for symbol in symbols}) == 4


@given(st.text() | st.text("*/?\\\n'a"))
@settings(derandomize=True, database=None, deadline=None, max_examples=200)
def test_any_text_is_escaped(text):
    assert re.fullmatch("[A-Za-z][A-Za-z0-9_]*", to_identifier(text))
    assert quote_for_comment(text).isprintable()
    assert not re.search(r"\*/|/\*|\?\?|\\$", quote_for_comment(text))


@pytest.mark.parametrize("name", ["1 */ ü??/\\", "int", "math", "stdio", "y1"])
def test_special_characters_give_valid_c(static, compile_c, tmp_path, name):
    columns = [(text, 0.0, 1.0) for text in AWKWARD]
    model = static(["tanh"], inputs=columns[:6], outputs=columns[6:])
    result = jh.export_c(model, tmp_path, name, self_test=False)
    assert {file.parent for file in result.files} == {tmp_path}
    compile_c("-fsyntax-only", "-I", tmp_path, *tmp_path.glob("*.c"))
    assert "'°C 温度'" in result.files[0].read_text("utf-8")
