"""What a dataset records about itself: its origin, languages, default protocol and transforms.

The record travels as JSON in each split's `info.description`, which `datasets` carries through `map`,
`filter` and `select`.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sagkit.languages.table import LANGUAGES

if TYPE_CHECKING:
    from datasets import DatasetDict

_PREFIX = "sagkit record: "


def record_of(data: "DatasetDict") -> dict[str, Any]:
    record: dict[str, Any] = {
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
    description = _PREFIX + json.dumps({**record_of(data), **changes})
    copies = type(data)({str(split): rows.with_format(None) for split, rows in data.items()})
    for rows in copies.values():
        rows.info.description = description
    return copies


def with_step(result: "DatasetDict", before: "DatasetDict", step: Mapping[str, Any]) -> "DatasetDict":
    """`result`, with the record of `before` and the step that led from one to the other."""
    record = record_of(before)
    sizes = {str(split): len(rows) for split, rows in result.items()}
    return with_record(result, {**record, "steps": [*record["steps"], {**step, "rows": sizes}]})


def describe_data(data: "DatasetDict", rows: int = 2) -> dict[str, Any]:
    """What `data` records of its origin and steps, with its split sizes, columns and each split's first `rows`."""
    return {
        **record_of(data),
        "splits": {split: len(table) for split, table in data.items()},
        "columns": list(dict.fromkeys(name for table in data.values() for name in table.column_names)),
        "examples": {
            split: [table[number] for number in range(min(rows, len(table)))] for split, table in data.items()
        },
    }


def language_of(record: Mapping[str, Any]) -> str | None:
    return record["target_language"] if record.get("target_language") in LANGUAGES else None


def protocol_for(record: Mapping[str, Any], run_protocol: str = "strict") -> str:
    """A benchmark's published protocol. Other data takes `strict`, unless it is for a run that had another."""
    if record["protocol"] not in ("strict", "conala") or "modified_files" in record:
        return str(record["protocol"])
    return "strict" if run_protocol == "strict" else "conala"


def template_of(record: Mapping[str, Any]) -> str | None:
    """The `--source-template` that made the sources."""
    template: str | None = (record.get("read") or {}).get("options", {}).get("source-template")
    return template
