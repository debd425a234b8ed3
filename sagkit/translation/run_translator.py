"""Translating source files with a trained run: one function at a time, with simple declarations carried over."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.core.store import Store
from sagkit.data.schema.rows import column
from sagkit.execution.differential.calls.bare_methods import as_file
from sagkit.execution.differential.pairing import counterpart
from sagkit.execution.differential.report import ReportedVerdict
from sagkit.execution.differential.translations import Comparand
from sagkit.execution.differential.verify import checked_pair
from sagkit.execution.verdicts import UNVERIFIED, Verdict
from sagkit.generators.drafter import Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.budget import Budget
from sagkit.languages.faults import names_defined, syntax_error
from sagkit.languages.form import SourceForm
from sagkit.languages.layout import moved_spans, readable
from sagkit.languages.outline import CLASS, FUNCTION, UNPARSED, Part, functions_of, walk
from sagkit.languages.table import LANGUAGES
from sagkit.runs.run import Run
from sagkit.translation.assembly import assembled
from sagkit.translation.checks import Checker
from sagkit.translation.commenting import as_read
from sagkit.translation.declarations import STATEMENT
from sagkit.translation.imports import exported_names, with_imports
from sagkit.translation.matching import located
from sagkit.translation.output_folder import digest
from sagkit.translation.overloads import separated
from sagkit.translation.results import Answer
from sagkit.translation.source_file import Draft, FileWork
from sagkit.translation.translator import Search

# What follows a class's name if it inherits: in Java, in C++ and C#, and in Python.
_BASE = re.compile(r"\bextends\b|^[\s\w]*:\s*\w|^\((?!object\))[\w.]+[,)]")


@lru_cache(maxsize=2**12)
def _name_in(code: str, part: Part, language: str) -> str:
    """What a translation calls its function, or "" if it does not parse or has none."""
    functions = [] if syntax_error(code, language) else functions_of(as_file(code, language), language)
    return (counterpart(part, functions) or functions[-1]).name if functions else ""


def _has_base(part: Part) -> bool:
    return part.kind == CLASS and bool(_BASE.search(re.sub(r"<.*?>", "", part.text.rpartition(f" {part.name}")[2])))


class FileAnswers:
    """A file's `prompts`, laid out as in training, and the `answers` so far. `left` says why a part has no prompt."""

    def __init__(self, work: FileWork, form: SourceForm) -> None:
        self.work, self.answers = work, dict[Part, Answer]()
        unparsed = [part for part in work.parts if part.kind == UNPARSED]
        self.is_program = form.whole_files and bool(work.parts) and not unparsed
        parts = [Part(FUNCTION, work.file.text.strip("\n"), 1, work.file.path)] if self.is_program else work.functions
        self.left = {part: "it does not parse" for part in (*unparsed, *parts) if not part.parses}
        self.prompts = {part: form.applied(part.text, work.source) for part in parts if part.parses}

    def helpers(self, part: Part) -> list[Part]:
        return self.work.helpers.get(part, [])

    @cached_property
    def depths(self) -> dict[Part, int]:
        """A function is deeper than its helpers, apart from those that also call it, which reach as many others."""
        reach = {part: len(self.helpers(part)) for part in self.prompts}
        depths: dict[Part, int] = {}
        for part in sorted(reach, key=reach.__getitem__):
            below = (depths[helper] for helper in self.helpers(part) if reach.get(helper, reach[part]) < reach[part])
            depths[part] = 1 + max(below, default=0)
        return depths

    def _names(self, codes: Mapping[Part, str]) -> dict[Part, str]:
        return {part: name for part, code in codes.items() if (name := _name_in(code, part, self.work.target))}

    def comparand(self, part: Part, code: str) -> Comparand:
        """A file that has `code` as this function's translation, with those of its helpers and the declarations."""
        work, behaviour = self.work, self.work.behaviours[part]
        codes = {helper: self.answers[helper].translation for helper in self.helpers(part) if helper in self.answers}
        names, renamed = self._names(codes | {part: code}), list[tuple[int, str]]()
        text = assembled(work, {helper: codes[helper] for helper in names if helper != part} | {part: code}, {})
        if work.target == "python" and part in names:
            pairs = located(sorted(names, key=lambda own: own.span), functions_of(text, "python"), names, "python")
            text, numbered, _ = separated(text, pairs)
            if part in numbered:
                renamed = [(behaviour.original.function.span[0], pairs[part]._replace(name=numbered[part]).full_name)]
            text = with_imports(text, work.modules)
        return Comparand(behaviour, as_read(text, work.target), True, work.context, tuple(renamed))

    def draft(self, keys: tuple[str, ...]) -> Draft:
        work, codes = self.work, {part: self.answers[part].translation for part in self.prompts if part in self.answers}
        faults = {part: fault for part, code in codes.items() if (fault := syntax_error(code, work.target))}
        if self.is_program and codes:
            return Draft("".join(codes.values()), self.answers, faults=faults, is_program=True, keys=keys)
        names, left = self._names(codes), dict(self.left)
        faults = {part: faults.get(part, "it is not a function") for part in codes if part not in names}
        left |= {part: f"the base of {part.name} is not carried over" for part in walk(work.parts) if _has_base(part)}
        notes = {part: (f"not translated: {reason}", part.text) for part, reason in left.items()}
        notes |= {part: (f"does not compile: {fault}", codes[part]) for part, fault in faults.items()}
        carried = {item.declaration for items in work.carried.values() for item in items}
        for declaration in work.declarations:
            if declaration not in carried:
                note = f"not translated: {declaration.kind} {declaration.name}"
                notes[declaration.part] = note, declaration.part.text
            if declaration.kind == STATEMENT:
                left[declaration.part] = "a run translates only functions, and this is code outside any"
        text = assembled(work, {part: codes[part] for part in names}, notes)
        return Draft(text, self.answers, names, faults, left, is_program=self.is_program, keys=keys)


class Job(NamedTuple):
    """One function of one file."""

    file: FileAnswers
    part: Part

    @property
    def key(self) -> str:
        """Its answer's cache key. If it is run, that also covers its helpers and its recorded behaviour."""
        behaviour = self.file.work.behaviours.get(self.part)
        helpers = [self.file.prompts.get(helper) for helper in self.file.helpers(self.part)] if behaviour else []
        return digest(self.file.prompts[self.part], helpers, behaviour and repr(behaviour.cases))


def _for_search(verdict: Verdict, code: str, file: str) -> Verdict | None:
    """Agreement on too few inputs ends a search as a pass would, since no candidate could do better."""
    if verdict.passed or verdict.verdict == UNVERIFIED:
        return Verdict("passed") if verdict.compared else None
    last_line = code.rstrip().rpartition("\n")[2]
    lines_before = file.count("\n", 0, file.rfind(last_line)) - code.rstrip().count("\n")
    line = verdict.at_line - lines_before if verdict.at_line and verdict.at_line > lines_before else None
    return replace(verdict, detail=ReportedVerdict.of(verdict).words, at_test=verdict.at_test or 1, at_line=line)


class FileVerifier(NamedTuple):
    """A `Verifier` whose rows are `jobs`, and whose tests are what their source functions do."""

    checker: Checker
    jobs: Sequence[Job]

    def has_tests(self, row: int) -> bool:
        """False if the source could not be run, or if an empty function would do the same on all its inputs."""
        behaviour = self.jobs[row].file.work.behaviours.get(self.jobs[row].part)
        return behaviour is not None and behaviour.has_effect

    def verify(self, answers: Sequence[tuple[int, str]]) -> list[Verdict | None]:
        tested = {(row, code): self.jobs[row] for row, code in answers if self.has_tests(row)}
        comparands = [
            file.comparand(part, readable(code, file.work.target)) for (_, code), (file, part) in tested.items()
        ]
        compared = zip(tested, comparands, self.checker.tester.compare(comparands), strict=True)
        verdicts = {answer: _for_search(verdict, answer[1], comparand.code) for answer, comparand, verdict in compared}
        return list(map(verdicts.get, answers))


class RunTranslator:
    """A `Translator` that asks a run for each function, helpers first, and lets it repair those that differ."""

    joins_headers = False

    def __init__(self, run: Run, pair: str | None) -> None:
        record = run.folder.data_record()
        known = record["source_language"] or "", record["target_language"] or ""
        if pair is None and not all(name in LANGUAGES for name in known):
            raise SagkitError(
                "This run's data does not name two programming languages. Add --pair, such as java:csharp."
            )
        self.languages = checked_pair(pair or ":".join(known))
        if any(name in LANGUAGES and name != other for name, other in zip(known, self.languages, strict=True)):
            source, target = known[0] or "its sources", known[1] or "its targets"
            raise SagkitError(f"This run translates {source} to {target}, so --pair cannot be {pair}.")
        self._run, self.is_calibrated = run, bool(run.record.calibration.rows)

    def fingerprint(self) -> str:
        return digest(self._run.manifest, self._run.server and self._run.server.fingerprint())

    @cached_property
    def _form(self) -> SourceForm:
        if self._run.record.source_form:
            return self._run.record.source_form
        if data := self._run.rows.trained_on:
            return SourceForm.of(column(data["train"], "source"), self.languages[0])
        warn("This run does not say how its sources were laid out, so functions only lose their comments.")
        return SourceForm()

    def _fitting(self, jobs: Sequence[Job]) -> list[Job]:
        generator = self._run.generator
        encoded = generator.prompt_format.encode(
            [Prompt(file.prompts[part]) for file, part in jobs], generator.max_input_tokens
        )
        for (file, part), (_, _, is_cut) in zip(jobs, encoded, strict=True):
            if is_cut:
                file.left[part] = f"it is past the model's limit of {generator.max_input_tokens:,} tokens"
        return [job for job in jobs if job.part not in job.file.left]

    def _answer(self, jobs: Sequence[Job], search: Search) -> list[Answer]:
        run, target = self._run, self.languages[1]
        budget = Budget(search.budget, FileVerifier(search.checker, jobs)) if search.checker else None
        plan = run.checked_plan(run.inference_config(run.rounds, None), Sampling(seed=search.seed), budget, target)
        traces, answers = run.answer([file.prompts[part] for file, part in jobs], plan), []
        for trace, [assessment] in zip(traces, run.assess(traces), strict=True):
            code = readable(assessment.code, target)
            answers.append(
                Answer(
                    translation=code,
                    confidence=assessment.confidence,
                    doubtful_spans=moved_spans(assessment.doubtful_spans, assessment.code, code),
                    candidates=len(trace.candidates),
                    is_cut=trace.answer.output_cut,
                )
            )
        return answers

    def _answer_all(self, keys: Mapping[Job, str], search: Search) -> None:
        """Answer the jobs that are not in the cache. They may use their helpers, declarations and imports."""
        if new := {key: job for job, key in keys.items() if key not in search.cache}:
            names = {helper.name for file, part in new.values() for helper in file.helpers(part)}
            for work in {job.file.work for job in new.values()} if self.languages[1] == "python" else ():
                names.update(*(exported_names(text) for _, text in work.modules))
                for item in work.declarations:
                    names.update([item.name], dict(item.members))
            with names_defined(names):
                search.cache.update(zip(new, self._answer(list(new.values()), search), strict=True))
        for (file, part), key in keys.items():
            if search.cache[key].is_cut:
                file.left[part] = "its translation loops, or runs past the output limit"
            else:
                file.answers[part] = search.cache[key]

    def drafts(self, works: Sequence[FileWork], search: Search) -> list[Draft]:
        files = [FileAnswers(work, self._form) for work in works]
        if search.checker:
            search.checker.observe([file.work for file in files if not file.is_program])
        keys = {job: job.key for job in self._fitting([Job(file, part) for file in files for part in file.prompts])}

        def depth(job: Job) -> int:
            return job.file.depths[job.part] if search.checker else 0

        held, self._run.store = self._run.store, self._run.store or Store()
        try:
            for _, jobs in groupby(sorted(keys, key=depth), depth):
                self._answer_all({job: keys[job] for job in jobs}, search)
        finally:
            self._run.store = held
        return [file.draft(tuple(filter(None, (keys.get(Job(file, part)) for part in file.prompts)))) for file in files]
