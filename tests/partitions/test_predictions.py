import numpy as np
import pytest
from sklearn import metrics

import dcv
from dcv.splits import Bootstrap
from tests.partitions.tables import cut, frame, pairs_of


@pytest.mark.parametrize(
    ("scoring", "function", "groups"),
    [
        ("log_loss", metrics.log_loss, None),
        ("roc_auc", metrics.roc_auc_score, None),
        ("roc_auc", metrics.roc_auc_score, "shop"),
    ],
)
def test_replicates_are_the_metric_on_poisson_resamples(cuts, scoring, function, groups):
    table = frame().sort_values("label").assign(p=lambda t: 1 / (1 + np.exp(-t.a)))
    parts = cut(table, cuts)
    ours = dcv.bootstrap_predictions(
        parts.label,
        {"model": parts.p, "opposite": 1 - parts.p},
        scoring=scoring,
        n_replicates=9,
        groups=groups and parts[groups],
    )
    samples = [table.iloc[rows] for rows, _ in pairs_of(parts, Bootstrap(9), groups=groups)]
    expected = [
        function(s.label, p(s)) for p in (lambda s: s.p, lambda s: 1 - s.p) for s in samples
    ]
    np.testing.assert_allclose(ours.scores.score, expected, rtol=1e-9)
    summary = ours.summary()
    assert summary.estimate[0] == pytest.approx(function(table.label, table.p), rel=1e-9)
    assert summary.method[0] == ("jackknife" if groups else "bca")
    assert "poisson_weights" in set(ours.notes.code)


def test_the_interval_is_about_that_in_memory():
    table = frame()
    parts = cut(table, "one")
    ours = dcv.bootstrap_predictions(parts.y, parts.a + 100, n_replicates=1000).summary()
    theirs = dcv.bootstrap_predictions(table.y, table.a + 100, n_replicates=1000).summary()
    np.testing.assert_allclose(ours[["low", "high"]], theirs[["low", "high"]], atol=0.03)
