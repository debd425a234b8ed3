"""Benchmark contamination: the training rows that contain the code or the text of another dataset's problems."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from datasets import Dataset

from sagkit.data.overlap.containment import PassageIndex
from sagkit.data.overlap.draft_leaks import RETRIEVAL
from sagkit.data.overlap.normalised_tokens import BLOCK_COMMENT, DOCSTRING, PROSE, PYTHON, Style, code_style
from sagkit.data.schema.record import DatasetRecord
from sagkit.data.schema.rows import Row, cells, column, each_cell
from sagkit.data.schema.text import source_key
from sagkit.data.texts import blocks_of, hash_of, hashes_of

# A row that has several is counted under the first.
KINDS = CODE, RENAMED, TEXT = "code", "renamed", "text"
SEARCHED_COLUMNS = ("source", "target", "references", "code_prefix", "draft", "draft_origin", "judged_drafts")
_CHARACTERS_PER_BLOCK = 2**20
_MIN_ROWS_OF_TEMPLATE = 4
_MIN_WORDS_OF_WHOLE_SOURCE = 5
_SENTENCE_END = re.compile(r"(?<=[.?!:])\s+|\n")
_PARAGRAPH_END = re.compile(r"\n\s*\n|>>>.*\n?.*")
_COMMENT = re.compile(rf"{DOCSTRING}|{BLOCK_COMMENT}|(?:^[ \t]*(?:#|//).*\n)+", re.MULTILINE)
_LAST_FUNCTION = re.compile(r"\A.*(?=^def )", re.MULTILINE | re.DOTALL)


class Benchmark(NamedTuple):
    """The rows of another dataset that training rows must not contain."""

    name: str
    rows: Sequence[Row]
    record: DatasetRecord


class Leak(NamedTuple):
    """What a training row contains: the benchmark by its number, one of `KINDS`, and the id of the benchmark's row."""

    benchmark: int
    kind: str
    problem: str


def _request(row: Row) -> str:
    """The prose of a row's source. In a prompt that the answer continues, it is in the comments."""
    source, prefix = row["source"], row.get("code_prefix") or ""
    if source != prefix:
        return source.removesuffix(prefix)
    # Earlier comments may be a licence, or belong to a helper.
    return "".join(_COMMENT.findall(source)[-1:]) or source


def _text_passages(request: str, template: set[str]) -> Iterator[str]:
    """A request, and its parts between blank lines, doctests and the sentences that many requests have."""
    yield request
    for paragraph in _PARAGRAPH_END.split(request):
        for is_template, sentences in groupby(_SENTENCE_END.split(paragraph), lambda text: text.strip() in template):
            if not is_template:
                yield " ".join(sentences)


def _code_passages(row: Row, record: DatasetRecord) -> Iterator[tuple[Style, str]]:
    prefix, suffix = row.get("code_prefix") or "", row.get("code_suffix") or ""
    if row["source"] != prefix and (style := code_style(row["source"], record["source_language"])):
        yield style, row["source"]
    for answer in filter(str.strip, dict.fromkeys([row["target"], *row["references"]])):
        style = code_style(prefix + answer, record["target_language"]) or PYTHON
        # A copy may lack the helpers before the function that is asked for, or have another signature.
        for code in (prefix + answer + suffix, _LAST_FUNCTION.sub("", prefix, 1) + answer + suffix, answer):
            yield style, code


def _passages(benchmarks: Sequence[Benchmark]) -> dict[Style, dict[str, Leak]]:
    passages: dict[Style, dict[str, Leak]] = {PROSE: {}}
    for number, (_, rows, record) in enumerate(benchmarks):
        requests = list(map(_request, rows))
        counts = Counter(text for own in set(requests) for text in set(map(str.strip, _SENTENCE_END.split(own))))
        template = {text for text, count in counts.items() if text and count >= _MIN_ROWS_OF_TEMPLATE}
        for row, request in zip(rows, requests, strict=True):
            for style, code in _code_passages(row, record):
                passages.setdefault(style, {}).setdefault(code, Leak(number, CODE, row["id"]))
            if row["source"] == row.get("code_prefix") or not code_style(request, record["source_language"]):
                for text in (row["source"], *_text_passages(request, template)):
                    passages[PROSE].setdefault(" ".join(text.split()), Leak(number, TEXT, row["id"]))
    return passages


def foreign_drafts(train: Dataset) -> list[int]:
    """The sorted hashes of the retrieved drafts that are no row's answer.

    Any other is not searched. If the row that it is from goes, the draft is emptied and its own row can stay.
    """
    if "draft_origin" not in train.column_names:
        return []
    drafts = zip(each_cell(train, "draft"), each_cell(train, "draft_origin"), strict=True)
    retrieved = hashes_of(draft for draft, origin in drafts if draft and origin == RETRIEVAL)
    foreign: list[int] = np.setdiff1d(retrieved, hashes_of(each_cell(train, "target"))).tolist()
    return foreign


def _rows_by_text(rows: Dataset, foreign: Container[int]) -> dict[str, list[int]]:
    """Each text that a model could be trained on, and the rows that have it."""
    found: dict[str, list[int]] = {}
    for number, row in enumerate(zip(*(cells(rows, name) for name in SEARCHED_COLUMNS), strict=True)):
        source, target, references, prefix, draft, origin, judged = row
        drafts = [] if origin == RETRIEVAL and hash_of(draft) not in foreign else [draft]
        codes = [target, *(references or ()), *drafts, *(cell["code"] for cell in judged or ())]
        for text in {source, *((prefix or "") + code for code in codes if code)}:
            found.setdefault(text, []).append(number)
    return found


class BenchmarkIndex:
    """The passages of some benchmarks. What is found for a row does not depend on the rows searched with it."""

    def __init__(self, benchmarks: Sequence[Benchmark], similarity: float) -> None:
        self._indexes = [
            (PassageIndex(list(passages), list(passages.values()), style, similarity), list(passages.values()))
            for style, passages in _passages(benchmarks).items()
        ]
        # A request may be too short to look for inside a text, and yet a row that asks exactly the same is a copy.
        self._requests = {
            source_key(text): Leak(number, TEXT, row["id"])
            for number, benchmark in reversed(list(enumerate(benchmarks)))
            for row in benchmark.rows
            for text in (row["source"], _request(row))
            if not code_style(text, benchmark.record["source_language"])
            and len(PROSE.pattern.findall(text)) >= _MIN_WORDS_OF_WHOLE_SOURCE
        }

    def search(self, rows: Dataset, foreign: Container[int] = ()) -> dict[int, Leak]:
        """The numbers of the `rows` that contain part of a benchmark, each with what it has of the first such one.

        Args:
            rows: As many training rows as fit in memory.
            foreign: The `foreign_drafts` of the whole split.
        """
        found: dict[int, list[Leak]] = {}
        rows_by_text = _rows_by_text(rows, foreign)
        for texts in blocks_of(rows_by_text, _CHARACTERS_PER_BLOCK):
            for index, origins in self._indexes:
                for text, passage, is_renamed in index.search(texts):
                    leak = origins[passage]._replace(kind=RENAMED) if is_renamed else origins[passage]
                    for row in rows_by_text[texts[text]]:
                        found.setdefault(row, []).append(leak)
        for row, source in enumerate(map(source_key, column(rows, "source"))):
            if source in self._requests:
                found.setdefault(row, []).append(self._requests[source])
        return {
            row: min(found[row], key=lambda leak: (leak.benchmark, KINDS.index(leak.kind), leak.problem))
            for row in sorted(found)
        }
