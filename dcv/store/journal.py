"""An append-only file of JSON lines, each with a checksum. A torn write spoils only itself."""

import json
import os
import re
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO, FileIO
from itertools import takewhile
from pathlib import Path
from typing import Any

from dcv.core.errors import StoreError
from dcv.store.lock import LOCK_NAME, locked

FILE_NAME = "journal.jsonl"
VERSION = 1

_HEADER = json.dumps({"format": "dcv run", "version": VERSION}).encode() + b"\n"
_HEADER_PATTERN = re.compile(rb'\{"format": "dcv run", "version": (\d+)\b.*\n')
# The kind and the subject come first, so that the rest is parsed only if it is wanted.
_LINE_START = re.compile(rb'\[(\d+),(?=\["(\w+)","(\w+)",)')
_SYNC_SECONDS = 1.0
_INDEXES_KEPT = 16
# Lines hold timings and random ids, so a file that has the same bytes here is the same journal.
_TAIL_BYTES = 2**16
_LEFT_BY_FILE_BROWSERS = frozenset({".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"})


@dataclass
class _Index:
    """Where the lines are in the first `size` bytes of a journal, which end in `tail`."""

    size: int
    tail: bytes = b""
    # By kind and subject: the start and the length of each line.
    places: dict[str, dict[str, list[Any]]] = field(default_factory=lambda: defaultdict(dict))
    memo: dict[str, Any] = field(default_factory=dict)

    def add(self, line: bytes) -> None:
        if heading := _heading(line):
            kind, subject = heading
            self.places[kind].setdefault(subject, []).append((self.size, len(line)))
        self.size += len(line)


def _heading(line: bytes) -> tuple[str, str] | None:
    """Give a line's kind and subject, or None if it is spoilt."""
    found = _LINE_START.match(line)
    if found and zlib.crc32(line[found.end() : -2]) == int(found[1]):
        return found[2].decode(), found[3].decode()
    return None


# Of the folders last closed, so that the next call reads only the lines that are new.
_indexes: dict[Path, _Index] = {}


class Journal:
    """A run folder's file, whose lines are `[checksum, [kind, subject, body]]`.

    `memo` is for what readers work out from the lines. It lasts as long as they stay valid.
    """

    def __init__(self, folder: str | os.PathLike[str], writes: bool) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._lock = threading.Lock()
        self._synced = time.monotonic()
        self._is_dirty = False
        with self._explaining(), ExitStack() as on_error:
            self._file = on_error.enter_context(self._open(writes))
            if writes:
                self._header_size()  # or a stranger's folder gets a lock
                on_error.enter_context(locked(self.folder))
            self._index = self._read_index()
            if writes:
                self._file.truncate(self._index.size)  # drops a torn last line
                if not self._index.size:
                    self._write(_HEADER)
                    self._index.size = len(_HEADER)
            self._held = on_error.pop_all()
        self.memo, self.size_when_opened = self._index.memo, self._index.size

    def _open(self, writes: bool) -> FileIO:
        path = self.folder / FILE_NAME
        if not path.is_file():
            if not writes:
                raise StoreError(f"{self.folder} is not a dcv run: it has no {FILE_NAME}.")
            if self.folder.is_file():
                raise StoreError(f"{self.folder} is a file, not a folder for a dcv run.")
            self.folder.mkdir(parents=True, exist_ok=True)
            if set(os.listdir(self.folder)) - _LEFT_BY_FILE_BROWSERS - {FILE_NAME, LOCK_NAME}:
                raise StoreError(
                    f"{self.folder} holds other files and is not a dcv run. "
                    "Choose a new or empty folder."
                )
        return path.open("a+b" if writes else "rb", buffering=0)

    def _read_index(self) -> _Index:
        start = self._header_size()
        # It is taken out, so that no two open journals share one.
        index = _indexes.pop(self.folder, None)
        if not (index and index.size and index.tail == self._bytes_before(index.size)):
            index = _Index(start)
        if start:
            with open(self._file.fileno(), "rb", closefd=False) as lines:
                lines.seek(index.size)
                for line in takewhile(lambda line: line.endswith(b"\n"), lines):
                    index.add(line)
        return index

    def _bytes_before(self, end: int) -> bytes:
        return self._read(max(0, end - _TAIL_BYTES), min(end, _TAIL_BYTES))

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def _header_size(self) -> int:
        line = BytesIO(self._read(0, _TAIL_BYTES)).readline()
        if found := _HEADER_PATTERN.match(line):
            if int(found[1]) > VERSION:
                raise StoreError(
                    f"{self.folder} has format version {int(found[1])}, which is newer than the "
                    f"{VERSION} that this dcv knows. Upgrade dcv to open it."
                )
            return len(line)
        if _HEADER.startswith(line):
            return 0
        raise StoreError(f"{self.folder} is not a dcv run: its {FILE_NAME} is someone else's.")

    def subjects(self, kind: str) -> list[str]:
        """List the subjects of this kind, in the order of their first lines."""
        return list(self._index.places[kind])

    def has(self, kind: str, subject: str) -> bool:
        return subject in self._index.places[kind]

    def read(self, kind: str, subject: str, latest_first: bool = False) -> Iterator[Any]:
        """Parse the bodies of these lines, one at a time."""
        places = self._index.places[kind].get(subject, [])
        for start, size in reversed(places) if latest_first else list(places):
            line = self._read(start, size)
            if _heading(line) == (kind, subject):  # it may have been spoilt since it was indexed
                yield json.loads(line)[1][2]

    def append(self, kind: str, subject: str, body: Any) -> None:
        entry = json.dumps([kind, subject, body], separators=(",", ":"), allow_nan=False).encode()
        self._append(b"[%d,%b]\n" % (zlib.crc32(entry), entry))

    def lines(self) -> Iterator[bytes]:
        """Yield the lines that are sound, which any other journal can `merge`."""
        with (self.folder / FILE_NAME).open("rb") as file:
            yield from (line for line in file if line.endswith(b"\n") and _heading(line))

    def merge(self, lines: Iterable[bytes], may_repeat: bool = True) -> None:
        """Append lines of another journal. If they `may_repeat`, skip those that are here."""
        known = {hash(line) for line in self.lines()} if may_repeat else set()
        for line in lines:
            if hash(line) not in known and _heading(line):
                self._append(line)

    def _append(self, line: bytes) -> None:
        with self._lock, self._explaining():
            try:
                self._write(line)
                self._index.add(line)
            except BaseException:
                with suppress(OSError):
                    os.ftruncate(self._file.fileno(), self._index.size)
                raise
            # Once written, a line survives a killed process; this is for a lost machine.
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                self._sync()

    def _write(self, data: bytes) -> None:
        self._is_dirty = True
        while data:
            data = data[os.write(self._file.fileno(), data) :]

    def _sync(self) -> None:
        os.fsync(self._file.fileno())
        self._synced, self._is_dirty = time.monotonic(), False

    def close(self) -> None:
        if self._file.closed:
            return
        with self._explaining(), self._held:
            self._index.tail = self._bytes_before(self._index.size)
            _indexes[self.folder] = self._index
            for folder in list(_indexes)[:-_INDEXES_KEPT]:
                _indexes.pop(folder, None)
            if self._is_dirty:
                self._sync()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"The run folder {self.folder} cannot be used: {error.strerror or error}. What it "
                "holds is intact, and the same call goes on from there once this is mended."
            ) from error
