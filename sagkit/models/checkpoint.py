"""Reading a transformers checkpoint, by Hub id or folder."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors.torch import load_model
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.utils import logging

from sagkit.core.errors import SagkitError, reason
from sagkit.core.storage import MANIFEST, new_folder
from sagkit.data.readers.hub_errors import storage_refusal
from sagkit.models.device import get_device
from sagkit.models.quantization import four_bit_options, prepare_quantized_layers

# The format of a decoder-only model's weights. Only fp32 can be trained; the others are for LoRA and inference.
Storage = Literal["fp32", "bf16", "4bit"]
_DROPOUTS = (
    "dropout",
    "dropout_rate",
    "attention_dropout",
    "activation_dropout",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    *("attn_pdrop", "embd_pdrop", "resid_pdrop", "embedding_dropout", "residual_dropout"),
)
_ADVICE = (
    "Give the Hub id or folder of a decoder-only or encoder-decoder checkpoint, or --model scratch to download nothing."
)


@contextmanager
def no_progress_bars() -> Iterator[None]:
    """Hide transformers' bars for reading and writing local weights."""
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()


@contextmanager
def loading_errors(name: str | Path, advice: str = _ADVICE) -> Iterator[None]:
    """Turn any failure to load the model `name` into one message."""
    try:
        yield
    except SagkitError:
        raise
    except Exception as error:  # transformers, the Hub client and safetensors each raise their own.
        if refusal := storage_refusal(error):
            raise SagkitError(f"Cannot load the model {name}. {refusal}") from None
        if (Path(name).parent / MANIFEST).is_file():
            advice = "The run is damaged; restore it from a copy."
        raise SagkitError(f"Cannot load the model {name}: {reason(error)}. {advice}") from None


def quiet_marian() -> None:
    """Silence the Marian tokenizer's request for a punctuation normalizer, which would change code."""
    warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")


def _auto_tokenizer(name: str | Path) -> Any:
    quiet_marian()
    try:
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except TypeError:
        # CodeT5 lists its sentinels as dicts that transformers 5 cannot read. sagkit does not use the
        # list, and naming another keeps it from being read.
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False, additional_special_tokens=["<mask>"])


def read_tokenizer(name: str | Path) -> Any:
    tokenizer = _auto_tokenizer(name)
    # With no tokenizer files, transformers silently makes one that has only special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 4:
        raise ValueError("it has no tokenizer files")
    return tokenizer


def read_config(name: str | Path) -> Any:
    """Load a model's config, without the settings that would make transformers download and run a kernel."""
    if isinstance(name, Path) and not (name / "config.json").is_file():
        raise ValueError("it has no config.json" if name.is_dir() else "there is no such folder")
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    config._attn_implementation = config._experts_implementation = None  # noqa: SLF001
    if getattr(config, "quantization_config", None):
        raise ValueError("it is quantized. Name the whole model, and for 4 bits set lora.base=4bit")
    return config


def _is_multimodal(config: Any) -> bool:
    """Return whether this decoder-only model also reads images or sound, as Gemma 3's larger ones do."""
    return "text_config" in config.sub_configs and config.model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES


def is_causal(config: Any) -> bool:
    has_head = any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in config.architectures or ())
    return not config.is_encoder_decoder and (has_head or _is_multimodal(config))


def _text_model(model: Any) -> Any:
    """Extract a multimodal model's text decoder as a plain causal model."""
    if _is_multimodal(model.config):
        whole = model
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(whole.config.get_text_config(), dtype=whole.dtype)
        setattr(model, model.base_model_prefix, whole.get_decoder())
        model.set_output_embeddings(whole.get_output_embeddings())
        model.generation_config = whole.generation_config
    model.config.architectures = [type(model).__name__]
    return model


def _check_weights_match(model: Any, tokenizer: Any, loading: Mapping[str, Any]) -> None:
    """Raise if the weights do not match the config or tokenizer. transformers only logs missing weights."""
    is_ours = hasattr(model.config, "sagkit")
    # A bare encoder is often cut from a model with other heads, so it has weights to spare, and no pooler.
    missing = [key for key in loading["missing_keys"] if "pooler" not in key]
    if missing or (is_ours and loading["unexpected_keys"]):
        example = min(missing or loading["unexpected_keys"])
        raise ValueError(f"its weights do not fit its config.json, which {'needs' if missing else 'lacks'} {example}")
    if (is_ours or is_causal(model.config)) and len(tokenizer) > model.config.vocab_size:
        raise ValueError(f"its tokenizer has {len(tokenizer):,} entries, and its weights {model.config.vocab_size:,}")


def _freeze_fixed_positions(model: Any) -> None:
    """Refreeze sinusoidal position tables. Marian's are never saved, and transformers 5.17 never trains Pegasus's."""
    unsaved = getattr(model, "_keys_to_ignore_on_save", None) or ()
    for name, module in model.named_modules():
        is_under_no_grad = "Sinusoidal" in type(module).__name__ and hasattr(module.forward, "__wrapped__")
        if is_under_no_grad or f"{name}.weight" in unsaved:
            module.requires_grad_(False)


def load_weights(network: torch.nn.Module, file: Path) -> None:
    try:
        load_model(network, file)
    except RuntimeError as error:
        raise ValueError("its weights do not fit its config.json") from error


def read_checkpoint(
    name: str | Path,
    dropout: float | None = None,
    *,
    encoder_only: bool = False,
    advice: str = _ADVICE,
    dtype: torch.dtype = torch.float32,
    quantize: bool = False,
) -> tuple[Any, Any]:
    """Load a model and its tokenizer. With `encoder_only`, encoders such as BERT are accepted too.

    Whatever it was saved in, a decoder-only model is in `dtype`, and any other in fp32. With `quantize`, its linear
    layers are in 4 bits, and it is already on the device.
    """
    # Otherwise loading a `.bin` checkpoint asks a service to open a pull request on its repository.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    with loading_errors(name, advice):
        config = read_config(name)
        if not (config.is_encoder_decoder or is_causal(config) or encoder_only):
            raise ValueError(f"a {config.model_type} model has no decoder that writes text")
        text_config = config.get_text_config() if _is_multimodal(config) else config
        for key in _DROPOUTS:
            if dropout is not None and hasattr(text_config, key):
                setattr(text_config, key, dropout)
        tokenizer = read_tokenizer(name)
        kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        kind = kind if config.is_encoder_decoder or is_causal(config) else AutoModel
        # By default transformers swaps layers for kernels that it downloads from the Hub.
        model, loading = kind.from_pretrained(
            name,
            config=config,
            dtype=dtype if is_causal(config) else torch.float32,
            trust_remote_code=False,
            use_kernels=False,
            output_loading_info=True,
            **four_bit_options(get_device()) if quantize else {},
        )
        model = _text_model(model) if _is_multimodal(config) else model
        prepare_quantized_layers(model)
        _check_weights_match(model, tokenizer, loading)
    _freeze_fixed_positions(model)
    return model, tokenizer


def save_model(folder: Path, model: Any, tokenizer: Any) -> None:
    with new_folder(folder) as new, no_progress_bars():
        model.save_pretrained(new)
        tokenizer.save_pretrained(new)


def position_limit(config: Any) -> int | None:
    """The longest sequence that the model's position embeddings cover, if they are a table."""
    limit: int | None = getattr(config, "max_position_embeddings", None)
    if limit is not None and "roberta" in config.model_type:
        return limit - 2  # RoBERTa numbers positions from after its padding id.
    return limit
