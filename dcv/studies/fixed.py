"""Bootstraps that fit nothing: `dcv.bootstrap_predictions` and `dcv.bootstrap_statistic`."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from dcv.core.seeds import checked_seed
from dcv.core.sklearn_private import num_samples
from dcv.data.table import as_rows, as_table
from dcv.results.notes import trouble_notes
from dcv.results.record import APPARENT, JACKKNIFE, MAIN, STATISTIC, Design, Measure, Note
from dcv.results.recording import Examination, measure_of, record_of
from dcv.results.results import InMemory, Results
from dcv.shortcuts.registry import register_shortcut
from dcv.stats.variance import effective_number
from dcv.studies.opening import open_predictions
from dcv.studies.responses import Drawing, RecordedSweep, Resampling, draw_samples
from dcv.studies.runner import Runner, StudyStep
from dcv.studies.scorers import NoModel, OfRows, StatisticsInARow, places_of_labels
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
    block: int | None = None,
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
        By default accuracy for predicted classes, and R² for continuous targets or predictions.
    n_replicates : int, default 2000
        The number of resamples.
    groups : array, optional
        Draw whole groups.
    block : int, optional
        For a series: draw runs of this many neighbouring rows.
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
    drawing = _checked_drawing(n_replicates, groups, block, random_state)
    opened = open_predictions(y_true, named, scoring, drawing)
    return _resample(
        "bootstrap_predictions",
        Job(opened.responses, opened.y),
        dict(zip(named, opened.models, strict=True)),
        [measure_of(metric) for metric in opened.metrics],
        [Scorer(each.name, each.scorer, {}, each.lower_is_better) for each in opened.metrics],
        opened.resampling,
        drawing,
        opened.findings,
    )


def bootstrap_statistic(
    function: Callable[[Any], ArrayLike | Mapping[str, ArrayLike]],
    data: ArrayLike | tuple[ArrayLike, ...],
    *,
    n_replicates: int = 2000,
    groups: ColumnLike = None,
    block: int | None = None,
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
    groups : array or column name, optional
        Draw whole groups. A column named here stays in the data. A group that is drawn twice is
        two groups: its copies follow each other, and that column numbers them from 0.
    block : int, optional
        For a series: draw runs of this many neighbouring rows, which keep their order.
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
    first, *others = (as_rows(part, "data") for part in parts)
    if len(sizes := {num_samples(part) for part in (first, *others)}) > 1:
        raise ValueError(f"The parts of data must be of one length; got {sorted(sizes)}.")
    if isinstance(groups, str):
        groups = as_table(first, groups=groups, time=False).groups
    paired = {f"part_{number}": part for number, part in enumerate(others)}
    name = getattr(function, "__name__", "").strip("<>")
    drawing = _checked_drawing(n_replicates, groups, block, random_state)
    resampling = draw_samples(num_samples(first), drawing)
    of_rows = of_copies = Scorer(STATISTIC, OfRows(function, is_tuple), paired)
    if groups is not None and (places := places_of_labels([first, *others], groups)):
        starts = {"starts_group": ~pd.Series(np.asarray(groups).ravel()).duplicated().to_numpy()}
        of_copies = Scorer(STATISTIC, OfRows(function, is_tuple, places), paired | starts)
    return _resample(
        "bootstrap_statistic",
        Job(first, None),
        {STATISTIC if name in ("", "lambda") else name: NoModel()},
        [Measure(STATISTIC, is_statistic=True)],
        [of_rows],
        resampling,
        drawing,
        of_resamples=[of_copies],
    )


def _checked_drawing(n_replicates: Any, groups: Any, block: Any, random_state: Any) -> Drawing:
    n_replicates = int(check_scalar(n_replicates, "n_replicates", Integral, min_val=1))
    return Drawing(n_replicates, groups, block, checked_seed(random_state))


def _resample(
    call: str,
    job: Job,
    models: Mapping[str, Any],
    measures: Sequence[Measure],
    scorers: Sequence[Scorer],
    resampling: Resampling,
    drawing: Drawing,
    findings: Sequence[Note] = (),
    of_resamples: Sequence[Scorer] = (),
) -> Results:
    whole, drawn, jackknife, n_groups, groups = resampling
    n_rows, seed = num_samples(job.X), drawing.seed
    design = Design(
        "fixed",
        n_rows,
        len(drawn),
        train_size=0,
        test_size=n_rows,
        n_tested=n_rows,
        n_groups=n_groups,
        in_time=drawing.block is not None,
        n_jackknife=len(jackknife),
        n_effective_groups=effective_number(np.bincount(groups))
        if isinstance(groups, np.ndarray)
        else None,
    )
    settings: list[Any] = [{}] * len(models)
    record = record_of(
        call, (), settings, measures, design, seed, Examination(findings), names=tuple(models)
    )
    candidates = [Candidate(model, name=name) for name, model in models.items()]
    sample = RowSample.of(len(models), whole, groups, n_groups)
    requests = {
        APPARENT: Request(candidates, whole, scorers, seed, sample=sample),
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
    return runner.results(InMemory({scorer.name: scorer.function for scorer in scorers}))
