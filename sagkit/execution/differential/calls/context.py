"""What a piece of code needs from outside itself, in order to compile and load."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sagkit.core.errors import SagkitError


class Context(NamedTuple):
    """The default is that of code that stands alone."""

    location: Path | None = None  # A source's file. Its headers, or its package's classes, are found from there.
    search_path: tuple[Path, ...] = ()  # C++'s include folders, or Java's class path: jars, classes or sources.
    path: str = ""  # A translation's place in its tree, such as `text/case.py`.
    modules: tuple[tuple[str, str], ...] = ()  # The path and the text of each other file of that tree that it needs.


def checked_search_path(paths: Iterable[str | Path]) -> tuple[Path, ...]:
    """Each item may itself be a list with `:` between its paths, as a class path is."""
    found = tuple(Path(part).expanduser().resolve() for path in paths for part in str(path).split(":") if part)
    if missing := [path for path in found if not path.exists()]:
        raise SagkitError(f"There is no file or folder {missing[0]}. Check --include and --class-path.")
    return found
