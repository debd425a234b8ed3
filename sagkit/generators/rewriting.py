"""Scoring a draft's tokens by teacher forcing, and decoding again from one of them. Neither needs training."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch

from sagkit.core.processes import sharded
from sagkit.engine.continuation import Continuation
from sagkit.engine.encoder import batch_tokens
from sagkit.engine.forward import ForwardConfig
from sagkit.engine.networks import decoding_network
from sagkit.engine.teacher_forcing import TokenScores, teacher_forced
from sagkit.generators.base import Forward, Generator
from sagkit.generators.prompts import Prompt
from sagkit.languages.edits import common_start
from sagkit.models.batches import IGNORE_INDEX, Example, run_in_batches
from sagkit.models.device import inference


class PromptCompletion(NamedTuple):
    prompt: Prompt
    code: str


class Edit(NamedTuple):
    """Keep the first `position` tokens of `code`, put `token` next, and decode on. Code that `is_cut` has no end."""

    prompt: Prompt
    code: str
    position: int
    token: int
    is_cut: bool = False


class Rewrite(NamedTuple):
    """The result of an `Edit`. `tokens` counts only the newly generated tokens."""

    code: str
    tokens: int
    output_cut: bool


def _with_texts(generator: Generator, scores: TokenScores, code: str) -> TokenScores:
    decode, ids = generator.tokenizer.decode_all, scores.ids
    ends = [min(len(text), len(code)) for text in decode([ids[: at + 1] for at in range(len(ids))])]
    others = list({token for row in scores.alternatives for token in row})
    texts = dict(zip(others, generator.tokenizer.token_texts(others), strict=True))
    return scores._replace(
        ends=ends, alternative_texts=[[texts[token] for token in row] for row in scores.alternatives]
    )


def _score_tokens(generator: Generator, drafts: Sequence[PromptCompletion]) -> list[TokenScores]:
    model, config = generator.model, ForwardConfig.for_decoding(generator.dtype)
    inputs = generator.prompt_format.encode([draft.prompt for draft in drafts], generator.max_input_tokens)
    labels = generator.labels([draft.code for draft in drafts])
    examples = [Example(prompt.ids, ids) for prompt, ids in zip(inputs, labels, strict=True)]
    with inference(model):
        network = decoding_network(model, generator.dtype, keep=True) if generator.has_fast_path else None

        def work(numbers: list[int]) -> list[TokenScores]:
            batch = [examples[at] for at in numbers]
            if network:
                states, ids = teacher_forced(model, network, config, batch)
                forward = Forward(states, lambda tokens: network.logits(states[tokens]), ids)
            else:
                forward = generator.forward(config, *(tensor.to(model.device) for tensor in generator.tensors(batch)))
            places = torch.split((forward.labels != IGNORE_INDEX).nonzero()[:, 0], [len(labels[at]) for at in numbers])
            return [TokenScores.of(forward.labels[row], forward.logits(row), forward.states[row]) for row in places]

        scored = run_in_batches("reviewing", work, [example.length for example in examples], batch_tokens(model))
    return [_with_texts(generator, scores, draft.code) for scores, draft in zip(scored, drafts, strict=True)]


def score_tokens(generator: Generator, drafts: Sequence[PromptCompletion]) -> list[TokenScores]:
    return sharded(lambda shard: _score_tokens(generator, shard) if shard else [], drafts)


def rejoined(written: str, draft: str) -> tuple[str, str] | None:
    """Return `written` up to the first whole line that rejoins `draft`, and the rest of `draft` after that line.

    A line rejoins if the texts have diverged, and it occurs exactly once in the draft from where they diverged.
    """
    diverged = draft.count("\n", 0, common_start(written, draft))
    lines, left = written.split("\n")[:-1], draft.split("\n")[diverged:]
    for number, line in enumerate(lines[diverged:], diverged):
        if line.strip() and left.count(line) == 1 and (number > diverged or left[0] != line):
            return "\n".join(lines[: number + 1]), "".join(f"\n{text}" for text in left[left.index(line) + 1 :])
    return None


def _rewrite(generator: Generator, edits: Sequence[Edit]) -> list[Rewrite]:
    decode, ends = generator.tokenizer.decode, generator.end_tokens
    drafts = generator.labels([edit.code for edit in edits])
    prefixes = [[*ids[: edit.position], edit.token] for edit, ids in zip(edits, drafts, strict=True)]
    # The rest of a draft that never ended is not worth keeping.
    rests = [edit.code if ids[-1] in ends and not edit.is_cut else "" for edit, ids in zip(edits, drafts, strict=True)]

    def has_rejoined(draft: str, ids: list[int]) -> bool:
        return rejoined(decode(ids), draft) is not None

    unfinished = [
        at for at, ids in enumerate(prefixes) if ids[-1] not in ends and len(ids) < generator.max_output_tokens
    ]
    inputs = generator.prompt_format.encode([edits[at].prompt for at in unfinished], generator.max_input_tokens)
    continuations = [Continuation(prefixes[at], partial(has_rejoined, rests[at])) for at in unfinished]
    decoded = (
        generator.decode(inputs, continuations=continuations, hints=[rests[at] for at in unfinished])
        if unfinished
        else []
    )
    outputs, rewrites = dict(zip(unfinished, decoded, strict=True)), []
    for at, (edit, draft) in enumerate(zip(edits, rests, strict=True)):
        ids = outputs.get(at, prefixes[at])
        if parts := rejoined(decode(ids), draft):
            length = next(size for size in range(edit.position + 1, len(ids) + 1) if has_rejoined(draft, ids[:size]))
            rewrites.append(Rewrite("".join(parts), length - edit.position, False))
        else:
            rewrites.append(Rewrite(decode(ids), len(ids) - edit.position, ids[-1] not in ends))
    return rewrites


def rewrite(generator: Generator, edits: Sequence[Edit]) -> list[Rewrite]:
    """Decode greedily from each edit. Once the output rejoins its draft, the draft's remaining lines are kept."""
    return sharded(lambda shard: _rewrite(generator, shard) if shard else [], edits)
