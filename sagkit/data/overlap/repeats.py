"""Hashes that are equal where texts repeat: as the same program or request, or as a clone of it.

A clone is the same program but for comments and its own names.
"""

from collections.abc import Callable

import numpy as np
from datasets import Dataset

from sagkit.data.overlap.draft_leaks import RETRIEVAL
from sagkit.data.schema.rows import each_cell
from sagkit.data.texts import (
    BLANK,
    Flags,
    Hashes,
    Indices,
    TextHashes,
    Texts,
    first_equal,
    hashes_of,
    is_repeat,
    paired,
)
from sagkit.languages.equivalence import clone_key, program_key, spelling_key


def draft_hashes(rows: Dataset) -> Hashes:
    """A hash of each row's draft. A retrieved one follows from the source, so it counts as blank."""
    if "draft" not in rows.column_names:
        return np.full(len(rows), BLANK)
    return hashes_of(
        "" if origin == RETRIEVAL else (draft or "").strip()
        for draft, origin in zip(each_cell(rows, "draft"), each_cell(rows, "draft_origin"), strict=True)
    )


class ProseKeys:
    """The keys of prose, which matches exactly apart from its ends, and nearly apart from case and spacing."""

    def __init__(self, texts: Texts) -> None:
        self.stripped = TextHashes(texts, str.strip)
        self.near = TextHashes(texts, lambda text: " ".join(text.casefold().split()))

    def exact(self, numbers: Indices) -> Hashes:
        return self.stripped[numbers]


class CodeKeys:
    """The keys of code, which matches exactly if it is the same program, and nearly if it is a clone.

    Args:
        texts: The programs.
        language: Their language, if it is known.
        prepare: What is done to each text before it is compared.
    """

    def __init__(self, texts: Texts, language: str | None, prepare: Callable[[str], str] = str) -> None:
        self._texts = texts
        self._letters = TextHashes(texts, lambda text: spelling_key(prepare(text), language))
        self._programs = TextHashes(texts, lambda text: program_key(prepare(text), language))
        self.stripped = TextHashes(texts, lambda text: prepare(text).strip())
        self.near = TextHashes(texts, lambda text: clone_key(prepare(text), language))

    def first_spellings(self, numbers: Indices) -> Indices:
        """For each of these texts, the number of the first of them that is the same program. A blank one has none.

        Parsing a whole dataset is slow, so only texts with the same letters and digits outside comments are compared.
        """
        places = first_equal(self._texts.firsts[numbers])
        distinct = np.unique(places)
        alike = first_equal(self._letters[numbers[distinct]])
        parsed = distinct[np.bincount(alike)[alike] > 1]
        spellings = numbers.copy()
        spellings[parsed] = numbers[parsed[first_equal(self._programs[numbers[parsed]])]]
        return np.where(self.stripped[numbers] == BLANK, numbers, spellings[places])

    def exact(self, numbers: Indices) -> Hashes:
        return self.stripped[self.first_spellings(numbers)]


def unanswered_repeats(sources: Hashes, drafts: Hashes, is_answered: Flags) -> Flags:
    """Whether each row has no answer, and the source and any draft of an earlier row or of any answered row."""
    keys, repeats = paired(sources, drafts), np.zeros(len(sources), bool)
    answered = np.concatenate([keys[is_answered], paired(sources[is_answered], BLANK)])
    repeats[~is_answered] = is_repeat(keys[~is_answered]) | np.isin(keys[~is_answered], answered)
    return repeats
