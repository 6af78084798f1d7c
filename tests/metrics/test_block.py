import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.metrics import get_scorer, make_scorer

from dcv.metrics import Block, Targets, block_metric

MEANS = [
    "accuracy",
    "neg_mean_absolute_error",
    "neg_mean_squared_error",
    "neg_mean_squared_log_error",
    "neg_mean_absolute_percentage_error",
    "neg_log_loss",
    "neg_brier_score",
]
OTHERS = ["r2", "f1_macro", "roc_auc", "average_precision", "neg_median_absolute_error"]
WORDS = ["b", "a", "b", "c"]


def binary_block(counts=None, reshape=lambda values: values):
    rng = np.random.default_rng(0)
    chance = rng.random((3, 1, 40))
    responses = {
        "predict": reshape((chance > 0.5).astype(int)),
        "predict_proba": reshape(np.stack([1 - chance, chance], axis=-1)),
    }
    return Block(Targets.of(np.arange(40) % 2), np.arange(40)[None], responses, [0, 1], counts)


@pytest.mark.parametrize(
    "y",
    [
        WORDS,
        np.array(WORDS),
        pd.Series(WORDS, index=[3, 2, 1, 0]),
        pd.Series(WORDS, dtype="string"),
        pd.Series(pd.Categorical(WORDS, categories=["z", "c", "b", "a"])),
        pd.Series([5, 2, 5, 7], dtype="Int64"),
        pd.Series([5, 2, 5, 7], dtype="category"),
        pl.Series(WORDS),
        pl.Series(WORDS, dtype=pl.Categorical),
        pl.Series([5.0, 2.0, 5.0, 7.0]),
    ],
)
def test_containers_give_the_same_codes(y):
    assert Targets.of(y).codes.tolist() == [1, 0, 1, 2]


@pytest.mark.parametrize(
    ("y", "weights"),
    [
        (None, None),
        ([], None),
        (np.zeros((2, 2, 2)), None),
        ([["a"], ["b"]], None),
        ([1, 2], np.eye(2)),
        ([[1], [1, 2]], None),
        ([1.0, np.nan], None),
        ([1, "a"], None),
        (np.array([1, 2], dtype=object), None),
        (pd.Series(["a", None], dtype="string"), None),
        (pl.Series([1, None]), None),
        ([1, 2], [1.0]),
        ([1, 2], ["a", "b"]),
    ],
)
def test_unusable_targets_are_refused(y, weights):
    assert Targets.of(y, weights) is None


@pytest.mark.parametrize(
    "scorer",
    [
        lambda model, X, y: 0,
        get_scorer("f1_samples"),
        get_scorer("neg_mean_poisson_deviance"),
        make_scorer(metrics.accuracy_score, normalize=False),
        make_scorer(metrics.f1_score, average=None),
        make_scorer(metrics.f1_score, average="macro", pos_label=0),
        make_scorer(metrics.fbeta_score),
        make_scorer(metrics.jaccard_score, zero_division=np.nan),
        make_scorer(metrics.log_loss),
        make_scorer(metrics.roc_auc_score, max_fpr=0.1),
    ],
)
def test_scorers_not_understood_have_no_block_metric(scorer):
    assert block_metric(scorer) is None


@pytest.mark.parametrize("name", MEANS)
def test_row_scores_average_to_the_score(name):
    metric, block = block_metric(get_scorer(name)), binary_block()
    np.testing.assert_allclose(metric.row_scores(block).mean(axis=-1), metric(block), 1e-14)


@pytest.mark.parametrize("name", OTHERS)
def test_other_metrics_have_no_row_scores(name):
    assert block_metric(get_scorer(name)).row_scores(binary_block()) is None


@pytest.mark.parametrize("name", MEANS + OTHERS)
def test_a_resampled_block_scores_as_a_new_one(name):
    metric, block = pickle.loads(pickle.dumps(block_metric(get_scorer(name)))), binary_block()
    for counts in np.random.default_rng(0).poisson(1, (2, 5, 40)):
        counts[0] = 0
        scores = metric(block.resampled(counts))
        np.testing.assert_array_equal(scores, metric(binary_block(counts)))
        assert np.isnan(scores[:, 0]).all()
        assert not np.isnan(scores[:, 1:]).any()


@pytest.mark.parametrize("name", MEANS + OTHERS)
@pytest.mark.parametrize(
    "reshape", [lambda r: r[..., None], lambda r: r[:, :, 1:], lambda r: r.astype(str)]
)
def test_odd_responses_give_nan(name, reshape):
    scores = block_metric(get_scorer(name))(binary_block(reshape=reshape))
    np.testing.assert_array_equal(scores, np.full((3, 1), np.nan), strict=True)
