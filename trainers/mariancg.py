"""Soliman et al. (2022), "MarianCG: a code generation transformer model inspired by machine translation"."""

from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.seq2seq import Seq2SeqTrainer
from sagkit.trainers.setup.settings import RunSettings


class MarianCgTrainer(Seq2SeqTrainer):
    """Plain fine-tuning of a Marian translation model, decoded with beam search."""

    base_recipe = "mariancg"

    @classmethod
    def _on_new_run(cls, folder: RunFolder, settings: RunSettings, config: Any) -> None:
        if (found := config.model_type) != "marian":
            raise SagkitError(
                f"This method takes a marian model, and {settings.model.name} is a {found}. Name another --model, or "
                "train this one with seq2seq."
            )
