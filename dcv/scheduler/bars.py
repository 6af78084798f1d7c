"""The progress bar: on a terminal, in a notebook, or as lines in a log."""

import html
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ProgressState:
    """How a study stands, as the terminal, the live page and `dcv status` show it."""

    done: int
    total: int
    parts: tuple[str, ...]  # the count, and then failures, the best score and the like
    seconds_left: float = 0  # 0 if it is not known
    status: str = "running"  # or waiting, finished, failed, interrupted or cancelled
    message: str = ""  # what it waits for, or why it failed
    advice: str = ""
    failed: int = 0
    leaders: Any = None

    @property
    def left(self) -> str:
        if self.seconds_left <= 0:
            return ""
        minutes, seconds = divmod(math.ceil(self.seconds_left), 60)
        days, hours = divmod(minutes // 60, 24)
        whole_days = f"{days:,} day{'s' * (days > 1)} " if days else ""
        return f"{whole_days}{hours:02}:{minutes % 60:02}:{seconds:02} left"

    @property
    def text(self) -> str:
        return ", ".join(filter(None, (self.parts[0], self.left, *self.parts[1:])))

    @property
    def remarks(self) -> str:
        """The second line: whatever is not as it should be, and then the advice."""
        is_usual = self.status in ("running", "finished")
        words = "" if is_usual else ": ".join(filter(None, (self.status, self.message)))
        words = "".join(c if c.isprintable() else " " for c in words[:1].upper() + words[1:])
        return "  ".join(filter(None, (words, self.advice)))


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
        live.update(Group(line, Text(state.remarks)) if state.remarks else line, refresh=True)

    console = Console(file=sys.stderr)
    with Live(console=console, auto_refresh=False, redirect_stdout=is_terminal(sys.stdout)) as live:
        yield show


@contextmanager
def in_notebook() -> Iterator[Show]:
    from IPython.display import display

    def show(state: ProgressState) -> None:
        text = f"{state.text}  {state.remarks}"
        bar = f'<progress value="{state.done}" max="{state.total}"></progress> '
        handle.update({"text/plain": text, "text/html": bar + html.escape(text)}, raw=True)

    handle = display({"text/plain": ""}, raw=True, display_id=True)
    yield show


@contextmanager
def as_lines() -> Iterator[Show]:
    yield lambda state: print(state.text, state.remarks, file=sys.stderr)
