from pathlib import Path

import pytest

import sagkit
from sagkit.languages.syntax import parses
from sagkit.languages.table import LANGUAGES, checked_language, language_of_files


@pytest.mark.parametrize("name", LANGUAGES)
def test_an_entry_is_whole(name):
    language = LANGUAGES[name]
    assert {checked_language(alias.upper()) for alias in (name, *language.aliases)} == {name}
    assert language_of_files(Path(f"a{extension.upper()}") for extension in language.extensions) == name
    assert parses([language.example, language.toolchain.hello, "( } ]"], name) == [True, True, False]
    assert "".join(language.tokens(language.example)) == language.example.replace(" ", "")
    assert sagkit.score([language.example], [language.example], language=name)["codebleu"] == pytest.approx(100)


def test_files_of_two_languages_have_none():
    assert language_of_files([Path("a.py"), Path("b.java")]) is None
