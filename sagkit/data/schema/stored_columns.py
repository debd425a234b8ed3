"""Reading back the columns that sagkit's transforms write, from files that hold their lists and nulls as text."""

import math
from typing import Any

import pyarrow as pa

from sagkit.core.errors import SagkitError
from sagkit.data.schema.cells import listed_cell
from sagkit.data.schema.rows import CORE_COLUMNS, JUDGED, TYPES
from sagkit.data.schema.text import label_of

_STORED = {name: kind for name, kind in TYPES.items() if name not in (*CORE_COLUMNS, "draft")}
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
# A text that may rightly be empty, and the column that says whether the row has it at all.
_PART_OF = {
    "masked_draft": "mask_spans",
    **{f"{side}_{name}": f"{side}_verdict" for side in ("draft", "target") for name in JUDGED[1:]},
}


def is_null(value: Any) -> bool:
    """pandas holds a missing value as NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _restored(row: dict[str, Any], name: str, place: str) -> Any:
    value, kind = row[name], _STORED[name]
    if is_null(value) or value == "":
        return "" if name in _PART_OF and label_of(row.get(_PART_OF[name])) else None
    if pa.types.is_boolean(kind):
        value = _TRUTH.get(label_of(value).lower(), value)
    elif pa.types.is_list(kind):
        value = listed_cell(value) if isinstance(value, str) else value
        if not isinstance(value, list):
            raise SagkitError(f"{place}: {name} must be a list, and in a text cell a JSON list. Mend or remove it.")
    return value


def _check_masks(row: dict[str, Any], place: str) -> None:
    spans = row.get("mask_spans") or []
    edges = [edge for span in spans if isinstance(span, list) and len(span) == 2 for edge in span if type(edge) is int]
    bounded = [0, *edges, len(row.get("draft") or "")]
    if len(edges) != 2 * len(spans) or bounded != sorted(bounded):
        raise SagkitError(f"{place}: mask_spans must be [start, end] pairs inside the draft, in order.")


def _check_judged_drafts(row: dict[str, Any], place: str) -> None:
    for draft in row.get("judged_drafts") or ():
        if not (isinstance(draft, dict) and all(isinstance(draft.get(key), str) for key in ("code", "verdict"))):
            raise SagkitError(f"{place}: each of judged_drafts needs its code and verdict, as texts. Mend the row.")


def restore_columns(row: Any, place: str) -> None:
    """Give those of sagkit's optional columns that `row` has their own types, in place."""
    row |= {name: _restored(row, name, place) for name in row if name in _STORED}
    _check_masks(row, place)
    _check_judged_drafts(row, place)
