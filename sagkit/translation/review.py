"""Making a draft into a file that loads, and giving each part of the source its status in that very file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import cpu_count
from typing import NamedTuple

from sagkit.execution.differential.calls.bare_methods import as_file
from sagkit.execution.differential.report import ReportedVerdict
from sagkit.execution.verdicts import Verdict
from sagkit.languages.outline import FUNCTION, UNPARSED, Part, functions_of
from sagkit.translation.checks import Checker, Trial
from sagkit.translation.commenting import as_read
from sagkit.translation.imports import undefined_names, with_imports
from sagkit.translation.loading import Removed, loadable, syntax_errors
from sagkit.translation.matching import folded, function_keys, is_idle_constructor, lacking, located, made_constructors
from sagkit.translation.overloads import separated
from sagkit.translation.results import Answer, Status, TranslatedFile, TranslatedFunction, Untranslated
from sagkit.translation.source_file import Draft, FileWork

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
                line=1, reason=f"this part of the translation does not load: {error}", text=text, is_code=False
            )
            for text, error in self.removed
        ]
        functions = list(self.functions.values())
        return TranslatedFile(path=work.file.path, output=work.file.output, functions=functions, untranslated=left)


class _Module:
    """A draft with its overloads separated, its imports added, and whatever breaks it commented out."""

    def __init__(self, work: FileWork, draft: Draft, checker: Checker | None) -> None:
        self.work, self.draft, self._names, self._renamed = work, draft, dict(draft.names), set[Part]()
        self._wanted = [part for part in work.functions if part not in draft.left and part not in draft.faults]
        if draft.is_program:
            self.text, self._removed, self._wanted = as_read(draft.text, work.target), list[Removed](), []
        else:
            self.text, self._removed = loadable(draft.text, work.target, partial(syntax_errors, language=work.target))
        self._called = {part: other.full_name for part, other in self._located().items()}
        if work.target == "python":
            text, names, self._renamed = separated(self.text, self._located())
            self.text, self._names = as_read(with_imports(text, work.modules), "python"), self._names | names
        if checker and not draft.is_program:
            self.text, removed = loadable(self.text, work.target, partial(checker.load_errors, work))
            self._removed += removed
        self._found = self._located()
        self._undefined = set[str]()
        if work.target == "python":
            self._found = made_constructors(self._wanted, self.text) | self._found
            self._undefined = set(undefined_names(self.text))

    def _located(self) -> dict[Part, Part]:
        return located(self._wanted, functions_of(self.text, self.work.target), self._names, self.work.target)

    @property
    def trial(self) -> Trial:
        """An overload is called by the name that it shares, if that reaches it."""
        names = {
            part: other.full_name if part in self._renamed else self._called.get(part, other.full_name)
            for part, other in self._found.items()
        }
        return Trial(self.work, self.text, names)

    def _culprits(self) -> dict[Part, Removed]:
        """The piece that was commented out, for each function that went with one."""
        target, by_name = self.work.target, dict[str, Removed]()
        for piece in self._removed:
            names = re.findall(r"\bdef\s+(\w+)", piece.text) or re.findall(r"(\w+)\s*\([^;{}]*\)[\w\s,]*\{", piece.text)
            names += [part.name for part in functions_of(as_file(piece.text, target), target)]
            by_name |= dict.fromkeys(map(folded, names), piece)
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
    """Review each file's draft. With a `checker` it is run, on held-out inputs too if the review `is_final`."""
    with ThreadPoolExecutor((checker.jobs or cpu_count()) if checker else 1) as pool:
        modules = list(pool.map(lambda pair: _Module(pair[0], pair[1], checker), drafts))
    verdicts = checker.verdicts([module.trial for module in modules], is_final=is_final) if checker else None
    return [module.review(verdicts[number] if verdicts else {}) for number, module in enumerate(modules)]
