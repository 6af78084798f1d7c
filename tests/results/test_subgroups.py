"""Scores within groups and subgroups, against scikit-learn on the same rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression

import dcv
from dcv.results.subgroups import subgroup_tables

RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.normal(size=(300, 2)), np.arange(300) % 2]
AMOUNTS = X[:, 0] + RANDOM.normal(size=300)
GROUPS, WEIGHTS = RANDOM.integers(60, size=300), RANDOM.uniform(0.5, 2, 300)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("scoring", "function", "column"),
    [
        ("roc_auc", metrics.roc_auc_score, "probability_True"),
        ("average_precision", metrics.average_precision_score, "probability_True"),
        ("balanced_accuracy", metrics.balanced_accuracy_score, "prediction"),
        ("r2", metrics.r2_score, "prediction"),
        ("mae", metrics.mean_absolute_error, "prediction"),
    ],
)
def test_small_groups_have_the_scores_of_scikit_learn(scoring, function, column, weights):
    is_amount = scoring in ("r2", "mae")
    model, y = (LinearRegression(), AMOUNTS) if is_amount else (LogisticRegression(), AMOUNTS > 0)
    results = dcv.evaluate(model, X, y, scoring=scoring, groups=GROUPS, sample_weight=weights)
    want = [
        function(
            y[own["row"]],
            own[column],
            sample_weight=None if weights is None else weights[own["row"]],
        )
        for _, own in results.predictions.groupby("group")
    ]
    np.testing.assert_allclose(results.group_scores()["score"], want, atol=1e-9)


class OwnScore(LogisticRegression):
    def score(self, X, y):
        return 7.0


def test_a_models_own_score_gives_way_to_the_usual_metric():
    own, usual = (
        dcv.evaluate({"model": model}, X, AMOUNTS > 0, groups=GROUPS)
        for model in (OwnScore(), LogisticRegression())
    )
    pd.testing.assert_frame_equal(own.summary(by=X[:, 2]), usual.summary(by=X[:, 2]))
    pd.testing.assert_frame_equal(own.new_group(), usual.new_group())


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame])
def test_a_column_is_named_by_its_number(wrap, tmp_path):
    results = dcv.evaluate(LinearRegression(), wrap(X), AMOUNTS, subgroups=2)
    results.save(tmp_path)
    pd.testing.assert_frame_equal(dcv.load(tmp_path).summary(by=2), results.summary(by=X[:, 2]))
    assert len(results.summary(by=0)) == 4
    with pytest.raises(ValueError, match="not a column"):
        results.summary(by=3)


@pytest.mark.parametrize("size", [2, 30])
@pytest.mark.parametrize("keywords", [{}, {"repeats": 2}, {"cv": 300}])
def test_a_subgroup_of_one_class_without_errors_is_not_certain(size, keywords):
    y, is_sure = X[:, 0] > 0, np.isin(np.arange(300), np.argsort(-X[:, 0])[:size])
    results = dcv.evaluate(LinearDiscriminantAnalysis(), X, y, **keywords)
    row = results.summary(by=is_sure).iloc[1]
    want = stats.binomtest(size, size).proportion_ci(method="wilson")
    assert row["estimate"] == 1 and row["low"] == pytest.approx(want.low)


def test_a_report_merges_the_smallest_of_many_subgroups():
    names = np.char.add("site ", np.minimum(np.arange(300), 100).astype(str))
    results = dcv.evaluate(LinearRegression(), X, AMOUNTS, subgroups={"site": names})
    sizes = subgroup_tables(results._view, 0.95)["site"].set_index("subgroup")["n_rows"]
    assert len(sizes) == 20 and sizes["site 100"] == 200 and sizes["82 others"] == 82


@pytest.mark.parametrize("kind", ["roc", "pr", "calibration", "decision"])
def test_a_subgroups_curve_is_that_of_its_rows(kind):
    y, risk, part = AMOUNTS > 0, expit(X[:, 0]), np.append(X[1:, 2], 2)

    def fixed(rows):
        columns = {"groups": GROUPS[rows], "sample_weight": WEIGHTS[rows]}
        return dcv.bootstrap_predictions(y[rows], risk[rows], n_replicates=2, **columns)

    curves = fixed(slice(None)).curve(kind, by=part)
    assert curves["subgroup"].unique().tolist() == [0, 1]  # and not the lone row
    own = curves[curves.pop("subgroup") == 1].reset_index(drop=True)
    pd.testing.assert_frame_equal(own, fixed(part == 1).curve(kind))


def test_curves_by_subgroup_of_several_classes_and_of_groups():
    y, site = np.digitize(AMOUNTS, [-1, 1]), np.arange(300) % 4
    results = dcv.evaluate(LogisticRegression(), X, y, groups=site, cv=4)
    assert results.curve("roc", by="group").groupby(["subgroup", "label"]).ngroups == 12
    (legend,) = results.plot("roc", by=X[:, 2]).legend
    assert len(legend.items) == 6
    with pytest.raises(ValueError, match="two classes"):
        results.curve("roc", by=y)
