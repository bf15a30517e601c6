"""Engineering designs and the g-suite of CEC 2006, beside pymoo's differential evolution.

python experiments/constrained.py [--evaluations 50000] [--trials 32] [--seed 1] [--peer-trials 5]

Each definition is first checked against pymoo's, where pymoo has one. The error is relative to the
best known loss, and both it and the constraints are computed again in float64.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from printing import heading, row
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.core.problem import Problem
from pymoo.optimize import minimize
from pymoo.problems import get_problem

import jaxheur as jh

EQUALITY_TOLERANCE = 1e-4  # as in CEC 2006


class Case(NamedTuple):
    """`evaluate(x)` returns the loss, the inequalities and the equalities."""

    evaluate: Callable[[Any], tuple[Any, list[Any], list[Any]]]
    low: list[float]
    high: list[float]
    best_loss: float

    def compute_loss(self, x: Any) -> Any:
        return self.evaluate(x)[0]

    def compute_constraints(self, x: Any) -> Any:
        _, inequalities, equalities = self.evaluate(x)
        return jnp.stack([*inequalities, *(abs(h) - EQUALITY_TOLERANCE for h in equalities)])


def evaluate_welded_beam(x: Any) -> Any:
    """Ragsdell and Phillips's version, which is pymoo's with the deflection as a constraint."""
    weld, length, height, width = x
    radius = jnp.sqrt((length**2 + (weld + height) ** 2) / 4)
    inertia = 2**0.5 * weld * length * (length**2 / 12 + (weld + height) ** 2 / 4)
    direct, torsional = 6000 / (2**0.5 * weld * length), 6000 * (14 + length / 2) * radius / inertia
    shear = jnp.sqrt(direct**2 + torsional**2 + direct * torsional * length / radius)
    buckling_load = 64746.022 * (1 - 0.0282346 * height) * height * width**3
    inequalities = [
        shear - 13600,
        504000 / (width * height**2) - 30000,
        weld - width,
        6000 - buckling_load,
        2.1952 / (width * height**3) - 0.25,
    ]
    return 1.10471 * weld**2 * length + 0.04811 * height * width * (14 + length), inequalities, []


def evaluate_pressure_vessel(x: Any) -> Any:
    shell, head, radius, length = x[0] / 16, x[1] / 16, x[2], x[3]
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    cost += shell**2 * (3.1661 * length + 19.84 * radius)
    volume = jnp.pi * radius**2 * (length + 4 * radius / 3)
    thicknesses = [0.0193 * radius - shell, 0.00954 * radius - head]
    return cost, [*thicknesses, 1296000 - volume, length - 240], []


def evaluate_spring(x: Any) -> Any:
    wire, coil, turns = x
    stress = (4 * coil**2 - wire * coil) / (12566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2)
    inequalities = [
        1 - coil**3 * turns / (71785 * wire**4),
        stress - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (wire + coil) / 1.5 - 1,
    ]
    return (turns + 2) * coil * wire**2, inequalities, []


def evaluate_g1(x: Any) -> Any:
    pairs = [2 * (x[i] + x[j]) + x[9 + i] + x[9 + j] - 10 for i, j in ((0, 1), (0, 2), (1, 2))]
    singles = [x[9 + i] - 8 * x[i] for i in range(3)]
    triples = [x[9 + i] - 2 * x[3 + 2 * i] - x[4 + 2 * i] for i in range(3)]
    return 5 * jnp.sum(x[:4] - x[:4] ** 2) - jnp.sum(x[4:]), pairs + singles + triples, []


def evaluate_g4(x: Any) -> Any:
    a, b, c, d, e = x
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    loss = 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141
    return loss, [-u, u - 92, 90 - v, v - 110, 20 - w, w - 25], []


def evaluate_g6(x: Any) -> Any:
    a, b = x
    circles = [100 - (a - 5) ** 2 - (b - 5) ** 2, (a - 6) ** 2 + (b - 5) ** 2 - 82.81]
    return (a - 10) ** 3 + (b - 20) ** 3, circles, []


def evaluate_g7(x: Any) -> Any:
    a, b, c, d, e, f, g, h, i, j = x
    weights, centres = np.array([1, 4, 1, 2, 5, 7, 2, 1]), np.array([10, 5, 3, 1, 0, 11, 10, 7])
    loss = a**2 + b**2 + a * b - 14 * a - 16 * b + 45 + jnp.sum(weights * (x[2:] - centres) ** 2)
    inequalities = [
        4 * a + 5 * b - 3 * g + 9 * h - 105,
        10 * a - 8 * b - 17 * g + 2 * h,
        2 * b - 8 * a + 5 * i - 2 * j - 12,
        3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c**2 - 7 * d - 120,
        5 * a**2 + 8 * b + (c - 6) ** 2 - 2 * d - 40,
        a**2 + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f,
        (a - 8) ** 2 / 2 + 2 * (b - 4) ** 2 + 3 * e**2 - f - 30,
        6 * b - 3 * a + 12 * (i - 8) ** 2 - 7 * j,
    ]
    return loss, inequalities, []


def evaluate_g9(x: Any) -> Any:
    a, b, c, d, e, f, g = x
    loss = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6
    inequalities = [
        2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
        7 * a + 3 * b + 10 * c**2 + d - e - 282,
        23 * a + b**2 + 6 * f**2 - 8 * g - 196,
        4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
    ]
    return loss + 7 * f**2 + g**4 - 4 * f * g - 10 * f - 8 * g, inequalities, []


def evaluate_g10(x: Any) -> Any:
    a, b, c, d, e, f, g, h = x
    inequalities = [
        (d + f) / 400 - 1,
        (e + g - d) / 400 - 1,
        (h - e) / 100 - 1,
        a * (100 - f) + 833.33252 * d - 83333.333,
        b * (d - g) + 1250 * (e - d),
        c * (e - h) - 2500 * e + 1250000,
    ]
    return a + b + c, inequalities, []


def evaluate_g3(x: Any) -> Any:
    return -1e5 * jnp.prod(x), [], [jnp.sum(x**2) - 1]


def evaluate_g11(x: Any) -> Any:
    return x[0] ** 2 + (x[1] - 1) ** 2, [], [x[1] - x[0] ** 2]


CASES = {
    "welded_beam": Case(evaluate_welded_beam, [0.125, 0.1, 0.1, 0.125], [5, 10, 10, 5], 2.380957),
    "pressure_vessel": Case(evaluate_pressure_vessel, [1, 1, 10, 10], [99, 99, 200, 200], 5885.333),
    "spring": Case(evaluate_spring, [0.05, 0.25, 2], [2, 1.3, 15], 0.01266523),
    "g1": Case(evaluate_g1, [0] * 13, [1] * 9 + [100] * 3 + [1], -15),
    "g4": Case(evaluate_g4, [78, 33, 27, 27, 27], [102, 45, 45, 45, 45], -30665.539),
    "g6": Case(evaluate_g6, [13, 0], [100, 100], -6961.8139),
    "g7": Case(evaluate_g7, [-10] * 10, [10] * 10, 24.306209),
    "g9": Case(evaluate_g9, [-10] * 7, [10] * 7, 680.63006),
    "g10": Case(evaluate_g10, [100, 1e3, 1e3] + [10] * 5, [1e4] * 3 + [1e3] * 5, 7049.248),
    "g3": Case(evaluate_g3, [0] * 10, [1] * 10, -1.0005),
    "g11": Case(evaluate_g11, [-1, -1], [1, 1], 0.7499),
}


def check_definition(name: str, case: Case) -> None:
    """Equal bounds and losses, and constraints that are equal up to a positive factor each."""
    if name == "spring":
        return
    reference: Any = get_problem(name)
    np.testing.assert_allclose([case.low, case.high], [reference.xl, reference.xu])
    points = np.random.default_rng(0).uniform(case.low, case.high, (200, len(case.low)))
    expected = reference.evaluate(points, return_values_of=["F", "G", "H"])
    with jax.enable_x64():
        losses, inequalities, equalities = jax.device_get(jax.vmap(case.evaluate)(points))
    np.testing.assert_allclose(losses, expected[0][:, 0], rtol=1e-9)
    actuals = (inequalities + equalities)[: reference.n_constr]
    for actual, column in zip(actuals, np.hstack(expected[1:]).T, strict=True):
        assert actual[0] / column[0] > 0
        np.testing.assert_allclose(actual / column, actual[0] / column[0], rtol=1e-6)


def run_pymoo(case: Case, evaluations: int, seed: int) -> np.ndarray:
    """The best point of pymoo's differential evolution, with its default settings."""
    evaluate = jax.jit(jax.vmap(lambda x: (case.compute_loss(x), case.compute_constraints(x))))

    class Peer(Problem):
        def _evaluate(self, x: Any, out: Any, *_: Any, **__: Any) -> None:
            out["F"], out["G"] = jax.device_get(evaluate(x))

    with jax.enable_x64():
        low, high = np.array([case.low, case.high], float)
        count = len(case.compute_constraints(high))
        peer = Peer(n_var=len(low), n_ieq_constr=count, xl=low, xu=high)
        limit = "n_evals", evaluations
        return minimize(peer, DE(), limit, seed=seed, return_least_infeasible=True).X


def summarize_points(case: Case, points: Any, is_feasible: Any = None) -> list[str]:
    """The feasible runs, the median and worst errors, and the worst violation in float64."""
    with jax.enable_x64():
        points = np.asarray(points, float)
        losses = np.asarray(jax.vmap(case.compute_loss)(points))
        violations = np.asarray(jax.vmap(case.compute_constraints)(points)).max(axis=1, initial=0)
    is_feasible = violations == 0 if is_feasible is None else np.asarray(is_feasible)
    errors = np.where(is_feasible, (losses - case.best_loss) / abs(case.best_loss), np.inf)
    figures = np.median(errors), errors.max(), violations.max()
    return [f"{is_feasible.sum()}/{len(points)}", *(f"{figure:.1e}" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=50_000)
    parser.add_argument("--trials", type=int, default=32)
    parser.add_argument("--peer-trials", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--problems", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--optimizers", nargs="+", default=["default"], help="such as annealing")
    options = parser.parse_args()
    heading("Problem", "Optimizer", "Feasible", "Median error", "Worst error", "Worst violation")
    for name in options.problems:
        check_definition(name, case := CASES[name])
        for optimizer in options.optimizers:
            result = jh.trials(
                jax.random.key(options.seed),
                case.compute_loss,
                jh.Real(np.array(case.low), np.array(case.high)),
                None if optimizer == "default" else getattr(jh, optimizer)(),
                constraints=case.compute_constraints,
                evaluations=options.evaluations,
                n=options.trials,
            )
            row(name, optimizer, *summarize_points(case, result.params, result.violation == 0))
        if options.peer_trials:
            points = [run_pymoo(case, options.evaluations, i) for i in range(options.peer_trials)]
            row(name, "pymoo's DE", *summarize_points(case, points))


if __name__ == "__main__":
    main()
