"""The responses of k candidates on s splits of m rows, and what metrics share about them."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from dcv.metrics.targets import Targets, require

_Step = TypeVar("_Step", bound=Callable[..., Any])


class Block:
    """Rows to score, and the models' raw responses on them.

    `rows`, of shape (s or 1, m), indexes the target. `sample_rows` indexes its weights, if the
    target was shuffled and they were not. `counts`, of shape (s, m), says how many times each
    row occurs. `responses` maps a method's name to its outputs, of shape (k, s or 1, m) or
    (k, s or 1, m, classes). `classes` is the models' `classes_`.
    """

    def __init__(
        self,
        targets: Targets,
        rows: np.ndarray,
        responses: Mapping[str, np.ndarray],
        classes: Any = None,
        counts: np.ndarray | None = None,
        *,
        sample_rows: np.ndarray | None = None,
    ) -> None:
        self.targets = targets
        self.rows = rows
        self.responses = responses
        # A model of several targets has a list of arrays, which may differ in length.
        self.classes = None if classes is None else np.asarray(classes, object).tolist()
        self.counts = None if counts is None else np.ascontiguousarray(counts)
        self.sample_rows = rows if sample_rows is None else sample_rows
        self.n_splits = max(len(rows), len(self.sample_rows), 1 if counts is None else len(counts))
        self.known_of_rows: dict[Any, Any] = {}
        self.known_of_counts: dict[Any, Any] = {}

    def resampled(self, counts: np.ndarray) -> "Block":
        """The same rows under other counts. Sorts, codes and row losses are not computed again."""
        block = Block(
            self.targets,
            self.rows,
            self.responses,
            self.classes,
            counts,
            sample_rows=self.sample_rows,
        )
        block.known_of_rows = self.known_of_rows
        return block

    def response(self, method: str, n_columns: int | None = None) -> np.ndarray:
        """A response in C order, so that sums along its rows do not depend on its other axes."""
        require(method in self.responses)
        values = np.ascontiguousarray(self.responses[method])
        length = self.rows.shape[1]
        require(values.shape[2:] == ((length,) if n_columns is None else (length, n_columns)))
        require(values.size and (values.shape[1] in (1, self.n_splits) or self.n_splits == 1))
        return values


def _remembered_in(memory: str, step: _Step) -> _Step:
    @wraps(step)
    def remembered(block: Block, *arguments: Any) -> Any:
        known, key = getattr(block, memory), (step, arguments)
        if key not in known:
            known[key] = step(block, *arguments)
        return known[key]

    return cast(_Step, remembered)


def once_per_rows(step: _Step) -> _Step:
    """Share a step that ignores `counts` among all metrics and all resamples of a block."""
    return _remembered_in("known_of_rows", step)


def once_per_counts(step: _Step) -> _Step:
    """Share a step among all metrics of a block."""
    return _remembered_in("known_of_counts", step)
