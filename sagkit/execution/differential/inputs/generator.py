"""Random test inputs for a function. They are small and repetitive, so that items often match."""

import json
import random
import re
import string
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from sagkit.execution.differential.calls.protocol import Arguments, Call, Signature
from sagkit.execution.differential.calls.value_types import Kind, ValueType
from sagkit.execution.differential.inputs.constants import Constants
from sagkit.execution.differential.inputs.parameters import length_names
from sagkit.execution.differential.pairing import given_names
from sagkit.languages.outline import Part

# Each call draws one size, one alphabet and one range for all its arguments. Repeats are weights.
_SIZES = (*(1, 2, 3, 4, 4, 5, 5, 6, 7, 8) * 2, 0, 10, 13)
_ALPHABETS = (
    *("01", "ab", "abcd", string.digits, string.ascii_lowercase, "aAbB1 ", "()"),
    *(string.ascii_uppercase, "aeiouxyz", "ab cd"),
)
_RANGES = ((0, 1), (0, 4), (1, 9), (1, 9), (1, 30), (1, 99), (-9, 9), (0, 2), (1, 999), (-50, 50))
_EARLIER_CALLS = (1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 8, 12)
SPECIAL_NUMBERS = (0, 1, 2, 16, 64, 100, 121, 128, 153, 256, 360, 729, 1000, 1024, 4096)
_MAX_CONSTANT, _MAX_FIXED_SIZE, _TRIES_PER_INPUT = 100_000, 16, 10
_CHECKS_SIGN = re.compile(r"<=?\s*0\b|[aA]bs\s*\(")
_NEEDS_NATURAL = re.compile(r"\b(for|foreach|while)\b|<<|>>|\b(sqrt|log\d*|pow)\b", re.IGNORECASE)


class Style(NamedTuple):
    """What the values of one call have in common."""

    size: int
    alphabet: str
    bounds: tuple[int, int]
    is_sorted: bool


def complexity(call: Call) -> tuple[int, int, str]:
    """A sort key. Simple inputs are tried first, so that a counterexample is small."""
    return len(call.earlier), len(text := json.dumps(call)), text


def as_generated(own: ValueType) -> ValueType:
    """An array of characters is generated as a string."""
    if own.kind is Kind.LIST and own.parts[0].kind is Kind.CHAR:
        return replace(own, kind=Kind.STRING, parts=(), high=own.parts[0].high)
    return replace(own, parts=tuple(map(as_generated, own.parts)))


@lru_cache(maxsize=1024)
def holds_branching_objects(own: ValueType) -> bool:
    """Whether a collection's items are objects that have collections too, as a tree's children are."""
    objects = (inner for part in own.parts for inner in part.walk() if inner.kind is Kind.OBJECT)
    return any(field.kind in (Kind.LIST, Kind.SET, Kind.MAP) for found in objects for field in found.walk())


def distinct(items: Iterable[Any], kind: Kind) -> list[Any]:
    """The items of a set or a map, in the order of their keys, as a sorted map and a `dict` then both have them."""
    by_key = {json.dumps(item[0] if kind is Kind.MAP else item): item for item in items}
    try:
        return sorted(by_key.values())
    except TypeError:
        return list(by_key.values())


def _needs_lengths(code: str, sequences: dict[str, ValueType]) -> bool:
    """Code that measures a sequence itself has no need of its length, nor has code that never indexes its string."""
    names = "|".join(map(re.escape, sequences))
    is_measured = re.search(rf"\b({names})\s*\.\s*(size|length|Length|Count)\b|\b(str)?len\(({names})\)", code)
    is_indexed = re.search(rf"\b({names})\s*(\[[^:\]]*]|\.\s*(at|charAt)\b)", code)
    has_arrays = any(own.present.kind is Kind.LIST for own in sequences.values())
    return not is_measured and bool(is_indexed or has_arrays)


class InputGenerator:
    """Generates arguments for one function. An integer that is named like a length is the length of the sequences."""

    def __init__(self, function: Part, signature: Signature, constants: Constants, rng: random.Random) -> None:
        self.types, self.constants, self._rng = list(map(as_generated, signature.parameters)), constants, rng
        self.receiver = signature.receiver and as_generated(signature.receiver)
        names, code = given_names(function), function.text
        self.sequences = [at for at, own in enumerate(self.types) if own.dimensions]
        integers = [at for at, own in enumerate(self.types) if own.present.kind is Kind.INT]
        by_name = {names[at]: signature.parameters[at] for at in self.sequences}
        lengths = length_names(names) if by_name and _needs_lengths(code, by_name) else set()
        self.lengths = [at for at in integers if names[at].lower() in lengths]
        arrays = (at for at in self.sequences if self.types[at].present.kind is Kind.LIST)
        self.flat_arrays = [at for at in arrays if self.types[at].dimensions == 1]
        self._free_integers = [at for at in integers if at not in self.lengths]
        self._numbers = [int(number) for number in constants.numbers if 2 < number <= _MAX_CONSTANT]
        own = "".join(sorted({letter for text in constants.texts if len(text) <= 12 for letter in text}))
        self._alphabets = (*_ALPHABETS, *([own, own + "1a", own + "0123"] * 2 if own else ()))
        sizes = (part.size for own in self.types for part in own.walk() if part.kind in (Kind.LIST, Kind.STRING))
        self.fixed_size = [size for size in sizes if 0 < size <= _MAX_FIXED_SIZE][:1]
        # A count, an index or a bit pattern is seldom meant to be negative.
        is_recursive = len(re.findall(rf"\b{re.escape(function.name)}\b", code)) > 1
        is_formula = not (is_recursive or _NEEDS_NATURAL.search(code))
        self._allows_negatives = not self.sequences and (is_formula or bool(_CHECKS_SIGN.search(code)))

    def style(self) -> Style:
        rng = self._rng
        size, alphabet = rng.choice(self.fixed_size or _SIZES), rng.choice(self._alphabets)
        return Style(size, alphabet, rng.choice(_RANGES), rng.random() < 0.25)

    def value(self, own: ValueType, style: Style) -> Any:
        rng, kind = self._rng, own.kind
        size = own.size if 0 < own.size <= _MAX_FIXED_SIZE or 0 < own.size == own.low else style.size
        if kind is Kind.INT:
            return min(max(rng.randint(*style.bounds), own.low), own.high)
        if kind in (Kind.STRING, Kind.CHAR):
            letters = [letter for letter in style.alphabet if ord(letter) <= own.high] or ["a"]
            return "".join(rng.choices(letters, k=size if kind is Kind.STRING else 1))
        if kind is Kind.LIST:
            # A node's own lists are short, or its children would multiply at each level.
            is_branching = holds_branching_objects(own)
            styles = (style._replace(size=rng.randint(0, 2)) if is_branching else style for _ in range(size))
            items = [self.value(own.parts[0], inner) for inner in styles]
            is_orderable = own.parts[0].kind in (Kind.INT, Kind.FLOAT, Kind.STRING)
            return sorted(items) if style.is_sorted and is_orderable else items
        if kind is Kind.FLOAT:
            # Most are exact in a `float`, and some are whole, so that a tie or a half is often tried.
            steps = rng.choice((1, 2, 4, 8, 64))
            return round(rng.uniform(*style.bounds) * steps) / steps
        if kind is Kind.BOOL:
            return rng.random() < 0.5
        if kind is Kind.ENUM:
            return {"enum": rng.choice(own.names), "type": own.name}
        if kind in (Kind.OPTIONAL, Kind.NULLABLE, Kind.LINK):
            # A tree's node has a little more than one child on average, so that trees are small and of all shapes.
            share = {Kind.NULLABLE: 0, Kind.LINK: 1}.get(kind, max(0.2, 1 - 1.2 / (own.size or 1)))
            return None if rng.random() < share else self.value(own.parts[0], style)
        if kind in (Kind.SET, Kind.MAP):
            pairs = (
                [self.value(part, style._replace(size=rng.randint(1, 2))) for part in own.parts] for _ in range(size)
            )
            return {kind.value: distinct(pairs if kind is Kind.MAP else (item for [item] in pairs), kind)}
        items = [self.value(part, style) for part in own.parts]
        return {"tuple": items} if kind is Kind.TUPLE else {"new": own.name, "arguments": items}

    def _argument(self, at: int, style: Style) -> Any:
        rng, own = self._rng, self.types[at]
        if at in self.lengths:
            return style.size
        if at not in self._free_integers:
            is_as_long = self.lengths or self.fixed_size or rng.random() < 0.5
            return self.value(own, style if is_as_long else style._replace(size=rng.choice(_SIZES)))
        low, high = style.bounds
        is_index = self.sequences and rng.random() < 0.6
        return self.value(
            own, style._replace(bounds=(0, max(style.size - 1, 0)) if is_index else (max(low, 0), max(high, 6)))
        )

    def _boundary_value(self, arguments: Arguments) -> int:
        """A number that the function may treat specially: near a constant, another argument, an item or a length."""
        near = [value for value in arguments if type(value) is int]
        for value in (arguments[at] or "" for at in self.sequences):
            near += [len(value), 0, *(item for item in value if type(item) is int and item >= 0)]
        pool = self._rng.choice([pool for pool in (near, near, self._numbers, SPECIAL_NUMBERS) if pool])
        return max(self._rng.choice(pool) + self._rng.choice((0, 0, 0, 1, -1)), 0)

    def _shorten_last_dimension(self, arguments: list[Any]) -> None:
        """Make a second sequence shorter than the first, or a matrix not square, and update the second length."""
        last = self.sequences[-1]
        size, dimensions = self._rng.randint(1, len(arguments[last])), self.types[last].dimensions
        if len(self.sequences) == 1 and dimensions == 2 and len(self.lengths) in (0, 2):
            arguments[last] = [row and row[:size] for row in arguments[last]]
        elif len(self.sequences) == len(self.lengths) == 2 and dimensions == 1:
            arguments[last] = arguments[last][:size]
        else:
            return
        if self.lengths:
            arguments[self.lengths[1]] = size

    def arguments(self, style: Style) -> list[Any]:
        rng, arguments = self._rng, [self._argument(at, style) for at in range(len(self.types))]
        if self.sequences and arguments[self.sequences[-1]] and not self.fixed_size and rng.random() < 0.5:
            self._shorten_last_dimension(arguments)
        for at in self.sequences:
            if rng.random() < 0.08 and self.types[at].dimensions == 1 and (items := arguments[at]):  # A palindrome.
                arguments[at] = items[: (len(items) + 1) // 2] + items[: len(items) // 2][::-1]
        for at in self._free_integers:
            number = self._boundary_value(arguments) if rng.random() < 0.25 else arguments[at]
            if number is not None:
                own, sign = self.types[at].present, -1 if self._allows_negatives and rng.random() < 0.1 else 1
                arguments[at] = min(max(sign * number, own.low), own.high)
        return arguments

    def has_spare_items(self, arguments: Arguments) -> bool:
        """Whether a flat array goes on past the length that is given for it."""
        lengths = [arguments[at] or 0 for at in self.lengths]
        return bool(lengths) and any(len(arguments[at] or "") > max(lengths) for at in self.flat_arrays)

    def with_spare_items(self, call: Call) -> Call | None:
        """A length may ask for only the start of an array, so a translation must not read the rest."""
        arguments, style = list(call.arguments), self.style()._replace(size=self._rng.randint(1, 3))
        for at in self.flat_arrays if not self.fixed_size else ():
            arguments[at] = arguments[at] and arguments[at] + self.value(self.types[at].present, style)
        return call._replace(arguments=arguments) if self.has_spare_items(arguments) else None

    def call(self, peers: Sequence[tuple[int, "InputGenerator"]] = ()) -> Call:
        """With `peers`, a few calls of those functions come first, on values like the last call's."""
        rng, style = self._rng, self.style()
        chosen = rng.choices(peers, k=rng.choice(_EARLIER_CALLS)) if peers else ()
        earlier = [(number, peer.arguments(style)) for number, peer in chosen]
        arguments = self.arguments(style)
        for peer, (_, theirs) in zip((peer for _, peer in chosen), earlier, strict=True):  # They often share a key.
            if (
                theirs
                and peer.types[:1] == self.types[:1]
                and not (peer.lengths or self.lengths)
                and rng.random() < 0.4
            ):
                theirs[0] = arguments[0]
        return Call(arguments, self.receiver and self.value(self.receiver, style), earlier)


def sample(draw: Callable[[], Call | None], count: int) -> list[Call]:
    """Up to `count` distinct calls, the simplest first."""
    calls: dict[str, Call] = {}
    for _ in range(_TRIES_PER_INPUT * count):
        if len(calls) < count and (call := draw()):
            calls[json.dumps(call)] = call
    return sorted(calls.values(), key=complexity)
