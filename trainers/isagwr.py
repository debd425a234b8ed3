"""Algorithm 1 of "ISAGWR: Iterative Self-augmented Generation with Reviewer"."""

from sagkit.trainers.base import Trainer
from sagkit.trainers.reviewer import reviewer_rows, train_reviewer
from sagkit.trainers.selection import choose_on_validation
from sagkit.transforms.queue import SnapshotQueue


class IsagwrTrainer(Trainer):
    retrieves = True
    reviews = True

    def fit(self) -> None:
        # Lines 1 to 10: train on the RAG set and the queue, then enqueue the generator's own drafts.
        queue = SnapshotQueue(**self.settings.queue.model_dump(), seed=self.settings.seed)
        for epoch in self.generator_epochs(queue):
            self.train_generator(queue.dataset(self.train))
            self.keep_snapshot(epoch, queue.snapshot(self.generator, self.train))

        # Lines 11 to 16: label the snapshots of all epochs by LCS, and train the reviewer on them.
        reviewer = train_reviewer(self, reviewer_rows(self.folder.snapshots(), self.train, self.settings))

        # The paper leaves the threshold and the number of rounds open.
        choose_on_validation(self, reviewer)
