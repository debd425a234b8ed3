"""The public interface as a set of facts, one a line. A later release may add facts, and must keep every one.

`python tests/interface.py` prints those of the installed sagkit, to keep in `tests/formats` at a release.
"""

import ast
import contextlib
import importlib
import inspect
import io
import json
import shlex
import shutil
import sys
import tempfile
from importlib.metadata import entry_points
from pathlib import Path
from unittest import mock

import typer

import sagkit
from sagkit.cli.app import app, main

FORMATS = Path(__file__).with_name("formats")
MODULES = ("sagkit", "sagkit.trainers", "sagkit.crawlers", "sagkit.cards")
# What docs/python.md names, beside each class's constructor or settings.
MEMBERS = {
    "AtCoder": "datasets save",
    "Crawler": "datasets save",
    "Generator": "collate generate save",
    "Pipeline": "__call__ from_names from_steps load save",
    "Run": "data generate generator history trace",
    "SnapshotQueue": "__len__ dataset epoch_sizes epochs load load_state_dict save snapshot state_dict",
    "Trainer": "fit generator generator_epochs retrieves train_generator",
    "Transform": "__call__ adds apply needs paths",
}
# Users get these from a function, or only subclass them.
UNCONSTRUCTED = ("Generator", "Run", "SagkitError", "Trainer")
QUICK = "--set generator.epochs=1 --set reviewer.epochs=1 --set selection.max_rounds=1"
COMMANDS = (
    "data list",
    "data get dataset-1 -o got",
    "data show dataset-1",
    "data show django",
    "data split dataset-1/train.parquet -o split",
    "data audit dataset-1 --language python --tokenizer run-1",
    "augment dataset-1 --mode dedup -o augmented",
    f"train isagwr --data dataset-1 --model run-1 {QUICK} -o trained",
    "generate run-1 'add a and b'",
    "generate run-1 'add a and b' --trace",
    "evaluate run-1 --language python",
    "score --predictions run-1 --language python --unadjusted",
    "score --predictions tested.jsonl --language python --execute --unsafe-no-sandbox --check-references",
    "compare run-1 trained --language python",
    "experiment experiment-1.toml --data dataset-1 --model run-1 -o experiment-1",
    "crawl atcoder --offline --cache crawl-1 --contests abc150 --set programs=1 --set test=0 --set validation=0 -o set",
    "push dataset-1 me/rows --dry-run",
    "push run-1 me/model --dry-run",
)


def _signature(name, function):
    """Each parameter by keyword and by position, with its default. Requiring a new one removes the last fact."""
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    for place, one in enumerate(parameters):
        if one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL):
            yield f"{name} takes {one.kind.description} arguments"
            continue
        yield f"{name} takes {one.name}" + ("" if one.default is one.empty else f"={one.default!r}")
        if one.kind is not one.KEYWORD_ONLY:
            yield f"{name} takes {one.name} at {place}"
    named = [one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
    yield f"{name} requires {[one.name for one in named if one.default is one.empty]}"


def _settings(name, model):
    for key, field in model.model_fields.items():
        if hasattr(field.annotation, "model_fields"):
            yield from _settings(f"{name}.{key}", field.annotation)
        else:
            yield f"{name} has the setting {key}"


def _class(name, kind):
    if hasattr(kind, "model_fields"):
        yield from _settings(name, kind)
    elif kind.__name__ not in UNCONSTRUCTED:
        yield from _signature(name, kind)
    for key in MEMBERS.get(kind.__name__, "").split():
        yield f"{name} has {key}"
        if inspect.isroutine(member := getattr(kind, key)) and callable(member):
            yield from _signature(f"{name}.{key}", member)


def _objects():
    """What only an instance shows."""
    run = sagkit.load_run(FORMATS / "run-1")
    [trace], [output] = run.trace("add a and b"), run.generator.generate([{"source": "add a and b"}])
    for name, value, keys in (
        ("a Run", run, "hits manifest path rounds threshold"),
        ("a Generator", run.generator, "model precision"),
        ("a trace", trace, "as_json prediction rounds source"),
        ("a round", trace.rounds[0], "draft mask_spans output"),
        ("an output", output, "input_cut output_cut text"),
    ):
        yield from (f"{name} has {key}" for key in keys.split() if hasattr(value, key))


def python_facts():
    for module in map(importlib.import_module, MODULES):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            yield f"{name} exists"
            yield from _class(name, value) if inspect.isclass(value) else _signature(name, value)
    yield from _objects()


def _command(name, command):
    yield f"{name} exists"
    arguments = [one for one in command.params if not one.opts[0].startswith("-")]
    for one in command.params:
        kind = "a switch" if getattr(one, "is_flag", False) else "repeatable" if one.multiple else "one value"
        spellings = [f"argument {arguments.index(one)}"] if one in arguments else [*one.opts, *one.secondary_opts]
        yield from (f"{name} takes {spelling}, {kind}, by default {one.default}" for spelling in spellings)
    yield f"{name} requires {[one.opts[0] for one in command.params if one.required]}"
    for key, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {key}", inner)


def command_facts():
    from sagkit.trainers.experiments.grid import Grid, shipped_experiments
    from sagkit.trainers.setup.recipe import shipped_recipes
    from sagkit.trainers.setup.settings import RunSettings

    yield from _command("sagkit", typer.main.get_command(app))
    yield from _settings("recipe", RunSettings)
    yield from _settings("experiment", Grid)
    names = {kind: entry_points(group=f"sagkit.{kind}s").names for kind in ("trainer", "transform", "crawler")}
    names |= {"recipe": shipped_recipes(), "experiment": shipped_experiments()}
    names |= {"benchmark": [entry["name"] for entry in sagkit.list_data()]}
    yield from (f"the {kind} {name} exists" for kind, listed in names.items() for name in listed)


def broken(released, current):
    """The released facts that no longer hold."""
    required = dict(fact.split(" requires ") for fact in current if " requires " in fact)

    def relaxed(name, _, before):
        return name in required and set(ast.literal_eval(required[name])) <= set(ast.literal_eval(before))

    return sorted(fact for fact in released - current if not relaxed(*fact.partition(" requires ")))


def _keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _keys(inner, f"{path}.{key}")


def _printed(command):
    with (
        mock.patch.object(sys, "argv", ["sagkit", *shlex.split(command), "--json"]),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        try:
            main()
        except SystemExit as stop:
            assert not stop.code, command
    return json.loads(printed.getvalue())


def json_facts():
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(shutil.copytree(FORMATS, Path(name, "formats"))):
        row = {"id": "a", "prediction": "print(1)", "target": "print(1)", "tests": [{"input": "", "output": "1\n"}]}
        Path("tested.jsonl").write_text(json.dumps(row))
        for command in COMMANDS:
            yield from (f"`{command}` prints {key}" for key in _keys(_printed(command)))


KINDS = {"python": python_facts, "command": command_facts, "json": json_facts}

if __name__ == "__main__":
    print(json.dumps({kind: sorted(set(facts())) for kind, facts in KINDS.items()}, indent=0))
