"""Finds the block metric that stands for a scikit-learn scorer, if there is one."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from dcv.core.sklearn_private import scorer_parts
from dcv.metrics import (
    calibration,
    classification,
    concordance,
    forecasts,
    negatives,
    queries,
    ranking,
    regression,
)
from dcv.metrics.block import Block, Kernel, NeedsScorer, require
from dcv.metrics.sums import RowValues, mean_of, row_weights, total_weight

_Check = Callable[[Any], bool]
_PROBABILITIES = ("predict_proba",)
_ANY_RESPONSE = ("predict", "predict_proba", "decision_function")


@dataclass(frozen=True)
class BlockMetric:
    """Callable that gives a scorer's value in each cell of a block, or NaN for "ask the scorer".

    A cell is NaN wherever scikit-learn would warn or raise, or rounding would decide its answer.
    """

    kernels: Mapping[str, Kernel]  # by response method, in the scorer's order of preference
    row_kernel: Kernel | None
    sign: int
    pos_label: Any

    def __call__(self, block: Block) -> np.ndarray:
        """Compute the signed scores, of shape (k, s)."""
        method = self._method(block)
        scores = np.empty(_cells(block, method, block.n_splits))
        with np.errstate(all="ignore"):
            self._fill(scores, self.kernels.get(method), block)
            if row_weights(block) is not None:
                weight = total_weight(block)
                np.copyto(scores, np.nan, where=~(np.isfinite(weight) & (weight > 0)))
        return scores

    def row_scores(self, block: Block) -> np.ndarray | None:
        """Compute the (k, s or 1, m) values whose mean is the score; None if it is no mean.

        Counts and weights play no part, and a row has a value even if its split lacks a class.
        """
        if self.row_kernel is None:
            return None
        cells = _cells(block, self._method(block), len(block.rows))
        return self._fill(np.empty((*cells, block.rows.shape[1])), self.row_kernel, block)

    def _method(self, block: Block) -> str:
        """Choose the response to read; failing that, any that tells the block's shape."""
        return next(name for name in (*self.kernels, *block.responses) if name in block.responses)

    def _fill(self, scores: np.ndarray, kernel: Kernel | None, block: Block) -> np.ndarray:
        """Write the kernel's signed values into `scores`; NaN where the scorer must be asked."""
        with suppress(NeedsScorer), np.errstate(all="ignore"):
            # A scorer checks its pos_label against the model even if its metric ignores it.
            require(block.classes is None or self.pos_label in (None, *block.classes))
            if kernel is not None:
                np.multiply(kernel(block), self.sign, out=scores)
                scores[np.isinf(scores)] = np.nan
                return scores
        scores.fill(np.nan)
        return scores


def _cells(block: Block, method: str, n_splits: int) -> tuple[int, int]:
    """Count the candidates and the splits of a block's scores."""
    shape = block.responses[method].shape
    return shape[0], shape[1] if n_splits == 1 and len(shape) > 2 else n_splits


@dataclass(frozen=True)
class _Entry:
    """How one of scikit-learn's metric functions is computed, and a check for each keyword."""

    kernel: Callable[..., np.ndarray]
    keywords: Mapping[str, _Check] = field(default_factory=dict)
    row_kernel: RowValues | None = None
    methods: tuple[str, ...] = ("predict",)  # given several, the kernel is told which to read


def _one_of(*choices: str) -> _Check:
    return lambda value: isinstance(value, str) and value in choices


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer)


def _is_label(value: Any) -> bool:
    return value is None or _is_number(value) or isinstance(value, str | np.bool_)


def _is_fill_value(value: Any) -> bool:
    return _one_of("warn")(value) or (_is_number(value) and value in (0, 1))


def _is_fill_value_or_nan(value: Any) -> bool:
    return _is_fill_value(value) or (isinstance(value, float) and math.isnan(value))


def _mean(row_kernel: RowValues, methods: tuple[str, ...] = ("predict",)) -> _Entry:
    return _Entry(partial(mean_of, row_values=row_kernel), row_kernel=row_kernel, methods=methods)


def _averaged(fraction: classification.Fraction, **keywords: _Check) -> _Entry:
    common = {
        "average": _one_of("binary", "macro", "micro", "weighted"),
        "pos_label": _is_label,
        "zero_division": _is_fill_value_or_nan,
    }
    return _Entry(partial(classification.averaged, fraction), common | keywords)


def _of_negatives(fraction: classification.Fraction) -> _Entry:
    return _Entry(partial(negatives.of_block, fraction), {"zero_division": _is_fill_value})


def _calibration(fits_slope: bool) -> _Entry:
    return _Entry(partial(calibration.of_block, fits_slope=fits_slope), methods=_PROBABILITIES)


def _ranked(kernel: Callable[..., np.ndarray], **keywords: _Check) -> _Entry:
    keywords["average"] = _one_of("macro", "weighted")
    return _Entry(kernel, keywords, methods=_ANY_RESPONSE)


_OF_EACH_TARGET: dict[Callable[..., Any], _Entry] = {
    metrics.mean_absolute_error: _mean(regression.absolute_errors),
    metrics.mean_squared_error: _mean(regression.squared_errors),
    metrics.mean_squared_log_error: _mean(regression.squared_log_errors),
    metrics.mean_absolute_percentage_error: _mean(regression.relative_errors),
    metrics.root_mean_squared_error: _Entry(regression.root_mean_squared_error),
    metrics.root_mean_squared_log_error: _Entry(regression.root_mean_squared_log_error),
    metrics.median_absolute_error: _Entry(regression.median_absolute_error),
    metrics.r2_score: _Entry(regression.r2),
    metrics.explained_variance_score: _Entry(regression.explained_variance),
}
_ENTRIES: dict[Callable[..., Any], _Entry] = {
    **{
        f: replace(e, kernel=partial(regression.over_targets, e.kernel))
        for f, e in _OF_EACH_TARGET.items()
    },
    metrics.max_error: _Entry(regression.max_error),
    metrics.accuracy_score: _mean(classification.is_correct),
    metrics.balanced_accuracy_score: _Entry(
        classification.balanced_accuracy, {"adjusted": lambda value: isinstance(value, bool)}
    ),
    metrics.matthews_corrcoef: _Entry(classification.matthews),
    metrics.precision_score: _averaged(classification.precision),
    metrics.recall_score: _averaged(classification.recall),
    metrics.f1_score: _averaged(classification.f_score),
    metrics.fbeta_score: _averaged(
        classification.f_score, beta=lambda value: _is_number(value) and 1e-9 < value < 1e9
    ),
    metrics.jaccard_score: _averaged(classification.jaccard, zero_division=_is_fill_value),
    metrics.log_loss: _Entry(
        classification.log_loss, {}, classification.log_losses, _PROBABILITIES
    ),
    metrics.brier_score_loss: _Entry(
        classification.brier, {"pos_label": _is_label}, classification.brier_losses, _PROBABILITIES
    ),
    metrics.roc_auc_score: _ranked(ranking.roc_auc, multi_class=_one_of("raise", "ovr", "ovo")),
    metrics.average_precision_score: _ranked(ranking.average_precision, pos_label=_is_label),
    concordance.c_index: _Entry(concordance.of_block),
    queries.ndcg: _Entry(queries.of_block),
    forecasts.mase: _mean(forecasts.scaled_errors),
}
# Told the model's classes, these mean the same whichever classes the rows hold.
_KNOWING_CLASSES = {
    metrics.log_loss: _mean(classification.log_losses, _PROBABILITIES),
    metrics.brier_score_loss: _mean(classification.brier_losses_of_classes, _PROBABILITIES),
    negatives.specificity: _of_negatives(negatives.of_negatives),
    negatives.npv: _of_negatives(negatives.of_predicted_negatives),
    calibration.calibration_slope: _calibration(fits_slope=True),
    calibration.calibration_intercept: _calibration(fits_slope=False),
}


def block_metric(scorer: Any, is_silent: bool = False) -> BlockMetric | None:
    """Build the block metric of a `make_scorer` scorer; None unless all about it is known.

    A silent one answers a division by zero itself, where the scorer would warn of it.
    """
    parts = scorer_parts(scorer)
    if parts is None:
        return None
    entries = _KNOWING_CLASSES if parts.knows_classes else _ENTRIES
    entry = next((e for function, e in entries.items() if function is parts.function), None)
    if entry is None or not set(parts.methods) <= set(entry.methods):
        return None
    keywords = parts.keywords
    lacks_beta = parts.function is metrics.fbeta_score and "beta" not in keywords
    if lacks_beta or not _understands(entry, keywords):
        return None
    is_warned = (
        "zero_division" in entry.keywords and keywords.get("zero_division", "warn") == "warn"
    )
    if is_silent and is_warned:
        keywords = {**keywords, "zero_division": 0}
    kernel = partial(entry.kernel, **keywords)
    return BlockMetric(
        {m: partial(kernel, method=m) if len(entry.methods) > 1 else kernel for m in parts.methods},
        entry.row_kernel and partial(entry.row_kernel, **keywords),
        parts.sign,
        parts.pos_label,
    )


def _understands(entry: _Entry, keywords: Mapping[str, Any]) -> bool:
    checks = entry.keywords
    if not all(name in checks and checks[name](value) for name, value in keywords.items()):
        return False
    # A pos_label that an average over classes ignores draws a warning.
    ignores_pos_label = "zero_division" in checks and keywords.get("average", "binary") != "binary"
    return not ignores_pos_label or keywords.get("pos_label") in (None, 1)
