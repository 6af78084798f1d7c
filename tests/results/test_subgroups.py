"""Scores within groups and subgroups, against scikit-learn on the same rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import dcv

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
