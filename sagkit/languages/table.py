"""The supported programming languages, which are read from `languages.toml`."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from sagkit.core.errors import SagkitError, choices


class Commands(NamedTuple):
    """How a language is compiled and run.

    A command may name a tool, the program's {build} folder, its {file} and {main} class, and the {memory} limit.
    """

    tools: Mapping[str, str]  # Each program's Debian package. With no tools, sagkit's own {python} runs the code.
    compile: Sequence[str]
    run: Sequence[str]
    version: Sequence[str]
    hello: str  # It prints 1, and is run first, so that a broken toolchain is an error and not a score of 0.
    file: str | None = None  # Java's is named for its public class.
    spare: int = 0  # MiB that its runtime gets beyond the memory limit.
    stack: int = 8  # MiB.
    runner: str = ""  # A script of `sagkit.execution`, which is put beside the program.
    asserting: Sequence[str] = ()  # The command that runs a program with its assertions, if that is not `run`.
    test_options: Sequence[str] = ()  # Compiler options for a program that has a test appended to it.
    # The code around such a test. It prints the verdict after NONCE, and a pass only once the test has ended.
    before_test: str = ""
    after_test: str = ""
    # A regular expression for a line that imports a library which may be missing. Its group is the library's name.
    imports: str = "(?!)"
    links: Mapping[str, Sequence[str]] = {}  # The linker's options for code that includes a header with this start.
    checks: Sequence[str] = ()  # Compiler options that make overflow and undefined behaviour end the program.


class Language(NamedTuple):
    """One entry of `languages.toml`."""

    aliases: Sequence[str]
    extensions: Sequence[str]
    lexer: str  # How it is tokenized: python, c, sql, or tree for the leaves of its syntax tree.
    example: str  # A source program for a model card.
    toolchain: Commands
    grammar: str = ""  # A tree-sitter package. SQL has none, and SQLite parses it.
    comments: Sequence[str] = ("comment",)  # The grammar's node types for comments.
    atoms: Sequence[str] = ()  # Its node types that are one token, whatever is inside.
    fragments: Sequence[str] = ("%s",)  # A row may be a whole file, or parse only inside one of these.
    data_flow: str = ""  # CodeBLEU's rules for it: python, java or braces. With none it has no CodeBLEU.
    keywords: str = ""  # The words that CodeBLEU's weighted n-gram match favours, as in the `codebleu` package 0.7.0.
    atcoder: str = "(?!)"  # A regular expression for its names on AtCoder.
    headers: Sequence[str] = ()  # Further extensions, of files that may hold functions.
    dialects: Sequence[str] = ()  # Extensions that only `extract` reads as this language, such as C's for C++.
    nodes: Mapping[str, Sequence[str]] = {}  # The grammar's node types for each kind of `outline.Part`.
    prelude: str = ""  # The imports that a lone function may take for granted.


LANGUAGES = {
    name: Language(**entry | {"toolchain": Commands(**entry["toolchain"])})
    for name, entry in tomllib.loads(files("sagkit.languages").joinpath("languages.toml").read_text("utf-8")).items()
}
LANGUAGE_NAMES = " or ".join(", ".join(LANGUAGES).rsplit(", ", 1))


def checked_language(name: str) -> str:
    """The canonical name of a language, given its name or an alias. An unknown one is an error."""
    for key, language in LANGUAGES.items():
        if name.lower() in (key, *language.aliases):
            return key
    raise SagkitError(f"sagkit has no parser for {name!r}. {choices(name.lower(), LANGUAGES)}")


def checked_languages(given: str) -> dict[str, str]:
    """The language keys of a dataset's record, from a target such as `python` or a pair such as `cpp:python`."""
    source, _, target = given.rpartition(":")
    names = {"source_language": source, "target_language": target}
    return {key: checked_language(name.strip()) for key, name in names.items() if name or key == "target_language"}


def language_of_files(paths: Iterable[Path]) -> str | None:
    """The language that all of the files' extensions show, if they agree."""
    extensions = {path.suffix.lower() for path in paths}
    return next((key for key, language in LANGUAGES.items() if extensions <= set(language.extensions)), None)
