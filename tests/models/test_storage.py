"""The files in saved/ were written by released versions. Add to them, and never change them."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

import jaxheur as jh
from jaxheur.benchmarks import examples
from jaxheur.models import model_file
from jaxheur.models.model_file import Key

SAVED = Path(__file__).parent / "saved"
FILES = {"static_v1.json": examples.flux(seed=1), "dynamic_v1.json": examples.plant(seed=1)}
each_file = pytest.mark.parametrize("name", FILES)
# What commit 977342d predicts with each file, and with each point of its front.
PREDICTIONS = json.loads((SAVED / "predictions.json").read_text())


def select_stored_fields(current, stored):
    """`current` without the fields that were added to the format after `stored` was written."""
    if isinstance(stored, dict):
        return {key: select_stored_fields(current[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [select_stored_fields(*pair) for pair in zip(current, stored, strict=True)]
    return current


@pytest.mark.parametrize("name", PREDICTIONS)
def test_released_file_keeps_every_field(name, tmp_path):
    jh.load(SAVED / name).save(tmp_path / name)
    stored, current = (json.loads((path / name).read_text()) for path in (SAVED, tmp_path))
    assert stored["front"]
    assert select_stored_fields(current, stored) == stored


@pytest.mark.parametrize("name", PREDICTIONS)
def test_released_file_predicts_as_when_released(name):
    model, expected = jh.load(SAVED / name), PREDICTIONS[name]
    np.testing.assert_allclose(model.predict(expected["inputs"]), expected["outputs"], rtol=1e-9)
    last_outputs = [point.predict(expected["inputs"])[-1] for point in model.front]
    np.testing.assert_allclose(last_outputs, expected["front_last_outputs"], rtol=1e-9)


def test_key_is_independent_of_the_field_name():
    @dataclasses.dataclass
    class Point:
        minimum: Annotated[float, Key("low")]

    @dataclasses.dataclass
    class Renamed:
        points: Annotated[tuple[Point, ...], Key("front")]
        by_name: Annotated[dict[str, Point], Key("scores")]

    value = Renamed((Point(1.5),), {"minimum": Point(2.0)})
    content = model_file.encode_model(value, "test")
    document = json.loads(content)
    assert (document["front"], document["scores"]) == ([{"low": 1.5}], {"minimum": {"low": 2.0}})
    assert model_file.decode_model(content, "content", {"test": Renamed}) == value


@each_file
def test_released_file_fits_fresh_data(name):
    scores = jh.load(SAVED / name).score(FILES[name], FILES[name])
    assert max(score.fvu for score in scores) < 3e-3


def test_save_rejects_a_search_result(tmp_path):
    result = object.__new__(jh.Result)
    with pytest.raises(ValueError, match="model has type Result"):
        jh.save(result, tmp_path / "result.json")
    assert not list(tmp_path.iterdir())


@each_file
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: "", "cut off"),
        (lambda text: "[1, 2]", "not a jaxheur model"),
        (lambda text: "[" * 100_000, "not a model file"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2.*upgrade"),
        (lambda text: text.replace('"scale"', '"scales"'), "damaged.*scale"),
    ],
)
def test_load_rejects_corrupt_file(name, corrupt, message, tmp_path):
    (tmp_path / name).write_text(corrupt((SAVED / name).read_text()))
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        jh.load(tmp_path / name)


def test_load_accepts_bom_and_crlf(tmp_path):
    text = (SAVED / "static_v1.json").read_text()
    (tmp_path / "m.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert jh.load(tmp_path / "m.json").formula(17) == jh.load(SAVED / "static_v1.json").formula(17)


def test_huge_file_is_rejected(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(100 * model_file.MAX_BYTES)
    with pytest.raises(ValueError, match="larger than the limit"):
        jh.load(tmp_path / "huge.json")


@each_file
def test_mutated_field_gives_valid_model_or_short_error(name, tmp_path):
    random, path = np.random.default_rng(0), tmp_path / name
    values = [None, True, -1, 0, 1e308, 10**30, "", "tanh", [], [[]], [1.0], [[1.0], []], {}]
    rejected_count = 0
    for _ in range(400):
        fields = json.loads((SAVED / name).read_text())
        fields["front"] = fields["front"][:1]
        node = fields
        while True:
            key = (
                random.choice(list(node)) if isinstance(node, dict) else random.integers(len(node))
            )
            if not node[key] or not isinstance(node[key], dict | list) or random.random() < 0.25:
                break
            node = node[key]
        node[key] = values[random.integers(len(values))]
        path.write_text(json.dumps(fields))
        try:
            model = jh.load(path)
        except ValueError as error:
            rejected_count += 1
            assert str(error).startswith(str(path))
            assert "\n" not in str(error)
        else:
            assert model.summary()
    assert 200 < rejected_count < 400
