"""`decontaminate.against`: another dataset's code and text are found inside training rows."""

import json
import re

import datasets
import pytest

import sagkit
from sagkit import Decontaminate, Pipeline, Rag, SagkitError, Sharding, load_data
from sagkit.data.catalogue import entries
from sagkit.data.overlap import contamination
from sagkit.data.schema.record import record_of

ASK = "Given the daily prices of a share, return the largest profit that one purchase and one later sale can make."
PROMPT = f'''from typing import List


def best_profit(prices: List[int]) -> int:
    """{ASK}
    >>> best_profit([2, 3, 5, 7, 11, 13, 17, 19, 23, 29])
    [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31]
    """
'''
BODY = """    lowest, profit = float('inf'), 0
    for price in prices:  # One pass.
        if (price < lowest):
            lowest = price
        profit = max(profit, price - lowest)
    return profit
"""
PLAIN = f"def best_profit(prices):\n{BODY}"
HOST = "def load(path):\n    with open(path) as file:\n        return file.read().splitlines()\n"


def renamed(code, names="best_profit prices price lowest profit"):
    return re.sub(
        r"\w+", lambda word: f"v{names.split().index(word[0])}" if word[0] in names.split() else word[0], code
    )


def data_of(*rows, language=None):
    full = [{"source": f"task {number}", "target": f"f({number})"} | row for number, row in enumerate([{}, *rows])]
    names = {name for row in full for name in row}
    return load_data(datasets.Dataset.from_list([dict.fromkeys(names) | row for row in full]), language=language)


def dropped(data):
    return {cause: count for cause, count in record_of(data)["steps"][-1]["dropped"].items() if count}


@pytest.fixture
def problems(tmp_path):
    """A file in HumanEval's own columns."""
    pairs = [(PROMPT, BODY), ('def add(a, b):\n    """Add two numbers."""\n', "    return a + b\n")]
    rows = [
        {"task_id": f"P/{number}", "prompt": prompt, "canonical_solution": body, "test": "def check(f): assert f"}
        | {"entry_point": re.findall(r"def (\w+)", prompt)[0]}
        for number, (prompt, body) in enumerate(pairs)
    ]
    (tmp_path / "files").mkdir()
    (tmp_path / "files/HumanEval.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "files/HumanEval.jsonl"


@pytest.mark.parametrize(
    ("copy", "kind"),
    [
        (PROMPT + BODY, "code"),
        (PLAIN.replace("  # One pass.", ""), "code"),
        (PLAIN.replace("'", '"').replace("(price < lowest)", "price<lowest").replace("    ", "\t"), "code"),
        (PLAIN.replace("max(profit, price - lowest)", "max(\r\n  profit,\r\n  price - lowest,\r\n)"), "code"),
        (f"Here's my answer.\n```python\n{PLAIN}```\nThat's all.", "code"),
        (PLAIN.replace("    return", "    print(profit)\n    return"), "code"),
        (renamed(PLAIN), "renamed"),
        (renamed(PLAIN.replace("(prices)", "(self, prices: dict[str, list[int]], fee: int = 0) -> float")), "renamed"),
        (PROMPT + "    return 0", "text"),
        ("# " + ASK.upper().replace(", ", ",\n# "), "text"),
    ],
)
def test_a_disguised_copy_is_found_inside_a_longer_row(problems, copy, kind):
    data = data_of({"target": f"{HOST}\n{copy}\n{HOST}"}, {"target": HOST})
    result = Decontaminate(against=problems)(data)
    assert list(result) == ["train"]
    assert list(result["train"]["id"]) == ["train-0", "train-2"]
    assert dropped(result) == {f"HumanEval.jsonl_{kind}": 1}


@pytest.mark.parametrize(
    "code",
    [
        "def add(a, b):\n    return a + b",
        "PRIMES = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31]",
        "# Given the daily prices of a share, return the day on which it was cheapest.",
        # The same shape, with other functions, and with the variables in other roles.
        renamed(
            PLAIN.replace("max", "min").replace("float", "int").replace("<", ">").replace("0", "1").replace("-", "+")
        ),
        "def f(a):\n b, c = float('inf'), 0\n for d in b:\n  if c < a:\n   d = b\n  a = max(d, c - c)\n return b",
        "\n".join(f"{line}\n{HOST}" for line in PLAIN.splitlines()),
    ],
)
def test_generic_or_different_code_stays(problems, code):
    assert len(Decontaminate(against=problems)(data_of({"target": code}))["train"]) == 2


def test_every_text_that_a_model_may_learn_from_is_searched(problems, monkeypatch):
    monkeypatch.setattr(contamination, "_CHARACTERS_PER_BLOCK", 100)
    data = data_of(
        {"source": PLAIN, "target": ""},
        {"references": [HOST, PLAIN + "\n"]},
        {"draft": PLAIN + "\n\n"},
        {"judged_drafts": [{"code": HOST, "verdict": "passed"}, {"code": PLAIN, "verdict": "failed"}]},
        {"source": "A clean row with no answer", "target": ""},
    )
    assert list(Decontaminate(against=problems)(data)["train"]["id"]) == ["train-0", "train-5"]


def test_a_row_stays_if_it_only_retrieved_a_copy(problems):
    data = Rag()(data_of({"source": "gain of a share", "target": PLAIN}, {"source": "loss of a share"}))
    assert data["train"][2]["draft"] == PLAIN
    result = Decontaminate(against=problems)(data)["train"]
    assert list(result["id"]) == ["train-0", "train-2"]
    assert result[1]["draft"] == ""


@pytest.mark.parametrize("shard_rows", [1, 2, 100])
def test_the_shard_size_changes_nothing(problems, tmp_path, capsys, shard_rows):
    retrieved = {"draft_origin": "retrieval"}
    data = data_of(
        {"draft": PLAIN} | retrieved,  # The row that it is from is in another shard.
        {"target": renamed(PLAIN)},
        {"draft": f"{HOST}\n{PLAIN}"} | retrieved,  # No row has this answer.
        {"source": ASK},
        {"target": PLAIN},
    )
    pipeline = Pipeline([Decontaminate(against=problems)])
    result = pipeline(data, Sharding(shard_rows=shard_rows, shard_folder=tmp_path / "shards"))
    assert list(result["train"]["id"]) == ["train-0", "train-1"]
    counts = {"HumanEval.jsonl_code": 2, "HumanEval.jsonl_renamed": 1, "HumanEval.jsonl_text": 1}
    assert record_of(result)["steps"][-1]["dropped"] == counts
    assert re.findall(r"(train-\d) has", capsys.readouterr().err) == ["train-2", "train-3", "train-4"]


def test_with_no_similarity_a_copy_may_differ_only_in_names_and_layout(problems):
    data = data_of({"target": renamed(PLAIN)}, {"target": PLAIN.replace("<", ">")})
    assert len(Decontaminate(against=problems)(data)["train"]) == 1
    assert list(Decontaminate(against=problems, similarity=None)(data)["train"]["id"]) == ["train-0", "train-2"]


C = """int best(int prices[], int n) { int lowest = INT_MAX, profit = 0; // It's one pass.
  for (int i = 0; i < n; i++) { lowest = min(lowest, prices[i]); profit = max(profit, prices[i] - lowest); }
  return profit; }"""
SQL = "SELECT name, count(*) FROM singer JOIN concert ON singer.id = concert.singer_id GROUP BY name ORDER BY age"


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize(
    ("language", "code", "copy", "other"),
    [
        ("cpp", C, renamed(C, "best prices n lowest profit i").replace("// It's one pass.", "/* x */"), C[:90]),
        ("sql", SQL, SQL.lower().replace(" from", " -- all\nfrom"), renamed(SQL, "name singer concert age")),
    ],
)
def test_other_languages(language, code, copy, other, is_named):
    benchmark = data_of({"target": code}, language=language if is_named else None)
    data = data_of({"source": f"Translate this:\n{copy}"}, {"target": other})
    assert list(Decontaminate(against=benchmark)(data)["train"]["id"]) == ["train-0", "train-2"]


def test_a_benchmarks_template_is_no_evidence():
    def row(thing):
        ask = f"You are a careful programmer who writes short and clear code. Fetch the {thing}."
        code = f"def get_{thing}(id):\n    url = {thing}_url(id)\n    return session.get(url, timeout=5).json()['data']"
        return {"source": ask, "target": code.replace(f"{thing}_url(id)", f"{thing}_root + id")}

    benchmark = data_of(*map(row, ["user", "order", "cart", "item", "shop", "bill"]))
    result = Decontaminate(against=benchmark)(data_of(row("song"), {"target": row("cart")["target"]}))
    assert list(result["train"]["id"]) == ["train-0", "train-1"]


def test_a_short_request_matches_only_a_whole_source():
    benchmark = data_of({"source": "Sort the list by its length"}, {"source": "do nothing"})
    asks = ["sort the list by its  length", "Sort the list by its length or its sum", "do nothing"]
    result = Decontaminate(against=benchmark)(data_of(*({"source": ask} for ask in asks)))
    assert list(result["train"]["source"])[1:] == asks[1:]


def test_the_held_out_splits_count_unless_others_are_named(splits):
    benchmark = splits(train=[("a", C)], test=[("b", PLAIN)])
    data = splits(train=[("c", C), ("d", PLAIN), ("e", "g(1)"), ("f", "g(2)")], test=[("g", "g(1)"), ("h", PLAIN)])
    result = Decontaminate(against=benchmark)(data)
    assert dropped(result) == {"dataset_code": 1, "same_target": 1}
    assert result["test"][:] == data["test"][:]
    assert list(Decontaminate(against=[benchmark], against_splits="train,test")(data)["train"]["source"]) == ["f"]
    with pytest.raises(SagkitError, match=r"has none of decontaminate\.against_splits"):
        Decontaminate(against=benchmark, against_splits="validation")(data)


def test_the_command_works_offline_and_records_no_path(cli, problems, tmp_path):
    sagkit.save_data(data_of({"target": PLAIN}, {"target": C}), tmp_path / "rows")
    sagkit.save_data(data_of({"target": C}), tmp_path / "files/mine")
    settings = [f"against=humaneval,{tmp_path}/files/mine", f"from_folder={problems.parent}"]
    flags = ["--mode=decontaminate", *(f"--set=decontaminate.{setting}" for setting in settings)]
    first = cli("augment", "rows", *flags, "--save-pipeline", "steps.toml", "-o", "first")
    assert "train-1 has P/0" in first.stderr
    assert dropped(load_data(tmp_path / "first")) == {"humaneval_code": 1, "mine_code": 1}
    assert record_of(load_data(tmp_path / "first"))["steps"][-1]["settings"]["against"] == ["humaneval", "mine"]
    cli("augment", "rows", "--pipeline", "steps.toml", "-o", "again")
    record = (tmp_path / "first/sagkit.json").read_text()
    assert record == (tmp_path / "again/sagkit.json").read_text()
    assert "files" not in json.dumps(json.loads(record)["record"])


def test_a_failed_download_names_the_setting_before_any_step_runs(monkeypatch):
    def offline(url, sha256, advice, lines):
        raise SagkitError(f"Cannot download. Try again, or {advice}.")

    monkeypatch.setattr(entries, "download", offline)
    with pytest.raises(SagkitError, match=r"cannot read mbpp.*--set decontaminate\.from_folder=FOLDER"):
        Decontaminate(against="mbpp").check(data_of())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"against": "humanevl"}, "cannot read humanevl.*humaneval"),
        ({"against": "humaneval,"}, "each must be a catalogue name"),
        ({"against": [3]}, "each must be a catalogue name"),
        ({"from_folder": "."}, r"go with decontaminate\.against"),
        ({}, r"decontaminate\.against=humaneval,mbpp"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(SagkitError, match=message):
        Decontaminate(**settings)(data_of())


def test_a_pipeline_file_moves_with_its_datasets(tmp_path):
    sagkit.save_data(data_of(), tmp_path / "project/mine")
    Pipeline([Decontaminate(against=f"mbpp,{tmp_path}/project/mine,owner/name")]).save(tmp_path / "project/steps.toml")
    (tmp_path / "project").rename(tmp_path / "moved")
    against = Pipeline.load(tmp_path / "moved/steps.toml").transforms[0].against
    assert against == ["mbpp", tmp_path / "moved/mine", "owner/name"]
    with pytest.raises(SagkitError, match=r"decontaminate\.against is an object"):
        Pipeline([Decontaminate(against=data_of())]).save(tmp_path / "steps.toml")


def test_no_humaneval_function_survives(shared):
    rows = load_data("humaneval", from_folder=shared)["test"]
    data = data_of(*({"target": f"{HOST}\n{row['source']}{row['target']}"} for row in rows))
    assert len(Decontaminate(against="humaneval", from_folder=shared)(data)["train"]) == 1
