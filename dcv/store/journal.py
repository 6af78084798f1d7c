"""An append-only file of JSON lines, each with a checksum. A torn write spoils only itself."""

import fcntl
import json
import os
import re
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dcv.core.errors import StoreError

FILE_NAME = "journal.jsonl"
VERSION = 1

_HEADER = json.dumps({"format": "dcv run", "version": VERSION}).encode() + b"\n"
_HEADER_PATTERN = re.compile(rb'\{"format": "dcv run", "version": (\d+)\b.*\n')
# The kind and the subject come first, so that the rest is parsed only if it is wanted.
_LINE_START = re.compile(rb'\[(\d+),(?=\["(\w+)","(\w+)",)')
_SYNC_SECONDS = 1.0
_LEFT_BY_FILE_BROWSERS = frozenset({".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"})


class Journal:
    """Lines are `[checksum, [kind, subject, body]]`."""

    def __init__(self, folder: str | os.PathLike[str], writes: bool) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._places: dict[str, dict[str, list[tuple[int, int]]]] = defaultdict(dict)
        self._lock = threading.Lock()
        self._synced = time.monotonic()
        self._is_dirty = False
        with self._explaining():
            self._file = self._open(writes)
        try:
            with self._explaining():
                self._read_index(writes)
        except BaseException:
            self._file.close()
            raise

    def _open(self, writes: bool) -> Any:
        path = self.folder / FILE_NAME
        if not path.is_file():
            if not writes:
                raise StoreError(f"{self.folder} is not a dcv run: it has no {FILE_NAME}.")
            if self.folder.is_file():
                raise StoreError(f"{self.folder} is a file, not a folder for a dcv run.")
            self.folder.mkdir(parents=True, exist_ok=True)
            if set(os.listdir(self.folder)) - _LEFT_BY_FILE_BROWSERS - {FILE_NAME}:
                raise StoreError(
                    f"{self.folder} holds other files and is not a dcv run. "
                    "Choose a new or empty folder."
                )
        return path.open("a+b" if writes else "rb")

    def _read_index(self, writes: bool) -> None:
        if writes:
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StoreError(
                    f"Another study is writing to {self.folder}. Wait for it, or choose another "
                    "folder; dcv.load can read it meanwhile."
                ) from None
        self._file.seek(0)
        self._size = self._header_size(self._file.readline(2**16))
        for line in self._file if self._size else ():
            if line.endswith(b"\n"):
                self._index(line)
        if writes:
            self._file.truncate(self._size)
            if not self._size:
                self._write(_HEADER)
                self._size = len(_HEADER)

    def _header_size(self, line: bytes) -> int:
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

    def _index(self, line: bytes) -> None:
        found = _LINE_START.match(line)
        if found and zlib.crc32(line[found.end() : -2]) == int(found[1]):
            place = (self._size + found.end(), len(line) - found.end() - 2)
            self._places[found[2].decode()].setdefault(found[3].decode(), []).append(place)
        self._size += len(line)

    def subjects(self, kind: str) -> list[str]:
        """In the order of their first lines."""
        return list(self._places[kind])

    def has(self, kind: str, subject: str) -> bool:
        return subject in self._places[kind]

    def read(self, kind: str, subject: str) -> Iterator[Any]:
        for start, size in list(self._places[kind].get(subject, ())):
            yield json.loads(os.pread(self._file.fileno(), size, start))[2]

    def append(self, kind: str, subject: str, body: Any) -> None:
        entry = json.dumps([kind, subject, body], separators=(",", ":"), allow_nan=False).encode()
        line = b"[%d,%b]\n" % (zlib.crc32(entry), entry)
        with self._lock, self._explaining():
            try:
                self._write(line)
            except BaseException:
                with suppress(OSError):
                    os.ftruncate(self._file.fileno(), self._size)
                raise
            self._index(line)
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
        with self._file, self._explaining():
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
