"""A study's kept predictions: by class and target, and scored again as a study of their own."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dcv.core.outcomes import Outcomes, Status
from dcv.core.sklearn_private import takes_sample_weight
from dcv.data.rows import take
from dcv.metrics import Metric, resolve_metrics
from dcv.metrics.context import Context, reads_queries, reads_scales
from dcv.results.record import APPARENT, FINAL, FOLDS, JACKKNIFE, MAIN, Design, HeldOut, Measure
from dcv.results.recording import measure_of, scorer_of
from dcv.results.report.leaderboard import best_first
from dcv.results.rescoring import TestedRows, kept_rows, reads_responses
from dcv.results.view import View, is_pooled_only
from dcv.splits.samples import Samples, resamples
from dcv.stats.bootstrap import jackknife_parts
from dcv.stats.variance import effective_number
from dcv.worker.kept import score_kept
from dcv.worker.request import Job, Request, Scorer
from dcv.worker.scoring import Responses, rows_of_response

NAMES = {"predict": "prediction", "predict_proba": "probability", "decision_function": "decision"}
RANKS = ("predict_proba", "decision_function")  # what can put the rows in order of a class
MOST_CANDIDATES = 20
_ASK = "Pass predictions=True to the study."

# Responses by method and by class or target, which is None where a method gives one column.
Columns = dict[tuple[str, Any], np.ndarray]


class Unavailable(ValueError):
    """What is asked for does not suit the study, or needs predictions that were not kept."""


def not_kept(view: View) -> Unavailable:
    """Make the error for a study that has not kept its predictions."""
    call = view.record.call
    if call == "bootstrap_statistic":
        return Unavailable("A statistic of the rows has no predictions.")
    if call == "bootstrap_predictions":
        return Unavailable("Partitioned predictions are not kept. Call compute() on the columns.")
    is_study = call in ("evaluate", "search", "bootstrap")
    way = _ASK if is_study else "Pass predictions=True to dcv.evaluate or dcv.search."
    return Unavailable(f"Predictions were not kept. {way}")


def held_out_of(view: View) -> HeldOut:
    """Give the held-out rows, or say why there are none to score."""
    if (held_out := view.record.design.held_out) is None:
        raise not_kept(view)
    if held_out.targets is None:
        raise Unavailable("This needs a target of numbers or classes, and the study has none.")
    if not view.has_rows.any():
        raise Unavailable("There are no predictions, since no fit has ended well. See notes.")
    return held_out


def lacking(view: View, what: str, methods: Sequence[str]) -> Unavailable:
    """Make the error for responses that none of a study's trials has kept."""
    way = f"If the model has that, p{_ASK[1:]}"
    if view.record.design.kind == "fixed":
        way = "Pass such predictions, and a metric that reads them."
    return Unavailable(f"{what} needs {' or '.join(methods)}, which was not kept. {way}")


def leading_view(view: View) -> View:
    """Give the view whose estimates lead, if that has kept its predictions."""
    return view if view.leading.record.design.held_out is None else view.leading


def leading(view: View, candidate: str | None = None, most: int = MOST_CANDIDATES) -> list[int]:
    """List the named candidate, or else the best that have predictions, in the study's order."""
    held_out_of(view)
    has_rows, metric = np.asarray(view.has_rows.any(axis=1)), view.metrics[0]
    if candidate is not None:
        if not has_rows[number := view.number_of(candidate)]:
            raise Unavailable(f"{candidate!r} has no predictions, since none of its fits ended.")
        return [number]
    if view.record.is_adaptive and metric.eligible.any():  # the others were dropped on the way
        has_rows &= metric.eligible
    order = best_first(metric)
    return sorted(order[has_rows[order]][:most].tolist())


def target_names(view: View) -> Sequence[Any] | None:
    """Name the targets if there are several."""
    held_out, labels = view.record.design.held_out, view.record.row_labels
    if held_out is None or held_out.targets is None or held_out.targets.ndim != 2:
        return None
    return (labels and labels.targets) or range(held_out.targets.shape[1])


def columns_of(cells: Sequence[Responses], sizes: np.ndarray, targets: Any) -> Columns:
    """Join some trials' responses. What one of them lacks, such as a rare class, is NaN there."""
    parts, columns = [_columns(cell, targets) for cell in cells], {}
    for key in dict.fromkeys(key for part in parts for key in part):
        kind = object if key[0] == "predict" else float
        pieces = zip(parts, sizes, strict=True)
        columns[key] = np.concatenate(
            [part[key] if key in part else np.full(size, np.nan, kind) for part, size in pieces]
        )
    return columns


def _columns(responses: Responses, targets: Any) -> Columns:
    columns: Columns = {}
    for method in filter(responses.by_method.__contains__, NAMES):
        response, classes = responses.by_method[method], responses.classes
        if isinstance(response, list) and method != "predict":  # an array for each target
            for target, own, values in zip(targets or (), classes or (), response, strict=False):
                if set(own) <= {0, 1}:
                    columns[method, target] = values @ (np.asarray(own) == 1)
                else:
                    columns |= {(method, (target, c)): values[:, at] for at, c in enumerate(own)}
            continue
        values = np.asarray(response)
        values = values.reshape(len(values), -1) if len(values) else values.reshape(0, 1)
        labels = targets or (None if method == "predict" else classes)
        if values.shape[1] == 1 and method != "predict_proba":
            labels = [None]
        elif labels is None or len(labels) != values.shape[1]:
            labels = range(values.shape[1])
        columns |= {(method, label): values[:, at] for at, label in enumerate(labels)}
    return columns


class Predicted(NamedTuple):
    """One candidate's held-out rows, one split after another, and its responses on them."""

    rows: TestedRows
    columns: Columns
    classes: Any
    targets: Sequence[Any] | None

    @classmethod
    def of(cls, view: View, candidate: int) -> "Predicted":
        splits, targets = np.flatnonzero(view.has_rows[candidate]), target_names(view)
        rows, cells = kept_rows(view.record.design, view.rows_table, np.array([candidate]), splits)
        own = cells()[0].tolist()
        return cls(rows, columns_of(own, rows.sizes, targets), own[0].classes, targets)

    def among(self, numbers: np.ndarray) -> "Predicted":
        """Keep the rows of X that have these numbers."""
        rows, places = self.rows, np.flatnonzero(np.isin(self.rows.numbers, numbers))
        weights, groups = take(rows.weights, places), take(rows.groups, places)
        # Within one group, it is the rows that vary.
        groups = groups if groups is not None and len(np.unique(groups)) > 1 else None
        own, y = rows.numbers[places], rows.targets[places]
        rows = rows._replace(numbers=own, targets=y, weights=weights, groups=groups)
        columns = {key: values[places] for key, values in self.columns.items()}
        return self._replace(rows=rows, columns=columns)

    @property
    def may_be_amounts(self) -> bool:
        """Whether these are numbers on the scale of the targets, as a survival model's are not."""
        arrays = self.rows.targets, *self.columns.values()
        if self.classes is not None or any(each.dtype.kind not in "iuf" for each in arrays):
            return False
        return not (self.targets and ("predict", None) in self.columns)

    def by_class(self, method: str) -> dict[Any, tuple[np.ndarray, np.ndarray]]:
        """Give for each class which rows are of it, and their scores for it against the rest."""
        y, found = self.rows.targets, {}
        for label in (label for own, label in self.columns if own == method):
            scores = self.columns[method, label].astype(float)
            # A model that was not trained on a class gives it no chance.
            least = 0 if method == "predict_proba" else np.nanmin(scores)
            if self.targets is not None:
                target, own = label if isinstance(label, tuple) else (label, 1)
                is_of = y[:, list(self.targets).index(target)] == own
            else:
                label = self.classes[-1] if label is None else label
                is_of = y == label
            found[label] = is_of, np.nan_to_num(scores, nan=least)
        return found if self.targets else dict(sorted(found.items(), key=lambda item: item[0]))

    def scores(self, methods: Sequence[str]) -> dict[Any, tuple[np.ndarray, np.ndarray]]:
        """Give `by_class` of the first method that was kept; of two classes, only the greater."""
        if self.classes is None:
            return {}
        found = next(filter(None, map(self.by_class, methods)), {})
        return dict(list(found.items())[1:]) if len(found) == 2 and not self.targets else found


def rescored(
    view: View,
    measures: Sequence[Measure],
    scorers: Mapping[str, Any],
    is_wanted: np.ndarray | None = None,
    candidates: Sequence[int] | None = None,
) -> View:
    """Make the study that these metrics would have given, on the held-out rows that are wanted.

    `scorers` holds those without a recipe. Candidates that are not listed are left untried.
    """
    held_out_of(view)
    design, table = view.record.design, _without_scores(view.rows_table, candidates)
    functions = [scorer_of(measure) or scorers[measure.name] for measure in measures]
    if is_wanted is not None:
        design, table = _of_rows(design, table, is_wanted, any(map(reads_queries, functions)))
    held_out = design.held_out
    assert held_out is not None
    is_own = view.y is not None and not all(measure.recipe for measure in measures)
    y = take(view.y, held_out.rows) if is_own else held_out.targets
    params = {} if held_out.weights is None else {"sample_weight": held_out.weights}
    asked = [
        Scorer(measure.name, function, params, context=_context(measure, function, design))
        for measure, function in zip(measures, functions, strict=True)
    ]
    request = Request((), Samples.whole(len(held_out.rows)), asked, view.record.seed)
    score_kept(Job(y, y), request, table, lambda split: held_out.places(np.array([split])))
    if is_wanted is not None:  # some rows of a split may not give a metric what it needs
        table.failures = {each: c for each, c in table.failures.items() if each.metric is None}
    record = replace(
        view.record,
        measures=tuple(measures),
        design=replace(design, rescored=None),
        train_score=False,
        estimates=(),
        dummy_score=None,
        folds=None,
        features=(),
    )
    if design.kind == "fixed":
        return _resampled(View(record, {APPARENT: table}, scorers, view.y))
    return View(record, {MAIN: table}, scorers, view.y)


def _context(measure: Measure, scorer: Any, design: Design) -> Context | None:
    """Give a metric what it reads beside the targets, or raise if the study lacks that."""
    assert design.held_out is not None
    if reads_queries(scorer) and design.held_out.groups is not None:
        return Context(queries=design.held_out.groups)
    if reads_scales(scorer):
        if design.naive_errors is None:
            raise Unavailable(f"{measure.name} reads the training rows. Pass it as scoring.")
        return Context(scales=design.naive_errors)
    return Context(is_pooled=True) if is_pooled_only(measure, design) else None


def with_metrics(view: View, metrics: Sequence[Metric]) -> View:
    """Give the whole study under other metrics. A search keeps the winner that it chose."""
    held_out_of(view)
    cells = view.rows_table.kept["responses"][view.has_rows]
    kept = {method for cell in cells for method in cell.by_method}
    for metric in metrics:
        if not (methods := reads_responses(metric.scorer)):
            raise ValueError(
                f"{metric.name} may look at a model, and only predictions are kept. Pass a "
                "metric's name, or sklearn.metrics.make_scorer(function)."
            )
        if kept.isdisjoint(methods):
            raise lacking(view, metric.name, methods)
        if view.record.design.is_weighted and not takes_sample_weight(metric.scorer):
            raise ValueError(f"The rows have weights, but {metric.name} takes none.")
    measures, scorers = list(map(measure_of, metrics)), {m.name: m.scorer for m in metrics}
    scored = rescored(view, measures, scorers)
    for found in scored.metrics:
        failures = [f for f in scored.rows_table.failures if f.metric == found.source]
        if failures and np.isnan(found.estimates).all():
            raise ValueError(f"{found.source} does not suit this study. {failures[0].message}")
    record, tables = scored.record, dict(scored.tables)
    if record.names is None:
        record = replace(record, winner=view.winner)
    if view.on_folds is not None and view.on_folds.record.design.held_out is not None:
        record = replace(record, folds=view.record.folds)
        tables[FOLDS] = rescored(view.on_folds, measures, scorers).table()
    if len(view.finally_tested()):  # even if they cannot be scored again, the rows are spent
        tables[FINAL] = _without_scores(view.table(FINAL), None)
        with suppress(Unavailable):
            tables[FINAL] = rescored(view.on_test_rows(), measures, scorers).table()
    return View(record, tables, scorers, view.y, view.test_y)


def scorable(view: View) -> View:
    """Put the usual metric in place of a model's own `score`, which predictions cannot give."""
    if not all(metric.measure.name == "score" and not metric.methods for metric in view.metrics):
        return view
    predicted = Predicted.of(view, leading(view, most=1)[0])
    if predicted.classes is None and not predicted.may_be_amounts:
        return view
    return with_metrics(view, resolve_metrics("r2" if predicted.classes is None else "accuracy"))


def can_be_rescored(view: View) -> list[Measure]:
    """List the study's metrics that read only predictions, or raise if there are none."""
    found = [metric.measure for metric in view.metrics if reads_responses(metric.scorer)]
    if not found:
        raise Unavailable(
            f"{view.metrics[0].measure.name} cannot be computed from the predictions alone. Name "
            "a metric that can, as in results.score('accuracy') or results.score('mae')."
        )
    return found


def _without_scores(source: Outcomes, candidates: Sequence[int] | None) -> Outcomes:
    table = copy.copy(source)
    table.scores, table.fractional, table.n_fits = {}, set(), 0
    table.status, table.transient = source.status.copy(), source.transient.copy()
    table.kept = {what: cells for what, cells in source.kept.items() if what != "sample"}
    table.failures = {each: cells for each, cells in source.failures.items() if each.metric is None}
    table.warnings = Counter(source.warnings)
    if candidates is not None:
        table.status[~np.isin(np.arange(table.shape[0]), candidates)] = Status.PENDING
    return table


def _of_rows(
    design: Design, source: Outcomes, is_wanted: np.ndarray, has_queries: bool
) -> tuple[Design, Outcomes]:
    """Cut a study down to some of its held-out rows, and to the splits that test any of those."""
    held_out = design.held_out
    assert held_out is not None
    places = list(map(np.flatnonzero, np.split(is_wanted, held_out.starts[1:-1])))
    splits = [split for split, own in enumerate(places) if len(own)]
    table = Outcomes(source.shape[0], len(splits))
    table.status[:] = source.status[:, splits]
    for row, column in np.argwhere(table.status == Status.OK).tolist():
        if (cell := source.kept["responses"][row, splits[column]]) is not None:
            cut = {
                m: rows_of_response(r, places[splits[column]]) for m, r in cell.by_method.items()
            }
            table.kept_table("responses")[row, column] = Responses(cut, cell.classes)
    columns = held_out.rows, held_out.targets, held_out.weights, held_out.groups
    rows, y, weights, groups = (c if c is None else c[is_wanted] for c in columns)
    assert rows is not None and y is not None
    first = np.unique(rows, return_index=True)[1]
    own = np.ones(len(first)) if weights is None else weights[first]
    # Within one group, it is the rows that vary.
    if groups is not None and groups.min() == groups.max() and not has_queries:
        groups = None
    starts = np.cumsum([0, *(len(places[split]) for split in splits)])
    test_size, classes = len(rows) / len(splits), np.unique(y[first], return_counts=True)[1]
    changes: dict[str, Any] = {
        "held_out": HeldOut(rows, starts, y, weights, groups),
        "n_rows": len(first),
        "test_size": test_size,
        "train_size": design.train_size * test_size / design.test_size,
        "n_tested": effective_number(own) or len(first),
        "n_folds": min(design.n_folds, len(splits)),
        "n_groups": None if groups is None else len(np.unique(groups)),
        "n_effective_groups": None
        if groups is None
        else effective_number(np.bincount(groups[first], own)),
        "rarer_share": design.rarer_share and classes.min() / len(first),
        "odd_draws": {},
        "is_default": True,  # so rows count alike, whichever split tested them
    }
    if design.naive_errors is not None:
        changes["naive_errors"] = design.naive_errors.take(splits, mode="clip")
    if design.kind != "fixed":
        is_lone = design.kind == "folds" and len(splits) == 1
        changes |= {"n_splits": len(splits), "kind": "holdout" if is_lone else design.kind}
    return replace(design, **changes), table


def _resampled(view: View) -> View:
    """Add to the scores of fixed predictions those of their resamples and their jackknife."""
    record, design, held_out = view.record, view.record.design, held_out_of(view)
    n_rows, samples = len(held_out.rows), {}
    with suppress(ValueError):  # so few rows have no resamples, and get no interval
        strata = None
        if design.is_stratified and held_out.targets is not None:
            strata = held_out.targets.reshape(n_rows, -1)[:, 0]  # of a survival target, the flags
        drawing = design.n_splits, record.seed, held_out.groups, design.block, strata
        drawn, units = resamples(n_rows, *drawing)
        left_out = Samples.jackknife(jackknife_parts(n_rows, units, seed=record.seed))
        samples, design = (
            {MAIN: drawn, JACKKNIFE: left_out},
            replace(design, n_jackknife=len(left_out)),
        )
    tables, scored = dict(view.tables), np.flatnonzero(view.has_rows[:, 0])
    for name, own in samples.items():
        table = tables[name] = Outcomes(len(view.names), len(own))
        table.status[scored] = Status.OK
        for metric in view.metrics:
            scores = table.score_table("test", metric.measure.name)
            for places, rescorer in metric.rescorers(scored):
                scores[scored[places]] = replace(rescorer, sign=1).over(own)
    return replace(view, record=replace(record, design=design), tables=tables)
