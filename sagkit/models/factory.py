"""A model and its tokenizer from a name: a checkpoint, a run, or scratch."""

from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from datasets import Dataset
from pydantic import Field
from transformers import GenerationConfig

from sagkit.core.errors import SagkitError
from sagkit.core.settings import Settings
from sagkit.core.storage import MANIFEST, read_manifest
from sagkit.data.rows import column
from sagkit.models.checkpoint import loading_errors, position_limit, read_checkpoint, read_config, read_tokenizer
from sagkit.models.repair import fit_embeddings, repair_tokenizer
from sagkit.models.scratch import scratch_model, scratch_tokenizer
from sagkit.models.tokenizer import CodeTokenizer
from sagkit.models.words import add_words

SCRATCH = "scratch"
_INPUT_TOKENS = 512
_MIN_OUTPUT_TOKENS, _MAX_OUTPUT_TOKENS = 32, 1024

Length = Annotated[int, Field(ge=8, le=16384)]


class ModelSettings(Settings):
    name: str = Field(default="google-t5/t5-small", min_length=1)
    size: Literal["tiny", "mini", "small", "base"] = "tiny"
    architecture: Literal["mbart", "marian"] = "mbart"
    vocabulary_size: int | None = Field(default=None, ge=256, le=1_000_000)
    new_words: int | None = Field(default=None, ge=1, le=100_000)
    max_input_tokens: Length | None = None
    max_output_tokens: Length | None = None
    dropout: float | None = Field(default=None, ge=0, lt=1)
    beams: int | None = Field(default=None, ge=1, le=64)


def resolve_checkpoint(name: str) -> str | Path:
    """Where the weights are: a run stands for its generator."""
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


def _limit(key: str, settings: ModelSettings, config: Any, default: int) -> int:
    asked, positions = getattr(settings, key), position_limit(config)
    if asked and positions and asked > positions:
        raise SagkitError(f"model.{key} is {asked}, and {settings.name} has only {positions} positions. Lower it.")
    limit: int = asked or getattr(config, "sagkit", {}).get(key) or min(default, positions or default)
    return limit


def _learned_tokenizer(settings: ModelSettings, train: Dataset | None) -> Any:
    if train is None or not len(train):
        raise SagkitError("A scratch model learns its tokenizer from training rows, and there are none.")
    texts = column(train, "source") + column(train, "target")
    return scratch_tokenizer(texts, settings.vocabulary_size, settings.architecture)


def tokenizers_of(name: str, train: Dataset | None) -> tuple[CodeTokenizer, CodeTokenizer]:
    """A model's tokenizer as it is shipped, and as sagkit would train with it. No weights are read."""
    if name == SCRATCH:
        shipped = ours = _learned_tokenizer(ModelSettings(), train)
    else:
        checkpoint = resolve_checkpoint(name)
        with loading_errors(checkpoint):
            shipped = read_tokenizer(checkpoint)
            is_ours = (Path(checkpoint) / "config.json").is_file() and hasattr(read_config(checkpoint), "sagkit")
            ours = shipped if is_ours else repair_tokenizer(read_tokenizer(checkpoint))[0]
    return CodeTokenizer(shipped), CodeTokenizer(ours)


def load_model(settings: ModelSettings, train: Dataset | None, seed: int) -> tuple[Any, CodeTokenizer]:
    """A model that is ready to train on `train`, with its length limits in `config.sagkit`."""
    targets = [] if train is None else column(train, "target")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if settings.name == SCRATCH:
            pretrained = _learned_tokenizer(settings, train)
            positions = max(_MAX_OUTPUT_TOKENS, settings.max_input_tokens or 0, settings.max_output_tokens or 0)
            model = scratch_model(pretrained, settings.size, positions, settings.dropout, settings.architecture)
        else:
            model, pretrained = read_checkpoint(resolve_checkpoint(settings.name), settings.dropout)
            if not hasattr(model.config, "sagkit"):
                texts = [] if train is None else column(train, "source") + targets
                pretrained, old_ids = repair_tokenizer(pretrained, settings.vocabulary_size, texts)
                fit_embeddings(model, old_ids)
                if settings.new_words:
                    add_words(model, pretrained, texts, settings.new_words)

    tokenizer, config = CodeTokenizer(pretrained), model.config
    beams = settings.beams or (hasattr(config, "sagkit") and model.generation_config.num_beams) or 1
    # 1.5 times the longest training target: room for longer answers, but not for a draft that loops.
    longest = max(map(len, tokenizer.encode(targets)), default=_MAX_OUTPUT_TOKENS)
    room = min(max(longest * 3 // 2, _MIN_OUTPUT_TOKENS), _MAX_OUTPUT_TOKENS)
    config.sagkit = {
        "max_input_tokens": _limit("max_input_tokens", settings, config, _INPUT_TOKENS),
        "max_output_tokens": _limit("max_output_tokens", settings, config, room),
    }
    pretrained.model_max_length = config.sagkit["max_input_tokens"]
    config.pad_token_id, config.eos_token_id = tokenizer.pad, tokenizer.end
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
        decoder_start_token_id=config.decoder_start_token_id,
        eos_token_id=tokenizer.end,
        pad_token_id=tokenizer.pad,
    )
    return model, tokenizer
