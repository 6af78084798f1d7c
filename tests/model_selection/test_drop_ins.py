import inspect
import pickle
import re
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.model_selection as sk
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import dcv
import dcv.model_selection as ms
from tests.models import Probe, count
from tests.parity import assert_same_scores, both, classification_data, regression_data, same_search

X, y = regression_data()
_, labels = classification_data()
GROUPS, WEIGHTS = np.arange(60) // 5, np.arange(60) % 7 + 0.5
ALPHAS = {"alpha": [0.1, 30.0]}


@pytest.mark.parametrize("name", sk.__all__)
def test_every_name_has_its_signature(name):
    theirs, ours = (inspect.signature(getattr(m, name)).parameters.values() for m in (sk, ms))
    assert [(p.name, p.kind, repr(p.default)) for p in ours] == [
        (p.name, p.kind, repr(p.default)) for p in theirs
    ]
    assert name in ms.__all__


def test_awkward_inputs_give_the_same_scores(anywhere):
    texts = [f"w{i % 7} k{label} v{i % 11}" for i, label in enumerate(labels)]
    words = make_pipeline(CountVectorizer(), Ridge())
    same_search(words, {"countvectorizer__ngram_range": [(1, 1), (1, 2)]}, texts, y)
    same_search(SVC(kernel="precomputed"), {"C": [0.001, 1]}, X @ X.T, labels)
    same_search(SVC(), {"kernel": ["precomputed", "rbf"]}, X @ X.T, labels)
    same_search(Ridge(), ALPHAS, X, np.column_stack([y, y**2]), {"sample_weight": WEIGHTS})
    clusters = make_pipeline(StandardScaler(), KMeans(n_init=1, random_state=0))
    same_search(clusters, {"kmeans__n_clusters": [2, 3]}, X, None)
    # It encodes its training rows in one way while it is fitted, and in another afterwards.
    encoded = make_pipeline(TargetEncoder(target_type="continuous", shuffle=False), Ridge())
    same_search(encoded, {"ridge__alpha": [1, 2]}, X.round(), y, return_train_score=True)
    # An unknown category fails the scoring, not the fit.
    strict = make_pipeline(OneHotEncoder(), Ridge())
    same_search(strict, {"ridge__alpha": [1, 2]}, X.round(), y, error_score=-3)


@pytest.mark.parametrize("columns", ["abcd", [0, 1, 2, 3], ["a", "b", "c", 3]])
@pytest.mark.parametrize("kind", [float, "float32", int, "Int64", "category"])
def test_frames_of_any_kind_give_the_same_digits_or_fail_alike(columns, kind):
    frame = pd.DataFrame(X.round(), columns=list(columns)).astype({columns[0]: kind})
    for model in (SGDRegressor(random_state=0), HistGradientBoostingRegressor(max_iter=2)):
        if len(set(map(type, columns))) > 1:
            with pytest.raises(ValueError, match="Feature names are only supported"):
                ms.cross_validate(model, frame, y)
        else:
            same_search(model, {}, frame, y, return_train_score=True, rtol=1e-13)


def test_a_pipeline_subclass_keeps_its_own_fit(anywhere):
    imblearn = pytest.importorskip("imblearn")
    sampler = imblearn.under_sampling.RandomUnderSampler(random_state=0)
    model = imblearn.pipeline.make_pipeline(sampler, LogisticRegression())
    same_search(model, {"logisticregression__C": [0.01, 1]}, X, (y > 6).astype(int))


def test_a_step_that_writes_spoils_neither_the_caller_nor_other_trials(anywhere):
    rows = X.copy()
    model = make_pipeline(StandardScaler(copy=False), Ridge(copy_X=False))
    ms.GridSearchCV(model, {"ridge__alpha": [1, 50]}).fit(rows, y)
    assert_array_equal(rows, X)
    same_search(model, {"ridge__alpha": [1, 50]}, rows, y, return_train_score=True)


class Bare:
    """A step with no base class, which doubles the target and counts its uses."""

    def __init__(self, scales_target=False):
        self.scales_target = scales_target

    def get_params(self, deep=True):
        return {"scales_target": self.scales_target}

    def fit(self, X, y):
        y *= 1 + self.scales_target
        self.n_uses = 0
        return self

    def transform(self, X):
        self.n_uses += 1
        return X + self.n_uses


@pytest.mark.parametrize("scales_target", [False, True])
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_steps_with_side_effects_have_them_as_in_a_pipeline(scales_target, scoring):
    model = make_pipeline(Bare(scales_target), Ridge())
    same_search(model, {"ridge__alpha": [1, 50]}, X, y, scoring=scoring)


def test_configuration_and_routing_reach_the_fits(anywhere):
    frame = pd.DataFrame(X, columns=list("abcd"))
    named = make_pipeline(StandardScaler(), FunctionTransformer(lambda t: t[["b"]]), Ridge())
    with sklearn.config_context(transform_output="pandas"):
        same_search(named, {"ridge__alpha": [1, 9]}, frame, y, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = Ridge().set_fit_request(sample_weight="w").set_score_request(sample_weight=False)
        model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), ridge)
        scoring = {
            "weighted": sklearn.metrics.get_scorer("r2").set_score_request(sample_weight="w"),
            "plain": sklearn.metrics.get_scorer("r2").set_score_request(sample_weight=False),
        }
        metadata = {"w": WEIGHTS, "groups": GROUPS}
        grid = {"ridge__alpha": [1, 9]}
        same_search(model, grid, X, y, metadata, scoring=scoring, cv=sk.GroupKFold(3))


def test_the_same_warnings_are_raised_as_often(anywhere):
    def broken(model, X, y):
        raise KeyError("no score")

    def warned(module):
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1))
        grid = {"logisticregression__C": [1, 2, -1]}
        scoring = {"a": "accuracy", "b": broken}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            module.GridSearchCV(model, grid, scoring=scoring, refit="a", cv=3).fit(X, labels)
        return Counter((each.category, str(each.message)[:40]) for each in caught)

    assert warned(ms) == warned(sk)


@pytest.mark.parametrize("verbose", [1, 2, 3, 10])
@pytest.mark.parametrize("scoring", [None, ["r2", "neg_max_error"]])
def test_verbose_prints_the_same_lines(capsys, verbose, scoring):
    def printed(module):
        settings = {"scoring": scoring, "verbose": verbose, "return_train_score": True, "cv": 2}
        module.GridSearchCV(Ridge(), {"alpha": [1, -1]}, refit=False, **settings).fit(X, y)
        return sorted(re.sub(r"time=.*", "", capsys.readouterr().out).splitlines())

    want, got = both(printed)
    assert got == want


UNSEEDED = [
    RandomForestRegressor(3),
    make_pipeline(BaggingRegressor(n_estimators=2)),
    Probe(act="draw"),
]


@pytest.mark.parametrize("model", UNSEEDED, ids=["own", "in_pipeline", "global"])
def test_unseeded_models_follow_the_global_seed_wherever_they_run(model, on_workers):
    def two_calls(seed, n_jobs):
        np.random.seed(seed)
        return [ms.cross_val_score(model, X, y, n_jobs=n_jobs).tolist() for _ in range(2)]

    first, second = two_calls(0, 1)
    assert first != second and first != two_calls(1, 1)[0]
    assert two_calls(0, 2) == [first, second]


def test_fits_that_draw_nothing_leave_the_global_generator_alone():
    np.random.seed(0)
    fitted = ms.cross_validate(make_pipeline(Probe()), X, y, return_estimator=True)["estimator"]
    fitted += ms.cross_validate(Ridge(), X, y, return_estimator=True)["estimator"]
    assert np.random.random() == np.random.RandomState(0).random()
    assert fitted[-1].random_state is None


def test_a_fitted_search_is_a_proper_estimator(anywhere):
    search = ms.GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}).fit(X, labels)
    pickled = pickle.dumps(search)
    assert b"distributed" not in pickled and is_classifier(clone(search))
    loaded = pickle.loads(pickled)
    assert_array_equal(loaded.predict_proba(X), search.predict_proba(X))
    assert loaded.results_.best_params == search.best_params_
    inside = sk.cross_val_score(search, X, labels)
    assert_allclose(
        inside, sk.cross_val_score(sk.GridSearchCV(**search.get_params(False)), X, labels)
    )


def test_curves_and_permutations(anywhere):
    tree = DecisionTreeRegressor(max_features=1, random_state=np.random.RandomState(0))
    for call in (
        lambda m: m.learning_curve(Ridge(), X, y, shuffle=True, random_state=0),
        lambda m: m.learning_curve(
            SGDClassifier(random_state=0), X, labels, exploit_incremental_learning=True
        ),
        lambda m: m.validation_curve(Ridge(), X, y, param_name="alpha", param_range=[1, -1, 9]),
        lambda m: m.permutation_test_score(SVC(), X, labels, n_permutations=4),
        lambda m: m.permutation_test_score(tree, X, y, n_permutations=4),
        lambda m: m.permutation_test_score(
            Ridge(), X, y, groups=GROUPS, cv=sk.GroupKFold(3), params={"sample_weight": WEIGHTS}
        ),
    ):
        for want, got in zip(*both(call), strict=True):
            assert_allclose(got, want, rtol=1e-8)


def test_displays_plot_the_same_curves():
    pytest.importorskip("matplotlib").use("agg")
    for show in (
        lambda m: m.LearningCurveDisplay.from_estimator(Ridge(), X, y, scoring="neg_max_error"),
        lambda m: m.ValidationCurveDisplay.from_estimator(
            Ridge(), X, y, param_name="alpha", param_range=[1, 9], negate_score=True
        ),
    ):
        want, got = both(show)
        assert got.ax_.get_ylabel() == want.ax_.get_ylabel()
        assert_allclose(got.lines_[1].get_xydata(), want.lines_[1].get_xydata())


SEARCHES = {
    "GridSearchCV": {"param_grid": {"alpha": [0.1, 30, -1]}},
    "RandomizedSearchCV": {"param_distributions": {"alpha": loguniform(0.1, 99)}, "n_iter": 3},
    "HalvingGridSearchCV": {"param_grid": {"alpha": range(1, 90, 10)}, "random_state": 0},
    "HalvingRandomSearchCV": {
        "param_distributions": {"alpha": loguniform(1, 99)},
        "random_state": 0,
    },
}


@pytest.mark.parametrize("inner_from", [sk, ms], ids=["theirs", "ours"])
@pytest.mark.parametrize("name", SEARCHES)
def test_nested_searches_give_the_same_scores_and_models(name, inner_from):
    def validate(module, **settings):
        np.random.seed(0)
        search = getattr(inner_from if module is ms else sk, name)
        inner = search(Ridge(), cv=2, scoring="neg_mean_absolute_error", **SEARCHES[name])
        return module.cross_validate(inner, X, y, cv=3, return_train_score=True, **settings)

    assert_same_scores(*both(validate))
    want, got = (each["estimator"] for each in both(lambda m: validate(m, return_estimator=True)))
    for theirs, ours in zip(want, got, strict=True):
        assert type(ours) is getattr(inner_from, name) and ours.best_params_ == theirs.best_params_
        assert_same_scores(theirs.cv_results_, ours.cv_results_)
        assert_allclose(ours.predict(X), theirs.predict(X))
        assert hasattr(ours, "results_") == (inner_from is ms)


def test_one_outer_split_of_a_nested_search_fills_the_workers(on_workers, tmp_path):
    inner = sk.GridSearchCV(Probe(seconds=0.1, log=tmp_path / "log"), {"shift": range(4)}, cv=2)
    ms.cross_validate(inner, X, y, cv=sk.ShuffleSplit(1))
    assert len({line.split()[0] for line in (tmp_path / "log").read_text().splitlines()}) == 2
    assert count(tmp_path / "log", "begin") == 9


def test_an_inner_search_that_raises_fails_only_its_outer_split():
    rows = np.where(np.arange(60)[:, None] == 0, np.nan, X)

    def validate(module):
        inner = module.GridSearchCV(SGDRegressor(random_state=0), ALPHAS, error_score="raise")
        cv = [(np.arange(30), np.arange(30, 60)), (np.arange(30, 60), np.arange(1, 30))]
        return module.cross_validate(inner, rows, y, cv=cv, error_score=-5)

    want, got = both(validate)
    assert_same_scores(want, got)
    assert got["test_score"][0] == -5 != got["test_score"][1]


class Checkpointer:
    """A callback that keeps what it hears in a list of its own."""

    def __init__(self):
        self.heard = []

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        self.heard.append(context.task_name)


def test_callbacks_hear_everything_or_say_that_they_cannot(anywhere):
    callback = pytest.importorskip("sklearn.callback")

    def monitored(module):
        monitor = callback.ScoringMonitor(scoring="accuracy")
        model = LogisticRegression(max_iter=3).set_callbacks(monitor)
        module.GridSearchCV(model, {"C": [0.1, 1]}, cv=2).fit(X, labels)
        return [len(log.data) for log in monitor.get_logs(select="all")]

    def kept(module):
        checkpointer = Checkpointer()
        module.GridSearchCV(Ridge(), ALPHAS).set_callbacks(checkpointer).fit(X, y)
        return checkpointer.heard

    want, got = both(monitored)
    assert got == want
    if anywhere == "process":
        assert kept(ms) == kept(sk)
    else:
        with pytest.raises(dcv.ClusterError, match="callback Checkpointer cannot report back"):
            kept(ms)
