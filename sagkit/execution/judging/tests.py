"""Parsing and validating a row's `tests` column."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.data.schema.cells import listed_cell
from sagkit.execution.judging.python_tests import InvalidTestsError, runnable
from sagkit.languages.table import LANGUAGES

NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class Tests(NamedTuple):
    """One row's tests."""

    streams: Sequence[tuple[str, str]] = ()  # Pairs of a standard input and the expected output.
    assertions: Sequence[str] = ()  # Python or JavaScript statements, which are run after the program.
    tolerance: float | None = None  # The row's own tolerance for numbers in the output.
    any_output: bool = False  # Accept any output, for a problem that has several right answers.
    place: str = ""  # The row's name in error messages.
    database: str = ""  # For SQL, the path of an SQLite file.
    queries: Sequence[str] = ()  # The answer must give the result of one of these. With none, it only has to run.
    task: str = ""  # For AixBench, the id of the task whose tests are in the benchmark's clone.

    @property
    def texts(self) -> list[str]:
        """Each test's input or code, in the order that `Verdict.at_test` counts them."""
        return [*(given for given, _ in self.streams), *self.assertions]

    def database_state(self) -> list[tuple[int, ...]]:
        """A value that changes whenever the database or its write-ahead log is written to or replaced."""
        files = [Path(self.database), Path(f"{self.database}-wal")] if self.database else []
        states = (file.stat() for file in files if file.exists())
        return [(state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states]


def query_tests(database: str, references: Sequence[str], place: str) -> Tests:
    if not os.path.isfile(database):  # noqa: PTH113, since Path.is_file raises for a long text
        raise SagkitError(f"{place}: there is no database {database!r:.200}. Give its path from the data's folder.")
    return Tests(place=place, database=str(Path(database).resolve()), queries=tuple(references))


def read_tests(given: Any, tolerance: Any, language: str, place: str, entry_point: str = "") -> Tests | None:
    """Parse a row's `tests` and `tolerance` cells. Returns None if there is no test."""
    if isinstance(given, str):
        given = listed_cell(given) if given.lstrip().startswith("[") else [given] if given.strip() else []
        if given is None:
            raise SagkitError(f"{place}: tests is not a valid JSON list.")
    if not given:
        return None
    has_assertions = language == "python" or LANGUAGES[language].toolchain.asserting
    streams, assertions = [], []
    for test in given if isinstance(given, list) else [given]:
        if isinstance(test, dict) and all(isinstance(test.get(key), str) for key in ("input", "output")):
            streams.append((test["input"].replace("\r\n", "\n"), test["output"]))
        elif has_assertions and isinstance(test, str) and test.strip():
            assertions.append(test.strip() if "\n" not in test.strip() else test)
        else:
            raise SagkitError(
                f'{place}: {str(test)[:60]!r} is not a test. Write {{"input": "1 2", "output": "3"}} or, for '
                'Python and JavaScript, statements such as "assert f(1) == 2".'
            )
    if not assertions and not any(output.strip() for _, output in streams):
        raise SagkitError(f"{place}: an empty program passes its tests, which expect no output. Mend or remove them.")
    if tolerance not in (None, "") and (not NUMBER.fullmatch(str(tolerance)) or float(tolerance) < 0):
        raise SagkitError(f"{place}: tolerance must be a number such as 1e-6, not {tolerance!r:.40}.")
    try:
        sources = runnable(assertions, entry_point) if language == "python" else assertions
    except InvalidTestsError as error:
        raise SagkitError(f"{place}: {error}") from None
    return Tests(streams, sources, None if tolerance in (None, "") else float(tolerance), place=place)
