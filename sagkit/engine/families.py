"""The layers of T5, BART, mBART and Marian in one common form, which `sagkit.engine.forward` runs.

The layers refer to a transformers model's own modules, so that model is still the one that is trained and saved.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

Function = Callable[[Tensor], Tensor]
# Applies some linear layers to one input, and gives each one's output.
Linears = Callable[[Tensor], Sequence[Tensor]]
Prepare = Callable[..., Linears]

_MODELS = (
    "T5ForConditionalGeneration",
    "BartForConditionalGeneration",
    "MBartForConditionalGeneration",
    "MarianMTModel",
)
_CAUSAL_MODELS = tuple(f"{name}ForCausalLM" for name in ("Llama", "Mistral", "Qwen2", "Qwen3", "Starcoder2"))
_BART_STACKS = tuple(family + side for family in ("Bart", "MBart", "Marian") for side in ("Encoder", "Decoder"))


@dataclass(frozen=True)
class Attention:
    """An attention block. `inputs` projects Q, K and V, except that cross-attention gets K and V from `memory`."""

    norm: Function
    inputs: Linears
    memory: Linears | None
    output: Linears
    heads: int
    scale: float
    dropout: float


@dataclass(frozen=True)
class FeedForward:
    """A feed-forward block. It is gated if `inputs` has two outputs."""

    norm: Function
    inputs: Linears
    activation: Function
    output: Linears
    dropout: float


@dataclass(frozen=True)
class Layer:
    attention: Attention
    cross: Attention | None
    feed: FeedForward


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder. `embed` takes ids and positions; `bias` takes key minus query positions."""

    embed: Callable[[Tensor, Tensor], Tensor]
    layers: Sequence[Layer]
    norm_first: bool
    last_norm: Function
    dropout: float
    last_dropout: float = 0.0
    bias: Function | None = None


@dataclass(frozen=True)
class Network:
    encoder: Stack
    decoder: Stack
    logits: Function


def _is_one_of(module: nn.Module, names: Sequence[str]) -> bool:
    """Return whether `module` is exactly one of these transformers classes. A subclass may compute otherwise."""
    return type(module).__name__ in names and type(module).__module__.startswith("transformers.")


def _t5_norm(norm: Any) -> Function:
    return partial(
        nn.functional.rms_norm, normalized_shape=norm.weight.shape, weight=norm.weight, eps=norm.variance_epsilon
    )


def _t5_attention(norm: Any, module: Any, prepare: Prepare, *, cross: bool) -> Attention:
    inputs, memory = (
        (prepare(module.q), prepare(module.k, module.v)) if cross else (prepare(module.q, module.k, module.v), None)
    )
    return Attention(_t5_norm(norm), inputs, memory, prepare(module.o), module.n_heads, 1.0, module.dropout)


def _t5_layer(block: Any, prepare: Prepare) -> Layer:
    first, *middle, last = block.layer
    dense = last.DenseReluDense
    inputs = prepare(dense.wi) if hasattr(dense, "wi") else prepare(dense.wi_0, dense.wi_1)
    return Layer(
        _t5_attention(first.layer_norm, first.SelfAttention, prepare, cross=False),
        _t5_attention(middle[0].layer_norm, middle[0].EncDecAttention, prepare, cross=True) if middle else None,
        FeedForward(_t5_norm(last.layer_norm), inputs, dense.act, prepare(dense.wo), dense.dropout.p),
    )


def _t5_stack(stack: Any, prepare: Prepare) -> Stack:
    first = stack.block[0].layer[0].SelfAttention
    reach = first.relative_attention_max_distance

    def bias(distances: Tensor) -> Tensor:
        known = torch.arange(-reach, reach + 1, device=distances.device)
        buckets = first._relative_position_bucket(
            known, not first.is_decoder, first.relative_attention_num_buckets, reach
        )
        table = first.relative_attention_bias(buckets)  # (distances, heads)
        return nn.functional.embedding(distances.clamp(-reach, reach) + reach, table).movedim(-1, -3)

    layers = [_t5_layer(block, prepare) for block in stack.block]
    norm, rate = _t5_norm(stack.final_layer_norm), stack.dropout.p
    return Stack(lambda ids, _: stack.embed_tokens(ids), layers, True, norm, rate, rate, bias)


def _bart_attention(norm: Any, module: Any, prepare: Prepare, *, cross: bool) -> Attention:
    query, pair = module.q_proj, (module.k_proj, module.v_proj)
    inputs, memory = (prepare(query), prepare(*pair)) if cross else (prepare(query, *pair), None)
    return Attention(norm, inputs, memory, prepare(module.out_proj), module.num_heads, module.scaling, module.dropout)


def _bart_layer(module: Any, prepare: Prepare) -> Layer:
    decodes = hasattr(module, "encoder_attn")
    return Layer(
        _bart_attention(module.self_attn_layer_norm, module.self_attn, prepare, cross=False),
        _bart_attention(module.encoder_attn_layer_norm, module.encoder_attn, prepare, cross=True) if decodes else None,
        FeedForward(
            module.final_layer_norm,
            prepare(module.fc1),
            module.activation_fn,
            prepare(module.fc2),
            module.activation_dropout,
        ),
    )


def _bart_stack(stack: Any, prepare: Prepare) -> Stack:
    family, places = type(stack).__name__, stack.embed_positions
    # BART's and mBART's embeddings scale themselves.
    scale = stack.embed_scale if family.startswith("Marian") else 1.0
    first_norm = getattr(stack, "layernorm_embedding", nn.Identity())

    def embed(ids: Tensor, positions: Tensor) -> Tensor:
        where = nn.functional.embedding(positions + getattr(places, "offset", 0), places.weight)
        states: Tensor = first_norm(torch.add(where, stack.embed_tokens(ids), alpha=scale))
        return states

    layers = [_bart_layer(layer, prepare) for layer in stack.layers]
    return Stack(embed, layers, family.startswith("MBart"), getattr(stack, "layer_norm", nn.Identity()), stack.dropout)


def set_fast_path(module: Any, allowed: bool) -> None:
    """Allow or forbid the fast path. The flag is on the encoder, so a reviewer copied from it inherits it."""
    (module.get_encoder() if _is_one_of(module, _MODELS) else module).sagkit_fast_path = allowed


def has_fast_path(module: Any) -> bool:
    """Whether sagkit's forward pass may run this model or encoder. Any other runs through transformers'."""
    if os.environ.get("SAGKIT_FAST_PATH") == "0" or not getattr(module, "sagkit_fast_path", True):
        return False
    if _is_one_of(module, _CAUSAL_MODELS):
        # The fast path has no sliding window, and no RoPE that depends on the sequence length.
        config, longest = module.config, sum(module.config.sagkit[f"max_{side}_tokens"] for side in ("input", "output"))
        is_static = config.rope_parameters["rope_type"] not in ("dynamic", "longrope")
        return is_static and (getattr(config, "sliding_window", None) or longest) >= longest
    if _is_one_of(module, _MODELS):
        return has_fast_path(module.get_encoder()) and has_fast_path(module.get_decoder())
    return _is_one_of(module, ["T5Stack"]) or (_is_one_of(module, _BART_STACKS) and not module.layerdrop)


def describe_stack(stack: Any, prepare: Prepare) -> Stack:
    """Convert an encoder or decoder to a `Stack`. `prepare` is one of the wrappers in `sagkit.engine.linear`."""
    return _t5_stack(stack, prepare) if _is_one_of(stack, ["T5Stack"]) else _bart_stack(stack, prepare)


def describe_model(model: Any, prepare: Prepare) -> Network:
    head, config = prepare(model.lm_head), model.config
    scale = config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1.0
    bias = getattr(model, "final_logits_bias", None)

    def logits(states: Tensor) -> Tensor:
        [scores] = head(states * scale)
        return scores if bias is None else scores + bias

    return Network(describe_stack(model.get_encoder(), prepare), describe_stack(model.get_decoder(), prepare), logits)
