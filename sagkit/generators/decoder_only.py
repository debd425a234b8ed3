"""The generator for decoder-only models. The loss is on the answer and its end token."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sagkit.engine.causal import CausalNetwork
from sagkit.engine.forward import ForwardConfig, PackedBatch
from sagkit.engine.linear import trainable
from sagkit.engine.verification import probe_ids, verify_fast_path
from sagkit.generators.base import Generator, Rows
from sagkit.generators.prompts import ChatFormat
from sagkit.models.batches import IGNORE_INDEX, Example, bucketed_width, encoder_inputs, inputs_from_padded, padded
from sagkit.models.tokenizer import CodeTokenizer


def _joined(examples: Sequence[Example]) -> tuple[list[list[int]], list[list[int]]]:
    """Each prompt with its answer, and labels that are aligned with it. Padding is told by place, and never by id."""
    ids = [[*example.inputs, *example.labels] for example in examples]
    return ids, [[*[IGNORE_INDEX] * len(example.inputs), *example.labels] for example in examples]


class DecoderOnly(Generator):
    def __init__(self, model: Any, tokenizer: CodeTokenizer) -> None:
        super().__init__(model, tokenizer, ChatFormat(tokenizer))
        verify_fast_path(self.model, self._probe_logits)

    def collate(self, rows: Rows) -> dict[str, Tensor]:
        ids, labels = _joined(self.examples(rows)[0])
        return {**encoder_inputs(ids, self.tokenizer.pad), "labels": padded(labels, IGNORE_INDEX)}

    def tensors(self, examples: Sequence[Example]) -> list[Tensor]:
        ids, labels = _joined(examples)
        shifted = [row[:-1] for row in ids], [row[1:] for row in labels]
        width = bucketed_width(shifted[0], self.model.device if self.has_fast_path else None)
        return [padded(side, IGNORE_INDEX, width=width) for side in shifted]

    def _logits(self, config: ForwardConfig, ids: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """(tokens, vocabulary), and each token's label. Padding that is left among them has `IGNORE_INDEX`."""
        if not self.has_fast_path:
            logits = self.model(**inputs_from_padded(ids, self.tokenizer.pad), use_cache=False).logits
            return logits.flatten(0, 1), labels.flatten()
        network, answers = (
            CausalNetwork(self.model, partial(trainable, config.dtype)),
            PackedBatch(labels != IGNORE_INDEX),
        )
        return network.logits(config, PackedBatch(ids != IGNORE_INDEX), ids, answers), answers.pack(labels)

    def _probe_logits(self) -> Tensor:
        logits, labels = self._logits(ForwardConfig(torch.float32), *[probe_ids(self.model, 0)] * 2)
        return logits[labels != IGNORE_INDEX]

    def loss(self, config: ForwardConfig, ids: Tensor, labels: Tensor) -> Tensor:
        logits, labels = self._logits(config, ids, labels)
        return nn.functional.cross_entropy(logits.float(), labels, reduction="sum")
