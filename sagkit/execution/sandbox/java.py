"""Parsing Java to find its entry point, and to wrap bare methods in a class that can be compiled."""

import re
from collections.abc import Collection
from typing import Any

from sagkit.languages.syntax import parse_tree
from sagkit.languages.table import LANGUAGES

_NAME = re.compile(r"[\w$.]{1,100}")
_ACCESS = {"public", "protected", "private"}


def _name(node: Any) -> str:
    name = node.child_by_field_name("name")
    return name.text.decode() if name else ""


def _modifiers(node: Any) -> list[Any]:
    return [word for child in node.children if child.type == "modifiers" for word in child.children]


def _members(node: Any) -> list[Any]:
    body = node.child_by_field_name("body")
    return body.named_children if body else []


def _top_level(code: str) -> list[Any]:
    root = parse_tree(code, "java")
    return root.named_children if root else []


def entry_point(code: str) -> tuple[str, str]:
    """The file name that javac demands, and the class that has `main`."""
    top = _top_level(code)
    public = [_name(node) for node in top if any(word.type == "public" for word in _modifiers(node))]
    package = [node.named_children[-1].text.decode() + "." for node in top if node.type == "package_declaration"]
    mains = [_name(node) for node in top if any(_name(member) == "main" for member in _members(node))]
    file = (public or ["Main"])[0]
    main = "".join(package[:1]) + min(mains or ["Main"], key=lambda name: name not in public)
    return (f"{file}.java", main) if _NAME.fullmatch(file) and _NAME.fullmatch(main) else ("Main.java", "Main")


def top_level_classes(code: str) -> list[str]:
    return [_name(node) for node in _top_level(code) if node.type in LANGUAGES["java"].nodes["class"]]


def imports_and_methods(code: str) -> tuple[list[str], set[str]]:
    """A file's import lines, and the names of its classes' members."""
    top = _top_level(code)
    imports = [node.text.decode() for node in top if node.type == "import_declaration"]
    return imports, {_name(member) for node in top for member in _members(node)}


def _renamed(node: Any, old: str, new: str) -> bytes:
    """The node's text with a class's name replaced, but not in strings or comments."""
    text, places, pending = bytearray(node.text), [], [node]
    while pending:
        pending += (part := pending.pop()).children
        if part.type in ("identifier", "type_identifier") and part.text.decode() == old:
            places.append((part.start_byte - node.start_byte, part.end_byte - node.start_byte))
    for start, end in sorted(places, reverse=True):
        text[start:end] = new.encode()
    return bytes(text)


def as_answer_class(code: str, package: str, name: str, base: str) -> str | None:
    """A whole file whose class extends `base`, with only its package and that class's name changed; or None."""
    top = _top_level(code)
    for node in top:
        parent = node.child_by_field_name("superclass")
        if parent and parent.text.decode().endswith(base):
            kept = (_renamed(part, _name(node), name) for part in top if part.type != "package_declaration")
            old = [part.named_children[-1].text.decode() for part in top if part.type == "package_declaration"]
            sibling = f"import com.aixcode.autoTest.{base};" if old == ["com.aixcode.autoTest"] else ""
            return f"package {package};{sibling}\n" + b"\n".join(kept).decode()
    return None


def as_overrides(code: str, inherited: Collection[str], name: str) -> tuple[list[str], str]:
    """An answer's imports, and its members with the `inherited` methods made public and not static.

    A class around the whole answer is taken off, and its uses become `name`.
    Static helpers that call such a method stop being static too.
    """
    source = code.encode()
    top = [node for node in _top_level(code) if "comment" not in node.type]
    imports = [node.text.decode() for node in top if node.type == "import_declaration"]
    rest = [node for node in top if node.type not in ("import_declaration", "package_declaration")]
    if len(rest) == 1 and rest[0].type == "class_declaration" and not rest[0].has_error:
        source = _renamed(rest[0].child_by_field_name("body"), _name(rest[0]), name)[1:-1]
    else:
        source = source[rest[0].start_byte :] if rest else b""

    opening = b"class A {"
    wrapped = _top_level((opening + source).decode() + "\n}")
    methods = [node for node in (_members(wrapped[0]) if wrapped else ()) if node.type == "method_declaration"]
    words = [set(re.findall(r"[\w$]+", method.text.decode())) for method in methods]
    changed = {name for name in map(_name, methods) if name in inherited}
    while callers := {_name(method) for method, used in zip(methods, words, strict=True) if used & changed} - changed:
        changed |= callers
    text = bytearray(opening + source)
    for method in reversed([method for method in methods if _name(method) in changed]):
        for word in reversed([word for word in _modifiers(method) if word.type in {"static", *_ACCESS}]):
            del text[word.start_byte : word.end_byte]
        text[method.start_byte : method.start_byte] = b" public "
    return imports, text[len(opening) :].decode()
