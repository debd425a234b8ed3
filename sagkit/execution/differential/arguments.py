"""Random arguments for a function. They are small and often repeat, so that its branches are taken."""

import random
import re
import string
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sagkit.execution.differential.signatures import Parameter

_LENGTH = re.compile(r"[nm]_?\d?|l\d?|r|c|\w*(len|length|size)\w*|rows?|col(umn)?s?", re.IGNORECASE)
_ALPHABETS = ("01", "ab", "abcd", string.digits, string.ascii_lowercase, "aAbB1 ", "()")
_RANGES = ((0, 1), (0, 4), (1, 9), (1, 9), (1, 30), (1, 99), (-9, 9))
_SIZES = (1, 2, 3, 4, 4, 5, 5, 6, 7, 8)


class Palette(NamedTuple):
    """A call takes one of each."""

    sizes: Sequence[int] = _SIZES
    alphabets: Sequence[str] = _ALPHABETS
    ranges: Sequence[tuple[int, int]] = _RANGES


def length_names(names: Iterable[str]) -> set[str]:
    """Those that are named like a length, in lower case. Beside each other, l and r are the ends of a range."""
    lower = {name.lower() for name in names}
    return {name for name in lower - ({"l", "r"} if {"l", "r"} <= lower else set()) if _LENGTH.fullmatch(name)}


def arguments(parameters: Sequence[Parameter], rng: random.Random, palette: Palette | None = None) -> list[Any]:
    """One call's. Where an integer is named like a length, all sequences have that length."""
    sizes, alphabets, ranges = palette or Palette()
    size, alphabet, bounds = rng.choice(sizes), rng.choice(alphabets), rng.choice(ranges)
    has_sequence = any(one.depth or one.kind == "text" for one in parameters)
    lengths = length_names(one.name for one in parameters)
    is_sorted, is_sized = rng.random() < 0.25, has_sequence and bool(lengths)

    def value(kind: str, depth: int, length: int) -> Any:
        if depth:
            items = [value(kind, depth - 1, length) for _ in range(length)]
            return sorted(items) if is_sorted and depth == 1 else items
        if kind in ("text", "character"):
            return "".join(rng.choices(alphabet, k=length if kind == "text" else 1))
        if kind == "decimal":
            return round(rng.uniform(*bounds), 2)
        return rng.random() < 0.5 if kind == "truth" else rng.randint(*bounds)

    def argument(parameter: Parameter) -> Any:
        if (parameter.kind, parameter.depth) == ("integer", 0):
            if is_sized and parameter.name.lower() in lengths:
                return size
            if has_sequence and rng.random() < 0.6:
                return rng.randrange(size or 1)
            return rng.randint(max(bounds[0], 0), max(bounds[1], 6))
        return value(parameter.kind, parameter.depth, size if is_sized or rng.random() < 0.5 else rng.choice(sizes))

    return list(map(argument, parameters))
