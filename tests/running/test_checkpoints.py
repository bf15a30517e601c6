import dataclasses
import json
import runpy
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxheur as jh
from jaxheur.running import checkpoint_format_1, checkpoint_schema, checkpoints, devices, signatures
from jaxheur.running.checkpoints import Checkpoint
from jaxheur.search.keys import key_words
from jaxheur.search.loop import Search

SAVED = Path(__file__).with_name("saved") / "format_1"
STORED_PATHS = json.loads((SAVED.parent / "format_2_paths.json").read_text())
CASE_MODULE = runpy.run_path(str(Path(__file__).with_name("checkpoint_cases.py")))
CASES, get_arguments, run_case = map(CASE_MODULE.get, ("CASES", "get_arguments", "run_case"))
KEY, BOX = jax.random.key(0), jh.Real(-2, 2, (3,))
SETTINGS = {"rate": 0.1}


def compute_bowl(x):
    return jnp.sum((x - 0.5) ** 2)


class Prepared(NamedTuple):
    """A checkpoint with a placeholder run, so that no search has to be compiled."""

    checkpoint: Checkpoint
    run: Any

    def save(self, reals=0.0):
        point = self.run.tally.point
        point = point._replace(reals=np.full_like(point.reals, reals))
        run = self.run._replace(tally=self.run.tally._replace(point=point))
        self.checkpoint.save(1, [run], len(self.checkpoint.keys))

    def load(self):
        tile = devices.Tile(np.arange(len(self.checkpoint.keys)), jax.devices()[0])
        done, (run,) = self.checkpoint.load([tile], lambda: [self.run])
        return done, run


def prepare(path, key=KEY, loss=compute_bowl, space=BOX, optimizer=None, n=2, **options):
    optimizer = optimizer or jh.paper_annealing()
    search = Search.of(loss, space, optimizer, **{"evaluations": 150} | options)
    keys = np.asarray(jax.vmap(key_words)(jax.random.split(key, n)))
    shapes = jax.eval_shape(jax.vmap(search.begin), keys)

    def fill_zeros(shape):
        is_key = jax.dtypes.issubdtype(shape.dtype, jax.dtypes.prng_key)
        return (jnp if is_key else np).zeros(shape.shape, shape.dtype)

    return Prepared(Checkpoint.of(path, search, keys), jax.tree.map(fill_zeros, shapes))


def prepare_case(name, directory):
    if name == "evosax":
        pytest.importorskip("evosax")
    arguments, options = get_arguments(name)
    return prepare(shutil.copy(SAVED / f"{name}.npz", directory), *arguments, **options)


def read_expected(name):
    return json.loads((SAVED / f"{name}.json").read_text())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.fixture
def upgrade_libraries(monkeypatch):
    return lambda: monkeypatch.setattr(signatures, "_digest_installed_code", lambda: "upgraded")


@pytest.mark.parametrize("name", sorted(set(CASES) - {"noisy", "integer"}))
def test_format_1_loads_whole_and_survives_format_2(name, tmp_path):
    prepared = prepare_case(name, tmp_path)
    done, run = prepared.load()
    assert done == 1
    assert run.tally.loss.tolist() == read_expected(name)["loss"]
    assert run.tally.evaluations.tolist() == read_expected(name)["evaluations"]
    loaded = [np.asarray(signatures.to_plain_array(leaf)) for leaf in jax.tree.leaves(run)]
    with np.load(SAVED / f"{name}.npz") as stored:
        for array in (stored[key] for key in stored if key.startswith("arr_")):
            # An integer loss may reserve evaluations, and then has a shorter history.
            variants = [array, array[..., :-1]] if name == "integer" and array.ndim > 1 else [array]
            assert any(
                np.array_equal(part, leaf, equal_nan=True) for part in variants for leaf in loaded
            )
    prepared.checkpoint.save(done, [run], 2)
    with np.load(prepared.checkpoint.path) as stored:  # A renamed field must keep its stored name.
        assert {f"run/{path}" for path in STORED_PATHS[name].split()} <= set(stored)
    reloaded = map(signatures.to_plain_array, jax.tree.leaves(prepared.load()[1]))
    for actual, expected in zip(reloaded, loaded, strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", ["levenberg_marquardt", "noisy"])
def test_format_1_resumes_with_fields_that_it_lacks(name, tmp_path):
    result = run_case(name, checkpoint=shutil.copy(SAVED / f"{name}.npz", tmp_path))
    true_losses = jax.vmap(jh.LeastSquares(CASE_MODULE["compute_residuals"]))(result.params)
    assert np.all(true_losses < 0.21) and np.all(result.evaluations <= 400)
    if name == "noisy":  # Format 1 reported the lowest draw, about 0.2 below the true loss.
        assert np.all(np.abs(result.loss - true_losses) < 0.1)
    else:
        np.testing.assert_allclose(result.loss, read_expected(name)["final_loss"], rtol=1e-5)


def test_format_1_resumes_an_integer_loss_to_its_exact_value(tmp_path):
    result = run_case("integer", checkpoint=shutil.copy(SAVED / "integer.npz", tmp_path))
    losses = jax.vmap(CASE_MODULE["compute_integer_loss"])(result.params)
    assert result.loss.tolist() == losses.tolist() and np.all(result.evaluations <= 400)
    assert np.all(np.asarray(result.loss) < read_expected("integer")["loss"])


def test_every_built_in_component_has_an_identifier():
    pytest.importorskip("evosax")
    optimizers, nodes = (
        [case.make_optimizer() for name, case in CASES.items() if name != "custom"]
        + [jh.select_optimizer(BOX, 10**6)],
        [],
    )
    jax.tree.leaves(optimizers, is_leaf=lambda node: bool(nodes.append(node)))
    components = {type(node) for node in nodes if dataclasses.is_dataclass(node)}
    assert components == checkpoint_schema.COMPONENT_IDS.keys()


@pytest.mark.parametrize("version", [1, 2])
def test_classes_and_fields_can_be_renamed_reordered_and_added(
    version, tmp_path, monkeypatch, upgrade_libraries
):
    class RefactoredState(NamedTuple):
        added: Any
        step_damping: Any
        loss: Any
        point: Any

    original = prepare_case("levenberg_marquardt", tmp_path)
    expected = original.load()[1]
    if version == 2:
        state = expected.state._replace(column_norms=None, failure_count=None)
        original.checkpoint.save(1, [expected._replace(state=state)], 2)
    upgrade_libraries()
    original_class = type(original.checkpoint.search.optimizer)
    refactored_class = jh.frozen(type("Refactored", (original_class,), {}))
    monkeypatch.setitem(checkpoint_schema.COMPONENT_IDS, refactored_class, "levenberg_marquardt")
    monkeypatch.setitem(checkpoint_schema.STATE_IDS, RefactoredState, "levenberg_marquardt")
    renames = {"step_damping": "damping"}
    monkeypatch.setitem(checkpoint_schema._STORED_FIELD_NAMES, RefactoredState, renames)

    arguments, options = get_arguments("levenberg_marquardt")
    refactored = prepare(
        original.checkpoint.path, *arguments[:3], refactored_class(1e3, 3), **options
    )
    blank = refactored.run.state
    blank = RefactoredState(np.int32([7, 7]), blank.damping, blank.loss, blank.point)
    state = refactored._replace(run=refactored.run._replace(state=blank)).load()[1].state
    assert state.added.tolist() == [7, 7]
    assert state.loss.tolist() == read_expected("levenberg_marquardt")["loss"]
    np.testing.assert_array_equal(state.step_damping, expected.state.damping)


@pytest.mark.parametrize(
    ("difference", "change"),
    [
        ("key", {"key": jax.random.key(1)}),
        ("loss", {"loss": lambda x: 2 * compute_bowl(x)}),
        ("space", {"space": jh.Real(-3, 2, (3,))}),
        ("start", {"start": np.zeros(3)}),
        ("optimizer", {"optimizer": jh.tabu()}),
        ("optimizer's setting 'temperature'", {"optimizer": jh.paper_annealing(1.0)}),
        ("budget", {"evaluations": 151}),
        ("number of trials", {"n": 3}),
        ("stopping rule or history size", {"target": 0.0}),
    ],
)
def test_another_search_is_refused_by_name(difference, change, path):
    prepare(path).save()
    with pytest.raises(ValueError, match=f"another problem: its {difference} differs"):
        prepare(path, **change).load()


def test_trials_keeps_a_checkpoint_that_it_refuses(path):
    prepare(path).save()
    content = path.read_bytes()
    with pytest.raises(ValueError, match="another problem"):
        jh.trials(KEY, jnp.sum, BOX, jh.paper_annealing(), evaluations=150, n=2, checkpoint=path)
    assert path.read_bytes() == content


def make_penalized_loss(centre, penalty):
    return lambda x: jnp.where(jnp.abs(x).max() < 0.05, jnp.sum((x - centre) ** 2), penalty)


@pytest.mark.parametrize("penalty", [1e9, np.inf])
def test_a_loss_that_differs_only_inside_a_penalty_is_refused(penalty, path, upgrade_libraries):
    # No probe is inside the feasible region, so only the program shows the difference.
    prepare(path, loss=make_penalized_loss(0.0, penalty)).save(reals=1.5)
    with pytest.raises(ValueError, match="its loss differs"):
        prepare(path, loss=make_penalized_loss(0.01, penalty)).load()
    prepare(path, loss=make_penalized_loss(0.0, penalty)).save(reals=0.0)
    upgrade_libraries()
    prepare(path, loss=make_penalized_loss(0.0, penalty)).load()
    with pytest.raises(ValueError, match="its loss differs"):
        prepare(path, loss=make_penalized_loss(0.01, penalty)).load()


def test_format_1_checks_the_loss_at_its_best_points(tmp_path):
    prepared = prepare_case("tabu", tmp_path)
    fields = checkpoints._to_fields(jax.device_get(prepared.load()[1]))
    problem = prepared.checkpoint.search.problem
    assert checkpoint_format_1.matches_best_points(problem, fields)
    fields["progress/loss"] = 1.01 * fields["progress/loss"]
    assert not checkpoint_format_1.matches_best_points(problem, fields)


def test_a_change_of_rounding_resumes_after_an_upgrade(path, upgrade_libraries):
    """At the optimum the loss is all rounding error, so no relative tolerance would do."""
    network, signal = jh.Elman(1, 2, 1), np.sin(np.arange(20, dtype=np.float32))
    params = jax.tree.map(lambda gene: np.full(gene.shape, 0.4, np.float32), network.space())
    target = np.asarray(network.apply(params, signal))

    def prepare_network(factor, outputs=target):
        def loss(params):
            return jh.mse(network.apply(params, signal) * factor, outputs)

        return prepare(path, loss=loss, space=network.space())

    prepare_network(1.0).save(reals=0.4)
    upgrade_libraries()
    prepare_network(1 + 2.5e-7).load()
    with pytest.raises(ValueError, match="its loss differs"):
        prepare_network(1.001).load()
    with pytest.raises(ValueError, match="its data differs"):
        prepare_network(1.0, np.nextafter(target, 9)).load()


def make_mutation(scale):
    return lambda key, children, problem: children._replace(reals=scale * children.reals)


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda other: jh.annealing(1.0, (lambda s: 1 + s) if other else (lambda s: 1 - s)),
        lambda other: jh.annealing(1.0, lambda progress: SETTINGS["rate"] * (1 - progress)),
        lambda other: jh.genetic(4, mutation=make_mutation(0.5 + other)),
        lambda other: jh.gradient(optax.adam(0.1 + other)),
        lambda other: jh.gradient(optax.adam, learning_rate=0.1 + other),
    ],
    ids=["code", "global", "closure", "optax closure", "optax setting"],
)
def test_another_function_in_the_optimizer_is_refused(
    make_optimizer, is_upgraded, path, upgrade_libraries, monkeypatch
):
    prepare(path, optimizer=make_optimizer(False)).save()
    if is_upgraded:
        upgrade_libraries()
    prepare(path, optimizer=make_optimizer(False)).load()
    monkeypatch.setitem(SETTINGS, "rate", 0.2)
    with pytest.raises(ValueError, match=r"its optimizer.* differs"):
        prepare(path, optimizer=make_optimizer(True)).load()


def test_a_pickled_truncated_or_newer_file_is_refused(path):
    np.savez(path, version=1, steps=np.array([print], dtype=object))
    for content in (path.read_bytes(), path.read_bytes()[:50], b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            prepare(path).load()
    np.savez(path, version=checkpoints.VERSION + 1)
    with pytest.raises(ValueError, match="newer jaxheur"):
        prepare(path).load()


def test_a_damaged_zip_directory_is_refused_or_harmless(path):
    prepare(path).save()
    content, expected_names = path.read_bytes(), checkpoints._read_archive(path)[0].keys()
    first_entry, refusal_count = content.index(b"PK\x01\x02"), 0
    middle_entry = content.index(b"PK\x01\x02", first_entry + 400)
    for offset in (*range(middle_entry, middle_entry + 60), *range(-22, 0)):
        damaged = bytearray(content)
        damaged[offset] ^= 0xFF
        path.write_bytes(damaged)
        try:
            assert checkpoints._read_archive(path)[0].keys() == expected_names
        except ValueError as error:
            assert "is damaged" in str(error)
            refusal_count += 1
    assert refusal_count > 20
