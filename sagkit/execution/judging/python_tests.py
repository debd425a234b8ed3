"""Normalizing Python tests (bare comparisons, pytest, unittest, HumanEval's `check`) so that all their checks run."""

import ast
import builtins
import re
import textwrap
import warnings
from collections.abc import Sequence

# One line that first calls a function. It needs no rewriting, and most benchmarks' tests are only these.
_PLAIN = re.compile(r"assert +(?:not +)?(?:(?:abs|set|int|str|round|sorted|list)\()?(\w+) *\([^\n\r;]*")
_CHECKING_CALL = re.compile("assert|raises|fail|exit|check|verify|expect", re.IGNORECASE)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class InvalidTestsError(Exception):
    """A row's tests cannot be run. The caller puts the row's name before the message."""


def are_plain(tests: Sequence[str]) -> bool:
    """Whether the tests are bare assertions on a function that an empty program lacks."""
    names = [match and match[1] for match in map(_PLAIN.fullmatch, tests)]
    return all(name and not hasattr(builtins, name) for name in names)


def _is_condition(node: ast.expr | None) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(map(_is_condition, node.values))
    return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))


class _Assertions(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        if _is_condition(node.value) and _names(node) != {"__name__"}:
            return ast.Assert(node.value)
        # The harness runs each TestCase itself, since these would exit, or only print their failures.
        runs_unittest = re.match(r"(sys\.exit\(|exit\()?unittest\.(main|TextTestRunner)\(", ast.unparse(node))
        return ast.Pass() if runs_unittest else node

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        """`assert (condition, message)` is always true."""
        return ast.Assert(*node.test.elts) if isinstance(node.test, ast.Tuple) and len(node.test.elts) == 2 else node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        result = last.value if isinstance(last := node.body[-1], ast.Return) else None
        if re.match("test|check$", node.name) and result and _is_condition(result):
            node.body[-1:] = [ast.Assert(result), ast.Return(ast.Constant(True))]
        return self.generic_visit(node)


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _has_check(node: ast.AST, checking: set[str]) -> bool:
    return any(
        isinstance(part, ast.Assert | ast.Raise)
        or (isinstance(part, ast.Name) and part.id in checking)
        or (
            isinstance(part, ast.Call)
            and _CHECKING_CALL.search(getattr(part.func, "attr", getattr(part.func, "id", "")))
        )
        for part in ast.walk(node)
    )


def _parse(test: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_Assertions().visit(ast.parse(textwrap.dedent(test) if test[:1].isspace() else test)).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InvalidTestsError(f"{test.strip()[:60]!r} is not a test: it is not Python.") from None


def _call_of(function: _Function, entry_point: str) -> str | None:
    """How to call a test function that the tests never do, or None if it is only an unused helper."""
    name, needed = function.name, len(function.args.posonlyargs + function.args.args) - len(function.args.defaults)
    if not needed:
        return name
    if name == "check" and needed == 1 and entry_point.isidentifier():
        return f"lambda check=check: check({entry_point})"
    if name.startswith("test") or (name == "check" and needed == 1):
        raise InvalidTestsError(f"its tests define {name} and never call it. Call it there, or add an entry_point.")
    return None


def runnable(tests: Sequence[str], entry_point: str) -> list[str]:
    """Rewrite tests so that bare comparisons are asserted, and the harness runs uncalled functions and classes."""
    if are_plain(tests):
        return list(tests)
    bodies = list(map(_parse, tests))
    nodes = [node for body in bodies for node in body]
    functions, checking = [node for node in nodes if isinstance(node, _Function)], set[str]()
    while more := {function.name for function in functions if _has_check(function, checking)} - checking:
        checking |= more

    def is_used(function: _Function) -> bool:
        after = nodes[nodes.index(function) + 1 :]
        end = next((at for at, node in enumerate(after) if getattr(node, "name", None) == function.name), len(after))
        earlier = [node for node in functions[: functions.index(function)] if node.name != function.name]
        return any(function.name in _names(node) for node in [*earlier, *after[:end]])

    sources, checks = [], any(_has_check(node, checking) for node in nodes if not isinstance(node, _Function))
    for body in bodies:
        lines = []
        for node in body:
            lines.append(ast.unparse(ast.fix_missing_locations(node)))
            call = node.name if isinstance(node, ast.ClassDef) else None
            if isinstance(node, _Function) and node.name in checking and not is_used(node):
                checks |= bool(call := _call_of(node, entry_point))
            if call:
                lines.append(f"__uncalled_tests__.append({call})")
        sources.append("\n".join(lines))
    if not checks:
        raise InvalidTestsError("its tests check nothing: no assertion or comparison in them would run.")
    return sources


def imported_libraries(code: str) -> set[str]:
    """The top-level names of what `code` imports outside any block."""
    lines = re.findall(r"^(?:from +(\w+)[\w.]* +import|import +([\w., ]+))", code, re.MULTILINE)
    return {name.strip().split(" ")[0].split(".")[0] for line in lines for name in "".join(line).split(",")}


def last_function(code: str) -> str:
    return "".join(re.findall(r"^def +(\w+)", code, re.MULTILINE)[-1:])
