"""The cards of datasets whose answers a model wrote, and of runs that were trained on them."""

import io
import json
import re
import shlex
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest
from huggingface_hub import DatasetCard
from loopback import chat_server

import sagkit
from sagkit.cards import push
from sagkit.cards.options import PushOptions
from sagkit.cards.upload import build_upload
from sagkit.data.schema.record import record_of, with_record
from sagkit.data.schema.rows import rows_of, with_columns

TOKEN = "hf_" + "aB3dE" * 7


def card_of(folder, **options):
    return DatasetCard(push(folder, "me/x", dry_run=True, **options)["card"])


@pytest.fixture
def save(tmp_path):
    def saved(data, name="data"):
        data = sagkit.load_data(datasets.Dataset.from_list(data)) if isinstance(data, list) else data
        sagkit.save_data(data, tmp_path / name)
        return tmp_path / name

    return saved


@pytest.fixture
def coder():
    """The address of a chat server whose greedy answer is `f(x) = x`, and whose samples are `f(x) = 2 * x`."""

    def reply(body):
        return f"def f(x):\n    return {'2 * x' if body.get('temperature') else 'x'}"

    with chat_server(reply, "coder-1b") as httpd:
        yield httpd.url


@pytest.fixture
def rebuilds(cli, coder, tmp_path):
    """Runs commands that write `made`, and returns its card's commands, once they have given the same rows."""

    def run(lines):
        for line in lines:
            result = cli(*shlex.split(line.removeprefix("sagkit ").replace("http://localhost:8080/v1", coder)))
            assert result.returncode == 0, (line, result.stderr)

    def check(*lines):
        run(lines)
        text = card_of("made").text
        assert coder not in text and str(tmp_path) not in text
        run((commands := text.split("```sh\n")[1].split("\n```")[0]).splitlines())
        made, again = (
            {split: rows_of(rows) for split, rows in sagkit.load_data(name).items()} for name in ("made", "rebuilt")
        )
        assert again == made
        return commands

    rows = [{"source": f"times {n}", "target": "", "tests": [f"assert f(5) == {5 * n}"]} for n in (1, 2, 3)]
    (tmp_path / "asks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return check


def test_the_card_says_who_wrote_the_answers_and_what_was_not_proved(drafted):
    card = card_of(drafted / "accepted")
    assert "**2 of the 3 answers are model-written, by coder-1b. So are 2 further references.**" in card.text
    assert "4 passed a check against tests" in card.text and "a wrong program can pass them" in card.text
    assert "generated inputs" not in card.text and "synthetic" in card.data.tags
    unaccepted = card_of(drafted / "verified")
    assert "model-written" not in unaccepted.text and "9 of the 10 rows have no answer" in unaccepted.text
    for text in (card.text, unaccepted.text):
        columns = [line for line in text.split("## Columns")[1].split("```")[0].splitlines() if line.startswith("|")]
        assert len(columns) > 12 and [line for line in columns if line.endswith("|  |")] == []


def test_either_the_record_or_the_rows_are_enough_to_say_so(drafted, save):
    data = sagkit.load_data(drafted / "accepted")
    assert "2 of the 3 answers are model-written" in card_of(save(with_record(data, {"steps": []}), "rows")).text
    data["train"] = with_columns(data["train"], {}, drop=["target_model", "judged_drafts"])
    assert "Some answers are model-written, by coder-1b" in card_of(save(data, "record")).text


def test_a_small_push_is_sized_in_kilobytes(cli, save):
    first_line = cli("push", str(save([{"source": "a", "target": "x"}])), "me/x", "--dry-run").stdout.splitlines()[0]
    assert re.fullmatch(r"Would push the private dataset me/x: 3 files, [1-9]\d?\.\d kB\.", first_line)


def test_rows_with_no_answers_are_pushed_and_load_back(user, hub, save):
    user.runs("push", save([{"source": "int one() { return 1; }", "target": ""}]), "me/sources")
    card = hub.repos["dataset", "me/sources"].card
    assert "Sources with no answers" in card and "| train | 1 | 1 | 23 / 23 / 23 | none |" in card
    assert user.python("print(list(datasets.load_dataset('me/sources')['train']['target']))") == "['']\n"


@pytest.mark.parametrize(
    ("licences", "expected"),
    [(["MIT", "MIT"], "mit"), (["MIT", None], "mixed"), (["MIT", "ISC"], "mixed"), ([None, None], None)],
)
def test_a_licence_is_claimed_only_if_every_row_has_it(save, licences, expected):
    card = card_of(save([{"source": str(n), "target": "x", "licence": name} for n, name in enumerate(licences)]))
    assert (card.data.get("license_name") or card.data.license) == expected
    assert (f"metadata, {'MIT' if expected == 'mit' else expected}, is that of the rows'" in card.text) == bool(
        expected
    )
    assert ("states no licence" in card.text) == (expected is None)
    assert all(f"| {name or 'none known'} | {licences.count(name)} of 2 |" in card.text for name in licences)


@pytest.mark.parametrize(
    ("terms", "stated", "is_refused"),
    [
        ("GPL-3.0-only", "mit", True),
        ("CC-BY-SA-4.0", "mit", True),
        ("GPL-3.0-or-later", "gpl-3.0", False),
        ("MIT OR GPL-2.0-only", "mit", False),
        ("Apache-2.0", "mit", False),
    ],
)
def test_copyleft_rows_go_public_under_another_licence_only_with_rights(save, terms, stated, is_refused):
    folder = save([{"source": "a", "target": "x", "licence": terms}])
    if is_refused:
        with pytest.raises(sagkit.SagkitError, match=f"{terms} data under another licence"):
            card_of(folder, public=True, licence=stated)
    assert card_of(folder, public=True, licence=stated, rights="Ours." * is_refused).data.license == stated


def test_no_local_path_is_sent_in_a_verdict_or_a_summary(drafted, save):
    model, library = "/srv/private/coder.gguf", "/opt/private/lib/python3.12/json/x.py"
    rows = rows_of(sagkit.load_data(drafted / "verified")["train"])
    for row in rows:
        row |= {"draft_model": model, "draft_reason": f"cannot import y ({library})"}
        row |= {"draft_counterexample": f"f('/usr/a') opened {Path.home()}/private/z.txt"}
    verified = sagkit.load_data(save(rows, "verified"))
    for folder in ("verified", "accepted"):
        folder = save(sagkit.Accept()(verified), folder) if folder == "accepted" else save(verified, "again")
        upload = build_upload(folder, "dataset", options := PushOptions())
        files = upload.contents(upload.card("me/x", options), options)
        sent = str(pq.read_table(io.BytesIO(files.pop("train.parquet"))).to_pylist())
        assert "private" not in sent + str(files) and "private" in str(rows_of(sagkit.load_data(folder)["train"]))
        assert all(text in sent for text in ("'coder.gguf'", "cannot import y (x.py)", "f('/usr/a') opened z.txt"))


def test_a_secret_in_a_failed_draft_or_a_summary_stops_a_public_push(drafted, save):
    data = sagkit.load_data(drafted / "accepted")
    drafts = [row["judged_drafts"] for row in rows_of(data["train"])]
    drafts[0][-1]["counterexample"] = f"got {TOKEN}"
    leaky = datasets.DatasetDict(train=with_columns(data["train"], {"judged_drafts": drafts}))
    with pytest.raises(sagkit.SagkitError, match=r"train\.parquet, row 1: huggingface"):
        card_of(save(leaky, "row"), public=True)
    steps = record_of(data)["steps"]
    steps[0]["summary"]["drafts"]["train"]["skip_reasons"] = {"at https://me:x7Kq9zLm2Vw4@db.shop-north.io/a": 1}
    with pytest.raises(sagkit.SagkitError, match=r"sagkit\.json: "):
        card_of(save(with_record(data, {"steps": steps}), "summary"), public=True)


def test_a_runs_card_says_that_it_learned_from_a_model(drafted, save, quick, tmp_path):
    from sagkit.trainers import train

    data = sagkit.load_data(drafted / "accepted")
    data["validation"] = with_columns(data["train"].select([2]), {"source": ["held out"], "group": ["held"]})
    run = train("seq2seq", data, output=tmp_path / "run", settings=quick | {"generator.epochs": 1})
    card = push(run.path, "me/x", dry_run=True)["card"]
    assert "**It was trained on model-written code.** 2 of the 3 answers are model-written, by coder-1b." in card


SAG = "--mode sag --server http://localhost:8080/v1"


def test_a_drafted_dataset_is_rebuilt_with_its_budget_and_its_verifier(rebuilds):
    limits = "--set verify.execution.timeout=3 --set verify.execution.jobs=1 --set accept.keep_unanswered=true"
    limits += " --set verify.allow_renaming=true --set accept.replace_failed=true"
    commands = rebuilds(
        f"augment asks.jsonl --language python {SAG} --mode verify --mode accept --set sag.budget=2 {limits} -o made"
    )
    assert sorted(sagkit.load_data("made")["train"]["target_model"], key=str) == [None, "coder-1b", "coder-1b"]
    assert "verify.execution.timeout=3" in commands and "execution.jobs" not in commands and "memory" not in commands
    assert "verify.allow_renaming=true" in commands and "accept.replace_failed=true" in commands
    text = card_of("made").text
    assert "server.model=coder-1b" in text and "precision" not in text and "server.system" not in text


def test_steps_that_ran_apart_or_together_are_rebuilt_so(rebuilds):
    commands = rebuilds(
        f"augment asks.jsonl --language python {SAG} -o a",
        "augment a --mode verify -o b",
        f"augment b {SAG} --set sag.draft_from=source --set sag.budget=2 --mode verify -o made",
    )
    assert [[mode.split()[0] for mode in line.split("--mode ")[1:]] for line in commands.splitlines()] == [
        ["sag"],
        ["verify"],
        ["sag", "verify"],
    ]


def test_a_merged_and_filtered_dataset_is_rebuilt_part_by_part(rebuilds, tmp_path):
    (tmp_path / "own.csv").write_text("ask,code\n" + "".join(f"ask {n},x = {n}\n" for n in range(12)))
    (tmp_path / "bench.jsonl").write_text('{"source": "other", "target": "y = 1"}\n')
    rules = """--set "filter.where=not source.endswith(' 3')" --set filter.splits=train,test"""
    commands = rebuilds(
        f"augment asks.jsonl --language python {SAG} --set sag.budget=2 --mode verify --mode accept -o written",
        "data split own.csv --source-column ask --target-column code --validation 0 --test 2 -o own",
        "data merge written own --separate-groups -o both",
        "data merge both bench.jsonl -o all",
        f"augment all --mode filter {rules} --mode decontaminate --set decontaminate.against={tmp_path}/bench.jsonl "
        "--mode dedup --set dedup.by=code -o made",
    )
    assert commands.count("data merge") == 2 and "--separate-groups" in commands
    text = card_of("made").text
    assert "does not meet filter.where (" in text.partition("| filter |")[2].partition("\n")[0]
    assert "answers are model-written, by coder-1b" in text and "Verdicts on the train drafts of asks.jsonl" in text
    assert "| after accept | 2 of 3 |" in text.partition("From sources to kept rows in asks.jsonl")[2]
    assert "The rows were merged from several datasets" in text and "solved_at_once" not in text


def test_a_merge_keeps_each_parts_credit_and_terms(splits, save):
    shared = with_record(splits(train=[("a", "b")]), {"name": "theirs", "licence": "CC-BY-SA-4.0", "citation": "Wu"})
    folder = save(sagkit.merge_data([shared, with_record(splits(train=[("c", "d")]), {"name": "ours"})]))
    card = card_of(folder)
    assert "| Wu | CC-BY-SA-4.0 |\n| ours | Not recorded |" in card.text and card.data["license_name"] == "mixed"
    assert card_of(folder, public=True, licence="cc-by-sa-4.0").data.license == "cc-by-sa-4.0"
    with pytest.raises(sagkit.SagkitError, match=r"publish CC-BY-SA-4\.0 data under another licence"):
        card_of(folder, public=True, licence="mit")


def test_an_extracted_dataset_is_rebuilt_and_credited(rebuilds, tmp_path):
    files = {
        "c++/a.py": '# SPDX-License-Identifier: MIT\ndef twice(x):\n    """Double the number."""\n    return 2 * x\n',
        "c++/b.cpp": "int next(int x) {\n    return x + 1;\n}\n",
        "more/c.py": 'def half(x):\n    """Halve a number, and return it."""\n    return x / 2\n',
        "more/d.py": "# Generated by a tool. DO NOT EDIT.\ndef third(x):\n    return x / 3\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    commands = rebuilds(
        f"data extract {tmp_path}/more {tmp_path}/c++ --language python --pairs docstring --max-lines 50 -o sources",
        "augment sources --mode filter --set filter.licences=MIT,unknown -o made",
    )
    assert commands.startswith("sagkit data extract more c++ --language=python --pairs=docstring --max-lines=50 -o")
    text = card_of("made").text
    assert "| MIT | 1 of 2 |" in text and "| none known | 1 of 2 |" in text
    assert "| functions found | 2 of 2 |" in text and "| generated | 1 of " in text
