"""Making a draft into a file that loads, and giving each part of the source its status in that very file."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import compress
from pathlib import PurePosixPath
from typing import NamedTuple

from sagkit.core.cores import core_count
from sagkit.execution.differential.calls.bare_methods import as_file
from sagkit.execution.differential.calls.values import folded
from sagkit.execution.differential.report import ReportedVerdict
from sagkit.execution.verdicts import Verdict
from sagkit.languages.imports import undefined_names
from sagkit.languages.outline import FUNCTION, UNPARSED, Part, functions_of
from sagkit.translation.checks import Checker, Trial
from sagkit.translation.commenting import as_read
from sagkit.translation.imports import with_imports
from sagkit.translation.linking import cycle_errors, import_errors, with_cycles_deferred, with_module_names
from sagkit.translation.loading import LoadError, Removed, loadable, syntax_errors
from sagkit.translation.matching import function_keys, implied, is_idle_constructor, is_stand_in, lacking, located
from sagkit.translation.overloads import separated
from sagkit.translation.results import Answer, Status, TranslatedFile, TranslatedFunction, Untranslated
from sagkit.translation.source_file import Draft, FileWork
from sagkit.translation.values import changed_values

_STATUSES: Mapping[str, Status] = {"agrees": "verified", "differs": "differs", "unverified": "unverified"}


class Review(NamedTuple):
    """The `text` to write, and what became of the source's parts. `removed` has what is no function's translation."""

    text: str
    functions: dict[Part, TranslatedFunction]
    lacking: list[tuple[Part, Untranslated]]
    removed: list[Removed]

    def record(self, work: FileWork) -> TranslatedFile:
        left = sorted((entry for _, entry in self.lacking), key=lambda entry: entry.line)
        left += [
            Untranslated(
                line=work.file.first_line,
                reason=f"this part of the translation does not load: {error}",
                text=text,
                is_code=False,
            )
            for text, error in self.removed
        ]
        functions = list(self.functions.values())
        return TranslatedFile(path=work.file.path, output=work.file.output, functions=functions, untranslated=left)


class _Module:
    """A draft with its overloads separated, its imports added, and whatever breaks it commented out."""

    def __init__(self, work: FileWork, draft: Draft) -> None:
        self.work, self.draft, self._names, self._renamed = work, draft, dict(draft.names), set[Part]()
        self._wanted = [part for part in work.functions if part not in draft.left and part not in draft.faults]
        self._wanted *= not draft.is_program
        self.text, self._removed = as_read(draft.text, work.target), list[Removed]()
        self._remove(partial(syntax_errors, language=work.target))
        if work.target == "python":
            text, names, self._renamed = separated(self.text, self._located())
            self.text, self._names = with_module_names(text, work), self._names | names
            self._remove(lambda text: syntax_errors(text, "python") or import_errors(text, work))
            self.text = as_read(with_cycles_deferred(with_imports(self.text, work.modules), work), "python")
        elif work.target == "java":  # Only the class that is named like the file may be public.
            stem = re.escape(PurePosixPath(work.file.output).stem)
            self.text = re.sub(rf"(?m)^public (?=(?:\w+ )*(?:class|interface|enum|record) (?!{stem}\b))", "", self.text)

    def _remove(self, errors_of: Callable[[str], list[LoadError]]) -> bool:
        """Comment out what the errors point at. False if there were none."""
        if self.draft.is_program:
            return False
        self.text, removed = loadable(self.text, self.work.target, errors_of)
        self._removed += removed
        return bool(removed)

    def load(self, checker: Checker | None) -> bool:
        """Comment out what keeps it from loading among the other files. False if nothing did."""

        def errors_of(text: str) -> list[LoadError]:
            errors = cycle_errors(text, self.work) if self.work.target == "python" else []
            return errors or (checker.load_errors(self.work, text) if checker else [])

        return self._remove(errors_of)

    def _located(self) -> dict[Part, Part]:
        return located(self._wanted, functions_of(self.text, self.work.target), self._names, self.work.target)

    @cached_property
    def _found(self) -> dict[Part, Part]:
        found = self._located()
        others = [part for part in self._wanted if part not in found and self.work.target == "python"]
        return found | (implied(others, self.text) if others else {})

    @cached_property
    def _undefined(self) -> set[str]:
        return set(undefined_names(self.text) if self.work.target == "python" else ())

    @property
    def trial(self) -> Trial:
        names = {part: other.full_name for part, other in self._found.items() if not is_stand_in(part, other)}
        return Trial(self.work, self.text, names)

    def _culprits(self) -> dict[Part, Removed]:
        """The piece that was commented out, for each function that went with one."""
        target, by_name = self.work.target, dict[str, Removed]()
        for piece in self._removed:
            names = re.findall(r"\bdef\s+(\w+)", piece.text) or re.findall(r"(\w+)\s*\([^;{}]*\)[\w\s,]*\{", piece.text)
            names += [part.name for part in functions_of(as_file(piece.text, target), target)]
            by_name |= dict.fromkeys([*names, *map(folded, names)], piece)
        lost = (part for part in self._wanted if part not in self._found)
        keys = {part: [folded(self._names.get(part, part.name)), *function_keys(part)] for part in lost}
        return {part: by_name[key] for part, own in keys.items() for key in reversed(own) if key in by_name}

    def _function(self, part: Part, code: str, fault: str, verdict: Verdict | None) -> TranslatedFunction:
        finding = ReportedVerdict.of(verdict) if verdict else None
        unrun = "a whole program has no inputs to run on" if self.draft.is_program else "it was not run"
        status, reason = (_STATUSES[finding.verdict], finding.words) if finding else ("unverified", unrun)
        if self._undefined and not fault and status != "differs":
            fault = next((f"undefined name {name!r}" for name in undefined_names(code) if name in self._undefined), "")
        if fault or (finding and finding.failure == "compile_error"):
            status, reason = "does not compile", fault or reason.removeprefix("the translation does not compile: ")
        if part in self._found and is_stand_in(part, self._found[part]):
            reason += f"; {self._found[part].name} stands for it"
        if part in self._renamed:
            reason += f"; it is named {self._names[part]}"
        plain = Answer(
            translation=code, confidence=None, doubtful_spans=[], candidates=self.draft.candidates.get(part, 1)
        )
        answer = self.draft.answers.get(part, plain)
        return TranslatedFunction(
            name=part.full_name,
            line=part.line,
            status=status,
            reason=reason,
            confidence=answer.confidence and answer.confidence * (status != "differs"),
            source=part.text,
            translation=answer.translation,
            doubtful_spans=answer.doubtful_spans,
            candidates=answer.candidates,
            finding=finding,
        )

    def _lacking(self, done: Mapping[Part, TranslatedFunction]) -> Iterator[tuple[Part, str]]:
        work, left = self.work, self.draft.left
        yield from left.items()
        if self.draft.is_program:
            return
        for part in (*work.functions, *(part for part in work.parts if part.kind == UNPARSED)):
            if part not in done and part not in left and not is_idle_constructor(part):
                unparsed = "it does not parse, so its translation could not be checked"
                yield part, f"the translation has no {part.full_name}" if part.kind == FUNCTION else unparsed
        for declaration in lacking(work, self.text, functions_of(self.text, work.target)):
            if declaration.part not in left:
                name = declaration.name or "with no name"
                yield declaration.part, f"the translation lacks the {declaration.kind} {name}"
        for declaration, change in changed_values(work, self.text):
            yield declaration.part, f"the translation changes a value: {change}"

    def review(self, verdicts: Mapping[Part, Verdict]) -> Review:
        draft, culprits, done = self.draft, self._culprits(), {}
        for part in draft.answers if draft.is_program else self.work.functions:
            if part in self._found:
                done[part] = self._function(part, self._found[part].text, "", verdicts.get(part))
            elif part in culprits:
                done[part] = self._function(part, *culprits[part], None)
            elif part in draft.faults or draft.is_program:
                done[part] = self._function(part, "", draft.faults.get(part, ""), None)
        left = [
            (part, Untranslated(line=part.line, reason=why, text=part.text, is_code=part.kind in (FUNCTION, UNPARSED)))
            for part, why in self._lacking(done)
        ]
        blamed = set(culprits.values())
        return Review(self.text, done, left, [piece for piece in self._removed if piece not in blamed])


def reviewed(drafts: Sequence[tuple[FileWork, Draft]], checker: Checker | None, *, is_final: bool) -> list[Review]:
    """Review each file's draft. With a `checker` it is run, on held-out inputs too if the review `is_final`.

    A final review records the files' texts, so that those that need each other are judged as they will be written.
    """

    def record(modules: Sequence[_Module]) -> None:
        for module in modules if is_final else ():
            module.work.texts[module.work.file.output] = module.text

    record([_Module(work, draft) for work, draft in drafts if work.cycle and is_final])
    record(pending := (modules := [_Module(work, draft) for work, draft in drafts]))
    with ThreadPoolExecutor((checker.jobs or core_count()) if checker else 1) as pool:
        while pending:
            changed = list(compress(pending, list(pool.map(lambda module: module.load(checker), pending))))
            record(changed)
            paths = {module.work.file.output for module in changed if is_final}
            pending = [module for module in modules if module.work.cycle & paths]
    verdicts = checker.verdicts([module.trial for module in modules], is_final=is_final) if checker else None
    return [module.review(verdicts[number] if verdicts else {}) for number, module in enumerate(modules)]
