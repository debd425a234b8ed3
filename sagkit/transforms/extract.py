"""`sagkit.extract`: a dataset from source files, with a row for each function that can stand alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import DatasetDict

from sagkit.core.errors import SagkitError, choices
from sagkit.core.progress import note
from sagkit.data.extraction.functions import LINKERS, Extracted, Extraction, extract_functions
from sagkit.data.schema.record import Step, with_record, with_step
from sagkit.data.schema.rows import TYPES, dataset_of
from sagkit.execution.differential.doctests import passing_doctests
from sagkit.execution.sandbox.libraries import library_paths
from sagkit.execution.sandbox.toolchain import Toolchain
from sagkit.execution.settings import Execution
from sagkit.languages.table import checked_languages

# The source shows its doctests, so they are public too.
_TEST_COLUMNS = ("tests", "public_tests")
_TYPES = TYPES | {"line": pa.int64(), **dict.fromkeys(_TEST_COLUMNS, pa.list_(pa.string()))}


def _row(function: Extracted, is_pair: bool) -> dict[str, Any]:
    target = function.code if is_pair else ""
    return {
        "id": function.id,
        "source": f"{function.doc}\n\n{function.signature}" if is_pair else function.code,
        "target": target,
        "references": [target],
        "group": function.path,
        "entry_point": function.name,
        "path": function.path,
        "line": function.line,
        "licence": function.licence,
        "target_language" if is_pair else "source_language": function.language,
    }


def _doctests(functions: Sequence[Extracted], execution: Execution) -> dict[str, list[str]]:
    """The tests by row id. The sandbox is needed only if there is a doctest."""
    tested = [function for function in functions if function.language == "python" and ">>>" in function.doc]
    if not tested:
        return {}
    found = passing_doctests(Toolchain("python", execution), tested)
    note(f"{sum(map(bool, found)):,} of the {len(tested):,} functions that have doctests got tests from them.")
    return {function.id: tests for function, tests in zip(tested, found, strict=True) if tests}


def _nothing_kept(found: Extraction) -> SagkitError:
    causes = [f"{count:,} file(s): {cause}" for cause, count in found.skipped_files.most_common()]
    causes += [f"{count:,} function(s): {cause}" for cause, count in found.dropped.most_common()]
    left_out = f" Left out were {'; '.join(causes)}." if causes else ""
    return SagkitError(f"No function could be extracted from the {found.files:,} file(s) that were read.{left_out}")


def extract(
    paths: str | Path | Sequence[str | Path],
    *,
    languages: str | Sequence[str] = (),
    pairs: str | None = None,
    max_lines: int = 200,
    execute: Execution | None = None,
) -> DatasetDict:
    """Turn source files into rows. Each has one function, with the imports, constants, types and helpers it needs.

    Args:
        paths: Files, folders or repositories. Ignored, generated, vendored and test files in a folder are skipped.
        languages: Read only these languages, or the source of a pair such as "cpp:python". The default is every
            language that has a grammar.
        pairs: With "docstring", a function's docstring and signature are the source, and its code is the target. Its
            doctests are run in the sandbox, and those that pass become `tests` and `public_tests`. By default the
            code is the source, the row has no answer, and nothing is run.
        max_lines: Leave out a function whose code, with all that it needs, has more lines than this. Blank ones count.
        execute: The sandbox's limits. Its `libraries` are those that a Python row may import.

    Returns:
        A `DatasetDict` with a `train` split. Its record counts the files and functions that were left out, by reason.
    """
    given = [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | Path) else paths)]
    asked = map(checked_languages, [languages] if isinstance(languages, str) else languages)
    named = sorted({own.get("source_language", own["target_language"]) for own in asked})
    if lacking := [name for name in named if name not in LINKERS]:
        raise SagkitError(f"Functions cannot be extracted from {lacking[0]}. They can from {', '.join(LINKERS)}.")
    if pairs not in (None, "docstring"):
        raise SagkitError(f"There are no pairs of the kind {pairs!r}. {choices(str(pairs), ['docstring'])}")
    if max_lines < 1:
        raise SagkitError(f"max_lines must be at least 1, not {max_lines}.")
    execution = execute or Execution()
    libraries = {path.name.partition(".")[0] for path in library_paths(execution)}
    found = extract_functions(given, named or LINKERS, libraries, max_lines, for_docstrings=bool(pairs))
    if not found.functions:
        raise _nothing_kept(found)
    rows = [_row(function, bool(pairs)) for function in found.functions]
    if pairs and (tests := _doctests(found.functions, execution)):
        rows = [row | dict.fromkeys(_TEST_COLUMNS, tests.get(row["id"])) for row in rows]
    table = pa.Table.from_pylist(rows, pa.schema([(name, _TYPES.get(name, pa.string())) for name in rows[0]]))
    record: dict[str, Any] = {"name": "+".join(dict.fromkeys(path.resolve().name for path in given[:3]))}
    for key in ("source_language", "target_language", "licence"):
        if len(values := {row.get(key) for row in rows}) == 1 and None not in values:
            record[key] = values.pop()
    settings = {"languages": named, "pairs": pairs, "max_lines": max_lines, "libraries": execution.libraries}
    settings["paths"] = [path.resolve().name for path in given]
    summary = {"files": found.files, "skipped_files": dict(found.skipped_files.most_common())}
    data = with_record(DatasetDict(train=dataset_of(table)), record)
    step = Step(name="extract", settings=settings, dropped=dict(found.dropped.most_common()), summary=summary)
    return with_step(data, data, step)
