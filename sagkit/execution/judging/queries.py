"""Execution accuracy for SQL: a query is judged by its results on a read-only SQLite database."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sagkit.core.errors import SagkitError
from sagkit.core.store import Store
from sagkit.execution.judging.judge import in_parallel, run_failure
from sagkit.execution.judging.tests import Tests
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.verdicts import Verdict
from sagkit.languages.sql import is_ordered, sql_fault


class _Result(NamedTuple):
    """What a query printed, with a line of JSON values for each row, or else its `failure`."""

    output: str
    failure: Verdict | None


class QueryJudge:
    """Rows may come in any order, unless the reference has an ORDER BY. Columns are matched by position, not name.

    The constructor runs the reference queries of `tests`, or reads their results from the `store`.
    """

    def __init__(self, toolchain: Toolchain, store: Store, tests: Iterable[Tests]) -> None:
        self._toolchain, tolerance = toolchain, toolchain.settings.tolerance
        self._digits = max(round(-math.log10(tolerance)), 1) if tolerance else 17
        keys = [(query, row.database, row.database_state()) for row in tests for query in row.queries]
        results = store.table(_Result, toolchain.fingerprint).get(
            keys, lambda new: in_parallel(toolchain, lambda key: self._run(*key[:2]), new, "running references")
        )
        self._references = {key[:2]: result for key, result in zip(keys, results, strict=True)}

    def _run(self, query: str, database: str) -> _Result:
        if fault := sql_fault(query):
            return _Result("", Verdict("compile_error", fault[1]))
        with self._toolchain.build(query, Path(database)) as program:
            ended = program.run("")
        return _Result("", failure) if (failure := run_failure(ended)) else _Result(ended.stdout, None)

    def _rounded(self, text: str) -> float:
        return number if (number := float(text)).is_integer() else float(f"{number:.{self._digits}e}")

    def _rows(self, result: _Result) -> list[tuple[object, ...]]:
        return [tuple(json.loads(f"[{line}]", parse_float=self._rounded)) for line in result.output.splitlines()]

    def __call__(self, code: str, tests: Tests) -> Verdict:
        references = {query: self._references[query, tests.database] for query in tests.queries}
        expected = {query: self._rows(result) for query, result in references.items() if not result.failure}
        if not expected and (failures := [result.failure for result in references.values() if result.failure]):
            raise SagkitError(
                f"{tests.place}: its reference fails on its database: {failures[0].detail}. Mend the row."
            )
        result = references.get(code) or self._run(code, tests.database)
        if result.failure or not tests.queries:
            return result.failure or Verdict("passed")
        got = self._rows(result)
        if any(got == rows if is_ordered(query) else Counter(got) == Counter(rows) for query, rows in expected.items()):
            return Verdict("passed")
        return Verdict("wrong_answer", f"it gives {len(got):,} row(s), which are not the reference's")
