"""Export to JSON Lines for supervised fine-tuning or DPO in other trainers, with sagkit's own prompts."""

from pathlib import Path
from typing import Literal, get_args

from datasets import DatasetDict

from sagkit.core.errors import SagkitError, choices
from sagkit.core.progress import note, warn
from sagkit.core.storage import require_new_file, write_json_lines
from sagkit.data.overlap.draft_leaks import model_inputs, oracle_caution
from sagkit.data.schema.judgements import FAILED
from sagkit.data.schema.record import language_of, record_of, require_dataset
from sagkit.data.schema.rows import rows_of
from sagkit.data.training_rows import repeats_of_test
from sagkit.execution.settings import Execution
from sagkit.generators.prompts import Prompt
from sagkit.languages.table import checked_language
from sagkit.models.chat_template import PLAIN_TEMPLATE, template_parts
from sagkit.transforms.preferences import preferences

Format = Literal["prompt-completion", "messages", "preference"]


def _without_test_repeats(data: DatasetDict) -> DatasetDict:
    if not (repeats := repeats_of_test(data)):
        return model_inputs(data)
    note(f"{len(repeats):,} training row(s) repeat a test row, and are left out. --keep-test-repeats keeps them.")
    train = data["train"].select([row for row in range(len(data["train"])) if row not in repeats])
    return model_inputs(DatasetDict({**data, "train": train}), decontaminated=True)


def export(
    data: DatasetDict,
    output: str | Path,
    *,
    format: Format,
    split: str = "train",
    template: str | None = None,
    language: str | None = None,
    execute: Execution | None = None,
    keep_test_repeats: bool = False,
) -> int:
    """Write one split as JSON Lines for trl, Axolotl or LLaMA-Factory.

    Args:
        data: A dataset from `load_data` or from a transform. Drafts and masks that were made from held-out answers are
            left out, and so are the rows with no answer, unless a passing draft can stand in for it in a preference.
        output: The new file.
        format: "prompt-completion" or "messages" for supervised fine-tuning. "preference" has a passing answer or
            draft as `chosen`, and a draft of the same source that is shown to be wrong as `rejected`.
        split: The split to write.
        template: The text around each prompt, with `{prompt}` in it. "messages" takes none.
        language: The answers' language, for "preference". The default is the one that `data` records.
        execute: The sandbox's settings, for running the drafts' tests.
        keep_test_repeats: Whether to keep the training rows that repeat a test row, and the drafts made from them.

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
    record = record_of(data)
    data = model_inputs(data) if keep_test_repeats else _without_test_repeats(data)
    if split != "train" and (caution := oracle_caution(record)):
        warn(caution)
    lines: list[dict[str, object]]
    if format == "preference":
        language = checked_language(language) if language else language_of(record)
        lines = [
            {"prompt": head + source + tail, "chosen": chosen, "rejected": rejected}
            for source, chosen, rejected in preferences(data[split], record, language, execute or Execution())
        ]
    else:
        if not (rows := [row for row in rows_of(data[split]) if row["target"].strip()]):
            raise SagkitError(
                f"The {split} rows have no answers to learn from. Name their column with --target-column, or make "
                "some with `sagkit augment --mode sag --mode verify --mode accept`."
            )
        if blank := len(data[split]) - len(rows):
            note(f"{blank:,} row(s) have no answer, and are left out.")
        if failing := sum(row.get("target_verdict") == FAILED for row in rows):
            warn(f"{failing:,} of these answers failed --mode verify. `sagkit augment --mode filter` can remove them.")
        pairs = [(Prompt.from_row(row).message, row["target"]) for row in rows]
        lines = [
            {"messages": [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]}
            if format == "messages"
            else {"prompt": head + asked + tail, "completion": answer}
            for asked, answer in pairs
        ]
    write_json_lines(path, lines, replace=False)
    return len(lines)
