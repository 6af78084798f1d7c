import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import dcv
from tests.parity import both

WORDS = ["the", "and", "Café", "cafe", "x", "dog", "DOG", "runs", "far-off", "42", ""]
SETTINGS = {
    "analyzer": ["word", "char", "char_wb"],
    "binary": [False, True],
    "dtype": [np.float64, np.float32, np.int64],
    "lowercase": [True, False],
    "max_df": [1.0, 0.6],
    "max_features": [None, 3],
    "min_df": [1, 3],
    "ngram_range": [(1, 1), (1, 2), (2, 3)],
    "stop_words": [None, "english", ["dog"]],
    "strip_accents": [None, "unicode"],
}


class Witness(BaseEstimator):
    """Keeps every bit of what it is given, and of what it is asked to score."""

    def fit(self, X, y):
        self.seen_ = [bits(X)]
        return self

    def score(self, X, y):
        self.seen_.append(bits(X))
        return 0.0


def bits(X):
    return (
        type(X),
        X.shape,
        *((part.dtype, part.tobytes()) for part in (X.data, X.indices, X.indptr)),
    )


@given(
    st.sampled_from([CountVectorizer, TfidfVectorizer]),
    st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in SETTINGS.items()}),
    st.lists(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join), min_size=6, max_size=15),
    st.sampled_from([list, np.array, pd.Series]),
)
def test_every_bit_is_that_of_a_separate_fit(kind, settings, texts, container):
    def seen(module):
        model = make_pipeline(kind(**settings), Witness())
        try:
            done = module.cross_validate(
                model, container(texts), range(len(texts)), cv=3, return_estimator=True
            )
        except ValueError:
            return "all failed"
        return [
            (each[-1].seen_, list(each[0].vocabulary_.items()), sorted(vars(each[0])))
            for each, score in zip(done["estimator"], done["test_score"], strict=True)
            if score == 0
        ]

    want, got = both(seen)
    assert got == want


@pytest.mark.parametrize("tokenizer, reason", [(None, None), (str.split, "its own code")])
def test_each_text_is_cut_once_unless_the_code_is_the_users(monkeypatch, tokenizer, reason):
    cut = []
    monkeypatch.setattr(TfidfVectorizer, "decode", lambda self, text: cut.append(text) or text)
    texts = [f"word{number % 7} other{number}" for number in range(30)]
    model = make_pipeline(TfidfVectorizer(tokenizer=tokenizer), MultinomialNB())
    with dcv.options(n_jobs=1):
        results = dcv.search(
            model, {"tfidfvectorizer__min_df": [1, 2]}, texts, [0, 1] * 15, refit=False
        )
    assert len(cut) == (300 if reason else 30)
    assert reason is None or reason in results.work.shortcuts["declined_because"].item()
