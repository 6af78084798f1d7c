"""Shortcuts that give many settings of a transformer in a pipeline from one fit."""

import copy
import threading
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcv.core.sklearn_private import counting_with, safe_indexing
from dcv.data.rows import are_equal, private_copy
from dcv.shortcuts.protocol import Decline, Fold, Params, StepShortcut

_BY_COMPONENT = (
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
)

_SELECTORS = "SelectKBest SelectPercentile SelectFpr SelectFdr SelectFwe GenericUnivariateSelect"

_TOKENISING = (
    "analyzer decode_error encoding lowercase ngram_range stop_words strip_accents token_pattern"
)
_WEIGHTING = "binary dtype max_df max_features min_df norm smooth_idf sublinear_tf use_idf"
_MUST_BE_NONE = ("preprocessor", "tokenizer", "vocabulary")
# Counting so few terms costs more than keeping each occurrence.
_FEW_TERMS = 50
_ONCE = array("i", [1]).tobytes()


class PCASizes(StepShortcut):
    """Shortcut for every `n_components` of a PCA from one full decomposition, digit for digit."""

    name = "pca sizes"
    estimators = ("sklearn.decomposition.PCA",)
    varies = frozenset({"n_components", "whiten"})
    knows = frozenset(
        {"copy", "svd_solver", "tol", "iterated_power", "n_oversamples"}
        | {"power_iteration_normalizer", "random_state"}
    )

    def objection(self, kind: type, params: Params) -> str | None:
        if not params["copy"]:
            return "copy=False writes to the input"
        if params["n_components"] in ("mle", 0):
            return "n_components is 'mle' or 0"
        return None

    def fit_transform(
        self, members: Sequence[Params], member: int, fold: Fold, memo: dict[Any, Any]
    ) -> tuple[Any, Any]:
        params = members[member]
        solver = _pca_solver(params, fold.X)
        # The SVD scales its own left vectors, which `transform` would match only to rounding.
        key = (solver, solver == "full" and params["whiten"])
        if key not in memo:
            full = fold.build(member, n_components=None, svd_solver=solver)
            scores = full.fit_transform(fold.X) if solver == "full" else None
            memo[key] = (full.fit(fold.X) if scores is None else full, scores)
        full, scores = memo[key]
        pca = _truncated_pca(full, params)
        if scores is None:
            return pca, pca.transform(fold.X)
        kept = slice(len(pca.components_))
        return pca, private_copy(safe_indexing(scores, kept, axis=1))


def _pca_solver(params: Params, X: Any) -> str:
    """Name the solver of the member's own fit. Decline unless it truncates a full one."""
    n_rows, n_columns = np.shape(X)
    rank, solver = min(n_rows, n_columns), params["svd_solver"]
    size = params["n_components"] or rank
    if solver == "auto":
        if sp.issparse(X):
            solver = "arpack"
        elif n_columns <= 1000 and n_rows >= 10 * n_columns:
            solver = "covariance_eigh"
        elif max(n_rows, n_columns) > 500 and 1 <= size < 0.8 * rank:
            solver = "randomized"
        else:
            solver = "full"
    if solver not in ("full", "covariance_eigh"):
        raise Decline(f"the {solver} solver finds other components for each size")
    if size > rank or (solver == "covariance_eigh" and n_rows < n_columns):
        raise Decline("there are too few rows or columns")
    return solver


def _truncated_pca(full: Any, params: Params) -> Any:
    """Copy a PCA of all components as a fit with these parameters would have left it."""
    pca = copy.copy(full)
    for name in ("n_components", "whiten", "svd_solver"):
        setattr(pca, name, params[name])
    size = params["n_components"] or full.n_components_
    if size < 1:
        size = full.explained_variance_ratio_.cumsum().searchsorted(size, side="right") + 1
    for name in _BY_COMPONENT:
        setattr(pca, name, private_copy(getattr(full, name)[:size]))
    dropped = full.explained_variance_[size:]
    pca.noise_variance_ = dropped.mean() if len(dropped) else 0.0
    pca.n_components_, pca.mean_ = size, full.mean_.copy()
    return pca


class FeatureScores(StepShortcut):
    """Shortcut for every k, percentile or alpha of a selector from one pass of its score."""

    name = "feature scores"
    estimators = tuple(f"sklearn.feature_selection.{name}" for name in _SELECTORS.split())
    varies = frozenset({"k", "percentile", "alpha", "mode", "param"})
    knows = frozenset({"score_func"})

    def fit_transform(
        self, members: Sequence[Params], member: int, fold: Fold, memo: dict[Any, Any]
    ) -> tuple[Any, Any]:
        if is_first := "scored" not in memo:
            X = private_copy(fold.X)
            scored = fold.fit(member, X)
            memo["scored"] = scored if are_equal(X, fold.X) else None
        if (scored := memo["scored"]) is None:
            raise Decline("the score function writes to its input")
        selector = copy.copy(scored)
        if is_first:
            selector.scores_, selector.pvalues_ = private_copy((scored.scores_, scored.pvalues_))
            return selector, selector.transform(fold.X)

        def known_scores(X: Any, y: Any) -> Any:
            scores = scored.scores_.copy()
            return scores if scored.pvalues_ is None else (scores, scored.pvalues_.copy())

        # A real fit on the known scores makes the member's own checks and warnings.
        vars(selector).update(members[member], score_func=known_scores)
        selected = selector.fit_transform(fold.X, fold.y)
        selector.score_func = scored.score_func
        return selector, selected


class _TokenCache:
    """The terms of each text seen so far, as numbers in order of appearance, and their counts."""

    def __init__(self, tokenising: str) -> None:
        self.tokenising = tokenising
        self._numbers: defaultdict[str, int] = defaultdict()
        self._numbers.default_factory = self._numbers.__len__
        self._texts: dict[Any, tuple[bytes, bytes]] = {}  # bytes cost the collector nothing
        self._lock = threading.Lock()

    def count(self, vectorizer: Any, texts: Any, is_fitted: bool) -> tuple[dict[str, int], Any]:
        """Return the vocabulary and counts as the vectorizer finds them, in the same order."""
        with self._lock:
            numbers, counts, starts = self._entries(vectorizer.build_analyzer(), texts)
            terms = list(self._numbers)
        if is_fitted:
            vocabulary = vectorizer.vocabulary_
            columns = np.fromiter(map(vocabulary.get, terms, repeat(-1)), np.intc, len(terms))
        else:
            first_seen = np.full(len(terms), len(numbers))
            np.minimum.at(first_seen, numbers, np.arange(len(numbers)))
            order = np.argsort(first_seen)[: np.count_nonzero(first_seen < len(numbers))]
            vocabulary = dict(zip(np.array(terms, object)[order], range(len(order)), strict=True))
            columns = np.full(len(terms), -1, np.intc)
            columns[order] = np.arange(len(order))
        if not vocabulary or len(numbers) > np.iinfo(np.intc).max:
            raise Decline("there are no words, or too many")
        is_known = (indices := columns[numbers]) >= 0
        starts = np.concatenate([[0], np.cumsum(is_known)])[starts].astype(np.intc)
        shape = (len(starts) - 1, len(vocabulary))
        summed = sp.csr_array((counts[is_known], indices[is_known], starts), shape)
        summed.sum_duplicates()
        # A new matrix, since the vectorizer moves columns and would leave a stale mark on that one.
        parts = (summed.data, summed.indices, summed.indptr)
        matrix = _sparse_class()(parts, shape=shape, dtype=vectorizer.dtype)
        matrix.sort_indices()
        return vocabulary, matrix

    def _entries(self, analyze: Any, texts: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Concatenate the texts' terms and their counts, and say where each text starts."""
        rows = [self._texts.get(text) or self._add(text, analyze(text)) for text in texts]
        numbers, counts = ([row[side] for row in rows] for side in (0, 1))
        starts = np.cumsum([0, *map(len, numbers)]) // len(_ONCE)
        joined = (np.frombuffer(b"".join(side), np.intc) for side in (numbers, counts))
        return next(joined), next(joined), starts

    def _add(self, text: Any, terms: Any) -> tuple[bytes, bytes]:
        if len(terms) <= _FEW_TERMS:
            counts = _ONCE * len(terms)
        else:
            terms = Counter(terms)
            counts = array("i", list(terms.values())).tobytes()
        numbers = array("i", list(map(self._numbers.__getitem__, terms))).tobytes()
        return self._texts.setdefault(text, (numbers, counts))


def _sparse_class() -> type:
    """Find the class of a vectorizer's output, which varies by release and configuration."""
    from sklearn.feature_extraction.text import CountVectorizer

    return type(CountVectorizer(vocabulary=["a"]).transform([]))


def _cache_for(vectorizer: Any, fold: Fold) -> _TokenCache:
    # Only the latest way of tokenising is kept, so memory does not grow with the grid.
    tokenising = repr([getattr(vectorizer, name) for name in _TOKENISING.split()])
    cache = fold.lasting.get(_TokenCache)
    if cache is None or cache.tokenising != tokenising:
        cache = fold.lasting[_TokenCache] = _TokenCache(tokenising)
    return cache


class WordCounts(StepShortcut):
    """Shortcut that tokenises each text once for all splits. The vectorizer does the rest.

    What a text holds does not depend on the other texts, so nothing leaks: the vocabulary, its
    limits and the weights still come from the training rows alone.
    """

    name = "word counts"
    estimators = tuple(f"sklearn.feature_extraction.text.{k}Vectorizer" for k in ("Count", "Tfidf"))
    varies = frozenset(_WEIGHTING.split())
    knows = frozenset({*_TOKENISING.split(), *_MUST_BE_NONE, "input"})
    fewest_members = 1

    def objection(self, kind: type, params: Params) -> str | None:
        is_code = any(map(callable, (params["analyzer"], params["strip_accents"])))
        if is_code or any(params[name] is not None for name in _MUST_BE_NONE):
            return "it has its own code for cutting text, or a fixed vocabulary"
        return None if params["input"] == "content" else "it reads files"

    def fit_transform(
        self, members: Sequence[Params], member: int, fold: Fold, memo: dict[Any, Any]
    ) -> tuple[Any, Any]:
        vectorizer = fold.build(member)
        with counting_with(vectorizer, partial(_cache_for(vectorizer, fold).count, vectorizer)):
            return vectorizer, vectorizer.fit_transform(fold.X)

    def transform(self, fitted: Any, X: Any, fold: Fold) -> Any:
        vectorizer = copy.copy(fitted)  # other threads may be using the original
        with counting_with(vectorizer, partial(_cache_for(fitted, fold).count, vectorizer)):
            return vectorizer.transform(X)


SHORTCUTS = [PCASizes(), FeatureScores(), WordCounts()]
