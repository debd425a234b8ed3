"""Vocabulary extension: add the data's frequent words as tokens, since a vocabulary for prose fragments code."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from tokenizers import models

from sagkit.core.errors import SagkitError
from sagkit.languages.tokens import spaced_tokens
from sagkit.models.lossless_tokenizer import fit_embeddings
from sagkit.models.tokenizer import CodeTokenizer

# A rarer word would be seen too seldom to be learned.
_MIN_TEXTS = 5


def _spellings(pretrained: Any, texts: Sequence[str], count: int) -> dict[str, list[int]]:
    """Return the `count` words that would save the most tokens, each with the ids that now encode it."""
    # The tokenizer puts a space before each text, and lets no piece hold a "<".
    found = Counter(word for text in texts for word in set(spaced_tokens(f" {text}")) if "<" not in word)
    words = sorted(word for word, times in found.items() if times >= _MIN_TEXTS)
    spellings = dict(zip(words, CodeTokenizer(pretrained).encode(words, continuing=True), strict=True))
    long = [word for word in words if len(spellings[word]) > 1]
    long.sort(key=lambda word: -found[word] * (len(spellings[word]) - 1))
    return {word: spellings[word] for word in long[:count]}


def _mean_embedding(table: torch.Tensor, ids: Sequence[int]) -> torch.Tensor:
    """Average some embeddings and restore their norm. Otherwise the word's logit could not beat its first piece's."""
    rows = table[list(ids)]
    mean = rows.mean(0)
    blended: torch.Tensor = mean * rows.norm(dim=1).mean() / mean.norm()
    return blended


def add_words(model: Any, pretrained: Any, texts: Sequence[str], count: int) -> None:
    """Add up to `count` words of `texts` to a lossless tokenizer, and initialise their embeddings from their pieces."""
    if not (pretrained.is_fast and isinstance(pretrained.backend_tokenizer.model, models.Unigram)):
        raise SagkitError(
            "model.new_words needs a SentencePiece Unigram vocabulary, as T5 and Marian have. Set it to none."
        )
    spellings, known = _spellings(pretrained, texts, count), len(pretrained)
    unigram = json.loads(pretrained.backend_tokenizer.to_str())["model"]
    pieces = [(text, score) for text, score in unigram["vocab"]]
    # Special tokens that were added after the pieces keep their ids.
    pieces += [(pretrained.convert_ids_to_tokens(number), 0.0) for number in range(len(pieces), known)]
    # With its likeliest piece's score, a word beats the sum of them all.
    pieces += [(word, max(pieces[number][1] for number in ids)) for word, ids in spellings.items()]
    pretrained.backend_tokenizer.model = models.Unigram(pieces, unigram["unk_id"], byte_fallback=True)

    fit_embeddings(model, [*range(known), *[None] * len(spellings)])
    for table in (model.get_input_embeddings().weight.data, model.get_output_embeddings().weight.data):
        for number, ids in enumerate(spellings.values(), known):
            table[number] = _mean_embedding(table, ids)
