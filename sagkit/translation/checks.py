"""A file's functions as the tests of their own translations."""

import re
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.data.schema.text import read_text
from sagkit.execution.differential.behaviour import Behaviour, Original
from sagkit.execution.differential.comparison import Claim
from sagkit.execution.differential.findings import Finding, unverified
from sagkit.execution.differential.pairing import is_callable
from sagkit.execution.differential.tester import DifferentialTester
from sagkit.execution.differential.units import as_file
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import Verdict
from sagkit.inference.cache import Cache
from sagkit.inference.feedback import Feedback
from sagkit.languages.layout import readable
from sagkit.languages.outline import Part, functions_of
from sagkit.languages.table import LANGUAGES
from sagkit.translation.discovery import MAX_BYTES
from sagkit.translation.source_file import FileWork

_LOCAL_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_MOST_HEADERS = 100


class Job(NamedTuple):
    work: FileWork
    part: Part


def with_headers(text: str, location: Path | None, seen: set[Path]) -> str:
    """C++ with the text of its own headers, each once. One that cannot be read is left for the compiler to miss."""

    def header(match: re.Match[str]) -> str:
        path = (location.parent / match[1]).resolve() if location else Path()
        is_header = path.suffix.lower() in LANGUAGES["cpp"].headers and path.is_file()
        if not is_header or path in seen or len(seen) >= _MOST_HEADERS or path.stat().st_size > MAX_BYTES:
            return ""
        seen.add(path)
        try:
            return with_headers(read_text(path, path.name, may_be_empty=True), path, seen)
        except SagkitError:
            return ""

    return _LOCAL_INCLUDE.sub(header, text)


def _original(job: Job, code: str) -> Original | None:
    """The job's function as `code` has it."""
    code = as_file(code, job.work.source)
    same = [one for one in functions_of(code, job.work.source) if one.text.split() == job.part.text.split()]
    scoped = [one for one in same if one.scopes == job.part.scopes]
    return Original(code, (scoped or same)[0]) if same else None


def _verdict(finding: Finding, lines_before: int) -> Verdict | None:
    if finding.failure is None:
        return Verdict("passed") if finding.inputs else None
    line = finding.line and finding.line > lines_before and finding.line - lines_before
    return Verdict(finding.failure, finding.words, finding.agreed + 1, line or None, finding.input or "")


class Checker:
    def __init__(self, source: str, target: str, execute: Execution, seed: int) -> None:
        self._tester = DifferentialTester(source, target, execute, seed)

    def observe(self, works: Sequence[FileWork]) -> None:
        """Each function is run in its file; or, if that does not compile, with only the functions that it calls."""
        jobs = [Job(work, part) for work in works for part in work.prompts if not work.is_whole and is_callable(part)]
        whole = {work: with_headers(work.file.text, work.file.location, set()) for work in works}
        for is_alone in (False, True):
            originals = {}
            for work, part in jobs:
                needed = (one.text for one in work.prompts if one == part or one in work.helpers[part])
                if original := _original(Job(work, part), "\n".join(needed) if is_alone else whole[work]):
                    originals[Job(work, part)] = original
            for (work, part), one in zip(originals, self._tester.record(list(originals.values())), strict=True):
                if one.cases or part not in work.behaviours:
                    work.behaviours[part] = one
            jobs = [job for job in originals if not job.work.behaviours[job.part].compiles]

    def findings(self, pairs: Sequence[tuple[Behaviour, str]]) -> list[Finding]:
        """Of each behaviour in its translated file. None is sought twice."""
        return self._tester.compare([Claim(*pair) for pair in pairs])

    def alone(self, answers: Sequence[tuple[Job, str]]) -> list[tuple[Finding, str]]:
        """Each translation with only those of its helpers. It gives that file too."""
        codes = [work.runnable(work.helpers[part], {part: code}) for (work, part), code in answers]
        behaviours = (work.behaviours[part] for (work, part), _ in answers)
        return list(zip(self.findings(list(zip(behaviours, codes, strict=True))), codes, strict=True))

    def finish(self, works: Sequence[FileWork]) -> None:
        """The verdicts that stand are those on the file as it is written, less what does not compile."""
        jobs = [Job(work, part) for work in works for part in work.prompts if part in work.behaviours]
        answers = [(job, job.work.answers[job.part].translation) for job in jobs]
        # The second time, a function is no longer blamed for a helper that does not compile.
        for _ in range(2):
            for (work, part), (finding, _) in zip(jobs, self.alone(answers), strict=True):
                work.findings[part], work.answers[part].compiles = finding, finding.failure != "compile_error"
        files = {work: work.runnable([one for one in work.prompts if one in work.behaviours], {}) for work in works}
        jobs = [job for job in jobs if job.work.findings[job.part].verdict == "agrees"]
        found = self.findings([(work.behaviours[part], files[work]) for work, part in jobs])
        for (work, part), finding in zip(jobs, found, strict=True):
            # Then the fault is another function's, which could not be run.
            if finding.failure != "compile_error":
                work.findings[part] = finding
        for work in works:
            reason = "a whole program has no inputs to run on" if work.is_whole else "it cannot be called alone"
            work.findings |= {part: unverified(reason) for part in work.prompts if part not in work.findings}


class SourceVerifier(NamedTuple):
    """A `Verifier` whose rows are `jobs`, and whose tests are what their source functions do."""

    checker: Checker
    jobs: Sequence[Job]

    def has_tests(self, row: int) -> bool:
        work, part = self.jobs[row]
        return part in work.behaviours and bool(work.behaviours[part].cases)

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        asked = [answer for answer in answers if self.has_tests(answer[0])]
        laid_out = [(self.jobs[row], readable(code, self.jobs[row].work.target)) for row, code in asked]
        verdicts = {}
        for (row, code), (finding, file) in zip(asked, self.checker.alone(laid_out), strict=True):
            last = code.rstrip().rpartition("\n")[2]
            before = file.count("\n", 0, file.rfind(last)) - code.rstrip().count("\n")
            verdicts[row, code] = _verdict(finding, before)
        return list(map(verdicts.get, answers))


class SourceTests(SourceVerifier):
    """Only until the translator uses `SourceVerifier`."""

    def run(self, cache: Cache, answers: Sequence[tuple[int, str]]) -> list[Feedback | None]:
        return [Feedback(*astuple(verdict)) if verdict else None for verdict in self.verify(answers)]
