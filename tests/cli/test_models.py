import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.models.scores import Score
from jaxheur.models.static_model import Layer


@pytest.fixture
def front():
    """Give square.json a front, on which a plane is the cheaper point."""
    model = jh.load("square.json")
    plane = (Layer(np.ones((1, 2)), np.zeros(1), ("linear",)),)
    points = tuple(
        dataclasses.replace(model, layers=layers, scores={"validation": (Score(e, e, e * e, 9),)})
        for layers, e in [(plane, 0.5), (model.layers, 0.01)]
    )
    dataclasses.replace(points[1], front=points).save("square.json")
    return points


def test_any_point_of_the_front_can_be_saved(cli, front):
    for choice in "--point 1", "--max-error 0.6", f"--max-cost {front[0].cost}":
        assert cli(f"pick square.json {choice} -o cheap.json").status == 0
        assert jh.load("cheap.json").activations == ()
    assert cli("pick cheap.json --point 2 -o dear.json").status == 0
    assert jh.load("dear.json").activations == ("square",)


def test_pick_rejects_unavailable_point(cli, front):
    assert cli("pick square.json -o new.json").fails_with("--point")
    assert cli("pick square.json --point 3 -o new.json").fails_with("point", "3")
    assert cli("pick square.json --max-cost 1 -o new.json").fails_with("the cheapest costs")
    assert cli("pick square.json --point 1 -o square.json").fails_with("files that are read")
    assert not Path("new.json").exists()


def test_error_names_invalid_model_file(cli):
    assert cli("show none.json").fails_with("none.json", "No such file")
    assert cli("predict log.csv lag.json").fails_with("log.csv", "not a model file")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_export_tests_the_c_on_the_users_record(cli):
    result = cli("export lag.json --to c -o out --vectors log.csv")
    assert "Self-test passed on 200 samples" in result.out
    assert "lag_step(" in Path("out/lag.h").read_text()


def test_export_to_onnx(cli):
    pytest.importorskip("onnx")
    assert "not run" in cli("export square.json --to onnx -o out --no-self-test").out
    assert Path("out/square.onnx").exists()


@pytest.mark.parametrize(
    ("kind", "header"), [("plant", "time,u,y"), ("flux", "i_d,i_q,psi_d,psi_q")]
)
def test_examples_depend_on_the_seed_alone(cli, kind, header):
    first, again, other = (cli(f"example {kind} --rows 50 --seed {s}").out for s in (1, 1, 2))
    assert first == again != other
    assert (first.splitlines()[0], len(first.splitlines())) == (header, 51)
