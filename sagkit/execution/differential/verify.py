"""`verify`: rows of sources and translations in, a verdict for each out."""

import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.core.records import returns_dict
from sagkit.data.readers.formats import read_records
from sagkit.data.schema.cells import listed_cell
from sagkit.data.schema.chat import unwrapped
from sagkit.data.schema.columns import Columns, RawRow, folded
from sagkit.data.schema.text import checked_text, label_of
from sagkit.execution.differential.behaviour import Original, observe
from sagkit.execution.differential.comparison import Claim, compare
from sagkit.execution.differential.findings import Finding, Verification, combined, unverified
from sagkit.execution.differential.pairing import counterpart, outermost
from sagkit.execution.differential.programs import compare_programs, reads_input
from sagkit.execution.differential.units import as_file
from sagkit.execution.judging.judge import in_parallel
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.languages.outline import functions_of
from sagkit.languages.table import checked_language

MAX_CHARACTERS = 1_000_000
VERIFIABLE = ("cpp", "java", "csharp", "python")


class _Row(NamedTuple):
    id: str
    source: str
    prediction: str
    samples: Sequence[str]
    several_answers: bool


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
        for one in cell if isinstance(cell, list) else ():
            given = one.get("input") if isinstance(one, dict) else one if name == "samples" else None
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
        texts.append(textwrap.dedent(unwrapped(code) if name == prediction_column else code))
    has_several = label_of(values.get("several_answers")).lower() in ("true", "1")
    return _Row(label_of(values.get("id")) or str(number), texts[0], texts[1], _samples(values), has_several)


def _of_functions(ours: Toolchain, theirs: Toolchain, rows: Sequence[_Row], seed: int) -> list[Finding]:
    """Each function of a source that is no other's helper is compared."""
    by_row = []
    for row in rows:
        code, others = (
            as_file(row.source, ours.language),
            functions_of(as_file(row.prediction, theirs.language), theirs.language),
        )
        tops = outermost(functions_of(code, ours.language))
        hints = (
            counterpart(one, others, is_only=len(tops) == 1) if ours.language == "python" else None for one in tops
        )
        by_row.append([Original(code, *pair) for pair in zip(tops, hints, strict=True)])
    distinct = list(dict.fromkeys(original for originals in by_row for original in originals))
    behaviours = dict(zip(distinct, observe(ours, distinct, seed), strict=True))
    claims = [
        Claim(behaviours[original], row.prediction, len(originals) == 1)
        for row, originals in zip(rows, by_row, strict=True)
        for original in originals
    ]
    findings, lacking = iter(compare(theirs, claims)), unverified("the source has no function that can be called")
    return [combined(list(islice(findings, len(originals))) or [lacking]) for originals in by_row]


def _of_program(ours: Toolchain, theirs: Toolchain, row: _Row) -> Finding:
    if row.several_answers:
        return unverified("the problem has several right answers")
    if not row.samples:
        return unverified("the source reads standard input, and the row has no samples")
    return compare_programs(ours, theirs, row.source, row.prediction, row.samples)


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
    """Whether each row's `prediction` does what its `source` does. `rows` may be a file, and `pair` is as `cpp:python`.

    Both are run in the sandbox, within the limits of `execute`. No test or reference is needed.
    """
    began, (source_language, target_language) = time.monotonic(), checked_pair(pair)
    if isinstance(rows, str | Path):
        if not (path := Path(rows).expanduser()).is_file():
            raise SagkitError(f"There is no file {path}.")
        records = read_records(path, Columns(source_column, prediction_column))
    else:
        records = [RawRow(f"Row {number}", dict(row)) for number, row in enumerate(rows, 1)]
    read = [_row(number, record, source_column, prediction_column) for number, record in enumerate(records, 1)]
    ours, theirs = (Toolchain(language, execute or Execution()) for language in (source_language, target_language))
    theirs.cancelled = ours.cancelled
    are_programs = [bool(row.samples) or reads_input(row.source) for row in read]
    programs, functions = ([row for row, one in zip(read, are_programs, strict=True) if one == kind] for kind in (1, 0))
    of_programs = iter(in_parallel(ours, lambda row: _of_program(ours, theirs, row), programs))
    of_functions = iter(_of_functions(ours, theirs, functions, seed))
    findings = [
        next(of_programs if is_program else of_functions).model_copy(update={"id": row.id})
        for row, is_program in zip(read, are_programs, strict=True)
    ]
    counts = Counter(one.verdict for one in findings)
    return Verification(
        source_language=source_language,
        target_language=target_language,
        agrees=counts["agrees"],
        differs=counts["differs"],
        unverified=counts["unverified"],
        seconds=round(time.monotonic() - began, 1),
        rows=findings,
    )
