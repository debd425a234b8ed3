"""Removing the example calls, and the `main`, with which a reply shows how its functions are used."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from sagkit.languages.outline import callees, functions_of
from sagkit.languages.reply_programs import DRIVER, Piece, defined_names, python_piece, union, wanted_names

_SHOWS = re.compile(r"if __name__|print\(|assert |for [^\n]+:\s+print\([^\n]*\Z")
_MEMBER_STATEMENT = re.compile(r"(?:^[ \t]*|: |setattr\()(\w+)[.,](?!main\()", re.MULTILINE)


def _is_demonstration(statement: Piece, variables: frozenset[str], setters: frozenset[str]) -> bool:
    """False if it may set up the program: it uses one of its `variables`, or a function that needs them."""
    if re.match(r"if __name__|print\(|assert ", statement.code):
        return True
    is_call = re.fullmatch(r"\w+\(.*\)", statement.code, re.DOTALL)
    touched = (statement.binds | statement.needs) & variables or (is_call and statement.needs & setters)
    return not (touched or statement.code.startswith(("import ", "from ")))


def _sets_up(statement: Piece, defined: frozenset[str]) -> bool:
    """Whether it may change a class or a function, as a translation of a static initialiser does."""
    return not (_SHOWS.match(statement.code) or defined.isdisjoint(_MEMBER_STATEMENT.findall(statement.code)))


def _plain(names: Iterable[str]) -> set[str]:
    """A private function may gain a leading underscore."""
    return {name.lstrip("_") for name in names}


def _keeps_names(code: str, request: str) -> bool:
    """Whether it has every function that was asked for, so that none of its others is one under a new name."""
    wanted = wanted_names(request) - frozenset(re.findall(r"\b(?:class|struct) +(\w+)", request))
    return bool(wanted) and _plain(wanted) <= _plain(defined_names(code))


def _python_demonstration(statements: Sequence[Piece], request: str) -> set[int]:
    """The numbers of the statements that only show how the functions are used."""
    wanted = {name for own in statements for name in own.defines if not DRIVER.fullmatch(name) or name in request}
    end = max((at + 1 for at, own in enumerate(statements) if own.defines & wanted), default=0)
    if not end:
        return set()
    needed, defined = union(own.needs for own in statements[:end] if own.defines), frozenset(wanted)
    assigned = union(own.binds - own.defines for own in statements if not own.code.startswith(("import ", "from ")))
    used = union(own.needs for own in statements[:end])
    variables = assigned & (used | frozenset(re.findall(r"\bassert +(\w+)", request)))
    setters = union(own.defines for own in statements[:end] if own.needs & variables or "global " in own.code)
    gone = {at for at, own in enumerate(statements) if _SHOWS.match(own.code) and not own.binds & needed}
    for at in reversed(range(end, len(statements))):
        own = statements[at]
        if _sets_up(own, defined) or not _is_demonstration(own, variables | (used & own.defines), setters):
            break
        gone.add(at)
    return gone


def _with_helpers(gone: set[int], statements: Sequence[Piece], request: str) -> set[int]:
    """These statements, and the definitions that only they use."""
    words, wanted = frozenset(re.findall(r"\w+", request)), wanted_names(request)
    while True:
        shown = union(statements[at].needs for at in gone) - words
        rest = {at: own for at, own in enumerate(statements) if at not in gone}
        needed = union(own.needs for own in rest.values())
        unused = (at for at, own in rest.items() if own.defines & shown and not own.defines & needed)
        if not (helpers := {at for at in unused if _plain(defined_names(rest[at].code)).isdisjoint(wanted)}):
            return gone
        gone = gone | helpers


def _without_python_demonstration(code: str, request: str) -> str:
    statements = piece.statements if (piece := python_piece(code)) else ()
    gone = _python_demonstration(statements, request)
    if gone and _keeps_names(code, request):
        gone = _with_helpers(gone, statements, request)
    if not gone or textwrap.dedent(code) != code:
        return code
    # A statement takes the comments above it along. Several statements on one line are each that whole line.
    kept, start = [], 0
    for at, own in enumerate(statements):
        found = re.compile(rf"^{re.escape(own.code)}$", re.MULTILINE).search(code, start)
        if found and not (at and own == statements[at - 1]):
            kept += [code[start : found.end()]] * (at not in gone)
            start = found.end()
    return "".join(kept).lstrip("\n")


def without_demonstration(code: str, language: str, request: str) -> str:
    """Functions without their example calls, or a `main` that the `request` does not have."""
    if language == "python":
        return _without_python_demonstration(code, request)
    is_asked = re.search(r"\b[mM]ain\s*\(", request)
    functions = functions_of(code, language) if language in ("cpp", "java", "csharp") and not is_asked else []
    gone = [function for function in functions if function.name in ("main", "Main")]
    if len(gone) != 1 or len(functions) == 1:
        return code
    # What only `main` uses goes with it, unless that may be a wanted function under another name.
    if _keeps_names(code, request):
        wanted = _plain(wanted_names(request))
        helpers = callees(gone[0], [own for own in functions if own.name.lstrip("_") not in wanted])
        rest = [own for own in functions if own not in (*gone, *helpers)]
        needed = [helper for own in rest for helper in callees(own, helpers)]
        gone += [own for own in helpers if own not in needed and own.scopes == gone[0].scopes]
    encoded = code.encode()
    for start, end in sorted((function.span for function in gone), reverse=True):
        encoded = encoded[:start].rstrip() + encoded[end:]
    return encoded.decode()
