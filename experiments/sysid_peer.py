"""jax-sysid on one problem. `accuracy.py` runs this in the environment that holds jax-sysid.

    python experiments/sysid_peer.py PROBLEM.npz PREDICTION.npy

The model is linear, plus a layer of logistic neurons in both the state and the output map. Of
several starts, the one with the lowest training error predicts the test record.
"""

import sys

import jax
import numpy as np
from jax_sysid.models import Model

STARTS, NEURONS, PENALTY = 3, 6, 1e-4
ADAM_STEPS, LBFGS_STEPS = 1000, 2000


def apply_residual_layer(weights: list, x: jax.Array, u: jax.Array) -> jax.Array:
    linear, hidden, hidden_bias, outgoing, bias = weights
    signals = jax.numpy.concatenate([x, u])
    return linear @ signals + outgoing @ jax.nn.sigmoid(hidden @ signals + hidden_bias) + bias


def initialise_weights(seed: int, states: int, inputs: int, outputs: int) -> list[np.ndarray]:
    rng, width = np.random.default_rng(seed), states + inputs

    def initialise_layer(linear: np.ndarray) -> list[np.ndarray]:
        hidden, outgoing = rng.normal(size=(NEURONS, width)), (len(linear), NEURONS)
        small = 0.1 * hidden, np.zeros(NEURONS), 0.1 * rng.normal(size=outgoing)
        return [linear, *small, np.zeros(len(linear))]

    state_weights = np.hstack([0.5 * np.eye(states), 0.1 * rng.normal(size=(states, inputs))])
    return initialise_layer(state_weights) + initialise_layer(
        0.1 * rng.normal(size=(outputs, width))
    )


def train_model(seed: int, u: np.ndarray, y: np.ndarray) -> tuple[float, Model]:
    states = max(4, y.shape[1] + 2)
    model = Model(
        states,
        y.shape[1],
        u.shape[1],
        state_fcn=jax.jit(lambda x, u, params: apply_residual_layer(params[:5], x, u)),
        output_fcn=jax.jit(lambda x, u, params: apply_residual_layer(params[5:], x, u)),
    )
    model.init(params=initialise_weights(seed, states, u.shape[1], y.shape[1]))
    model.loss(rho_x0=PENALTY, rho_th=PENALTY)
    model.optimization(adam_epochs=ADAM_STEPS, lbfgs_epochs=LBFGS_STEPS, iprint=-1)
    model.fit(y, u)
    error = np.mean((model.predict(model.x0, u)[0] - y) ** 2)
    return float(np.nan_to_num(error, nan=np.inf)), model


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    data = np.load(sys.argv[1])
    u, test_u = ((data[name] - data["u"].mean(0)) / data["u"].std(0) for name in ("u", "test_u"))
    offset, scale = data["y"].mean(0), data["y"].std(0)
    y, warmup = ((data[name] - offset) / scale for name in ("y", "warmup"))
    model = min((train_model(seed, u, y) for seed in range(STARTS)), key=lambda pair: pair[0])[1]
    start = model.learn_x0(test_u[: len(warmup)], warmup, verbosity=False)
    np.save(sys.argv[2], offset + scale * np.asarray(model.predict(start, test_u)[0]))


if __name__ == "__main__":
    main()
