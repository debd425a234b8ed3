"""Doctests as a row's `tests`: each example becomes an assertion, and those that the function passes are kept."""

import ast
import builtins
import doctest
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sagkit.data.extraction.functions import Extracted
from sagkit.data.extraction.python_definitions import global_names
from sagkit.execution.differential.assertions import CAPTURE, name_guard, value_check
from sagkit.execution.judging.judge import Judge, in_parallel
from sagkit.execution.judging.tests import RowError, read_tests
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.languages.syntax import python_literal, python_tree


def _code_of(example: doctest.Example, tree: ast.Module) -> str:
    """An exception must have the same type, and its message is not compared."""
    source = ast.unparse(tree)
    if example.exc_msg:
        name = re.split(r"[:\s]", example.exc_msg)[0].rpartition(".")[2]
        lines = ["try:", textwrap.indent(source, "    "), "except Exception as _error:"]
        lines += [f"    assert type(_error).__name__ == {name!r}", "else:", f"    assert False, 'expected {name}'"]
        return "\n".join(lines)
    if not example.want:
        return source
    statement = tree.body[0]
    if isinstance(statement, ast.Expr) and len(tree.body) == 1 and not source.startswith("print("):
        got = source if isinstance(statement.value, ast.Call | ast.Name | ast.Subscript) else f"({source})"
        with suppress(SyntaxError, ValueError, TypeError, RecursionError):
            expected = python_literal(example.want.strip())
            if "..." not in example.want and (check := value_check(got, expected)):
                return check
    flags = "_doctest.ELLIPSIS | _doctest.NORMALIZE_WHITESPACE"
    return (
        f"import doctest as _doctest\n{CAPTURE}exec(compile({source + chr(10)!r}, '<doctest>', 'single'))\n"
        f"assert _doctest.OutputChecker().check_output({example.want!r}, _printed.getvalue(), {flags})"
    )


def _bound(tree: ast.Module) -> set[str]:
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return names | {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def doctest_assertions(doc: str, name: str, imports: Mapping[str, str]) -> list[str]:
    """The tests of the function or class `name`. Examples that share variables make one test.

    An example that uses another of its file's definitions is left out, since a right answer need not have that.
    """
    try:
        examples = doctest.DocTestParser().get_examples(doc)
    except ValueError:
        return []
    known, variables = dict(imports), set[str]()
    tests: list[tuple[set[str], list[str]]] = []
    session: tuple[set[str], list[str]] = (set(), [])
    for example in examples:
        if example.options.get(doctest.SKIP) or not ((tree := python_tree(example.source)) and tree.body):
            continue
        if isinstance(node := tree.body[0], ast.Import | ast.ImportFrom) and len(tree.body) == 1:
            start = ast.unparse(node).partition("import ")[0]
            for alias in node.names:
                known[(alias.asname or alias.name).partition(".")[0]] = f"{start}import {ast.unparse(alias)}"
            continue
        with suppress(SyntaxError):
            used, bound = global_names(example.source), _bound(tree)
            if not used - {name, *known, *variables, *bound, *vars(builtins)}:
                if used & variables or not example.want:
                    variables |= bound
                    session[0].update(used)
                    session[1].append(_code_of(example, tree))
                else:
                    tests.append((used, [_code_of(example, tree)]))
    return [
        name_guard(name) + "\n".join([*(known[own] for own in sorted(used - {name}) if own in known), *lines])
        for used, lines in [*tests, session]
        if name in used and any("assert " in line for line in lines)
    ]


def passing_doctests(toolchain: Toolchain, functions: Sequence[Extracted]) -> list[list[str]]:
    """For each function, the doctests that it passes twice. An empty program fails them."""

    def passes(code: str, tests: list[str]) -> bool:
        try:
            checked = read_tests(tests, None, "python", "")
        except RowError:
            return False
        return bool(checked and judge(code, checked).passed)

    def kept(function: Extracted) -> list[str]:
        tests = doctest_assertions(function.doc, function.outermost, function.imports)
        if not passes(function.code, tests):
            tests = [test for test in tests if len(tests) > 1 and passes(function.code, [test])]
        return tests if passes(function.code, tests) and not passes("", tests) else []

    with Judge(toolchain) as judge:
        return in_parallel(toolchain, kept, functions, "running doctests")
