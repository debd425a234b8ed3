"""Finding the source files to translate, and choosing each one's output path."""

import keyword
import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.data.extraction.repository import MAX_BYTES, read_source
from sagkit.languages.table import LANGUAGES

STDIN, MAX_FILES = "-", 20_000


class SourceFile(NamedTuple):
    """`path` and `output` are relative to their trees. If it has no `text`, `fault` says why.

    A C++ file that is translated together with its `header` has that header's text before its own.
    """

    path: str
    output: str
    text: str
    fault: str = ""
    location: Path | None = None
    header: "SourceFile | None" = None

    @property
    def first_line(self) -> int:
        """The line of `text` at which its own text starts."""
        return 1 + (self.header.text.count("\n") if self.header else 0)


def _read(path: Path, name: str) -> tuple[str, str]:
    try:
        return read_source(path, name), ""
    except SagkitError as error:
        return "", str(error)


def _from_stdin() -> tuple[str, str]:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "stdin")).write_bytes(sys.stdin.buffer.read(MAX_BYTES + 1))
        return _read(path, "Standard input")


def _walked(folder: Path, output: Path) -> list[Path]:
    """Hidden files and folders are left out, and so is the `output` folder."""
    found: list[Path] = []
    for top, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and Path(top, name).resolve() != output)
        found += [Path(top, name) for name in sorted(names) if name[0] != "." and Path(top, name).is_file()]
        if len(found) > MAX_FILES:
            raise SagkitError(f"{folder} has over {MAX_FILES:,} files. Translate a part of it at a time.")
    return found


def _importable(stem: Path, mark: str, target: str) -> Path:
    """A path that the `target` language can name. One that Python has a use for gets the `mark`."""
    if target == "java" and not re.fullmatch(r"[A-Z]\w*", stem.name):  # A file is named like its public class.
        name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", stem.name))
        return stem.with_name(name if name.isidentifier() else f"_{name}")
    if target != "python":
        return stem
    words = [re.sub(r"\W|^(?=\d)", "_", word) for word in stem.parts]
    words[0] += mark * (words[0] in sys.stdlib_module_names)
    return Path(*(word + mark * keyword.iskeyword(word) for word in words))


def _outputs(names: Sequence[Path], source: str, target: str) -> list[str]:
    """A header keeps its extension in its stem, as does any file that would share its output, or hide a package."""
    headers, mark = LANGUAGES[source].headers, LANGUAGES[source].extensions[0].replace(".", "_")
    stems = Counter(name.with_suffix("").as_posix().lower() for name in names if name.suffix.lower() not in headers)
    outputs, packages = [], {folder for name in names for folder in name.parents if target == "python"}
    for name in names:
        stem = name.with_suffix("")
        is_apart = name.suffix.lower() in headers or stems[stem.as_posix().lower()] > 1 or stem in packages
        stem = stem.with_name(stem.name + name.suffix.replace(".", "_") * is_apart)
        outputs.append(_importable(stem, mark, target).as_posix() + LANGUAGES[target].extensions[0])
    if twice := [name for name, count in Counter(map(str.lower, outputs)).items() if count > 1]:
        raise SagkitError(f"Two files would both be written to {twice[0]}. Rename one.")
    return outputs


def source_files(
    paths: Sequence[str | Path], output: Path, source: str, target: str
) -> tuple[list[SourceFile], list[str]]:
    """The files in the `source` language, and the names of those skipped. A file given by name needs no extension."""
    language, given = LANGUAGES[source], [Path(path).expanduser().absolute() for path in paths if str(path) != STDIN]
    given = [Path(os.path.normpath(path)) for path in given]
    if missing := [path for path in given if not (path.is_file() or path.is_dir())]:
        raise SagkitError(f"There is no file or folder {missing[0]}.")
    suffixes = (*language.extensions, *language.headers)
    foreign = {suffix for other in LANGUAGES.values() for suffix in other.extensions} - set(suffixes)
    if wrong := [path for path in given if path.is_file() and path.suffix.lower() in foreign]:
        raise SagkitError(f"{wrong[0].name} is not {source}, which is what is being translated.")
    found = dict.fromkeys(
        file for path in given for file in ([path] if path.is_file() else _walked(path, output.resolve()))
    )
    top = os.path.commonpath([path if path.is_dir() else path.parent for path in given]) if given else ""
    chosen = {file.relative_to(top): file for file in found if file in given or file.suffix.lower() in suffixes}
    names = [*chosen, *[Path("stdin")] * (len(given) < len(paths))]
    if not names:
        raise SagkitError(f"There is nothing to translate: no file there ends in {', '.join(suffixes)}.")
    files = []
    for name, written in zip(names, _outputs(names, source, target), strict=True):
        text, fault = _read(chosen[name], name.as_posix()) if name in chosen else _from_stdin()
        files.append(SourceFile(name.as_posix(), written, text, fault, chosen.get(name)))
    return files, [file.relative_to(top).as_posix() for file in found if file.relative_to(top) not in chosen]
