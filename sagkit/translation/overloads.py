"""Separating Python functions of one name, of which Python would keep only the last."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from sagkit.languages.layout import INDENT
from sagkit.languages.outline import Part, Scope
from sagkit.translation.carrying import python_type

# Python's own ways to define one name several times.
_DELIBERATE = re.compile(r"^@.*\b(?:overload|register|setter|deleter|property)\b", re.MULTILINE)


class Separated(NamedTuple):
    """The new `text`, each source function's new name, and those functions that their old name no longer reaches."""

    text: str
    names: dict[Part, str]
    renamed: set[Part]


def _patterns(function: Part) -> list[tuple[str, ...]]:
    """The `match` patterns of its arguments, for each number of them that it takes."""
    kinds = [
        python_type(re.sub(r"&|\b(const|final) ", "", parameter.type).strip()) for parameter in function.parameters
    ]
    patterns = tuple("_" if kind is object else f"{kind.__name__}()" for kind in kinds)
    needed = sum(not parameter.is_optional for parameter in function.parameters)
    return [patterns[:size] for size in range(needed, len(patterns) + 1)]


def _cases(overloads: Sequence[Part]) -> tuple[dict[tuple[str, ...], Part], set[Part]]:
    """The overload for each pattern, the narrowest first, and the overloads whose arguments look like another's."""
    cases, hidden = dict[tuple[str, ...], Part](), set()
    for overload in overloads:
        patterns = _patterns(overload)
        if overload.scopes != overloads[0].scopes or any(pattern in cases for pattern in patterns):
            hidden.add(overload)
        else:
            cases |= dict.fromkeys(patterns, overload)
    cases = dict(sorted(cases.items(), key=lambda case: (case[0].count("_"), case[0].count("int()"))))
    sizes, ordered = [len(pattern) for pattern in cases], {}
    for pattern, overload in cases.items():
        ordered[("_",) * len(pattern) if sizes.count(len(pattern)) == 1 else pattern] = overload
    for pattern, overload in list(ordered.items()):  # An integer may be given for a decimal.
        ordered.setdefault(tuple("int() | float()" if item == "float()" else item for item in pattern), overload)
    return ordered, hidden


def _dispatcher(function: Part, cases: Mapping[tuple[str, ...], str]) -> str:
    own = "self, " * bool(re.search(r"def \w+\(\s*self\b", function.text))
    owner = "".join(f"{scope.name}." for scope in function.scopes)
    lines = ["match args:"]
    for pattern, name in cases.items():
        lines += [f"{INDENT}case [{', '.join(pattern)}]:", f"{INDENT * 2}return {owner}{name}({own}*args)"]
    lines.append(f'raise TypeError("{function.name} has no overload for these arguments")')
    heading = "@staticmethod\n" * bool(owner and not own) + f"def {function.name}({own}*args):"
    return "\n".join([heading, *(INDENT + line for line in lines)])


def separated(text: str, pairs: Mapping[Part, Part]) -> Separated:
    """Number the translations that share a name, and give that name to a function that chooses by its arguments.

    `pairs` has the translation in `text` of each source function. Functions of one name from different namespaces
    or classes are no overloads, so each is named after its own, and the calls in that go to it.
    """
    groups, taken, code = defaultdict[str, dict[Part, Part]](dict), set(re.findall(r"\w+", text)), text.encode()
    for function, other in pairs.items():
        if not _DELIBERATE.search(other.text):
            groups[other.full_name].setdefault(other, function)
    names, renamed, endings = dict[Part, str](), set[Part](), dict[Part, str]()
    calls = defaultdict[tuple[Scope, ...], dict[str, str]](dict)
    for group in (group for group in groups.values() if len(group) > 1):
        last, (cases, hidden) = max(group, key=lambda other: other.span), _cases(list(group.values()))
        stem = f"_{last.name.strip('_')}" if last.name.startswith("__") else last.name
        numbered = (name for number in count(1) if (name := f"{stem}_{number}") not in taken)
        names |= zip(group.values(), numbered, strict=False)
        renamed |= hidden
        scopes = defaultdict(list)
        for function in group.values():
            scopes[function.scopes].append(function)
        for scope, (function, *others) in scopes.items():
            if len(scopes) > 1 and not others:
                prefixed = "_".join([*re.findall(r"\w+", " ".join(own.name for own in scope)), stem])
                names[function] = calls[scope][last.name] = names[function] if prefixed in taken else prefixed
                renamed.add(function)
        endings[last] = _dispatcher(last, {pattern: names[overload] for pattern, overload in cases.items()})
    pieces, done = list[str](), 0
    sources = {other: function for function, other in reversed(list(pairs.items()))}
    for other, function in sorted(sources.items(), key=lambda pair: pair[0].span):
        start, end = other.span
        body = code[start:end].decode()
        if function in names:
            body = re.sub(rf"\bdef\s+{other.name}\b", f"def {names[function]}", body, count=1)
        for old, new in calls[function.scopes].items():
            body = re.sub(rf"(?<![\w.]){old}(?=\()", new, body)
        if other in endings:
            indent = code[code.rfind(b"\n", 0, start) + 1 : start].decode()
            body += "\n" * (2 if indent else 3) + textwrap.indent(endings[other], indent)
        pieces += [code[done:start].decode(), body]
        done = end
    return Separated("".join(pieces) + code[done:].decode(), names, renamed)
