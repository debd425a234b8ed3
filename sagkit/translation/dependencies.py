"""Which of the user's files each source file needs, and an order in which to translate them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath

from sagkit.core.errors import SagkitError
from sagkit.data.schema.text import read_text
from sagkit.languages.tokens import token_texts
from sagkit.translation.discovery import MAX_BYTES, SourceFile

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^">\n]+)[">]', re.MULTILINE)
_PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from|import) .*", re.MULTILINE)
_MAX_HEADERS = 1000


def local_headers(file: SourceFile, search_path: Sequence[Path]) -> dict[Path, str]:
    """The text of each header that a C++ file includes, at any depth, from its own folder or the `search_path`."""
    headers, pending = dict[Path, str](), [(file.location, file.text)]
    while pending and len(headers) < _MAX_HEADERS:
        location, text = pending.pop()
        for quote, name in _INCLUDE.findall(text):
            folders = [location.parent, *search_path] if location and quote == '"' else search_path
            with suppress(SagkitError, OSError):
                path = next((path.resolve() for folder in folders if (path := folder / name).is_file()), None)
                if path and path not in headers and path.stat().st_size <= MAX_BYTES:
                    headers[path] = read_text(path, path.name, may_be_empty=True)
                    pending.append((path, headers[path]))
    return headers


def needed_files(
    files: Sequence[SourceFile], language: str, headers: Mapping[SourceFile, Mapping[Path, str]]
) -> dict[SourceFile, list[SourceFile]]:
    """For C++, these are a file's `headers` and the sources named like them. Otherwise they are those that it names."""
    by_name = defaultdict(list)
    for file in files:
        if file.location and not file.fault:
            by_name[file.location.stem].append(file)

    def needs(file: SourceFile) -> Iterator[SourceFile]:
        if language == "cpp":
            for header in headers[file]:
                is_own = PurePosixPath(file.path).stem == header.stem
                namesakes = by_name.get(header.stem, [])
                if any(other.location and other.location.resolve() == header for other in namesakes):
                    yield from (other for other in namesakes if not is_own or other.path.endswith(header.name))
            return
        code = "\n".join(_PYTHON_IMPORT.findall(file.text)) if language == "python" else file.text
        for word in dict.fromkeys(token_texts(code, language)):
            namesakes, folder = by_name.get(word, []), PurePosixPath(file.path).parent
            yield from [other for other in namesakes if PurePosixPath(other.path).parent == folder] or namesakes[:1]

    return {file: [other for other in dict.fromkeys(needs(file)) if other is not file] for file in files}


def in_stages(needed: dict[SourceFile, list[SourceFile]]) -> list[list[SourceFile]]:
    """The files in groups that need only earlier ones. Where files need each other, a need is dropped from `needed`."""
    while True:
        try:
            (sorter := TopologicalSorter(needed)).prepare()
            break
        except CycleError as error:
            first, second = error.args[1][:2]
            needed[second].remove(first)
    stages, places = [], {file: place for place, file in enumerate(needed)}
    while ready := sorter.get_ready():
        stages.append(sorted(ready, key=places.__getitem__))
        sorter.done(*ready)
    return stages
