import json
import subprocess
import sys

import pytest

import sagkit


def test_the_catalogue_is_listed_and_shown_without_a_download(cli):
    listed = cli("data", "list").stdout
    assert all(word in listed for word in ("codexglue-cs-java", "16,000 / 1,000 / 1,805", "494 of the 500"))
    assert json.loads(cli("data", "list", "--json").stdout) == sagkit.list_data()
    assert all(word in cli("data", "show", "mariancg-26k").stdout for word in ("Soliman", "MIT", "conala", "Leak"))


def test_get_then_show(cli, shared):
    assert "533 train" in cli("data", "get", "hearthstone", "--from", shared / "hearthstone", "-o", "hs").stdout
    shown = json.loads(cli("data", "show", "hs", "--rows", 1, "--json").stdout)
    assert (shown["licence"], shown["protocol"], len(shown["examples"]["test"])) == ("MIT", "skcoder", 1)


def test_from_two_files_to_clean_splits(cli, tmp_path):
    (tmp_path / "asks.txt").write_text("".join(f"[red]print\x1b {n}\n" for n in range(40)))
    near_copies = (f"print({list(range(n % 30 * 20, n % 30 * 20 + 20))}, {n})\n" for n in range(40))
    (tmp_path / "code.txt").write_text("".join(near_copies))
    assert "24 train, 8 validation, 8 test" in (
        cli("data", "split", "asks.txt", "--targets", "code.txt", "--validation", 8, "--test", 0.2, "-o", "a").stdout
    )
    assert "--mode decontaminate" in cli("data", "audit", "a", "--language", "python", "--model", "scratch").stderr
    cli("augment", "a", "--mode", "decontaminate", "-o", "b")
    overlap = json.loads(cli("data", "audit", "b", "--json").stdout)["overlap"]
    assert (overlap["test"]["near"]["target"], overlap["validation"]["near"]["target"]) == (0, 0)
    shown = cli("data", "show", "b").stdout
    assert all(word in shown for word in ("split {", "near_target", "[red]print\\x1b"))


@pytest.mark.parametrize(
    ("keep", "message"),
    [("false", "1 of 6 training rows repeat a test row"), ("true", "of 2 test rows, 1 have their target in train")],
)
def test_train_tells_of_a_leak_before_it_starts(cli, tmp_path, keep, message):
    for split, numbers in (("train", range(6)), ("dev", [7]), ("test", [0, 8])):
        (tmp_path / f"{split}.csv").write_text("source,target\n" + "".join(f"{split} {n},x={n}\n" for n in numbers))
    settings = ["--set=generator.epochs=1", f"--set=keep_test_repeats={keep}"]
    log = cli("train", "seq2seq", "--data", ".", "--model", "scratch", *settings).stderr
    assert log.index(message) < log.index("Plan:")
    assert ("Leak" in log) == (keep == "true")
    assert "validation rows" not in log


@pytest.mark.slow
def test_an_audit_does_not_load_torch(pairs):
    script = f"import sagkit, sys; sagkit.audit(sagkit.load_data({str(pairs)!r})); print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("data get djang -o out", "django"),
        ("data get django --from nowhere -o out", "is not a folder"),
        ("data get demo -o notes.txt", "already holds other work"),
        ("data split demo -o out", "no split left"),
        ("data audit demo --language rust", "no parser"),
        ("augment demo -o out", "nothing to apply"),
        ("augment demo --mode mined -o out", "mined.top=N"),
        ("augment demo --mode dedup --set dedup.similarity=0.2 -o out", "dedup.similarity cannot be"),
        ("augment demo --mode dedup --save-pipeline notes.txt -o out", "already holds other work"),
        ("augment demo --pipeline none.toml -o out", "no pipeline file"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(cli, tmp_path, command, message):
    (tmp_path / "notes.txt").write_text("my notes")
    result = cli(*command.split())
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "my notes")]


def test_sources_alone_are_merged_with_pairs_and_counted(cli, tmp_path):
    (tmp_path / "sources.csv").write_text("source\nlist all\n")
    (tmp_path / "pairs.csv").write_text("source,target\none,SELECT 1\n")
    assert "--mode accept" in cli("data", "audit", "sources.csv").stderr
    assert "Saved merged: 2 train" in cli("data", "merge", "sources.csv", "pairs.csv", "-o", "merged").stdout
    shown = cli("data", "show", "merged").stdout
    assert "no answer    1 train" in shown and 'merge {"parts": ["sources.csv", "pairs.csv"]}' in shown
    report = json.loads(cli("data", "audit", "merged", "--language", "sql", "--json").stdout)
    assert (report["unanswered"], report["unparsable"]["train"]["rows"]) == ({"train": 1}, 0)
    assert report["lengths"]["train"]["target"]["min"] == len("SELECT 1")
