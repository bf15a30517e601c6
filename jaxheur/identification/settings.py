"""The tuned numbers of `identify`.

Documented limits, sizes that fix compiled shapes and the distributions that mutations draw from are
beside their code. Errors are scaled by the outputs' standard deviations. A unit of work is about a
second of one core, and is counted from shapes, never from a clock.
"""

from dataclasses import dataclass

from jaxheur.structure.arguments import NamedWeights


@dataclass(frozen=True, kw_only=True)
class IdentifySettings:
    # The data
    validation_fraction: float = 0.2
    min_warmup: int = 20  # samples at the start of a window that only set the first state
    search_value_range: tuple[int, int] = (12_000, 36_000)  # samples times outputs
    final_sample_count: int = 128_000  # for the final training, with one output
    search_window_count: int = 48  # at most, where a log is subsampled
    final_window_count: int = 96  # at most

    # The check for feedback
    feedback_max_lag: int = 6  # enough for a filtered PID law with a few samples of delay
    feedback_rows_per_regressor: int = 3
    # Fractions of an input's prediction error variance that remain once the outputs are regressors.
    feedback_exact_fraction: float = 1e-6
    feedback_rounded_fraction: float = 0.05
    feedback_min_moving_fraction: float = 0.25  # of the samples; a step test holds its input
    feedback_min_variance: float = 1e-10  # An input that predicts itself so well is a test signal.

    # The budget, and each stage's fraction of it
    work_range: tuple[float, float] = (30.0, 300.0)
    small_log_values: int = 1500  # up to which the work is the least
    work_exponent: float = 0.55  # of the growth of the work with the values
    job_work: float = 1e-3  # the overhead of one job
    linear_fraction: float = 0.05
    nonlinear_fraction: float = 0.55
    retraining_fraction: float = 0.15
    distillation_fraction: float = 0.2
    stopped_work: float = 0.3  # for the final training, once the search has been stopped
    evolution_time_fraction: float = 0.7  # of a time limit; the rest is for the final training

    # The initial population
    subspace_orders: tuple[int, ...] = (1, 2, 3, 4, 6, 8)
    subspace_strides: tuple[int, ...] = (1, 0, 4, 16)  # 0 stands for random models
    random_orders: tuple[int, ...] = (1, 2, 3, 4)
    max_regressors: int = 600  # of the regressions for dead times and subspaces
    screening_steps: int = 3

    # The evolution
    linear_lineages: int = 4
    short_log_lineages: int = 8
    long_log_lineages: int = 4
    long_log_values: int = 6000
    linear_generations: int = 2
    nonlinear_generations: int = 16
    # How far in fitness the last lineage may trail the first before it is replaced: this at the
    # end of a stage, and more by `early_margin` at its start.
    replacement_margin: float = 0.35
    early_margin: float = 0.7
    front_gain: float = 0.97  # A costlier point of the front must lower the error to this fraction.
    # A search has converged once its errors are white, and the best fitness has gained less than
    # `stall_gain` in `stall_generations`, after a minimum of work.
    stall_generations: int = 3
    stall_gain: float = 2e-3
    min_converged_work: float = 30.0
    min_linear_work: float = 4.5  # if the fittest has no neuron

    # The mutations, with their relative frequencies
    linear_mutations: NamedWeights = (
        ("add_state", 2),
        ("remove_state", 1.5),
        ("shift_delay", 1.5),
        ("change_penalty", 2.5),
        ("toggle_connection", 1.5),
        ("toggle_integrator", 1.5),
        ("continue_training", 0.5),
    )
    neuron_mutations: NamedWeights = (
        ("add_neuron", 6),
        ("add_product", 0.7),
        ("add_backlash", 0.7),
        ("sharpen_neuron", 1.5),
        ("remove_neuron", 2),
        ("change_activation", 2.5),
    )
    first_neuron_factor: float = 3.0  # on the frequency of `add_neuron`, for a linear parent
    trial_neurons: int = 12  # from which `add_neuron` selects one
    prefilter_poles: tuple[float, ...] = (0.0, 0.7, 0.95, 0.995)

    # Training. It ends once three steps lower the log loss by less than the tolerance.
    child_steps: int = 25
    child_tolerance: float = 2e-3
    final_steps: int = 100
    final_tolerance: float = 3e-4
    target_loss_ratio: float = 1.5  # A child that cannot get this near its parent stops early.
    neuron_weight_scale: float = 3.0  # of the prior, on signals of unit variance
    start_precision: float = 0.1  # of the weak prior on each window's first state
    min_noise: float = 1e-6  # Float32 leaves this much, so nothing is gained by fitting below it.
    max_training_magnitude: float = 1e6  # A state or an error beyond this has diverged.

    # The fitness, which is a log error
    fold_count: int = 8
    # A fold is only down-weighted by this fraction. Without it altogether, a weight that it alone
    # sets would move further than the linearisation holds.
    left_out_fraction: float = 0.6
    error_floor: float = 1e-5
    difference_weight: float = 0.25  # of the errors' differences, which show a wrong fast response
    min_weight_penalty: float = 3e-4  # keeps a model small, however much data there is
    far_penalty: float = 0.1  # for outputs that go far out in the probe

    # The probe
    probe_amplitude: float = 1.5  # times the training range
    probe_repeats: int = 4
    probe_surrogates: int = 3  # inputs with the training spectrum and random phases
    max_probe_magnitude: float = 1e9
    rounding_perturbation: float = 2.0**-22  # of each weight: four times float32's rounding
    max_rounding_error: float = 5e-4

    # The ensemble and its distillation. Ratios are to the least error among the finalists.
    max_member_error_ratio: float = 2.5
    min_member_count: int = 3
    min_disagreement_ratio: float = 0.5  # Less is not worth distilling.
    student_count: int = 4
    distillation_lineages: int = 2
    distillation_generations: int = 3
    max_student_error_ratio: float = 3.0  # on the measured data

    # The final model
    integrator_log_likelihood: float = 15.0  # that a leak must gain, which chance does not give
    poor_error: float = 0.5  # from which the summary warns
    useless_error: float = 0.9
