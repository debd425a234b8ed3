"""Jobs: blocks of work whose paid-for results stay on disk until the whole block has succeeded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_cleanups: ContextVar[list[Callable[[], None]] | None] = ContextVar("cleanups", default=None)


@contextmanager
def job(*, is_separate: bool = False) -> Iterator[list[Callable[[], None]]]:
    """Yield a list of functions to call if the outermost job ends without an error. Every command is a job.

    One that `is_separate` is its own outermost job.
    """
    if (outer := _cleanups.get()) is not None and not is_separate:
        yield outer
        return
    cleanups: list[Callable[[], None]] = []
    token = _cleanups.set(cleanups)
    try:
        yield cleanups
    finally:
        _cleanups.reset(token)
    for cleanup in cleanups:
        cleanup()
