"""Whether a translated file compiles and loads, and commenting out whatever keeps it from doing so."""

import re
import textwrap
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from sagkit.execution.differential.context import Context
from sagkit.execution.sandbox.toolchain import Toolchain, build_folder
from sagkit.languages.faults import SYNTAX, static_faults
from sagkit.languages.outline import CLASS, COMMENT, NAMESPACE, UNPARSED, outline, walk
from sagkit.languages.syntax import parsing
from sagkit.translation.commenting import as_read, noted

_IMPORTER = """
import os, runpy, sys, traceback
folder, path = sys.argv[1:]
sys.path.insert(0, folder)
try:
    runpy.run_path(path, run_name="translation")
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


def syntax_fault(text: str, language: str) -> LoadError | None:
    """The first error that shows without running anything. Python reads the text's bytes, as it would the file's."""
    if language != "python":
        faults = (fault for fault in static_faults(text, language) if fault.kind == SYNTAX)
        return next((LoadError(fault.message, text.count("\n", 0, fault.offset) + 1) for fault in faults), None)
    try:
        with parsing():
            compile(text.encode(), "<translation>", "exec", dont_inherit=True)
    except SyntaxError as error:
        earlier = re.search(r"(?:after|parenthesis '.') .*?on line (\d+)", error.msg)
        message = re.sub(r" (on|\(detected at) line \d+\)?", "", error.msg)
        return LoadError(f"SyntaxError: {message}", int(earlier[1]) if earlier else error.lineno or 0)
    except (ValueError, RecursionError, MemoryError):
        return LoadError("SyntaxError: it cannot be parsed")
    return None


def load_fault(toolchain: Toolchain, text: str, context: Context) -> LoadError | None:
    """Compile a file beside the modules that it needs, or for Python import it, in the sandbox."""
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
        return None
    output = ended.stderr + ended.stdout
    if own := re.search(rf"/{re.escape(context.path)}[:(](\d+)\S* (?:fatal )?error:? (.*)", output):
        return LoadError(own[2][:300], int(own[1]))
    return LoadError(f"it passes the limit of {ended.over}" if ended.over else " ".join(output.split())[:300])


def _python_piece(lines: list[str], at: int) -> range:
    """The lines of the statement of a module or a class that has line `at`. Indentation shows it even in bad code."""

    def depth(number: int) -> float:
        line = lines[number]
        return float("inf") if _CONTINUATION.match(line) else len(line) - len(line.lstrip())

    start = next((number for number in range(at, -1, -1) if depth(number) == 0), at)
    if lines[start].startswith("class ") and start < at and (least := min(map(depth, range(start + 1, at + 1)))) < 99:
        start = next(number for number in range(at, start, -1) if depth(number) == least)
    while lines[start].lstrip().startswith("@") and start + 1 < len(lines):
        start += 1
    end = next((number for number in range(start + 1, len(lines)) if depth(number) <= depth(start)), len(lines))
    while start and lines[start - 1].lstrip().startswith("@"):
        start -= 1
    while end > start + 1 and lines[end - 1].strip()[:1] in ("", "#"):
        end -= 1
    return range(start, end)


def _piece(text: str, line: int, language: str) -> tuple[int, int] | None:
    """The characters of the smallest function, declaration or statement that has `line`."""
    if not 0 < line <= len(lines := text.split("\n")):
        return None
    if language == "python":
        piece = _python_piece(lines, line - 1)
        if all(lines[number].strip()[:1] in ("", "#") or lines[number].strip() == "pass" for number in piece):
            return None
        return len("\n".join([*lines[: piece.start], ""])), len("\n".join(lines[: piece.stop]))
    code = text.encode()
    parts = (part for part in walk(outline(text, language)) if part.kind not in (COMMENT, UNPARSED))
    around = [part for part in parts if part.line <= line <= code.count(b"\n", 0, part.span[1] - 1) + 1]
    if not around or (around[-1].kind in (CLASS, NAMESPACE) and around[-1].line != line):
        return None
    start, end = (len(code[:byte].decode()) for byte in around[-1].span)
    return len(text[:start].rstrip(" \t")), end


def loadable(text: str, language: str, fault_of: Callable[[str], LoadError | None]) -> tuple[str, list[Removed]]:
    """Comment out the piece that each error points at, until none is left. With no such piece, all of it goes."""
    removed = []
    while fault := fault_of(text := as_read(text, language)):
        span = _piece(text, fault.line, language)
        start, end = span or (0, len(text))
        piece = text[start:end]
        indent = piece[: len(piece) - len(piece.lstrip(" \t"))] if span else ""
        removed.append(Removed(textwrap.dedent(piece), fault.message))
        comment = noted(f"does not compile: {fault.message}", removed[-1].text, language)
        if not span:
            return as_read(comment, language), removed
        # A Python class needs a body, unless the fault was this very indentation.
        filler = "\npass" * (language == "python" and bool(indent) and "indent" not in fault.message.split()[-1])
        rest = text[end:] if text.startswith("\n", end) else f"\n{text[end:]}"
        text = text[:start] + textwrap.indent(comment + filler, indent) + rest
    return text, removed
