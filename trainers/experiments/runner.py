"""Running an experiment: train and evaluate a grid of runs, and compare them. It resumes where it stopped."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.plugins import load_plugin
from sagkit.core.processes import on_main_process
from sagkit.core.progress import note
from sagkit.core.records import returns_dict
from sagkit.core.storage import (
    COMPARISON,
    MANIFEST,
    new_folder,
    read_json_lines,
    read_manifest,
    write_json_lines,
    write_manifest,
)
from sagkit.data.loading import Data, load_data
from sagkit.data.schema.answers import missing_answers, require_answers, scorable_flags
from sagkit.data.schema.rows import has_answers
from sagkit.metrics.results import Comparison, Cost, SeedMeans
from sagkit.models.device import get_device
from sagkit.runs.comparison import compare
from sagkit.runs.controls import RERANKED_HITS
from sagkit.runs.evaluation import evaluate
from sagkit.runs.manifest import Evaluation
from sagkit.runs.run import Run
from sagkit.trainers.experiments.arms import Arms, with_few_answers
from sagkit.trainers.experiments.grid import Cell, Grid, name_of, read_grid
from sagkit.trainers.setup.train import choose_recipe, resolve_settings, train, with_model_names
from sagkit.trainers.stages.base_trainer import BaseTrainer, open_store


def _check(grid: Grid, cell: Cell, recipe: str | Path | None, data: Data | None, settings: Mapping[str, Any]) -> None:
    """Validate a run's settings, so that a mistake in the last run is found before the first starts."""
    kind: type[BaseTrainer] = load_plugin("trainer", cell.method)
    resolved = resolve_settings(kind, choose_recipe(kind, recipe, data, settings), settings)[0]
    kind = kind.for_settings(resolved)
    for _, asked in grid.evaluations():
        if (asked.keys() & {"masks", "threshold"} or asked.get("hits", 1) > 1) and not kind.reviews:
            raise SagkitError(f"{cell.method} has no reviewer, so it cannot be evaluated by masks, threshold or hits.")
        rank, reranks = asked.get("retrieval_rank", 1), asked.get("oracle_rerank")
        if (asked.get("rounds") and not kind.retrieves) or ((rank > 1 or reranks) and not kind.reads_drafts(resolved)):
            raise SagkitError(f"{cell.method} reads no draft, so it cannot be evaluated by rounds or retrieval rank.")
        if reranks and rank > RERANKED_HITS:
            raise SagkitError(f"oracle_rerank orders {RERANKED_HITS} hits, so retrieval_rank cannot be {rank}.")


def _compared_split(grid: Grid, data: DatasetDict) -> str:
    """The split that the runs are compared on. It needs answers, or tests that the experiment runs."""
    if "train" in data:
        require_answers("training", data["train"])
    splits: list[str] = [grid.split] if grid.split else ["test", "validation"]
    for split in splits:
        if split == "validation" and split not in data:
            return split  # Training holds it out.
        if split in data and (any(scorable_flags(data[split])) if grid.execute else has_answers(data[split])):
            return split
    if not (present := [split for split in splits if split in data]):
        raise SagkitError("The experiment compares on the test split, and the data has none. See `sagkit data split`.")
    tested = any(any(scorable_flags(data[split])) for split in present)
    advice = " To compare by their tests, add `execute = {}` to the experiment." * tested
    raise SagkitError(missing_answers("a comparison", data[present[0]], " or ".join(present)) + advice)


def _create_or_check_folder(folder: Path, shared: Mapping[str, Any]) -> None:
    """Create the folder, or check that its shared settings are unchanged. A run's own check misses a removed one."""
    shared = json.loads(json.dumps(shared, default=str))
    if not (folder / MANIFEST).is_file():
        with new_folder(folder) as new:
            write_manifest(new, "experiment", shared)
    elif (before := read_manifest(folder, "experiment")) != shared:
        if not any(folder.glob(f"*/{MANIFEST}")):
            return write_manifest(folder, "experiment", shared)
        changed = (key for key in before | shared if before.get(key) != shared.get(key))
        changes = "; ".join(f"{key} was {before.get(key)!r}" for key in changed)
        raise SagkitError(f"Cannot go on with {folder}: {changes}. Give it as it began, or choose another -o.")
    return None


def _trained(
    grid: Grid,
    folder: Path,
    data: Data | None,
    recipe: str | Path | None,
    shared: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> Iterator[tuple[Cell, Run]]:
    """Train each run, or find it finished. The one that sets the others' steps goes first."""
    cells, whole = grid.cells(), DatasetDict()
    if grid.labelled:
        named = choose_recipe(load_plugin("trainer", grid.methods[0]), recipe, data, shared).data
        if (given := named if data is None else data) is None:
            raise SagkitError(f"The recipe {recipe} names no data. Add --data.")
        whole = on_main_process(lambda: load_data(given, **reading))
        data, reading = with_few_answers(whole, grid.labelled), {}

    def trained(method: str, name: str, settings: Mapping[str, Any]) -> Run:
        resume = on_main_process((folder / name / MANIFEST).is_file)
        return train(method, data, recipe=recipe, settings=settings, output=folder / name, resume=resume, **reading)

    if grid.arms:
        arms = Arms(trained("selftrain", "verified", shared), whole, folder)
        for cell in sorted(cells, key=lambda cell: bool(cell.settings)):
            note(f"The arm {cell.name}")
            yield cell, arms.run(cell.kind, cell.name, cell.settings.get("seed"))
        return
    steps: dict[str, int] = {}
    for number, cell in enumerate(reversed(cells), 1):
        note(f"Run {number} of {len(cells)}: {cell.name}")
        settings = {**shared, **cell.settings} | ({} if cell.kind == cells[-1].kind else steps)
        yield cell, (run := trained(cell.method, cell.name, settings))
        if grid.equal_steps and number == 1:
            steps = {"generator.steps": run.record.planned_steps}


def _evaluate_once(run: Run, options: Mapping[str, Any], file: Path) -> Path:
    """Evaluate a run unless `file` already has its predictions. The scores and the cost go beside it as JSON."""
    if not on_main_process(file.exists):
        note(f"Evaluating {file.stem} with {file.parent.name}.")
        # Rank 1 must use a single hit, as the later ranks do.
        ranked: dict[str, Any] = {"hits": 1} if {"retrieval_rank", "oracle_rerank"} & set(options) else {}
        result = evaluate.typed(run, resamples=0, **(ranked | dict(options)))
        predictions = result.pop_predictions()
        on_main_process(lambda: write_json_lines(file.with_suffix(".json"), [result.as_dict()]))
        on_main_process(lambda: write_json_lines(file, predictions))
    return file


def _cost(file: Path) -> Cost | None:
    scores = file.with_suffix(".json")
    return Evaluation.read(read_json_lines(scores)[0], scores).cost if file.is_file() and scores.is_file() else None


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
    """Train and evaluate a grid of runs, and compare them. Calling it again resumes where it stopped.

    Args:
        experiment: A shipped experiment's name, or a TOML file.
        output: The folder for the runs and their predictions.
        data: Anything that `load_data` reads. The default is the recipe's data.
        model: The checkpoint that every run starts from, as in `train`.
        retriever: The retriever of every run, as in `train`.
        recipe: A recipe to use in place of the experiment's.
        settings: Settings for every run, which override the experiment's. They cannot be ones that it varies.
        reading: The keywords of `train` that say how to read `data`, such as `source_column`.

    Returns:
        What `compare` returns. With several seeds, `means` has each system's mean and standard deviation.
    """
    grid, folder, given = read_grid(experiment), Path(output).expanduser(), with_model_names(settings, model, retriever)
    if varied := [key for key in given if key in grid.vary or (key == "seed" and grid.seeds)]:
        raise SagkitError(f"{experiment} varies {varied[0]}, so it cannot also be set. Leave it out, or edit the file.")
    cells, shared, recipe = grid.cells(), grid.shared() | given, recipe or grid.recipe
    if grid.equal_steps and "generator.steps" in grid.vary:
        raise SagkitError(f"{experiment} varies generator.steps, so it cannot also have equal_steps.")
    for cell in cells:
        _check(grid, cell, recipe, data, shared | cell.settings)
    get_device()  # Joins the launcher's other processes.
    if data is not None and not on_main_process((folder / MANIFEST).is_file):
        on_main_process(lambda: _compared_split(grid, load_data(data, **reading)))  # It fails now, and not after a run.
    recorded: dict[str, Any] = {"settings": shared, "recipe": recipe and Path(recipe).name}
    recorded |= {"equal_steps": grid.equal_steps} | ({"labelled": grid.labelled} if grid.labelled else {})
    on_main_process(
        lambda: _create_or_check_folder(folder, recorded | {"data": "the recipe's" if data is None else "given"})
    )

    files: dict[tuple[str, str], Path] = {}
    for cell, run in _trained(grid, folder, data, recipe, shared, reading):
        split = _compared_split(grid, run.data)
        run.store = open_store(folder / "cache.sqlite") if grid.systems else None
        for name, options in grid.evaluations():
            chosen = options | ({"split": grid.split} if grid.split else {})
            file = folder / "predictions" / (name_of(values=chosen) or "as-trained") / f"{cell.name}.jsonl"
            asked = options | {"split": split, "execute": grid.execute}
            files[name, cell.name] = _evaluate_once(run, asked, file) if options or grid.systems else run.path

    compared = partial(compare.typed, data=run.data, split=split, execute=grid.execute)
    arms = [(name, cell) for name, _ in grid.evaluations() for cell in cells]
    result = compared([files[name, cell.name] for name, cell in arms])

    def label(name: str, of_run: str) -> str:
        return name if grid.systems and len(cells) == 1 else ",".join(filter(None, [of_run, name]))

    for system, (name, cell) in zip(result.systems, arms, strict=True):
        system.name = label(name, cell.name)
        if cost := _cost(files[name, cell.name]):
            system.cost = cost
        if other := grid.baseline(name, cell):
            pair = compared([files[other], files[name, cell.name]])
            system.against, system.against_baseline = label(*other), pair.systems[1].against_baseline
    result.means = list(_means([label(name, cell.kind) for name, cell in arms], result))
    on_main_process(lambda: write_json_lines(folder / COMPARISON, [result.as_dict()]))
    return result
