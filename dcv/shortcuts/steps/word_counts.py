"""Each text is cut into words once, for all splits. The vectorizer does all the rest itself.

What a text holds does not depend on the other texts, so nothing leaks: the vocabulary, its
limits and the weights still come from the training rows alone.
"""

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

from dcv.core.sklearn_private import counting_with
from dcv.shortcuts.protocol import Decline, Fold, Params, StepShortcut

_CUTTING = (
    "analyzer decode_error encoding lowercase ngram_range stop_words strip_accents token_pattern"
)
_WEIGHING = "binary dtype max_df max_features min_df norm smooth_idf sublinear_tf use_idf"
_MUST_BE_NONE = ("preprocessor", "tokenizer", "vocabulary")
# Counting so few terms costs more than keeping each occurrence.
_FEW_TERMS = 50
_ONCE = array("i", [1]).tobytes()


class _Corpus:
    """The terms of each text seen so far, as numbers in order of appearance, and their counts."""

    def __init__(self, cutting: str) -> None:
        self.cutting = cutting
        self._numbers: defaultdict[str, int] = defaultdict()
        self._numbers.default_factory = self._numbers.__len__
        self._texts: dict[Any, tuple[bytes, bytes]] = {}  # bytes cost the collector nothing
        self._lock = threading.Lock()

    def count(self, vectorizer: Any, texts: Any, is_fitted: bool) -> tuple[dict[str, int], Any]:
        """The vocabulary and counts, down to the order of entries, as the vectorizer finds them."""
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
        """The terms of all these texts in one line, their counts, and where each text starts."""
        rows = [self._texts.get(text) or self._learn(text, analyze(text)) for text in texts]
        numbers, counts = ([row[side] for row in rows] for side in (0, 1))
        starts = np.cumsum([0, *map(len, numbers)]) // len(_ONCE)
        joined = (np.frombuffer(b"".join(side), np.intc) for side in (numbers, counts))
        return next(joined), next(joined), starts

    def _learn(self, text: Any, terms: Any) -> tuple[bytes, bytes]:
        if len(terms) <= _FEW_TERMS:
            counts = _ONCE * len(terms)
        else:
            terms = Counter(terms)
            counts = array("i", list(terms.values())).tobytes()
        numbers = array("i", list(map(self._numbers.__getitem__, terms))).tobytes()
        return self._texts.setdefault(text, (numbers, counts))


def _sparse_class() -> type:
    """It depends on scikit-learn's release and configuration."""
    from sklearn.feature_extraction.text import CountVectorizer

    return type(CountVectorizer(vocabulary=["a"]).transform([]))


def _corpus_for(vectorizer: Any, fold: Fold) -> _Corpus:
    # Only the latest way of cutting is kept, so memory does not grow with the grid.
    cutting = repr([getattr(vectorizer, name) for name in _CUTTING.split()])
    corpus = fold.lasting.get(_Corpus)
    if corpus is None or corpus.cutting != cutting:
        corpus = fold.lasting[_Corpus] = _Corpus(cutting)
    return corpus


class WordCounts(StepShortcut):
    name = "word counts"
    estimators = tuple(f"sklearn.feature_extraction.text.{k}Vectorizer" for k in ("Count", "Tfidf"))
    varies = frozenset(_WEIGHING.split())
    knows = frozenset({*_CUTTING.split(), *_MUST_BE_NONE, "input"})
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
        with counting_with(vectorizer, partial(_corpus_for(vectorizer, fold).count, vectorizer)):
            return vectorizer, vectorizer.fit_transform(fold.X)

    def transform(self, fitted: Any, X: Any, fold: Fold) -> Any:
        vectorizer = copy.copy(fitted)  # other threads may be using the original
        with counting_with(vectorizer, partial(_corpus_for(fitted, fold).count, vectorizer)):
            return vectorizer.transform(X)


SHORTCUTS = (WordCounts(),)
