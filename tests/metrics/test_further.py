"""The metrics that scikit-learn lacks, against other implementations, alone and in blocks."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit, softmax
from sklearn import metrics
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from dcv.metrics import Block, Targets, block_metric, resolve_metrics
from dcv.metrics.forecasts import naive_errors
from dcv.metrics.names import function_named

N = 150


def by_block(name, y, method, response, counts, classes=None, weights=None):
    (metric,) = resolve_metrics(name)
    rows, responses = np.arange(len(response))[None], {method: response[None, None]}
    block = Block(Targets.of(y, weights), rows, responses, classes, counts)
    return block_metric(metric.scorer)(block)[0]


def resamples(draws, n_rows=N):
    counts = draws.multinomial(n_rows, np.full(n_rows, 1 / n_rows), 4).astype(np.uint8)
    return counts, [np.repeat(np.arange(n_rows), each) for each in counts]


@pytest.mark.parametrize("labels", [[0, 1], [1, 2], ["no", "yes"], [0, 1, 2]])
@pytest.mark.parametrize("name", ["specificity", "npv"])
def test_negative_shares_are_recall_and_precision_of_the_other_rows(name, labels):
    draws, labels = np.random.default_rng(0), np.array(labels)
    y, predicted, weights = *draws.choice(labels, (2, N)), draws.random(N)
    plain = {"specificity": metrics.recall_score, "npv": metrics.precision_score}[name]
    counts, samples = resamples(draws)
    positives = labels[1:] if len(labels) == 2 else labels
    want = [
        np.mean([plain(y[r] != p, predicted[r] != p, sample_weight=weights[r]) for p in positives])
        for r in samples
    ]
    alone = [function_named(name)(y[r], predicted[r], sample_weight=weights[r]) for r in samples]
    np.testing.assert_allclose(alone, want)
    np.testing.assert_allclose(
        by_block(name, y, "predict", predicted, counts, labels, weights), want
    )


def test_a_negative_share_knows_the_positive_class_of_rows_that_lack_it():
    assert function_named("specificity")(["a", "a"], ["a", "a"], labels=["a", "b"]) == 1
    with pytest.warns(UserWarning, match="no prediction is negative"):
        assert function_named("npv")([0, 1], [1, 1]) == 0


def recalibrated(name, events, chances, weights):
    x, fit = logit(chances), {"family": sm.families.Binomial(), "freq_weights": weights}
    if name == "calibration_slope":
        return sm.GLM(events * 1.0, sm.add_constant(x), **fit).fit(tol=1e-12).params[1]
    return sm.GLM(events * 1.0, np.ones(len(x)), offset=x, **fit).fit(tol=1e-12).params[0]


@pytest.mark.parametrize(("n_classes", "stretch"), [(2, 0.01), (2, 1), (2, 4), (3, 1.5)])
@pytest.mark.parametrize("name", ["calibration_slope", "calibration_intercept"])
def test_calibration_is_that_of_statsmodels(name, n_classes, stretch):
    draws, classes = np.random.default_rng(1), np.arange(n_classes)
    logits, weights = draws.normal(size=(N, n_classes)), draws.random(N)
    y = (logits + draws.gumbel(size=logits.shape)).argmax(axis=1)
    chances = softmax(stretch * logits + classes, axis=1)
    counts, samples = resamples(draws)
    positives = classes[1:] if n_classes == 2 else classes
    want = [
        np.mean([recalibrated(name, y[r] == c, chances[r, c], weights[r]) for c in positives])
        for r in samples
    ]
    given = chances[:, positives].squeeze()
    alone = [function_named(name)(y[r], given[r], sample_weight=weights[r]) for r in samples]
    np.testing.assert_allclose(alone, want, rtol=1e-6)
    together = by_block(name, y, "predict_proba", chances, counts, classes, weights)
    np.testing.assert_allclose(together, want, rtol=1e-6)


def test_calibration_has_no_value_where_no_finite_one_fits():
    slope, intercept = map(function_named, ("calibration_slope", "calibration_intercept"))
    assert np.isnan(slope([0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9]))
    assert np.isnan(slope([0, 1, 0, 1], [0.3] * 4))
    assert np.isnan(intercept([1, 1], [0.2, 0.6], labels=[0, 1]))
    assert intercept([0, 1, 0, 1], [expit(-9)] * 4) == pytest.approx(9)
    assert np.isnan(slope([0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 0]))


@pytest.mark.parametrize("name", ["calibration_slope", "calibration_intercept"])
def test_calibration_leaves_out_probabilities_of_0_and_1(name):
    draws = np.random.default_rng(2)
    risk = expit(draws.normal(0, 2, N))
    y, votes = (draws.random(N) < risk) * 1, draws.binomial(5, risk) / 5
    (counts, samples), doubts = resamples(draws), (votes > 0) & (votes < 1)
    want = [recalibrated(name, y[r][doubts[r]], votes[r][doubts[r]], None) for r in samples]
    alone = [function_named(name)(y[r], votes[r]) for r in samples]
    together = by_block(
        name, y, "predict_proba", np.c_[1 - votes, votes], counts, np.arange(2), None
    )
    np.testing.assert_allclose([alone, together], [want, want], rtol=1e-6)


@pytest.mark.parametrize("n_rows", [7, 64, N])
def test_concordance_is_that_of_scikit_survival_with_ties(n_rows):
    draws = np.random.default_rng(2)
    risk = draws.normal(size=n_rows).round(1)
    y = Surv.from_arrays(draws.random(n_rows) < 0.7, np.ceil(5 * draws.exponential(np.exp(-risk))))
    counts, samples = resamples(draws, n_rows)
    want = [concordance_index_censored(y["event"][r], y["time"][r], risk[r])[0] for r in samples]
    np.testing.assert_allclose([function_named("c_index")(y[r], risk[r]) for r in samples], want)
    np.testing.assert_allclose(by_block("c_index", y, "predict", risk, counts), want)
    weighted = function_named("c_index")(y[["time", "event"]], risk, sample_weight=counts[0])
    assert weighted == pytest.approx(want[0])


def test_ndcg_is_the_mean_of_scikit_learns_over_the_queries():
    draws = np.random.default_rng(3)
    queries, relevance = draws.integers(12, size=N), draws.integers(4, size=N)
    relevance[queries == 0] = 0
    scores, times = draws.normal(relevance).round(), draws.integers(3, size=(4, 12))
    each = [
        metrics.ndcg_score([relevance[queries == q]], [scores[queries == q]]) for q in range(12)
    ]
    y = np.column_stack([relevance, queries])
    assert function_named("ndcg")(y, scores) == pytest.approx(np.mean(each))
    found = by_block("ndcg", y, "predict", scores, times[:, queries])
    np.testing.assert_allclose(found, times @ each / times.sum(axis=1))


def test_naive_errors_follow_each_series_in_time():
    y, time = np.array([1, 2, 4, 100, 110, 130]), np.array([0, 1, 2, 0, 1, 2])
    assert naive_errors(y, time, None, [slice(None), [0, 1, 3, 4]]).tolist() == [8.25, 5.5]
    mixed = [5, 0, 3, 2, 4, 1]
    assert naive_errors(y[mixed], time[mixed], (y[mixed] > 50) * 1, [slice(None)]) == 8.25
    with pytest.raises(ValueError, match="each row's series"):
        naive_errors(np.arange(20), np.arange(20) // 2, None, [slice(None)])
