"""A run that translates code spends its budget on a guided search, and then on samples."""

import json
import re
from itertools import product

import datasets
import pytest

import sagkit
from sagkit.cli.display import show_trace
from sagkit.generators.drafter import Output
from sagkit.inference.proposers import guided_search
from sagkit.languages.faults import names_defined

SETTINGS = {
    "model.name": "scratch",
    "model.architecture": "llama",
    "model.dropout": 0,
    "precision": "fp32",
    "generator.steps": 60,
    "generator.batch_size": 12,
    "generator.learning_rate": 2e-3,
    "selection.rows": 2,
}


def pair(name, sign, number):
    source = f"int f(int {name}) {{ return {name} {sign} {number}; }}"
    return {"source": source, "target": f"def f({name}):\n    return {name} {sign} {number}"}


ROWS = [pair(*parts) for parts in product("abcde", "+-*", range(2, 7))]
SOURCE, ANSWER = ROWS[9].values()
IMPOSSIBLE = ["assert f(1) is None"]


@pytest.fixture(scope="module")
def run(trained_once, needs):
    needs("bwrap")
    splits = {"train": ROWS[2:], "validation": ROWS[:2]}
    data = datasets.DatasetDict({split: datasets.Dataset.from_list(rows) for split, rows in splits.items()})
    return trained_once("guided", "seq2seq", sagkit.load_data(data, language="cpp:python"), settings=SETTINGS)


def tried(run, tests, **options):
    [trace] = run.trace(SOURCE, public_tests=tests, **options)
    return [own.attempt for own in trace.rounds]


@pytest.fixture
def finds(monkeypatch):
    """Makes the beam search find the given answers in 50 tokens, and returns the sources that it is then asked."""

    def patch(*answers):
        asked = []

        def search(self, prompts):
            asked.extend(prompt.source for prompt in prompts)
            return [guided_search._Found(list(answers), 50) for _ in prompts]

        monkeypatch.setattr(guided_search.GuidedSearch, "_beam_search", search)
        return asked

    return patch


def test_the_search_mends_a_first_draft_that_strays(run, monkeypatch):
    draft = type(run.generator).draft

    def straying(self, prompts, sampling):
        return [own._replace(text="def f(a):\n    return a") for own in draft(self, prompts, sampling)]

    monkeypatch.setattr(type(run.generator), "draft", straying)
    assert [own.code for own in tried(run, ["assert f(10) == 4"], budget=2)] == ["def f(a):\n    return a", ANSWER]


def test_new_sound_answers_go_first_and_samples_spend_the_rest(run, finds):
    [greedy], sound = run.generate(SOURCE), [f"def f(a):\n    return {number}" for number in range(4)]
    asked = finds(greedy, "def f(:", "", "def f(a):\n    return INT_MAX", sound[0], *sound)
    guided, sampled = tried(run, IMPOSSIBLE, budget=6), tried(run, IMPOSSIBLE, budget=6, resample=True)
    assert [own.code for own in guided] == [greedy, *sound[:3], *(own.code for own in sampled[4:])]
    assert [own.tokens for own in guided[1:4]] == [50, 0, 0] and asked == [SOURCE]
    assert [own.searched for own in guided] == [False, True, True, True, False, False]


def test_a_search_that_finds_nothing_is_still_counted(run, finds):
    finds()
    guided, sampled = tried(run, IMPOSSIBLE, budget=2), tried(run, IMPOSSIBLE, budget=2, resample=True)
    assert (guided[1].code, guided[1].tokens) == (sampled[1].code, sampled[1].tokens + 50)


def test_nothing_is_searched_for_a_row_that_passes_or_has_no_tests(run, finds):
    asked = finds()
    assert run.generate([SOURCE] * 2, public_tests=[["assert f"], None]) == run.generate([SOURCE] * 2) and not asked


def test_a_function_of_the_same_file_is_not_imported(run, finds):
    finds(code := "def f(a):\n    return gcd(a, 6)")
    assert tried(run, IMPOSSIBLE, budget=2)[1].code == f"from math import gcd\n{code}"
    with names_defined(["gcd"]):
        assert tried(run, IMPOSSIBLE, budget=2)[1].code == code


@pytest.mark.parametrize(("options", "search"), [({}, "guided"), ({"resample": True}, "resample")])
def test_the_signature_names_the_search(run, options, search):
    rows = datasets.Dataset.from_list([ROWS[9] | {"public_tests": IMPOSSIBLE}])
    data = sagkit.load_data(datasets.DatasetDict(test=rows), language="cpp:python")
    assert f"|budget:2|search:{search}|" in sagkit.evaluate(run, data, budget=2, resamples=0, **options)["signature"]


def test_a_trace_folds_repeats_and_credits_the_round_that_wrote_the_answer(run, finds, capsys):
    finds("def f(:")
    show_trace(run.trace(SOURCE, public_tests=IMPOSSIBLE, budget=3, temperature=0.001)[0])
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("searched", "(the same as in round 0)", "(after round 0)"))


def test_a_source_over_the_input_limit_gets_no_draft_and_the_true_reason(run):
    sources = [SOURCE, SOURCE.replace("return", "a = a + 2; " * 400 + "return")]
    rows = datasets.Dataset.from_list([{"source": source, "tests": ["assert f"]} for source in sources])
    steps = sagkit.Pipeline([sagkit.Sag(model=run, budget=2), sagkit.Verify()])
    short, long = steps(sagkit.load_data(rows, language="cpp:python"))["train"]
    assert short["draft_verdict"] == "passed" and (long["draft"], long["draft_origin"]) == (None, "too long")
    assert long["draft_reason"] == "the source is longer than the model's input limit"


CRASHES, WRONG = "def f(a):\n    return 4 if a == 10 else a.size", "def f(a):\n    return a"
FITS_THE_TEST = "def f(a):\n    return 4"


@pytest.fixture
def writes(run, finds, monkeypatch, needs):
    """Makes the run write the given programs in turn."""
    needs("g++")

    def patch(first, *later):
        finds(*later)
        monkeypatch.setattr(
            type(run.generator), "draft", lambda self, prompts, _: [Output(first, False, False)] * len(prompts)
        )

    return patch


def test_verify_goes_on_past_a_candidate_that_only_passes_the_public_tests(run, writes):
    writes(FITS_THE_TEST, ANSWER)
    assert run.generate(SOURCE, public_tests=["assert f(10) == 4"]) == [FITS_THE_TEST]
    first, second = tried(run, ["assert f(10) == 4"], verify=True)
    assert first.verdict == "wrong_answer" and re.search(r"for f\(-?\d+\), expected -?\d+ but got 4", first.finding)
    assert (second.code, second.verdict) == (ANSWER, "passed") and "the same on" in second.finding


def test_verify_needs_no_public_tests_and_gives_each_row_its_verdict(run, writes, cli, tmp_path):
    writes(WRONG, ANSWER)
    rows = {"right": SOURCE, "wrong": SOURCE.replace("return", "return 9 +"), "broken": "int f(int a) { return b; }"}
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"id": key, "source": rows[key]}) + "\n" for key in rows))
    done = cli("generate", run.path, "--input", "in.jsonl", "--verify", "--budget", 2)
    answers = list(map(json.loads, done.stdout.splitlines()))
    assert [row["verification"]["verdict"] for row in answers] == ["agrees", "differs", "unverified"]
    assert answers[0]["prediction"] == ANSWER and not any("passed_public_tests" in row for row in answers)
    assert "broken: the source does not compile" in done.stderr and "no public tests" not in done.stderr
    assert "1 of 3 answer(s) agree, 1 differ (0 only at the edges) and 1 are unverified" in done.stderr


def test_the_list_of_candidates_has_their_verdicts(run, writes, cli):
    writes(WRONG, ANSWER)
    command = "generate", run.path, SOURCE, "--list"
    listed = json.loads(cli(*command, "--verify", "--json").stdout)["candidates"]
    assert [(own["code"], own["verdict"]) for own in listed] == [(ANSWER, "passed"), (WRONG, "wrong_answer")]
    assert re.search(r"passed.*wrong answer", cli(*command, "--test", "assert f(10) == 4").stdout, re.DOTALL)
    assert "verdict" not in json.loads(cli(*command, "--json").stdout)["candidates"][0]


def test_python_is_warned_of_an_answer_that_is_known_to_fail(run, writes, capsys):
    writes(FITS_THE_TEST)
    [trace] = run.trace(SOURCE, public_tests=["assert f(10) == 4"], verify=True, budget=1)
    assert trace.passed and "0 of 1 answer(s) agree, 1 differ" in capsys.readouterr().err
    run.generate(SOURCE, public_tests=IMPOSSIBLE, budget=1)
    assert "1 of 1 answer(s) still fail their public tests" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("programs", "tests", "best"), [((WRONG, CRASHES), ["assert f(10) == 4"], CRASHES), (("", CRASHES), None, CRASHES)]
)
def test_if_none_agrees_the_answer_is_the_one_that_got_furthest(run, writes, programs, tests, best):
    writes(*programs)
    assert run.generate(SOURCE, public_tests=tests, verify=True, budget=2) == [best]


def test_a_difference_on_edge_cases_alone_ends_the_search_and_is_named(run, writes):
    writes("def f(a):\n    return a // 2")
    [trace] = run.trace("int f(int a) { return a / 2; }", verify=True)
    assert len(trace.rounds) == 1 and re.search(
        r"differs only at the edges.*f\(-\d+\)", trace.rounds[0].attempt.finding
    )
    assert trace.as_json()["verification"].items() >= {"verdict": "differs", "at_edges": True}.items()


def test_a_candidate_that_lacks_one_of_two_functions_does_not_end_the_search(run, writes):
    writes(ANSWER, whole := f"{ANSWER}\ndef g(a):\n    return a + 2")
    assert run.generate(f"{SOURCE} int g(int a) {{ return a + 2; }}", verify=True, budget=2) == [whole]


def test_a_source_that_cannot_be_run_is_named_and_falls_back_on_its_public_tests(run, writes, capsys):
    writes(WRONG, FITS_THE_TEST)
    broken = "int f(int a) { return missing(a); }"
    assert run.generate(broken, public_tests=["assert f(10) == 4"], verify=True) == [FITS_THE_TEST]
    assert "Input 1: the source does not compile" in capsys.readouterr().err
    with pytest.raises(sagkit.SagkitError, match=r"No source can be verified.*\nInput 1: the source does not compile"):
        run.generate(broken, verify=True)


def test_verify_reads_neither_the_hidden_tests_nor_the_answer(run, writes):
    writes(WRONG, ANSWER)
    rows = datasets.Dataset.from_list([{"source": SOURCE, "target": WRONG, "tests": ["assert f(3) == 3"]}])
    data = sagkit.load_data(datasets.DatasetDict(test=rows), language="cpp:python")
    result = sagkit.evaluate(run, data, verify=True, resamples=0)
    assert result["predictions"][0]["prediction"] == ANSWER
    assert "|ran:public_tests+source|budget:8|search:guided|" in result["signature"]


def test_verify_refuses_what_is_no_translation(run):
    with pytest.raises(sagkit.SagkitError, match="needs a translation between two of"):
        run.generate(SOURCE, verify=True, language="python:python")


@pytest.fixture(scope="module")
def repairing(trained_once, run):
    settings = SETTINGS | {"repair.enabled": True, "repair.retrieves": False, "repair.held_out": 8, "repair.epochs": 2}
    return trained_once("guided-repair", "isagwr", run.data, settings=settings | {"generator.steps": 20})


@pytest.mark.parametrize(
    ("options", "search"), [({}, "guided"), ({"repair": True}, "repair"), ({"masks": "random"}, "repair")]
)
def test_a_translating_run_repairs_on_a_budget_only_if_asked(repairing, options, search):
    rows = datasets.Dataset.from_list([ROWS[9] | {"public_tests": IMPOSSIBLE}])
    data = sagkit.load_data(datasets.DatasetDict(test=rows), language="cpp:python")
    result = sagkit.evaluate(repairing, data, budget=2, resamples=0, **options)
    assert f"|search:{search}|" in result["signature"]
    assert bool(result["predictions"][0]["rounds"][1]["mask_spans"]) == (search == "repair")


def test_a_row_with_no_tests_is_still_repaired_beside_one_that_is_searched(repairing, finds, monkeypatch):
    finds("def f(a):\n    return 0")
    monkeypatch.setattr(repairing, "threshold", 1)
    searched, repaired = repairing.trace([SOURCE] * 2, public_tests=[IMPOSSIBLE, None], rounds=1, budget=2)
    assert searched.rounds[1].attempt.searched and repaired.rounds[1].mask_spans
    assert repaired == repairing.trace(SOURCE, rounds=1)[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"budget": 2}, "trained with repair.enabled"), ({"budget": 2, "resample": True}, "Leave one out")],
)
def test_repair_is_refused_where_it_cannot_be_had(run, options, message):
    with pytest.raises(sagkit.SagkitError, match=message):
        run.generate(SOURCE, public_tests=IMPOSSIBLE, repair=True, **options)
