"""The dense retriever: Appendix A of "ISAGWR: Iterative Self-augmented Generation with Reviewer"."""

from functools import partial

import torch
from datasets import Dataset

from sagkit.data.rows import column
from sagkit.models.checkpoint import read_checkpoint
from sagkit.models.device import best_device, dtype_of
from sagkit.models.embedder import Embedder
from sagkit.models.loading import SCRATCH, build_generator, checkpoint_of
from sagkit.processes import on_first
from sagkit.retrieval.memory import Memory
from sagkit.retrieval.naming import dense_retriever, keys_of
from sagkit.runs.folder import RunFolder
from sagkit.runs.recall import keep_vectors
from sagkit.trainers.base import Trainer
from sagkit.trainers.contrast import Contrast
from sagkit.trainers.loop import Loop, planned_epochs, planned_steps
from sagkit.trainers.settings import RunSettings


class RetrieverTrainer(Trainer):
    """Its run has no generator, and answers with the top hit."""

    base_recipe = "retriever"

    @classmethod
    def _prepare(cls, folder: RunFolder, settings: RunSettings, train: Dataset) -> int:
        if settings.model.name == SCRATCH:
            scratch = build_generator(settings.model, train, settings.seed)
            base, tokenizer = scratch.model, scratch.tokenizer.pretrained
        else:
            base, tokenizer = read_checkpoint(
                checkpoint_of(settings.model.name), settings.model.dropout, encoder_only=True
            )
        pooling = "first" if tokenizer.cls_token else "mean"
        torch.manual_seed(settings.seed)
        embedder = Embedder.over(base, tokenizer, pooling, settings.model.max_input_tokens or 512, paired=True)
        embedder.save(folder.initial_retriever)
        return sum(parameter.numel() for parameter in embedder.towers.parameters())

    def _top_hits(self, memory: Memory) -> dict[str, float]:
        hits = memory.drafts(column(self.validation, "source"), column(self.validation, "group"))
        return self.quality("validation", self.validation, hits)

    def fit(self) -> None:
        folder, stage = self.folder, self.settings.retriever
        self.inference["retriever"] = "hybrid" if stage.hybrid else "dense"
        if on_first(folder.retriever.exists):
            return keep_vectors(folder, self.train)
        embedder = Embedder.open(folder.initial_retriever)
        contrast = Contrast(embedder, self.train, stage)
        sizes = planned_epochs(stage, lambda epochs: [len(self.train)] * epochs)
        on_first(partial(folder.update_manifest, {"planned_steps": planned_steps(sizes, stage)}))
        if not on_first(folder.history):
            self.log("retrieval", 0, self._top_hits(Memory(self.train)))
        loop = Loop("retriever", contrast, self.settings, sizes, folder.checkpoints, {})
        enqueue = contrast.enqueuing(dtype_of(self.settings.precision, best_device()))
        keys = None
        for epoch in loop:
            figures = loop.train(contrast.examples(), enqueue) | {"temperature": contrast.model.temperature.item()}
            keys = keys_of(self.train, embedder)
            memory = Memory(self.train, dense_retriever(self.train, embedder, stage.hybrid, keys))
            self.log("retriever", epoch, figures | self._top_hits(memory))
        on_first(partial(embedder.save, folder.retriever))
        return keep_vectors(folder, self.train, keys)
