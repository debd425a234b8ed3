"""Prompts, and their layout as token ids for each kind of model."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from sagkit.core.errors import SagkitError
from sagkit.data.schema.rows import Row
from sagkit.languages.masks import Span, masked_text
from sagkit.languages.table import LANGUAGES
from sagkit.models.chat_template import chat_parts, chat_text
from sagkit.models.tokenizer import CodeTokenizer, EncodedPrompt

DRAFT_HEADING = "\n\n### Draft\n"
_ABOUT_DRAFT = (
    " The code under '### Draft' is a starting point that may be wrong, and <mask> marks a part to write anew."
)
_ABOUT_ANSWER = "Answer with the whole code in one Markdown code block, and nothing else."
_TITLES = {"cpp": "C++", "csharp": "C#", "javascript": "JavaScript", "sql": "SQL"}


class Prompt(NamedTuple):
    """A generator's input: a source, and optionally a draft with masks. `sample` numbers a prompt's samples.

    An `instruction` is for a model that was not trained on the task, and so is a `reminder`, which follows the source.
    `language` helps to find a reply's code.
    """

    source: str
    draft: str | None = None
    mask_spans: Sequence[Span] = ()
    sample: int = 0
    instruction: str = ""
    language: str | None = None
    reminder: str = ""

    @classmethod
    def from_row(cls, row: Row) -> Self:
        return cls(row["source"], row.get("draft"), row.get("mask_spans") or ())

    def chat(self, system: str | None = None) -> list[dict[str, str]]:
        """The messages for a chat API. A `system` prompt replaces the instruction and the reminder."""
        user = self._replace(instruction="", reminder=self.reminder if system is None else "")
        system = self.instruction if system is None else system
        return [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": user.message}]

    @property
    def message(self) -> str:
        """The text for a decoder-only model, a server or an export. Each masked span is the plain text `<mask>`."""
        draft = DRAFT_HEADING + masked_text(self.draft, self.mask_spans) if self.draft else ""
        reminder = self.reminder and f"\n\n{self.reminder}"
        return (self.instruction and f"{self.instruction}\n\n") + self.source + reminder + draft


def language_title(name: str | None) -> str:
    return _TITLES.get(name or "", (name or "").title())


class Task(NamedTuple):
    """A dataset's languages, and whether the model that answers its rows needs to be told what to do."""

    source_language: str | None = None
    target_language: str | None = None
    is_untuned: bool = False

    def applied(self, prompt: Prompt) -> Prompt:
        prompt = prompt._replace(instruction="", reminder="", language=self.target_language)
        if not self.is_untuned:
            return prompt
        source, target = language_title(self.source_language), language_title(self.target_language)
        if self.source_language in LANGUAGES and self.target_language in LANGUAGES and source != target:
            task = f"Translate the user's {source} code to {target}. Keep its behaviour and its names."
            # Without this, a small model often answers with a copy of the source.
            prompt = prompt._replace(reminder=f"Translate this {source} code to {target}.")
        else:
            task = f"Write the {target + ' ' if self.target_language in LANGUAGES else ''}code that the user asks for."
        return prompt._replace(instruction=f"{task}{_ABOUT_DRAFT * bool(prompt.draft)} {_ABOUT_ANSWER}")


class PromptFormat(Protocol):
    """Encodes prompts as token ids. Training and inference both use it, so their inputs cannot differ."""

    def encode(self, prompts: Sequence[Prompt], max_tokens: int) -> list[EncodedPrompt]: ...


class SeparatorFormat(NamedTuple):
    """The encoder-decoder format: `source </s> draft </s>`, with a mask token in place of each span."""

    tokenizer: CodeTokenizer

    def encode(self, prompts: Sequence[Prompt], max_tokens: int) -> list[EncodedPrompt]:
        sources = self.tokenizer.encode([prompt.source for prompt in prompts])
        drafts = self.tokenizer.encode_masked([p.draft or "" for p in prompts], [p.mask_spans for p in prompts])
        return [
            self.tokenizer.join(source, None if prompt.draft is None else draft, max_tokens)
            for prompt, source, draft in zip(prompts, sources, drafts, strict=True)
        ]


class ChatFormat:
    """The decoder-only format: `Prompt.message` as the user's turn in the tokenizer's chat template."""

    def __init__(self, tokenizer: CodeTokenizer) -> None:
        self._tokenizer, self._pretrained = tokenizer, tokenizer.pretrained
        specials = (token.content for token in self._pretrained.added_tokens_decoder.values() if token.special)
        self._special = re.compile("|".join(map(re.escape, {*specials, self._pretrained.eos_token})))

    def _tokenized(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenize without adding special tokens, since the template already has any BOS token."""
        options = {"add_special_tokens": False, "split_special_tokens": False, "verbose": False}
        return list(self._pretrained(list(texts), **options)["input_ids"]) if texts else []

    def _spliced(self, message: str, max_tokens: int) -> EncodedPrompt:
        """Encode a message that is too long or holds a special token's text. Truncation drops the draft first."""
        [own], (head, tail) = self._tokenizer.encode([message]), self._tokenized(chat_parts(self._pretrained))
        if (room := max_tokens - len(head) - len(tail)) < 1:
            raise SagkitError(f"The template alone has {len(head) + len(tail)} tokens. Raise model.max_input_tokens.")
        return EncodedPrompt([*head, *own[:room], *tail], range(0), len(own) > room)

    def encode(self, prompts: Sequence[Prompt], max_tokens: int) -> list[EncodedPrompt]:
        messages = [prompt.message for prompt in prompts]
        rows = self._tokenized([chat_text(self._pretrained, message) for message in messages])
        return [
            self._spliced(message, max_tokens)
            if len(ids) > max_tokens or self._special.search(message)
            else EncodedPrompt(ids, range(0), False)
            for message, ids in zip(messages, rows, strict=True)
        ]
