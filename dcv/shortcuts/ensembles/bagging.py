"""Every size of a bagging ensemble, from the largest: each model has a seed drawn in turn."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from dcv.shortcuts.ensembles.sizes import (
    Responses,
    SizesShortcut,
    at_sizes,
    both_kinds,
    names,
    with_likeliest,
)
from dcv.shortcuts.protocol import Params


class BaggingSizes(SizesShortcut):
    name = "bagging sizes"
    estimators = both_kinds("sklearn.ensemble.Bagging")
    knows = names(
        """bootstrap bootstrap_features estimator max_features max_samples n_jobs oob_score
        random_state verbose warm_start"""
    )

    def objection(self, kind: type, params: Params) -> str | None:
        if params["oob_score"]:
            return "each size has its own out-of-bag score, which may warn"
        if effective_n_jobs(params["n_jobs"]) > 1:
            return "with several jobs the order of the sum, and so ties, depend on the size"
        return super().objection(kind, params)

    def stages(
        self, model: Any, X: Any, methods: Sequence[str], sizes: Sequence[int]
    ) -> Iterator[Responses]:
        X = validate_data(
            model, X, reset=False, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False
        )
        if is_classifier(model):
            methods = list({"predict_proba" if m == "predict" else m for m in methods})
        totals = [at_sizes(accumulate(_terms(model, X, method)), sizes) for method in methods]
        for size, *sums in zip(sizes, *totals, strict=True):
            means = {method: total / size for method, total in zip(methods, sums, strict=True)}
            if "predict_proba" in means:
                means.update(with_likeliest(means["predict_proba"], model.classes_))
            yield means


def _terms(model: Any, X: Any, method: str) -> Iterator[np.ndarray]:
    for part, features in zip(model.estimators_, model.estimators_features_, strict=True):
        if method != "predict_proba":
            yield getattr(part, method)(X[:, features])
            continue
        shares = np.zeros((X.shape[0], model.n_classes_))
        if hasattr(part, method):
            shares[:, part.classes_] = part.predict_proba(X[:, features])
        else:
            shares[np.arange(len(shares)), part.predict(X[:, features])] = 1
        yield shares


SHORTCUTS = [BaggingSizes()]
