"""A study that keeps only a sample of its responses has the same intervals after it is loaded."""

import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_multilabel_classification, make_regression
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier

import dcv
from dcv.store import trials

NEIGHBOURS = KNeighborsClassifier(), {"n_neighbors": [3, -1, 5, 9]}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize(
    ("model", "space", "data", "scoring"),
    [
        (Ridge(), {"alpha": [1, 10, 100]}, make_regression(120, 4, random_state=0), "r2"),
        (*NEIGHBOURS, make_classification(120, random_state=0), ["roc_auc", "f1"]),
        (*NEIGHBOURS, make_multilabel_classification(120, random_state=0), "roc_auc"),
    ],
)
def test_samples_come_back_whole(model, space, data, scoring, tmp_path, monkeypatch):
    monkeypatch.setattr("dcv.studies.design.MOST_RESPONSES", 100)
    with dcv.options(store=tmp_path):
        results = dcv.search(model, space, *data, scoring=scoring)
    pd.testing.assert_frame_equal(dcv.load(tmp_path).summary(), results.summary(), check_exact=True)

    monkeypatch.setattr(trials, "fill_samples", lambda table, blocks: None)
    assert not dcv.load(tmp_path).summary()["low"].equals(results.summary()["low"])
