import numpy as np

from dcv.findings.finding import ADVICE


def found(results):
    """The message of each finding, by its code."""
    notes = results.notes[results.notes["code"].isin(ADVICE)]
    return dict(zip(notes["code"], notes["message"], strict=True))


def regression(n_rows=200, width=5, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, width))
    return X, X[:, :3] @ [2.0, 1.0, 1.0] + random.normal(size=n_rows)


def classification(n_rows=200, width=5, seed=0):
    X, y = regression(n_rows, width, seed)
    return X, (y > 0).astype(int)
