"""Random bits that depend on a row's number or label alone, wherever the row lies."""

from typing import Any

import numpy as np
import pandas as pd

from dcv.core.seeds import derive_seed


def scramble(units: np.ndarray, *ids: object) -> np.ndarray:
    """Make 64 random bits of each integer, by the output function of SplitMix64."""
    bits = units.astype(np.uint64)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(derive_seed(*ids, "high") << 32 | derive_seed(*ids, "low"))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def hash_labels(labels: Any) -> np.ndarray:
    """Hash labels, alike for equal ones whatever type a partition holds them in."""
    codes, distinct = pd.factorize(np.asarray(labels).ravel())
    if distinct.dtype == object:
        distinct = pd.Index(distinct).infer_objects().to_numpy()
    if distinct.dtype.kind in "biu":
        distinct = distinct.astype(np.int64)
    elif distinct.dtype.kind == "f":
        floats = distinct.astype(float)
        is_whole = (floats == floats.round()) & (np.abs(floats) < 2**63)
        distinct = np.where(is_whole, (floats * is_whole).astype(np.int64), floats.view(np.int64))
    elif distinct.dtype.kind == "M":
        distinct = distinct.astype("M8[us]")
    else:
        distinct = distinct.astype(object)
    return pd.util.hash_array(distinct)[codes]
