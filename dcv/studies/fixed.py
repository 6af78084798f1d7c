"""Bootstraps that fit nothing: `dcv.bootstrap_predictions` and `dcv.bootstrap_statistic`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from dcv.core.seeds import checked_seed
from dcv.core.sklearn_private import num_samples
from dcv.data.labels import class_codes, group_labels
from dcv.data.table import Table, as_rows, checked_weights, column_or_given
from dcv.results.columns import column_of
from dcv.results.notes import trouble_notes
from dcv.results.record import (
    APPARENT,
    JACKKNIFE,
    MAIN,
    STATISTIC,
    Design,
    Measure,
    Note,
    RowLabels,
)
from dcv.results.recording import Examination, measure_of, record_of
from dcv.results.results import InMemory, Results
from dcv.shortcuts.registry import register_shortcut
from dcv.splits.samples import Samples, SeparateDraws
from dcv.stats.blocks import block_length
from dcv.stats.variance import effective_number
from dcv.studies.contexts import scorers_of, suited_design
from dcv.studies.design import with_held_out
from dcv.studies.opening import is_in_memory, open_predictions
from dcv.studies.responses import Drawing, RecordedSweep, Resampling, draw_samples
from dcv.studies.runner import Runner, StudyStep
from dcv.studies.scorers import (
    AlongLastAxis,
    NoModel,
    OfManySamples,
    OfNumberedRows,
    OfRows,
    StatisticsInARow,
    places_of_labels,
)
from dcv.studies.series import series_of_data, series_of_predictions
from dcv.studies.study import by_name
from dcv.studies.types import ColumnLike, Scoring
from dcv.worker.request import Candidate, Job, Request, Scorer
from dcv.worker.sample import RowSample

register_shortcut(RecordedSweep())
register_shortcut(StatisticsInARow())


def bootstrap_predictions(
    y_true: ArrayLike,
    predictions: ArrayLike | Mapping[str, ArrayLike],
    *,
    scoring: Scoring = None,
    n_replicates: int = 2000,
    groups: ArrayLike | None = None,
    block: int | Literal["auto"] | None = None,
    stratify: bool = False,
    sample_weight: ArrayLike | None = None,
    random_state: int | None = 0,
) -> Results:
    """Give intervals for the scores of fixed predictions; BCa by default.

    Parameters
    ----------
    y_true : array
        The true values or labels. It and the predictions may be Dask collections.
    predictions : array, or dict of named arrays
        Values, labels, scores or probabilities of the greater class, or a column of probabilities
        for each class in sorted order. Those of a dict share their draws, and can be compared.
    scoring : name, `make_scorer` scorer, or a list or dict of them, optional
        By default accuracy for predicted classes, ROC AUC for scores of two classes, R² for
        amounts, and the concordance index for a survival target.
    n_replicates : int, default 2000
        The number of resamples.
    groups : array, optional
        Draw whole groups.
    block : int or "auto", optional
        For a series: draw runs of this many neighbouring rows. "auto" chooses from the errors.
    stratify : bool, default False
        Keep the size of each class, or the number of events of a survival target.
    sample_weight : array, optional
        Weights for the scores. Every row is still as likely to be drawn.
    random_state : int or None, default 0
        Seeds the draws. None draws a new seed.

    Returns
    -------
    Results
        Each set of predictions is a candidate, and each resample a split.

    Examples
    --------
    >>> results = bootstrap_predictions([1, 2, 3, 4] * 25, [1, 2, 3, 6] * 25, scoring="mae")
    >>> results.summary()[["estimate", "low", "high"]].round(1).to_numpy()
    array([[0.5, 0.3, 0.7]])
    """
    named = by_name(predictions, lambda _: "predictions", "predictions")
    check_scalar(stratify, "stratify", (bool, np.bool_))
    is_auto = _is_auto(block)
    drawing = _checked_drawing(n_replicates, groups, 1 if is_auto else block, random_state)
    opened = open_predictions(y_true, named, scoring, drawing)
    table, resampling = Table(opened.responses, opened.y), opened.resampling
    if is_in_memory(table.X):
        weights = None if sample_weight is None else checked_weights(sample_weight, table.n_rows)
        table = replace(table, groups=resampling.groups, weights=weights)
    elif stratify or sample_weight is not None:
        raise ValueError("stratify and sample_weight need columns in memory. Call compute().")
    if is_auto:
        drawing = drawing._replace(block=block_length(series_of_predictions(opened), table.n_rows))
    if is_auto or stratify:
        strata = class_codes(y_true, table.n_rows) if stratify else None
        resampling = draw_samples(table.n_rows, drawing, strata)
    design = replace(_design(resampling, drawing, table.weights), is_stratified=bool(stratify))
    design = suited_design(design, opened.metrics, table, None)
    if is_in_memory(table.X):
        design = with_held_out(design, table, resampling.whole)
        labels = RowLabels(table.n_rows)
        if groups is not None:
            labels = replace(labels, groups=column_of(group_labels(groups), table.n_rows, "groups"))
    else:
        labels = None
    return _resample(
        "bootstrap_predictions",
        Job(table.X, table.y),
        dict(zip(named, opened.models, strict=True)),
        [measure_of(metric) for metric in opened.metrics],
        scorers_of(opened.metrics, table, design),
        resampling,
        design,
        drawing.seed,
        opened.findings,
        row_labels=labels,
    )


def bootstrap_statistic(
    function: Callable[..., ArrayLike | Mapping[str, ArrayLike]],
    data: ArrayLike | tuple[ArrayLike, ...],
    *,
    n_replicates: int = 2000,
    groups: ColumnLike = None,
    block: int | Literal["auto"] | None = None,
    paired: bool = True,
    vectorized: bool = False,
    random_state: int | None = 0,
) -> Results:
    """Give intervals for `function(resample of data)`; BCa by default.

    Parameters
    ----------
    function : callable
        Gives a number, a vector or a dict. Each component is reported as a metric.
    data : array, list or data frame, or a tuple of them
        The parts of a tuple are resampled together, and passed on as a tuple.
    n_replicates : int, default 2000
        The number of resamples.
    groups : array, or names of columns, optional
        Draw whole groups. A column named here stays in the data. A group that is drawn twice is
        two groups: its copies follow each other, and that column numbers them from 0.
    block : int or "auto", optional
        For a series: draw runs of this many neighbouring rows, which keep their order. "auto"
        chooses the length from the columns of numbers.
    paired : bool, default True
        If False, the parts of a tuple are independent samples, of any lengths.
    vectorized : bool, default False
        Call `function(*parts, axis=-1)` as SciPy does, on arrays that hold many resamples. The
        rows are their last axis and the resamples the one before, which the answer keeps.
    random_state : int or None, default 0
        Seeds the draws. None draws a new seed.

    Returns
    -------
    Results
        The function is the one candidate, and each resample a split.

    Examples
    --------
    >>> results = bootstrap_statistic(np.mean, np.arange(100.0), n_replicates=500)
    >>> results.summary()["estimate"].item()
    49.5
    """
    if not callable(function):
        raise TypeError(f"function must be a function of a resample; got {function!r}.")
    is_tuple = isinstance(data, tuple) and bool(data) and not np.isscalar(data[0])
    parts: Any = data if is_tuple else [data]
    parts = tuple(as_rows(part, "data") for part in parts)
    for name, flag in {"paired": paired, "vectorized": vectorized}.items():
        check_scalar(flag, name, (bool, np.bool_))
    sizes, is_paired = tuple(map(num_samples, parts)), paired or len(parts) == 1
    if is_paired and len(set(sizes)) > 1:
        raise ValueError(
            f"The parts of data must be of one length; got {sorted(set(sizes))}. For independent "
            "samples, pass paired=False."
        )
    if not is_paired and (groups is not None or block is not None):
        raise ValueError("paired=False draws single rows, so it takes neither groups nor block.")
    groups = None if groups is None else column_or_given(parts[0], groups, "groups")
    if _is_auto(block):
        block = block_length(series_of_data(parts), sizes[0])
    drawing = _checked_drawing(n_replicates, groups, block, random_state)
    resampling = draw_samples(sizes[0] if is_paired else sum(sizes), drawing)
    if not is_paired:
        if min(sizes) < 2:
            raise ValueError(f"Each sample needs at least 2 rows; they have {list(sizes)}.")
        drawn = Samples(SeparateDraws(sizes, drawing.seed), drawing.n_replicates)
        resampling = resampling._replace(drawn=drawn)
    name = getattr(function, "__name__", "").strip("<>")
    X, of_rows, of_copies = _scorers_of_statistic(
        function, parts, is_tuple, is_paired, vectorized, groups
    )
    return _resample(
        "bootstrap_statistic",
        Job(X, None),
        {STATISTIC if name in ("", "lambda") else name: NoModel()},
        [Measure(STATISTIC, is_statistic=True)],
        [of_rows],
        resampling,
        _design(resampling, drawing),
        drawing.seed,
        of_resamples=[of_copies],
    )


def _scorers_of_statistic(
    function: Any, parts: Any, is_tuple: bool, is_paired: bool, vectorized: bool, groups: Any
) -> tuple[Any, Scorer, Scorer]:
    """Give the rows to draw from, a scorer of any of them, and one of resamples."""
    if vectorized:
        function, is_tuple = AlongLastAxis(function), True
    if not is_paired or (vectorized and groups is None):
        rows = np.arange(sum(map(num_samples, parts[: 1 if is_paired else None])))
        if vectorized:
            # With the rows last in memory, they are taken without a copy of the whole.
            arrays = tuple(np.asfortranarray(part) for part in parts)
            scorer = Scorer(STATISTIC, OfManySamples(function, arrays, is_paired))
        else:
            scorer = Scorer(STATISTIC, OfNumberedRows(function, parts, is_paired))
        return rows, scorer, scorer
    others = {f"part_{number}": part for number, part in enumerate(parts[1:])}
    of_rows = of_copies = Scorer(STATISTIC, OfRows(function, is_tuple), others)
    if groups is not None and (places := places_of_labels(parts, labels := group_labels(groups))):
        starts = {"starts_group": ~pd.Series(labels).duplicated().to_numpy()}
        of_copies = Scorer(STATISTIC, OfRows(function, is_tuple, places), others | starts)
    return parts[0], of_rows, of_copies


def _is_auto(block: Any) -> bool:
    return isinstance(block, str) and block == "auto"


def _checked_drawing(n_replicates: Any, groups: Any, block: Any, random_state: Any) -> Drawing:
    n_replicates = int(check_scalar(n_replicates, "n_replicates", Integral, min_val=1))
    return Drawing(n_replicates, groups, block, checked_seed(random_state))


def _design(resampling: Resampling, drawing: Drawing, weights: Any = None) -> Design:
    n_rows, groups = resampling.whole.n_rows, resampling.groups
    is_listed = isinstance(groups, np.ndarray)
    return Design(
        "fixed",
        n_rows,
        len(resampling.drawn),
        train_size=0,
        test_size=n_rows,
        n_tested=n_rows if weights is None else effective_number(weights),
        n_groups=resampling.n_groups,
        in_time=drawing.block is not None,
        n_jackknife=len(resampling.jackknife),
        n_effective_groups=effective_number(np.bincount(groups, weights)) if is_listed else None,
        is_weighted=weights is not None,
        block=None if drawing.block is None else int(drawing.block),
    )


def _resample(
    call: str,
    job: Job,
    models: Mapping[str, Any],
    measures: Sequence[Measure],
    scorers: Sequence[Scorer],
    resampling: Resampling,
    design: Design,
    seed: int,
    findings: Sequence[Note] = (),
    of_resamples: Sequence[Scorer] = (),
    row_labels: RowLabels | None = None,
) -> Results:
    whole, drawn, jackknife, n_groups, groups = resampling
    settings: list[Any] = [{}] * len(models)
    record = record_of(
        call, (), settings, measures, design, seed, Examination(findings), names=tuple(models)
    )
    candidates = [Candidate(model, name=name) for name, model in models.items()]
    apparent = Request(candidates, whole, scorers, seed)
    if design.held_out is None:
        apparent = replace(apparent, sample=RowSample.of(len(models), whole, groups, n_groups))
    else:
        record = replace(record, predictions=True, row_labels=row_labels)
        apparent = replace(apparent, keep_responses=candidates[0].estimator.methods)
    requests = {
        APPARENT: apparent,
        MAIN: Request(candidates, drawn, of_resamples or scorers, seed),
        JACKKNIFE: Request(candidates, jackknife, scorers, seed),
    }
    runner = Runner(lambda: record)
    with runner.opened(job):
        for table, request in requests.items():
            step = StudyStep(table, range(len(models)), request)
            if runner.run(step).failures and table == APPARENT:
                note = next(trouble_notes(runner.results()._view))
                error = ValueError(f"{note.candidate or call}: {note.message}")
                error.add_note(note.traceback or "")
                raise error
            if table == APPARENT and isinstance(many := scorers[0].function, OfManySamples):
                many.of_batch(job.X[None])  # so that one that takes no batches says so at once
    return runner.results(InMemory({scorer.name: scorer.function for scorer in scorers}))
