"""Building and saving an encoder with a head on top, as the reviewer and the retriever are."""

from pathlib import Path
from typing import Any

from safetensors.torch import save_file, save_model
from torch import nn
from transformers import AutoModel, AutoModelForSeq2SeqLM

from sagkit.core.storage import new_folder
from sagkit.models.adapters import trained_weights
from sagkit.models.checkpoint import read_config

WEIGHTS = "model.safetensors"


def bare_encoder(base: Any) -> Any:
    encoder = base.get_encoder() if base.config.is_encoder_decoder else base.base_model
    if hasattr(encoder, "pooler"):
        encoder.pooler = None
    return encoder


def untrained_base(folder: Path) -> Any:
    """Build an untrained model from the config that `save_network` wrote, to load the saved weights into."""
    config = read_config(folder)
    kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModel
    return kind.from_config(config, trust_remote_code=False)


def save_network(folder: Path, network: nn.Module, config: Any, tokenizer: Any, *, whole: bool = True) -> None:
    """Save a network with its config and tokenizer. Frozen weights are left out unless `whole` is true."""
    with new_folder(folder) as new:
        config.save_pretrained(new)
        tokenizer.save_pretrained(new)
        if whole:
            save_model(network, str(new / WEIGHTS))
        else:
            save_file(trained_weights(network), new / WEIGHTS)
