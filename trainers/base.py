"""The base of every method that trains a generator, and of plugins."""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from datasets import Dataset

from sagkit.core.processes import on_main_process
from sagkit.core.progress import note, warn
from sagkit.data.rows import column
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Sampling
from sagkit.generators.loading import build_generator, open_generator
from sagkit.inference.config import InferenceConfig
from sagkit.inference.predictor import Predictor
from sagkit.inference.traces import pass_rate
from sagkit.models.factory import SCRATCH
from sagkit.retrieval.loading import BM25, load_embedder, retriever_kind
from sagkit.runs.folder import RunFolder
from sagkit.runs.manifest import HistoryEntry
from sagkit.trainers.adapters import adapters
from sagkit.trainers.best_epoch import BestEpoch
from sagkit.trainers.coverage import check_coverage
from sagkit.trainers.given_drafts import generator_rows
from sagkit.trainers.loop import TrainingLoop, planned_epochs, planned_steps
from sagkit.trainers.method import BaseTrainer
from sagkit.trainers.settings import RunSettings
from sagkit.trainers.time_left import TimeLeft
from sagkit.trainers.validation_loss import mean_loss
from sagkit.transforms.queue import SnapshotQueue

_LEAST_SCRATCH_RATE = 5e-5


class Trainer(BaseTrainer):
    """A method of training. Register a subclass in the entry-point group `sagkit.trainers`.

    `fit` goes through `generator_epochs` and calls `train_generator` once in each. After a kill it is called again, and
    gets only the epochs that are left. For settings of your own, set `settings_class` to a subclass of `RunSettings`.
    """

    @classmethod
    def save_initial_models(cls, folder: RunFolder, settings: RunSettings, train: Dataset) -> int:
        if cls.reads_drafts(settings) and retriever_kind(settings.retriever.name, settings.retriever.hybrid) != BM25:
            load_embedder(settings.retriever.name).save(folder.retriever)
        generator = build_generator(settings.model, train, settings.seed)
        cls._on_new_run(folder, settings, generator)
        if settings.model.name == SCRATCH and settings.generator.learning_rate < _LEAST_SCRATCH_RATE:
            warn("That learning rate suits a pretrained model. From scratch, try --set generator.learning_rate=1e-3.")
        generator.save(folder.initial_generator)
        return int(generator.model.num_parameters())

    @classmethod
    def _on_new_run(cls, folder: RunFolder, settings: RunSettings, generator: Generator) -> None:
        """Where a method checks the generator, or saves other models to start from."""

    @cached_property
    def generator(self) -> Generator:
        generator = open_generator(
            self.folder.generator if self.folder.generator.exists() else self.folder.initial_generator
        )
        generator.precision = self.settings.inference_precision
        return generator

    def generator_epochs(self, queue: SnapshotQueue | None = None) -> Iterator[int]:
        """The epochs still to train, from 1. Each is scored and checkpointed when the next is asked for.

        An epoch must have as many rows as `train`, or with a `queue`, as `queue.dataset(train)`.
        """
        if self.folder.generator.exists():
            return
        rows, saved_with = len(self.train), {} if queue is None else {"queue": queue}
        drafts, masked = self.folder.read_given_drafts(), bool(queue is not None and queue.masked)
        self._given = self.generator.examples(generator_rows(drafts, self.train, masked=masked) if drafts else [])

        def epoch_sizes(epochs: int) -> list[int]:
            own = [rows] * epochs if queue is None else queue.epoch_sizes(rows, epochs)
            return [size + len(self._given[0]) for size in own]

        sizes = planned_epochs(self.settings.generator, epoch_sizes)
        # Retrieved drafts are targets too, so each epoch has only its new drafts to tokenize.
        self.generator.tokenizer.cache(column(self.train, "source") + column(self.train, "target"))
        self._announce(sizes)
        self.generator.precision = self.settings.precision
        with adapters(self.generator.model, self.settings.lora, self.settings.seed):
            checkpoints = self.folder.checkpoints
            self._loop = TrainingLoop("generator", self.generator, self.settings, sizes, checkpoints, saved_with)
            self._loop.time_left = self._time_left = TimeLeft(
                self._manifest.planned_steps, self.settings.generator.batch_size, *self._later_work(sizes)
            )
            best = BestEpoch(self.generator.model, checkpoints / "best.pt", self.epoch_metric, self.settings.selection)
            epoch = len(sizes)
            for epoch in self._loop:
                self._entry = HistoryEntry(stage="generator", epoch=epoch)
                yield epoch
                self._validate_epoch()
                best.offer(self._entry, is_last=epoch == len(sizes))
                self.log_entry(self._entry, suffix=self._time_left.after(self._entry.step))
                if epoch < len(sizes) and best.has_stalled(epoch):
                    self._loop.release()
                    break
            self._manifest.kept_epoch = best.restore(epoch)
            self._save_manifest()
            del self._loop  # The optimizer's state is twice the size of the model.
        # What is chosen and reported from here on must be what the reloaded run gives.
        self.generator.precision = self.settings.inference_precision
        if queue is not None:
            on_main_process(partial(queue.save, self.folder.queue))
        on_main_process(partial(self.generator.save, self.folder.generator))

    def train_generator(self, rows: Dataset) -> None:
        """Train the generator on `rows`, and on any drafts that came with the data, for the current epoch."""
        examples, truncated = self.generator.examples(rows)
        self._entry = self._loop.train(examples + self._given[0])
        self._entry.cut_inputs = truncated + self._given[1]

    def _validate_epoch(self) -> None:
        hits = [[draft] for draft in column(self.validation, "draft")] if self.has_drafts else None
        predictor = Predictor(self.generator, sampling=Sampling(beams=1))
        began = time.monotonic()
        traces = predictor.predict(column(self.validation, "source"), hits, InferenceConfig())
        if traces:
            self._time_left.seconds_a_draft = (time.monotonic() - began) / len(traces)
            self._entry.validation_loss = mean_loss(self.generator, self.generator.examples(self.validation)[0])
        self._score_validation(self._entry, codes := [trace.prediction for trace in traces])
        if passes := self._validation_passes:
            self._entry.validation_pass_rate = pass_rate(passes(codes))
        self._entry.validation_cut_outputs = sum(trace.rounds[0].output_cut for trace in traces)

    def _later_work(self, sizes: Sequence[int]) -> tuple[float, float]:
        """About how many drafts follow the generator's training, and how many steps as long as its own."""
        return sum(len(rows) for split, rows in self._data.items() if split != "train") + len(self.validation), 0

    def _plan_text(self, sizes: Sequence[int]) -> str:
        steps, size = self._manifest.planned_steps, self.settings.generator.batch_size
        rows = sum(sizes[:-1]) + min(sizes[-1], size * (steps - sum(-(-one // size) for one in sizes[:-1])))
        return f"{steps:,} generator steps on {rows:,} rows in {len(sizes)} epoch(s)"

    def _announce(self, sizes: Sequence[int]) -> None:
        self._manifest.coverage = check_coverage(self.generator, self._data)
        self._manifest.planned_steps = planned_steps(sizes, self.settings.generator)
        self._save_manifest()
        note(f"Plan: {self._plan_text(sizes)}.")
        if self.has_drafts and not on_main_process(self.folder.history_file.exists):
            entry = HistoryEntry(stage="retrieval", epoch=0)
            self._score_training_drafts(entry, self.train)
            self._score_validation(entry, column(self.validation, "draft"))
            self.log_entry(entry)
