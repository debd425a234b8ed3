"""The CSV and TSV reader, which detects the header, separator and quoting. Every cell stays text, as written."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.data.schema.columns import KNOWN_PAIRS, Columns, RawRow, folded
from sagkit.data.schema.layouts import LAYOUTS
from sagkit.data.schema.text import MAX_FILE_BYTES, format_of

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50


def _wanted(columns: Columns) -> set[str]:
    """The names by which the header is known."""
    wanted = {folded(name) for name in (*columns.required.values(), *columns.fields)}
    if columns.source == "source":
        wanted |= {name for pair in KNOWN_PAIRS for name in pair} | {"messages", "conversations", "question", "db_id"}
        wanted |= {name for layout in LAYOUTS for name in layout.columns}
    return wanted


# Python's csv does the parsing. Its Sniffer, through pandas, reads only 3 of 8 such files (benchmarks/libraries.py).
def _find_header(text: str, columns: Columns) -> tuple[int, str]:
    """The line and separator that give the most of the wanted columns; failing that, the most cells."""
    wanted = _wanted(columns)
    lines = list(islice(io.StringIO(text, newline=""), _HEADER_WITHIN_LINES))

    def score(candidate: tuple[int, str]) -> tuple[int, int, int]:
        number, separator = candidate
        cells = next(csv.reader([lines[number]], delimiter=separator, skipinitialspace=True), [])
        found = len(wanted & set(map(folded, cells)))
        return found, -number if any(cells) and (found or len(cells) > 1) else -len(lines), len(cells)

    # Below a possible header, a line inside a quoted cell is code, even one such as `source, target, cost = edge`.
    candidates, is_below_header, is_quoted = list[tuple[int, str]](), False, False
    for number, line in enumerate(lines):
        if not is_quoted:
            candidates += [(number, mark) for mark in _SEPARATORS]
            is_below_header = is_below_header or any(score(own)[0] for own in candidates[-len(_SEPARATORS) :])
        is_quoted ^= is_below_header and line.count('"') % 2 == 1
    return max(candidates, key=score)


def _rows(
    text: str, skipped: int, separator: str, name: str, quoting: Any = csv.QUOTE_MINIMAL
) -> Iterator[tuple[str, list[str]]]:
    lines = io.StringIO(text, newline="")
    header = next(islice(lines, skipped, None))
    # A header typed as `source, target` shows that a space belongs to the separator, not to the code.
    spaced = header.count(separator + " ") == header.count(separator) > 0
    lines.seek(0)
    reader = csv.reader(
        islice(lines, skipped, None), delimiter=separator, strict=True, skipinitialspace=spaced, quoting=quoting
    )
    while True:
        place = f"{name}, line {skipped + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise SagkitError(
                f"{place}: broken quoting ({error}). A cell that starts with a quote must end with one, "
                "and quotes inside it must be doubled."
            ) from None
        if cells is None:
            return
        if any(cell.strip() for cell in cells):
            yield place, cells


def _single_column_separator(text: str, skipped: int, name: str) -> str | None:
    """If the header has one column, it shows no separator. Return one that divides none of the rows."""
    if set(next(islice(io.StringIO(text, newline=""), skipped, None))) & set(_SEPARATORS):
        return None
    if format_of(Path(name)) == ".tsv":
        return "\t"
    fitting = (mark for mark in _SEPARATORS if all(len(cells) == 1 for _, cells in _rows(text, skipped, mark, name)))
    return next(fitting, None)


def _has_literal_quotes(text: str, skipped: int, name: str) -> bool:
    """Whether the quotes of a TSV file are the code's own. Spreadsheets quote cells, and most other programs do not."""
    if not ('\t"' in text or '\n"' in text):
        return False
    typed = [cells for _, cells in _rows(text, skipped, "\t", name, csv.QUOTE_NONE)]
    if typed[0][0].startswith('"') or any(len(cells) != len(typed[0]) for cells in typed):
        return False
    try:
        quoted = list(_rows(text, skipped, "\t", name))
    except SagkitError:
        return True
    cells = [cell for row in typed for cell in row]
    if len(quoted) != len(typed):
        if len(typed[0]) == 1 or not all(row[0] for row in typed):
            return False  # These lines are the rest of a quoted program: there is one column, or tabs indent them.
        if any(len(row) != len(typed[0]) for _, row in quoted):
            return True
    elif any('"' in cell and not cell.startswith('"') for cell in cells):
        return True  # No writer of CSV leaves such a cell bare.
    needless = [cell for cell in cells if cell.startswith('"') and len(cell) > 2 and not set(cell[1:-1]) & set('",;')]
    if needless or len(quoted) != len(typed):
        raise SagkitError(
            f"{name} has two readings: {len(typed) - 1} rows with every quote mark as typed, or {len(quoted) - 1} rows "
            "with quote marks round cells, as in CSV. Choose with --quoting none or --quoting csv, or use JSON Lines."
        )
    return False


def read_delimited(text: str, name: str, columns: Columns) -> list[RawRow]:
    csv.field_size_limit(MAX_FILE_BYTES - 1)
    skipped, separator = _find_header(text, columns)
    separator = _single_column_separator(text, skipped, name) or separator
    has_literal_quotes = columns.quoting == "none" or (
        not columns.quoting and separator == "\t" and _has_literal_quotes(text, skipped, name)
    )
    rows = _rows(text, skipped, separator, name, csv.QUOTE_NONE if has_literal_quotes else csv.QUOTE_MINIMAL)
    _, first = next(rows, ("", []))
    header = [cell.strip() for cell in first]
    named = [cell for cell in header if cell]
    if len(set(named)) < len(named):
        raise SagkitError(f"{name}: the header names a column twice: {str(named)[:300]}. Rename one.")
    if not ({*map(folded, named)} & _wanted(columns)) or (columns.target is None and columns.source != "source"):
        columns.renaming(named, name)
    if skipped:
        note(f"{name}: the header is on line {skipped + 1}; the lines above it are not data.")
    width = max(index for index, cell in enumerate(header) if cell) + 1

    records = []
    for place, cells in rows:
        if cells == first:
            note(f"{place} repeats the header, and is not data.")
        elif len(cells) < width or any(cell.strip() for cell in cells[width:]):
            raise SagkitError(
                f"{place} has {len(cells)} cell(s), and the header has {width}. Mend or remove the line; "
                f"a cell that holds {separator!r} or a line break must be in double quotes."
            )
        else:
            values = {
                column or f"column_{number}": cell
                for number, (column, cell) in enumerate(zip(header, cells, strict=False), start=1)
                if column or cell
            }
            records.append(RawRow(place, values))
    return records
