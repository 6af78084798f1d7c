"""Steps ahead of a linear model that one fit on the whole table can stand for on any split.

Such steps treat each column apart. Another fit of them changes only a column's unit and origin, the
value that fills its gaps, and which categories are known.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from dcv.core.sklearn_private import safe_indexing
from dcv.shortcuts.linear.inputs import as_features
from dcv.shortcuts.protocol import Decline, Step

_KINDS = (ColumnTransformer, FunctionTransformer, OneHotEncoder, SimpleImputer, StandardScaler)
_UNKNOWN = "only usual scalers, imputers, one-hot encoders and column transformers may come first"


class Feature(NamedTuple):
    """What the steps do to one of the columns that they give."""

    is_scaled: bool = False
    gaps: np.ndarray | None = None  # the rows that get the mean or the median of the others
    strategy: str = ""


def built(steps: Sequence[Step]) -> Pipeline:
    """Make the steps anew, or decline unless all of them are understood."""
    if all(step.kind in _KINDS for step in steps):
        pipeline = make_pipeline(*(step.kind(**step.params) for step in steps))
        if _is_known(pipeline):
            return clone(pipeline)
    raise Decline(_UNKNOWN)


def _is_known(step: Any) -> bool:
    kind = type(step)
    if kind is Pipeline:
        return step.memory is None and not step.verbose and all(_is_known(s) for _, s in step.steps)
    if kind is ColumnTransformer:
        selections = (columns for _, _, columns in step.transformers if callable(columns))
        return (
            not (step.transformer_weights or step.verbose)
            and all(type(each) is make_column_selector for each in selections)
            and all(map(_is_known, [step.remainder, *(each[1] for each in step.transformers)]))
        )
    if kind is SimpleImputer:
        is_usual = isinstance(step.strategy, str) and step.missing_values is np.nan
        return is_usual and step.copy and not step.add_indicator
    if kind is OneHotEncoder:
        return step.min_frequency is None and step.max_categories is None
    if kind is FunctionTransformer:
        is_by_cell = step.func is None or isinstance(step.func, np.ufunc)
        return is_by_cell and step.inverse_func is None and not step.kw_args
    return step is None or kind is str or (kind is StandardScaler and step.copy)


class Encoding:
    """A table after the steps, and what a fit of them on some of its rows would change."""

    def __init__(self, steps: Sequence[Step], X: Any) -> None:
        pipeline = built(steps)
        if type(X) not in (np.ndarray, np.memmap, pd.DataFrame):
            X = as_features(X)
        # Each has a column for each category. All must occur, or the first must be the commonest.
        self._all_occur: list[Any] = []
        self._first_leads: list[Any] = []
        try:
            with np.errstate(all="ignore"):
                self.X = pipeline.fit_transform(X)
                self.features = self._after(pipeline, X, [Feature()] * X.shape[1])
        except Decline:
            raise
        except Exception as error:
            raise Decline("the earlier steps fail on the whole table") from error
        if len(self.features) != self.X.shape[1]:
            raise Decline(_UNKNOWN)

    def serves(self, counts: np.ndarray) -> np.ndarray:
        """Mark the (splits, rows) counts on which a fit would find the same categories."""
        serves = np.ones(len(counts), bool)
        for categories in self._all_occur:
            serves &= (counts @ categories).min(axis=1) > 0
        for categories in self._first_leads:
            totals = counts @ categories
            serves &= totals[:, 0] > totals[:, 1:].max(axis=1, initial=0)
        return serves

    def _after(self, step: Any, X: Any, features: list[Feature]) -> list[Feature]:
        """Follow the features through a fitted step, whose input is `X`."""
        kind = type(step)
        if step is None or kind is str or (kind is FunctionTransformer and step.func is None):
            return features
        if kind is Pipeline:
            for place, (_, each) in enumerate(step.steps, start=1):
                features = self._after(each, X, features)
                if place < len(step.steps) and hasattr(each, "transform"):
                    X = each.transform(X)
            return features
        if kind is StandardScaler:
            return [each._replace(is_scaled=each.is_scaled or step.with_std) for each in features]
        if any(each.is_scaled or each.strategy for each in features):
            raise Decline("only a scaler may follow a scaler, or the filling of gaps")
        if kind is ColumnTransformer:
            found = []
            for name, each, columns in step.transformers_:
                if (place := step.output_indices_[name]).stop > place.start:
                    own = safe_indexing(X, columns, axis=1)
                    found += self._after(each, own, [Feature()] * own.shape[1])
            return found
        columns = [column for _, column in pd.DataFrame(X).items()]
        if kind is SimpleImputer:
            return [
                self._filled(step, *each) for each in zip(columns, step.statistics_, strict=True)
            ]
        if kind is OneHotEncoder:
            # A category that is unknown and ignored is like one whose coefficient is 0.
            if step.handle_unknown != "ignore" or step.drop is not None:
                self._all_occur += [
                    _indicators(pd.factorize(c, use_na_sentinel=False)[0]) for c in columns
                ]
            return [Feature()] * len(step.get_feature_names_out())
        return features

    def _filled(self, imputer: SimpleImputer, column: pd.Series, value: Any) -> Feature:
        gaps = (column != column).to_numpy(bool, na_value=True)
        if not gaps.any() or imputer.strategy == "constant":
            return Feature()
        if imputer.strategy == "most_frequent":
            if column[~gaps].isna().any():
                raise Decline("a column has None beside NaN, and the imputer counts it as a value")
            codes = pd.factorize(np.append(np.array([value], object), column))[0][1:]
            self._first_leads.append(_indicators(codes))
            return Feature()
        self._all_occur.append(_indicators(np.where(gaps, -1, 0)))
        return Feature(gaps=gaps, strategy=imputer.strategy)


def _indicators(codes: np.ndarray) -> Any:
    """Make a sparse column for each code from 0 on."""
    rows = np.flatnonzero(codes >= 0)
    return sp.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), codes.max() + 1))


def fill_values(feature: Feature, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Compute the value that fills a feature's gaps under each line of (splits, rows) counts."""
    rows = np.flatnonzero(~np.asarray(feature.gaps))
    if feature.strategy == "mean":
        return counts[:, rows] @ values[rows] / np.maximum(counts[:, rows].sum(axis=1), 1)
    rows = rows[values[rows].argsort()]
    twice = 2 * counts[:, rows].cumsum(axis=1)
    middles = (
        (twice >= twice[:, -1:] / 2).argmax(axis=1),
        (twice > twice[:, -1:] / 2).argmax(axis=1),
    )
    return values[rows][np.array(middles)].mean(axis=0)
