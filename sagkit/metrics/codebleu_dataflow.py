"""The data-flow graph of CodeBLEU (Ren et al., 2020): for each token of a program, the tokens that its value is from.

The rules are those of the `codebleu` package 0.7.0, oddities included, since they define the score.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, NamedTuple

from sagkit.languages.table import LANGUAGES

_COPIED, _COMPUTED = "comesFrom", "computedFrom"
_LITERALS = ("string", "string_literal", "character_literal")
# The score was defined on a Python grammar in which these were no nodes, and each of their words counted as a value.
TWO_WORD_OPERATORS = ("is not", "not in")


class Token(NamedTuple):
    place: int
    text: str


class Edge(NamedTuple):
    """`sources` are the texts that the value of `token` is from, and `origins` their places."""

    token: Token
    relation: str
    sources: list[str]
    origins: frozenset[int]


class OverBudgetError(Exception):
    """Each loop is walked twice, so nested loops can take too long."""


def _is_token(node: Any) -> bool:
    return node.type != "comment" and (not node.child_count or node.type in _LITERALS)


def _is_value(node: Any, token: Token) -> bool:
    """Whether it is a name or a literal. A keyword's or operator's type is its text."""
    return token.text != node.type or (token.text in ("is", "not", "in") and node.parent.type in TWO_WORD_OPERATORS)


def _token_nodes(root: Any) -> Iterator[Any]:
    pending = [root]
    while pending:
        if _is_token(node := pending.pop()):
            yield node
        else:
            pending += reversed(node.children)


def tokens_of(code: str, root: Any) -> dict[Any, Token]:
    """The program's tokens, by their start and end points."""
    lines, tokens = code.split("\n"), {}
    for place, node in enumerate(_token_nodes(root)):
        (top, left), (bottom, right) = span = node.start_point, node.end_point
        # Columns count bytes and these slices characters, as in the package.
        parts = [*lines[top:bottom], lines[bottom][:right]]
        tokens[span] = Token(place, "".join([parts[0][left:], *parts[1:]]))
    return tokens


def _merged(edges: Iterable[Edge], key: Callable[[Edge], Hashable]) -> list[Edge]:
    merged: dict[Hashable, Edge] = {}
    for edge in edges:
        if first := merged.get(key(edge)):
            edge = first._replace(sources=list({*first.sources, *edge.sources}), origins=first.origins | edge.origins)
        merged[key(edge)] = edge
    return list(merged.values())


class _FlowWalker:
    """Follows a syntax tree in the order of execution. As in `ast.NodeVisitor`, `visit_<type>` is a node's rule."""

    def __init__(self, tokens: dict[Any, Token], budget: float) -> None:
        self._tokens, self._budget = tokens, budget
        self._reaching: dict[str, frozenset[int]] = {}  # The places where each name may have been set.
        self.edges: list[Edge] = []

    def _spend(self, steps: int) -> None:
        self._budget -= steps
        if self._budget < 0:
            raise OverBudgetError

    def _values(self, root: Any) -> list[Token]:
        found = [(node, self._tokens[node.start_point, node.end_point]) for node in _token_nodes(root)]
        self._spend(len(found))
        return [token for node, token in found if _is_value(node, token)]

    def visit(self, node: Any) -> None:
        if _is_token(node):
            self._read(node)
        elif rule := getattr(self, f"visit_{node.type}", None):
            rule(node)
        else:
            # A comprehension's variables are set before its expression is read.
            for child in sorted(node.children, key=lambda child: child.type != "for_in_clause"):
                self.visit(child)

    def _read(self, node: Any) -> None:
        self._spend(1)
        token = self._tokens[node.start_point, node.end_point]
        if not _is_value(node, token):
            return
        origins = self._reaching.get(token.text, frozenset())
        self.edges.append(Edge(token, _COPIED, [token.text] if origins else [], origins))
        if not origins and node.type == "identifier":
            self._reaching[token.text] = frozenset([token.place])

    def _write(self, token: Token, relation: str, groups: Iterable[Sequence[Token]]) -> None:
        """Set a name, with an edge from each group of tokens."""
        for group in groups:
            origins = frozenset(source.place for source in group)
            self.edges.append(Edge(token, relation, [source.text for source in group], origins))
        self._reaching[token.text] = frozenset([token.place])

    def _assign(self, target: Any, value: Any, relation: str) -> None:
        self.visit(value)
        self._link(self._values(target), self._values(value), relation)

    def _link(self, targets: Sequence[Token], values: Sequence[Token], relation: str) -> None:
        self._spend(len(targets) * (1 + len(values)))
        for token in targets:
            self._write(token, relation, ([value] for value in values))

    def _declare(self, name: Any, value: Any) -> None:
        if value is not None:
            return self._assign(name, value, _COPIED)
        for token in self._values(name):
            self._spend(1)
            self._write(token, _COPIED, [[]])
        return None

    def _branch(self, node: Any, first: Sequence[Any], others: Sequence[Any]) -> None:
        """Walk the `first` children in turn, and each of the `others` as if it alone ran."""
        before, ends = self._reaching, []
        for path in (first, *([child] for child in others)):
            self._reaching = dict(before)
            for child in path:
                self.visit(child)
            ends.append(self._reaching)
        has_else = any("else" in child.type for child in node.children)
        self._reaching = {} if has_else else dict(before)
        for end in ends:
            for name, places in end.items():
                self._reaching[name] = places | self._reaching.get(name, places)

    @contextmanager
    def _loop(self) -> Iterator[None]:
        start = len(self.edges)
        yield
        self.edges[start:] = _merged(self.edges[start:], attrgetter("token", "relation"))

    def _repeat(self, children: Sequence[Any]) -> None:
        with self._loop():
            for child in children:
                self.visit(child)

    def visit_while_statement(self, node: Any) -> None:
        self._repeat(node.children * 2)


class _PythonWalker(_FlowWalker):
    def _bind(self, targets: Sequence[Any], values: Sequence[Any]) -> None:
        for value in values:
            self.visit(value)
        for target, value in zip(targets, values, strict=True):
            names, sources = self._values(target), self._values(value)
            self._spend(len(names) * (1 + 2 * len(sources)))
            for token in names:
                self._write(token, _COMPUTED, [sources])

    @staticmethod
    def _sides(node: Any) -> tuple[Sequence[Any], Sequence[Any]]:
        """Any two sides with equally many parts pair off, as `a, b = b, a` does."""
        left, right = map(node.child_by_field_name, ("left", "right"))
        targets, values = ([part for part in side.children if part.type != ","] for side in (left, right))
        return (targets, values) if targets and len(targets) == len(values) else ([left], [right])

    def visit_default_parameter(self, node: Any) -> None:
        self._declare(node.child_by_field_name("name"), node.child_by_field_name("value"))

    def visit_assignment(self, node: Any) -> None:
        if node.child_by_field_name("right") is not None:
            self._bind(*self._sides(node))

    visit_augmented_assignment = visit_assignment

    def visit_for_in_clause(self, node: Any) -> None:
        self._bind([node.child_by_field_name("left")], node.children[-1:])

    def visit_if_statement(self, node: Any) -> None:
        others = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        self._branch(node, [child for child in node.children if child not in others], others)

    def visit_for_statement(self, node: Any) -> None:
        with self._loop():
            for _ in range(2):
                self._bind(*self._sides(node))
                # The body of a loop that has an `else` is not read.
                if node.children[-1].type == "block":
                    self.visit(node.children[-1])


class _BraceWalker(_FlowWalker):
    """C#'s rules, which C++ shares."""

    def visit_variable_declarator(self, node: Any) -> None:
        self._declare(node.children[0], node.children[1] if node.child_count == 2 else None)

    def visit_assignment_expression(self, node: Any) -> None:
        self._assign(node.child_by_field_name("left"), node.child_by_field_name("right"), _COMPUTED)

    def visit_postfix_unary_expression(self, node: Any) -> None:
        tokens = self._values(node)
        self._link(tokens, tokens, _COMPUTED)

    def visit_if_statement(self, node: Any) -> None:
        children = node.children
        fork = next((at for at, child in enumerate(children) if child.type in ("if_statement", "else")), len(children))
        self._branch(node, children[:fork], children[fork:])

    def visit_for_statement(self, node: Any) -> None:
        # Only a loop that declares its variable in Java's way goes round again.
        children = node.children
        start = next((at for at, child in enumerate(children) if child.type == "local_variable_declaration"), None)
        self._repeat(children if start is None else children + children[start + 1 :])


class _JavaWalker(_BraceWalker):
    visit_update_expression = _BraceWalker.visit_postfix_unary_expression

    def visit_variable_declarator(self, node: Any) -> None:
        self._declare(node.child_by_field_name("name"), node.child_by_field_name("value"))

    def visit_enhanced_for_statement(self, node: Any) -> None:
        name, value, body = map(node.child_by_field_name, ("name", "value", "body"))
        with self._loop():
            for _ in range(2):
                self._assign(name, value, _COMPUTED)
                self.visit(body)


_WALKERS = {"python": _PythonWalker, "java": _JavaWalker, "braces": _BraceWalker}


def data_flow(root: Any, tokens: dict[Any, Token], language: str, budget: float) -> list[Edge]:
    """One edge for each token that gives or takes a value, in order. Merged `sources` are in the order of a set."""
    walk = _WALKERS[LANGUAGES[language].data_flow](tokens, budget)
    try:
        walk.visit(root)
    except (AttributeError, KeyError):  # A broken statement lacks a part, or an assignment pairs off a string's.
        return []
    linked = {place for edge in walk.edges if edge.origins for place in (edge.token.place, *edge.origins)}
    edges = _merged((edge for edge in walk.edges if edge.token.place in linked), attrgetter("token"))
    return sorted(edges, key=attrgetter("token"))
