"""CSV as people and spreadsheets save it. Every cell stays text, exactly as written."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.data.columns import Columns, RawRow, folded
from sagkit.data.text import MAX_FILE_BYTES

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50


# Python's csv does the parsing. Its Sniffer, through pandas, reads only 3 of 8 such files (benchmarks/libraries.py).
def _find_header(text: str, columns: Columns) -> tuple[int, str]:
    """The line and separator that give the most of the wanted columns; failing that, the most cells."""
    wanted = {folded(name) for name in columns.required.values()}
    lines = list(islice(io.StringIO(text, newline=""), _HEADER_WITHIN_LINES))

    def merit(candidate: tuple[int, str]) -> tuple[int, int, int]:
        number, separator = candidate
        cells = next(csv.reader([lines[number]], delimiter=separator, skipinitialspace=True), [])
        found = len(wanted & set(map(folded, cells)))
        return found, -number if any(cells) and (found or len(cells) > 1) else -len(lines), len(cells)

    return max(((number, mark) for number in range(len(lines)) for mark in _SEPARATORS), key=merit)


def _rows(text: str, skipped: int, separator: str, name: str) -> Iterator[tuple[str, list[str]]]:
    lines = io.StringIO(text, newline="")
    header = next(islice(lines, skipped, None))
    # A header typed as `source, target` shows that a space belongs to the separator, not to the code.
    spaced = header.count(separator + " ") == header.count(separator) > 0
    lines.seek(0)
    reader = csv.reader(islice(lines, skipped, None), delimiter=separator, strict=True, skipinitialspace=spaced)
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


def read_delimited(text: str, name: str, columns: Columns) -> list[RawRow]:
    csv.field_size_limit(MAX_FILE_BYTES - 1)
    skipped, separator = _find_header(text, columns)
    rows = _rows(text, skipped, separator, name)
    _, first = next(rows, ("", []))
    header = [cell.strip() for cell in first]
    named = [cell for cell in header if cell]
    if len(set(named)) < len(named):
        raise SagkitError(f"{name}: the header names a column twice: {str(named)[:300]}. Rename one.")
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
