"""Making the right kind of generator for a model."""

from pathlib import Path
from typing import Any, get_args

from datasets import Dataset

from sagkit.core.errors import SagkitError, choices
from sagkit.generators.base import Generator
from sagkit.generators.decoder_only import DecoderOnly
from sagkit.generators.encoder_decoder import EncoderDecoder
from sagkit.models.checkpoint import no_progress_bars, read_checkpoint
from sagkit.models.device import Precision
from sagkit.models.factory import ModelSettings, load_model
from sagkit.models.tokenizer import CodeTokenizer


def _generator(model: Any, tokenizer: CodeTokenizer) -> Generator:
    return EncoderDecoder(model, tokenizer) if model.config.is_encoder_decoder else DecoderOnly(model, tokenizer)


def open_generator(folder: Path) -> Generator:
    """What `Generator.save` wrote, exactly as it was."""
    with no_progress_bars():
        model, pretrained = read_checkpoint(folder)
    return _generator(model, CodeTokenizer(pretrained))


def build_generator(settings: ModelSettings, train: Dataset | None, seed: int) -> Generator:
    return _generator(*load_model(settings, train, seed))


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
    generator = build_generator(ModelSettings.checked({"name": str(model), **settings}), train, seed)
    generator.precision = precision
    return generator
