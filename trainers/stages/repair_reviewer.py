"""Training the repair reviewer on the generator's errors on held-out rows."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from datasets import Dataset

from sagkit.core.processes import on_main_process
from sagkit.core.progress import note
from sagkit.data.schema.rows import column
from sagkit.generators.drafter import DEFAULT_TEMPERATURE, Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.cached_models import CachedDrafter
from sagkit.inference.error_labels import ErrorLabeller
from sagkit.inference.proposers.token_repair import Repair
from sagkit.inference.search import Search, run_search, verify
from sagkit.models.batches import Example
from sagkit.reviewers.repair_reviewer import ERROR, RepairReviewer
from sagkit.runs.manifest import HistoryEntry
from sagkit.trainers.loop.training_loop import TrainingLoop, planned_epochs
from sagkit.trainers.stages.generator import Trainer

# Right drafts are rewritten too unless the reviewer is sure of them, so that it also sees what an edit breaks.
_EXPLORATION_THRESHOLD = 0.9


def _untrained(trainer: Trainer) -> RepairReviewer:
    torch.manual_seed(trainer.settings.seed)
    reviewer = RepairReviewer(trainer.generator.model.get_output_embeddings().in_features)
    reviewer.model.counts.fit(column(trainer.train, "source"), column(trainer.train, "target"))
    return reviewer


def _first_drafts(trainer: Trainer, rows: Dataset) -> list[tuple[list[Prompt], Sampling]]:
    """Return prompts and settings for `repair.drafts` drafts of each row: one per hit, or else samples."""
    sources, count = column(rows, "source"), trainer.settings.repair.drafts
    if trainer.retrieval_memory:
        hits = trainer.retrieval_memory.hits(sources, column(rows, "group"), count, training=True)
        return [(list(map(Prompt, sources, drafts)), Sampling()) for drafts in zip(*hits, strict=True)]
    samplings = [Sampling()]
    if count > 1:
        samplings.append(Sampling(temperature=DEFAULT_TEMPERATURE, candidates=count - 1, seed=trainer.settings.seed))
    return [(list(map(Prompt, sources)), sampling) for sampling in samplings]


def _fit(
    trainer: Trainer, labeller: ErrorLabeller, searches: Sequence[Search], checkpoints: Path
) -> tuple[RepairReviewer, list[HistoryEntry]]:
    """Train a new reviewer on each distinct candidate of `searches`."""
    distinct = {(search.prompt, draft.code): (search, draft) for search in searches for draft in search.candidates}
    pairs = list(distinct.values())
    if labeller.verifier:
        verify(labeller.verifier, pairs)
    reviewer = _untrained(trainer)
    reviewer.drafts = Repair(labeller.generator, reviewer, trainer.language).features(pairs)
    labels = labeller.labels(pairs)
    wrong = sum(max(row) >= ERROR for row in labels)
    note(f"The reviewer learns from {len(pairs):,} drafts, of which {wrong:,} are wrong.")
    examples = [Example(range(len(row)), row, [at]) for at, row in enumerate(labels)]
    settings = trainer.settings.model_copy(update={"precision": "fp32"})
    loop = TrainingLoop("repair", reviewer, settings, planned_epochs(settings.repair, len(examples)), checkpoints, {})
    entries = [loop.train(examples) for _ in loop]
    reviewer.drafts = ()
    return reviewer, entries


def train_repair_reviewer(trainer: Trainer, rows: Dataset) -> RepairReviewer:
    """Train a reviewer on drafts of the held-out `rows`, and then a new one on those and the first one's edits."""
    folder = trainer.folder
    if folder.reviewer.exists():
        return RepairReviewer.open(folder.reviewer)
    generator, reviewer = CachedDrafter(trainer.generator, trainer.store), _untrained(trainer)
    labeller = ErrorLabeller(generator, column(rows, "references"), trainer.language, trainer.verifier_for(rows))
    first_drafts = _first_drafts(trainer, rows)
    for rounds in sorted({0, trainer.settings.repair.rewrites}):
        repair = Repair(generator, reviewer, trainer.language, _EXPLORATION_THRESHOLD, rounds)
        searches = [search for asked in first_drafts for search in run_search(generator, *asked, repair)]
        reviewer, entries = _fit(trainer, labeller, searches, folder.checkpoints / f"repair-{rounds}")
    for entry in entries:
        entry.stage = "reviewer"
        trainer.log_entry(entry, quiet=entry is not entries[-1])
    on_main_process(partial(reviewer.save, folder.reviewer))
    return reviewer
