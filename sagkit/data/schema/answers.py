"""Rows with no answer, whose target is blank: telling them from the rest, and the error of a job that needs answers."""

from collections.abc import Container, Iterable

from datasets import Dataset

from sagkit.core.errors import SagkitError
from sagkit.data.schema.cells import listed_cell
from sagkit.data.schema.columns import DATABASE_COLUMNS, KNOWN_PAIRS, folded
from sagkit.data.schema.rows import (
    DRAFT_COLUMNS,
    TARGET_VERDICT_COLUMNS,
    TYPES,
    Row,
    cells,
    each_cell,
    has_answers,
    with_columns,
)

# Why self-training leaves out an unanswered row. Only the step that prepares its rows counts this.
SOURCE_IS_ANSWERED = "source_is_answered"
_ABOUT_ANSWERS = ("target_model", *TARGET_VERDICT_COLUMNS, "reference_verdicts", "judged_drafts")
_PROMPT_PARTS = ("input", "system", "history", *(asked for asked, _ in KNOWN_PAIRS))
_NEVER_ANSWERS = {*TYPES, *Row.__annotations__, *DATABASE_COLUMNS, *_PROMPT_PARTS, "test", "test_list"}


def answer_flags(rows: Dataset) -> list[bool]:
    """Whether each row has an answer."""
    return [bool(target and target.strip()) for target in each_cell(rows, "target")]


def scorable_flags(rows: Dataset) -> list[bool]:
    """Whether each row has an answer or tests, by which a prediction could be scored."""
    tests = (
        cell.strip() and listed_cell(cell) != [] if isinstance(cell, str) else cell for cell in cells(rows, "tests")
    )
    return [has_answer or bool(own) for has_answer, own in zip(answer_flags(rows), tests, strict=True)]


def answered_rows(rows: Dataset) -> Dataset:
    flags = answer_flags(rows)
    return rows if all(flags) else rows.select([row for row, has_answer in enumerate(flags) if has_answer])


def without_answers(rows: Dataset, numbers: Container[int] | None = None) -> Dataset:
    """A copy of `rows` in which all rows, or those with these `numbers`, have no answer and no trace of one."""
    kept = [numbers is not None and at not in numbers for at in range(len(rows))]
    blanks: dict[str, object] = {"target": "", "references": [""]}
    blanks |= dict.fromkeys({*_ABOUT_ANSWERS, *DRAFT_COLUMNS} & set(rows.column_names))
    columns = {
        name: [cell if is_kept else blank for cell, is_kept in zip(cells(rows, name), kept, strict=True)]
        for name, blank in blanks.items()
    }
    return with_columns(rows, columns).select_columns(rows.column_names)


def column_advice(names: Iterable[str]) -> str:
    """A sentence that lists the columns which might hold answers, or "" if there are none."""
    others = [name for name in names if folded(name) not in _NEVER_ANSWERS]
    return f"If answers are in one of {str(others)[:300]}, name it with --target-column." if others else ""


def missing_answers(job: str, rows: Dataset, split: str = "train") -> str:
    """The message for a `job` that needs answers, where these rows have none."""
    advice = column_advice(rows.column_names) or "Add a column of them, and name it with --target-column."
    return f"The {split} rows have no reference answers, which {job} needs. {advice}"


def require_answers(job: str, rows: Dataset) -> None:
    """Refuse training rows that have no answer at all."""
    if not has_answers(rows):
        raise SagkitError(
            f"{missing_answers(job, rows)} To have a model write them, run `sagkit augment` with --mode sag "
            "--mode verify --mode accept."
        )
