"""What all methods share: the data, the generator's epochs, the history and the final scores."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar

import torch
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.processes import on_main_process
from sagkit.core.progress import note, warn
from sagkit.core.storage import write_json_lines
from sagkit.data.folder import open_folder
from sagkit.data.record import record_of
from sagkit.data.rows import column, has_answers, source_key
from sagkit.data.splits import sample
from sagkit.generators.encoder_decoder import Generator
from sagkit.metrics.scoring import text_scores
from sagkit.models.coverage import check_coverage
from sagkit.models.loading import SCRATCH, build_generator
from sagkit.retrieval.loading import BM25, load_embedder, retriever_kind
from sagkit.reviewers.network import Reviewer
from sagkit.runs.evaluation import evaluate
from sagkit.runs.folder import RunFolder
from sagkit.runs.retrieval_memory import open_memory, save_vectors
from sagkit.runs.run import Run
from sagkit.trainers.adapters import adapters
from sagkit.trainers.loop import TrainingLoop, planned_epochs, planned_steps
from sagkit.trainers.settings import RunSettings
from sagkit.trainers.tracking import Trackers
from sagkit.transforms.queue import SnapshotQueue
from sagkit.transforms.rag import with_hits

_LEAST_SCRATCH_RATE = 5e-5


class Trainer(ABC):
    """A method of training. Register a subclass in the entry-point group `sagkit.trainers`.

    `fit` goes through `generator_epochs` and calls `train_generator` once in each. After a kill it is
    called again, and gets only the epochs that are left. `train` holds the training rows, with retrieved
    drafts if the method `retrieves`.
    """

    retrieves: ClassVar[bool] = False
    reviews: ClassVar[bool] = False
    # A shipped recipe that goes under all other settings, and the one kind of model that the method takes.
    base_recipe: ClassVar[str | None] = None
    model_type: ClassVar[str | None] = None

    def __init__(self, folder: RunFolder, settings: RunSettings) -> None:
        self._started = time.monotonic() - max((line["seconds"] for line in folder.history()), default=0)
        self.folder, self.settings = folder, settings
        self._data: DatasetDict = open_folder(folder.data)
        self.protocol: str = record_of(self._data)["protocol"]
        retriever = retriever_kind(settings.retriever.name, settings.retriever.hybrid) if self.retrieves else None
        if retriever:
            self._retrieve(retriever)
        self.train: Dataset = self._data["train"]
        self.validation = self._unseen(self._data["validation"])
        self.inference: dict[str, Any] = {
            "retriever": retriever,
            "hits": 1,
            "threshold": None,
            "rounds": 0,
            "max_rounds": 0,
        }
        self._figures: dict[str, Any] = {}
        self._loop: TrainingLoop
        self._trackers = Trackers(folder, settings)

    @classmethod
    def _prepare(cls, folder: RunFolder, settings: RunSettings, train: Dataset) -> int:
        """Put the models that training starts from in a new run's folder. Returns the main one's parameters."""
        retriever = settings.retriever
        if cls.retrieves and retriever_kind(retriever.name, retriever.hybrid) != BM25:
            load_embedder(retriever.name).save(folder.retriever)
        generator = build_generator(settings.model, train, settings.seed)
        if cls.model_type not in (None, found := generator.model.config.model_type):
            raise SagkitError(
                f"This method takes a {cls.model_type} model, and {settings.model.name} is a {found}. Name another "
                "--model, or train this one with seq2seq."
            )
        if settings.model.name == SCRATCH and settings.generator.learning_rate < _LEAST_SCRATCH_RATE:
            warn("That learning rate suits a pretrained model. From scratch, try --set generator.learning_rate=1e-3.")
        if cls.reviews and settings.reviewer.model is not None:
            torch.manual_seed(settings.seed)
            Reviewer.from_checkpoint(settings.reviewer.model, generator.max_input_tokens).save(folder.initial_reviewer)
        generator.save(folder.initial_generator)
        return int(generator.model.num_parameters())

    @cached_property
    def generator(self) -> Generator:
        folder = self.folder
        return Generator.open(folder.generator if folder.generator.exists() else folder.initial_generator)

    def _retrieve(self, kind: str) -> None:
        if kind != BM25:
            save_vectors(self.folder, self._data["train"])
        self._data = with_hits(self._data, open_memory(self.folder, kind, self._data["train"]))
        if kind != BM25:
            # The report loads no model, and so could not find these drafts again.
            on_main_process(partial(self.folder.save_snapshot, 0, self._data["train"]))

    @abstractmethod
    def fit(self) -> None:
        """Train the models."""

    def _unseen(self, validation: Dataset) -> Dataset:
        """The validation rows that choices may rest on: those whose source is not also in train."""
        seen = set(map(source_key, column(self.train, "source")))
        unseen = [index for index, source in enumerate(column(validation, "source")) if source_key(source) not in seen]
        if len(unseen) < len(validation):
            leaked = len(validation) - len(unseen)
            warn(f"{leaked} of {len(validation)} validation rows are also in train, and choose nothing.")
        return sample(validation.select(unseen), self.settings.selection.rows, self.settings.seed)

    def quality(self, name: str, rows: Dataset, code: Sequence[str]) -> dict[str, float]:
        """The scores of `code` as answers to `rows`, under history keys that start with `name`."""
        if not code:
            return {}
        scores = text_scores(code, column(rows, "references"), self.protocol)
        return {f"{name}_bleu": scores["bleu"], f"{name}_exact_match": scores["exact_match"]}

    def log(self, stage: str, epoch: int, figures: Mapping[str, Any]) -> None:
        seconds = round(time.monotonic() - self._started, 1)
        on_main_process(partial(self.folder.log, stage, epoch, {**figures, "seconds": seconds}))
        self._trackers.log(stage, figures)
        shown = [
            f"{key.replace('_', ' ')} {value:.{3 if key == 'loss' else 1}f}"
            for key, value in figures.items()
            if key.endswith(("loss", "bleu", "exact_match"))
        ]
        if shown:
            note(
                f"[{int(seconds) // 60}:{int(seconds) % 60:02d}] {stage} {epoch or ''}".rstrip()
                + ": "
                + ", ".join(shown)
            )

    def generator_epochs(self, queue: SnapshotQueue | None = None) -> Iterator[int]:
        """The epochs still to train, from 1. Each is scored and checkpointed when the next is asked for.

        An epoch must have as many rows as `train`, or with a `queue`, as `queue.dataset(train)`.
        """
        if self.folder.generator.exists():
            return
        rows = len(self.train)
        sizes_of = (lambda epochs: [rows] * epochs) if queue is None else partial(queue.epoch_sizes, rows)
        sizes = planned_epochs(self.settings.generator, sizes_of)
        # Retrieved drafts are targets too, so each epoch has only its new drafts to tokenize.
        self.generator.tokenizer.keep(column(self.train, "source") + column(self.train, "target"))
        self._announce(sizes)
        saved_with = {} if queue is None else {"queue": queue}
        self.generator.precision = self.settings.precision
        with adapters(self.generator.model, self.settings.lora, self.settings.seed):
            self._loop = TrainingLoop(
                "generator", self.generator, self.settings, sizes, self.folder.checkpoints, saved_with
            )
            for epoch in self._loop:
                self._figures = {}
                yield epoch
                outputs = self.generator.generate(self.validation, beams=1)
                self._figures |= self.quality("validation", self.validation, [output.text for output in outputs])
                self._figures["validation_cut_outputs"] = sum(output.output_cut for output in outputs)
                self.log("generator", epoch, self._figures)
            del self._loop  # The optimizer's state is twice the size of the model.
        # What is chosen and reported from here on must be what the reloaded run gives.
        self.generator.precision = "fp32"
        if queue is not None:
            on_main_process(partial(queue.save, self.folder.queue))
        on_main_process(partial(self.generator.save, self.folder.generator))

    def _announce(self, sizes: Sequence[int]) -> None:
        coverage = check_coverage(self.generator, self._data)
        steps = planned_steps(sizes, self.settings.generator)
        on_main_process(partial(self.folder.update_manifest, {"coverage": coverage, "planned_steps": steps}))
        size = self.settings.generator.batch_size
        rows = sum(sizes[:-1]) + min(sizes[-1], size * (steps - sum(-(-one // size) for one in sizes[:-1])))
        plan = f"Plan: {steps:,} generator steps on {rows:,} rows in {len(sizes)} epoch(s)"
        if self.reviews:
            reviewer = self.settings.reviewer
            drafts = min(len(self.train), self.settings.queue.rows or len(self.train)) * len(sizes)
            most = planned_steps([min(drafts, reviewer.rows or drafts)] * reviewer.epochs, reviewer)
            plan += f", then at most {most:,} reviewer steps"
        note(plan + ".")
        if self.retrieves and not on_main_process(self.folder.history):
            parts = {"train": self.train, "validation": self.validation}
            figures = (self.quality(name, rows, column(rows, "draft")) for name, rows in parts.items())
            self.log("retrieval", 0, {key: value for part in figures for key, value in part.items()})

    def train_generator(self, rows: Dataset) -> None:
        """Train the generator on `rows` for the current epoch."""
        examples, cut = self.generator.examples(rows)
        self._figures |= {**self._loop.train(examples), "cut_inputs": cut}

    def keep_snapshot(self, epoch: int, snapshot: Dataset) -> None:
        """Store a snapshot with the run, where it outlives the queue, and note its quality."""
        on_main_process(partial(self.folder.save_snapshot, epoch, snapshot))
        self._figures |= self.quality("train", snapshot, column(snapshot, "draft"))

    def finish(self) -> None:
        """Score the run as reloaded from its folder, so that the recorded figures are those users get."""
        on_main_process(partial(self.folder.update_manifest, {"inference": self.inference}))
        run, scores = Run(self.folder.path), {}
        for split in ("validation", "test"):
            if split in self._data and not has_answers(self._data[split]):
                note(f"The {split} rows have no reference answers, so they are not scored.")
            elif split in self._data:
                scores[split] = evaluate(run, split=split)
                on_main_process(
                    partial(write_json_lines, self.folder.predictions(split), scores[split].pop("predictions"))
                )
                self._trackers.log(split, {key: scores[split][key] for key in ("bleu", "exact_match")})
        self._trackers.finish()
        seconds = round(time.monotonic() - self._started, 1)
        on_main_process(partial(self.folder.update_manifest, {"scores": scores, "seconds": seconds}))
