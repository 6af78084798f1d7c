"""Groups and classes as numbers."""

from typing import Any

import numpy as np
import pandas as pd

from dcv.data.survival import event_flags


def group_labels(groups: Any) -> np.ndarray:
    """Give one label for each row. Several columns are joined, as in "north, 17"."""
    if len(shape := np.shape(groups)) != 2 or shape[1] < 2:
        return np.atleast_1d(np.squeeze(np.asarray(groups)))
    is_frame = hasattr(groups, "columns")
    columns = [groups[name] for name in groups.columns] if is_frame else np.asarray(groups).T
    joined = np.full(shape[0], "", object)
    for place, column in enumerate(columns):
        codes, distinct = pd.factorize(np.asarray(column))
        if missing := np.count_nonzero(codes < 0):
            raise ValueError(f"groups is missing for {missing} of {len(codes)} rows.")
        # Quotes keep labels apart that would otherwise join to the same text.
        texts = [repr(t) if "," in t or "'" in t else t for t in map(str, distinct.tolist())]
        joined += np.array([", " * bool(place) + text for text in texts], object)[codes]
    return joined


def label_codes(labels: Any, n_rows: int, name: str) -> np.ndarray:
    """Number the labels 0, 1, ... in sorted order."""
    values = group_labels(labels) if name == "groups" else np.asarray(labels)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold one label for each of {n_rows} rows; its shape is {values.shape}."
        )
    codes, distinct = pd.factorize(values.ravel(), sort=True)
    if missing := np.count_nonzero(codes < 0):
        raise ValueError(f"{name} is missing for {missing} of {n_rows} rows.")
    return codes.astype(np.min_scalar_type(len(distinct)))


def class_codes(y: Any, n_rows: int) -> np.ndarray:
    """Number the classes to stratify by. Those of a survival target are its flags."""
    if y is None:
        raise ValueError("stratify=True needs the classes: pass y.")
    if (flags := event_flags(y)) is not None:
        y = flags
    codes, values = label_codes(y, n_rows, "y"), np.asarray(y)
    if values.dtype.kind == "f" and (values != values.round()).any():
        raise ValueError("stratify=True needs classes, but y is continuous. Use stratify=False.")
    return codes
