"""Reading the rows that `sagkit.verify` is given: sources, translations, samples, examples and preconditions."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.data.readers.formats import read_records
from sagkit.data.schema.cells import listed_cell
from sagkit.data.schema.columns import Columns, RawRow, folded
from sagkit.data.schema.text import checked_text, label_of
from sagkit.execution.differential.calls.bare_methods import as_file
from sagkit.execution.differential.inputs.specification import check_specification, unused
from sagkit.execution.differential.programs.comparison import reads_input
from sagkit.languages.outline import functions_of
from sagkit.languages.replies import extract_code

MAX_CHARACTERS = 1_000_000


class PairRow(NamedTuple):
    id: str
    source: str
    prediction: str
    samples: Sequence[str]
    several_answers: bool
    examples: tuple[str, ...]
    preconditions: tuple[str, ...]
    is_program: bool


def _samples(values: Mapping[str, Any]) -> list[str]:
    """Only inputs are read: what they should give comes from the source."""
    samples = []
    for name in ("samples", "public_tests", "tests"):
        cell = listed_cell(values[name]) if isinstance(values.get(name), str) else values.get(name)
        for test in cell if isinstance(cell, list) else ():
            given = test.get("input") if isinstance(test, dict) else test if name == "samples" else None
            samples += [given.replace("\r\n", "\n")] if isinstance(given, str) else []
    return samples


def _texts(cell: Any) -> Any:
    """A cell that holds one text, or a list of them."""
    listed = listed_cell(cell) if isinstance(cell, str) else cell
    return listed if isinstance(listed, list) else [cell] if label_of(cell) else []


def source_row(name: str, source: str, values: Mapping[str, Any], language: str, place: str) -> PairRow:
    """A row with no prediction yet. `values` are its cells, by their folded names."""
    has_several, samples = label_of(values.get("several_answers")).lower() in ("true", "1"), _samples(values)
    examples, preconditions = _texts(values.get("examples")), _texts(values.get("preconditions"))
    check_specification(examples, preconditions, place)
    is_program = bool(samples) or reads_input(source, language)
    return PairRow(name, source, "", samples, has_several, tuple(examples), tuple(preconditions), is_program)


def _row(number: int, record: RawRow, source_column: str, prediction_column: str, language: str) -> PairRow:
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
    name = label_of(values.get("id")) or str(number)
    return source_row(name, texts[0], values, language, record.place)._replace(prediction=texts[1])


def specified(
    rows: Sequence[PairRow], language: str, examples: Sequence[str], preconditions: Sequence[str]
) -> list[PairRow]:
    """The rows with these examples and preconditions too. One that fits no function is a mistake."""
    check_specification(examples, preconditions, "The options")
    spare = {*examples, *preconditions}
    for row in (row for row in rows if spare or row.examples or row.preconditions):
        if functions := functions_of(as_file(row.source, language), language):
            spare &= set(unused(examples, preconditions, functions))
            if own := unused(row.examples, row.preconditions, functions):
                raise SagkitError(f"Row {row.id}: {own[0][:200]!r} fits no function of its source. Check its names.")
    if spare:
        raise SagkitError(f"{min(spare)[:200]!r} fits no function of the sources. Check its names.")
    return [
        row._replace(examples=(*row.examples, *examples), preconditions=(*row.preconditions, *preconditions))
        for row in rows
    ]


def read_rows(rows: str | Path | Iterable[Mapping[str, Any]], columns: tuple[str, str], language: str) -> list[PairRow]:
    """`columns` name the sources and the translations, and `language` is that of the sources."""
    if isinstance(rows, str | Path):
        if not (path := Path(rows).expanduser()).is_file():
            raise SagkitError(f"There is no file {path}.")
        records = read_records(path, Columns(*columns))
    else:
        records = [RawRow(f"Row {number}", dict(row)) for number, row in enumerate(rows, 1)]
    return [_row(number, record, *columns, language) for number, record in enumerate(records, 1)]
