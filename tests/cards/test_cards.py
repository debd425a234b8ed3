import json
import re
import shlex
from pathlib import Path

import pytest
from huggingface_hub import DatasetCard, ModelCard
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import sagkit
from sagkit.cards import push
from sagkit.cards.markdown import _as_text
from sagkit.cards.privacy import redact
from sagkit.data.schema.record import with_record
from sagkit.data.schema.rows import table_of

FORMATS = Path(__file__).parents[1] / "formats"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
AWKWARD = "<script>alert(1)</script>\n---\n```\n# `x` | [a](b) ![c](d) *e* $f$\n````\n---"


def card_of(folder, **options):
    return push(folder, "me/x", dry_run=True, **options)["card"]


def tokens_of(text):
    return [inner for token in MARKDOWN.parse(text) for inner in token.children or [token]]


def rebuilt(cli, folder):
    [commands] = [token.content for token in tokens_of(card_of(folder)) if token.info == "sh"]
    for line in commands.splitlines():
        result = cli(*shlex.split(line)[1:])
        assert result.returncode == 0, result.stderr
    return tables_of("rebuilt")


def tables_of(folder):
    return {split: table_of(rows).to_pylist() for split, rows in sagkit.load_data(folder).items()}


def test_the_command_on_a_card_rebuilds_its_rows(cli, tmp_path):
    rows = "".join(f"ask {n % 40},f({n % 40}),{n % 20}\n" for n in range(50))
    (tmp_path / "my $pairs.csv").write_text(f"the ask,code,problem\n{rows}")
    columns = ["--source-column", "the ask", "--target-column", "code", "--group-column", "problem"]
    cli("augment", "my $pairs.csv", *columns, "--mode=dedup", "--set=dedup.similarity=none", "-o", "a")
    cli("data", "split", "a", "--test", "5", "--seed", "3", "-o", "b")
    cli("augment", "b", "--mode=decontaminate", "--mode=rag", "--set=rag.rank=2", "--mode=review", "-o", "c")
    cli("augment", "c", "--mode=rag", "-o", "d")
    assert rebuilt(cli, "d") == tables_of("d")
    assert "| dedup | similarity=none | duplicate (10) | 40 train |" in card_of("d")


@pytest.mark.slow
def test_a_runs_held_out_rows_are_rebuilt_too(cli, pairs, quick, tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo" / "train.jsonl").write_bytes((pairs / "train.jsonl").read_bytes())
    cli("train", "seq2seq", "--data", "./demo", "--model", "scratch", "--set=generator.epochs=1", "-o", "run")
    assert rebuilt(cli, "run/data") == tables_of("run/data")


def test_a_benchmarks_card_has_its_credit_and_its_leak(conala, tmp_path):
    sagkit.save_data(conala, tmp_path / "conala")
    card = DatasetCard(card_of(tmp_path / "conala"))
    assert card.data.license == "other" and re.fullmatch("[a-z0-9.-]+", card.data["license_name"])
    assert "Yin et al. (2018)" in card.text
    assert "| test | 500 | 0 (0) | 5 (" in card.text
    assert "sagkit data get conala -o rebuilt" in card.text


def test_the_clients_card_classes_read_the_metadata(trained):
    model = ModelCard(card_of(trained.path, licence="Apache-2.0"))
    assert model.data.license == "apache-2.0"
    assert {(row.dataset_split, row.metric_type): row.metric_value for row in model.data.eval_results} == {
        (split, metric): round(scores[metric], 2)
        for split, scores in trained.manifest["scores"].items()
        for metric in ("bleu", "exact_match")
    }
    assert f"{trained.manifest['planned_steps']} generator steps" in model.text
    [config] = DatasetCard(card_of(trained.path / "data")).data.configs
    assert [file["split"] for file in config["data_files"]] == ["train", "validation", "test"]


@pytest.mark.parametrize("name", ["dataset-1", "run-1"])
def test_folders_of_format_1_get_cards(name):
    assert "`pairs.jsonl`" in card_of(FORMATS / name)


def test_awkward_text_stays_text_in_both_cards(cli, tmp_path):
    rows = [{"source": f"{AWKWARD}{n}", "target": AWKWARD, AWKWARD: n} for n in range(12)]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    record = dict.fromkeys(("name", "licence", "citation", "caution"), AWKWARD)
    sagkit.save_data(with_record(sagkit.load_data("rows.jsonl"), record), "data")
    settings = ["--set=generator.epochs=1"]
    assert cli("train", "seq2seq", "--data", "data", "--model", "scratch", *settings, "-o", "run").returncode == 0
    for folder, kind in (("data", DatasetCard), ("run", ModelCard)):
        card = kind(card_of(folder, rights=AWKWARD, licence=AWKWARD))
        assert card.data.license == "other"
        tokens = tokens_of(card.text)
        assert not {"html_inline", "hr", "link_open", "image", "em_open"} & {token.type for token in tokens}
        assert [token.content[:12] for token in tokens if token.type == "html_block"] == ["<!-- sagkit "]
        assert sum(token.tag == "h1" for token in tokens) == 2
        assert " ".join(AWKWARD.split()) in [token.content for token in tokens]
    assert AWKWARD + "\n" in [token.content for token in tokens_of(card_of("data")) if token.type == "fence"]


@given(st.text("ab1 _*`<>&[]()!#|\\~-:/.;\n", min_size=1))
def test_any_text_is_a_whole_table_cell(text):
    [_, cell] = [token for token in MARKDOWN.parse(f"| h |\n|---|\n| {_as_text(text)} |") if token.type == "inline"]
    assert {token.type for token in cell.children} <= {"text"}
    assert "".join(token.content for token in cell.children) == " ".join(text.split())


def test_a_folders_own_text_and_metadata_open_its_card(saved):
    card = (saved / "README.md").read_text().replace("---\n", "---\nlicense: mit\nlanguage: [en]\n", 1)
    (saved / "README.md").write_bytes(b"\xef\xbb\xbf" + f"{card}\nOur **own** words.\n".replace("\n", "\r\n").encode())
    card = DatasetCard(card_of(saved))
    assert (card.data.license, card.data.language) == ("mit", ["en"])
    assert card.text.split()[:5] == ["#", "x", "Our", "**own**", "words."]


def test_a_plugins_paths_and_tokens_are_scrubbed():
    record = {"files": ["/home/x/a.txt", "~/b", "../c", "C:\\Users\\x\\d"], "key": f"Bearer hf_{'a' * 34}"}
    kept = {"model": "google-t5/t5-small", "comment": "//", "rank": 2}
    assert redact(record | kept) == {"files": ["a.txt", "b", "c", "d"], "key": "Bearer [token]"} | kept
