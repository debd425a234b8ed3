"""Preparing Python code for its harness: it is compiled as a file would be, with the probes of `probes.py`."""

import ast
import json
import marshal
from base64 import b64encode
from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import cast

from sagkit.execution.differential.calls.probes import Branch, quoted
from sagkit.execution.differential.calls.units import BuildError, Built, CallSettings, Entry, Unit
from sagkit.execution.judging.judge import Judge, new_nonce
from sagkit.execution.sandbox.process import ProcessResult
from sagkit.languages.syntax import parsing

_FILE = "<answer>"
# The sandbox cannot see sagkit, so the harness's modules go there compiled, under their own names.
_BOOTSTRAP = """import binascii, marshal, sys
for name, code in {!r}:
    sys.modules[name] = module = type(sys)(name)
    exec(marshal.loads(binascii.a2b_base64(code)), vars(module))
"""
# The wall clock only stops a program that sleeps, so it has room for a busy machine.
_TIME_FACTOR = 6
_CONTROL = (ast.If, ast.For, ast.While, ast.Try, ast.Match)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)


def _probe(name: str, number: int, *given: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(f"__{name}__", ast.Load()), [ast.Constant(number), *given], [])


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, source: bytes) -> None:
        self._source, self._starts = source, [0, *accumulate(map(len, source.splitlines(keepends=True)))]
        self._comparisons, self._functions = 0, 0
        self.branches: list[Branch] = []

    def _branch(self, node: ast.stmt | ast.expr) -> int:
        start = self._starts[node.lineno - 1] + node.col_offset
        end = self._starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
        self.branches.append(Branch(start, node.lineno, quoted(self._source[start:end].decode(errors="replace"))))
        return len(self.branches) - 1

    def _block(self, statements: list[ast.stmt], is_branch: bool) -> list[ast.stmt]:
        probed, is_start = list[ast.stmt](), is_branch
        for statement in statements:
            is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            if is_start and not (is_docstring and len(statements) > 1):
                probed.append(ast.copy_location(ast.Expr(_probe("hit", self._branch(statement))), statement))
                is_start = False
            probed.append(statement)
            is_start |= isinstance(statement, _CONTROL)
        return probed

    def generic_visit(self, node: ast.AST) -> ast.AST:
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        self._functions += is_function
        super().generic_visit(node)
        for field in ("body", "orelse") if self._functions and not isinstance(node, ast.ClassDef) else ():
            if isinstance(statements := getattr(node, field, None), list):
                is_elif = field == "orelse" and len(statements) == 1 and isinstance(statements[0], ast.If)
                setattr(node, field, self._block(statements, not (is_elif or isinstance(node, ast.Try | ast.With))))
        self._functions -= is_function
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        first, _ = self._branch(node.body), self._branch(node.orelse)
        self.generic_visit(node)
        node.test = _probe("pick", first, node.test)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        operands = [node.left, *node.comparators]
        for at in (at for at, operator in enumerate(node.ops) if isinstance(operator, _ORDERINGS)):
            slot, self._comparisons = 2 * self._comparisons, self._comparisons + 1
            operands[at : at + 2] = _probe("seen", slot, operands[at]), _probe("seen", slot + 1, operands[at + 1])
        node.left, *node.comparators = operands
        return node


def _compiled(code: str, has_probes: bool) -> tuple[bytes, Sequence[Branch]]:
    """Compiling the bytes obeys a `coding:` comment, as importing the file does."""
    instrumenter = _Instrumenter(source := code.encode())
    with parsing():
        compiled = compile(source, _FILE, "exec", dont_inherit=True)
        tree = cast(ast.Module, compile(source, _FILE, "exec", ast.PyCF_ONLY_AST, dont_inherit=True))
        try:
            if has_probes:
                compiled = compile(
                    ast.fix_missing_locations(instrumenter.visit(tree)), _FILE, "exec", dont_inherit=True
                )
        except RecursionError:
            return marshal.dumps(compiled), ()
    return marshal.dumps(compiled), instrumenter.branches


@cache
def _script(for_assertions: bool) -> str:
    modules = []
    for name in ("conversion", *["stability"] * for_assertions, "harness"):
        with parsing():
            code = compile(Path(__file__).with_name(f"{name}.py").read_bytes(), name, "exec", dont_inherit=True)
        full_name = "__main__" if name == "harness" else f"{__package__}.{name}"
        modules.append((full_name, b64encode(marshal.dumps(code)).decode()))
    return _BOOTSTRAP.format(modules)


def load_python(judge: Judge, units: Sequence[Unit], settings: CallSettings) -> Built:
    script, built = _script(settings.for_assertions), Built()

    def run(header: str, requests: str) -> ProcessResult:
        return judge.run_python(script, f"{header}\n{requests}", new_nonce(), time_factor=_TIME_FACTOR)

    for unit in units:
        try:
            code, branches = _compiled(unit.code, not settings.for_assertions)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            built |= dict.fromkeys(unit.callees, BuildError(str(error).replace(f"{_FILE}, ", "")))
            continue
        given = {"code": b64encode(code).decode(), "path": unit.context.path, "modules": unit.context.modules}
        given |= {"source": unit.code} if settings.for_assertions else {}
        program = partial(run, json.dumps(given | settings._asdict()))
        built |= {at: Entry(program, callee.function.full_name, branches) for at, callee in unit.callees.items()}
    return built
