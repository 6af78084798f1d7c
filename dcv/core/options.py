"""How work runs: the settings of `dcv.options`."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import dask.config

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy import Cluster


@dataclass(frozen=True)
class Detached:
    """What the engine must know when it runs in the driver of a detached study."""

    name: str
    id: str
    began: float  # when it was submitted, in seconds since the epoch
    show: Callable[[Any], None]  # takes the progress, in place of a bar
    is_sandboxed: bool  # earlier drivers have died, perhaps of a fit on their worker
    seconds_spent: float  # by earlier drivers


@dataclass(frozen=True)
class Options:
    client: Any = None
    n_jobs: int | None = None
    store: str | os.PathLike[str] | None = None
    timeout: float | None = None
    exact: bool | None = None
    progress: bool | None = None
    resources: Mapping[str, float] | None = None
    shortcuts: bool = True
    on_result: Callable[[Any], object] | None = None
    # The rest are not public. A command is its process's only call, and any model of its may move.
    is_command: bool = False
    detached: Detached | None = None

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be a whole number other than 0, not {self.n_jobs!r}.")
        if self.timeout is not None and not _is_positive(self.timeout):
            raise ValueError(f"timeout must be a positive number of seconds, not {self.timeout!r}.")
        needs = {} if self.resources is None else self.resources
        if not (isinstance(needs, Mapping) and all(map(_is_positive, needs.values()))):
            raise ValueError(f"resources must map names to positive numbers, not {needs!r}.")
        if not (self.on_result is None or callable(self.on_result)):
            raise TypeError(f"on_result must be a function of a table, not {self.on_result!r}.")
        for name in ("exact", "shortcuts", "progress"):
            value = getattr(self, name)
            if value not in (True, False) and not (name != "shortcuts" and value is None):
                raise ValueError(f"{name} must be True or False, not {value!r}.")


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and float(value) > 0


class _Inherited:
    def __repr__(self) -> str:
        return "<inherited>"


_INHERITED: Any = _Inherited()
_NAMES = tuple(field.name for field in fields(Options))
_chosen: ContextVar[Mapping[str, Any]] = ContextVar("dcv_options")


def current_options() -> Options:
    """Give the settings in force on this thread, over those of `dask.config`."""
    configured = dask.config.get("dcv", None) or {}
    named = {key.replace("-", "_"): value for key, value in configured.items()}
    defaults = {name: value for name, value in named.items() if name in _NAMES}
    return Options(**{**defaults, **_chosen.get({})})


@contextmanager
def changed_options(**settings: Any) -> Iterator[Options]:
    """Context manager that overrides fields of the current options."""
    token = _chosen.set({**_chosen.get({}), **settings})
    try:
        yield current_options()
    finally:
        _chosen.reset(token)


def options(
    *,
    client: "Client | Cluster | str | None" = _INHERITED,
    n_jobs: int | None = _INHERITED,
    store: str | os.PathLike[str] | None = _INHERITED,
    timeout: float | None = _INHERITED,
    exact: bool | None = _INHERITED,
    progress: bool | None = _INHERITED,
    resources: Mapping[str, float] | None = _INHERITED,
    shortcuts: bool = _INHERITED,
    on_result: Callable[[Any], object] | None = _INHERITED,
) -> AbstractContextManager[Options]:
    """Set where and how the calls inside a `with` block run. Other threads are not affected.

    A setting that is not named keeps its value from the enclosing block, or else from
    `dask.config` under `dcv` (so `DASK_DCV__N_JOBS=4` works).

    Parameters
    ----------
    client : distributed.Client, cluster or address
        Run on this cluster.
    n_jobs : int
        1 runs in this process; more, or -1 for all cores, on local workers. By default, your
        own code stays in this process, and other work moves to local workers once that pays.
    store : path
        A run folder, which keeps scores as they arrive, so that the same call resumes.
    timeout : float
        Seconds that one fit, with its scoring, may take.
    exact : bool or None
        Some shortcuts give an equivalent model, but not the same digits. True forbids them, and
        False admits them. By default they serve only bootstraps, and random models without a seed.
    progress : bool
        Show the progress bar always, or never. By default, on a terminal or in a notebook.
    resources : dict
        Dask worker resources that each task holds, such as `{"GPU": 1}`.
    shortcuts : bool
        False fits the last step of every trial separately.
    on_result : callable
        Is called on this thread with each new block of rows of `scores`, as a DataFrame.

    Returns
    -------
    context manager
        Entering it gives the settings that are in force inside the block.

    Examples
    --------
    >>> import dcv
    >>> with dcv.options(n_jobs=1) as chosen:
    ...     chosen.n_jobs
    1
    """
    named = {name: value for name, value in locals().items() if value is not _INHERITED}
    return changed_options(**named)
