"""Whether a translated file compiles and loads, and commenting out whatever keeps it from doing so."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from math import inf
from pathlib import PurePosixPath
from typing import NamedTuple

from sagkit.execution.differential.calls.context import Context
from sagkit.execution.sandbox.toolchain import Toolchain, build_folder
from sagkit.languages.faults import SYNTAX, static_faults
from sagkit.languages.masks import Span
from sagkit.languages.outline import COMMENT, UNPARSED, Part, outline, walk
from sagkit.languages.syntax import parsing
from sagkit.translation.commenting import as_read, noted

_IMPORTER = """
import importlib, os, sys, traceback
folder, path = sys.argv[1:]
sys.path.insert(0, folder)
try:
    importlib.import_module(os.path.relpath(path, folder).removesuffix(".py").replace(os.sep, "."))
except BaseException as error:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    lines = [frame.lineno for frame in frames[: 1 + (len(frames) > 1 and frames[0].line.startswith("class "))]]
    message = traceback.format_exception_only(error)[-1].replace(folder + os.sep, "")
    print(f"\\n{path}:{lines[-1] if lines else 0}: error: {message}", file=sys.stderr, flush=True)
    os._exit(1)
"""
_ONLY_COMPILE = {"cpp": ["-fsyntax-only"], "csharp": ["-target:library"], "java": []}
# A line that goes on with the statement above it, although it is indented no further.
_CONTINUATION = re.compile(r"""\s*(?:$|#|[)\]}]|"{3}|'{3}|(?:else|elif|except|finally)\b)""")


class LoadError(NamedTuple):
    message: str
    line: int = 0  # It is 0 if no line is to blame.


class Removed(NamedTuple):
    """A piece of a translation that was commented out, and the error that it caused."""

    text: str
    error: str

    def comment(self, language: str) -> str:
        return noted(f"does not compile: {self.error}", self.text, language)


def syntax_errors(text: str, language: str) -> list[LoadError]:
    """The first syntax error, if any. Python reads the text's bytes, as it would the file's."""
    if language != "python":
        faults = (fault for fault in static_faults(text, language) if fault.kind == SYNTAX)
        return [LoadError(fault.message, text.count("\n", 0, fault.offset) + 1) for fault in faults]
    try:
        with parsing():
            compile(text.encode(), "<translation>", "exec", dont_inherit=True)
    except SyntaxError as error:
        earlier = re.search(r"(?:after|parenthesis '.') .*?on line (\d+)", error.msg)
        message = re.sub(r" (on|\(detected at) line \d+\)?", "", error.msg)
        return [LoadError(f"SyntaxError: {message}", int(earlier[1]) if earlier else error.lineno or 0)]
    except (ValueError, RecursionError, MemoryError):
        return [LoadError("SyntaxError: it cannot be parsed")]
    return []


def load_errors(toolchain: Toolchain, text: str, context: Context, pending: Iterable[str]) -> list[LoadError]:
    """Compile or import a file beside its modules, in the sandbox. Errors in the `pending` ones are not its own."""
    language, files = toolchain.language, {**dict(context.modules), context.path: text}
    with build_folder() as folder:
        for name, code in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(code.encode())
        for path in folder.rglob("*"):
            path.chmod(0o755)
        places = ["{shared}/" + re.sub("([{}])", r"\1\1", name) for name in files]
        if language == "python":
            with toolchain.build(_IMPORTER, folder) as program:
                ended = program.call([*toolchain.commands.run, "{shared}", places[-1]])
        else:
            options = [*_ONLY_COMPILE[language], *(places[-1:] if language == "cpp" else places)]
            with toolchain.build({f"SagkitEmpty{PurePosixPath(context.path).suffix}": ""}, folder, options) as program:
                ended = program.compiled
    if not (ended.status or ended.over):
        return []
    output = ended.stderr + ended.stdout
    if own := re.findall(rf"/{re.escape(context.path)}[:(](\d+)\S* (?:fatal )?error:? (.*)", output):
        return [LoadError(message[:300], int(line)) for line, message in own]
    if any(re.search(rf"/{re.escape(path)}[:(]\d+\S* error", output) for path in pending):
        return []
    return [LoadError(f"it passes a limit: {ended.over}" if ended.over else " ".join(output.split())[:300])]


def _python_piece(text: str, line: int) -> Span | None:
    """The statement of the module or of a class that has `line`. Indentation shows it even in code that is broken."""
    lines, at = text.split("\n"), line - 1
    if not 0 <= at < len(lines):
        return None

    def depth(number: int) -> float:
        return inf if _CONTINUATION.match(lines[number]) else len(lines[number]) - len(lines[number].lstrip())

    start = next((number for number in range(at, -1, -1) if depth(number) == 0), at)
    if lines[start].startswith("class ") and (least := min(map(depth, range(start + 1, at + 1)), default=inf)) < inf:
        start = next(number for number in range(at, start, -1) if depth(number) == least)
    while lines[start].lstrip().startswith("@") and start + 1 < len(lines):
        start += 1
    end = next((number for number in range(start + 1, len(lines)) if depth(number) <= depth(start)), len(lines))
    while start and lines[start - 1].lstrip().startswith("@"):
        start -= 1
    while end > start + 1 and lines[end - 1].strip()[:1] in ("", "#"):
        end -= 1
    if all(re.fullmatch(r"\s*(pass|#.*)?", line) for line in lines[start:end]):
        return None
    return len("\n".join([*lines[:start], ""])), len("\n".join(lines[:end]))


def _outline_piece(text: str, parts: Sequence[Part], line: int) -> Span | None:
    """The smallest function or declaration that has `line`, or the class that starts on it."""
    earlier = [part for part in parts if part.line <= line and part.kind not in (COMMENT, UNPARSED)]
    if not earlier or line > earlier[-1].line + earlier[-1].text.count("\n"):
        return None
    start, end = (len(text.encode()[:byte].decode()) for byte in earlier[-1].span)
    return len(text[:start].rstrip(" \t")), end


def _culprits(text: str, language: str, errors: Sequence[LoadError]) -> dict[Span, str]:
    """The pieces that the errors point at, none inside another, each with its first error."""
    parts, culprits = list(walk(outline(text, language))) if language != "python" else [], dict[Span, str]()
    for message, line in errors:
        span = _python_piece(text, line) if language == "python" else _outline_piece(text, parts, line)
        if span and not any(start < span[1] and span[0] < end for start, end in culprits):
            culprits[span] = message
    return culprits


def loadable(text: str, language: str, errors_of: Callable[[str], list[LoadError]]) -> tuple[str, list[Removed]]:
    """Comment out the pieces that errors point at, until none is left. If they point at no piece, all of it goes."""
    removed: list[Removed] = []
    while errors := errors_of(text := as_read(text, language)):
        if not (culprits := _culprits(text, language, errors)):
            whole = Removed(text, errors[0].message)
            return as_read(whole.comment(language), language), [*removed, whole]
        for (start, end), message in sorted(culprits.items(), reverse=True):
            piece, rest = text[start:end], text[end:].removeprefix("\n")
            removed.append(Removed(textwrap.dedent(piece), message))
            indent = piece.removesuffix(piece.lstrip(" \t"))
            # A Python class needs a body, unless the fault was this very indentation.
            filler = "\npass" * (language == "python" and bool(indent) and "indent" not in message.split()[-1])
            text = f"{text[:start]}{textwrap.indent(removed[-1].comment(language) + filler, indent)}\n{rest}"
    return text, removed
