"""`sag` with a verifier after it: what it pays for, and what a kill loses."""

import json
from collections import Counter

import pytest
from loopback import chat_server

import sagkit
from sagkit.core import store
from sagkit.execution.dataset_verifier import DatasetVerifier
from sagkit.generators.base import Generator

WRONG, RIGHT = "def f(x):\n    return {}", "def f(x):\n    return 2 * x"
TESTS = ["assert f(1) == 2", "assert f(2) == 4"]


@pytest.fixture(autouse=True)
def own_cache_and_sandbox(tmp_path, monkeypatch, needs):
    needs("bwrap")
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def model():
    """A server that is right the Nth time that it is asked "f in N". `asked` has each source's temperatures."""

    def reply(body):
        asked = httpd.asked.setdefault(source := body["messages"][-1]["content"], [])
        asked.append(body["temperature"])
        code = RIGHT if source.endswith(f" {len(asked)}") else WRONG.format(len(asked) + 10)
        return f"```python\n{code}\n```"

    with chat_server(reply) as httpd:
        httpd.asked, httpd.flags = {}, ["--server", httpd.url, "--model", "/m/coder.gguf"]
        yield httpd


@pytest.fixture
def augment(cli, model, tmp_path):
    (tmp_path / "d").mkdir()
    train = [{"id": f"r{count}", "source": f"f in {count}", "target": "", "tests": TESTS} for count in (1, 3, 9)]
    train.append({"id": "bare", "source": "f with no tests", "target": "", "tests": []})
    test = [{"id": "held", "source": "held f in 2", "target": RIGHT, "tests": TESTS}]
    for split, rows in {"train": train, "test": test}.items():
        (tmp_path / f"d/{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return lambda *flags: cli("augment", "d", "--language=python", "--mode=sag", *model.flags, *flags, "-o", "out")


def test_only_failing_training_rows_are_sampled_again(augment, model):
    done = augment("--mode=verify", "--budget=4")
    assert model.asked == {"f in 1": [0], "f in 3": [0, 0.8, 0.8], "f in 9": [0, 0.8, 0.8, 0.8], "held f in 2": [0]}
    rows = sagkit.load_data("out")["train"][:]
    assert rows["id"] == ["r1", "r3#1", "r3#2", "r3#3", "r9#1", "r9#2", "r9#3", "r9#4", "bare"]
    assert Counter(rows["draft_verdict"]) == {"passed": 2, "failed": 6, "unverified": 1}
    assert (rows["draft_origin"][-1], rows["draft_model"][0]) == ("skipped", "coder.gguf")
    assert "train drafts: 2 of 8 (25.0%) passed" in done.stdout
    assert "no draft: the row has no tests, and no source that can be run (1)" in done.stdout
    assert "test drafts: 0 of 1" in done.stdout


def test_drafts_that_hidden_tests_chose_do_not_follow_their_rows_into_a_held_out_split(augment):
    augment("--mode=verify", "--budget=4")
    data = sagkit.split_data(sagkit.load_data("out"), validation=0.7)
    repeats = [row for row in data["validation"] if "#" in row["id"]]
    assert repeats and not any(row["draft"] or row["draft_counterexample"] for row in repeats)


def test_the_whole_job_gives_answers_and_runs_each_draft_once(augment, monkeypatch):
    runs, judge = Counter(), DatasetVerifier._judge
    monkeypatch.setattr(DatasetVerifier, "_judge", lambda self, new: runs.update(map(repr, new)) or judge(self, new))
    done = augment("--mode=verify", "--mode=accept")
    rows = sagkit.load_data("out")["train"][:]
    assert (rows["id"], rows["target"], rows["target_model"]) == (["r1", "r3"], [RIGHT] * 2, ["coder.gguf"] * 2)
    assert list(runs.values()) == [1] * (1 + 3 + 8 + 1)
    assert "dropped: no_passing_draft (1); no_draft (1)" in done.stdout
    assert "sagkit report out" in done.stderr


def test_candidates_are_all_drawn_and_a_budget_needs_a_verifier(augment, model):
    assert "Put --mode verify after" in augment("--budget=2").stderr
    assert "Leave out --budget or --candidates" in augment("--mode=verify", "--budget=2", "--candidates=2").stderr
    assert "Nothing can be verified" in augment("--mode=verify", "--set=verify.by=source").stderr
    assert not model.asked
    augment("--mode=verify", "--candidates=2")
    assert {source: len(own) for source, own in model.asked.items()} == {
        "f in 1": 2,
        "f in 3": 2,
        "f in 9": 2,
        "held f in 2": 1,
    }


def test_a_local_model_goes_on_from_where_it_was_stopped(causal_run, monkeypatch):
    data, drafted, draft = causal_run.data, [], Generator.draft
    sag = sagkit.Sag(model=causal_run.path, draft_from="source")

    def counted(self, prompts, sampling):
        if len(drafted) == 40 and stops.pop():
            raise KeyboardInterrupt
        drafted.extend(prompts)
        return draft(self, prompts, sampling)

    monkeypatch.setattr(Generator, "draft", counted)
    monkeypatch.setattr(store, "_SECONDS_PER_SAVE", 1e6)
    stops = [False, False, True]
    with pytest.raises(KeyboardInterrupt):
        sag(data)
    resumed, count = sag(data), len(drafted)
    assert count == len(set(map(repr, drafted))) > 40
    drafted.clear()
    assert sag(data)["train"]["draft"] == resumed["train"]["draft"]
    assert len(drafted) == count, "A finished command leaves nothing in the cache."


def test_batches_grow_until_one_takes_half_a_minute(monkeypatch):
    clock, sizes = [0.0], []
    monkeypatch.setattr(store.time, "monotonic", lambda: clock[0])

    def compute(keys):
        sizes.append(len(keys))
        clock[0] += len(keys) / 10
        return keys

    with store.job_store() as kept:
        assert kept.table(int).get(range(1000), compute) == list(range(1000))
    assert sizes[:4] == [8, 32, 128, 300] and max(sizes) == 300


def test_a_run_retrieves_for_sources_and_never_their_own_answers(causal_run, monkeypatch):
    shown, draft = [], Generator.draft
    monkeypatch.setattr(Generator, "draft", lambda self, *given: shown.extend(given[0]) or draft(self, *given))
    rows = causal_run.data["train"].select(range(4)).add_column("tests", [TESTS] * 4)
    data = sagkit.load_data(rows, language="python")
    sagkit.Pipeline([sagkit.Sag(model=causal_run, budget=1), sagkit.Verify()])(data)
    others = set(causal_run.data["train"]["target"])
    assert len(shown) == 4
    assert all(prompt.draft in others - {row["target"]} for prompt, row in zip(shown, rows, strict=True))


def test_a_limit_tries_new_rows_first_and_keeps_what_is_known_of_the_others(augment, model):
    flags = ["--mode=verify", "--mode=accept", "--budget=1", "--set=accept.keep_unanswered=true"]
    augment(*flags, "--set=sag.limit=2")
    assert model.asked == {"f in 1": [0], "f in 3": [0]}
    data, server = sagkit.load_data("out"), sagkit.Server(url=model.url, model="coder")
    assert list(data["train"]["target_reason"]) == ["", "no draft passed", None, None]
    steps = [sagkit.Sag(server=server, budget=1, skip_answered=True, limit=2), sagkit.Verify()]
    again = sagkit.Pipeline([*steps, sagkit.Accept(keep_unanswered=True)])
    data = again(data)
    assert list(data["train"]["target_reason"])[1:3] == ["no draft passed"] * 2
    assert sorted(model.asked) == ["f in 1", "f in 3", "f in 9"] and len(model.asked["f in 3"]) == 1
    again(data)
    assert [len(model.asked[source]) for source in ("f in 3", "f in 9")] == [2, 2]


def test_a_server_cannot_be_guided(augment):
    done = augment("--mode=verify", "--set=sag.guided=true")
    assert done.returncode == 1 and "A guided search" in done.stderr
