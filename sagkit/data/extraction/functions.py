"""Extraction of the functions under some paths, with a count of the files and functions that were left out."""

import hashlib
import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from platform import python_version
from typing import NamedTuple

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import progress, warn
from sagkit.data.extraction.class_linkers import CSharpLinker, JavaLinker
from sagkit.data.extraction.cpp_linker import CppLinker
from sagkit.data.extraction.definitions import DUPLICATE, SPECIAL, UNDOCUMENTED, Definition, LeftOutError, Module
from sagkit.data.extraction.licences import combined
from sagkit.data.extraction.linker import Linker
from sagkit.data.extraction.python_linker import PythonLinker
from sagkit.data.extraction.repository import (
    LANGUAGE_OF,
    MAX_BYTES,
    TOO_LARGE,
    UNREADABLE,
    FoundFile,
    Repository,
    read_source,
    root_of,
    skip_reason_of,
)
from sagkit.data.extraction.script_linkers import BashLinker, JavaScriptLinker, RubyLinker
from sagkit.data.extraction.slicing import slice_of
from sagkit.languages.outline import CLASS

LINKERS: dict[str, type[Linker]] = {
    "python": PythonLinker,
    "java": JavaLinker,
    "csharp": CSharpLinker,
    "cpp": CppLinker,
    "javascript": JavaScriptLinker,
    "ruby": RubyLinker,
    "bash": BashLinker,
}
_MIN_DOC_WORDS = 3
_FIELD = r"(?:(?:this|self|cls)(?:\.#?|->)|@@?)?[A-Za-z_]\w*"
_AROUND_STATEMENTS = re.compile(r"(?s)/\*.*?\*/|(?://|(?<!\.)#)[^\n]*|[{};]|=>|\bend\s*\Z")


class Extracted(NamedTuple):
    """A function whose `code` stands alone. `imports` are the lines by which a Python file gets libraries' names."""

    id: str
    code: str
    name: str
    outermost: str  # The name by which other code reaches it: its own, or that of its class.
    signature: str
    doc: str
    path: str
    line: int
    licence: str | None
    language: str
    imports: Mapping[str, str]


@dataclass
class Extraction:
    functions: list[Extracted] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    files: int = 0
    skipped_files: Counter[str] = field(default_factory=Counter)


def _found_files(paths: Sequence[Path]) -> dict[Path, tuple[Repository, FoundFile]]:
    """A file or folder that is given by name is read, whatever its name is."""
    repositories, found = dict[Path, Repository](), dict[Path, tuple[Repository, FoundFile]]()
    for given in paths:
        if not (given.is_file() or given.is_dir()):
            raise SagkitError(f"There is no file or folder {given}.")
        path = given.resolve()
        repository = repositories.setdefault(root := root_of(path), Repository(root))
        if path.is_dir():
            found |= {file.path: (repository, file) for file in repository.walk(path) if file.path not in found}
        elif language := LANGUAGE_OF.get(path.suffix.lower()):
            found[path] = repository, FoundFile(path, language)
        else:
            raise SagkitError(f"{given} is not a source file. Its name must end in one of {', '.join(LANGUAGE_OF)}.")
    return found


def _signature(function: Definition) -> str:
    """A method's heading comes after those of its classes, and of the constructors if it needs an object."""
    classes = [own for own in reversed(function.ancestors) if own.kind == CLASS]
    headings = [(own.scope_text or own.text).partition("{")[0].rstrip() for own in classes]
    if classes and function.needs_class:
        names = ("__init__", "constructor", "initialize", classes[-1].name)
        headings += [own.signature or own.text for own in classes[-1].members if own.name in names]
    return textwrap.dedent("\n".join([*headings, function.signature]))


def _is_accessor(function: Definition) -> bool:
    """Whether it is a method that only returns a field, or only stores its one parameter in a field."""
    names = [re.escape(own.name) for own in function.parameters or () if own.name not in ("self", "cls")]
    if len(names) > 1 or not (function.owner or any(own.kind == CLASS for own in function.ancestors)):
        return False
    body = " ".join(_AROUND_STATEMENTS.sub(" ", function.text.removeprefix(function.signature)).split())
    pattern = rf"{_FIELD} ?= ?{names[0]}( (return )?\*?(this|self))?" if names else rf"(return )?{_FIELD}"
    return bool(re.fullmatch(pattern, body))


def _labels(functions: Sequence[Definition]) -> Iterator[str]:
    """Overloads are told apart by their parameters' types, and failing that by their lines."""
    names = Counter(own.full_name for own in functions)
    types = (", ".join(parameter.type or parameter.name for parameter in own.parameters or ()) for own in functions)
    labels = [
        own.full_name + f"({listed})" * (names[own.full_name] > 1) for own, listed in zip(functions, types, strict=True)
    ]
    seen = Counter[str]()
    for label in labels:
        seen[label] += 1
        yield label + f"~{seen[label]}" * (seen[label] > 1) + "()" * bool(re.search(r"#\d+$", label))


class _Extractor:
    def __init__(self, libraries: Collection[str], max_lines: int, for_docstrings: bool) -> None:
        self._libraries, self._max_lines, self._for_docstrings = libraries, max_lines, for_docstrings
        self._linkers: dict[str, Linker] = {}
        self._seen: set[bytes] = set()
        self.result = Extraction()

    def _linker(self, repository: Repository, language: str) -> Linker:
        if language not in self._linkers or self._linkers[language].repository is not repository:
            self._linkers[language] = LINKERS[language](language, repository, self._libraries)
        return self._linkers[language]

    def _functions(self, linker: Linker, module: Module, name: str) -> Iterator[Extracted | str]:
        """Each function, or why it is left out."""
        imports = linker.standard_imports(module) if isinstance(linker, PythonLinker) else {}
        licences: dict[Module, str | None] = {}
        for function, label in zip(module.functions, _labels(module.functions), strict=True):
            try:
                if function.skip_reason or _is_accessor(function):
                    raise LeftOutError(function.skip_reason or SPECIAL)
                linker.needs(function)  # A C++ function may get its comment from its prototype.
                if self._for_docstrings and len(re.findall(r"\w+", function.doc)) < _MIN_DOC_WORDS:
                    raise LeftOutError(UNDOCUMENTED)
                code, modules = slice_of(linker, function, self._max_lines, with_docstring=not self._for_docstrings)
            except LeftOutError as error:
                yield str(error)
                continue
            for own in set(modules) - licences.keys():
                licences[own] = linker.repository.licences.of_file(own.path, own.text)
            yield Extracted(
                id=f"{name}::{label}",
                code=code,
                name=function.name,
                outermost=[function, *function.ancestors][-1].name,
                signature=_signature(function),
                doc=function.doc,
                path=name,
                line=function.line,
                licence=combined(licences[own] for own in modules),
                language=linker.language,
                imports=imports,
            )

    def _keep(self, found: Extracted | str) -> None:
        if isinstance(found, Extracted):
            key = hashlib.sha256("".join(found.code.split()).encode()).digest()
            if key not in self._seen:
                self._seen.add(key)
                self.result.functions.append(found)
                return
        self.result.dropped[found if isinstance(found, str) else DUPLICATE] += 1

    def add(self, repository: Repository, file: FoundFile, name: str) -> str:
        """Take the functions of one file. Returns why it was skipped, if it was."""
        if file.skip_reason:
            if file.skip_reason == UNREADABLE:
                warn(f"Cannot read {name}, so it is skipped.")
            return file.skip_reason
        try:
            text = read_source(file.path, name)
        except OSError as error:
            warn(f"Cannot read {name}, so it is skipped: {reason(error)}.")
            return UNREADABLE
        except SagkitError as error:
            warn(f"{error} It is skipped.")
            return TOO_LARGE if file.path.stat().st_size > MAX_BYTES else UNREADABLE
        if skip_reason := skip_reason_of(text):
            return skip_reason
        linker = self._linker(repository, file.language)
        try:
            module = linker.open(file.path, text)
            found = list(self._functions(linker, module, name)) if module else []
        except Exception as error:  # Real code holds any shape of tree, and one file must not cost the others.
            warn(f"{name} could not be analysed, so it is skipped: {type(error).__name__}: {reason(error)}.")
            return "could not be analysed"
        if not module:
            language = f"Python {python_version()}" if file.language == "python" else file.language
            warn(f"{name} does not parse as {language}, so it is skipped.")
            return "does not parse"
        for function in found:
            self._keep(function)
        self.result.files += 1
        return ""


def extract_functions(
    paths: Sequence[Path], languages: Collection[str], libraries: Collection[str], max_lines: int, for_docstrings: bool
) -> Extraction:
    """Paths are relative to their repository. If there are several, each path starts with its repository's name."""
    files = [own for own in _found_files(paths).values() if own[1].language in (*languages, "")]
    if not files:
        suffixes = ", ".join(suffix for suffix, language in LANGUAGE_OF.items() if language in languages)
        raise SagkitError(f"There is nothing to extract: no file there ends in {suffixes}.")
    roots, prefixes = dict.fromkeys(repository.root for repository, _ in files), dict[Path, str]()
    for at, root in enumerate(roots):
        repeats = sum(other.name == root.name for other in list(roots)[: at + 1])
        prefixes[root] = f"{root.name}{f'~{repeats}' * (repeats > 1)}/" * (len(roots) > 1)
    extractor = _Extractor(libraries, max_lines, for_docstrings)
    with progress("reading files", len(files)) as advance:
        for repository, file in files:
            name = prefixes[repository.root] + repository.name_of(file.path)
            if skip_reason := extractor.add(repository, file, name):
                extractor.result.skipped_files[skip_reason] += 1
            advance(1)
    return extractor.result
