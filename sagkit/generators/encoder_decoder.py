"""The generator: an encoder-decoder model with its tokenizer and length limits."""

from array import array
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import torch
from datasets import Dataset
from torch import nn

from sagkit.core.processes import sharded
from sagkit.core.progress import warn
from sagkit.core.storage import new_folder
from sagkit.data.rows import table_of
from sagkit.engine.beam import beam_search
from sagkit.engine.families import describe_model, has_fast_path
from sagkit.engine.forward import ForwardConfig, PackedBatch, hidden
from sagkit.engine.greedy import greedy
from sagkit.engine.linear import trainable
from sagkit.engine.verification import trial_ids, verify
from sagkit.models.batches import IGNORE_INDEX, Example, bucketed_width, encoder_inputs, inputs_from_padded, padded
from sagkit.models.checkpoint import no_progress_bars, read_checkpoint
from sagkit.models.device import Precision, compute_dtype, get_device
from sagkit.models.tokenizer import CodeTokenizer, EncodedPrompt

Rows: TypeAlias = Dataset | Sequence[Mapping[str, Any]]
# A column of what an earlier model wrote for the row. Drafting is faster where this one writes the same.
HINT_COLUMN = "_last_output"
_ROWS_AT_ONCE = 8192


class Output(NamedTuple):
    """Generated code, and whether a length limit cut the model's input or this text."""

    text: str
    input_cut: bool
    output_cut: bool


def _listed(rows: Rows) -> Sequence[Mapping[str, Any]]:
    if not isinstance(rows, Dataset):
        return list(rows)
    read = [name for name in ("source", "target", "draft", "mask_spans", HINT_COLUMN) if name in rows.column_names]
    listed: list[dict[str, Any]] = table_of(rows.select_columns(read)).to_pylist()
    return listed


class Generator:
    """Writes code from a row's `source` and, if the row has them, its `draft` and `mask_spans`.

    Get one from `load_generator`. `model` is the transformers model, to train as you like, and `precision` is that
    of `generate`.
    """

    def __init__(self, model: Any, tokenizer: CodeTokenizer) -> None:
        self.model = model.to(get_device())
        self.tokenizer = tokenizer
        self.precision: Precision = "fp32"
        self.max_input_tokens: int = model.config.sagkit["max_input_tokens"]
        self.max_output_tokens: int = model.config.sagkit["max_output_tokens"]
        verify(self.model, self._trial_logits)

    @classmethod
    def open(cls, folder: Path) -> Self:
        with no_progress_bars():
            model, pretrained = read_checkpoint(folder)
        return cls(model, CodeTokenizer(pretrained))

    def save(self, folder: str | Path) -> None:
        """Write a new folder that `load_generator` and plain transformers both open."""
        with new_folder(Path(folder)) as new, no_progress_bars():
            self.model.save_pretrained(new)
            self.tokenizer.pretrained.save_pretrained(new)

    def inputs(self, rows: Rows) -> list[EncodedPrompt]:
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
        listed, examples, cut = _listed(rows), [], 0
        # As lists of Python's own numbers, ids would take up to ten times the memory.
        for start in range(0, len(listed), _ROWS_AT_ONCE):
            some = listed[start : start + _ROWS_AT_ONCE]
            for joined, ids in zip(self.inputs(some), self.labels([row["target"] for row in some]), strict=True):
                examples.append(Example(array("i", joined.ids), array("i", ids)))
                cut += joined.cut
        return examples, cut

    def _shifted(self, labels: torch.Tensor) -> torch.Tensor:
        """The decoder's input, with which it is taught to write `labels`."""
        ids = nn.functional.pad(labels[:, :-1], (1, 0), value=self.model.config.decoder_start_token_id)
        return ids.masked_fill(labels == IGNORE_INDEX, self.tokenizer.pad)

    def collate(self, rows: Rows) -> dict[str, torch.Tensor]:
        """A `DataLoader`'s `collate_fn`: CPU tensors for `model(**batch)`, labels included."""
        examples = self.examples(rows)[0]
        labels = padded([example.labels for example in examples], IGNORE_INDEX)
        inputs = encoder_inputs([example.inputs for example in examples], self.tokenizer.pad)
        return {**inputs, "decoder_input_ids": self._shifted(labels), "labels": labels}

    @property
    def has_fast_path(self) -> bool:
        return has_fast_path(self.model)

    def tensors(self, examples: Sequence[Example]) -> list[torch.Tensor]:
        sides = [example.inputs for example in examples], [example.labels for example in examples]
        device = self.model.device if self.has_fast_path else None
        return [padded(side, IGNORE_INDEX, width=bucketed_width(side, device)) for side in sides]

    def _logits(self, way: ForwardConfig, ids: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """(tokens, vocabulary), and each token's label. Padding that is left among them has `IGNORE_INDEX`."""
        if not self.has_fast_path:
            inputs = inputs_from_padded(ids, self.tokenizer.pad)
            logits = self.model(**inputs, decoder_input_ids=self._shifted(labels), use_cache=False).logits
            return logits.flatten(0, 1), labels.flatten()
        network = describe_model(self.model, partial(trainable, way.dtype))
        source, target = PackedBatch(ids != IGNORE_INDEX), PackedBatch(labels != IGNORE_INDEX)
        memory = list(way.memory(network.decoder, source, way.encode(network.encoder, source, ids.clamp(min=0))))
        bias = hidden(source.real[:, None, None], way.dtype)
        states = way.decode(network.decoder, target, self._shifted(labels), memory, bias)
        return network.logits(states), target.pack(labels)

    def _trial_logits(self) -> torch.Tensor:
        logits, labels = self._logits(ForwardConfig(torch.float32), trial_ids(self.model, 0), trial_ids(self.model, 1))
        return logits[labels != IGNORE_INDEX]

    def loss(self, way: ForwardConfig, ids: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Cross-entropy on what `tensors` gave, summed over tokens."""
        logits, labels = self._logits(way, ids, labels)
        return nn.functional.cross_entropy(logits.float(), labels, reduction="sum")

    def generate(self, rows: Rows, *, beams: int | None = None) -> list[Output]:
        """The output for each row, in order. Under a launcher, call it in every process.

        `beams` defaults to the number saved with the model. One beam is greedy decoding.
        """
        width = beams or self.model.generation_config.num_beams or 1
        dtype = compute_dtype(self.precision, self.model.device)

        def written(share: Sequence[Mapping[str, Any]]) -> list[Output]:
            inputs = self.inputs(share)
            ids = [joined.ids for joined in inputs]
            if width == 1 and self.has_fast_path:
                hints = [row.get(HINT_COLUMN) or "" for row in share]
                known = [own if hint else [] for hint, own in zip(hints, self.labels(hints), strict=True)]
                outputs = greedy(self.model, ids, known, dtype)
            else:
                outputs = beam_search(self.model, ids, width, dtype)
            return [
                Output(text, joined.cut, own[-1] != self.tokenizer.end)
                for text, joined, own in zip(self.tokenizer.decode_all(outputs), inputs, outputs, strict=True)
            ]

        return sharded(lambda share: written(share) if share else [], _listed(rows))

    def warn_truncated(self, outputs: Sequence[Output], what: str) -> None:
        if cut := sum(output.input_cut for output in outputs):
            warn(f"{what}: {cut} of {len(outputs)} inputs were cut to {self.max_input_tokens} tokens.")
        if cut := sum(output.output_cut for output in outputs):
            warn(f"{what}: {cut} of {len(outputs)} outputs stopped at {self.max_output_tokens} tokens.")
