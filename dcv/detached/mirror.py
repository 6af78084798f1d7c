"""Copies what a driver writes in its journal to the scheduler, and to the user's run folder."""

import os
import uuid
from contextlib import closing, suppress
from pathlib import Path

from dcv.core.errors import StoreError
from dcv.detached.entry import Entry
from dcv.store.journal import FILE_NAME, Journal

_PAGE_BYTES = 2**24


def reachable(store: str | Path | None) -> Path | None:
    """Give the run folder if this machine has it."""
    with suppress(OSError):
        return Path(store) if store and (Path(store) / FILE_NAME).is_file() else None
    return None


def stored_lines(store: str | Path | None) -> list[bytes]:
    """Read the lines of a run folder, if this machine has it."""
    if (folder := reachable(store)) is None:
        return []
    with closing(Journal(folder, writes=False)) as journal:
        return list(journal.lines())


class Mirror:
    """Fills a new folder with the lines of earlier drivers, and then passes on each new one."""

    def __init__(self, entry: Entry, folder: Path, stored: bytes) -> None:
        store = entry.header.store
        # Without its parent, the folder belongs to the submitter's machine alone.
        self._store = store if store and os.path.isdir(os.path.dirname(store)) else None
        self._entry, self.trouble = entry, ""
        pages = list(entry.pages())
        self._unstored = [line for page in pages for line in page]
        self._page, self._page_bytes = len(pages), 0
        self._may_repeat = True
        with closing(Journal(folder, writes=True)) as journal:
            journal.merge(self._unstored)
            self._file = (folder / FILE_NAME).open("rb")
            self._file.seek(0, 2)
            journal.merge(stored.splitlines(keepends=True))
            if not pages:
                with suppress(StoreError):  # `flush` meets it too
                    journal.merge(stored_lines(self._store))
                entry.set(n_earlier=len(journal.subjects("study")))
        self._unsent = b""

    def flush(self) -> bool:
        """Pass on the whole lines that are new. Say whether the run folder has them all."""
        while self._read() or b"\n" in self._unsent:
            if lines := self._unsent[: self._unsent.rfind(b"\n") + 1]:
                self._entry.add_lines(self._page, uuid.uuid4().hex, lines)
                self._unsent = self._unsent[len(lines) :]
                self._unstored += lines.splitlines(keepends=True)
                self._page_bytes += len(lines)
            if self._page_bytes > _PAGE_BYTES:
                self._page, self._page_bytes = self._page + 1, 0
        if self._store is not None and self._unstored:
            try:
                with closing(Journal(self._store, writes=True)) as journal:
                    journal.merge(self._unstored, self._may_repeat)
            except StoreError as error:  # another study may be writing there
                self._may_repeat = True
                self.trouble = f"The cluster could not write all trials to the run folder. {error}"
                return False
        self._unstored, self._may_repeat = [], False
        return True

    def _read(self) -> bool:
        self._unsent += (more := self._file.read(_PAGE_BYTES))
        return bool(more)
