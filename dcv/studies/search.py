"""`dcv.search`."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from dcv.core.errors import did_you_mean
from dcv.results.record import MAIN
from dcv.results.results import Results
from dcv.scheduler.session import Session
from dcv.splits.derived import Some
from dcv.stats.scores import as_gains
from dcv.strategies.bayes import Bayes
from dcv.strategies.elimination import Exhaustive, Halving, Race
from dcv.strategies.protocol import Strategy
from dcv.strategies.space import Space
from dcv.studies.entry import open_study
from dcv.studies.final import Finalists
from dcv.studies.ledger import Ledger
from dcv.studies.models import checked_seed, named_models
from dcv.studies.study import Study
from dcv.worker.request import Candidate

_FIXED_LISTS = {"grid": Exhaustive, "random": Exhaustive, "halving": Halving, "race": Race}
_DEFAULT_CANDIDATES = {"grid": 0, "random": 10, "halving": 50, "race": 50, "bayes": 30}


def search(
    model: Any,
    space: Any,
    X: Any,
    y: Any = None,
    *,
    strategy: str = "grid",
    n_candidates: int | None = None,
    test_size: float | None = None,
    test: Any = None,
    refit: bool = True,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    train_score: bool = False,
    predictions: bool = False,
    epochs: int | None = None,
    max_train_rows: int | None = None,
    random_state: int | None = 0,
) -> Results:
    """Tune a model. The arguments not listed here are those of `dcv.evaluate`.

    Parameters
    ----------
    space : dict, or list of dicts
        For each parameter, a list of values or a distribution from `scipy.stats`.
    strategy : "grid", "random", "halving", "race" or "bayes"
        "halving" gives the best third of the candidates three times the splits, round by round.
        "race" drops a candidate once it clearly cannot gain. "bayes" proposes candidates from the
        scores so far, and needs optuna.
    n_candidates : int
        How many to draw: by default 10 for "random" and 30 for "bayes". "halving" and "race"
        take the whole grid, or 50 if the space has a distribution.
    test_size : float or int
        The share or number of rows to set aside for `final_test()`: of whole groups with `groups`,
        the latest with `time`, and keeping the shares of the classes.
    test : (X, y)
        Test rows of your own. Columns that the study names are read from them too.
    refit : bool
        Fit the winner on all the rows searched, as `best_model`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> results = search(Ridge(), {"alpha": [0.1, 10]}, X, y, test_size=0.25)
    >>> results.final_test()["candidate"].item()
    'alpha=0.1'
    """
    if isinstance(model, dict):
        raise TypeError("search tunes one model. To try several, list them for a pipeline's step.")
    models, seed, space = named_models(model), checked_seed(random_state), Space(space)
    n_candidates = checked_count(strategy, n_candidates, space)
    columns = {"y": y, "groups": groups, "time": time, "sample_weight": sample_weight}
    fitting = {"epochs": epochs, "max_train_rows": max_train_rows}
    study, numbering, test_table = open_study(
        models,
        X,
        columns,
        cv,
        scoring,
        seed,
        fitting,
        test_size=test_size,
        test=test,
        refits=bool(refit),
    )
    chooser = _strategy(strategy, space, n_candidates, len(study.splits), seed)
    finalists = Finalists(study, test_table)
    record = study.record(
        "search",
        [],
        strategy=strategy,
        train_score=bool(train_score),
        predictions=bool(predictions),
        test=finalists.test_design,
    )
    ledger = Ledger(study.keeping_rows(record, len(chooser.settings) or n_candidates, numbering))
    with study.session() as session:
        candidates = _drive(chooser, study, ledger, session)
        winner, best_model = ledger.view().boards[0].leader, None
        if refit and winner is not None:
            best_model = finalists.refit(ledger, session, candidates, winner)
    run_final_test = finalists.tester(ledger, candidates)
    live = study.live(
        settings=chooser.settings, best_model=best_model, run_final_test=run_final_test
    )
    return ledger.results(live)


def _drive(strategy: Strategy, study: Study, ledger: Ledger, session: Session) -> list[Candidate]:
    """Run a strategy's rounds."""
    maker = study.candidates_of(*study.models)
    candidates: list[Candidate] = []
    while (ask := strategy.ask()) is not None:
        if new := strategy.settings[len(candidates) :]:
            candidates += map(maker.make, new)
            ledger.add_candidates(new)
        request = study.request(ledger.record, [candidates[number] for number in ask.candidates])
        if len(ask.splits) < len(study.splits):
            some = Some(study.splits, ask.splits)
            request = replace(request, splits=some, first_split=ask.splits.start)
        ledger.run(session, request, MAIN, ask.candidates)
        board = ledger.view().boards[0]
        strategy.tell(as_gains(board.scores, board.greater_is_better), board.counted)
    return candidates


def checked_count(strategy: Any, n_candidates: Any, space: Space) -> int:
    """How many candidates to draw; 0 for the whole grid."""
    if not isinstance(strategy, str) or strategy not in _DEFAULT_CANDIDATES:
        raise ValueError(
            f"Unknown strategy {strategy!r}.{did_you_mean(strategy, _DEFAULT_CANDIDATES)} "
            f"The strategies are {', '.join(_DEFAULT_CANDIDATES)}."
        )
    if n_candidates is None:
        takes_grid = strategy in ("halving", "race") and not space.drawn
        return 0 if takes_grid else _DEFAULT_CANDIDATES[strategy]
    if strategy == "grid":
        raise ValueError(
            "A grid tries every candidate. To draw n_candidates, use strategy='random'."
        )
    if not isinstance(n_candidates, Integral) or int(n_candidates) < 1:
        raise ValueError(f"n_candidates must be a whole number above 0; got {n_candidates!r}.")
    return int(n_candidates)


def _strategy(name: str, space: Space, n_candidates: int, n_splits: int, seed: int) -> Strategy:
    if name == "bayes":
        return Bayes(space, n_candidates, n_splits, seed)
    settings = space.sample(n_candidates, seed) if n_candidates else space.grid()
    return _FIXED_LISTS[name](settings, n_splits)
