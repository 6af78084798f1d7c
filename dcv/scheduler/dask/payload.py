"""Objects packed for workers: as opaque bytes, which neither Dask nor its scheduler unpickles."""

import io
import mmap
import pickle
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any

import cloudpickle

from dcv.scheduler.local.surroundings import Surroundings, users_modules

_LARGE_BUFFER = 2**16
_ALIGNMENT = 64
_registry_lock = threading.Lock()


@dataclass(frozen=True)
class Packed:
    frames: list[Any]  # a pickle, then the large buffers in it
    code: list[Any]  # the classes and functions that travel by value

    def write(self, path: str) -> list[tuple[int, int]]:
        """Put it in a file that local workers map, so that they share one copy."""
        places = []
        with open(path, "wb") as file:
            for frame in self.frames:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                places.append((file.tell(), file.write(frame)))
        return places


class _CodeNoting(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, buffers: list[Any]) -> None:
        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LARGE_BUFFER:
                return True
            buffers.append(buffer.raw())
            return False

        super().__init__(file, protocol=5, buffer_callback=is_in_band)
        self.code: list[Any] = []

    def reducer_override(self, thing: Any) -> Any:
        reduced = super().reducer_override(thing)
        if reduced is not NotImplemented and isinstance(thing, type | FunctionType):
            self.code.append(thing)
        return reduced


def pack(thing: Any, with_users_modules: bool) -> Packed:
    """The user's own modules can go by value: workers may lack them, or have old ones."""
    with _users_modules_by_value() if with_users_modules else _registry_lock:
        return _pack(thing)


def _pack(thing: Any) -> Packed:
    file = io.BytesIO()
    buffers: list[Any] = []
    pickler = _CodeNoting(file, buffers)
    pickler.dump(thing)
    code = list(pickler.code)
    pickler.dump(code)
    return Packed([file.getvalue(), *buffers], code)


@contextmanager
def _users_modules_by_value() -> Iterator[None]:
    with _registry_lock:
        already = cloudpickle.list_registry_pickle_by_value()
        found = {name: sys.modules[name] for name in users_modules() if name not in already}
        modules = [module for name, module in found.items() if module.__name__ == name]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


class Payload:
    """A packed object on a worker. It is unpickled once, by the first task that needs it."""

    def __init__(self, source: Any, surroundings: Surroundings | None = None) -> None:
        self.source = source  # frames, or a file and the places that `Packed.write` gave
        self.surroundings = surroundings
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.surroundings)

    def __sizeof__(self) -> int:
        return sum(map(len, self.source)) if isinstance(self.source, list) else 0

    @cached_property
    def _opened(self) -> tuple[Any, list[Any]]:
        if self.surroundings is not None:
            self.surroundings.adopt()
        head, *buffers = self.source if isinstance(self.source, list) else _mapped(*self.source)
        unpickler = pickle.Unpickler(io.BytesIO(head), buffers=buffers)
        return unpickler.load(), unpickler.load()

    def open(self) -> Any:
        with self.lock:
            return self._opened[0]

    @property
    def is_open(self) -> bool:
        return "_opened" in vars(self)

    @property
    def code(self) -> list[Any]:
        return self._opened[1] if self.is_open else []


def _mapped(path: str, places: Sequence[tuple[int, int]]) -> list[memoryview]:
    with open(path, "rb") as file:
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return [whole[start : start + size] for start, size in places]


def dump_reply(reply: Any, code: Sequence[Any]) -> bytes:
    """Code that came by value goes back as a number, so the caller gets its own classes."""
    numbers = {id(thing): number for number, thing in enumerate(code)}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, thing: Any) -> int | None:
            return numbers.get(id(thing))

    file = io.BytesIO()
    (Pickler if code else cloudpickle.Pickler)(file, protocol=5).dump(reply)
    return file.getvalue()


def load_reply(reply: bytes, code: Sequence[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return code[number]

    return Unpickler(io.BytesIO(reply)).load()
