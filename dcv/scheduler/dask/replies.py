"""What comes back from another process, in a form that is sure to survive the trip."""

import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from dcv.core.errors import ClusterError
from dcv.core.outcomes import Outcomes
from dcv.scheduler.dask.payload import dump_reply, load_reply


class RemoteTraceback(Exception):
    """Shows, as the cause of an exception, where it was raised on a worker."""


@dataclass(frozen=True)
class Raised:
    error: BaseException
    traceback: str

    def again(self) -> NoReturn:
        raise self.error from RemoteTraceback(f"\n{self.traceback}")


def reply_with(work: Callable[[], Any], code: Callable[[], Sequence[Any]]) -> bytes:
    """The pickled result of `work`, or what it raised."""
    try:
        result = work()
        try:
            return dump_reply(result, code())
        except Exception as error:
            raise ClusterError(f"A result cannot be sent back from its worker: {error}") from error
    except BaseException as error:
        text = "".join(traceback.format_exception(error))
        return dump_reply(Raised(_portable(error, RuntimeError, code()), text), code())


def make_warnings_portable(outcomes: Outcomes, code: Sequence[Any]) -> None:
    originals = {warned for _, warned in outcomes.warnings if warned.warning is not None}
    copies = {w: replace(w, warning=_portable(w.warning, UserWarning, code)) for w in originals}
    outcomes.warnings = Counter(
        {(row, copies.get(warned, warned)): n for (row, warned), n in outcomes.warnings.items()}
    )


def _portable(error: Any, fallback: type[Exception], code: Sequence[Any]) -> Any:
    # An exception whose constructor takes more than its message pickles, but does not load.
    for attempt in (error, _Rebuilt(error)):
        try:
            if str(load_reply(dump_reply(attempt, code), code)) == str(error):
                return attempt
        except Exception:
            continue
    return fallback(f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class _Rebuilt:
    error: BaseException

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self.error), self.error.args, vars(self.error))


def _rebuild(kind: type[BaseException], args: tuple[Any, ...], state: dict[str, Any]) -> Any:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error
