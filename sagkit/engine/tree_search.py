"""Decoding many continuations of each prompt at once, for a search that decides which of them go on."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from sagkit.engine.forward import ForwardConfig, PackedBatch, is_cpu
from sagkit.engine.greedy import cache_budget
from sagkit.engine.kv_cache import KVCache
from sagkit.engine.networks import DecodingNetwork, decoding_network
from sagkit.engine.prefill import prefill
from sagkit.models.batches import round_up, run_in_batches
from sagkit.models.device import inference

_TOP_TOKENS = 8
# The likeliest next tokens of one hypothesis, each with its log-probability.
NextTokens = Sequence[tuple[int, float]]


class Frontier(Protocol):
    """One prompt's unfinished hypotheses. At first there is one, which is empty."""

    def advance(self, choices: Sequence[NextTokens]) -> list[tuple[int, int]]:
        """Take each hypothesis's next tokens, and return the new hypotheses as an old one's index and a token."""


F = TypeVar("F", bound=Frontier)


def _slots(parents: Sequence[int]) -> list[int]:
    """Give each hypothesis a row of the cache. It keeps its parent's if it can, since a move copies all its keys."""
    heirs = {parent: child for child, parent in enumerate(parents) if parent < len(parents)}
    free = (slot for slot in range(len(parents)) if slot not in heirs)
    return [parent if heirs.get(parent) == child else next(free) for child, parent in enumerate(parents)]


def _with_slots(cache: Tensor, count: int, *, zeroed: bool) -> Tensor:
    shape = [*cache.shape[:2], count, *cache.shape[3:]]
    larger = cache.new_zeros(shape) if zeroed else cache.new_empty(shape)
    larger[:, :, : cache.shape[2]] = cache
    return larger


def _search(
    model: Any,
    network: DecodingNetwork,
    config: ForwardConfig,
    rows: Sequence[Sequence[int]],
    frontiers: Sequence[Frontier],
    width: int,
    limit: int,
) -> None:
    device, is_causal = model.device, not model.config.is_encoder_decoder
    tokens, offsets, cache, cross = prefill(model, network, config, rows, limit)
    cache = _with_slots(cache, len(rows) * width, zeroed=not (is_causal and is_cpu(device)))
    # Every hypothesis has its slot in `cache` and the number of its prompt. A prompt's hypotheses are adjacent.
    slots, prompts, counts = list(range(len(rows))), list(range(len(rows))), [1] * len(rows)
    for step in range(limit):
        order = torch.tensor(slots, device=device).argsort()
        ids, owners = (torch.tensor(values, device=device)[order] for values in (tokens, prompts))
        positions = offsets[owners, None] + step
        batch, keys = PackedBatch(torch.ones_like(positions, dtype=torch.bool)), int(positions.max()) + 1
        context = [part.index_select(axis, owners) for part, axis in zip(cross, (2, 0), strict=False)]
        states = network.step(config, batch, ids[:, None], KVCache(cache[:, :, : len(ids)], positions, keys), *context)
        top = network.logits(states).float().log_softmax(-1).topk(_TOP_TOKENS)
        choices = map(list, map(zip, top.indices[slots].tolist(), top.values[slots].tolist()))
        parents, tokens, prompts, first = list[int](), [], [], 0
        for prompt, count in enumerate(counts):
            children = frontiers[prompt].advance(list(islice(choices, count))) if count else []
            parents += [slots[first + parent] for parent, _ in children]
            tokens += [token for _, token in children]
            prompts += [prompt] * len(children)
            counts[prompt], first = len(children), first + count
        if not (slots := _slots(parents)):
            return
        # A row that is copied from is either kept by one of its children or past the last slot, so none is overwritten.
        keys = round_up(keys, network.key_block)
        for slot, parent in zip(slots, parents, strict=True):
            if slot != parent:
                cache[:, :, slot, :, :keys] = cache[:, :, parent, :, :keys]


def tree_search(
    model: Any, rows: Sequence[Sequence[int]], start: Callable[[int], F], dtype: torch.dtype, width: int, limit: int
) -> list[F]:
    """Advance each row's frontier until it is empty, or for `limit` tokens, and return the frontiers.

    `start` makes the frontier of a row's number, which never has over `width` hypotheses. `model` has a fast path.
    """
    with inference(model):
        network, config = decoding_network(model, dtype, keep=True), ForwardConfig.for_decoding(dtype)

        def work(numbers: list[int]) -> list[F]:
            frontiers = list(map(start, numbers))
            _search(model, network, config, [rows[number] for number in numbers], frontiers, width, limit)
            return frontiers

        # On a CPU, only the slots that are used take memory, and most hypotheses are soon dropped.
        share = 2 if is_cpu(model.device) and not model.config.is_encoder_decoder else width + 1
        lengths = [len(row) + limit for row in rows]
        return run_in_batches("searching", work, lengths, cache_budget(model, network, dtype) // share)
