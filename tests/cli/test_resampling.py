import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxheur as jh

IDENTIFY = "identify uneven.csv --inputs u --outputs y -o new.json"


@pytest.fixture(autouse=True)
def clean(working_directory):
    """The values of log.csv. uneven.csv has a further sample after every fourth."""
    values = np.loadtxt("log.csv", delimiter=",", skiprows=1)
    extra = values[:-1:4] + 0.2 * np.diff(values, axis=0)[::4] * [1, 0, 1]
    uneven = np.vstack([values, extra])
    uneven = uneven[uneven[:, 0].argsort()]
    np.savetxt("uneven.csv", uneven, delimiter=",", header="time,u,y", comments="")
    return values


def test_uneven_log_is_rejected_with_a_period_to_give(cli):
    assert cli(IDENTIFY).fails_with("uneven", "--resample 0.5.")
    assert cli("predict lag.json uneven.csv").fails_with("--resample 0.5.")


def test_model_remembers_resampling(cli, clean, monkeypatch):
    lag, searches = jh.load("lag.json"), []

    def identify(inputs, outputs, time, **_):
        searches.append(np.c_[time[0], inputs[0]["u"], outputs[0]["y"]])
        return jh.DynamicModel(**vars(lag) | {"front": (jh.load("lag.json"),)})

    monkeypatch.setattr(jh, "identify", identify)
    result = cli(f"{IDENTIFY} --resample 0.5 --test uneven.csv --warmup 5")
    assert "Resampled 250 rows to 200, 0.5 s apart, holding the steps of 'u'." in result.out
    assert_allclose(searches[0], clean)

    assert cli("pick new.json --point 1 -o picked.json").status == 0
    predicted = cli("predict picked.json uneven.csv --warmup 5")
    assert predicted.out.startswith("time (s),y\n")
    assert_allclose(predicted.parse_csv(), clean[:, [0, 2]], atol=1e-4)
    assert json.loads(cli("score new.json uneven.csv --warmup 5 --json").out)["y"]["rmse"] < 1e-4
    assert cli("predict new.json uneven.csv --time none").parse_csv().shape == (250, 1)


def test_any_dynamic_model_can_resample(cli):
    expected = cli("predict lag.json log.csv").parse_csv()[:, 0]
    assert_allclose(cli("predict lag.json uneven.csv --resample 0.5").parse_csv()[:, 1], expected)


def test_sentinel_is_removed_before_interpolation(cli):
    lines = Path("log.csv").read_text().splitlines()
    lines[100] = lines[100].rpartition(",")[0] + ",-9999"
    Path("faulty.csv").write_text("\n".join(lines))
    result = cli("score lag.json faulty.csv --resample 0.5 --warmup 5 --json")
    assert "1 sentinel value in 'y'" in result.err
    assert json.loads(result.out)["y"]["worst"] < 0.1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict lag.json uneven.csv --resample 1", "must be the model's sample period, 0.5 s"),
        (f"{IDENTIFY} --resample 1 --time none", "--resample needs a time column"),
        (f"{IDENTIFY} --resample 1000", "--resample 1000 gives 1 sample"),
        (f"{IDENTIFY} --resample 0", "not a positive number"),
        (f"{IDENTIFY} --encoding ansi-text", "--encoding must name a text encoding"),
    ],
)
def test_invalid_option_is_rejected(cli, command, message):
    assert cli(command).fails_with(message)
