"""Every trainer on every recurrent network, on the three systems of Kalınlı (2002).

python experiments/trainers.py --trials 16 --output results
"""

import argparse
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from printing import heading, row

import jaxheur as jh

ACTIVATIONS = ("linear", "tanh")
SYSTEMS = {"linear": "linear", "rational": "tanh", "pendulum": "tanh"}
NETWORKS = {
    "Elman": jh.Elman,
    "modified Elman": jh.ModifiedElman,
    "Jordan": jh.Jordan,
    "diagonal": jh.DiagonalRecurrent,
}
# By the factor that divides their budget, since a derivative costs many evaluations' time.
TRAINERS = {
    1: {
        "paper's annealing": jh.paper_annealing(),
        "annealing": jh.annealing(),
        "parallel tempering": jh.parallel_tempering(),
        "tabu": jh.tabu(),
        "genetic": jh.genetic(),
        "ant colony": jh.ant_colony(),
        "differential evolution": jh.differential_evolution(),
        "CMA-ES": jh.evosax("CMA_ES"),
    },
    10: {"memetic": jh.memetic(), "gradient": jh.gradient()},
    54: {"Levenberg-Marquardt": jh.levenberg_marquardt()},
}
LONGEST = 200


def residuals(net: jh.Elman, params: dict, u: jax.Array, y: jax.Array, gain: float) -> jax.Array:
    return gain * (net.apply(params, u) - y)


def rms(*arguments: object) -> jax.Array:
    return jnp.sqrt(jnp.mean(residuals(*arguments) ** 2))


def problems_of(network: str, loss: object) -> dict:
    """The three systems, posed alike so that they share one compiled program.

    The activation is a constant gene. Short records begin with rest, in which a network with no
    biases makes no error, and a gain takes those samples out of the mean again.
    """
    net = NETWORKS[network](1, 6, 1, ACTIVATIONS, bias=False)
    loss, problems = functools.partial(loss, net), {}
    for system, activation in SYSTEMS.items():
        u, y = getattr(jh.benchmarks, system)(jax.random.key(0))
        padded = [np.pad(column, [(LONGEST - len(y), 0), (0, 0)]) for column in (u, y)]
        space = net.space() | {"genes": np.full(6, ACTIVATIONS.index(activation), np.int32)}
        problems[f"{system}, {network}"] = (
            loss,
            space,
            {"args": (*padded, (LONGEST / len(y)) ** 0.5)},
        )
    return problems


def compare_all(options: argparse.Namespace) -> jh.Comparison:
    results, seconds = {}, {}
    for network in options.networks:
        for factor, trainers in TRAINERS.items():
            squared = any(trainer.needs_residuals for trainer in trainers.values())
            problems = problems_of(network, residuals if squared else rms)
            budget = options.evaluations // factor
            part = jh.compare(
                jax.random.key(1), problems, trainers, evaluations=budget, n=options.trials
            )
            for problem, found in part.results.items():
                if squared:
                    found = {name: as_rms(result) for name, result in found.items()}
                results.setdefault(problem, {}).update(found)
                seconds.setdefault(problem, {}).update(part.seconds[problem])
    return jh.Comparison(results, seconds, options.evaluations)


def as_rms(result: jh.Result) -> jh.Result:
    return jh.Result(**vars(result) | {"loss": result.loss**0.5, "history": result.history**0.5})


def print_tables(comparison: jh.Comparison, networks: list[str]) -> None:
    """For each system, the median RMS in thousandths. The lowest on each network is bold."""
    ranks, p_value = comparison.friedman()
    for system in SYSTEMS:
        heading(system, *networks)
        columns = [comparison.losses(f"{system}, {network}") for network in networks]
        medians = np.array(
            [[1e3 * np.median(column[name]) for column in columns] for name in ranks]
        )
        for name, values in zip(ranks, medians, strict=True):
            pairs = zip(values, medians.min(axis=0), strict=True)
            row(name, *(f"**{x:.3g}**" if x == low else f"{x:.3g}" for x, low in pairs))
    heading("Trainer", "Mean rank")
    for name in sorted(ranks, key=ranks.get):
        row(name, f"{ranks[name]:.1f}")
    print(f"\nFriedman's test: p = {p_value:.2g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--evaluations", type=int, default=54_000)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--output", type=Path, help="a folder for raw results, tables and plots")
    options = parser.parse_args()
    comparison = compare_all(options)
    print_tables(comparison, options.networks)
    if options.output:
        options.output.mkdir(parents=True, exist_ok=True)
        comparison.frame().to_csv(options.output / "trainers.csv", index=False)
        (options.output / "trainers.md").write_text(comparison.markdown(), encoding="utf-8")
        (options.output / "trainers.tex").write_text(comparison.latex(), encoding="utf-8")
        comparison.plot().savefig(options.output / "trainers.png")


if __name__ == "__main__":
    main()
