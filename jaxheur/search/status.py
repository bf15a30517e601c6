"""What the search loop tells an optimizer before each step."""

from typing import NamedTuple

from jax import Array

from jaxheur.space import Point


class SearchStatus(NamedTuple):
    """The limits other than the budget, and the current result, for schedules and stages."""

    time_fraction: Array  # of the time limit that has elapsed; 0 while the budget ends first
    omitted_steps: Array | int  # idle ones, just before this step
    patience: Array
    stall_count: Array  # evaluations since the last improvement
    best_point: Point
    best_loss: Array
    noise: Array  # the standard deviation of one evaluation of a noisy loss, or 0
