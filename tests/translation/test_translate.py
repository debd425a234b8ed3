import io
import json
import runpy
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from source_trees import printed, statuses, tree

import sagkit
from sagkit.data.schema.record import with_record
from sagkit.inference.calibration import Calibration, Signals
from sagkit.languages.form import SourceForm
from sagkit.languages.layout import moved_spans, readable
from sagkit.languages.outline import FUNCTION, functions_of, outline, walk
from sagkit.languages.tokens import token_texts
from sagkit.translation.assembly import assembled
from sagkit.translation.checks import Checker, Guidance
from sagkit.translation.commenting import as_read, commented
from sagkit.translation.discovery import SourceFile
from sagkit.translation.run_translator import FileAnswers, FileVerifier, Job
from sagkit.translation.source_file import FileWork

# The run learns these by heart. `less` has a wrong answer twice and the right one once.
LEARNT = [
    ("int twice(int n) { return 2 * n; }", "def twice(n):\n    return 2 * n"),
    ("int four(int n) { return twice(twice(n)); }", "def four(n):\n    return twice(twice(n))"),
    ("int root(int n) { return sqrt(n); }", "import math\ndef root(n):\n    return math.isqrt(n)"),
    ("int next(int n) { return n + 1; }", "def next(n):\n    return n + 2"),
    ("int bad(int n) { return n; }", "def bad(n):\n    return (n"),
    ("int old(int n) { return n * n; }", "from fractions import gcd\ndef old(n):\n    return n * n"),
    ("int top(Node* n) { return n->v; }", "def top(n):\n    return n.v"),
    *(("int less(int n) { return n - 1; }", f"def less(n):\n    return n {sign} 1") for sign in "++-"),
]
GOOD = """\
#include <cmath>
#include "util/twice.h"

// Four <b>times</b>.
int four(int n)
{
    return twice( twice(n) );  // again
}

int root(int n) {
    return std::sqrt(n);
}
"""
TWICE = "#pragma once\nint twice(int n) { return 2*n; }\n"
MIXED = "struct Node { int v; };\n" + "\n".join(source for source, _ in [*LEARNT[:2], *LEARNT[3:7]])


@pytest.fixture(scope="session")
def translator(splits, trained_once):
    rows = [(source, target, str(number)) for number, (source, target) in enumerate(LEARNT)]
    data = splits(train=rows * 8, validation=[("int one() { return 1; }", "def one():\n    return 1", "v")])
    data = with_record(data, {"source_language": "cpp", "target_language": "python"})
    settings = {"precision": "fp32", "model.dropout": 0, "generator.epochs": 25, "model.max_input_tokens": 64}
    settings["selection.keep_best"] = False
    return trained_once("cpp-translator", "seq2seq", data, model="scratch", settings=settings)


def test_a_tree_is_mirrored_and_nothing_is_dropped(translator, cli, tmp_path):
    long = f"int big(int n) {{ return {' + '.join('n' * 80)}; }}"
    files = {"a.cpp": "\ufeff" + GOOD.replace("\n", "\r\n"), "util/twice.h": TWICE, "long.cc": long, "notes.txt": "x"}
    tree(tmp_path / "src", files | {"broken.cpp": "int ( { ) ]", "binary.cpp": b"\0\xff"})
    ended = cli("translate", translator.path, "src", "-o", "out", "--json")
    result, out = json.loads(ended.stdout), tmp_path / "out"
    assert statuses(result) == dict.fromkeys(["four", "root", "twice"], "unverified")
    assert (ended.returncode, result["counts"]["not translated"], result["skipped"]) == (3, 3, ["notes.txt"])
    written = (out / "a.py").read_text()
    assert written.startswith("from util.twice_h import twice\nimport math\n")
    assert "# Four <b>times</b>.\ndef four" in written
    assert printed(out, "import a; print(a.root(17), a.four(3))") == "4 12"
    assert "limit of 64 tokens" in (text := (out / "long.py").read_text()) and f"# {long}" in text
    assert "# int ( { ) ]" in (out / "broken.py").read_text() and (out / "util/twice_h.py").exists()
    both = ["translate", translator.path, "src/a.cpp", "src/util", "-o", "two"]
    assert (cli(*both).returncode, cli(*both, "--fail-on", "unverified").returncode) == (0, 3)
    alone = cli("translate", translator.path, "src/a.cpp", "-o", "one")
    assert alone.returncode == 3 and "undefined name 'twice'" in alone.stdout


def test_only_what_changed_is_redone_and_nothing_is_written_over(translator, tmp_path, monkeypatch):
    source, out, asked = tree(tmp_path / "src", {"a.cpp": GOOD, "b.cpp": TWICE}), tmp_path / "out", []
    first, answer = sagkit.translate(translator, source, out), translator.answer
    monkeypatch.setattr(translator, "answer", lambda sources, plan: asked.extend(sources) or answer(sources, plan))
    assert sagkit.translate(translator, source, out) == first | {"reused": 2}
    tree(source, {"a.cpp": GOOD + LEARNT[3][0]})
    assert sagkit.translate(translator, source, out)["reused"] == 1
    assert asked == [LEARNT[3][0]]
    tree(out, {"a.py": "mine"})
    sagkit.translate(translator, source, out)
    tree(source, {"a.cpp": GOOD})
    with pytest.raises(sagkit.SagkitError, match="has been edited"):
        sagkit.translate(translator, source, out)
    tree(source, {"b.py": "mine"})
    with pytest.raises(sagkit.SagkitError, match="already exists"):
        sagkit.translate(translator, source, source)
    assert (out / "a.py").read_text() == (source / "b.py").read_text() == "mine"
    with pytest.raises(sagkit.SagkitError, match="translates cpp to python"):
        sagkit.translate(translator, source, out, pair="java:python")


@pytest.fixture(scope="module")
def checked(translator, needs, built_once):
    needs("bwrap", "g++")

    def build(folder):
        tree(folder / "src", {"a.cpp": f"{MIXED}\nnamespace my {{ {LEARNT[-1][0]} }}\nint x = 1; // </pre><script>\n"})
        tree(folder / "src", {"b.cpp": f"namespace lone {{ {LEARNT[6][0]} }}"})  # Its Node is declared nowhere.
        result = sagkit.translate(translator, folder / "src", folder / "out", verify=True)
        (folder / "result.json").write_text(json.dumps(result))

    folder = built_once("verified-translation", build)
    return json.loads((folder / "result.json").read_text()), folder / "out"


def test_verifying_gives_each_status_and_mends(checked):
    result, out = checked
    expected = dict.fromkeys(["twice", "four", "my.less", "old", "top"], "verified") | {"bad": "does not compile"}
    [unloadable] = result["files"][0]["untranslated"]
    assert unloadable["text"] == "from fractions import gcd" and "ImportError" in unloadable["reason"]
    assert statuses(result) == expected | {"next": "differs", "lone.top": "unverified"}
    functions = {function["name"]: function for function in result["files"][0]["functions"]}
    assert functions["my.less"]["candidates"] == 2 and functions["next"]["finding"]["input"] == "next(1)"
    assert functions["next"]["confidence"] == 0 and functions["next"]["doubtful_spans"]
    assert functions["four"]["confidence"] > functions["twice"]["confidence"] / 2  # Its helper is no undefined name.
    module = runpy.run_path(out / "a.py")
    assert (module["four"](2), module["less"](2), "bad" in module) == (8, 1, False)
    assert (module["x"], module["Node"]().v, module["Node"](5).v) == (1, 0, 5)


def test_a_source_that_an_empty_function_matches_is_no_test(needs):
    needs("bwrap")
    text = "def idle(n):\n    n += 1\ndef show(n):\n    print(n)\n"
    work = FileWork(SourceFile("a.py", "a.py", text), "python", "python")
    checker = Checker("python", "python", sagkit.Execution(), 0, Guidance())
    checker.observe([work])
    verifier = FileVerifier(checker, [Job(FileAnswers(work, SourceForm()), part) for part in work.functions])
    codes = ["def show(n): pass", "def show(n): print(n)", "def show(n):\n    print(n + 0 // n)"]
    empty, silent, right, crash = verifier.verify([(0, "def idle(n): pass"), *((1, code) for code in codes)])
    assert (verifier.has_tests(0), empty, silent.verdict, right.verdict) == (False, None, "wrong_answer", "passed")
    assert (crash.verdict, crash.counterexample, crash.at_line) == ("runtime_error", "show(0)", 2)


@pytest.mark.parametrize("width", [1280, 380])
def test_the_page_in_a_browser(checked, browser, width):
    page = browser(checked[1] / "sagkit.html", width)
    shown = (
        "[...document.querySelectorAll('article')].filter(a => a.offsetHeight).map(a => a.firstElementChild.innerText)"
    )
    assert page(shown) == ["does not compile", "differs", "unverified", *["verified"] * 5]
    assert page("[document.scripts.length, document.documentElement.scrollWidth <= innerWidth]") == [0, True]
    tops = page("[...document.querySelectorAll('article:first-of-type pre')].map(one => one.offsetTop)")
    assert (tops[0] == tops[1]) == (width > 1000)
    page("document.querySelector('label.s3').click()")
    assert "verified" not in page(shown)


def test_standard_input_and_confidence(translator, cli, monkeypatch, tmp_path):
    def piped(text, *arguments):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return cli(arguments[0], translator.path, *arguments[1:])

    assert piped(TWICE, "translate", "-").stdout.endswith(LEARNT[0][1] + "\n")
    lines = piped(f"{LEARNT[0][0]}\n{LEARNT[-1][0]}\n", "generate", "--input", "-", "--list").stdout
    sure, unsure = map(json.loads, lines.splitlines())
    assert sure["prediction"] == LEARNT[0][1] and 1 >= sure["confidence"] > unsure["confidence"] > 0
    [(start, end)] = unsure["candidates"][0]["doubtful_spans"]
    assert unsure["prediction"][start:end] == "+"
    assert (
        json.loads(piped(json.dumps({"source": LEARNT[0][0]}), "generate", "--input", "-").stdout)["source"]
        == LEARNT[0][0]
    )
    assert "Standard input is empty" in piped("", "generate", "--input", "-").stderr
    tree(tmp_path, {"a.cpp": TWICE})
    assert "a.cpp is taken as the source itself" in cli("generate", translator.path, "a.cpp").stderr


def test_calibration_finds_the_rate_of_each_kind_of_answer():
    sure, unsure = Signals(-0.1, None, False, ()), Signals(-3, None, False, ())
    right = [True] * 350 + [False] * 150 + [True] * 50 + [False] * 450
    fitted = Calibration.fitted([sure] * 500 + [unsure] * 500, right, by_tests=True)
    assert [fitted.confidence(sure), fitted.confidence(unsure)] == pytest.approx([0.7, 0.1], abs=0.01)
    assert 0.9 < Calibration.fitted([sure] * 20, [True] * 20, by_tests=False).confidence(sure) < 1


JAVA = """\
package a;
public class Box<T> extends Base {
    private int size;
    /** Doc. */
    @Override
    public int grow(final int[] by, String... names) {
        // more
        if (size>0) { return size >> 1; }
        return "a  b".length();
    }
    static class Inner { Inner() { } }
}
"""


def test_a_class_keeps_its_shape_from_java_to_csharp():
    parts = outline(JAVA, "java")
    grow, inner = (part for part in walk(parts) if part.kind == FUNCTION)
    assert (grow.full_name, grow.line, inner.full_name) == ("Box.grow", 5, "Box.Inner.Inner")
    assert [parameter.name for parameter in grow.parameters] == ["by", "names"]
    form = SourceForm.of(["public int f(int a) {if (a > 0) {return a;}return g(a);}"] * 3, "java")
    assert form.applied(grow.text, "java").endswith(') {if (size > 0) {return size >> 1;}return "a  b".length();}')
    code = readable("int Grow(){int[] a = {1, 2};for (;;){if (x){y();}else{break;}}return 1;}", "csharp")
    assert code.split("\n")[1:6] == [
        "    int[] a = {1, 2};",
        "    for (;;) {",
        "        if (x) {",
        "            y();",
        "        } else {",
    ]
    work = FileWork(SourceFile("Box.java", "Box.cs", JAVA), "java", "csharp")
    text = assembled(work, {grow: code}, {inner: ("left", inner.text)})
    assert [part.full_name for part in functions_of(text, "csharp")] == ["Box.Grow"]
    assert "    public int size = 0;" in text and "        // Inner() { }" in text


@pytest.mark.parametrize(("call", "imported"), [("log(n)", "floor"), ("std::log(n)", "floor, log")])
def test_the_users_own_functions_are_not_imported_from_the_library(call, imported):
    source = f"int gcd(int a) {{ return a; }}\nint f(int n) {{ return gcd(floor({call})); }}"
    texts = {"util_h.py": "def log(n):\n    return n\n"}
    work = FileWork(SourceFile("use.cpp", "use.py", source), "cpp", "python", ("util_h.py",), texts=texts)
    code = "def f(n):\n    return gcd(floor(log(n)))"
    text = assembled(work, {work.functions[1]: f"from math import gcd\nfrom math import floor, log\n{code}"}, {})
    assert text == f"from math import {imported}\n\n\n{code}\n"


TOKENS = st.lists(
    st.sampled_from(["a", "1", "+", "++", "-", ">", ">>", "=", "{", "}", "(", ")", ";", '"; {"', " ", "*"])
)


@given(TOKENS)
def test_form_and_layout_change_only_white_space(tokens):
    code, form = "".join(tokens).strip(), SourceForm.of(["a+ +a>1> >a;{a=-1;}a- -a;"] * 3, "cpp")
    formed, laid_out = form.applied(code, "cpp"), readable(code, "cpp")
    assert token_texts(formed, "cpp") == token_texts(laid_out, "cpp") == token_texts(code, "cpp")
    assert formed.count(">>") == code.count(">>")
    assert all(
        laid_out[start:end] == code[-1] for start, end in moved_spans([(len(code) - 1, len(code))], code, laid_out)
    )


@given(st.text("a\\u0\n\r\x0c\u2028*/"), st.sampled_from(["python", "cpp", "java"]))
def test_text_cannot_leave_its_comment(text, language):
    comment = commented(text, language)
    assert all(line.startswith(("#", "//")) for line in comment.splitlines())
    assert {"python": True, "cpp": "\\\n" not in comment + "\n", "java": "\\u" not in comment}[language]


@given(st.lists(st.sampled_from(["coding", ":", "=", " ", "\n", "\r", "\f", "\0", "\ufeff", "latin-1", "utf-8", "x"])))
@example([" Huffman coding: builds the tree"])
@example(["a\n", "coding=utf-8-x", " coding: latin-1"])
def test_no_comment_changes_how_python_reads_the_file(words):
    module = {}
    exec(as_read(f"{commented(''.join(words), 'python')}\nword = 'café'", "python").encode(), module)
    assert module["word"] == "café"


def test_two_commands_on_one_folder_keep_both_records(translator, tmp_path):
    tree(tmp_path / "src", {"a.cpp": TWICE, "b.cpp": LEARNT[2][0]})
    runs = {name: sagkit.load_run(translator.path) for name in ("a.cpp", "b.cpp")}
    assert all(run.generator for run in runs.values())
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: sagkit.translate(runs[name], tmp_path / "src" / name, tmp_path / "out"), runs))
    assert sorted(json.loads((tmp_path / "out/sagkit.json").read_text())["files"]) == ["a.py", "b.py"]
