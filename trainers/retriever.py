"""The dense retriever: Appendix A of "ISAGWR: Iterative Self-augmented Generation with Reviewer"."""

from functools import partial

import torch
from datasets import Dataset

from sagkit.core.processes import on_main_process
from sagkit.data.rows import column
from sagkit.models.checkpoint import read_checkpoint
from sagkit.models.device import compute_dtype, get_device
from sagkit.models.loading import SCRATCH, build_generator, resolve_checkpoint
from sagkit.retrieval.embedder import Embedder
from sagkit.retrieval.loading import dense_retriever, embed_rows
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.runs.folder import RunFolder
from sagkit.runs.retrieval_memory import save_vectors
from sagkit.trainers.base import Trainer
from sagkit.trainers.loop import TrainingLoop, planned_epochs, planned_steps
from sagkit.trainers.moco import MoCoLoss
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
                resolve_checkpoint(settings.model.name), settings.model.dropout, encoder_only=True
            )
        pooling = "first" if tokenizer.cls_token else "mean"
        torch.manual_seed(settings.seed)
        embedder = Embedder.over(base, tokenizer, pooling, settings.model.max_input_tokens or 512, paired=True)
        embedder.save(folder.initial_retriever)
        return sum(parameter.numel() for parameter in embedder.towers.parameters())

    def _top_hits(self, memory: RetrievalMemory) -> dict[str, float]:
        hits = memory.drafts(column(self.validation, "source"), column(self.validation, "group"))
        return self.quality("validation", self.validation, hits)

    def fit(self) -> None:
        folder, stage = self.folder, self.settings.retriever
        self.inference["retriever"] = "hybrid" if stage.hybrid else "dense"
        if on_main_process(folder.retriever.exists):
            return save_vectors(folder, self.train)
        embedder = Embedder.open(folder.initial_retriever)
        moco = MoCoLoss(embedder, self.train, stage)
        sizes = planned_epochs(stage, lambda epochs: [len(self.train)] * epochs)
        on_main_process(partial(folder.update_manifest, {"planned_steps": planned_steps(sizes, stage)}))
        if not on_main_process(folder.history):
            self.log("retrieval", 0, self._top_hits(RetrievalMemory(self.train)))
        loop = TrainingLoop("retriever", moco, self.settings, sizes, folder.checkpoints, {})
        enqueue = moco.enqueuing(compute_dtype(self.settings.precision, get_device()))
        keys = None
        for epoch in loop:
            figures = loop.train(moco.examples(), enqueue) | {"temperature": moco.model.temperature.item()}
            keys = embed_rows(self.train, embedder)
            memory = RetrievalMemory(self.train, dense_retriever(self.train, embedder, stage.hybrid, keys))
            self.log("retriever", epoch, figures | self._top_hits(memory))
        on_main_process(partial(embedder.save, folder.retriever))
        return save_vectors(folder, self.train, keys)
