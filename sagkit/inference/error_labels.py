"""Where a draft's errors start, by its tests and references. It reads the answers, so it is for labels and oracles."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from sagkit.engine.teacher_forcing import Reading
from sagkit.generators.base import Generator
from sagkit.inference.cache import Cache
from sagkit.inference.candidates import Candidate, Search
from sagkit.inference.feedback import RowTests
from sagkit.languages.edits import closest, nearest_passing
from sagkit.languages.faults import static_faults
from sagkit.languages.lexers import same_tokens
from sagkit.languages.syntax import same_python
from sagkit.languages.table import own_tokens_of
from sagkit.models.batches import IGNORE_INDEX
from sagkit.reviewers.repair_reviewer import ERROR

_MOST_ERRORS = 3


class _Job(NamedTuple):
    row: int
    source: str
    code: str
    program: str


class _Nearest(NamedTuple):
    program: str


def token_labels(code: str, reading: Reading, right: Sequence[int]) -> list[int]:
    """An error starts where a draft first parts from the `right` ids on a line. The rest of that line has no label."""
    breaks, last = [at for at, character in enumerate(code) if character == "\n"], len(reading.ids) - 1
    lines = [bisect_right(breaks, end - 1) for end in reading.ends]
    labels = [0] * len(lines)
    for tag, start, end, first, _ in Levenshtein.opcodes(reading.ids, right).as_list():
        if tag != "equal" and labels[start := min(start, last)] == 0:
            has_enough = sum(label >= ERROR for label in labels) + 1 == _MOST_ERRORS
            for at in range(start, len(labels)):
                if has_enough or lines[at] <= lines[min(max(end - 1, start), last)]:
                    labels[at] = IGNORE_INDEX
            others, mend = reading.alternatives[start], right[min(first, len(right) - 1)]
            labels[start] = ERROR + (others.index(mend) + 1 if mend in others else 0)
    return labels


class ErrorLabeller(NamedTuple):
    """A draft that passes its row's `tests` is right however it is spelt, and joins the row's references.

    A row with no tests has only its references.
    """

    generator: Generator
    cache: Cache
    references: Sequence[Sequence[str]]
    language: str | None
    tests: RowTests | None

    def _is_reference(self, row: int, code: str) -> bool:
        is_python, own = self.language == "python", own_tokens_of(self.language)
        return any(
            code.strip() == one.strip()
            or (own and same_tokens(code, one, own))
            or (is_python and same_python(code, one))
            for one in self.references[row]
        )

    def _nearest(self, passes: Callable[[int, str], bool], job: _Job) -> _Nearest:
        is_checked = not static_faults(job.program, self.language)

        def is_right(code: str) -> bool:
            return not (is_checked and static_faults(code, self.language)) and passes(job.row, code)

        return _Nearest(nearest_passing(job.code, job.program, is_right))

    def _right_programs(self, answers: Sequence[tuple[int, str]], sources: Sequence[str]) -> list[str]:
        feedback = self.tests.run(self.cache, answers) if self.tests else [None] * len(answers)
        known = {row: list(self.references[row]) for row, _ in answers}
        for (row, code), one in zip(answers, feedback, strict=True):
            known[row] += [code] * (one.passed if one else self._is_reference(row, code))
        programs = [code if code in known[row] else closest(code, known[row]) for row, code in answers]
        if self.tests:
            jobs = {
                at: _Job(row, sources[at], code, programs[at])
                for at, ((row, code), one) in enumerate(zip(answers, feedback, strict=True))
                if one and not one.passed
            }
            nearest = self.cache.get(_Nearest, list(jobs.values()), partial(self.tests.search, self._nearest))
            for at, (program,) in zip(jobs, nearest, strict=True):
                programs[at] = program
        return programs

    def labels(self, pairs: Sequence[tuple[Search, Candidate]]) -> list[list[int]]:
        """For candidates that have been read. Those of a right one are all 0."""
        answers = [(search.row, candidate.code) for search, candidate in pairs]
        programs = self.generator.labels(self._right_programs(answers, [search.prompt.source for search, _ in pairs]))
        return [
            token_labels(one.code, one.reading, ids)
            for (_, one), ids in zip(pairs, programs, strict=True)
            if one.reading
        ]
