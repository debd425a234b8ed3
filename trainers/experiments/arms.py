"""The arms of a self-training experiment: the loop itself, and controls that add as many rows in other ways."""

from dataclasses import dataclass
from pathlib import Path

from datasets import DatasetDict, concatenate_datasets

from sagkit.core.errors import SagkitError
from sagkit.core.processes import on_main_process
from sagkit.core.progress import aligned, note
from sagkit.core.settings import with_overrides
from sagkit.core.storage import MANIFEST
from sagkit.data.dataset_folder import open_folder
from sagkit.data.schema.answers import answer_flags, answered_rows, without_answers
from sagkit.data.schema.record import record_of, with_record
from sagkit.data.schema.rows import column, with_columns
from sagkit.data.splits import with_validation
from sagkit.runs.round_table import round_table
from sagkit.runs.run import Run
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.seq2seq import Seq2SeqTrainer
from sagkit.trainers.setup.run_creation import announce_run, create_run
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.setup.train import train
from sagkit.transforms.pipeline import Pipeline


def with_few_answers(data: DatasetDict, labelled: int) -> DatasetDict:
    """`data`, in which only the first `labelled` training rows have answers. Validation is held out before that."""
    data = with_validation(data) if "train" in data else data
    if (count := len(data.get("train", ()))) <= labelled:
        raise SagkitError(f"The data has only {count:,} training rows, and `labelled` takes {labelled:,}. Lower it.")
    return DatasetDict({**data, "train": without_answers(data["train"], range(labelled, count))})


@dataclass
class Arms:
    """Trains the other arms with the settings of the finished `loop`, and for the steps of the round that it chose.

    `data` has the answers that were kept from the loop.
    """

    loop: Run
    data: DatasetDict
    folder: Path

    def __post_init__(self) -> None:
        record, reasons = self.loop.record, " ".join(self.loop.record.selection_reasons)
        table = round_table(record, self.loop.folder.history())
        note("\n".join(aligned(table, right=range(1, len(table[0]) - 1))))
        if not record.kept_round:
            raise SagkitError(f"Every arm would have the same rows. {reasons}")
        note(reasons)

    def _control_data(self, arm: str) -> DatasetDict:
        """The loop's first pairs and, except for `seed`, as many of its first sources as it solved."""
        first = open_folder(self.loop.folder.round(0))
        rows = answered_rows(first["train"])
        numbers = [at for at, has_answer in enumerate(answer_flags(first["train"])) if not has_answer]
        if arm != "seed" and (count := len(self.loop.data["train"]) - len(rows)) > 0:
            sources = first["train"].select(numbers[:count])
            if arm == "human":
                own = dict(zip(column(self.data["train"], "id"), column(self.data["train"], "target"), strict=True))
                answers = [own[name] for name in column(sources, "id")]
            else:
                answers = [output.text for output in self.run("seed", "seed").generator.generate(sources)]
            sources = with_columns(sources, {"target": answers, "references": [[answer] for answer in answers]})
            rows = concatenate_datasets([rows, sources.select_columns(rows.column_names)])
        return with_record(DatasetDict({**first, "train": rows}), record_of(first))

    def run(self, arm: str, name: str, seed: int | None = None) -> Run:
        """An arm's run, in the folder `name`. With a `seed`, it repeats the training of the arm's first run."""
        if arm == "verified" and seed is None:
            return self.loop
        folder = RunFolder(self.folder / name)
        if not on_main_process((folder.path / MANIFEST).is_file):
            data = self._control_data(arm) if seed is None else self.run(arm, arm).data
            changes = {"generator.steps": self.loop.record.planned_steps} | ({} if seed is None else {"seed": seed})
            settings = RunSettings.checked(with_overrides(self.loop.record.settings, changes))
            rows = open_folder(self.loop.folder.round(0))["train"]
            on_main_process(lambda: create_run(folder, "seq2seq", settings, data, Pipeline([]), Seq2SeqTrainer, rows))
            announce_run(folder)
        is_finished = "scores" in folder.manifest().model_fields_set
        return Run(folder.path) if is_finished else train("seq2seq", output=folder.path, resume=True)
