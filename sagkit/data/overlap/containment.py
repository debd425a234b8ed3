"""Finding short passages inside longer texts, with their names changed or not, in time linear in the texts.

Shared n-grams propose a place for a passage. The tokens there are then aligned with it, and their differences counted.
"""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import LCSseq

from sagkit.data.overlap.normalised_tokens import NAME, PROSE, Style, TokenStream, raw_tokens, token_hash
from sagkit.data.texts import Hashes, Indices

# With less `_evidence`, unrelated texts have a passage by chance. Renamed code has only what is left without its own
# names. benchmarks/decontamination.py measures these.
MIN_PROSE_EVIDENCE, MIN_CODE_EVIDENCE, MIN_RENAMED_EVIDENCE = 6, 12, 16
_CHARACTERS_PER_POINT, _MAX_POINTS_PER_TOKEN = 4, 4
# An n-gram that more problems have is a template or an idiom.
_MAX_PROBLEMS_PER_GRAM = 4
_MIN_SHARE_OF_GRAMS = 0.25
# How far insertions may shift the rest of a copy.
_MAX_SHIFT = 8
_CALLED = re.compile(r"\b(\w+) ?\(")
_DECLARED = re.compile(r"\b(?:def|class|function) +(\w+)|\b(\w+) ?(?:=(?!=)|\([^()]*\)[\w\s,]*\{)")


class Match(NamedTuple):
    """A text that contains a passage, each by its number."""

    text: int
    passage: int
    is_renamed: bool


class _Passage(NamedTuple):
    tokens: list[int]
    shapes: list[int]
    own_names: set[int]
    # The differences that a copy may have, with the same names and with others. Below 0, no such copy counts.
    allowed: int
    allowed_if_renamed: int


def _own_names(code: str, tokens: Sequence[int], style: Style) -> set[int]:
    """The names that a copy may change: all but those, such as `max`, that the code calls and does not declare."""
    outside = set(_CALLED.findall(code)) - {name for names in _DECLARED.findall(code) for name in names}
    return {token for token in tokens if token & 1} - {token_hash(name, style) for name in outside}


def _evidence(tokens: Sequence[int], lengths: Mapping[int, int]) -> int:
    """How unlikely `tokens` are by chance: a point for each distinct run of three, and more for each long token."""
    runs = set(zip(tokens, tokens[1:], tokens[2:], strict=False))
    points = (min(lengths.get(token, 0) // _CHARACTERS_PER_POINT, _MAX_POINTS_PER_TOKEN) for token in set(tokens))
    return len(runs) + sum(points)


def _passage(text: str, tokens: list[int], own_tokens: int, style: Style, similarity: float) -> _Passage:
    own_names = _own_names(text, tokens, style) if style.keywords else set()
    unnamed = [int(NAME) if token in own_names else token for token in tokens]
    words = sorted(set(raw_tokens(text, style)).difference(style.keywords or ()))
    lengths = {token_hash(word, style): len(word) for word in words}
    if style is PROSE:  # Any text may list the primes, or the alphabet.
        real_words = {token_hash(word, style) for word in words if not word.isdigit() and len(word) > 1}
        spare = _evidence([token for token in tokens if token in real_words], {}) - MIN_PROSE_EVIDENCE
    else:
        spare = _evidence(tokens, lengths) - MIN_CODE_EVIDENCE
    spare_if_renamed = _evidence(unnamed, lengths) - MIN_RENAMED_EVIDENCE if own_names else -1
    # One word can make another problem of a request, while code has many tokens that say little.
    most = int((1 if style is PROSE else 2) * (1 - similarity) * own_tokens + 1e-9)
    shapes = [int(NAME) if token & 1 else token for token in tokens]
    # A difference spoils three runs.
    return _Passage(tokens, shapes, own_names, min(spare // 3, most), min(spare_if_renamed // 3, most))


def _differences(passage: _Passage, tokens: list[int], shapes: list[int]) -> tuple[int, int]:
    """How many tokens a copy in `tokens` has lost, gained or changed: as it stands, and if renaming is no change."""
    blocks = LCSseq.opcodes(passage.shapes, shapes).as_matching_blocks()[:-1]
    if not blocks:
        return len(passage.tokens), len(passage.tokens)
    edits = blocks[0].a + len(passage.tokens) - blocks[-1].a - blocks[-1].size
    edits += sum(max(after.a - block.a, after.b - block.b) - block.size for block, after in pairwise(blocks))
    changed = inconsistent = 0
    new_names, old_names = dict[int, int](), dict[int, int]()
    for first, other_first, size in ((block.a, block.b, block.size) for block in blocks):
        for old, new in zip(passage.tokens[first : first + size], tokens[other_first:], strict=False):
            changed += old != new
            if old in passage.own_names:
                inconsistent += new_names.get(old, new) != new or old_names.get(new, old) != old
                new_names[old], old_names[new] = new, old
            else:
                inconsistent += old != new
    return edits + changed, edits + inconsistent


def _first_of_each(grams: Hashes, owners: Indices) -> Indices:
    """Where each owner first has each of its n-grams."""
    return np.sort(np.unique(grams + owners.astype(np.uint64), return_index=True)[1])


class PassageIndex:
    """The n-grams of some distinct passages of one style.

    Args:
        passages: What to look for. One that is too short to tell a copy from chance is never found.
        problems: The problem that each passage is from.
        style: How the passages and the texts are read.
        similarity: The share of a passage and its copy that must be the same, apart from names.
    """

    def __init__(self, passages: Sequence[str], problems: Sequence[Hashable], style: Style, similarity: float) -> None:
        self._style, stream = style, TokenStream(passages, style)
        starts, grams = stream.grams()
        owners = stream.owners[starts]
        numbers = {problem: number for number, problem in enumerate(problems)}
        problem_numbers = np.array([numbers[problem] for problem in problems], np.int64)
        firsts = _first_of_each(grams, owners)
        distinct, counts = np.unique(grams[_first_of_each(grams, problem_numbers[owners])], return_counts=True)
        spread = counts[np.searchsorted(distinct, grams)]
        is_own = np.ones(len(stream.tokens), bool)
        for offset in range(style.gram):
            is_own[starts[spread > _MAX_PROBLEMS_PER_GRAM] + offset] = False
        self._passages: list[_Passage] = []
        indexed, needed = [firsts[:0]], []
        for text, (start, end), (first, last) in zip(
            passages,
            pairwise(stream.bounds),
            pairwise(np.searchsorted(owners[firsts], np.arange(len(passages) + 1))),
            strict=True,
        ):
            passage = _passage(text, stream.tokens[start:end].tolist(), is_own[start:end].sum(), style, similarity)
            own = firsts[first:last] if passage.allowed >= 0 else firsts[:0]
            if len(own):  # Common n-grams would propose every passage that has them.
                own = own[spread[own] <= max(_MAX_PROBLEMS_PER_GRAM, spread[own].min())]
                if spread[own].min() > _MAX_PROBLEMS_PER_GRAM:  # Only its names tell it from the rest of its template.
                    passage = passage._replace(allowed_if_renamed=-1)
            self._passages.append(passage)
            indexed.append(own)
            needed.append(max(len(own) - style.gram * passage.allowed, _MIN_SHARE_OF_GRAMS * len(own)))
        kept = np.concatenate(indexed)
        kept = kept[np.argsort(grams[kept], kind="stable")]
        self._grams, self._owners, self._needed = grams[kept], owners[kept], np.array(needed)
        self._offsets = starts[kept] - stream.bounds[self._owners]

    def _candidates(self, stream: TokenStream) -> Iterator[tuple[int, int, int]]:
        """A text, a passage, and the place in the stream where enough of its n-grams say that it starts."""
        starts, grams = stream.grams()
        firsts = np.searchsorted(self._grams, grams)
        is_known = self._grams[np.minimum(firsts, len(self._grams) - 1)] == grams
        starts, firsts = starts[is_known], firsts[is_known]
        if not len(starts):
            return
        counts = np.searchsorted(self._grams, grams[is_known], "right") - firsts
        entries: Indices = np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        starts = np.repeat(starts, counts)
        hits = np.stack([starts - self._offsets[entries], self._owners[entries], stream.owners[starts]])
        places, passages, texts = hits[:, np.lexsort(hits)]
        is_new = (np.diff(texts) != 0) | (np.diff(passages) != 0) | (np.diff(places) > _MAX_SHIFT)
        edges = np.concatenate([[0], np.flatnonzero(is_new) + 1, [len(places)]])
        is_enough = np.diff(edges) >= self._needed[passages[edges[:-1]]]
        for first, end in zip(edges[:-1][is_enough].tolist(), edges[1:][is_enough].tolist(), strict=True):
            # The commonest place, since an n-gram that the passage repeats also proposes others.
            near, votes = np.unique(places[first:end], return_counts=True)
            yield int(texts[first]), int(passages[first]), int(near[votes.argmax()])

    def search(self, texts: Sequence[str]) -> Iterator[Match]:
        if not len(self._grams):
            return
        stream = TokenStream(texts, self._style)
        for text, number, place in self._candidates(stream):
            passage = self._passages[number]
            exact = renamed = len(passage.tokens)
            # A margin makes room for insertions, but the tokens in it can also draw the alignment apart.
            for before, after in dict.fromkeys(
                [(0, 0), (0, passage.allowed), (passage.allowed, 0), (passage.allowed,) * 2]
            ):
                end = min(place + len(passage.tokens) + after, stream.bounds[text + 1])
                span = slice(max(place - before, stream.bounds[text]), end)
                found = _differences(passage, stream.tokens[span].tolist(), stream.shapes[span].tolist())
                exact, renamed = min(exact, found[0]), min(renamed, found[1])
                if not renamed:
                    break
            if exact <= passage.allowed or renamed <= passage.allowed_if_renamed:
                yield Match(text, number, exact > passage.allowed)
