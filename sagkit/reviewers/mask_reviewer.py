"""The ISAGWR paper's reviewer: a token classifier that gives each draft token the probability that it is right."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import nn

from sagkit.core.processes import sharded
from sagkit.engine.encoder import batch_tokens, hidden_states, verify_encoder
from sagkit.engine.families import has_fast_path
from sagkit.engine.forward import ForwardConfig
from sagkit.models.adapters import Adapters, LoraSettings, load_trained_weights, weight_sharing_copy
from sagkit.models.batches import IGNORE_INDEX, Example, bucketed_width, padded, run_in_batches
from sagkit.models.checkpoint import (
    is_causal,
    load_weights,
    loading_errors,
    position_limit,
    read_checkpoint,
    read_config,
    read_tokenizer,
)
from sagkit.models.device import get_device, inference
from sagkit.models.encoder import WEIGHTS, bare_encoder, save_network, untrained_base
from sagkit.models.factory import resolve_checkpoint
from sagkit.models.lossless_tokenizer import fit_embeddings, make_lossless
from sagkit.models.tokenizer import CodeTokenizer
from sagkit.reviewers.base import Draft, DraftReview

_PROJECTION = 256


class ReviewerNetwork(nn.Module):
    """Equations 1 to 3 of the ISAGWR paper, up to the sigmoid. It takes over `base`'s encoder."""

    def __init__(self, base: Any) -> None:
        super().__init__()
        self.encoder = bare_encoder(base)
        self.projection = nn.Linear(base.config.hidden_size, _PROJECTION)
        self.verdict = nn.Linear(_PROJECTION, 1)

    def forward(self, config: ForwardConfig, pad: int, ids: torch.Tensor, positions: torch.Tensor) -> Any:
        states = hidden_states(self.encoder, config, pad, ids)  # (rows, ids, width)
        tokens = states.take_along_dim(positions[..., None], dim=1)  # (rows, draft tokens, width)
        return self.verdict(self.projection(tokens.float())).squeeze(-1)  # (rows, draft tokens)


class TrainedReviewer:
    def __init__(self, base: Any, tokenizer: CodeTokenizer) -> None:
        self._config = base.config
        self._device = get_device()
        self.model = ReviewerNetwork(base).to(self._device)
        self.tokenizer = tokenizer
        self.is_causal, limits = is_causal(base.config), base.config.sagkit
        self.max_input_tokens: int = limits["max_input_tokens"] + self.is_causal * limits.get("max_output_tokens", 0)

    @classmethod
    def from_checkpoint(cls, name: str, max_input_tokens: int) -> Self:
        base, pretrained = read_checkpoint(resolve_checkpoint(name), encoder_only=True)
        if is_causal(base.config):
            pretrained.pad_token, max_input_tokens = pretrained.pad_token or pretrained.eos_token, 2 * max_input_tokens
        elif not hasattr(base.config, "sagkit"):
            pretrained, old_ids = make_lossless(pretrained)
            fit_embeddings(base, old_ids)
        limit = min(max_input_tokens, position_limit(base.config) or max_input_tokens)
        base.config.sagkit = {"max_input_tokens": limit}
        return cls(base, CodeTokenizer(pretrained))

    @classmethod
    def over(cls, generator: Any, tokenizer: CodeTokenizer, lora: LoraSettings) -> Self:
        """Build a reviewer as LoRA adapters and a head on a decoder-only `generator`, sharing its frozen weights."""
        base = weight_sharing_copy(generator)
        base.config.sagkit["adapters"] = lora.model_dump(include={"rank", "alpha", "dropout"})
        vars(base.config).pop("quantization_config", None)  # What the reviewer saves is not quantized.
        Adapters(base.base_model, lora)
        return cls(base, tokenizer)

    @classmethod
    def open(cls, folder: Path, generator: Callable[[], Any]) -> Self:
        """Open a saved reviewer. `generator` loads the run's model, and is called only if they share weights."""
        with loading_errors(folder):
            tokenizer = CodeTokenizer(read_tokenizer(folder))
            if lora := read_config(folder).sagkit.get("adapters"):
                reviewer = cls.over(generator(), tokenizer, LoraSettings(**lora))
                load_trained_weights(reviewer.model, load_file(folder / WEIGHTS))
            else:
                reviewer = cls(untrained_base(folder), tokenizer)
                load_weights(reviewer.model, folder / WEIGHTS)
        verify_encoder(reviewer.model.encoder, reviewer.tokenizer.pad)
        return reviewer

    def save(self, folder: Path) -> None:
        whole = "adapters" not in self._config.sagkit
        save_network(folder, self.model, self._config, self.tokenizer.pretrained, whole=whole)

    def _inputs(self, sources: Sequence[str], drafts: Sequence[str]) -> list[tuple[Example, int, bool]]:
        """Each row's unlabelled example, its number of lexical tokens, and whether it was truncated."""
        rows, join = [], self.tokenizer.echo if self.is_causal else self.tokenizer.join
        for source, tokens in zip(self.tokenizer.encode(sources), self.tokenizer.encode_lexically(drafts), strict=True):
            prompt = join(source, [number for ids in tokens for number in ids], self.max_input_tokens)
            # A lexical token is judged at its last id.
            ends = [end for end in accumulate(map(len, tokens)) if end <= len(prompt.draft_positions)]
            positions = [prompt.draft_positions[end - 1] for end in ends]
            rows.append((Example(prompt.ids, [], positions), len(tokens), prompt.truncated))
        return rows

    def examples(
        self, sources: Sequence[str], drafts: Sequence[str], labels: Sequence[list[int]]
    ) -> tuple[list[Example], int]:
        """Return examples for the drafts that keep a token after truncation, and how many inputs were truncated."""
        rows = self._inputs(sources, drafts)
        examples = [
            example._replace(labels=row_labels[: len(example.positions)])
            for (example, _, _), row_labels in zip(rows, labels, strict=True)
            if example.positions
        ]
        return examples, sum(truncated for _, _, truncated in rows)

    @property
    def has_fast_path(self) -> bool:
        return has_fast_path(self.model.encoder)

    def tensors(self, examples: Sequence[Example]) -> list[torch.Tensor]:
        inputs, labels, positions = zip(*examples, strict=True)
        device = self._device if self.has_fast_path else None
        width, tokens = bucketed_width(inputs, device), bucketed_width(positions, device)
        return [
            padded(inputs, IGNORE_INDEX, width=width),
            padded(positions, 0, width=tokens),
            padded(labels, IGNORE_INDEX, width=tokens),
        ]

    def loss(
        self, config: ForwardConfig, ids: torch.Tensor, positions: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        """Return the binary cross-entropy on the output of `tensors`, summed over draft tokens."""
        logits = self.model(config, self.tokenizer.pad, ids, positions).float()
        return nn.functional.binary_cross_entropy_with_logits(
            logits, labels.clamp(min=0).float(), (labels != IGNORE_INDEX).float(), reduction="sum"
        )

    def _predict(self, examples: Sequence[Example]) -> list[list[float]]:
        def work(numbers: list[int]) -> list[list[float]]:
            batch = [examples[number] for number in numbers]
            ids, positions, _ = (tensor.to(self._device) for tensor in self.tensors(batch))
            rows = self.model(ForwardConfig(torch.float32), self.tokenizer.pad, ids, positions).sigmoid().tolist()
            return [row[: len(example.positions)] for row, example in zip(rows, batch, strict=True)]

        with inference(self.model):
            return run_in_batches("reviewing", work, [example.length for example in examples], batch_tokens(self.model))

    def review(self, drafts: Sequence[Draft]) -> list[DraftReview]:
        rows = self._inputs([draft.source for draft in drafts], [draft.code for draft in drafts])
        predicted = sharded(self._predict, [example for example, _, _ in rows])
        return [
            DraftReview(seen + [1.0] * (count - len(seen)), truncated)
            for seen, (_, count, truncated) in zip(predicted, rows, strict=True)
        ]
