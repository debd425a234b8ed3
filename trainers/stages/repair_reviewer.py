"""Training the repair reviewer on real errors, and choosing when to repair."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from datasets import Dataset

from sagkit.core.processes import on_main_process
from sagkit.core.progress import note, warn
from sagkit.data.schema.rows import column
from sagkit.generators.drafter import USUAL_TEMPERATURE, Sampling
from sagkit.generators.prompts import Prompt
from sagkit.inference.candidates import Search
from sagkit.inference.error_labels import ErrorLabeller
from sagkit.inference.repair import Limits, Repairer
from sagkit.models.batches import Example
from sagkit.reviewers.repair_reviewer import ERROR, RepairReviewer
from sagkit.runs.manifest import HistoryEntry
from sagkit.trainers.loop.training_loop import TrainingLoop, planned_epochs
from sagkit.trainers.stages.generator import Trainer
from sagkit.trainers.stages.selection import choose_rounds

# Right drafts are rewritten too unless the reviewer is sure of them, so that it also sees what an edit breaks.
_EXPLORED_BELOW = 0.9


def _prompts(trainer: Trainer, rows: Dataset) -> list[Prompt]:
    drafts = column(rows, "draft") if trainer.has_drafts else [None] * len(rows)
    return list(map(Prompt, column(rows, "source"), drafts))


def _repairer(trainer: Trainer, reviewer: RepairReviewer) -> Repairer:
    return Repairer(trainer.generator, reviewer, trainer.language, trainer.cache)


def _untrained(trainer: Trainer) -> RepairReviewer:
    torch.manual_seed(trainer.settings.seed)
    reviewer = RepairReviewer(trainer.generator.model.get_output_embeddings().in_features)
    reviewer.model.counts.fit(column(trainer.train, "source"), column(trainer.train, "target"))
    return reviewer


def _searches(trainer: Trainer, reviewer: RepairReviewer, rows: Dataset, rounds: int) -> list[Search]:
    """A row's further drafts come from its later hits, or with no retrieval from sampling."""
    repairer, limits, count = (
        _repairer(trainer, reviewer),
        Limits(_EXPLORED_BELOW, rounds),
        trainer.settings.repair.drafts,
    )
    if trainer.retrieval_memory:
        sources = column(rows, "source")
        hits = trainer.retrieval_memory.hits(sources, column(rows, "group"), count, training=True)
        ranks = (list(map(Prompt, sources, drafts)) for drafts in zip(*hits, strict=True))
        return [search for prompts in ranks for search in repairer.repair(prompts, limits)]
    searches = repairer.repair(prompts := _prompts(trainer, rows), limits)
    if count > 1:
        sampling = Sampling(temperature=USUAL_TEMPERATURE, candidates=count - 1, seed=trainer.settings.seed)
        searches += repairer.repair(prompts, limits, sampling=sampling)
    return searches


def _fitted(
    trainer: Trainer, labeller: ErrorLabeller, searches: Sequence[Search], checkpoints: Path
) -> tuple[RepairReviewer, list[HistoryEntry]]:
    """A new reviewer, trained on each distinct candidate of `searches`."""
    pairs = list(
        {(search.prompt, one.code): (search, one) for search in searches for one in search.candidates}.values()
    )
    if labeller.tests:
        answers = [(search.row, one.code) for search, one in pairs]
        for (_, one), feedback in zip(pairs, labeller.tests.run(trainer.cache, answers), strict=True):
            one.feedback = feedback
    reviewer = _untrained(trainer)
    drafts, labels = _repairer(trainer, reviewer).evidence(pairs), labeller.labels(pairs)
    wrong = sum(max(row) >= ERROR for row in labels)
    note(f"The reviewer learns from {len(pairs):,} drafts, of which {wrong:,} are wrong.")
    examples = [Example(range(len(row)), row, [at]) for at, row in enumerate(labels)]
    reviewer.drafts, sizes = drafts, planned_epochs(trainer.settings.repair, len(examples))
    loop = TrainingLoop(
        "repair", reviewer, trainer.settings.model_copy(update={"precision": "fp32"}), sizes, checkpoints, {}
    )
    entries = [loop.train(examples) for _ in loop]
    reviewer.drafts = ()
    return reviewer, entries


def train_repair_reviewer(trainer: Trainer, rows: Dataset) -> RepairReviewer:
    """First on drafts of the held-out `rows`, and then anew on those and the rewrites that it asks for."""
    folder, settings = trainer.folder, trainer.settings.repair
    if folder.reviewer.exists():
        return RepairReviewer.open(folder.reviewer)
    references, reviewer = column(rows, "references"), _untrained(trainer)
    labeller = ErrorLabeller(trainer.generator, trainer.cache, references, trainer.language, trainer.tests_of(rows))
    for rounds in sorted({0, settings.rewrites}):
        searches = _searches(trainer, reviewer, rows, rounds)
        reviewer, entries = _fitted(trainer, labeller, searches, folder.checkpoints / f"repair-{rounds}")
    for entry in entries:
        entry.stage = "reviewer"
        trainer.log_entry(entry, quiet=entry is not entries[-1])
    on_main_process(partial(reviewer.save, folder.reviewer))
    return reviewer


def choose_repair(trainer: Trainer, reviewer: RepairReviewer) -> None:
    """The threshold and the rounds for rows that come with no public tests."""
    config, settings = trainer.inference, trainer.settings.selection
    config.repairs, config.threshold, config.max_rounds = True, 0.5, settings.max_rounds
    if not len(trainer.validation):
        warn("No validation row is left to choose on, so the run answers with round 0.")
        return
    prompts, repairer = _prompts(trainer, trainer.validation), _repairer(trainer, reviewer)
    # The highest threshold goes first, in full batches. The others then find their rewrites in the cache.
    traces = {
        threshold: [search.trace(0) for search in repairer.repair(prompts, Limits(threshold, settings.max_rounds))]
        for threshold in sorted(settings.thresholds, reverse=True)
    }
    chosen = choose_rounds(dict(reversed(traces.items())), trainer.judging(by_exact_match=True), settings)
    config.threshold, config.rounds = chosen.threshold, chosen.rounds
    trainer.log_entry(chosen)
