"""A source file's licence as an SPDX identifier, from its header or from the nearest licence file."""

import re
import tomllib
from collections.abc import Iterable
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

RULES = tomllib.loads(files("sagkit.data.extraction").joinpath("rules.toml").read_text("utf-8"))
_MAX_CHARACTERS, _MAX_HEADER = 100_000, 8000
_LICENCE_FILE = re.compile(
    r"(?i)(\w+-)?((un)?licen[sc]e|copying)([-_][a-z\d-]+(\.\d)?)?(\.(txt|md|rst|lesser|lib|mit))?"
)
_HEADER = re.compile(
    r"(?s)(?:\s+|/\*.*?(?:\*/|\Z)|//[^\n]*|#(?!\s*(?:include|define|if))[^\n]*|=begin.*?=end|\"{3}.*?\"{3}|'{3}.*?'{3})*+"
)
_IDENTIFIER = re.compile(r"SPDX-License-Identifier:[ \t]*([\w.+()-]+(?: +(?:AND|OR|WITH) +[\w.+()-]+)*)")
_HAS_TERMS = re.compile(
    r"(?i)\b(licen[sc]e[ds]?(?![ -](key|plate|number))|proprietary|confidential|public domain|redistribution)\b"
)
_NAMES_FILE = re.compile(r"\b(LICEN[SC]E|COPYING)(\.\w+|\W+file)|\b(file|[Ss]ee(\W+the)?)\W+(LICEN[SC]E|COPYING)\b")
_FURTHER_TERMS = re.compile(r"commons clause|llvm exceptions|good not evil|non ?commercial (use|purposes) only")


def header_of(text: str) -> str:
    """The comments and docstring with which a file starts."""
    found = _HEADER.match(text[:_MAX_HEADER])
    return found[0] if found else ""


@lru_cache(maxsize=256)
def _recognised(text: str) -> frozenset[str | None]:
    """The licences that a text grants. None stands for terms that have no identifier here."""
    if stated := _IDENTIFIER.findall(text):
        return frozenset(stated)
    words = " ".join(re.findall(r"[a-z\d]+", text.lower()))
    found = {name for name, pattern in RULES["licences"].items() if re.search(pattern, words)}
    return frozenset(found if found and not _FURTHER_TERMS.search(words) else [None])


def _only(licences: Iterable[str | None]) -> str | None:
    return distinct.pop() if len(distinct := set(licences)) == 1 else None


def licence_files(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if _LICENCE_FILE.fullmatch(path.name) and path.is_file()]
    except OSError:
        return []


class Licences:
    """Finds the licences of the files under `root`. Several licences in one place give none, as either may apply."""

    def __init__(self, root: Path) -> None:
        self._root, self._by_folder = root, dict[Path, str | None]()

    def _of_folder(self, folder: Path) -> str | None:
        if folder not in self._by_folder:
            found: list[str | None] = []
            for path in licence_files(folder):
                try:
                    with path.open(encoding="utf-8", errors="replace") as file:
                        found += _recognised(file.read(_MAX_CHARACTERS))
                except OSError:
                    found.append(None)
            is_last = found or folder in (self._root, folder.parent)
            self._by_folder[folder] = _only(found) if is_last else self._of_folder(folder.parent)
        return self._by_folder[folder]

    def of_file(self, path: Path, text: str) -> str | None:
        header = header_of(text)
        if _HAS_TERMS.search(header) or "Permission" in header:
            found = _recognised(header)
            if found != {None} or (_HAS_TERMS.search(header) and not _NAMES_FILE.search(header)):
                return _only(found)
        return self._of_folder(path.parent)


def combined(licences: Iterable[str | None]) -> str | None:
    """The licence of code that was put together from files with these licences."""
    distinct = set(licences)
    if None in distinct or len(distinct) == 1:
        return _only(distinct)
    return " AND ".join(sorted(f"({name})" if " OR " in name else name for name in distinct if name))
