"""Pipelines of awkward user steps give scikit-learn's scores, whatever dcv shares among them."""

import copy
import functools
import pickle
import random
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.utils import Bunch

import dcv
import dcv.model_selection as ours
from dcv.core.options import Options
from dcv.planning.planner import make_plan
from dcv.splits.drawn import draw_splits
from dcv.worker.request import Candidate, Job, Request, Scorer
from tests.models import Probe, count, note
from tests.parity import both, classification_data, regression_data, same_search

X, y = classification_data(45)


class Box:
    def __init__(self, rows):
        self.rows = rows


def cells(rows):
    column = np.empty(len(rows), object)
    column[:] = [list(row) for row in rows]
    return column


# For each container: how to make it from an array, and how to list its writable rows.
CONTAINERS = {
    "array": (np.array, lambda X: X),
    "lists": (lambda X: X.tolist(), lambda X: X),
    "records": (lambda X: [dict(enumerate(row)) for row in X], lambda X: X),
    "dict": (lambda X: {"rows": np.array(X)}, lambda X: X["rows"]),
    "tuple": (lambda X: (np.array(X), "name"), lambda X: X[0]),
    "bunch": (lambda X: Bunch(rows=np.array(X)), lambda X: X.rows),
    "box": (lambda X: Box(np.array(X)), lambda X: X.rows),
    "objects": (cells, lambda X: X),
    "frame of lists": (lambda X: pd.DataFrame({"row": cells(X)}), lambda X: X["row"]),
    "generator": (lambda X: (list(row) for row in X), list),
    "masked": (np.ma.array, lambda X: X.data),
    "sparse": (sp.csr_array, lambda X: X.data.reshape(X.shape)),
}


class Awkward(TransformerMixin, BaseEstimator):
    """Takes one container and gives another, after doing what `habit` says."""

    def __init__(self, takes="array", gives="array", habit="none", amount=1.0, log=None):
        self.takes, self.gives, self.habit = takes, gives, habit
        self.amount, self.log = amount, log

    def fit(self, X, y=None):
        note(self.log, "fit")
        self.draws_, self.n_calls_ = np.random.default_rng(0), 0
        if self.habit == "writes y":
            y[:6] = 1 - y[:6]
        if self.habit == "holds a lock":
            self.lock_ = threading.Lock()
        return self

    def transform(self, X):
        rows = CONTAINERS[self.takes][1](X)
        if self.habit in ("writes", "passes on"):
            for row in rows:
                row[0] += self.amount * row[1] if self.habit == "writes" else 0
            if self.takes == self.gives != "generator":
                return X
        values = np.array([[row[place] for place in range(4)] for row in rows])
        if self.habit == "draws":
            values += self.draws_.normal(size=values.shape)
        if self.habit == "counts":
            self.n_calls_ += 1
            values[:, 0] += self.n_calls_
        values[:, 2] *= self.amount
        return CONTAINERS[self.gives][0](values)


HABITS = ["none", "passes on", "writes", "writes y", "draws", "counts", "holds a lock"]


@settings(max_examples=80, phases=[Phase.generate])
@given(st.data())
def test_a_search_over_awkward_steps_gives_scikit_learns_scores(data):
    inner = st.lists(st.sampled_from(["array", *CONTAINERS]), max_size=2)
    kinds = ["array", *data.draw(inner), "array"]
    steps = [
        (f"s{place}", Awkward(*kinds[place : place + 2], data.draw(st.sampled_from(HABITS))))
        for place in range(len(kinds) - 1)
    ]
    last, grid = data.draw(
        st.sampled_from(
            [
                (LogisticRegression(), {"last__C": [0.1, 10]}),
                (KNeighborsClassifier(), {"last__n_neighbors": [3, 5]}),
                (LogisticRegression(), {}),
            ]
        )
    )
    varied = data.draw(st.sets(st.sampled_from([name for name, _ in steps]), max_size=1))
    same_search(
        Pipeline([*steps, ("last", last)]),
        grid | {f"{name}__amount": [1.0, -2.0] for name in varied},
        X,
        y,
        cv=2,
        scoring=data.draw(st.sampled_from(["neg_log_loss", ["accuracy", "neg_log_loss"]])),
        return_train_score=data.draw(st.booleans()),
        error_score="raise",
    )


@pytest.mark.parametrize("kind", ["lists", "records", "frame of lists", "bunch", "generator"])
def test_what_follows_an_awkward_container_is_still_shared(tmp_path, kind):
    model = make_pipeline(Awkward(gives=kind), Awkward(kind, log=tmp_path / "log"), Ridge())
    ours.GridSearchCV(model, {"ridge__alpha": range(1, 6)}, cv=3, refit=False).fit(X, y)
    assert count(tmp_path / "log", "fit") == 3


@pytest.mark.parametrize("kind", ["lists", "records", "objects", "frame of lists"])
def test_a_step_cannot_write_to_containers_inside_the_callers_rows(kind):
    rows = CONTAINERS[kind][0](X)
    before = pickle.dumps(copy.deepcopy(rows))
    model = make_pipeline(Awkward(kind, habit="writes"), LogisticRegression())
    search = ours.GridSearchCV(model, {"awkward__amount": [1.0, 1.0]}, scoring="neg_log_loss")
    first, second = search.fit(rows, y).cv_results_["mean_test_score"]
    assert first == second and pickle.dumps(copy.deepcopy(rows)) == before


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_seeded_step_of_scikit_learn_that_draws_when_it_transforms(is_nested, anywhere):
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    step = IterativeImputer(sample_posterior=True, random_state=0, max_iter=1)
    step = make_column_transformer((step, [0, 1, 2, 3])) if is_nested else step
    model, grid = make_pipeline(step, LogisticRegression()), {"logisticregression__C": [0.1, 1]}
    same_search(model, grid, holed, y, scoring=["accuracy", "roc_auc"], return_train_score=True)


def test_a_shortcut_scores_training_rows_in_the_splitters_order():
    X, y = regression_data(90)
    order = np.argsort(y)
    cv = [(order[a], order[b]) for a, b in ours.TimeSeriesSplit(3).split(order)]
    scaled = make_scorer(lambda t, p: np.abs(t - p).mean() / np.abs(np.diff(t)).mean())
    grid = {"alpha": [1, 2]}
    _, got = same_search(Ridge(), grid, X, y, cv=cv, scoring=scaled, return_train_score=True)
    assert got.results_.work.n_fits < 6


def test_blocks_of_fixed_predictions_keep_the_order_in_which_they_were_drawn():
    y = np.arange(60.0)
    steps = make_scorer(lambda true, _: np.mean(np.diff(true) == 1))
    ours = dcv.bootstrap_predictions(y, y, scoring=steps, block=10, n_replicates=20)
    plain = dcv.bootstrap_statistic(
        lambda v: np.mean(np.diff(v) == 1), y, block=10, n_replicates=20
    )
    np.testing.assert_allclose(ours.scores["score"], plain.scores["score"])


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(n_estimators=2),
        make_pipeline(GaussianRandomProjection(2), SGDRegressor(max_iter=2, tol=None)),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_returned_models_hold_nothing_of_dcv_and_no_seed(model, anywhere):
    for fitted in ours.cross_validate(model, X, y, return_estimator=True)["estimator"]:
        assert b"dcv" not in pickle.dumps(fitted)
        assert all(v is None for k, v in fitted.get_params().items() if k.endswith("random_state"))


def test_a_frozen_model_is_left_as_it_was():
    forest = RandomForestClassifier(2).fit(X, y)
    frozen = FrozenEstimator(forest)
    before = pickle.dumps(frozen)
    want, got = both(lambda module: module.cross_val_score(frozen, X, y))
    assert want.tolist() == got.tolist() and pickle.dumps(frozen) == before


def test_unseeded_programs_keep_their_global_generator():
    """Its draws are those that the fits took, as in scikit-learn; none is replayed."""
    original, seen = np.random.mtrand.get_bit_generator(), []
    np.random.mtrand.set_bit_generator(own := np.random.MT19937(1))

    def scorer(model, X, y):
        seen.append((np.random.mtrand.get_bit_generator(), np.random.random()))
        return 0.0

    try:
        dcv.evaluate({"a": Probe(), "b": Probe(1.0)}, X, y * 1.5, scoring=scorer)
        dcv.bootstrap_statistic(lambda rows: scorer(None, None, None), y, n_replicates=20)
    finally:
        np.random.mtrand.set_bit_generator(original)
    generators, draws = zip(*seen, strict=True)
    assert set(generators) == {own}
    assert list(draws) == np.random.RandomState(np.random.MT19937(1)).random(len(draws)).tolist()


class ReadsSettings(Probe):
    def fit(self, X, y):
        self.mean_ = (np.geterr()["divide"] == "raise") + 2 * pd.options.compute.use_bottleneck
        return self


def test_workers_have_the_callers_settings_for_one_call_only(anywhere):
    def prediction():
        return set(ours.cross_val_predict(ReadsSettings(), X, y * 1.0).tolist())

    with np.errstate(divide="raise"), pd.option_context("compute.use_bottleneck", False):
        assert prediction() == {1}
    assert prediction() == {2}


class ShortOfMemory(Probe):
    def predict(self, X):
        if self.log.with_name("short").exists():
            raise MemoryError
        return super().predict(X)


@pytest.mark.parametrize("scoring", ["r2", ["r2", "neg_max_error"], "own"])
@pytest.mark.filterwarnings("ignore")
def test_a_passing_error_while_scoring_is_tried_again(tmp_path, scoring):
    if scoring == "own":
        scoring = {"r2": "r2", "own": lambda model, X, y: model.predict(X).sum()}
    model = ShortOfMemory(log=tmp_path / "log")
    search = ours.GridSearchCV(model, {"shift": [1]}, scoring=scoring, refit=False, cv=2)
    name = "mean_test_score" if scoring == "r2" else "mean_test_r2"
    with dcv.options(store=tmp_path / "run"):
        (tmp_path / "short").touch()
        assert np.isnan(search.fit(X, y * 1.0).cv_results_[name]).all()
        (tmp_path / "short").unlink()
        assert np.isfinite(search.fit(X, y * 1.0).cv_results_[name]).all()


def first_values(rows):
    return np.array([[row["value"], row["parent"] is PARENT] for row in rows])


PARENT = {"children": []}


def test_rows_that_refer_to_each_other_are_passed_as_they_are():
    rows = PARENT["children"] = [{"value": value, "parent": PARENT} for value in X[:, 0]]
    model = make_pipeline(FunctionTransformer(first_values), Ridge(fit_intercept=False))
    same_search(model, {"ridge__alpha": [1, 2]}, rows, y, refit=True, error_score="raise")


def test_a_column_of_lists_keeps_its_name_and_attributes():
    column = pd.Series(cells(X), name="rows")
    column.attrs["scale"] = 2
    step = FunctionTransformer(lambda s: np.stack(s)[:, : s.attrs["scale"] + len(s.name) - 4])
    same_search(
        make_pipeline(step, Ridge()), {"ridge__alpha": [1, 2]}, column, y, error_score="raise"
    )


def add_in_place_to_first(pair, amount):
    np.add(pair[0], amount * pair[0][:, :1] ** 2, out=pair[0])
    return pair[1]


def test_a_step_may_return_one_array_twice():
    steps = FunctionTransformer(lambda X: (X, X)), FunctionTransformer(add_in_place_to_first)
    grid = {"functiontransformer-2__kw_args": [{"amount": 1}, {"amount": 2}]}
    same_search(make_pipeline(*steps, Ridge()), grid, X, y, error_score="raise")


class KeepsWhatItReturns(TransformerMixin, BaseEstimator):
    def fit_transform(self, X, y=None):
        self.rows_ = X
        return X

    fit = fit_transform

    def transform(self, X):
        return X + self.rows_.mean(axis=0)


class Seeds(Awkward):
    def fit(self, X, y=None):
        random.seed(1)
        return super().fit(X, y)


class Draws(Probe):
    def fit(self, X, y):
        self.mean_ = random.random() + self.shift
        return self


def test_what_a_step_leaves_behind_reaches_every_candidate():
    model = make_pipeline(KeepsWhatItReturns(), StandardScaler(copy=False), Ridge())
    same_search(model, {"ridge__alpha": [1, 100]}, X, y, error_score="raise")
    same_search(
        make_pipeline(Seeds(), Draws()), {"draws__shift": [0, 1]}, X, y, error_score="raise"
    )


def test_a_scorer_that_refits_the_model_changes_no_other_candidate():
    def scorer(model, X, y):
        score = model.score(X, y)
        model[:-1].fit(X * 3)
        return score

    same_search(
        make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 2]}, X, y, scoring=scorer
    )


def test_a_metric_that_writes_to_the_predictions_changes_nothing_else():
    def clipped(true, predicted):
        predicted[:] = 0
        return 0.0

    scoring = {"clipped": make_scorer(clipped), "r2": "r2"}
    both_metrics = dcv.evaluate(Ridge(), X, X[:, 0], scoring=scoring, predictions=True)
    alone = dcv.evaluate(Ridge(), X, X[:, 0], scoring="r2", predictions=True)
    assert both_metrics.predictions.equals(alone.predictions)
    assert both_metrics.summary()["estimate"].iloc[1] == alone.summary()["estimate"].item()


@functools.wraps(mean_absolute_error)
def disguised(true, predicted):
    return 0.0


@pytest.mark.parametrize("where", ["nowhere", "a wrapped metric", "the rows", "a patched method"])
def test_users_code_is_found(monkeypatch, where):
    if where == "a patched method":
        monkeypatch.setattr(Ridge, "predict", first_values)
    rows = [Box(row) for row in X] if where == "the rows" else X
    metric = make_scorer(disguised if where == "a wrapped metric" else mean_absolute_error)
    splits = draw_splits(ours.KFold(), X, y)
    request = Request([Candidate(Ridge())], splits, [Scorer("mae", metric)], seed=0)
    assert make_plan(Job(rows, y), request, Options()).has_users_code == (where != "nowhere")
