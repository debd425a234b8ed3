"""`sagkit.verify`: differential testing of a table of sources and their translations."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.core.records import returns_dict
from sagkit.execution.differential.calls.bare_methods import WRAPPER, as_file
from sagkit.execution.differential.calls.context import Context, checked_search_path
from sagkit.execution.differential.calls.probes import quoted
from sagkit.execution.differential.comparison import MAX_MISSED
from sagkit.execution.differential.originals import Original, functions_in, parts_of, with_declared_defaults
from sagkit.execution.differential.pairing import counterpart, is_callable, is_constructor, is_special, outermost
from sagkit.execution.differential.programs.comparison import compare_programs
from sagkit.execution.differential.report import TOO_LITTLE, ReportedVerdict, Verification
from sagkit.execution.differential.rows import PairRow, read_rows, specified
from sagkit.execution.differential.tester import DifferentialTester
from sagkit.execution.differential.translations import Comparand
from sagkit.execution.judging.judge import in_parallel
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import UNVERIFIED, Coverage, Verdict, unverified
from sagkit.languages.outline import DECLARATION, FUNCTION, Part, functions_of
from sagkit.languages.table import checked_language

VERIFIABLE = ("cpp", "java", "csharp", "python")
# Recorded behaviour takes about a megabyte for each function.
_ROWS_AT_ONCE = 500
# These have no part of their own in what a caller sees.
_NEVER_CALLED = re.compile(r"[mM]ain|~.*|operator=|__(del|post_init|repr)__")
_HAS_ACCESSOR = re.compile(r"\b[gs]et\s*(\{|=>)|^[^=]*=>")


def checked_pair(pair: str) -> tuple[str, str]:
    """The two languages of `cpp:python`."""
    if pair.count(":") != 1:
        raise SagkitError(f"Write the pair as SOURCE:TARGET, such as cpp:python, and not as {pair!r}.")
    source, target = (checked_language(name.strip()) for name in pair.split(":"))
    if other := {source, target} - set(VERIFIABLE):
        raise SagkitError(
            f"Functions in {min(other)} cannot be split or verified. Those in {', '.join(VERIFIABLE)} can."
        )
    return source, target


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
    functions = list(filter(is_callable, functions_in(code, source)))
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
        return unverified("the source has no function that can be called. Is --pair the right way round?")
    worst = min(verdicts, key=lambda verdict: (verdict.passed, verdict.verdict == UNVERIFIED, verdict.at_edges))
    return replace(
        worst,
        compared=sum(verdict.compared for verdict in verdicts),
        at_edges=worst.at_edges and all(verdict.verdict != UNVERIFIED for verdict in verdicts),
        source_coverage=worst.source_coverage and _total([verdict.source_coverage for verdict in verdicts]),
        translation_coverage=worst.source_coverage and _total([verdict.translation_coverage for verdict in verdicts]),
    )


def _uncompared(code: str, language: str) -> Iterator[Verdict]:
    """Members that have code and cannot be called: rare operators, and C#'s properties and indexers."""
    for part in parts_of(code, language):
        is_operator = part.kind == FUNCTION and not is_callable(part) and not _NEVER_CALLED.fullmatch(part.name)
        if is_operator or (language == "csharp" and part.kind == DECLARATION and _HAS_ACCESSOR.search(part.text)):
            yield unverified(f"line {part.line} of the source cannot be called: {quoted(part.text)}")


def _reported(
    row: PairRow, language: str, originals: Collection[Original], verdicts: Sequence[Verdict]
) -> ReportedVerdict:
    """A helper or a constructor that could not be compared, or never varies, is tested by the functions that use it."""
    pairs, functions = list(zip(originals, verdicts, strict=True)), [original.function for original in originals]
    tops = outermost(functions)
    used = [own for own in functions if tops and own not in tops and (is_constructor(own) or not is_special(own))]
    counted = [
        verdict
        for original, verdict in pairs
        if original.function not in used or verdict.verdict != UNVERIFIED or verdict.detail.startswith(TOO_LITTLE)
    ]
    reported = ReportedVerdict.of(_worst([*counted, *_uncompared(as_file(row.source, language), language)]), id=row.id)
    if len(pairs) > 1:
        names = (original.function.full_name.removeprefix(f"{WRAPPER}.") for original in originals)
        reported.functions = [ReportedVerdict.of(own, id=name) for name, own in zip(names, verdicts, strict=True)]
    return reported


def _verify_functions(
    tester: DifferentialTester, rows: Sequence[PairRow], context: Context
) -> Iterator[ReportedVerdict]:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        by_row = [_originals(row, tester.source.language, tester.target.language, context) for row in some]
        behaviours = iter(tester.record([original for originals in by_row for original in originals]))
        comparands = [
            Comparand(next(behaviours), row.prediction, is_only, context)
            for row, originals in zip(some, by_row, strict=True)
            for is_only in originals.values()
        ]
        verdicts = iter(tester.compare(comparands))
        for row, originals in zip(some, by_row, strict=True):
            yield _reported(row, tester.source.language, originals, list(islice(verdicts, len(originals))))


def _verify_program(tester: DifferentialTester, seed: int, row: PairRow) -> Verdict:
    if row.several_answers:
        return unverified("the problem has several right answers")
    if not row.samples:
        return unverified("the source reads standard input, and the row has no samples")
    return compare_programs(tester.source, tester.target, row.source, row.prediction, row.samples, seed)


@returns_dict
def verify(
    rows: str | Path | Iterable[Mapping[str, Any]],
    pair: str,
    *,
    source_column: str = "source",
    prediction_column: str = "prediction",
    seed: int = 0,
    examples: Sequence[str] = (),
    preconditions: Sequence[str] = (),
    include_paths: Sequence[str | Path] = (),
    class_path: Sequence[str | Path] = (),
    execute: Execution | None = None,
) -> Verification:
    """Check translations by running them and their sources on generated inputs. No test or reference is needed.

    Args:
        rows: A table's path, or its rows as dictionaries. Each has a source and a translation, and may have an `id`.
        pair: The two languages, such as `cpp:python`. Each is cpp, java, csharp or python.
        source_column: The column that holds the sources.
        prediction_column: The column that holds the translations.
        seed: The seed of the generated inputs.
        examples: Calls that the sources are meant for, such as `mean([2, 5])`, besides a row's own `examples`.
        preconditions: What inputs must satisfy, such as `len(values) > 0`, besides a row's own `preconditions`.
        include_paths: Folders of headers that C++ code includes.
        class_path: Jars, and folders of classes or sources, that Java code needs.
        execute: The sandbox's limits. The default is `Execution()`.

    Returns:
        What `sagkit verify --json` prints: the counts `agrees`, `differs` and `unverified`, and `rows`. Each row has
        its `verdict` and, if it differs, the smallest `input` that shows it, with what was `expected` and `got`.
        `at_edges` marks a row that differs only on edge cases, and `differs_at_edges` counts those.
    """
    began, (source_language, target_language) = time.monotonic(), checked_pair(pair)
    read = read_rows(rows, (source_column, prediction_column), source_language)
    read = specified(read, source_language, examples, preconditions)
    context = Context(search_path=checked_search_path([*include_paths, *class_path]))
    tester = DifferentialTester(source_language, target_language, execute or Execution(), seed)
    program_rows = [row for row in read if row.is_program]
    programs = iter(in_parallel(tester.source, partial(_verify_program, tester, seed), program_rows))
    functions = _verify_functions(tester, [row for row in read if not row.is_program], context)
    reported = [ReportedVerdict.of(next(programs), id=row.id) if row.is_program else next(functions) for row in read]
    counts = Counter(row.verdict for row in reported)
    return Verification(
        source_language=source_language,
        target_language=target_language,
        agrees=counts["agrees"],
        differs=counts["differs"],
        differs_at_edges=sum(row.at_edges for row in reported),
        unverified=counts["unverified"],
        seconds=round(time.monotonic() - began, 1),
        rows=reported,
    )
