"""What is scored: each row's predictions, references and tests, and the files that hold them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.data.columns import Columns, RawRow, folded
from sagkit.data.json_text import json_values
from sagkit.data.text import SUFFIXES, checked_text, format_of, label_of, read_text, split_lines

PREDICTION_KEYS = ("prediction", "predictions")
REFERENCE_KEYS = ("references", "reference", "target", "snippet")
# What a row carries into a file of predictions, so that the file can be scored alone.
CARRIED = ("id", "group", "tests", "tolerance", "several_answers", "task_id")
# What may have read the answers while a prediction was made.
ORACLES = ("rerank", "masks", "rerank+masks")


@dataclass(frozen=True)
class ScoredRow:
    """A row to score. Text metrics take the first of the `samples`, and pass@k all of them."""

    place: str
    samples: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    id: str = ""
    group: str = ""
    tests: Any = None
    tolerance: Any = None
    several_answers: bool | None = None
    task_id: str = ""
    oracle: str = ""


def texts_of(value: Any, name: str, place: str) -> tuple[str, ...]:
    many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return tuple(checked_text(text, name, place) for text in (value if many else [value]))


def references_of(value: Any, place: str) -> tuple[str, ...]:
    """Blank references are none, so that rows may have different numbers of them."""
    return tuple(text for text in texts_of("" if value is None else value, "reference", place) if text.strip())


def scored_row(place: str, row: Mapping[str, Any], reference_keys: Sequence[str] = REFERENCE_KEYS) -> ScoredRow:
    values = {folded(key): value for key, value in row.items()}
    prediction = next((key for key in PREDICTION_KEYS if key in values), None)
    reference = next((key for key in map(folded, reference_keys) if key in values), None)
    return ScoredRow(
        place,
        texts_of(values[prediction], "prediction", place) if prediction else (),
        references_of(values[reference], place) if reference else (),
        tests=values.get("tests"),
        tolerance=values.get("tolerance"),
        several_answers=label_of(values.get("several_answers")).lower() in ("true", "1") or None,
        **{key: label_of(values.get(key)) for key in ("id", "group", "task_id")},
        oracle=oracle if (oracle := values.get("oracle")) in ORACLES else "",
    )


def _table(path: Path, keys: Sequence[str]) -> list[RawRow]:
    from sagkit.data.files import read_records

    errors = []
    for key in keys:
        try:
            records = read_records(path, Columns(source=key, target=None))
        except SagkitError as error:
            errors.append(error)
            continue
        return [
            RawRow(place, {name: _cell(name, value, place) for name, value in row.items()}) for place, row in records
        ]
    broken = [error for error in errors if "has no column" not in str(error)]
    raise broken[0] if broken else SagkitError(f"{path} has none of the columns {', '.join(keys)}. Rename one.")


def _cell(name: str, value: Any, place: str) -> Any:
    """A CSV file holds several references as a JSON list. One reference may look like a list, and is text."""
    if folded(name) == "references" and isinstance(value, str) and value.startswith('["'):
        return json_values(value, place)[0][1]
    return value


def _is_json_lines(text: str, keys: Sequence[str]) -> bool:
    with suppress(SagkitError):
        return text.startswith('{"') and any(key in json_values(text.partition("\n")[0], "")[0][1] for key in keys)
    return False


def _records(path: Path, keys: Sequence[str]) -> list[RawRow]:
    if not path.is_file():
        raise SagkitError(f"There is no file {path}." + (" Give a dataset with --data." if path.is_dir() else ""))
    suffix = format_of(path)
    if suffix in (".csv", ".tsv", ".parquet"):
        return _table(path, keys)
    text = read_text(path, str(path), may_be_empty=True)
    if suffix in SUFFIXES or _is_json_lines(text, keys):
        values = [(f"{path}, line {line}", value) for line, value in json_values(text, str(path))]
        # In JSON Lines, a list of texts is one row's samples or references. A list of objects can only be the rows.
        whole = values[0][1] if len(values) == 1 else None
        if isinstance(whole, list) and (suffix == ".json" or all(isinstance(row, dict) for row in whole)):
            values = [(f"{path}, row {number}", value) for number, value in enumerate(whole, start=1)]
    else:
        values = [(f"{path}, line {number}", line) for number, line in enumerate(split_lines(text), start=1) if text]
    if not values:
        raise SagkitError(f"{path} is empty.")
    return [RawRow(place, value if isinstance(value, dict) else {keys[0]: value}) for place, value in values]


def read_predictions(path: Path) -> list[ScoredRow]:
    """Rows that repeat an `id` or `task_id` are samples for one row."""
    items: dict[object, ScoredRow] = {}
    for number, (place, row) in enumerate(_records(path, PREDICTION_KEYS)):
        item = scored_row(place, row)
        if not item.samples:
            raise SagkitError(f'{place} has no prediction. Its keys are {str(list(row))[:200]}; write "" for none.')
        key = item.id or item.task_id or number
        items[key] = replace(items[key], samples=items[key].samples + item.samples) if key in items else item
    return list(items.values())


def _is_blank_line(item: ScoredRow) -> bool:
    return not ("".join(item.samples).strip() or item.references or item.id or item.task_id or item.tests)


def _trimmed(items: Sequence[ScoredRow], length: int) -> list[ScoredRow]:
    """Without the blank lines that an editor left after the first `length` rows."""
    kept = list(items)
    while len(kept) > length and _is_blank_line(kept[-1]):
        kept.pop()
    return kept


def read_references(paths: Sequence[Path], column: str | None = None) -> list[ScoredRow]:
    """The rows of one or more aligned files. A blank line gives its row no reference from that file."""
    keys = (column,) if column else REFERENCE_KEYS
    files = [[scored_row(place, row, keys) for place, row in _records(path, keys)] for path in paths]
    length = max(len(_trimmed(items, 1)) for items in files)
    files = [_trimmed(items, length) for items in files]
    for path, items in zip(paths, files, strict=True):
        if len(items) != length:
            raise SagkitError(f"{path} has {len(items):,} rows, and another file of references has {length:,}.")
    return [
        replace(same[0], samples=(), references=tuple(code for item in same for code in item.references))
        for same in zip(*files, strict=True)
    ]


def _in_order(predictions: Sequence[ScoredRow], rows: Sequence[ScoredRow], name: str) -> Sequence[ScoredRow]:
    for key in ("id", "task_id"):
        if all(getattr(item, key) for item in (*predictions, *rows)):
            known = {getattr(item, key): item for item in predictions}
            if missing := [row for row in rows if getattr(row, key) not in known]:
                raise SagkitError(
                    f"{name} has no prediction for {len(missing):,} row(s), such as the {key} "
                    f"{getattr(missing[0], key)!r}. To pair rows by their order instead, remove its {key}s."
                )
            return [known[getattr(row, key)] for row in rows] if len(known) == len(rows) else predictions
    return predictions


def match_rows(predictions: Sequence[ScoredRow], rows: Sequence[ScoredRow], name: str) -> list[ScoredRow]:
    """`rows` with their predictions: by id where both have one, or else by position."""
    kept = _in_order(_trimmed(predictions, len(rows)), rows, name)
    if len(kept) != len(rows):
        raise SagkitError(
            f"{name} has {len(predictions):,} predictions for {len(rows):,} references. An empty line is an empty "
            "prediction, and code of several lines needs JSON Lines."
        )
    if len(kept) < len(predictions):
        note(
            f"{name}: the last {len(predictions) - len(kept)} blank line(s) are past the references, and are not rows."
        )
    return [
        replace(
            row,
            samples=predicted.samples,
            **{key: getattr(predicted, key) for key in CARRIED if getattr(row, key) in (None, "")},
        )
        for row, predicted in zip(rows, kept, strict=True)
    ]
