"""The audit: what is wrong with a dataset, found before training on it."""

from pathlib import Path
from typing import Any

from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.data.minhash import MIN_SIMILARITY, SIMILARITY
from sagkit.data.overlap import TEXT_PARTS, SplitComparison, exact_overlap, held_out
from sagkit.data.record import record_of
from sagkit.data.rows import column, spread
from sagkit.languages.syntax import LANGUAGES, checked_language, parses

_EXAMPLES = 5


def _first_ids(rows: Dataset, numbers: Any) -> list[str]:
    return column(rows.select(sorted(numbers)[:_EXAMPLES]), "id") if numbers else []


def _overlap(comparison: SplitComparison, data: DatasetDict, seen: str, held: str, similarity: float) -> dict[str, Any]:
    near = {part: comparison.near(part, seen, held, similarity).held for part in TEXT_PARTS}
    return {
        "rows": len(data[held]),
        **exact_overlap(comparison, seen, held),
        "near": {part: len(rows) for part, rows in near.items()},
        "examples": _first_ids(data[held], comparison.exact("target", seen, held).held or near["target"]),
    }


def _unparsable(rows: Dataset, language: str) -> dict[str, Any]:
    broken = [number for number, whole in enumerate(parses(column(rows, "target"), language)) if not whole]
    return {"rows": len(broken), "examples": _first_ids(rows, broken)}


def _tokenizer_report(data: DatasetDict, name: str, max_input: int, max_output: int) -> dict[str, Any]:
    from sagkit.models.coverage import losses
    from sagkit.models.loading import tokenizers_of

    shipped, ours = tokenizers_of(name, data.get("train"))
    splits = {}
    for split, rows in data.items():
        targets = column(rows, "target")
        added = len(ours.start) + 1
        inputs, outputs = (
            [len(ids) + added for ids in ours.encode(texts)] for texts in (column(rows, "source"), targets)
        )
        splits[split] = {
            "as_shipped": losses(shipped, targets),
            "in_sagkit": losses(ours, targets),
            "source_tokens": spread(inputs),
            "target_tokens": spread(outputs),
            "cut_sources": sum(length > max_input for length in inputs),
            "cut_targets": sum(length > max_output for length in outputs),
        }
    return {"name": name, "max_input_tokens": max_input, "max_output_tokens": max_output, "splits": splits}


def audit(
    data: DatasetDict,
    *,
    language: str | None = None,
    similarity: float = SIMILARITY,
    tokenizer: str | Path | None = None,
    max_input_tokens: int = 512,
    max_output_tokens: int = 512,
) -> dict[str, Any]:
    """Leaks between splits, duplicates, targets that do not parse, and lengths, for data from `load_data`.

    `language` defaults to the one that the data records. With a `tokenizer` (a Hub id, a checkpoint or run
    folder, or "scratch"), the report also says what it would lose, and what the two limits would cut.
    """
    if not MIN_SIMILARITY <= similarity <= 1:
        raise SagkitError(f"--similarity must be from {MIN_SIMILARITY} to 1, not {similarity}.")
    if min(max_input_tokens, max_output_tokens) < 1:
        raise SagkitError("--max-input-tokens and --max-output-tokens must be 1 or more.")
    record = record_of(data)
    recorded = record["target_language"] if record["target_language"] in LANGUAGES else None
    language = checked_language(language) if language else recorded
    data = DatasetDict({split: rows for split, rows in data.items() if len(rows)})
    tokens = tokenizer and _tokenizer_report(data, str(tokenizer), max_input_tokens, max_output_tokens)
    comparison, held = SplitComparison(data), held_out(data)
    return {
        "name": record["name"],
        "splits": {split: len(rows) for split, rows in data.items()},
        "similarity": similarity,
        "overlap": {split: _overlap(comparison, data, "train", split, similarity) for split in held if "train" in data},
        "test_in_validation": _overlap(comparison, data, "validation", "test", similarity) if len(held) == 2 else None,
        "duplicates": {
            split: {
                "exact": len(comparison.exact_repeats(str(split))),
                "near": len(comparison.near_repeats(str(split), similarity)),
            }
            for split in data
        },
        "language": language,
        "unparsable": language and {split: _unparsable(rows, language) for split, rows in data.items()},
        "lengths": {
            split: {side: spread(list(map(len, column(rows, side)))) for side in ("source", "target")}
            for split, rows in data.items()
        },
        "tokenizer": tokens or None,
    }
