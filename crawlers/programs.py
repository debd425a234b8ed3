"""Filtering submissions: it drops long, unparsable, near-duplicate and failing programs, and counts why."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pydantic import Field
from rapidfuzz.distance import Indel

from sagkit.core.settings import Settings
from sagkit.crawlers.problems import Problem, Source, Submission, UnusableSubmission
from sagkit.data.overlap.minhash import SIMILARITY, Similarity
from sagkit.execution.judging.judge import Judge
from sagkit.execution.judging.tests import Tests
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.languages.comments import without_comments
from sagkit.languages.syntax import parses
from sagkit.languages.tokens import lexical_tokens

_MAX_CHARACTERS = 256 * 2**10


class ProgramSettings(Settings):
    programs: int = Field(default=10, ge=1, le=1000)
    candidates: int = Field(default=40, ge=1, le=1000)
    max_tokens: int = Field(default=512, ge=1, le=100_000)
    similarity: Similarity = SIMILARITY
    verify: bool = False
    unsafe_no_sandbox: bool = False


class Program(NamedTuple):
    submission: Submission
    code: str
    tokens: list[str]


class ProgramFilter:
    """With `verify`, the constructor checks the sandbox and each language's toolchain."""

    def __init__(self, settings: ProgramSettings, languages: Collection[str], dropped: Counter[str]) -> None:
        self._settings, self._dropped = settings, dropped
        execution = Execution(unsafe_no_sandbox=settings.unsafe_no_sandbox)
        self._toolchains = {language: Toolchain(language, execution) for language in languages if settings.verify}

    def _verify(self, code: str, problem: Problem, language: str) -> None:
        if not problem.samples:
            raise UnusableSubmission("no_samples")
        tests = Tests(problem.samples, tolerance=problem.tolerance, any_output=problem.several_answers)
        with Judge(self._toolchains[language]) as judge:
            if (verdict := judge(code, tests).verdict) != "passed":
                raise UnusableSubmission(verdict)

    def _checked(self, submission: Submission, problem: Problem, language: str, kept: Iterable[Program]) -> Program:
        if len(raw := submission.code().removeprefix("\ufeff")) > _MAX_CHARACTERS:
            raise UnusableSubmission("too_long")
        code = without_comments(raw, language)
        tokens = lexical_tokens(code)
        if not 0 < len(tokens) <= self._settings.max_tokens:
            raise UnusableSubmission("too_long" if tokens else "empty")
        # Macros defeat the other languages' parsers on valid programs.
        if language == "python" and not parses([code], language)[0]:
            raise UnusableSubmission("unparsable")
        if any(Indel.normalized_similarity(tokens, other.tokens) >= self._settings.similarity for other in kept):
            raise UnusableSubmission("near_duplicate")
        if self._settings.verify:
            self._verify(code, problem, language)
        return Program(submission, code, tokens)

    def choose(self, source: Source, problem: Problem, language: str) -> list[Program]:
        """Take the first programs that pass the filters, at most one for each author. Nothing more is fetched."""
        kept: list[Program] = []
        authors: set[str] = set()
        for submission in source.submissions(problem, language):
            if (author := submission.author or submission.id) in authors:
                self._dropped["same_author"] += 1
                continue
            authors.add(author)
            try:
                kept.append(self._checked(submission, problem, language, kept))
            except UnusableSubmission as cause:
                self._dropped[str(cause)] += 1
            if len(kept) == self._settings.programs or len(authors) == self._settings.candidates:
                break
        return kept
