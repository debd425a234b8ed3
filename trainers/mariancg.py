"""Soliman et al. (2022), "MarianCG: a code generation transformer model inspired by machine translation"."""

from sagkit.trainers.seq2seq import Seq2SeqTrainer


class MarianCgTrainer(Seq2SeqTrainer):
    """Plain fine-tuning of a Marian translation model, decoded with beam search."""

    base_recipe = "mariancg"
    model_type = "marian"
