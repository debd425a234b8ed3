"""The verdict on a translation: it is run on its source's cases, and then its own code is searched for more."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from sagkit.execution.differential.calls.probes import Branch
from sagkit.execution.differential.calls.protocol import Call, Outcome, Request
from sagkit.execution.differential.calls.python.conversion import MISSING_TYPE
from sagkit.execution.differential.calls.runner import Driver, Job, Runner, Target, Uncallable
from sagkit.execution.differential.calls.units import CallSettings
from sagkit.execution.differential.calls.values import folded, shown
from sagkit.execution.differential.differences import Comparator, Difference
from sagkit.execution.differential.inputs.search import Trial
from sagkit.execution.differential.originals import constants_in_reach
from sagkit.execution.differential.pairing import attribute_name, returns_value, unpaired
from sagkit.execution.differential.recording import MAX_STEPS, Behaviour, Case, own_branches, record_more
from sagkit.execution.differential.report import NOTHING, TOO_LITTLE
from sagkit.execution.differential.translations import BY_REFERENCE, Comparand, Pairing, changes_immutable, paired
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.verdicts import MAX_QUOTED_CHARACTERS, Coverage, Verdict, unverified
from sagkit.languages.faults import syntax_error
from sagkit.languages.outline import Part, callees, functions_of

_SETTINGS = CallSettings(seconds=1, max_overruns=3, is_source=False)
_MIN_INPUTS, _MIN_COVERAGE, _FIRST_ROUND, MAX_MISSED = 8, 0.8, 10, 5
# A translation does not end if it takes more than this many times its source's steps, and the spare ones.
_STEP_FACTOR, _SPARE_STEPS = 4, 100_000
_OLD_COMPILER = "Unexpected symbol"
_BRANCHING = re.compile(r"\b(if|for|foreach|while|case|catch)\b|\?")


def disagreement(failure: str, reason: str, compared: int, given: str, expected: str, got: str) -> Verdict:
    expected, got = expected[:MAX_QUOTED_CHARACTERS], got[:MAX_QUOTED_CHARACTERS]
    return Verdict(failure, reason, counterexample=given, expected=expected, got=got, compared=compared)


def agreement(results: Sequence[str], min_inputs: int) -> Verdict:
    """The verdict where no input told the two apart. It passes only if the source's `results` are many and varied."""
    if len(results) < min_inputs:
        return unverified(f"only {len(results)} input(s) could be compared", len(results))
    if len(set(results)) < 2:
        return unverified("every input gives one result", len(results))
    return Verdict("passed", compared=len(results))


def _call_text(behaviour: Behaviour, call: Call) -> str:
    """The calls in Python's syntax. An object is named only if it matters."""
    has_object = bool(call.receiver and (call.receiver.get("arguments", True) or call.earlier))
    owner = ("x." if call.earlier else f"{shown(call.receiver)}.") * has_object
    calls = [f"x = {shown(call.receiver)}"] * bool(has_object and call.earlier)
    for (number, given), same in groupby((*call.earlier, (0, call.arguments)), key=lambda own: (own[0], list(own[1]))):
        text, count = f"{owner}{behaviour.space.functions[number].name}({shown(given)[1:-1]})", len(list(same))
        calls += [text] * count if count < 4 else [f"[{text} for _ in range({count})]"]
    return "; ".join(calls)


def _not_run(behaviour: Behaviour, why: Uncallable) -> Verdict:
    reason, (call, outcome, *_) = f"the translation {why.reason}", behaviour.cases[0]
    if why.compiles:
        return unverified(reason)
    return disagreement("compile_error", reason, 1, _call_text(behaviour, call), shown(outcome.result), NOTHING)


def _coverage(function: Part, helpers: Sequence[Part], branches: Sequence[Branch], hits: set[int]) -> Coverage | None:
    """None if the function has branches and no probes."""
    if not own_branches(branches, [function.span]) and _BRANCHING.search(function.text):
        return None
    entered = (own for part in helpers if (own := own_branches(branches, [part.span])) & hits)
    counted = own_branches(branches, [function.span]).union(*entered)
    missed = sorted(branches[number] for number in counted - hits)
    named = tuple(f"line {branch.line}: {branch.text}" for branch in missed[:MAX_MISSED])
    return Coverage(len(counted) - len(missed), len(counted), named)


def _evidence(behaviour: Behaviour, same: Sequence[Case]) -> Verdict:
    """Whether the cases on which a translation is the `same` are many and varied enough for it to agree."""
    verdict, space = agreement([repr(case.effect) for case in same], _MIN_INPUTS), behaviour.space
    returned = {repr(case.effect) for case in same if not case.outcome.thrown}
    if verdict.passed and len(returned) == 1 and returns_value(behaviour.original.function, space.language):
        verdict = unverified("every input that does not throw gives one result. Give it an example", len(same))
    alone = {repr(case.call) for case in same if not case.call.earlier}
    has_state = len(space.functions) > 1 or len({repr(case.effect) for case in same}) > len(alone)
    were_all_tried = len(alone) >= space.size and behaviour.has_effect and not has_state
    return Verdict("passed", compared=len(same)) if were_all_tried else verdict


def _if_covered(verdict: Verdict, side: str, coverage: Coverage | None) -> Verdict:
    if coverage is None:
        return unverified(f"the {side}'s branches could not be traced", verdict.compared)
    is_enough = coverage.reached >= _MIN_COVERAGE * coverage.branches
    return verdict if is_enough else unverified(f"{TOO_LITTLE} of the {side}", verdict.compared)


def best_possible(behaviour: Behaviour, language: str) -> Verdict:
    """The verdict on a translation into `language` that does the same on every recorded case."""
    if behaviour.skip_reason:
        return unverified(behaviour.skip_reason)
    if changes_immutable(behaviour) and language == "python":
        return unverified(f"a translation {BY_REFERENCE}")
    if not (verdict := _evidence(behaviour, behaviour.cases)).passed:
        return verdict
    hits = {hit for case in behaviour.cases for hit in case.outcome.hits}
    return _if_covered(verdict, "source", _coverage(behaviour.original.function, (), behaviour.branches, hits))


@dataclass
class _Examination:
    """The evidence on one translation, as it is gathered."""

    behaviour: Behaviour
    pairing: Pairing
    languages: tuple[str, str]
    tolerance: float
    compared: list[tuple[Case, Outcome, Difference | None]] = field(default_factory=list)
    pending: list[Trial] = field(default_factory=list)  # The search's finds, which the source has yet to run.
    branches: Sequence[Branch] = ()
    lacks_type: bool = False
    lacks_example: bool = False

    def __post_init__(self) -> None:
        codes = self.behaviour.original.code, self.pairing.own.callee.code
        sides = zip(
            (self.behaviour.original.function, self.pairing.own.callee.function), codes, self.languages, strict=True
        )
        typed = (
            part.text
            for function, code, language in sides
            for part in (function, *callees(function, functions_of(code, language)))
            if language != "python"
        )
        self._compare = Comparator(self.behaviour, self.pairing.own.slots, "\n".join(typed), self.tolerance)

    def add(self, case: Case, got: Outcome) -> None:
        if MISSING_TYPE in got.error + got.thrown:
            self.lacks_type = True
        elif self._compare.is_fair(case, got):
            self.compared.append((case, got, self._compare(case, got)))

    @property
    def differs(self) -> bool:
        """Whether it differs on an ordinary input."""
        return any(difference and not difference.edge for *_, difference in self.compared)

    def _run(self, calls: Sequence[tuple[Call, int]]) -> Driver[list[Outcome | None]]:
        """Each call comes with the steps that its source took."""
        adapted = [(self.pairing.call(call), _STEP_FACTOR * steps + _SPARE_STEPS) for call, steps in calls]
        outcomes = iter((yield [Request(call, max_steps) for call, max_steps in adapted if call]))
        return [call and next(outcomes) for call, _ in adapted]

    def _ask(self, calls: Sequence[Call]) -> Driver[list[Trial]]:
        outcomes = yield from self._run([(call, MAX_STEPS) for call in calls])
        return [(call, outcome) for call, outcome in zip(calls, outcomes, strict=True) if outcome]

    def drive(self, target: Target) -> Driver[None]:
        self.branches, cases, space = target.branches, self.behaviour.cases, self.behaviour.space
        for some in (cases[:_FIRST_ROUND], cases[_FIRST_ROUND:]):
            outcomes = yield from self._run([(case.call, case.outcome.steps) for case in some])
            for case, got in zip(some, outcomes, strict=True):
                if got:
                    self.add(case, got)
                self.lacks_example |= case.is_example and not got
            if self.differs:
                return
        code, function = self.pairing.own.callee[:2]
        constants = constants_in_reach(function, code, self.languages[1])
        search = space._replace(constants=space.constants.joined(constants)).search(space.rng("translation"))
        for case, got, _ in self.compared:
            search.note(case.call, got)
        # A clamp or a replacement has no branch, so every input with a constant that the source lacks is compared.
        if aimed := search.at_constants(constants.without(space.constants)._replace(has_null=False)):
            self.pending = yield from self._ask(aimed)
            for trial in self.pending:
                search.note(*trial)
        self.pending += yield from search.explore(self._ask, own_branches(self.branches, [function.span]))

    def _coverages(self) -> tuple[Coverage | None, Coverage | None, bool]:
        """Each side's, and whether the translation is one function for several overloads.

        A helper that was entered counts with its caller, unless both sides have it and it so gets its own verdict.
        """
        source, other = self.behaviour.original, self.pairing.own.callee
        ours, theirs = functions_of(source.code, self.languages[0]), functions_of(other.code, self.languages[1])

        def helpers(function: Part, own: Sequence[Part], others: Sequence[Part]) -> list[Part]:
            accessors = set(map(attribute_name, others))  # A property is the others' getter or setter.
            return [part for part in unpaired(callees(function, own), others) if folded(part.name) not in accessors]

        source_hits = {hit for case, _, _ in self.compared for hit in case.outcome.hits}
        hits = {hit for _, got, _ in self.compared for hit in got.hits}
        namesakes = (
            sum(part.full_name == side.function.full_name for part in parts)
            for side, parts in ((source, ours), (other, theirs))
        )
        return (
            _coverage(source.function, helpers(source.function, ours, theirs), self.behaviour.branches, source_hits),
            _coverage(other.function, helpers(other.function, theirs, ours), self.branches, hits),
            next(namesakes) > next(namesakes),
        )

    def _agreement(self) -> Verdict:
        """The verdict that the inputs with no difference would give."""
        same = [case for case, _, difference in self.compared if not difference]
        verdict = _evidence(self.behaviour, same)
        ours, theirs, is_merged = self._coverages()
        for side, coverage in (("translation", theirs), ("source", ours))[is_merged:] if verdict.passed else ():
            verdict = _if_covered(verdict, side, coverage)
        return replace(verdict, source_coverage=ours, translation_coverage=theirs)

    def verdict(self) -> Verdict:
        found = [
            (bool(difference.edge), at, difference) for at, (*_, difference) in enumerate(self.compared) if difference
        ]
        if self.lacks_type and not self.compared:
            return unverified(
                "the translation lacks a class or an enum that the inputs need, or builds it in another way"
            )
        if not found and self.lacks_example:
            return unverified("the translation's types cannot hold one of the examples", len(self.compared))
        if not found:
            return self._agreement()
        is_edge, at, (reason, expected, got_text, edge) = min(found)
        case, got, _ = self.compared[at]
        if got.on_loading:
            return _not_run(self.behaviour, Uncallable(f"does not load: {got.error}", compiles=False))
        failure = "timeout" if got.overrun else "runtime_error" if got.error or got.thrown else "wrong_answer"
        ours, theirs = self.behaviour.original.function, self.pairing.own.callee.function
        if theirs.text and unpaired([ours], [theirs]):
            reason += f" (with {theirs.name} taken for {ours.name})"
        verdict = disagreement(
            failure, reason, len(self.compared), _call_text(self.behaviour, case.call), expected, got_text
        )
        verdict = replace(verdict, at_test=at + 1, at_line=got.line)
        # To say that only edge cases differ, the other inputs must be enough to agree on.
        if is_edge and (rest := self._agreement()).passed:
            verdict = replace(verdict, source_coverage=rest.source_coverage, detail=f"{reason} on {edge}")
            return replace(verdict, translation_coverage=rest.translation_coverage, at_edges=True)
        return verdict


def compare(sources: Runner, target: Toolchain, comparands: Sequence[Comparand]) -> list[Verdict]:
    """The verdict on each translation. `sources` runs the inputs that only a translation's code suggests."""
    verdicts, examinations = dict[int, Verdict](), dict[int, _Examination]()
    languages = sources.toolchain.language, target.language
    for number, comparand in enumerate(comparands):
        if (behaviour := comparand.behaviour).skip_reason:
            verdicts[number] = unverified(behaviour.skip_reason)
        elif isinstance(pairing := paired(comparand, target.language), Uncallable):
            verdicts[number] = _not_run(behaviour, pairing)
        else:
            examinations[number] = _Examination(behaviour, pairing, languages, target.settings.tolerance)
    jobs = [Job([own.callee for own in each.pairing.functions.values()], each.drive) for each in examinations.values()]
    with Runner(target, _SETTINGS) as runner:
        for number, failure in zip(examinations, runner.run(jobs), strict=True):
            if failure:
                # Mono's compiler does not know the syntax of C# 8, which is no fault of the translation.
                is_newer = _OLD_COMPILER in failure.reason and not syntax_error(
                    comparands[number].code, target.language
                )
                failure = failure._replace(compiles=True) if is_newer else failure
                verdicts[number] = _not_run(examinations[number].behaviour, failure)
    searched = [each for each in examinations.values() if each.pending]
    wanted = [(each.behaviour, [call for call, _ in each.pending]) for each in searched]
    for each, cases in zip(searched, record_more(sources, wanted), strict=True):
        outcomes = {repr(call): got for call, got in each.pending}
        for case in cases:
            each.add(case, outcomes[repr(case.call)])
    return [verdicts.get(number) or examinations[number].verdict() for number in range(len(comparands))]
