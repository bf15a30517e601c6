"""The searches whose interrupted checkpoints are stored in `saved/`.

`python checkpoint_cases.py DIRECTORY [CASE...]` writes them with the jaxheur that is importable.
Beside each goes what that version returned on the interruption and at the end of the budget.
"""

import importlib
import json
import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxheur as jh

SPACE = {"x": jh.Real(-2, 2, 3), "kind": jh.Choice(3, 2)}
CENTRE = np.float32([0.5, -1.0, 0.25])
SIGNAL = np.float32([0, 1, 1, -1, 0.5, 0, -0.5, 1])


def compute_residuals(params):
    return jnp.append(params["x"] - CENTRE, params["kind"] - 1.0)


class Case(NamedTuple):
    make_optimizer: Any
    loss: Any = jh.LeastSquares(compute_residuals)
    space: Any = SPACE
    options: Any = ()


@jh.frozen
class Wrapper(jh.Optimizer):
    """A user's optimizer, whose state holds that of a built-in one."""

    inner: jh.Optimizer

    def steps(self, problem):
        return self.inner.steps(problem)

    def init(self, key, problem):
        state, report = self.inner.init(key, problem)
        return {"inner": state, "key": key}, report

    def step(self, key, state, problem):
        state, report = self.inner.step(key, state["inner"], problem)
        return {"inner": state, "key": key}, report


def compute_network_loss(params):
    return jh.rms(jh.Elman(1, 2, 1).apply(params, SIGNAL), SIGNAL)


def compute_noisy_loss(params, key):
    return jnp.sum(compute_residuals(params) ** 2) + 0.1 * jax.random.normal(key)


def compute_integer_loss(params):
    return 10**9 + jnp.sum(1e4 * compute_residuals(params) ** 2).astype(jnp.int32)


CASES = {
    "annealing": Case(jh.annealing, options={"target": -1.0, "patience": 999, "history": 7}),
    "paper_annealing": Case(lambda: jh.paper_annealing(frozen_after=99)),
    "parallel_tempering": Case(jh.parallel_tempering),
    "tabu": Case(jh.tabu),
    "differential_evolution": Case(jh.differential_evolution),
    "ant_colony": Case(jh.ant_colony),
    "genetic": Case(lambda: jh.genetic(8, jh.tournament_selection())),
    "paper_genetic": Case(jh.paper_genetic),
    "evosax": Case(jh.evosax),
    "gradient": Case(jh.gradient),
    "adam": Case(lambda: jh.gradient(optax.adam(0.1))),
    "levenberg_marquardt": Case(lambda: jh.levenberg_marquardt(1e3)),
    "chain": Case(lambda: jh.chain(jh.tabu(), jh.gradient(optax.sgd, learning_rate=0.1))),
    "memetic": Case(lambda: jh.memetic(4, 5)),
    "refine_once": Case(
        lambda: jh.refine(jh.genetic(4), jh.gradient(), evaluations=5, remember=True)
    ),
    "custom": Case(lambda: Wrapper(jh.annealing(1.0, lambda progress: 1 - progress))),
    "network": Case(jh.paper_annealing, compute_network_loss, jh.Elman(1, 2, 1).space()),
    "noisy": Case(jh.annealing, compute_noisy_loss, options={"noisy": True}),
    "integer": Case(jh.paper_genetic, compute_integer_loss),
}
EVALUATIONS = 400


def get_arguments(name):
    """The positional and keyword arguments of `trials`, without `n`."""
    case = CASES[name]
    arguments = jax.random.key(0), case.loss, case.space, case.make_optimizer()
    return arguments, {"evaluations": EVALUATIONS, **dict(case.options)}


def run_case(name, **options):
    arguments, case_options = get_arguments(name)
    return jh.trials(*arguments, n=2, **case_options, **options)


def write_case(name, directory):
    checkpoint_class = importlib.import_module("jaxheur.running.checkpoints").Checkpoint
    path, save = directory / f"{name}.npz", checkpoint_class.save

    def save_then_interrupt(self, done, *arguments):
        save(self, done, *arguments)
        if done > 0:
            checkpoint_class.save = save
            raise KeyboardInterrupt

    checkpoint_class.save = save_then_interrupt
    with warnings.catch_warnings(action="ignore"):
        interrupted = run_case(name, checkpoint=path, checkpoint_seconds=0)
    expected = {
        "loss": interrupted.loss.tolist(),
        "evaluations": interrupted.evaluations.tolist(),
        "final_loss": run_case(name).loss.tolist(),
    }
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for case_name in sys.argv[2:] or CASES:
        write_case(case_name, Path(sys.argv[1]))
