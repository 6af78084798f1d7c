"""One small study of each kind, run once."""

import html
import re
from functools import cache

import numpy as np
import pandas as pd
from bokeh.models import GlyphRenderer
from scipy.stats import loguniform, uniform
from sklearn.datasets import load_diabetes
from sklearn.dummy import DummyRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import dcv
from dcv.model_selection import GridSearchCV, HalvingGridSearchCV, KFold

X, y = load_diabetes(return_X_y=True)
MODELS = {"dummy": DummyRegressor(), "ridge": Ridge(0.1), "heavy": Ridge(3)}
ALPHAS = {"alpha": [0.001, 0.01, 0.1, 1, 10, 100]}
TREES = {"max_depth": [1, 2, None], "min_samples_leaf": [1, 30]}
DAYS = pd.date_range("2024-01-01", periods=len(y))
MARKUP = "</script><img src=x onerror=alert(1)>"
AWKWARD = [MARKUP, "$$x^2$$", r"\(a\)", "@tip{safe} $x", "bell\a"]
FOUR = {
    "model__max_depth": [2, None],
    "model__min_samples_leaf": [5, 20],
    "model__min_samples_split": [2, 50],
    "model__criterion": ["squared_error", "poisson"],
}
WITH_ZERO = [0, 0.0001, 0.001, 0.01, 0.1, 1, 10, 100, 1000]


class Fussy(Ridge):
    """Fails on the split that tests the first row."""

    def fit(self, rows, targets):
        if not (rows == X[0]).all(axis=1).any():
            raise ValueError("cannot read '/home/ada/secret plans/lookup.csv'")
        return super().fit(rows, targets)


def scaled(model):
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def text_of(path):
    """The words of a page, without its markup and its scripts."""
    page = path.read_text("utf-8")
    body = page[page.index("<main>") : page.index("</main>")]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def drawn(figure, glyph):
    """The data of each renderer with this kind of glyph."""
    renderers = [each for each in figure.renderers if isinstance(each, GlyphRenderer)]
    return [each.data_source.data for each in renderers if type(each.glyph).__name__ == glyph]


def labels(axis):
    return list(axis[0].major_label_overrides.values())


def _classes():
    models = {"logistic regression": LogisticRegression(), "naive Bayes": GaussianNB()}
    sites = np.array([f"The university hospital of town {n}" for n in range(3)])[
        np.arange(len(y)) % 3
    ]
    asked = {"groups": np.arange(len(y)) % 30, "subgroups": {"site": sites}, "importance": True}
    return dcv.evaluate(models, X, y > 250, cv=2, **asked)


def _tested():
    space = {"model__alpha": WITH_ZERO}
    results = dcv.search(scaled(Ridge()), space, X, y, test_size=100, scoring="mae")
    results.final_test()
    return results


def _awkward():
    def refuses(model, X, y):
        raise ValueError(MARKUP)

    table = pd.DataFrame(X).rename(columns=str).assign(**{MARKUP: y})
    models = {name: Ridge(0.1 + number) for number, name in enumerate(AWKWARD)}
    scoring = {"$$mae$$": "mae", MARKUP: refuses}
    return dcv.evaluate(models, table, MARKUP, scoring=scoring, time=DAYS, cv=3)


_STUDIES = {
    "models": lambda: dcv.evaluate(MODELS, X, y, scoring=["mae", "r2"]),
    "curve": lambda: dcv.search(Ridge(), ALPHAS, X, y, scoring="mae"),
    "grid": lambda: (
        GridSearchCV(
            DecisionTreeRegressor(random_state=0), TREES, cv=KFold(3, shuffle=True, random_state=7)
        )
        .fit(X, y)
        .results_
    ),
    "random": lambda: dcv.search(
        ElasticNet(), {"alpha": loguniform(0.01, 9), "l1_ratio": uniform()}, X, y, strategy="random"
    ),
    "many": lambda: dcv.search(
        DecisionTreeRegressor(), TREES | {"splitter": ["best", "random"]}, X, y, cv=2
    ),
    "race": lambda: dcv.search(Ridge(), ALPHAS, X, y, strategy="race", cv=8),
    "halving": lambda: HalvingGridSearchCV(Ridge(), ALPHAS, random_state=0).fit(X, y).results_,
    "bootstrap": lambda: dcv.bootstrap(
        MODELS["ridge"], X, y, n_replicates=60, estimates="632+", statistic=lambda m: m.coef_[:2]
    ),
    "fixed": lambda: dcv.bootstrap_predictions(y > 140, X[:, 2] > 0, n_replicates=3000),
    "vector": lambda: dcv.bootstrap_statistic(lambda v: [v.mean(), v.std()], y, n_replicates=50),
    "time": lambda: dcv.evaluate(MODELS, X[::-1], y[::-1], time=DAYS[::-1], cv=3),
    "holdout": lambda: dcv.evaluate(MODELS, X, y, cv=dcv.splits.Holdout(), groups=y % 20),
    "nested": lambda: dcv.evaluate(GridSearchCV(Ridge(), ALPHAS), X, y, cv=2),
    "failed": lambda: dcv.evaluate(Ridge(-1), X, y, cv=2),
    "awkward": _awkward,
    "four": lambda: dcv.search(scaled(DecisionTreeRegressor()), FOUR, X, y, cv=3, scoring="mae"),
    "tested": _tested,
    "classes": _classes,
    "fussy": lambda: dcv.evaluate({**MODELS, "ridge": Fussy(0.1)}, X, y, scoring="mae"),
    "holes": lambda: dcv.search(Ridge(), {"alpha": [-1, 0.1, 1, 10]}, X, y, cv=3),
    "wide": lambda: dcv.search(
        DecisionTreeRegressor(), {"max_depth": range(9), "splitter": ["best", "random"]}, X, y, cv=2
    ),
    "windows": lambda: dcv.evaluate(MODELS, X, y, time=DAYS, cv=7),
}
NAMES = list(_STUDIES)


@cache
def study(name):
    return _STUDIES[name]()
