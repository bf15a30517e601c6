"""A problem cut in two, for one optimizer of its discrete genes and another of its real ones."""

import dataclasses
from typing import Any

from jax import Array

from jaxheur.search.problem import Problem
from jaxheur.search.traced import Traced
from jaxheur.space import Layout, Point, Ranges
from jaxheur.values import frozen


@frozen
class _WithChoices:
    """One of a problem's functions, on points that have real genes only."""

    function: Traced
    layout: Layout
    choices: Array

    @property
    def results(self) -> Any:
        return self.function.results

    def __call__(self, key: Array, point: Point, _: Layout, args: tuple[Any, ...]) -> Any:
        return self.function(key, Point(point.reals, self.choices), self.layout, args)


def reals_of(problem: Problem, choices: Array) -> Problem:
    """The search for the real genes, with the discrete ones held at `choices`."""
    layout, start = problem.layout, problem.start
    choices = layout.repair_permutations(choices)
    functions = {name: _WithChoices(f, layout, choices) for name, f in problem.functions.items()}
    return dataclasses.replace(
        problem,
        layout=dataclasses.replace(layout, options=layout.options[:0]),
        functions=functions,
        start=start and Point(start.reals, start.choices[:0]),
    )


def choices_of(problem: Problem) -> Problem:
    """The discrete genes alone. They have no loss of their own: someone else must score them."""
    layout, start = problem.layout, problem.start
    ranges = Ranges(*(values[:0] for values in layout.ranges))
    return dataclasses.replace(
        problem,
        layout=dataclasses.replace(layout, low=layout.low[:0], high=layout.high[:0], ranges=ranges),
        functions={},
        start=start and Point(start.reals[:0], start.choices),
    )
