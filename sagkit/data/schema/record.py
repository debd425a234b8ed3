"""A dataset's record, which is its provenance: origin, languages, default protocol and the transforms applied.

The record travels as JSON in each split's `info.description`, which `datasets` carries through `map`,
`filter` and `select`.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from sagkit.core.errors import SagkitError
from sagkit.languages.table import LANGUAGES, checked_languages

if TYPE_CHECKING:
    from datasets import DatasetDict

    from sagkit.data.schema.rows import Row

_PREFIX = "sagkit record: "

# How a user's data was read: its name, the options of `load_data`, and how many steps it had by then.
ReadOptions = TypedDict("ReadOptions", {"from": str | None, "hub": bool, "options": dict[str, str], "after_steps": int})


class Step(TypedDict):
    """One transform that was applied: its settings, its dropped rows by reason, and the split sizes after it."""

    name: str
    settings: dict[str, Any]
    dropped: dict[str, int]
    rows: NotRequired[dict[str, int]]
    sources: NotRequired[int]  # How many sources train then had, if some were repeated for several drafts.
    summary: NotRequired[dict[str, Any]]  # The step's own figures. See `sagkit.data.yields`.


class DatasetRecord(TypedDict):
    """The first five keys are always there. A crawler or a plugin may add keys of its own."""

    name: str | None
    source_language: str | None
    target_language: str | None
    protocol: str
    steps: list[Step]
    read: NotRequired[ReadOptions]
    database_folder: NotRequired[str]
    licence: NotRequired[str]
    citation: NotRequired[str]
    caution: NotRequired[str]
    synthetic: NotRequired[bool]
    modified_files: NotRequired[list[str]]  # Of a catalogue entry: its files that differ from upstream's.
    revision: NotRequired[str]  # Of a Hub dataset: its commit.
    first_name: NotRequired[str | None]  # Of a Hub dataset: its name before it was pushed.
    origin: NotRequired[str]  # Of a crawled dataset: the site or archive.


class Description(DatasetRecord):
    splits: dict[str, int]
    unanswered: dict[str, int]
    columns: list[str]
    examples: "dict[str, list[Row]]"


def require_dataset(data: object) -> None:
    """Refuse a path or a single split, where a caller of a public function must give a `DatasetDict`."""
    if not (isinstance(data, dict) and data and all(hasattr(rows, "column_names") for rows in data.values())):
        raise SagkitError(f"The data must be a DatasetDict with a split, not {data!r:.60}. Read it with load_data.")


def record_of(data: "DatasetDict") -> DatasetRecord:
    """The record of `data`, with defaults for what it lacks."""
    record: DatasetRecord = {
        "name": None,
        "source_language": None,
        "target_language": None,
        "protocol": "strict",
        "steps": [],
    }
    for rows in data.values():
        if rows.info.description.startswith(_PREFIX):
            # Concatenating datasets joins their descriptions with blank lines.
            record |= json.loads(rows.info.description.removeprefix(_PREFIX).split("\n")[0])
            break
    return record


def with_record(data: "DatasetDict", changes: Mapping[str, Any]) -> "DatasetDict":
    """A copy of `data` whose record has these `changes`."""
    description = _PREFIX + json.dumps({**record_of(data), **changes})
    copies = type(data)({str(split): rows.with_format(None) for split, rows in data.items()})
    for rows in copies.values():
        rows.info.description = description
    return copies


def with_step(result: "DatasetDict", before: "DatasetDict", step: Step) -> "DatasetDict":
    """`result`, with the record of `before` and the step that led from one to the other."""
    record = record_of(before)
    sizes = {str(split): len(rows) for split, rows in result.items()}
    return with_record(result, {**record, "steps": [*record["steps"], {**step, "rows": sizes}]})


def describe_data(data: "DatasetDict", rows: int = 2) -> Description:
    """Summarise a dataset, as `sagkit data show` does.

    Args:
        data: A dataset from `load_data`.
        rows: How many example rows to include from each split.

    Returns:
        The dataset's record of its origin and steps, with its `splits` and their sizes, how many rows of each are
        `unanswered`, `columns` and `examples`.
    """
    from sagkit.data.schema.answers import answer_flags

    require_dataset(data)
    return {
        **record_of(data),
        "splits": {split: len(table) for split, table in data.items()},
        "unanswered": {split: answer_flags(table).count(False) for split, table in data.items()},
        "columns": list(dict.fromkeys(name for table in data.values() for name in table.column_names)),
        "examples": {
            split: [table[number] for number in range(min(rows, len(table)))] for split, table in data.items()
        },
    }


def language_of(record: DatasetRecord) -> str | None:
    """The answers' language, if it is a programming language that sagkit supports."""
    return record["target_language"] if record.get("target_language") in LANGUAGES else None


def languages_of(named: str | None, *records: DatasetRecord) -> tuple[str | None, str | None]:
    """The sources' and the answers' languages: those that a user `named`, or else the first that a record has."""
    given = checked_languages(named) if named else {}
    sources = [given.get("source_language"), *(record["source_language"] for record in records)]
    targets = [given.get("target_language"), *map(language_of, records)]
    return next(filter(None, sources), None), next(filter(None, targets), None)


def protocol_for(record: DatasetRecord, run_protocol: str = "strict") -> str:
    """The scoring protocol: a benchmark's published one, or else `strict`.

    Folders from release 0.1 record `conala` for a user's own data too. That holds only for a run that was trained so.
    """
    is_published = record["protocol"] != "conala" or "modified_files" in record
    return record["protocol"] if is_published or run_protocol == "conala" else "strict"


def template_of(record: DatasetRecord) -> str | None:
    """The `--source-template` that made the sources."""
    return read["options"].get("source-template") if (read := record.get("read")) else None
