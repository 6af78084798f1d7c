"""Compare a grid search with scikit-learn's in its scores, failures and warnings."""

import warnings

import sklearn.model_selection as sk

import dcv.model_selection as ours
from tests.parity import assert_same_scores


def assert_same_search(model, grid, X, y, fit_params=None, **settings):
    def run(module):
        search = module.GridSearchCV(model, grid, **{"cv": 3, "refit": False, **settings})
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                answer = search.fit(X, y, **(fit_params or {})).cv_results_
            except (TypeError, ValueError) as error:
                answer = type(error)
        return answer, {(w.category, str(w.message).strip()[:40]) for w in caught}

    (want, wanted_warnings), (got, got_warnings) = run(sk), run(ours)
    assert got_warnings == wanted_warnings
    if isinstance(want, dict):
        assert_same_scores(want, got)
    else:
        assert got is want
