"""Differential testing of whole sources against their translations. The worst function's verdict is the pair's."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from sagkit.execution.differential.calls.bare_methods import WRAPPER, as_file
from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.probes import quoted
from sagkit.execution.differential.calls.values import folded
from sagkit.execution.differential.comparison import MAX_MISSED, best_possible
from sagkit.execution.differential.originals import Original, with_declared_defaults
from sagkit.execution.differential.pairing import (
    attribute_name,
    counterpart,
    given_names,
    is_callable,
    is_constructor,
    is_method,
    is_special,
    outermost,
    unpaired,
)
from sagkit.execution.differential.programs.comparison import compare_programs
from sagkit.execution.differential.report import TOO_LITTLE
from sagkit.execution.differential.rows import PairRow
from sagkit.execution.differential.tester import HELD_OUT_SEEDS, DifferentialTester
from sagkit.execution.differential.translations import Comparand
from sagkit.execution.judging.judge import in_parallel
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import UNVERIFIED, Coverage, Verdict, unverified
from sagkit.languages.outline import DECLARATION, FUNCTION, Part, functions_of, parts_of

VERIFIABLE = ("cpp", "java", "csharp", "python")
# Recorded behaviour takes about a megabyte for each function.
_ROWS_AT_ONCE = 500
# These have no part of their own in what a caller sees.
_NEVER_CALLED = re.compile(r"[mM]ain|~.*|operator=|__(del|post_init|repr)__")
_HAS_ACCESSOR = re.compile(r"\b[gs]et\s*(\{|=>)|^[^=]*=>")


class PairVerdict(NamedTuple):
    """The verdict on a pair, and on each of its source's functions by name."""

    overall: Verdict
    functions: Sequence[tuple[str, Verdict]] = ()


def _type_hints(function: Part, translation: Part | None) -> tuple[tuple[str, str], ...]:
    """The translation's types for the Python parameters that have no annotation: by position, or else by name."""
    theirs = translation.parameters if translation else ()
    named = function.parameters if len(theirs) == len(function.parameters) else theirs
    types = {name: parameter.type for (name, *_), parameter in zip(named, theirs, strict=True)}
    return tuple(
        (name, types[name]) for name, annotation, *_ in function.parameters if types.get(name) and not annotation
    )


def _originals(row: PairRow, source: str, target: str, context: Context) -> dict[Original, bool]:
    """The source's functions, each with whether it is the only outermost one, whose translation may have any name."""
    code = as_file(row.source, source)
    functions = list(filter(is_callable, functions_of(code, source)))
    translations, tops = (
        functions_of(as_file(row.prediction, target), target) if source == "python" else [],
        outermost(functions),
    )
    found = {}
    for function in functions:
        hints = _type_hints(function, counterpart(function, translations, any_name=[function] == tops))
        declared = with_declared_defaults(function, code) if source == "cpp" else function
        found[Original(code, declared, hints, context, row.examples, row.preconditions)] = [function] == (
            tops or functions
        )
    return found


def _total(coverages: Sequence[Coverage | None]) -> Coverage | None:
    known = list(filter(None, coverages))
    missed = tuple(dict.fromkeys(text for own in known for text in own.missed))[:MAX_MISSED]
    return Coverage(sum(own.reached for own in known), sum(own.branches for own in known), missed) if known else None


def _worst(verdicts: Sequence[Verdict]) -> Verdict:
    if not verdicts:
        return unverified("the source has no function that can be called. Are the languages the right way round?")
    worst = min(verdicts, key=lambda verdict: (verdict.passed, verdict.verdict == UNVERIFIED, verdict.at_edges))
    return replace(
        worst,
        compared=sum(verdict.compared for verdict in verdicts),
        at_edges=worst.at_edges and all(verdict.verdict != UNVERIFIED for verdict in verdicts),
        is_partial=any(verdict.verdict == UNVERIFIED and not verdict.compared for verdict in verdicts),
        source_coverage=worst.source_coverage and _total([verdict.source_coverage for verdict in verdicts]),
        translation_coverage=worst.source_coverage and _total([verdict.translation_coverage for verdict in verdicts]),
    )


def _uncompared(code: str, language: str) -> Iterator[Verdict]:
    """Members that have code and cannot be called: rare operators, and C#'s properties and indexers."""
    for part in parts_of(code, language):
        is_operator = part.kind == FUNCTION and not is_callable(part) and not _NEVER_CALLED.fullmatch(part.name)
        if is_operator or (language == "csharp" and part.kind == DECLARATION and _HAS_ACCESSOR.search(part.text)):
            yield unverified(f"line {part.line} of the source cannot be called: {quoted(part.text)}")


def _combined(row: PairRow, language: str, originals: Sequence[Original], verdicts: Sequence[Verdict]) -> PairVerdict:
    """A helper or a constructor that could not be compared, or never varies, is tested by the functions that use it."""
    functions = [original.function for original in originals]
    tops, pairs = outermost(functions), list(zip(functions, verdicts, strict=True))
    used = [own for own in functions if tops and own not in tops and (is_constructor(own) or not is_special(own))]
    counted = [
        verdict
        for function, verdict in pairs
        if function not in used or verdict.verdict != UNVERIFIED or verdict.detail.startswith(TOO_LITTLE)
    ]
    named = [(function.full_name.removeprefix(f"{WRAPPER}."), verdict) for function, verdict in pairs]
    return PairVerdict(_worst([*counted, *_uncompared(as_file(row.source, language), language)]), named)


def changed_interface(source: str, translation: str, languages: tuple[str, str]) -> str:
    """How the translation differs for a caller of the source's outermost functions, or "" if it does not."""
    ours, theirs = (
        functions_of(as_file(code, language), language)
        for code, language in zip((source, translation), languages, strict=True)
    )
    for function in outermost(ours):
        if not (other := counterpart(function, theirs)):
            continue
        # C# capitalises its methods' names, and a special method has the name that its language gives it.
        start = int("csharp" in languages and other.name.lower() == function.name.lower())
        is_accessor = attribute_name(function) == folded(other.name) or attribute_name(other) == folded(function.name)
        is_hidden = other.name == f"_{function.name}" and "private" in function.text.partition("(")[0].split()
        if other.name[start:] != function.name[start:] and not (is_special(other) or is_accessor or is_hidden):
            return f"it renames a function: {function.name} is {other.name}"
        # Java and C# have no free functions, so their callers must change in any case.
        may_move = is_special(other) or (not function.scopes and languages[1] in ("java", "csharp"))
        if is_method(other, languages[1]) and not (is_method(function, languages[0]) or may_move):
            return f"it makes a function need an object: {other.full_name.removeprefix(f'{WRAPPER}.')}"
        takes_any = any("*" in own.type + own.name or "..." in own.type for own in other.parameters)
        if len(other.parameters) < len(given_names(function)) and not takes_any:
            return f"it leaves out a parameter: {function.name} has {len(other.parameters)}"
    # Such a function has never been run.
    renamed = [counterpart(function, theirs) for function in outermost(ours)]
    for other in unpaired(outermost(theirs), ours):
        if other not in renamed and not other.scopes and translation.count(other.name) == 1:
            return f"it adds a function that nothing calls: {other.name}"
    return ""


class PairTester:
    """Compares sources with their translations: function by function, or as programs if they read standard input."""

    def __init__(self, source: str, target: str, settings: Execution, seed: int, context: Context) -> None:
        self.tester, self._seed, self._context = DifferentialTester(source, target, settings, seed), seed, context

    def _functions(
        self, rows: Sequence[PairRow], held_out: bool, judge: Callable[[list[Comparand]], list[Verdict]]
    ) -> Iterator[PairVerdict]:
        source, target = self.tester.source.language, self.tester.target.language
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            by_row = [_originals(row, source, target, self._context) for row in some]
            behaviours = iter(self.tester.record([own for originals in by_row for own in originals], held_out=held_out))
            comparands = [
                Comparand(next(behaviours), row.prediction, is_only, self._context)
                for row, originals in zip(some, by_row, strict=True)
                for is_only in originals.values()
            ]
            verdicts = iter(judge(comparands))
            for row, originals in zip(some, by_row, strict=True):
                yield _combined(row, source, list(originals), list(islice(verdicts, len(originals))))

    def _verdicts(
        self,
        rows: Sequence[PairRow],
        held_out: bool,
        judge_functions: Callable[[list[Comparand]], list[Verdict]],
        judge_program: Callable[[PairRow], Verdict],
    ) -> list[PairVerdict]:
        def of_program(row: PairRow) -> PairVerdict:
            if row.several_answers:
                return PairVerdict(unverified("the problem has several right answers"))
            if not row.samples:
                return PairVerdict(unverified("the source reads standard input, and the row has no samples"))
            return PairVerdict(judge_program(row))

        programs = iter(in_parallel(self.tester.source, of_program, [row for row in rows if row.is_program]))
        functions = self._functions([row for row in rows if not row.is_program], held_out, judge_functions)
        return [next(programs if row.is_program else functions) for row in rows]

    def compare(self, rows: Sequence[PairRow], *, held_out: bool = False) -> list[PairVerdict]:
        """The verdict on each row's `prediction`. `held_out` inputs are a second sample, to confirm a chosen answer."""
        toolchains, seed = (self.tester.source, self.tester.target), self._seed + HELD_OUT_SEEDS * held_out
        return self._verdicts(
            rows,
            held_out,
            self.tester.compare,
            lambda row: compare_programs(*toolchains, row.source, row.prediction, row.samples, seed),
        )

    def best_possible(self, rows: Sequence[PairRow]) -> list[Verdict]:
        """The verdict that a faithful translation of each row's source would get."""
        source, target = self.tester.source, self.tester.target
        verdicts = self._verdicts(
            rows,
            False,
            lambda comparands: [best_possible(comparand.behaviour, target.language) for comparand in comparands],
            lambda row: compare_programs(source, source, row.source, row.source, row.samples, self._seed),
        )
        return [verdict.overall for verdict in verdicts]
