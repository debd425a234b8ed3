"""Running translations on their sources' recorded cases, and comparing results, arguments and printed output."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sagkit.execution.differential.batch_sources import Callee, as_file
from sagkit.execution.differential.calling import CallResults, CallSettings, Outcome, Signature, call_all
from sagkit.execution.differential.context import Context
from sagkit.execution.differential.pairing import Slot, counterpart, slots
from sagkit.execution.differential.recording import Behaviour, Case
from sagkit.execution.differential.report import NOTHING
from sagkit.execution.differential.values import Arguments, same_printed, same_value, shown
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.verdicts import MAX_QUOTED_CHARACTERS, Verdict, unverified
from sagkit.languages.faults import syntax_error
from sagkit.languages.outline import functions_of

_SETTINGS = CallSettings(runs=1, seconds=1.0, max_overruns=1, is_source=False)
_MIN_INPUTS, _FLOAT32_TOLERANCE = 8, 1e-4
# A translation that times out differs only if the source took less than this.
_QUICK_SECONDS = 0.005


class Comparand(NamedTuple):
    """Translated `code` that should have a function with the `behaviour`. With `any_name`, it may be renamed."""

    behaviour: Behaviour
    code: str
    any_name: bool = True
    context: Context = Context()
    renamed: tuple[tuple[int, str], ...] = ()  # For a renamed overload, its source's `span[0]` and its new full name.


class _Trial(NamedTuple):
    behaviour: Behaviour
    callee: Callee
    slots: Sequence[Slot]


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


def _call_text(behaviour: Behaviour, case: Case) -> str:
    return f"{behaviour.original.function.name}({', '.join(map(shown, case.arguments))})"


def _compile_error(behaviour: Behaviour, reason: str) -> Verdict:
    case = behaviour.cases[0]
    return disagreement("compile_error", reason, 1, _call_text(behaviour, case), shown(case.outcome.result), NOTHING)


def _has_overflowed(signature: Signature, expected: object, got: object) -> bool:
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
    is_void = all(other.outcome.result is None for other in trial.behaviour.cases)
    if not (is_void or same_value(expected.result, got.result, tolerance)):
        return "the results differ", shown(expected.result), shown(got.result)
    if not same_printed(expected.printed, got.printed):
        return "the printed output differs", repr(expected.printed), repr(got.printed)
    for slot, after in zip(trial.slots, got.after, strict=False):
        if not (slot.axis is not None or same_value(expected.after[slot.position], after, tolerance)):
            return f"{names[slot.position]} differs afterwards", shown(expected.after[slot.position]), shown(after)
    return None


def _verdict(trial: _Trial, called: CallResults, tolerance: float) -> Verdict:
    behaviour, results, differences = trial.behaviour, list[str](), []
    if called.skip_reason:
        reason = f"the translation {called.skip_reason}"
        return unverified(reason) if called.compiles else _compile_error(behaviour, reason)
    typed_translation = "" if called.signature.types is None else trial.callee.code
    if re.search(r"\bfloat\b", behaviour.original.code + typed_translation):
        tolerance = max(tolerance, _FLOAT32_TOLERANCE)
    for case, (got, *_) in zip(behaviour.cases, called.outcomes, strict=False):
        expected = case.outcome
        if difference := _difference(trial, case, got, tolerance):
            is_slow = got.overrun and expected.seconds > _QUICK_SECONDS
            if is_slow or _has_overflowed(behaviour.signature, expected.result, got.result):
                continue
            differences.append((len(results) + 1, case, got, difference))
        results.append(repr([expected.result, expected.printed, [expected.after[at] for at in case.changed]]))
    if not differences:
        return agreement(results, _MIN_INPUTS)
    at_test, case, got, (reason, *sides) = differences[0]
    if got.on_loading:
        return _compile_error(behaviour, f"the translation does not load: {got.error}")
    failure = "timeout" if got.overrun else "runtime_error" if got.error else "wrong_answer"
    verdict = disagreement(failure, reason, len(results), _call_text(behaviour, case), *sides)
    return replace(verdict, at_test=at_test, at_line=got.line)


def _changed_char_arrays(behaviour: Behaviour) -> set[int]:
    """The positions of the character arrays that the source changes. Python is given these as lists."""
    types = behaviour.signature.types or ()
    return {at for case in behaviour.cases for at in case.changed if types and re.fullmatch(r"(\[\d*)+c", types[at])}


def _as_lists(value: Any) -> Any:
    return list(value) if isinstance(value, str) else list(map(_as_lists, value))


def _trial(comparand: Comparand, language: str) -> _Trial | Verdict:
    """How to call the translation, or its verdict if it cannot be called."""
    behaviour, code = comparand.behaviour, as_file(comparand.code, language)
    if behaviour.skip_reason:
        return unverified(behaviour.skip_reason)
    original, first, functions = behaviour.original, behaviour.cases[0].arguments, functions_of(code, language)
    name = dict(comparand.renamed).get(original.function.span[0])
    named = [function for function in functions if function.full_name == name] or functions
    if (other := counterpart(original.function, named, any_name=comparand.any_name or bool(name))) is None:
        error = syntax_error(code, language)
        reason = "the translation " + (f"does not compile: {error}" if error else f"has no {original.function.name}")
        return unverified(reason) if functions else _compile_error(behaviour, reason)
    taken = slots(original.names, [isinstance(value, list | str) for value in first], other)
    if taken is None and language != "python":
        return unverified("the translation takes other parameters")
    changed = {at for case in behaviour.cases for at in case.changed} - _changed_char_arrays(behaviour)
    if language in ("python", "java") and any(not isinstance(first[at], list) for at in changed):
        return unverified("the source changes a number or a text by reference")
    taken = list(map(Slot, range(len(first)))) if taken is None else taken
    return _Trial(behaviour, Callee(code, other, len(taken)), taken)


def compare(toolchain: Toolchain, comparands: Sequence[Comparand]) -> list[Verdict]:
    """Run each translation on its source's cases."""
    prepared = [_trial(comparand, toolchain.language) for comparand in comparands]
    trials = [trial for trial in prepared if isinstance(trial, _Trial)]

    def plan(number: int, signature: Signature) -> list[Arguments]:
        behaviour, _, taken = trials[number]
        listed = _changed_char_arrays(behaviour)
        calls = (
            [_as_lists(value) if at in listed else value for at, value in enumerate(case.arguments)]
            for case in behaviour.cases
        )
        return [[slot.of(call) for slot in taken] for call in calls]

    called = iter(call_all(toolchain, [trial.callee for trial in trials], plan, _SETTINGS))
    tolerance = toolchain.settings.tolerance
    return [_verdict(trial, next(called), tolerance) if isinstance(trial, _Trial) else trial for trial in prepared]
