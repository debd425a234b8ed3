"""Judging SQL by its results on a database that it can only read."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.execution.judging.failures import run_failure
from sagkit.execution.judging.tests import Tests
from sagkit.execution.sandbox.toolchain import Program, Toolchain, build_folder
from sagkit.execution.verdicts import Verdict
from sagkit.languages.sql import is_ordered, sql_fault

Rows = list[tuple[Any, ...]]


class QueryJudge:
    """Rows may come in any order, unless the reference has an ORDER BY. Columns go by place, and not by name."""

    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain, self._expected = toolchain, dict[tuple[str, str], Rows | Verdict]()
        tolerance = toolchain.settings.tolerance
        self._digits = max(round(-math.log10(tolerance)), 1) if tolerance else 17

    def _decimal(self, text: str) -> float:
        return number if (number := float(text)).is_integer() else float(f"{number:.{self._digits}e}")

    def _result(self, query: str, database: str) -> Rows | Verdict:
        if fault := sql_fault(query):
            return Verdict("compile_error", fault[1])
        with build_folder() as folder:
            ended = Program(self._toolchain, folder, query, Path(database)).run("")
        lines = ended.stdout.splitlines()
        return run_failure(ended) or [tuple(json.loads(f"[{line}]", parse_float=self._decimal)) for line in lines]

    def __call__(self, code: str, tests: Tests) -> Verdict:
        for query in tests.queries:
            if (query, tests.database) not in self._expected:
                self._expected[query, tests.database] = self._result(query, tests.database)
        results = {query: self._expected[query, tests.database] for query in tests.queries}
        right = {query: rows for query, rows in results.items() if isinstance(rows, list)}
        if failures := [one for one in results.values() if isinstance(one, Verdict) and not right]:
            raise SagkitError(
                f"{tests.place}: its reference fails on its database: {failures[0].detail}. Mend the row."
            )
        if isinstance(got := results[code] if code in results else self._result(code, tests.database), Verdict):
            return got
        same = (got == rows if is_ordered(query) else Counter(got) == Counter(rows) for query, rows in right.items())
        if not tests.queries or any(same):
            return Verdict("passed")
        return Verdict("wrong_answer", f"it gives {len(got):,} row(s), which are not the reference's")
