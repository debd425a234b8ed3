"""The dataset audit: leaks between splits, duplicates, targets that do not parse, and text lengths."""

from collections.abc import Collection

from datasets import Dataset, DatasetDict

from sagkit.core.records import Record
from sagkit.data.overlap.split_comparison import TEXT_PARTS, Overlap, SplitComparison, exact_overlap, held_out
from sagkit.data.schema.record import record_of
from sagkit.data.schema.rows import column, quantiles
from sagkit.languages.syntax import parses

_EXAMPLES = 5


class NearOverlap(Overlap):
    rows: int
    near: dict[str, int]
    examples: list[str]


class Duplicates(Record):
    exact: int
    near: int


class Unparsable(Record):
    rows: int
    examples: list[str]


class DataAudit(Record):
    name: str | None
    splits: dict[str, int]
    similarity: float
    overlap: dict[str, NearOverlap]
    test_in_validation: NearOverlap | None
    duplicates: dict[str, Duplicates]
    language: str | None
    unparsable: dict[str, Unparsable] | None
    lengths: dict[str, dict[str, dict[str, int]]]


def _first_ids(rows: Dataset, numbers: Collection[int]) -> list[str]:
    return column(rows.select(sorted(numbers)[:_EXAMPLES]), "id") if numbers else []


def _unparsable(rows: Dataset, language: str) -> Unparsable:
    answers = {number: code for number, code in enumerate(column(rows, "target")) if code.strip()}
    broken = [number for number, whole in zip(answers, parses(answers.values(), language), strict=True) if not whole]
    return Unparsable(rows=len(broken), examples=_first_ids(rows, broken))


def audit_rows(data: DatasetDict, language: str | None, similarity: float) -> DataAudit:
    comparison, held = SplitComparison(data), held_out(data)

    def overlap(seen: str, split: str) -> NearOverlap:
        near = {part: comparison.near(part, seen, split, similarity).held for part in TEXT_PARTS}
        return NearOverlap(
            **exact_overlap(comparison, seen, split).as_dict(),
            rows=len(data[split]),
            near={part: len(rows) for part, rows in near.items()},
            examples=_first_ids(data[split], comparison.exact("target", seen, split).held or near["target"]),
        )

    def duplicates(split: str) -> Duplicates:
        exact, near = comparison.exact_repeats(split), comparison.near_repeats(split, similarity)
        return Duplicates(exact=len(exact), near=len(near))

    return DataAudit(
        name=record_of(data)["name"],
        splits={split: len(rows) for split, rows in data.items()},
        similarity=similarity,
        overlap={split: overlap("train", split) for split in held if "train" in data},
        test_in_validation=overlap("validation", "test") if len(held) == 2 else None,
        duplicates={split: duplicates(split) for split in data},
        language=language,
        unparsable={split: _unparsable(rows, language) for split, rows in data.items()} if language else None,
        lengths={
            split: {
                "source": quantiles(list(map(len, column(rows, "source")))),
                "target": quantiles([len(code) for code in column(rows, "target") if code.strip()] or [0]),
            }
            for split, rows in data.items()
        },
    )
