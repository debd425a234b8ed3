"""The reviewer: an encoder that gives each token of a draft the probability that it is right."""

import copy
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_model
from torch import nn

from sagkit.core.processes import sharded
from sagkit.core.progress import progress
from sagkit.engine.families import has_fast_path
from sagkit.engine.forward import ForwardConfig
from sagkit.generators.encoder_decoder import Generator
from sagkit.models.batches import IGNORE_INDEX, Example, bucketed_width, padded, run_in_batches
from sagkit.models.checkpoint import loading_errors, position_limit, read_checkpoint, read_tokenizer
from sagkit.models.device import get_device, inference
from sagkit.models.encoder import (
    WEIGHTS,
    bare_encoder,
    batch_tokens,
    hidden_states,
    save_network,
    untrained_base,
    verify_encoder,
)
from sagkit.models.loading import resolve_checkpoint
from sagkit.models.repair import fit_embeddings, repair_tokenizer
from sagkit.models.tokenizer import CodeTokenizer

_PROJECTION = 256


class ReviewerNetwork(nn.Module):
    """Equations 1 to 3 of the ISAGWR paper, up to the sigmoid. It takes over `base`'s encoder."""

    def __init__(self, base: Any) -> None:
        super().__init__()
        self.encoder = bare_encoder(base)
        self.projection = nn.Linear(base.config.hidden_size, _PROJECTION)
        self.verdict = nn.Linear(_PROJECTION, 1)

    def forward(self, way: ForwardConfig, pad: int, ids: torch.Tensor, positions: torch.Tensor) -> Any:
        states = hidden_states(self.encoder, way, pad, ids)  # (rows, ids, width)
        tokens = states.take_along_dim(positions[..., None], dim=1)  # (rows, draft tokens, width)
        return self.verdict(self.projection(tokens)).squeeze(-1)  # (rows, draft tokens)


class Reviewer:
    def __init__(self, base: Any, tokenizer: CodeTokenizer) -> None:
        self._config = base.config
        self._device = get_device()
        self.model = ReviewerNetwork(base).to(self._device)
        self.tokenizer = tokenizer
        self.max_input_tokens: int = base.config.sagkit["max_input_tokens"]

    @classmethod
    def from_generator(cls, generator: Generator) -> Self:
        return cls(copy.deepcopy(generator.model), generator.tokenizer)

    @classmethod
    def from_checkpoint(cls, name: str, max_input_tokens: int) -> Self:
        base, pretrained = read_checkpoint(resolve_checkpoint(name), encoder_only=True)
        if not hasattr(base.config, "sagkit"):
            pretrained, old_ids = repair_tokenizer(pretrained)
            fit_embeddings(base, old_ids)
        limit = min(max_input_tokens, position_limit(base.config) or max_input_tokens)
        base.config.sagkit = {"max_input_tokens": limit}
        return cls(base, CodeTokenizer(pretrained))

    @classmethod
    def open(cls, folder: Path) -> Self:
        with loading_errors(folder):
            reviewer = cls(untrained_base(folder), CodeTokenizer(read_tokenizer(folder)))
            load_model(reviewer.model, folder / WEIGHTS)
        verify_encoder(reviewer.model.encoder, reviewer.tokenizer.pad)
        return reviewer

    def save(self, folder: Path) -> None:
        save_network(folder, self.model, self._config, self.tokenizer.pretrained)

    def _inputs(self, sources: Sequence[str], drafts: Sequence[str]) -> list[tuple[Example, int, bool]]:
        """Each row's unlabelled example, its number of lexical tokens, and whether it was cut."""
        rows = []
        for source, tokens in zip(self.tokenizer.encode(sources), self.tokenizer.encode_lexically(drafts), strict=True):
            joined = self.tokenizer.join(source, [number for ids in tokens for number in ids], self.max_input_tokens)
            # A lexical token is judged at its last id.
            ends = [end for end in accumulate(map(len, tokens)) if end <= len(joined.draft_positions)]
            rows.append(
                (Example(joined.ids, [], [joined.draft_positions[end - 1] for end in ends]), len(tokens), joined.cut)
            )
        return rows

    def examples(
        self, sources: Sequence[str], drafts: Sequence[str], labels: Sequence[list[int]]
    ) -> tuple[list[Example], int]:
        """Training examples of the drafts that have a token in view, and how many inputs were cut."""
        rows = self._inputs(sources, drafts)
        examples = [
            example._replace(labels=marks[: len(example.positions)])
            for (example, _, _), marks in zip(rows, labels, strict=True)
            if example.positions
        ]
        return examples, sum(cut for _, _, cut in rows)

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
        self, way: ForwardConfig, ids: torch.Tensor, positions: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        """Binary cross-entropy on what `tensors` gave, summed over draft tokens."""
        logits = self.model(way, self.tokenizer.pad, ids, positions).float()
        return nn.functional.binary_cross_entropy_with_logits(
            logits, labels.clamp(min=0).float(), (labels != IGNORE_INDEX).float(), reduction="sum"
        )

    def _judge(self, examples: Sequence[Example]) -> list[list[float]]:
        with inference(self.model), progress("reviewing", len(examples)) as advance:

            def work(numbers: list[int]) -> list[list[float]]:
                batch = [examples[number] for number in numbers]
                ids, positions, _ = (tensor.to(self._device) for tensor in self.tensors(batch))
                rows = self.model(ForwardConfig(torch.float32), self.tokenizer.pad, ids, positions).sigmoid().tolist()
                advance(len(batch))
                return [row[: len(example.positions)] for row, example in zip(rows, batch, strict=True)]

            return run_in_batches(work, [example.inputs for example in examples], batch_tokens(self.model))

    def probabilities(self, sources: Sequence[str], drafts: Sequence[str]) -> list[tuple[list[float], bool]]:
        """For each draft, how likely each lexical token is to be right, and whether its input was cut.

        A token beyond the input limit gets 1, so that it is never masked.
        """
        rows = self._inputs(sources, drafts)
        judged = sharded(self._judge, [example for example, _, _ in rows])
        return [(seen + [1.0] * (count - len(seen)), cut) for seen, (_, count, cut) in zip(judged, rows, strict=True)]
