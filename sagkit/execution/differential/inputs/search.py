"""Coverage-guided search for test inputs, in the manner of a fuzzer that also follows the operands of comparisons."""

import json
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from sagkit.execution.differential.calls.probes import Relation
from sagkit.execution.differential.calls.protocol import Call, Outcome, Request
from sagkit.execution.differential.inputs.constants import Constants
from sagkit.execution.differential.inputs.edge_cases import edges_of
from sagkit.execution.differential.inputs.generator import InputGenerator, complexity, sample
from sagkit.execution.differential.inputs.mutation import TRICKY_TEXTS, Mutator

# Sizes of rounds, in inputs.
_MAX_CALL_CHARACTERS = 50_000
_RANDOM, _SEQUENCES, _DISTURBED, _AT_CONSTANTS, _AT_BOUNDARIES, _AT_BRANCHES = 80, 30, 60, 120, 120, 50
_AT_EXTREMES = 20  # These are a last resort, for a branch that guards against overflow.
_SATURATED, _WITH_SPARE_ITEMS, _WITH_FIELDS, _LONG_SEQUENCES = 4, 8, 24, (7, 9, 16, 20, 33, 70)
_ROUNDS, _TRIES_PER_BOUNDARY, _PATIENCE, _INPUTS_PER_FEATURE = 8, 8, 2, 3
# A branch, or a kind of result, is rare until this many inputs have it. One alone may hide a difference.
_COMMON, _ROUNDS_AT_RARE = 12, 2
_BOUNDARIES = {Relation.EQUAL: 0, Relation.ONE_BELOW: -1, Relation.ONE_ABOVE: 1}
Trial = tuple[Call, Outcome]
# Runs calls as one round, and gives those that had an outcome.
Ask = Callable[[Sequence[Call]], Generator[Sequence[Request], Sequence[Outcome | None], list[Trial]]]


class _Nearest(NamedTuple):
    """The input that brought a comparison's operands closest, and the rounds that have since failed to do better."""

    distance: float
    call: Call
    left: float
    right: float
    stale: int = 0


class Search:
    """One function's search. `generators` are by function, with the one under test first, as in `Call.earlier`."""

    def __init__(
        self, generators: Sequence[InputGenerator | None], is_allowed: Callable[[Call], bool], rng: random.Random
    ) -> None:
        self._generators, self._is_allowed, self._rng = generators, is_allowed, rng
        self._mutator, self._tried = Mutator(generators, rng), set[str]()
        self._features, self._relations, self._nearest = Counter[object](), Counter[int](), dict[int, _Nearest]()
        self._parents: list[Call] = []  # Single calls.
        self._with_state: list[Call] = []  # Calls that changed some state, or came after a peer's.
        self._witnesses: dict[object, list[Call]] = defaultdict(list)
        self.hits: set[int] = set()

    def _new(self, calls: Iterable[Call | None], count: int) -> list[Call]:
        """The first `count` of them that are allowed and have not been tried, the simplest first."""

        def fresh() -> Iterator[Call]:
            for call in filter(None, calls):
                if (
                    (key := json.dumps(call)) not in self._tried
                    and len(key) <= _MAX_CALL_CHARACTERS
                    and self._is_allowed(call)
                ):
                    self._tried.add(key)
                    yield call

        return sorted(islice(fresh(), count), key=complexity)

    def random_calls(self, examples: Sequence[Call]) -> list[Call]:
        """The first round. Some have earlier calls, which show any state that either side keeps."""
        own, peers = self._generators[0], [pair for pair in enumerate(self._generators) if pair[1]]
        assert own
        calls = self._new(examples, len(examples))
        tries = range(20 * _RANDOM if self._rejects_many(own) else 3 * _RANDOM)
        calls += self._new((own.call() for _ in tries), _RANDOM)
        if len(calls) < _RANDOM // 2 and (pool := own.constants.numbers):  # A precondition may want its own numbers.
            between = [self._rng.uniform(*self._rng.choices(pool, k=2)) for _ in range(_RANDOM)]
            calls += self._new(
                (self._mutator.with_numbers(own.call(), (*pool, *between)) for _ in range(2 * _RANDOM)), _RANDOM // 2
            )
        count = _SEQUENCES * 2 if len(peers) > 1 else _SEQUENCES // 3
        return calls + self._new((own.call(peers) for _ in tries), count)  # type: ignore[arg-type]

    def _rejects_many(self, own: InputGenerator) -> bool:
        return not all(map(self._is_allowed, sample(own.call, 10)))

    def note(self, call: Call, outcome: Outcome) -> bool:
        """Learn from a call, and say whether it did something that few others have."""
        self._tried.add(json.dumps(call))
        features: list[object] = [*outcome.hits, outcome.thrown.partition(":")[0], outcome.is_defined]
        self.hits.update(outcome.hits if outcome.is_defined else ())
        for site, relations, left, right in outcome.compared:
            features += [(site, relation) for relation in (1, 2, 4, 8, 16) if relations & relation]
            known = self._nearest.get(site)
            is_new = bool(relations & ~self._relations[site])
            self._relations[site] |= relations
            if abs(left) < 1e300 and abs(right) < 1e300:
                distance = abs(left - right) or 0.5
                if not known or distance < known.distance or (is_new and distance == known.distance):
                    self._nearest[site] = _Nearest(distance, call, left, right)
        # Ordinary inputs are wanted for each feature even if edge cases have reached it.
        is_edge = bool(outcome.thrown or edges_of(call))
        keys = [(feature, is_edge) for feature in features]
        is_novel = any(self._features[key] < _INPUTS_PER_FEATURE for key in keys)
        self._features.update(keys)
        is_plain = outcome.result is None or isinstance(outcome.result, bool)
        truth = [] if outcome.thrown else [repr(outcome.result) if is_plain else "a value"]
        for feature in (*outcome.hits, *truth) if outcome.is_defined else ():
            if len(self._witnesses[feature]) < _COMMON:
                self._witnesses[feature].append(call)
                is_novel = True
        if outcome.is_defined and (is_novel or (len(self._parents) < _RANDOM and not is_edge)):
            self._parents.append(call._replace(earlier=()))
        if outcome.is_defined and (outcome.changes or any(number for number, _ in call.earlier)):
            self._with_state.append(call)
        return is_novel

    def _parent(self) -> Call:
        """The later ones did the rarer things, so they are chosen more often."""
        if self._with_state and self._rng.random() < 0.3:
            return self._rng.choice(self._with_state)
        return self._parents[math.isqrt(self._rng.randrange(len(self._parents) ** 2))]

    def _disturbed(self, count: int, parents: Sequence[Call] = ()) -> list[Call]:
        def mutants() -> Iterator[Call | None]:
            for _ in range(3 * count if self._parents else 0):
                first, second = (self._rng.choice(parents) if parents else self._parent() for _ in range(2))
                call = self._mutator.spliced(first, second) if self._rng.random() < 0.2 else None
                call = call or self._mutator.at_random(first)
                yield self._mutator.at_random(call) if call and self._rng.random() < 0.3 else call

        return self._new(mutants(), count)

    def at_constants(self, constants: Constants) -> list[Call]:
        """Inputs that have each constant, and the numbers beside it, as arguments, items and lengths."""
        mutator = self._mutator

        def aimed() -> Iterator[Call | None]:
            for turn in range(6 if self._parents else 0):
                yield mutator.with_null(self._parent()) if constants.has_null else None
                yield mutator.with_null(self._parent()) if constants.has_null else None
                for text in constants.texts:
                    yield mutator.with_text(self._parent(), text, turn)
                    yield mutator.with_text(self._parent(), text, 0) if turn % 2 else None
                for number in constants.numbers:
                    near = number + (0, 1, -1)[turn % 3] * (1 if isinstance(number, int) else abs(number) / 64)
                    yield mutator.with_number(self._parent(), near)
                    yield mutator.with_number(self._parent(), 2 * near) if turn > 3 else None
                    yield mutator.with_text(self._parent(), str(near), 0) if turn < 3 else None
                    yield mutator.with_earlier(self._rng.choice(self._with_state), near) if self._with_state else None
                    yield mutator.with_length(self._parent(), near) if turn < 3 else None

        return self._new(aimed(), _AT_CONSTANTS)

    def varied_calls(self, constants: Constants) -> list[Call]:
        """The second round: the code's constants, and negative, large, long and oddly spelt values."""
        if not self._parents:
            return []
        mutator, own = self._mutator, self._generators[0]
        tricky = (mutator.with_text(self._parent(), text, 0) for text in TRICKY_TEXTS)
        saturated = (mutator.saturated(self._parent()) for _ in range(_SATURATED))
        longer = (
            mutator.with_earlier(self._rng.choice(self._with_state), count)
            for count in _LONG_SEQUENCES
            if self._with_state
        )
        large = (mutator.with_numbers(self._parent(), pool) for pool in mutator.large_numbers())
        fields = (mutator.with_fields(self._parent()) for _ in range(_WITH_FIELDS) if constants.texts)
        spare = (own.with_spare_items(self._parent()) for _ in range(_WITH_SPARE_ITEMS) if own)
        odd = self._new(chain(spare, tricky, fields, saturated, longer, large), _DISTURBED)
        return self.at_constants(constants) + odd + self._disturbed(_DISTURBED)

    def _at_boundaries(self) -> Iterator[Call | None]:
        """Inputs that aim to make each comparison's operands equal, or 1 apart either way, where none has."""
        goals = []
        for site, nearest in self._nearest.items():
            missing = [gap for relation, gap in _BOUNDARIES.items() if not self._relations[site] & relation]
            if missing and nearest.stale < _PATIENCE * (1 + (0 in missing)):
                goals.append((nearest, missing))
                self._nearest[site] = nearest._replace(stale=nearest.stale + 1)
        self._rng.shuffle(goals)
        for turn in range(3 * _TRIES_PER_BOUNDARY):
            for (_, call, left, right, _), missing in goals:
                if turn < _TRIES_PER_BOUNDARY or 0 in missing:
                    gap = self._rng.choice([*missing, missing[0]])
                    have, want = (left, right + gap) if turn % 3 < 2 else (right, left - gap)
                    yield self._mutator.towards(call, have, want)

    def explore(
        self, ask: Ask, branches: set[int]
    ) -> Generator[Sequence[Request], Sequence[Outcome | None], list[Trial]]:
        """Run rounds until `branches` and the boundaries are reached or out of reach. Gives the novel calls."""
        novel: list[Trial] = []
        rounds_at_rare = 0
        for turn in range(_ROUNDS):
            calls = self._new(self._at_boundaries(), _AT_BOUNDARIES)
            if branches - self.hits and self._parents:
                calls += self._new(
                    (self._mutator.with_fields(self._parent()) for _ in range(_WITH_FIELDS)), _WITH_FIELDS
                )
                calls += self._disturbed(_AT_BRANCHES)
                extremes = (self._mutator.with_numbers(self._parent(), ()) for _ in range(_AT_EXTREMES))
                calls += self._new(extremes, _AT_EXTREMES if turn == _ROUNDS // 2 else 0)
            rare = [call for own in self._witnesses.values() if len(own) < _COMMON for call in own]
            if rare and rounds_at_rare < _ROUNDS_AT_RARE:
                calls, rounds_at_rare = calls + self._disturbed(_AT_BRANCHES, rare), rounds_at_rare + 1
            if not calls:
                break
            novel += [trial for trial in (yield from ask(calls)) if self.note(*trial)]
        return novel
