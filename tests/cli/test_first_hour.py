import json
import shlex

import pytest
import typer

import sagkit
from sagkit.cli.app import app
from sagkit.cli.help import _GUIDE
from sagkit.trainers.setup.recipe import read_recipe, shipped_recipes
from sagkit.trainers.setup.settings import RunSettings

TOP = typer.main.get_command(app).commands
COMMANDS = {name: command for name, command in TOP.items() if name != "data"}
COMMANDS |= {f"data {name}": command for name, command in TOP["data"].commands.items()}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_ends_in_examples_that_parse(cli, name):
    examples = cli(*name.split(), "--help").stdout.partition("\nExamples:\n")[2].strip().splitlines()
    assert examples and _GUIDE[name]["next"]
    for example in examples:
        arguments = shlex.split(example.partition(f"sagkit {name}")[2].partition(" > ")[0])
        assert not COMMANDS[name].make_context(name, arguments).args


def test_flags_are_grouped(cli):
    options, _, rest = cli("evaluate", "--help").stdout.partition("\nRunning code:\n")
    assert "--timeout" in rest.partition("\nReading data:\n")[0] and "--timeout" not in options


def test_every_setting_is_listed_and_a_misspelt_one_is_named(cli):
    listed = json.loads(cli("settings", "--json").stdout)
    assert list(listed) == list(RunSettings.dotted_keys("")) and all(entry["meaning"] for entry in listed.values())
    assert "generator.epochs = 10\n" in cli("settings", "epochs").stdout
    for typed, meant in (
        ("generator.epoch", "generator.epochs"),
        ("learning_rate", ".learning_rate"),
        ("patiense", "selection.patience"),
    ):
        assert meant in cli("train", "seq2seq", "--set", f"{typed}=1").stderr


def test_a_recipe_is_listed_and_copied_but_never_over_a_file(cli):
    assert set(json.loads(cli("recipes", "--json").stdout)) == set(shipped_recipes())
    ended = cli("recipes", "paper-magic", "-o", "mine.toml")
    assert read_recipe("mine.toml") == read_recipe("paper-magic") and ended.stderr.startswith("Next: sagkit")
    assert cli("recipes", "demo", "-o", "mine.toml").returncode == 1


def test_a_command_names_the_next_with_its_own_arguments(cli, pairs):
    assert cli("data", "get", pairs, "-o", "my data").stderr.endswith("Next: sagkit data audit 'my data'\n")
    assert "Next" not in cli("data", "list", "--json").stderr


def test_the_next_command_reads_the_data_in_the_same_way(cli, tmp_path):
    (tmp_path / "own.csv").write_text("the ask,code\nset x,x = 1\nset y,y = 2\nset y,y = 2\n")
    command = ["data", "show", "own.csv", "--source-template", "Do: {the ask}", "--target-column", "code"]
    for _ in ("show", "audit", "augment"):
        ended = cli(*command)
        assert ended.returncode == 0
        command = shlex.split(ended.stderr.rpartition("Next: sagkit ")[2])
    assert list(sagkit.load_data("clean")["train"]["source"]) == ["Do: set x", "Do: set y"]
    assert cli("data", "audit", "clean").stderr == "Next: sagkit train isagwr --data clean\n"
