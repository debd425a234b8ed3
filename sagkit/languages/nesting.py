"""How deep in functions, loops and conditions each word of a program is, whatever its layout."""

from typing import Any

from sagkit.languages.outline import source_tree
from sagkit.languages.table import LANGUAGES
from sagkit.languages.tokens import token_spans

_BODIES = ("body", "consequence")


def _is_nested(parent: Any, number: int) -> bool:
    """`else if` continues a condition, and is no deeper than it."""
    child, field = parent.children[number], parent.field_name_for_child(number)
    is_else = parent.type == "else_clause" or (field == "alternative" and not child.type.endswith("_clause"))
    is_branch = field in _BODIES or (is_else and child.is_named and child.type != "if_statement")
    return is_branch and not parent.type.endswith("expression")


def nesting_depths(code: str, language: str | None) -> list[int]:
    """The depth of each lexical token. All are 0 in a language that has no grammar."""
    entry, depths = LANGUAGES.get(language or ""), [0] * len(code.encode())
    root = source_tree(code, language) if language and entry and entry.nodes else None
    pending = [(root, 0)] if root else []
    while pending:
        node, depth = pending.pop()
        depths[node.start_byte : node.end_byte] = [depth] * (node.end_byte - node.start_byte)
        pending += ((child, depth + _is_nested(node, number)) for number, child in enumerate(node.children))
    return [depths[len(code[:start].encode())] for start, _ in token_spans(code)]
