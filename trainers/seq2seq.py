"""Plain fine-tuning: X -> Y."""

from sagkit.trainers.stages.generator import Trainer


class Seq2SeqTrainer(Trainer):
    def fit(self) -> None:
        for _ in self.generator_epochs():
            self.train_generator(self.train)
