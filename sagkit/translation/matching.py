"""Finding a source file's functions, constants, fields and types in its translation, in any naming style."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from sagkit.execution.differential.calls.values import folded
from sagkit.execution.differential.pairing import attribute_name, is_constructor, is_special, possible_names
from sagkit.execution.differential.translations import implied_member
from sagkit.languages.outline import CLASS, FUNCTION, Part, outline, walk
from sagkit.languages.syntax import python_tree
from sagkit.translation.declarations import ENUM, FIELD, MACRO, STATEMENT, TYPE, Declaration, declarations_of
from sagkit.translation.source_file import FileWork

CONSTRUCTOR = "__init__"
# What may stand for a function besides its counterparts, by its name or its key. These are not called as it is.
_STAND_INS = {
    r"~.*|__del__|close|dispose": ("~", "__del__", "close", "dispose"),
    r"operator<<|operator.*char ?\*": ("__str__", "__repr__", "tostring"),
    r"operator ?(int|long|unsigned|double|float)\b.*": ("__int__", "__index__", "__float__"),
    r"compareto": ("__lt__",),
    r"iterator|getenumerator|__iter__": ("__iter__", "iterator", "getenumerator"),
}


def owner_of(part: Part) -> str:
    """The folded name of its class, or "" if it is in none."""
    return folded(part.scopes[-1].name) if part.scopes and part.scopes[-1].is_class else ""


def function_key(function: Part) -> str:
    """The name that the verifier pairs it by. All constructors have one, and so have all destructors."""
    if is_constructor(function):
        return CONSTRUCTOR if owner_of(function) else folded(function.name)
    name = possible_names(function)[0]
    return "~" if name.startswith("~") else f"__{name}__" if is_special(function) else name


def _stand_ins(function: Part) -> list[str]:
    key = function_key(function)
    return [other for pattern, others in _STAND_INS.items() if re.fullmatch(pattern, key) for other in others]


def function_keys(function: Part) -> list[str]:
    """The keys that a translation of `function` may have, the likeliest first."""
    name, *others = possible_names(function)
    names = filter(None, [name, *others])
    return [function_key(function), *(key for own in names for key in (f"__{own}__", own)), *_stand_ins(function)]


def is_stand_in(function: Part, other: Part) -> bool:
    """Whether `other` does the job of `function` in another way, as `__lt__` does that of `compareTo`."""
    return function_key(other) != function_key(function) and function_key(other) in _stand_ins(function)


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
    by_key, classes = defaultdict(list), {owner_of(function) for function in functions} - {""}
    for other in translated:
        # A special method's translation has it among its own keys, as `toString` has `__str__`.
        special = (f"for {key}" for key in function_keys(other) if key.startswith("__"))
        for key in {function_key(other), other.name, *special}:
            by_key[owner_of(other) if owner_of(other) in classes else "", key].append(other)
    groups = defaultdict(list)
    for function in functions:
        prefixed = [folded(scope.name + function.name) for scope in function.scopes[-1:] if not scope.is_class]
        keys = [*function_keys(function), *prefixed, f"for {function_key(function)}"]
        # An operator may have joined the class of one of its operands.
        operands = " ".join(own.type for own in function.parameters if function.name.startswith("operator"))
        owners = [owner_of(function), *map(folded, re.findall(r"\w+", operands)), ""]
        for key, owner in product([names[function]] if function in names else keys, owners):
            found = by_key.get((owner, key), [])
            if found and (key != attribute_name(function) or _arity(function) in map(_arity, found)):
                groups[owner, key].append(function)
                break
    return {
        ours: theirs
        for place, group in groups.items()
        for ours, theirs in _paired(group, by_key[place], target == "python").items()
    }


def is_idle_constructor(function: Part) -> bool:
    """Whether it takes nothing and at most sets Python's fields, so that a translation may do without it."""
    idle = r"[^(]*\(\s*\)\s*\{\s*}|def __init__\(self\)[^:]*:(\s+self\.\w+[^=\n]*=.*)+"
    return function_key(function) == CONSTRUCTOR and bool(re.fullmatch(idle, function.text))


def implied(functions: Sequence[Part], text: str) -> dict[Part, Part]:
    """The class in the Python `text` for each function that needs no `def`: its constructor, a getter or a setter."""
    classes = {folded(part.name): part for part in walk(outline(text, "python")) if part.kind == CLASS}
    made = {name for name, part in classes.items() if re.search(r"dataclass|NamedTuple", part.text)}
    return {
        part: classes[owner_of(part)]
        for part in functions
        if owner_of(part) in (made if is_constructor(part) else classes) and implied_member(part, text)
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
    values = {(owner_of(part), part.name) for part in walk(parts) if part.kind == CLASS}
    for declaration in declarations_of(text, parts, language):
        values |= {(owner_of(declaration.part), declaration.name)}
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
        return declaration.kind == STATEMENT or is_free or (owner_of(declaration.part), name) in values

    return [declaration for declaration in [*_types(work), *work.declarations] if not is_there(declaration)]
