"""What a generator is asked, and how that becomes token ids."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

from sagkit.languages.masks import Span
from sagkit.models.tokenizer import CodeTokenizer, EncodedPrompt

# A row's column for `Prompt.hint`.
HINT_COLUMN = "_last_output"


class Prompt(NamedTuple):
    """`hint` is what an earlier model wrote for this prompt. It only feeds speculative decoding."""

    source: str
    draft: str | None = None
    mask_spans: Sequence[Span] = ()
    hint: str = ""

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        return cls(row["source"], row.get("draft"), row.get("mask_spans") or (), row.get(HINT_COLUMN) or "")


class PromptFormat(Protocol):
    """The one place that lays out a model's input, so that training and inference cannot differ."""

    def encode(self, prompts: Sequence[Prompt], max_tokens: int) -> list[EncodedPrompt]: ...


class SeparatorFormat(NamedTuple):
    """`source </s> draft </s>`, with a mask token in place of each span."""

    tokenizer: CodeTokenizer

    def encode(self, prompts: Sequence[Prompt], max_tokens: int) -> list[EncodedPrompt]:
        sources = self.tokenizer.encode([prompt.source for prompt in prompts])
        drafts = self.tokenizer.encode_masked([p.draft or "" for p in prompts], [p.mask_spans for p in prompts])
        return [
            self.tokenizer.join(source, None if prompt.draft is None else draft, max_tokens)
            for prompt, source, draft in zip(prompts, sources, drafts, strict=True)
        ]
