"""Every user of a row's tests gets the same verdicts, guards and cache."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from sagkit import Execution, SagkitError, score
from sagkit.core.store import Store
from sagkit.execution.rows import ScoredRow
from sagkit.execution.verifier import TestVerifier


@pytest.fixture(autouse=True)
def sandbox(needs):
    needs("bwrap")


def test_a_failure_has_its_test_and_the_answers_own_line():
    tests = ["assert f(1) == 1", "assert f(0) == 0"]
    rows = [ScoredRow("Row 1", tests=tests, code_prefix="import math\ndef f(x):\n"), ScoredRow("Row 2")]
    verifier = TestVerifier(rows, "python", Execution())
    codes = ["    return x", "    y = x\n    return 1 // y", "    return -x", "    return ("]
    right, crash, wrong, broken, untested = verifier.verify([*((0, code) for code in codes), (1, "")])
    assert (right.passed, untested, verifier.has_tests(1)) == (True, None, False)
    assert (crash.verdict, crash.at_test, crash.at_line, crash.counterexample) == ("runtime_error", 2, 2, tests[1])
    assert broken.progress < wrong.progress < right.progress
    assert verifier.map_with_checker(lambda passes, code: passes(0, code), codes) == [True, False, False, False]


def test_a_report_does_not_quote_the_failing_test():
    result = score(["def f(x): return 0"], None, language="python", tests=[["assert f(1) == 1"]], execute=Execution())
    expected = {"verdict": "wrong_answer", "detail": "AssertionError", "at_test": 1, "at_line": None}
    assert result["execution"]["verdicts"] == [[expected]]


def test_public_tests_get_the_same_guards(capsys):
    good = ScoredRow("Row 1", public_tests=["assert f() == 1"])
    with pytest.raises(SagkitError, match="Row 2: an empty program passes"):
        TestVerifier([good, ScoredRow("Row 2", public_tests=["assert True"])], "python", Execution(), public=True)
    needy = ScoredRow("Row 2", public_tests=["import yaml\nassert f() == 1"])
    verifier = TestVerifier([good, needy], "python", Execution(), public=True)
    assert [verifier.has_tests(row) for row in (0, 1)] == [True, False]
    assert "cannot import: yaml (row 2)" in capsys.readouterr().err


def test_a_stored_verdict_serves_only_the_same_tests_and_limits(tmp_path):
    def detail(test, **settings):
        store = Store(tmp_path / "store.sqlite")
        verifier = TestVerifier([ScoredRow("Row 1", tests=[test])], "python", Execution(**settings), store)
        return verifier.verify([(0, "import os\nraise ValueError(os.urandom(8).hex())")])[0].detail

    first = detail("assert f() == 1")
    assert detail("assert f() == 1", jobs=1) == first
    assert first not in (detail("assert f() == 2"), detail("assert f() == 1", timeout=9))


def test_a_changed_database_is_queried_again(tmp_path):
    def change(statement):
        with closing(sqlite3.connect(tmp_path / "a.sqlite")) as database:
            database.executescript(statement)

    change("CREATE TABLE t (x); INSERT INTO t VALUES (1)")
    row = ScoredRow("Row 1", references=("SELECT x FROM t",), database=str(tmp_path / "a.sqlite"))
    verifier, answers = TestVerifier([row], "sql", Execution()), [(0, "SELECT 1"), (0, "SELECT 2")]
    assert [verdict.passed for verdict in verifier.verify(answers)] == [True, False]
    change("UPDATE t SET x = 2")
    assert [verdict.passed for verdict in verifier.verify(answers)] == [False, True]


def test_running_tests_does_not_import_torch():
    call = "sagkit.score(['x = 1'], None, language='python', tests=[['assert x == 1']], execute=sagkit.Execution())"
    subprocess.run(
        [sys.executable, "-Pc", f"import sys, sagkit; {call}; assert 'torch' not in sys.modules"], check=True
    )
