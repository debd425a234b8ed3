"""Text for people: formatting, and notes, warnings and progress bars on the main process's stderr."""

import os
import re
import sys
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

MAX_SHOWN_CHARACTERS = 10_000
_LOG_EVERY_SECONDS = 30
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Advance(Protocol):
    def __call__(self, amount: int, detail: str = "") -> None: ...


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def truncated(text: str, limit: int = MAX_SHOWN_CHARACTERS) -> str:
    """Cut a text for display, and say so."""
    return text if len(text) <= limit else f"{text[:limit]}\n[cut]"


def _is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def note(message: str) -> None:
    if _is_main_process():
        print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"warning: {message}")


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    return f"{seconds:.0f} s" if seconds < 90 else f"{minutes} min" if minutes < 90 else f"{minutes / 60:.1f} h"


def format_score(value: float | None, digits: int = 2) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


def aligned(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """The lines of a plain table. The columns whose numbers are in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = [f"{'>' if number in right else '<'}{width}" for number, width in enumerate(widths)]
    return ["  ".join(map(format, row, layout)).rstrip() for row in rows]


def progress_lines(description: str, total: int, done: int = 0) -> Advance:
    """A line every half minute. It suits a log, or work whose parts have bars of their own."""
    logged = time.monotonic()

    def log(amount: int, detail: str = "") -> None:
        nonlocal done, logged
        done += amount
        if time.monotonic() - logged >= _LOG_EVERY_SECONDS:
            logged = time.monotonic()
            note(f"  {description}: {done}/{total} {detail}".rstrip())

    return log


@contextmanager
def progress(description: str, total: int, done: int = 0) -> Iterator[Advance]:
    """A bar on a terminal; in a log, a line every half minute."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    if console.is_interactive and _is_main_process():
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
        )
        with Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
            task = bar.add_task(description, total=total, completed=done, detail="")
            yield lambda amount, detail="": bar.update(task, advance=amount, detail=detail)
    else:
        yield progress_lines(description, total, done)
