"""Differential testing of a file's translated functions against their sources, for `translate --verify`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.data.schema.text import read_text
from sagkit.execution.differential.batch_sources import as_file
from sagkit.execution.differential.originals import Original
from sagkit.execution.differential.pairing import is_callable
from sagkit.execution.differential.report import ReportedVerdict
from sagkit.execution.differential.tester import DifferentialTester
from sagkit.execution.differential.translations import Comparand
from sagkit.execution.verdicts import UNVERIFIED, Verdict, unverified
from sagkit.languages.layout import readable
from sagkit.languages.outline import Part, functions_of
from sagkit.languages.table import LANGUAGES
from sagkit.translation.discovery import MAX_BYTES
from sagkit.translation.source_file import FileWork

_LOCAL_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_MAX_HEADERS = 100


class Job(NamedTuple):
    """One function of one file."""

    work: FileWork
    part: Part

    def with_helpers(self, code: str) -> str:
        """A file that has `code` as this function's translation, and the translations of the functions it calls."""
        return self.work.runnable(self.work.helpers[self.part], {self.part: code})


def with_headers(text: str, location: Path | None, seen: set[Path]) -> str:
    """Inline a C++ file's local headers, each once. One that cannot be read is dropped."""

    def header(match: re.Match[str]) -> str:
        path = (location.parent / match[1]).resolve() if location else Path()
        is_header = path.suffix.lower() in LANGUAGES["cpp"].headers and path.is_file()
        if not is_header or path in seen or len(seen) >= _MAX_HEADERS or path.stat().st_size > MAX_BYTES:
            return ""
        seen.add(path)
        try:
            return with_headers(read_text(path, path.name, may_be_empty=True), path, seen)
        except SagkitError:
            return ""

    return _LOCAL_INCLUDE.sub(header, text)


def _original(job: Job, code: str) -> Original | None:
    """Find the job's function in `code`."""
    code = as_file(code, job.work.source)
    same = [part for part in functions_of(code, job.work.source) if part.text.split() == job.part.text.split()]
    scoped = [part for part in same if part.scopes == job.part.scopes]
    return Original(code, (scoped or same)[0]) if same else None


class Checker(DifferentialTester):
    """Records what files' functions do, and gives their translations verdicts. Both are kept in each `FileWork`."""

    def observe(self, works: Sequence[FileWork]) -> None:
        """Run each source function in its file or, if that does not compile, with only the functions that it calls."""
        jobs = [Job(work, part) for work in works for part in work.prompts if not work.is_whole and is_callable(part)]
        whole = {work: with_headers(work.file.text, work.file.location, set()) for work in works}
        for is_alone in (False, True):
            originals = {}
            for work, part in jobs:
                needed = (other.text for other in work.prompts if other == part or other in work.helpers[part])
                if original := _original(Job(work, part), "\n".join(needed) if is_alone else whole[work]):
                    originals[Job(work, part)] = original
            for (work, part), behaviour in zip(originals, self.record([*originals.values()]), strict=True):
                if behaviour.cases or part not in work.behaviours:
                    work.behaviours[part] = behaviour
            jobs = [job for job in originals if not job.work.behaviours[job.part].compiles]

    def check(self, files: Sequence[tuple[Job, str]]) -> list[Verdict]:
        """The verdict on each job's function, as the translated file beside it has it."""
        return self.compare([Comparand(work.behaviours[part], code) for (work, part), code in files])

    def finish(self, works: Sequence[FileWork]) -> None:
        """Give the final verdicts, which are on the file as it will be written, less what does not compile."""
        jobs = [Job(work, part) for work in works for part in work.prompts if part in work.behaviours]
        # The second time, a function is no longer blamed for a helper that does not compile.
        for _ in range(2):
            alone = [(job, job.with_helpers(job.work.answers[job.part].translation)) for job in jobs]
            for (work, part), verdict in zip(jobs, self.check(alone), strict=True):
                work.verdicts[part], work.answers[part].compiles = verdict, verdict.verdict != "compile_error"
        files = {work: work.runnable([part for part in work.prompts if part in work.behaviours], {}) for work in works}
        jobs = [job for job in jobs if job.work.verdicts[job.part].passed]
        for (work, part), verdict in zip(jobs, self.check([(job, files[job.work]) for job in jobs]), strict=True):
            # A compile error here is the fault of another function, which could not be run.
            if verdict.verdict != "compile_error":
                work.verdicts[part] = verdict
        for work in works:
            reason = "a whole program has no inputs to run on" if work.is_whole else "it cannot be called alone"
            work.verdicts |= {part: unverified(reason) for part in work.prompts if part not in work.verdicts}


def _for_search(verdict: Verdict, code: str, file: str) -> Verdict | None:
    """Agreement on too few inputs ends a search as a pass would, since no candidate could do better."""
    if verdict.passed or verdict.verdict == UNVERIFIED:
        return Verdict("passed") if verdict.compared else None
    last_line = code.rstrip().rpartition("\n")[2]
    lines_before = file.count("\n", 0, file.rfind(last_line)) - code.rstrip().count("\n")
    line = verdict.at_line - lines_before if verdict.at_line and verdict.at_line > lines_before else None
    return replace(verdict, detail=ReportedVerdict.of(verdict).words, at_test=verdict.at_test or 1, at_line=line)


class SourceVerifier(NamedTuple):
    """A `Verifier` whose rows are `jobs`, and whose tests are what their source functions do."""

    checker: Checker
    jobs: Sequence[Job]

    def has_tests(self, row: int) -> bool:
        """False if the source could not be run, or if an empty function would do the same on all its inputs."""
        work, part = self.jobs[row]
        return part in work.behaviours and work.behaviours[part].has_effect

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        tested = {(row, code): self.jobs[row] for row, code in answers if self.has_tests(row)}
        files = [(job, job.with_helpers(readable(code, job.work.target))) for (_, code), job in tested.items()]
        verdicts = {
            (row, code): _for_search(verdict, code, file)
            for (row, code), (_, file), verdict in zip(tested, files, self.checker.check(files), strict=True)
        }
        return list(map(verdicts.get, answers))
