import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.models.columns import Column

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(120, 2)) * [2.0, 0.5] + [10.0, -1.0]
MODEL = jh.DynamicModel(
    inputs=(Column("valve", 10.0, 2.0, 5.0, 15.0), Column("fan", -1.0, 0.5, -3.0, 1.0)),
    outputs=(Column("level", 300.0, 4.0, 280.0, 320.0),),
    activations=("tanh", "abs"),
    hidden=RNG.normal(size=(2, 5)),
    state=np.hstack([[[0.9, 0.2], [-0.2, 0.8]], 0.1 * RNG.normal(size=(2, 5))]),
    output=RNG.normal(size=(1, 7)),
    delays=(3, 0),
    start_state=np.array([0.5, -0.5]),
    start_input=np.array([0.25, 0.0]),
    noise=(1e-4,),
)


def simulate_reference(x=MODEL.start_state, valves=(0.25, 0.25, 0.25)):
    scaled = (INPUTS - [10.0, -1.0]) / [2.0, 0.5]
    outputs = []
    for valve, fan in zip([*valves, *scaled[:-3, 0]], scaled[:, 1], strict=True):
        linear = np.array([*x, valve, fan, 1.0])
        preactivation = MODEL.hidden @ linear
        signals = np.array([*linear, np.tanh(preactivation[0]), abs(preactivation[1])])
        outputs.append(MODEL.output @ signals * 4 + 300)
        x = MODEL.state @ signals
    return np.array(outputs)


def test_predict_agrees_with_a_numpy_loop():
    prediction = MODEL.predict(INPUTS)
    assert prediction.dtype == np.float64
    np.testing.assert_allclose(prediction, simulate_reference(), rtol=1e-12)
    named = MODEL.predict({"fan": INPUTS[:, 1], "valve": INPUTS[:, 0]})
    np.testing.assert_array_equal(named, prediction)


def test_steps_give_the_same_run():
    state, outputs = MODEL.initial_state(), []
    for u in INPUTS:
        state, y = MODEL.step(state, u)
        outputs.append(y)
    np.testing.assert_allclose(outputs, simulate_reference(), rtol=1e-12)


def test_step_compiles_nothing(compilations):
    model = dataclasses.replace(MODEL, activations=("sine", "softplus"))
    with compilations() as programs:
        model.step(model.initial_state(), INPUTS[0])
    assert programs == []


def test_formula_gives_the_same_run():
    lines = MODEL.formula(17).replace("[k-3]", "").replace("[k+1]", "_next")
    variables, outputs = {"tanh": np.tanh, "x1_next": 0.5, "x2_next": -0.5}, []
    for valve, fan in zip([10.5] * 3 + [*INPUTS[:-3, 0]], INPUTS[:, 1], strict=True):
        variables |= {"x1": variables["x1_next"], "x2": variables["x2_next"]}
        exec(lines, variables := variables | {"valve": valve, "fan": fan})
        outputs.append([variables["level"]])
    assert "valve[k-3]" in MODEL.formula()
    np.testing.assert_allclose(outputs, simulate_reference(), rtol=1e-12)


def test_float32_and_float64_calls_can_alternate():
    model = dataclasses.replace(MODEL)
    predict, state = jax.jit(model.predict), model.initial_state()
    for _ in range(2):
        np.testing.assert_allclose(predict(INPUTS), simulate_reference(), rtol=1e-5)
        np.testing.assert_allclose(
            model.predict(INPUTS, state=state), simulate_reference(), rtol=1e-12
        )


def test_predict_works_under_jit_vmap_grad_and_scan():
    batch = jax.jit(jax.vmap(MODEL.predict))(np.stack([INPUTS, INPUTS]))
    np.testing.assert_allclose(batch[1], simulate_reference(), rtol=1e-5)
    scanned = jax.lax.scan(MODEL.step, MODEL.initial_state(), INPUTS)[1]
    np.testing.assert_allclose(scanned, simulate_reference(), rtol=1e-5)

    gradient = jax.grad(lambda u: MODEL.predict(u)[20, 0])(jnp.asarray(INPUTS))
    perturbation = np.zeros_like(INPUTS)
    perturbation[15, 0] = 1e-6
    difference = (MODEL.predict(INPUTS + perturbation) - MODEL.predict(INPUTS - perturbation))[
        20, 0
    ] / 2e-6
    assert gradient[15, 0] == pytest.approx(difference, rel=1e-3)


def test_warmup_estimates_state_and_delayed_inputs():
    measured = simulate_reference(x=np.array([-1.5, 1.0]), valves=(1.0, -1.0, 0.5))
    warmup = measured[:20].copy()
    warmup[7] = np.nan
    assert abs(MODEL.predict(INPUTS) - measured)[20:].max() > 0.05
    np.testing.assert_allclose(MODEL.predict(INPUTS, warmup)[20:], measured[20:], atol=1e-3)
    (score,) = MODEL.score(INPUTS, measured, warmup=20)
    assert score.samples == 100
    assert score.rmse < 1e-3


def test_missing_input_is_held():
    incomplete, held = INPUTS.copy(), INPUTS.copy()
    incomplete[30:33, 1], held[30:33, 1] = np.nan, INPUTS[29, 1]
    expected = MODEL.predict(held)
    expected[30:33] = np.nan
    np.testing.assert_array_equal(MODEL.predict(incomplete), expected)


def test_linear_model_round_trips(tmp_path):
    linear = dataclasses.replace(
        MODEL,
        activations=(),
        hidden=np.zeros((0, 5)),
        state=MODEL.state[:, :5],
        output=MODEL.output[:, :5],
    )
    linear.save(tmp_path / "linear.json")
    loaded = jh.load(tmp_path / "linear.json")
    assert loaded.structure == "2 states, linear"
    np.testing.assert_array_equal(loaded.predict(INPUTS), linear.predict(INPUTS))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"activations": ("tanh", "swish")}, "unknown activation"),
        ({"activations": ("tanh",)}, "hidden has shape"),
        ({"state": np.full((2, 7), np.nan)}, "not finite"),
        ({"delays": (3,)}, "one for each input"),
        ({"delays": (-1, 0)}, "a delay"),
        ({"delays": (10**9, 0)}, "a delay"),
        ({"start_input": np.zeros(3)}, "start_input"),
        ({"noise": (0.0,)}, "noise"),
        ({"sample_period": -1.0}, "sample_period"),
    ],
)
def test_inconsistent_fields_are_rejected(change, message):
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(MODEL, **change)


def test_warm_up_longer_than_the_inputs_is_rejected():
    with pytest.raises(ValueError, match="warm-up has 20 rows"):
        MODEL.predict(INPUTS[:10], np.zeros(20))
