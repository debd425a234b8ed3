"""Loading a model and its tokenizer for fine-tuning: from a checkpoint, from a run, or from scratch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from datasets import Dataset
from pydantic import Field, field_validator
from transformers import GenerationConfig

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.core.settings import Settings
from sagkit.core.storage import MANIFEST, read_manifest
from sagkit.data.texts import Texts
from sagkit.models.chat_template import set_template, template_parts
from sagkit.models.checkpoint import (
    Storage,
    is_causal,
    loading_errors,
    read_checkpoint,
    read_config,
    read_tokenizer,
)
from sagkit.models.limits import Limits, RowLengths, fitted_limits, scratch_positions
from sagkit.models.lossless_tokenizer import fit_embeddings, make_lossless
from sagkit.models.scratch import scratch_model, scratch_tokenizer
from sagkit.models.tokenizer import CodeTokenizer
from sagkit.models.words import add_words

SCRATCH = "scratch"
MAX_LENGTH = 16384

Length = Annotated[int, Field(ge=8, le=MAX_LENGTH)]


class ModelSettings(Settings):
    name: str = Field(default="google-t5/t5-small", min_length=1)
    size: Literal["tiny", "mini", "small", "base"] = "tiny"
    architecture: Literal["mbart", "marian", "llama"] = "mbart"
    vocabulary_size: int | None = Field(default=None, ge=256, le=1_000_000)
    new_words: int | None = Field(default=None, ge=1, le=100_000)
    max_input_tokens: Length | None = None
    max_output_tokens: Length | None = None
    dropout: float | None = Field(default=None, ge=0, lt=1)
    beams: int | None = Field(default=None, ge=1, le=64)
    template: str | None = Field(default=None, max_length=10_000)

    @field_validator("template")
    @classmethod
    def _holds_the_prompt(cls, template: str | None) -> str | None:
        return template if template is None else "{prompt}".join(template_parts(template))


def resolve_checkpoint(name: str) -> str | Path:
    """Return the folder or Hub id that holds the weights. For a run, that is its generator's folder."""
    folder = Path(name).expanduser()
    if not (folder / MANIFEST).is_file():
        return folder if folder.exists() else name
    if "published" in (manifest := read_manifest(folder, "run")):
        return folder
    if manifest["method"] == "retriever":
        raise SagkitError(f"{folder} is a retriever, and has no generator. Give it as --retriever.")
    if not (folder / "generator").is_dir():
        raise SagkitError(f"{folder} has not finished training its generator. Train it with --resume.")
    return folder / "generator"


def _learned_tokenizer(settings: ModelSettings, train: Dataset | None) -> Any:
    if train is None or not len(train):
        raise SagkitError("A scratch model learns its tokenizer from training rows, and there are none.")
    texts = Texts.of_column(train, "source") + Texts.of_column(train, "target")
    return scratch_tokenizer(texts, settings.vocabulary_size, settings.architecture)


def load_tokenizer_pair(name: str, train: Dataset | None) -> tuple[CodeTokenizer, CodeTokenizer]:
    """Return a model's tokenizer as it is shipped, and as sagkit would train with it. No weights are read."""
    if name == SCRATCH:
        shipped = ours = _learned_tokenizer(ModelSettings(), train)
    else:
        checkpoint = resolve_checkpoint(name)
        with loading_errors(checkpoint):
            shipped = read_tokenizer(checkpoint)
            has_config = not isinstance(checkpoint, Path) or (checkpoint / "config.json").is_file()
            is_kept = has_config and (hasattr(config := read_config(checkpoint), "sagkit") or is_causal(config))
            ours = shipped if is_kept else make_lossless(read_tokenizer(checkpoint))[0]
    return CodeTokenizer(shipped), CodeTokenizer(ours)


def _prepare_causal(model: Any, pretrained: Any, settings: ModelSettings, targets: Sequence[str]) -> list[int]:
    """Set a decoder-only model's template and return its EOS ids. The vocabulary is unchanged, for servers' sake."""
    if settings.vocabulary_size or settings.new_words:
        note("A decoder-only model keeps its vocabulary, so model.vocabulary_size and model.new_words do nothing.")
    known, config = model.generation_config.eos_token_id, model.config
    ends = [pretrained.eos_token_id, *(known if isinstance(known, list) else [known])]
    if settings.template or not hasattr(config, "sagkit"):
        with loading_errors(settings.name):
            config.sagkit = getattr(config, "sagkit", {}) | {
                "unwraps": set_template(pretrained, settings.template, ends)
            }
    config.sagkit["unwraps"] &= not any("```" in target for target in targets)
    return [end for end in dict.fromkeys([pretrained.eos_token_id, *ends]) if end is not None]


def load_model(
    settings: ModelSettings, train: Dataset | None, seed: int, storage: Storage = "fp32"
) -> tuple[Any, CodeTokenizer]:
    """Load a model onto the CPU, ready to train on `train`, with its length limits in `config.sagkit`.

    A pretrained decoder-only model also records its `storage` there, and is loaded in bf16 unless that is fp32.
    """
    sources, targets = (
        Texts.of([]) if train is None else Texts.of_column(train, name) for name in ("source", "target")
    )
    asked, lengths = Limits(settings.max_input_tokens, settings.max_output_tokens), None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if settings.name == SCRATCH:
            pretrained = _learned_tokenizer(settings, train)
            lengths = RowLengths.of(CodeTokenizer(pretrained), sources, targets)
            positions = scratch_positions(lengths, asked)
            model = scratch_model(pretrained, settings.size, positions, settings.dropout, settings.architecture)
        else:
            dtype = torch.float32 if storage == "fp32" else torch.bfloat16
            model, pretrained = read_checkpoint(resolve_checkpoint(settings.name), settings.dropout, dtype=dtype)
            if not (hasattr(model.config, "sagkit") or is_causal(model.config)):
                texts = sources + targets
                pretrained, old_ids = make_lossless(pretrained, settings.vocabulary_size, texts)
                fit_embeddings(model, old_ids)
                if settings.new_words:
                    add_words(model, pretrained, texts, settings.new_words)

    config = model.config
    beams = settings.beams or (hasattr(config, "sagkit") and model.generation_config.num_beams) or 1
    if settings.template and not is_causal(config):
        raise SagkitError(f"model.template is for decoder-only models, and {settings.name} is not one. Leave it out.")
    ends = _prepare_causal(model, pretrained, settings, targets) if is_causal(config) else []
    tokenizer = CodeTokenizer(pretrained)
    if lengths is None or is_causal(config):
        lengths = RowLengths.of(tokenizer, sources, targets, causal=is_causal(config))
    config.sagkit = getattr(config, "sagkit", {}) | fitted_limits(settings.name, config, lengths, asked)
    config.sagkit.pop("storage", None)
    if model.dtype != torch.float32:
        config.sagkit["storage"] = storage
    elif storage == "4bit":
        raise SagkitError(f"lora.base=4bit is for pretrained decoder-only models, and {settings.name} is not one.")
    pretrained.model_max_length = config.sagkit["max_input_tokens"]
    config.eos_token_id = tokenizer.end
    # A causal model's padding token is often its EOS token, whose embedding must stay trainable.
    if config.is_encoder_decoder:
        config.pad_token_id = tokenizer.pad
        if getattr(config, "decoder_start_token_id", None) is None:
            config.decoder_start_token_id = tokenizer.end
    for stale in ("forced_eos_token_id", "task_specific_params"):
        if hasattr(config, stale):
            setattr(config, stale, None)
    # Replaced, not updated: a checkpoint's own defaults, such as BART's ban on repeated trigrams, ruin code.
    model.generation_config = GenerationConfig(
        max_new_tokens=config.sagkit["max_output_tokens"],
        num_beams=beams,
        early_stopping=True if beams > 1 else None,
        do_sample=False,
        decoder_start_token_id=None if ends else config.decoder_start_token_id,
        eos_token_id=ends if ends[1:] else tokenizer.end,
        pad_token_id=tokenizer.pad,
    )
    return model, tokenizer
