"""A user's example calls and preconditions, which say what inputs a function is meant for."""

import ast
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from typing import Any, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.execution.differential.calls.bare_methods import WRAPPER
from sagkit.execution.differential.calls.values import folded
from sagkit.languages.expressions import CONSTANTS, Expression
from sagkit.languages.outline import Part
from sagkit.languages.syntax import parse_python, python_literal

MAX_EXAMPLE_CHARACTERS = 100_000
_NAME = r"\w+(?:(?:\.|::)\w+)*"
_CALL = re.compile(rf"\s*(?:assert\s+)?(?:not\s+)?({_NAME})\s*(\(.*)", re.DOTALL)
_PREFIX = re.compile(rf"\s*({_NAME})\s*:(?!:)")


class _Example(NamedTuple):
    function: str
    arguments: list[Any]
    keywords: dict[str, Any]


class _Precondition(NamedTuple):
    function: str  # Empty if it is for every function that has its names.
    expression: Expression


class _AsJson(ast.NodeTransformer):
    """Reads `true`, `false` and `null` as constants, and a tuple as a list unless it must be hashed."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(CONSTANTS[node.id]) if node.id in CONSTANTS else node

    def visit_Tuple(self, node: ast.Tuple) -> ast.expr:
        return ast.List([self.visit(item) for item in node.elts])

    def visit_Set(self, node: ast.Set) -> ast.expr:
        return node

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        return ast.Dict(node.keys, [self.visit(value) for value in node.values])


def _call(text: str) -> _Example:
    if not (found := _CALL.match(text)):
        raise ValueError
    # The function's own name may be one of Python's keywords.
    match parse_python(f"f{found[2].rstrip()}").body:
        case [ast.Expr(value=ast.Compare(left=call, ops=[ast.Eq() | ast.Is()]) | call)]:
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
                keywords = {keyword.arg or "": _literal(keyword.value) for keyword in call.keywords}
                if "" not in keywords and len(keywords) == len(call.keywords):
                    return _Example(found[1], list(map(_literal, call.args)), keywords)
    raise ValueError


def _literal(node: ast.expr) -> Any:
    return python_literal(_AsJson().visit(node))


@lru_cache(maxsize=4096)
def _example(text: str, place: str = "An example") -> _Example:
    if len(text) > MAX_EXAMPLE_CHARACTERS:
        raise SagkitError(f"{place}: the example {text[:200]!r} is over {MAX_EXAMPLE_CHARACTERS:,} characters long.")
    try:
        return _call(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise SagkitError(
            f"{place}: the example {text[:200]!r} is not a call whose arguments are Python literals, "
            "such as total([1, 2], 'a')."
        ) from None


@lru_cache(maxsize=4096)
def _precondition(text: str, place: str = "A precondition") -> _Precondition:
    prefix = _PREFIX.match(text)
    return _Precondition(prefix[1] if prefix else "", Expression(text[prefix.end() if prefix else 0 :].strip(), place))


def _is_named(function: Part, name: str) -> bool:
    """Scopes are compared from the inside, as far as both go. A bare method's class is not known."""
    scopes = [scope.name for scope in function.scopes if scope.name != WRAPPER]
    pairs = zip(reversed(re.split(r"\.|::", name)), reversed([*scopes, function.name]), strict=False)
    return all(folded(ours) == folded(theirs) for ours, theirs in pairs)


def _position(name: str, function: Part) -> int | None:
    """Where the parameter of that name is, or else the only one of that name in another style."""
    names = [parameter.name for parameter in function.parameters]
    alike = [at for at, other in enumerate(names) if folded(other) == folded(name)]
    return names.index(name) if name in names else alike[0] if len(alike) == 1 else None


def _arguments(example: _Example, function: Part) -> list[Any] | None:
    count = len(example.arguments) + len(example.keywords)
    needed = sum(not parameter.is_optional for parameter in function.parameters)
    if not (_is_named(function, example.function) and needed <= count <= len(function.parameters)):
        return None
    placed = {_position(name, function): value for name, value in example.keywords.items()}
    later = range(len(example.arguments), count)
    return deepcopy([*example.arguments, *(placed[at] for at in later)]) if set(placed) == set(later) else None


def _positions(precondition: _Precondition, function: Part) -> dict[str, int] | None:
    """The position of each name that the precondition uses, or None if it does not apply to the function."""
    if precondition.function and not _is_named(function, precondition.function):
        return None
    names = precondition.expression.names
    positions = {name: at for name in names if (at := _position(name, function)) is not None}
    return positions if len(positions) == len(names) else None


def check_specification(examples: Sequence[str], preconditions: Sequence[str], place: str) -> None:
    """Raise a `SagkitError` that names `place` for the first example or precondition that cannot be read."""
    for kind, texts, read in (("examples", examples, _example), ("preconditions", preconditions, _precondition)):
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise SagkitError(f"{place}: the {kind} must be a list of strings, and not {str(texts)[:200]!r}.")
        for text in texts:
            read(text, place)


def doctest_examples(text: str) -> list[str]:
    """The calls with literal arguments that a docstring's one-line examples make."""
    examples = []
    for line in re.findall(r"^[ \t]*>>> (.+)", text, re.MULTILINE):
        with suppress(SagkitError):
            _example(line)
            examples.append(line)
    return examples


def example_calls(examples: Sequence[str], function: Part) -> list[list[Any]]:
    """The positional arguments of each example that calls `function`. Parameters with defaults may be left out."""
    return [arguments for text in examples if (arguments := _arguments(_example(text), function)) is not None]


def precondition_of(preconditions: Sequence[str], function: Part) -> Callable[[Sequence[Any]], bool]:
    """A test of whether positional arguments meet every precondition that applies to `function`.

    A precondition that fails on the arguments is false. One about a parameter that keeps its default is not tested.
    """
    read = map(_precondition, preconditions)
    tests = [(rule.expression, found) for rule in read if (found := _positions(rule, function)) is not None]

    def holds(arguments: Sequence[Any]) -> bool:
        try:
            return all(
                expression({name: arguments[at] for name, at in positions.items()})
                for expression, positions in tests
                if max(positions.values(), default=-1) < len(arguments)
            )
        except SagkitError:
            return False

    return holds


def unused(examples: Sequence[str], preconditions: Sequence[str], functions: Sequence[Part]) -> list[str]:
    """The examples and preconditions that apply to none of the `functions`."""
    return [
        *(text for text in examples if all(_arguments(_example(text), function) is None for function in functions)),
        *(text for text in preconditions if all(_positions(_precondition(text), other) is None for other in functions)),
    ]
