"""An untrained Transformer, with a tokenizer learned from the training split."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, LlamaConfig, MBartConfig

from sagkit.models.lossless_tokenizer import wrap_tokenizer
from sagkit.models.marian import marian_config, marian_tokenizer

_VOCABULARY_SIZE = 4096
_SPECIALS = {"pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}


def scratch_tokenizer(texts: Sequence[str], size: int | None, architecture: str) -> Any:
    """Train a byte-level BPE tokenizer on `texts`, or a SentencePiece one for Marian."""
    if architecture == "marian":
        return marian_tokenizer(texts, size or _VOCABULARY_SIZE)
    # A decoder-only model reads a mask as plain text.
    specials = {role: text for role, text in _SPECIALS.items() if architecture != "llama" or role != "mask_token"}
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size or _VOCABULARY_SIZE,
        min_frequency=2,
        special_tokens=list(specials.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(texts, trainer)
    tokenizer = wrap_tokenizer(backend, specials)
    if architecture == "llama":  # Its prompts have no end token.
        tokenizer.backend_tokenizer.post_processor = processors.ByteLevel()
    return tokenizer


def scratch_model(tokenizer: Any, size: str, positions: int, dropout: float | None, architecture: str) -> Any:
    """Build an untrained Llama, Marian or mBART, which is a pre-norm Transformer with learned positions.

    At these sizes mBART learns the order of its input many times sooner than T5's relative positions do.
    """
    shape = tomllib.loads(files("sagkit.models").joinpath("scratch.toml").read_text("utf-8"))[size]
    shared = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": positions,
        "bos_token_id": None,
        "pad_token_id": tokenizer.pad_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    if architecture == "llama":
        shared |= {"hidden_size": shape["width"], "intermediate_size": shape["inner_width"]}
        shared |= {"num_attention_heads": shape["heads"], "num_key_value_heads": shape["heads"] // 2}
        shared |= {"num_hidden_layers": 2 * shape["layers"], "max_position_embeddings": 2 * positions}
        shared |= {"architectures": ["LlamaForCausalLM"], "attention_dropout": dropout or 0.0}
        return AutoModelForCausalLM.from_config(LlamaConfig(**shared, tie_word_embeddings=True))
    shared |= {"d_model": shape["width"], "init_std": (2 * shape["width"]) ** -0.5}
    shared |= {"dropout": 0.1 if dropout is None else dropout, "forced_eos_token_id": None}
    for side in ("encoder", "decoder"):
        shared[f"{side}_ffn_dim"] = shape["inner_width"]
        shared[f"{side}_layers"] = shape["layers"]
        shared[f"{side}_attention_heads"] = shape["heads"]
    if architecture == "marian":
        return AutoModelForSeq2SeqLM.from_config(marian_config(tokenizer, shared))
    return AutoModelForSeq2SeqLM.from_config(MBartConfig(**shared, decoder_start_token_id=tokenizer.eos_token_id))
