"""Running translations on their sources' cases, and comparing results, changed arguments and printed output."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sagkit.execution.differential.behaviour import Behaviour, Case
from sagkit.execution.differential.calling import TRANSLATION, Called, Outcome, Signature, call_all
from sagkit.execution.differential.findings import NOTHING, Finding, agreeing, differing, unverified
from sagkit.execution.differential.pairing import Slot, counterpart, slots
from sagkit.execution.differential.units import Subject, as_file
from sagkit.execution.differential.values import Arguments, same_printed, same_value, shown
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.faults import SYNTAX, static_faults
from sagkit.languages.outline import Part, functions_of

LEAST_INPUTS = 8
_SINGLE_TOLERANCE = 1e-4
# A translation that overruns differs only if the source took under this share of its time.
_QUICK_SHARE = 1 / 200


class Claim(NamedTuple):
    """That `code` has a function with the `behaviour`. If it `is_only` one asked for, it may have any name."""

    behaviour: Behaviour
    code: str
    is_only: bool = True


class _Trial(NamedTuple):
    behaviour: Behaviour
    subject: Subject
    slots: Sequence[Slot]


def _changed(case: Case) -> list[int]:
    return [
        at
        for at, pair in enumerate(zip(case.arguments, case.outcome.after, strict=True))
        if not same_value(*pair, 1e-6)
    ]


def _call_text(behaviour: Behaviour, case: Case) -> str:
    return f"{behaviour.original.function.name}({', '.join(map(shown, case.arguments))})"


def _refuted(behaviour: Behaviour, reason: str) -> Finding:
    """For a translation that cannot be run at all."""
    case = behaviour.cases[0]
    return differing(reason, "compile_error", 1, _call_text(behaviour, case), shown(case.outcome.result), NOTHING)


def _has_overflowed(signature: Signature, expected: Any, got: Any) -> bool:
    """No sanitizer shows unsigned or narrowed arithmetic, or an integer that went through a double."""
    if not (signature.bounds and type(expected) is int and type(got) is int):
        return False
    is_wrapped = (got - expected) % 2**32 == 0 and not signature.bounds[0] <= got <= signature.bounds[1]
    return is_wrapped or (2**53 < abs(got) < 2**65 and math.isclose(got, expected, rel_tol=1e-14))


def _difference(trial: _Trial, case: Case, got: Outcome, tolerance: float) -> tuple[str, str, str] | None:
    """What differs, and how each side has it."""
    expected, names = case.outcome, trial.behaviour.original.names
    if got.error or got.overrun:
        return "the translation fails", shown(expected.result), got.error or "no end"
    is_void = all(one.outcome.result is None for one in trial.behaviour.cases)
    if not (is_void or same_value(expected.result, got.result, tolerance)):
        return "the results differ", shown(expected.result), shown(got.result)
    if not same_printed(expected.printed, got.printed):
        return "the printed output differs", repr(expected.printed), repr(got.printed)
    for slot, after in zip(trial.slots, got.after, strict=False):
        if not (slot.axis is not None or same_value(expected.after[slot.place], after, tolerance)):
            return f"{names[slot.place]} differs afterwards", shown(expected.after[slot.place]), shown(after)
    return None


def _finding(trial: _Trial, called: Called, tolerance: float) -> Finding:
    behaviour, results, differences = trial.behaviour, list[str](), []
    if called.obstacle:
        reason = f"the translation {called.obstacle}"
        return unverified(reason) if called.compiles else _refuted(behaviour, reason)
    if re.search(r"\bfloat\b", behaviour.original.code + trial.subject.code * (called.signature.kinds is not None)):
        tolerance = max(tolerance, _SINGLE_TOLERANCE)
    for case, (got, *_) in zip(behaviour.cases, called.outcomes, strict=False):
        expected = case.outcome
        if difference := _difference(trial, case, got, tolerance):
            is_slow = got.overrun and expected.seconds > _QUICK_SHARE * TRANSLATION.seconds
            if is_slow or _has_overflowed(behaviour.signature, expected.result, got.result):
                continue
            differences.append((len(results), case, got, difference))
        results.append(repr([expected.result, expected.printed, [expected.after[at] for at in _changed(case)]]))
    if not differences:
        return agreeing(results, LEAST_INPUTS)
    agreed, case, got, (reason, *sides) = differences[0]
    if got.on_loading:
        return _refuted(behaviour, f"the translation does not load: {got.error}")
    failure = "timeout" if got.overrun else "runtime_error" if got.error else "wrong_answer"
    finding = differing(reason, failure, len(results), _call_text(behaviour, case), *sides)
    return finding.model_copy(update={"agreed": agreed, "line": got.line})


def _listed_texts(behaviour: Behaviour) -> set[int]:
    """The places of arrays of characters that the source changes. Python is given these as lists."""
    kinds = behaviour.signature.kinds or ()
    return {at for case in behaviour.cases for at in _changed(case) if kinds and re.fullmatch(r"(\[\d*)+c", kinds[at])}


def _as_lists(value: Any) -> Any:
    return list(value) if isinstance(value, str) else list(map(_as_lists, value))


def _missing(code: str, language: str, function: Part) -> str:
    faults = [fault.message for fault in static_faults(code, language) if fault.kind == SYNTAX]
    return f"the translation does not compile: {faults[0]}" if faults else f"the translation has no {function.name}"


def _trial(claim: Claim, language: str) -> _Trial | Finding:
    behaviour, code = claim.behaviour, as_file(claim.code, language)
    if behaviour.obstacle:
        return unverified(behaviour.obstacle)
    original, first = behaviour.original, behaviour.cases[0].arguments
    if (other := counterpart(original.function, functions_of(code, language), is_only=claim.is_only)) is None:
        reason = _missing(code, language, original.function)
        return unverified(reason) if functions_of(code, language) else _refuted(behaviour, reason)
    taken = slots(original.names, [isinstance(value, list | str) for value in first], other)
    if taken is None and language != "python":
        return unverified("the translation takes other parameters")
    changed = {at for case in behaviour.cases for at in _changed(case)} - _listed_texts(behaviour)
    if language in ("python", "java") and any(not isinstance(first[at], list) for at in changed):
        return unverified("the source changes a number or a text by reference")
    taken = list(map(Slot, range(len(first)))) if taken is None else taken
    return _Trial(behaviour, Subject(code, other, len(taken)), taken)


def compare(toolchain: Toolchain, claims: Sequence[Claim]) -> list[Finding]:
    prepared = [_trial(claim, toolchain.language) for claim in claims]
    trials = [one for one in prepared if isinstance(one, _Trial)]

    def plan(number: int, signature: Signature) -> list[Arguments]:
        behaviour, _, taken = trials[number]
        listed = _listed_texts(behaviour)
        given = (
            [_as_lists(one) if at in listed else one for at, one in enumerate(case.arguments)]
            for case in behaviour.cases
        )
        return [[slot.of(row) for slot in taken] for row in given]

    called = iter(call_all(toolchain, [trial.subject for trial in trials], plan, TRANSLATION))
    tolerance = toolchain.settings.tolerance
    return [_finding(one, next(called), tolerance) if isinstance(one, _Trial) else one for one in prepared]
