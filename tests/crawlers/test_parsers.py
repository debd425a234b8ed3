import json

import pytest

from sagkit.crawlers import parsers
from sagkit.crawlers.problems import contests_in, language_named
from sagkit.crawlers.statements import read_problem
from sagkit.languages.comments import without_comments


@pytest.fixture
def saved(shared):
    def read(pattern):
        [path] = (shared.parent / "atcoder").rglob(f"{pattern}*.html")
        return path.read_bytes().decode()

    return read


@pytest.mark.parametrize("name", ["abc107_2021", "abc150_2021", "abc150_2024", "abc234_2024", "abc308_2025"])
def test_task_lists(saved, shared, name):
    tasks, contest = parsers.task_list(saved(f"tasklist_{name}")), name[:6]
    index = json.loads((shared.parent / "atcoder/contest-problem.json").read_text())
    expected = [row["problem_id"] for row in index if row["contest_id"] == contest]
    assert [task["id"] for task in tasks] == (expected or [f"{contest}_{letter}" for letter in "abcdefgh"])
    assert contest != "abc150" or tasks[0]["title"] == "500 Yen Coins"


@pytest.mark.parametrize(
    ("name", "count", "last"),
    [
        ("abc150_a", 3, ("4 2000\n", "Yes\n")),
        ("abc150_b", 3, ("33\nABCCABCBABCCABACBCBBABCBCBCBCABCB\n", "5\n")),
        ("abc150_c", 3, ("3\n1 2 3\n1 2 3\n", "0\n")),
        ("abc150_d", 3, ("5 1000000000\n6 6 2 6 2\n", "166666667\n")),
        ("abc150_f", 4, ("2\n1 2\n0 0\n", "")),
        ("abc234_h", 3, None),
    ],
)
def test_tasks(saved, name, count, last):
    problem = read_problem(parsers.task_statement(saved(f"task_{name}")), name, "", "")
    assert (len(problem.samples), problem.tolerance, problem.several_answers) == (count, None, False)
    assert last in (None, problem.samples[-1])


@pytest.mark.parametrize(
    ("name", "count", "tolerance", "several"),
    [("p02690", 2, None, True), ("p02705", 2, 0.01, False), ("p02803", 2, None, False), ("p02811", 3, None, False)],
)
def test_codenets_descriptions_are_marked_by_their_words(saved, name, count, tolerance, several):
    problem = read_problem(saved(name), "", "", "")
    assert (len(problem.samples), problem.tolerance, problem.several_answers) == (count, tolerance, several)


@pytest.mark.parametrize(
    ("words", "tolerance", "several"),
    [
        ("Find the least absolute difference of two of the 10^{-3} litre jars.", None, False),
        ("The robot makes an error on 3 moves. Print the number of such ways.", None, False),
        ("Visit the shops in any order, and print the least cost.", None, False),
        ("Do not print any extra spaces.", None, False),
        ("An absolute or relative error of up to 10<sup>-4</sup> is allowed.", 1e-4, False),
        ("Your output is correct if its difference from the judge's is at most 0.001.", 1e-3, False),
        ("If there are multiple sets of coins, any of them may be printed.", None, True),
        ("Show one such sequence of moves.", None, True),
        ("Your output is considered correct if the rows end up sorted.", None, True),
    ],
)
def test_marks_come_only_from_what_is_said_of_the_output(words, tolerance, several):
    problem = read_problem(f"<p>{words}</p>", "", "", "")
    assert (problem.tolerance, problem.several_answers) == (tolerance, several)


def test_a_line_break_element_ends_a_samples_line():
    html = "<h3>Sample Input 1</h3><pre>5<br>6 <var>7</var><br/></pre><h3>Sample Output 1</h3><pre>8</pre>"
    assert read_problem(html, "", "", "").samples[0][0] == "5\n6 7\n"


@pytest.mark.parametrize(
    ("name", "first", "python"),
    [
        ("abc107_2019", ["4627045", "abc107_b", "user003", "C++14 (GCC 5.4.1)", "AC"], ["f.Language", "3023"]),
        ("abc107_2021", None, ["f.LanguageName", "Python3"]),
        ("abc399", ["64188418", "abc399_g", "user028", "C++ 23 (gcc 12.2)", "AC"], ["f.LanguageName", "Python"]),
        ("abc308", ["76670520", "abc308_h", "user050", "Python (PyPy 3.11-v7.3.20)", "AC"], None),
    ],
)
def test_submission_lists(saved, name, first, python):
    listing = parsers.submission_list(saved(f"submissions_{name}"))
    assert len({row["id"] for row in listing["rows"]}) == 20
    assert {row["verdict"] for row in listing["rows"]} <= {"AC", "WA", "TLE", "RE", "CE", "MLE"}
    assert first in (None, list(listing["rows"][0].values()))
    if python:
        assert (listing["filters"]["python"][0], len(listing["filters"]), 2 in listing["pages"]) == (python, 4, True)


def test_an_empty_list_and_submissions(saved):
    assert parsers.submission_list(saved("submissions_me"))["rows"] == []
    accepted, wrong = (parsers.submission_page(saved(f"submission_abc470_{name}")) for name in ("ac", "wa"))
    assert (accepted["verdict"], wrong["verdict"]) == ("AC", "WA")
    assert accepted["code"].startswith("#include <iostream>\nint main() {\n    long long k, x; // coins & price\n")


@pytest.mark.parametrize("name", ["login", "submission_notfound", "error_429"])
@pytest.mark.parametrize(
    "parse", [parsers.task_list, parsers.task_statement, parsers.submission_list, parsers.submission_page]
)
def test_other_pages_are_never_an_empty_result(saved, name, parse):
    with pytest.raises(parsers.UnknownMarkup):
        parse(saved(name))


NAMES = {
    "cpp": "C++14 (GCC 5.4.1)|C++ (Clang 10.0.0)|C++ 20 (gcc 12.2)|C++ IOI-Style(GNU++20) (GCC 14.2.0)",
    "java": "Java|Java8 (OpenJDK 1.8.0)|Java (OpenJDK 11.0.6)|Java24 (OpenJDK 24.0.2)",
    "csharp": "C# (Mono 4.6.2.0)|C# 11.0 AOT (.NET 7.0.7)",
    "python": "Python|Python3 (3.4.3)|PyPy3 (2.4.0)|Python (3.8.2)|Python (Mambaforge / CPython 3.10.10)",
    None: "JavaScript (Node.js 12)|Haxe (4.0.3); Java|Cython (0.29.16)|Python (Cython 0.29.34)|Python (Codon 0.19.3)|"
    "Python2 (2.7.6)|Python (2.7.6)|PyPy2 (7.3.0)|C23 (GCC 14)|F# 9.0 (.NET 9.0.8)",
}


@pytest.mark.parametrize("language", NAMES)
def test_language_names_of_every_era(language):
    assert set(map(language_named, NAMES[language].split("|"))) == {language}


def test_contest_lists():
    assert contests_in("ABC99 - 100, abc100 dp") == ["abc099", "abc100", "dp"]


@pytest.mark.parametrize(
    ("language", "code", "stripped"),
    [
        (
            "python",
            "#!x\nif a:\n    # é\n    b = a // 2  # c\n\n    s = '# d'\n",
            "if a:\n    b = a // 2\n\n    s = '# d'",
        ),
        ("python", 's = """\n# a  \n\n"""  # b', 's = """\n# a  \n\n"""'),
        (
            "cpp",
            'int/**/a; /* b\n c */\n  /*d*/ /*e*/ auto s = R"(// f)"; // g \\\n h',
            'int a;\n  auto s = R"(// f)";',
        ),
        ("cpp", '#define N 9 // a\n#define U "http://b"\nint c = N;', '#define N 9\n#define U "http://b"\nint c = N;'),
        (
            "java",
            '/** a */\nclass A { char c = \'"\'; /* b */\n String s = "/* c */"; }',
            'class A { char c = \'"\';\n String s = "/* c */"; }',
        ),
        ("csharp", 'class A {\n  /// a\n  string s = @"// b"; // c\n}', 'class A {\n  string s = @"// b";\n}'),
    ],
)
def test_comments_go_and_all_else_stays(language, code, stripped):
    assert without_comments(code, language) == stripped
