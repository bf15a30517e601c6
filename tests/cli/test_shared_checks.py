"""Python and the command line accept and refuse the same data."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

import jaxheur as jh

pd = pytest.importorskip("pandas")

ROWS = np.arange(40)
U1, U2 = np.random.default_rng(0).uniform(-1, 1, (2, 40))
INPUTS = {"u1": U1, "u2": U2}
EXPECTED = np.convolve(U1 + 2 * U2, np.r_[0, 0.9**ROWS])[:40]
START = pd.Timestamp("2026-05-01")


@pytest.fixture(autouse=True)
def model(working_directory):
    """y(k + 1) = 0.9 y(k) + u1(k) + 2 u2(k), every 0.5 s, with u1 in mW."""
    lag = jh.load("lag.json")
    first, second = (dataclasses.replace(lag.inputs[0], name=name) for name in INPUTS)
    dataclasses.replace(
        lag,
        inputs=(dataclasses.replace(first, unit="mW"), second),
        hidden=np.zeros((0, 4)),
        state=np.array([[0.9, 1, 2, 0]]),
        output=np.array([[1.0, 0, 0, 0]]),
        delays=(0, 0),
        start_input=np.zeros(2),
    ).save("model.json")
    return jh.load("model.json")


@pytest.mark.parametrize(
    "columns",
    [
        {"U2": U2, "U1": U1},
        {"u2": U2, "u1 (mW)": U1, "time": 0.5 * ROWS},
        {"Time (ms)": 500 * ROWS, **INPUTS},
        {"timestamp": 81_000_000 + 500_000 * ROWS, **INPUTS},
        {"time": ROWS // 2, **INPUTS},
        {"at": START + pd.to_timedelta(500 * ROWS, "ms"), "note": "ok", **INPUTS},
        {"at": [f"10:00:{0.5 * row:04.1f}" for row in ROWS], **INPUTS},
    ],
)
def test_matching_data_gives_the_closed_form(cli, model, columns):
    frame = pd.DataFrame(columns)
    frame.to_csv("data.csv", index=False)
    np.testing.assert_allclose(model.predict(frame)[:, 0], EXPECTED, atol=1e-12)
    np.testing.assert_allclose(
        cli("predict model.json data.csv").parse_csv()[:, 0], EXPECTED, atol=1e-12
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": 0.5 * ROWS, "u1": U1}, "no column 'u2'"),
        ({"u1 (MW)": U1, "u2": U2}, "no column 'u1 (mW)'"),
        ({"time": 1.0 * ROWS, **INPUTS}, "sample periods differ: 1 s"),
        ({"time": 0.524 * ROWS, **INPUTS}, "sample periods differ: 0.524 s"),
        ({"at": START + pd.to_timedelta(ROWS, "s"), **INPUTS}, "sample periods differ: 1 s"),
        ({"at": pd.date_range(START, periods=40, freq="2s", tz="UTC"), **INPUTS}, "differ: 2 s"),
        ({"time": pd.to_timedelta(ROWS, "s"), **INPUTS}, "sample periods differ: 1 s"),
        ({"time": 0.5 * ROWS[::-1], **INPUTS}, "time runs backwards"),
        ({"time": 0.05 * ROWS**2, **INPUTS}, "uneven"),
    ],
)
def test_mismatched_data_is_rejected(cli, model, columns, message):
    frame = pd.DataFrame(columns)
    frame.to_csv("data.csv", index=False)
    assert cli("predict model.json data.csv").fails_with(message)
    for data in frame, frame.set_index(frame.columns[0], drop=len(columns) > 2), dict(frame):
        with pytest.raises(ValueError, match=re.escape(message)):
            model.predict(data)
        with pytest.raises(ValueError, match=re.escape(message)):
            model.score(data, EXPECTED)


def test_predict_rejects_a_gap_and_names_the_function_that_handles_it(model):
    frame = pd.DataFrame({"time": 0.5 * ROWS, **INPUTS}).drop(index=7)
    with pytest.raises(ValueError, match=r"gap before row 8: use jh\.report\.run"):
        model.predict(frame)
    assert "short gap" in jh.report.run(model, frame, time=frame["time"]).notes[0]


def test_series_is_matched_by_name():
    lag = jh.load("lag.json")
    np.testing.assert_array_equal(lag.predict(pd.Series(U1, name="U")), lag.predict(pd.Series(U1)))
    with pytest.raises(ValueError, match="no column 'u'; the columns are 'y'"):
        lag.predict(pd.Series(U1, name="y"))


def test_one_column_cannot_serve_as_two_inputs(model):
    inputs = [dataclasses.replace(model.inputs[1], name=name) for name in "vV"]
    with pytest.raises(ValueError, match="'v' is chosen more than once"):
        dataclasses.replace(model, inputs=tuple(inputs)).predict({"v": U1, "w": U2})


def test_temperature_ramp_is_not_taken_for_time(cli):
    Path("lag.json").write_text(Path("lag.json").read_text().replace('"u"', '"T"'))
    frame = pd.DataFrame({"T": 20.0 + ROWS})
    frame.to_csv("data.csv", index=False)
    np.testing.assert_allclose(
        cli("predict lag.json data.csv").parse_csv(), jh.load("lag.json").predict(frame)
    )


def test_units_row_is_stored_and_checked(cli):
    rows = "".join(f"{a},{2 * a}\n" for a in range(60))
    for name, unit in ("celsius", "degC"), ("fahrenheit", "degF"), ("bare", "-"):
        Path(f"{name}.csv").write_text(f"T,y\n{unit},V\n{rows}")
    assert cli("fit celsius.csv --inputs T --outputs y --neurons 0 -o m.json").status == 0
    assert cli("pick m.json --point 1 -o point.json").status == 0
    assert cli("predict point.json celsius.csv").out.startswith("y\n")
    assert cli("predict point.json bare.csv").status == 0
    for command in (
        "predict point.json fahrenheit.csv",
        "score m.json fahrenheit.csv --inputs 1",
        "export m.json --to c -o out --vectors fahrenheit.csv",
        "identify bare.csv celsius.csv fahrenheit.csv --inputs T --outputs y -o n.json",
        "fit celsius.csv --test fahrenheit.csv --inputs 1 --outputs 2 -o n.json",
    ):
        assert cli(command).fails_with("fahrenheit.csv", "degC", "degF")
