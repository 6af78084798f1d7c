"""Studies in a run folder: their records, and which stored trials fill their tables."""

import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from dcv.core.errors import StoreError
from dcv.core.outcomes import Outcomes
from dcv.results.record import MAIN, Column, Design, HeldOut, Measure, Note, Record, RowLabels
from dcv.results.recording import tables_from
from dcv.store.encoding import Encoder, decode, fields_of
from dcv.store.journal import Journal
from dcv.store.keys import library_versions, unique_keys
from dcv.store.trials import Trials

# The tags are part of the format of a run folder.
_RECORDS = {
    "Note": Note,
    "Measure": Measure,
    "HeldOut": HeldOut,
    "Design": Design,
    "Record": Record,
    "Column": Column,
    "RowLabels": RowLabels,
}


def _design(positive_share: Any = None, **fields: Any) -> Design:
    """Read a design. Earlier releases wrote one more field, which nothing needs."""
    return Design(**fields)


class StudyWriter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._name = uuid.uuid4().hex
        self._has_key = False
        self._written: dict[str, Any] = {}

    def describe(self, trials: Trials, record: Record, repeats: str | None = None) -> None:
        """Write what has changed. Of studies that name the same `repeats`, the latest stands."""
        body: dict[str, Any] = {}
        if not trials.journal.has("study", self._name):
            self._written = {}
            began = datetime.now(UTC).isoformat(timespec="seconds")
            body = {"began": began, "versions": library_versions()}
        fields, old = fields_of(record), self._written
        if repeats is not None and not self._has_key:
            body["repeats"], self._has_key = f"{record.call} {record.strategy} {repeats}", True
        changed = {k: v for k, v in fields.items() if k not in old or old[k] is not v}
        self._written = fields
        if changed or body:
            body["record"] = Encoder(_RECORDS)(changed)
            trials.journal.append("study", self._name, body)

    def earlier(self, journal: Journal) -> tuple[Record, dict[str, Outcomes]] | None:
        """Read the earlier run of this study that has the most finished trials, if there is one."""
        key, names = _key_of(journal, self._name), journal.subjects("study")
        runs = (_read(journal, n) for n in names if n != self._name and _key_of(journal, n) == key)
        runs = (run for run in runs if MAIN in run[1])
        return max(runs, key=lambda run: run[1][MAIN].finished.sum(), default=None)

    def link(self, trials: Trials, table: str, rows: Sequence[int], first: int, name: str) -> None:
        body = {"table": table, "rows": list(rows), "first_column": first, "request": name}
        trials.journal.append("place", self._name, Encoder({})(body))

    def put(
        self, trials: Trials, table: str, rows: Sequence[int], first: int, outcomes: Outcomes
    ) -> None:
        # These rows are only ever read back by their place, so one key serves them all.
        keys = unique_keys((1, outcomes.shape[1]))
        name = trials.register(replace(keys, candidates=[*keys.candidates] * outcomes.shape[0]))
        trials.write(name, range(outcomes.shape[0]), 0, outcomes)
        self.link(trials, table, rows, first, name)


def save_study(
    folder: str | os.PathLike[str], record: Record, tables: Mapping[str, Outcomes]
) -> None:
    with closing(Journal(folder, writes=True)) as journal:
        trials, writer = Trials(journal), StudyWriter(journal.folder)
        writer.describe(trials, record)
        for name, table in tables.items():
            rows = np.flatnonzero(table.finished.any(axis=1)).tolist()
            if 0 < len(rows) < table.shape[0]:  # a refit fills one row of its table
                part = Outcomes(len(rows), table.shape[1])
                part.copy_missing(table, table.finished, np.array(rows), np.arange(len(rows)), 0)
                writer.put(trials, name, rows, 0, part)
            else:
                writer.put(trials, name, range(table.shape[0]), 0, table)


def load_study(
    folder: str | os.PathLike[str], study: int | None
) -> tuple[Record, dict[str, Outcomes]]:
    with closing(Journal(folder, writes=False)) as journal:
        return _read(journal, _choose(journal, study))


def _read(journal: Journal, name: str) -> tuple[Record, dict[str, Outcomes]]:
    fields: dict[str, Any] = {}
    try:
        for body in journal.read("study", name):
            fields.update(decode(body["record"], {**_RECORDS, "Design": _design}))
        record = Record(**fields)
    except (KeyError, TypeError) as error:
        raise StoreError(f"The study in {journal.folder} is damaged: {error!r}.") from error
    trials = Trials(journal)
    parts = (
        (place["table"], place["rows"], place["first_column"], outcomes)
        for place in journal.read("place", name)
        if (outcomes := trials.read(place["request"])) is not None
    )
    return record, tables_from(record, parts)


def _key_of(journal: Journal, name: str) -> str:
    """Give what the runs of one study have in common."""
    return next((b["repeats"] for b in journal.read("study", name) if b.get("repeats")), name)


def _choose(journal: Journal, study: int | None) -> str:
    latest: dict[str, str] = {}
    for name in journal.subjects("study"):
        key = _key_of(journal, name)
        latest.pop(key, None)
        latest[key] = name
    names = list(latest.values())
    if not names:
        raise StoreError(f"{journal.folder} holds no study that has results to show.")
    if study is not None and not (isinstance(study, int) and -len(names) <= study < len(names)):
        raise ValueError(
            f"study must be a number from 0 to {len(names) - 1}, counting the folder's studies "
            f"from the oldest; got {study!r}."
        )
    return names[-1 if study is None else study]
