"""What counts as a difference between the outcomes of one call of a source and of its translation."""

import math
import re
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from sagkit.execution.differential.calls.protocol import Outcome
from sagkit.execution.differential.calls.python.harness import EARLIER
from sagkit.execution.differential.calls.values import (
    Tolerance,
    folded,
    is_comparable,
    is_scratch,
    nested,
    same_printed,
    same_value,
    shown,
    unmatched,
)
from sagkit.execution.differential.inputs.edge_cases import Edge, edges_of, relies_on_wrapping
from sagkit.execution.differential.pairing import Slot, returns_value
from sagkit.execution.differential.recording import Behaviour, Case
from sagkit.languages.outline import DECLARATION, parts_of

_FLOAT32_TOLERANCE = 1e-4
# A sum of doubles that should be 0 may be this share of the tolerance away from it.
_CANCELLATION = 1e-6
# A translation may fail in its own way where the source throws, but not in one of these.
_BROKEN = re.compile(r"NameError|UnboundLocalError|ImportError|ModuleNotFoundError|RecursionError|StackOverflow")
_MISTYPED = re.compile(r"TypeError|AttributeError")  # Python has these where the others have a null pointer.
_WIDE = re.compile(r"[lL]ong\b|64|BigInteger")
_LAZY = re.compile(r"[^(]*(Stream|Itera|Enumera|generator|range|view)|.*\byield\b", re.DOTALL)


class Difference(NamedTuple):
    """What differs, and how each side has it."""

    reason: str
    expected: str
    got: str
    edge: str = ""


def _unequal_integers(expected: object, got: object) -> list[tuple[int, int]]:
    return [(a, b) for a, b in zip(nested(expected), nested(got), strict=False) if type(a) is type(b) is int and a != b]


class Comparator:
    """Compares a translation's outcomes with one source's. `typed_code` is that of the sides that are not Python."""

    def __init__(self, behaviour: Behaviour, slots: Sequence[Slot], typed_code: str, tolerance: float) -> None:
        outcomes = [case.outcome for case in behaviour.cases]
        function, language = behaviour.original.function, behaviour.space.language
        self._names, self._slots = behaviour.original.names, slots
        self._drops_length = len(slots) < len(self._names)
        self._generator = behaviour.space.generators(behaviour.space.rng())[0]
        self._may_be_lazy = bool(_LAZY.match(behaviour.original.function.text))
        self._tells_overflow = behaviour.space.language in ("java", "python")
        # Python's integers have no width, so a translation may fairly choose 32 bits.
        self._is_narrowed = (
            behaviour.space.language == "python" and "int" in typed_code and not _WIDE.search(typed_code)
        )
        self._is_void = all(outcome.result is None for outcome in outcomes) and not returns_value(function, language)
        parts = (part for part in parts_of(behaviour.original.code, language) if part.kind == DECLARATION)
        statics = (part.text for part in parts if "static" in part.text or not any(own.is_class for own in part.scopes))
        self._statics = set(
            map(folded, re.findall(r"\w+", " ".join([*statics, function.text * ("static" in function.text)])))
        )
        self._variables = {folded(name) for outcome in outcomes for name in outcome.changes if not is_scratch(name)}
        self._relies_on_wrapping = relies_on_wrapping(behaviour.original.function.text)
        # A function whose results are all very small is held to their size.
        values = nested([[outcome.result, *outcome.changes.values()] for outcome in outcomes])
        scale = min(median([abs(x) for x in values if isinstance(x, float) and 0 < abs(x) < math.inf] or [1]), 1)
        if re.search(r"\bfloat\b|\d[fF]\b", typed_code):
            self._tolerance = Tolerance(loose := max(tolerance, _FLOAT32_TOLERANCE), loose * scale)
        else:
            self._tolerance = Tolerance(tolerance, tolerance * scale * _CANCELLATION)

    def _overflow_edge(self, expected: object, got: object) -> str:
        """No sanitizer shows unsigned or narrowed arithmetic, or an integer that went through a double."""
        pairs = _unequal_integers(expected, got)
        is_wrapped = any((a - b) % 2**32 == 0 for a, b in pairs) and not self._relies_on_wrapping
        return Edge.OVERFLOW.value * (
            is_wrapped or any(2**53 < abs(b) < 2**65 and abs(a - b) < abs(b) / 1e14 for a, b in pairs)
        )

    def _differences(self, expected: Outcome, got: Outcome, has_null: bool) -> Iterator[Difference]:
        failure, tolerance = got.error or got.thrown or "no end" * got.overrun, self._tolerance
        if expected.thrown:
            is_mistyped = _MISTYPED.match(got.error) and not re.search(r"Null|Cast", expected.thrown) and not has_null
            if not failure or got.overrun or got.on_loading or is_mistyped or _BROKEN.search(failure):
                yield Difference("the source throws", expected.thrown, failure or shown(got.result))
            if got.thrown:
                yield from self._state_differences(expected, got)
            return
        if failure:
            yield Difference("the translation fails", shown(expected.result), failure)
        if not (self._is_void or same_value(expected.result, got.result, tolerance)):
            edge = self._overflow_edge(expected.result, got.result)
            yield Difference("the results differ", shown(expected.result), shown(got.result), edge)
        is_spelt_out = isinstance(expected.result, str) and isinstance(got.result, list)
        if is_spelt_out or (got.is_lazy and not (expected.is_lazy or self._may_be_lazy or self._is_void)):
            yield Difference(
                "the results differ",
                shown(expected.result),
                f"an iterator of {shown(got.result)}" if got.is_lazy else shown(got.result),
            )
        if (got.sharing or 0) > (1 if expected.sharing is None else expected.sharing):
            what = (
                "the rows of the result are one object"
                if got.sharing == 2
                else "the translation shares what the source copies"
            )
            yield Difference(what, "separate objects", f"{shown(got.result)}, with one object in two places")
        if not same_printed(expected.printed, got.printed):
            yield Difference("the printed output differs", repr(expected.printed), repr(got.printed))
        for slot, after in zip(self._slots, got.after, strict=False):
            wanted = expected.after[slot.position]
            if slot.axis is None and is_comparable(wanted) and not same_value(wanted, after, tolerance):
                yield Difference(f"{self._names[slot.position]} differs afterwards", shown(wanted), shown(after))
        yield from self._state_differences(expected, got)

    def _state_differences(self, expected: Outcome, got: Outcome) -> Iterator[Difference]:
        ours, theirs = (
            {folded(name): (name, value) for name, value in side.changes.items()} for side in (expected, got)
        )
        if name := unmatched(expected.changes, got.changes, self._tolerance):
            other = shown(theirs[folded(name)][1]) if folded(name) in theirs else "no change"
            yield Difference(f"{name} differs afterwards", shown(expected.changes[name]), other)
        for name in got.unowned:
            if folded(name) in ours and folded(name) not in {*self._statics, *map(folded, expected.unowned)}:
                yield Difference(f"{name} is shared", "one for each object", "one for all objects")
        for name, value in (theirs[key] for key in sorted(self._variables & theirs.keys() - ours.keys())):
            if not isinstance(value, list | dict):  # A harness leaves out a collection that has grown very large.
                yield Difference(f"{name} differs afterwards", "no change", shown(value))

    def __call__(self, case: Case, got: Outcome) -> Difference | None:
        """The first difference, if there is any."""
        found = next(self._differences(case.outcome, got, bool(got.error) and Edge.NULL in edges_of(case.call)), None)
        return found and found._replace(edge="" if case.is_example else found.edge or case.edge)

    def is_fair(self, case: Case, got: Outcome) -> bool:
        """False if the translation cannot be told a length, a peer failed, or a huge input made the source overflow."""
        if self._drops_length and self._generator and self._generator.has_spare_items(case.call.arguments):
            return False
        if EARLIER in got.error and any(number for number, _ in case.call.earlier):  # That peer has its own verdict.
            return False
        if not case.edge or Edge.LARGE not in edges_of(case.call):
            return True
        numbers = (abs(own) for own in nested([case.outcome.result, list(case.outcome.after)]) if type(own) is int)
        if self._is_narrowed and max(numbers, default=0) >= 2**31:
            return False
        pairs = () if self._tells_overflow else _unequal_integers(case.outcome.result, got.result)
        return not (case.outcome.overflowed or any((a - b) % 2**32 == 0 and abs(b) > abs(a) for a, b in pairs))
