"""The progress bar: on a terminal, in a notebook, or as lines in a log."""

import html
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ProgressState:
    done: int
    total: int
    text: str
    advice: str


Show = Callable[[ProgressState], None]


def is_terminal(stream: Any) -> bool:
    with suppress(AttributeError, ValueError):
        return stream.isatty()
    return False


def choose_display() -> Callable[[], AbstractContextManager[Show]]:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if hasattr(shell, "kernel"):
        return in_notebook
    return on_terminal if is_terminal(sys.stderr) else as_lines


@contextmanager
def on_terminal() -> Iterator[Show]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def show(state: ProgressState) -> None:
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(state.total, state.done, width=16), Text(state.text))
        live.update(Group(line, Text(state.advice)) if state.advice else line, refresh=True)

    console = Console(file=sys.stderr)
    with Live(console=console, auto_refresh=False, redirect_stdout=is_terminal(sys.stdout)) as live:
        yield show


@contextmanager
def in_notebook() -> Iterator[Show]:
    from IPython.display import display

    def show(state: ProgressState) -> None:
        text = f"{state.text}  {state.advice}"
        bar = f'<progress value="{state.done}" max="{state.total}"></progress> '
        handle.update({"text/plain": text, "text/html": bar + html.escape(text)}, raw=True)

    handle = display({"text/plain": ""}, raw=True, display_id=True)
    yield show


@contextmanager
def as_lines() -> Iterator[Show]:
    yield lambda state: print(state.text, state.advice, file=sys.stderr)
