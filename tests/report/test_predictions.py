import copy
import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import dcv
from dcv.results.record import MAIN, Column
from dcv.results.report.curves import default_curves, plot_predictions
from tests.report.cases import MARKUP, Fussy, X, drawn, labels, study, text_of, y


def legend_of(figure):
    items = figure.legend[0].items
    return {item.label.value: item.renderers[0].glyph.line_color for item in items}


def test_the_curves_suit_the_task(words):
    classes = words(dcv.evaluate(LogisticRegression(), X, np.where(y > 250, "sick", "fit"), cv=2))
    amounts, curves = words(study("models")), ["ROC", "Precision-recall", "Calibration", "Decision"]
    assert all(each in classes and each not in amounts for each in curves)
    assert "The positive class is sick." in classes
    assert "mean residual" in amounts and "mean residual" not in classes
    assert "moves between refits" in words(study("bootstrap")) and "refits" not in amounts


def test_curves_are_left_out_where_predictions_were_not_kept(words):
    results = study("models")
    record = replace(results._record, design=replace(results._record.design, held_out=None))
    table = copy.deepcopy(results._outcomes[MAIN])
    table.kept.clear()
    assert "The predictions" in words(results)
    assert "The predictions" not in words(dcv.Results(record, {MAIN: table}))


def test_the_curves_of_a_search_are_of_its_test_rows_once_it_has_used_them(words):
    space = {"C": [1, 100]}
    results = dcv.search(LogisticRegression(), space, X, y > 140, test_size=30, scoring="roc_auc")
    assert "Those rows picked it, so they tend to flatter it" in words(results)
    tested = results.final_test()["estimate"].item()
    about, roc, *_ = default_curves(results._view, 0.95)
    rates = drawn(roc.figure, "Line")[0]["y"][1:]
    assert "for the test rows" in about and len(set(rates.round(9))) < 30
    assert rates.mean() == pytest.approx(tested, abs=0.01)


def test_of_many_classes_the_hardest_are_drawn():
    pixels, digits = load_digits(return_X_y=True)
    results = dcv.evaluate(GaussianNB(), pixels, digits, cv=2)
    kept = results.predictions
    actual = digits[kept["row"]]
    areas = {c: roc_auc_score(actual == c, kept[f"probability_{c}"]) for c in range(10)}
    hardest = sorted(sorted(areas, key=areas.get)[:6])
    assert list(legend_of(results.plot("roc"))) == list(map(str, hardest))


def test_a_model_keeps_its_colour_and_its_name_where_another_has_no_curve():
    models = {
        "dummy": DummyClassifier(),
        "margin": RidgeClassifier(),
        "odds": LogisticRegression(C=0.1),
    }
    results = dcv.evaluate(models, X, y > 140, cv=2)
    colours = legend_of(results.plot("roc"))
    assert list(colours) == ["margin", "odds"]
    assert legend_of(results.plot("calibration")) == {"odds": colours["odds"]}


def test_a_model_that_failed_on_a_split_is_not_drawn_as_if_whole(words):
    assert "predictions of heavy for" in words(study("fussy"))
    assert "incomplete (failed on 1 of 5 splits)" in words(dcv.evaluate(Fussy(), X, y))


def test_subgroups_and_importance_are_shown_when_asked_for(words):
    results = dcv.evaluate(Ridge(), X, y, scoring="mae", importance=True)
    sides = np.where(X[:, 1] > 0, MARKUP, "left")
    row = results.summary(by=sides).query("subgroup == 'left'").iloc[0]
    text = words(results, by={"side": sides})
    numbers = f"{row['estimate']:.2f} {row['low']:.2f} to {row['high']:.2f} {row['n_rows']}"
    assert f"side: left {numbers}" in text
    assert "By side" in text and MARKUP in text and "is shuffled" in text
    assert not re.search("By |is shuffled", words(study("models")))


@pytest.mark.parametrize("n_subgroups", [2, 8])
def test_a_curve_has_a_line_for_each_subgroup(n_subgroups):
    results, sides = study("classes"), np.arange(len(y)) // 2 % n_subgroups
    figure = plot_predictions(results._view, "roc", None, 0.95, [Column(sides)])
    best = results.summary().sort_values("rank")["candidate"].iloc[0]
    curves = results.curve("roc", by=sides).query(f"candidate == {best!r} and subgroup == 1")
    assert len(set(legend_of(figure).values())) == n_subgroups
    np.testing.assert_allclose(drawn(figure, "Line")[1]["y"], curves["y"])


def test_a_model_with_its_own_score_has_subgroups_and_groups(words):
    class Own(Ridge):
        def score(self, rows, targets):
            return super().score(rows, targets)

    text = words(dcv.evaluate(Own(), X, y, groups=np.arange(len(y)) % 9), by={"side": X[:, 1] > 0})
    assert "The r2 in each subgroup" in text and "The r2 of Own in each group" in text


def test_of_many_subgroups_the_largest_are_drawn():
    towns = np.array([f"town {n:02}" for n in range(30)]).repeat([2] * 29 + [len(y) - 58])
    names = labels(dcv.evaluate(Ridge(), X, y, scoring="mae", cv=2).plot(by=towns).yaxis)
    assert len(names) == 20 and names[-2:] == ["town 29 (384 rows)", "11 others (22 rows)"]


def test_groups_are_listed_from_the_worst(words):
    results = dcv.evaluate(Ridge(), X, y, scoring="mae", groups=np.arange(len(y)) % 25)
    worst = results.group_scores().nlargest(2, "score")[["group", "score", "n_rows"]]
    listed = " ".join(f"group: {g} {s:.1f} {n}" for g, s, n in worst.itertuples(index=False))
    assert re.search(f"Group mae Rows {listed} .* worst 10 of 25", words(results))
    assert len(set(drawn(results.plot("groups"), "Scatter")[0]["x"])) == 25


@pytest.mark.parametrize("scoring", ["mae", "r2"])
def test_of_very_many_groups_a_sample_is_scored(words, scoring):
    groups = np.arange(14 * len(y)) // 3
    results = dcv.evaluate(
        Ridge(), np.tile(X, (14, 1)), np.tile(y, 14), groups=groups, scoring=scoring
    )
    (dots,), scores = drawn(results.plot("groups"), "Scatter"), results.group_scores()
    numbers = [int(re.match(r"group: (\d+)", tip)[1]) for tip in dots["tip"]]
    np.testing.assert_allclose(dots["y"], scores.set_index("group")["score"][numbers])
    assert "2,000 of the 2,063 groups, drawn at random" in words(results)


def test_the_command_lines_flags_reach_the_report(command, tmp_path):
    models = "--model dummy --model ridge --folds 2"
    command(f"evaluate penguins.csv --target body_mass_g {models} --by sex --importance --out run")
    text = text_of(tmp_path / "run" / "report.html")
    assert "By sex" in text and "is shuffled" in text and "mean residual" in text
