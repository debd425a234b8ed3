"""`sagkit report`: a self-contained HTML page about a dataset, runs or an experiment."""

from collections.abc import Sequence
from pathlib import Path

from datasets import Dataset, DatasetDict

from sagkit.cards.answers import answers_of
from sagkit.cards.charts import COLOURS, ReportedRun, charts_of
from sagkit.cards.dataset_page import write_dataset_page
from sagkit.cards.examples import examples_of
from sagkit.cards.model_card import metric_names, used_settings
from sagkit.cards.privacy import public_manifest, redact
from sagkit.cards.spread import draft_spread
from sagkit.core.errors import SagkitError
from sagkit.core.storage import COMPARISON, kind_of, read_json_lines, read_manifest, require_new_file
from sagkit.data.loading import load_data
from sagkit.data.readers.hub import HUB_ID
from sagkit.data.schema.record import language_of
from sagkit.metrics.results import METRIC_NAMES, Comparison
from sagkit.pages.rendering import render_page
from sagkit.runs.published import RECORD_FILES, locate_run
from sagkit.runs.round_table import round_table
from sagkit.runs.run_folder import RunFolder, read_traces

_MAX_EXAMPLES = 1000
_REPORT_START = b'<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="sagkit report">\n'


def _display_names(runs: Sequence[str | Path], folders: Sequence[RunFolder]) -> list[str]:
    """Name each run by its Hub id, or by the shortest end of its path that tells the runs apart."""
    paths = [
        folder.path.resolve().parts if Path(run).expanduser().exists() else (str(run),)
        for run, folder in zip(runs, folders, strict=True)
    ]
    if len(set(paths)) < len(paths):
        raise SagkitError("A run is named twice. Give each one once.")
    depth = 1
    while len({path[-depth:] for path in paths}) < len(paths):
        depth += 1
    return ["/".join(path[-depth:]) for path in paths]


def _read_run(name: str, folder: RunFolder) -> ReportedRun:
    if kind_of(folder.path) == "dataset":
        raise SagkitError(f"{folder.path} holds a dataset, which gets a page of its own. Name it alone.")
    manifest, history = public_manifest(folder.finished_manifest()), folder.history()
    epochs = [entry.epoch for entry in history if entry.stage == "generator"]
    return ReportedRun(name, manifest, history, draft_spread(folder, max(epochs)) if epochs else {})


def _section(run: ReportedRun, folder: RunFolder, count: int, predictions: str | Path | None) -> dict[str, object]:
    """The template's values for one run: its manifest's keys, and its examples and answers."""
    split, manifest, record = run.manifest.scored_split, run.manifest.as_dict(), folder.data_record()
    if predictions:
        rows = read_traces(Path(predictions).expanduser())
    else:
        rows = folder.stored_predictions(split) if split else []
    examples, outcomes = examples_of(rows, count)
    return {
        **manifest,
        "name": run.name,
        "record": redact(record),
        "split": split,
        "result": manifest["scores"].get(split),
        "settings": used_settings(run.manifest, run.history),
        "round_table": round_table(run.manifest, run.history),
        "examples": examples,
        "predictions_file": predictions and Path(predictions).name,
        "outcomes": outcomes,
        "answers": answers_of(rows, record["protocol"], language_of(record)) if rows and count else None,
        "rewrites": any(len(row.trace.rounds) > 1 for row in rows),
    }


def _write_experiment_page(path: Path, folder: Path) -> None:
    read_manifest(folder, "experiment")
    if not (stored := read_json_lines(folder / COMPARISON)):
        raise SagkitError(f"{folder} has no comparison yet. Run its `sagkit experiment` command again.")
    result, scales = Comparison.read(stored[0], folder), []
    for metric in sorted(result.metrics, key=lambda name: "@" not in name):
        edges = [edge for arm in result.systems for edge in (*arm.intervals[metric], arm.metrics()[metric])]
        scales.append((metric, METRIC_NAMES.get(metric, metric), min(edges) - 0.5, max(edges) + 0.5))
    render_page("experiment", path, name=folder.resolve().name, result=result, scales=scales)


def _write_runs_page(path: Path, names: Sequence[str | Path], examples: int, predictions: str | Path | None) -> None:
    folders = [RunFolder(locate_run(name, RECORD_FILES)) for name in names]
    runs = list(map(_read_run, _display_names(names, folders), folders))
    manifests = [run.manifest for run in runs]
    signatures = [manifest.scores[split].signature for manifest in manifests if (split := manifest.scored_split)]
    render_page(
        "report",
        path,
        runs=[_section(run, folder, examples, predictions) for run, folder in zip(runs, folders, strict=True)],
        charts=charts_of(runs),
        colours=COLOURS,
        metrics=metric_names(manifests),
        comparable=len({signature.partition("|sagkit:")[0] for signature in signatures}) < 2,
    )


def _named_data(name: str | Path) -> DatasetDict | None:
    """The data that `name` stands for, or None for a run or an experiment. A Hub id is a run's if there is one."""
    try:
        folder = locate_run(name, RECORD_FILES)
    except SagkitError as no_run:
        try:
            return load_data(name)
        except SagkitError as no_data:
            raise SagkitError(f"As a run: {no_run}\nAs a dataset: {no_data}") from None
    if kind_of(folder) not in (None, "dataset"):
        return None
    match = HUB_ID.fullmatch(str(name))
    if match and not match["config"] and not folder.exists():  # Such as runs/typo, which is not sent to the Hub.
        raise SagkitError(f"There is no run, dataset or file {name}.")
    return load_data(name)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_REPORT_START)) == _REPORT_START


def report(
    runs: str | Path | DatasetDict | Sequence[str | Path],
    output: str | Path,
    *,
    examples: int = 9,
    predictions: str | Path | None = None,
) -> Path:
    """Write a self-contained HTML page, as `sagkit report` does. No model is loaded, and no program is run.

    Args:
        runs: Up to eight run folders or Hub ids, one experiment's folder, or one dataset: a name or path that
            `load_data` takes, or what it returned.
        output: The file to write. An existing file is replaced only if it is an earlier report.
        examples: How many rows of each run to show round by round. 0 leaves out all rows of the data.
        predictions: For a single run, a file from `sagkit evaluate -o` to show in place of its stored predictions.

    Returns:
        The path of the page.
    """
    data = load_data(runs) if isinstance(runs, Dataset) else runs if isinstance(runs, DatasetDict) else None
    names = [] if data is not None else [runs] if isinstance(runs, str | Path) else list(runs)
    path = Path(output).expanduser()
    if data is None and not 1 <= len(names) <= len(COLOURS):
        raise SagkitError(f"A report takes from 1 to {len(COLOURS)} runs, not {len(names)}. For more, use compare.")
    if predictions and len(names) > 1:
        raise SagkitError("--predictions goes with a single run. Name only the one that wrote them.")
    if not 0 <= examples <= _MAX_EXAMPLES:
        raise SagkitError(f"--examples must be from 0 to {_MAX_EXAMPLES:,}, not {examples}.")
    if not (path.is_file() and _is_report(path)):
        require_new_file(path)
    if len(names) == 1:
        data = _named_data(names[0])
    if data is not None:
        if predictions:
            raise SagkitError("--predictions goes with a run, and this is a dataset. Leave it out.")
        is_local = names and (given := Path(names[0]).expanduser()).exists()
        parts = given.resolve().parts if is_local else ()
        name = "/".join(parts[-3:] if parts[-2:-1] == ("rounds",) else parts[-1:])
        write_dataset_page(path, data, name or None, shows_rows=examples > 0)
    elif len(names) == 1 and kind_of(folder := Path(names[0]).expanduser()) == "experiment":
        _write_experiment_page(path, folder)
    else:
        _write_runs_page(path, names, examples, predictions)
    return path
