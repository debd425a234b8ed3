"""One self-contained page about one run or several, or about an experiment. It fetches nothing."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sagkit.cards.answers import KINDS, answers_of
from sagkit.cards.charts import COLOURS, ReportedRun, charts_of
from sagkit.cards.examples import examples_of
from sagkit.cards.markdown import figure
from sagkit.cards.model_card import metric_names, used_settings
from sagkit.cards.privacy import redact
from sagkit.cards.provenance import setting_text
from sagkit.cards.spread import draft_spread
from sagkit.cards.upload import public_manifest
from sagkit.core.errors import SagkitError
from sagkit.core.progress import printable
from sagkit.core.storage import COMPARISON, kind_of, new_file, read_json_lines, read_manifest, require_new_file
from sagkit.data.schema.record import language_of
from sagkit.metrics.results import METRIC_NAMES, Comparison
from sagkit.runs.published import RECORD_FILES, locate_run
from sagkit.runs.run_folder import RunFolder, read_traces

_MAX_EXAMPLES = 1000
_START = '<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="sagkit report">\n'


def _rendered(template: str, **values: Any) -> str:
    loader = PackageLoader("sagkit.cards")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.filters |= {"figure": figure, "setting": setting_text, "number": "{:,}".format}
    return templates.get_template(template).render(**values)


def _names(given: Sequence[str | Path], folders: Sequence[RunFolder]) -> list[str]:
    """Hub ids, and folders' last names with as many parents as tell them apart."""
    parts = [
        folder.path.resolve().parts if Path(one).expanduser().exists() else (str(one),)
        for one, folder in zip(given, folders, strict=True)
    ]
    if len(set(parts)) < len(parts):
        raise SagkitError("A run is named twice. Give each one once.")
    depth = 1
    while len({path[-depth:] for path in parts}) < len(parts):
        depth += 1
    return [printable("/".join(path[-depth:])) for path in parts]


def _recorded(name: str, folder: RunFolder) -> ReportedRun:
    manifest, history = public_manifest(folder.finished_manifest()), folder.history()
    epochs = [line.epoch for line in history if line.stage == "generator"]
    return ReportedRun(name, manifest, history, draft_spread(folder, max(epochs)) if epochs else {})


def _section(run: ReportedRun, folder: RunFolder, count: int, predictions: str | Path | None) -> dict[str, Any]:
    split, stored = run.manifest.scored_split, run.manifest.as_dict()
    rows = (
        read_traces(Path(predictions).expanduser())
        if predictions
        else folder.stored_predictions(split)
        if split
        else []
    )
    (examples, outcomes), record = examples_of(rows, count), folder.data_record()
    return {
        **stored,
        "name": run.name,
        "record": redact(record),
        "split": split,
        "result": stored["scores"].get(split),
        "settings": used_settings(run.manifest, run.history),
        "examples": examples,
        "outcomes": outcomes,
        "answers": answers_of(rows, record["protocol"], language_of(record)) if rows and count else None,
        "rewrites": any(len(row.trace.rounds) > 1 for row in rows),
    }


def _experiment_page(folder: Path) -> str:
    read_manifest(folder, "experiment")
    if not (stored := read_json_lines(folder / COMPARISON)):
        raise SagkitError(f"{folder} has no comparison yet. Run its `sagkit experiment` command again.")
    result, scales = Comparison.read(stored[0], folder), []
    for metric in sorted(result.metrics, key=lambda name: "@" not in name):
        edges = [edge for one in result.systems for edge in (*one.intervals[metric], one.metrics()[metric])]
        scales.append((metric, METRIC_NAMES.get(metric, metric), min(edges) - 0.5, max(edges) + 0.5))
    return _rendered("experiment.html.j2", name=printable(folder.resolve().name), result=result, scales=scales)


def _runs_page(given: Sequence[str | Path], examples: int, predictions: str | Path | None) -> str:
    folders = [RunFolder(locate_run(one, RECORD_FILES)) for one in given]
    recorded = list(map(_recorded, _names(given, folders), folders))
    sections = [_section(run, folder, examples, predictions) for run, folder in zip(recorded, folders, strict=True)]
    script = files("sagkit.cards").joinpath("templates/filter.js").read_text("utf-8")
    return _rendered(
        "report.html.j2",
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        kinds=KINDS,
        runs=sections,
        charts=charts_of(recorded),
        colours=COLOURS,
        metrics=metric_names([run.manifest for run in recorded]),
        comparable=len({one["result"]["signature"].split("|sagkit:")[0] for one in sections if one["result"]}) < 2,
    )


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_START)) == _START.encode()


def report(
    runs: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    examples: int = 9,
    predictions: str | Path | None = None,
) -> Path:
    """Write the page for run folders or Hub ids, or for an experiment's folder, and return its path.

    Only an earlier report is ever replaced. One run's examples may come from the `predictions`
    that `sagkit evaluate -o` wrote.
    """
    given, path = [runs] if isinstance(runs, str | Path) else list(runs), Path(output).expanduser()
    if not 1 <= len(given) <= len(COLOURS):
        raise SagkitError(f"A report takes from 1 to {len(COLOURS)} runs, not {len(given)}. For more, use compare.")
    if predictions and len(given) > 1:
        raise SagkitError("--predictions goes with a single run. Name only the one that wrote them.")
    if not 0 <= examples <= _MAX_EXAMPLES:
        raise SagkitError(f"--examples must be from 0 to {_MAX_EXAMPLES:,}, not {examples}.")
    if not (path.is_file() and _is_report(path)):
        require_new_file(path)
    is_experiment = len(given) == 1 and kind_of(folder := Path(given[0]).expanduser()) == "experiment"
    page = _experiment_page(folder) if is_experiment else _runs_page(given, examples, predictions)
    with new_file(path) as partial:
        partial.write_text(_START + page, encoding="utf-8", newline="\n")
    return path
