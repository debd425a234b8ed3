"""Writing a dataset for other trainers, with the prompts that sagkit's own training gives a decoder-only model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from datasets import DatasetDict

from sagkit.core.errors import SagkitError, choices
from sagkit.core.progress import note
from sagkit.core.records import Json
from sagkit.core.storage import require_new_file, write_json_lines
from sagkit.data.schema.record import language_of, record_of
from sagkit.data.schema.rows import table_of
from sagkit.execution.settings import Execution
from sagkit.generators.prompts import Prompt
from sagkit.languages.equivalence import is_reference
from sagkit.languages.table import LANGUAGE_NAMES, checked_language
from sagkit.metrics.items import scored_row
from sagkit.metrics.passes import TestRunner
from sagkit.models.chat_template import PLAIN_TEMPLATE, template_parts

Format = Literal["prompt-completion", "messages", "preference"]


def _fail_their_tests(rows: Sequence[Json], language: str | None, execute: Execution) -> list[bool | None]:
    """None where the tests cannot judge."""
    items = [scored_row(f"The row {row['id']!r}", row) for row in rows]
    items = [
        replace(item, samples=(row["draft"],), tests=item.tests or item.public_tests)
        for item, row in zip(items, rows, strict=True)
    ]
    if all(item.several_answers for item in items):
        return [None] * len(rows)
    if not (language or all(isinstance(test, str) for item in items for test in item.tests)):
        raise SagkitError(f"The drafts are run against their rows' tests. Add --language: {LANGUAGE_NAMES}.")
    verdicts = TestRunner(execute, language or "python", items).run(items)[1].verdicts
    return [row[0].verdict != "passed" if row else None for row in verdicts]


def _with_wrong_drafts(rows: Sequence[Json], language: str | None, execute: Execution) -> list[Json]:
    if "draft" not in rows[0]:
        raise SagkitError("A preference needs a draft to reject. Make some with `sagkit augment --mode sag`.")
    causes = [
        "have no draft"
        if not (row["draft"] or "").strip()
        else "equal a reference" * is_reference(row["draft"], row["references"], language)
        for row in rows
    ]
    tested = [at for at, row in enumerate(rows) if not causes[at] and (row.get("tests") or row.get("public_tests"))]
    failures = _fail_their_tests([rows[at] for at in tested], language, execute) if tested else []
    for at, fails in zip(tested, failures, strict=True):
        causes[at] = "have tests that cannot judge" if fails is None else "" if fails else "pass their tests"
    left_out = ", ".join(f"{count:,} {cause}" for cause, count in Counter(filter(None, causes)).items())
    if all(causes):
        raise SagkitError(f"No draft is wrong, so there is nothing to reject: {left_out}.")
    if left_out:
        note(f"Rows left out: {left_out}.")
    return [row for row, cause in zip(rows, causes, strict=True) if not cause]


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
    """Write a `split` as JSON Lines for trl, Axolotl or LLaMA-Factory, and return the number of lines.

    `template` goes round each prompt but for `messages`. For `preference`, drafts are run against any tests, in the
    sandbox and by the settings of `execute`.
    """
    if format not in get_args(Format):
        raise SagkitError(f"There is no format {format!r}. {choices(format, get_args(Format))}")
    if split not in data:
        raise SagkitError(f"The data has no {split} split, only {', '.join(data)}. Name one with --split.")
    if template is not None and format == "messages":
        raise SagkitError("Messages take their model's chat template. Leave out --template.")
    require_new_file(path := Path(output).expanduser())
    head, tail = template_parts(PLAIN_TEMPLATE if template is None else template)
    if not (rows := [row for row in table_of(data[split]).to_pylist() if row["target"].strip()]):
        raise SagkitError(f"The {split} rows have no answers to learn from.")
    if blank := len(data[split]) - len(rows):
        note(f"{blank:,} row(s) have no answer, and are left out.")
    lines: list[Json]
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
