import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dcv
from dcv.splits import Bootstrap
from tests.partitions.tables import (
    FEATURES,
    assert_same_scores,
    columns,
    counting_reads,
    cut,
    pairs_of,
    ways,
)

MODELS = {
    "ridge": Ridge(3),
    "weak": Ridge(0.01),
    "squares": LinearRegression(),
    "scaled": make_pipeline(StandardScaler(), Ridge(20)),
    "no intercept": make_pipeline(StandardScaler(), Ridge(fit_intercept=False)),
    "not centred": make_pipeline(StandardScaler(with_mean=False), LinearRegression()),
}


def separately(*args, **kwargs):
    with dcv.options(shortcuts=False):
        return dcv.evaluate(*args, **kwargs)


@pytest.mark.parametrize(
    ("scoring", "weights"),
    [
        (["r2", "rmse", "mse", "explained_variance"], "weight"),
        (["mae", "r2", "mape", "max_error"], None),
        (["neg_median_absolute_error", "mae"], "weight"),
    ],
)
def test_scores_are_those_of_separate_fits(cuts, scoring, weights):
    table = columns("y", *filter(None, [weights]))
    same = {"scoring": scoring, "sample_weight": weights, "train_score": True}
    ours = dcv.evaluate(MODELS, cut(table, cuts), "y", cv=3, **same)
    assert ways(ours) == {"exact"}
    assert_same_scores(ours, separately(MODELS, table, "y", cv=pairs_of(cut(table), 3), **same))


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True, random_state=0), ShuffleSplit(3)])
@pytest.mark.parametrize("y", ["y", ["y", "kind"]])
def test_splitters_and_several_targets(cv, y):
    table = columns(*np.atleast_1d(y))
    ours = dcv.evaluate(MODELS, cut(table), y, cv=cv)
    assert ways(ours) == {"exact"}
    assert_same_scores(ours, separately(MODELS, table, y, cv=cv))


@pytest.mark.parametrize("name", MODELS)
def test_the_refit_is_the_model_fitted_in_memory(name, small_workers):
    table, model = columns("y", "weight"), MODELS[name]
    found = dcv.search(model, {}, cut(table, "even"), "y", sample_weight="weight").best_model
    expected = dcv.search(model, {}, table, "y", sample_weight="weight").best_model
    steps = ([s for _, s in getattr(m, "steps", [("", m)])] for m in (found, expected))
    for ours, theirs in zip(*steps, strict=True):
        for key in (key for key in vars(theirs) if key.endswith("_")):
            if np.asarray(vars(theirs)[key]).dtype.kind == "f":
                np.testing.assert_allclose(vars(ours)[key], vars(theirs)[key], rtol=1e-8)
            else:
                np.testing.assert_array_equal(vars(ours)[key], vars(theirs)[key])


def test_a_search_reads_the_features_once():
    X, y, reads = counting_reads()
    dcv.search(Ridge(), {"alpha": np.logspace(-2, 2, 20)}, X, y, strategy="race")
    assert len(reads) == 4


def test_a_close_fit_far_from_zero_keeps_its_digits():
    table = columns("y").sort_values("a")
    table["y"] = 1e3 + 50 * table.a + 1e-2 * np.sin(table.b)
    ours = dcv.evaluate(Ridge(1e-6), cut(table), "y", cv=KFold(3), scoring="mse")
    assert ways(ours) == {"exact"}
    assert_same_scores(ours, separately(Ridge(1e-6), table, "y", cv=KFold(3), scoring="mse"), 1e-7)


def test_collinear_columns_get_separate_fits_or_an_error(request):
    table = columns("y").assign(twin=lambda t: t.a)
    models = {"squares": LinearRegression(), "ridge": Ridge()}
    ours = dcv.evaluate(models, cut(table, "even"), "y", cv=KFold(3))
    assert ways(ours) == {"exact", "gathered"}
    assert_same_scores(ours, separately(models, table, "y", cv=KFold(3)))
    request.getfixturevalue("small_workers")
    with pytest.raises(MemoryError, match="collinear"):
        dcv.evaluate(models, cut(table, "even"), "y")


def test_a_bootstrap_is_refits_on_poisson_resamples(cuts):
    table, model = columns("y"), MODELS["scaled"]
    ours = dcv.bootstrap(
        model,
        cut(table, cuts),
        "y",
        n_replicates=7,
        estimates=["optimism"],
        statistic=lambda fit: fit[-1].coef_[0],
    )
    assert ways(ours) == {"exact"}
    assert "poisson_weights" in set(ours.notes.code)
    expected = []
    for train, test in pairs_of(cut(table), Bootstrap(7)):
        fit = clone(model).fit(table[FEATURES].iloc[train], table.y.iloc[train])
        scores = [fit.score(table[FEATURES].iloc[r], table.y.iloc[r]) for r in (test, train)]
        expected.append([*scores, fit[-1].coef_[0]])
    r2, slope = (ours.scores[ours.scores.metric == name] for name in ("r2", "statistic"))
    np.testing.assert_allclose(np.c_[r2.score, r2.train_score, slope.score], expected, rtol=1e-9)
    assert 0.5 < ours.summary(method="optimism").estimate[0] < 0.8


def test_single_precision_and_nullable_columns_are_solved_in_double():
    table = columns("y").astype("float32")
    same = {"cv": KFold(3), "scoring": ["mae", "r2"]}
    expected = separately(Ridge(), table.astype(float), "y", **same)
    for form in (table, table.astype("Float64")):
        assert_same_scores(dcv.evaluate(Ridge(), cut(form), "y", **same), expected)


def test_a_metric_without_a_value_fails_as_it_does_in_memory():
    table, same = columns("y"), {"cv": KFold(3), "scoring": "neg_root_mean_squared_log_error"}
    ours = dcv.evaluate(MODELS, cut(table), "y", **same).scores
    theirs = separately(MODELS, table, "y", **same).scores
    assert set(ours.candidate[ours.status == "failed"]) == {"no intercept"}  # it predicts below -1
    np.testing.assert_allclose(ours.score, theirs.score, rtol=1e-9)
