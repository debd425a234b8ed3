"""Problems, submissions and the `Source` protocol that supplies them; AtCoder's contest ids and language names."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypedDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.languages.table import LANGUAGES

_MAX_CONTESTS = 2000


class UnusableSubmission(Exception):
    """A submission is dropped. The argument is the reason under which it is counted."""


@dataclass(frozen=True)
class Problem:
    """If the source has no problem statements, `title` is None and the fields after it are unknown."""

    id: str
    contest: str
    title: str | None
    samples: list[tuple[str, str]]
    tolerance: float | None
    several_answers: bool


class Submission(NamedTuple):
    """An accepted submission. `code` fetches it, and may raise `UnusableSubmission`."""

    id: str
    author: str | None
    origin: str
    code: Callable[[], str]


class Provenance(TypedDict, total=False):
    """A source's origin and rights, for the dataset's record."""

    origin: str
    licence: str
    citation: str
    site: str
    permission: str | None
    missing_contests: list[str]
    modified_programs: bool


class Source(Protocol):
    def problems(self) -> Iterator[Problem]: ...

    def submissions(self, problem: Problem, language: str) -> Iterator[Submission]:
        """Yield the accepted submissions, the oldest first."""

    def provenance(self) -> Provenance: ...


def decoded(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise UnusableSubmission("not_utf8") from None


def lacking_contests(source: str, asked: Sequence[str], held: Collection[str], advice: str) -> list[str]:
    """Warn of the contests that `source` lacks, and return them. If it lacks all, raise an error with `advice`."""
    lacking = [contest for contest in asked if contest not in held]
    if len(lacking) == len(asked):
        raise SagkitError(f"{source} lacks {in_ranges(lacking)}. {advice}")
    if lacking:
        warn(f"{source} lacks {len(lacking)} of the {len(asked)} contests: {in_ranges(lacking)}.")
    return lacking


def language_named(name: str) -> str | None:
    """sagkit's language for one of AtCoder's names, of any era."""
    return next((key for key, language in LANGUAGES.items() if re.match(language.atcoder, name.strip())), None)


def contests_in(text: str) -> list[str]:
    """The ids in a list such as `abc150-abc233,arc100`."""
    contests: list[str] = []
    for part in re.sub(r"\s*-\s*", "-", text.lower()).replace(",", " ").split():
        if span := re.fullmatch(r"(a[brg]c)(\d{1,4})(?:-(a[brg]c)?(\d{1,4}))?", part):
            first, last = int(span[2]), int(span[4] or span[2])
            if first > last or span[3] not in (None, span[1]):
                raise SagkitError(f"--contests: {part} must rise within one series, as abc150-abc233 does.")
            contests += [f"{span[1]}{number:03d}" for number in range(first, last + 1)]
        elif re.fullmatch(r"[a-z][a-z0-9_-]{0,60}", part):
            contests.append(part)
        else:
            raise SagkitError(f"--contests: {part!r} is not a contest's id. Write abc150, or abc150-abc233.")
    if not 0 < len(contests) <= _MAX_CONTESTS:
        raise SagkitError(f"--contests must name from 1 to {_MAX_CONTESTS:,} contests, as abc150-abc233 does.")
    return list(dict.fromkeys(contests))


def in_ranges(contests: list[str]) -> str:
    """Abbreviate contest ids to ranges, as `--contests` takes them."""
    runs: list[list[str]] = []
    for contest in contests:
        numbered = re.fullmatch(r"(a[brg]c)(\d+)", contest)
        if runs and numbered and runs[-1][-1] == f"{numbered[1]}{int(numbered[2]) - 1:03d}":
            runs[-1][1:] = [contest]
        else:
            runs.append([contest])
    return ", ".join(map("-".join, runs))
