"""Exact and near duplicates within a split, and leaks from one split into another."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, cached_property
from statistics import median_low
from typing import Literal, NamedTuple

import numpy as np
from datasets import DatasetDict

from sagkit.core.progress import warn
from sagkit.core.records import Record
from sagkit.data.overlap.minhash import MinHashedTexts, class_ids, near_pairs, representatives
from sagkit.data.overlap.repeats import own_drafts, unanswered_repeats
from sagkit.data.schema.record import language_of, record_of
from sagkit.data.schema.rows import column
from sagkit.languages.comments import without_docstrings
from sagkit.languages.equivalence import clone_key, first_spellings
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


def _trivial_answers(sources: Sequence[str], answers: Sequence[str]) -> set[str]:
    """The answers, such as `pass`, that so many different sources have that they say nothing about the problem.

    Paraphrases share answers too, but then most answers have several sources.
    """
    pairs = {(source, answer) for source, answer in zip(sources, answers, strict=True) if answer}
    counts, total = Counter(answer for _, answer in pairs), len({source for source, _ in pairs})
    far_more = min(total / 4, max(total / 100, 10 * median_low(counts.values() or [0]) - 1))
    return {
        answer
        for answer, count in counts.items()
        if count >= _MIN_TRIVIAL_SOURCES
        and count > (far_more if len(lexical_tokens(answer)) <= _MAX_TRIVIAL_TOKENS else total / 2)
    }


class SplitComparison:
    """Finds the rows that a dataset's splits share. Code matches exactly if it is the same program.

    A held-out row is compared once for each of its references. Blank texts match nothing in another split, and a
    trivial answer matches only as part of a pair. All of the splits decide what is trivial, and what is boilerplate.
    """

    def __init__(self, data: DatasetDict) -> None:
        self._texts: dict[str, list[str]] = {"source": [], "target": [], "group": []}
        self._data = data
        self._row_numbers: list[int] = []
        record = record_of(data)
        self._languages = {"source": record["source_language"], "target": language_of(record)}
        self._ranges: dict[str, range] = {}
        self._minhashed: dict[str, MinHashedTexts] = {}
        for split, rows in data.items():
            start = len(self._row_numbers)
            sources, targets, groups = (column(rows, name) for name in self._texts)
            references = [()] * len(rows) if split == "train" else column(rows, "references")
            for row, (source, target, group, others) in enumerate(
                zip(sources, targets, groups, references, strict=True)
            ):
                for code in dict.fromkeys((target, *others)):
                    self._row_numbers.append(row)
                    self._texts["source"].append(source)
                    self._texts["target"].append(code)
                    self._texts["group"].append(group)
            self._ranges[str(split)] = range(start, len(self._row_numbers))

    @cached_property
    def _canonical_texts(self) -> dict[str, list[str]]:
        """The texts, with one spelling for each program. A source is prose, unless it has a programming language."""
        texts = dict(self._texts)
        for side, language in self._languages.items():
            first = first_spellings(texts[side], language) if side == "target" or language in LANGUAGES else {}
            texts[side] = [text.strip() and first.get(text, text).strip() for text in texts[side]]
        return texts

    @cached_property
    def _bare_targets(self) -> list[str]:
        """The targets without docstrings and Markdown, since a copy with those leaks the answer all the same."""
        targets, language = self._canonical_texts["target"], self._languages["target"]
        bare = [extract_code(code, language) if "```" in code else code for code in targets]
        bare = list(map(without_docstrings, bare)) if language in (None, "python") else bare
        if bare == targets:
            return targets
        first = first_spellings(bare, language)
        return [first[code].strip() for code in bare]

    @cached_property
    def _trivial(self) -> set[str]:
        return _trivial_answers(self._canonical_texts["source"], self._bare_targets)

    @property
    def has_discounted(self) -> bool:
        """Whether any match so far may have been ruled out for being common, which removing rows can change."""
        return bool(self._trivial) or any(texts.has_discounted for texts in self._minhashed.values())

    def _sides(self, part: Part) -> list[MinHashedTexts]:
        for side in set(_columns(part)) - self._minhashed.keys():
            self._minhashed[side] = MinHashedTexts(self._texts[side], self._languages[side])
        return [self._minhashed[side] for side in _columns(part)]

    def _keys(self, part: Part, split: str) -> dict[int, tuple[str, ...]]:
        indices = self._ranges[split]
        texts = [self._bare_targets] if part == "target" else map(self._canonical_texts.__getitem__, _columns(part))
        sides = [side[indices.start : indices.stop] for side in texts]
        return dict(zip(indices, zip(*sides, strict=True), strict=True))

    def _telling_keys(self, part: Part, split: str) -> dict[int, tuple[str, ...]]:
        ignored = {"", *self._trivial} if part == "target" else {""}
        return {index: key for index, key in self._keys(part, split).items() if ignored.isdisjoint(key)}

    def _rows(self, indices: Iterable[int]) -> set[int]:
        return {self._row_numbers[index] for index in indices}

    def equal_rows(self, part: Part, split: str) -> list[set[int]]:
        """Each set of a split's rows that have this part in common."""
        rows: dict[tuple[str, ...], set[int]] = {}
        for index, key in self._telling_keys(part, split).items():
            rows.setdefault(key, set()).add(self._row_numbers[index])
        return list(rows.values())

    def exact(self, part: Part, seen: str, held: str) -> Shared:
        return self._shared([self._telling_keys(part, split) for split in (seen, held)])

    def _shared(self, both: Sequence[dict[int, tuple[str, ...]]]) -> Shared:
        common = set(both[0].values()) & set(both[1].values())
        return Shared(*(self._rows(index for index, key in keys.items() if key in common) for keys in both))

    def near(self, part: Part, seen: str, held: str, similarity: float) -> Shared:
        """The near matches, exact ones among them. A pair is near when both of its texts are."""
        sides, keys = self._sides(part), [self._telling_keys(part, split) for split in (seen, held)]
        both = [np.fromiter(indices, np.int64) for indices in keys]
        classes = [class_ids(sides, indices) for indices in both]
        matched = [np.isin(classes[0], classes[1]), np.isin(classes[1], classes[0])]
        for found in near_pairs(sides, representatives(sides, both[0]), representatives(sides, both[1]), similarity):
            for flags, split_classes, indices in zip(matched, classes, found, strict=True):
                flags |= np.isin(split_classes, class_ids(sides, indices))
        near = (self._rows(indices[flags].tolist()) for indices, flags in zip(both, matched, strict=True))
        return Shared(*map(set.union, near, self._shared(keys)))

    def _answer_indices(self, split: str) -> list[int]:
        """The index of each row's own target, without its other references, if the row has an answer."""
        firsts = {self._row_numbers[index]: index for index in reversed(self._ranges[split])}
        return [index for index in reversed(firsts.values()) if self._texts["target"][index].strip()]

    def exact_repeats(self, split: str) -> set[int]:
        """The rows whose pair and draft an earlier row has, and the unanswered ones that repeat a source."""
        keys, drafts = self._keys("pair", split), own_drafts(self._data[split])
        pairs = {self._row_numbers[index]: keys[index] for index in self._answer_indices(split)}
        first_rows: dict[Hashable, int] = {}
        repeats = {row for row, pair in pairs.items() if first_rows.setdefault((pair, drafts[row]), row) != row}
        return repeats | unanswered_repeats(self._data[split], self._languages["source"], near=False)

    def near_repeats(self, split: str, similarity: float) -> set[int]:
        """The exact repeats, and the rows whose pair is near that of an earlier row which is not itself a repeat.

        One changed token can reverse what an answer does, so their answers must also be clones. Their drafts must be
        equal.
        """
        exact, drafts = self.exact_repeats(split), own_drafts(self._data[split])
        found = exact | unanswered_repeats(self._data[split], self._languages["source"], near=True)
        key_of = cache(lambda code: clone_key(code, self._languages["target"]))

        def is_clone(index: int, other: int) -> bool:
            code, other_code = self._texts["target"][index], self._texts["target"][other]
            same_draft = drafts[self._row_numbers[index]] == drafts[self._row_numbers[other]]
            return same_draft and (code == other_code or key_of(code) == key_of(other_code))

        kept = np.array([at for at in self._answer_indices(split) if self._row_numbers[at] not in exact], np.int64)
        # Removing rows makes others candidates in a crowded bucket, so search until nothing more is found.
        while len(kept):
            repeats: set[int] = set()
            for rows, others in near_pairs(self._sides("pair"), kept, kept, similarity, earlier=True):
                for row, other in zip(rows.tolist(), others.tolist(), strict=True):
                    if row not in repeats and other not in repeats and is_clone(row, other):
                        repeats.add(row)
            if not repeats:
                break
            found |= self._rows(repeats)
            kept = np.setdiff1d(kept, list(repeats))
        return found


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
