"""The `Translator` protocol, which trained runs and instruct models implement to draft whole files."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sagkit.translation.checks import Checker
from sagkit.translation.results import Answer
from sagkit.translation.source_file import Draft, FileWork


class Search(NamedTuple):
    """How to choose among up to `budget` candidates. With no `checker`, nothing is run."""

    checker: Checker | None
    budget: int
    seed: int
    cache: dict[str, Answer]  # The answers that the output folder keeps.


class Translator(Protocol):
    languages: tuple[str, str]
    is_calibrated: bool
    joins_headers: bool  # Whether it takes a C++ file and its header as one.

    def fingerprint(self) -> str:
        """A cache key that covers the model and its settings."""

    def drafts(self, works: Sequence[FileWork], search: Search) -> list[Draft]:
        """The best draft of each file. With a checker, it has first had that `observe` the files."""
