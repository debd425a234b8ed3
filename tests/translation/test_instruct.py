"""Translating with an instruct model, whose answers a loopback server replays."""

import json
import re
import time
from dataclasses import replace

import pytest
from source_trees import printed, reasons, statuses, tree

import sagkit
from sagkit.execution.differential.tester import DifferentialTester
from sagkit.execution.verdicts import Verdict

WEEKS = """\
// Huffman coding: builds the tree
const int WEEK = 7;
int twice(int n) { return 2 * n; }
int days(int weeks) { return weeks * WEEK; }
"""
TWICE, DAYS = "def twice(n):\n    return 2 * n\n", "def days(weeks):\n    return weeks * WEEK\n"
RIGHT = f"# Huffman coding: builds the tree\nWEEK = 7\n{TWICE}{DAYS}"
BOTH = dict.fromkeys(["twice", "days"], "verified")


def test_the_command_needs_no_run_and_writes_a_module_that_loads(replay, cli, tmp_path, needs):
    needs("bwrap", "g++")
    tree(tmp_path / "src", {"a.cpp": WEEKS})
    replay.answers[:] = [RIGHT]
    command = ["translate", "--server", replay.url, "src", "--pair", "cpp:python", "-o", "out"]
    ended = cli(*command)
    assert (ended.returncode, "Nothing was run" in ended.stdout, "%" in ended.stdout) == (0, True, False)
    assert WEEKS.strip() in replay.asked[0] and replay.bodies[0]["max_tokens"] == 4096
    result = json.loads(cli(*command, "--verify", "--model", "other", "--json").stdout)
    assert statuses(result) == BOTH and replay.bodies[-1]["model"] == "other"
    assert [function["confidence"] for function in result["files"][0]["functions"]] == [None, None]
    assert printed(tmp_path / "out", "import a; print(a.days(2))") == "14"
    assert "confidence" not in (tmp_path / "out/sagkit.html").read_text()
    assert "1 unchanged" in cli(*command, "--verify", "--model", "other").stdout and len(replay.asked) == 2
    assert "--pair" in cli(*command[:4], "-o", "out").stderr and "Name a run" in cli("translate", "src").stderr


def test_the_model_is_shown_each_fault_and_no_repair_loses_a_verified_function(translate, replay):
    wrong = RIGHT.replace("* WEEK", "* WEEK + 1")
    trade = RIGHT.replace("2 * n", "3 * n")
    result = translate({"a.cpp": WEEKS}, f"import nothing\n{wrong}", wrong, trade, RIGHT, verify=True)
    assert "`import nothing`: ModuleNotFoundError" in replay.asked[1]
    assert all(re.search(r"days differs: .* for days\(-?\d+\), expected", message) for message in replay.asked[1:])
    assert "3 * n" not in replay.asked[3]
    assert statuses(result) == BOTH and result["files"][0]["functions"][0]["candidates"] == len(replay.asked) == 4


def test_the_best_candidate_is_kept_when_the_budget_ends(translate, replay, tmp_path):
    first = f"WEEK = 8\n{TWICE}{DAYS}"
    result = translate({"a.cpp": WEEKS}, first, f"WEEK = 7\n{DAYS}", "def (", verify=True, budget=3)
    assert statuses(result) == BOTH | {"days": "differs"} and len(replay.asked) == 3
    assert (tmp_path / "out/a.py").read_text() == first


def test_what_is_lacking_is_listed_and_fails(replay, cli, tmp_path):
    source = (
        WEEKS + "enum Day { MON, TUE };\nstruct Span { int first, last; };\nint twice(int a, int b) { return a; }\n"
    )
    tree(tmp_path / "src", {"a.cpp": source})
    replay.answers[:] = [f"MON = 0\nclass Span:\n    first: int\n{TWICE}{DAYS}"]
    ended = cli("translate", "--server", replay.url, "src", "--pair", "cpp:python", "-o", "out", "--json", "--budget=2")
    result = json.loads(ended.stdout)
    lacks = [f"the translation lacks the {what}" for what in ("constant WEEK", "enum Day", "field last")]
    assert (ended.returncode, reasons(result)) == (3, [*lacks, "the translation has no twice"])
    assert statuses(result) == {"twice": "unverified", "days": "does not compile"}
    assert "lacks the constant WEEK" in replay.asked[1]


@pytest.mark.parametrize(
    "broken",
    [
        "def days(weeks):\n    return (weeks\n",
        "@cache()\ndef days(weeks):\n    return 1\n",
        "def days(w=1 / 0): pass\n",
    ],
)
def test_what_breaks_the_module_is_commented_out(translate, tmp_path, broken):
    result = translate({"a.cpp": WEEKS}, f"WEEK = 7\n{broken}{TWICE}", verify=True, budget=1)
    assert statuses(result) == BOTH | {"days": "does not compile"}
    assert printed(tmp_path / "out", "import a; print(a.twice(2), hasattr(a, 'days'))") == "4 False"


@pytest.mark.parametrize(("target", "text"), [("csharp", "string"), ("java", "String")])
def test_a_compiled_target_is_judged_as_it_is_written(translate, tmp_path, target, text):
    answer = f"class A {{\n  static int WEEK = 7;\n  static int twice(int n) {{ return 2 * n; }}\n  static int days(int w) {{ {text} s = w; return w; }}\n}}"  # fmt: skip  # noqa: E501
    result = translate({"a.cpp": WEEKS}, answer, pair=f"cpp:{target}", verify=True, budget=1)
    assert statuses(result) == BOTH | {"days": "does not compile"} and not reasons(result)
    assert "  // static int days" in (tmp_path / "out" / result["files"][0]["output"]).read_text()


OVERLOADS = """\
#include <string>
int size(int n) { return n + 1; }
int size(std::string s) { return s.size(); }
long size(long n) { return n + 2; }
int size(int a, int b) { return a - b; }
"""


def test_overloads_that_the_model_left_apart_are_dispatched_or_renamed(translate, tmp_path):
    bodies = [("n", "n + 1"), ("s", "len(s)"), ("n", "n + 2"), ("a, b", "a - b")]
    answer = "".join(f"def size({names}):\n    return {value}\n" for names, value in bodies)
    functions = translate({"a.cpp": OVERLOADS}, answer, verify=True)["files"][0]["functions"]
    assert [function["status"] for function in functions] == ["verified"] * 4
    assert functions[2]["reason"].endswith("it is named size_3")
    assert printed(tmp_path / "out", "from a import *; print(size(1), size('abc'), size(5, 1), size_3(1))") == "2 3 4 3"


def test_each_overload_of_a_merged_function_gets_its_own_verdict(translate):
    answer = "def size(a, b=None):\n    return a - b if b is not None else len(a) if isinstance(a, str) else a + 1"
    functions = translate({"a.cpp": OVERLOADS}, answer, verify=True, budget=1)["files"][0]["functions"]
    assert [function["status"] for function in functions] == ["verified", "verified", "differs", "verified"]


def test_a_file_imports_the_files_that_it_needs_and_is_redone_with_them(translate, replay, tmp_path):
    files = {"main.cpp": '#include "lib/two.h"\nint four(int n) { return twice(twice(n)); }\n'}
    files["lib/two.h"] = "#pragma once\ninline int twice(int n) { return 2 * n; }\n"
    answers = TWICE, "def four(n):\n    return twice(twice(n))"
    assert translate(files, *answers, verify=True)["counts"]["verified"] == 2
    assert "the module lib.two_h" in replay.asked[1] and "def twice(n): ..." in replay.asked[1]
    assert printed(tmp_path / "out", "import main; print(main.four(2))") == "8"
    assert translate(files, *answers, verify=True)["reused"] == 2
    assert translate(files | {"lib/two.h": files["lib/two.h"] + "\n"}, *answers, verify=True)["reused"] == 0


def test_classes_are_verified_across_files_and_a_dataclass_has_a_constructor(translate):
    span = "public class Span { int first, last; Span(int first, int last) { this.first = first; this.last = last; }"
    files = {"Span.java": f"{span} int width() {{ return Spans.gap(first, last); }} }}"}
    files["Spans.java"] = (
        "public class Spans { private Spans() {} static int gap(int a, int b) { return a < b ? 1 : 0; } }"
    )
    fields = "@dataclass\nclass Span:\n    first: int\n    last: int\n"
    answers = (
        "def gap(a, b):\n    return int(a < b)",
        f"{fields}    def width(self):\n        return Spans.gap(self.first, self.last)",
    )
    result = translate(files, *answers, pair="java:python", verify=True, budget=1)
    assert (statuses(result), reasons(result)) == (
        dict.fromkeys(["Span.Span", "Span.width", "Spans.gap"], "verified"),
        [],
    )


def test_a_java_enum_is_sent_whole_and_looked_for_by_its_constants(translate, replay):
    files, method = {"E.java": "enum E { A, B; int one() { return 1; } }"}, "    def one(self):\n        return 1"
    result = translate(files, f"class E(Enum):\n    A = 0\n{method}", pair="java:python", budget=1)
    assert (statuses(result), reasons(result)) == ({"E.one": "unverified"}, ["the translation lacks the enum E"])
    assert files["E.java"] in replay.asked[0]


def test_a_prototype_leads_to_the_file_that_defines_it(translate, replay, tmp_path):
    files = {"two.h": "int twice(int n);\n", "two.cpp": '#include "two.h"\nint twice(int n) { return 2 * n; }\n'}
    files["main.cpp"] = '#include "two.h"\nint four(int n) { return twice(twice(n)); }\n'
    assert not reasons(translate(files, TWICE, "def four(n):\n    return twice(twice(n))")) and len(replay.asked) == 2
    assert printed(tmp_path / "out", "import main; print(main.four(2))") == "8"


def test_a_change_to_a_header_on_the_include_path_or_to_the_guidance_is_noticed(translate, tmp_path):
    files, paths = {"a.cpp": f"#include <week.h>\n{WEEKS}"}, [tree(tmp_path / "include", {"week.h": "int a;"})]
    assert [translate(files, RIGHT, include_paths=paths)["reused"] for _ in "12"] == [0, 1]
    tree(paths[0], {"week.h": "int b;"})
    assert translate(files, RIGHT, include_paths=paths)["reused"] == 0
    assert translate(files, RIGHT, include_paths=paths, preconditions=["n > 0"])["reused"] == 0


def test_a_long_class_goes_in_parts_and_comes_back_as_one(translate, replay, tmp_path):
    methods = "".join(f"    int add{n}(int x) {{ return x + base + {n}; }}\n" for n in range(8))
    source = f"import java.util.*;\nclass Adder {{\n{methods}    int base = 5;\n}}\n"

    def answer(message):
        asked = message.rpartition("```java")[2]
        if len(numbers := re.findall(r"add(\d)", asked)) > 2:
            return None
        state = (
            "    def __init__(self):\n        self.base = 5\n"
            if "base = 5" in asked
            else "    def __init__(self): ...\n"
        )
        added = "".join(f"    def add{n}(self, x):\n        return x + self.base + {n}\n" for n in numbers)
        return f"import math\nclass Adder:\n{state}{added}"

    result = translate({"Adder.java": source}, answer, pair="java:python", max_tokens=100)
    assert result["counts"]["unverified"] == 8 and not reasons(result)
    assert all("int base = 5;" in message for message in replay.asked if "add0" in message)
    written = (tmp_path / "out/Adder.py").read_text()
    assert [written.count(text) for text in ("import math", "class Adder", "__init__")] == [1, 1, 1]
    assert printed(tmp_path / "out", "from Adder import *; print(Adder().add0(1), Adder().add7(1))") == "6 13"


def test_a_function_that_gets_no_answer_is_listed_and_asked_for_again(translate):
    def answer(message):
        asked = message.rpartition("```cpp")[2]
        return None if "days" in asked else "WEEK = 7\n" * ("WEEK" in asked) + TWICE * ("twice" in asked)

    result = translate({"a.cpp": WEEKS}, answer)
    assert (statuses(result), reasons(result)) == (
        {"twice": "unverified"},
        ["its translation loops, or runs past the output limit"],
    )
    assert statuses(translate({"a.cpp": WEEKS}, RIGHT)) == dict.fromkeys(BOTH, "unverified")


@pytest.mark.parametrize("shown_by", ["choosing", "held out"])
def test_a_difference_on_either_sample_counts_and_the_edges_are_told_apart(
    replay, cli, tmp_path, monkeypatch, needs, shown_by
):
    needs("bwrap", "g++")
    record, compare, held, run = DifferentialTester.record, DifferentialTester.compare, [], set()

    def recorded(tester, originals, *, held_out=False):
        behaviours = record(tester, originals, held_out=held_out)
        held.extend(behaviours * held_out)
        return behaviours

    def compared(tester, comparands):
        run.update(comparand.code for comparand in comparands)
        is_held_out = any(comparand.behaviour is other for comparand in comparands for other in held)
        edge = Verdict("wrong_answer", "the results differ", at_edges=True)
        return [
            replace(edge, compared=verdict.compared) if is_held_out == (shown_by == "held out") else verdict
            for verdict in compare(tester, comparands)
        ]

    monkeypatch.setattr(DifferentialTester, "record", recorded)
    monkeypatch.setattr(DifferentialTester, "compare", compared)
    tree(tmp_path / "src", {"a.cpp": WEEKS})
    replay.answers[:] = [RIGHT]
    command = ["translate", "--server", replay.url, "src", "--pair=cpp:python", "-o", "out", "--verify", "--budget=2"]
    ended = cli(*command)
    assert (ended.returncode, cli(*command, "--fail-on=ordinary").returncode) == (3, 0)
    assert "2 differs (2 only at the edges)" in ended.stdout and ended.stdout.startswith("differs at the edges")
    assert "2 only at the edges" in (tmp_path / "out/sagkit.html").read_text()
    assert run == {(tmp_path / "out/a.py").read_bytes().decode()}
    assert len(replay.asked) == 1 + (shown_by == "choosing")


def test_500_functions_of_one_name(translate):
    def answer(message):
        return "".join(f"def f(n):\n    return f(n - 1) + {n}\n" for n in re.findall(r"f\(T(\d+) n\) \{", message))

    source, began = "".join(f"int f(T{n} n) {{ return f(n - 1) + {n}; }}\n" for n in range(500)), time.process_time()
    result = translate({"a.cpp": source}, answer)
    assert result["counts"]["unverified"] == 500 and time.process_time() - began < 20


@pytest.mark.slow
def test_a_local_instruct_model(cli, tmp_path, pretrained):
    tree(tmp_path, {"a.cpp": "int twice(int n) { return 2 * n; }\n"})
    pretrained(model := "HuggingFaceTB/SmolLM2-135M-Instruct")
    result = json.loads(
        cli("translate", "--model", model, "a.cpp", "--pair=cpp:python", "-o", "out", "--budget=1", "--json").stdout
    )
    assert (
        sum(result["counts"].values()) >= 1
        and printed(tmp_path / "out", "compile(open('a.py').read(), '', 'exec')") == ""
    )
    assert sagkit.translate(model, "a.cpp", "out", pair="cpp:python", budget=1) == result | {"reused": 1}


def test_a_command_that_exits_with_3_has_finished(replay, cli, tmp_path):
    tree(tmp_path / "src", {"a.cpp": WEEKS})
    replay.answers[:] = [TWICE]
    command = ["translate", "--server", replay.url, "src", "--pair=cpp:python", "--budget=1", "-o"]
    assert cli(*command, "one").returncode == 3
    assert "Reusing" not in cli(*command, "two").stderr and len(replay.asked) == 2
