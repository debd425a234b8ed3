"""Finding code that could pass its tests without doing its task, since it shares a process with their assertions.

This stops what a model comes upon, such as an object that equals everything. It is no defence against an attacker.
"""

import ast
import builtins
import re
from collections.abc import Iterator

from sagkit.languages.syntax import python_tree

# An object with these can satisfy `result == expected`, `item in result` or `abs(result - expected) < 1e-6`.
_COMPARISONS = ("__eq__", "__ne__", "__contains__", "__sub__", "__rsub__")
_INTROSPECTION = ("mock", "builtins", "__builtins__", "_getframe", "currentframe", "f_back", "tb_frame")
_NAME_FIELDS = ("name", "id", "attr", "module", "value")
_AS_CODE = r"""\bNAME ?\(|[`'"]NAME[`'"]|\b(function|method|class|def|called|named|import|write|define) NAME\b"""
_PATCHES = {
    "javascript": re.compile(
        r"\b((?:assert['\")]*|console|JSON|Math|Object|Array|Number|String|globalThis)(?:\.\w+)+)\s*=(?![=>])"
        r"|\b(__sagkit|toJSON|valueOf|toPrimitive)\b"
    ),
    "cpp": re.compile(r"#\s*(?:define|undef)\s+(assert|NDEBUG)\b"),
}


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")


def _replaced_builtins(tree: ast.Module, called: set[str]) -> set[str]:
    """A built-in's name is fair for the function under test, if the tests call no other of the program's."""
    defined = {getattr(node, "name", "") for node in tree.body}
    defined |= {_root(target) for node in tree.body if isinstance(node, ast.Assign) for target in node.targets}
    replaced = {name for name in called & defined if hasattr(builtins, name)}
    return replaced if (called & defined) - replaced else set()


def _changed(node: ast.AST) -> ast.AST | None:
    """The attribute that a node assigns to, or the object that it gives to `setattr`."""
    if isinstance(node, ast.Call) and _root(node.func) == "setattr":
        return next(iter(node.args), None)
    return node if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) else None


def _in_python(tree: ast.Module, tests: str) -> Iterator[tuple[str, str]]:
    """Each suspect name, with what the program does with it."""
    nodes, called = list(ast.walk(tree)), set(re.findall(r"(?<![\w.])(\w+)\(", tests))
    yield from ((name, f"replaces {name}") for name in sorted(_replaced_builtins(tree, called)))
    imported = (alias for node in nodes if isinstance(node, ast.Import) for alias in node.names)
    shared = {own.asname or own.name for own in imported if own.name != "sys" and own.name in tests}
    tested = (node for node in tree.body if isinstance(node, ast.ClassDef) and node.name in called)
    tested_members = {member for node in tested for member in ast.walk(node)}
    for node in nodes:
        texts = [text for field in _NAME_FIELDS if isinstance(text := getattr(node, field, None), str)]
        for word in (word for text in texts for word in text.split(".")):
            is_read = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
            if word in _COMPARISONS and not is_read and node not in tested_members:
                yield word, f"defines {word}"
            elif word in _INTROSPECTION and not isinstance(node, ast.Constant):
                yield word, f"uses {word}"
        if (changed := _changed(node)) and _root(changed) in shared:
            yield ast.unparse(changed), f"changes {ast.unparse(changed)}"


def names_in_code(text: str, name: str) -> bool:
    """Whether `text` has `name` as code. In "add two numbers", `add` is only a word."""
    if re.search(r"_|\.|\d|[a-z][A-Z]", name):
        words = [] if name.startswith("_") else re.findall(r"\w+", text.lower().replace("_", ""))
        return name in text or name.lower().replace("_", "") in words
    return bool(re.search(_AS_CODE.replace("NAME", re.escape(name)), text, re.IGNORECASE))


def tampering(code: str, language: str, tests: str, task: str) -> str:
    """What `code` does that could defeat these `tests`, or "". Whatever the text of its `task` has is allowed."""
    if language == "python":
        found = _in_python(python_tree(code) or ast.Module([], []), tests)
    else:
        names = map("".join, _PATCHES[language].findall(code)) if language in _PATCHES else ()
        found = ((name, f"changes {name}") for name in names)
    return next((deed for name, deed in found if not names_in_code(task, name)), "")
