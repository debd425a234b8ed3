"""Scoring and comparing systems whose predictions are stored: runs, or files from anywhere. No model is loaded."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sagkit.core.errors import SagkitError, choices
from sagkit.core.records import returns_dict
from sagkit.core.storage import MANIFEST, read_manifest
from sagkit.data.readers.databases import with_database
from sagkit.data.schema.columns import DATABASE_COLUMNS, folded
from sagkit.data.schema.record import DatasetRecord, language_of, protocol_for, record_of, require_dataset
from sagkit.execution.rows import CARRIED, ScoredRow, scored_row
from sagkit.execution.settings import checked_execution
from sagkit.languages.table import LANGUAGES
from sagkit.metrics.matching import match_rows, merge_samples, without_separators
from sagkit.metrics.prediction_files import read_predictions, read_references
from sagkit.metrics.results import Comparison, Difference, Scores, SystemScores
from sagkit.metrics.scoring import RESAMPLES, Scorer, require_references
from sagkit.metrics.significance import bootstrap, interval, paired_p_value

if TYPE_CHECKING:
    from datasets import DatasetDict

    from sagkit.execution.settings import Execution

Paths = str | Path | Sequence[str | Path]


class _System(NamedTuple):
    name: str
    items: list[ScoredRow]
    record: DatasetRecord | None


def split_of(data: "DatasetDict", split: str | None) -> str:
    """Return `split`, or by default the first of test, validation and train that the data has."""
    split = split or next((name for name in ("test", "validation") if name in data), "train")
    if split not in data:
        raise SagkitError(f"The data has no split {split!r}. {choices(split, data)}")
    return split


def scoring_columns(data: "DatasetDict", split: str) -> list[dict[str, Any]]:
    """Return the split's rows, with only the columns that scoring needs."""
    from sagkit.data.schema.rows import rows_of

    names = [name for name in data[split].column_names if name not in CARRIED and folded(name) in DATABASE_COLUMNS]
    names = [*(name for name in (*CARRIED, "references") if name in data[split].column_names), *names]
    folder = record_of(data).get("database_folder")
    return [with_database(row, folder) for row in rows_of(data[split].select_columns(names))]


def scored_rows(data: "DatasetDict", split: str) -> list[ScoredRow]:
    return [scored_row(f"The {split} row {row['id']!r}", row) for row in scoring_columns(data, split)]


def scorable_rows(data: "DatasetDict", split: str, execute: "Execution | None") -> list[ScoredRow]:
    """Return the split's rows, unless they have no answers and their tests are not to be run."""
    from sagkit.data.schema.answers import missing_answers, scorable_flags
    from sagkit.data.schema.rows import has_answers

    if not (execute or has_answers(data[split])):
        others = [name for name, rows in data.items() if name != "train" and has_answers(rows)]
        if any(scorable_flags(data[split])):
            raise SagkitError(f"The {split} rows have no reference answers. Add --execute to run their tests.")
        advice = f" The {others[0]} rows have them: add --split {others[0]}." if others else ""
        raise SagkitError(missing_answers("scoring", data[split], split) + advice)
    return scored_rows(data, split)


def _system(given: str | Path, split: str | None, columns: tuple[str | None, str | None]) -> _System:
    path = Path(given).expanduser()
    if not (path / MANIFEST).is_file():
        return _System(str(given), read_predictions(path, *columns), None)
    scored = read_manifest(path, "run").get("scores", {})
    splits = [split] if split else sorted(["test", "validation"], key=lambda name: name not in scored)
    file = next(filter(Path.is_file, (path / "predictions" / f"{name}.jsonl" for name in splits)), None)
    if file is None:
        raise SagkitError(f"{path} has no {splits[0]} predictions. Write some with `sagkit evaluate -o FILE`.")
    return _System(str(given), read_predictions(file), read_manifest(path / "data", "dataset")["record"])


def _paths(given: Paths) -> list[Path]:
    return [Path(path).expanduser() for path in ([given] if isinstance(given, str | Path) else given)]


def _embedded_rows(systems: Sequence[_System], execute: "Execution | None") -> list[ScoredRow]:
    """Return the references stored with the predictions, and check that all systems have the same ones."""
    complete = [system for system in systems if any(item.references for item in system.items)]
    if not complete and execute and execute.aixbench and not systems[0].items[0].task_id:
        from sagkit.execution.judging.aixbench import TASKS_FILE

        return read_references([execute.aixbench.expanduser() / TASKS_FILE])
    first = (complete or systems)[0]
    rows = merge_samples(first.items)
    if not first.record:
        # `evaluate` writes each row's source, so a line that has one and no reference is a row with no answer.
        require_references([row for row in rows if row.references or not row.source])
    for system in complete[1:]:
        echoes = [replace(item, samples=item.references) for item in merge_samples(system.items)]
        for row in match_rows(echoes, rows, system.name):
            if set(map(str.strip, row.samples)) != set(map(str.strip, row.references)):
                raise SagkitError(
                    f"{first.name} and {system.name} were not tested on the same rows: their references differ at "
                    f"{row.place}. Evaluate both on one dataset with `sagkit evaluate --data DATA -o FILE`."
                )
    return rows


def _prepared(
    given: Sequence[str | Path],
    references: Paths,
    reference_column: str | None,
    data: "DatasetDict | None",
    split: str | None,
    options: dict[str, Any],
) -> tuple[Scorer, list[list[tuple[str, ...]]], list[str]]:
    """Return a scorer for the systems' common rows, each system's samples in row order, and any oracle it used."""
    if data is not None and (references or reference_column):
        raise SagkitError("Give --references or --data, not both. For --data, name the column with --target-column.")
    columns = options.pop("prediction_column", None), None if references else reference_column
    options = {"protocol": None, "language": None, "resamples": RESAMPLES, "execute": None} | options
    options["execute"] = checked_execution(options["execute"])
    systems = [_system(system, split, columns) for system in given]
    records = [system.record for system in systems if system.record]
    if data is not None:
        require_dataset(data)
        of_runs = next((record["protocol"] for record in records if record["protocol"] != "strict"), "strict")
        record = record_of(data)
        rows = scorable_rows(data, split_of(data, split), options["execute"])
        records = [record | {"protocol": protocol_for(record, of_runs)}]
    elif references:
        rows = read_references(_paths(references), reference_column)
        require_references(without_separators(rows))
    else:
        rows = _embedded_rows(systems, options["execute"])
    aligned = [match_rows(system.items, rows, system.name) for system in systems]
    if references:
        aligned = list(map(without_separators, aligned))
        for items in aligned:
            require_references(items)
    protocols = {options["protocol"] or record["protocol"] for record in records} or {options["protocol"] or "strict"}
    if protocols == {"strict", "conala"}:  # The two differ only where `conala` takes different programs for one.
        protocols = {"strict"}
    if len(protocols) > 1:
        raise SagkitError(f"The runs' data have the protocols {sorted(protocols)}. Choose one with --protocol.")
    options["protocol"] = protocols.pop()
    shown = (item.language for items in (rows, *(system.items for system in systems)) for item in items)
    languages = chain(map(language_of, records), filter(LANGUAGES.__contains__, shown))
    options["language"] = options["language"] or next(filter(None, languages), None)
    oracles = [max((item.oracle for item in system.items), default="") for system in systems]
    return Scorer(aligned[0], **options), [[item.samples for item in items] for items in aligned], oracles


@returns_dict
def score_file(
    predictions: str | Path,
    references: Paths = (),
    *,
    reference_column: str | None = None,
    data: "DatasetDict | None" = None,
    split: str | None = None,
    **options: Any,
) -> Scores:
    """Score a file of predictions, or a run's stored ones. By default the references are those stored with them.

    Args:
        predictions: A file of predictions, a run folder, or a folder of MultiPL-E's completions.
        references: One or more files of references.
        reference_column: The column that holds the references.
        data: Rows from `load_data` to take the references from, in place of `references`.
        split: The split of `data` or of the run. The default is the first of test, validation and train that it has.
        options: `prediction_column`, which names the column of predictions, and the keywords of `score` except `tests`.

    Returns:
        What `score` returns, with the number of `rows` and the `protocol`.
    """
    scorer, [samples], [oracle] = _prepared([predictions], references, reference_column, data, split, options)
    scores = scorer(samples)
    scores.rows, scores.protocol = len(samples), scorer.protocol
    scores.mark_oracle(oracle)
    return scores


@returns_dict
def compare(
    systems: Sequence[str | Path],
    references: Paths = (),
    *,
    reference_column: str | None = None,
    data: "DatasetDict | None" = None,
    split: str | None = None,
    **options: Any,
) -> Comparison:
    """Score several systems on the same rows, and test whether each differs significantly from the first.

    Args:
        systems: Two or more files of predictions or run folders. The first is the baseline.
        references: One or more files of references. The default is those stored with the predictions.
        reference_column: The column that holds the references.
        data: Rows from `load_data` to take the references from, in place of `references`.
        split: The split of `data` or of the runs. The default is the first of test, validation and train that it has.
        options: The other keywords of `score_file`.

    Returns:
        What `sagkit compare --json` prints. Each of its `systems` has that system's scores, and under
        `against_baseline` each metric's difference, confidence interval and p-value.
    """
    if isinstance(systems, str | Path) or len(systems) < 2:
        raise SagkitError("Give two or more runs or files to compare. For one, use `sagkit score`.")
    if options.get("resamples") == 0:
        raise SagkitError("A comparison needs --resamples of 1 or more.")
    scorer, samples, oracles = _prepared(systems, references, reference_column, data, split, options)
    measured = list(map(scorer.measure, samples))
    baseline = measured[0][0]
    drawn = [bootstrap(metrics, scorer.resamples, scorer.seed) for metrics, _ in measured]
    results = []
    for name, (metrics, details), draws, oracle in zip(systems, measured, drawn, oracles, strict=True):
        differences = {
            metric: Difference(
                difference=measure.score() - baseline[metric].score(),
                interval=interval(draws[metric] - drawn[0][metric]),
                p_value=paired_p_value(baseline[metric], measure, scorer.resamples, scorer.seed),
            )
            for metric, measure in metrics.items()
            if metrics is not baseline
        }
        scores = scorer.report(metrics, details).as_dict()
        results.append(SystemScores(**scores, name=str(name), oracle=None, against_baseline=differences or None))
        results[-1].mark_oracle(oracle)
    signature = scorer.signature().replace("|sagkit:", "|test:randomisation|sagkit:")
    return Comparison(rows=len(samples[0]), metrics=list(baseline), systems=results, signature=signature)
