"""The base class of local code generators, which wrap a transformers model for training and decoding."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import torch
import xxhash
from datasets import Dataset
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from sagkit.core.errors import SagkitError
from sagkit.core.processes import sharded
from sagkit.core.progress import warn
from sagkit.data.schema.rows import Row, rows_of
from sagkit.engine.beam import beam_search
from sagkit.engine.continuation import Continuation
from sagkit.engine.families import has_fast_path
from sagkit.engine.forward import ForwardConfig
from sagkit.engine.greedy import greedy, keeps_slots
from sagkit.engine.logits import summed_cross_entropy
from sagkit.engine.sampling import Sampler
from sagkit.generators.drafter import Drafter, Output, Sampling
from sagkit.generators.long_outputs import is_looping, stage_limits
from sagkit.generators.prompts import Prompt, PromptFormat
from sagkit.generators.row_fit import too_long
from sagkit.languages.replies import extract_code
from sagkit.models.batches import Example
from sagkit.models.checkpoint import save_model
from sagkit.models.device import IS_X86, Precision, compute_dtype, get_device
from sagkit.models.limits import spare_output_limit
from sagkit.models.quantization import is_quantized
from sagkit.models.tokenizer import CodeTokenizer, EncodedPrompt

Rows: TypeAlias = Dataset | Sequence[Row]
_ROWS_PER_CHUNK, _LOGITS_AT_ONCE = 8192, 2**27


def _as_dicts(rows: Rows) -> Sequence[Row]:
    if not isinstance(rows, Dataset):
        return list(rows)
    read = [name for name in ("source", "target", "draft", "mask_spans") if name in rows.column_names]
    return rows_of(rows.select_columns(read))


class Forward(NamedTuple):
    """The output of a teacher-forced pass, one entry per label token. Padding has the label `IGNORE_INDEX`."""

    states: Tensor  # (tokens, width)
    logits: Callable[[slice | Tensor], Tensor]  # Computes the logits, (tokens, vocabulary), of the given tokens.
    labels: Tensor


class Generator(Drafter, ABC):
    """A model that writes code from a row's `source` and, if the row has them, its `draft` and `mask_spans`.

    Get one from `load_generator`. `model` is the transformers model, which you can train as you like, and `precision`
    is the precision that `generate` computes in.
    """

    def __init__(self, model: Any, tokenizer: CodeTokenizer, prompt_format: PromptFormat) -> None:
        self.model, self.tokenizer, self.prompt_format = model.to(get_device()), tokenizer, prompt_format
        self.precision: Precision = "fp32"
        self.max_input_tokens: int = model.config.sagkit["max_input_tokens"]
        self.max_output_tokens: int = model.config.sagkit["max_output_tokens"]
        # Decoding goes past this length only for outputs that need it, and only if `extends_outputs`.
        self.usual_output_tokens: int = model.config.sagkit.get("usual_output_tokens", self.max_output_tokens)
        self.extends_outputs = True
        # A chat model that sagkit never trained, and that is loaded only to draft, must be told the task.
        self.is_untuned = False

    def _int8_obstacle(self) -> str | None:
        if (device := self.model.device.type) != "cpu" or not IS_X86:
            return f"needs an x86 CPU, and this device is {'another kind of CPU' if device == 'cpu' else device}"
        if is_quantized(self.model):
            return "cannot be made from weights in 4 bits"
        return None if self.has_fast_path else "needs a model that sagkit's own forward pass runs"

    @property
    def dtype(self) -> torch.dtype:
        """What `precision` resolves to. Where int8 cannot run, it gives way to "auto", with a warning."""
        if self.precision == "int8" and (obstacle := self._int8_obstacle()):
            warn(f"The precision int8 {obstacle}. The model computes in the precision auto instead.")
            self.precision = "auto"
        return torch.int8 if self.precision == "int8" else compute_dtype(self.precision, self.model.device)

    @property
    def _output_limit(self) -> int:
        return self.max_output_tokens if self.extends_outputs else self.usual_output_tokens

    def raise_output_limit(self) -> None:
        """Let outputs grow to the default limit. Those that ended within the model's own limit stay the same."""
        self.max_output_tokens = self.model.generation_config.max_new_tokens = spare_output_limit(self.model.config)
        self.model.config.sagkit |= {
            "max_output_tokens": self.max_output_tokens,
            "usual_output_tokens": self.usual_output_tokens,
        }

    @abstractmethod
    def collate(self, rows: Rows) -> dict[str, Tensor]:
        """Turn rows into a training batch. Use it as a `DataLoader`'s `collate_fn`.

        Args:
            rows: Rows with a `source` and a `target`, and optionally a `draft` and `mask_spans`. A row whose source or
                target is over its length limit is left out, with a warning. So is a row with no answer, without one.

        Returns:
            CPU tensors for `model(**batch)`, including the labels.
        """

    @abstractmethod
    def tensors(self, examples: Sequence[Example]) -> list[Tensor]:
        """Return the CPU tensors that `forward` takes: the padded input ids, the labels and any others."""

    @abstractmethod
    def forward(self, config: ForwardConfig, *tensors: Tensor) -> Forward:
        """Run a teacher-forced pass on the output of `tensors`."""

    def loss(self, config: ForwardConfig, *tensors: Tensor) -> Tensor:
        """Return the cross-entropy on the output of `tensors`, summed over tokens.

        Large logits are computed in chunks, and recomputed in the backward pass.
        """
        forward = self.forward(config, *tensors)

        def of_tokens(tokens: slice) -> Tensor:
            return summed_cross_entropy(forward.logits(tokens), forward.labels[tokens])

        count, size = len(forward.labels), max(1, _LOGITS_AT_ONCE // self.model.config.vocab_size)
        if count <= size:
            return of_tokens(slice(None))
        in_part = partial(checkpoint, of_tokens, use_reentrant=False, preserve_rng_state=False)
        return torch.stack([in_part(slice(start, start + size)) for start in range(0, count, size)]).sum()

    @property
    def has_fast_path(self) -> bool:
        return has_fast_path(self.model)

    @property
    def shares_prefixes(self) -> bool:
        """Whether a prompt's samples cost less together than they do one at a time."""
        return self.has_fast_path and keeps_slots(self.model)

    def generate(
        self,
        rows: Rows,
        *,
        beams: int | None = None,
        temperature: float | None = None,
        top_p: float = 1.0,
        seed: int = 0,
        candidates: int = 1,
    ) -> list[Output]:
        """Write code for each row. Under a distributed launcher, call it in every process.

        Args:
            rows: Rows with a `source`, and optionally a `draft` and `mask_spans`.
            beams: The beam width, where 1 is greedy decoding. The default is the one saved with the model.
            temperature: The sampling temperature. The default is not to sample, or 0.8 if you ask for several
                `candidates` or a `top_p`.
            top_p: The share of the probability that nucleus sampling keeps.
            seed: The seed of the samples.
            candidates: How many outputs to sample for each row.

        Returns:
            An `Output` for each row, or for each of its `candidates` in turn. It has the `text`, and `input_cut` and
            `output_cut` say whether a length limit truncated the input or the text.
        """
        sampling = Sampling.asked(temperature, top_p, seed, candidates, beams)
        return self.draft(sampling.repeated(list(map(Prompt.from_row, _as_dicts(rows)))), sampling)

    def draft(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Output]:
        return sharded(lambda shard: self._draft(shard, sampling) if shard else [], prompts)

    def fingerprint(self) -> str:
        model, tokenizer = self.model, self.tokenizer.pretrained
        settings = [model.config.to_json_string(), model.generation_config.to_json_string(), tokenizer.chat_template]
        settings += [self.dtype, self.max_input_tokens, self.max_output_tokens]
        digest = xxhash.xxh3_128(repr([settings, sorted(tokenizer.get_vocab().items())]).encode())
        for weights in model.state_dict().values():
            digest.update(weights.reshape(-1).view(torch.uint8).cpu().numpy().data)
        return digest.hexdigest()

    @property
    def end_tokens(self) -> list[int]:
        ends = self.model.generation_config.eos_token_id
        return ends if isinstance(ends, list) else [ends]

    def decode(
        self,
        inputs: Sequence[EncodedPrompt],
        beams: int = 1,
        sampler: Sampler | None = None,
        continuations: Sequence[Continuation] = (),
        hints: Sequence[str] = (),
    ) -> list[list[int]]:
        """Return the output ids for each input. `hints` are likely outputs, for speculative decoding."""
        outputs, ends = [list(row.prefix) for row in continuations] or [[] for _ in inputs], self.end_tokens
        hinted = [ids if text else [] for text, ids in zip(hints, self.labels(hints), strict=True)] or [[]] * len(
            inputs
        )
        unfinished = set(range(len(inputs)))
        for limit in stage_limits(self.usual_output_tokens, self._output_limit):
            if not (batch := [at for at in sorted(unfinished) if len(outputs[at]) < limit]):
                continue
            decoded = self._decode(
                [inputs[at].ids for at in batch],
                [hinted[at] for at in batch],
                limit,
                beams,
                sampler and sampler.of_rows(batch),
                [continuations[at] for at in batch if continuations],
            )
            for at, ids in zip(batch, decoded, strict=True):
                # The next stage starts again, and speculates on what this one wrote.
                outputs[at] = hinted[at] = ids
                if len(ids) < limit or ids[-1] in ends or is_looping(ids):
                    unfinished.remove(at)
        return outputs

    def _decode(
        self,
        rows: Sequence[Sequence[int]],
        hints: Sequence[Sequence[int]],
        limit: int,
        beams: int,
        sampler: Sampler | None,
        continuations: Sequence[Continuation],
    ) -> list[list[int]]:
        settings, dtype = self.model.generation_config, self.dtype
        saved, settings.max_new_tokens = settings.max_new_tokens, limit
        try:
            if beams > 1 or not self.has_fast_path:
                return beam_search(self.model, rows, beams, dtype, sampler, continuations)
            return greedy(self.model, rows, hints, dtype, sampler, continuations)
        finally:
            settings.max_new_tokens = saved

    def _draft(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Output]:
        inputs, ends = self.prompt_format.encode(prompts, self.max_input_tokens), self.end_tokens
        sampler, beams = None, sampling.beams or self.model.generation_config.num_beams or 1
        if sampling.temperature:
            sampler, beams = Sampler(sampling.temperature, sampling.top_p, list(map(sampling.seed_of, prompts))), 1
        outputs = self.decode(inputs, beams, sampler)
        texts = self.tokenizer.decode_all([ids[:-1] if ids[-1] in ends else ids for ids in outputs])
        return [
            Output(
                extract_code(text, prompt.language, prompt.source) if self.model.config.sagkit.get("unwraps") else text,
                encoded.truncated,
                ids[-1] not in ends,
            )
            for text, prompt, encoded, ids in zip(texts, prompts, inputs, outputs, strict=True)
        ]

    def save(self, folder: str | Path) -> None:
        """Save the model and its tokenizer in a new `folder`, which `load_generator` and transformers can open."""
        save_model(Path(folder), self.model, self.tokenizer.pretrained)

    def inputs(self, rows: Rows) -> list[EncodedPrompt]:
        return self.prompt_format.encode(list(map(Prompt.from_row, _as_dicts(rows))), self.max_input_tokens)

    def labels(self, targets: Sequence[str]) -> list[list[int]]:
        """Return each target's ids. A truncated one has no EOS token, so the model never learns to stop early."""
        start, end = self.tokenizer.start if self.model.config.is_encoder_decoder else [], self.tokenizer.end
        return [[*start, *ids, end][: self.max_output_tokens] for ids in self.tokenizer.encode(targets)]

    def examples(self, rows: Rows) -> tuple[list[Example], int]:
        """Return the rows as tokenized training examples, and how many of their inputs were truncated."""
        listed, examples, truncated = _as_dicts(rows), [], 0
        # Arrays are used because lists of Python ints would take up to ten times the memory.
        for start in range(0, len(listed), _ROWS_PER_CHUNK):
            chunk = listed[start : start + _ROWS_PER_CHUNK]
            for prompt, ids in zip(self.inputs(chunk), self.labels([row["target"] for row in chunk]), strict=True):
                examples.append(Example(array("i", prompt.ids), array("i", ids)))
                truncated += prompt.truncated
        return examples, truncated

    def _whole_examples(self, rows: Rows) -> list[Example]:
        """Return the examples of those rows that have an answer, and whose source and target are within the limits."""
        if not (listed := [row for row in _as_dicts(rows) if row["target"].strip()]):
            raise SagkitError("No row of this batch has an answer. Filter out the rows whose target is blank.")
        if left_out := set(too_long(self.prompt_format, self.tokenizer, self.model.config, listed).rows):
            cure = "Raise max_input_tokens or max_output_tokens in load_generator."
            if len(left_out) == len(listed):
                raise SagkitError(f"Every row of this batch has a source or target that is too long. {cure}")
            warn(f"{len(left_out)} of a batch's {len(listed)} rows are too long, and are left out. {cure}")
        return self.examples([row for at, row in enumerate(listed) if at not in left_out])[0]

    def warn_truncated(self, outputs: Sequence[Output], what: str) -> None:
        if count := sum(output.input_cut for output in outputs):
            warn(f"{what}: {count} of {len(outputs)} inputs were cut to {self.max_input_tokens} tokens.")
        if count := sum(output.output_cut for output in outputs):
            loop = " or in a loop" * (self._output_limit > self.usual_output_tokens)
            warn(f"{what}: {count} of {len(outputs)} outputs stopped at {self._output_limit} tokens{loop}.")
