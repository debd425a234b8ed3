"""Program equivalence: whether two texts are the same program, spelt in two ways. Nothing is run.

Two programs are the same if they have the same tokens. Python that parses is compared by its syntax tree, so that
its quote marks, comments and redundant brackets do not count either.
"""

import ast
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from sagkit.languages.comments import without_comments
from sagkit.languages.lexers import sql_tokens
from sagkit.languages.renaming import python_with_numbered_names, with_numbered_names
from sagkit.languages.syntax import parse_tree, parses, python_tree
from sagkit.languages.table import LANGUAGES
from sagkit.languages.tokens import token_texts, tokenize

_C_LINE_END = re.compile(r"[;{}]\s*$", re.MULTILINE)
_C_EXPRESSION = re.compile(
    r"(?m:^#(?:define|include|ifn?def) |\A.*;[ \t]*$)|"
    r"(?<![\w.])(sizeof\(|printf\(|cout\s*<<|System\.out\.|Console\.Write)|\.charAt\("
)
_C_FAMILY = ("cpp", "java", "csharp", "javascript")
_ATTACHED = re.compile(r"(?<=\w) +([-/.~#])(?=[A-Za-z_./-])")
_COMMAND = re.compile(r"\s*[\w-]+ +[-/.~]")
_MACRO = re.compile(r"# ?define (\w+)\([^)]*\)(.*)", re.DOTALL)
_PYTHON_COMMENT = re.compile("#.*")
_NOT_ALPHANUMERIC = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())


def _tree_shape(code: str, language: str) -> Iterator[tuple[str, int, bytes]]:
    """Each node's type and size, and the white space of its literal that is in no token."""
    source, pending = code.encode(), list(filter(None, [parse_tree(code, language)]))
    while pending:
        node = pending.pop()
        start = node.start_byte if node.type == "string_content" else node.end_byte
        if node.type == "heredoc_body":  # The grammar starts it after its first blank lines and indentation.
            start = source.find(b"\n", len(source[: node.start_byte].rstrip()))
        yield node.type, node.named_child_count, source[start : node.end_byte]
        pending += node.named_children


def _stringized_spaces(code: str) -> Iterator[int]:
    """The C++ tokens that follow a space in the arguments of a macro which makes a string of them, as `#x` does."""
    tokens, depth = tokenize(code, "cpp"), 0
    bodies = {macro[1]: macro[2] for token in tokens if (macro := _MACRO.match(token.text))}
    names = {name for name, body in bodies.items() if re.search(r"(?<![#'\"])# ?\w", body)}
    while more := {name for name in bodies.keys() - names if names.intersection(re.findall(r"\w+", bodies[name]))}:
        names |= more
    for at, (before, token) in enumerate(pairwise(tokens)):
        if depth or before.text in names:
            is_edge = depth == 1 and bool({before.text, token.text} & {","} or before.text == "(" or token.text == ")")
            if depth and not is_edge and before.end < token.start:
                yield at
            depth = max(depth + (token.text == "(") - (token.text == ")"), 0)


def _letters(code: str) -> bytes:
    """The ASCII letters and digits of `code`, in lower case. Texts with the same tokens have the same."""
    return code.encode().lower().translate(None, _NOT_ALPHANUMERIC)


def spelling_key(code: str, language: str | None) -> bytes:
    """The letters and digits outside comments. Two texts are parsed and compared only if these are equal."""
    return _letters(_PYTHON_COMMENT.sub("", code) if "#" in code and language in (None, "python") else code)


def _tree_key(tree: ast.Module) -> str:
    """Equal where `ast.dump` is, in a third of the time."""
    parts: list[object] = []

    def add(items: Iterable[object]) -> None:
        for item in items:
            if isinstance(item, ast.AST):
                parts.append(type(item).__name__)
                if item._fields:
                    add([getattr(item, field, None) for field in item._fields])
            elif isinstance(item, list):
                parts.append(len(item))
                add(item)
            else:
                parts.append((item,))

    add([tree])
    return repr(parts)


def _is_python(code: str, tree: ast.Module | None) -> bool:
    """Whether code of no named language is Python. `c = 'a';` and `rm -rf /tmp` parse as Python too."""
    if not (tree and tree.body) or _C_EXPRESSION.search(code):
        return False
    return not (_ATTACHED.search(code) and isinstance(tree.body[0], ast.Expr) and _COMMAND.match(code))


def program_key(code: str, language: str | None) -> Hashable:
    """Equal for texts that are the same program."""
    code = code.replace("\r\n", "\n")
    tree = python_tree(code) if language in (None, "python") else None
    if tree and tree.body and (language or _is_python(code, tree)):
        with suppress(RecursionError, ValueError):  # A very deep tree, or a very long number.
            return _tree_key(tree)
    if language is None:
        # Nothing is taken for a comment, and a space counts where a shell or a style sheet would need it.
        is_c = _C_LINE_END.search(code) or _C_EXPRESSION.search(code)
        return program_key(code, "cpp" if is_c else "python"), _letters(code), *_ATTACHED.findall(code)
    if LANGUAGES[language].lexer == "tree":
        # A line break is no token, but the tree shows where it ends a statement.
        return *token_texts(code.strip(), language), *_tree_shape(code.strip(), language)
    if language == "sql":
        return tuple(token.text for token in sql_tokens(code, whole_literals=True))
    return *token_texts(code, language), *(_stringized_spaces(code) if language == "cpp" and "define" in code else ())


def clone_key(code: str, language: str | None) -> Hashable:
    """Equal for programs that differ only in spelling, comments, docstrings and the names of their own variables."""
    code = code.replace("\r\n", "\n")
    tree = python_tree(code) if language in (None, "python") else None
    if tree and tree.body and (language or _is_python(code, tree)):
        with suppress(RecursionError, ValueError):
            return _tree_key(python_with_numbered_names(tree))
    if language is None:
        found = _C_LINE_END.search(code) and next((name for name in _C_FAMILY if parses([code], name)[0]), None)
        return (clone_key(code, found), *_ATTACHED.findall(code)) if found else program_key(code, None)
    if language == "sql":
        return tuple(text for text, _, _ in sql_tokens(code, whole_literals=True) if not text.startswith(("--", "/*")))
    code = without_comments(code, language)
    return program_key(code if language == "python" else with_numbered_names(code, language), language)


def same_program(code: str, other: str, language: str | None) -> bool:
    """Whether the two are the same program. With no `language`, only what is clearly Python may differ in comments."""
    return is_reference(code, [other], language)


def is_reference(code: str, references: Sequence[str], language: str | None) -> bool:
    """Whether `code` is the same program as any of `references`."""
    if code in references:
        return True
    if language not in (None, "python"):  # Most references can then be ruled out without tokenizing them.
        letters = _letters(code)
        references = [other for other in references if _letters(other) == letters]
    return bool(references) and program_key(code, language) in (program_key(other, language) for other in references)


def first_spellings(codes: Iterable[str], language: str | None) -> dict[str, str]:
    """Map each of `codes` to the first of them that is the same program.

    Parsing a whole dataset is slow, so only texts with the same letters and digits outside comments are compared.
    """
    first = {code: code for code in codes}
    by_letters: dict[int, str] = {}
    candidates: set[str] = set()
    for code in first:
        if (earlier := by_letters.setdefault(hash(spelling_key(code, language)), code)) != code:
            candidates |= {earlier, code}
    by_key: dict[Hashable, str] = {}
    first |= {code: by_key.setdefault(program_key(code, language), code) for code in first if code in candidates}
    return first
