"""What must be known of Java source to compile and start it."""

import re
from collections.abc import Collection
from typing import Any

from sagkit.languages.syntax import parser_of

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


def entry_point(code: str) -> tuple[str, str]:
    """The file name that javac demands, and the class that has `main`."""
    top = parser_of("java").parse(code.encode()).root_node.named_children
    public = [_name(node) for node in top if any(word.type == "public" for word in _modifiers(node))]
    package = [node.named_children[-1].text.decode() + "." for node in top if node.type == "package_declaration"]
    mains = [_name(node) for node in top if any(_name(member) == "main" for member in _members(node))]
    file, main = (
        (public or ["Main"])[0],
        "".join(package[:1]) + min(mains or ["Main"], key=lambda name: name not in public),
    )
    return (f"{file}.java", main) if _NAME.fullmatch(file) and _NAME.fullmatch(main) else ("Main.java", "Main")


def imports_and_methods(code: str) -> tuple[list[str], set[str]]:
    """A file's import lines, and the names of its classes' members."""
    top = parser_of("java").parse(code.encode()).root_node.named_children
    imports = [node.text.decode() for node in top if node.type == "import_declaration"]
    return imports, {_name(member) for node in top for member in _members(node)}


def as_overrides(code: str, inherited: Collection[str]) -> tuple[list[str], str]:
    """An answer's imports, and its members with the `inherited` methods made public and not static.

    A class around the whole answer is taken off. Static helpers that call such a method stop being static too.
    """
    source = code.encode()
    top = [node for node in parser_of("java").parse(source).root_node.named_children if "comment" not in node.type]
    imports = [node.text.decode() for node in top if node.type == "import_declaration"]
    rest = [node for node in top if node.type not in ("import_declaration", "package_declaration")]
    if len(rest) == 1 and rest[0].type == "class_declaration" and not rest[0].has_error:
        source = rest[0].child_by_field_name("body").text[1:-1]
    else:
        source = source[rest[0].start_byte :] if rest else b""

    opening = b"class A {"
    wrapped = parser_of("java").parse(opening + source + b"\n}").root_node.named_children
    methods = [node for node in _members(wrapped[0]) if node.type == "method_declaration"]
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
