"""Training and evaluating a grid, and comparing its systems. Run again, it goes on where it stopped."""

import json
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sagkit.core.errors import SagkitError
from sagkit.core.plugins import load_plugin
from sagkit.core.processes import on_main_process
from sagkit.core.progress import note
from sagkit.core.storage import MANIFEST, new_folder, read_manifest, write_json_lines, write_manifest
from sagkit.data.loading import Data
from sagkit.models.device import get_device
from sagkit.runs.comparison import compare
from sagkit.runs.controls import RERANKED_HITS
from sagkit.runs.evaluation import evaluate
from sagkit.runs.run import Run
from sagkit.trainers.base import Trainer
from sagkit.trainers.grid import Cell, Grid, name_of, read_grid
from sagkit.trainers.training import chosen_recipe, settled, train, with_names


def _check(grid: Grid, cell: Cell, recipe: str | Path | None, data: Data | None, settings: Mapping[str, Any]) -> None:
    """Find a mistake in the last run before the first has taken hours."""
    kind: type[Trainer] = load_plugin("trainer", cell.method)
    settled(chosen_recipe(kind, recipe, data, settings), settings)
    asked = grid.evaluate
    if (asked.masks or asked.threshold or max(asked.hits or [1]) > 1) and not kind.reviews:
        raise SagkitError(f"{cell.method} has no reviewer, so it cannot be evaluated by masks, threshold or hits.")
    ranks, reranks = max(asked.retrieval_rank or [1]), any(asked.oracle_rerank or ())
    if (any(asked.rounds or ()) or ranks > 1 or reranks) and not kind.retrieves:
        raise SagkitError(f"{cell.method} reads no draft, so it cannot be evaluated by rounds or retrieval rank.")
    if reranks and ranks > RERANKED_HITS:
        raise SagkitError(f"oracle_rerank orders {RERANKED_HITS} hits, so retrieval_rank cannot be {ranks}.")


def _claim(folder: Path, shared: Mapping[str, Any]) -> None:
    """A run compares only the settings that it is given again, so it would not miss one that was dropped."""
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
        predictions = evaluate(run, resamples=0, **(ranked | dict(options)))["predictions"]
        on_main_process(lambda: write_json_lines(file, predictions))
    return file


def _means(kinds: Sequence[str], result: Mapping[str, Any]) -> list[dict[str, Any]]:
    seeds = defaultdict(list)
    for kind, system in zip(kinds, result["systems"], strict=True):
        seeds[kind].append(system)
    return [
        {"name": kind, "oracle": systems[0]["oracle"], "seeds": len(systems)}
        | {
            metric: {
                "mean": statistics.mean(scores := [one[metric] for one in systems]),
                "sd": statistics.stdev(scores),
            }
            for metric in result["metrics"]
        }
        for kind, systems in seeds.items()
        if len(systems) > 1
    ]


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
) -> dict[str, Any]:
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
        own = shared | cell.settings | ({} if cell.kind == cells[-1].kind else steps)
        run = train(cell.method, data, recipe=recipe, settings=own, output=folder / cell.name, resume=True, **reading)
        if grid.equal_steps and number == 1:
            steps = {"generator.steps": run.manifest["planned_steps"]}
        if (split := next((name for name in ("test", "validation") if name in run.manifest["scores"]), None)) is None:
            raise SagkitError("The held-out rows have no reference answers, so there is nothing to compare on.")
        files[cell.name] = [
            _evaluated(
                run, options | {"split": split}, folder / "predictions" / name_of(values=options) / f"{cell.name}.jsonl"
            )
            if options
            else run.path
            for options in grid.evaluations()
        ]

    varying = {key for key, values in grid.evaluate.model_dump(exclude_none=True).items() if len(values) > 1}
    ways = [
        [name_of(values={key: one[key] for key in one if key in varying})] if varying else []
        for one in grid.evaluations()
    ]
    order = [(cell, place, way) for place, way in enumerate(ways) for cell in cells]
    result = compare([files[cell.name][place] for cell, place, _ in order], data=run.data, split=split)
    for system, (cell, _, way) in zip(result["systems"], order, strict=True):
        system["name"] = ",".join([cell.name, *way])
    return result | {"means": _means([",".join([cell.kind, *way]) for cell, _, way in order], result)}
