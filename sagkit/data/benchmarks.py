"""The readers of the benchmarks' upstream formats."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.data.columns import Columns, RawRow
from sagkit.data.files import read_records
from sagkit.data.paired import read_aligned
from sagkit.data.rows import build_data, checked_rows, dataset_of
from sagkit.data.text import checked_text


def _conala(path: Path) -> list[RawRow]:
    return [
        RawRow(
            place,
            {
                "source": row.get("rewritten_intent") or row.get("intent"),
                "target": row.get("snippet"),
                "group": row.get("question_id"),
            },
        )
        for place, row in read_records(path, Columns())
    ]


def _mariancg(path: Path) -> list[RawRow]:
    columns = Columns("intent", "snippet")
    records = read_records(path, columns)
    rows = checked_rows(records, columns, str(path))
    return [RawRow(record.place, row) for record, row in zip(records, rows, strict=True)]


def _lines(sources: Path, targets: Path) -> list[RawRow]:
    return read_aligned(sources, targets, never_blank=True)


def _card2code(cards: Path, programs: Path) -> list[RawRow]:
    return [
        RawRow(place, {**row, "target": row["target"].replace("§", "\n")}) for place, row in _lines(cards, programs)
    ]


def _django(annotations: Path, code: Path) -> list[RawRow]:
    # The spaces before a line are left over from tokenising, and are not its indentation.
    return [RawRow(place, {key: text.strip() for key, text in row.items()}) for place, row in _lines(annotations, code)]


def _aixbench(path: Path) -> list[RawRow]:
    """AixBench's own tasks, which have no answers, or SkCoder's rows."""
    records = []
    for place, row in read_records(path, Columns()):
        if "raw_nl" in row:
            parts = [checked_text(row.get(key), repr(key), place) for key in ("raw_nl", "signature")]
            records.append(RawRow(place, {**row, "source": "\n".join(parts), "target": ""}))
        else:
            source = checked_text(row.get("input"), "'input'", place)
            records.append(RawRow(place, {"source": source, "target": row.get("output") or ""}))
    return records


_READERS: dict[str, Callable[..., list[RawRow]]] = {
    "aixbench": _aixbench,
    "card2code": _card2code,
    "conala": _conala,
    "django": _django,
    "lines": _lines,
    "mariancg": _mariancg,
}


def _by_position(records: list[RawRow], sizes: Mapping[str, int], name: str) -> dict[str, list[RawRow]]:
    if len(records) != sum(sizes.values()):
        raise SagkitError(
            f"{name} is split by position, so it needs all {sum(sizes.values()):,} lines, and the files have "
            f"{len(records):,}. Use the upstream files, or read these as your own with --targets."
        )
    remaining = iter(records)
    return {split: list(islice(remaining, size)) for split, size in sizes.items()}


def read_benchmark(
    name: str, reader: str, paths: Mapping[str, Sequence[Path]], sizes: Mapping[str, int]
) -> DatasetDict:
    """The rows in each split's files. Files under the split `all` are cut to `sizes`, in order."""
    if reader == "mined":
        from sagkit.data.mined import all_mined_rows

        return DatasetDict(train=dataset_of(all_mined_rows(paths["train"][0])))
    splits = {split: _READERS[reader](*files) for split, files in paths.items()}
    return build_data(_by_position(splits["all"], sizes, name) if "all" in splits else splits, Columns(), name)
