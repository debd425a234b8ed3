"""Which of the user's files each source file needs, and an order in which to translate them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath

from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.cpp.headers import needs_of
from sagkit.languages.tokens import token_texts
from sagkit.translation.discovery import SourceFile

_PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from|import) .*", re.MULTILINE)


def local_headers(file: SourceFile, search_path: Sequence[Path]) -> dict[Path, str]:
    """The text of each header that a C++ file includes, at any depth, as the verifier finds them."""
    found = needs_of(file.text, Context(file.location, tuple(search_path)), with_companions=False).texts
    return {path.resolve(): text for path, text in found.items()}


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
