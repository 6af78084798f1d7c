import numpy as np
import pytest
import sklearn.model_selection as sk
from sklearn.linear_model import Ridge

import dcv
from tests.studies.cases import X, y


def test_select_takes_the_simplest_within_one_standard_error():
    alphas = np.logspace(-1, 2, 20)
    results = dcv.search(
        Ridge(), {"alpha": alphas}, X, y, cv=sk.RepeatedKFold(n_splits=4, n_repeats=3)
    )
    table = results.summary()
    best = table.loc[table["estimate"].idxmax()]
    close = table["candidate"][table["estimate"] >= best["estimate"] - best["std"] / 2]
    assert results.select({"alpha": "high"}) == close.iloc[-1] != best["candidate"]
    assert results.select({"alpha": list(alphas)}) == close.iloc[0]
    for simpler, message in (
        ({"alpah": "high"}, "Did you mean"),
        ({"alpha": "big"}, "'high', 'low'"),
    ):
        with pytest.raises(ValueError, match=message):
            results.select(simpler)
