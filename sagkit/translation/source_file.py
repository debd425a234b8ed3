"""The state of one source file as it is translated: its functions, their translations and their verdicts."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from sagkit.execution.differential.pairing import counterpart
from sagkit.execution.differential.recording import Behaviour
from sagkit.execution.differential.report import ReportedVerdict
from sagkit.execution.verdicts import Verdict
from sagkit.languages.faults import syntax_error
from sagkit.languages.form import SourceForm
from sagkit.languages.outline import COMMENT, FUNCTION, UNPARSED, Part, callees, functions_of, outline, walk
from sagkit.translation.assembly import MARK, Filling, assembled, commented, reason_left
from sagkit.translation.discovery import SourceFile
from sagkit.translation.results import Answer, Status, TranslatedFile, TranslatedFunction, Untranslated

_STATUSES: Mapping[str, Status] = {"agrees": "verified", "differs": "differs", "unverified": "unverified"}


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


class FileWork:
    """`prompts` has each function to translate, laid out as in training. `left` says why any other is skipped."""

    def __init__(self, file: SourceFile, form: SourceForm, source: str, target: str) -> None:
        self.file, self.source, self.target, self.is_whole = file, source, target, form.whole_files
        self.parts = outline(file.text, source)
        if self.is_whole and self.parts and self.parts[0].kind != UNPARSED:
            self.parts = [Part(FUNCTION, file.text.strip("\n"), 1, file.path)]
        functions = [part for part in walk(self.parts) if part.kind == FUNCTION]
        self.left = {part: "it does not parse" for part in functions if not part.parses}
        self.prompts = {part: form.applied(part.text, source) for part in functions if part.parses}
        self.answers: dict[Part, Answer] = {}
        self.behaviours: dict[Part, Behaviour] = {}
        self.verdicts: dict[Part, Verdict] = {}

    def leave(self, part: Part, reason: str) -> None:
        self.left[part] = reason
        del self.prompts[part]

    @cached_property
    def helpers(self) -> dict[Part, list[Part]]:
        functions = list(self.prompts)
        return {part: callees(part, functions) for part in functions}

    def fault(self, code: str) -> str:
        """Why a translation cannot be put in a file, if it cannot."""
        if error := syntax_error(code, self.target):
            return error
        has_function = self.is_whole or any(functions_of(text, self.target) for text in (code, f"class A {{{code}}}"))
        return "" if has_function and code.strip() else "it is not a function"

    def runnable(self, parts: list[Part], replaced: Mapping[Part, str]) -> str:
        """The translations of `parts` that compile, and any that are `replaced`, laid out as in the file."""
        compiling = {part: self.answers[part] for part in parts if part in self.answers and self.answers[part].compiles}
        codes = {part: answer.translation for part, answer in compiling.items() if not self.fault(answer.translation)}
        fillings = {part: Filling("", code) for part, code in {**codes, **replaced}.items()}
        return assembled(self.parts, fillings, self.target, is_bare=True)

    def _function(self, part: Part, answer: Answer, is_shadowed: bool) -> TranslatedFunction:
        finding = ReportedVerdict.of(self.verdicts[part]) if part in self.verdicts else None
        fault = self.fault(answer.translation)
        status, reason = (_STATUSES[finding.verdict], finding.words) if finding else ("unverified", "it was not run")
        if fault or (finding and finding.failure == "compile_error"):
            status, reason = "does not compile", fault or reason.removeprefix("the translation does not compile: ")
        elif is_shadowed and status != "verified":
            reason += "; another function has its name, and Python keeps only the last"
        fields = answer.model_dump(exclude={"is_cut", "compiles"})
        name = part.full_name
        return TranslatedFunction(
            name=name, line=part.line, status=status, reason=reason, source=part.text, finding=finding, **fields
        )

    def _python_name(self, part: Part) -> str:
        other = self.target == "python" and counterpart(part, functions_of(self.answers[part].translation, "python"))
        is_method = re.search(r"\(\s*self\b", self.answers[part].translation)
        return part.full_name if is_method else other.name if other else f"{part.full_name} {part.line}"

    def finished(self) -> tuple[TranslatedFile, str]:
        """The file's record and its translated text."""
        names = {part: self._python_name(part) for part in self.prompts}
        taken = Counter(names.values())
        done = {part: self._function(part, self.answers[part], taken[names[part]] > 1) for part in self.prompts}
        fillings = {part: Filling(f"not translated: {reason}", part.text, False) for part, reason in self.left.items()}
        for part, function in done.items():
            # A Python file is lost whole to one function that does not load.
            breaks_file = self.target == "python" and function.status == "does not compile"
            note = f"{function.status}, confidence {function.confidence:.0%}: {function.reason}"
            fillings[part] = Filling(note, function.translation, not (breaks_file or self.fault(function.translation)))
        left = [
            Untranslated(
                line=part.line,
                reason=self.left.get(part) or reason_left(part),
                text=part.text,
                is_code=part.kind in (FUNCTION, UNPARSED),
            )
            for part in walk(self.parts)
            if part not in done and part.kind != COMMENT
        ]
        text = assembled(self.parts, fillings, self.target)
        if self.is_whole and done:
            [(note, code, _)] = fillings.values()
            text = f"{commented(f'{MARK} {note}', self.target)}\n{code}\n"
        record = TranslatedFile(
            path=self.file.path, output=self.file.output, functions=list(done.values()), untranslated=left
        )
        return record, text
