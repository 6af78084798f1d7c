"""The lock that keeps a second writer out of a run folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from dcv.core.errors import StoreError

LOCK_NAME = ".lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, or raise if another process or thread has it.

    It is a transaction on an empty database. SQLite's locks work on every system, end with their
    process, and are not passed on to its children.
    """
    import sqlite3

    try:
        database = sqlite3.connect(folder / LOCK_NAME, timeout=0, check_same_thread=False)
    except sqlite3.Error as error:
        raise OSError(str(error)) from error
    with closing(database):
        try:
            database.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise OSError(str(error)) from error
            raise StoreError(
                f"Another study is writing to {folder}. Wait for it, or choose another "
                "folder; dcv.load can read it meanwhile."
            ) from None
        yield
