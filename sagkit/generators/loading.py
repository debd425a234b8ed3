"""Making the right kind of generator for a model."""

from pathlib import Path
from typing import Any, get_args

import torch
from datasets import Dataset

from sagkit.core.errors import SagkitError, choices
from sagkit.generators.base import Generator
from sagkit.generators.decoder_only import DecoderOnly
from sagkit.generators.encoder_decoder import EncoderDecoder
from sagkit.models.checkpoint import loading_errors, no_progress_bars, read_checkpoint, read_config
from sagkit.models.device import Precision, compute_dtype, get_device
from sagkit.models.factory import ModelSettings, load_model
from sagkit.models.tokenizer import CodeTokenizer


def _generator(model: Any, tokenizer: CodeTokenizer) -> Generator:
    return EncoderDecoder(model, tokenizer) if model.config.is_encoder_decoder else DecoderOnly(model, tokenizer)


def open_generator(folder: Path, precision: Precision | None = None) -> Generator:
    """What `Generator.save` wrote, to compute in `precision`. By default that is fp32, or auto for a LoRA base.

    A LoRA base is held as it was in training, except that bf16 is upcast where `precision` comes to fp32.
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


def load_drafter(model: str | Path, train: Dataset | None, precision: Precision) -> Generator:
    """A generator that is not to be trained, so that a decoder-only one needs no fp32 weights to draft in bf16."""
    is_bf16 = compute_dtype(precision, get_device()) == torch.bfloat16
    settings = ModelSettings.checked({"name": str(model)})
    generator = _generator(*load_model(settings, train, 0, "bf16" if is_bf16 else "fp32"))
    generator.precision = precision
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
    """A generator on the best device, from a Hub id, a checkpoint or run folder, or "scratch".

    `train` gives a scratch tokenizer its vocabulary, and the output limit its default. The keywords are
    the `model.*` settings of a recipe, and the `precision` in which it generates.
    """
    settings = {key: value for key, value in locals().items() if key in ModelSettings.model_fields}
    if precision not in get_args(Precision):
        raise SagkitError(f"There is no precision {precision!r}. {choices(str(precision), get_args(Precision))}")
    generator = _generator(*load_model(ModelSettings.checked({"name": str(model), **settings}), train, seed))
    generator.precision = precision
    return generator
