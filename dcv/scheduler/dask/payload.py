"""Work packed for workers and their replies, as bytes that Dask never unpickles."""

import io
import mmap
import os
import pickle
import tempfile
import threading
import traceback
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from dcv.core.errors import ClusterError
from dcv.core.outcomes import Outcomes
from dcv.scheduler.dask.module_copies import GlobalName, ModuleCopies, NotSent
from dcv.scheduler.processes import private_folder
from dcv.worker.batch import forget_splits
from dcv.worker.plan import Plan
from dcv.worker.request import Job

_ALIGNMENT = 64
_THIS_PROGRAM = uuid.uuid4().hex
_packed_here: weakref.WeakValueDictionary[str, "Packed"] = weakref.WeakValueDictionary()
_code: ContextVar[Sequence[Any]] = ContextVar("dcv_code")

# A file, and the start and size of each frame in it.
FrameFile = tuple[str, tuple[tuple[int, int], ...]]


def code_by_number(number: int) -> Any:
    return _code.get()[number]


def load_with_code(data: Any, code: Sequence[Any], buffers: Sequence[Any] = ()) -> Any:
    """Unpickle data that refers to classes and functions by their place in `code`."""
    token = _code.set(code)
    try:
        return pickle.loads(data, buffers=buffers)
    finally:
        _code.reset(token)


class Packed:
    """The caller's side of a payload: its frames are a header, a pickle and the large buffers."""

    def __init__(self, value: Any, frames: list[Any], code: list[Any], details: Any) -> None:
        self.value = value
        self.code = code  # the classes, functions and modules that travel by value
        name = uuid.uuid4().hex
        _packed_here[name] = self
        header = pickle.dumps((_process(), name, details))
        self.frames = [np.frombuffer(frame, np.uint8) for frame in (header, *frames)]
        self.n_bytes = sum(map(len, self.frames))
        # A worker uses the buffers in place, but holds the pickle beside what it makes of it.
        self.n_bytes_opened = self.n_bytes + len(frames[0])


def _process() -> tuple[str, int]:
    return _THIS_PROGRAM, os.getpid()


def _make_frame_class() -> type:
    """Define the class in a function, so that it goes by value even to a worker without dcv."""

    class Frame:
        """Bytes with room to spare, which move to an aligned address wherever they arrive.

        Dask puts a buffer at any address, and numpy copies a whole unaligned array to take rows.
        """

        def __init__(self, padded: Any, start: int) -> None:
            self._padded = np.frombuffer(padded, np.uint8)
            self._start = -self._padded.ctypes.data % _ALIGNMENT
            size = len(self._padded) - _ALIGNMENT
            self.array = self._padded[self._start : self._start + size]
            self.array.data[:] = self._padded.data[start : start + size]

        def __reduce__(self) -> tuple[Any, ...]:
            return type(self), (pickle.PickleBuffer(self._padded.data), self._start)

        def __sizeof__(self) -> int:
            return len(self._padded)

    return Frame


_Frame = _make_frame_class()


def aligned_frame(frame: np.ndarray) -> Any:
    return _Frame(np.concatenate([frame, np.zeros(_ALIGNMENT, np.uint8)]), 0)


def write_frames(frames: Sequence[Any], folder: str) -> FrameFile:
    """Put frames in a file that processes can map, so that they share one copy."""
    descriptor, path = tempfile.mkstemp(prefix="data-", dir=private_folder(folder))
    places = []
    try:
        with open(descriptor, "wb") as file:
            for frame in frames:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                places.append((file.tell(), file.write(frame)))
    except BaseException:
        delete_file(path)
        raise
    return path, tuple(places)


def delete_file(path: str) -> None:
    with suppress(FileNotFoundError, PermissionError):  # Windows refuses while a worker reads it
        os.unlink(path)


class Payload:
    """A packed job or packed plans on a worker, as frames or as a file of them."""

    def __init__(self, source: list[Any] | FrameFile) -> None:
        self._source = source
        self.lock = threading.RLock()
        self._file = source if isinstance(source, tuple) else None
        frames = _mapped(*self._file) if self._file else source
        self.frames: list[Any] = [getattr(frame, "array", frame) for frame in frames]
        self.work: Work | None = None  # of plans, once a task has needed them

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source,)

    @property
    def header(self) -> Any:
        return pickle.loads(self.frames[0])

    def load(self, code: Sequence[Any] = ()) -> Any:
        return load_with_code(self.frames[1], code, self.frames[2:])

    def file(self, folder: str) -> FrameFile:
        """Give a file of the frames, for a sandbox. It is deleted with this object."""
        with self.lock:
            if self._file is None or not os.path.exists(self._file[0]):
                self._file = write_frames(self.frames, folder)
                weakref.finalize(self, delete_file, self._file[0])
            return self._file

    @cached_property
    def job(self) -> Job:
        """The job, if it holds none of the user's code. All its plans then share it."""
        return _freed_with(self, self.load())


def _mapped(path: str, places: Sequence[tuple[int, int]]) -> list[Any]:
    with open(path, "rb") as file:
        if os.name == "nt":  # there, a file that is mapped cannot be deleted
            whole = np.fromfile(file, np.uint8).data
        else:
            whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return [whole[start : start + size] for start, size in places]


def _freed_with(owner: object, job: Job) -> Job:
    weakref.finalize(owner, forget_splits, job).atexit = False
    weakref.finalize(owner, job.let_go).atexit = False
    return job


class Work:
    """A job and its plans on a worker, unpickled once, with the user's code that they share."""

    job: Job
    plans: Sequence[Plan]

    def __init__(self, plans: Payload) -> None:
        process, self._name, names = plans.header
        # A worker that is a thread of the caller has the user's modules themselves.
        self._is_in_caller = process == _process() and names is not None
        self._copies = None if self._is_in_caller or names is None else ModuleCopies(*names)
        self.code: Sequence[Any] = ()
        if self._copies is not None:
            weakref.finalize(self, self._copies.clear).atexit = False

    def load(self, job: Payload, plans: Payload) -> None:
        with job.lock:
            if hasattr(self, "job"):
                return
            if self._is_in_caller:
                packed = _packed_here[self._name]
                (_, job_code, self.plans), self.code = packed.value, packed.code
            else:
                (_, job_code, self.plans), self.code = plans.load()
            # Dask may spill the job's payload. If that freed it, the job would lose its data, and
            # reading it back would make a second copy.
            self._job_payload = job
            self.job = _freed_with(self, job.load(job_code)) if job_code else job.job

    @classmethod
    @contextmanager
    def of(cls, plans: Payload) -> Iterator["Work"]:
        """Give the work of these plans, with its modules installed. Call `load` inside."""
        with plans.lock:
            work = plans.work = plans.work or cls(plans)
        with ExitStack() as stack:
            if work._copies is not None:
                stack.enter_context(work._copies.installed())
            yield work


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
                return dump_with_code(
                    _Raised(portable(error, RuntimeError, work.code), text), work.code
                )
    except NotSent as missing:
        return reply_not_sent(*missing.args)


def reply_not_sent(*missing: GlobalName) -> bytes:
    """Make the reply that asks for a batch to be sent again, with these globals."""
    return pickle.dumps(_Raised(NotSent(*missing), ""))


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
        return dump_with_code(result, code)
    except Exception as error:
        raise ClusterError(f"A result cannot be sent back from its worker: {error}") from error


def dump_with_code(reply: Any, code: Sequence[Any]) -> bytes:
    """Pickle code that came by value as a number, so that the caller gets its own classes."""
    numbers = {id(thing): number for number, thing in enumerate(code)}
    paths = {thing: number for number, thing in enumerate(code) if isinstance(thing, Path)}

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            if id(thing) in numbers:
                return code_by_number, (numbers[id(thing)],)
            if isinstance(thing, Path) and thing in paths:
                return code_by_number, (paths[thing],)
            return super().reducer_override(thing)

    file = io.BytesIO()
    Pickler(file, protocol=5).dump(reply)
    return file.getvalue()


def make_warnings_portable(outcomes: Outcomes, code: Sequence[Any]) -> None:
    originals = {warned for _, warned in outcomes.warnings if warned.warning is not None}
    copies = {w: replace(w, warning=portable(w.warning, UserWarning, code)) for w in originals}
    outcomes.warnings = Counter(
        {(row, copies.get(warned, warned)): n for (row, warned), n in outcomes.warnings.items()}
    )


def portable(error: Any, fallback: type[Exception], code: Sequence[Any]) -> Any:
    # An exception whose constructor takes more than its message pickles, but does not load.
    for attempt in (error, _Rebuilt(error)):
        try:
            if str(load_with_code(dump_with_code(attempt, code), code)) == str(error):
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
