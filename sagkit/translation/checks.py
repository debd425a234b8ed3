"""Differential testing of a file's translated functions against their sources, for `translate --verify`."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sagkit.execution.differential.batch_sources import as_file
from sagkit.execution.differential.context import Context
from sagkit.execution.differential.originals import Original
from sagkit.execution.differential.pairing import is_callable
from sagkit.execution.differential.tester import DifferentialTester
from sagkit.execution.differential.translations import Comparand
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import UNVERIFIED, Verdict, unverified
from sagkit.languages.outline import Part, functions_of
from sagkit.translation.dependencies import INCLUDE, local_headers
from sagkit.translation.loading import LoadError, load_errors
from sagkit.translation.source_file import FileWork


class Guidance(NamedTuple):
    """What the user has said of the sources' inputs, and where what they need is found."""

    examples: tuple[str, ...] = ()
    preconditions: tuple[str, ...] = ()
    search_path: tuple[Path, ...] = ()


class Trial(NamedTuple):
    """A translation `text` of a file. `names` has the full name by which to call each function that is to be run."""

    work: FileWork
    text: str
    names: Mapping[Part, str]


def _with_headers(text: str, headers: dict[Path, str]) -> str:
    """Inline a C++ file's local headers, each once."""

    def header(match: re.Match[str]) -> str:
        path = next((path for path in headers if path.name == Path(match[2]).name), None)
        return _with_headers(headers.pop(path), headers) if path else "" if match[1] == '"' else match[0]

    return INCLUDE.sub(header, text)


def _worse(held_out: Verdict, choosing: Verdict) -> Verdict:
    """The held-out verdict, unless the other inputs show a difference that it does not."""

    def gravity(verdict: Verdict) -> int:
        return 0 if verdict.passed or verdict.verdict == UNVERIFIED else 1 if verdict.at_edges else 2

    return max(held_out, choosing, key=gravity)


class Checker:
    """Records what files' functions do, and gives their translations verdicts."""

    def __init__(self, source: str, target: str, settings: Execution, seed: int, guidance: Guidance) -> None:
        self.tester, self._guidance = DifferentialTester(source, target, settings, seed), guidance
        self._toolchain, self.jobs = Toolchain(target, settings), settings.jobs

    def load_errors(self, work: FileWork, text: str) -> list[LoadError]:
        return load_errors(self._toolchain, text, work.context)

    def _originals(self, work: FileWork, code: str, parts: Sequence[Part]) -> dict[tuple[FileWork, Part], Original]:
        """Find the file's functions `parts` in `code`, which may have gained or lost a class around them."""
        examples, preconditions, _ = self._guidance
        code, context, found = (
            as_file(code, work.source),
            Context(),
            dict[object, Part](),
        )
        for function in functions_of(code, work.source):
            words = tuple(function.text.split())
            found[words], found[function.scopes, *words] = function, function
        keys = {part: ((part.scopes, *part.text.split()), tuple(part.text.split())) for part in parts}
        return {
            (work, part): Original(code, found.get(scoped) or found[bare], (), context, examples, preconditions)
            for part, (scoped, bare) in keys.items()
            if bare in found
        }

    def observe(self, works: Sequence[FileWork]) -> None:
        """Run each source function in its file or, if that does not compile, with only the functions that it calls."""
        whole, alone = dict[tuple[FileWork, Part], Original](), dict[tuple[FileWork, Part], Original]()
        for work in works:
            headers = local_headers(work.file, self._guidance.search_path) if work.source == "cpp" else {}
            functions = [part for part in work.functions if part.parses and is_callable(part)]
            whole |= self._originals(work, _with_headers(work.file.text, headers), functions)
        for (work, part), behaviour in zip(whole, self.tester.record(list(whole.values())), strict=True):
            work.behaviours[part] = behaviour
            if not behaviour.compiles:
                needed = sorted([part, *work.helpers[part]], key=lambda function: function.span)
                alone |= self._originals(work, "\n".join(function.text for function in needed), [part])
        for (work, part), behaviour in zip(alone, self.tester.record(list(alone.values())), strict=True):
            if behaviour.cases:
                work.behaviours[part] = behaviour

    def verdicts(self, trials: Sequence[Trial], *, is_final: bool) -> list[dict[Part, Verdict]]:
        """The verdict on each trial's functions. A final one is from held-out inputs, or a known counterexample."""
        comparands = {}
        for number, (work, text, names) in enumerate(trials):
            runnable, renamed = (
                {part: work.behaviours[part] for part in names if part in work.behaviours},
                defaultdict(list),
            )
            for part, behaviour in runnable.items():
                if names[part] != part.full_name:
                    renamed[behaviour.original.code].append((behaviour.original.function.span[0], names[part]))
            shared = {code: tuple(pairs) for code, pairs in renamed.items()}
            for part, behaviour in runnable.items():
                own = shared.get(behaviour.original.code, ())
                comparands[number, part] = Comparand(behaviour, text, False, work.context, own)
        verdicts = self.tester.compare(chosen := list(comparands.values()))
        if is_final:
            fresh = self.tester.record([comparand.behaviour.original for comparand in chosen], held_out=True)
            again = [
                comparand._replace(behaviour=behaviour) for comparand, behaviour in zip(chosen, fresh, strict=True)
            ]
            verdicts = list(map(_worse, self.tester.compare(again), verdicts))
        found, other = dict(zip(comparands, verdicts, strict=True)), unverified("it cannot be called alone")
        return [{part: found.get((number, part), other) for part in trial.names} for number, trial in enumerate(trials)]
