"""Probabilities of several labels that come as one array."""

import numpy as np
import pytest
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier

import dcv

NAMES = ["brier", "log_loss", "calibration_slope"]


@pytest.mark.parametrize("n_labels", [2, 3])
def test_their_scores_are_the_means_over_the_labels(n_labels):
    X, y = make_multilabel_classification(200, 4, n_classes=n_labels, n_labels=1, random_state=0)
    model, keywords = LogisticRegression(), {"scoring": NAMES, "cv": KFold(2)}
    each = [dcv.evaluate(model, X, label, **keywords).scores["score"] for label in y.T]
    together = dcv.evaluate(OneVsRestClassifier(model), X, y, **keywords).scores["score"]
    np.testing.assert_allclose(together, np.mean(each, axis=0), rtol=1e-6)

    def fixed(y, risk):
        return dcv.bootstrap_predictions(y, risk, scoring=NAMES, n_replicates=2).summary()[
            "estimate"
        ]

    risks = OneVsRestClassifier(model).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(
        fixed(y, risks), np.mean(list(map(fixed, y.T, risks.T)), axis=0), rtol=1e-6
    )
