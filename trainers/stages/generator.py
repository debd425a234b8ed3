"""`Trainer`, the base class of plugins and of every method that trains a generator."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

import torch
from accelerate.utils.memory import clear_device_cache
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.processes import on_main_process
from sagkit.core.progress import note, warn
from sagkit.data.schema.rows import column, rows_of
from sagkit.data.texts import Texts
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Sampling
from sagkit.generators.loading import open_generator
from sagkit.inference.predictor import Predictor
from sagkit.inference.round_scores import pass_rate, scored_code
from sagkit.models.adapters import Adapters
from sagkit.models.checkpoint import Storage, no_progress_bars, read_checkpoint, read_config, read_tokenizer, save_model
from sagkit.models.device import compute_dtype, get_device
from sagkit.models.factory import SCRATCH, load_model
from sagkit.models.quantization import four_bit_options, is_quantized
from sagkit.models.tokenizer import CodeTokenizer
from sagkit.retrieval.loading import BM25, load_embedder, retriever_kind
from sagkit.runs.manifest import HistoryEntry
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.loop.best_epoch import BestEpoch
from sagkit.trainers.loop.fsdp import uses_fsdp
from sagkit.trainers.loop.time_left import TimeLeft
from sagkit.trainers.loop.training_loop import TrainingLoop, planned_epochs, planned_steps
from sagkit.trainers.loop.validation_loss import mean_loss
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.stages.base_trainer import BaseTrainer
from sagkit.trainers.stages.coverage import check_coverage, rows_too_long
from sagkit.trainers.stages.examples import TokenizedRows
from sagkit.trainers.stages.given_drafts import generator_rows
from sagkit.transforms.queue import SnapshotQueue

_MIN_SCRATCH_RATE = 5e-5
_CACHED_ROWS = 50_000


def _storage(settings: RunSettings) -> Storage:
    if settings.lora.base == "4bit":
        if uses_fsdp():
            raise SagkitError("FSDP cannot shard weights in 4 bits. Leave out --use_fsdp, or lora.base.")
        four_bit_options(get_device())
        return "4bit"
    is_bf16 = compute_dtype(settings.precision, get_device()) == torch.bfloat16
    return "bf16" if settings.lora.rank and settings.lora.base == "auto" and is_bf16 else "fp32"


class Trainer(BaseTrainer):
    """The base class of a training method. Register a subclass in the entry-point group `sagkit.trainers`.

    Define `fit` to loop over `generator_epochs` and call `train_generator` once in each. It can read `train`,
    `generator` and `settings`. When a run is resumed, `fit` is called again and gets only the remaining epochs. Set
    `retrieves = True` to get rows with retrieved drafts, and `settings_class` to a subclass of `RunSettings` to add
    settings. `sagkit.trainers.train` constructs the trainer.

    Args:
        folder: The run folder, which already holds the data and the initial model.
        settings: The run's settings, as an instance of `settings_class`.
    """

    _job = "run"  # What the time left is for.

    @classmethod
    def save_initial_models(cls, folder: RunFolder, settings: RunSettings, train: Dataset) -> int:
        if cls.reads_drafts(settings) and retriever_kind(settings.retriever.name, settings.retriever.hybrid) != BM25:
            load_embedder(settings.retriever.name).save(folder.retriever)
        model, tokenizer = load_model(settings.model, train, settings.seed, _storage(settings))
        cls._on_new_run(folder, settings, model.config)
        if settings.model.name == SCRATCH and settings.generator.learning_rate < _MIN_SCRATCH_RATE:
            warn("That learning rate suits a pretrained model. From scratch, try --set generator.learning_rate=1e-3.")
        save_model(folder.initial_generator, model, tokenizer.pretrained)
        return int(model.num_parameters())

    @classmethod
    def rows_too_long(cls, folder: RunFolder, settings: RunSettings, train: Dataset) -> list[int]:
        config, tokenizer = read_config(folder.initial_generator), read_tokenizer(folder.initial_generator)
        return rows_too_long(config, CodeTokenizer(tokenizer), train, settings)

    @classmethod
    def _on_new_run(cls, folder: RunFolder, settings: RunSettings, config: Any) -> None:
        """A hook for a new run, in which a method can check the generator's `config` or save other models."""

    @cached_property
    def generator(self) -> Generator:
        if self.folder.generator.exists():
            return open_generator(self.folder.generator, self.settings.inference_precision)
        generator = open_generator(self.folder.initial_generator, self.settings.precision)
        generator.extends_outputs = False  # Early epochs write much that never ends.
        return generator

    def _close_generator(self) -> None:
        """Free the generator's memory. It is reloaded on its next use."""
        vars(self).pop("generator", None)
        clear_device_cache(garbage_collection=True)

    def finish(self) -> None:
        self._close_generator()
        super().finish()

    def generator_epochs(self, queue: SnapshotQueue | None = None) -> Iterator[int]:
        """Iterate over the remaining epochs. Each is validated and checkpointed when the next is requested.

        Args:
            queue: A queue to checkpoint with the model. Each epoch must then have as many rows as
                `queue.dataset(self.train)`, and otherwise as many as `self.train`.

        Returns:
            An iterator of epoch numbers, which count from 1.
        """
        if self.folder.generator.exists():
            return
        rows, saved_with = len(self.train), {} if queue is None else {"queue": queue}
        drafts, masked = self.folder.read_given_drafts(), bool(queue is not None and queue.masked)
        self._given = [generator_rows(drafts, self.train, masked=masked)] if drafts else []
        self._tokenized: tuple[Dataset, TokenizedRows] | None = None

        def epoch_sizes(epochs: int) -> list[int]:
            own = [rows] * epochs if queue is None else queue.epoch_sizes(rows, epochs)
            return [size + sum(map(len, self._given)) for size in own]

        sizes = planned_epochs(self.settings.generator, epoch_sizes)
        self._announce(sizes)
        # Retrieved drafts are targets too, so each epoch of a small dataset has only its new drafts to tokenize.
        texts = (Texts.of_column(self.train, name)[:_CACHED_ROWS] for name in ("source", "target"))
        self.generator.tokenizer.cache(list(chain.from_iterable(texts)))
        yield from self._epochs(sizes, saved_with)
        if queue is not None:
            on_main_process(partial(queue.save, self.folder.queue))
        on_main_process(self._save_generator)
        # Later choices and scores must come from the reloaded model, which is the one that users get.
        del self._adapters, self._tokenized
        self._close_generator()

    def _epochs(self, sizes: Sequence[int], saved_with: Mapping[str, Any]) -> Iterator[int]:
        """Yield each epoch to train, and finally load the best epoch's weights into the generator."""
        model, settings, checkpoints = self.generator.model, self.settings, self.folder.checkpoints
        torch.manual_seed(settings.seed)
        self._adapters = Adapters(model, settings.lora) if settings.lora.rank else None
        if self._adapters:
            storage, trained = model.config.sagkit.get("storage", "fp32"), model.num_parameters(only_trainable=True)
            note(f"LoRA trains {trained / 1e6:.1f}M parameters. The frozen ones are in {storage}.")
        self._loop = TrainingLoop("generator", self.generator, settings, sizes, checkpoints, saved_with)
        self._loop.time_left = self._time_left = TimeLeft(
            self._manifest.planned_steps, settings.generator.batch_size, *self._work_after_training(sizes), self._job
        )
        best, epoch = BestEpoch(model, checkpoints / "best.pt", self.epoch_metric, settings.selection), len(sizes)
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

    def _save_generator(self) -> None:
        """Save the generator as a plain checkpoint, with any adapters merged."""
        model = self.generator.model
        if self._adapters and is_quantized(model):
            with no_progress_bars():
                model = read_checkpoint(self.folder.initial_generator, dtype=torch.bfloat16)[0]
            self._adapters.merge_into(model)
            save_model(self.folder.generator, model, self.generator.tokenizer.pretrained)
            return
        if self._adapters:
            self._adapters.merge()
        self.generator.save(self.folder.generator)

    def train_generator(self, rows: Dataset) -> None:
        """Train the generator on this epoch's `rows`, and on any drafts that came with the data."""
        if self._tokenized is None or self._tokenized[0] is not rows:
            self._tokenized = rows, TokenizedRows(self.generator, [rows, *self._given])
        self._entry = self._loop.train(examples := self._tokenized[1])
        self._entry.cut_inputs = examples.truncated

    def _validate_epoch(self) -> None:
        hits = [[draft] for draft in column(self.validation, "draft")] if self.has_drafts else None
        predictor = Predictor(self.generator, sampling=Sampling(beams=1))
        began = time.monotonic()
        traces = predictor.predict(column(self.validation, "source"), hits)
        if traces:
            self._time_left.seconds_per_draft = (time.monotonic() - began) / len(traces)
        if answered := [row for row in rows_of(self.validation) if row["target"].strip()]:
            self._entry.validation_loss = mean_loss(self.generator, self.generator.examples(answered)[0])
        self._score_validation(self._entry, codes := [scored_code(trace.rounds[0]) for trace in traces])
        if passes := self._validation_passes:
            self._entry.validation_pass_rate = pass_rate(passes(codes))
        self._entry.validation_cut_outputs = sum(trace.rounds[0].output_cut for trace in traces)

    def _work_after_training(self, sizes: Sequence[int]) -> tuple[float, float]:
        """Estimate the work after the generator's training: drafts, and steps in units of a generator step."""
        return sum(len(rows) for split, rows in self._data.items() if split != "train") + len(self.validation), 0

    def _plan_text(self, sizes: Sequence[int]) -> str:
        steps, size = self._manifest.planned_steps, self.settings.generator.batch_size
        rows = sum(sizes[:-1]) + min(sizes[-1], size * (steps - sum(-(-rows // size) for rows in sizes[:-1])))
        return f"{steps:,} generator steps on {rows:,} rows in {len(sizes)} epoch(s)"

    def _announce(self, sizes: Sequence[int]) -> None:
        self._manifest.coverage = check_coverage(self.generator, DatasetDict({**self._data, "train": self.train}))
        self._manifest.planned_steps = planned_steps(sizes, self.settings.generator)
        self._save_manifest()
        note(f"Plan: {self._plan_text(sizes)}.")
        if self.has_drafts and not on_main_process(self.folder.history_file.exists):
            entry = HistoryEntry(stage="retrieval", epoch=0)
            self._score_training_drafts(entry, self.train)
            self._score_validation(entry, column(self.validation, "draft"))
            self.log_entry(entry)
