"""Calls that tell two functions apart. Beyond the test maker's, they have edges, and the source's own constants."""

import json
import random
import re
import string
from collections.abc import Sequence
from typing import Any

from sagkit.execution.differential.arguments import Palette, arguments, length_names
from sagkit.execution.differential.signatures import Parameter
from sagkit.execution.differential.values import Arguments

CALLS = 100
_KINDS = {"i": "integer", "d": "decimal", "b": "truth", "c": "character", "s": "text"}
_LARGEST_CONSTANT, _LARGEST_FIXED_SIZE = 100_000, 16
_SIZES, _RANGES = (0, 10, 13), ((0, 2), (1, 999), (-50, 50))
_ALPHABETS = (string.ascii_uppercase, "aeiouxyz", "ab cd")
_LANDMARKS = (0, 1, 2, 16, 64, 100, 121, 128, 153, 256, 360, 729, 1000, 1024, 4096)
_ASKS_FOR_SIGN = re.compile(r"<=?\s*0\b|[aA]bs\s*\(")
_REPEATS = re.compile(r"\b(for|foreach|while)\b|<<|>>|\b(sqrt|log\d*|pow)\b", re.IGNORECASE)


def parameter_of(name: str, kind: str) -> Parameter:
    """A list of characters is made as a text."""
    is_text = "[" in kind and kind[-1] == "c"
    return Parameter(name, "text" if is_text else _KINDS[kind[-1]], kind.count("[") - is_text)


class _Inputs:
    def __init__(self, parameters: Sequence[Parameter], kinds: Sequence[str], code: str, name: str, seed: int) -> None:
        self._parameters, self._rng = parameters, random.Random(f"{seed}:{parameters}")
        self._sequences = [at for at, one in enumerate(parameters) if one.depth or one.kind == "text"]
        integers = [at for at, one in enumerate(parameters) if (one.kind, one.depth) == ("integer", 0)]
        named = length_names(one.name for one in parameters) if self._sequences else ()
        self._lengths = [at for at in integers if parameters[at].name.lower() in named]
        self._free = [at for at in integers if at not in self._lengths]
        found = {int(text) for text in re.findall(r"(?<![\w.])\d{1,6}(?![\w.])", code)}
        self._constants = sorted(number for number in found if 2 < number <= _LARGEST_CONSTANT)
        quoted = "".join(map("".join, re.findall(r"'([ -\[\]-~])'|\"([ !#-\[\]-~]{1,12})\"", code)))
        own = "".join(sorted(set(quoted)))
        fixed = [int(size) for size in re.findall(r"\d+", " ".join(kinds)) if int(size) <= _LARGEST_FIXED_SIZE]
        usual, self._is_fixed = Palette(), bool(fixed)
        self._palette = Palette(
            fixed[:1] or (*usual.sizes, *usual.sizes, *_SIZES),
            (*usual.alphabets, *_ALPHABETS, *([own, own + "1a", own + "0123"] * 2 if own else ())),
            (*usual.ranges, *_RANGES),
        )
        # A count, an index or a bit pattern is seldom meant to be negative.
        is_formula = not (
            _REPEATS.search(code) or self._sequences or len(re.findall(rf"\b{re.escape(name)}\b", code)) > 1
        )
        self._is_signed = is_formula or bool(_ASKS_FOR_SIGN.search(code) and not self._sequences)

    def _special(self, call: list[Any]) -> int:
        """A number that the function may treat apart: near a constant, another argument, an item or a length."""
        near = [value for value in call if type(value) is int]
        for value in (call[at] for at in self._sequences):
            near += [len(value), 0, *(item for item in value if type(item) is int and item >= 0)]
        pool = self._rng.choice([one for one in (near, near, self._constants, _LANDMARKS) if one])
        return max(self._rng.choice(pool) + self._rng.choice((0, 0, 0, 1, -1)), 0)

    def _unequal_sides(self, call: list[Any]) -> None:
        """A shorter second sequence, or a matrix that is not square. The second length goes with it."""
        last = self._sequences[-1]
        size, one = self._rng.randint(1, max(len(call[last]), 1)), self._parameters[last]
        if len(self._sequences) == 1 and one.depth + (one.kind == "text") == 2 and len(self._lengths) in (0, 2):
            call[last] = [row[:size] for row in call[last]]
        elif len(self._sequences) == len(self._lengths) == 2 and one.depth + (one.kind == "text") == 1:
            call[last] = call[last][:size]
        else:
            return
        if self._lengths and call[last]:
            call[self._lengths[1]] = size

    def call(self) -> list[Any]:
        rng = self._rng
        call = arguments(self._parameters, rng, self._palette)
        if self._sequences and not self._is_fixed and rng.random() < 0.5:
            self._unequal_sides(call)
        for at in self._sequences:
            if rng.random() < 0.08 and not any(isinstance(item, list) for item in call[at]):
                call[at] = call[at][: (len(call[at]) + 1) // 2] + call[at][: len(call[at]) // 2][::-1]
        for at in self._free:
            if rng.random() < 0.25:
                call[at] = self._special(call)
            if self._is_signed and rng.random() < 0.1:
                call[at] = -call[at]
        return call


def _size(value: Any) -> float:
    if isinstance(value, list | str):
        return sum(3 + (_size(item) if isinstance(value, list) else 0) for item in value)
    return float(abs(value) ** 0.5 + (value < 0))


def varied_calls(
    parameters: Sequence[Parameter], kinds: Sequence[str], code: str, name: str, seed: int
) -> list[Arguments]:
    """Up to `CALLS` different ones for the function `name`, whose text is `code`. The smallest come first."""
    inputs, calls = _Inputs(parameters, kinds, code, name, seed), dict[str, Arguments]()
    for _ in range(3 * CALLS):
        if len(calls) < CALLS:
            call = inputs.call()
            calls[json.dumps(call)] = call
    return sorted(calls.values(), key=_size)
