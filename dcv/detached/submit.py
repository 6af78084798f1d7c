"""`dcv.submit`."""

import inspect
import math
import os
import time
import uuid
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from dcv.core.errors import ClusterError, StoreError
from dcv.core.options import current_options
from dcv.detached.entry import Entry, Header
from dcv.detached.handle import DetachedStudy, chosen_cluster
from dcv.detached.mirror import reachable, stored_lines
from dcv.detached.submission import Submission, pack
from dcv.detached.task import make_task
from dcv.partitions import is_partitioned
from dcv.results.record import Design, Measure, Record
from dcv.results.results import Results
from dcv.scheduler.dask.clients import connected
from dcv.scheduler.dask.transport import task_key
from dcv.store.journal import Journal
from dcv.studies.bootstrap import BootstrapStudy, bootstrap
from dcv.studies.evaluate import evaluate
from dcv.studies.search import SearchStudy, search
from dcv.studies.study import Study

_STUDIES: dict[Any, Callable[..., Study]] = {
    evaluate: Study,
    search: SearchStudy.of,
    bootstrap: BootstrapStudy,
}
_LONGEST_NAME = 100
_AHEAD_OF_FITS = 1000


def submit(call: Callable[..., Results], /, *args: Any, name: str, **kwargs: Any) -> DetachedStudy:
    """Hand a study to the cluster, which runs it to its end without this process.

    It returns once the data has arrived. The study runs under the current `dcv.options`.

    Parameters
    ----------
    call : dcv.evaluate, dcv.search or dcv.bootstrap
        The kind of study.
    *args, **kwargs
        The arguments of that call.
    name : str
        By which `dcv.attach` finds the study. No study that has yet to be fetched may have it.

    Returns
    -------
    DetachedStudy
        With `status`, `results()`, `wait()` and `cancel()`.

    Examples
    --------
    A small cluster on this machine stands in for one that would outlive the program.

    >>> import dcv
    >>> from distributed import LocalCluster
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> cluster = LocalCluster(n_workers=1, dashboard_address="127.0.0.1:0")
    >>> with cluster, dcv.options(client=cluster.scheduler_address):
    ...     study = dcv.submit(dcv.search, Ridge(), {"alpha": [0.1, 10]}, X, y, name="monday")
    ...     study.wait().best_params
    {'alpha': 0.1}
    """
    if not any(call is each for each in _STUDIES):
        raise TypeError(
            "submit takes dcv.evaluate, dcv.search or dcv.bootstrap, and then its arguments; "
            f"got a {type(call).__name__} named {getattr(call, '__name__', None)!r}."
        )
    bound = inspect.signature(call).bind(*args, **kwargs)
    bound.apply_defaults()
    return submit_study(_STUDIES[call](**bound.arguments), name)


def submit_study(study: Study, name: str, tests_winner: bool = False) -> DetachedStudy:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
        raise ValueError(f"name must be a text of 1 to {_LONGEST_NAME} characters; got {name!r}.")
    cluster, options = chosen_cluster(), current_options()
    in_use = ValueError(
        f"The cluster already has a study named {name!r}. Fetch or remove that one, or choose "
        "another name."
    )
    with connected(cluster) as client:
        if client.scheduler.address.startswith("inproc"):
            raise ClusterError(
                "This cluster lives inside this process, so no study on it can be detached."
            )
        others = Entry.all_on(client)
        if name in others and not others[name].state().get("is_fetched"):
            raise in_use
        record = _first_record(study)
        store = None if options.store is None else _prepared(options.store)
        stored = b"".join(stored_lines(store))
        sent = replace(options, client=None, n_jobs=None, progress=True, on_result=None)
        submission = Submission(_with_whole_paths(study), sent, stored, tests_winner)
        packed = pack(submission)
        for other in others.values():
            if other.state().get("is_fetched"):
                other.remove()
        key = task_key("drive-study")
        header = Header(name, uuid.uuid4().hex, time.time(), key, store)
        driver = client.submit(make_task(), asdict(header), key=key, priority=_AHEAD_OF_FITS)
        try:
            Entry(client, header).publish(packed, [driver, *submission.futures], record)
        except KeyError:
            raise in_use from None
        finally:
            driver.release()
    return DetachedStudy(cluster, header)


def _first_record(study: Study) -> Record:
    """Plan a study, so that a bad argument fails now. Of partitions, no row is known yet."""
    if not any(map(is_partitioned, _tables(study))):
        return study.plan().record
    names, unknown = tuple(study.models), Design("folds", 0, 1, math.nan, math.nan, 0)
    return Record(study.call, ({},) * len(names), (Measure("score"),), unknown, 0, names=names)


def _prepared(store: str | os.PathLike[str]) -> str:
    """Make the run folder, unless only the cluster can, and give its whole path."""
    folder = str(Path(store).expanduser().absolute())
    try:
        Journal(folder, writes=reachable(folder) is None).close()
    except StoreError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        warnings.warn(
            f"This machine cannot make the run folder {folder}: {error.__cause__.strerror}. It "
            "is written only if the workers have the folder above it.",
            stacklevel=4,
        )
    return folder


def _tables(study: Study) -> list[Any]:
    test = getattr(study, "test", None)
    return [study.X, test[0] if isinstance(test, tuple | list) and len(test) == 2 else test]


def _with_whole_paths(study: Study) -> Study:
    """Make paths absolute, as the driver has another working directory."""

    def whole(value: Any) -> Any:
        if isinstance(value, str | os.PathLike) and "://" not in os.fspath(value):
            return os.path.abspath(os.path.expanduser(value))
        return value

    X, test = _tables(study)
    changes = {"X": whole(X)}
    if test is not None:
        given: Any = vars(study)["test"]
        changes["test"] = whole(test) if given is test else (whole(test), given[1])
    return replace(study, **changes)
