"""The dataset that `extract` makes, its doctests, and the command."""

import textwrap
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sagkit
from sagkit.cli.app import app
from sagkit.data.schema.record import record_of
from sagkit.data.schema.rows import rows_of
from sagkit.data.yields import funnel
from sagkit.execution.judging.judge import Judge
from sagkit.execution.judging.tests import read_tests
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.transforms.extract import extract

CPP = """// SPDX-License-Identifier: MIT
const int LIMIT = 9;
int capped(int x) { return x > LIMIT ? LIMIT : x; }
int main() { return capped(0); }
"""
DOCUMENTED = '''import math

def spare(x): return x

def root(x):
    """Print and return roots.

    >>> root(4)
    2.0
    >>> root(2) == math.sqrt(2)
    True
    >>> root(-1)
    Traceback (most recent call last):
    ValueError: math domain error
    >>> print(root(9), "m")
    3.0 m
    >>> root(16)
    5.0
    >>> root(spare(1))
    1.0
    >>> 1 + 1
    2
    """
    return math.sqrt(x)

def pow(items):
    """Remove the last item.

    >>> items = [1, 2]
    >>> pow(items)
    2
    >>> items
    [1]
    """
    return items.pop()

def stale(x):
    """Its doctest is wrong.

    >>> stale(1)
    3
    """
    return x
'''


def test_the_command_saves_sources_that_verify(tmp_path: Path):
    (source := tmp_path / "src").mkdir()
    (source / "cap.cpp").write_text(CPP)
    (source / "cap_test.cpp").write_text(CPP)
    (source / "other.py").write_text("def f(x): return x")
    arguments = ["data", "extract", str(source), "--language", "c++", "-o", str(tmp_path / "rows")]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert "Read 1 file, and skipped 1.\n  1  tests\nFound 2 functions, and left out 1.\n  1  is main" in printed
    data = sagkit.load_data(tmp_path / "rows")
    (row,), record = rows_of(data["train"]), record_of(data)
    assert row == {
        "id": "cap.cpp::capped",
        "source": "const int LIMIT = 9;\n\nint capped(int x) { return x > LIMIT ? LIMIT : x; }\n",
        **{"target": "", "references": row["references"], "group": "cap.cpp", "entry_point": "capped"},
        **{"path": "cap.cpp", "line": 3, "licence": "MIT", "source_language": "cpp"},
    }
    assert rows_of(sagkit.load_data(data["train"])["train"]) == [row]
    assert (record["source_language"], record["licence"]) == ("cpp", "MIT")
    assert record["steps"][0]["summary"] == {"files": 1, "skipped_files": {"tests": 1}}
    assert [stage.sources for stage in funnel(record)] == [2, 1]
    assert str(tmp_path) not in str(record)
    translated = {"source": row["source"], "prediction": "def capped(x):\n    return min(x, 9)"}
    assert sagkit.verify([translated], "cpp:python")["agrees"] == 1


def test_doctests_that_pass_become_tests_that_catch_wrong_answers(tmp_path: Path):
    (tmp_path / "a.py").write_text(DOCUMENTED)
    data = extract(tmp_path, pairs="docstring")
    root, last, stale = rows_of(data["train"])
    assert record_of(data)["target_language"] == "python"
    assert record_of(data)["steps"][0]["dropped"] == {"has no docstring": 1}
    assert root["source"].startswith("Print and return roots.") and root["source"].endswith("\n\ndef root(x):")
    assert root["target"] == "import math\n\n\ndef root(x):\n    return math.sqrt(x)\n"
    assert (len(root["tests"]), len(last["tests"]), stale["tests"]) == (4, 1, None)
    with Judge(Toolchain("python", sagkit.Execution())) as judge:

        def passes(row, code):
            return judge(code, read_tests(row["tests"], None, "python", "")).passed

        assert passes(root, "from math import sqrt as root")
        assert not passes(root, "def root(x): return abs(x) ** 0.5")
        assert passes(last, last["target"])
        assert not passes(last, "def pow(items): return items[-1]")
        assert not passes(root, "") and not passes(last, "")


def test_methods_and_functions_without_annotations_get_generated_tests(tmp_path: Path):
    code = """
        def initials(phrase):
            "The first letter of each word."
            return [part[0] for part in str.split(phrase)]
        class Scale:
            def __init__(self, factor: int): self.factor = factor
            def times(self, x: int):
                "Multiply by the factor."
                return self.factor * x
    """
    (tmp_path / "a.py").write_text(textwrap.dedent(code))
    initials, times = rows_of(sagkit.MakeTests()(extract(tmp_path, pairs="docstring"))["train"])
    assert times["source"].endswith("class Scale:\n    def __init__(self, factor: int):\n    def times(self, x: int):")
    with Judge(Toolchain("python", sagkit.Execution())) as judge:
        for row, right, wrong in ((initials, "part[0]", "part"), (times, "* x", "+ x")):
            tests = read_tests(row["tests"], None, "python", "")
            assert judge(row["target"], tests).passed
            assert judge(row["target"].replace(right, wrong), tests).verdict == "wrong_answer"


def test_mixed_languages_and_licences_are_not_in_the_record(tmp_path: Path):
    (tmp_path / "a.cpp").write_text(CPP)
    (tmp_path / "b.py").write_text("def f(x): return x")
    record = record_of(extract(tmp_path))
    assert record["source_language"] is None and "licence" not in record


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (["--language", "c++"], "sagkit augment rows --language cpp:python --mode sag"),
        (["--language", "c++:java"], "sagkit augment rows --language cpp:java --mode sag"),
        (["--language", "python"], "sagkit augment rows --language python:java --mode sag"),
        (["--pairs", "docstring"], "sagkit data split rows"),
        ([], "A translation needs one source language"),
    ],
)
def test_the_next_command_suits_the_rows(tmp_path: Path, monkeypatch, options, hint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.cpp").write_text(CPP)
    (tmp_path / "b.py").write_text("def f(x): 'Returns its argument.'; return x")
    assert hint in CliRunner().invoke(app, ["data", "extract", ".", *options, "-o", "rows"]).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "1 function.s.: is main"), ({"languages": "sql"}, "cannot be extracted"), ({"pairs": "doc"}, "docstring")],
)
def test_errors_say_what_to_change(tmp_path: Path, options, message):
    (tmp_path / "a.c").write_text("int main() { return 0; }")
    with pytest.raises(sagkit.SagkitError, match=message):
        extract(tmp_path, **options)
