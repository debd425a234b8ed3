"""The result of `translate`, which its output folder also records."""

from collections import Counter
from typing import Literal, get_args

from sagkit.core.records import Record
from sagkit.execution.differential.report import ReportedVerdict

Status = Literal["does not compile", "differs", "unverified", "verified"]  # The least trusted first.
STATUSES: tuple[Status, ...] = get_args(Status)


class Answer(Record):
    """A model's translation, which is the best of several `candidates`. `doubtful_spans` are character offsets."""

    translation: str
    confidence: float
    doubtful_spans: list[tuple[int, int]]
    candidates: int
    is_cut: bool = False
    # False if it failed to compile or load as it was verified.
    compiles: bool = True


class TranslatedFunction(Record):
    name: str
    line: int
    status: Status
    reason: str
    confidence: float
    source: str
    translation: str
    doubtful_spans: list[tuple[int, int]]
    candidates: int
    finding: ReportedVerdict | None


class Untranslated(Record):
    """`is_code` marks a function or a whole file, and not an import or a declaration."""

    line: int
    reason: str
    text: str
    is_code: bool


class TranslatedFile(Record):
    """Both paths are relative to their trees. With no `output`, nothing was written."""

    path: str
    output: str | None
    functions: list[TranslatedFunction]
    untranslated: list[Untranslated]


class Translation(Record):
    """`reused` files had not changed, and `skipped` ones are not in the source language."""

    source_language: str
    target_language: str
    ran: bool
    calibrated: bool
    counts: dict[str, int]
    reused: int
    skipped: list[str]
    files: list[TranslatedFile]

    @property
    def ranked(self) -> list[tuple[TranslatedFile, TranslatedFunction]]:
        """The functions, the least trusted first."""
        pairs = ((file, function) for file in self.files for function in file.functions)
        return sorted(pairs, key=lambda pair: (STATUSES.index(pair[1].status), pair[1].confidence))


def counts_of(files: list[TranslatedFile]) -> dict[str, int]:
    found = Counter(function.status for file in files for function in file.functions)
    left = Counter(part.is_code for file in files for part in file.untranslated)
    return {
        **{status: found[status] for status in STATUSES[::-1]},
        "not translated": left[True],
        "other parts": left[False],
    }
