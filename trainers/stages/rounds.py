"""The plain run that each round of self-training makes, and how the chosen one becomes the whole run's result."""

import shutil
from collections.abc import Sequence
from functools import cached_property

from datasets import DatasetDict

from sagkit.core.processes import on_main_process
from sagkit.core.progress import note
from sagkit.data.dataset_folder import open_folder, save_data
from sagkit.data.overlap.split_comparison import SplitComparison, exact_overlap, held_out
from sagkit.data.schema.answers import answered_rows
from sagkit.data.schema.record import record_of, with_record
from sagkit.data.schema.rows import rows_of
from sagkit.data.training_rows import usable_rows
from sagkit.execution.dataset_verifier import SearchVerifier
from sagkit.inference.round_scores import Passes
from sagkit.models.checkpoint import no_progress_bars
from sagkit.runs.manifest import HistoryEntry
from sagkit.runs.round_table import ranking_score
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.seq2seq import Seq2SeqTrainer
from sagkit.trainers.setup.run_creation import create_run
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.stages.unlabelled import verify_step
from sagkit.transforms.pipeline import Pipeline


class _RoundTrainer(Seq2SeqTrainer):
    """Where validation rows have no tests, it checks their drafts as self-training checks all others."""

    _job = "round"

    def _work_after_training(self, sizes: Sequence[int]) -> tuple[float, float]:
        return 0, 0

    @cached_property
    def _validation_passes(self) -> Passes | None:
        if (by_tests := super()._validation_passes) or self.settings.selection.metric not in ("auto", "pass_rate"):
            return by_tests
        verifier = verify_step(self._data, self.settings.selftrain).verifier(self._data, self.store)
        problems = list(map(verifier.problem, rows_of(self.validation)))
        if not (checked := [at for at, why in enumerate(verifier.skip_reasons(problems)) if not why]):
            return None
        note(f"Validation's pass rate covers the {len(checked):,} of its {len(problems):,} rows that can be verified.")

        def passes(codes: Sequence[str]) -> list[bool | None]:
            verdicts = SearchVerifier(verifier, problems).verify([(at, codes[at]) for at in checked])
            passed = {at: bool(verdict and verdict.passed) for at, verdict in zip(checked, verdicts, strict=True)}
            return list(map(passed.get, range(len(codes))))

        return passes


def _training_data(run: RunFolder, settings: RunSettings, number: int) -> DatasetDict:
    """A round's answered rows, without any whose new answer is a test row's. No round reads the test split."""
    data = open_folder(run.round(number))
    data["train"] = answered_rows(data["train"])
    data, left_out = usable_rows(data, keep_repeats=settings.keep_test_repeats)
    if left_out:
        note(f"Round {number}: {sum(left_out.values()):,} new answer(s) repeat a test row's, and are not trained on.")
    return DatasetDict({split: rows for split, rows in data.items() if split != "test"})


def train_round(run: RunFolder, settings: RunSettings, number: int) -> RunFolder:
    """Train the initial model on a round's dataset, unless that is done. The result has no final scores."""
    folder, model = run.round_run(number), settings.model.model_copy(update={"name": str(run.initial_generator)})
    own = settings.model_copy(update={"model": model, "trackers": []})
    if not on_main_process(folder.path.exists):
        data = _training_data(run, own, number)
        with no_progress_bars():
            on_main_process(lambda: create_run(folder, "seq2seq", own, data, Pipeline([]), _RoundTrainer))
    if not on_main_process(folder.generator.exists):
        note(f"Round {number}: training on {folder.manifest().data.splits['train']:,} rows.")
        _RoundTrainer(folder, own).fit()
        on_main_process(folder.remove_checkpoints)
    return folder


def with_training(entry: HistoryEntry, trained: RunFolder) -> HistoryEntry:
    """A round's `entry`, with its training rows, steps and minutes, and the validation scores of its kept epoch."""
    manifest, history = trained.manifest(), trained.history()
    kept = next(own for own in history if own.epoch == manifest.kept_epoch)
    scores = {key: value for key, value in kept.as_dict().items() if key.startswith("validation_")}
    rows, minutes = manifest.data.splits["train"] - len(manifest.data.too_long), history[-1].seconds / 60
    return entry.model_copy(update={**scores, "rows": rows, "step": kept.step, "minutes": entry.minutes + minutes})


def rank(entry: HistoryEntry, metric: str) -> float:
    """How good a round is on validation, by `selection.metric`."""
    score: float = getattr(entry, ranking_score(entry, metric)) or 0
    return -score if metric == "loss" else score


def adopt_round(run: RunFolder, trained: RunFolder, number: int) -> None:
    """Give `run` a round's training rows, history and generator. Until the generator has moved, it can be repeated."""
    own, manifest, whole = trained.manifest(), run.manifest(), open_folder(run.round(number))
    data = with_record(DatasetDict({**whole, "train": open_folder(trained.data)["train"]}), record_of(whole))
    shutil.rmtree(staged := run.checkpoints / "data", ignore_errors=True)
    save_data(data, staged)
    for file in staged.iterdir():
        file.replace(run.data / file.name)
    for entry in trained.history():
        run.log(entry)
    comparison = SplitComparison(data)
    manifest.data.splits = {str(split): len(rows) for split, rows in data.items()}
    manifest.data.overlap = {split: exact_overlap(comparison, "train", split) for split in held_out(data)}
    manifest.data.too_long, manifest.coverage = own.data.too_long, own.coverage
    manifest.planned_steps, manifest.kept_epoch, manifest.kept_round = own.planned_steps, own.kept_epoch, number
    run.save_manifest(manifest)
    trained.generator.rename(run.generator)
