"""Numbering the variables that a program declares, so that programs can be compared whatever they call them.

Names that come from outside, such as `max`, a column or an attribute, say what a program does, and are kept.
"""

import ast
import re
from typing import Any

from sagkit.languages.syntax import parse_tree

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NAMED = (ast.Name, ast.arg, *_FUNCTIONS, ast.ClassDef)
_LEAVES = (ast.Name, ast.Constant)
_READERS_OF_NAMES = {"locals", "vars", "globals", "eval", "exec"}
# The grammars' node types that declare a variable, and the ones inside which that variable is a function's own.
_DECLARING = re.compile(r"declarat|parameter|^(enhanced_for|for_?each|for_in|for_range)_")
_LOCAL = re.compile("function|method|constructor|lambda")
_MEMBER_ACCESS = (b".", b"::", b"->")


def _nodes(root: ast.AST) -> list[ast.AST]:
    """The nodes of `ast.walk`, in its order and a third of its time, without the `Load` and `Store` of each name."""
    nodes = [root]
    for node in nodes:
        for field in () if isinstance(node, _LEAVES) else node._fields:
            value = getattr(node, field, None)
            if isinstance(value, ast.AST):
                nodes.append(value)
            elif value and isinstance(value, list):
                nodes += [item for item in value if isinstance(item, ast.AST)]
    return nodes


def _variables(scope: ast.AST) -> set[str]:
    nodes = _nodes(scope)
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _python_names(tree: ast.Module, nodes: list[ast.AST]) -> set[str]:
    """The variables of functions and comprehensions, and the functions at the top, unless their spelling can matter."""
    names, kept = {node.name for node in tree.body if isinstance(node, _FUNCTIONS)}, set[str]()
    for scope in nodes:
        if isinstance(scope, ast.Name) and scope.id in _READERS_OF_NAMES:
            return set()
        if isinstance(scope, ast.Global):
            kept.update(scope.names)
        elif isinstance(scope, ast.ClassDef):
            kept.update(*(_variables(part) for part in scope.body if not isinstance(part, _FUNCTIONS)))
        elif isinstance(scope, _SCOPES):
            names |= _variables(scope)
    return {name for name in names - kept if not name.startswith("__")}


def python_with_numbered_names(tree: ast.Module) -> ast.Module:
    """`tree`, changed in place to have numbers for its own names, and no docstrings."""
    nodes = _nodes(tree)
    names, numbers = _python_names(tree, nodes), dict[str, str]()
    for node in (node for node in nodes if isinstance(node, _NAMED)):
        field = "id" if isinstance(node, ast.Name) else "arg" if isinstance(node, ast.arg) else "name"
        if (field != "name" or node in tree.body) and (name := getattr(node, field)) in names:
            setattr(node, field, numbers.setdefault(name, str(len(numbers))))
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree


def _is_declared(node: Any) -> bool:
    parent = node.parent
    if parent.type.endswith("parameters"):
        return True
    named = (parent.child_by_field_name(field) for field in ("declarator", "name", "left"))
    # C#'s declarators, and C++'s for a reference, have their name in no field.
    first = parent.named_children[0] if parent.type.endswith("_declarator") else None
    is_variable = _DECLARING.search(parent.type) and not re.search("function|method|constructor|class", parent.type)
    return bool(is_variable) and node in (*named, first)


def with_numbered_names(code: str, language: str) -> str:
    """`code`, with a numbered name for each variable that its functions declare. The language needs a grammar."""
    source, root = code.encode(), parse_tree(code, language)
    pending, uses, names = [(root, False)] if root else [], [], set()
    while pending:
        node, is_local = pending.pop()
        if node.type == "identifier" and not source.endswith(_MEMBER_ACCESS, 0, node.start_byte):
            uses.append(node)
            if is_local and _is_declared(node):
                names.add(node.text)
        is_local = is_local or bool(_LOCAL.search(node.type))
        pending += [(child, is_local) for child in reversed(node.children)]
    parts, numbers, end = [], dict[bytes, int](), 0
    for node in uses:
        if node.text in names:
            parts += [source[end : node.start_byte], b"_own%d" % numbers.setdefault(node.text, len(numbers))]
            end = node.end_byte
    return b"".join([*parts, source[end:]]).decode()
