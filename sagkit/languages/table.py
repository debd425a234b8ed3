"""The table of programming languages, which is read from `languages.toml`."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from sagkit.core.errors import SagkitError, choices


class Commands(NamedTuple):
    """A toolchain. A command may name a tool, the program's {build} folder, {file} and {main} class, and {memory}."""

    tools: Mapping[str, str]  # Each with its Debian package. With none, it is sagkit's own {python}.
    compile: Sequence[str]
    run: Sequence[str]
    version: Sequence[str]
    hello: str  # It prints 1, and is run first, so that a broken toolchain is an error and not a score of 0.
    file: str | None = None  # Java's is named for its public class.
    spare: int = 0  # MiB that its runtime gets beyond the memory limit.
    stack: int = 8  # MiB.
    runner: str = ""  # A script of `sagkit.execution`, which is put beside the program.
    asserting: Sequence[str] = ()  # The command that runs assertions, which it reads from stdin.
    checks: Sequence[str] = ()  # Compiler options that make overflow and undefined behaviour end the program.


class Language(NamedTuple):
    aliases: Sequence[str]
    extensions: Sequence[str]
    lexer: str  # Which of `sagkit.languages.lexers` it has: python, c, sql, or tree for its grammar's leaves.
    example: str  # A source program for a model card.
    toolchain: Commands
    grammar: str = ""  # A tree-sitter package. SQL has none, and SQLite parses it.
    comments: Sequence[str] = ("comment",)  # The grammar's node types for them.
    atoms: Sequence[str] = ()  # Its node types that are one token, whatever is inside.
    fragments: Sequence[str] = ("%s",)  # A row may be a whole file, or parse only inside one of these.
    data_flow: str = ""  # CodeBLEU's rules for it: python, java or braces. With none it has no CodeBLEU.
    keywords: str = ""  # The words that CodeBLEU's weighted n-gram match favours, as in the `codebleu` package 0.7.0.
    atcoder: str = "(?!)"  # A regular expression for its names on AtCoder.
    headers: Sequence[str] = ()  # Further extensions, of files that may hold functions.
    nodes: Mapping[str, Sequence[str]] = {}  # The grammar's node types for each kind of `outline.Part`.
    prelude: str = ""  # The imports that a lone function may take for granted.

    @property
    def has_own_tokens(self) -> bool:
        """Whether labels, repeats and BLEU go by its lexer. The papers' languages keep the papers' words and signs."""
        return self.lexer not in ("python", "c")


LANGUAGES = {
    name: Language(**entry | {"toolchain": Commands(**entry["toolchain"])})
    for name, entry in tomllib.loads(files("sagkit.languages").joinpath("languages.toml").read_text("utf-8")).items()
}
LANGUAGE_NAMES = " or ".join(", ".join(LANGUAGES).rsplit(", ", 1))


def checked_language(name: str) -> str:
    """sagkit's spelling of a language's name."""
    for key, language in LANGUAGES.items():
        if name.lower() in (key, *language.aliases):
            return key
    raise SagkitError(f"sagkit has no parser for {name!r}. {choices(name.lower(), LANGUAGES)}")


def checked_languages(given: str) -> dict[str, str]:
    """What a dataset records for `python`, or for `cpp:python`."""
    source, _, target = given.rpartition(":")
    names = {"source_language": source, "target_language": target}
    return {key: checked_language(name.strip()) for key, name in names.items() if name or key == "target_language"}


def own_tokens_of(language: str | None) -> str | None:
    """`language`, if it has its own tokens."""
    return language if language in LANGUAGES and LANGUAGES[language or ""].has_own_tokens else None


def language_of_files(paths: Iterable[Path]) -> str | None:
    """The language that all of the files' extensions show, if they agree."""
    extensions = {path.suffix.lower() for path in paths}
    return next((key for key, language in LANGUAGES.items() if extensions <= set(language.extensions)), None)
