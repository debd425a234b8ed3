"""Export to JSON Lines for supervised fine-tuning or DPO in other trainers, with sagkit's own prompts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from datasets import DatasetDict

from sagkit.core.errors import SagkitError, choices
from sagkit.core.progress import note
from sagkit.core.storage import require_new_file, write_json_lines
from sagkit.data.schema.record import language_of, record_of, require_dataset
from sagkit.data.schema.rows import Row, rows_of
from sagkit.execution.rows import scored_row
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import Verdict
from sagkit.execution.verifier import TestVerifier
from sagkit.generators.prompts import Prompt
from sagkit.languages.equivalence import is_reference
from sagkit.languages.table import checked_language
from sagkit.models.chat_template import PLAIN_TEMPLATE, template_parts

Format = Literal["prompt-completion", "messages", "preference"]


def _verdicts(rows: Sequence[Row], language: str | None, execute: Execution) -> list[Verdict | None]:
    """The verdict on each row's draft, by its tests or else its public tests."""
    scored = [scored_row(f"The row {row['id']!r}", row) for row in rows]
    scored = [replace(row, tests=row.tests or row.public_tests) for row in scored]
    if all(row.several_answers for row in scored):
        return [None] * len(rows)
    if all(isinstance(test, str) for row in scored for test in row.tests):
        language = language or "python"  # Assertions are Python's unless the data says otherwise.
    drafts = [row["draft"] or "" for row in rows]
    return TestVerifier(scored, language, execute).verify(list(enumerate(drafts)))


def _with_wrong_drafts(rows: Sequence[Row], language: str | None, execute: Execution) -> list[Row]:
    if "draft" not in rows[0]:
        raise SagkitError("A preference needs a draft to reject. Make some with `sagkit augment --mode sag`.")
    reasons: dict[int, str] = {}  # Why a row is left out.
    tested: dict[int, Row] = {}
    for index, row in enumerate(rows):
        if not (draft := row["draft"] or "").strip():
            reasons[index] = "have no draft"
        elif is_reference(draft, row["references"], language):
            reasons[index] = "equal a reference"
        elif row.get("tests") or row.get("public_tests"):
            tested[index] = row
    for index, verdict in zip(tested, _verdicts(list(tested.values()), language, execute), strict=True):
        if verdict is None or verdict.passed:
            reasons[index] = "pass their tests" if verdict else "have tests that cannot judge"
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in Counter(reasons.values()).items())
    if len(reasons) == len(rows):
        raise SagkitError(f"No draft is wrong, so there is nothing to reject: {left_out}.")
    if left_out:
        note(f"Rows left out: {left_out}.")
    return [row for index, row in enumerate(rows) if index not in reasons]


def export(
    data: DatasetDict,
    output: str | Path,
    *,
    format: Format,
    split: str = "train",
    template: str | None = None,
    language: str | None = None,
    execute: Execution | None = None,
) -> int:
    """Write one split as JSON Lines for trl, Axolotl or LLaMA-Factory.

    Args:
        data: A dataset from `load_data` or from a transform. Rows with no answer are left out.
        output: The new file.
        format: "prompt-completion" or "messages" for supervised fine-tuning. "preference" has the answer as `chosen`
            and the draft as `rejected`, and leaves out drafts that equal a reference or pass their tests.
        split: The split to write.
        template: The text around each prompt, with `{prompt}` in it. "messages" takes none.
        language: The answers' language, for "preference". The default is the one that `data` records.
        execute: The sandbox's settings, for running the drafts' tests.

    Returns:
        The number of lines written.
    """
    require_dataset(data)
    if format not in get_args(Format):
        raise SagkitError(f"There is no format {format!r}. {choices(format, get_args(Format))}")
    if split not in data:
        raise SagkitError(f"The data has no {split} split, only {', '.join(data)}. Name one with --split.")
    if template is not None and format == "messages":
        raise SagkitError("Messages take their model's chat template. Leave out --template.")
    require_new_file(path := Path(output).expanduser())
    head, tail = template_parts(PLAIN_TEMPLATE if template is None else template)
    if not (rows := [row for row in rows_of(data[split]) if row["target"].strip()]):
        raise SagkitError(f"The {split} rows have no answers to learn from.")
    if blank := len(data[split]) - len(rows):
        note(f"{blank:,} row(s) have no answer, and are left out.")
    lines: list[dict[str, object]]
    if format == "preference":
        language = checked_language(language) if language else language_of(record_of(data))
        wrong = _with_wrong_drafts(rows, language, execute or Execution())
        triples = dict.fromkeys((head + row["source"] + tail, row["target"], row["draft"]) for row in wrong)
        lines = [dict(zip(("prompt", "chosen", "rejected"), triple, strict=True)) for triple in triples]
    else:
        pairs = [(Prompt.from_row(row).message, row["target"]) for row in rows]
        lines = [
            {"messages": [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]}
            if format == "messages"
            else {"prompt": head + asked + tail, "completion": answer}
            for asked, answer in pairs
        ]
    write_json_lines(path, lines, replace=False)
    return len(lines)
