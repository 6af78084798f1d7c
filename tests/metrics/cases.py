"""Random blocks, and scikit-learn's own answer for each of their cells."""

import warnings

import numpy as np
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from dcv.metrics import Block, Targets, block_metric

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


class Replay(BaseEstimator):
    """A model whose input is the dict of its responses."""

    def predict(self, X):
        return X["predict"]


class ReplayRegressor(RegressorMixin, Replay):
    pass


class ReplayClassifier(ClassifierMixin, Replay):
    def __init__(self, classes_):
        self.classes_ = classes_

    def predict_proba(self, X):
        return X["predict_proba"]


class ReplayMarginClassifier(ReplayClassifier):
    def decision_function(self, X):
        return X["decision_function"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


class Case:
    """A random layout of candidates, splits, counts and weights over the target `y`."""

    def __init__(self, rng, y, m, awkward, classes=None):
        n, self.s = len(y), 2
        self.y, self.classes = y, classes
        self.shape = (2, pick(rng, 1, self.s), m)
        self.rows = rng.integers(n, size=(pick(rng, 1, self.s), m))
        self.sample_rows = pick(rng, self.rows, rng.integers(n, size=self.rows.shape))
        counts = rng.poisson(1, (self.s, m))
        self.counts = pick(rng, None, None, counts, counts > 0, counts.astype(np.uint8))
        weights = [None, None, rng.random(n) + 0.1]
        if awkward:
            weights += [None, rng.integers(3, size=n), rng.random(n).astype(np.float32)]
            weights += [np.where(rng.random(n) < 0.1, pick(rng, -1, np.nan, np.inf), 0.1)]
        self.weights = pick(rng, *weights)
        self.responses = {}

    def block(self, candidates=slice(None)):
        responses = {method: values[candidates] for method, values in self.responses.items()}
        targets = Targets.of(self.y, self.weights)
        return Block(
            targets, self.rows, responses, self.classes, self.counts, sample_rows=self.sample_rows
        )

    def model(self):
        if self.classes is None:
            return ReplayRegressor()
        has_margins = "decision_function" in self.responses
        return (ReplayMarginClassifier if has_margins else ReplayClassifier)(self.classes)

    def expected(self, scorer, candidate, split):
        """The real scorer on physically repeated rows. A warning is an error."""
        kept = np.arange(self.shape[2])
        if self.counts is not None:
            kept = kept.repeat(self.counts[split].astype(int))

        def of_split(values):
            return values[split % len(values)][kept]

        X = {method: of_split(values[candidate]) for method, values in self.responses.items()}
        weighted = {}
        if self.weights is not None:
            weighted["sample_weight"] = self.weights[of_split(self.sample_rows)]
        with warnings.catch_warnings(action="error"):
            return scorer(self.model(), X, self.y[of_split(self.rows)], **weighted)

    def check(self, scorer, rng):
        """The block's scores, having compared one of those it vouches for."""
        metric = block_metric(scorer)
        with warnings.catch_warnings(action="error"):
            scores = metric(self.block())
            alone = metric(self.block(slice(1, 2)))
        assert scores.dtype == np.float64
        np.testing.assert_array_equal(alone, scores[1:], err_msg=repr(scorer))
        if len(answered := np.argwhere(~np.isnan(scores))):
            cell = tuple(rng.choice(answered))
            expected = self.expected(scorer, *cell)
            np.testing.assert_allclose(scores[cell], expected, 1e-12, 1e-12, err_msg=repr(scorer))
        return scores


def spoil(rng, values, *intruders):
    """Sometimes overwrite one entry."""
    if rng.random() < 0.3:
        values.flat[rng.integers(values.size)] = pick(rng, *intruders)
