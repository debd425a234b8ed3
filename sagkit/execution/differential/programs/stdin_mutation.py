"""Mutating samples of standard input, within their format and their likely invariants."""

import math
import operator
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any, NamedTuple

from sagkit.execution.differential.programs.stdin_format import Format, Size, infer_format
from sagkit.execution.differential.programs.stdin_invariants import (
    Values,
    as_values,
    invariants,
    is_distinct,
    is_ordered,
)

ORDINARY_INPUTS, EDGE_INPUTS = 80, 20
_MAX_SAMPLES, _MAX_SAMPLE_CHARACTERS, _MAX_ITEMS = 20, 5000, 200
_TRIALS_PER_INPUT, _TRIALS_PER_ITEM, _NAMED_PER_FIELD = 10, 30, 6
_INTEGER = re.compile("0|-?[1-9][0-9]{0,18}")
_OPEN_ALPHABET = 6  # With this many of the small letters, say, the others are likely to be allowed too.


class Constants(NamedTuple):
    """The programs' literals. `limits` are the numbers that something is compared with."""

    numbers: Collection[int] = ()
    limits: Collection[int] = ()
    words: Collection[str] = ()


class Mutations(NamedTuple):
    """New inputs, the shortest first. Those `at_edges` have a value that is outside the samples' range."""

    ordinary: Sequence[str] = ()
    at_edges: Sequence[str] = ()


def _beside(numbers: Collection[int]) -> list[int]:
    return sorted({number + step for number in numbers for step in (-1, 0, 1)})


class _Numbers:
    """The integers of a field. An index has a `bound`, the count that it never passes."""

    def __init__(self, seen: list[int], bound: Size | None, constants: Constants) -> None:
        self._low, self._high, self._bound = min(seen), max(seen), bound
        self._notable, beyond = _beside({*seen, *constants.numbers}), _beside(constants.limits)
        self.named = [number for number in sorted(constants.numbers, reverse=True) if self._low <= number <= self._high]
        least = min(self._low, 1) if self._low >= 0 else -math.inf
        self.outside = [number for number in beyond if number >= least and not self._low <= number <= self._high]

    def _top(self, values: Values) -> int:
        return max(min(self._high, self._bound.of(values)), self._low) if self._bound else self._high

    def fits(self, number: int, values: Values) -> bool:
        return self._low <= number <= self._top(values)

    def draw(self, values: Values, random: Random, old: int | None = None) -> int:
        low, high = self._low, self._top(values)
        others = [item for items in values for item in items[:20] if isinstance(item, int)] or [low]
        one, other = random.choice(others), random.choice(others)
        options = [
            *(low, high, random.randint(low, high), low + random.randint(0, 9), random.choice(self._notable)),
            low + int((high - low + 1) ** random.random()) - 1,
            *(one, one + random.choice((-1, 1)), random.choice((one + other, one - other, one * other))),
            (low if old is None else old) + random.choice((-1, 1)),
        ]
        return random.choice([number for number in options if low <= number <= high])

    def draw_outside(self, random: Random, old: int) -> int:
        return random.choice(self.outside or [old])


class _Words:
    """The words of a field. They have the `length` that a count gives, or come from a vocabulary, or are free."""

    def __init__(self, seen: list[str], length: Size | None, constants: Constants, is_irregular: bool) -> None:
        self._seen, self.length = sorted(set(seen)), length
        self._shortest, self._longest = min(map(len, seen)), max(map(len, seen))
        self._alphabet = sorted(set("".join(seen)))
        are_named = self._longest > 1 and sum(word in constants.words for word in self._seen) > len(self._seen) / 2
        are_repeated = self._shortest > 2 and 2 * len(self._seen) <= len(seen) and all(map(str.isalpha, seen))
        self._is_vocabulary = is_irregular or (not length and (are_named or are_repeated))
        self._notable = sorted(word for word in constants.words if word and set(word) <= set(self._alphabet))
        kinds = (ascii_lowercase, ascii_uppercase, digits)
        likely = "".join(kind for kind in kinds if len(set(kind) & set(self._alphabet)) >= _OPEN_ALPHABET)
        allowed, named = {*likely, *self._alphabet}, {*constants.words, *(end for kind in kinds for end in kind[::25])}
        outside = (word for word in named if word and set(word) <= allowed and word not in self._notable)
        self.outside = [] if self._is_vocabulary else sorted(outside)

    def fits(self, word: str, values: Values) -> bool:
        return len(word) == self.length.of(values) if self.length else self._shortest <= len(word) <= self._longest

    def draw(self, values: Values, random: Random, old: str | None = None) -> str:
        if self._is_vocabulary:
            return random.choice(self._seen)
        others = [item for items in values for item in items[:20] if isinstance(item, str)] or self._seen
        word = random.choice([old or random.choice(self._seen), random.choice(others)])
        word, letters = "".join(filter(self._alphabet.__contains__, word)), random.choices(self._alphabet, k=3)
        length = random.choice([len(word), len(word), self._shortest, random.randint(self._shortest, self._longest)])
        length = self.length.of(values) if self.length else min(max(length, self._shortest), self._longest)
        word = (word + "".join(random.choices(letters, k=length)))[:length]
        match random.randrange(6):
            case 0:
                return "".join(random.choices(letters, k=length))
            case 1:
                return "".join(random.sample(word, length))
            case 2:
                return word
            case 3 if self._notable:
                return _overwritten(word, random.choice(self._notable), random)
        return _overwritten(word, letters[0], random)

    def draw_outside(self, random: Random, old: str) -> str:
        return _overwritten(old, random.choice(self.outside or [old]), random)


def _overwritten(word: str, part: str, random: Random) -> str:
    last = max(len(word) - len(part), 0)
    at = random.choice([0, last, random.randint(0, last), random.randint(0, last)])
    return (word[:at] + part + word[at + len(part) :])[: len(word)]


class _Mutator:
    """A random walk from the samples, which keeps only the steps that break no invariant."""

    def __init__(self, found: Format, constants: Constants, random: Random) -> None:
        self._format, self._random = found, random
        self._blocks = [found.blocks[owner] for owner in found.owners]
        self._domains: list[Any] = [self._domain(at, constants) for at in range(len(self._blocks))]
        numeric = [isinstance(domain, _Numbers) for domain in self._domains]
        self._samples = [as_values(fields, numeric) for fields in found.samples]
        self._invariants, self._pool = invariants(found, numeric, constants.words), list(self._samples)
        self._seen = set(map(self._text, self._samples))
        # Irregular lines may refer to anything before them, such as a list's length.
        is_frozen = any(block.width is None for block in found.blocks)
        self._free = [
            at for at, block in enumerate(self._blocks) if block.width and not (is_frozen and block.is_scalar)
        ]
        self._orders = [
            [order for order in (operator.le, operator.ge) if all(is_ordered(order, v[at]) for v in self._samples)]
            for at in range(len(numeric))
        ]
        self._are_distinct = [all(is_distinct(values[at]) for values in self._samples) for at in range(len(numeric))]

    def _domain(self, at: int, constants: Constants) -> _Numbers | _Words:
        samples, block = self._format.samples, self._blocks[at]
        pairs = [(word, fields) for fields in samples for word in fields[at]]
        seen, counts = [word for word, _ in pairs], [size for size in self._format.sizes() if size.field != at]
        earlier = (size for size in counts if (size.field or 0) < at)
        length = next((size for size in earlier if all(len(word) == size.of(fields) for word, fields in pairs)), None)
        is_digits = (length and len(set(map(len, seen))) > 1) or all(re.fullmatch("[01]{3,}", word) for word in seen)
        if is_digits or not (block.width and all(map(_INTEGER.fullmatch, seen))):
            has_length = block.width and max(map(len, seen)) > 1
            return _Words(seen, length if has_length else None, constants, block.width is None)
        plain = (size for size in counts if size == Size(0, size.field) and not block.is_scalar)
        bounds = [size for size in plain if all(int(word) <= size.of(fields) for word, fields in pairs)]
        bound = min(bounds, key=lambda size: sum(map(size.of, samples)), default=None)
        return _Numbers(list(map(int, seen)), bound, constants)

    def _text(self, values: Values) -> str:
        return self._format.text([list(map(str, items)) for items in values])

    def _refit(self, values: Values) -> bool:
        """Give each field the length that the counts ask for, and values that fit them. False if that is too long."""
        for at, (block, domain) in enumerate(zip(self._blocks, self._domains, strict=True)):
            if block.is_scalar and isinstance(domain, _Numbers):
                continue
            length, letters = block.field_length(values), getattr(domain, "length", None)
            if not all(0 <= size <= _MAX_ITEMS for size in (length, block.rows.of(values))):
                return False
            if letters and not 0 < letters.of(values) <= _MAX_ITEMS:
                return False
            items: list[Any] = []
            for item in [*values[at], *[None] * length][:length]:
                for _ in range(_TRIALS_PER_ITEM):
                    if (
                        item is not None
                        and domain.fits(item, values)
                        and not (self._are_distinct[at] and item in items)
                    ):
                        break
                    item = domain.draw(values, self._random, item)
                else:
                    return False
                items.append(item)
            values[at] = sorted(items, reverse=self._orders[at][0] is operator.ge) if self._orders[at] else items
        return True

    def _edit(self, values: Values) -> bool:
        random, at = self._random, self._random.choice(self._free)
        if not (items := values[at]):
            return False
        one, other = (random.choice([0, -1, random.randrange(len(items))]) for _ in range(2))
        match random.randrange(5) if len(items) > 1 else None:
            case 0:
                items[one], items[other] = items[other], items[one]
            case 1:
                palette = [self._domains[at].draw(values, random) for _ in range(random.choice([1, 2, len(items)]))]
                items[:] = random.choices(palette, k=len(items))
            case 2:
                items[one] = items[other]
            case _:
                items[one] = self._domains[at].draw(values, random, items[one])
        return True

    def inputs(self, count: int, *, at_edges: bool) -> list[str]:
        return sorted(
            islice(self._walk(count * _TRIALS_PER_INPUT, at_edges), count), key=lambda text: (len(text), text)
        )

    def _walk(self, trials: int, at_edges: bool) -> Iterator[str]:
        random, free = self._random, [at for at in self._free if self._domains[at].outside or not at_edges]
        named = [(at, number) for at in free for number in getattr(self._domains[at], "named", ())[:_NAMED_PER_FIELD]]
        for _ in range(trials if free else 0):
            values = list(map(list, random.choice(random.choice([self._samples, self._pool, self._pool]))))
            if at_edges and values[at := random.choice(free)]:
                place = random.randrange(len(values[at]))
                outside = values[at][place] = self._domains[at].draw_outside(random, values[at][place])
                is_valid = self._refit(values) if self._blocks[at].is_scalar else True
                is_valid &= outside in values[at]
            elif named and not at_edges:  # The programs' own numbers come first, so that none is left to chance.
                at, number = named.pop()
                values[at][-1:] = [number]
                is_valid = self._refit(values)
            else:
                edits = range(random.randint(1, 3))
                is_valid = not at_edges and all(self._edit(values) and self._refit(values) for _ in edits)
            is_valid = is_valid and all(holds(values) for holds in self._invariants)
            if is_valid and (text := self._text(values)) not in self._seen:
                self._seen.add(text)
                self._pool += [] if at_edges else [values]
                yield text


def mutations(samples: Sequence[str], constants: Constants, seed: int) -> Mutations:
    """Inputs like the `samples`. There are none if the samples have no format in common."""
    small = sorted({sample for sample in samples if len(sample) <= _MAX_SAMPLE_CHARACTERS}, key=lambda s: (len(s), s))
    found = infer_format(small[:_MAX_SAMPLES])
    if found is None or not all(any(words) for words in zip(*found.samples, strict=True)):
        return Mutations()
    mutator = _Mutator(found, constants, Random(seed))
    return Mutations(mutator.inputs(ORDINARY_INPUTS, at_edges=False), mutator.inputs(EDGE_INPUTS, at_edges=True))
