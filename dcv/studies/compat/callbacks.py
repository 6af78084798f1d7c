"""Tells scikit-learn's callbacks, where the release has them, how a search goes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from dcv.core.anatomy import Anatomy
from dcv.core.sklearn_private import callbacks_of


def callbacks_in(*things: Any) -> list[Any]:
    return [callback for part in Anatomy().parts(things) for callback in callbacks_of(part)]


@dataclass(frozen=True)
class Task:
    """A node of the callbacks' tree of tasks. Without a context, it does nothing."""

    search: Any
    context: Any
    X: Any
    y: Any
    fit_params: Mapping[str, Any]

    def begin(self) -> None:
        if self.context is not None:
            self.context.call_on_fit_task_begin(**self._arguments())

    def end(self) -> None:
        if self.context is not None:
            self.context.call_on_fit_task_end(**self._arguments())

    @contextmanager
    def fitting(self, estimator: Any) -> Iterator[None]:
        if self.context is None:
            yield
            return
        try:
            with self.context.propagate_callback_context(estimator):
                self.begin()
                yield
        finally:
            self.end()

    def refitting(self, estimator: Any) -> AbstractContextManager[None]:
        context = self.context and self.context.subcontext(task_name="refit-with-best-params")
        return replace(self, context=context).fitting(estimator)

    def _arguments(self) -> dict[str, Any]:
        weights = self.fit_params.get("sample_weight")
        metadata = None if weights is None else {"sample_weight": weights}
        return {"estimator": self.search, "X": self.X, "y": self.y, "metadata": metadata}


class TrialTasks:
    """Gives each trial of a round its task."""

    def __init__(self, search: Any, parent: Any, shape: Sequence[int]) -> None:
        self.search = search
        self._n_splits = shape[1]
        self._contexts = [
            parent.subcontext(task_name="candidate-split-evaluation", task_id=number)
            for number in range(shape[0] * shape[1])
        ]

    def __call__(
        self, candidate: int, split: int, estimator: Any, X: Any, y: Any, params: Mapping[str, Any]
    ) -> Any:
        context = self._contexts[candidate * self._n_splits + split]
        return Task(self.search, context, X, y, params).fitting(estimator)
