"""The HTML page of a dataset: its yield, verdicts and diversity, and rows to browse."""

from pathlib import Path

from datasets import DatasetDict

from sagkit.cards.browsing import listing_of
from sagkit.cards.origins import shown_settings
from sagkit.cards.privacy import redact
from sagkit.cards.quality import quality_of
from sagkit.core.errors import SagkitError
from sagkit.data.overlap.draft_leaks import oracle_caution
from sagkit.data.schema.record import record_of, require_dataset
from sagkit.data.schema.rows import CORE_COLUMNS
from sagkit.pages.rendering import render_page

_SYNTHETIC = "The data is sagkit's demo task, filled in from templates, and says nothing about real code."


def write_dataset_page(path: Path, data: DatasetDict, name: str | None, *, shows_rows: bool) -> None:
    require_dataset(data)
    record, data = redact(record_of(data)), DatasetDict({split: rows for split, rows in data.items() if len(rows)})
    if not data or not all(set(CORE_COLUMNS) <= set(rows.column_names) for rows in data.values()):
        raise SagkitError("The data has no rows in sagkit's schema. Pass it to load_data first.")
    render_page(
        "dataset",
        path,
        name=name or record["name"] or "A dataset",
        record=record,
        quality=quality_of(data, names_rows=shows_rows),
        cautions=list(filter(None, [oracle_caution(record), record.get("synthetic") and _SYNTHETIC])),
        listing=listing_of(data) if shows_rows else None,
        shown_settings=shown_settings,
    )
