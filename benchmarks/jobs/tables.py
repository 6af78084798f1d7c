"""Generated data."""

import numpy as np
import pandas as pd
from sklearn import datasets


def classes(n_rows, n_columns=12):
    return datasets.make_classification(n_rows, n_columns, n_informative=6, random_state=5)


def numbers(n_rows, n_columns=12):
    return datasets.make_friedman1(n_rows, n_columns, noise=1, random_state=5)


def customers(n_rows):
    """Numbers with gaps, categories, and `left` and `spent` to predict."""
    draws = np.random.default_rng(5)
    X, left = classes(n_rows, 10)
    table = pd.DataFrame(np.where(draws.random(X.shape) < 0.02, np.nan, X.round(4))).add_prefix("x")
    table["plan"] = np.array(["basic", "plus", "family"])[np.digitize(X[:, 0], [-1, 1])]
    table["town"] = [f"town {number}" for number in draws.integers(0, 15, n_rows)]
    table["spent"] = (X[:, :4].sum(axis=1) + np.abs(X[:, 5]) + draws.normal(size=n_rows)).round(2)
    table["left"] = np.where(left, "yes", "no")
    return table


def texts(n_rows):
    draws = np.random.default_rng(5)
    labels = draws.integers(0, 2, n_rows)
    words = (draws.zipf(1.4, (n_rows, 40)) + labels[:, None]) % 3000
    return [" ".join(f"w{word}" for word in row) for row in words], labels
