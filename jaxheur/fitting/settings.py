"""The tuned numbers of `fit`.

Documented limits, sizes that fix compiled shapes and the distributions that mutations draw from are
beside their code. Errors are scaled by the outputs' standard deviations. A unit of work is about a
second of one core, and is counted from shapes, never from a clock.
"""

from dataclasses import dataclass

from jaxheur.structure.arguments import NamedWeights


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    # The rows
    validation_period: int = 7  # One row or fold in so many is for validation.
    search_row_range: tuple[int, int] = (2048, 8192)  # that a search takes from a larger table
    final_rows: int = 2**18  # More would hardly change a small network's weights.
    final_cells: int = 2**24  # rows times hidden weights, which bounds the memory
    scored_rows: int = 70_000
    baseline_rows: int = 20_000  # plenty for the few numbers of a linear model or a lookup table
    rare_row_period: int = 4  # One row in so many of the smallest sample favours sparse regions.
    density_bins: int = 64  # along each input's range, to find those regions
    min_distinct_rows: int = 50  # Repeated rows are kept in a table with fewer.

    # Folds, for rows that are not independent
    fold_count: int = 21
    min_fold_groups: int = 14  # With fewer, a seventh of them is too little to validate on.
    min_autocorrelation: float = 0.5  # of an input that is taken to change slowly
    block_boundary_slack: float = 0.4  # how far a boundary may move, as a fraction of a block
    replicate_sample_rows: int = 2048  # A small network cannot memorise more operating points.
    min_replicate_separation: float = 6.0  # Unclustered rows give about 2 or less.
    min_operating_points: int = 4

    # The budget
    base_work: float = 22.0
    small_step_work: float = 2.5e-4  # of a step on a small table
    work_exponent: float = 0.3  # of the growth of the budget with a step's work
    max_work_growth: float = 2.2
    small_table_rows: int = 150  # Below this, the budget shrinks with the rows.
    min_steps: int = 5000  # that the default budget should pay for
    neuron_limits: tuple[int, ...] = (10, 14, 20, 32)  # from which the default is chosen
    values_per_weight: float = 2.5  # that a larger limit needs
    finalist_fraction: float = 1 / 200  # of the budget, to train each on the validation rows
    final_fraction: float = 1 / 8  # to train the result on more rows
    max_stopped_work: float = 0.1  # After a stop, a finalist is retrained only if it takes less.

    # The evolution
    generation_count: int = 12
    max_lineages: int = 40
    final_lineages: int = 3
    min_jobs: int = 6  # in a generation, so that several cores stay busy
    first_generation_steps: int = 250  # that each new lineage should be able to take
    front_fraction: float = 0.2  # of the work, for the front of error against cost
    exact_generations: int = 3  # that only lower the cost of an exact fit
    # The first networks take turns through these. Smooth ones train best from a random start.
    initial_activations: tuple[str, ...] = (
        "tanh",
        "sine",
        "softplus",
        "radial",
        "logistic",
        "abs",
        "square",
    )

    # The mutations, with their relative frequencies
    accuracy_mutations: NamedWeights = (
        ("add_neuron", 35),
        ("replace_neuron", 26),
        ("add_links", 16),
        ("change_penalties", 11),
        ("prune_weights", 11),
        ("change_activation", 8),
        ("change_activation_group", 5),
        ("replace_two_neurons", 5),
        ("restore_weights", 5),
        ("remove_neurons", 5),
        ("perturb_weights", 1),
    )
    cost_mutations: NamedWeights = (
        ("remove_neurons", 5),
        ("prune_weights", 3),
        ("change_activation", 2),
        ("change_activation_group", 1),
        ("replace_neuron", 2),
    )
    initial_penalties: tuple[float, float] = (0.3, 0.03)  # on the genes and on the output weights
    penalty_range: tuple[float, float] = (1e-5, 30.0)

    # Training and the score
    child_steps: int = 50
    final_steps: int = 100
    poll_work: float = 0.25  # between a training's checks for a time limit or Ctrl-C
    progress_horizon: int = 15  # steps for which recent progress is assumed to go on
    progress_decay: float = 0.4  # of the moving average of progress
    # Leaving rows out allows for the weights that were fitted, but not for the search that chose
    # them from thousands. That takes a further penalty on each effective weight.
    search_penalty: float = 2.0
    max_rounding_error: float = 5e-5  # in float32

    # The final model
    finalist_lineages: int = 6
    finalist_front_points: int = 12
    selection_standard_errors: float = 1.5  # within which a cheaper finalist is preferred
    lookup_max_inputs: int = 3
    lookup_smoothing: tuple[float, ...] = (1e-6, 1e-3, 1e-1)  # The best of these is reported.
    min_validation_rows: int = 8  # With fewer independent ones, the summary warns.
    poor_error: float = 0.85  # from which the summary warns
