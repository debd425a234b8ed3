"""Labelled counts, which the dataset page draws as a bar chart and the dataset card prints as a table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_MAX_BARS = 12


def percent(part: int, whole: int) -> str:
    """A share that is 0% only for none, and 100% only for all."""
    if not whole:
        return "n/a"
    share = 100 * part / whole
    if part in (0, whole):
        return f"{share:.0f}%"
    return "under 0.1%" if share < 0.1 else "over 99.9%" if share > 99.9 else f"{share:.1f}%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def cause(key: str) -> str:
    """Why rows were dropped, in words. `filter` counts the rows that fail its expression under the setting's name."""
    return re.sub(r"^((?:\w+ )?)where$", r"\1does not meet filter.where", key.replace("_", " "))


def listed(counts: Mapping[str, int]) -> str:
    """Such as "too long (12); duplicate (3)", the commonest first."""
    return "; ".join(f"{cause(label)} ({count:,})" for label, count in Counter(counts).most_common() if count)


class Bar(NamedTuple):
    label: str
    part: int
    whole: int
    detail: str = ""

    @property
    def share(self) -> str:
        return percent(self.part, self.whole)


class BarChart(NamedTuple):
    """`unit` names what is counted. `is_loss` marks a chart of what went wrong."""

    title: str
    caption: str
    unit: str
    bars: Sequence[Bar]
    is_loss: bool = False


def shares(counts: Mapping[str, int]) -> list[Bar]:
    """Each label's share of all the counts, the commonest first. The rarest are summed."""
    ranked, total = (+Counter(counts)).most_common(), sum(counts.values())
    if len(ranked) > _MAX_BARS + 1:
        ranked[_MAX_BARS:] = [(f"{len(ranked) - _MAX_BARS:,} others", sum(count for _, count in ranked[_MAX_BARS:]))]
    return [Bar(label, count, total) for label, count in ranked]
