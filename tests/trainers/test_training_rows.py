"""Which rows a run trains on: none that is cut, has no answer or repeats a test row."""

import json
import random
from types import SimpleNamespace

import pytest
from datasets import Dataset, DatasetDict

import sagkit
from sagkit import SagkitError
from sagkit.data.schema.record import with_record
from sagkit.data.schema.rows import with_columns
from sagkit.data.training_rows import usable_rows
from sagkit.generators.drafter import Output
from sagkit.trainers import train
from sagkit.trainers.loop.training_loop import TrainingLoop

ONE_EPOCH = {"model.name": "scratch", "precision": "fp32", "generator.epochs": 1, "reviewer.epochs": 1}
SHORT = [(f"show {number}", f"print({number})") for number in range(20)]
HELD = [("display one", "print('one')")]
PROGRAM = "def area(width, height):\n    return width * height / 2"


def noise(words, seed=0):
    rng = random.Random(seed)
    return " ".join(f"{rng.getrandbits(24):x}" for _ in range(words))


@pytest.fixture
def taught(monkeypatch):
    """Every example that a generator is trained on."""
    examples, real = [], TrainingLoop.train

    def recorded(loop, own, *more):
        examples.extend(own if loop._name == "generator" else [])
        return real(loop, own, *more)

    monkeypatch.setattr(TrainingLoop, "train", recorded)
    return examples


def texts(run, examples):
    decode = run.generator.tokenizer.decode
    return [(decode(example.inputs), decode(example.labels)) for example in examples]


@pytest.mark.parametrize("architecture", ["mbart", "llama"])
def test_the_limits_grow_to_hold_every_source_with_its_draft(splits, taught, tmp_path, architecture):
    rows = [(f"{noise(170)} say {word}", f"{word} = '{noise(20, 1)}'") for word in ("red", "oak")]
    settings = ONE_EPOCH | {"model.architecture": architecture, "model.vocabulary_size": 256}
    run = train("rag", splits(train=rows, validation=HELD), settings=settings, output=tmp_path)
    assert min(len(example.inputs) for example in taught) > 1024
    for (given, answer), (source, target), (_, hit) in zip(texts(run, taught), rows, rows[::-1], strict=True):
        assert source in given and hit in given and answer == target
    assert run.manifest["data"]["too_long"] == []


@pytest.mark.parametrize("method", ["seq2seq", "isagwr"])
@pytest.mark.parametrize("long", [(noise(3000), "huge()"), ("huge", noise(3000))], ids=["source", "target"])
def test_one_huge_row_is_left_out_and_raises_no_limit(splits, taught, tmp_path, method, long, capsys):
    data = splits(train=[*SHORT[:3], long, *SHORT[3:]], validation=HELD)
    data["train"] = with_columns(data["train"], {"draft": ["pass"] * 21})
    run = train(method, data, settings=ONE_EPOCH | {"model.vocabulary_size": 300}, output=tmp_path)
    assert {answer for _, answer in texts(run, taught)} == {target for _, target in SHORT}
    assert (run.generator.max_input_tokens, run.generator.max_output_tokens) == (512, 1024)
    assert run.manifest["data"]["too_long"] == [3]
    assert "1 of 21 training rows are too long, such as 'train-3'" in capsys.readouterr().err


@pytest.mark.parametrize(("side", "long"), [("input", (noise(20), "f()")), ("output", ("f", noise(20)))])
def test_many_long_rows_are_refused_and_each_cure_works(splits, taught, tmp_path, side, long):
    data, key = splits(train=[*SHORT[:3], long], validation=HELD), f"model.max_{side}_tokens"
    with pytest.raises(SagkitError, match=rf"1 of 4 training rows are too long.* --set {key}=\d+") as refusal:
        train("rag", data, settings=ONE_EPOCH | {key: 16}, output=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    needed = int(str(refusal.value).partition(f"{key}=")[2].partition(".")[0])
    train("rag", data, settings=ONE_EPOCH | {key: needed}, output=tmp_path / "all")
    train("rag", data, settings=ONE_EPOCH | {key: 16, "max_too_long": 1}, output=tmp_path / "few")
    assert len(taught) == 4 + 3


def test_a_model_with_too_few_positions_is_refused(splits, causal, tmp_path):
    data = splits(train=[(noise(60, seed), "f()") for seed in range(3)], validation=HELD)
    with pytest.raises(SagkitError, match="do not fit into 256 positions"):
        train("seq2seq", data, model=causal("gpt2"), output=tmp_path / "run")


def test_new_data_gets_new_limits_when_a_run_is_continued(splits, tmp_path):
    settings = ONE_EPOCH | {"model.max_input_tokens": 16, "model.max_output_tokens": 16}
    first = train("seq2seq", splits(train=SHORT, validation=HELD), settings=settings, output=tmp_path / "first")
    longer = splits(train=[(noise(9, seed), noise(9, -seed)) for seed in (1, 2)], validation=HELD)
    second = train("seq2seq", longer, continue_from=first.path, output=tmp_path / "second")
    assert second.manifest["coverage"]["train"] == {"changed_targets": 0, "cut_targets": 0, "cut_inputs": 0}


def test_a_retriever_searches_a_long_row_and_does_not_train_on_it(splits, tmp_path):
    data = splits(train=[*SHORT, (noise(30), "long()")], validation=HELD)
    settings = {"precision": "fp32", "retriever.epochs": 1, "model.max_input_tokens": 16}
    run = train("retriever", data, model="scratch", settings=settings, output=tmp_path)
    assert run.manifest["data"]["too_long"] == [20] and run.generate(noise(30)) == ["long()"]


def test_a_batch_of_ones_own_loop_holds_no_cut_row(splits):
    generator = sagkit.load_generator("scratch", splits(train=SHORT)["train"], max_output_tokens=16)
    long = {"source": "long", "target": noise(20)}
    assert len(generator.collate([long, {"source": "a", "target": "b"}])["labels"]) == 1
    with pytest.raises(SagkitError, match="too long"):
        generator.collate([long])


def test_blank_targets_teach_and_choose_nothing(splits, taught, tmp_path):
    blank = [("nothing", ""), ("space", " \n")]
    runs = [
        train("rag", splits(train=SHORT + more, validation=HELD + held), settings=ONE_EPOCH, output=tmp_path / name)
        for name, more, held in (("blank", blank, [("void", "")]), ("plain", [], []))
    ]
    assert all(answer.strip() for _, answer in texts(runs[0], taught))
    assert [{**line, "seconds": 0} for line in runs[0].history] == [{**line, "seconds": 0} for line in runs[1].history]
    assert runs[0].manifest["data"]["left_out"] == {"no_answer": 2}
    with pytest.raises(SagkitError, match="train rows have no reference answers, which training needs"):
        train("rag", splits(train=blank, validation=HELD), settings=ONE_EPOCH, output=tmp_path / "none")


def test_a_run_with_no_validation_answers_still_finishes(splits, tmp_path):
    run = train("sag", splits(train=SHORT, validation=[("void", "")]), settings=ONE_EPOCH, output=tmp_path)
    assert run.rounds == 0 and run.manifest["kept_epoch"] == 1


@pytest.mark.parametrize(
    ("row", "is_kept"),
    [
        (("Half  a rectangle", "other()"), False),
        (("the area of a triangle", PROGRAM.replace(" * ", "*")), False),
        (("another wording", "other()", "problem"), False),
        (("half a square", PROGRAM.replace("height", "width")), True),
    ],
    ids=["source", "answer", "group", "other answer"],
)
def test_what_repeats_a_test_row(splits, row, is_kept):
    test = [("half a rectangle", PROGRAM, "problem")]
    data = splits(train=[(*row, "own")[:3], ("show", "print()", "shown")], test=test)
    data = with_record(data, {"target_language": "python"})
    kept, counts = usable_rows(data)
    assert (len(kept["train"]), counts) == ((2, {}) if is_kept else (1, {"repeats_test": 1}))
    assert usable_rows(with_record(data, {"modified_files": []}))[1] == {}


def test_a_trivial_answer_is_no_repeat(splits):
    rows = [(f"question {number}", "return True") for number in range(12)]
    assert usable_rows(splits(train=rows + SHORT, test=[("another", "return True")]))[1] == {}


def test_a_task_with_a_fixed_set_of_answers_can_keep_its_rows(splits, tmp_path):
    rows = [(f"wording {number}", f"command_{number % 2}()") for number in range(8)]
    data = splits(train=rows[:6], validation=HELD, test=rows[6:])
    with pytest.raises(SagkitError, match=r"6 repeat a test row.*keep_test_repeats=true"):
        train("seq2seq", data, settings=ONE_EPOCH, output=tmp_path / "run")
    run = train("seq2seq", data, settings=ONE_EPOCH | {"keep_test_repeats": True}, output=tmp_path / "run")
    assert len(run.data["train"]) == 6


def test_a_draft_that_a_model_wrote_from_a_repeats_answer_is_left_out(splits, taught, tmp_path):
    test = [("show secret 1", "reveal(secret)")]
    data = sagkit.Rag()(splits(train=[*SHORT, ("show secret 2", "other()"), *test], validation=HELD, test=test))
    copier = SimpleNamespace(
        draft=lambda prompts, _: [Output(f"{prompt.draft} # seen", False, False) for prompt in prompts],
        warn_truncated=lambda *_: None,
    )
    data = sagkit.Sag(model=copier)(data)
    assert "reveal(secret) # seen" in data["train"]["draft"]
    run = train("rag", data, settings=ONE_EPOCH, output=tmp_path)
    assert taught and "reveal" not in json.dumps(texts(run, taught))


def test_a_pass_rate_says_how_many_rows_it_leaves_out(tmp_path, capsys):
    def rows(numbers):
        tests = [[f"assert f() == {number}"] if number % 2 else None for number in numbers]
        targets = [f"def f():\n    return {number}" for number in numbers]
        return Dataset.from_dict({"source": [f"give {n}" for n in numbers], "target": targets, "tests": tests})

    data = DatasetDict(train=rows(range(8)), validation=rows(range(8, 12)), test=rows(range(12, 18)))
    run = train("seq2seq", sagkit.load_data(data, language="python"), settings=ONE_EPOCH, output=tmp_path)
    scores, said = run.manifest["scores"]["test"], capsys.readouterr().err
    assert "pass@1" in scores and scores["execution"]["untested_rows"] == 3
    assert "covers the 2 of its 4 rows" in said and "3 of 6 rows have no usable tests" in said


def test_a_repeat_comes_back_neither_as_a_hit_nor_as_a_draft(splits, taught, tmp_path):
    test = [("show secret", "reveal(secret)"), ("show hidden", "reveal(hidden)")]
    data = splits(train=[*SHORT, test[0], ("show hidden", "expose(hidden)")], validation=HELD, test=test)
    drafts = ["reveal(secret)", "expose(hidden)", "print('one')", *["own_draft()"] * 19]
    data = DatasetDict(
        train=with_columns(data["train"], {"draft": drafts}),
        **{
            split: with_columns(rows, {"draft": rows["target"][:], "mask_spans": [[[0, 1]]] * len(rows)})
            for split, rows in data.items()
            if split != "train"
        },
    )
    run = train("isagwr", data, settings=ONE_EPOCH, output=tmp_path)
    seen = json.dumps(texts(run, taught))
    assert "own_draft" in seen and not any(word in seen for word in ("reveal", "expose", "'one'"))
    assert run.manifest["data"]["left_out"] == {"repeats_test": 2}
    memory = set(run.data["train"]["target"])
    assert memory == {target for _, target in SHORT}
    for split in ("validation", "test"):
        first_rounds = [row.trace.rounds[0] for row in run.folder.stored_predictions(split)]
        assert all(first.draft in memory and not first.mask_spans for first in first_rounds)


def test_repair_trains_on_data_that_has_drafts(splits, tmp_path):
    data = splits(train=SHORT, validation=HELD)
    data["train"] = with_columns(data["train"], {"draft": ["pass"] * 20})
    settings = ONE_EPOCH | {"repair.enabled": True, "repair.epochs": 1, "repair.rewrites": 0}
    assert train("isagwr", data, settings=settings, output=tmp_path).history[1]["rows"] == 2 * 13
