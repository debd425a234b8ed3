"""Self-training: its rounds' datasets, its choices, its stops, resuming it, and the arms that it is compared with."""

import json
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from itertools import product

import datasets
import pytest
from interruptions import before_each_step, interrupted_at_step, interrupted_at_write

import sagkit
from sagkit import SagkitError
from sagkit.cards import push, report
from sagkit.execution.dataset_verifier import DatasetVerifier
from sagkit.generators.base import Generator
from sagkit.trainers import run_experiment, selftrain, train
from sagkit.trainers.stages.unlabelled import with_unlabelled

SIGNS = {"plus": "+", "minus": "-", "times": "*"}
LABELLED, STEPS = 36, 45
SETTINGS = {
    "model.name": "scratch",
    "model.dropout": 0,
    "precision": "fp32",
    "generator.steps": STEPS,
    "generator.batch_size": 12,
    "generator.learning_rate": 2e-3,
    "selection.rows": 4,
    "selftrain.rounds": 1,
    "selftrain.sources": 12,
    "selftrain.budget": 2,
    "selftrain.min_solved": 1,
}


def row(name, word, number):
    code = f"def f({name}):\n    return {name} {SIGNS[word]} {number}"
    tests = [f"assert f({x}) == {x} {SIGNS[word]} {number}  # {name}" for x in (11, 23)]
    return {"id": f"{name}{word}{number}", "source": f"{name} {word} {number}", "target": code, "tests": tests}


ROWS = random.Random(0).sample([row(*parts) for parts in product("abcde", SIGNS, range(2, 7))], 72)
TRAIN, VALIDATION, TEST = ROWS[:64], ROWS[64:68], ROWS[68:]


def unanswered(rows):
    return [own | {"target": ""} for own in rows]


def dataset(train, validation=VALIDATION, test=TEST, language="python"):
    splits = {"train": train, "validation": validation, "test": test}
    splits = {split: datasets.Dataset.from_list(rows) for split, rows in splits.items() if rows}
    return sagkit.load_data(datasets.DatasetDict(splits), language=language)


@pytest.fixture(autouse=True)
def sandbox(needs):
    needs("bwrap")


@pytest.fixture(scope="module")
def data():
    leak = VALIDATION[0] | {"id": "leak"}
    reworded = TEST[0] | {"id": "reworded", "source": "something else"}
    left_out = [leak, reworded, TRAIN[0] | {"id": "known"}]
    return dataset([*TRAIN[:LABELLED], TEST[1] | {"id": "repeat"}, *unanswered([*left_out, *TRAIN[LABELLED:]])])


def prefer_later_rounds(patch):
    """Four validation rows cannot rank models this small."""
    patch.setattr(selftrain, "rank", lambda entry, metric: entry.epoch)


@pytest.fixture(scope="module")
def run(data, trained_once, needs):
    needs("bwrap")
    with pytest.MonkeyPatch.context() as patch:
        prefer_later_rounds(patch)
        return trained_once("selftrained", "selftrain", data, settings=SETTINGS)


def rounds_of(run):
    return [line for line in run.history if line["stage"] == "round"]


def test_a_round_adds_only_answers_that_pass_their_tests(run):
    rows = sagkit.load_data(run.path / "rounds/1")["train"].to_list()
    added = [own for own in rows if own["target_model"]]
    assert added and {own["id"] for own in added} <= {own["id"] for own in TRAIN[LABELLED : LABELLED + 12]}
    for own in added:
        exec("\n".join([own["target"], *own["tests"]]), {})
    assert [own["target"] for own in rows[:LABELLED]] == [own["target"] for own in TRAIN[:LABELLED]]
    assert {own["target_model"] for own in added} == {"scratch after round 0 of selftrained"}
    last = rounds_of(run)[1]
    assert (last["drafted"], last["solved"], last["rows"]) == (12, len(added), LABELLED + len(added))
    assert [own["target_reason"] for own in rows[LABELLED + 12 :]] == [None] * (len(TRAIN) - LABELLED - 12)


def test_sources_that_are_held_out_or_answered_are_left_out_first(run):
    first = sagkit.load_data(run.path / "rounds/0")
    assert list(first["train"]["id"]) == [own["id"] for own in TRAIN]
    dropped = sagkit.describe_data(first)["steps"][-1]["dropped"]
    assert {why: count for why, count in dropped.items() if count} == dict.fromkeys(
        ["same_source", "same_tests", "source_is_answered", "repeats_test"], 1
    )
    assert "No command rebuilds" in push(run.path / "rounds/0", "me/rows", dry_run=True)["card"]
    assert run.manifest["data"]["overlap"]["validation"]["source"] == 0 and "calibration" in run.manifest


def test_a_file_of_unlabelled_rows_gives_only_sources_that_are_not_held_out(tmp_path, capsys):
    rows = [{"ask": own["source"], "code": "WRONG"} for own in (VALIDATION[0], *TRAIN[9:12])]
    (file := tmp_path / "more.jsonl").write_text("\n".join(map(json.dumps, rows)))
    merged = with_unlabelled(dataset(TRAIN[:9]), file, {"source_column": "ask", "target_column": "code"})
    assert list(merged["train"]["source"]) == [own["source"] for own in TRAIN[:12]]
    assert "WRONG" not in str(merged["train"].to_list()) and "warning" not in capsys.readouterr().err
    with pytest.raises(SagkitError, match="sagkit data get"):
        with_unlabelled(dataset(TRAIN[:9]), file, {"source_column": "question"})
    with pytest.raises(SagkitError, match=r"Its columns are \['ask', 'code'\]"):
        with_unlabelled(dataset(TRAIN[:9]), file, {"source_column": "question"})
    with pytest.raises(SagkitError, match="All 4 rows without an answer resemble a validation or test row"):
        with_unlabelled(dataset(TRAIN[:9]), dataset(TEST, None, None), {})


@pytest.mark.slow
def test_a_continued_run_has_the_rows_that_are_still_unsolved(run, tmp_path):
    further = train("selftrain", continue_from=run.path, settings={"generator.steps": 3}, output=tmp_path / "more")
    assert len(sagkit.load_data(further.path / "rounds/0")["train"]) == len(TRAIN)
    assert rounds_of(further)[0]["rows"] == len(run.data["train"])


def test_the_run_is_the_plain_training_of_its_chosen_rounds_dataset(run, tmp_path):
    assert run.manifest["kept_round"] == 1 and not (run.path / "checkpoints").exists()
    answered = sagkit.load_data(run.path / "rounds/1")["train"].filter(lambda own: own["target"])
    assert run.data["train"]["target"] == answered["target"]
    assert run.manifest["data"]["splits"] == {"train": len(answered), "validation": 4, "test": 4}
    assert run.manifest["planned_steps"] == STEPS and "pass@1" in run.manifest["scores"]["test"]
    assert run.generate(TRAIN[0]["source"]) == [TRAIN[0]["target"]]


def test_the_terminal_the_report_and_the_cards_show_the_rounds(run, cli, tmp_path):
    last = rounds_of(run)[1]
    cells = ["1", "12", str(last["solved"]), str(last["rows"]), f"{last['validation_pass_rate']:.1f}"]
    shown = cli("train", "selftrain", "-o", str(shutil.copytree(run.path, tmp_path / "run")), "--resume").stdout
    assert cells in [line.split()[:5] for line in shown.splitlines()] and "Validation chose round 1." in shown
    page = report(run.path, tmp_path / "run.html").read_text()
    assert "pass@1 by round of self-training" in page and '</td><td class="figure">'.join(cells) in page
    card = push(run.path, "me/model", dry_run=True)["card"]
    assert f"| {' | '.join(cells)} |" in card and "trained on model-written code" in card
    assert str(run.path) not in card + page
    card = push(run.path / "rounds/1", "me/rows", dry_run=True)["card"]
    assert "model-written" in card and "No command rebuilds" in card and "validation drafts" not in card
    assert "have a passing draft" in report(run.path / "rounds/1", tmp_path / "data.html").read_text()
    assert len(datasets.load_dataset(str(run.path / "rounds/1"), cache_dir=str(tmp_path))["train"]) == len(TRAIN)


@pytest.mark.parametrize(
    ("interrupted", "where"),
    [
        pytest.param(interrupted_at_write, ["1"], id="before a round's dataset is saved"),
        pytest.param(interrupted_at_step, [STEPS + 20], id="in a round's training", marks=pytest.mark.slow),
        pytest.param(interrupted_at_write, ["generator", 3], id="while the round is adopted", marks=pytest.mark.slow),
    ],
)
def test_a_resumed_run_repeats_no_work_and_ends_the_same(run, data, tmp_path, monkeypatch, interrupted, where):
    prefer_later_rounds(monkeypatch)
    with interrupted(*where):
        train("selftrain", data, settings=SETTINGS, output=tmp_path / run.path.name)
    drafted, draft = [], Generator._draft
    monkeypatch.setattr(Generator, "_draft", lambda self, *given: drafted.extend(given[0]) or draft(self, *given))
    monkeypatch.setattr(DatasetVerifier, "_judge", lambda *_: pytest.fail("a draft was verified again"))
    resumed = train("selftrain", output=tmp_path / run.path.name, resume=True)
    assert {prompt.source for prompt in drafted} <= {own["source"] for own in VALIDATION + TEST}
    for name in ("generator/model.safetensors", "rounds/1/train.parquet", "data/train.parquet"):
        assert (resumed.path / name).read_bytes() == (run.path / name).read_bytes()


@pytest.mark.slow
def test_a_later_round_has_its_own_limit_and_resumes_from_its_checkpoint(data, tmp_path, monkeypatch):
    prefer_later_rounds(monkeypatch)
    settings = SETTINGS | {"selftrain.rounds": 2, "selftrain.sources": "12,14", "checkpoint_minutes": 0}
    settings["selftrain.guided"] = False  # Fitting the copy model takes steps too.
    with interrupted_at_step(3 * STEPS - 4):
        train("selftrain", data, settings=settings, output=tmp_path / "run")
    steps = []
    with before_each_step(lambda number, _: steps.append(number)):
        resumed = train("selftrain", output=tmp_path / "run", resume=True)
    assert len(steps) == 5 and [line.get("drafted", 0) for line in rounds_of(resumed)] == [0, 12, 14]


def test_if_no_round_is_better_the_first_model_answers(data, tmp_path, monkeypatch):
    monkeypatch.setattr(selftrain, "rank", lambda entry, metric: 0)
    run = train("selftrain", data, settings=SETTINGS | {"selftrain.rounds": 5}, output=tmp_path / "run")
    assert run.manifest["selection_reasons"] == [
        "It stopped after round 1, since validation no longer improves.",
        "No round beat the first model on validation, so the run answers with that one.",
    ]
    assert (run.manifest["kept_round"], len(run.data["train"]), len(rounds_of(run))) == (0, LABELLED, 2)


def test_too_few_passing_drafts_stop_it_with_the_reasons(data, cli, tmp_path):
    sagkit.save_data(data, tmp_path / "data")
    flags = [f"--set={key}={value}" for key, value in (SETTINGS | {"generator.steps": 1}).items()]
    shown = cli("train", "selftrain", "--data=data", *flags, "-o", "run").stdout
    assert "It stopped in round 1, as selftrain.min_solved is 1. 0 of 12 drafted sources" in shown
    assert "The commonest faults, counted over all drafts: " in shown and "not trained" in shown
    assert "rounds/1 to `sagkit report`" in shown and "as no other was trained" in shown


def test_it_stops_when_no_round_could_win(data, tmp_path, monkeypatch):
    monkeypatch.setattr(selftrain, "rank", lambda entry, metric: 100)
    run = train("selftrain", data, settings=SETTINGS | {"generator.steps": 1}, output=tmp_path / "run")
    assert len(rounds_of(run)) == 1 and "validation's score is full" in run.manifest["selection_reasons"][0]


def test_the_table_and_the_chart_show_the_score_that_ranks_the_rounds(data, cli, tmp_path):
    settings = SETTINGS | {"generator.steps": 1, "selection.metric": "loss", "selftrain.guided": False}
    run = train("selftrain", data, settings=settings, output=tmp_path / "run")
    shown = cli("train", "selftrain", "-o", "run", "--resume").stdout
    assert "rows kept  validation loss" in shown and f" {rounds_of(run)[0]['validation_loss']:.3f} " in shown
    page = report(run.path, tmp_path / "run.html").read_text()
    assert "Validation loss by round of self-training" in page and page.count("by round of self-training<") == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (TRAIN, "Every training row has an answer"),
        (unanswered(TRAIN), "no reference answers"),
        (TRAIN[:9] + [own | {"tests": []} for own in unanswered(TRAIN[9:])], "Only 0 of the 55 .* has no tests"),
    ],
)
def test_data_that_it_cannot_learn_from_is_refused_before_training(rows, message, tmp_path):
    with pytest.raises(SagkitError, match=message):
        train("selftrain", dataset(rows), settings=SETTINGS, output=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_only_selftrain_takes_unlabelled_rows(data, tmp_path):
    with pytest.raises(SagkitError, match="Use selftrain"):
        train("seq2seq", data, unlabelled=data, output=tmp_path / "run")
    with pytest.raises(SagkitError, match=r"Did you mean selftrain\.verify\.ignore_edges"):
        train("selftrain", data, settings={"selftrain.verify.ignore_edge": True}, output=tmp_path / "run")
    with pytest.raises(SagkitError, match=r"Did you mean selftrain\.verify\.execution\.timeout"):
        train("selftrain", data, settings={"selftrain.verify.execution.timeot": 5}, output=tmp_path / "run")
    with pytest.raises(SagkitError, match="no round could succeed"):
        train("selftrain", data, settings={"selftrain.sources": 5}, output=tmp_path / "run")


@pytest.mark.slow
def test_translations_are_searched_for_and_verified_by_their_sources(needs, tmp_path, capsys, monkeypatch):
    needs("cpp")
    prefer_later_rounds(monkeypatch)

    def cpp(own):
        name, word, number = own["source"].split()
        return {"cpp": f"int f(int {name}) {{ return {name} {SIGNS[word]} {number}; }}", "python": own["target"]}

    (tmp_path / "pairs.jsonl").write_text("\n".join(json.dumps(cpp(own)) for own in ROWS[:48]))
    (tmp_path / "more.jsonl").write_text("\n".join(json.dumps({"cpp": cpp(own)["cpp"]}) for own in ROWS[48:]))
    options = {"source_column": "cpp", "target_column": "python", "language": "cpp:python"}
    settings = SETTINGS | {"model.architecture": "llama", "selftrain.verify.ignore_edges": "true"}
    options |= {"unlabelled": tmp_path / "more.jsonl", "settings": settings, "output": tmp_path / "run"}
    run = train("selftrain", tmp_path / "pairs.jsonl", **options)
    assert "rows that can be verified" in capsys.readouterr().err
    after = sagkit.load_data(run.path / "rounds/1")
    assert sagkit.describe_data(after)["steps"][-3]["settings"]["guided"] is True
    answers = {cpp(own)["cpp"]: own["tests"] for own in ROWS[48:]}
    added = [own for own in after["train"] if own["target_model"]]
    assert added
    for own in added:
        assert own["target_check"].startswith("the source")
        exec("\n".join([own["target"], *answers[own["source"]]]), {})
    assert train("selftrain", tmp_path / "pairs.jsonl", resume=True, **options).path == run.path


@pytest.mark.slow
def test_queries_with_only_a_database_are_voted_on(tmp_path, monkeypatch, capsys):
    prefer_later_rounds(monkeypatch)
    with closing(sqlite3.connect(database := tmp_path / "t.sqlite")) as connection:
        connection.executescript("CREATE TABLE t (a, b, c, d, e); INSERT INTO t VALUES (11, 230, 3700, 41000, 530000);")
    queries = [own["target"].partition("return ")[2] for own in ROWS]
    rows = [
        {"source": own["source"], "target": f"SELECT {query} FROM t", "database": str(database)}
        for own, query in zip(ROWS, queries, strict=True)
    ]
    data = dataset(rows[:LABELLED] + unanswered(rows[LABELLED:64]), rows[64:], None, "sql")
    run = train("selftrain", data, settings=SETTINGS | {"selftrain.budget": 5}, output=tmp_path / "run")
    added = [own for own in sagkit.load_data(run.path / "rounds/1")["train"] if own["target_model"]]
    assert {own["target_check"] for own in added} == {"a majority of 5 drafts"}
    assert "warning: A query passes if most of its row's drafts" in capsys.readouterr().err
    assert "they may all be wrong" in push(run.path / "rounds/1", "me/rows", dry_run=True)["card"]


@pytest.mark.slow
def test_every_arm_has_the_loops_steps_and_as_many_rows(tmp_path, monkeypatch):
    prefer_later_rounds(monkeypatch)
    (tmp_path / "arms.toml").write_text(
        f'methods = ["selftrain"]\nlabelled = {LABELLED}\nexecute = {{}}\n[arms]\nseed = {{}}\n'
        'unfiltered = { against = "verified" }\nverified = { more_seeds = [1] }\nhuman = {}\n'
    )
    settings = SETTINGS | {"generator.steps": None, "generator.epochs": 12}
    result = run_experiment(tmp_path / "arms.toml", tmp_path / "out", dataset(TRAIN), settings=settings)
    names = ["seed", "unfiltered", "verified", "verified,seed=1", "human"]
    assert [(own["name"], own.get("against")) for own in result["systems"]] == [
        (name, "verified" if name == "unfiltered" else None) for name in names
    ]
    assert [(own["name"], own["seeds"]) for own in result["means"]] == [("verified", 2)]
    runs = {name: sagkit.load_run(tmp_path / "out" / name) for name in names}
    answers = {name: list(run.data["train"]["target"]) for name, run in runs.items()}
    assert len(Counter(run.manifest["planned_steps"] for run in runs.values())) == 1
    assert len({(run.path / "generator/tokenizer.json").read_text() for run in runs.values()}) == 1
    assert {
        (own.manifest["base_model"]["name"], own.manifest["settings"]["model"]["name"]) for own in runs.values()
    } == {("scratch", "scratch")}
    count = len(answers["verified"])
    assert count > LABELLED and answers["verified,seed=1"] == answers["verified"]
    assert answers["human"] == [own["target"] for own in TRAIN[:count]]
    assert answers["seed"] == answers["human"][:LABELLED]
    drafts = runs["seed"].generate([own["source"] for own in TRAIN[LABELLED:count]])
    assert answers["unfiltered"][LABELLED:] == [code for code in drafts if code not in {own["target"] for own in TEST}]


@pytest.mark.slow
def test_arms_that_would_be_alike_are_not_trained(tmp_path):
    (tmp_path / "arms.toml").write_text('methods = ["selftrain"]\nlabelled = 9\n[arms]\nseed = {}\nverified = {}')
    with pytest.raises(SagkitError, match=r"Every arm would have the same rows. It stopped in round 1"):
        run_experiment(
            tmp_path / "arms.toml", tmp_path / "out", dataset(TRAIN), settings=SETTINGS | {"generator.steps": 1}
        )
    assert not (tmp_path / "out/seed").exists()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('methods = ["rag"]\n[arms]\nseed = {}\nverified = {}', "takes methods"),
        ('methods = ["selftrain"]\n[arms]\nseed = {}\nhuman = {}', "Add `labelled`"),
        ('methods = ["selftrain"]\n[arms]\nseed = {}\nverified = { against = "human" }', "no other arm"),
        ('methods = ["selftrain"]\nlabelled = 64\n[arms]\nseed = {}\nverified = {}', "only 64 training rows"),
    ],
)
def test_a_mistake_in_the_arms_is_named(lines, message, tmp_path):
    (tmp_path / "arms.toml").write_text(lines)
    with pytest.raises(SagkitError, match=message):
        run_experiment(tmp_path / "arms.toml", tmp_path / "out", dataset(TRAIN))
