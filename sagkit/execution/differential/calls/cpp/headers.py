"""The files that a C++ file needs: the headers that it includes, and the sources that define their functions."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.cpp.declarations import declarations, is_function, text_of
from sagkit.languages.outline import innermost, source_tree
from sagkit.languages.table import LANGUAGES

MAX_FILES, MAX_FILE_BYTES, MAX_BYTES, MAX_ANCESTORS = 500, 2**21, 2**24, 6
MAX_COMPANIONS, MAX_COMPANION_BYTES = 8, 2**18
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"][^\n>"]*[>"])', re.MULTILINE)
_SOURCES = LANGUAGES["cpp"].extensions
# A file's text can reach the compiler's messages, so an `#include` may name only code.
_SUFFIXES = {*_SOURCES, *LANGUAGES["cpp"].headers, ".hxx", ".c", ".inc", ".inl", ".ipp", ".tcc", ".tpp", ".def"}


class Needs(NamedTuple):
    """A file's `path`, and the other files that it is compiled with."""

    path: Path
    texts: Mapping[Path, str]
    companions: tuple[Path, ...]  # Those that are translation units.
    folders: tuple[Path, ...]  # Where headers are looked for, besides the search path.


@lru_cache(maxsize=1024)
def _definitions(code: str) -> dict[str, set[str]]:
    """The words in each function or variable that the code defines, by its bare name."""
    words = defaultdict(set)
    for own in declarations(source_tree(code, "cpp"), code.encode()):
        is_variable = own.node.type == "declaration" and not (own.has("extern") or own.classes)
        for declarator in own.node.children_by_field_name("declarator"):
            if own.node.type == "function_definition" or (is_variable and not is_function(declarator)):
                name = re.findall(r"\w+", text_of(innermost(declarator)).partition("<")[0].rpartition("::")[2])
                words[name[0] if name else ""].update(re.findall(r"\w+", text_of(own.node)))
    words.pop("operator", None)
    return words


class _Finder:
    def __init__(self, context: Context) -> None:
        self._is_on_disk, self._search_path = bool(context.location or context.search_path), context.search_path
        self._modules = {Path("/", name): text for name, text in context.modules}
        self.path = Path(os.path.abspath(context.location or Path("/", context.path or "code.cpp")))  # noqa: PTH100
        above = list(self.path.parents)[:MAX_ANCESTORS]
        if context.search_path and not context.location:
            self.path, above = context.search_path[0] / "sagkit-row.cpp", []
        elif self._is_on_disk:  # A project ends at the root of its repository.
            inside = len(list(takewhile(lambda folder: not (folder / ".git").exists(), above)))
            above = [folder for folder in above[: inside + 1] if folder not in (Path("/"), Path("/usr"))]
        self.folders = tuple(own for folder in above for own in (folder, folder / "include"))
        self.texts: dict[Path, str] = {}

    def _read(self, path: Path) -> str | None:
        if not self._is_on_disk:
            return self._modules.get(path)
        try:
            is_code = {path.suffix, path.resolve().suffix} <= _SUFFIXES and path.is_file()
            if is_code and path.stat().st_size <= MAX_FILE_BYTES:
                return path.read_text("utf-8-sig", errors="replace")
        except (OSError, ValueError, RuntimeError):
            pass
        return None

    def _included(self, path: Path, text: str) -> Iterator[tuple[Path, str]]:
        for name in INCLUDE.findall(text):
            beside = [path.parent] * (name[0] == '"')
            for folder in () if name[1] == "/" else (*beside, *self._search_path, *self.folders):
                found = Path(os.path.normpath(folder / name[1:-1]))
                if found == self.path or found in self.texts:
                    break
                if (content := self._read(found)) is not None:
                    yield found, content
                    break

    def add_headers(self, path: Path, text: str) -> None:
        """The nearest come first. The compiler names any header that is over the limits."""
        pending = [(path, text)]
        for including in pending:
            for found, content in self._included(*including):
                if len(self.texts) < MAX_FILES and sum(map(len, self.texts.values())) + len(content) <= MAX_BYTES:
                    self.texts[found] = content
                    pending.append((found, content))

    def _sources_of(self, header: Path) -> Iterator[tuple[Path, str]]:
        """Files such as `value.cc` or `json_value.cpp` for `value.h`: beside it, beside the file, or in `src`."""
        roots = [folder.parent / "src" for folder in header.parents if folder.name == "include"]
        for folder in dict.fromkeys((header.parent, self.path.parent, *roots)):
            for stem in (header.stem, f"{header.parent.name}_{header.stem}"):
                for path in (folder / f"{stem}{suffix}" for suffix in _SOURCES):
                    if path != self.path and path not in self.texts and (text := self._read(path)) is not None:
                        yield path, text

    def add_companions(self, code: str) -> Iterator[Path]:
        """Add the sources that define something which `code` uses, directly or not."""
        used, room = set(re.findall(r"\w+", code)), MAX_COMPANION_BYTES
        for _ in range(MAX_COMPANIONS):
            defined = list(map(_definitions, self.texts.values()))
            while more := {word for own in defined for name in used & own.keys() for word in own[name]} - used:
                used |= more
            sources = (source for header in [self.path, *self.texts] for source in self._sources_of(header))
            fitting = ((path, text) for path, text in sources if len(text) <= room and "main" not in _definitions(text))
            if not (found := next((own for own in fitting if used & _definitions(own[1]).keys()), None)):
                return
            self.texts[found[0]], room = found[1], room - len(found[1])
            self.add_headers(*found)
            yield found[0]


def needs_of(code: str, context: Context, *, with_companions: bool = True) -> Needs:
    """Headers are looked for beside their includer, on the search path, then in each folder above and its `include`."""
    finder = _Finder(context)
    finder.add_headers(finder.path, code)
    has_files = context.location or context.modules
    companions = tuple(finder.add_companions(code)) if with_companions and has_files else ()
    return Needs(finder.path, finder.texts, companions, finder.folders)
