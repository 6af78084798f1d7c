"""Awkward data for ensembles, and the comparison of responses with those of separate fits."""

import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from dcv.splits.drawn import Listed
from tests.parity import answered_by, classification_data, n_twins, regression_data
from tests.shortcuts import separate_fits

FORMS = ("plain", "ties", "float32", "frame", "sparse", "nan", "list")
sizes = st.lists(st.integers(1, 9), min_size=2, max_size=4).filter(lambda s: len(set(s)) > 1)


def some_of(**choices):
    """Dicts that set any of these parameters."""
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


@st.composite
def tables(draw, classify, forms=FORMS):
    """X, y and fit arguments."""
    seed, n_rows = draw(st.integers(0, 999)), draw(st.integers(30, 90))
    draws = np.random.default_rng(seed)
    X, y = regression_data(n_rows, seed)
    form = draw(st.sampled_from(forms))
    X = {
        "ties": X.round() // 2,
        "float32": np.asfortranarray(X, np.float32),
        "frame": pd.DataFrame(X, columns=list("abcd")),
        "sparse": sp.csr_matrix(X * (X > 1.5)),
        "nan": np.where(draws.random(X.shape) < 0.1, np.nan, X),
        "list": X.tolist(),
    }.get(form, X)
    target = draw(st.sampled_from(["usual", "other type", "usual too", "odd"]))
    if classify:
        y = classification_data(n_rows, draw(st.integers(2, 4)), seed)[1]
        if target == "odd":
            y[0] = y.max() + 1  # a class that the training rows lack
        y = np.array(list("edcba"))[y] if target == "other type" else y
    else:
        y = np.abs(y) + 0.1
        y = {"other type": np.ceil(y).astype(int), "odd": np.column_stack([y, y**2])}.get(target, y)
    weights = draws.integers(0, 4, n_rows) / 2
    return X, y, draw(st.sampled_from([{}, {}, {"sample_weight": weights}]))


def first_third_held_out(y):
    test, train = np.split(np.arange(len(y)), [len(y) // 3])
    return Listed([(train, test)], len(y))


def run(model, grid, X, y, fit_params=None, **request):
    splits, scoring = first_third_held_out(y), None if is_classifier(model) else "r2"
    return separate_fits.run(model, grid, X, y, splits, scoring, fit_params=fit_params, **request)


def assert_like_separate_fits(name, model, grid, X, y, fit_params=None, tolerance=0.0, n_fits=1):
    """Every response is that of a separate fit, and the shortcut gave it unless the fit fails."""
    methods = tuple(
        m for m in ("predict", "predict_proba", "decision_function") if hasattr(model, m)
    )
    with warnings.catch_warnings(action="ignore"):
        outcomes = run(model, grid, X, y, fit_params, keep_responses=methods)
    split = first_third_held_out(y)[0]
    alone = list(separate_fits.separately(model, grid, X, y, split, methods, fit_params))
    for row, wanted in enumerate(alone):
        if wanted is None:
            assert n_twins(outcomes) or not outcomes.shared[row, 0]
            assert any((row, 0) in cells for cells in outcomes.failures.values())
            continue
        for method, want in wanted.items():
            got = outcomes.kept["responses"][row, 0].by_method[method]
            if tolerance and want.dtype.kind == "f":
                assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)
            else:
                assert_array_equal(got, want, strict=True)
    if None not in alone:
        assert answered_by(outcomes, name) >= outcomes.shape[0] - n_twins(outcomes), (
            outcomes.shortcuts
        )
        assert outcomes.shared.all()
        assert n_fits in (None, outcomes.n_fits)
    return outcomes
