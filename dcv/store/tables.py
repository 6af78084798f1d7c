"""What identifies a table: its values, since its pickle also holds caches, chunks and blocks."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

_MASKED = (pd.arrays.BooleanArray, pd.arrays.FloatingArray, pd.arrays.IntegerArray)


def table_parts(thing: Any) -> tuple[Any, ...] | None:
    """Take apart a container of numpy, pandas or SciPy. Gives None for anything else."""
    if type(thing) in (np.ndarray, np.memmap):
        return _array_parts(thing)
    if isinstance(thing, np.number | np.bool_ | np.str_):
        return (type(thing).__name__, repr(thing))
    if isinstance(thing, pd.DataFrame):
        return (type(thing), thing.attrs, thing.columns, thing.index, _frame_values(thing))
    if isinstance(thing, pd.Series):
        return (type(thing), thing.attrs, thing.name, thing.index, thing.array)
    if isinstance(thing, pd.RangeIndex):
        return ("range", thing.name, thing.start, thing.stop, thing.step)
    if isinstance(thing, pd.MultiIndex):
        return ("levels", tuple(thing.names), tuple(thing.levels), tuple(thing.codes))
    if isinstance(thing, pd.Index):
        return ("index", thing.name, getattr(thing, "freqstr", None), thing.array)
    if isinstance(thing, pd.api.extensions.ExtensionArray):
        return (str(thing.dtype), *_column_parts(thing))
    if sp.issparse(thing):
        lines = thing if thing.format == "csc" else thing.tocsr()
        return (type(thing), thing.shape, lines.data, lines.indices, lines.indptr)
    return None


def _array_parts(array: np.ndarray) -> tuple[Any, ...]:
    is_by_column = array.ndim > 1 and array.flags.f_contiguous
    if array.dtype.hasobject:
        values = array.ravel().tolist()
    else:
        flat = np.ascontiguousarray(array.T if is_by_column else array).reshape(-1)
        values = hashlib.sha256(flat.view(np.uint8).data).digest()
    return ("array", str(array.dtype), array.shape, is_by_column, values)


def _frame_values(frame: pd.DataFrame) -> Any:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return frame.to_numpy()
    return tuple(column.array for _, column in frame.items())


def _column_parts(column: Any) -> tuple[Any, ...]:
    if isinstance(column, pd.Categorical):
        return (column.categories, column.ordered, column.codes)
    if isinstance(column, _MASKED):
        return (column.isna(), column.to_numpy(column.dtype.numpy_dtype, na_value=False))
    if isinstance(column, pd.arrays.ArrowStringArray):
        return (column.isna(), *_text_parts(column))
    if (ticks := getattr(column, "asi8", None)) is not None:
        return (ticks,)
    # Others go as objects, since floats would round large integers beside a missing one.
    is_plain = isinstance(column, pd.arrays.NumpyExtensionArray)
    return (np.asarray(column, None if is_plain else object),)


def _text_parts(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The length of each text, and their bytes."""
    import pyarrow as pa

    texts = pa.table({"texts": column})["texts"].cast(pa.large_string())
    texts = texts.fill_null("").combine_chunks()
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
    return np.diff(ends), np.frombuffer(data, np.uint8)[ends[0] : ends[-1]]
