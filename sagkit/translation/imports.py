"""Adding the imports that a Python translation lacks, from the user's other files and the standard library."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from sagkit.languages.imports import (
    STANDARD_NAMES,
    import_statement,
    is_used_as_module,
    undefined_names,
    with_lines_on_top,
)
from sagkit.languages.outline import CLASS, FUNCTION, outline
from sagkit.languages.syntax import python_tree
from sagkit.translation.matching import defined_values


def module_name(path: str) -> str:
    """The name by which Python imports a file, with the output folder on its path."""
    return ".".join(PurePosixPath(path).with_suffix("").parts)


@lru_cache(maxsize=2**10)
def bound_names(text: str) -> frozenset[str]:
    """A module's global names."""
    return exported_names(text) | {name for owner, name in defined_values(text, "python") if not owner}


@lru_cache(maxsize=2**10)
def exported_names(text: str) -> frozenset[str]:
    """The names that a module defines, without those that it only imports."""
    named = {part.name for part in outline(text, "python") if part.kind in (FUNCTION, CLASS)}
    aliases = (node for node in ast.walk(python_tree(text) or ast.Pass()) if isinstance(node, ast.alias))
    values = {name for owner, name in defined_values(text, "python") if not owner}
    return frozenset(named | (values - {alias.asname or alias.name for alias in aliases}))


def with_imports(text: str, modules: Sequence[tuple[str, str]]) -> str:
    """Import each undefined name that one of the `modules`, given as paths and texts, or Python's library has."""
    whole, members = list[str](), defaultdict(list)
    for name in sorted(undefined_names(text)):
        exporters = [module_name(path) for path, code in modules if name in exported_names(code)]
        # A Java class with only static members may have become a module.
        namesakes = [module_name(path) for path, _ in modules if PurePosixPath(path).stem == name]
        standard = [module for module, names in STANDARD_NAMES.items() if name in names.split()]
        if exporters or (standard and not namesakes):
            members[(exporters or standard)[0]].append(name)
        elif namesakes or is_used_as_module(name, text):
            whole.append(namesakes[0] if namesakes else name)
    pairs = [*((module, []) for module in whole), *sorted(members.items())]
    return with_lines_on_top(text, [import_statement(module, names) for module, names in pairs])
