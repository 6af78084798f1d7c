"""Responses that are only kept cost a slow model no second prediction, and are its own."""

from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, NuSVC
from sklearn.utils import get_tags

import dcv
from dcv.worker.responding import recording_calls

METHODS = ("predict", "predict_proba", "decision_function")
PARTS = [("near", KNeighborsClassifier()), ("line", LogisticRegression())]
MODELS = [
    KNeighborsClassifier(4),
    KNeighborsClassifier(weights="distance"),
    SVC(),
    SVC(kernel="linear", decision_function_shape="ovo"),
    SVC(gamma=1e6),  # whose decision values are its intercepts
    NuSVC(nu=0.3),
    OneVsRestClassifier(SVC()),
    BaggingClassifier(SVC(), 2, random_state=0),
    BaggingClassifier(KNeighborsClassifier(), 2, max_features=2, random_state=0),
    HistGradientBoostingClassifier(max_iter=3),
    VotingClassifier(PARTS, voting="soft"),
    StackingClassifier(PARTS, cv=2),
]


def rows(n_classes):
    random, y = np.random.default_rng(0), np.arange(120) % n_classes
    return (random.normal(size=(120, 3)) + y[:, None]).round(), np.array(list("abcd"))[y]


@pytest.fixture
def costly_calls(monkeypatch):
    calls = Counter()
    slow = (KNeighborsClassifier, "kneighbors"), (SVC, "predict"), (SVC, "_decision_function")
    for kind, name in (*slow, (HistGradientBoostingClassifier, "_raw_predict")):
        plain = getattr(kind, name)

        def counted(self, *rows, plain=plain, **keywords):
            calls[id(self)] += 1
            return plain(self, *rows, **keywords)

        monkeypatch.setattr(kind, name, counted)
    return calls


@pytest.mark.parametrize(("n_classes", "wrap"), [(2, np.array), (4, np.array), (2, sp.csr_matrix)])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_all_responses_are_the_models_own_from_one_call(model, n_classes, wrap, costly_calls):
    X, y = rows(n_classes)
    wrap = wrap if get_tags(model).input_tags.sparse else np.array
    model = clone(model).fit(wrap(X[:80]), y[:80])
    methods, state = [name for name in METHODS if hasattr(model, name)], set(vars(model))
    want = {name: getattr(model, name)(wrap(X[80:])) for name in methods}
    for order in (methods, methods[::-1]):
        costly_calls.clear()
        with recording_calls(model) as replay:
            for name in order:
                np.testing.assert_array_equal(getattr(model, name)(wrap(X[80:])), want[name])
                replay.is_on = True
        assert set(costly_calls.values()) <= {1} and set(vars(model)) == state


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
@pytest.mark.parametrize("model", [KNeighborsClassifier(), SVC()])
def test_a_study_predicts_once_for_each_split_and_has_its_curves(model, scoring, costly_calls):
    with dcv.options(n_jobs=1, shortcuts=False):
        results = dcv.evaluate(model, *rows(2), cv=KFold(3), scoring=scoring)
    assert costly_calls.total() == 3
    assert len(results.curve("roc")) and "prediction" in results.predictions


def test_ties_are_broken_as_asked():
    X, y = rows(4)
    model, new = SVC(break_ties=True).fit(X, y), np.random.default_rng(0).normal(0, 3, (2000, 3))
    want = model.predict(new)
    with recording_calls(model):
        np.testing.assert_array_equal(model.predict(new), want)


class Mirrored(ClassifierMixin, BaseEstimator):
    """Predicts from other rows than it was given."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return X.toarray() if sp.issparse(X) else X

    def predict(self, X):
        return self.predict_proba(X[:, ::-1]).argmax(axis=1)


@pytest.mark.parametrize("wrap", [np.array, sp.csr_matrix])
def test_other_rows_get_their_own_answer(wrap):
    model, X = Mirrored().fit(None, [0, 1]), wrap(np.eye(2))
    with recording_calls(model) as replay:
        model.predict_proba(X)
        replay.is_on = True
        assert model.predict(X).tolist() == [1, 0]
