"""A reward function for reinforcement learning, which runs each completion in the sandbox."""

from collections.abc import Mapping, Sequence
from typing import Any

from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.core.store import Store
from sagkit.data.schema.judgements import rows_by_source
from sagkit.data.schema.record import language_of, record_of, require_dataset
from sagkit.data.schema.rows import DRAFT_COLUMNS, rows_of, with_columns
from sagkit.data.training_rows import repeats_of_test
from sagkit.data.yields import commonest_skips
from sagkit.execution.dataset_verifier import NO_CHECK, has_tests
from sagkit.execution.verifier import in_this_process
from sagkit.generators.prompts import Prompt, Task
from sagkit.models.chat_template import PLAIN_TEMPLATE, template_parts
from sagkit.transforms.verify import Verify

Text = str | Sequence[Mapping[str, Any]]


def _text(given: Text) -> str:
    """A text, or the last message of a chat."""
    content = given if isinstance(given, str) else given[-1].get("content") or "" if given else ""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


class Reward:
    """A reward function for trl's `GRPOTrainer`. A completion gets 1 if `Verify` would pass it, and otherwise 0.

    Args:
        data: A dataset from `load_data`, which names its languages. Its rows need tests, an SQL database and answer,
            or a source that can be run.
        settings: Those of `Verify`, such as `ignore_edges` or `execution`.
    """

    __name__ = "verified"  # trl logs the rewards under this name.

    def __init__(self, data: DatasetDict, **settings: Any) -> None:
        require_dataset(data)
        self._data, verify = data, Verify(**settings)
        self._verifier = verify.verifier(data, Store())
        verify.check(data)
        self._rows = {row["source"]: row for rows in data.values() for row in rows_of(rows)}

    def dataset(self, split: str = "train", *, chat: bool = True, template: str | None = None) -> Dataset:
        """Return the rows for the trainer, each with its `prompt`.

        Rows that cannot be verified are left out, and so are the training rows that repeat a test row.

        Args:
            split: The split to take.
            chat: Whether a prompt is a list of messages that state the task, for an instruction-tuned model. Otherwise
                it is the source in the `template`, as a model that sagkit trained has seen it.
            template: The text around each source, with `{prompt}` in it. It implies `chat=False`.
        """
        if split not in self._data:
            raise SagkitError(f"The data has no {split} split, only {', '.join(self._data)}.")
        rows, repeats = self._data[split], repeats_of_test(self._data) if split == "train" else set()
        rows = rows.select([numbers[0] for numbers in rows_by_source(rows) if numbers[0] not in repeats])
        if not len(rows):
            raise SagkitError("Every training row repeats a test row. Check that train is not a copy of test.")
        with in_this_process():
            reasons = self._verifier.skip_reasons(list(map(self._verifier.problem, rows_of(rows))))
        if all(reasons):
            raise SagkitError(f"No {split} row can be verified: {commonest_skips(reasons)}.")
        if count := sum(map(bool, reasons)):
            note(f"{count:,} of {len(rows):,} {split} rows cannot be verified, and are left out.")
        rows = with_columns(
            rows.select([at for at, why in enumerate(reasons) if not why]), {}, (*DRAFT_COLUMNS, "prompt")
        )
        record, (head, tail) = record_of(self._data), template_parts(template or PLAIN_TEMPLATE)
        task, is_chat = Task(record["source_language"], language_of(record), is_untuned=True), chat and not template
        prompts = [
            task.applied(Prompt(source)).chat() if is_chat else head + source + tail for source in rows["source"]
        ]
        return rows.add_column("prompt", prompts, new_fingerprint=None)

    def __call__(self, prompts: Sequence[Text], completions: Sequence[Text], **columns: Any) -> list[float | None]:
        """Reward each completion. It is None, which trl leaves out, for a row that cannot be verified.

        Args:
            prompts: Texts or chats. They are the sources if there is no `source` column.
            completions: Texts or chats. The code is taken out of any Markdown and prose.
            columns: The rows' other columns, each with a value for each completion. Those that are missing are taken
                from the data's row of that source. Other keywords are ignored.
        """
        if len(prompts) != len(completions):
            raise SagkitError(f"There are {len(prompts):,} prompts and {len(completions):,} completions.")
        listed = {name: own for name, own in columns.items() if isinstance(own, list) and len(own) == len(prompts)}
        rows = [
            {"source": _text(prompt)} | {name: cells[at] for name, cells in listed.items()}
            for at, prompt in enumerate(prompts)
        ]
        verifier = self._verifier
        problems = [verifier.problem({**self._rows.get(row["source"], {}), **row}) for row in rows]
        if problems and all(problem.pair == NO_CHECK and not has_tests(problem) for problem in problems):
            raise SagkitError(
                f"These rows have nothing to be checked by, only the columns {sorted(rows[0])}. Train on "
                "reward.dataset(), or give each row its `tests`, or a `source` that the reward's data has."
            )
        trials = [
            verifier.trial(problem, _text(completion))
            for problem, completion in zip(problems, completions, strict=True)
        ]
        with in_this_process():
            results = zip(verifier.skip_reasons(problems), verifier.judge(trials), strict=True)
            return [None if why else float(result.verdict.passed) for why, result in results]
