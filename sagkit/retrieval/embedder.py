"""Text embeddings, from a sentence encoder or from the dual encoder of the ISAGWR paper's Appendix A."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.utils import cached_file

from sagkit.core.processes import sharded
from sagkit.engine.encoder import batch_tokens, hidden_states, verify_encoder
from sagkit.engine.forward import ForwardConfig
from sagkit.models.batches import IGNORE_INDEX, padded, run_in_batches
from sagkit.models.checkpoint import load_weights, loading_errors, position_limit, read_checkpoint, read_tokenizer
from sagkit.models.device import get_device, inference
from sagkit.models.encoder import WEIGHTS, bare_encoder, save_network, untrained_base

Side = Literal["source", "target"]
Vectors = NDArray[np.float32]
PROJECTION = 256
_MAX_TOKENS, _ROWS_PER_CHUNK = 512, 8192
_POOLINGS = {"mean": "mean", "mean_tokens": "mean", "cls": "first", "cls_token": "first"}
_ADVICE = "A retriever is bm25, a run of `sagkit train retriever`, or a sentence encoder's Hub id or folder."


class Tower(nn.Module):
    """One side's encoder, pooled and normalised."""

    def __init__(self, base: Any, pad: int) -> None:
        super().__init__()
        settings = base.config.sagkit
        self._pad, self._pooling = pad, settings["pooling"]
        self.encoder = bare_encoder(base)
        self.projection = (
            nn.Linear(base.config.hidden_size, PROJECTION, bias=False) if settings["paired"] else nn.Identity()
        )

    def forward(self, config: ForwardConfig, ids: Tensor) -> Tensor:
        states = hidden_states(self.encoder, config, self._pad, ids)  # (rows, ids, width)
        real = (ids != IGNORE_INDEX)[..., None]
        pooled = states[:, 0] if self._pooling == "first" else (states * real).sum(1) / real.sum(1)
        return nn.functional.normalize(self.projection(pooled).float(), dim=-1)


def _json_of(name: str | Path, file: str) -> Any:
    path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(path).read_bytes()) if path else {}


def _pooling_of(name: str | Path) -> str:
    """Return the pooling that the sentence-transformers config names, or the mean if there is no such config."""
    modes = ["mean"]
    for module in _json_of(name, "modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            asked = _json_of(name, f"{module['path']}/config.json")
            flags = [key.removeprefix("pooling_mode_") for key, on in asked.items() if "_mode_" in key and on]
            modes = flags or [str(asked.get("pooling_mode"))]
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(f"sagkit does not run its {kind} module")
    if len(modes) > 1 or modes[0] not in _POOLINGS:
        raise ValueError(f"it pools by {' and '.join(modes)}, and sagkit by the mean or the first token")
    return _POOLINGS[modes[0]]


def training_pooling(name: str | Path) -> str:
    """Return the pooling for an encoder that will be trained, falling back to the mean if its own is unsupported."""
    try:
        return _pooling_of(name)
    except ValueError:
        return "mean"


class Embedder:
    """A bi-encoder. A paired one compares a source with the training rows' code, and any other with their sources."""

    def __init__(self, base: Any, tokenizer: Any) -> None:
        self._config, self._tokenizer = base.config, tokenizer
        self.keys: Side = "target" if base.config.sagkit["paired"] else "source"
        towers = {"source": Tower(base, tokenizer.pad_token_id or 0)}
        if self.keys == "target":
            # The sides start alike, so that what a pretrained encoder finds similar stays so.
            towers["target"] = copy.deepcopy(towers["source"])
        self.towers = nn.ModuleDict(towers).to(get_device())

    @classmethod
    def over(cls, base: Any, tokenizer: Any, pooling: str, max_tokens: int, *, paired: bool) -> Self:
        limit = min(max_tokens, position_limit(base.config) or max_tokens)
        base.config.sagkit = {"pooling": pooling, "max_tokens": limit, "paired": paired}
        return cls(base, tokenizer)

    @classmethod
    def from_sentence_encoder(cls, name: str | Path) -> Self:
        with loading_errors(name, _ADVICE):
            base, tokenizer = read_checkpoint(name, encoder_only=True, advice=_ADVICE)
            limit = _json_of(name, "sentence_bert_config.json").get("max_seq_length") or _MAX_TOKENS
            embedder = cls.over(base, tokenizer, _pooling_of(name), limit, paired=False)
        return embedder.verified()

    @classmethod
    def open(cls, folder: Path) -> Self:
        with loading_errors(folder):
            embedder = cls(untrained_base(folder), read_tokenizer(folder))
            load_weights(embedder.towers, folder / WEIGHTS)
        return embedder.verified()

    def verified(self) -> Self:
        for tower in self.towers.values():
            verify_encoder(tower.encoder, self._tokenizer.pad_token_id or 0)
        return self

    def save(self, folder: Path) -> None:
        save_network(folder, self.towers, self._config, self._tokenizer)

    def ids(self, texts: Sequence[str]) -> list[NDArray[np.int32]]:
        """Tokenize `texts`, treating special tokens in them as plain text. An empty result gets one placeholder id."""
        options = {"truncation": True, "max_length": self._config.sagkit["max_tokens"], "split_special_tokens": True}
        return [
            np.array(ids or [0], np.int32)
            for start in range(0, len(texts), _ROWS_PER_CHUNK)
            for ids in self._tokenizer(list(texts[start : start + _ROWS_PER_CHUNK]), **options)["input_ids"]
        ]

    def vectors(self, texts: Sequence[str], side: Side) -> Vectors:
        """Return unit vectors, (texts, width), equal for equal texts. Under a launcher, call it in every process."""
        tower = self.towers[side]
        device = next(tower.parameters()).device

        def embedded(share: Sequence[str]) -> list[Vectors]:
            rows: list[Any] = self.ids(share)

            def work(numbers: list[int]) -> list[Vectors]:
                ids = padded([rows[number] for number in numbers], IGNORE_INDEX, device)
                return list(tower(ForwardConfig(torch.float32), ids).cpu().numpy())

            with inference(tower):
                return run_in_batches("embedding", work, list(map(len, rows)), batch_tokens(tower))

        distinct = list(dict.fromkeys(texts))
        found = dict(zip(distinct, sharded(embedded, distinct), strict=True))
        return np.stack([found[text] for text in texts])
