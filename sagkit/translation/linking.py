"""Making a Python translation's imports work in the output tree: their modules' names, and cycles among them."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from types import UnionType

from sagkit.execution.differential.calls.values import folded
from sagkit.languages.imports import import_statement, with_lines_on_top
from sagkit.languages.layout import INDENT
from sagkit.languages.syntax import python_tree
from sagkit.translation.imports import bound_names, exported_names, module_name
from sagkit.translation.loading import LoadError
from sagkit.translation.source_file import FileWork

_Import = ast.Import | ast.ImportFrom
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_NOT_RUN = re.compile("TYPE_CHECKING|__main__")
_EXTENSION = re.compile(r"_(?:h|hh|hpp|cc|cpp|cxx|cs|java|py)$")


def _imports(nodes: Iterable[ast.AST], outside: type | UnionType) -> Iterator[_Import]:
    """The imports at any depth, apart from those in a node of the type `outside`."""
    for node in nodes:
        if isinstance(node, _Import):
            yield node
        elif not isinstance(node, outside | ast.expr):
            yield from _imports(ast.iter_child_nodes(node), outside)


@lru_cache(maxsize=2**8)
def _body(text: str) -> list[ast.stmt]:
    return tree.body if (tree := python_tree(text)) else []


def _module_of(node: _Import, alias: ast.alias, own: str, modules: Mapping[str, object]) -> tuple[str, str]:
    """The full name of the module that `alias` is imported from in the module `own`, and the member, if it is one."""
    if isinstance(node, ast.Import):
        return alias.name, ""
    package = own.split(".")[: -node.level] or ["."] if node.level else []
    module = ".".join(filter(None, [*package, node.module]))
    is_module = f"{module}.{alias.name}" in modules or not node.module
    return (f"{module}.{alias.name}", "") if is_module else (module, alias.name)


def _modules(work: FileWork) -> dict[str, str | None]:
    """The text of each module that the file may import, or None if it has none yet."""
    return {module_name(path).removesuffix(".__init__"): work.texts.get(path) for path in work.needs}


def _edited(text: str, edits: Iterable[tuple[ast.stmt, str, bool]]) -> str:
    """Put lines before each statement, or with True in its place."""
    lines = text.encode().splitlines(keepends=True)
    for node, code, replaces in sorted(edits, key=lambda edit: (-edit[0].lineno, -edit[0].col_offset)):
        first = min(own.lineno for own in (node, *vars(node).get("decorator_list", ()))) - 1
        last, end = ((node.end_lineno or 1) - 1, node.end_col_offset) if replaces else (first, node.col_offset)
        before, after = lines[first][: node.col_offset].decode(), lines[last][end:].decode()
        code = code or "pass" * bool(before or after.strip())
        gap = "; " if before.strip() else f"\n{before}"
        if before.rstrip().endswith(":") and not replaces:  # A function on one line.
            gap = "\n" + before.removesuffix(before.lstrip()) + INDENT
            before = before.rstrip() + gap
        whole = before + (code + "\n" * (not replaces)).replace("\n", gap) + after
        lines[first : last + 1] = [whole.encode()] * bool(whole.strip())
    return b"".join(lines).decode()


def _key(module: str) -> str:
    return folded(_EXTENSION.sub("", module.rpartition(".")[2]))


def _meant(module: str, member: str, text: str, modules: Mapping[str, str | None]) -> str:
    """The one module of the tree that has this name in another style or place, or else that defines the `member`."""
    defining = [name for name, code in modules.items() if member in exported_names(code or "")]
    alike = [name for name in modules if _key(name) == _key(module)]
    if module.partition(".")[0] in sys.stdlib_module_names:  # A file of that name was given another.
        used = {member} if member else set(re.findall(rf"\b{re.escape(module)}\.(\w+)", text))
        found = [name for name in alike if used and used <= exported_names(modules[name] or "")]
    else:
        is_right = module in modules and (not defining or member in bound_names(modules[module] or ""))
        found = [] if is_right else [name for name in alike if name in defining] or defining or alike
    return found[0] if len(found) == 1 else module


def with_module_names(text: str, work: FileWork) -> str:
    """Mend each import whose module has plainly been misnamed. One of the file itself is dropped."""
    own, edits = module_name(work.file.output), []
    modules = _modules(work)
    for node in _imports(_body(text), ast.Try):
        lines, is_mended = [], False
        for alias in node.names:
            module, member = _module_of(node, alias, own, modules)
            meant, name = _meant(module, member, text, modules), alias.asname or alias.name
            if member and _key(module) == _key(own) and meant not in modules and member in exported_names(text) | {"*"}:
                is_mended = True
            elif meant != module and "." not in name:
                is_mended = True
                lines.append(import_statement(meant, [ast.unparse(alias)] * bool(member), name))
            else:
                lines.append(_alone(node, alias))
        edits += [(node, "\n".join(lines), True)] * is_mended
    return _edited(text, edits)


def _alone(node: _Import, alias: ast.alias) -> str:
    start = f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
    return f"{start}import {ast.unparse(alias)}"


def import_errors(text: str, work: FileWork) -> list[LoadError]:
    """The imports of what is neither in the standard library nor in the tree. A Python source's own are allowed."""
    own, modules, errors = module_name(work.file.output), _modules(work), []
    allowed = re.findall(r"^\s*(?:from|import) (\w+)", work.file.text, re.MULTILINE) * (work.source == "python")
    for node in _imports(_body(text), ast.Try):  # Such a failure may be caught.
        for module, member in (_module_of(node, alias, own, modules) for alias in node.names):
            code, is_in_tree = modules.get(module), any(f"{name}.".startswith(f"{module}.") for name in modules)
            if not (is_in_tree or module.partition(".")[0] in (*sys.stdlib_module_names, *allowed)):
                errors.append(LoadError(f"ModuleNotFoundError: No module named {module.lstrip('.')!r}", node.lineno))
            elif code is not None and member not in ("", "*", *bound_names(code)) and "*" not in bound_names(code):
                errors.append(LoadError(f"ImportError: cannot import name {member!r} from {module!r}", node.lineno))
    return errors


def _loaded_by(text: str, own: str, modules: Mapping[str, object]) -> dict[str, int]:
    """The modules that it imports as it loads, each with a line that does so."""
    run = (node for node in _body(text) if not (isinstance(node, ast.If) and _NOT_RUN.search(ast.unparse(node.test))))
    nodes = _imports(run, _Function)
    return {_module_of(node, alias, own, modules)[0]: node.lineno for node in nodes for alias in node.names}


def cycle_errors(text: str, work: FileWork) -> list[LoadError]:
    """The imports that lead back to the file while it loads."""
    own, errors = module_name(work.file.output), []
    modules = {module_name(path): work.texts.get(path, "") for path in work.cycle} | {own: ""}
    for first, line in _loaded_by(text, own, modules).items():
        reached = [first] * (first in modules)
        for name in reached:
            reached += _loaded_by(modules[name], name, modules).keys() & modules.keys() - {*reached}
        errors += [LoadError(f"ImportError: {first} and {own} need each other as they load", line)] * (own in reached)
    return errors


def _users(nodes: Iterable[ast.AST], name: str, function: _Function | None = None) -> Iterator[_Function | None]:
    """The outermost function around each use of a global `name`, or None for a use in none. Annotations are no uses."""
    for node in nodes:
        if isinstance(node, ast.Name) and node.id == name:
            yield function
        elif isinstance(node, _Function) and not function:
            yield from _users([*node.decorator_list, node.args], name)
            if all(not isinstance(own, ast.arg) or own.arg != name for own in ast.walk(node.args)):
                yield from _users(node.body, name, node)
        else:
            inner = (own for own in ast.iter_child_nodes(node) if own is not vars(node).get("annotation"))
            yield from _users(inner, name, function)


def with_cycles_deferred(text: str, work: FileWork) -> str:
    """Move each import of a file that needs this one into the functions that use it, unless other code does."""
    own, cycle, body = module_name(work.file.output), dict.fromkeys(map(module_name, work.cycle)), _body(text)
    edits, moved, names = list[tuple[ast.stmt, str, bool]](), dict[_Function, list[str]](), []
    for node in (node for node in body if isinstance(node, _Import)):
        staying = []
        for alias in node.names:
            name = (alias.asname or alias.name).partition(".")[0]
            users = set(_users(body, name)) if _module_of(node, alias, own, cycle)[0] in cycle else {None}
            if None in users or name == "*":
                staying.append(_alone(node, alias))
                continue
            names.append(_alone(node, alias))
            for function in filter(None, users):
                moved.setdefault(function, []).append(_alone(node, alias))
        edits += [(node, "\n".join(staying), True)] * (len(staying) < len(node.names))
    edits += [(user.body[bool(ast.get_docstring(user))], "\n".join(lines), False) for user, lines in moved.items()]
    annotations = (vars(node).get(key) for top in body for node in ast.walk(top) for key in ("annotation", "returns"))
    if not (names and any(annotations)):
        return _edited(text, edits)
    future = ["from __future__ import annotations"] * ("__future__ import annotations" not in text)
    checked = ["from typing import TYPE_CHECKING", "if TYPE_CHECKING:", *(INDENT + line for line in names)]
    return with_lines_on_top(_edited(text, edits), [*future, *checked])
