"""Which of the user's files each source file needs, and an order in which to translate them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath

from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.cpp.headers import needs_of
from sagkit.languages.outline import UNPARSED, outline
from sagkit.languages.table import LANGUAGES
from sagkit.languages.tokens import token_texts
from sagkit.translation.discovery import SourceFile

_PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from|import) .*", re.MULTILINE)


def local_headers(file: SourceFile, search_path: Sequence[Path]) -> dict[Path, str]:
    """The text of each header that a C++ file includes, at any depth, as the verifier finds them."""
    found = needs_of(file.text, Context(file.location, tuple(search_path)), with_companions=False).texts
    return {path.resolve(): text for path, text in found.items()}


def with_headers(files: Sequence[SourceFile], search_path: Sequence[Path]) -> list[SourceFile]:
    """The C++ files, with each header joined to the one source of its name that includes it, if both parse."""
    by_location = {file.location.resolve(): file for file in files if file.location and not file.fault}
    users = defaultdict(list)
    for location, file in by_location.items():
        included = local_headers(file, search_path) if location.suffix.lower() not in LANGUAGES["cpp"].headers else ()
        own = [by_location[path] for path in included if path.stem == location.stem and path in by_location]
        if own and PurePosixPath(own[0].path).suffix.lower() in LANGUAGES["cpp"].headers:
            users[own[0]].append(file)
    joined: dict[SourceFile, SourceFile | None] = {}
    for header, (file, *others) in users.items():
        ended = header._replace(text=header.text.removesuffix("\n") + "\n")
        if not others and all(part.kind != UNPARSED for part in outline(ended.text + file.text, "cpp")):
            joined |= {header: None, file: file._replace(text=ended.text + file.text, header=ended)}
    return [unit for file in files if (unit := joined.get(file, file))]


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
                locations = ((other.header or other).location for other in namesakes)
                if header in (location.resolve() for location in locations if location):
                    yield from (other for other in namesakes if not is_own or other.path.endswith(header.name))
            return
        code = "\n".join(_PYTHON_IMPORT.findall(file.text)) if language == "python" else file.text
        for word in dict.fromkeys(token_texts(code, language)):
            namesakes, folder = by_name.get(word, []), PurePosixPath(file.path).parent
            yield from [other for other in namesakes if PurePosixPath(other.path).parent == folder] or namesakes[:1]

    return {file: [other for other in dict.fromkeys(needs(file)) if other is not file] for file in files}


def reached(needed: Mapping[SourceFile, Sequence[SourceFile]], file: SourceFile) -> list[SourceFile]:
    """The other files that `file` needs at any depth, the nearest first."""
    found, seen = [file], {file}
    for near in found:
        found += (new := [far for far in needed[near] if far not in seen])
        seen.update(new)
    return found[1:]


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
