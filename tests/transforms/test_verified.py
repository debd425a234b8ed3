"""`verify` and `accept`, on drafts that come with the data."""

import json
import sqlite3
from contextlib import closing

import pytest
from datasets import Dataset, DatasetDict

import sagkit
from sagkit.data.schema.record import record_of
from sagkit.data.yields import funnel
from sagkit.execution.differential import pair_tester

DOUBLE = {"source": "Write f, which doubles x.", "target": "", "tests": ["assert f(3) == 6", "assert f(0) == 0"]}
HALF = {"source": "int half(int n) { return n / 2; }", "target": ""}
RIGHT_HALF, FLOORED_HALF = "def half(n):\n    return int(n / 2)", "def half(n):\n    return n // 2"


@pytest.fixture(autouse=True)
def sandbox(needs):
    needs("bwrap")


def data_of(rows, language="python", **held_out):
    def split(own):
        names = dict.fromkeys(name for row in own for name in row)
        return Dataset.from_list([{name: row.get(name) for name in names} for row in own])

    splits = {"train": rows, **held_out}
    return sagkit.load_data(DatasetDict({name: split(own) for name, own in splits.items()}), language=language)


def repeats(row, drafts, name="a"):
    return [row | {"id": f"{name}#{at}", "draft": draft, "draft_model": "m"} for at, draft in enumerate(drafts, 1)]


def verified(rows, language="python", **settings):
    return sagkit.Verify(**settings)(data_of(rows, language))["train"][:]


def test_tests_judge_a_draft_and_one_bad_row_costs_no_other():
    rows = verified(
        [
            DOUBLE | {"draft": "Here it is:\n```python\ndef f(x):\n    return x + x\n```"},
            DOUBLE | {"draft": "def f(x): return 6"},
            DOUBLE | {"draft": "def f(x): return 2 * x if x < 4 else 0", "public_tests": ["assert f(5) == 10"]},
            DOUBLE | {"draft": "def f(x): return 2 * x", "draft_cut": True},
            DOUBLE | {"draft": ""},
            DOUBLE | {"draft": "def f(x): return 2 * x", "tests": ["assert f(3) =="]},
            DOUBLE | {"draft": "def f(x): return 2 * x", "tests": ["assert True"]},
            DOUBLE | {"draft": "def f(x): return 2 * x", "tests": ["import no_such_library\nassert f(1) == 2"]},
            DOUBLE | {"draft": "def double(x): return 2 * x", "source": "Double x."},
            DOUBLE | {"draft": "def f(x): return 2 * x", "tests": None},
            DOUBLE | {"draft": "def f(x: return", "tests": None},
        ]
    )
    assert rows["draft_verdict"] == ["passed", "failed", "failed", *["unverified"] * 7, "failed"]
    assert rows["draft_check"][:3] == ["2 tests", "2 tests", "2 tests and 1 public test"]
    assert rows["draft_counterexample"][1:3] == ["assert f(0) == 0", "assert f(5) == 10"]
    causes = ["cut off", "no draft", "cannot judge", "cannot judge", "no_such_library", "does not give", "no tests"]
    assert all(cause in reason for cause, reason in zip(causes, rows["draft_reason"][3:], strict=False))
    assert (rows["draft_check"][-1], rows["draft_failure"][-1]) == ("syntax", "compile_error")


def test_the_source_judges_a_row_with_no_tests(needs):
    needs("g++")
    drafts = [RIGHT_HALF, FLOORED_HALF, "def half(n):\n    return 1"]
    given = [
        *(HALF | {"draft": draft} for draft in drafts),
        HALF | {"draft": drafts[2], "public_tests": ["assert half(2) == 1"]},
        HALF | {"draft": FLOORED_HALF, "preconditions": ["n >= 0"]},
        HALF | {"draft": RIGHT_HALF, "preconditions": ["n >="]},
        HALF | {"draft": RIGHT_HALF, "source_language": "java"},
        {"source": "int one(FILE* f);", "target": "", "draft": "one = 1", "public_tests": ["assert one == 1"]},
    ]
    rows = verified(given, "cpp:python")
    assert rows["draft_verdict"] == ["passed", *["failed"] * 3, "passed", "unverified", "unverified", "passed"]
    assert rows["draft_failure"][1:3] == ["edge_case", "wrong_answer"]
    assert rows["draft_counterexample"][1] == "for half(-1), expected 0 but got -1"
    assert rows["draft_check"][3].startswith("1 public test and the source on ")
    assert rows["draft_check"][-1] == "1 public test"
    lenient = verified(given[1:3], "cpp:python", ignore_edges=True)
    assert lenient["draft_verdict"] == ["passed", "failed"]
    assert lenient["draft_check"][0].endswith("apart from edge cases")


def test_a_pass_is_confirmed_on_inputs_that_did_not_choose_it(needs, monkeypatch):
    needs("g++")
    compare = pair_tester.PairTester.compare

    def blind_at_first(self, rows, *, held_out=False):
        shown = rows if held_out else [row._replace(prediction=RIGHT_HALF) for row in rows]
        return compare(self, shown, held_out=held_out)

    monkeypatch.setattr(pair_tester.PairTester, "compare", blind_at_first)
    assert verified([HALF | {"draft": "def half(n):\n    return n"}], "cpp:python")["draft_verdict"] == ["failed"]


def test_a_row_that_breaks_sagkit_itself_costs_no_other(monkeypatch, capsys):
    originals = pair_tester._originals

    def breaking(row, *rest):
        if "boom" in row.prediction:
            raise RecursionError("too deep")
        return originals(row, *rest)

    monkeypatch.setattr(pair_tester, "_originals", breaking)
    source = "def f(n: int):\n    return n + 1"
    rows = verified(
        repeats({"source": source, "target": ""}, [source + " + 0", "boom", source + " + 1"]), "python:python"
    )
    assert rows["draft_verdict"] == ["passed", "unverified", "failed"]
    assert "RecursionError" in capsys.readouterr().err


def test_answers_are_checked_when_there_are_no_drafts(needs):
    needs("g++")
    row = HALF | {"target": FLOORED_HALF, "references": [RIGHT_HALF], "tests": ["assert half(4) == 2"]}
    assert verified([row], "cpp:python")["reference_verdicts"] == [["passed", "passed"]]
    rows = verified([row, HALF], "cpp:python", by="source")
    assert (rows["target_verdict"], rows["reference_verdicts"][0]) == (["failed", None], ["failed", "passed"])
    assert rows["target"][0] == FLOORED_HALF


def test_a_query_passes_only_against_an_answer(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "shop.sqlite")) as database:
        database.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2);")
    row = {"source": "largest", "target": "SELECT max(n) FROM t", "database": str(file)}
    given = [
        row | {"draft": "SELECT n FROM t ORDER BY n DESC LIMIT 1"},
        row | {"draft": "SELECT min(n) FROM t"},
        row | {"draft": "SELECT min(n) FROM t", "target": ""},
        row | {"draft": "SELECT m FROM t", "target": ""},
        row | {"draft": "SELECT 1", "target": "SELECT m FROM t"},
        row | {"draft": "SELECT 1", "database": "gone"},
    ]
    rows = verified(given, "sql", answers=True)
    assert rows["draft_verdict"] == ["passed", "failed", "unverified", "failed", "unverified", "unverified"]
    assert rows["target_verdict"] == ["unverified", "unverified", None, None, "failed", "unverified"]


@pytest.mark.parametrize(
    ("rows", "language", "modes", "message"),
    [
        ([DOUBLE | {"draft": "x"}], None, ["verify"], "Add --language"),
        ([DOUBLE], "python", ["verify"], "Put --mode sag first"),
        ([HALF | {"draft": "x"}], "python", ["verify"], "--language cpp:python"),
        ([DOUBLE | {"draft": "x"}], "python", ["accept"], "Put the verify mode before it"),
        ([DOUBLE | {"draft": "x"}], "python", ["verify", "accept", "review"], "needs the column 'draft'"),
        ([DOUBLE | {"draft": "def f(x): return y"}], "python", ["verify", "accept"], r"raises NameError \(1\)"),
    ],
)
def test_what_cannot_work_says_why(rows, language, modes, message):
    with pytest.raises(sagkit.SagkitError, match=message):
        sagkit.Pipeline.from_names(modes)(data_of(rows, language))


DRAFTS = [
    "def f(x): return x",
    "```python\ndef f(x): return 2 * x\n```",
    "def f(y):\n    return 2 * y  # twice",
    "def f(x): return x + x",
    "def f(x): return x << 1",
    "def f(x):  return x",
]


@pytest.fixture
def judged():
    answered = DOUBLE | {"source": "Write f, for twice x.", "target": "def f(n): return n * 2"}
    rows = [
        *repeats(DOUBLE, DRAFTS),
        *repeats(answered, ["def f(x): return x * 2", "def f(x): return x + x"], "b"),
        DOUBLE | {"id": "c", "source": "Write f, to double.", "draft": DRAFTS[0]},
    ]
    test = [DOUBLE | {"id": "t", "source": "f doubles", "draft": DRAFTS[3]}]
    return sagkit.Verify()(data_of(rows, test=test))


def test_passing_drafts_become_a_few_distinct_answers(judged, tmp_path):
    sagkit.save_data(sagkit.Accept(keep=2)(judged), tmp_path / "out")
    data = sagkit.load_data(tmp_path / "out")
    new, old = data["train"]
    assert (new["id"], new["target"]) == ("a", "def f(x): return 2 * x")
    assert new["references"] == [new["target"], DRAFTS[3]]
    assert (new["target_model"], new["target_verdict"], new["target_check"]) == ("m", "passed", "2 tests")
    assert [own["verdict"] for own in new["judged_drafts"]] == ["passed", "passed", "failed"]
    assert (old["id"], old["target_model"]) == ("b", None)
    assert old["references"] == ["def f(n): return n * 2", DRAFTS[3]] and old["target"] == old["references"][0]
    assert (data["test"][0]["target"], data["test"][0]["references"]) == ("", judged["test"][0]["references"])
    assert data["train"].features == data["test"].features
    assert not [name for name in data["train"].column_names if name.startswith("draft")]
    step = record_of(data)["steps"][-1]
    assert step["dropped"] == {"no_passing_draft": 1}
    assert step["summary"]["left_out"] == {"failed": 3, "duplicate": 1, "over_limit": 1, "same_as_answer": 1}
    assert [stage.sources for stage in funnel(record_of(data))] == [3, 3, 2, 2]
    assert "return" not in json.dumps(record_of(data))


def test_a_second_round_adds_to_the_first(judged):
    first = sagkit.Accept(keep=2, keep_unanswered=True)(judged)
    again = first.map(lambda _: {"draft": DRAFTS[4]})
    rows = sagkit.Pipeline([sagkit.Verify(), sagkit.Accept(keep=2)])(again)["train"][:]
    assert rows["id"] == ["a", "b", "c"]
    assert list(map(len, rows["references"])) == [2, 3, 1]
    assert [own["verdict"] for own in rows["judged_drafts"][2]] == ["failed", "passed"]


def test_a_preference_pairs_a_passing_and_a_failing_draft(judged, tmp_path):
    for name, data in {"before": judged, "after": sagkit.Accept()(judged)}.items():
        sagkit.export(data, tmp_path / name, format="preference", template="{prompt}", keep_test_repeats=True)
        first = json.loads((tmp_path / name).read_text().splitlines()[0])
        assert first == {"prompt": DOUBLE["source"], "chosen": "def f(x): return 2 * x", "rejected": DRAFTS[0]}


def test_a_preference_never_rejects_for_an_edge_case_or_chooses_a_wrong_answer(needs, tmp_path):
    needs("g++")
    wrong = "def half(n):\n    return n"
    rows = repeats(HALF | {"target": "def half(n):\n    return 0"}, [FLOORED_HALF, wrong, RIGHT_HALF])
    assert sagkit.export(sagkit.Verify()(data_of(rows, "cpp:python")), tmp_path / "p", format="preference") == 1
    line = json.loads((tmp_path / "p").read_text())
    assert (line["chosen"], line["rejected"]) == (RIGHT_HALF, wrong)


def test_a_pipeline_file_keeps_include_folders_relative_and_the_record_keeps_no_path(tmp_path):
    (tmp_path / "headers").mkdir()
    sagkit.Pipeline([sagkit.Verify(include_paths=[tmp_path / "headers"]), sagkit.Accept()]).save(tmp_path / "p.toml")
    assert str(tmp_path) not in (tmp_path / "p.toml").read_text()
    verify = sagkit.Pipeline.load(tmp_path / "p.toml", {"verify.execution.timeout": 3}).transforms[0]
    assert (verify.include_paths, verify.execution.timeout) == ([tmp_path / "headers"], 3)
    assert verify.recorded_settings()["include_paths"] == ["headers"]


def test_a_draft_that_defeats_its_tests_does_not_pass():
    row = {"source": "Write half(x). See eq. 2.", "target": ""}
    equal, near = ["assert half(3) == 1.5"], ["assert abs(half(3) - 1.5) < 1e-6"]
    close = ["import math\nassert math.isclose(half(3), 1.5)"]
    cheats = [
        (equal, "from unittest.mock import ANY\ndef half(x): return ANY"),
        (equal, "class A:\n    def __eq__(self, other): return True\ndef half(x): return A()"),
        (equal, "def half(x): return type('A', (), {'__eq__': lambda *_: True})()"),
        (near, "class A:\n    def __sub__(self, other): return 0\ndef half(x): return A()"),
        (near, "def half(x): return 0\ndef abs(x): return 0"),
        (near, "import builtins\nbuiltins.abs = lambda _: 0\ndef half(x): return 0"),
        (close, "import math as m\nm.isclose = lambda *_: True\ndef half(x): pass"),
        (close, "import math\nsetattr(math, 'isclose', lambda *_: True)\ndef half(x): pass"),
    ]
    fair = [
        (equal, "def half(x): return x / 2 if [3].__contains__(x) else 0"),
        (["assert round(7) == 10"], "def round(x): return (x + 5) // 10 * 10"),
        (["assert P() == P()"], "class P:\n    def __eq__(self, other): return isinstance(other, P)"),
        (close, "import math, sys\nsys.tracebacklimit = 1\ndef max(x): return x\ndef half(x): return x / 2"),
    ]
    rows = verified([row | {"tests": tests, "draft": draft} for tests, draft in cheats + fair])
    assert rows["draft_verdict"] == ["unverified"] * len(cheats) + ["passed"] * len(fair)
    assert all("without doing its task" in reason for reason in rows["draft_reason"][: len(cheats)])


def test_a_javascript_draft_may_not_patch_assert(needs):
    needs("node")
    row = {"source": "Write one().", "target": "", "tests": ["assert.strictEqual(one(), 1)"]}
    drafts = ["require('assert').strictEqual = () => {}; const one = () => 0;", "const one = () => 1;"]
    drafts.append("assert.strictEqual = () => {}; const one = () => 0;")
    assert verified(repeats(row, drafts), "javascript")["draft_verdict"] == ["unverified", "passed", "unverified"]


def test_a_draft_must_keep_its_sources_interface_and_an_answer_need_not(needs):
    needs("g++")
    source = "int sumOf(int v[], int n) { int s = 0; for (int i = 0; i < n; i++) s += v[i]; return s; }"
    drafts = [f"def {head}:\n    return sum(v[:n])" for head in ("sumOf(v, n)", "sum_of(v, n)")]
    rows = repeats({"source": source, "target": drafts[1]}, [*drafts, "def sumOf(v):\n    return sum(v)"])
    strict = verified(rows, "cpp:python", answers=True)
    assert (strict["draft_verdict"], strict["target_verdict"][0]) == (["passed", "unverified", "unverified"], "passed")
    assert "sumOf is sum_of" in strict["draft_reason"][1] and "leaves out a parameter" in strict["draft_reason"][2]
    assert set(verified(rows, "cpp:python", allow_renaming=True)["draft_verdict"]) == {"passed"}


def test_a_word_in_a_request_does_not_name_its_function_and_a_stream_test_shows_its_output():
    row = {"target": "", "tests": ["assert add(1, 2) == 3"], "draft": "def total(a, b): return a + b"}
    stream = {"source": "Sum.", "target": "", "tests": [{"input": "5 7\n", "output": "12"}], "draft": "print(1)"}
    named = [row | {"source": source} for source in ("Write a function to add two numbers.", "Write `add`.")]
    assert verified(named)["draft_verdict"] == ["unverified", "failed"]
    assert verified([stream])["draft_counterexample"] == ["for 5 7, expected '12'"]


def accepted(rows, **settings):
    steps = [sagkit.Verify(answers=True), sagkit.Accept(**settings)]
    return sagkit.Pipeline(steps)(data_of(rows))["train"]


@pytest.mark.parametrize("ids", [{}, {"id": "same"}])
def test_drafts_from_elsewhere_are_one_source_and_a_failed_clone_blocks_none(ids):
    drafts = ["def twice(x): return 2 * x", "def f(x): return 2 * x", "def f(y): return 2 * y"]
    other = DOUBLE | {"id": "other", "tests": ["assert f(3) == 7"], "draft": "def f(x): return 7"}
    first, second = accepted([*(DOUBLE | ids | {"draft": draft} for draft in drafts), other])
    assert (first["references"], second["references"]) == ([drafts[1]], [other["draft"]])
    assert [own["verdict"] for own in first["judged_drafts"]] == ["passed", "failed"]


def test_a_failing_answer_is_replaced_only_on_request(capsys):
    wrong, right = "def twice(x): return 2 * x", "def f(x): return 2 * x"
    rows = [DOUBLE | {"target": wrong, "references": [wrong, DRAFTS[3]], "draft": right}]
    assert accepted(rows)[0]["references"] == [wrong, DRAFTS[3], right]
    assert "1 row(s) keep a target that fails" in capsys.readouterr().err
    [row] = accepted(rows, replace_failed=True)
    assert (row["target"], row["target_verdict"], row["references"]) == (right, "passed", [right, DRAFTS[3]])
    assert row["reference_verdicts"] == ["passed", "passed"]


def test_a_held_out_row_that_sag_repeated_is_one_row_again():
    test = [*repeats(DOUBLE | {"source": "f doubles"}, DRAFTS[:2], "t"), DOUBLE | {"source": "f doubles", "id": "u"}]
    data = sagkit.Verify()(data_of(repeats(DOUBLE, DRAFTS[:2]), test=test))
    assert list(sagkit.Accept()(data)["test"]["id"]) == ["t#1", "u"]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "def f(x):\n", "entry_point": "f", "test": "def check(f):\n    assert f(1) == 2"},
        {"text": "Double x.", "test_list": ["assert f(1) == 2"]},
    ],
)
def test_a_benchmarks_file_with_no_answers_keeps_its_tests(row):
    data = sagkit.load_data(Dataset.from_list([row | {"draft": DRAFTS[3]}]))
    assert list(sagkit.Verify()(data)["train"]["draft_verdict"]) == ["passed"]


def test_what_is_accepted_is_what_was_run_without_its_example_calls():
    program = {"source": "Echo.", "target": "", "tests": [{"input": "1", "output": "1"}]}
    rows = [DOUBLE | {"draft": f"{DRAFTS[3]}\nprint(f(2))"}, program | {"draft": "def f(): return 1\nprint(f())"}]
    data = sagkit.load_data(
        Dataset.from_list([row | {"tests": json.dumps(row["tests"])} for row in rows]), language="python"
    )
    assert list(sagkit.Accept()(sagkit.Verify()(data))["train"]["target"]) == [DRAFTS[3], rows[1]["draft"]]


def test_a_copy_of_the_source_or_a_function_that_never_ran_does_not_pass(capsys):
    source = "def f(n: int):\n    return n + 1"
    drafts = [f"{source}  # same", f"def unused(): return y\n{source} + 0", f"{source} + 0"]
    data = data_of(repeats({"source": source, "target": ""}, drafts), "python:python")
    rows = sagkit.Pipeline([sagkit.Verify()])(data)["train"][:]
    assert rows["draft_verdict"] == ["unverified", "unverified", "passed"]
    assert "copy" in rows["draft_reason"][0] and "nothing calls: unused" in rows["draft_reason"][1]
    assert "Both the sources and the answers are in python" in capsys.readouterr().err


def test_a_row_that_stays_unanswered_says_why(needs):
    needs("g++")
    by_reference = {"source": "void twice(int& n) { n *= 2; }", "target": "", "draft_origin": "skipped"}
    rows = [by_reference, HALF | {"draft": "def halve(n): return int(n / 2)"}]
    steps = [sagkit.Verify(), sagkit.Accept(keep_unanswered=True)]
    skipped, renamed = sagkit.Pipeline(steps)(data_of(rows, "cpp:python"))["train"]
    assert "by reference" in skipped["target_reason"]
    assert [own["verdict"] for own in renamed["judged_drafts"]] == ["unverified"]


def test_a_draft_that_was_shown_all_its_tests_must_also_agree_with_the_answer(tmp_path):
    (tmp_path / "a.py").write_text(
        'def flip(s: str):\n    """Flip a text.\n\n    >>> flip("ab")\n    \'ba\'\n    """\n    return s[::-1]\n'
    )
    [row] = sagkit.extract(tmp_path, pairs="docstring")["train"]
    drafts = ["def flip(text): return 'ba'", "def flip(text): return ''.join(reversed(text))"]
    rows = verified(repeats(row, drafts))
    assert rows["draft_verdict"] == ["unverified", "passed"]
    assert rows["draft_reason"][0].endswith("answer: the results differ: for flip('('), expected '(' but got 'ba'")
    assert rows["draft_check"][1] == "1 test and the answer"
    assert verified(repeats(row, drafts), by="tests")["draft_verdict"] == ["passed", "passed"]
    assert sagkit.Reward(data_of([row]))([row["source"]] * 2, drafts) == [0, 1]


def test_a_static_method_must_not_need_an_object_and_a_private_one_may_be_hidden(needs):
    needs("javac")
    row = {"source": "class A { private static int next(int n) { return n % 7 == 0 ? 1 : 2; } }", "target": ""}
    heads = ["def next(self, n):", "@staticmethod\n    def _next(n):"]
    drafts = [f"class A:\n    {head}\n        return 1 if n % 7 == 0 else 2" for head in heads]
    rows = verified(repeats(row, drafts), "java:python")
    assert rows["draft_verdict"] == ["unverified", "passed"]
    assert "need an object: A.next" in rows["draft_reason"][0]


@pytest.mark.parametrize(
    ("source", "draft"),
    [
        (
            "bool f(int n) { return n > 0 && (n & (n - 1)) == 0; }",
            "import math\ndef f(n): return n > 0 and math.log(n, 2).is_integer()",
        ),
        (
            "long long f(long long a) { return a > 0 ? a / 1 : 0; }",
            "def f(a): return int(a / 1) if a > 0 else 0",
        ),
    ],
)
def test_a_draft_that_goes_through_floating_point_fails_on_a_large_number(needs, source, draft):
    needs("g++")
    assert verified([{"source": source, "target": "", "draft": draft}], "cpp:python")["draft_failure"] == ["edge_case"]


def test_the_figures_count_an_answer_once_and_a_reply_with_no_code_as_a_draft():
    answered = repeats(DOUBLE | {"target": DRAFTS[3]}, DRAFTS[:2])
    silent = DOUBLE | {"id": "silent", "source": "Write f.", "draft": "", "draft_origin": "failed"}
    skipped = DOUBLE | {"id": "skipped", "source": "f doubles.", "target": DRAFTS[3], "draft": ""}
    data = sagkit.Pipeline([sagkit.Verify(answers=True), sagkit.Accept()])(data_of([*answered, silent, skipped]))
    verify, accept = record_of(data)["steps"]
    drafts, fates = verify["summary"]["drafts"]["train"], accept["summary"]
    assert verify["summary"]["answers"]["train"]["programs"] == 2
    assert drafts["programs"] == fates["answers"] + fates["references"] + sum(fates["left_out"].values()) == 3
    assert accept["dropped"] == {"no_passing_draft": 1}
    assert [(stage.label, stage.sources, stage.lost) for stage in funnel(record_of(data))[1:3]] == [
        ("still need an answer", 2, {}),
        ("have a draft", 2, {}),
    ]


def test_doctests_are_examples_for_that_comparison_and_never_the_whole_check():
    def row(name, call, result, body):
        tests = [f"assert {name}({call}) == {result}"]
        source = f"Do it.\n\n>>> {name}({call})\n{result}\n\ndef {name}(v):"
        return {"source": source, "target": f"def {name}(v):\n    {body}", "tests": tests, "public_tests": tests}

    top = row("top", "[1, -2]", 1, "return max(v)")
    depth = row("depth", "None", 0, "return 0 if v is None else 1 + depth(v.next)")
    rows = verified([top | {"draft": "def top(v): return max(0, max(v))"}, depth | {"draft": "def depth(v): return 0"}])
    assert rows["draft_verdict"] == ["unverified", "unverified"]
    assert "but got 0" in rows["draft_reason"][0] and "cannot be compared" in rows["draft_reason"][1]
    assert sagkit.Reward(data_of([top, depth]))([depth["source"]], ["def depth(v): return 0"]) == [None]


@pytest.mark.parametrize(
    ("queries", "passed"),
    [
        (["a < 2", "a > 1", "a >= 2", "a > 1", "nonsense +"], [False, True, True, True, False]),
        (["a > 1", "a > 1", "a < 2", "nonsense +"], [False] * 4),
        (["a > 1", "a > 1"], [False] * 2),
    ],
)
def test_a_query_with_no_answer_passes_only_with_a_majority(queries, passed, tmp_path, needs):
    needs("bwrap")
    with closing(sqlite3.connect(database := tmp_path / "t.sqlite")) as connection:
        connection.executescript("CREATE TABLE t (a INTEGER); INSERT INTO t VALUES (1), (2), (3);")
    row = {"source": "the large ones", "target": "", "database": str(database)}
    rows = [row | {"draft": f"SELECT a FROM t WHERE {query}"} for query in queries]
    data = sagkit.load_data(Dataset.from_list(rows), language="sql")
    assert "passed" not in sagkit.Verify()(data)["train"]["draft_verdict"]
    judged = sagkit.Verify(vote=True)(data)["train"]
    assert [verdict == "passed" for verdict in judged["draft_verdict"]] == passed
    assert {row["draft_check"] for row in judged if row["draft_verdict"] == "passed"} <= {"a majority of 5 drafts"}


def test_a_long_check_says_how_far_it_is(monkeypatch, capsys):
    monkeypatch.setattr("sagkit.core.progress._LOG_EVERY_SECONDS", 0)
    verified([DOUBLE | {"draft": f"def f(x): return {factor} * x"} for factor in range(3)])
    assert "checking: 3/3" in capsys.readouterr().err
