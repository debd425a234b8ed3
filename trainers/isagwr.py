"""Algorithm 1 of "ISAGWR: Iterative Self-augmented Generation with Reviewer"."""

from collections.abc import Sequence
from typing import Any

from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.sag import SagTrainer
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.stages.held_out import hold_out
from sagkit.trainers.stages.repair_reviewer import choose_repair, train_repair_reviewer
from sagkit.trainers.stages.reviewer import most_reviewer_steps, reviewer_rows, save_initial_reviewer, train_reviewer
from sagkit.transforms.queue import SnapshotQueue


class IsagwrTrainer(SagTrainer):
    reviews = True

    def fit(self) -> None:
        if self.settings.repair.enabled:
            self._fit_to_repair()
            return

        # Lines 1 to 10: train on the RAG set and the queue, then enqueue the generator's own drafts.
        self._self_augment()

        # Lines 11 to 16: label the snapshots of all epochs by LCS, and train the reviewer on them.
        rows = reviewer_rows(self.folder.snapshots(), self.train, self.settings, self.folder.read_given_drafts())
        reviewer = train_reviewer(self, rows)

        # The paper leaves the threshold and the number of rounds open.
        self.choose_on_validation(reviewer)

    def _self_augment(self) -> None:
        queue = SnapshotQueue(**self.settings.queue.model_dump(), seed=self.settings.seed)
        for epoch in self.generator_epochs(queue):
            self.train_generator(queue.dataset(self.train))
            self.keep_snapshot(epoch, queue.snapshot(self.generator, self.train))

    def _fit_to_repair(self) -> None:
        """Not in the paper: the reviewer learns from drafts of rows that the generator never trained on."""
        self.train, held_out = hold_out(self.train, self.settings.repair.held_out, self.settings.seed)
        if self.has_drafts:
            self._self_augment()
        else:
            for _ in self.generator_epochs():
                self.train_generator(self.train)
        choose_repair(self, train_repair_reviewer(self, held_out))

    @classmethod
    def reads_drafts(cls, settings: RunSettings) -> bool:
        return settings.repair.retrieves or not settings.repair.enabled

    @classmethod
    def _on_new_run(cls, folder: RunFolder, settings: RunSettings, config: Any) -> None:
        if not settings.repair.enabled:
            save_initial_reviewer(folder, settings, config.sagkit["max_input_tokens"])

    def _later_work(self, sizes: Sequence[int]) -> tuple[float, float]:
        drafts, settings = super()._later_work(sizes)[0], self.settings
        if settings.repair.enabled:
            held_out = len(self._data["train"]) - len(self.train)
            return drafts + held_out * settings.repair.drafts * (1 + settings.repair.rewrites / 2), 0
        tried = settings.selection.max_hits + len(settings.selection.thresholds)
        return drafts + len(self.validation) * tried, most_reviewer_steps(settings, len(self.train), len(sizes), 0) / 2

    def _plan_text(self, sizes: Sequence[int]) -> str:
        if self.settings.repair.enabled:
            return f"{super()._plan_text(sizes)}, then drafts of the held-out rows for the reviewer"
        steps = most_reviewer_steps(
            self.settings, len(self.train), len(sizes), len(self.folder.read_given_drafts() or ())
        )
        return f"{super()._plan_text(sizes)}, then at most {steps:,} reviewer steps"
