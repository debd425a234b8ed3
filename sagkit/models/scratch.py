"""An untrained Transformer, with a tokenizer learned from the training split."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForSeq2SeqLM, MBartConfig

from sagkit.models.marian import marian_config, marian_tokenizer
from sagkit.models.repair import wrap_tokenizer

_VOCABULARY_SIZE = 4096
_SPECIALS = {"pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}


def scratch_tokenizer(texts: Sequence[str], size: int | None, architecture: str) -> Any:
    """Byte-level BPE, or for Marian its SentencePiece."""
    if architecture == "marian":
        return marian_tokenizer(texts, size or _VOCABULARY_SIZE)
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size or _VOCABULARY_SIZE,
        min_frequency=2,
        special_tokens=list(_SPECIALS.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    return wrap_tokenizer(backend, _SPECIALS)


def scratch_model(tokenizer: Any, size: str, positions: int, dropout: float | None, architecture: str) -> Any:
    """Marian, or a pre-norm Transformer with learned positions, which transformers knows as mBART.

    At these sizes mBART learns the order of its input many times sooner than T5's relative positions do.
    """
    shape = tomllib.loads(files("sagkit.models").joinpath("scratch.toml").read_text("utf-8"))[size]
    shared = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": positions,
        "d_model": shape["width"],
        "init_std": (2 * shape["width"]) ** -0.5,
        "dropout": 0.1 if dropout is None else dropout,
        "bos_token_id": None,
        "pad_token_id": tokenizer.pad_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "forced_eos_token_id": None,
    }
    for side in ("encoder", "decoder"):
        shared[f"{side}_ffn_dim"] = shape["inner_width"]
        shared[f"{side}_layers"] = shape["layers"]
        shared[f"{side}_attention_heads"] = shape["heads"]
    if architecture == "marian":
        return AutoModelForSeq2SeqLM.from_config(marian_config(tokenizer, shared))
    return AutoModelForSeq2SeqLM.from_config(MBartConfig(**shared, decoder_start_token_id=tokenizer.eos_token_id))
