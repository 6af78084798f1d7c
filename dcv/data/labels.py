"""Groups and classes as numbers."""

from typing import Any

import numpy as np
import pandas as pd


def label_codes(labels: Any, n_rows: int, name: str) -> np.ndarray:
    """Number the labels 0, 1, ... in sorted order."""
    values = np.asarray(labels)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold one label for each of {n_rows} rows; its shape is {values.shape}."
        )
    codes, distinct = pd.factorize(values.ravel(), sort=True)
    if missing := np.count_nonzero(codes < 0):
        raise ValueError(f"{name} is missing for {missing} of {n_rows} rows.")
    return codes.astype(np.min_scalar_type(len(distinct)))


def class_codes(y: Any, n_rows: int) -> np.ndarray:
    """Number the classes to stratify by."""
    if y is None:
        raise ValueError("stratify=True needs the classes: pass y.")
    codes, values = label_codes(y, n_rows, "y"), np.asarray(y)
    if values.dtype.kind == "f" and (values != values.round()).any():
        raise ValueError("stratify=True needs classes, but y is continuous. Use stratify=False.")
    return codes
