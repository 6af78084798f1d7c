"""Runs functions that each ask questions, so that their questions can be answered together.

scikit-learn's searches call back for every round, so each needs a stack of its own: a thread.
Only one runs at a time, in a fixed order, which keeps the whole as repeatable as a loop.
"""

import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, NamedTuple


class _Ended(NamedTuple):
    result: Any


class _Abandoned(BaseException):
    pass


class _Asker:
    def __init__(self, function: Callable[[Callable[[Any], Any]], Any]) -> None:
        self._to_thread: SimpleQueue[Any] = SimpleQueue()
        self._from_thread: SimpleQueue[Any] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, args=(function,), daemon=True)
        self.said: Any = None

    def start(self) -> None:
        self._thread.start()
        self.said = self._from_thread.get()

    def abandon(self) -> None:
        if self._thread.is_alive():
            self._to_thread.put(_Abandoned())
            self._thread.join()

    def _run(self, function: Callable[[Callable[[Any], Any]], Any]) -> None:
        try:
            result = function(self._ask)
        except BaseException as error:
            result = error
        self._from_thread.put(_Ended(result))

    def _ask(self, question: Any) -> Any:
        self._from_thread.put(question)
        answer = self._to_thread.get()
        if isinstance(answer, BaseException):
            raise answer
        return answer

    @property
    def is_asking(self) -> bool:
        return not isinstance(self.said, _Ended)

    def tell(self, answer: Any) -> None:
        self._to_thread.put(answer)
        self.said = self._from_thread.get()


def in_lockstep(
    functions: Sequence[Callable[[Callable[[Any], Any]], Any]],
    answer_all: Callable[[list[Any]], Sequence[Any]],
) -> list[Any]:
    """What each function returned or raised. An answer that is an exception is raised in it."""
    askers = list(map(_Asker, functions))
    try:
        for asker in askers:
            asker.start()
        while asking := [asker for asker in askers if asker.is_asking]:
            for asker, answer in zip(asking, answer_all([a.said for a in asking]), strict=True):
                asker.tell(answer)
    finally:
        for asker in askers:
            asker.abandon()
    return [asker.said.result for asker in askers]
