"""pass@k: the probability that one of k samples passes its row's tests."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.execution.judging import aixbench
from sagkit.execution.judging.judge import Judge, in_parallel
from sagkit.execution.judging.python_tests import are_plain, imported_libraries
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import VERDICTS, Verdict
from sagkit.metrics.items import ScoredRow
from sagkit.metrics.results import ExecutionReport, FailedReference, ReferenceCheck
from sagkit.metrics.significance import Metric, mean_of


def pass_at(k: int, samples: int, passed: int) -> float:
    """The unbiased estimate of Chen et al. (2021)."""
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)


def _counts(verdicts: Iterable[Verdict]) -> dict[str, int]:
    found = Counter(one.verdict for one in verdicts)
    return {name: found[name] for name in VERDICTS}


class TestRunner:
    """Runs predictions against the tests of `items`. The constructor checks those, the sandbox and the toolchain."""

    def __init__(self, settings: Execution, language: str, items: Sequence[ScoredRow]) -> None:
        self._settings = settings
        self._clone = settings.aixbench and settings.aixbench.expanduser()
        self._tests: list[Any] = [self._tests_of(item, language) for item in items]
        if not any(self._tests):
            raise SagkitError(
                "No row has `tests` with one valid output. Add them; "
                "for SQL, a `database`; or for AixBench, add --aixbench CLONE. "
                "An AtCoder set has tests if it was crawled from --codenet or the live site, and not from ConDefects."
            )
        if untested := self._tests.count(None):
            warn(
                f"{untested} of {len(items)} rows have no usable tests or several valid outputs, and pass@k omits them."
            )
        self._toolchain = Toolchain(language, settings)
        self._missing = self._leave_out_missing_libraries(items) if language == "python" else {}
        self._tested = [row for row, tests in enumerate(self._tests) if tests is not None]
        if settings.check_references and not any(item.references for item in items):
            raise SagkitError("There are no references to run. Leave out --check-references.")
        self._known: dict[tuple[int, str], Verdict] = {}
        self._refuse_empty_passes(items)

    def _tests_of(self, item: ScoredRow, language: str) -> Any:
        if self._clone:
            return aixbench.task_of(self._clone, item.task_id, item.place)
        return item.checked_tests(language)

    def _leave_out_missing_libraries(self, items: Sequence[ScoredRow]) -> dict[str, list[str]]:
        """No program could pass such a row, so it must not count as failed. Returns the rows, by library."""
        missing: dict[str, list[str]] = {}
        for row, (item, tests) in enumerate(zip(items, self._tests, strict=True)):
            code = (
                "\n".join([item.code_prefix, *(test for test in tests.assertions if "import" in test)]) if tests else ""
            )
            for name in sorted(imported_libraries(code) - {"answer", "solution", "main", "__main__"}):
                if not self._toolchain.has_library(name):
                    missing.setdefault(name, []).append(item.id or item.task_id or f"row {row + 1}")
                    self._tests[row] = None
        if missing:
            named = "; ".join(f"{name} ({', '.join(rows)})" for name, rows in sorted(missing.items()))
            message = (
                f"Some rows need a library that programs cannot import: {named}. Install it, and add --library NAME."
            )
            if not any(self._tests):
                raise SagkitError(message)
            warn(f"{message} They are left out of pass@k.")
        return missing

    def _refuse_empty_passes(self, items: Sequence[ScoredRow]) -> None:
        empty = [
            (row, items[row].program(""))
            for row in self._tested
            if not (self._clone or self._tests[row].database)
            and not any(output.strip() for _, output in self._tests[row].streams)
            and (items[row].code_prefix or not are_plain(self._tests[row].assertions))
        ]
        self._judge_all(empty)
        if passed := [items[row].place for row, code in empty if self._known[row, code].verdict == "passed"]:
            others = f" So do those of {len(passed) - 1} more: {', '.join(passed[1:6])}." if passed[1:] else ""
            raise SagkitError(f"{passed[0]}: an empty program passes its tests. Mend or remove them.{others}")

    def signature(self) -> dict[str, Any]:
        settings = self._settings
        return {
            "run": self._toolchain.version + ("-unsandboxed" if settings.unsafe_no_sandbox else ""),
            "tests": "aixbench" if self._clone else len(self._tested),
            "limits": f"{settings.timeout:g}s,{settings.memory}MiB,{settings.processes}p,{settings.output}MiB",
            "tolerance": f"{settings.tolerance:g}",
            **({"libraries": ",".join(sorted(settings.libraries))} if settings.libraries else {}),
        }

    def _judge_all(self, answers: Iterable[tuple[int, str]]) -> None:
        new = [answer for answer in dict.fromkeys(answers) if answer not in self._known]
        with ExitStack() as stack:
            verdict_on: Callable[[str, Any], Verdict] = stack.enter_context(Judge(self._toolchain))
            if self._clone and new:
                verdict_on = stack.enter_context(
                    aixbench.prepared(self._toolchain, self._clone, set(self._tests))
                ).judge
            verdicts = in_parallel(self._toolchain, lambda answer: verdict_on(answer[1], self._tests[answer[0]]), new)
        self._known.update(zip(new, verdicts, strict=True))

    def _verdict(self, items: Sequence[ScoredRow], row: int, code: str) -> Verdict:
        return self._known[row, items[row].program(code)]

    def passes(self, items: Sequence[ScoredRow], codes: Sequence[str]) -> list[bool | None]:
        """Whether each row's code passes, or None for a row that is not tested."""
        self._judge_all((row, items[row].program(codes[row])) for row in self._tested)
        return [
            None if tests is None else self._verdict(items, row, code).verdict == "passed"
            for row, (code, tests) in enumerate(zip(codes, self._tests, strict=True))
        ]

    def _reference_check(self, items: Sequence[ScoredRow]) -> ReferenceCheck:
        checked = [(row, self._verdict(items, row, code)) for row in self._tested for code in items[row].references]
        failed = [FailedReference(row=row + 1, **vars(one)) for row, one in checked if one.verdict != "passed"]
        if failed:
            warn(f"{len(failed)} of {len(checked)} references fail, so the tests, limits or toolchain are at fault.")
        return ReferenceCheck(**_counts(one for _, one in checked), failures=failed)

    def run(self, items: Sequence[ScoredRow]) -> tuple[dict[str, Metric], ExecutionReport]:
        """pass@k for each k, and the verdicts."""
        settings = self._settings
        for item in (items[row] for row in self._tested):
            if len(item.samples) < max(settings.k):
                raise SagkitError(
                    f"pass@{max(settings.k)} needs that many samples a row, and {item.place} has {len(item.samples)}. "
                    "Give `prediction` as a list, or lower --k."
                )
        self._judge_all(
            (row, items[row].program(code))
            for row in self._tested
            for code in (*items[row].samples, *(items[row].references if settings.check_references else ()))
        )
        rows = [
            [] if tests is None else [self._verdict(items, row, code) for code in item.samples]
            for row, (item, tests) in enumerate(zip(items, self._tests, strict=True))
        ]
        counts = [(len(row), sum(one.verdict == "passed" for one in row)) for row in rows]
        metrics = {
            f"pass@{k}": mean_of([pass_at(k, samples, passed) if samples else None for samples, passed in counts])
            for k in sorted({1, *settings.k})
        }
        if lacking := {one.detail for row in rows for one in row if one.detail.startswith("ModuleNotFoundError")}:
            warn(f"Some programs failed for want of a library, which --library can allow: {min(lacking)}.")
        return metrics, ExecutionReport(
            **_counts(verdict for row in rows for verdict in row),
            tests=None if self._clone else sum(len(t.streams) + len(t.assertions) for t in self._tests if t),
            missing_libraries=self._missing,
            untested_rows=len(items) - len(self._tested),
            references=self._reference_check(items) if settings.check_references else None,
            verdicts=rows,
        )
