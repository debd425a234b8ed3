"""A repository's source files: which to read, which to skip and why, and where a file that another names is."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from sagkit.core.errors import SagkitError
from sagkit.data.extraction.licences import RULES, Licences, header_of, licence_files
from sagkit.data.schema.text import read_text
from sagkit.languages.table import LANGUAGES

MAX_BYTES, MAX_INDEXED_FILES = 2**20, 200_000
IGNORED, LINK, UNREADABLE, TOO_LARGE, TESTS = "ignored by git", "symbolic link", "unreadable", "over 1 MiB", "tests"
_LICENCE_LEVELS, _MINIFIED_LINE = 4, 250
LANGUAGE_OF = {
    suffix: name
    for name, language in LANGUAGES.items()
    for suffix in (*language.extensions, *language.headers, *language.dialects)
    if language.grammar
}


class FoundFile(NamedTuple):
    """A source file, with any reason to skip it that its place or its name gives."""

    path: Path
    language: str
    skip_reason: str = ""


class _Patterns(NamedTuple):
    """The paths under `folder` that a `.gitignore` or a `.gitattributes` excludes, and for what `reason`."""

    folder: Path
    spec: GitIgnoreSpec
    reason: str


def read_source(path: Path, name: str) -> str:
    """A source file's text, with Unix line endings. `name` is what an error calls it."""
    if path.stat().st_size > MAX_BYTES:
        raise SagkitError(f"{name} is over the limit of 1 MiB. Split it.")
    return read_text(path, name, may_be_empty=True).replace("\r\n", "\n")


def skip_reason_of(text: str) -> str:
    """Why a file's text shows that no person wrote it, if it does."""
    if len(text) > 4 * _MINIFIED_LINE and len(text) / (text.count("\n") + 1) > _MINIFIED_LINE:
        return "minified"
    return "generated" if re.search(RULES["header"]["generated"], header_of(text), re.MULTILINE) else ""


def _lines(path: Path) -> list[str]:
    try:
        return read_source(path, path.name).split("\n") if path.is_file() else []
    except (SagkitError, OSError):
        return []


def _spec(lines: list[str]) -> GitIgnoreSpec:
    """As in git, a malformed pattern matches nothing."""
    valid = []
    for line in lines:
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            valid.append(line)
    return GitIgnoreSpec.from_lines(valid)


def _patterns_in(folder: Path) -> list[_Patterns]:
    lines = {IGNORED: [*_lines(folder / ".git/info/exclude"), *_lines(folder / ".gitignore")]}
    for line in _lines(folder / ".gitattributes"):
        if found := re.match(r"([^#\s]\S*)\s.*?(-?)linguist-(vendored|generated)(=false)?", line):
            lines.setdefault(found[3], []).append("!" * bool(found[2] or found[4]) + found[1])
    return [_Patterns(folder, _spec(own), reason) for reason, own in lines.items() if own]


def _excluded(path: Path, patterns: list[_Patterns], is_folder: bool) -> str:
    """For each reason, the deepest file of patterns that speaks of the path decides."""
    verdicts: dict[str, bool] = {}
    for folder, spec, reason in patterns:
        include = spec.check_file(str(path)[len(str(folder)) :].lstrip("/") + "/" * is_folder).include
        verdicts |= {} if include is None else {reason: include}
    return next((reason for reason, is_excluded in verdicts.items() if is_excluded), "")


def _named(table: str, name: str, flags: int = 0) -> str:
    return next((reason for reason, pattern in RULES[table].items() if re.fullmatch(pattern, name, flags)), "")


def _patterns_above(path: Path, root: Path) -> list[_Patterns]:
    return [own for folder in reversed(path.parents) if folder.is_relative_to(root) for own in _patterns_in(folder)]


def root_of(path: Path) -> Path:
    """The top of the git repository that tracks `path`. Without one, a near folder that holds a licence file."""
    folders = [path, *path.parents] if path.is_dir() else list(path.parents)
    if root := next((folder for folder in folders if (folder / ".git").exists()), None):
        ignoring = [own for own in _patterns_above(folders[0], root) if own.reason == IGNORED]
        if not _excluded(folders[0], ignoring, is_folder=True):
            return root
    # A repository's licence does not cover what it ignores.
    near = folders[: folders.index(root) if root else None][:_LICENCE_LEVELS]
    if root := next(filter(licence_files, near), None):
        return root
    package = next((at for at, folder in enumerate(folders) if not (folder / "__init__.py").is_file()), 0)
    return folders[max(package - 1, 0)]


class Repository:
    """The files under `root`."""

    def __init__(self, root: Path) -> None:
        self.root, self.licences = root, Licences(root)

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix().encode(errors="replace").decode()

    def walk(self, top: Path, *, into_skipped: bool = True) -> Iterator[FoundFile]:
        """The source files under `top`, in a fixed order. Hidden files are not seen, and links are not followed."""
        pending = [(top, _patterns_above(top, self.root), "")]
        while pending:
            folder, patterns, inherited = pending.pop()
            patterns = [] if inherited else [*patterns, *_patterns_in(folder)]
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError:
                yield FoundFile(folder, "", UNREADABLE)
                continue
            folders = []
            for entry in (entry for entry in entries if entry.name[0] != "."):
                path = folder / entry.name
                if entry.is_dir(follow_symlinks=False):
                    reason = inherited or _excluded(path, patterns, True) or _named("folders", path.name, re.IGNORECASE)
                    reason = reason or _named("top_folders", path.name) * (folder == self.root)
                    reason = reason or "vendored" * os.path.exists(path / "pyvenv.cfg")  # noqa: PTH110, as it never raises
                    folders += [(path, patterns, reason)] * (into_skipped or reason in ("", TESTS))
                elif language := LANGUAGE_OF.get(path.suffix.lower()):
                    kind = LINK if entry.is_symlink() else "" if entry.is_file() else UNREADABLE
                    reason = kind or inherited or _excluded(path, patterns, False) or _named("files", path.stem)
                    yield FoundFile(path, language, reason)
            pending += reversed(folders)

    @cached_property
    def by_stem(self) -> dict[str, list[Path]]:
        """The files whose code may be copied into a row."""
        index = defaultdict(list)
        for file in islice(self.walk(self.root, into_skipped=False), MAX_INDEXED_FILES):
            if file.skip_reason in ("", TESTS):
                index[file.path.stem].append(file.path)
        return dict(index)

    def at(self, path: Path) -> Path | None:
        """The path without any `..`, if it is one of those files."""
        path = Path(os.path.normpath(path))
        return path if path in self.by_stem.get(path.stem, ()) else None

    def ending_in(self, name: str, near: Path) -> list[Path]:
        """The files whose paths end in `name`, with those that share the most folders with `near` first."""
        found = [path for path in self.by_stem.get(Path(name).stem, ()) if path.as_posix().endswith(f"/{name}")]
        return sorted(found, key=lambda path: (-len(Path(os.path.commonpath([path, near])).parts), len(path.parts)))
