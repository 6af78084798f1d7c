"""Bootstraps that fit nothing: `dcv.bootstrap_predictions` and `dcv.bootstrap_statistic`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.multiclass import type_of_target

from dcv.core.sklearn_private import num_samples
from dcv.data.labels import label_codes
from dcv.data.table import as_rows, as_table
from dcv.findings.finding import Finding, attempt
from dcv.findings.losses import autocorrelated_losses, row_losses
from dcv.metrics import resolve_metrics
from dcv.metrics.recorded import Recorded
from dcv.partitions import is_collection
from dcv.results.measures import measure_of
from dcv.results.notes import trouble_notes
from dcv.results.record import APPARENT, JACKKNIFE, MAIN, STATISTIC, Design, Measure, Note, Record
from dcv.results.results import Live, Results
from dcv.results.ways import POISSON
from dcv.shortcuts.registry import register_shortcut
from dcv.splits.samples import Samples, resamples
from dcv.stats.jackknife import jackknife_parts
from dcv.studies.ledger import Ledger
from dcv.studies.models import by_name, checked_seed
from dcv.studies.opening import open_session
from dcv.studies.probes import NoModel, OfRows, StatisticsInARow
from dcv.studies.responses import RecordedSweep, as_responses, plain_array
from dcv.worker.request import Candidate, Job, Request, Scorer

register_shortcut(RecordedSweep())
register_shortcut(StatisticsInARow())


def bootstrap_predictions(
    y_true: Any,
    predictions: Any,
    *,
    scoring: Any = None,
    n_replicates: int = 2000,
    groups: Any = None,
    block: int | None = None,
    random_state: int | None = 0,
) -> Results:
    """Intervals for the scores of fixed predictions; BCa by default.

    Parameters
    ----------
    predictions : array, or dict of named arrays
        Values, labels, scores or probabilities of the greater class, or a column of probabilities
        for each class in sorted order. Those of a dict share their draws, and can be compared.
    scoring : name, `make_scorer` scorer, or a list or dict of them
        By default accuracy for predicted classes, and R² for continuous targets or predictions.
    groups : array
        Draw whole groups.
    block : int
        For a series: draw runs of this many neighbouring rows.

    Examples
    --------
    >>> results = bootstrap_predictions([1, 2, 3, 4] * 25, [1, 2, 3, 6] * 25, scoring="mae")
    >>> results.summary()[["estimate", "low", "high"]].round(1).to_numpy()
    array([[0.5, 0.3, 0.7]])
    """
    named = by_name(predictions, lambda _: "predictions", "predictions")
    parts = None
    findings: tuple[Note, ...] = (POISSON,)
    if any(map(is_collection, [y_true, *named.values()])):
        from dcv.studies.partitioned_predictions import open_predictions

        if block is not None:
            raise ValueError("block needs the series in memory. Call compute() on the columns.")
        parts, metrics, models = open_predictions(y_true, named, groups, scoring)
        responses, y = parts.column("X"), parts.column("y")
    else:
        y = plain_array(y_true, "y_true")
        if scoring is None:
            scoring = "r2" if _is_regression(y, named) else "accuracy"
        metrics = resolve_metrics(scoring)
        responses, models = as_responses(y, named, metrics)
        draws_rows = groups is None and block is None
        findings = _runs_of_errors(y, responses, named, models) if draws_rows else ()
    return _resample(
        "bootstrap_predictions",
        Job(responses, y),
        dict(zip(named, models, strict=True)),
        [measure_of(metric) for metric in metrics],
        [Scorer(each.name, each.scorer, {}, each.lower_is_better) for each in metrics],
        (n_replicates, groups, block, random_state),
        findings,
        parts,
    )


def _is_regression(y: np.ndarray, predictions: Mapping[str, Any]) -> bool:
    if "continuous" in (kind := type_of_target(y)):
        return True
    # Whole numbers can be amounts as well as classes; only amounts are predicted by fractions.
    arrays = (plain_array(values, name) for name, values in predictions.items())
    is_numbers = kind == "multiclass" and y.dtype.kind in "iuf"
    return is_numbers and any(
        each.ndim == 1 and type_of_target(each) == "continuous" for each in arrays
    )


def _runs_of_errors(
    y: np.ndarray, responses: np.ndarray, names: Iterable[str], models: Sequence[Recorded]
) -> tuple[Note, ...]:
    def check(model: Recorded) -> Finding | None:
        if (y[1:] >= y[:-1]).all() or (y[1:] <= y[:-1]).all():
            return None  # sorted by target, and not in time
        own = {method: responses[method][:, model.candidate] for method in model.methods}
        return autocorrelated_losses(row_losses(y, own, model.classes))

    found = zip(names, (attempt(check, model) for model in models), strict=True)
    return tuple(Note(each.code, each.message, name) for name, each in found if each)


def bootstrap_statistic(
    function: Callable[[Any], Any],
    data: Any,
    *,
    n_replicates: int = 2000,
    groups: Any = None,
    block: int | None = None,
    random_state: int | None = 0,
) -> Results:
    """Intervals for `function(resample of data)`; BCa by default.

    Parameters
    ----------
    function : callable
        Gives a number, a vector or a dict. Each component is reported as a metric.
    data : array, list or data frame, or a tuple of them
        The parts of a tuple are resampled together, and passed on as a tuple.
    groups : array or column name
        Draw whole groups. A column named here stays in the data.
    block : int
        For a series: draw runs of this many neighbouring rows, which keep their order.

    Examples
    --------
    >>> results = bootstrap_statistic(np.mean, np.arange(100.0), n_replicates=500)
    >>> results.summary()["estimate"].item()
    49.5
    """
    if not callable(function):
        raise TypeError(f"function must be a function of a resample; got {function!r}.")
    is_tuple = isinstance(data, tuple) and bool(data) and not np.isscalar(data[0])
    first, *others = (as_rows(part, "data") for part in (data if is_tuple else [data]))
    if len(sizes := {num_samples(part) for part in (first, *others)}) > 1:
        raise ValueError(f"The parts of data must be of one length; got {sorted(sizes)}.")
    if isinstance(groups, str):
        groups = as_table(first, groups=groups, time=False).groups
    paired = {f"part_{number}": part for number, part in enumerate(others)}
    name = getattr(function, "__name__", "").strip("<>")
    return _resample(
        "bootstrap_statistic",
        Job(first, None),
        {STATISTIC if name in ("", "lambda") else name: NoModel()},
        [Measure(STATISTIC, is_statistic=True)],
        [Scorer(STATISTIC, OfRows(function, is_tuple), paired)],
        (n_replicates, groups, block, random_state),
    )


def _resample(
    call: str,
    job: Job,
    models: Mapping[str, Any],
    measures: Sequence[Measure],
    scorers: Sequence[Scorer],
    drawing: tuple[int, Any, int | None, int | None],
    findings: tuple[Note, ...] = (),
    parts: Any = None,
) -> Results:
    n_replicates, groups, block, random_state = drawing
    n_rows, seed = num_samples(job.X), checked_seed(random_state)
    n_replicates = int(check_scalar(n_replicates, "n_replicates", Integral, min_val=1))
    if parts is None:
        codes = None if groups is None else label_codes(groups, n_rows, "groups")
        drawn, units = resamples(n_rows, n_replicates, seed, codes, block)
        jackknife = Samples.jackknife(jackknife_parts(n_rows, units, seed=seed))
        whole, n_groups = Samples.whole(n_rows), None if codes is None else int(codes.max()) + 1
    else:
        from dcv.studies.partitioned_predictions import samples_of

        whole, drawn, jackknife = samples_of(parts, n_replicates, seed)
        n_groups = parts.survey.n_groups
    design = Design(
        "fixed",
        n_rows,
        n_replicates,
        train_size=0,
        test_size=n_rows,
        n_tested=n_rows,
        n_groups=n_groups,
        in_time=block is not None,
        n_jackknife=len(jackknife),
    )
    ledger = Ledger(
        Record(
            call,
            ({},) * len(models),
            tuple(measures),
            design,
            seed,
            tuple(models),
            findings=findings,
        )
    )
    candidates = [Candidate(model, name=name) for name, model in models.items()]
    with open_session(job, None) as session:
        for table, samples in ((APPARENT, whole), (MAIN, drawn), (JACKKNIFE, jackknife)):
            ledger.run(
                session, Request(candidates, samples, scorers, seed), table, range(len(models))
            )
            if table == APPARENT and ledger.tables[table].failures:
                note = next(trouble_notes(ledger.view()))
                error = ValueError(f"{note.candidate or call}: {note.message}")
                error.add_note(note.traceback or "")
                raise error
    return ledger.results(Live())
