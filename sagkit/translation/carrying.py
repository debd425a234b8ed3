"""Writing simple constants, variables, fields and enums in another language, with no model."""

import json
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sagkit.languages.layout import INDENT
from sagkit.languages.outline import Part
from sagkit.translation.constants import value_of
from sagkit.translation.declarations import CONSTANT, ENUM, FIELD, VARIABLE, Declaration

_TYPE_WORDS = {
    list: r"\[|\b(?:vector|array|deque|\w*List)\b|\.\.\.",
    dict: r"\b(?:(?:unordered_)?map|\w*Map|\w*Dictionary)\b",
    set: r"\b(?:(?:unordered_)?set|\w*Set)\b",
    object: "<",
    str: r"(?<!unsigned )\bchar\b|\b(?:[Ss]tring(?:_view)?|Character)\b",
    bool: r"\b(?:bool|[Bb]oolean)\b",
    float: r"(?i)\b(?:double|float)\b",
    int: r"(?i)\b(?:u?(?:int|long|short)|integer|s?byte|unsigned|size_t|u?int\d+_t)\b",
}
_EMPTY_COLLECTION = re.compile(r"new (?:ArrayList|HashMap|HashSet|List|Dictionary)\s*<[^()]*>\s*\(\)|\{\s*}|")
_TYPE_NAMES = {
    "cpp": {bool: "bool", int: "int", float: "double", str: "string", "long": "long long"},
    "java": {bool: "boolean", int: "int", float: "double", str: "String", "long": "long"},
    "csharp": {bool: "bool", int: "int", float: "double", str: "string", "long": "long"},
}
_MODIFIERS = {
    "cpp": {CONSTANT: "static inline const ", VARIABLE: "static inline ", FIELD: ""},
    "java": {CONSTANT: "static final ", VARIABLE: "static ", FIELD: ""},
    "csharp": {CONSTANT: "public const ", VARIABLE: "public static ", FIELD: "public "},
}


class Carried(NamedTuple):
    """A declaration's `code` in the target language, and the `value` of all but an enum."""

    declaration: Declaration
    code: str
    value: Any = None


def python_type(declared: str) -> type:
    """The Python type that stands for a C++, Java or C# type, or `object` if none does."""
    if re.fullmatch(r"(const )?char\s*(\*|\[\s*])\s*(const)?\s*", declared):
        return str
    collection = declared.partition("<")[0] + "<" * ("<" in declared) + "[" * declared.endswith("]")
    found = next((kind for kind, words in _TYPE_WORDS.items() if re.search(words, collection)), object)
    return object if "*" in declared else found


def _converted(value: Any, declared: str, language: str) -> Any:
    """The value as a variable of the `declared` type holds it. Raises ValueError if it might be changed otherwise."""
    if isinstance(value, list) and language != "python":
        items = re.sub(r"\[[^]]*]", "", declared, count=1) if "[" in declared else declared.partition("<")[2][:-1]
        if python_type(declared) is not list:
            raise ValueError(declared)
        return [_converted(item, items, language) for item in value]
    if value is None or declared in ("", "auto", "var"):
        return value
    kind = python_type(declared)
    value = kind(value) if kind in (int, float) and type(value) in (int, float) else value
    bits = 7 if re.search("byte|8_t|char", declared) else 15 if re.search("short|16_t", declared) else 31
    bits = 63 if re.search("long|64_t|size_t", declared) else bits
    is_unsigned = bool(re.search(r"\bu(nsigned|int|long|short)|size_t", declared))
    if type(value) is not kind or (
        kind is int and not (is_unsigned - 1) * 2**bits <= value < 2 ** (bits + is_unsigned)
    ):
        raise ValueError(declared)
    return value


def initial_value(declaration: Declaration, language: str, known: Mapping[str, Any]) -> Any:
    """A variable's first value, which is its type's zero if it is given none."""
    declared, code, kind = declaration.type.strip(), declaration.value, python_type(declaration.type.strip())
    is_reference = "*" in declared or (language != "cpp" and kind not in (int, float, bool))
    if not code and is_reference and declared != "char":
        return None
    if (
        kind in (list, dict, set)
        and "[" not in declared
        and "array" not in declared
        and _EMPTY_COLLECTION.fullmatch(code)
    ):
        return kind()
    if not code and kind in (int, float, bool, str):
        return "\0" if declared == "char" else kind()
    array = re.fullmatch(r"(?:new )?([\w ]+)\[([^]]+)]", code if code.startswith("new ") else declared)
    size = value_of(array[2], language, known) if array else None
    if array and code in ("", array[0]) and python_type(array[1]) in (int, float, bool) and size in range(2**24):
        return [python_type(array[1])()] * int(size or 0)
    value = value_of(re.sub(r"^new [\w ]*(\[])+", "", code), language, known)
    if isinstance(value, list) and (size not in (None, len(value)) or re.search(r"]\[\w|\barray\b", declared)):
        raise ValueError(code)  # C++ would fill the rest with zeros.
    return _converted(value, declared, language)


def python_code(value: Any) -> str:
    """A long list of one value is written as a product."""
    if isinstance(value, list) and len(value) > 8 and not isinstance(value[0], list) and len({*map(repr, value)}) == 1:
        return f"{value[:1]} * {len(value)}"
    return repr(value)


def _variable(declaration: Declaration, value: Any, target: str) -> str:
    """Raises LookupError for anything but a number, a boolean or a text, unless the target is Python."""
    if target == "python":
        return f"{declaration.name} = {python_code(value)}"
    is_long = type(value) is int and bool(re.search("long|64_t", declaration.type) or not -(2**31) <= value < 2**31)
    name, literal = _TYPE_NAMES[target]["long" if is_long else type(value)], json.dumps(value) + "L" * is_long
    if declaration.type == "char":
        name, literal = "char", f"(char) {ord(value)}"
    return f"{_MODIFIERS[target][declaration.kind]}{name} {declaration.name} = {literal};"


def enum_values(declaration: Declaration, language: str, known: Mapping[str, Any]) -> dict[str, int]:
    """The number of each member. Raises ValueError unless all are certain."""
    numbers, number = dict[str, int](), -1
    for member, code in declaration.members:
        if language == "java" and code:
            raise ValueError(code)
        number = _converted(value_of(code, language, {**known, **numbers}), "long", language) if code else number + 1
        numbers[member] = number
    return numbers


def _enum(declaration: Declaration, language: str, target: str, known: dict[str, Any]) -> str:
    """Raises ValueError for an enum with fields or methods. Its members are added to the `known` constants."""
    numbers = enum_values(declaration, language, known)
    is_counted, name = list(numbers.values()) == list(range(len(numbers))), declaration.name
    if declaration.value or not numbers or any(map(keyword.iskeyword, numbers if target == "python" else ())):
        raise ValueError(name)
    known |= {} if declaration.type else numbers
    if target == "python":
        members = [f"{INDENT * bool(name)}{member} = {number}" for member, number in numbers.items()]
        unscoped = [f"{member} = {name}.{member}" for member in numbers if not declaration.type]
        return "\n".join([f"class {name}(IntEnum):", *members, *[""] * bool(unscoped), *unscoped] if name else members)
    if not name or (target == "java" and not is_counted):
        raise ValueError(name)
    listed = ", ".join(member if is_counted else f"{member} = {number}" for member, number in numbers.items())
    return f"{'public ' * (target == 'csharp')}enum {name} {{ {listed} }}{';' * (target == 'cpp')}"


def carried(declarations: Sequence[Declaration], source: str, target: str) -> dict[Part, list[Carried]]:
    """Those of a file's `declarations` that can be written for certain. A value may use the constants before it.

    A variable that is declared twice, as in two branches of an `#if` or in two classes, is left out.
    """
    found, known = defaultdict(list), dict[str, Any]()
    counts = Counter(declaration.name for declaration in declarations if declaration.kind in (CONSTANT, VARIABLE))
    for declaration in declarations:
        if counts[declaration.name] > 1 and declaration.kind != FIELD:
            continue
        with suppress(ValueError, LookupError):
            if declaration.kind == ENUM:
                found[declaration.part].append(Carried(declaration, _enum(declaration, source, target, known)))
            elif declaration.kind in (CONSTANT, VARIABLE, FIELD):
                value = initial_value(declaration, source, known)
                known |= {declaration.name: value} if declaration.kind == CONSTANT else {}
                if not (target == "python" and keyword.iskeyword(declaration.name)):
                    found[declaration.part].append(Carried(declaration, _variable(declaration, value, target), value))
    return {part: items for part, items in found.items() if items}
