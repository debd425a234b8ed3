"""LoRA, through peft."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from sagkit.core.progress import note
from sagkit.trainers.settings import LoraSettings


@contextmanager
def adapters(model: Any, settings: LoraSettings, seed: int) -> Iterator[None]:
    """Within the block `model` trains adapters alone. Then they are merged into it.

    An encoder-decoder's embeddings stay trainable, because the tokenizer's repair and the mask add untrained rows.
    """
    if settings.rank is None:
        yield
        return
    from peft import LoraConfig, LoraModel

    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    config = LoraConfig(
        r=settings.rank,
        lora_alpha=settings.alpha or 2 * settings.rank,
        lora_dropout=settings.dropout,
        target_modules="all-linear",
    )
    torch.manual_seed(seed)
    adapted = LoraModel(model, config, "default")
    if model.config.is_encoder_decoder:
        for embeddings in (model.get_input_embeddings(), model.get_output_embeddings()):
            embeddings.weight.requires_grad_(True)
    note(f"LoRA trains {model.num_parameters(only_trainable=True) / 1e6:.1f}M parameters.")
    yield
    adapted.merge_and_unload()
    for parameter in trainable:
        parameter.requires_grad_(True)
