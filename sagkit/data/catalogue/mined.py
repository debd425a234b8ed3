"""The reader of CoNaLa's mined pairs, which scans the file with polars and yields the likeliest rows first."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from sagkit.core.errors import SagkitError
from sagkit.data.catalogue.entries import address_of
from sagkit.data.readers.formats import read_records
from sagkit.data.schema.columns import Columns, RawRow, folded
from sagkit.data.schema.rows import TYPES
from sagkit.data.schema.text import MAX_TEXT_CHARACTERS, checked_text, format_of, label_of

_SCHEMA = pl.Schema({"intent": pl.String, "snippet": pl.String, "question_id": pl.String, "prob": pl.Float64})
_ROWS_PER_BLOCK = 20_000
_GROWTH = 8


class MinedRow(NamedTuple):
    intent: str
    snippet: str
    question: str
    probability: float


def _is_valid() -> pl.Expr:
    fits = pl.col("intent", "snippet").str.len_chars() <= MAX_TEXT_CHARACTERS
    return pl.all_horizontal(
        fits, pl.col("question_id").str.contains(r"^\w+$"), pl.col("prob").is_between(0, 1)
    ).fill_null(False)


def question_id(value: Any) -> str:
    """A question's id as text. A spreadsheet saves 7 as `7.0`, which must still match a held-out question 7."""
    return re.sub(r"^(\d+)\.0+$", r"\1", label_of(value))


def _checked_row(row: RawRow) -> MinedRow:
    place, values = row.place, {folded(key): value for key, value in row.values.items()}
    if not (question := question_id(values.get("question_id"))):
        raise SagkitError(f"{place} has no 'question_id'. A mined file has the columns {', '.join(_SCHEMA)}.")
    intent, snippet = (checked_text(values.get(name), repr(name), place) for name in ("intent", "snippet"))
    with suppress(ValueError, TypeError, OverflowError):
        if 0 <= (probability := float(values.get("prob", ""))) <= 1:
            return MinedRow(intent, snippet, question, probability)
    raise SagkitError(f"{place}: 'prob' must be a number from 0 to 1, such as 0.5, not {values.get('prob')!r:.40}.")


class MinedFile:
    """A file of mined pairs.

    polars scans upstream's JSON Lines. Any other file goes through sagkit's slower readers, which accept every format
    and name the line of a mistake.
    """

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise SagkitError(
                f"There is no mined file {path}. Leave out mined.file to download it, or fetch it from "
                f"{address_of('conala-mined', 'conala-mined.json')}"
            )
        self._path = path
        self._whole: pl.DataFrame | None = None

    def _query(self, rows: pl.LazyFrame, least: float, limit: int | None) -> pl.DataFrame:
        # Invalid rows sort first, so that one pass finds them wherever they are.
        rank = pl.when(_is_valid()).then("prob").otherwise(2.0)
        ranked = rows.with_row_index("line").with_columns(rank=rank).filter(pl.col("rank") >= least)
        ranked = ranked.sort("rank", "line", descending=[True, False])
        return (ranked if limit is None else ranked.head(limit)).collect(engine="streaming")

    def likeliest(self, least: float = 0.0, limit: int | None = None) -> pl.DataFrame:
        """The first `limit` rows of probability `least` or more, likeliest first. Ties keep the file's order."""
        if self._whole is None and format_of(self._path) in (".jsonl", ".ndjson", ".json"):
            # An open file, since polars would read a name such as `mined[1].jsonl` as a pattern.
            with suppress(pl.exceptions.PolarsError), self._path.open("rb") as file:
                rows = self._query(pl.scan_ndjson(file, schema=_SCHEMA), least, limit)
                if len(rows) and rows["rank"][0] <= 1:
                    return rows
        if self._whole is None:
            records = read_records(self._path, Columns("intent", "snippet"))
            self._whole = pl.DataFrame(list(map(_checked_row, records)), _SCHEMA, orient="row")
        return self._query(self._whole.lazy(), least, limit)

    def blocks(self, least: float, expected: int | None) -> Iterator[list[MinedRow]]:
        """Yield the rows in blocks, likeliest first. At first, only about `expected` rows are held in memory."""
        done = 0
        for attempt in count():
            limit = expected and expected * _GROWTH**attempt
            rows = self.likeliest(least, limit).select(list(_SCHEMA))
            for block in rows[done:].iter_slices(_ROWS_PER_BLOCK):
                yield list(map(MinedRow._make, block.rows()))
            done = len(rows)
            if limit is None or done < limit:
                return


def mined_id(intent: str, snippet: str) -> str:
    """An id that depends on the pair alone, and not on its position in a file."""
    return "mined-" + hashlib.blake2b(f"{len(intent)}:{intent}{snippet}".encode(), digest_size=10).hexdigest()


def mined_table(ids: Any, intents: Any, snippets: Any, questions: Any, probabilities: Any) -> pa.Table:
    """Mined columns, as lists or Arrow arrays, in sagkit's schema."""
    given = {"id": ids, "source": intents, "target": snippets, "group": questions}
    texts = {name: pa.array(values, pa.string()) for name, values in given.items()}
    references = pa.ListArray.from_arrays(range(len(ids) + 1), texts["target"], TYPES["references"])
    table = pa.table({**texts, "prob": pa.array(probabilities, pa.float64())})
    return table.add_column(3, "references", references)


def all_mined_rows(path: Path) -> pa.Table:
    """The whole file, unfiltered and in its own order."""
    rows = MinedFile(path).likeliest().sort("line").with_columns(id=pl.format("train-{}", "line"))
    return mined_table(*(rows[name].to_arrow() for name in ("id", *_SCHEMA)))
