"""Losses as researchers write them, in plain JAX, for the fusion benchmark and the device check.

Each takes a flat vector of genes in [-1, 1].
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree


class Loss(NamedTuple):
    function: Callable[[Array], Array]
    gene_count: int
    has_scan: bool = True


def generate_signals(*shape: int) -> Array:
    """Smooth noise along the first axis."""
    noise = np.random.default_rng(shape).normal(size=shape)
    return jnp.asarray(sum(np.roll(noise, lag, 0) for lag in range(4)) / 4, jnp.float32)


def flatten_loss(function: Callable[[Any], Array], example: Any, has_scan: bool = True) -> Loss:
    flat, unravel = ravel_pytree(example)
    return Loss(lambda genes: function(unravel(genes)), len(flat), has_scan)


def create_elman(hidden: int = 6, sample_count: int = 100) -> Loss:
    u, y = generate_signals(sample_count, 2).T

    def loss(weights: Array) -> Array:
        context = weights[:hidden] * weights[-1]

        def step(x: Array, u: Array) -> tuple[Array, Array]:
            x = jnp.tanh(context @ x + weights[hidden] * u)
            return x, weights[hidden + 1] @ x

        return jnp.sqrt(jnp.mean((lax.scan(step, jnp.zeros(hidden), u)[1] - y) ** 2))

    return flatten_loss(loss, jnp.zeros((hidden + 3, hidden)))


def create_gru(hidden: int = 4) -> Loss:
    u, y = generate_signals(120, 2), generate_signals(120)

    def loss(p: dict[str, Array]) -> Array:
        def step(h: Array, x: Array) -> tuple[Array, Array]:
            z, r = jnp.split(jax.nn.sigmoid(p["gates"] @ jnp.concatenate([h, x]) + p["bias"]), 2)
            h = (1 - z) * h + z * jnp.tanh(p["candidate"] @ jnp.concatenate([r * h, x]))
            return h, h

        return jnp.mean((lax.scan(step, jnp.zeros(hidden), u)[1] @ p["output"] - y) ** 2)

    shapes = {
        "gates": (2 * hidden, hidden + 2),
        "bias": (2 * hidden,),
        "candidate": (hidden, hidden + 2),
        "output": (hidden,),
    }
    return flatten_loss(loss, {name: jnp.zeros(shape) for name, shape in shapes.items()})


def create_pendulum() -> Loss:
    """Fourth-order Runge-Kutta, with four substeps a sample."""
    torque, angle = generate_signals(80, 2).T

    def loss(p: Array) -> Array:
        def derivative(x: Array, u: Array) -> Array:
            return jnp.array([x[1], -(3 + p[0]) * jnp.sin(x[0]) - (1 + p[1]) * x[1] + p[2] * u])

        def step(x: Array, u: Array) -> tuple[Array, Array]:
            def substep(_: Array, x: Array, h: float = 0.025) -> Array:
                k1 = derivative(x, u)
                k2 = derivative(x + h / 2 * k1, u)
                k3 = derivative(x + h / 2 * k2, u)
                return x + h / 6 * (k1 + 2 * k2 + 2 * k3 + derivative(x + h * k3, u))

            x = lax.fori_loop(0, 4, substep, x)
            return x, x[0]

        return jnp.mean((lax.scan(step, p[3:], torque)[1] - angle) ** 2)

    return Loss(loss, 5)


def create_cart_pole() -> Loss:
    def loss(p: dict[str, Array]) -> Array:
        def step(state: Array, _: None) -> tuple[Array, Array]:
            position, speed, angle, rate = state
            force = 10 * jnp.tanh(p["output"] @ jnp.tanh(p["hidden"] @ state))
            push = (force + 0.05 * rate**2 * jnp.sin(angle)) / 1.1
            spin = (9.8 * jnp.sin(angle) - jnp.cos(angle) * push) / (
                0.5 * (4 / 3 - 0.1 * jnp.cos(angle) ** 2 / 1.1)
            )
            acceleration = push - 0.05 * spin * jnp.cos(angle) / 1.1
            state = state + 0.02 * jnp.stack([speed, acceleration, rate, spin])
            return state, 1 - jnp.cos(angle) + 0.01 * position**2

        return lax.scan(step, jnp.array([0.0, 0.0, 0.2, 0.0]), length=100)[1].mean()

    return flatten_loss(loss, {"hidden": jnp.zeros((4, 4)), "output": jnp.zeros(4)})


def create_garch() -> Loss:
    returns = generate_signals(500)

    def loss(p: Array) -> Array:
        omega, alpha, beta = jax.nn.sigmoid(2 * p)

        def step(variance: Array, r: Array) -> tuple[Array, Array]:
            return omega + alpha * r**2 + beta * variance, variance

        variances = lax.scan(step, jnp.var(returns), returns)[1]
        return 0.5 * jnp.mean(jnp.log(variances) + returns**2 / variances)

    return Loss(loss, 3)


def create_kalman() -> Loss:
    measurements = generate_signals(150)

    def loss(p: Array) -> Array:
        transition, noise = 0.7 * p[:4].reshape(2, 2), jnp.diag(jnp.exp(p[4:6]))
        readout = jnp.array([1.0, 0.5])

        def step(carry: tuple[Array, Array], y: Array) -> tuple[Any, Array]:
            x, covariance = transition @ carry[0], transition @ carry[1] @ transition.T + noise
            error, variance = y - readout @ x, readout @ covariance @ readout + jnp.exp(p[6])
            gain = covariance @ readout / variance
            covariance = (jnp.eye(2) - jnp.outer(gain, readout)) @ covariance
            return (x + gain * error, covariance), jnp.log(variance) + error**2 / variance

        return lax.scan(step, (jnp.zeros(2), jnp.eye(2)), measurements)[1].mean()

    return Loss(loss, 7)


def create_curve_fit() -> Loss:
    t, y = jnp.linspace(0, 4, 200), generate_signals(200)
    return Loss(
        lambda p: jnp.mean((p[0] * jnp.exp(-p[1] * t) * jnp.cos(5 * p[2] * t) + p[3] - y) ** 2),
        4,
        has_scan=False,
    )


def create_wide_layers() -> Loss:
    x, y = generate_signals(64, 28), generate_signals(64)
    example = jnp.zeros((28, 64)), jnp.zeros(64), jnp.zeros(64)
    return flatten_loss(
        lambda p: jnp.mean((jnp.tanh(x @ p[0] + p[1]) @ p[2] - y) ** 2), example, has_scan=False
    )


def create_equinox_lstm() -> Loss:
    u, y = generate_signals(90, 1), generate_signals(90, 1)[::-1]
    key = jax.random.key(0)

    def loss(modules: tuple[eqx.nn.LSTMCell, eqx.nn.Linear]) -> Array:
        def step(state: tuple[Array, Array], x: Array) -> tuple[Any, Array]:
            state = modules[0](x, state)
            return state, state[0]

        hidden = lax.scan(step, (jnp.zeros(3), jnp.zeros(3)), u)[1]
        return jnp.mean(abs(jax.vmap(modules[1])(hidden) - y)[10:])

    return flatten_loss(loss, (eqx.nn.LSTMCell(1, 3, key=key), eqx.nn.Linear(3, 1, key=key)))


def create_equinox_gru() -> Loss:
    u, y = generate_signals(70, 3), generate_signals(70)

    def loss(cell: eqx.nn.GRUCell) -> Array:
        def step(h: Array, x: Array) -> tuple[Array, Array]:
            h = cell(x, h)
            return h, h[0]

        return jnp.mean((lax.scan(step, jnp.zeros(8), u)[1] - y) ** 2)

    return flatten_loss(loss, eqx.nn.GRUCell(3, 8, key=jax.random.key(0)))


def create_predator_prey() -> Loss:
    """The midpoint rule with five substeps, from three initial states at once."""
    counts = jnp.exp(generate_signals(40, 3, 2) / 2)

    def loss(p: Array) -> Array:
        rates = jnp.exp(p / 2)

        def derivative(x: Array) -> Array:
            return x * (rates[:2] * jnp.array([1, -1]) + rates[2:] * jnp.array([-x[1], x[0]]))

        def substep(x: Array, _: None) -> tuple[Array, None]:
            return x + 0.02 * derivative(x + 0.01 * derivative(x)), None

        def simulate(x: Array) -> Array:
            return lax.scan(lambda x, _: (lax.scan(substep, x, length=5)[0], x), x, length=40)[1]

        return jnp.mean(jnp.log(jax.vmap(simulate, out_axes=1)(counts[0]) / counts) ** 2)

    return Loss(loss, 4)


def create_pid_loop() -> Loss:
    """A saturating PID controller with anti-windup, on a lag with a dead time of four samples."""
    set_points, noise = jnp.repeat(jnp.array([1.0, -0.5, 0.5]), 100), generate_signals(300) / 50

    def loss(p: Array) -> Array:
        gains = jnp.exp(2 * p) * jnp.array([1, 0.05, 1])

        def step(state: tuple[Array, ...], sample: Any) -> tuple[Any, tuple[Array, Array]]:
            (y, integral, last_error, delayed), (set_point, noise) = state, sample
            error = set_point - y - noise
            demand = gains @ jnp.stack([error, integral, error - last_error])
            u = jnp.clip(demand, -2, 2)
            integral = jnp.where(u == demand, integral + error, integral)
            y = 0.95 * y + 0.05 * delayed[-1]
            return (y, integral, error, jnp.roll(delayed, 1).at[0].set(u)), (error, u)

        errors, u = lax.scan(step, (0.0, 0.0, 0.0, jnp.zeros(4)), (set_points, noise))[1]
        return jnp.mean(abs(errors)) + 0.1 * jnp.mean(jnp.diff(u) ** 2)

    return Loss(loss, 3)


def create_regime_switching() -> Loss:
    """The forward algorithm of a hidden Markov model of volatility, with three regimes."""
    returns = generate_signals(250)

    def loss(p: Array) -> Array:
        transition = jax.nn.softmax(2 * p[:9].reshape(3, 3), axis=1)

        def step(belief: Array, r: Array) -> tuple[Array, Array]:
            joint = belief @ transition * jax.scipy.stats.norm.pdf(r, scale=jnp.exp(p[9:]))
            return joint / joint.sum(), jnp.log(joint.sum())

        return -lax.scan(step, jnp.ones(3) / 3, returns)[1].mean()

    return Loss(loss, 12)


def create_rosenbrock() -> Loss:
    return Loss(
        lambda x: jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2), 10, has_scan=False
    )


def create_many_genes() -> Loss:
    centre = generate_signals(2000) / 2
    return Loss(lambda x: jnp.mean((x - centre) ** 2), 2000, has_scan=False)


# The first eight guided the rules. The others were written after them.
LOSSES: dict[str, Callable[[], Loss]] = {
    "Elman by hand": create_elman,
    "GRU by hand": create_gru,
    "pendulum, Runge-Kutta": create_pendulum,
    "cart-pole policy": create_cart_pole,
    "GARCH likelihood": create_garch,
    "Kalman likelihood": create_kalman,
    "curve fit": create_curve_fit,
    "wide layers": create_wide_layers,
    "LSTM in Equinox": create_equinox_lstm,
    "GRU of 8 in Equinox": create_equinox_gru,
    "predator and prey": create_predator_prey,
    "PID loop": create_pid_loop,
    "regime switching": create_regime_switching,
    "Rosenbrock": create_rosenbrock,
    "2,000 genes": create_many_genes,
}
