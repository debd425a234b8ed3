import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import sagkit
from sagkit.cli.display import show_trace
from sagkit.inference.traces import Round, Trace


def test_help_loads_no_heavy_library(tmp_path):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sagkit", "--help"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "generate" in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "datasets"}


def test_every_public_name_is_there():
    assert all(getattr(sagkit, name).__doc__ for name in sagkit.__all__)


@pytest.mark.slow
def test_the_demo_is_the_default_and_ends_in_a_trace(cli, tmp_path):
    (tmp_path / "runs/isagwr").mkdir(parents=True)
    (tmp_path / "runs/isagwr/notes.txt").write_text("mine")
    shorter = ["generator.epochs=1", "queue.rows=16", "selection.rows=8", "selection.max_rounds=1"]
    shorter += ["repair.epochs=1", "repair.rewrites=0"]
    result = cli("train", "isagwr", *(f"--set={setting}" for setting in shorter))
    assert result.returncode == 0
    assert "synthetic" in result.stderr
    assert "Plan: 38 generator steps" in result.stderr
    assert all(word in result.stdout for word in ("runs/isagwr-2 finished", "reviewed", "masked", "rewrite"))


@pytest.mark.slow
def test_self_training_has_a_demo_in_which_it_gains(cli, needs):
    needs("bwrap")
    shown = cli("train", "selftrain", "--set=selftrain.rounds=1").stdout
    first, second = (entry["validation_pass_rate"] for entry in sagkit.load_run("runs/selftrain").history[:2])
    assert second > first + 5 and "Validation chose round 1." in shown


def test_a_run_on_the_demo_ends_in_a_trace(cli):
    demo = sagkit.load_data("demo")
    sagkit.save_data(type(demo)({split: rows.select(range(4)) for split, rows in demo.items()}), "few")
    settings = ["--set=generator.epochs=1"]
    shown = cli("train", "rag", "--data=few", "--model=scratch", *settings).stdout
    assert all(words in shown for words in ("runs/rag finished", "mended 0 and broke 0", "retrieved", "answer"))


def test_one_file_with_own_columns_and_an_own_recipe(cli, tmp_path):
    (tmp_path / "pairs.csv").write_text("Ask;Code\n" + "".join(f"print {n};print({n})\n" for n in range(30)))
    (tmp_path / "mine.toml").write_text('[model]\nname = "scratch"\n[generator]\nepochs = 9\n')
    options = ["--source-column", "ask", "--target-column", "code", "--recipe", "mine.toml", "--json"]
    result = cli("train", "rag", "--data", "pairs.csv", "--set", "generator.epochs=1", *options)
    assert "3 of 30 training rows are held out" in result.stderr
    assert json.loads(result.stdout)["settings"]["generator"]["epochs"] == 1
    assert json.loads(cli("evaluate", "runs/rag", "--json").stdout)["split"] == "validation"


def test_generate(cli, trained, tmp_path):
    [expected] = trained.generate("add a and c")
    assert cli("generate", trained.path, "add a and c").stdout == expected + "\n"
    (tmp_path / "in.txt").write_text("add a and c\ndivide b and b\n")
    lines = cli("generate", trained.path, "--input", "in.txt").stdout.splitlines()
    assert len(lines) == 2
    assert json.loads(lines[0]) == {
        "source": "add a and c",
        "prediction": expected,
        "confidence": pytest.approx(0.9, abs=0.1),
    }
    shown = cli("generate", trained.path, "add a and c", "--trace").stdout
    assert all(label in shown for label in ("retrieved", "round 1", "draft", "masked", "rewrite", "answer"))


def test_a_trace_shows_code_as_text(capsys):
    draft = "a[red]b[/red] \x1b[2J :smile:"
    show_trace(Trace("[bold]", (Round(None, (), draft), Round(draft, ((0, 1),), "c")), 1))
    shown = capsys.readouterr().out
    assert "a[red]b[/red] \\x1b[2J :smile:" in shown
    assert "masked     <mask>[red]" in shown


def test_evaluate(cli, trained, pairs, tmp_path):
    assert json.loads(cli("evaluate", trained.path, "--json").stdout) == trained.manifest["scores"]["test"]
    table = cli("evaluate", trained.path, "--data", pairs / "test.jsonl", "--rounds", 1, "-o", "out.jsonl").stdout
    assert [line.split()[0] for line in table.splitlines() if "<- answer" in line] == ["1"]
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == len(trained.data["test"])


def test_augment(cli, trained, pairs):
    modes = ["--mode", "rag", "--mode", "sag", "--mode", "review"]
    assert cli("augment", pairs, *modes, "--model", trained.path, "--set", "rag.rank=2", "-o", "out").returncode == 0
    expected = sagkit.Pipeline([sagkit.Rag(rank=2), sagkit.Sag(model=trained.path), sagkit.Review()])
    assert sagkit.load_data("out")["test"][:] == expected(sagkit.load_data(pairs))["test"][:]


TRAIN = "train isagwr --data {pairs} --model scratch -o out"
MISTAKES = [
    ("train isagw", "Did you mean isagwr?"),
    (f"{TRAIN} --set generator.epoch=3", "Unknown setting generator.epoch. Did you mean generator.epochs?"),
    (f"{TRAIN} --set epochs=3", "generator.epochs"),
    (f"{TRAIN} --set train.epochs=3", "Unknown setting train.epochs"),
    (f"{TRAIN} --set queue=3", "queue is a group of settings"),
    (f"{TRAIN} --set generator.learning_rate=nan", "generator.learning_rate cannot be 'nan'"),
    (f"{TRAIN} --set selection.thresholds=[2]", "selection.thresholds cannot be 2"),
    (f"{TRAIN} --set precision=fp16", "'auto', 'bf16' or 'fp32'"),
    (f"{TRAIN} --set seed", "KEY=VALUE"),
    (f"{TRAIN} --set reviewer.model=./a/b/none", "Cannot load the model ./a/b/none"),
    (f"{TRAIN} --recipe conala_cpu", "Did you mean conala-cpu?"),
    (f"{TRAIN} --recipe notes.txt", "not valid TOML"),
    (f"{TRAIN} --target-column code", "no column 'code'"),
    (f"{TRAIN} --from .", "--from goes with a catalogue name"),
    (f"{TRAIN} --retriever dense", "no retriever"),
    ("train isagwr --data {pairs} --model ./a/b/none -o out", "Cannot load the model"),
    ("train isagwr --recipe scratch -o out", "names no data"),
    ("train isagwr -o .", "already holds other work"),
    ("train isagwr -o . --resume", "already holds other work"),
    ("augment {pairs} --mode review -o out", "needs the column 'draft'"),
    ("augment {pairs} --mode sag -o out", "needs --model"),
    ("augment {pairs} --mode rag --model x -o out", "No mode here uses --model"),
    ("augment {pairs} --mode rag --set rag.rnk=2 -o out", "Did you mean rag.rank?"),
    ("augment {pairs} --mode rag --set rank=2 -o out", "Unknown setting rank"),
    ("augment {pairs} --mode rag -o notes.txt", "already holds other work"),
    ("generate nowhere text", "no such folder"),
    ("generate {run}", "Give either a TEXT"),
    ("generate {run} text --rounds -1", "--rounds must be"),
    ("evaluate {run} --split dev", "no split 'dev'"),
    ("evaluate {run} --protocol other", "no protocol"),
    ("evaluate {run} -o notes.txt", "already holds other work"),
]


@pytest.mark.parametrize(("command", "message"), MISTAKES)
def test_a_mistake_gets_one_message_and_changes_nothing(cli, pairs, trained, tmp_path, command, message):
    (tmp_path / "notes.txt").write_text("my notes")
    result = cli(*(word.format(pairs=pairs, run=trained.path) for word in command.split()))
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "my notes")]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
@pytest.mark.slow
def test_only_the_command_line_retunes_the_allocator():
    script = """
import ctypes, os, sys
import sagkit
from sagkit.cli.app import app

class Counts(ctypes.Structure):
    _fields_ = [("numbers", ctypes.c_size_t * 10)]

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Counts

def maps_a_large_block():
    before, block = libc.mallinfo2().numbers[4], bytearray(2**28)
    return libc.mallinfo2().numbers[4] - before >= len(block)

sagkit.load_run(sys.argv[1]).generate("add a and b")
assert maps_a_large_block() and "LRU_CACHE_CAPACITY" not in os.environ
app(["generate", sys.argv[1], "add a and b"], standalone_mode=False)
assert not maps_a_large_block() and os.environ["LRU_CACHE_CAPACITY"] == "64"
"""
    run, environment = Path(__file__).parents[1] / "formats/run-1", {**os.environ, "ACCELERATE_USE_CPU": "1"}
    environment.pop("LRU_CACHE_CAPACITY", None)  # Commands that other tests ran in this process set it.
    subprocess.run([sys.executable, "-P", "-c", script, run], env=environment, check=True)
