"""Reading a `ScoredRow` from a dataset's row or a line of a predictions file, whatever its columns are called."""

from collections.abc import Mapping, Sequence
from typing import Any

from sagkit.data.schema.columns import folded
from sagkit.data.schema.text import checked_text, label_of
from sagkit.execution.rows import ScoredRow, WholeProgram, references_of, texts_of

__all__ = ["CARRIED", "ORACLES", "PREDICTION_KEYS", "REFERENCE_KEYS", "ScoredRow", "scored_row"]

# The last two are HumanEval's and EvalPlus's.
PREDICTION_KEYS = ("prediction", "predictions", "completion", "solution")
REFERENCE_KEYS = ("references", "reference", "target", "snippet")
_TEXTS = ("source", "code_prefix", "code_suffix")
_LABELS = ("id", "group", "task_id", "entry_point", "database")
# What a row carries into a file of predictions, so that the file can be scored alone.
CARRIED = (*_LABELS, *_TEXTS, "tests", "public_tests", "tolerance", "several_answers")
# The oracles, which see the answers while a prediction is made.
ORACLES = ("rerank", "masks", "rerank+masks")


def _samples(values: Mapping[str, Any], keys: Sequence[str], place: str) -> tuple[str, ...]:
    if key := next((key for key in map(folded, keys) if key in values), None):
        return tuple(map(WholeProgram if key == "solution" else str, texts_of(values[key], "prediction", place)))
    if not {"code", "signature", "task_id"} <= values.keys():
        return ()
    # AixBench's own file, whose `code` may be only what follows the signature.
    code = checked_text(values["code"] or "{\n}", "prediction", place)
    return (f"{values['signature']} {code}" if code.lstrip().startswith(("{", "throws")) else code,)


def scored_row(
    place: str,
    row: Mapping[str, Any],
    reference_keys: Sequence[str] = REFERENCE_KEYS,
    prediction_keys: Sequence[str] = PREDICTION_KEYS,
) -> ScoredRow:
    values = {folded(key): value for key, value in row.items()}
    reference = next((key for key in map(folded, reference_keys) if key in values), None)
    texts = {key: values[key] for key in _TEXTS if isinstance(values.get(key), str)}
    return ScoredRow(
        place,
        _samples(values, prediction_keys, place),
        references_of(values[reference], place) if reference else (),
        tests=values.get("tests"),
        tolerance=values.get("tolerance"),
        several_answers=label_of(values.get("several_answers")).lower() in ("true", "1") or None,
        public_tests=values.get("public_tests"),
        **texts | {key: label_of(values.get(key)) for key in _LABELS},
        oracle=oracle if (oracle := values.get("oracle")) in ORACLES else "",
    )
