"""Differential testing of a file's translated functions against their sources, for `translate --verify`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sagkit.execution.differential.calls.bare_methods import as_file
from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.originals import Original, with_declared_defaults
from sagkit.execution.differential.pairing import is_callable
from sagkit.execution.differential.tester import DifferentialTester, worse
from sagkit.execution.differential.translations import Comparand
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import Verdict, unverified
from sagkit.languages.outline import Part, functions_of
from sagkit.translation.loading import LoadError, load_errors
from sagkit.translation.source_file import FileWork

# A function with more is not tried outside its file, since each try compiles all its helpers again.
_MAX_HELPERS = 50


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


def _comparands(trial: Trial) -> dict[Part, Comparand]:
    """One for each function that was recorded. Those recorded in one text share their new names."""
    work, text, names = trial
    behaviours, renamed = {part: work.behaviours[part] for part in names if part in work.behaviours}, defaultdict(list)
    for part, behaviour in behaviours.items():
        if names[part] != part.full_name:
            renamed[behaviour.original.code].append((behaviour.original.function.span[0], names[part]))
    return {
        part: Comparand(behaviour, text, False, work.context, tuple(renamed[behaviour.original.code]))
        for part, behaviour in behaviours.items()
    }


class Checker:
    """Records what files' functions do, and gives their translations verdicts."""

    def __init__(self, source: str, target: str, settings: Execution, seed: int, guidance: Guidance) -> None:
        self.tester, self._guidance = DifferentialTester(source, target, settings, seed), guidance
        self.jobs = settings.jobs

    def load_errors(self, work: FileWork, text: str) -> list[LoadError]:
        return load_errors(self.tester.target, text, work.context, work.cycle)

    def _originals(
        self, work: FileWork, code: str, parts: Sequence[Part], location: Path | None
    ) -> dict[tuple[FileWork, Part], Original]:
        """The callable ones of `parts`, which are all the functions of `code`. It may need a class around them."""
        examples, preconditions, search_path = self._guidance
        code, context = as_file(code, work.source), Context(location, search_path)

        def declared(function: Part) -> Part:
            return with_declared_defaults(function, work.file.text) if work.source == "cpp" else function

        return {
            (work, part): Original(code, declared(function), (), context, examples, preconditions)
            for part, function in zip(parts, functions_of(code, work.source), strict=False)
            if part.parses and is_callable(part) and part.text.split() == function.text.split()
        }

    def observe(self, works: Sequence[FileWork]) -> None:
        """Run each source function in its file or, if that does not compile, with only the functions that it calls."""
        whole, alone = dict[tuple[FileWork, Part], Original](), dict[tuple[FileWork, Part], Original]()
        for work in works:
            file, header = work.file, work.file.header
            own = [part for part in work.functions if part.line >= file.first_line]
            whole |= self._originals(work, file.text.removeprefix(header.text if header else ""), own, file.location)
            whole |= self._originals(work, header.text, work.functions, header.location) if header else {}
        for (work, part), behaviour in zip(whole, self.tester.record(list(whole.values())), strict=True):
            work.behaviours[part] = behaviour
            if not behaviour.compiles and len(work.helpers[part]) <= _MAX_HELPERS:
                needed = sorted([part, *work.helpers[part]], key=lambda function: function.span)
                code = "\n".join(function.text for function in needed)
                originals = self._originals(work, code, needed, work.file.location)
                alone |= {key: original for key, original in originals.items() if key == (work, part)}
        for (work, part), behaviour in zip(alone, self.tester.record(list(alone.values())), strict=True):
            if behaviour.cases:
                work.behaviours[part] = behaviour

    def verdicts(self, trials: Sequence[Trial], *, is_final: bool) -> list[dict[Part, Verdict]]:
        """The verdict on each trial's functions. A final one is from held-out inputs, or a known counterexample."""
        by_trial = list(map(_comparands, trials))
        verdicts = self.tester.compare(chosen := [own for comparands in by_trial for own in comparands.values()])
        if is_final:
            fresh = self.tester.record([own.behaviour.original for own in chosen], held_out=True)
            again = [own._replace(behaviour=behaviour) for own, behaviour in zip(chosen, fresh, strict=True)]
            verdicts = list(map(worse, self.tester.compare(again), verdicts))
        found, uncalled = iter(verdicts), unverified("it cannot be called alone")
        return [
            {part: next(found) if part in comparands else uncalled for part in trial.names}
            for trial, comparands in zip(trials, by_trial, strict=True)
        ]
