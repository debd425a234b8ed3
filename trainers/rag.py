"""Retrieval-augmented generation: X + R -> Y, where R is the code of the most similar training row."""

from sagkit.trainers.seq2seq import Seq2SeqTrainer


class RagTrainer(Seq2SeqTrainer):
    retrieves = True
