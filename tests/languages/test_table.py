from pathlib import Path

import pytest

import sagkit
from sagkit.languages.syntax import parses
from sagkit.languages.table import LANGUAGES, checked_language, language_of_files
from sagkit.languages.tokens import comparison_language, token_texts


@pytest.mark.parametrize("name", LANGUAGES)
def test_an_entry_is_whole(name):
    language = LANGUAGES[name]
    assert {checked_language(alias.upper()) for alias in (name, *language.aliases)} == {name}
    assert language_of_files(Path(f"a{extension.upper()}") for extension in language.extensions) == name
    assert parses([language.example, language.toolchain.hello, "( } ]"], name) == [True, True, False]
    if comparison_language(name):
        assert sagkit.score([language.example], [language.example], language=name)["bleu"] == 100
        return
    assert "".join(token_texts(language.example, name)) == language.example.replace(" ", "")
    assert sagkit.score([language.example], [language.example], language=name)["codebleu"] == pytest.approx(100)


def test_files_of_two_languages_have_none():
    assert language_of_files([Path("a.py"), Path("b.java")]) is None


@pytest.mark.parametrize("name", ["cpp", "java", "csharp"])
def test_endless_comparisons_do_not_crash_the_parser(name):
    example = LANGUAGES[name].example
    assert parses(["a<" * 20_000, "int f() {" + "x = a < b;" * 1000 + "}"], name) == [False, True]
    assert sagkit.score(["a<" * 20_000], [example], language=name)["codebleu"] < 30
