"""Writing the imports that Python code lacks."""

import math
import re
import sys
from collections.abc import Sequence

from sagkit.languages.faults import UNDEFINED, names_defined, static_faults

STANDARD_NAMES = {
    "collections": "Counter OrderedDict defaultdict deque namedtuple",
    "dataclasses": "dataclass",
    "enum": "Enum IntEnum",
    "typing": "Any Dict List Optional Set Tuple Union",
}
# What must stay at the top of a module: comments, a docstring and imports from `__future__`.
_TOP = re.compile(r'(?:(?:(?:#.*)?\n)*(?:"{3}(?s:.*?)"{3}|\'{3}(?s:.*?)\'{3}|from __future__ .*)[ \t]*\n)*')


def _unknown_names(text: str) -> list[str]:
    return [fault.message.split("'")[1] for fault in static_faults(text, "python") if fault.kind == UNDEFINED]


def undefined_names(text: str) -> list[str]:
    with names_defined(()):  # A run that is searching takes other functions' names for granted.
        return _unknown_names(text)


def import_statement(module: str, names: Sequence[str], alias: str = "") -> str:
    """With no `names`, the module itself is imported, under any `alias`."""
    package, _, last = module.rpartition(".")
    whole = f"from {package} " * bool(package) + f"import {last}" + f" as {alias}" * (alias not in ("", last))
    return f"from {module} import {', '.join(names)}" if names else whole


def with_lines_on_top(text: str, lines: Sequence[str], gap: str = "\n\n\n") -> str:
    top = match.end() if (match := _TOP.match(text)) else 0
    gap = "\n" if text.startswith(("import ", "from ", "\n"), top) else gap
    return text[:top] + "\n".join(lines) + gap + text[top:] if lines else text


def is_used_as_module(name: str, text: str) -> bool:
    return name in sys.stdlib_module_names and f"{name}." in text


def with_guessed_imports(text: str) -> str:
    """Import the undefined names from the standard library. A `gcd` may be meant as another, so run the result."""
    names = [] if text[:1].isspace() else sorted(_unknown_names(text))
    exports = {module: members.split() for module, members in STANDARD_NAMES.items()}
    exports["math"] = [name for name in names if callable(getattr(math, name, None))]
    used = {module: [name for name in names if name in members] for module, members in exports.items()}
    lines = [import_statement(name, []) for name in names if is_used_as_module(name, text)]
    return with_lines_on_top(text, lines + [import_statement(*pair) for pair in used.items() if pair[1]], "\n")
