"""Token labels for the repair reviewer: where a draft's errors start. They come from the rows' tests and answers."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from sagkit.engine.teacher_forcing import TokenScores
from sagkit.execution.verifier import TestVerifier
from sagkit.inference.cached_models import CachedDrafter
from sagkit.inference.search import Proposals
from sagkit.languages.edits import closest, nearest_passing
from sagkit.languages.equivalence import same_program
from sagkit.languages.faults import static_faults
from sagkit.models.batches import IGNORE_INDEX
from sagkit.reviewers.repair_reviewer import ERROR

_MAX_ERRORS = 3


class _FailedDraft(NamedTuple):
    row: int
    code: str
    right_program: str
    tests: str


def token_labels(code: str, scores: TokenScores, right: Sequence[int]) -> list[int]:
    """Label each line's first token that differs from the `right` ids as an error, and ignore the rest of the line."""
    breaks, last = [at for at, character in enumerate(code) if character == "\n"], len(scores.ids) - 1
    lines = [bisect_right(breaks, end - 1) for end in scores.ends]
    labels = [0] * len(lines)
    for tag, start, end, first, _ in Levenshtein.opcodes(scores.ids, right).as_list():
        if tag != "equal" and labels[start := min(start, last)] == 0:
            has_enough = sum(label >= ERROR for label in labels) + 1 == _MAX_ERRORS
            for at in range(start, len(labels)):
                if has_enough or lines[at] <= lines[min(max(end - 1, start), last)]:
                    labels[at] = IGNORE_INDEX
            others, fix = scores.alternatives[start], right[min(first, len(right) - 1)]
            labels[start] = ERROR + (others.index(fix) + 1 if fix in others else 0)
    return labels


class ErrorLabeller(NamedTuple):
    """Labels drafts against their closest right program. A draft that passes its tests counts as right.

    A row with no tests has only its references.
    """

    generator: CachedDrafter
    references: Sequence[Sequence[str]]
    language: str | None
    verifier: TestVerifier | None

    def _nearest_passing(self, passes: Callable[[int, str], bool], draft: _FailedDraft) -> str:
        is_checked = not static_faults(draft.right_program, self.language)

        def is_right(code: str) -> bool:
            return not (is_checked and static_faults(code, self.language)) and passes(draft.row, code)

        return nearest_passing(draft.code, draft.right_program, is_right)

    def _right_programs(self, answers: Sequence[tuple[int, str]]) -> list[str]:
        """Return, for each answer, the right program that differs least from it."""
        verifier, known = self.verifier, {row: list(self.references[row]) for row, _ in answers}
        verdicts = verifier.verify(answers) if verifier else [None] * len(answers)
        for (row, code), verdict in zip(answers, verdicts, strict=True):
            matches = (same_program(code, reference, self.language) for reference in self.references[row])
            if verdict.passed if verdict else any(matches):
                known[row].append(code)
        programs = [code if code in known[row] else closest(code, known[row]) for row, code in answers]
        if verifier:
            failed = {
                at: _FailedDraft(row, code, programs[at], verifier.tests_digest(row))
                for at, ((row, code), verdict) in enumerate(zip(answers, verdicts, strict=True))
                if verdict and not verdict.passed
            }
            compute = partial(verifier.map_with_checker, self._nearest_passing)
            nearest = self.generator.store.table(str, "nearest passing", verifier.toolchain.fingerprint)
            for at, program in zip(failed, nearest.get(list(failed.values()), compute), strict=True):
                programs[at] = program
        return programs

    def labels(self, pairs: Proposals) -> list[list[int]]:
        """Return the labels of each candidate that has `token_scores`. A right candidate's labels are all 0."""
        programs = self._right_programs([(search.row, candidate.code) for search, candidate in pairs])
        return [
            token_labels(candidate.code, candidate.token_scores, ids)
            for (_, candidate), ids in zip(pairs, self.generator.generator.labels(programs), strict=True)
            if candidate.token_scores
        ]
