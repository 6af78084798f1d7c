"""Fixed predictions as a model's responses, their resamples, and a shortcut that scores many."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.multiclass import type_of_target

from dcv.core.sklearn_private import scorer_parts
from dcv.data.labels import label_codes
from dcv.data.rows import LazyRows
from dcv.data.survival import as_columns, survival_fields
from dcv.data.table import as_rows
from dcv.findings.finding import Finding, attempt
from dcv.findings.scores import autocorrelated_losses, row_losses
from dcv.metrics import Metric, resolve_metrics
from dcv.metrics.recorded import Recorded
from dcv.results.record import Note
from dcv.shortcuts.protocol import BLOCK_BYTES, Sweep, SweepShortcut, Swept
from dcv.splits.recipes import SplitBlock, Splits
from dcv.splits.samples import Samples, resamples
from dcv.stats.bootstrap import jackknife_parts

_FEWEST_AT_ONCE, _MOST_AT_ONCE = 256, 4096
_MOST_COUNTS = 2**26  # on a worker whose memory is limited


class Drawing(NamedTuple):
    """How a bootstrap that fits nothing draws its rows."""

    n_replicates: int
    groups: Any
    block: int | None
    seed: int


class Resampling(NamedTuple):
    """The samples that come of a `Drawing`."""

    whole: Splits
    drawn: Splits
    jackknife: Splits
    n_groups: int | None
    groups: Any  # their numbers, or a partitioned column of their labels


class Predictions(NamedTuple):
    responses: Any  # the "features" that the models read
    y: Any
    metrics: Sequence[Metric]
    models: list[Recorded]
    resampling: Resampling
    findings: list[Note]


def draw_samples(n_rows: int, drawing: Drawing, strata: Any = None) -> Resampling:
    n_replicates, groups, block, seed = drawing
    codes = None if groups is None else label_codes(groups, n_rows, "groups")
    drawn, units = resamples(n_rows, n_replicates, seed, codes, block, strata)
    jackknife = Samples.jackknife(jackknife_parts(n_rows, units, seed=seed))
    n_groups = None if codes is None else int(codes.max()) + 1
    return Resampling(Samples.whole(n_rows), drawn, jackknife, n_groups, codes)


def read_predictions(
    y_true: Any, predictions: Mapping[str, Any], scoring: Any, drawing: Drawing
) -> Predictions:
    """Check predictions that are in memory, and draw their samples."""
    y = plain_array(y_true, "y_true")
    if scoring is None:
        scoring = "c_index" if survival_fields(y_true) else _default_metric(y, predictions)
    metrics = resolve_metrics(scoring)
    responses, models = as_responses(y, predictions, metrics, in_memory=True)
    draws_rows = drawing.groups is None and drawing.block is None
    findings = _runs_of_errors(y, responses, predictions, models) if draws_rows else []
    return Predictions(responses, y, metrics, models, draw_samples(len(y), drawing), findings)


def _default_metric(y: np.ndarray, predictions: Mapping[str, Any]) -> str:
    if "continuous" in (kind := type_of_target(y)):
        return "r2"
    arrays = (plain_array(values, name) for name, values in predictions.items())
    if not any(each.shape == y.shape and "continuous" in type_of_target(each) for each in arrays):
        return "accuracy"
    if kind in ("binary", "multilabel-indicator"):
        return "roc_auc"
    # Whole numbers can be amounts as well as classes; only amounts are predicted by fractions.
    return "r2" if y.dtype.kind in "iuf" else "accuracy"


def _runs_of_errors(
    y: np.ndarray, responses: np.ndarray, names: Iterable[str], models: Sequence[Recorded]
) -> list[Note]:
    def check(model: Recorded) -> Finding | None:
        if (y[1:] >= y[:-1]).all() or (y[1:] <= y[:-1]).all():
            return None  # sorted by target, and not in time
        own = {method: responses[method][:, model.candidate] for method in model.methods}
        return autocorrelated_losses(row_losses(y, own, model.classes))

    found = zip(names, (attempt(check, model) for model in models), strict=True)
    return [Note(each.code, each.message, name) for name, each in found if each]


class RecordedSweep(SweepShortcut):
    """Scores many samples at once. They share the rows' responses, which are sorted only once."""

    name = "fixed predictions"
    estimators = (Recorded,)
    varies = frozenset({"candidate"})
    knows = frozenset({"methods", "classes", "like"})

    def splits_at_once(self, sweep: Sweep) -> int:
        # A count takes a byte. Each block sorts anew, which only many samples make up for.
        at_once = int(np.clip(BLOCK_BYTES // 8 // len(sweep.X), _FEWEST_AT_ONCE, _MOST_AT_ONCE))
        return (
            max(1, min(at_once, _MOST_COUNTS // len(sweep.X)))
            if isinstance(sweep.X, LazyRows)
            else at_once
        )

    def fit(self, sweep: Sweep, block: SplitBlock, memo: dict[Any, Any]) -> Swept:
        columns = np.array([member["candidate"] for member in sweep.members])
        classes = sweep.members[0]["classes"]

        def respond(method: str, members: slice, rows: np.ndarray) -> np.ndarray:
            return np.moveaxis(sweep.X[method][:, columns[members]], 1, 0)[:, None]

        proven = np.ones((len(columns), len(block)), bool)
        return Swept(proven, respond, None if classes is None else np.array(classes), n_fits=0)


def as_responses(
    y: np.ndarray,
    predictions: Mapping[str, Any],
    metrics: Sequence[Metric],
    known: Any = None,
    in_memory: bool = False,
) -> tuple[np.ndarray, list[Recorded]]:
    """Make a record for each row of what the metrics read, and a model for each set of them.

    `known` holds the classes, if these rows may lack some. If they are all `in_memory`, the record
    also holds the other responses that they imply, for curves and later metrics.
    """
    arrays = {name: _as_array(values, name, len(y)) for name, values in predictions.items()}
    methods = tuple(dict.fromkeys(map(_method_of, metrics)))
    has_columns = y.ndim == 1 and any(values.ndim == 2 for values in arrays.values())
    classes = None
    if has_columns or methods != ("predict",):
        classes = np.unique(y) if known is None else known
    if in_memory and classes is not None:
        implied = _implied_methods(arrays.values(), y, len(classes))
        methods = tuple(dict.fromkeys([*methods, *implied]))
    fields = {}
    for method in methods:
        responses = [_response(values, method, y, classes, name) for name, values in arrays.items()]
        if len({(each.shape, each.dtype.kind in "biuf") for each in responses}) > 1:
            raise ValueError("The sets of predictions must all be of one kind and shape.")
        fields[method] = np.stack(responses, axis=1)
    table = np.empty(len(y), [(name, each.dtype, each.shape[1:]) for name, each in fields.items()])
    for name, values in fields.items():
        table[name] = values
    labels = None if classes is None else tuple(classes.tolist())
    return table, [Recorded(column, methods, labels) for column in range(len(arrays))]


def _implied_methods(arrays: Collection[np.ndarray], y: np.ndarray, n_classes: int) -> list[str]:
    has_columns = y.ndim == 1 and all(values.ndim == 2 for values in arrays)
    are_chances = (has_columns or n_classes == 2) and all(
        values.dtype.kind == "f" and 0 <= values.min() <= values.max() <= 1 for values in arrays
    )
    is_implied = {"predict": has_columns, "predict_proba": are_chances}
    return list(filter(is_implied.get, is_implied))


def plain_array(data: Any, name: str) -> np.ndarray:
    values = np.asarray(as_columns(as_rows(data, name)))
    values = np.array(values.tolist()) if values.dtype == object else values
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.dtype == object or (values.dtype.kind == "f" and not np.isfinite(values).all()):
        raise ValueError(f"{name} has missing or infinite values.")
    return values.astype(float) if values.dtype.kind == "f" else values


def _as_array(predictions: Any, name: str, n_rows: int) -> np.ndarray:
    values = plain_array(predictions, name)
    if len(values) != n_rows:
        raise ValueError(f"y_true has {n_rows} rows, but {name} has {len(values)}.")
    return values


def _method_of(metric: Metric) -> str:
    parts = scorer_parts(metric.scorer)
    if parts is None:
        raise ValueError(
            f"{metric.name} may look at a model, and here there are only predictions. Pass a "
            "metric's name, or sklearn.metrics.make_scorer(function)."
        )
    return "decision_function" if "decision_function" in parts.methods else parts.methods[0]


def _response(
    values: np.ndarray, method: str, y: np.ndarray, classes: Any, name: str
) -> np.ndarray:
    if y.ndim > 1 or classes is None:
        return values
    if values.ndim == 1:
        return np.column_stack([1 - values, values]) if method == "predict_proba" else values
    if values.shape[1:] != classes.shape:
        raise ValueError(
            f"{name} has {values.shape[1]} columns, but y_true has {len(classes)} classes."
        )
    if method == "predict":
        return classes[values.argmax(axis=1)]
    return values[:, 1] if method == "decision_function" and len(classes) == 2 else values
