from math import inf

import pytest
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import (
    accuracy_score,
    get_scorer,
    get_scorer_names,
    make_scorer,
    mean_absolute_error,
)
from sklearn.preprocessing import StandardScaler

from dcv.metrics import describe_scorer, resolve_metrics


def margin(model, X, y):
    return 0.0


def facts(metric):
    return metric.name, metric.lower_is_better, metric.bounds, metric.is_proportion


@pytest.mark.parametrize(
    ("scoring", "estimator", "expected"),
    [
        (None, LogisticRegression(), ("accuracy", False, (0, 1), True)),
        (None, Ridge(), ("r2", False, (-inf, 1), False)),
        (None, KMeans(), ("score", False, (-inf, inf), False)),
        ("mae", None, ("mae", True, (0, inf), False)),
        ("neg_log_loss", None, ("neg_log_loss", False, (-inf, 0), False)),
        ({"miss": "rmse"}, None, ("miss", True, (0, inf), False)),
        (margin, None, ("margin", False, (-inf, inf), False)),
        (
            make_scorer(mean_absolute_error, greater_is_better=False),
            None,
            ("neg_mean_absolute_error", False, (-inf, 0), False),
        ),
    ],
)
def test_one_metric(scoring, estimator, expected):
    (metric,) = resolve_metrics(scoring, estimator)
    assert facts(metric) == expected


def test_every_name_resolves_in_the_order_given():
    names = ["mae", "mse", "rmse", "msle", "mape", "max_error", "log_loss", "brier"]
    names += get_scorer_names()
    assert [metric.name for metric in resolve_metrics(names)] == names


def test_a_short_name_keeps_scikit_learns_scorer():
    assert repr(resolve_metrics("brier")[0].scorer) == repr(get_scorer("neg_brier_score"))


def test_a_count_of_hits_is_not_a_proportion():
    metric = describe_scorer("hits", make_scorer(accuracy_score, normalize=False))
    assert facts(metric) == ("hits", False, (-inf, inf), False)


@pytest.mark.parametrize(
    ("scoring", "estimator", "error", "message"),
    [
        ("acuracy", None, ValueError, "Unknown metric 'acuracy'. Did you mean 'accuracy'"),
        (accuracy_score, None, ValueError, r"make_scorer\(accuracy_score\)"),
        (lambda y_true, y_pred: 0, None, ValueError, "metric function"),
        (["r2", "r2"], None, ValueError, "2 metrics named 'r2'"),
        ([], None, ValueError, "empty"),
        (3, None, TypeError, "got 3"),
        ({1: "r2"}, None, TypeError, "keys"),
        (None, None, ValueError, "no model"),
        (None, StandardScaler(), TypeError, "StandardScaler has no score"),
    ],
)
def test_bad_scoring_names_the_cause(scoring, estimator, error, message):
    with pytest.raises(error, match=message):
        resolve_metrics(scoring, estimator)
