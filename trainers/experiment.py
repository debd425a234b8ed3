"""Training and evaluating a grid, and comparing its systems. Run again, it goes on where it stopped."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.core.plugins import load_plugin
from sagkit.core.processes import on_main_process
from sagkit.core.progress import note
from sagkit.core.records import returns_dict
from sagkit.core.storage import MANIFEST, new_folder, read_manifest, write_json_lines, write_manifest
from sagkit.data.loading import Data
from sagkit.metrics.results import Comparison, SeedMeans
from sagkit.models.device import get_device
from sagkit.runs.comparison import compare
from sagkit.runs.controls import RERANKED_HITS
from sagkit.runs.evaluation import evaluate
from sagkit.runs.run import Run
from sagkit.trainers.grid import Cell, Grid, name_of, read_grid
from sagkit.trainers.method import BaseTrainer
from sagkit.trainers.training import choose_recipe, resolve_settings, train, with_names


def _check(grid: Grid, cell: Cell, recipe: str | Path | None, data: Data | None, settings: Mapping[str, Any]) -> None:
    """Validate a run's settings, so that a mistake in the last run is found before the first starts."""
    kind: type[BaseTrainer] = load_plugin("trainer", cell.method)
    resolve_settings(kind, choose_recipe(kind, recipe, data, settings), settings)
    asked = grid.evaluate
    if (asked.masks or asked.threshold or max(asked.hits or [1]) > 1) and not kind.reviews:
        raise SagkitError(f"{cell.method} has no reviewer, so it cannot be evaluated by masks, threshold or hits.")
    ranks, reranks = max(asked.retrieval_rank or [1]), any(asked.oracle_rerank or ())
    if (any(asked.rounds or ()) or ranks > 1 or reranks) and not kind.retrieves:
        raise SagkitError(f"{cell.method} reads no draft, so it cannot be evaluated by rounds or retrieval rank.")
    if reranks and ranks > RERANKED_HITS:
        raise SagkitError(f"oracle_rerank orders {RERANKED_HITS} hits, so retrieval_rank cannot be {ranks}.")


def _claim(folder: Path, shared: Mapping[str, Any]) -> None:
    """Start the folder, or check that the shared settings are unchanged. A run's own check misses a dropped one."""
    shared = json.loads(json.dumps(shared, default=str))
    if not (folder / MANIFEST).is_file():
        with new_folder(folder) as new:
            write_manifest(new, "experiment", shared)
    elif (before := read_manifest(folder, "experiment")) != shared:
        if not any(folder.glob(f"*/{MANIFEST}")):
            return write_manifest(folder, "experiment", shared)
        changes = "; ".join(f"{key} was {before[key]!r}" for key in shared if before[key] != shared[key])
        raise SagkitError(f"Cannot go on with {folder}: {changes}. Give it as it began, or choose another -o.")
    return None


def _evaluated(run: Run, options: Mapping[str, Any], file: Path) -> Path:
    if not on_main_process(file.exists):
        note(f"Evaluating {file.stem} with {file.parent.name}.")
        # Like the later ranks, the first is to be one hit.
        ranked: dict[str, Any] = {"hits": 1} if {"retrieval_rank", "oracle_rerank"} & set(options) else {}
        predictions = evaluate.typed(run, resamples=0, **(ranked | dict(options))).predictions
        on_main_process(lambda: write_json_lines(file, predictions))
    return file


def _means(kinds: Sequence[str], result: Comparison) -> Iterator[SeedMeans]:
    by_kind = defaultdict(list)
    for kind, system in zip(kinds, result.systems, strict=True):
        by_kind[kind].append(system)
    for kind, systems in by_kind.items():
        if len(systems) > 1:
            scores = {metric: [system.metrics()[metric] for system in systems] for metric in result.metrics}
            means = {key: {"mean": statistics.mean(row), "sd": statistics.stdev(row)} for key, row in scores.items()}
            yield SeedMeans(name=kind, oracle=systems[0].oracle, seeds=len(systems), **means)


@returns_dict
def run_experiment(
    experiment: str | Path,
    output: str | Path,
    data: Data | None = None,
    *,
    model: str | Path | None = None,
    retriever: str | Path | None = None,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    **reading: Any,
) -> Comparison:
    """Run a shipped experiment or a TOML file in the folder `output`, and give what `compare` does.

    The other arguments are `train`'s, and go over the file's. With several seeds, `means` has their mean scores.
    """
    grid, folder, given = read_grid(experiment), Path(output).expanduser(), with_names(settings, model, retriever)
    if varied := [key for key in given if key in grid.vary or (key == "seed" and grid.seeds)]:
        raise SagkitError(f"{experiment} varies {varied[0]}, so it cannot also be set. Leave it out, or edit the file.")
    cells, shared, recipe = grid.cells(), grid.shared() | given, recipe or grid.recipe
    if grid.equal_steps and "generator.steps" in grid.vary:
        raise SagkitError(f"{experiment} varies generator.steps, so it cannot also have equal_steps.")
    for cell in cells:
        _check(grid, cell, recipe, data, shared | cell.settings)
    get_device()  # Joins the launcher's other processes.
    begun = {"settings": shared, "recipe": recipe and Path(recipe).name, "equal_steps": grid.equal_steps}
    on_main_process(lambda: _claim(folder, begun | {"data": "the recipe's" if data is None else "given"}))

    files: dict[str, list[Path]] = {}
    steps: dict[str, int] = {}
    for number, cell in enumerate(reversed(cells), 1):
        note(f"Run {number} of {len(cells)}: {cell.name}")
        cell_settings = shared | cell.settings | ({} if cell.kind == cells[-1].kind else steps)
        run = train(
            cell.method, data, recipe=recipe, settings=cell_settings, output=folder / cell.name, resume=True, **reading
        )
        if grid.equal_steps and number == 1:
            steps = {"generator.steps": run.record.planned_steps}
        if (split := run.record.scored_split) is None:
            raise SagkitError("The held-out rows have no reference answers, so there is nothing to compare on.")
        files[cell.name] = []
        for options in grid.evaluations():
            file = folder / "predictions" / name_of(values=options) / f"{cell.name}.jsonl"
            files[cell.name].append(_evaluated(run, options | {"split": split}, file) if options else run.path)

    varying = {key for key, values in grid.evaluate.model_dump(exclude_none=True).items() if len(values) > 1}
    paths, names, kinds = [], [], []
    for place, options in enumerate(grid.evaluations()):
        suffix = "," + name_of(values={key: options[key] for key in options if key in varying}) if varying else ""
        paths += [files[cell.name][place] for cell in cells]
        names += [cell.name + suffix for cell in cells]
        kinds += [cell.kind + suffix for cell in cells]
    result = compare.typed(paths, data=run.data, split=split)
    for system, name in zip(result.systems, names, strict=True):
        system.name = name
    result.means = list(_means(kinds, result))
    return result
