"""Random test inputs for a function. They are small and repetitive, and include edge cases and its own constants."""

import json
import random
import re
import string
from collections.abc import Sequence
from typing import Any

from sagkit.execution.differential.parameters import Parameter, ParamType, length_names
from sagkit.execution.differential.values import Arguments

# Each call draws one size, one alphabet and one range for all its arguments. Repeats are weights.
_SIZES = (*(1, 2, 3, 4, 4, 5, 5, 6, 7, 8) * 2, 0, 10, 13)
_ALPHABETS = (
    *("01", "ab", "abcd", string.digits, string.ascii_lowercase, "aAbB1 ", "()"),
    *(string.ascii_uppercase, "aeiouxyz", "ab cd"),
)
_RANGES = ((0, 1), (0, 4), (1, 9), (1, 9), (1, 30), (1, 99), (-9, 9), (0, 2), (1, 999), (-50, 50))
_SPECIAL_NUMBERS = (0, 1, 2, 16, 64, 100, 121, 128, 153, 256, 360, 729, 1000, 1024, 4096)
_MAX_CONSTANT, _MAX_FIXED_SIZE, _TRIES_PER_INPUT = 100_000, 16, 3
_CHECKS_SIGN = re.compile(r"<=?\s*0\b|[aA]bs\s*\(")
_NEEDS_NATURAL = re.compile(r"\b(for|foreach|while)\b|<<|>>|\b(sqrt|log\d*|pow)\b", re.IGNORECASE)


def _complexity(value: Any) -> float:
    if isinstance(value, list | str):
        return sum(3 + (_complexity(item) if isinstance(value, list) else 0) for item in value)
    return float(abs(value) ** 0.5 + (value < 0))


class InputGenerator:
    """Generates argument lists. An integer that is named like a length is the length of the sequences.

    The numbers and characters in the function's `code` are tried as inputs. `array_sizes` are any sizes that the
    parameters' types fix, as `int a[][3]` does.
    """

    def __init__(
        self, parameters: Sequence[Parameter], code: str, name: str, seed: int, array_sizes: Sequence[int] = ()
    ) -> None:
        self._parameters, self._rng = parameters, random.Random(f"{seed}:{parameters}")
        self._sequences = [at for at, parameter in enumerate(parameters) if parameter.dimensions]
        integers = [at for at, parameter in enumerate(parameters) if parameter.is_integer]
        self._length_names = length_names(parameter.name for parameter in parameters) if self._sequences else set()
        self._lengths = [at for at in integers if parameters[at].name.lower() in self._length_names]
        self._free_integers = [at for at in integers if at not in self._lengths]
        numbers = {int(text) for text in re.findall(r"(?<![\w.])\d{1,6}(?![\w.])", code)}
        self._constants = sorted(number for number in numbers if 2 < number <= _MAX_CONSTANT)
        quoted = "".join(map("".join, re.findall(r"'([ -\[\]-~])'|\"([ !#-\[\]-~]{1,12})\"", code)))
        own = "".join(sorted(set(quoted)))
        self._alphabets = (*_ALPHABETS, *([own, own + "1a", own + "0123"] * 2 if own else ()))
        self._fixed_size = [size for size in array_sizes if size <= _MAX_FIXED_SIZE][:1]
        # A count, an index or a bit pattern is seldom meant to be negative.
        is_recursive = len(re.findall(rf"\b{re.escape(name)}\b", code)) > 1
        is_formula = not (is_recursive or _NEEDS_NATURAL.search(code))
        self._allows_negatives = not self._sequences and (is_formula or bool(_CHECKS_SIGN.search(code)))

    def _random_call(self) -> list[Any]:
        rng, sizes = self._rng, self._fixed_size or _SIZES
        size, alphabet, bounds = rng.choice(sizes), rng.choice(self._alphabets), rng.choice(_RANGES)
        is_sorted = rng.random() < 0.25

        def value(kind: ParamType, depth: int, length: int) -> Any:
            if depth:
                items = [value(kind, depth - 1, length) for _ in range(length)]
                return sorted(items) if is_sorted and depth == 1 else items
            if kind in (ParamType.STRING, ParamType.CHAR):
                return "".join(rng.choices(alphabet, k=length if kind is ParamType.STRING else 1))
            if kind is ParamType.FLOAT:
                return round(rng.uniform(*bounds), 2)
            return rng.random() < 0.5 if kind is ParamType.BOOL else rng.randint(*bounds)

        def argument(parameter: Parameter) -> Any:
            if not parameter.is_integer:
                length = size if self._length_names or rng.random() < 0.5 else rng.choice(sizes)
                return value(parameter.kind, parameter.depth, length)
            if parameter.name.lower() in self._length_names:
                return size
            if self._sequences and rng.random() < 0.6:
                return rng.randrange(size or 1)
            return rng.randint(max(bounds[0], 0), max(bounds[1], 6))

        return list(map(argument, self._parameters))

    def _boundary_value(self, call: list[Any]) -> int:
        """A number that the function may treat specially: near a constant, another argument, an item or a length."""
        near = [value for value in call if type(value) is int]
        for value in (call[at] for at in self._sequences):
            near += [len(value), 0, *(item for item in value if type(item) is int and item >= 0)]
        pool = self._rng.choice([pool for pool in (near, near, self._constants, _SPECIAL_NUMBERS) if pool])
        return max(self._rng.choice(pool) + self._rng.choice((0, 0, 0, 1, -1)), 0)

    def _shorten_last_dimension(self, call: list[Any]) -> None:
        """Make a second sequence shorter than the first, or a matrix not square, and update the second length."""
        last = self._sequences[-1]
        size, dimensions = self._rng.randint(1, max(len(call[last]), 1)), self._parameters[last].dimensions
        if len(self._sequences) == 1 and dimensions == 2 and len(self._lengths) in (0, 2):
            call[last] = [row[:size] for row in call[last]]
        elif len(self._sequences) == len(self._lengths) == 2 and dimensions == 1:
            call[last] = call[last][:size]
        else:
            return
        if self._lengths and call[last]:
            call[self._lengths[1]] = size

    def _mutated(self, call: list[Any]) -> list[Any]:
        rng = self._rng
        if self._sequences and not self._fixed_size and rng.random() < 0.5:
            self._shorten_last_dimension(call)
        for at in self._sequences:
            if rng.random() < 0.08 and not any(isinstance(item, list) for item in call[at]):  # A palindrome.
                call[at] = call[at][: (len(call[at]) + 1) // 2] + call[at][: len(call[at]) // 2][::-1]
        for at in self._free_integers:
            if rng.random() < 0.25:
                call[at] = self._boundary_value(call)
            if self._allows_negatives and rng.random() < 0.1:
                call[at] = -call[at]
        return call

    def generate(self, count: int) -> list[Arguments]:
        """Up to `count` distinct argument lists. The simplest come first, so that a counterexample is small."""
        calls: dict[str, Arguments] = {}
        for _ in range(_TRIES_PER_INPUT * count):
            if len(calls) < count:
                call = self._mutated(self._random_call())
                calls[json.dumps(call)] = call
        return sorted(calls.values(), key=_complexity)
