"""Training for token-level repair, which `isagwr` runs with `repair.enabled`. It is not in the paper.

The reviewer learns from drafts of rows that the generator never trained on, since only those have its real errors.
"""

from collections.abc import Sequence

from sagkit.data.schema.rows import column
from sagkit.inference.predictor import Predictor
from sagkit.inference.proposers.token_repair import Repair
from sagkit.reviewers.repair_reviewer import RepairReviewer
from sagkit.runs.manifest import HistoryEntry
from sagkit.trainers.sag import SagTrainer
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.stages.held_out import hold_out
from sagkit.trainers.stages.repair_reviewer import train_repair_reviewer
from sagkit.trainers.stages.selection import choose_rounds


class RepairTrainer(SagTrainer):
    reviews = True

    def fit(self) -> None:
        self.train, held_out = hold_out(self.train, self.settings.repair.held_out, self.settings.seed)
        if self.has_drafts:
            self.self_augment()
        else:
            for _ in self.generator_epochs():
                self.train_generator(self.train)
        reviewer = train_repair_reviewer(self, held_out)
        self.inference.repairs = True
        self._apply_selection(lambda: self._choose_rounds(reviewer), reviews=True)

    def _choose_rounds(self, reviewer: RepairReviewer) -> HistoryEntry:
        """Choose the threshold and the number of rounds, which apply to rows that have no public tests."""
        selection, predictor = self.settings.selection, Predictor(self.generator, store=self.store)
        sources = column(self.validation, "source")
        hits = [[draft] for draft in column(self.validation, "draft")] if self.has_drafts else None
        # The highest threshold goes first, in full batches. The others then find their rewrites in the store.
        traces = {
            threshold: predictor.predict(
                sources, hits, Repair(predictor.drafter, reviewer, self.language, threshold, selection.max_rounds)
            )
            for threshold in sorted(selection.thresholds, reverse=True)
        }
        return choose_rounds(dict(reversed(traces.items())), self.validation_metric(by_exact_match=True), selection)

    @classmethod
    def reads_drafts(cls, settings: RunSettings) -> bool:
        return settings.repair.retrieves

    def _work_after_training(self, sizes: Sequence[int]) -> tuple[float, float]:
        repair, held_out = self.settings.repair, len(self._data["train"]) - len(self.train)
        return super()._work_after_training(sizes)[0] + held_out * repair.drafts * (1 + repair.rewrites / 2), 0

    def _plan_text(self, sizes: Sequence[int]) -> str:
        return f"{super()._plan_text(sizes)}, then drafts of the held-out rows for the reviewer"
