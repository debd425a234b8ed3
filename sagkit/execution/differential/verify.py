"""`sagkit.verify`: differential testing of a table of sources and their translations."""

import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.core.records import returns_dict
from sagkit.data.readers.formats import read_records
from sagkit.data.schema.cells import listed_cell
from sagkit.data.schema.columns import Columns, RawRow, folded
from sagkit.data.schema.text import checked_text, label_of
from sagkit.execution.differential.batch_sources import as_file
from sagkit.execution.differential.comparison import Comparand
from sagkit.execution.differential.pairing import counterpart, outermost
from sagkit.execution.differential.programs import compare_programs, reads_input
from sagkit.execution.differential.recording import Original
from sagkit.execution.differential.report import ReportedVerdict, Verification
from sagkit.execution.differential.tester import DifferentialTester
from sagkit.execution.judging.judge import in_parallel
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import UNVERIFIED, Verdict, unverified
from sagkit.languages.outline import Part, functions_of
from sagkit.languages.replies import extract_code
from sagkit.languages.table import checked_language

MAX_CHARACTERS = 1_000_000
VERIFIABLE = ("cpp", "java", "csharp", "python")


class _Row(NamedTuple):
    id: str
    source: str
    prediction: str
    samples: Sequence[str]
    several_answers: bool
    is_program: bool = False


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


def _samples(values: Mapping[str, Any]) -> list[str]:
    """Only inputs are read: what they should give comes from the source."""
    samples = []
    for name in ("samples", "public_tests", "tests"):
        cell = listed_cell(values[name]) if isinstance(values.get(name), str) else values.get(name)
        for test in cell if isinstance(cell, list) else ():
            given = test.get("input") if isinstance(test, dict) else test if name == "samples" else None
            samples += [given.replace("\r\n", "\n")] if isinstance(given, str) else []
    return samples


def _row(number: int, record: RawRow, source_column: str, prediction_column: str) -> _Row:
    values, texts = {folded(key): value for key, value in record.values.items()}, []
    for name in (source_column, prediction_column):
        if folded(name) not in values:
            raise SagkitError(f"{record.place} has no {name}. Its keys are {str(list(record.values))[:200]}.")
        text = checked_text(values[folded(name)] or "", name, record.place)
        if len(text) > MAX_CHARACTERS:
            raise SagkitError(f"{record.place}: its {name} is over the limit of {MAX_CHARACTERS:,} characters.")
        code = text.replace("\r\n", "\n")
        # A chat model's answer is in a fence, with prose round it.
        texts.append(textwrap.dedent(extract_code(code) if name == prediction_column else code))
    has_several = label_of(values.get("several_answers")).lower() in ("true", "1")
    return _Row(label_of(values.get("id")) or str(number), texts[0], texts[1], _samples(values), has_several)


def _type_hints(function: Part, translation: Part | None) -> tuple[tuple[str, str], ...]:
    """The translation's types for the Python parameters that have no annotation: by position, or else by name."""
    theirs = translation.parameters if translation else ()
    named = function.parameters if len(theirs) == len(function.parameters) else theirs
    types = {name: parameter.type for (name, *_), parameter in zip(named, theirs, strict=True)}
    return tuple(
        (name, types[name]) for name, annotation, *_ in function.parameters if types.get(name) and not annotation
    )


def _originals(row: _Row, source: str, target: str) -> list[Original]:
    """The source's functions that are compared: those that no other one calls."""
    code = as_file(row.source, source)
    functions = outermost(functions_of(code, source))
    translations = functions_of(as_file(row.prediction, target), target) if source == "python" else []
    others = (counterpart(function, translations, any_name=len(functions) == 1) for function in functions)
    return [Original(code, ours, _type_hints(ours, theirs)) for ours, theirs in zip(functions, others, strict=True)]


def _worst(verdicts: Sequence[Verdict]) -> Verdict:
    if not verdicts:
        return unverified("the source has no function that can be called")
    worst = min(verdicts, key=lambda verdict: (verdict.passed, verdict.verdict == UNVERIFIED))
    return replace(worst, compared=sum(verdict.compared for verdict in verdicts))


def _verify_functions(tester: DifferentialTester, rows: Sequence[_Row]) -> list[Verdict]:
    by_row = [_originals(row, tester.source.language, tester.target.language) for row in rows]
    behaviours = iter(tester.record([original for originals in by_row for original in originals]))
    comparands = [
        Comparand(next(behaviours), row.prediction, any_name=len(originals) == 1)
        for row, originals in zip(rows, by_row, strict=True)
        for _ in originals
    ]
    verdicts = iter(tester.compare(comparands))
    return [_worst(list(islice(verdicts, len(originals)))) for originals in by_row]


def _verify_program(tester: DifferentialTester, seed: int, row: _Row) -> Verdict:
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
    execute: Execution | None = None,
) -> Verification:
    """Check translations by running them and their sources on generated inputs. No test or reference is needed.

    Args:
        rows: A table's path, or its rows as dictionaries. Each has a source and a translation, and may have an `id`.
        pair: The two languages, such as `cpp:python`. Each is cpp, java, csharp or python.
        source_column: The column that holds the sources.
        prediction_column: The column that holds the translations.
        seed: The seed of the generated inputs.
        execute: The sandbox's limits. The default is `Execution()`.

    Returns:
        What `sagkit verify --json` prints: the counts `agrees`, `differs` and `unverified`, and `rows`. Each row has
        its `verdict` and, if it differs, the smallest `input` that shows it, with what was `expected` and `got`.
    """
    began, (source_language, target_language) = time.monotonic(), checked_pair(pair)
    if isinstance(rows, str | Path):
        if not (path := Path(rows).expanduser()).is_file():
            raise SagkitError(f"There is no file {path}.")
        records = read_records(path, Columns(source_column, prediction_column))
    else:
        records = [RawRow(f"Row {number}", dict(row)) for number, row in enumerate(rows, 1)]
    read = [_row(number, record, source_column, prediction_column) for number, record in enumerate(records, 1)]
    read = [row._replace(is_program=bool(row.samples) or reads_input(row.source, source_language)) for row in read]
    tester = DifferentialTester(source_language, target_language, execute or Execution(), seed)
    program_rows = [row for row in read if row.is_program]
    programs = iter(in_parallel(tester.source, partial(_verify_program, tester, seed), program_rows))
    functions = iter(_verify_functions(tester, [row for row in read if not row.is_program]))
    reported = [ReportedVerdict.of(next(programs if row.is_program else functions), id=row.id) for row in read]
    counts = Counter(row.verdict for row in reported)
    return Verification(
        source_language=source_language,
        target_language=target_language,
        agrees=counts["agrees"],
        differs=counts["differs"],
        unverified=counts["unverified"],
        seconds=round(time.monotonic() - began, 1),
        rows=reported,
    )
