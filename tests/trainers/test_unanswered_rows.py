"""Every job works on rows with no answer, or says that it needs answers."""

import json
from types import SimpleNamespace

import pytest
from datasets import Dataset, DatasetDict

import sagkit
from sagkit import SagkitError
from sagkit.core.storage import write_json_lines
from sagkit.data.schema.answers import answered_rows
from sagkit.data.schema.judgements import JudgedDraft, Judgement, judgement_columns
from sagkit.data.schema.rows import REVIEW_COLUMNS, column, rows_of, with_columns
from sagkit.data.splits import with_validation
from sagkit.generators.drafter import Output
from sagkit.trainers import run_experiment, train

ONE_EPOCH = {
    "model.name": "scratch",
    "precision": "fp32",
    "generator.epochs": 1,
    "reviewer.epochs": 1,
    "model.max_output_tokens": 16,
    "selection.max_rounds": 1,
    "selection.max_hits": 2,
    "selection.thresholds": [0.5],
}
DRAFTER = SimpleNamespace(
    draft=lambda prompts, _: [Output("x = 0", False, False) for _ in prompts], warn_truncated=lambda *_: None
)


def answered(count, start=0):
    return [{"source": f"set x to {number}", "target": f"x = {number}"} for number in range(start, start + count)]


def unanswered(count, start=0):
    """Rows whose sources are closer to those of `answered` than any other row's, so that retrieval would pick them."""
    return [{"source": f"set x to {number} now", "target": ""} for number in range(start, start + count)]


def with_tests(rows):
    return [row | {"tests": ["assert x == 0"]} for row in rows]


def dataset(**splits):
    filled = {split: [{"tests": None} | row for row in rows] for split, rows in splits.items()}
    return sagkit.load_data(
        DatasetDict({split: Dataset.from_list(rows) for split, rows in filled.items()}), language="python"
    )


@pytest.fixture(scope="module")
def forgotten():
    """A labelled set that was read without --target-column."""
    rows = [{"source": row["source"], "code": row["target"], "draft": "y"} for row in answered(12)]
    return dataset(train=rows[:9], test=rows[9:])


def experiment(folder, data):
    (folder / "grid.toml").write_text('methods = ["seq2seq", "rag"]\n')
    return run_experiment(folder / "grid.toml", output=folder / "out", data=data, settings=ONE_EPOCH)


NEEDS_ANSWERS = {
    "rag": lambda data, **_: sagkit.Rag()(data),
    "review": lambda data, **_: sagkit.Review()(data),
    "oracle review": lambda data, **_: sagkit.Review(oracle=True)(data),
    "queue": lambda data, **_: sagkit.SnapshotQueue().dataset(data["train"]),
    "snapshot": lambda data, **_: sagkit.SnapshotQueue().snapshot(DRAFTER, data["train"]),
    **{
        f"train {method}": lambda data, folder, method=method, **_: train(
            method, data, model="scratch", output=folder / "out"
        )
        for method in ("seq2seq", "rag", "sag", "isagwr", "mariancg", "retriever")
    },
    "experiment": lambda data, folder, **_: experiment(folder, data),
    "experiment's test": lambda data, folder, **_: experiment(
        folder, DatasetDict(train=dataset(train=answered(9, 20))["train"], validation=data["test"])
    ),
    "evaluate": lambda data, run, **_: sagkit.evaluate(run, data),
    "retrieve_from": lambda data, run, **_: sagkit.load_run(run.path, retrieve_from=data).generate("set x"),
    "score": lambda data, run, **_: sagkit.score_file(run.path, data=data),
    "compare": lambda data, run, **_: sagkit.compare([run.path, run.path], data=data),
}


@pytest.mark.parametrize("job", NEEDS_ANSWERS)
def test_a_job_that_needs_answers_says_so_before_it_starts(job, forgotten, brief_run, tmp_path):
    with pytest.raises(SagkitError, match=r"no reference answers, which .* needs\..*'code'.*--target-column"):
        NEEDS_ANSWERS[job](forgotten, run=brief_run, folder=tmp_path)
    assert not (tmp_path / "out").exists()


def _reviewed(data, _):
    rows = sagkit.Review(oracle=True)(sagkit.Rag()(data))
    return [[row[name] for name in ("draft", *REVIEW_COLUMNS)] for own in rows.values() for row in answered_rows(own)]


def _queued(data, _):
    queue = sagkit.SnapshotQueue(rows=5)
    queue.snapshot(DRAFTER, data["train"])
    return rows_of(queue.dataset(data["train"]))


def _evaluated(data, run):
    result = sagkit.evaluate(run, data, rounds=1, resamples=0)
    rounds = [(own["bleu"], own["exact_match"], own.get("mended")) for own in result["rounds"]]
    return result["bleu"], result["exact_match"], result["codebleu"], result["floor"]["bleu"], rounds


IGNORES_THEM = {
    "rag and review": _reviewed,
    "queue": _queued,
    "split": lambda data, _: column(sagkit.split_data(DatasetDict(train=data["train"]), test=3)["test"], "source"),
    "hold out": lambda data, _: column(with_validation(data)["validation"], "source"),
    "evaluate": _evaluated,
    "memory": lambda data, run: sagkit.load_run(run.path, retrieve_from=data).rows.memory.hits(["set x now"], [], 9),
    "tokenizer audit": lambda data, run: sagkit.audit(data, tokenizer=run.path)["tokenizer"]["splits"]["test"][
        "target_tokens"
    ],
}


@pytest.mark.parametrize("job", IGNORES_THEM)
def test_rows_with_no_answer_change_no_result_of_the_others(job, few_pairs, trained):
    plain = {
        split: rows_of(sagkit.load_data(few_pairs)[split].select_columns(["source", "target"]))
        for split in ("train", "test")
    }
    mixed = {
        split: rows + [{"source": f"{row['source']} now", "target": " "} for row in rows]
        for split, rows in plain.items()
    }
    assert IGNORES_THEM[job](dataset(**mixed), trained) == IGNORES_THEM[job](dataset(**plain), trained)


def test_a_row_with_no_answer_gets_a_draft_and_no_labels():
    data = sagkit.Review()(sagkit.Rag()(dataset(train=unanswered(2) + answered(2), test=unanswered(1, 1))))
    assert [column(rows, "draft") for rows in data.values()] == [["x = 0", "x = 1", "x = 1", "x = 0"], ["x = 1"]]
    assert column(data["train"], "draft_labels") == [None, None, [1, 1, 0], [1, 1, 0]]


def test_mined_rows_give_answers_to_data_that_has_none(tmp_path):
    write_json_lines(tmp_path / "mined.jsonl", [{"question_id": 1, "intent": "set x", "snippet": "x = 1", "prob": 0.5}])
    steps = sagkit.Pipeline([sagkit.Mined(file=tmp_path / "mined.jsonl", top=1), sagkit.Rag()])
    assert column(steps(dataset(train=unanswered(2), test=unanswered(1, 5)))["train"], "draft") == [
        "x = 1",
        "x = 1",
        "",
    ]


def test_splits_hold_out_rows_that_can_be_scored(capsys):
    data = dataset(train=unanswered(50) + with_tests(unanswered(10, 50)))
    parted = sagkit.split_data(data, validation=0.2, test=3)
    assert [(len(rows), sum(map(bool, rows["tests"]))) for rows in parted.values()] == [(55, 5), (2, 2), (3, 3)]
    with pytest.raises(SagkitError, match="that have answers or tests are only 2 problem"):
        sagkit.split_data(dataset(train=unanswered(50) + answered(2)))
    assert [len(rows) for rows in sagkit.split_data(dataset(train=unanswered(50))).values()] == [40, 5, 5]
    assert "No row has an answer or tests" in capsys.readouterr().err


def test_an_evaluation_of_mixed_rows_can_be_scored_and_compared_again(brief_run, tmp_path):
    data = dataset(test=answered(2) + unanswered(2))
    result = sagkit.evaluate(brief_run, data, oracle_rerank=True, masks="oracle", resamples=0)
    write_json_lines(file := tmp_path / "answers.jsonl", result["predictions"])
    assert sagkit.score_file(file, language="python")["codebleu"] == result["codebleu"]
    assert "answered:2" in sagkit.compare([file, file], resamples=10)["signature"]


def test_a_row_with_tests_needs_no_reference():
    tests, execute = [["assert x == 1"], ["assert x == 2"]], sagkit.Execution()
    scores = sagkit.score(["x = 1", "x = 3"], ["x = 1", ""], tests=tests, execute=execute, language="python")
    assert (scores["exact_match"], scores["pass@1"]) == (100, 50)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("seq2seq", {}),
        ("isagwr", {}),
        ("isagwr", {"repair.enabled": True}),
        ("retriever", {"retriever.epochs": 1}),
    ],
)
def test_held_out_rows_with_only_tests_are_scored_by_them(method, settings, tmp_path, cli):
    held = {"validation": with_tests(unanswered(2, 30)) + unanswered(1, 35), "test": with_tests(unanswered(2, 40))}
    data = dataset(train=answered(12) + unanswered(3), **held)
    run = train(method, data, settings=ONE_EPOCH | settings, output=tmp_path / "run")
    scores = {split: (own["bleu"], "pass@1" in own) for split, own in run.manifest["scores"].items()}
    assert scores == ({} if method == "retriever" else dict.fromkeys(held, (None, True)))
    assert len(run.folder.stored_predictions("test")) == 2
    tried = [own for entry in run.history for own in (*entry.get("candidates", ()), *entry.get("picks", ()))]
    assert all(own["bleu"] is None for own in tried) and not any(entry.get("reviewer") for entry in run.history)
    assert all(entry.get("validation_bleu") is None for entry in run.history)
    assert cli("train", method, "-o", run.path, "--resume").returncode == 0
    assert cli("report", run.path, "-o", "page.html").returncode == 0


def test_an_experiment_compares_on_validation_if_test_has_no_answers(tmp_path):
    result = experiment(tmp_path, dataset(train=answered(12), validation=answered(2, 20), test=unanswered(3, 30)))
    assert result["rows"] == 2


def test_training_reads_verified_data(tmp_path):
    data, passed = sagkit.Rag()(dataset(train=answered(12) + unanswered(2))), Judgement("passed", "1 test")
    columns = {
        "judged_drafts": [[JudgedDraft("x = 0", "m", passed).as_cell()], None] * 7,
        "reference_verdicts": [["passed"], None] * 7,
        **judgement_columns([passed, None] * 7, "draft_"),
        **judgement_columns([passed, None] * 7, "target_"),
    }
    with_columns(sagkit.Review()(data)["train"], columns).to_csv(tmp_path / "verified.csv")
    run = train("isagwr", tmp_path / "verified.csv", settings=ONE_EPOCH, output=tmp_path / "run")
    assert run.manifest["data"]["left_out"] == {"no_answer": 2}
    assert '"verdict": "passed"' in json.dumps(column(run.data["train"], "judged_drafts"))
