"""Loading a generator from a Hub id, a checkpoint folder or a run."""

from pathlib import Path
from typing import Any

import torch
from datasets import Dataset

from sagkit.generators.base import Generator
from sagkit.generators.decoder_only import DecoderOnly
from sagkit.generators.encoder_decoder import EncoderDecoder
from sagkit.models.checkpoint import loading_errors, no_progress_bars, position_limit, read_checkpoint, read_config
from sagkit.models.device import Precision, compute_dtype, get_device
from sagkit.models.factory import MAX_LENGTH, SCRATCH, ModelSettings, load_model, resolve_checkpoint
from sagkit.models.limits import INPUT_TOKENS
from sagkit.models.tokenizer import CodeTokenizer


def _generator(model: Any, tokenizer: CodeTokenizer) -> Generator:
    return EncoderDecoder(model, tokenizer) if model.config.is_encoder_decoder else DecoderOnly(model, tokenizer)


def open_generator(folder: Path, precision: Precision | None = None) -> Generator:
    """Open a saved generator to compute in `precision`, which defaults to fp32, or to auto for a LoRA base.

    A LoRA base keeps the format that it had in training, except that bf16 is upcast if `precision` resolves to fp32.
    """
    with loading_errors(folder):
        storage = getattr(read_config(folder), "sagkit", {}).get("storage")
    precision = precision or ("auto" if storage else "fp32")
    dtype = compute_dtype(precision, get_device()) if storage else torch.float32
    with no_progress_bars():
        model, pretrained = read_checkpoint(folder, dtype=dtype, quantize=storage == "4bit")
    generator = _generator(model, CodeTokenizer(pretrained))
    generator.precision = precision
    return generator


def load_drafter(model: str | Path, train: Dataset | None, precision: Precision, **limits: int) -> Generator:
    """Load a generator for inference only, so that a decoder-only one needs no fp32 weights to run in bf16."""
    is_bf16 = compute_dtype(precision, get_device()) == torch.bfloat16
    settings = ModelSettings.checked({"name": str(model), **limits})
    generator = _generator(*load_model(settings, train, 0, "bf16" if is_bf16 else "fp32"))
    generator.precision = precision
    if settings.name != SCRATCH and generator.model.config.sagkit.get("unwraps"):
        generator.is_untuned = not hasattr(read_config(resolve_checkpoint(settings.name)), "sagkit")
    return generator


def load_instruct_model(model: str | Path, max_tokens: int) -> Generator:
    """Load a chat model to write up to `max_tokens`, or a third of its context if that is less."""
    with loading_errors(model):
        config = read_config(resolve_checkpoint(str(model)))
    positions = position_limit(config) or MAX_LENGTH
    outputs = min(max_tokens, positions // 3)
    inputs = min(positions - outputs, MAX_LENGTH)
    with no_progress_bars():
        generator = load_drafter(model, None, "auto", max_input_tokens=inputs, max_output_tokens=outputs)
    # Decoding looks for a loop each time that an output outgrows this.
    generator.usual_output_tokens = min(outputs, INPUT_TOKENS)
    return generator


def load_generator(
    model: str | Path,
    train: Dataset | None = None,
    *,
    size: str = "tiny",
    architecture: str = "mbart",
    vocabulary_size: int | None = None,
    new_words: int | None = None,
    max_input_tokens: int | None = None,
    max_output_tokens: int | None = None,
    dropout: float | None = None,
    beams: int | None = None,
    template: str | None = None,
    seed: int = 0,
    precision: Precision = "fp32",
) -> Generator:
    """Load a model and its tokenizer onto the best device, ready to train or to generate.

    Args:
        model: A Hub id, a checkpoint or run folder, or "scratch" for an untrained model.
        train: The training rows. They give a scratch tokenizer its vocabulary, and the length limits their defaults.
        size: The size of a scratch model: "tiny", "mini", "small" or "base".
        architecture: The architecture of a scratch model: "mbart", "marian" or "llama".
        vocabulary_size: The maximum size of a scratch vocabulary (4,096 by default), or the size to prune a pretrained
            SentencePiece Unigram vocabulary to.
        new_words: How many frequent words of `train` to add to a pretrained SentencePiece Unigram vocabulary.
        max_input_tokens: The most tokens of a source and its draft. The default is 512, or 1,024 for a decoder-only
            model, or more if `train` needs it.
        max_output_tokens: The most tokens of an answer. The default is 1,024, or more if `train` needs it.
        dropout: The dropout rate. The default is the checkpoint's.
        beams: The beam width that `generate` uses. The default is 1, or a run's own.
        template: The text around a decoder-only model's `{prompt}`. The default is an instruct model's chat template,
            or else a plain one.
        seed: The seed of the weights that are initialised at random.
        precision: The precision that `generate` computes in: "fp32", "bf16", "auto", or on an x86 CPU "int8".
    """
    settings = {key: value for key, value in locals().items() if key in ModelSettings.model_fields}
    compute_dtype(precision, get_device())  # It refuses a misspelt one before the model is loaded.
    generator = _generator(*load_model(ModelSettings.checked({"name": str(model), **settings}), train, seed))
    generator.precision = precision
    return generator
