"""Row-wise transforms give the same result in any shards, and reuse exactly those that are still right."""

import json
import random
from collections import Counter

import datasets
import pytest
from loopback import chat_server

import sagkit
from sagkit.core.errors import SagkitError
from sagkit.data.schema.record import record_of
from sagkit.execution.dataset_verifier import DatasetVerifier
from sagkit.transforms.review import _reviewed


def function(body):
    return f"def f(x: int):\n    return {body}"


def dataset(**splits):
    given = datasets.DatasetDict({split: datasets.Dataset.from_list(rows) for split, rows in splits.items()})
    return sagkit.load_data(given, language="python")


def contents(data):
    return {split: (rows.column_names, rows[:]) for split, rows in data.items()}, record_of(data)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def drafted():
    """Each source has three drafts, which lie anywhere in the split. Some sources' ids are another row's too."""
    rows = [
        {
            "id": f"s{n}#{number}",
            "source": f"times {n} please",
            "target": function(f"{n} * x") if n % 3 else "",
            "draft": function(body),
            "tests": [f"assert f(2) == {2 * n}"],
            "licence": "MIT" if n % 4 else "GPL-3.0-only",
        }
        for n in range(1, 8)
        for number, body in enumerate([f"x * {n}" if n != 6 else "1", "0", f"x + {n}"], 1)
    ]
    random.Random(0).shuffle(rows)
    rows.append(rows[0] | {"id": "s2", "source": "alone", "target": function(1), "tests": []})
    held = [rows[0] | {"id": f"t#{n}", "source": "held out", "target": function("x")} for n in (1, 2)]
    return dataset(train=rows, test=held)


PIPELINES = {
    "verify and accept": [{"mode": "verify", "answers": True}, {"mode": "accept", "keep": 1}],
    "retrieve and filter": [
        {"mode": "rag", "rank": 2},
        {"mode": "review"},
        {"mode": "filter", "licences": "permissive", "where": "1 // len(tests) > 0"},
    ],
    "tests": [{"mode": "filter", "where": "id < 's3'"}, {"mode": "tests", "count": 2, "drop_untested": True}],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_rows_records_and_messages_do_not_depend_on_the_shards(name, drafted, capsys, monkeypatch, needs):
    needs("bwrap")
    pipeline = sagkit.Pipeline.from_steps(PIPELINES[name])
    capsys.readouterr()
    whole, messages = contents(pipeline(drafted)), capsys.readouterr().err
    monkeypatch.setattr("sagkit.data.schema.tables.IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("sagkit.data.schema.rows.BATCH_ROWS", 3)
    for size in (2, 5):
        assert contents(pipeline(drafted, sagkit.Sharding(shard_rows=size))) == whole
        assert sorted(capsys.readouterr().err.split()) == sorted(messages.split())
    if name == "verify and accept":
        ids = whole[0]["train"][1]["id"]
        assert sorted(own.partition("#")[0] for own in ids) == ["s1", "s2", "s2", "s3", "s4", "s5", "s7"]
        assert len(set(ids)) == 7 and sum("#" in own for own in ids) == 1


@pytest.fixture
def model():
    """A server whose sampled drafts of "give N" are right, and whose greedy ones are so for an even N."""

    def reply(body):
        httpd.asked[number := int(body["messages"][-1]["content"].split()[-1])] += 1
        if number in httpd.silent:
            return " "
        return f"```python\n{function(number if body['temperature'] or number % 2 == 0 else -1)}\n```"

    with chat_server(reply) as httpd:
        httpd.asked, httpd.silent = Counter(), set()
        yield httpd


def sources(numbers):
    return dataset(train=[{"source": f"give {n}", "tests": [f"assert f(0) == {n}"] * (n > 1)} for n in numbers])


@pytest.mark.parametrize("limit", [None, 5])
def test_drafting_does_not_depend_on_the_shards_and_each_draft_runs_once(model, limit, monkeypatch, needs):
    needs("bwrap")
    data = sources([0, 1, 2, 3, 4, 2, 5, 6])  # The first shard has nothing to verify, and one source comes twice.
    pipeline = sagkit.Pipeline([sagkit.Sag(server={"url": model.url}, limit=limit), sagkit.Verify(), sagkit.Accept()])
    whole, runs, judge = contents(pipeline(data)), Counter(), DatasetVerifier._judge
    assert whole[0]["train"][1]["target"] == list(map(function, [2, 3, 4] if limit else [2, 3, 4, 5, 6]))
    monkeypatch.setattr(DatasetVerifier, "_judge", lambda self, new: runs.update(map(repr, new)) or judge(self, new))
    assert contents(pipeline(data, sagkit.Sharding(shard_rows=2))) == whole
    assert set(runs.values()) == {1}


class Crash(sagkit.Transform):
    name = "crash"

    def apply(self, data, dropped):
        raise SagkitError(f"crashed on {len(data['train'])} rows")


def crashing(step, data):
    with pytest.raises(SagkitError, match=f"crashed on {len(data['train'])} rows"):
        sagkit.Pipeline([step, Crash()])(data, sagkit.Sharding(shard_rows=2))


def test_only_a_shard_with_the_same_rows_and_settings_is_reused(monkeypatch, tmp_path):
    starts, rows = [], [{"source": f"s{n}", "target": f"x = {n}", "draft": "x = 1"} for n in range(6)]

    def counted(splits, shard, tally):
        starts.append(shard.start)
        return _reviewed(splits, shard, tally)

    monkeypatch.setattr("sagkit.transforms.review._reviewed", counted)
    for step, changes, redone in [
        (sagkit.Review(), {}, [0, 2, 4]),
        (sagkit.Review(), {}, []),
        (sagkit.Review(), {"draft": "y"}, [2]),
        (sagkit.Review(oracle=True), {}, [0, 2, 4]),
    ]:
        starts.clear()
        crashing(step, dataset(train=[row | (changes if n == 3 else {}) for n, row in enumerate(rows)]))
        assert starts == redone
    for file in (tmp_path / "cache/shards").glob("*/*"):
        file.write_bytes(file.read_bytes()[:50])
    starts.clear()
    result = sagkit.Pipeline([sagkit.Review()])(dataset(train=rows), sagkit.Sharding(shard_rows=2))
    assert starts == [0, 2, 4] and contents(result) == contents(sagkit.Review()(dataset(train=rows)))


def test_a_shard_with_a_failed_request_is_done_again(model):
    model.silent = {2}
    crashing(sag := sagkit.Sag(server={"url": model.url}), data := sources(range(6)))
    model.silent = set()
    result = sagkit.Pipeline([sag])(data, sagkit.Sharding(shard_rows=2))
    assert all(result["train"][:]["draft"]) and model.asked == dict.fromkeys(range(6), 1) | {2: 2}


def test_a_removed_row_moves_every_shard_and_costs_no_new_draft(model):
    crashing(sag := sagkit.Sag(server={"url": model.url}), sources(range(6)))
    sagkit.Pipeline([sag])(sources(range(1, 6)), sagkit.Sharding(shard_rows=2))
    assert model.asked == dict.fromkeys(range(6), 1)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"executor": "local", "shard_rows": 2}, {}),
        pytest.param({}, {"executor": "local"}, marks=pytest.mark.slow),
        pytest.param(
            {"executor": "local", "shard_rows": 4}, {"executor": "local", "shard_rows": 2}, marks=pytest.mark.slow
        ),
        ({}, {"shard_rows": 2}),
    ],
)
def test_other_shards_or_workers_cost_no_new_draft_and_leave_none_behind(first, second, model):
    sag, data = sagkit.Sag(server={"url": model.url}), sources(range(6))
    with pytest.raises(SagkitError, match="crashed on"):
        sagkit.Pipeline([sag, Crash()])(data, sagkit.Sharding(**first))
    assert all(sagkit.Pipeline([sag])(data, sagkit.Sharding(**second))["train"][:]["draft"])
    assert model.asked == dict.fromkeys(range(6), 1)
    sag(data)
    assert model.asked == dict.fromkeys(range(6), 2)


def test_other_weights_in_the_same_folder_reuse_no_shard(causal_run, tmp_path, capsys):
    data, folder = datasets.DatasetDict(train=causal_run.data["train"].select(range(4))), tmp_path / "model"
    causal_run.generator.save(folder)
    for is_replaced, is_reused in [(False, False), (False, True), (True, False)]:
        if is_replaced:
            weights = bytearray((folder / "model.safetensors").read_bytes())
            weights[-4] ^= 1
            (folder / "model.safetensors").write_bytes(weights)
        crashing(sagkit.Sag(model=folder), data)
        assert ("reuses" in capsys.readouterr().err) == is_reused


def test_the_command_leaves_shards_beside_its_output_only_until_it_succeeds(cli, tmp_path):
    rows = [{"source": f"s{n}", "target": f"x = {n}"} for n in range(5)]
    (tmp_path / "d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ["augment", "d.jsonl", "--mode=rag", "--mode=filter", "--shard-rows=2", "-o", "out"]
    assert "would remove every train row: 5 short_source" in cli(*flags, "--set=filter.min_source_length=9").stderr
    assert (tmp_path / "out.sagkit-shards").stat().st_mode & 0o777 == 0o700
    done = cli(*flags, "--set=filter.min_source_length=1")
    assert "rag reuses" in done.stderr and "filter reuses" not in done.stderr
    assert len(sagkit.load_data("out")["train"]) == 5 and not (tmp_path / "out.sagkit-shards").exists()
