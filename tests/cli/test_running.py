import dataclasses
import io
import json
from pathlib import Path

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.models.columns import Column


def read_log():
    return np.loadtxt("log.csv", delimiter=",", skiprows=1)


def write_log(values, header="time,u,y"):
    np.savetxt("other.csv", values, delimiter=",", header=header, comments="")


def test_predict_writes_only_csv_and_counts_rows_outside(cli):
    result = cli("predict square.json table.csv")
    assert result.out == "y\n4.0\n4.0\n4.0\n0.0\n"
    assert "1 of 4 rows lies outside the training range" in result.err
    assert "table.csv: 4 rows" in result.err
    assert cli("predict square.json table.csv -o out.csv").out == ""
    assert Path("out.csv").read_text() == result.out


def test_columns_match_by_name_or_by_option(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"B;note;A\n0,5;x;1\n")))
    assert cli("predict square.json - --decimal ,").out == "y\n4.0\n"
    assert cli("predict square.json table.csv --inputs b,1").parse_csv()[0] == 2.5**2
    assert cli("predict square.json table.csv --inputs b").fails_with("--inputs", "'a', 'b'")
    assert cli("predict square.json log.csv").fails_with("log.csv", "'a'", "'time', 'u', 'y'")


def test_without_a_warmup_the_outputs_are_not_needed(cli):
    write_log(read_log()[:, 1], "u")
    result = cli("predict lag.json other.csv")
    np.testing.assert_allclose(
        result.parse_csv()[:, 0], read_log()[:, 2] - 3 * 0.9 ** np.arange(200)
    )
    assert "taken to be 0.5 s apart" in result.err


@pytest.mark.parametrize("later", [",", ",nan", ",999", ""])
def test_warmup_needs_only_its_own_outputs(cli, later):
    lines = Path("log.csv").read_text().splitlines()
    cut = [line.rpartition(",")[0] + later for line in lines[6:]]
    Path("other.csv").write_text("\n".join([*lines[:6], *cut, ""]))
    predicted = cli("predict lag.json other.csv --warmup 5").parse_csv()
    np.testing.assert_allclose(predicted[:, 0], read_log()[:, 2], atol=1e-6)


def test_impossible_warmup_is_rejected(cli):
    assert cli("predict lag.json log.csv --warmup 201").fails_with("log.csv", "201", "200")
    assert cli("score lag.json log.csv --warmup 200").fails_with("log.csv", "nothing to score")
    values = read_log()
    values[:5, 2] = np.nan
    write_log(values)
    assert cli("predict lag.json other.csv --warmup 5").fails_with(
        "other.csv", "no measured output"
    )


def test_score_agrees_with_the_closed_form(cli):
    errors = 3 * 0.9 ** np.arange(200)
    scores = json.loads(cli("score lag.json log.csv --json").out)
    fvu = np.mean(errors**2) / read_log()[:, 2].var()
    expected = {"rmse": np.mean(errors**2) ** 0.5, "worst": 3, "fvu": fvu, "samples": 200}
    assert scores == {"y": pytest.approx(expected)}
    assert f"y: RMSE {expected['rmse']:.4g}, worst 3," in cli("score lag.json log.csv").out
    warmed = json.loads(cli("score lag.json log.csv --json --warmup 5").out)["y"]
    assert warmed["samples"] == 195
    assert warmed["worst"] < 1e-6


def test_json_stays_strict_when_a_figure_is_not_finite(cli):
    Path("other.csv").write_text("a,b,y\n1e200,0,1\n0,0,1\n")
    result = cli("score square.json other.csv --json")
    assert json.loads(result.out) == {"y": {"rmse": None, "worst": None, "fvu": None, "samples": 2}}
    assert "overflows in 1 row, first row 2" in result.err


def test_lost_samples_keep_their_time(cli):
    kept = np.delete(read_log(), [12, 13, 14], axis=0)  # The input is steady there.
    write_log(kept)
    result = cli("predict lag.json other.csv --warmup 20")
    np.testing.assert_allclose(result.parse_csv()[:, 0], kept[:, 2], atol=1e-6)
    assert "1 short gap, first before row 14" in result.err


def test_state_is_set_again_after_a_long_gap(cli):
    write_log(np.delete(read_log(), range(50, 95), axis=0))
    result = cli("score lag.json other.csv --warmup 5 --json")
    assert json.loads(result.out)["y"]["samples"] == 155 - 2 * 5
    assert json.loads(result.out)["y"]["worst"] < 1e-6
    assert "1 long gap, first before row 52" in result.err
    assert cli("predict lag.json other.csv").parse_csv()[50] == 0


@pytest.mark.parametrize("command", ["predict", "score"])
def test_another_sample_period_is_rejected(cli, command):
    write_log(read_log() * [2, 1, 1])
    assert cli(f"{command} lag.json other.csv").fails_with("other.csv", "1 s", "0.5 s")
    assert cli(f"{command} lag.json other.csv --time none").status == 0
    assert cli(f"{command} lag.json other.csv --time", "time (ms)").fails_with("0.001 s")


def test_missing_input_keeps_its_row_and_is_reported(cli):
    Path("other.csv").write_text("a,b\n1,0\n,1\n0,1\n")
    result = cli("predict square.json other.csv")
    assert result.out == "y\n1.0\nnan\n4.0\n"
    assert "no prediction, in 1 row, first row 3" in result.err


def test_constant_input_is_optional_and_warns_on_change(cli):
    model = jh.load("square.json")
    hidden = dataclasses.replace(model.layers[0], weights=np.array([[1.0, 0.0]]))
    inputs = model.inputs[0], Column("b", 0.0, 1.0, 0.0, 0.0)
    dataclasses.replace(model, inputs=inputs, layers=(hidden, model.layers[1])).save("square.json")
    assert "'b' was always 0 in training" in cli("predict square.json table.csv").err
    Path("other.csv").write_text("a\n0.5\n")
    assert cli("predict square.json other.csv").out == "y\n0.25\n"
