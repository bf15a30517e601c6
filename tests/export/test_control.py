import numpy as np
import pytest

import jaxheur as jh

control = pytest.importorskip("control")


def test_system_runs_as_predict_does(dynamic, record, measure_error):
    model = dynamic(["tanh", "cube"], sample_period=0.5)
    u = record(model, 60)
    system = jh.to_control(model)
    response = control.input_output_response(system, 0.5 * np.arange(60), u.T)
    assert system.dt == 0.5 and system.input_labels == ["in0", "in1", "in2"]
    assert measure_error(model, u, np.asarray(response.outputs).T) < 1e-9


def test_linearisation_gives_the_response_to_small_changes(dynamic, record):
    model = dynamic(["tanh", "cube"])
    point, *others = record(model, 41)
    small = 1e-4 * (others - point)
    settled = np.tile(point, (500, 1))
    y = model.predict(np.vstack([settled, point + small]))
    expected = y[500:] - y[499]
    linear = jh.linearize(model, dict(zip(model.input_names, point, strict=True)))
    response = np.asarray(control.forced_response(linear, inputs=small.T).outputs).T
    assert np.all(np.abs(response - expected) < 1e-3 * expected.std(axis=0))


def test_linearize_compiles_once_for_all_operating_points(dynamic, record, compilations):
    model = dynamic(["tanh", "cube"])
    first, second = record(model, 2)
    jh.linearize(model, first)
    with compilations() as programs:
        jh.linearize(model, second)
    assert programs == []


def test_unstable_steady_state_is_found(dynamic):
    # x' = x / 2 + u + x^2 has no stable steady state at u = -3; the unstable ones are -1.5 and 2.
    weights = {"hidden": [[1, 0, 0]], "state": [[0.5, 1, 0, 1]], "start_state": [1.9]}
    model = dynamic(["square"], delays=(0,), states=1, **weights)
    assert jh.linearize(model, -3).poles() == pytest.approx([4.5])


def test_integrator_needs_its_state(dynamic):
    model = dynamic(delays=(0,), states=1, state=[[1, 0.1, 0]])
    with pytest.raises(ValueError, match="no steady state"):
        jh.linearize(model, 1.0)
    with pytest.raises(ValueError, match="the system needs 1"):
        jh.linearize(model, 1.0, state=[0, 0])
    assert jh.linearize(model, 1.0, state=[0]).poles() == pytest.approx([1])


def test_static_model_is_a_system_without_state(static):
    model = static(["tanh"], inputs=[("motor.i", 0.0, 1.0), ("motor_i", 5.0, 2.0)])
    system, point = jh.to_control(model), [0.5, 4.0]
    assert system.input_labels == ["motor_i_1", "motor_i_2"]
    np.testing.assert_allclose(system(point), model.predict(point))
    np.testing.assert_allclose(jh.linearize(model, point).D, model.jacobian(point))


def test_linearize_accepts_the_state_from_step(dynamic, record):
    model = dynamic(["tanh", "cube"])
    inputs, state = record(model, 9), model.initial_state()
    for row in inputs[:-1]:
        state, _ = model.step(state, row)
    response = control.input_output_response(jh.to_control(model), np.arange(9), inputs.T)
    expected = jh.linearize(model, inputs[-1], state=np.asarray(response.states)[:, -1])
    actual = jh.linearize(model, inputs[-1], state=state)
    np.testing.assert_allclose(actual.A, expected.A, atol=1e-12)
    with pytest.raises(ValueError, match="state has shapes"):
        jh.linearize(dynamic(states=2), inputs[-1], state=state)
