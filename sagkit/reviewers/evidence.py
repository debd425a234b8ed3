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

from sagkit.engine.reading import Reading
from sagkit.execution.verdicts import VERDICTS, Verdict
from sagkit.languages.faults import SYNTAX, UNDEFINED, line_start, static_faults

NUMBERS, FEEDBACK_NUMBERS, SYMBOLS = 30, 8, 4096
_WORDS = re.compile(r"\w+|[<>=!+*/%&|^-]=|<<|>>|\+\+|--|&&|\|\||//|\S")
_SKIPPED_SHOWN = 4
_LEAST_LOG = -12


class Evidence(NamedTuple):
    """Each has a row for each of the generator's tokens."""

    numbers: Tensor
    symbols: Tensor  # Hashes of tokens and words. 0 is none.
    states: Tensor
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


def _against_source(source: str, code: str, reading: Reading) -> tuple[list[list[float]], list[list[int]]]:
    """Code copies much of its source in order. So what it skips, and what it has beyond it, are signs of an error."""
    found, given = list(_WORDS.finditer(code)), _WORDS.findall(source)
    words, ends = [*(match[0] for match in found), ""], [match.end() for match in found]
    matched, skipped = set[int](), [list[str]() for _ in words]
    for tag, start, end, first, last in Indel.opcodes(words[:-1], given).as_list():
        if tag == "equal":
            matched.update(range(start, end))
        else:
            skipped[start] += given[first:last]
    written, offered = Counter(words), Counter(given)
    lacking, numbers, symbols, previous = offered - written, [], [], -1
    for position, other in enumerate(map(str.strip, reading.alternative_texts)):
        start, end = reading.span(position)
        at, text = bisect_right(ends, start), code[start:end]
        word, gap = words[at], skipped[at] if at != previous else []
        previous = at if text.strip() else previous
        missed = [one for one in gap if one in lacking]
        numbers.append(
            [
                at in matched,
                word in offered,
                word in offered and written[word] > offered[word],
                word.isdigit() and at not in matched,
                not text.strip(),
                not other,
                min(len(gap), 8) / 4,
                any(one.isdigit() for one in missed),
                any(one.isidentifier() and one not in written for one in missed),
                bool(other) and any(one.startswith(other) for one in skipped[at]),
                bool(other) and any(one.startswith(other) for one in lacking),
                other.isdigit(),
            ]
        )
        own, alternative = reading.ids[position], reading.alternatives[position][0]
        shown = [_symbol("skipped", one) for one in gap[:_SKIPPED_SHOWN]]
        unmatched = 0 if at in matched else _symbol("unmatched", word)
        row = [_symbol("own", own), _symbol("other", alternative), _symbol(own, alternative), unmatched]
        symbols.append([*row, *shown, *[0] * (_SKIPPED_SHOWN - len(shown))])
    return numbers, symbols


def _feedback(code: str, reading: Reading, failure: Verdict | None) -> Tensor:
    if failure is None:
        return torch.zeros(len(reading.ids), FEEDBACK_NUMBERS)
    kinds = torch.tensor([[failure.verdict == kind for kind in VERDICTS[1:]]]).expand(len(reading.ids), -1)
    near = _nearness(code, reading, failure.at_line and line_start(code, failure.at_line))
    return torch.cat([kinds, near[:, [0, 2, 3, 4]]], 1)


def _first(offsets: Sequence[int]) -> int | None:
    return offsets[0] if offsets else None


def evidence_of(source: str, code: str, reading: Reading, language: str | None, failure: Verdict | None) -> Evidence:
    faults = static_faults(code, language)
    places = [_first([fault.offset for fault in faults if fault.kind == kind]) for kind in (SYNTAX, UNDEFINED)]
    copied, symbols = _against_source(source, code, reading)
    numbers = [_doubt(reading), torch.tensor(copied).float(), *(_nearness(code, reading, place) for place in places)]
    return Evidence(torch.cat(numbers, 1), torch.tensor(symbols), reading.states, _feedback(code, reading, failure))
