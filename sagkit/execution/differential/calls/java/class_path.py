"""The sources, classes and jars that a Java file needs, to be copied into its build folder."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from sagkit.core.errors import SagkitError
from sagkit.execution.differential.calls.context import Context

MAX_FILES, MAX_MIB = 20_000, 256
_NOT_CODE = re.compile(r'//.*|/\*(?s:.*?)\*/|"""(?s:\\.|.)*?"""|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'')
_PACKAGE = re.compile(r"\bpackage\s+([\w$.\s]+);")
_NAME = re.compile(r"[\w$]+(?:\.[\w$]+)*")
_COMPILED = (".class", ".properties")


def _bare(code: str) -> str:
    """The code with spaces in place of its comments and literals."""
    return _NOT_CODE.sub(lambda found: " " * len(found[0]), code)


def package_of(code: str) -> str:
    return "".join(found[1].split()) if (found := _PACKAGE.search(_bare(code))) else ""


def without_package(code: str) -> str:
    found = _PACKAGE.search(_bare(code))
    return code[: found.start()] + "\n" * found[0].count("\n") + code[found.end() :] if found else code


def names_own_package(code: str) -> bool:
    return bool(package := package_of(code)) and f"{package}." in _bare(code)


@lru_cache(maxsize=4096)
def _mentions(code: str) -> frozenset[tuple[str, str]]:
    """Each package and class that the code might mean by one of its names."""
    bare = _bare(code)
    packages = [package_of(code), *re.findall(r"\bimport\s+([\w$.]+)\.\*", bare)]
    declared = set(re.findall(r"^(?:\w+ +)*(?:class|interface|enum|record) +([\w$]+)", bare, re.MULTILINE))
    mentions = set()
    for words in (name.split(".") for name in set(_NAME.findall(bare))):
        mentions |= {(package, words[0]) for package in packages if words[0] not in declared}
        mentions |= {(".".join(words[:at]), words[at]) for at in range(1, len(words))}
    return frozenset(mentions)


def _sources_of(package: str, roots: Sequence[Path]) -> dict[str, Path]:
    folders = [root.joinpath(*package.split(".")) for root in reversed(roots)]
    return {path.stem: path for folder in folders for path in folder.glob("*.java") if path.is_file()}


def needed_sources(code: str, context: Context) -> dict[str, str]:
    """The source files that `code` mentions, directly or through one another, by their place on a source path.

    A translation's modules come first, then the file's own tree, and then the folders of the search path.
    """
    own, roots = package_of(code), [path for path in context.search_path if path.is_dir()]
    by_package: dict[str, dict[str, Path]] = {}
    if location := context.location:
        words = tuple(own.split(".")) if own else ()
        if not words or location.parent.parts[-len(words) :] == words:
            roots.insert(0, location.parents[len(words)])
        by_package[own] = _sources_of(own, roots) | _sources_of("", [location.parent])
    modules = {(package_of(text), Path(path).stem): text for path, text in context.modules}
    found: dict[tuple[str, str], str] = {}
    pending = [code]
    while pending:
        for package, name in _mentions(pending.pop()) - found.keys():
            if package not in by_package:
                by_package[package] = _sources_of(package, roots)
            text, path = modules.get((package, name)), by_package[package].get(name)
            if text is None and path and path != location:
                text = path.read_text("utf-8-sig", errors="replace")
            if text is not None and package_of(text) == package:
                pending.append(found.setdefault((package, name), text))
        _check_size(len(found), sum(map(len, found.values())))
    return {f"{Path(*package.split('.'), name)}.java": text for (package, name), text in found.items()}


def _check_size(files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_MIB * 2**20:
        raise SagkitError(
            f"A Java file may need at most {MAX_FILES:,} other files, of {MAX_MIB} MiB in all. "
            "Give --class-path only the jars and folders that it uses."
        )


def _compiled_files(search_path: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    for number, path in enumerate(search_path):
        if path.is_file():
            yield f"{number}.jar", path
        else:
            inside = (file for file in path.rglob("*") if file.suffix in _COMPILED and file.is_file())
            yield from ((f"{number}/{file.relative_to(path)}", file) for file in inside)


def compiled_files(search_path: Sequence[Path]) -> dict[str, Path]:
    """The jars, classes and property files. The first part of each one's new name is an entry of the class path."""
    files = dict(_compiled_files(search_path))
    _check_size(len(files), sum(path.stat().st_size for path in files.values()))
    return files
