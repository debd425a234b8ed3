"""The diversity of a split: repeated sources and answers, answers for each source, and concentration by file."""

import random
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from datasets import Dataset

from sagkit.cards.bars import Bar, BarChart, counted
from sagkit.data.overlap.minhash import SIMILARITY, MinHashedTexts, near_pairs
from sagkit.data.schema.record import DatasetRecord, language_of
from sagkit.data.schema.rows import cells, column
from sagkit.languages.equivalence import clone_key
from sagkit.languages.table import LANGUAGES

_SAMPLE, _SEED = 5000, 0
_LARGEST, _MANY_ANSWERS = 5, 4


def _repeats(keys: Iterable[Hashable]) -> set[int]:
    first: dict[Hashable, int] = {}
    return {number for number, key in enumerate(keys) if first.setdefault(key, number) != number}


def _repeats_chart(noun: str, texts: Sequence[str], language: str | None, *, is_code: bool) -> BarChart:
    """Each bar includes what the one above it finds. Only exact repeats are counted over all of a large split."""
    texts = [text.strip() for text in texts if text.strip()]
    bars = [Bar("the same text", len(texts) - len(set(texts)), len(texts))]
    caption = f"{noun.capitalize()}s that repeat an earlier one. Each count includes those above it."
    if len(texts) > _SAMPLE:
        texts = [texts[number] for number in sorted(random.Random(_SEED).sample(range(len(texts)), _SAMPLE))]
        caption += (
            f" All but the first are measured within a random sample of {_SAMPLE:,} (seed {_SEED}), which misses "
            "the copies outside it, so they understate the share."
        )
    found = _repeats(texts)
    if is_code:
        keys = {text: clone_key(text, language) for text in set(texts)}
        found = _repeats(keys[text] for text in texts)
        bars.append(Bar("the same but for names and comments", len(found), len(texts)))
    if texts:
        numbers = np.arange(len(texts))
        pairs = near_pairs([MinHashedTexts(texts, language)], numbers, numbers, SIMILARITY, earlier=True)
        found = found.union(*(later.tolist() for later, _ in pairs))
    bars.append(Bar(f"at least {SIMILARITY:.0%} alike", len(found), len(texts)))
    return BarChart(f"Repeated {noun}s", caption, f"{noun}s", bars if texts else [], is_loss=True)


def _answers_chart(rows: Dataset) -> BarChart:
    answers = (
        {code.strip() for code in (target, *references)} - {""}
        for target, references in zip(column(rows, "target"), column(rows, "references"), strict=True)
    )
    counts = Counter(min(len(own), _MANY_ANSWERS) for own in answers)
    bars = [
        Bar(counted(number, "answer") + " or more" * (number == _MANY_ANSWERS), count, len(rows))
        for number, count in sorted(counts.items())
    ]
    caption = "Sources, by their number of different references."
    return BarChart("Answers for each source", caption, "sources", bars if max(counts) > 1 else [])


def _concentration_chart(rows: Dataset, *, names_rows: bool) -> BarChart:
    paths = [str(path) for path in cells(rows, "path") if path]
    noun, sizes = ("file", Counter(paths)) if paths else ("group", Counter(column(rows, "group")))
    largest = [(name, size) for name, size in sizes.most_common(_LARGEST) if size > 1]
    bars = [
        Bar(name if names_rows else f"{noun} {rank}", size, len(rows)) for rank, (name, size) in enumerate(largest, 1)
    ]
    caption = f"{counted(sizes.total(), 'source')} in {counted(len(sizes), noun)}. A model learns most from these."
    return BarChart(f"The largest {noun}s", caption, "sources", bars)


def diversity_charts(rows: Dataset, record: DatasetRecord, *, names_rows: bool) -> list[BarChart]:
    """Measure `rows`, which has one row for each source. Without `names_rows`, files and groups are only numbered."""
    language = record["source_language"] if record["source_language"] in LANGUAGES else None
    return [
        _repeats_chart("source", column(rows, "source"), language, is_code=language is not None),
        _repeats_chart("answer", column(rows, "target"), language_of(record), is_code=True),
        _answers_chart(rows),
        _concentration_chart(rows, names_rows=names_rows),
    ]
