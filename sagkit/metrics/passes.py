"""pass@k: the probability that one of k samples passes its row's tests."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.core.progress import progress, warn
from sagkit.execution import aixbench
from sagkit.execution.judge import judge, read_tests
from sagkit.execution.settings import Execution
from sagkit.execution.toolchain import Toolchain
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
        self._tests: list[Any] = [
            aixbench.task_of(self._clone, item.task_id, item.place)
            if self._clone
            else read_tests(None if item.several_answers else item.tests, item.tolerance, language, item.place)
            for item in items
        ]
        self._tested = [row for row, tests in enumerate(self._tests) if tests is not None]
        if not self._tested:
            raise SagkitError(
                "No row has `tests` with one valid output. Add them; or for AixBench, add --aixbench CLONE."
            )
        if untested := len(items) - len(self._tested):
            warn(f"{untested} of {len(items)} rows have no tests or several valid outputs, and are left out of pass@k.")
        if settings.check_references and not any(item.references for item in items):
            raise SagkitError("There are no references to run. Leave out --check-references.")
        self._toolchain = Toolchain(language, settings)
        self._known: dict[tuple[int, str], Verdict] = {}

    def signature(self) -> dict[str, Any]:
        settings = self._settings
        return {
            "run": self._toolchain.version + ("-unsandboxed" if settings.unsafe_no_sandbox else ""),
            "tests": "aixbench" if self._clone else len(self._tested),
            "limits": f"{settings.timeout:g}s,{settings.memory}MiB,{settings.processes}p,{settings.output}MiB",
            "tolerance": f"{settings.tolerance:g}",
        }

    def _judge_all(self, answers: Iterable[tuple[int, str]]) -> None:
        new = [answer for answer in dict.fromkeys(answers) if answer not in self._known]
        with ExitStack() as stack:
            verdict_on: Callable[[str, Any], Verdict] = partial(judge, self._toolchain)
            if self._clone and new:
                verdict_on = stack.enter_context(
                    aixbench.prepared(self._toolchain, self._clone, set(self._tests))
                ).judge
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            pool = ThreadPoolExecutor(self._settings.jobs or min(cores or 1, 16))
            stack.callback(pool.shutdown, cancel_futures=True)
            advance = stack.enter_context(progress("running", len(new)))
            verdicts = pool.map(lambda answer: verdict_on(answer[1], self._tests[answer[0]]), new)
            for answer, verdict in zip(new, verdicts, strict=True):
                self._known[answer] = verdict
                advance(1)

    def _reference_check(self, items: Sequence[ScoredRow]) -> ReferenceCheck:
        checked = [(row, self._known[row, code]) for row in self._tested for code in items[row].references]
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
            (row, code)
            for row in self._tested
            for code in (*items[row].samples, *(items[row].references if settings.check_references else ()))
        )
        rows = [
            [] if tests is None else [self._known[row, code] for code in item.samples]
            for row, (item, tests) in enumerate(zip(items, self._tests, strict=True))
        ]
        counts = [(len(row), sum(one.verdict == "passed" for one in row)) for row in rows]
        metrics = {
            f"pass@{k}": mean_of([pass_at(k, samples, passed) if samples else None for samples, passed in counts])
            for k in sorted({1, *settings.k})
        }
        return metrics, ExecutionReport(
            **_counts(verdict for row in rows for verdict in row),
            untested_rows=len(items) - len(self._tested),
            references=self._reference_check(items) if settings.check_references else None,
            verdicts=rows,
        )
