"""The repair reviewer's features for each token: from the generator, the source, the parser and the failing test."""

import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from rapidfuzz.distance import Indel
from torch import Tensor

from sagkit.engine.teacher_forcing import TokenScores
from sagkit.execution.verdicts import VERDICTS, Verdict
from sagkit.languages.faults import SYNTAX, UNDEFINED, line_start, static_faults
from sagkit.reviewers.word_counts import WORDS, Surplus

NUM_DENSE_FEATURES, NUM_ALTERNATIVE_FEATURES, NUM_VERDICT_FEATURES, NUM_HASH_BUCKETS = 45, 12, 8, 4096
_SKIPPED_SHOWN = 4
_MIN_LOG_PROBABILITY = -12


class RepairFeatures(NamedTuple):
    """The repair reviewer's input. Each field has a row for each of the generator's tokens."""

    dense: Tensor
    hashed: Tensor  # Hashes of tokens and words. 0 is none.
    states: Tensor
    alternatives: Tensor  # The features of each alternative token, starting with its log-probability among them.
    feedback: Tensor  # Zeros if no test was run.


def _bucket(*parts: object) -> int:
    return 1 + zlib.crc32(repr(parts).encode()) % (NUM_HASH_BUCKETS - 1)


def _uncertainty(scores: TokenScores) -> Tensor:
    own, others = scores.log_probabilities, scores.alternative_log_probabilities
    logs = torch.stack([own, others[:, 0], others[:, 1]], 1).clamp(min=_MIN_LOG_PROBABILITY) / 4
    places = torch.arange(len(own))
    rest = [scores.entropies, own < others[:, 0], places / len(own), places == 0, places == len(own) - 1]
    return torch.cat([logs, torch.stack([column.float() for column in rest], 1)], 1)


def _distance_features(code: str, scores: TokenScores, offset: int | None) -> Tensor:
    """Return whether `offset` is given, and whether each token is near it, on its line, before that or after it."""
    if offset is None:
        return torch.zeros(len(scores.ids), 5)
    breaks = [found.end() for found in re.finditer("\n", code)]
    lines = torch.tensor([bisect_right(breaks, end) for end in scores.ends]) - bisect_right(breaks, offset)
    tokens = torch.arange(len(lines)) - min(bisect_right(scores.ends, offset), len(lines) - 1)
    before = (lines < 0) / lines.abs().clamp(min=1)
    columns = [torch.ones(len(lines)), (tokens <= 0) / (1 + tokens.abs()), lines == 0, before, lines > 0]
    return torch.stack([column.float() for column in columns], 1)


class _SourceAlignment:
    """Aligns code with its source, which it mostly copies in order. Skipped or extra words suggest an error."""

    def __init__(self, source: str, code: str) -> None:
        found, given = list(WORDS.finditer(code)), WORDS.findall(source)
        self.words, self.ends = [*(match[0] for match in found), ""], [match.end() for match in found]
        self.written, self.offered = Counter(self.words), Counter(given)
        self.lacking, self.matched = self.offered - self.written, set[int]()
        # For each word of the code, the source words that lie between the matched words around it.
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
            any(skipped.isdigit() for skipped in gap),
            any(skipped.isidentifier() and skipped not in self.written for skipped in gap),
        ]

    def of_alternative(self, at: int, text: str, rest: str) -> list[float]:
        """Return the features of putting `text` in place of word `at`, where the draft continues with `rest`."""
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


def _source_features(source: str, code: str, scores: TokenScores) -> tuple[Tensor, Tensor, Tensor]:
    """The tokens' dense and hashed features, and their alternatives' features."""
    alignment, dense, hashed, alternatives, previous = _SourceAlignment(source, code), [], [], [], -1
    lacks_number = any(word.isdigit() for word in alignment.lacking)
    for position, (own, others) in enumerate(zip(scores.ids, scores.alternatives, strict=True)):
        start, end = scores.span(position)
        at, is_blank = bisect_right(alignment.ends, start), not code[start:end].strip()
        dense.append([*alignment.of_word(at), is_blank, lacks_number])
        alternatives.append(
            [alignment.of_alternative(at, text, code[start:]) for text in scores.alternative_texts[position]]
        )
        shown = [_bucket("skipped", skipped) for skipped in alignment.skipped[at][: _SKIPPED_SHOWN * (at != previous)]]
        unmatched = 0 if at in alignment.matched else _bucket("unmatched", alignment.words[at])
        row = [_bucket("own", own), _bucket("other", others[0]), _bucket(own, others[0]), unmatched]
        hashed.append([*row, *shown, *[0] * (_SKIPPED_SHOWN - len(shown))])
        previous = previous if is_blank else at
    return torch.tensor(dense).float(), torch.tensor(hashed), torch.tensor(alternatives).float()


def _count_features(code: str, scores: TokenScores, surplus: Surplus) -> tuple[Tensor, Tensor]:
    """The features of tokens and alternatives that come from words of which the draft has too many or too few."""

    def sides(texts: Sequence[str]) -> Tensor:
        values = torch.tensor([surplus.of(match[0]) if (match := WORDS.search(text)) else 0.0 for text in texts])
        return torch.stack([values, -values], 1).clamp(min=0)

    own = sides([code[scores.span(position)[0] :][:40] for position in range(len(scores.ids))])
    others = sides([text for row in scores.alternative_texts for text in row]).view(len(own), -1, 2)
    shares = scores.alternative_log_probabilities.softmax(1)[..., None]
    return torch.cat([own, (shares * others).sum(1), torch.tensor(surplus.totals).expand(len(own), -1)], 1), others


def _verdict_features(code: str, scores: TokenScores, failure: Verdict | None) -> Tensor:
    if failure is None:
        return torch.zeros(len(scores.ids), NUM_VERDICT_FEATURES)
    kinds = torch.tensor([[failure.verdict == kind for kind in VERDICTS[1:]]]).expand(len(scores.ids), -1)
    near = _distance_features(code, scores, failure.at_line and line_start(code, failure.at_line))
    return torch.cat([kinds, near[:, [0, 2, 3, 4]]], 1)


def _first(offsets: Sequence[int]) -> int | None:
    return offsets[0] if offsets else None


def features_of(
    source: str, code: str, scores: TokenScores, language: str | None, failure: Verdict | None, surplus: Surplus
) -> RepairFeatures:
    faults = static_faults(code, language)
    places = [_first([fault.offset for fault in faults if fault.kind == kind]) for kind in (SYNTAX, UNDEFINED)]
    copied, hashed, alternatives = _source_features(source, code, scores)
    shares = scores.alternative_log_probabilities.log_softmax(1)[..., None]
    # The alternatives' features, averaged by their probabilities.
    kinds = (shares.exp() * alternatives).sum(1)
    dense = [_uncertainty(scores), copied, kinds, *(_distance_features(code, scores, place) for place in places)]
    counted, counted_alternatives = _count_features(code, scores, surplus)
    return RepairFeatures(
        torch.cat([*dense, counted], 1),
        hashed,
        scores.states,
        torch.cat([shares, alternatives, counted_alternatives], 2),
        _verdict_features(code, scores, failure),
    )
