"""The generator: an encoder-decoder model with its tokenizer and length limits."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import torch
from datasets import Dataset
from torch import nn

from sagkit.data.rows import table_of
from sagkit.decoding.beam import beam_search
from sagkit.decoding.greedy import greedy
from sagkit.models.batches import IGNORED, Example, encoder_inputs, padded
from sagkit.models.checkpoint import no_bars, read_checkpoint
from sagkit.models.device import best_device
from sagkit.models.tokenizer import CodeTokenizer, Joined
from sagkit.processes import sharded
from sagkit.progress import warn
from sagkit.storage import new_folder

Rows: TypeAlias = Dataset | Sequence[Mapping[str, Any]]


class Output(NamedTuple):
    """Generated code, and whether a length limit cut the model's input or this text."""

    text: str
    input_cut: bool
    output_cut: bool


def _listed(rows: Rows) -> Sequence[Mapping[str, Any]]:
    if not isinstance(rows, Dataset):
        return list(rows)
    read = [name for name in ("source", "target", "draft", "mask_spans") if name in rows.column_names]
    listed: list[dict[str, Any]] = table_of(rows.select_columns(read)).to_pylist()
    return listed


class Generator:
    """Writes code from a row's `source` and, if the row has them, its `draft` and `mask_spans`.

    Get one from `load_generator`. `model` is the transformers model, to train as you like.
    """

    def __init__(self, model: Any, tokenizer: CodeTokenizer) -> None:
        self.model = model.to(best_device())
        self.tokenizer = tokenizer
        self.max_input_tokens: int = model.config.sagkit["max_input_tokens"]
        self.max_output_tokens: int = model.config.sagkit["max_output_tokens"]

    @classmethod
    def open(cls, folder: Path) -> Self:
        with no_bars():
            model, pretrained = read_checkpoint(folder)
        return cls(model, CodeTokenizer(pretrained))

    def save(self, folder: str | Path) -> None:
        """Write a new folder that `load_generator` and plain transformers both open."""
        with new_folder(Path(folder)) as partial, no_bars():
            self.model.save_pretrained(partial)
            self.tokenizer.pretrained.save_pretrained(partial)

    def inputs(self, rows: Rows) -> list[Joined]:
        listed = _listed(rows)
        sources = self.tokenizer.encode([row["source"] for row in listed])
        drafts = self.tokenizer.encode_masked(
            [row.get("draft") or "" for row in listed], [row.get("mask_spans") or [] for row in listed]
        )
        return [
            self.tokenizer.join(source, None if row.get("draft") is None else draft, self.max_input_tokens)
            for row, source, draft in zip(listed, sources, drafts, strict=True)
        ]

    def labels(self, targets: Sequence[str]) -> list[list[int]]:
        """Each target's ids. One that is cut has no end token, so the model never learns to stop early."""
        start, end = self.tokenizer.start, self.tokenizer.end
        return [[*start, *ids, end][: self.max_output_tokens] for ids in self.tokenizer.encode(targets)]

    def examples(self, rows: Rows) -> tuple[list[Example], int]:
        """The rows as training examples, and how many of their inputs were cut."""
        listed = _listed(rows)
        inputs, labels = self.inputs(listed), self.labels([row["target"] for row in listed])
        examples = [Example(joined.ids, ids) for joined, ids in zip(inputs, labels, strict=True)]
        return examples, sum(joined.cut for joined in inputs)

    def _batch(self, examples: Sequence[Example], device: torch.device | None) -> dict[str, torch.Tensor]:
        first, pad = self.model.config.decoder_start_token_id, self.tokenizer.pad
        return {
            **encoder_inputs([example.inputs for example in examples], pad, device),
            "decoder_input_ids": padded([[first, *example.labels[:-1]] for example in examples], pad, device),
            "labels": padded([example.labels for example in examples], IGNORED, device),
        }

    def collate(self, rows: Rows) -> dict[str, torch.Tensor]:
        """A `DataLoader`'s `collate_fn`: CPU tensors for `model(**batch)`, labels included."""
        return self._batch(self.examples(rows)[0], None)

    def loss(self, module: nn.Module, examples: Sequence[Example]) -> torch.Tensor:
        """Cross-entropy, summed over tokens. `module` is `model` or its distributed wrapper."""
        batch = self._batch(examples, self.model.device)
        labels = batch.pop("labels")  # (rows, steps)
        logits = module(**batch, use_cache=False).logits  # (rows, steps, vocabulary)
        return nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="sum")

    def generate(self, rows: Rows, *, beams: int | None = None) -> list[Output]:
        """The output for each row, in order. Under a launcher, call it in every process.

        `beams` defaults to the number saved with the model. One beam is greedy decoding.
        """
        inputs, width = self.inputs(rows), beams or self.model.generation_config.num_beams or 1
        outputs = sharded(
            lambda share: beam_search(self.model, share, width) if width > 1 else greedy(self.model, share),
            [joined.ids for joined in inputs],
        )
        return [
            Output(self.tokenizer.decode(ids), joined.cut, ids[-1] != self.tokenizer.end)
            for joined, ids in zip(inputs, outputs, strict=True)
        ]

    def report_cuts(self, outputs: Sequence[Output], what: str) -> None:
        if cut := sum(output.input_cut for output in outputs):
            warn(f"{what}: {cut} of {len(outputs)} inputs were cut to {self.max_input_tokens} tokens.")
        if cut := sum(output.output_cut for output in outputs):
            warn(f"{what}: {cut} of {len(outputs)} outputs stopped at {self.max_output_tokens} tokens.")
