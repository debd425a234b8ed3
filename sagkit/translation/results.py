"""The result of `translate`, which its output folder also records."""

from collections import Counter
from typing import Literal, get_args

from sagkit.core.records import Record
from sagkit.execution.differential.report import ReportedVerdict

Status = Literal["does not compile", "differs", "unverified", "verified"]  # The least trusted first.
STATUSES: tuple[Status, ...] = get_args(Status)
AT_EDGES = "differs at the edges"


class Answer(Record):
    """A model's translation, which is the best of several `candidates`. `doubtful_spans` are character offsets."""

    translation: str
    confidence: float | None
    doubtful_spans: list[tuple[int, int]]
    candidates: int
    is_cut: bool = False


class TranslatedFunction(Record):
    """Only a trained run gives a `confidence`."""

    name: str
    line: int
    status: Status
    reason: str
    confidence: float | None
    source: str
    translation: str
    doubtful_spans: list[tuple[int, int]]
    candidates: int
    finding: ReportedVerdict | None

    @property
    def at_edges(self) -> bool:
        """Whether it differs, but only on edge cases."""
        return self.status == "differs" and self.finding is not None and self.finding.at_edges

    @property
    def label(self) -> str:
        return AT_EDGES if self.at_edges else self.status

    @property
    def trust(self) -> tuple[int, bool, float]:
        return STATUSES.index(self.status), self.at_edges, self.confidence or 0


class Untranslated(Record):
    """`is_code` marks a function or a whole file, and not a constant, a field, a type or a statement."""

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
        return sorted(pairs, key=lambda pair: pair[1].trust)


def counts_of(files: list[TranslatedFile]) -> dict[str, int]:
    """Those that differ at the edges are counted in `differs` as well."""
    found = Counter(function.status for file in files for function in file.functions)
    left = Counter(part.is_code for file in files for part in file.untranslated)
    return {
        **{status: found[status] for status in STATUSES[::-1]},
        AT_EDGES: sum(function.at_edges for file in files for function in file.functions),
        "not translated": left[True],
        "other parts": left[False],
    }
