"""The dense retriever: Appendix A of "ISAGWR: Iterative Self-augmented Generation with Reviewer"."""

from functools import partial

import torch
from datasets import Dataset

from sagkit.core.processes import on_main_process
from sagkit.data.rows import column
from sagkit.models.checkpoint import read_checkpoint
from sagkit.models.device import compute_dtype, get_device
from sagkit.models.factory import SCRATCH, load_model, resolve_checkpoint
from sagkit.retrieval.embedder import Embedder
from sagkit.retrieval.loading import dense_retriever, embed_rows
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.runs.folder import RunFolder
from sagkit.runs.manifest import HistoryEntry
from sagkit.runs.retrieval_memory import save_vectors
from sagkit.trainers.loop import TrainingLoop, planned_epochs, planned_steps
from sagkit.trainers.method import BaseTrainer
from sagkit.trainers.moco import MoCoLoss
from sagkit.trainers.settings import RunSettings


class RetrieverTrainer(BaseTrainer):
    """Its run has no generator, and answers with the top hit."""

    base_recipe = "retriever"

    @classmethod
    def save_initial_models(cls, folder: RunFolder, settings: RunSettings, train: Dataset) -> int:
        if settings.model.name == SCRATCH:
            base, wrapper = load_model(settings.model, train, settings.seed)
            tokenizer = wrapper.pretrained
        else:
            base, tokenizer = read_checkpoint(
                resolve_checkpoint(settings.model.name), settings.model.dropout, encoder_only=True
            )
        pooling = "first" if tokenizer.cls_token else "mean"
        torch.manual_seed(settings.seed)
        embedder = Embedder.over(base, tokenizer, pooling, settings.model.max_input_tokens or 512, paired=True)
        embedder.save(folder.initial_retriever)
        return sum(parameter.numel() for parameter in embedder.towers.parameters())

    def _log_top_hits(self, entry: HistoryEntry, memory: RetrievalMemory) -> None:
        hits = memory.drafts(column(self.validation, "source"), column(self.validation, "group"))
        self._score_validation(entry, hits)
        self.log_entry(entry)

    def fit(self) -> None:
        folder, stage = self.folder, self.settings.retriever
        self.inference.retriever = "hybrid" if stage.hybrid else "dense"
        if on_main_process(folder.retriever.exists):
            return save_vectors(folder, self.train)
        embedder = Embedder.open(folder.initial_retriever)
        moco = MoCoLoss(embedder, self.train, stage)
        sizes = planned_epochs(stage, len(self.train))
        self._manifest.planned_steps = planned_steps(sizes, stage)
        self._save_manifest()
        if not on_main_process(folder.history_file.exists):
            self._log_top_hits(HistoryEntry(stage="retrieval", epoch=0), RetrievalMemory(self.train))
        loop = TrainingLoop("retriever", moco, self.settings, sizes, folder.checkpoints, {})
        enqueue = moco.enqueue_hook(compute_dtype(self.settings.precision, get_device()))
        keys = None
        for _ in loop:
            entry = loop.train(moco.examples(), enqueue)
            entry.temperature, keys = moco.model.temperature.item(), embed_rows(self.train, embedder)
            retriever = dense_retriever(self.train, embedder, stage.hybrid, keys)
            self.retrieval_memory = RetrievalMemory(self.train, retriever)
            self._log_top_hits(entry, self.retrieval_memory)
        on_main_process(partial(embedder.save, folder.retriever))
        return save_vectors(folder, self.train, keys)
