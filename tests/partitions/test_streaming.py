import pickle
from itertools import pairwise

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor
from sklearn.metrics import cohen_kappa_score, get_scorer, make_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import dcv
from tests.partitions.tables import CUTS, FEATURES, columns, counting_reads, cut, pairs_of, ways

MODEL = make_pipeline(StandardScaler(), SGDClassifier("log_loss", alpha=0.1, random_state=0))
COMMON = ["accuracy", "balanced_accuracy", "f1_macro", "matthews_corrcoef", "neg_log_loss"]


def by_hand(model, table, y, train, cuts, epochs):
    ends = [ends for ends in pairwise([0, *CUTS[cuts], len(table)]) if ends[0] < ends[1]]
    batches = [table.iloc[train[(train >= start) & (train < stop)]] for start, stop in ends]
    scaler, last = model = clone(model)
    for batch in filter(len, batches):
        scaler.partial_fit(batch[FEATURES])
    for epoch in range(epochs):
        order = np.random.default_rng([0, epoch]).permutation(len(batches))
        for batch in filter(len, (batches[number] for number in order)):
            rows = scaler.transform(batch[FEATURES])
            last.partial_fit(rows, batch[y], np.unique(table[y]), sample_weight=batch.weight)
    return model


@pytest.mark.parametrize(
    ("y", "names"),
    [("label", ["roc_auc", *COMMON]), ("kind", ["roc_auc_ovr", "neg_brier_score", *COMMON])],
)
def test_streaming_is_partial_fit_by_hand(cuts, y, names):
    table = columns(y, "weight").sort_values(y)
    scoring = {name: get_scorer(name) for name in names} | {"k": make_scorer(cohen_kappa_score)}
    ours = dcv.search(
        MODEL,
        {"sgdclassifier__alpha": [0.1, 1]},
        cut(table, cuts),
        y,
        cv=2,
        scoring=scoring,
        sample_weight="weight",
        epochs=2,
    )
    assert ways(ours) == {"streamed"}
    expected = []
    for alpha in (0.1, 1):
        model = clone(MODEL).set_params(sgdclassifier__alpha=alpha)
        for train, test in pairs_of(cut(table), 2, y=y, classifies=True):
            fit, rows = by_hand(model, table, y, train, cuts, 2), table.iloc[test]
            expected += [
                scorer(fit, rows[FEATURES], rows[y], sample_weight=rows.weight)
                for scorer in scoring.values()
            ]
    np.testing.assert_allclose(ours.scores.score, expected, rtol=1e-9)
    best = by_hand(clone(MODEL).set_params(**ours.best_params), table, y, np.arange(240), cuts, 2)
    np.testing.assert_allclose(ours.best_model[-1].coef_, best[-1].coef_)


def test_a_pass_reads_each_partition_once():
    X, y, reads = counting_reads()
    model = make_pipeline(StandardScaler(), Normalizer(), SGDRegressor())
    dcv.search(model, {"sgdregressor__alpha": [0.1, 1]}, X, y, epochs=3, refit=False)
    assert len(reads) == 4 * (1 + 3 + 1)


def test_memory_changes_no_number_and_a_failure_is_a_row(request):
    models = {
        "streamed": make_pipeline(StandardScaler(), SGDRegressor()),
        "bad": SGDRegressor(alpha=-1),
        "ridge": Ridge(),
    }
    table = cut(columns("y"), "even")
    roomy = dcv.evaluate(models, table, "y", epochs=1)
    request.getfixturevalue("small_workers")
    tight = dcv.evaluate(models, table, "y", epochs=1)
    assert ways(tight) == {"streamed", "exact"}
    assert list(tight.scores.status) == ["ok"] * 5 + ["failed"] * 5 + ["ok"] * 5
    np.testing.assert_array_equal(tight.scores.score, roomy.scores.score)


def test_what_cannot_be_streamed_is_refused():
    table = columns("label")
    with pytest.raises(ValueError, match="a scorer looks at the model"):
        dcv.evaluate(MODEL, cut(table), "label", epochs=1, scoring=lambda model, X, y: 0)
    with pytest.raises(ValueError, match="partitioned"):
        dcv.evaluate(MODEL, table, "label", epochs=1)
    with pytest.raises(ValueError, match="epochs"):
        dcv.evaluate(MODEL, cut(table), "label", epochs=0)


def test_frozen_steps_are_not_trained_and_stateless_ones_learn_their_columns():
    table = columns("y")
    frozen = FrozenEstimator(StandardScaler().fit(table[FEATURES][:10]))
    model = FrozenEstimator(SGDRegressor(max_iter=1, tol=None).fit(np.eye(3), [1, 2, 3]))
    before = pickle.dumps((frozen, model))
    models = {
        "frozen": make_pipeline(frozen, model),
        "frames": make_pipeline(Normalizer().set_output(transform="pandas"), SGDRegressor()),
    }
    results = dcv.evaluate(models, cut(table), "y", cv=KFold(3), scoring="r2", epochs=2)
    assert pickle.dumps((frozen, model)) == before and results.scores["score"].notna().all()
    expected = cross_val_score(models["frozen"], table[FEATURES], table["y"], cv=3)
    np.testing.assert_allclose(results.scores["score"][:3], expected)
