"""`sagkit.verify`: differential testing of a table of sources and their translations."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.core.records import returns_dict
from sagkit.execution.differential.calls.context import Context, checked_search_path
from sagkit.execution.differential.pair_tester import VERIFIABLE, PairTester, PairVerdict
from sagkit.execution.differential.report import ReportedVerdict, Verification
from sagkit.execution.differential.rows import read_rows, specified
from sagkit.execution.settings import Execution
from sagkit.languages.table import checked_language


def checked_pair(pair: str) -> tuple[str, str]:
    """The two languages of `cpp:python`."""
    if pair.count(":") != 1:
        raise SagkitError(f"Write the pair as SOURCE:TARGET, such as cpp:python, and not as {pair!r}.")
    source, target = (checked_language(name.strip()) for name in pair.split(":"))
    if other := {source, target} - set(VERIFIABLE):
        raise SagkitError(
            f"Functions in {min(other)} cannot be split or verified. Those in {', '.join(VERIFIABLE)} can."
        )
    return source, target


def _reported(row_id: str, verdict: PairVerdict) -> ReportedVerdict:
    reported = ReportedVerdict.of(verdict.overall, id=row_id)
    if len(verdict.functions) > 1:
        reported.functions = [ReportedVerdict.of(own, id=name) for name, own in verdict.functions]
    return reported


@returns_dict
def verify(
    rows: str | Path | Iterable[Mapping[str, Any]],
    pair: str,
    *,
    source_column: str = "source",
    prediction_column: str = "prediction",
    seed: int = 0,
    examples: Sequence[str] = (),
    preconditions: Sequence[str] = (),
    include_paths: Sequence[str | Path] = (),
    class_path: Sequence[str | Path] = (),
    execute: Execution | None = None,
) -> Verification:
    """Check translations by running them and their sources on generated inputs. No test or reference is needed.

    Args:
        rows: A table's path, or its rows as dictionaries. Each has a source and a translation, and may have an `id`.
        pair: The two languages, such as `cpp:python`. Each is cpp, java, csharp or python.
        source_column: The column that holds the sources.
        prediction_column: The column that holds the translations.
        seed: The seed of the generated inputs.
        examples: Calls that the sources are meant for, such as `mean([2, 5])`, besides a row's own `examples`.
        preconditions: What inputs must satisfy, such as `len(values) > 0`, besides a row's own `preconditions`.
        include_paths: Folders of headers that C++ code includes.
        class_path: Jars, and folders of classes or sources, that Java code needs.
        execute: The sandbox's limits. The default is `Execution()`.

    Returns:
        What `sagkit verify --json` prints: the counts `agrees`, `differs` and `unverified`, and `rows`. Each row has
        its `verdict` and, if it differs, the smallest `input` that shows it, with what was `expected` and `got`.
        `at_edges` marks a row that differs only on edge cases, and `differs_at_edges` counts those.
    """
    began, (source_language, target_language) = time.monotonic(), checked_pair(pair)
    read = read_rows(rows, (source_column, prediction_column), source_language)
    read = specified(read, source_language, examples, preconditions)
    context = Context(search_path=checked_search_path([*include_paths, *class_path]))
    verdicts = PairTester(source_language, target_language, execute or Execution(), seed, context).compare(read)
    reported = [_reported(row.id, verdict) for row, verdict in zip(read, verdicts, strict=True)]
    counts = Counter(row.verdict for row in reported)
    return Verification(
        source_language=source_language,
        target_language=target_language,
        agrees=counts["agrees"],
        differs=counts["differs"],
        differs_at_edges=sum(row.at_edges for row in reported),
        unverified=counts["unverified"],
        seconds=round(time.monotonic() - began, 1),
        rows=reported,
    )
