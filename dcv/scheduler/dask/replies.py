"""What comes back from another process, in a form that is sure to survive the trip."""

import io
import pickle
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle

from dcv.core.errors import ClusterError
from dcv.core.outcomes import Outcomes
from dcv.scheduler.dask.module_copies import NotSent
from dcv.scheduler.dask.payload import Payload, Work, code_by_number, load_with_code


class RemoteTraceback(Exception):
    """Shows, as the cause of an exception, where it was raised on a worker."""


@dataclass(frozen=True)
class _Raised:
    error: BaseException
    traceback: str


def reply_to(job: Payload, plans: Payload, run: Callable[[Work], Any], where: str) -> bytes:
    """Open the payloads and call `run`. Give its result, or what it raised, as a pickle."""
    try:
        with Work.of(plans) as work:
            try:
                _load(work, job, plans, where)
                return _dump_result(run(work), work.code)
            except BaseException as error:
                text = "".join(traceback.format_exception(error))
                return _dump(_Raised(_portable(error, RuntimeError, work.code), text), work.code)
    except NotSent as missing:
        return reply_not_sent(missing)


def reply_not_sent(missing: NotSent) -> bytes:
    return pickle.dumps(_Raised(missing, ""))


def load_reply(reply: bytes, code: Sequence[Any]) -> Any:
    """Give the result in a reply, or raise its exception."""
    result = load_with_code(reply, code)
    if isinstance(result, _Raised):
        raise result.error from RemoteTraceback(f"\n{result.traceback}")
    return result


def _load(work: Work, job: Payload, plans: Payload, where: str) -> None:
    try:
        work.load(job, plans)
    except Exception as error:
        raise ClusterError(
            f"{where} cannot load the work: {type(error).__name__}: {error}. "
            "Install on the workers what the models and scorers import."
        ) from error


def _dump_result(result: Any, code: Sequence[Any]) -> bytes:
    try:
        return _dump(result, code)
    except Exception as error:
        raise ClusterError(f"A result cannot be sent back from its worker: {error}") from error


def _dump(reply: Any, code: Sequence[Any]) -> bytes:
    """Pickle code that came by value as a number, so that the caller gets its own classes."""
    numbers = {id(thing): number for number, thing in enumerate(code)}

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            if id(thing) in numbers:
                return code_by_number, (numbers[id(thing)],)
            return super().reducer_override(thing)

    file = io.BytesIO()
    Pickler(file, protocol=5).dump(reply)
    return file.getvalue()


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
            if str(load_with_code(_dump(attempt, code), code)) == str(error):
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
