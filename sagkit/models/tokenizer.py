"""The tokenizer wrapper that encodes sources, drafts and masks, in both training and inference."""

import copy
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from tokenizers import normalizers

from sagkit.languages.masks import unmasked_parts
from sagkit.languages.tokens import spaced_tokens

_TEXTS_PER_CHUNK = 8192


class EncodedPrompt(NamedTuple):
    ids: list[int]
    draft_positions: range
    truncated: bool


def _ids(pretrained: Any, texts: list[str]) -> list[list[int]]:
    if not pretrained.is_fast:
        return list(pretrained(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"])
    # transformers' own call takes several times as long, for offsets and masks that are not needed.
    backend = pretrained.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    backend.encode_special_tokens = True
    return [encoding.ids for encoding in backend.encode_batch_fast(texts, add_special_tokens=False)]


def leading_special(pretrained: Any) -> list[int]:
    """Return the BOS or CLS id that the tokenizer puts first, as a list that is empty if there is none."""
    first: list[int] = pretrained("x")["input_ids"][:1]
    return first if first[0] in (pretrained.bos_token_id, pretrained.cls_token_id) else []


class CodeTokenizer:
    """Wraps a transformers tokenizer. Special tokens are inserted as ids, so input text can never produce one."""

    def __init__(self, pretrained: Any) -> None:
        self.pretrained = pretrained
        self.pad: int = pretrained.pad_token_id
        self.end: int = pretrained.eos_token_id
        self.mask: int = self.end if pretrained.mask_token_id is None else pretrained.mask_token_id
        self.start = leading_special(pretrained)
        # A SentencePiece vocabulary expects a space before the text. What follows a mask must not get one.
        self._continuing = pretrained
        if pretrained.is_fast and isinstance(pretrained.backend_tokenizer.normalizer, normalizers.Prepend):
            self._continuing = copy.deepcopy(pretrained)
            self._continuing.backend_tokenizer.normalizer = None
        self._cache: dict[str, array[int]] = {}

    def cache(self, texts: Sequence[str]) -> None:
        """Keep the ids of `texts` for later calls of `encode`, in place of any that were cached before."""
        self._cache = {}
        for start in range(0, len(texts), _TEXTS_PER_CHUNK):
            chunk = texts[start : start + _TEXTS_PER_CHUNK]
            self._cache |= {text: array("i", ids) for text, ids in zip(chunk, self.encode(chunk), strict=True)}

    def encode(self, texts: Sequence[str], *, continuing: bool = False) -> list[list[int]]:
        """Encode without special tokens. `continuing` texts follow other text, and so get no prefix space."""
        cached = {} if continuing else self._cache
        new = [text for text in dict.fromkeys(texts) if text not in cached]
        found = (
            dict(zip(new, _ids(self._continuing if continuing else self.pretrained, new), strict=True)) if new else {}
        )
        return [found[text] if text in found else cached[text].tolist() for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        kept = [number for number in ids if number >= 0]
        text: str = self.pretrained.decode(kept, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return text

    def decode_all(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """Decode a batch of rows that have no padding."""
        if not self.pretrained.is_fast:
            return list(map(self.decode, rows))
        return list(self.pretrained.backend_tokenizer.decode_batch(rows, skip_special_tokens=True))

    def token_texts(self, ids: Sequence[int]) -> list[str]:
        """Each token's text. It is decoded after another, as a SentencePiece token alone loses its leading space."""
        [lead] = self.encode(["x"])
        return [text[1:] for text in self.decode_all([[*lead, token] for token in ids])]

    def _encode_parts(self, texts: Sequence[Sequence[str]]) -> list[list[list[int]]]:
        firsts = iter(self.encode([parts[0] for parts in texts if parts]))
        later = iter(self.encode([part for parts in texts for part in parts[1:]], continuing=True))
        return [[next(later if index else firsts) for index in range(len(parts))] for parts in texts]

    def encode_masked(self, drafts: Sequence[str], spans: Sequence[Sequence[Sequence[int]]]) -> list[list[int]]:
        """Each draft's ids, with one mask id in place of each span."""
        encoded = self._encode_parts(list(map(unmasked_parts, drafts, spans)))
        return [[number for part in parts for number in (self.mask, *part)][1:] for parts in encoded]

    def encode_lexically(self, drafts: Sequence[str]) -> list[list[list[int]]]:
        """For each draft, the ids of each lexical token with the white space before it.

        No id then straddles two lexical tokens, so labels align without a tokenizer's offsets.
        """
        return [[ids or [self.mask] for ids in draft] for draft in self._encode_parts(list(map(spaced_tokens, drafts)))]

    def echo(self, source: Sequence[int], draft: Sequence[int], limit: int) -> EncodedPrompt:
        """Build `source </s> draft </s> draft`, so that a causal model has seen the whole draft at the second copy."""
        room = limit - len(self.start) - 2
        kept = draft[: max(0, room - len(source)) // 2]
        head = [*self.start, *source[:room], self.end, *kept, self.end]
        return EncodedPrompt(
            [*head, *kept], range(len(head), len(head) + len(kept)), len(source) + 2 * len(draft) > room
        )

    def join(self, source: Sequence[int], draft: Sequence[int] | None, limit: int) -> EncodedPrompt:
        """Build `source </s> draft </s>` in at most `limit` ids. The draft is truncated before the source."""
        separator = [] if draft is None else [self.end]
        room = limit - len(self.start) - len(separator) - 1
        head = [*self.start, *source[:room], *separator]
        kept = (draft or [])[: max(0, room - len(source))]
        truncated = len(source) + len(draft or []) > room
        return EncodedPrompt([*head, *kept, self.end], range(len(head), len(head) + len(kept)), truncated)
