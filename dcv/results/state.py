"""What results hold: a record, tables of outcomes, and what only their own process has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dcv.core.outcomes import Outcomes
from dcv.results.record import Record
from dcv.results.view import View


@dataclass
class InMemory:
    """What only the process that ran the study has. It is neither stored nor pickled."""

    scorers: Mapping[str, Any] = field(default_factory=dict)
    y: Any = None  # the targets in their own containers, for those scorers
    test_y: Any = None
    settings: Sequence[Mapping[str, Any]] | None = None  # parameters as the objects they were
    best_model: Any = None
    # Tests the candidate of this number, and brings the tables that it is given up to date.
    # It gives the record as it then stands, and the model that it tested.
    run_final_test: Callable[[int, dict[str, Outcomes]], Any] | None = None
    # Fits the candidate of this number on the rows so named, given the study's trials.
    refit: Callable[[int, str, Outcomes], Any] | None = None
    column: Callable[[str], Any] | None = None  # reads the column of X that has this name


class State:
    """The attributes that all members of `Results` read."""

    def __init__(
        self, record: Record, outcomes: dict[str, Outcomes], in_memory: InMemory | None = None
    ) -> None:
        self._record = record
        self._outcomes = outcomes
        self._in_memory = in_memory

    @cached_property
    def _view(self) -> View:
        held = self._in_memory or InMemory()
        return View(self._record, self._outcomes, held.scorers, held.y, held.test_y)

    @property
    def _settings(self) -> Sequence[Mapping[str, Any]]:
        return (self._in_memory and self._in_memory.settings) or self._record.params
