import re

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import dcv
from dcv.results.record import TESTED
from dcv.results.report.leaderboard import histogram, rounded
from dcv.results.report.score_plots import plot_splits
from dcv.results.report.style import distinct_labels
from tests.report.cases import ALPHAS, DAYS, WITH_ZERO, Fussy, X, drawn, labels, study, y


def test_models_are_drawn_best_first_with_the_intervals_of_the_summary():
    results = study("models")
    figure = results.plot(metric="r2", level=0.8)
    summary = results.summary(0.8).query("metric == 'r2'").sort_values("rank")
    assert labels(figure.yaxis) == ["ridge", "heavy", "dummy"]
    assert figure.xaxis[0].axis_label == "r2 (higher is better)"
    (bars,) = drawn(figure, "Segment")
    for column in ("estimate", "low", "high"):
        np.testing.assert_allclose(bars[column], summary[column])


def test_one_parameter_gives_a_curve_on_a_scale_that_suits():
    figure, summary = study("curve").plot(), study("curve").summary()
    (line,), (band,) = drawn(figure, "Line"), drawn(figure, "VArea")
    assert type(figure.x_scale).__name__ == "LogScale"
    np.testing.assert_allclose(line["x"], ALPHAS["alpha"])
    np.testing.assert_allclose(line["y"], summary["estimate"])
    np.testing.assert_allclose(band["y1"], summary["low"])


def test_a_grid_with_zero_is_spread_out_and_named_without_its_step():
    figure = study("tested").plot()
    assert list(drawn(figure, "Line")[0]["x"]) == list(range(9))
    assert labels(figure.xaxis) == list(map(str, WITH_ZERO))
    assert figure.xaxis[0].axis_label == "alpha"


@pytest.mark.parametrize(
    ("values", "is_to_scale"),
    [
        ([0, 0.25, 0.5, 1], True),
        ([1, 3, 10, 30, 100], True),
        ([0, 0.001, 0.01, 0.2, 0.4, 0.6, 0.8, 1], False),
        ([-100, -1, 0, 1, 100], False),
        ([0.9, 0.99, 0.999, 0.9999], False),
        ([0, *np.logspace(-5, 3, 40)], False),
    ],
)
def test_values_are_to_scale_unless_they_would_pile_up(values, is_to_scale):
    model = DummyRegressor(strategy="constant")
    figure = dcv.search(model, {"constant": values}, X, y, cv=2).plot()
    assert list(drawn(figure, "Line")[0]["x"]) == list(
        values if is_to_scale else range(len(values))
    )


def tips(figure):
    return [tip for data in drawn(figure, "Scatter") for tip in data.get("tip", ())]


def test_a_value_that_failed_stays_in_the_plot():
    figure = study("holes").plot()
    crosses, points, _ = drawn(figure, "Scatter")
    assert crosses["tip"] == ["alpha=-1: failed on 3 of 3 splits"]
    assert crosses["x"][0] < min(points["x"]) and crosses["y"][0] < min(points["y"])
    assert "max_depth=0, splitter=best: failed on 2 of 2 splits" in tips(study("wide").plot())
    assert labels(study("fussy").plot().yaxis)[-1] == "ridge (failed on 1 of 5 splits)"


def test_a_window_that_failed_is_marked():
    models = {"ridge": Ridge(), "fussy": Fussy()}
    results = dcv.evaluate(models, X, y, time=DAYS, cv=dcv.splits.Rolling(3, train_size=150))
    assert tips(results.plot()).count("fussy: no score") == 2


@pytest.mark.parametrize("name", ["models", "curve", "grid", "race"])
def test_hovers_are_rounded_as_the_table_is(name, words):
    text = words(study(name))
    for tip in tips(study(name).plot()):
        candidate, value = re.match(r"(.*): ([-\d.]+)", tip).groups()
        assert re.search(rf"{re.escape(candidate)} ([a-z][a-z\d ]+splits? )?{value} ", text)


def test_names_that_are_cut_still_differ():
    assert len(set(distinct_labels(f"{'a' * 300}{n}{'b' * 300}" for n in range(3)))) == 3


def test_two_parameters_give_a_heat_map_with_the_winner_ringed():
    results = study("grid")
    figure = results.plot()
    cells, ring = drawn(figure, "Rect")
    depths, leaves = labels(figure.xaxis), labels(figure.yaxis)
    assert (depths, leaves) == (["1", "2", "None"], ["1", "30"])

    def names(data):
        places = zip(data["x"], data["y"], strict=True)
        return [f"max_depth={depths[x]}, min_samples_leaf={leaves[y]}" for x, y in places]

    summary = results.summary().set_index("candidate")
    np.testing.assert_allclose(cells["estimate"], summary["estimate"][names(cells)])
    assert names(ring) == [summary["rank"].idxmin()]


def test_two_drawn_parameters_give_points_at_their_values():
    points, _ = drawn(study("random").plot(), "Scatter")
    np.testing.assert_allclose(points["y"], study("random").candidates["l1_ratio"])


def test_drawn_numbers_beside_a_choice_of_two_are_not_made_a_grid():
    space = {"alpha": loguniform(1e-3, 10), "fit_intercept": [True, False]}
    results = dcv.search(Ridge(), space, X, y, strategy="random", cv=2)
    points, _ = drawn(results.plot(), "Scatter")
    np.testing.assert_allclose(points["x"], results.candidates["alpha"])


def test_a_bootstrap_shows_each_level_under_its_histogram():
    results = study("fixed")
    figure, summary = results.plot(level=[0.9, 0.6]), results.summary([0.9, 0.6])
    ends = [(bar["low"][0], bar["high"][0]) for bar in drawn(figure, "Segment")]
    np.testing.assert_allclose(ends, summary[["low", "high"]])
    assert len(drawn(figure, "Quad")) == 1


def test_bins_hold_equally_many_of_the_values_that_an_accuracy_can_take():
    counts, _ = histogram(np.tile(np.arange(300, 420) / 442, 100))
    assert counts.tolist() == [300] * 40
    assert histogram(np.array([0.0, 0.0, np.nan]))[0].tolist() == [2]


def test_a_statistic_shows_all_components_unless_one_is_named():
    assert labels(study("vector").plot().yaxis) == ["statistic[0]", "statistic[1]"]
    assert drawn(study("vector").plot(metric="statistic[1]"), "Quad")


def test_windows_are_named_by_their_first_day():
    results = study("time")
    figure = results.plot()
    assert labels(figure.xaxis) == [str(DAYS[-110 * n].date()) for n in (3, 2, 1)]
    scores = results.scores.query("candidate == 'ridge'")["score"]
    np.testing.assert_allclose(drawn(figure, "Line")[0]["score"], scores)


def test_a_race_shows_where_each_candidate_stopped():
    summary = study("race").summary()
    ends = [
        (x, y)
        for data in drawn(study("race").plot(), "Scatter")
        for x, y in zip(data["x"], data["y"], strict=True)
    ]
    assert summary["n_splits"].min() < 8
    np.testing.assert_allclose(
        sorted(ends), sorted(summary[["n_splits", "estimate"]].values.tolist())
    )


def test_halving_joins_the_rounds_of_one_candidate():
    lines = [xs for data in drawn(study("halving").plot(), "MultiLine") for xs in data["xs"]]
    assert sorted(map(list, lines)) == [[147]] * 4 + [[147, 441]] * 2
    assert labels(study("halving").plot().xaxis) == ["147", "441"]


def test_the_splits_are_shown_in_order_of_time_whatever_the_order_of_the_rows():
    design = study("time")._record.design
    for line in design.sketch:
        assert line[np.r_[True, np.diff(line) != 0]].tolist()[:2] == [1, TESTED]
        assert np.count_nonzero(np.diff(line)) <= 2
    _, tested, _ = drawn(plot_splits(design).figure, "HBar")
    np.testing.assert_allclose(tested["left"], [112, 222, 332], atol=3)


def test_a_resample_shows_its_copies():
    assert set(study("bootstrap")._record.design.sketch.ravel()) == {TESTED, 1, 2}


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("models", {"metric": "mea"}, "no metric 'mea'.*'mae'"),
        ("models", {"kind": "heatmap"}, "does not suit this study, which allows 'intervals'"),
        ("models", {"level": 95}, "level"),
        ("failed", {}, "nothing to plot.*'alpha' parameter"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        study(name).plot(**arguments)


def test_numbers_are_rounded_to_suit_their_interval():
    cases = [(50.5, 7), (-1e-5, 0.3), (123456.7, 2e4), (0.5, np.nan), (np.nan, 1)]
    assert [rounded(*case) for case in cases] == ["50.50", "0.000", "123457", "0.5", "-"]
