"""`dcv.bootstrap`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dcv.results.intervals import ESTIMATES
from dcv.results.record import APPARENT, MAIN, STATISTIC, Measure, no_information_name
from dcv.results.results import Results
from dcv.splits import Bootstrap
from dcv.studies.entry import open_study
from dcv.studies.ledger import Ledger
from dcv.studies.models import checked_seed, named_models
from dcv.studies.probes import OfModel, WithoutInformation
from dcv.worker.request import Scorer


def bootstrap(
    models: Any,
    X: Any,
    y: Any = None,
    *,
    n_replicates: int = 1000,
    scoring: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    stratify: bool = False,
    estimates: Any = (),
    statistic: Callable[[Any], Any] | None = None,
    epochs: int | None = None,
    max_train_rows: int | None = None,
    random_state: int | None = 0,
) -> Results:
    """Refit on each resample, and score on the rows that it left out.

    The arguments not listed here are those of `dcv.evaluate`. With `groups`, whole groups are
    drawn. Rows in time are refused. Copies of a row stay together in any split inside a model.

    Parameters
    ----------
    n_replicates : int
        The number of resamples.
    stratify : bool
        Keep the size of each class.
    estimates : list of "632", "632+" and "optimism"
        Do the extra work that `summary(method=...)` needs for these.
    statistic : callable
        Takes a fitted model, and gives a number, a vector or a dict. Each component is reported as
        a metric, `statistic[0]` and so on, whose estimate is from the model fitted on all rows.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> results = bootstrap(Ridge(), X, y, n_replicates=50, statistic=lambda fit: fit.coef_[:2])
    >>> results.summary()["metric"].tolist()
    ['r2', 'statistic[0]', 'statistic[1]']
    """
    seed, estimates = checked_seed(random_state), _checked_estimates(estimates)
    if not (statistic is None or callable(statistic)):
        raise TypeError(f"statistic must be a function of a fitted model; got {statistic!r}.")
    cv = Bootstrap(n_replicates, stratify, seed)
    columns = {"y": y, "groups": groups, "time": time, "sample_weight": sample_weight}
    fitting = {"epochs": epochs, "max_train_rows": max_train_rows}
    study, *_ = open_study(named_models(models), X, columns, cv, scoring, seed, fitting)
    candidates = [study.candidates_of(name).make({}) for name in study.models]
    record = study.record_of_models(
        "bootstrap", estimates=estimates, train_score="optimism" in estimates
    )
    scorers = list(study.scorers)
    if statistic is not None:
        if any(scorer.name == STATISTIC for scorer in scorers):
            raise ValueError(f"With a statistic, no metric can be named {STATISTIC!r}.")
        scorers.append(Scorer(STATISTIC, OfModel(statistic)))
        record = replace(record, measures=(*record.measures, Measure(STATISTIC, is_statistic=True)))
    ledger = Ledger(study.keeping_rows(record, len(candidates)))
    request = replace(study.request(ledger.record, candidates), scorers=scorers)
    if "optimism" in estimates:
        request = replace(request, parts=(*request.parts, "all"))
    chances = [
        Scorer(no_information_name(each.name), WithoutInformation(each.function, seed), each.params)
        for each in (study.scorers if "632+" in estimates else ())
    ]
    rows = range(len(candidates))
    with study.session() as session:
        if estimates or statistic is not None:
            ledger.run(session, study.on_all_rows(candidates, [*scorers, *chances]), APPARENT, rows)
        ledger.run(session, request, MAIN, rows)
    return ledger.results(study.live())


def _checked_estimates(estimates: Any) -> tuple[str, ...]:
    given = [estimates] if isinstance(estimates, str | int) else list(estimates or ())
    names = [str(name).lstrip(".") for name in given]
    if unknown := [name for name in names if name not in ESTIMATES]:
        raise ValueError(f"Unknown estimate {unknown[0]!r}. The estimates are {list(ESTIMATES)}.")
    # The work for .632+ includes that for .632.
    return tuple(name for name in ESTIMATES if name in names or f"{name}+" in names)
