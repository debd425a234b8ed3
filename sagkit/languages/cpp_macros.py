"""Hiding from the C++ parser the macros and conditionals that it cannot read. They become spaces, so no byte moves."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from sagkit.languages.syntax import parse_tree

_Span = tuple[int, int]
_NOT_CODE = re.compile(
    rb"""//(?:\\\n|[^\n])*|/\*.*?\*/|^[ \t]*\#(?:\\\r?\n|"[^"\n]*"|//[^\n]*|/\*.*?\*/|[^\n])*"""
    rb"""|R"([^(\s"]{0,16})\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'""",
    re.DOTALL | re.MULTILINE,
)
_MACRO = re.compile(rb"(?<![\w:~.])(?:_*[A-Z][A-Z\d_]{2,}|__declspec|_Pragma|__pragma)\b(?!\s*(?:::|<))")
# Explicit instantiations, and a pointer's annotations.
_UNREADABLE = re.compile(
    rb"\b(?:extern\s+)?template\s+(?:class|struct)\b[^;{]*;|\bextern\s+template\b[^;{]*;"
    rb"|\b(?:absl_(?:nonnull|nullable|nullability_unknown)|_Nonnull|_Nullable)\b"
)
_ATTRIBUTE = re.compile(
    rb"(?i)(?:^|_)(?:API|EXPORT|\w*INLINE|ATTRIBUTE|NODISCARD|DEPRECATED|NOEXCEPT|CONSTEXPR\d*|UNUSED|NAMESPACE|PRAGMA"
    rb"|OVERRIDE|RESTRICT|NULLABLE|NONNULL|GUARDED_BY|LIFETIME|WARNINGS?|DECLS|declspec)(?:_|$)"
)
_SPECIFIERS = rb"(?:static|inline|extern|virtual|explicit|friend|constexpr)"
_BUILT_IN = rb"(?:void|bool|char|int|long|short|float|double|unsigned|signed|auto)\b"
_AT_START = re.compile(rb"(?:^|\b(?:public|protected|private)\s*:|\btemplate\s*<.*>|\b%b)\s*$" % _SPECIFIERS, re.DOTALL)
_WHOLE_DECLARATION = re.compile(
    rb"\s*(?:(?:namespace|class|struct|enum|union|template|using|typedef|public|protected|private|static_assert)\b"
    rb"|%b\b|%b|(?!operator\b)(?:const\s+)?(?!const\b)[\w:]+(?:\s*<[^;]*>)?[\s*&]+[A-Za-z_])" % (_SPECIFIERS, _BUILT_IN)
)
_CONTAINER = re.compile(rb"\b(?:namespace|extern|class|struct|union)\b[^()=]*$")
# What the grammar lacks: `= {}` as a default argument, `new T*[n]`, and `unsigned(n)` as a cast.
_RESPELLINGS = {
    rb"\w\s*=\s*(\{})\s*[,)]": b"0",
    rb"\bnew\s+[\w:<> ]+(\*+)\s*\[": b" ",
    rb"[^\w\s]\s*(un)signed\(\w": b"_",
}
_MAX_HEADING = 2000


def _blanked(source: bytes, spans: list[_Span]) -> bytes:
    text = bytearray(source)
    for start, end in spans:
        text[start:end] = re.sub(rb"[^\n]", b" ", source[start:end])
    return bytes(text)


def _after_brackets(code: bytes, start: int, pair: bytes) -> int:
    """The end of the brackets that open at `start`."""
    depth = 0
    for bracket in re.compile(b"[%b]" % pair).finditer(code, start):
        depth += 1 if bracket[0] == pair[:1] else -1
        if not depth:
            return bracket.end()
    return len(code)


def _is_noise(before: bytes, name: bytes, after: bytes, has_arguments: bool) -> bool:
    """Whether a macro in a heading stands for nothing that the outline needs. `after` has the heading's last sign."""
    if re.search(rb"\b(?:class|struct|union|enum)\s*$", before):
        return bool(re.match(rb"\s*(?:\[\[.*]]\s*)?(?!final\b)\w+[\w\s]*(?::(?!:)|\{)", after))
    if b"=" in re.sub(rb"\([^()]*\)|<[^<>]*>|operator\s*\S+", b"", before.rpartition(b",")[2]):
        return False
    is_attribute = bool(_ATTRIBUTE.search(name))
    if _AT_START.search(before):
        is_alone = after.strip() in (b"}", b"")
        return is_alone or bool(_WHOLE_DECLARATION.match(after) or (is_attribute and re.match(rb"\s*[\w~[]", after)))
    if re.search(rb"\)(?:\s|const|noexcept|override|final|&)*$", before):
        return before.count(b"(") == before.count(b")") and not re.match(rb"\s*[\w*&]+\s*\(", after)
    has_type = re.search(rb"(?:[*&>]|\b(?!const\b|typedef\b|volatile\b|typename\b|using\b|namespace\b)\w+)\s*$", before)
    if re.match(rb"\s*[A-Za-z_]", after):
        return bool(has_type and not has_arguments) or is_attribute
    has_name = re.search(rb"[\w*&>][\s*&]+\w+\s*(?:\[[^]]*]\s*)?$", before) and not re.search(
        _BUILT_IN + rb"\s*$", before
    )
    return is_attribute and bool(has_name and (has_arguments or not re.search(rb"\bconst(?:expr)?\s+\S+\s*$", before)))


def _noise(heading: bytes) -> Iterator[_Span]:
    done = 0
    for macro in _MACRO.finditer(heading):
        start, end = macro.span()
        if opening := re.compile(rb"\s*\(").match(heading, end):
            end = _after_brackets(heading, opening.end() - 1, b"()")
        if start >= done and _is_noise(heading[:start], macro[0], heading[end:], bool(opening)):
            heading, done = _blanked(heading, [(start, end)]), end
            yield start, end


def _without_angles(heading: bytes) -> bytes:
    while (shorter := re.sub(rb"<[^<>]*>", b"", heading)) != heading:
        heading = shorter
    return heading


class _Scan(NamedTuple):
    macros: list[_Span]  # Those to hide. Functions' bodies keep theirs.
    bodies: list[_Span]


def _scan(code: bytes) -> _Scan:
    """Go through the headings in `code`, which has no comments, strings or directives."""
    start, ending, found = 0, re.compile(rb"[;{}]|\Z"), _Scan([], [])
    while start < len(code) and (sign := ending.search(code, start)):
        heading = code[start : sign.end()].lstrip()
        spans = list(_noise(heading)) if len(re.sub(rb"\s+", b" ", heading)) < _MAX_HEADING else []
        start, heading = sign.end() - len(heading), _blanked(heading, spans)
        found.macros.extend((start + first, start + last) for first, last in spans)
        start = sign.end()
        is_function = bool(re.search(rb"\)(?:\s|const|noexcept|override)*\{", heading))
        is_container = _CONTAINER.search(_without_angles(heading)) and not re.search(rb"\benum\b", heading)
        if sign[0] == b"{" and (is_function or not is_container):
            start = _after_brackets(code, sign.start(), b"{}")
            found.bodies.extend([(sign.start(), start)] * is_function)
    return found


def _has_error(source: bytes) -> bool:
    root = parse_tree(source.decode(), "cpp")
    return not root or bool(root.has_error)


def _without_broken_bodies(source: bytes, bodies: list[_Span]) -> bytes:
    """The parser may take a brace from outside a body to mend it. One stray sign keeps the error inside."""
    text = bytearray(source)
    for start, end in bodies if _has_error(source) else ():
        if source[end - 1 : end] == b"}" and _has_error(b"void f()" + source[start:end]):
            text[start:end] = _blanked(source[start:end], [(1, end - start - 1)]).replace(b" ", b"@", 1)
    return bytes(text)


def _is_whole(branch: bytes) -> bool:
    is_balanced = branch.count(b"{") == branch.count(b"}") and branch.count(b"(") == branch.count(b")")
    return is_balanced and branch.rstrip()[-1:] in b";}:" and not re.search(rb"^\s*else\b", branch)


def _conditionals(code: bytes, directives: list[re.Match[bytes]]) -> Iterator[_Span]:
    """All but the first branch of each `#if` that cuts through a statement or a declaration."""
    opened: list[list[re.Match[bytes]]] = []
    for directive in directives:
        word = directive[0].lstrip(b"# \t")
        if word.startswith(b"if"):
            opened.append([directive])
        elif opened and word.startswith((b"el", b"endif")):
            opened[-1].append(directive)
            if word.startswith(b"endif"):
                own = opened.pop()
                branches = [code[first.end() : last.start()] for first, last in pairwise(own)]
                before = code[: own[0].start()].rstrip()[-1:]
                is_cut = before not in b";{}:" or not all(map(_is_whole, branches))
                is_list = before in b",{" and all(branch.rstrip()[-1:] in b"," for branch in branches)
                if is_cut and not is_list and not any(re.search(rb"\{[^{}]*}", branch) for branch in branches[1:]):
                    yield from (own[0].span(), (own[1].start(), own[-1].end()))


def _in_directive(directive: re.Match[bytes]) -> Iterator[_Span]:
    """A condition may be any text, so only its first word stays. A comment would end a macro's definition."""
    start = directive.start()
    if word := re.match(rb"\s*#\s*(?:el)?if\b(\W*)(?:defined\W+)?(\w+)", directive[0]):
        yield from ((start + word.start(1), start + word.start(2)), (start + word.end(), directive.end()))
    elif b"\\\n" in directive[0]:
        yield from ((start + found.start(), start + found.end()) for found in re.finditer(rb"/\*.*?\*/", directive[0]))


@lru_cache(maxsize=512)
def without_macros(text: str) -> str:
    """C++ without its attribute, export and namespace macros. Its UTF-8 has the same length and the same lines."""
    source = text.encode()
    hidden = list(_NOT_CODE.finditer(source))
    code = _blanked(source, [found.span() for found in hidden])
    directives = [found for found in hidden if found[0].lstrip().startswith(b"#")]
    spans = [found.span() for found in _UNREADABLE.finditer(code)]
    code = _blanked(code, spans)
    spans += _conditionals(_blanked(code, _scan(code).macros), directives)
    macros, bodies = _scan(_blanked(code, spans))
    spans += [*macros, *chain.from_iterable(map(_in_directive, directives))]
    masked = bytearray(_blanked(source, spans))
    for pattern, filler in _RESPELLINGS.items():
        for found in re.finditer(pattern, code):
            masked[slice(*found.span(1))] = filler * len(found[1])
    return _without_broken_bodies(bytes(masked), bodies).decode()
