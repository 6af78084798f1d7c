"""Compare the responses that the engine keeps with those of separate scikit-learn fits."""

import warnings
from contextlib import suppress

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.utils import _safe_indexing

from dcv.splits.drawn import draw_splits
from dcv.splits.recipes import Splits
from tests.parity import assert_same_scores, both, run_grid


def run(model, grid, X, y, cv=3, scoring=None, **request):
    if not isinstance(cv, Splits):
        cv = draw_splits(KFold(cv), X, y)
    scoring = scoring or ("accuracy" if is_classifier(model) else "neg_mean_squared_error")
    return run_grid(model, grid, X, y, cv, get_scorer(scoring), **request)


def separately(model, grid, X, y, split, methods, fit_params=None):
    """For each candidate, scikit-learn's responses by method; None where it raises."""
    arguments = {name: value[split.train] for name, value in (fit_params or {}).items()}
    for params in ParameterGrid(grid):
        responses = None
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            alone = clone(model).set_params(**params)
            alone.fit(_safe_indexing(X, split.train), _safe_indexing(y, split.train), **arguments)
            responses = {m: getattr(alone, m)(_safe_indexing(X, split.test)) for m in methods}
        yield responses


def same_responses(model, grid, X, y, methods=("predict",), cv=3, within=0.0, fit_params=None):
    """`within` is a share of the largest response. Returns the engine's outcomes."""
    splits = cv if isinstance(cv, Splits) else draw_splits(KFold(cv), X, y)
    scoring = "accuracy" if is_classifier(model) else None
    outcomes = run(
        model, grid, X, y, splits, scoring, keep_responses=methods, fit_params=fit_params
    )
    for number in range(len(splits)):
        for row, want in enumerate(
            separately(model, grid, X, y, splits[number], methods, fit_params)
        ):
            kept = outcomes.kept_table("responses")[row, number]
            if want is None:
                assert kept is None or len(kept.by_method) < len(methods)
                continue
            for name, response in want.items():
                got, where = (
                    kept.by_method[name],
                    f"{ParameterGrid(grid)[row]} {name} split {number}",
                )
                if within and response.dtype.kind == "f":
                    atol = within * np.abs(response).max()
                    assert_allclose(got, response, rtol=0, atol=atol, err_msg=where)
                else:
                    assert_array_equal(got, response, err_msg=where)
    return outcomes


def same_through_calls(model, name, values, X, y, scoring=None, rtol=1e-9):
    """A search with train scores, a validation curve and a nested search."""

    def calls(module):
        settings = {"cv": 3, "scoring": scoring}
        search = module.GridSearchCV(model, {name: values}, return_train_score=True, **settings)
        curve = module.validation_curve(
            model, X, y, param_name=name, param_range=values, **settings
        )
        nested = module.cross_validate(search, X, y, cv=2)
        return search.fit(X, y).cv_results_, curve, nested

    want, got = both(calls)
    means = [key for key in want[0] if key.startswith("mean_t")]
    assert_allclose([got[0][key] for key in means], [want[0][key] for key in means], rtol=rtol)
    assert_allclose(got[1], want[1], rtol=rtol)
    assert_same_scores(want[2], got[2], rtol)


def reasons(outcomes):
    return " ".join(use.declined_because or "" for use in outcomes.shortcuts)


def refusals(outcomes):
    """Why shortcuts declined, given that none answered."""
    assert all(use.declined_because for use in outcomes.shortcuts)
    return reasons(outcomes)


def warned(outcomes, text):
    """The candidates that were given a warning with this text."""
    return sorted({row for row, warning in outcomes.warnings if text in warning.text})
