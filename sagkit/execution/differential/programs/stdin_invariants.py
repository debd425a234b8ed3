"""Likely invariants of standard input: what holds in every sample is taken to be a rule of the input, as in Daikon."""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain, combinations, pairwise, permutations
from typing import Any

from sagkit.execution.differential.programs.stdin_format import Fields, Format

Values = list[list[Any]]  # One input: each field's integers, or else its words.
Invariant = Callable[[Values], bool]
_ORDERS = (operator.le, operator.lt, operator.ge, operator.gt)


def is_ordered(order: Callable[[Any, Any], bool], items: Sequence[Any]) -> bool:
    return all(order(*pair) for pair in pairwise(items))


def is_distinct(items: Sequence[Any]) -> bool:
    return len(set(items)) == len(items)


def _is_connected(starts: Sequence[int], ends: Sequence[int], nodes: int) -> bool:
    parts = list(range(nodes + 1)) if nodes <= len(starts) + 1 else []
    if not parts or not all(0 <= node <= nodes for node in chain(starts, ends)):
        return False
    for start, end in zip(starts, ends, strict=True):
        old, new = parts[start], parts[end]
        parts = [new if part == old else part for part in parts]
    return max(Counter(parts).values()) >= nodes


def _pattern(word: str) -> str:
    """The word's runs of capitals, small letters and digits, such as `A9.9`."""
    return re.sub("[0-9]+", "9", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", word)))


def _is_balanced(word: str) -> bool:
    depth = 0
    return all((depth := depth + (letter == "(") - (letter == ")")) >= 0 for letter in word) and depth == 0


def _of_numbers(at: int, samples: Sequence[Values], scalars: Sequence[int]) -> Iterator[Invariant]:
    seen = [number for values in samples for number in values[at]]
    if (step := math.gcd(*seen)) >= 5 and len(set(seen)) > 1:
        yield lambda values: all(number % step == 0 for number in values[at])
    for least in (0, 1):
        yield partial(lambda least, values: min(values[at], default=least) >= least, least)
    if at in scalars:
        return
    for order in _ORDERS:
        yield partial(lambda order, values: is_ordered(order, values[at]), order)
    for other in scalars:
        # Items that only happen to miss a number are no rule, and a program's boundary is often just there.
        for order in (operator.le, operator.lt):
            yield partial(lambda order, to, values: all(order(x, values[to][0]) for x in values[at]), order, other)
        yield partial(lambda other, values: sum(values[at]) == values[other][0], other)
        yield partial(lambda other, values: values[other][0] in values[at], other)
    yield lambda values: all(parent <= node for node, parent in enumerate(values[at], 1))
    yield lambda values: all(target != node for node, target in enumerate(values[at], 1))
    yield lambda values: all(number <= len(values[at]) for number in values[at])
    yield lambda values: len(set(Counter(values[at]).values())) <= 1
    if len(samples) > 1:
        yield lambda values: sum(values[at]) == sum(samples[0][at])


def _of_words(at: int, samples: Sequence[Values], affixes: tuple[str, ...]) -> Iterator[Invariant]:
    first = next((word for values in samples for word in values[at]), "")
    shared: list[Callable[[str], Any]] = [_pattern, sorted, lambda word: word[:3], lambda word: len(word) % 2]
    shared += [lambda word: word[:1], lambda word: word[-1:], lambda word: _pattern(word[:1])]
    shared += [lambda word: len(set(word))] * (len(samples) > 2)
    for part in shared:
        yield partial(lambda part, values: all(part(word) == part(first) for word in values[at]), part)
    for test in (is_distinct, _is_balanced, lambda word: word[:1] != "0", lambda word: word == word[::-1]):
        yield partial(lambda test, values: all(map(test, values[at])), test)
    for has in (str.startswith, str.endswith):
        yield partial(lambda has, values: all(has(word, affixes) for word in values[at]), has)
    for letter in sorted(set(first)):
        yield partial(lambda letter, values: letter in "".join(values[at]), letter)
    yield lambda values: len(set(map(len, values[at]))) <= 1
    yield lambda values: all(word[row : row + 1] == first[:1] for row, word in enumerate(values[at]))  # A diagonal.


def _of_columns(one: int, other: int, scalars: Sequence[int], are_numbers: bool) -> Iterator[Invariant]:
    def rows(values: Values) -> list[tuple[Any, Any]]:
        return list(zip(values[one], values[other], strict=True))

    yield lambda values: is_distinct(rows(values))
    if are_numbers:
        for order in (*_ORDERS, operator.ne):
            yield partial(lambda order, values: all(order(*row) for row in rows(values)), order)
        yield lambda values: is_distinct([frozenset(row) for row in rows(values)])
        yield lambda values: is_distinct(values[one] + values[other])
        yield lambda values: is_ordered(operator.le, list(chain.from_iterable(rows(values))))
        for nodes in scalars:
            yield partial(lambda at, values: _is_connected(values[one], values[other], values[at][0]), nodes)


def _candidates(
    found: Format, samples: Sequence[Values], numeric: Sequence[bool], affixes: tuple[str, ...]
) -> Iterator[Invariant]:
    owners = found.owners
    scalars = [at for at, owner in enumerate(owners) if found.blocks[owner].is_scalar and numeric[at]]
    for at, is_numeric in enumerate(numeric):
        yield partial(lambda at, values: is_distinct(values[at]), at)
        yield from _of_numbers(at, samples, scalars) if is_numeric else _of_words(at, samples, affixes)
    for one, other in combinations(range(len(owners)), 2):
        if owners[one] == owners[other] and not found.blocks[owners[one]].is_scalar:
            yield from _of_columns(one, other, scalars, numeric[one] and numeric[other])
        elif numeric[one] == numeric[other] and not (one in scalars or other in scalars):
            yield partial(lambda a, b, values: is_distinct(values[a] + values[b]), one, other)
            yield partial(lambda a, b, values: sorted(values[a]) == sorted(values[b]), one, other)

    def size(at: int, values: Values) -> int:
        return int(values[at][0]) if numeric[at] else len(values[at][0])

    singles = [at for at, owner in enumerate(owners) if found.blocks[owner].is_scalar]
    for one, other in permutations(singles, 2):
        for order in (operator.le, operator.lt, operator.ne)[: 2 + (one in scalars and other in scalars)]:
            yield partial(lambda order, a, b, values: order(size(a, values), size(b, values)), order, one, other)
    for count in {size.field for block in found.blocks for size in block if size and size.field is not None}:
        yield partial(lambda at, values: values[at][0] % 2 == samples[0][at][0] % 2, count)

    def letters(values: Values) -> str:
        return "".join(word for at, words in enumerate(values) if not numeric[at] for word in words)

    # A grid may have one start, or one rook.
    for letter, times in Counter(letters(samples[0])).items() if len(samples) > 1 else ():
        yield partial(lambda letter, times, values: letters(values).count(letter) == times, letter, times)


def as_values(fields: Fields, numeric: Sequence[bool]) -> Values:
    return [list(map(int, words)) if flag else list(words) for words, flag in zip(fields, numeric, strict=True)]


def invariants(found: Format, numeric: Sequence[bool], literals: Collection[str]) -> list[Invariant]:
    """The rules that every sample keeps, such as order, distinctness, the bounds of indices, and being a tree."""
    samples = [as_values(fields, numeric) for fields in found.samples]
    affixes = tuple(literal for literal in literals if len(literal) > 1)
    return [holds for holds in _candidates(found, samples, numeric, affixes) if all(map(holds, samples))]
