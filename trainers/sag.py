"""Self-augmented generation: section 3 of "ISAGWR: Iterative Self-augmented Generation with Reviewer"."""

from collections.abc import Sequence
from functools import partial

from datasets import Dataset

from sagkit.core.processes import on_main_process
from sagkit.core.progress import warn
from sagkit.inference.predictor import Predictor
from sagkit.reviewers.base import Reviewer
from sagkit.trainers.stages.generator import Trainer
from sagkit.trainers.stages.selection import select_inference
from sagkit.transforms.queue import SnapshotQueue


class SagTrainer(Trainer):
    retrieves = True

    def fit(self) -> None:
        # With no reviewer, inference shows the generator no masks, so training shows it none either.
        queue = SnapshotQueue(
            **self.settings.queue.model_dump(exclude={"masked"}), masked=False, seed=self.settings.seed
        )
        for epoch in self.generator_epochs(queue):
            self.train_generator(queue.dataset(self.train))
            self.keep_snapshot(epoch, queue.snapshot(self.generator, self.train))

        self.choose_on_validation(reviewer=None)

    def _later_work(self, sizes: Sequence[int]) -> tuple[float, float]:
        # Many rows stop changing before the last round.
        return super()._later_work(sizes)[0] * (1 + self.settings.selection.max_rounds / 3), 0

    def keep_snapshot(self, epoch: int, snapshot: Dataset) -> None:
        """Store a snapshot with the run, where it outlives the queue, and score it for the history."""
        on_main_process(partial(self.folder.save_snapshot, epoch, snapshot))
        self._score_training_drafts(self._entry, snapshot)

    def choose_on_validation(self, reviewer: Reviewer | None) -> None:
        config, settings = self.inference, self.settings.selection
        config.threshold, config.max_rounds = 0.5 if reviewer else None, settings.max_rounds
        if not len(self.validation):
            warn("No validation row is left to choose on, so the run answers with round 0.")
            return
        predictor = Predictor(self.generator, self.retrieval_memory, reviewer)
        chosen = select_inference(predictor, self.validation, settings, self.judging(), reviews=reviewer is not None)
        config.hits, config.threshold, config.rounds = chosen.hits, chosen.threshold, chosen.rounds
        self.log_entry(chosen)
