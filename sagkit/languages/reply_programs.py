"""Making one program of the code blocks in a reply, which may be steps, corrections or examples of use."""

import ast
import builtins
import re
import symtable
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sagkit.languages.syntax import parsing, python_tree

_DEFINITION = re.compile(
    r"^[ \t]*(?:(?:async|export|public|static|final) )*(?:def|class|function|struct|interface) +(\w+)"
    r"|^[ \t]*(?:[\w<>\[\],:*&]++ ++){1,8}(?!(?:if|for|while|switch|catch)\b)(\w++) ?\([^;{\n]*+(?:\n[ \t]*+)?\{"
    r"|^(?:const|let) (\w+) = (?:async )?(?:function|\([^\n]*=>|\w+ =>)",
    re.MULTILINE,
)
_IMPORT = re.compile(r"^(?:#include *<|import [\w .*]+;|using [\w .]+;|const [^\n=]+= require\().*\n?", re.MULTILINE)
DRIVER = re.compile(r"main|program|(?:test|example|demo|check$).*|.*tests?", re.IGNORECASE)
_ASKS_FOR_TESTS = re.compile(r"unit[ -]?test|pytest|write (?:a test|(?:\w+ )?tests)\b", re.IGNORECASE)
_READS_INPUT = re.compile(r"(?<![\w.])input\(\)|\bstdin\b|\bcin\b|\bscanf\(|System\.in\b|Console\.Read")
_PRINTS = re.compile(r"print|stdout|\bcout\b|Console\.Write|console\.log")


class Piece(NamedTuple):
    """A block or one of its statements. It `defines` functions and classes, and `binds` those and all other names."""

    code: str
    defines: frozenset[str]
    binds: frozenset[str]
    needs: frozenset[str]
    statements: tuple["Piece", ...] = ()


def defined_names(code: str) -> frozenset[str]:
    """The functions and classes that code in any language seems to define."""
    return frozenset(match[match.lastindex or 0] for match in _DEFINITION.finditer(code))


def _global_names(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for child in scope.get_children():
        yield from _global_names(child)


def _is_stub(node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return all(map(_is_stub, node.body))
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _statement(node: ast.stmt, lines: Sequence[str]) -> Piece:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    code = "\n".join(lines[first - 1 : node.end_lineno])
    scope = symtable.symtable(code, "", "exec")
    names = [symbol.get_name() for symbol in scope.get_symbols() if symbol.is_assigned() or symbol.is_imported()]
    binds = frozenset(() if _is_stub(node) else names)
    is_lambda = isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda)
    is_definition = is_lambda or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    # `rows = clean(rows)` needs the name that it binds, but a loop or a recursive function does not.
    own = binds if is_definition or hasattr(node, "body") else frozenset()
    return Piece(code, binds if is_definition else frozenset(), binds, frozenset(_global_names(scope)) - own)


def union(sets: Iterable[frozenset[str]]) -> frozenset[str]:
    return frozenset[str]().union(*sets)


def python_piece(code: str) -> Piece | None:
    if (tree := python_tree(code)) is None:
        return None
    lines = textwrap.dedent(code).split("\n")
    try:
        with parsing():
            statements = tuple(_statement(node, lines) for node in tree.body)
    except (SyntaxError, RecursionError):
        return None
    binds = union(statement.binds for statement in statements)
    bound, needs = set[str](), set[str]()
    for statement in statements:
        needs |= statement.needs - (binds if statement.defines else bound)
        bound |= statement.binds
    defines = union(statement.defines for statement in statements)
    return Piece(code, defines, binds, frozenset(needs - vars(builtins).keys()), statements)


def _other_piece(code: str) -> Piece:
    defines = defined_names(code)
    return Piece(code, defines, defines, frozenset(re.findall(r"\b(\w+)[(.]", code)) - defines)


def _is_quoted(block: Piece, blocks: Sequence[Piece]) -> bool:
    """Whether a longer block repeats this one, as a whole program repeats the steps that explain it."""
    lines = {line.strip() for line in block.code.split("\n")} - {""}
    longer = (
        {line.strip() for line in other.code.split("\n")} for other in blocks if len(other.code) > len(block.code)
    )
    return any(lines <= other or (not block.defines and len(lines & other) > len(lines) / 2) for other in longer)


def _is_program(block: Piece) -> bool:
    return bool(_READS_INPUT.search(block.code) and _PRINTS.search(block.code))


def wanted_names(request: str) -> frozenset[str]:
    asserted = "\n".join(re.findall(r"^\s*assert\b.{0,200}", request, re.MULTILINE))
    return (defined_names(request) | frozenset(re.findall(r"(\w+) ?\(", asserted))) - {"main", "Main"}


def _corrected(program: Piece, later: Sequence[Piece]) -> list[Piece]:
    """A whole Python program, with any functions that `later` blocks define again in place of its own."""
    corrections = [block for block in later if block.defines & program.defines and not _is_program(block)]
    if not (corrections and program.statements):
        return [program]
    return [*(part for part in program.statements if not part.defines & corrections[-1].defines), corrections[-1]]


def _answers(blocks: Sequence[Piece], wanted: frozenset[str], *, keeps_tests: bool) -> list[Piece]:
    """The pieces that the program has whether or not another needs them."""
    defined, bound = union(block.defines for block in blocks), union(block.binds for block in blocks)
    programs = [at for at, block in enumerate(blocks) if _is_program(block) and not block.needs & (bound - defined)]
    if programs and not wanted:
        program, later = blocks[programs[-1]], blocks[programs[-1] + 1 :]
        # A program that only defines its functions is started by the next block that calls one.
        is_idle = not program.needs & defined and not any(part.needs & program.defines for part in program.statements)
        starts = [block for block in later if is_idle and block.needs & program.defines and block.defines <= {"main"}]
        return _corrected(program, later) + [block for block in starts[:1] if not block.defines & program.defines]
    answers: list[Piece] = []
    for block in blocks:
        clashes = [answer for answer in answers if answer.defines & block.defines]
        uses = (block.needs | block.binds) - block.defines
        is_beside = uses & defined or any(answer.defines > block.defines for answer in clashes)
        is_example = is_beside and all(map(DRIVER.fullmatch, block.defines)) and not block.defines & wanted
        is_unrelated = wanted and not wanted & (block.defines | uses)
        if not block.defines or ((is_example or is_unrelated) and not keeps_tests):
            continue
        if block.statements or all(answer.defines <= block.defines for answer in clashes):
            # Of a block that is corrected in part, the functions stay that none of its others calls.
            rest = [part for answer in clashes for part in answer.statements if part.defines - block.defines]
            called = union(part.needs for answer in clashes for part in answer.statements if part.defines)
            answers = [answer for answer in answers if answer not in clashes]
            answers += [*(part for part in rest if not part.defines & called), block]
    return answers or [blocks[0]]


def _steps(blocks: Sequence[Piece], answers: Sequence[Piece]) -> list[Piece]:
    """The scripts that go on from one another's variables and imports. An example of use needs only functions."""
    defined, bound = union(block.defines for block in blocks), union(block.binds for block in blocks)
    steps: list[Piece] = []
    for at, block in enumerate(blocks):
        # A script may use names that the reader is to supply, but that must not break a function beside it.
        known, needs = union(step.binds for step in steps), block.needs if defined else block.needs & bound
        is_first = not needs and any(block.binds & later.needs for later in blocks[at + 1 :])
        goes_on = needs & known and needs <= known | defined | union(answer.binds for answer in answers)
        if not block.defines and block.binds.isdisjoint(defined) and (is_first or goes_on or block in answers):
            steps.append(block)
    return steps


def joined_blocks(codes: Sequence[str], language: str | None, request: str) -> str:
    """The program that a reply's blocks make together. Each piece comes after those that it needs."""
    blocks = [piece for code in codes if (piece := python_piece(code))] if language in ("python", None) else []
    is_python = any(block.defines for block in blocks) or (blocks and not any(map(defined_names, codes)))
    blocks = blocks if is_python else list(map(_other_piece, codes))
    blocks = [block for block in blocks if not _is_quoted(block, blocks)]
    wanted = wanted_names(request) & union(block.defines for block in blocks)
    answers = _answers(blocks, wanted, keeps_tests=bool(_ASKS_FOR_TESTS.search(request)))
    is_whole = any(map(_is_program, blocks)) or wanted & union(answer.defines for answer in answers)
    steps = [] if is_whole else _steps(blocks, answers)
    kept = [block for block in blocks if block in answers or block in steps]
    kept = [answer for answer in answers if answer not in kept] + kept
    spare = [part for block in blocks if block not in kept for part in block.statements or [block]]
    providers = {name: piece for piece in (*spare, *reversed(kept)) for name in piece.binds}
    seen, program = set[Piece](), list[str]()

    def add(piece: Piece) -> None:
        if piece not in seen:
            seen.add(piece)
            for name in sorted(piece.needs & providers.keys()):
                add(providers[name])
            program.append(piece.code)

    for piece in kept:
        add(piece)
    imports = [] if is_python else [code for code in codes if not _IMPORT.sub("", code).strip()]
    if len(imports + program) == 1:
        return program[0]
    if is_python:
        return "\n\n".join(map(textwrap.dedent, program))
    heading = dict.fromkeys(line.strip() for code in imports + program for line in _IMPORT.findall(code))
    return "\n\n".join(filter(None, ["\n".join(heading), *(_IMPORT.sub("", code).strip("\n") for code in program)]))
