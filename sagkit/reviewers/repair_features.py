"""What the repair reviewer sees of each token: the generator's doubt, the source, the parser and the failing test."""

import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from rapidfuzz.distance import Indel
from torch import Tensor

from sagkit.engine.teacher_forcing import Reading
from sagkit.execution.verdicts import VERDICTS, Verdict
from sagkit.languages.faults import SYNTAX, UNDEFINED, line_start, static_faults
from sagkit.reviewers.word_counts import WORDS, Surplus

NUMBERS, ALTERNATIVE_NUMBERS, FEEDBACK_NUMBERS, SYMBOLS = 45, 12, 8, 4096
_SKIPPED_SHOWN = 4
_LEAST_LOG = -12


class Evidence(NamedTuple):
    """Each has a row for each of the generator's tokens."""

    numbers: Tensor
    symbols: Tensor  # Hashes of tokens and words. 0 is none.
    states: Tensor
    alternatives: Tensor  # For each, first its log-probability among them.
    feedback: Tensor  # Zeros if no test was run.


def _symbol(*parts: object) -> int:
    return 1 + zlib.crc32(repr(parts).encode()) % (SYMBOLS - 1)


def _doubt(reading: Reading) -> Tensor:
    own, others = reading.log_probabilities, reading.alternative_log_probabilities
    logs = torch.stack([own, others[:, 0], others[:, 1]], 1).clamp(min=_LEAST_LOG) / 4
    places = torch.arange(len(own))
    rest = [reading.entropies, own < others[:, 0], places / len(own), places == 0, places == len(own) - 1]
    return torch.cat([logs, torch.stack([column.float() for column in rest], 1)], 1)


def _nearness(code: str, reading: Reading, offset: int | None) -> Tensor:
    """Whether there is such a place; and whether each token is at it, on its line, shortly before it or past it."""
    if offset is None:
        return torch.zeros(len(reading.ids), 5)
    breaks = [found.end() for found in re.finditer("\n", code)]
    lines = torch.tensor([bisect_right(breaks, end) for end in reading.ends]) - bisect_right(breaks, offset)
    tokens = torch.arange(len(lines)) - min(bisect_right(reading.ends, offset), len(lines) - 1)
    before = (lines < 0) / lines.abs().clamp(min=1)
    columns = [torch.ones(len(lines)), (tokens <= 0) / (1 + tokens.abs()), lines == 0, before, lines > 0]
    return torch.stack([column.float() for column in columns], 1)


class _Copying:
    """Code copies much of its source in order. So what it skips, and what it has beyond it, are signs of an error."""

    def __init__(self, source: str, code: str) -> None:
        found, given = list(WORDS.finditer(code)), WORDS.findall(source)
        self.words, self.ends = [*(match[0] for match in found), ""], [match.end() for match in found]
        self.written, self.offered = Counter(self.words), Counter(given)
        self.lacking, self.matched = self.offered - self.written, set[int]()
        # For each word, those of the source that lie between the matched words round it.
        self.skipped: list[list[str]] = [[] for _ in self.words]
        before = -1, -1
        for start, first, size in Indel.opcodes(self.words[:-1], given).as_matching_blocks():
            self.matched.update(range(start, start + size))
            for at in range(before[0] + 1, start + 1):
                self.skipped[at] = given[before[1] + 1 : first]
            before = start + size - 1, first + size - 1
        self._starts = {word[:size] for word in self.lacking for size in range(1, len(word) + 1)}

    def of_word(self, at: int) -> list[float]:
        word, gap = self.words[at], self.skipped[at]
        is_matched, is_spare = at in self.matched, self.written[word] > self.offered[word]
        return [
            is_matched,
            word in self.offered,
            word in self.offered and is_spare,
            word.isdigit() and not is_matched,
            word.isdigit() and is_spare,
            min(len(gap), 8) / 4,
            any(one.isdigit() for one in gap),
            any(one.isidentifier() and one not in self.written for one in gap),
        ]

    def of_alternative(self, at: int, text: str, rest: str) -> list[float]:
        """For `text` in place of the word `at`, where the draft goes on with `rest`."""
        word = match[0] if (match := WORDS.search(text)) else ""
        is_skipped, is_lacking = word in self.skipped[at], word in self._starts
        return [
            is_skipped,
            is_skipped and word.isalnum(),
            is_skipped and word in self.lacking,
            is_lacking,
            word.isdigit() and word in self.lacking,
            word.isalnum() and word not in self.offered and word not in self.written,
            word == self.words[at],
            not word,
            bool(text) and rest.startswith(text),
        ]


def _against_source(source: str, code: str, reading: Reading) -> tuple[Tensor, Tensor, Tensor]:
    """The tokens' numbers and symbols, and their alternatives' numbers."""
    copying, numbers, symbols, alternatives, previous = _Copying(source, code), [], [], [], -1
    lacks_number = any(word.isdigit() for word in copying.lacking)
    for position, (own, others) in enumerate(zip(reading.ids, reading.alternatives, strict=True)):
        start, end = reading.span(position)
        at, is_blank = bisect_right(copying.ends, start), not code[start:end].strip()
        numbers.append([*copying.of_word(at), is_blank, lacks_number])
        alternatives.append(
            [copying.of_alternative(at, text, code[start:]) for text in reading.alternative_texts[position]]
        )
        shown = [_symbol("skipped", one) for one in copying.skipped[at][: _SKIPPED_SHOWN * (at != previous)]]
        unmatched = 0 if at in copying.matched else _symbol("unmatched", copying.words[at])
        row = [_symbol("own", own), _symbol("other", others[0]), _symbol(own, others[0]), unmatched]
        symbols.append([*row, *shown, *[0] * (_SKIPPED_SHOWN - len(shown))])
        previous = previous if is_blank else at
    return torch.tensor(numbers).float(), torch.tensor(symbols), torch.tensor(alternatives).float()


def _against_counts(code: str, reading: Reading, surplus: Surplus) -> tuple[Tensor, Tensor]:
    """The tokens' numbers and their alternatives', from the words that the draft has too many or too few of."""

    def sides(texts: Sequence[str]) -> Tensor:
        values = torch.tensor([surplus.of(match[0]) if (match := WORDS.search(text)) else 0.0 for text in texts])
        return torch.stack([values, -values], 1).clamp(min=0)

    own = sides([code[reading.span(position)[0] :][:40] for position in range(len(reading.ids))])
    others = sides([text for row in reading.alternative_texts for text in row]).view(len(own), -1, 2)
    shares = reading.alternative_log_probabilities.softmax(1)[..., None]
    return torch.cat([own, (shares * others).sum(1), torch.tensor(surplus.totals).expand(len(own), -1)], 1), others


def _feedback(code: str, reading: Reading, failure: Verdict | None) -> Tensor:
    if failure is None:
        return torch.zeros(len(reading.ids), FEEDBACK_NUMBERS)
    kinds = torch.tensor([[failure.verdict == kind for kind in VERDICTS[1:]]]).expand(len(reading.ids), -1)
    near = _nearness(code, reading, failure.at_line and line_start(code, failure.at_line))
    return torch.cat([kinds, near[:, [0, 2, 3, 4]]], 1)


def _first(offsets: Sequence[int]) -> int | None:
    return offsets[0] if offsets else None


def evidence_of(
    source: str, code: str, reading: Reading, language: str | None, failure: Verdict | None, surplus: Surplus
) -> Evidence:
    faults = static_faults(code, language)
    places = [_first([fault.offset for fault in faults if fault.kind == kind]) for kind in (SYNTAX, UNDEFINED)]
    copied, symbols, alternatives = _against_source(source, code, reading)
    shares = reading.alternative_log_probabilities.log_softmax(1)[..., None]
    # Of each kind of alternative, its share of them all.
    kinds = (shares.exp() * alternatives).sum(1)
    numbers = [_doubt(reading), copied, kinds, *(_nearness(code, reading, place) for place in places)]
    counted, counted_alternatives = _against_counts(code, reading, surplus)
    return Evidence(
        torch.cat([*numbers, counted], 1),
        symbols,
        reading.states,
        torch.cat([shares, alternatives, counted_alternatives], 2),
        _feedback(code, reading, failure),
    )
