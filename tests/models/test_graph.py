import jax
import numpy as np

import jaxheur as jh
from jaxheur.models.delay_line import delay_inputs, route_flat_state
from jaxheur.models.graph import CONSTANT, INPUT, OUTPUT, Node
from jaxheur.models.simulation import evaluate_nodes, use_float64


def test_numpy_and_jax_agree_on_each_activation():
    names = tuple(jh.ACTIVATIONS)
    matrix = np.tile([1.0, 0.0], (len(names), 1))
    nodes = (Node(OUTPUT, ((INPUT, 1), (CONSTANT, 1)), matrix, names),)
    inputs = np.r_[np.arange(-6, 6, 0.125), -1000, 1000, np.nan][None]
    with use_float64():
        expected = evaluate_nodes(nodes, inputs[:0], jax.numpy.asarray(inputs))[1]
    actual = evaluate_nodes(nodes, inputs[:0], inputs)[1]
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-15)


def test_delay_inputs_shifts_each_column():
    history = np.arange(15).reshape(5, 3)
    delayed, past = delay_inputs((2, 0, 1), history[:2], history[2:])
    assert delayed.tolist() == [[0, 7, 5], [3, 10, 8], [6, 13, 11]]
    assert past.tolist() == [[9, 10, 11], [12, 13, 14]]


def test_flat_state_holds_each_line_newest_first():
    values = np.array(["a(k)", "b(k)", "c(k)", "a(k-1)", "a(k-2)", "c(k-1)"])
    delayed, next_state = route_flat_state((2, 0, 1))
    assert values[delayed].tolist() == ["a(k-2)", "b(k)", "c(k-1)"]
    assert values[next_state].tolist() == ["a(k)", "a(k-1)", "c(k)"]
