"""Self-augmented generation: section 3 of "ISAGWR: Iterative Self-augmented Generation with Reviewer"."""

from sagkit.trainers.base import Trainer
from sagkit.trainers.selection import choose_on_validation
from sagkit.transforms.queue import SnapshotQueue


class SagTrainer(Trainer):
    retrieves = True

    def fit(self) -> None:
        # With no reviewer, inference shows the generator no masks, so training shows it none either.
        unmasked = self.settings.queue.model_copy(update={"masked": False})
        queue = SnapshotQueue(**unmasked.model_dump(), seed=self.settings.seed)
        for epoch in self.generator_epochs(queue):
            self.train_generator(queue.dataset(self.train))
            self.keep_snapshot(epoch, queue.snapshot(self.generator, self.train))

        choose_on_validation(self, reviewer=None)
