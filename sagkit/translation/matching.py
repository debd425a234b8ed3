"""Finding a source file's functions, constants, fields and types in its translation, in any naming style."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from sagkit.execution.differential.pairing import is_constructor
from sagkit.languages.outline import CLASS, FUNCTION, Part, outline, walk
from sagkit.languages.syntax import python_tree
from sagkit.translation.declarations import ENUM, FIELD, MACRO, STATEMENT, TYPE, Declaration, declarations_of
from sagkit.translation.source_file import FileWork

CONSTRUCTOR = "__init__"
# Each line has the names that one special method goes by.
_SPECIAL_METHODS = """
~ __del__ close Dispose
toString __str__ __repr__ operator<<
equals __eq__ operator==
hashCode GetHashCode __hash__
compareTo __lt__ operator<
iterator GetEnumerator __iter__
size __len__
length __len__
__ne__ operator!=
__gt__ operator>
__le__ operator<=
__ge__ operator>=
__add__ operator+
__sub__ __neg__ operator-
__mul__ __rmul__ operator*
__truediv__ __floordiv__ operator/
__iadd__ operator+=
__isub__ operator-=
__imul__ operator*=
__getitem__ operator[]
__call__ operator()
"""


def folded(name: str) -> str:
    return name if name.startswith("__") and name.endswith("__") else name.replace("_", "").lower()


_SYNONYMS = {
    folded(name): list(map(folded, line.split())) for line in _SPECIAL_METHODS.splitlines() for name in line.split()
}


def _owner(part: Part) -> str:
    return folded(part.scopes[-1].name) if part.scopes and part.scopes[-1].is_class else ""


def function_key(function: Part) -> str:
    """A function's folded name. All constructors have one, and so have all destructors."""
    if _owner(function) and is_constructor(function):
        return CONSTRUCTOR
    return "~" if function.name.startswith("~") else folded(function.name)


def function_keys(function: Part) -> list[str]:
    """The keys that a translation of `function` may have, the likeliest first."""
    key = function_key(function)
    return [key, *_SYNONYMS.get(key, ())]


def _accepts(function: Part, count: int) -> bool:
    """Whether it can be called with `count` arguments."""
    plain = [parameter for parameter in function.parameters if not re.match(r"\*\*?$|params |.*\.\.\.", parameter.type)]
    has_rest = len(plain) < len(function.parameters) or bool(re.match(r"[^(]*\([^)]*\*\w", function.text))
    needed = sum(bool(parameter.name) and not parameter.is_optional for parameter in plain)
    return needed <= count and (has_rest or count <= len(plain))


def _arity(function: Part) -> int:
    return len(function.parameters)


def _paired(overloads: Sequence[Part], found: Sequence[Part], can_merge: bool) -> dict[Part, Part]:
    """Pair overloads with translations in order, and by how many parameters they have."""
    if len(overloads) == 1:
        return {overloads[0]: found[-1]}
    if sorted(map(_arity, overloads)) == sorted(map(_arity, found)):
        return dict(zip(sorted(overloads, key=_arity), sorted(found, key=_arity), strict=True))
    if len(overloads) == len(found):
        return dict(zip(overloads, found, strict=True))
    fitting = {count: [other for other in found if _accepts(other, count)] for count in set(map(_arity, overloads))}
    pairs, used = {}, set()
    for overload in overloads:
        fits = fitting[_arity(overload)]
        unused = [other for other in fits if other.span not in used]
        # One translation may stand for several, by optional parameters or, in Python, by looking at types.
        merged = [other for other in fits if (can_merge and len(fits) == 1) or _arity(other) != _arity(overload)]
        if candidates := unused or merged:
            pairs[overload] = candidates[0]
            used.add(candidates[0].span)
    return pairs


def located(
    functions: Sequence[Part], translated: Sequence[Part], names: Mapping[Part, str], target: str
) -> dict[Part, Part]:
    """The `translated` function for each source function that has one. `names` has any that a translator knows."""
    by_key, classes = defaultdict(list), {_owner(function) for function in functions} - {""}
    for other in translated:
        for key in {function_key(other), folded(other.name)}:
            by_key[_owner(other) if _owner(other) in classes else "", key].append(other)
    groups = defaultdict(list)
    for function in functions:
        keys = [folded(names[function])] if function in names else function_keys(function)
        places = ((owner, key) for key in keys for owner in (_owner(function), ""))
        if place := next((place for place in places if place in by_key), None):
            groups[place].append(function)
    return {
        ours: theirs
        for place, group in groups.items()
        for ours, theirs in _paired(group, by_key[place], target == "python").items()
    }


def is_idle_constructor(function: Part) -> bool:
    """Whether it takes nothing and does nothing, so that a translation may do without it."""
    return function_key(function) == CONSTRUCTOR and bool(re.search(r"^[^(]*\(\s*\)\s*\{\s*}$", function.text))


def made_constructors(functions: Sequence[Part], text: str) -> dict[Part, Part]:
    """The class in the Python `text` for each of the constructors that a dataclass or a named tuple stands for."""
    classes = (part for part in walk(outline(text, "python")) if part.kind == CLASS)
    made = {folded(part.name): part for part in classes if re.search(r"dataclass|NamedTuple", part.text)}
    return {
        part: made[_owner(part)] for part in functions if function_key(part) == CONSTRUCTOR and _owner(part) in made
    }


def _python_values(nodes: Sequence[ast.AST], owner: str) -> Iterator[tuple[str, str]]:
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            yield owner, node.name
            yield from _python_values(node.body, node.name)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            stored = (inner for inner in ast.walk(node) if isinstance(inner, ast.Attribute))
            yield from ((owner, inner.attr) for inner in stored if owner and isinstance(inner.ctx, ast.Store))
            yield from [(owner, node.name)] * any("property" in ast.unparse(mark) for mark in node.decorator_list)
        elif isinstance(node, ast.alias):
            yield owner, node.asname or node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield owner, node.id if isinstance(node, ast.Name) else node.attr
        else:
            yield from _python_values(list(ast.iter_child_nodes(node)), owner)


def defined_values(text: str, language: str) -> set[tuple[str, str]]:
    """The class, or "", and the name of all that a file defines, other than functions."""
    if language == "python":
        return set(_python_values(tree.body, "")) if (tree := python_tree(text)) else set()
    parts = outline(text, language)
    values = {(_owner(part), part.name) for part in walk(parts) if part.kind == CLASS}
    for declaration in declarations_of(text, parts, language):
        values |= {(_owner(declaration.part), declaration.name)}
        values |= {(declaration.name, member) for member, _ in declaration.members}
    # A record declares its fields in its heading.
    records = (part for part in walk(parts) if part.kind == CLASS and "(" in part.text)
    return values | {(part.name, word) for part in records for word in re.findall(r"(\w+)\s*[,)]", part.text)}


def _types(work: FileWork) -> Iterator[Declaration]:
    """The classes that a translation needs. One with only functions and constants may become a module."""
    with_state = {declaration.part for declaration in work.declarations if declaration.kind == FIELD}
    enums = {declaration.part for declaration in work.declarations if declaration.kind == ENUM}
    for part in walk(work.parts):
        if part.kind == CLASS and part.name and part not in enums:
            keys = [function_key(member) for member in part.members if member.kind == FUNCTION]
            has_constants = any(re.search(r"\b(static|const)\b", member.text) for member in part.members)
            if (
                with_state.intersection(part.members)
                or not (keys or has_constants)
                or "(" in part.text.split(part.name)[-1]
            ):
                yield Declaration(part, TYPE, part.name)


def lacking(work: FileWork, text: str, translated: Sequence[Part]) -> list[Declaration]:
    """The source's named declarations that the translation `text`, which has the `translated` functions, lacks."""
    values = {(folded(owner), folded(name)) for owner, name in defined_values(text, work.target)}
    names = {name for _, name in values}
    classes = {folded(part.name) for part in walk(work.parts) if part.kind == CLASS}
    free = {name for owner, name in values if owner not in classes}
    callables = {function_key(function) for function in translated}

    def is_there(declaration: Declaration) -> bool:
        name = folded(declaration.name)
        if declaration.kind == ENUM:  # Its members may have become plain constants.
            return all(folded(member) in names for member, _ in declaration.members)
        if declaration.kind in (TYPE, MACRO):
            return name in names or (declaration.kind == MACRO and name in callables) or not name
        is_free = name in free and declaration.kind != FIELD
        return declaration.kind == STATEMENT or is_free or (_owner(declaration.part), name) in values

    return [declaration for declaration in [*_types(work), *work.declarations] if not is_there(declaration)]
