"""Mutating a test input: at random, with the code's constants, or towards the boundary of a comparison."""

import json
import math
import random
import re
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sagkit.execution.differential.calls.protocol import Call
from sagkit.execution.differential.calls.value_types import Kind, ValueType
from sagkit.execution.differential.inputs.generator import (
    SPECIAL_NUMBERS,
    InputGenerator,
    distinct,
    holds_branching_objects,
)

_NUMBERS, _TEXTS = (Kind.INT, Kind.FLOAT), (Kind.STRING, Kind.CHAR)
_SIZED = (Kind.STRING, Kind.LIST, Kind.SET, Kind.MAP)
_MAX_LENGTH, _MAX_SIDE, _MAX_CHILDREN, _MAX_EARLIER = 1100, 40, 6, 130
_LARGE_NUMBERS = (255, 999, 9999, 12345, 46341, 65536, 99999, 123456, 10**6, 123456789, 2**32 + 1, 10**12)
# Each has a logarithm, or is itself a number, that a double gets wrong.
_INEXACT_NUMBERS = (3**5, 10**3, 2**29, 2**53 + 1)
# Libraries treat these in their own ways. Each is tried once, and every other ASCII sign in a few long strings.
TRICKY_TEXTS = (
    "+80",
    "-7",
    "007",
    " 5",
    "1_0",
    "1e2",
    "a\tb",
    "\na\n",
    "a  b",
    "A--1",
    "{[()]}",
    "([)]",
    "a,,",
    "ß",
    "!\"#$%&'()*+,-./",
    ":;<=>?@[\\]^_`{|}~",
)
_ODD_TEXTS = (*string.punctuation, *" \t\n", "  ", "A", "Z", "z", "0", "9", "-1", "1.5", "é")
# How much an input may have to move for a compared value to move by 1.
_SLOPES = (1, 1, 1, -1, -1, 1 / 2, -1 / 2, 1 / 3, 1 / 4, 1 / 10, 2, 10, 100)


class Place(NamedTuple):
    """Somewhere in a copy of a call that holds a value. `argument` is the last call's argument that it is, if any."""

    holder: Any
    key: Any
    type: ValueType
    argument: int | None = None

    @property
    def value(self) -> Any:
        return self.holder[self.key]

    @property
    def items(self) -> Any:
        return self.value[self.type.kind] if isinstance(self.value, dict) else self.value


def _places(holder: Any, key: Any, own: ValueType, argument: int | None = None) -> Iterator[Place]:
    yield Place(holder, key, own, argument)
    if (value := holder[key]) is None:
        return
    if own.kind in (Kind.OPTIONAL, Kind.NULLABLE):
        yield from _places(holder, key, own.parts[0], argument)
    elif own.kind in (Kind.TUPLE, Kind.OBJECT):
        for at, part in enumerate(own.parts):
            yield from _places(value.get("tuple") or value["arguments"], at, part)
    elif own.kind in (Kind.LIST, Kind.SET, Kind.MAP):
        items = value if own.kind is Kind.LIST else value[own.kind]
        # A few items stand for all, so that a long sequence costs no more than a short one.
        for at in sorted({*range(min(len(items), 6)), *([len(items) // 2, len(items) - 1] if items else ())}):
            for number, part in enumerate(own.parts):
                yield from _places(items[at], number, part) if own.kind is Kind.MAP else _places(items, at, part)


class Mutator:
    """Each method gives a changed copy of a call, or None if it has no place for the change."""

    def __init__(self, generators: Sequence[InputGenerator | None], rng: random.Random) -> None:
        assert generators[0]
        self._generators, self._own, self._rng = generators, generators[0], rng

    def _set(self, place: Place, number: float) -> None:
        own = place.type
        if own.kind is Kind.FLOAT:
            place.holder[place.key] = float(number)
        elif own.kind is Kind.INT:
            place.holder[place.key] = min(max(round(number), own.low), own.high)
        elif 0 < number <= min(own.high, 0xD7FF) and (text := place.value):
            at = self._rng.choice((0, len(text) - 1, self._rng.randrange(len(text))))
            place.holder[place.key] = text[:at] + chr(round(number)) + text[at + 1 :]

    def _resized(self, items: Any, own: ValueType, size: int) -> Any:
        """New items are random ones, or repeats of the old. A matrix's new rows are as long as its old ones."""
        rng, own, generator = self._rng, own.present, self._own
        limit = _MAX_SIDE if own.dimensions > 1 or own.kind in (Kind.SET, Kind.MAP) else _MAX_LENGTH
        limit = _MAX_CHILDREN if holds_branching_objects(own) else limit
        size = max(min(size, own.size or size, limit), own.low)
        if size <= len(items):
            return items[:size] if rng.random() < 0.7 else items[len(items) - size :]
        style = generator.style()._replace(size=size - len(items))
        if items and own.kind in (Kind.LIST, Kind.STRING) and (own.dimensions > 1 or rng.random() < 0.6):
            more = rng.choices(items if rng.random() < 0.7 else [rng.choice(items)], k=style.size)
            return items + ("".join(more) if own.kind is Kind.STRING else json.loads(json.dumps(more)))
        more = generator.value(own, style)
        return (items + (more[own.kind] if isinstance(more, dict) else more))[:size]

    def _resize(self, place: Place, size: float) -> None:
        if 0 <= size <= _MAX_LENGTH and not self._own.fixed_size:
            items = self._resized(place.items, place.type, round(size))
            place.holder[place.key] = {place.type.kind.value: items} if isinstance(place.value, dict) else items

    def _fit_lengths(self, arguments: list[Any], moved: int | None) -> None:
        """Make the sequences and their lengths agree again, after a change to the argument `moved`."""
        own = self._own
        sequences = [at for at in own.sequences if arguments[at] is not None]
        is_paired = len(own.lengths) == len(own.sequences)
        for at in sequences if own.lengths else ():
            mine = [own.lengths[own.sequences.index(at)]] if is_paired else own.lengths
            if own.fixed_size:
                for length in mine:
                    arguments[length] = len(arguments[at])
                continue
            wanted = len(arguments[moved] or "") if moved in ([at] if is_paired else sequences) else arguments[mine[0]]
            arguments[at] = self._resized(arguments[at], own.types[at], max(wanted or 0, 0))
            for length in mine[: 1 if own.types[at].dimensions > 1 else None]:
                arguments[length] = len(arguments[at])
        for at in (at for at in sequences if own.types[at].dimensions > 1 and arguments[at]):
            row_type, rows = own.types[at].present.parts[0], arguments[at]
            # Strings may be of any lengths, unless they are a grid's rows and have a length of their own.
            if None not in rows and (row_type.present.kind is Kind.LIST or len(own.lengths) > len(own.sequences)):
                width = arguments[own.lengths[-1]] if own.lengths and not own.fixed_size else len(rows[0])
                arguments[at] = [self._resized(row, row_type, min(max(width or 0, 0), _MAX_SIDE)) for row in rows]
                if len(own.lengths) > len(own.sequences):
                    arguments[own.lengths[-1]] = len(arguments[at][0])

    def _changed(self, call: Call, change: Callable[[Place], None], fits: Callable[[Place], bool]) -> Call | None:
        """Apply `change` at one place that `fits`. Each argument is as likely as any other, whatever its size."""
        own, (arguments, receiver, earlier) = self._own, json.loads(json.dumps(call))
        boxed = [receiver]
        roots = [list(_places(arguments, at, part, at)) for at, part in enumerate(own.types)]
        roots += [list(_places(boxed, 0, own.receiver))] if own.receiver else []
        for number, theirs in earlier:
            # Only the last call's lengths and rows are made to fit again.
            if (peer := self._generators[number]) and not (
                peer.lengths or any(own.dimensions > 1 for own in peer.types)
            ):
                roots.append([place for at, part in enumerate(peer.types) for place in _places(theirs, at, part)])
        if not (fitting := [found for places in roots if (found := list(filter(fits, places)))]):
            return None
        change(chosen := self._rng.choice(self._rng.choice(fitting)))
        for place in reversed(
            [place for places in roots for place in places if place.type.kind in (Kind.SET, Kind.MAP)]
        ):
            if isinstance(place.value, dict):
                place.value[place.type.kind] = distinct(place.items, place.type.kind)
        self._fit_lengths(arguments, chosen.argument)
        return Call(arguments, boxed[0], [(number, theirs) for number, theirs in earlier])

    def _at(self, call: Call, kinds: Sequence[Kind], change: Callable[[Place], None]) -> Call | None:
        return self._changed(call, change, lambda place: place.type.kind in kinds)

    def with_number(self, call: Call, number: float) -> Call | None:
        """As an argument, an item or a character's code."""
        kinds = (*_NUMBERS, Kind.CHAR) if self._rng.random() < 0.8 else (*_NUMBERS, *_TEXTS)
        change: Callable[[Place], None] = lambda place: self._set(place, number)  # noqa: E731
        return self._at(call, kinds, change) or self._at(call, _TEXTS, change)

    def with_length(self, call: Call, length: float) -> Call | None:
        return self._at(call, _SIZED, lambda place: self._resize(place, length)) if 0 <= length <= _MAX_LENGTH else None

    def with_text(self, call: Call, text: str, form: int) -> Call | None:
        """By `form`: as the whole string, at its start, at its end, inside it, twice, or in the other letter case."""

        def change(place: Place) -> None:
            old, at = place.value, self._rng.randint(0, len(place.value))
            forms = (text, text + old, old + text, old[:at] + text + old[at:], text + old[:at] + text, text.swapcase())
            new = forms[form % len(forms)] if place.type.kind is Kind.STRING else self._rng.choice(text)
            if max(map(ord, new)) <= place.type.high and (len(new) == len(old) or not self._own.fixed_size):
                place.holder[place.key] = new[: place.type.size or None]

        return self._at(call, _TEXTS, change)

    def with_null(self, call: Call) -> Call | None:
        return self._at(call, (Kind.NULLABLE, Kind.OPTIONAL), lambda place: place.holder.__setitem__(place.key, None))

    def with_earlier(self, call: Call, count: float) -> Call | None:
        """With that many earlier calls: all of one function, and either all alike or each with new arguments."""
        number, arguments = self._rng.choice(call.earlier or [(0, call.arguments)])
        if not (0 < count <= _MAX_EARLIER and (peer := self._generators[number])):
            return None
        style, is_alike = peer.style(), self._rng.random() < 0.5
        return call._replace(
            earlier=[(number, arguments if is_alike else peer.arguments(style)) for _ in range(round(count))]
        )

    def with_fields(self, call: Call) -> Call | None:
        """A string is a few numbers or words, with one of the code's separators between them."""
        rng, constants = self._rng, self._own.constants
        separators = [text for text in constants.texts if len(text) <= 2 and not text.isalnum()] or [" ", ",", ".", "-"]
        words = ["a", *(text for text in constants.texts if text not in separators)]
        numbers = [abs(round(number)) + step for number in constants.numbers for step in (0, 1, -1)]
        pool = rng.choice((range(10), range(1, 100), [1, 2, *numbers], ["a", "ab", "Ab", "x1"], words))
        count = rng.choice((2, 3, 4, *(number for number in numbers if 1 < number < 9)))
        return self.with_text(call, rng.choice(separators).join(map(str, rng.choices(pool, k=count))), 0)

    def saturated(self, call: Call) -> Call | None:
        """A sequence repeats one large item, so that sums grow and neighbours are equal."""

        def change(place: Place) -> None:
            own, size = place.type, self._rng.choice((2, 5, 40, 100))
            item = (
                "z"
                if own.kind is Kind.STRING
                else [min(own.parts[0].present.high, self._rng.choice((255, 1000, 9999)))]
            )
            place.holder[place.key] = item * max(min(size, own.size or size), own.low)

        def fits(place: Place) -> bool:
            kinds = [own.present.kind for own in (place.type, *place.type.parts)]
            return (
                place.type.kind in _SIZED
                and kinds in ([Kind.STRING], [Kind.LIST, Kind.INT])
                and not self._own.fixed_size
            )

        return self._changed(call, change, fits)

    def with_numbers(self, call: Call, pool: Sequence[float]) -> Call | None:
        """Several numbers at once are from the `pool`, or else at their types' limits. No length is among them."""

        def fits(place: Place) -> bool:
            return place.type.kind in _NUMBERS and place.argument not in self._own.lengths

        def change(place: Place) -> None:
            self._set(place, self._rng.choice(pool or (place.type.low, place.type.high)))

        changed: Call | None = call
        for _ in range(2 * len(call.arguments) + 2):
            changed = changed and self._changed(changed, change, fits)
        return changed

    def large_numbers(self) -> Iterator[Sequence[float]]:
        """Pools for `with_numbers` that go wrong in a narrower type than the source's, or in floating point."""
        highest = max((part.high for own in self._own.types for part in own.walk() if part.kind is Kind.INT), default=0)
        for number in (100_003, 2_000_000_000, 10**18 - 1):
            yield from [(number,), (number, number + 1, 3)] * (number <= highest)
        if not self._own.sequences:
            yield from ((number, 1) for number in _INEXACT_NUMBERS for _ in range(3) if number <= highest)

    def spliced(self, call: Call, other: Call) -> Call | None:
        """One of another call's strings is put into one of this call's, which nests brackets and joins tokens."""
        texts = [value for value in other.arguments if isinstance(value, str) and value]
        return self.with_text(call, self._rng.choice(texts), 3) if texts else None

    def towards(self, call: Call, have: float, want: float) -> Call | None:
        """Try to make a value that was compared as `have` become `want`: copy it into the input, or follow the gap."""
        rng, gap = self._rng, want - have

        def is_origin(place: Place) -> bool:
            kind = place.type.kind
            has_letter = kind in _TEXTS and have in set(map(ord, place.value))
            return (
                has_letter
                or (kind in _NUMBERS and place.value == have)
                or (kind in _SIZED and len(place.items) == have)
            )

        def replace(place: Place) -> None:
            if (
                place.type.kind in _TEXTS
                and have in set(map(ord, place.value))
                and 0 < want <= min(place.type.high, 0xD7FF)
            ):
                place.holder[place.key] = place.value.replace(chr(round(have)), chr(round(want)), rng.choice((1, -1)))
            else:
                (self._resize if place.type.kind in _SIZED else self._set)(place, want)

        def shift(place: Place) -> None:
            kind, step = place.type.kind, gap * rng.choice(_SLOPES)
            old = len(place.items) if kind in _SIZED else ord(place.value) if kind is Kind.CHAR else place.value
            ratio = abs(want / have) if have else 1
            new = rng.choice((old + step,) * 4 + (old * ratio, old * math.sqrt(ratio), want))
            (self._resize if kind in _SIZED else self._set)(place, new if abs(new) < 1e300 else old)

        def respell(place: Place) -> None:
            place.holder[place.key] = re.sub(digits, str(round(want)), place.value, count=1)[: place.type.size or None]

        digits = rf"(?<!\d){round(have)}(?!\d)"
        if call.earlier and rng.random() < 0.3:
            return self.with_earlier(call, len(call.earlier) + gap * rng.choice((1, 1, -1)))
        if rng.random() < 0.4 and (
            spelt := self._changed(
                call, respell, lambda own: own.type.kind is Kind.STRING and bool(re.search(digits, own.value))
            )
        ):
            return spelt
        copied = self._changed(call, replace, is_origin) if rng.random() < 0.5 else None
        return copied or self._at(call, (*_NUMBERS, *_NUMBERS, Kind.CHAR, *_SIZED), shift)

    def _disturb(self, place: Place) -> None:
        rng, kind, old = self._rng, place.type.kind, place.value
        if kind in _NUMBERS:
            near = (-old, old + 1, old - 1, 2 * old, old // 2, 10 * old + rng.randrange(10), -1, -rng.randint(2, 30))
            decimals = (old / 1024, old + 0.5, old + 2**-10) if kind is Kind.FLOAT else ()
            large = rng.choice([number for number in _LARGE_NUMBERS if number <= place.type.high] or [place.type.high])
            self._set(place, rng.choice((*near, *decimals, rng.choice(SPECIAL_NUMBERS), large)))
        elif kind in (Kind.STRING, Kind.LIST) and old and rng.random() < 0.7:
            items, at, other = list(old), rng.randrange(len(old)), rng.randrange(len(old))
            ordered = sorted(items) if set(map(type, items)) in ({int}, {float}, {str}) else items
            copied, doubled = [*items[:at], items[other], *items[at + 1 :]], [*items[: at + 1], *items[at:]]
            choices = [ordered, ordered[::-1], [items[at]] * len(items), copied, items[at:] + items[:at]]
            choices += [doubled] * (not (place.type.size or self._own.fixed_size))
            if set(map(type, items)) in ({int}, {float}) and place.type.parts[0].present.low <= -max(items):
                choices.append([-abs(item) for item in items])
            new = rng.choice(choices)
            place.holder[place.key] = "".join(new) if kind is Kind.STRING else json.loads(json.dumps(new))
        elif kind in _SIZED:
            self._resize(place, rng.choice((0, 1, 2, len(place.items) + 1, 2 * len(place.items), 17, 33, 70)))
        else:
            place.holder[place.key] = self._own.value(place.type, self._own.style())

    def at_random(self, call: Call) -> Call | None:
        rng, constants, choice = self._rng, self._own.constants, self._rng.random()
        if choice < 0.25:
            text = rng.choice(constants.texts if constants.texts and rng.random() < 0.6 else _ODD_TEXTS)
            changed = self.with_text(call, text, rng.randrange(6))
        elif choice < 0.45:  # One argument or item becomes another.
            found: list[Any] = []
            self._at(call, (*_NUMBERS, *_TEXTS), lambda place: found.append(place.value))
            value = found[0] if found else 0
            if isinstance(value, str) and value:
                changed = self.with_text(call, value[: rng.choice((1, 2, len(value)))], rng.randrange(6))
            else:
                changed = self.with_number(call, value or 0)
        elif choice < 0.52:
            changed = self.with_fields(call)
        elif choice < 0.56:
            changed = self.saturated(call)
        elif choice < 0.65 and constants.numbers:
            changed = self.with_number(call, rng.choice(constants.numbers) * rng.choice((1, 1, 2, 3, -1)))
        else:
            changed = None
        return changed or self._changed(call, self._disturb, lambda place: place.type.kind is not Kind.NULLABLE)
