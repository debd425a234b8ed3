"""Judging queries that have no answer to be compared with, by whether most drafts of their row give one result."""

from collections.abc import Sequence
from dataclasses import replace

from sagkit.data.schema.judgements import PASSED, UNVERIFIED, Judgement
from sagkit.data.schema.rows import Row
from sagkit.execution.checks import NO_QUERY, Trial
from sagkit.execution.dataset_verifier import DatasetVerifier

MIN_VOTERS = 3


def voted(
    verifier: DatasetVerifier, row: Row, queries: Sequence[str | None], judgements: Sequence[Judgement]
) -> list[Judgement]:
    """The judgements on one row's drafts, in which a query that runs passes if over half of them give its result."""
    running = {at: query for at, query in enumerate(queries) if query and judgements[at].reason == NO_QUERY}
    if not running or len(queries) < MIN_VOTERS:
        return list(judgements)
    problem, check = verifier.problem(row), f"a majority of {len(queries):,} drafts"
    result = [
        Judgement(UNVERIFIED, reason="most drafts do not give its result") if at in running else judgement
        for at, judgement in enumerate(judgements)
    ]
    # A majority cannot lie wholly in the last half of the drafts.
    for leader in dict.fromkeys(list(running.values())[: max(len(running) - len(queries) // 2, 0)]):
        led = problem._replace(row=replace(problem.row, references=(leader,)))
        verdicts = verifier.judge([Trial(led, query) for query in running.values()])
        same = [at for at, checked in zip(running, verdicts, strict=True) if checked.verdict.passed]
        if 2 * len(same) > len(queries):
            return [Judgement(PASSED, check) if at in same else judgement for at, judgement in enumerate(result)]
    return result
