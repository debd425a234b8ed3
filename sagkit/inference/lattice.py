"""Beam search under the generator's log-probability and the copy model's cost, which keeps a lattice of answers.

Two hypotheses that reach one place in the source with the same last tokens would go on alike, so only the cheaper is
decoded further. The other stays in the lattice, and gives further answers at no cost.
"""

import heapq
import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from sagkit.engine.tree_search import NextTokens
from sagkit.reviewers.copy_model import PartialAlignment

WIDTH = 4
# A hypothesis goes on while its cost, in nats, is within this of the cheapest one's.
_MARGIN = 4.0
_COPY_WEIGHT, _SHARED_TOKENS, _MAX_LAG = 1.2, 4, 12
# The share of an added word's cost that is waived if the generator is sure of the word. Without this, the search avoids
# the idioms that the generator has learnt, such as `[0 for i in range(n)]` for a C++ array.
_TRUST = 0.9
# The copy model's cost for a right answer is a few nats, and grows slowly with the length of the source.
_HOPELESS_COST, _HOPELESS_COST_PER_WORD = 12, 0.1
# A loop costs next to nothing once it has begun, so it would outlast every other hypothesis.
_LOOP_TOKENS, _LOOP_PERIODS = 20, range(1, 7)


@dataclass(eq=False)
class _Hypothesis:
    ids: tuple[int, ...]
    surprisal: float
    alignment: PartialAlignment
    cost: float
    parent: "_Hypothesis | None" = None
    merged: "list[_Hypothesis]" = field(default_factory=list)  # Dearer ones that would have gone on as this does.


class Lattice:
    """The search for one source. `text_of` gives a token's text, and `ends` are the tokens that end an answer."""

    def __init__(self, start: PartialAlignment, text_of: Callable[[int], str], ends: Container[int]) -> None:
        self._text_of, self._ends = text_of, ends
        self._live, self._finished = [_Hypothesis((), 0, start, 0)], list[_Hypothesis]()
        self._cheapest: dict[object, _Hypothesis] = {}
        self._hopeless = _HOPELESS_COST + _HOPELESS_COST_PER_WORD * len(start.costs)
        self.decoded = 0  # Tokens, over all hypotheses.

    def _child(self, parent: _Hypothesis, token: int, log_probability: float) -> _Hypothesis:
        surprisal, has_ended = parent.surprisal - log_probability, token in self._ends
        doubt = 1 - _TRUST * math.exp(log_probability)
        alignment = parent.alignment if has_ended else parent.alignment.extended(self._text_of(token), doubt)
        cost = surprisal + _COPY_WEIGHT * (alignment.final_cost if has_ended else alignment.cost)
        return _Hypothesis((*parent.ids, token), surprisal, alignment, cost, parent)

    def _is_hopeless(self, child: _Hypothesis) -> bool:
        ids = child.ids
        is_loop = any(ids[-_LOOP_TOKENS:] == ids[-_LOOP_TOKENS - period : -period] for period in _LOOP_PERIODS)
        return is_loop or child.alignment.cost > self._hopeless

    def _is_merged(self, child: _Hypothesis) -> bool:
        """Whether a cheaper rival is at the same place. Code may repeat itself, so an ancestor is no rival."""
        key = child.alignment.reached, child.alignment.widths, child.alignment.pending, child.ids[-_SHARED_TOKENS:]
        known = self._cheapest.get(key, child)
        is_rival = len(child.ids) - len(known.ids) <= _MAX_LAG and child.ids[: len(known.ids)] != known.ids
        if is_rival and known.cost <= child.cost:
            known.merged.append(child)
            return True
        self._cheapest[key] = child
        return False

    def advance(self, choices: Sequence[NextTokens]) -> list[tuple[int, int]]:
        children = [
            (self._child(parent, *choice), at)
            for at, (parent, own) in enumerate(zip(self._live, choices, strict=True))
            for choice in own
            if own[0][1] - choice[1] < _MARGIN + 2
        ]
        children.sort(key=lambda pair: pair[0].cost)
        self._finished += (child for child, _ in children if child.ids[-1] in self._ends)
        kept, best = list[tuple[_Hypothesis, int]](), min((own.cost for own in self._finished), default=math.inf)
        for child, at in children:
            if child.cost > best + (_MARGIN if kept else _MARGIN / 2) or len(kept) == WIDTH:
                break
            if not (child.ids[-1] in self._ends or self._is_hopeless(child) or self._is_merged(child)):
                kept.append((child, at))
                best = min(best, child.cost)
        self._live, self.decoded = [child for child, _ in kept], self.decoded + len(choices)
        return [(at, child.ids[-1]) for child, at in kept]

    def answers(self) -> Iterator[tuple[int, ...]]:
        """The tokens of the likely paths, cheapest first, each with its end token."""
        order = count()
        paths = [(end.cost, next(order), end, tuple[int, ...]()) for end in self._finished]
        heapq.heapify(paths)
        dearest = paths[0][0] + 2 * _MARGIN if paths else 0  # Past this are mostly drafts that end at once.
        while paths and paths[0][0] <= dearest:
            cost, _, last, rest = heapq.heappop(paths)
            yield (ids := last.ids + rest)
            node: _Hypothesis | None = last
            while node:
                for other in node.merged:
                    heapq.heappush(paths, (cost + other.cost - node.cost, next(order), other, ids[len(node.ids) :]))
                node = node.parent
