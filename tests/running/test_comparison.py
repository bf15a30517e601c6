import dataclasses
import io
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

import jaxheur as jh
from jaxheur.running import comparison as module

KEY = jax.random.key(0)
ODD = r"_a|b $\frac$ <i>50%</i> & [x](y) *z*"


def bowl(x, centre):
    return jnp.sum((x - centre) ** 2)


SPACE = jh.Real(-1, 1, 2)
PROBLEMS = {"near": (bowl, SPACE), ODD: (bowl, SPACE, {"args": (0.9,)})}
# They differ in a number only, so one program serves all.
OPTIMIZERS = {
    "cold": jh.paper_annealing(1e-9),
    "twin": jh.paper_annealing(1e-9),
    ODD: jh.annealing(1e-9, jh.geometric_cooling(), jh.uniform_move(1e-4)),
}


@pytest.fixture(scope="module")
def comparison():
    return jh.compare(KEY, PROBLEMS, OPTIMIZERS, evaluations=400, n=8, args=(0.1,))


def test_results_are_those_of_trials(comparison):
    alone = jh.trials(KEY, bowl, SPACE, OPTIMIZERS["cold"], evaluations=400, n=8, args=(0.9,))
    frame = comparison.frame()
    rows = frame[(frame.problem == ODD) & (frame.optimizer == "cold")]
    np.testing.assert_array_equal(rows.loss, alone.loss)
    assert len(frame) == 48
    assert (set(frame.evaluations), set(frame.stop)) == ({400}, {"budget"})


def test_statistics(comparison):
    swept = pytest.approx(3 * 2 / 2**8)  # Eight wins of eight, in a family of three tests.
    expected = {("cold", "twin"): 1, ("cold", ODD): swept, ("twin", ODD): swept}
    assert comparison.wilcoxon("near") == expected
    assert comparison.friedman()[0] == {"cold": 1.5, "twin": 1.5, ODD: 3}


def test_markdown_renders_names_as_text_and_the_best_in_bold(comparison):
    page = BeautifulSoup(MarkdownIt().enable("table").render(str(comparison)), "html.parser")
    rows = [row.find_all("td") for row in page.select("tbody tr")]
    names = [[cell.text for cell in row[:2]] for row in rows]
    assert names == [[problem, name] for problem in PROBLEMS for name in OPTIMIZERS]
    assert [row[2].strong is not None for row in rows] == [True, True, False] * 2
    median = np.median(comparison.losses("near")["cold"])
    assert float(rows[0][2].text) == pytest.approx(median, rel=0.01)
    assert "gradient" in page.p.text


def test_latex_escapes_names(comparison):
    escaped = r"\_a\textbar{}b \$\textbackslash{}frac\$ \textless{}i\textgreater{}50\%"
    rows = [line for line in comparison.latex().splitlines() if line.endswith(r"\\")]
    assert rows[-1].startswith(escaped)
    assert [row.replace(r"\&", "").count("&") for row in rows] == [5, *[0, 5, 5, 5] * 2]


def test_the_plot_draws_each_median_under_its_own_name(comparison):
    figure = comparison.plot()
    figure.savefig(io.BytesIO(), format="svg")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == list(OPTIMIZERS)
    spent, best = figure.axes[0].lines[0].get_data()
    assert spent[-1] == 400
    assert best[-1] in np.sort(comparison.losses("near")["cold"])[3:5]


def build_comparison(losses, evaluations=None):
    """A comparison on one problem. With `evaluations`, every trial has reached a target."""
    results = {}
    for name, loss in losses.items():
        stop = np.full(len(loss), jh.Stop.TARGET if evaluations else jh.Stop.BUDGET)
        spent = evaluations[name] if evaluations else np.full(len(loss), 100)
        results[name] = jh.Result(None, np.array(loss), spent, 0 * spent, None, None, stop)
    return jh.Comparison({"problem": results}, {"problem": dict.fromkeys(losses, 1.0)}, 100)


def find_bold_names(comparison):
    return [row.split(" | ")[1] for row in comparison.markdown().splitlines() if "**" in row]


def test_trials_that_reach_the_target_rank_by_evaluations():
    losses, jitter = np.random.default_rng(0).uniform(0, 1e-3, 8), np.arange(8)
    comparison = build_comparison(
        {"slow": losses / 2, "fast": losses}, {"slow": 90 + jitter, "fast": 10 + jitter}
    )
    assert find_bold_names(comparison) == ["fast"]
    assert comparison.wilcoxon("problem") == {("slow", "fast"): pytest.approx(2 / 2**8)}


@pytest.mark.parametrize(("trial_count", "p_text"), [(8, "0.039"), (7, "too few trials")])
def test_six_optimizers_with_few_trials_are_not_tied(trial_count, p_text):
    errors = 0.59 + 0.01 * np.arange(trial_count)
    comparison = build_comparison({"exact": 0 * errors} | dict.fromkeys("abcde", errors))
    assert find_bold_names(comparison) == ["exact"]
    assert comparison.markdown().splitlines()[3].split(" | ")[4] == p_text  # 5 * 2 / 2**8


def test_a_problem_keeps_its_own_budget():
    problems = {"own": (bowl, SPACE, {"evaluations": 400})}
    optimizers = {"cold": OPTIMIZERS["cold"]}
    comparison = jh.compare(KEY, problems, optimizers, evaluations=99, n=8, args=(0.1,))
    assert set(comparison.frame().evaluations) == {400}
    assert "99 evaluations (400 for own)" in comparison.markdown()


def test_a_checkpointed_comparison_resumes_with_its_results_and_times(comparison, tmp_path):
    def run_comparison(path):
        options = {"evaluations": 400, "n": 8, "args": (0.1,), "checkpoint": path}
        return jh.compare(KEY, PROBLEMS, OPTIMIZERS, **options)

    first, resumed = run_comparison(tmp_path / "runs"), run_comparison(tmp_path / "runs")
    files = list((tmp_path / "runs").iterdir())
    assert len(files) == 6 and resumed.seconds == first.seconds and first.seconds[ODD][ODD] > 0
    np.testing.assert_array_equal(resumed.frame().loss, comparison.frame().loss)
    with pytest.raises(ValueError, match="checkpoint must be a directory"):
        run_comparison(files[0])


def test_a_mistake_is_named_before_anything_runs(monkeypatch):
    monkeypatch.setattr(module, "trials", None)
    optimizers = OPTIMIZERS | {"crowd": jh.genetic(500)}
    with pytest.raises(ValueError, match=r"crowd on near: .*too small"):
        jh.compare(KEY, PROBLEMS, optimizers, evaluations=400, args=(0.1,))
    with pytest.raises(ValueError, match="optimizers must be a dict"):
        jh.compare(KEY, PROBLEMS, [jh.tabu()], evaluations=400)
    with pytest.raises(ValueError, match="has the option 'time_limit'"):
        jh.compare(KEY, PROBLEMS, OPTIMIZERS, evaluations=400, time_limit=1)


def test_ctrl_c_is_not_taken_for_a_result(comparison, monkeypatch):
    result = dataclasses.replace(comparison.results["near"]["cold"], stop=jh.Stop.INTERRUPTED)
    monkeypatch.setattr(module, "trials", lambda *_, **__: result)
    with pytest.raises(KeyboardInterrupt):
        jh.compare(KEY, PROBLEMS, OPTIMIZERS, evaluations=400, args=(0.1,))


def build_histories(histories, spent=(10, 20, 40), **fields):
    """A result from each trial's best loss after each number of evaluations in `spent`."""
    history = np.array(histories, float)
    spent = np.broadcast_to(spent, history.shape)
    stop = fields.pop("stop", np.full(len(history), jh.Stop.BUDGET))
    return jh.Result(None, history[:, -1], spent[:, -1], 0 * stop, history, spent, stop, **fields)


def wrap_results(results, **fields):
    return jh.Comparison({"problem": results}, {"problem": dict.fromkeys(results, 1)}, 40, **fields)


def test_success_rates_and_running_times_match_a_calculation_by_hand():
    spent, stop = [[10, 15, 15], [10, 20, 40], [10, 20, 30], [10, 20, 40]], np.array([1, 0, 1, 0])
    some = build_histories([[9, 0, 0], [9, 5, 4], [5, 3, 1], [9, 8, 7]], spent, stop=stop)
    results = {"some": some, "none": build_histories([[9, 9, 9]] * 4)}
    comparison = wrap_results(results, targets={"problem": 1})
    assert comparison.compute_success_rates("problem") == {"some": 0.5, "none": 0}
    assert comparison.compute_expected_running_times("problem") == {"some": 62.5, "none": np.inf}
    assert comparison.compute_success_rates("problem", 5)["some"] == 0.75
    assert comparison.compute_expected_running_times("problem", 5)["some"] == 85 / 3
    assert "| 2/4 | 62 |" in comparison.markdown() and r"$\infty$" in comparison.latex()

    counts, fractions = comparison.plot_targets([9, 5]).axes[0].lines[0].get_data()
    expected = [np.mean(np.array([10] * 5 + [15, 20, np.inf]) <= count) for count in counts]
    np.testing.assert_allclose(fractions, expected)
    assert [line.get_ydata()[-1] for line in comparison.plot_targets().axes[0].lines][1] == 1 / 42
    with pytest.raises(ValueError, match="ran with no target"):
        wrap_results({"none": results["none"]}).compute_success_rates("problem")
    with pytest.raises(ValueError, match="there is no problem 'other'"):
        comparison.plot_targets({"other": [1]})


def test_infeasible_trials_rank_last_by_violation():
    def build_result(loss, violation):
        return build_histories([[loss] * 3] * 8, violation=np.full(8, violation))

    results = {"failed": build_result(np.inf, 0), "far": build_result(np.inf, 2)}
    results |= {"near": build_result(np.inf, 1e-9), "feasible": build_result(1e9, 0)}
    seconds = dict.fromkeys("ab", dict.fromkeys(results, 1))
    comparison = jh.Comparison(dict.fromkeys("ab", results), seconds, 40)
    assert comparison.friedman()[0] == {"feasible": 1, "near": 2, "far": 3, "failed": 4}
    assert find_bold_names(comparison) == ["feasible"] * 2
    assert re.findall(r"\d/8", comparison.markdown())[:4] == ["0/8", "0/8", "0/8", "8/8"]
    comparison.plot().draw_without_rendering()  # Three of its four lines have no finite point.


def test_a_median_of_zero_keeps_a_logarithmic_axis_with_separate_labels():
    histories = {"exact": [[1e3, 1, 0]] * 3, "close": [[1e3, 1e-9, 1e-20]] * 3}
    spent = 100, 500_000, 1_000_000
    figure = wrap_results({name: build_histories(x, spent) for name, x in histories.items()}).plot()
    figure.draw_without_rendering()
    axes = figure.axes[0]
    heights = axes.transData.transform([[0, y] for y in (0, 1e-20, 1e-10, 1)])[:, 1]
    assert heights[0] < heights[1] and np.diff(heights)[1] == pytest.approx(np.diff(heights)[2])
    for labels in (axes.get_xticklabels(), axes.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_tables_print_close_medians_apart_and_latex_typesets_exponents():
    comparison = build_comparison({"a": [-1.00012e-7] * 8, "b": [-1.00024e-7] * 8})
    assert "| -1.0001e-07 |" in comparison.markdown()
    assert r"\textbf{\boldmath $-1.0002{\cdot}10^{-7}$}" in comparison.latex()
