"""Coverage instrumentation for C++, Java and C#: calls to a harness's probes are inserted, and no line moves.

Only g++ has coverage of its own, and it would also count the standard library's templates. A harness defines these:

- `hit(branch)` notes a branch, and counts one step. Every function and every turn of a loop has one.
- `pick(branch, condition)` returns the condition of a `?:`, and hits `branch` if it is true, or else the next number.
- `seen(slot, value)` returns an operand of comparison `slot // 2`: the left one in an even slot, and else the right.
- `versus(slot, value, literal)` is `seen`, and also gives the other operand, whose own text must stay a constant.

Where both operands are numbers or characters, the harness reports the comparison with the `Relation`s that it saw, and
the closest pair that was not equal, or else the equal one.
"""

from enum import IntFlag
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from sagkit.languages.outline import source_tree
from sagkit.languages.syntax import descendants
from sagkit.languages.table import LANGUAGES

_PREFIXES = {"cpp": "::sagkit::", "java": "sagkit.Probes.", "csharp": "global::Sagkit.Probes."}
_BLOCKS = {"compound_statement", "block", "constructor_body"}
_LOOPS = {
    *("for_statement", "while_statement", "do_statement", "for_range_loop", "enhanced_for_statement"),
    *("foreach_statement", "for_each_statement"),
}
_CONTROL = {*_LOOPS, "if_statement", "switch_statement", "switch_expression", "try_statement", "labeled_statement"}
_CASES = {"case_statement", "switch_block_statement_group", "switch_section"}
_WITH_BLOCK = {"catch_clause", "switch_rule", "lambda_expression"}
_CONSTANT = {"switch_label", "annotation", "template_argument_list", "static_assert_declaration", "decltype"}
# Wrapping a condition that has one of these would hide from the compiler which variables it sets.
_BINDING = {"assignment_expression", "instanceof_expression", "is_pattern_expression", "declaration_expression"}
_COMPARISONS = {"<", "<=", ">", ">=", "==", "!="}
_MAX_QUOTED = 60


class Relation(IntFlag):
    BELOW = 1
    EQUAL = 2
    ABOVE = 4
    ONE_BELOW = 8
    ONE_ABOVE = 16


class Branch(NamedTuple):
    """Code that runs as a whole or not at all, from the byte `offset` of its file."""

    offset: int
    line: int
    text: str
    may_be_dead: bool = False  # As it is under `#if`.


class Instrumented(NamedTuple):
    code: str
    branches: tuple[Branch, ...]
    insertions: tuple[tuple[int, str], ...]  # Each probe's text, in order, with its byte in the original.


def quoted(code: str) -> str:
    """The start of a branch's code, on one line."""
    text = " ".join(code[: 4 * _MAX_QUOTED].split())
    return text if len(text) <= _MAX_QUOTED else f"{text[: _MAX_QUOTED - 3]}..."


def _statements(node: Any) -> list[Any]:
    return [child for child in node.named_children if "comment" not in child.type]


def _is_literal(node: Any) -> bool:
    if node.type in ("unary_expression", "prefix_unary_expression", "parenthesized_expression"):
        return _is_literal(node.named_children[-1])
    return bool(node.type.endswith("_literal") or node.type in ("null", "nullptr", "true", "false"))


def _is_comparison(node: Any) -> bool:
    return node.type == "binary_expression" and node.child_by_field_name("operator").type in _COMPARISONS


class _Instrumenter:
    def __init__(self, language: str) -> None:
        self._prefix, self._functions = _PREFIXES[language], LANGUAGES[language].nodes["function"]
        self._is_cpp, self._comparisons, self._may_be_dead = language == "cpp", 0, False
        self.branches: list[Branch] = []
        # The sort keys put an outer opening before an inner one, and an inner closing before an outer one.
        self.insertions: list[tuple[int, int, int, str]] = []

    def _insert(self, offset: int, text: str) -> None:
        self.insertions.append((offset, 1, len(self.insertions), text))

    def _wrap(self, node: Any, opening: str, closing: str) -> None:
        self._insert(node.start_byte, opening)
        self.insertions.append((node.end_byte, 0, -len(self.insertions), closing))

    def _branch(self, node: Any) -> int:
        text = quoted(node.text.decode())
        self.branches.append(Branch(node.start_byte, node.start_point[0] + 1, text, self._may_be_dead))
        return len(self.branches) - 1

    def _hit(self, node: Any) -> str:
        return f" {self._prefix}hit({self._branch(node)}); "

    def _body(self, body: Any) -> None:
        if body.type not in _BLOCKS:
            self._wrap(body, "{" + self._hit(body), "}")
            return
        first = next(iter(_statements(body)), body)
        start = first.end_byte if first.type == "explicit_constructor_invocation" else body.start_byte + 1
        self._insert(start, self._hit(first))

    def _arrow(self, function: Any, body: Any) -> None:
        """C#'s `=> value;` becomes a block, with the arrow in a comment."""
        returned, value = (
            function.child_by_field_name("returns") or function.child_by_field_name("type"),
            body.children[-1],
        )
        is_async = any(child.text == b"async" for child in function.children)
        is_void = not returned or returned.text == b"void" or (is_async and b"<" not in returned.text)
        keyword = "" if is_void or value.type == "throw_expression" else "return "
        self._wrap(body.children[0], " /*", f"*/ {{{self._hit(value)}{keyword}")
        self._insert(function.end_byte, "}")

    def _comparison(self, node: Any) -> None:
        sides = [node.child_by_field_name("left"), node.child_by_field_name("right")]
        literals = [side for side in sides if _is_literal(side)]
        is_numeric = not any(word in side.type for side in literals for word in ("string", "null", "true", "false"))
        if len(literals) == 2 or not is_numeric or any(map(_is_comparison, sides)):
            return
        for slot, side in enumerate(sides, 2 * self._comparisons):
            if not literals:
                self._wrap(side, f" {self._prefix}seen({slot}, ", ")")
            elif not _is_literal(side):
                self._wrap(
                    side, f" {self._prefix}versus({slot}, ", f", {' '.join(literals[0].text.decode().split(chr(10)))})"
                )
        self._comparisons += 1

    def _choice(self, node: Any) -> None:
        condition, *arms = map(node.child_by_field_name, ("condition", "consequence", "alternative"))
        if None not in arms and (self._is_cpp or not any(part.type in _BINDING for part in descendants(condition))):
            first, _ = map(self._branch, arms)
            self._wrap(condition, f" {self._prefix}pick({first}, {'bool' * self._is_cpp}(", "))")

    def _visit(self, node: Any) -> None:
        if node.type == "if_statement":
            for arm in filter(None, map(node.child_by_field_name, ("consequence", "alternative"))):
                arm = _statements(arm)[-1] if arm.type == "else_clause" else arm
                if arm.type != "if_statement" or arm == node.child_by_field_name("consequence"):
                    self._body(arm)
        elif node.type in _LOOPS:
            self._body(node.child_by_field_name("body") or node.children[-1])
        elif node.type in _WITH_BLOCK and node.named_children[-1].type in _BLOCKS:
            self._body(node.named_children[-1])
        elif node.type in _BLOCKS or node.type in _CASES:
            colons = [child.end_byte for child in node.children if child.type == ":" or child.type.endswith("label")]
            statements = [child for child in _statements(node) if child.start_byte >= max(colons, default=0)]
            starts = [after for before, after in pairwise(statements) if before.type in _CONTROL]
            for start in (statements[:1] if colons else []) + starts:
                if start.type not in _CASES and not start.type.startswith("preproc"):
                    self._insert(start.start_byte, self._hit(start))
        elif node.type in ("conditional_expression", "ternary_expression"):
            self._choice(node)
        elif _is_comparison(node):
            self._comparison(node)

    def run(self, root: Any) -> None:
        pending = [(root, False, False)]
        while pending:
            node, is_in_function, self._may_be_dead = pending.pop()
            children = node.named_children
            if node.type in self._functions and (body := node.child_by_field_name("body")):
                children, is_in_function = [] if body.has_error else [body], True
                if children and body.type in _BLOCKS:
                    self._body(body)
                elif children and body.type == "arrow_expression_clause":
                    self._arrow(node, body)
            elif is_in_function and node.type.startswith("preproc"):
                heading = node.child_by_field_name("condition")
                children, self._may_be_dead = [child for child in children if child != heading], True
            elif is_in_function:
                self._may_be_dead |= node.type == "if_statement" and node.children[1].type == "constexpr"
                self._visit(node)
            inner = (child for child in reversed(children) if child.type not in _CONSTANT)
            pending += [(child, is_in_function, self._may_be_dead) for child in inner]


@lru_cache(maxsize=256)
def instrumented(code: str, language: str) -> Instrumented:
    """A whole file with its probes, whose numbers start from 0. A function whose body does not parse gets none."""
    instrumenter, source = _Instrumenter(language), code.encode()
    if root := source_tree(code, language):
        instrumenter.run(root)
    insertions, pieces, done = tuple((at, text) for at, _, _, text in sorted(instrumenter.insertions)), [], 0
    for offset, text in insertions:
        pieces += [source[done:offset], text.encode()]
        done = offset
    return Instrumented(b"".join([*pieces, source[done:]]).decode(), tuple(instrumenter.branches), insertions)
