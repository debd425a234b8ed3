"""Exact and near duplicates within a split, and leaks from one split into another."""

from array import array
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial, reduce
from operator import add
from typing import Literal, NamedTuple

import numpy as np
from datasets import Dataset, DatasetDict

from sagkit.core.progress import warn
from sagkit.core.records import Record
from sagkit.data.overlap.minhash import MinHashedTexts, class_ids, near_pairs, representatives
from sagkit.data.overlap.repeats import CodeKeys, ProseKeys, draft_hashes, unanswered_repeats
from sagkit.data.schema.record import language_of, record_of
from sagkit.data.schema.rows import each_cell, selected
from sagkit.data.texts import BLANK, Flags, Hashes, Indices, Texts, hashes_of, is_repeat, paired
from sagkit.languages.comments import without_docstrings
from sagkit.languages.replies import extract_code
from sagkit.languages.table import LANGUAGES
from sagkit.languages.tokens import lexical_tokens

Part = Literal["pair", "target", "source", "group"]
Split = Literal["train", "validation", "test"]

TEXT_PARTS: tuple[Part, ...] = ("source", "target", "pair")
PARTS: tuple[Part, ...] = (*TEXT_PARTS, "group")

_MIN_TRIVIAL_SOURCES = 10
_MAX_TRIVIAL_TOKENS = 10


class Shared(NamedTuple):
    """The row numbers, in each of two splits, of rows that have a match in the other."""

    seen: set[int]
    held: set[int]


class Overlap(Record):
    """How many held-out rows have each part exactly in another split."""

    source: int
    target: int
    pair: int
    group: int


def held_out(data: DatasetDict) -> list[str]:
    """The names of the validation and test splits that have rows."""
    return [split for split in ("validation", "test") if len(data.get(split, ()))]


def _bare(code: str, language: str | None) -> str:
    """An answer without docstrings and Markdown, since a copy with those leaks it all the same."""
    code = extract_code(code.strip(), language) if "```" in code else code.strip()
    return without_docstrings(code) if language in (None, "python") else code


class _Entries(NamedTuple):
    """A split with an entry for each answer that is compared. `rows` has the row that each is from."""

    rows: Indices
    sources: Texts
    targets: Texts


def _entries(rows: Dataset, *, with_references: bool) -> _Entries:
    sources, targets = (Texts.of_column(rows, name) for name in ("source", "target"))
    if not with_references:
        return _Entries(np.arange(len(rows)), sources, targets)
    counts = array("q")

    def answers() -> Iterator[str]:
        for target, others in zip(targets, each_cell(rows, "references"), strict=True):
            counts.append(len(distinct := dict.fromkeys((target, *others))))
            yield from distinct

    codes = Texts.of(answers())
    numbers = np.repeat(np.arange(len(rows)), counts)
    if len(numbers) > len(rows):
        sources = Texts.of_column(selected(rows.select_columns("source"), numbers), "source")
    return _Entries(numbers, sources, codes)


class SplitComparison:
    """Finds the rows that a dataset's splits share. Code matches exactly if it is the same program.

    A held-out row is compared once for each of its references. Blank texts match nothing in another split, and a
    trivial answer matches only as part of a pair. All of the splits decide what is trivial, and what is boilerplate.

    It holds arrays of hashes, with an entry for each row and reference, and reads the texts in batches.
    """

    def __init__(self, data: DatasetDict) -> None:
        self._data, record = data, record_of(data)
        splits = [_entries(rows, with_references=split != "train") for split, rows in data.items()]
        self._row_numbers = np.concatenate([split.rows for split in splits])
        ends = np.cumsum([len(split.rows) for split in splits]).tolist()
        self._spans = dict(zip(map(str, data), map(slice, [0, *ends], ends), strict=True))
        self._is_kept = np.ones(len(self._row_numbers), bool)
        sources, targets = reduce(add, (s.sources for s in splits)), reduce(add, (s.targets for s in splits))
        source_language, language = record["source_language"], language_of(record)
        self._sides = {"source": (sources, source_language), "target": (targets, language)}
        self._sources = CodeKeys(sources, source_language) if source_language in LANGUAGES else ProseKeys(sources)
        self._targets = CodeKeys(targets, language)
        self._bare_targets = CodeKeys(targets, language, partial(_bare, language=language))
        self._code = self._sources if source_language in LANGUAGES and not language else self._targets
        self._minhashed: dict[str, MinHashedTexts] = {}
        self._cached_keys: dict[str, Hashes] = {}

    def _kept(self, split: str) -> Indices:
        return np.flatnonzero(self._is_kept[self._spans[split]]) + self._spans[split].start

    def _rows(self, entries: Indices) -> set[int]:
        return set(self._row_numbers[entries].tolist())

    def _keys(self, kind: str) -> Hashes:
        """Each entry's hash of its "source", "target", "bare" target or "group". It is equal for exact matches."""
        if kind not in self._cached_keys:
            keys, kept = np.full(len(self._is_kept), BLANK), np.flatnonzero(self._is_kept)
            if kind == "group":
                for split, span in self._spans.items():
                    keys[span] = hashes_of(Texts.of_column(self._data[split], "group"))[self._row_numbers[span]]
            elif kind == "bare":
                spellings = self._targets.first_spellings(kept)
                keys[kept] = self._bare_targets.stripped[spellings]
                if not np.array_equal(keys, self._keys("target")):
                    keys[kept] = self._bare_targets.exact(spellings)
            else:
                keys[kept] = (self._sources if kind == "source" else self._targets).exact(kept)
            self._cached_keys[kind] = keys
        return self._cached_keys[kind]

    @cached_property
    def _trivial(self) -> Hashes:
        """The answers, such as `pass`, that so many different sources have that they say nothing about the problem.

        Paraphrases share answers too, but then most answers have several sources.
        """
        sources, answers = self._keys("source"), self._keys("bare")
        pairs = np.flatnonzero(answers != BLANK)
        pairs = pairs[~is_repeat(paired(sources[pairs], answers[pairs]))]
        if not len(pairs):
            return answers[:0]
        distinct, firsts, counts = np.unique(answers[pairs], return_index=True, return_counts=True)
        total = len(np.unique(sources[pairs]))
        far_more = min(total / 4, max(total / 100, 10 * np.quantile(counts, 0.5, method="lower") - 1))
        common = np.flatnonzero((counts >= _MIN_TRIVIAL_SOURCES) & (counts > far_more))
        targets, language = self._sides["target"]
        lengths = np.array([len(lexical_tokens(_bare(code, language))) for code in targets.at(pairs[firsts[common]])])
        return distinct[common[(lengths <= _MAX_TRIVIAL_TOKENS) | (counts[common] > total / 2)]]

    def _minhashed_sides(self, part: Part) -> list[MinHashedTexts]:
        for side in _columns(part):
            if side not in self._minhashed:
                self._minhashed[side] = MinHashedTexts(*self._sides[side], np.flatnonzero(self._is_kept))
        return [self._minhashed[side] for side in _columns(part)]

    def _telling_keys(self, part: Part, split: str) -> tuple[Indices, Hashes]:
        """A split's entries whose `part` is neither blank nor trivial, and their hashes of it."""
        entries = self._kept(split)
        sides = [self._keys(kind)[entries] for kind in (("bare",) if part == "target" else _columns(part))]
        is_telling = np.all([keys != BLANK for keys in sides], axis=0)
        if part == "target":
            is_telling &= ~np.isin(sides[0], self._trivial)
        return entries[is_telling], reduce(paired, sides)[is_telling]

    def row_keys(self, part: Part, split: str) -> tuple[Indices, Hashes]:
        """Row numbers, and a hash for each that is equal where rows have `part` in common. A row may have several."""
        entries, keys = self._telling_keys(part, split)
        return self._row_numbers[entries], keys

    def exact(self, part: Part, seen: str, held: str) -> Shared:
        (entries, keys), (others, other_keys) = (self._telling_keys(part, split) for split in (seen, held))
        common = np.intersect1d(keys, other_keys)
        return Shared(self._rows(entries[np.isin(keys, common)]), self._rows(others[np.isin(other_keys, common)]))

    def near(self, part: Part, seen: str, held: str, similarity: float) -> Shared:
        """The near matches, exact ones among them. A pair is near when both of its texts are."""
        sides, both = self._minhashed_sides(part), [self._telling_keys(part, split)[0] for split in (seen, held)]
        classes = [class_ids(sides, entries) for entries in both]
        matched = [[classes[1]], [classes[0]]]
        for found in near_pairs(sides, representatives(sides, both[0]), representatives(sides, both[1]), similarity):
            for own, entries in zip(matched, found, strict=True):
                own.append(np.unique(class_ids(sides, entries)))
        near = (
            self._rows(entries[np.isin(split_classes, np.concatenate(own))])
            for entries, split_classes, own in zip(both, classes, matched, strict=True)
        )
        return Shared(*map(set.union, near, self.exact(part, seen, held)))

    def _own_entries(self, split: str) -> tuple[Indices, Hashes, Flags]:
        """The entry of each row's own target, the hash of the row's draft, and whether it has an answer."""
        entries = self._kept(split)
        entries = entries[np.diff(self._row_numbers[entries], prepend=-1) != 0]
        drafts = draft_hashes(self._data[split])[self._row_numbers[entries]]
        return entries, drafts, self._targets.stripped[entries] != BLANK

    def _repeats(self, split: str, keys_of: Callable[[Indices], Hashes], *, near: bool) -> Indices:
        """The answered entries whose key and draft an earlier one has, and the unanswered ones that repeat a source."""
        entries, drafts, is_answered = self._own_entries(split)
        repeats = np.zeros(len(entries), bool)
        if not is_answered.all():
            sources = self._sources.near[entries] if near else self._sources.exact(entries)
            repeats = unanswered_repeats(sources, drafts, is_answered)
        repeats[is_answered] = is_repeat(paired(keys_of(entries[is_answered]), drafts[is_answered]))
        return entries[repeats]

    def _pair_keys(self, entries: Indices) -> Hashes:
        return paired(self._keys("source")[entries], self._keys("target")[entries])

    def code_repeats(self, split: str, *, near: bool) -> set[int]:
        """The rows whose code and draft an earlier row has, and the unanswered ones that repeat a source.

        The code is the target, or the source where only that is code. With `near`, a clone of it counts too.
        """
        return self._rows(self._repeats(split, self._code.near.__getitem__ if near else self._code.exact, near=near))

    def exact_repeats(self, split: str) -> set[int]:
        """The rows whose pair and draft an earlier row has, and the unanswered ones that repeat a source."""
        return self._rows(self._repeats(split, self._pair_keys, near=False))

    def near_repeats(self, split: str, similarity: float) -> set[int]:
        """The exact repeats, and the rows whose pair is near that of an earlier row which is not itself a repeat.

        One changed token can reverse what an answer does, so their answers must also be clones. Their drafts must be
        equal.
        """
        is_gone, drafts = np.zeros(len(self._is_kept), bool), np.full(len(self._is_kept), BLANK)
        for near in (False, True):
            is_gone[self._repeats(split, self._pair_keys, near=near)] = True
        entries, own_drafts, is_answered = self._own_entries(split)
        drafts[entries], firsts, clones = own_drafts, self._sides["target"][0].firsts, self._targets.near
        # Removing rows makes others candidates in a crowded bucket, so search until nothing more is found.
        while len(kept := entries[is_answered & ~is_gone[entries]]):
            for rows, others in near_pairs(self._minhashed_sides("pair"), kept, kept, similarity, earlier=True):
                is_clone = (drafts[rows] == drafts[others]) & ~is_gone[others]
                differ = is_clone & (firsts[rows] != firsts[others])
                is_clone[differ] = clones[rows[differ]] == clones[others[differ]]
                for row, other in zip(rows[is_clone].tolist(), others[is_clone].tolist(), strict=True):
                    is_gone[row] |= not is_gone[other]
            if not is_gone[kept].any():
                break
        return self._rows(np.flatnonzero(is_gone))

    def remove_training_rows(self, find: Callable[[], Mapping[str, set[int]]]) -> dict[str, set[int]]:
        """Take the rows that `find` gives out of the comparison, and return each under its first cause.

        With fewer rows, boilerplate or a trivial answer may no longer be common, so `find` is then called again.
        """
        causes: dict[str, set[int]] = {}
        while True:
            is_kept = self._is_kept[self._spans["train"]].copy()
            for cause, found in find().items():
                rows = np.fromiter(found, np.int64)
                causes.setdefault(cause, set()).update(rows[is_kept[rows]].tolist())
                is_kept[rows] = False
            if not is_kept.any() or np.array_equal(is_kept, self._is_kept[self._spans["train"]]):
                return causes
            if not (any(texts.has_discounted for texts in self._minhashed.values()) or len(self._trivial)):
                return causes
            self._is_kept[self._spans["train"]] = is_kept
            self._cached_keys.clear()
            vars(self).pop("_trivial", None)
            for texts in self._minhashed.values():
                texts.discount_boilerplate(np.flatnonzero(self._is_kept))


def _columns(part: Part) -> tuple[str, ...]:
    return ("source", "target") if part == "pair" else (part,)


def exact_overlap(comparison: SplitComparison, seen: str, held: str) -> Overlap:
    return Overlap.model_validate({part: len(comparison.exact(part, seen, held).held) for part in PARTS})


def warn_of_leaks(data: DatasetDict) -> dict[str, Overlap]:
    """Count each held-out split's exact overlap with train, and warn of any. This is the fast part of the audit."""
    comparison = SplitComparison(data)
    overlap = {split: exact_overlap(comparison, "train", split) for split in held_out(data)}
    leaks = {split: counts for split, counts in overlap.items() if counts.source or counts.target or counts.group}
    for split, counts in leaks.items():
        warn(
            f"Leak: of {len(data[split]):,} {split} rows, {counts.target:,} have their target in train, "
            f"{counts.source:,} their source, {counts.pair:,} both, and {counts.group:,} their group."
        )
    if leaks:
        warn("A leak flatters scores. See `sagkit data audit`, and `sagkit augment --mode decontaminate`.")
    return overlap
