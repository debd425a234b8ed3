"""Adding the imports that a Python translation lacks, from the user's other files and the standard library."""

import keyword
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from sagkit.languages.faults import UNDEFINED, names_defined, static_faults
from sagkit.languages.outline import CLASS, FUNCTION, outline
from sagkit.translation.matching import defined_values

_STANDARD = {
    "collections": "Counter OrderedDict defaultdict deque namedtuple",
    "dataclasses": "dataclass",
    "enum": "Enum IntEnum",
    "typing": "Any Dict List Optional Set Tuple Union",
}
# What must stay at the top of a module: comments, a docstring and imports from `__future__`.
_TOP = re.compile(r'(?:(?:(?:#.*)?\n)*(?:"{3}(?s:.*?)"{3}|\'{3}(?s:.*?)\'{3}|from __future__ .*)[ \t]*\n)*')


def undefined_names(text: str) -> list[str]:
    with names_defined(()):  # A run that is searching takes other functions' names for granted.
        return [fault.message.split("'")[1] for fault in static_faults(text, "python") if fault.kind == UNDEFINED]


def module_name(path: str) -> str:
    """The name by which Python imports a file, with the output folder on its path."""
    return ".".join(PurePosixPath(path).with_suffix("").parts)


@lru_cache(maxsize=2**10)
def exported_names(text: str) -> frozenset[str]:
    named = {part.name for part in outline(text, "python") if part.kind in (FUNCTION, CLASS)}
    return frozenset(named | {name for owner, name in defined_values(text, "python") if not owner})


def _statement(module: str, names: Sequence[str]) -> str:
    """With no `names`, the module itself is imported. A file's name need not be one that `import` can spell."""
    package, _, last = module.rpartition(".")
    if not all(word.isidentifier() and not keyword.iskeyword(word) for word in module.split(".")):
        loaded = f'__import__("importlib").import_module({module!r})'
        return "\n".join(f"{name} = {loaded}.{name}" for name in names) or f"{last} = {loaded}"
    return (
        f"from {module} import {', '.join(names)}" if names else f"from {package} " * bool(package) + f"import {last}"
    )


def with_imports(text: str, modules: Sequence[tuple[str, str]]) -> str:
    """Import each undefined name that one of the `modules`, given as paths and texts, or Python's library has."""
    whole, members = list[str](), defaultdict(list)
    for name in sorted(undefined_names(text)):
        exporters = [module_name(path) for path, code in modules if name in exported_names(code)]
        # A Java class with only static members may have become a module.
        namesakes = [module_name(path) for path, _ in modules if PurePosixPath(path).stem == name]
        standard = [module for module, names in _STANDARD.items() if name in names.split()]
        if exporters or (standard and not namesakes):
            members[(exporters or standard)[0]].append(name)
        elif namesakes or (name in sys.stdlib_module_names and f"{name}." in text):
            whole.append(namesakes[0] if namesakes else name)
    lines = [*(_statement(module, ()) for module in whole), *(_statement(*pair) for pair in sorted(members.items()))]
    top = match.end() if (match := _TOP.match(text)) else 0
    gap = "\n" if text.startswith(("import ", "from ", "\n"), top) else "\n\n\n"
    return text[:top] + "\n".join(lines) + gap + text[top:] if lines else text
