import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.splits import Bootstrap
from tests.studies.cases import DAYS, GROUPS, NUMBERED, Spy, X, Xc, spied, y, yc


def test_every_estimate_matches_a_loop_by_hand(anywhere):
    model = DecisionTreeRegressor(max_depth=4, random_state=0)
    fitted = model.fit(X, y).predict(X)
    apparent, chance = np.mean((y - fitted) ** 2), np.mean((y[:, None] - fitted) ** 2)
    left_out, optimism = np.full((40, 120), np.nan), []
    for number, (train, test) in enumerate(Bootstrap(40).split(X)):
        losses = (y - model.fit(X[train], y[train]).predict(X)) ** 2
        left_out[number, test] = losses[test]
        optimism.append(losses.mean() - losses[train].mean())
    scores, by_row = np.nanmean(left_out, axis=1), np.nanmean(left_out, axis=0).mean()
    overfit = (by_row - apparent) / (chance - apparent)
    weight = 0.632 / (1 - 0.368 * overfit)
    results = dcv.bootstrap(
        model, X, y, n_replicates=40, scoring="mse", estimates=["632+", "optimism"]
    )
    assert_allclose(
        results.summary()[["estimate", "low", "high"]].iloc[0],
        [scores.mean(), *np.quantile(scores, [0.025, 0.975])],
    )
    for method, expected in {
        "632": 0.368 * apparent + 0.632 * by_row,
        "632+": (1 - weight) * apparent + weight * by_row,
        "optimism": apparent + np.mean(optimism),
    }.items():
        assert_allclose(results.summary(method=method)["estimate"], expected)


def test_632_plus_serves_any_metric():
    scoring = ["roc_auc", "f1", "log_loss"]
    results = dcv.bootstrap(
        LogisticRegression(), Xc, yc, n_replicates=20, scoring=scoring, estimates="632+"
    )
    plus, plain = (results.summary(method=m)["estimate"] for m in ("632+", "632"))
    assert (np.sign(plus - plain) == [-1, -1, 1]).all()
    assert_allclose(plus, plain, atol=0.02)


def test_coefficients_get_percentile_intervals_around_the_all_rows_fit():
    results = dcv.bootstrap(Ridge(), X, y, n_replicates=30, statistic=lambda fit: fit.coef_)
    drawn = [Ridge().fit(X[train], y[train]).coef_ for train, _ in Bootstrap(30).split(X)]
    table = results.summary(level=0.8).iloc[1:]
    assert table["metric"].tolist() == [f"statistic[{i}]" for i in range(4)]
    assert_allclose(table["estimate"], Ridge().fit(X, y).coef_)
    assert_allclose(table[["low", "high"]].T, np.quantile(drawn, [0.1, 0.9], axis=0))
    assert results.notes.query("code in ('failed', 'undefined_metric')").empty


def test_groups_are_drawn_whole_and_strata_keep_their_sizes():
    _, seen = spied(dcv.bootstrap, Spy(), NUMBERED, yc, n_replicates=5, groups=GROUPS)
    assert [np.isin(GROUPS[b], GROUPS[a]).any() for a, b in seen] == [False] * 5
    _, seen = spied(dcv.bootstrap, Spy(), NUMBERED, yc, n_replicates=5, stratify=True)
    assert [yc[train].sum() for train, _ in seen] == [yc.sum()] * 5


def test_odd_draws_are_counted_and_disqualify_nobody():
    features, labels = Xc[:5], np.array([0, 0, 0, 1, 1])
    draws = list(Bootstrap(100).split(features))
    n_empty = sum(len(test) == 0 for _, test in draws)
    n_pure = sum(len(set(labels[train])) == 1 for train, _ in draws)
    results = dcv.bootstrap(LogisticRegression(), features, labels, n_replicates=100)
    counts = results.notes.set_index("code")["count"]
    assert counts["nothing_left_out"] == n_empty > 0
    assert counts["one_class_drawn"] == counts["failed"] == n_pure > 0
    row = results.summary().iloc[0]
    assert (len(results.scores), row["n_failed"], row["rank"]) == (100, n_empty + n_pure, 1)


def test_rows_in_time_are_refused():
    dated = pd.DataFrame(X, index=pd.date_range("2024", periods=120))
    for features, known in ((X, {"time": DAYS}), (dated, {}), (dated.reset_index(), {})):
        with pytest.raises(ValueError, match="time=False"):
            dcv.bootstrap(Ridge(), features, y, **known)
    assert len(dcv.bootstrap(Ridge(), dated, y, n_replicates=3, time=False).scores) == 3


def test_an_estimate_needs_asking_for():
    with pytest.raises(ValueError, match="Unknown estimate"):
        dcv.bootstrap(Ridge(), X, y, estimates=["623"])
    with pytest.raises(ValueError, match=r"estimates=\['632'\]"):
        dcv.bootstrap(Ridge(), X, y, n_replicates=3).summary(method="632")
