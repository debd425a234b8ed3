"""Save randomly initialised checkpoints of popular model sizes, for machines that cannot download them.

python benchmarks/shapes.py 0.5b FOLDER
"""

import sys
from typing import Any

import torch
import transformers

import sagkit
from sagkit.data.schema.rows import column
from sagkit.models.device import get_device
from sagkit.models.scratch import scratch_tokenizer


def _qwen(width: int, inner: int, layers: int, heads: int, key_heads: int, vocabulary: int, *, tied: bool) -> Any:
    return transformers.Qwen2Config(
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        vocab_size=vocabulary,
        tie_word_embeddings=tied,
        architectures=["Qwen2ForCausalLM"],
    )


def _t5(width: int, inner: int, layers: int, heads: int, vocabulary: int) -> Any:
    return transformers.T5Config(d_model=width, d_ff=inner, num_layers=layers, num_heads=heads, vocab_size=vocabulary)


# CodeT5+ 220M, and Qwen2.5-Coder's sizes. The tiny ones are for a CPU.
SHAPES = {
    "220m": _t5(768, 3072, 12, 12, 32100),
    "0.5b": _qwen(896, 4864, 24, 14, 2, 151936, tied=True),
    "1.5b": _qwen(1536, 8960, 28, 12, 2, 151936, tied=True),
    "7b": _qwen(3584, 18944, 28, 28, 4, 152064, tied=False),
    "tiny-t5": _t5(64, 128, 2, 2, 1024),
    "tiny-qwen": _qwen(64, 128, 2, 2, 1, 1024, tied=True),
}


def config_and_tokenizer(shape: str) -> tuple[Any, Any]:
    """Return a model's config, and a tokenizer trained on the demo data that uses only the model's first ids."""
    config, rows = SHAPES[shape], sagkit.load_data("demo")["train"]
    texts = column(rows, "source") + column(rows, "target")
    tokenizer = scratch_tokenizer(texts, 1000, "mbart" if config.is_encoder_decoder else "llama")
    config.pad_token_id, config.eos_token_id = tokenizer.pad_token_id, tokenizer.eos_token_id
    if config.is_encoder_decoder:
        config.decoder_start_token_id = tokenizer.pad_token_id
    return config, tokenizer


def save_untrained(shape: str, folder: str) -> None:
    """Save a random model in bf16, as most are published. It is initialised on the GPU if there is one."""
    config, tokenizer = config_and_tokenizer(shape)
    kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    with get_device():
        kind.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    save_untrained(*sys.argv[1:])
