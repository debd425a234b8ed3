"""Algorithm 1 of "ISAGWR: Iterative Self-augmented Generation with Reviewer"."""

from collections.abc import Sequence
from typing import Any

from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.repair import RepairTrainer
from sagkit.trainers.sag import SagTrainer
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.stages.reviewer import max_reviewer_steps, reviewer_rows, save_initial_reviewer, train_reviewer


class IsagwrTrainer(SagTrainer):
    reviews = True

    def fit(self) -> None:
        # Lines 1 to 10: train on the retrieved drafts and the queue, then enqueue the generator's own drafts.
        self.self_augment()
        # Lines 11 to 16: label the snapshots of all epochs by LCS, and train the reviewer on them.
        rows = reviewer_rows(self.folder.snapshots(), self.train, self.settings, self.folder.read_given_drafts())
        reviewer = train_reviewer(self, rows)
        # The paper leaves the threshold and the number of rounds open.
        self.choose_inference(reviewer)

    @classmethod
    def for_settings(cls, settings: RunSettings) -> type[SagTrainer]:
        return RepairTrainer if settings.repair.enabled else cls

    @classmethod
    def _on_new_run(cls, folder: RunFolder, settings: RunSettings, config: Any) -> None:
        save_initial_reviewer(folder, settings, config.sagkit["max_input_tokens"])

    def _work_after_training(self, sizes: Sequence[int]) -> tuple[float, float]:
        selection = self.settings.selection
        choosing = len(self.validation) * (selection.max_hits + len(selection.thresholds))
        return super()._work_after_training(sizes)[0] + choosing, max_reviewer_steps(self, len(sizes)) / 2

    def _plan_text(self, sizes: Sequence[int]) -> str:
        return f"{super()._plan_text(sizes)}, then at most {max_reviewer_steps(self, len(sizes)):,} reviewer steps"
