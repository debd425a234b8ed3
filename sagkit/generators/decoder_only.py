"""The generator for decoder-only models. The loss is on the answer and its end token."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sagkit.engine.causal import CausalNetwork
from sagkit.engine.forward import ForwardConfig, PackedBatch
from sagkit.engine.linear import trainable
from sagkit.engine.verification import probe_ids, verify_fast_path
from sagkit.generators.base import Forward, Generator, Rows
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

    def forward(self, config: ForwardConfig, ids: Tensor, labels: Tensor) -> Forward:
        if not self.has_fast_path:
            outputs = self.model(
                **inputs_from_padded(ids, self.tokenizer.pad), use_cache=False, output_hidden_states=True
            )
            return Forward(outputs.hidden_states[-1].flatten(0, 1), outputs.logits.flatten(0, 1), labels.flatten())
        network = CausalNetwork(self.model, partial(trainable, config.dtype))
        answers = PackedBatch(labels != IGNORE_INDEX)
        states = network.states(config, PackedBatch(ids != IGNORE_INDEX), ids, answers)
        return Forward(states, network.logits(states), answers.pack(labels))

    def _probe_logits(self) -> Tensor:
        _, logits, labels = self.forward(ForwardConfig(torch.float32), *[probe_ids(self.model, 0)] * 2)
        return logits[labels != IGNORE_INDEX]
