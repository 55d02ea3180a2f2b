"""Progress on standard error: live bars on a terminal, an occasional line anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

_LINE_EVERY_SECONDS = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False)

Watcher = Callable[[str, float], None]
watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
"""Also told each bar's title and share done."""


def say(text: str) -> None:
    """One line for the user, on standard error."""
    console.print(text, soft_wrap=True)


@contextmanager
def quiet() -> Iterator[None]:
    """Say nothing while the block runs."""
    before = console.quiet
    console.quiet = True
    try:
        yield
    finally:
        console.quiet = before


def duration(seconds: float) -> str:
    """Word a duration as a person would, such as `3 min`."""
    for unit, length in (("days", 86_400), ("hours", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"


class Bar:
    def __init__(self, display: Progress, title: str, total: float) -> None:
        self._display = display
        self._title = title
        self._task = display.add_task(title, total=total or None, left="")
        self.total = total
        self.done = 0.0
        self._last_line = time.monotonic()

    def advance(self, amount: float) -> None:
        self.update(self.done + amount, self.total and max(self.total, self.done + amount))

    def update(self, done: float, total: float) -> None:
        self.done = done
        self.total = total
        if total and (watch := watcher.get()):
            watch(self._title, min(done / total, 0.99))
        self._display.update(self._task, completed=done, total=total or None)
        left = self._time_left()
        self._display.update(self._task, left=left)
        if self._display.disable and time.monotonic() - self._last_line > _LINE_EVERY_SECONDS:
            self._last_line = time.monotonic()
            say(
                f"{self._title}: " + ", ".join(filter(None, [f"{done:,.0f} of {total:,.0f}", left]))
            )

    def _time_left(self) -> str:
        seconds = self._display.tasks[0].time_remaining
        return "" if seconds is None else f"about {duration(seconds)} left"


@contextmanager
def progress(title: str, total: float) -> Iterator[Bar]:
    """Show a bar while the block runs."""
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}"),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=300,
        refresh_per_second=2,
    )
    start = time.monotonic()
    with display:
        yield Bar(display, title, total)
    if watch := watcher.get():
        watch(title, 1)
    say(f"{title}: done in {duration(time.monotonic() - start)}")
