import json
import os
import subprocess
import sys

import pytest
from codebleu import calc_codebleu

from sagkit import score

PROGRAMS = {
    "python": ("def f(a, b):\n    c = a + b  # sum\n    return c * 2", "def f(x, y):\n    z = x - y\n    return z"),
    "java": ("int f(int a) { int c = a + 1; return c * 2; }", "int f(int x) { int z = x; return z * 2; }"),
    "csharp": ("int F(int a) { var c = a + 1; return c * 2; }", "int F(int x) { var z = x; return z * 2; }"),
    "cpp": ("int f(int a) { int c; c = a + 1; return c * 2; }", "int f(int x) { int z; z = x; return z * 2; }"),
}
PARTS = ("ngram", "weighted_ngram", "syntax", "dataflow")


@pytest.mark.parametrize("language", PROGRAMS)
def test_ordinary_code_scores_as_in_the_package(language):
    reference, prediction = PROGRAMS[language]
    predictions, references = [prediction, reference], [reference, reference]
    theirs = calc_codebleu(references, predictions, language.replace("csharp", "c_sharp"))
    ours = score(predictions, references, language=language)
    assert ours["codebleu_parts"] == pytest.approx({part: 100 * theirs[f"{part}_match_score"] for part in PARTS})
    assert ours["codebleu"] == pytest.approx(100 * theirs["codebleu"])
    assert f"language:{language}|codebleu:pypi-0.7.0-adjusted" in ours["signature"]


@pytest.mark.parametrize("language", PROGRAMS)
def test_nothing_scores_0_and_any_reference_100(language):
    references = [PROGRAMS[language]]
    assert score([""], references, language=language)["codebleu"] == 0
    assert [score([code], references, language=language)["codebleu"] for code in references[0]] == [100, 100]


def test_the_packages_own_figure_keeps_its_faults():
    assert score([""], [PROGRAMS["python"][0]], language="python", unadjusted=True)["codebleu_unadjusted"] == 25


@pytest.mark.parametrize("code", ["x", "x.sort()", "print(1, 2)"])
def test_short_code_with_no_data_flow_matches_itself_and_says_so(code):
    scores = score([code], [code], language="python")
    assert (scores["codebleu"], scores["codebleu_parts"]["dataflow"]) == (100, None)
    assert scores["codebleu_rows"]["without_dataflow"] == 1
    assert score([""], [code], language="python")["codebleu"] == 0


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "".join(f"{' ' * depth}for i in a:\n" for depth in range(60)) + " " * 60 + "x = i"),
        ("java", "void f() {" + "while (a) {" * 60 + "x = y;" + "}" * 61),
        ("cpp", "int x = " + "(" * 20_000 + "1" + ")" * 20_000 + ";"),
        ("csharp", "/* " * 300_000),
    ],
    ids=["for", "while", "deep", "long"],
)
def test_degenerate_code_ends_and_is_counted(language, code):
    reference = PROGRAMS[language][0]
    scores = score([code, reference], [reference, reference], language=language)
    assert (scores["codebleu_rows"]["over_limit"], scores["codebleu_parts"]["dataflow"]) == (1, 50)


@pytest.mark.slow
def test_the_published_predictions_score_alike_under_every_hash_seed(shared):
    files = ["--predictions", shared / "predictions/roberta-java-cs.txt"]
    files += ["--references", shared / "codexglue-trans/test.java-cs.txt.cs"]
    command = [sys.executable, "-m", "sagkit", "score", *files, "--language", "c#", "--unadjusted", "--json"]
    one, other = (
        json.loads(subprocess.run(command, env={**os.environ, "PYTHONHASHSEED": seed}, capture_output=True).stdout)
        for seed in ("1", "2")
    )
    assert one == other
    assert one["codebleu_unadjusted"] == pytest.approx(81.98, abs=0.03)
    assert round(one["codebleu"], 2) == 82.03


def _real_code(shared, language):
    def lines(name):
        return [line.replace("§", "\n") for line in (shared / name).read_text("utf-8").splitlines()]

    def rows(name, key):
        return [json.loads(line)[key] for line in lines(name)]

    if language == "python":
        return lines("hearthstone/dev_hs.out") + rows("mbpp/mbpp.jsonl", "code")[:150] + lines("django/all.code")[:150]
    if language == "cpp":
        return rows("cpp-python/validation.jsonl", "source")
    return lines(f"codexglue-trans/valid.java-cs.txt.{'cs' if language == 'csharp' else 'java'}")[:300]


@pytest.mark.parametrize(
    ("language", "adjusted", "unadjusted"),
    [
        ("python", 63.8012175, 44.3138882),
        pytest.param("java", 63.8710296, 39.0234122, marks=pytest.mark.slow),
        pytest.param("csharp", 64.6973395, 43.5773276, marks=pytest.mark.slow),
        pytest.param("cpp", 67.6153339, 48.9984107, marks=pytest.mark.slow),
    ],
)
def test_real_code_whole_and_broken_scores_as_it_did_on_the_package(shared, language, adjusted, unadjusted):
    """The figures are those of sagkit at 91436a9, which ran the package's own code on tree-sitter 0.22."""
    code = _real_code(shared, language)
    predictions = [
        text if row % 3 else text[: len(text) // 2] + text[len(text) // 2 + 4 :] for row, text in enumerate(code)
    ]
    references = [[code[row - row % 2], code[row - 3]] for row in range(len(code))]
    scores = score(predictions, references, language=language, unadjusted=True, resamples=0)
    error = 0.05 if "|parser:" in scores["signature"] else 1e-6
    assert (scores["codebleu"], scores["codebleu_unadjusted"]) == pytest.approx((adjusted, unadjusted), abs=error)
