import jax
import matplotlib
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.report.figures import decimate_line


def test_decimation_keeps_every_peak():
    y = np.random.default_rng(0).normal(size=1_000_003)
    y[[17, 999_999]], y[500_000:600_000] = [50, -60], np.nan
    x, kept = decimate_line(np.arange(len(y)), y)
    assert len(x) <= 1400
    assert {17, 999_999} <= set(x.tolist())
    np.testing.assert_array_equal(kept, y[x])


def test_step_responses_agree_with_the_closed_form(dynamic):
    time, highest = jh.report.plot_steps(dynamic()).axes[0].lines[0].get_data()
    np.testing.assert_allclose(highest, 2 * (1 - 0.9 ** (time / 0.5)), atol=1e-9)
    assert 0.98 * 2 < highest[-1] < 0.999 * 2  # It ends soon after it settles.


@pytest.mark.parametrize("inputs", ["a", "abc"])
def test_slices_match_predictions(static, inputs):
    plot = jh.report.plot_surfaces(static(inputs))
    assert [axes.get_xlabel() for axes in plot.axes] == list(inputs)
    x, y = plot.axes[-1].lines[0].get_data()
    np.testing.assert_allclose(y, x**2, atol=1e-12)
    with pytest.raises(ValueError, match="use plot_surfaces"):
        jh.report.plot_steps(static(inputs))


def test_no_line_crosses_a_long_gap(dynamic, noisy_run):
    time = 0.5 * np.arange(4000) + 900 * (np.arange(4000) >= 2000)
    plot = jh.report.plot_prediction(noisy_run(dynamic(), 4000, time=time))
    assert np.nanmax(np.diff(plot.axes[0].lines[1].get_xdata())) < 10


def test_plotting_changes_no_setting(static):
    before = dict(matplotlib.rcParams.copy())
    assert ">square<" in jh.report.plot_network(static())._repr_svg_()
    assert dict(matplotlib.rcParams.copy()) == before


def test_results_show_their_progress():
    history = np.array([[np.inf, 4, 1], [np.inf, 9, 3], [np.inf, 5, 2]])
    spent, zeros = np.tile([0, 10, 20], (3, 1)), np.zeros(3, int)
    result = jh.Result(zeros, history[:, -1], spent[:, -1], zeros, history, spent, zeros)
    best, median = jh.report.plot_progress(result).axes[0].lines
    assert (best.get_ydata()[1:].tolist(), median.get_ydata()[1:].tolist()) == ([4, 1], [5, 2])
    assert "<svg" in jh.report.result_html(result.best())
    assert jh.report.result_html(jax.tree.map(lambda _: 0, result)) is None
