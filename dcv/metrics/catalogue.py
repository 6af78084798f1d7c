"""Which of scikit-learn's metric functions have block kernels, and under which keywords."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from dcv.core.sklearn_private import scorer_parts
from dcv.metrics import labels, probabilities, ranking, regression
from dcv.metrics.block_metric import BlockMetric
from dcv.metrics.several_targets import over_targets
from dcv.metrics.sums import RowValues, mean_of

_Check = Callable[[Any], bool]
_PROBABILITIES = ("predict_proba",)
_ANY_RESPONSE = ("predict", "predict_proba", "decision_function")


@dataclass(frozen=True)
class _Entry:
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


def _averaged(fraction: labels.Fraction, **keywords: _Check) -> _Entry:
    common = {
        "average": _one_of("binary", "macro", "micro", "weighted"),
        "pos_label": _is_label,
        "zero_division": _is_fill_value_or_nan,
    }
    return _Entry(partial(labels.averaged, fraction), common | keywords)


def _ranked(kernel: Callable[..., np.ndarray], **keywords: _Check) -> _Entry:
    return _Entry(
        kernel, {"average": _one_of("macro", "weighted"), **keywords}, None, _ANY_RESPONSE
    )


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
    **{f: replace(e, kernel=partial(over_targets, e.kernel)) for f, e in _OF_EACH_TARGET.items()},
    metrics.max_error: _Entry(regression.max_error),
    metrics.accuracy_score: _mean(labels.hits),
    metrics.balanced_accuracy_score: _Entry(
        labels.balanced_accuracy, {"adjusted": lambda value: isinstance(value, bool)}
    ),
    metrics.matthews_corrcoef: _Entry(labels.matthews),
    metrics.precision_score: _averaged(labels.precision),
    metrics.recall_score: _averaged(labels.recall),
    metrics.f1_score: _averaged(labels.f_score),
    metrics.fbeta_score: _averaged(
        labels.f_score, beta=lambda value: _is_number(value) and 1e-9 < value < 1e9
    ),
    metrics.jaccard_score: _averaged(labels.jaccard, zero_division=_is_fill_value),
    metrics.log_loss: _Entry(probabilities.log_loss, {}, probabilities.log_losses, _PROBABILITIES),
    metrics.brier_score_loss: _Entry(
        probabilities.brier, {"pos_label": _is_label}, probabilities.brier_losses, _PROBABILITIES
    ),
    metrics.roc_auc_score: _ranked(ranking.roc_auc, multi_class=_one_of("raise", "ovr", "ovo")),
    metrics.average_precision_score: _ranked(ranking.average_precision, pos_label=_is_label),
}
# Told the model's classes, these have a value whichever classes the rows hold.
_KNOWING_CLASSES = {
    metrics.log_loss: _mean(probabilities.log_losses, _PROBABILITIES),
    metrics.brier_score_loss: _mean(probabilities.brier_losses_of_classes, _PROBABILITIES),
}


def block_metric(scorer: Any) -> BlockMetric | None:
    """The counterpart of a `make_scorer` scorer; None unless all about it is understood."""
    parts = scorer_parts(scorer)
    if parts is None:
        return None
    entries = _KNOWING_CLASSES if parts.knows_classes else _ENTRIES
    entry = next((e for function, e in entries.items() if function is parts.function), None)
    if entry is None or not set(parts.methods) <= set(entry.methods):
        return None
    keywords = parts.keywords
    if not _understands(entry, keywords):
        return None
    if parts.function is metrics.fbeta_score and "beta" not in keywords:
        return None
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
