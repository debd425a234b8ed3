"""The output as a tree: its files' names, their imports, cycles among them, and headers that join their sources."""

import pytest
from source_trees import printed, reasons, statuses

import sagkit


def by_file(answers):
    """Answers a request with the code for the output that it names."""
    return lambda message: next(code for path, code in answers.items() if f"for {path}:" in message)


PARITY = {
    "p/Ev.java": "package p; public class Ev { public static boolean even(int n) { return n <= 0 || Od.odd(n % 9 - 1); } }",  # noqa: E501
    "p/Od.java": "package p; public class Od { public static boolean odd(int n) { return n > 0 && Ev.even(n % 9 - 1); } }",  # noqa: E501
}
EVEN = "class Ev:\n    @staticmethod\n    def even(n): return n <= 0 or Od.odd(n % 9 - 1)\n"
ODD = 'class Od:\n    @staticmethod\n    def odd(n, _: Ev = None):\n        "Doc."\n        return n > 0 and Ev.even(n % 9 - 1)\n'  # noqa: E501


@pytest.mark.parametrize(
    ("start", "verify"),
    [
        ("from .{0} import {0}\n", True),
        ("from p.{0} import {0}\n", False),
        ("from {1} import {0}\n", False),
        ("", False),
    ],
)
def test_files_that_need_each_other_load_in_either_order(translate, replay, tmp_path, start, verify):
    answers = by_file({"p/Ev.py": start.format("Od", "od") + EVEN, "p/Od.py": start.format("Ev", "ev") + ODD})
    result = translate(PARITY, answers, pair="java:python", verify=verify)
    assert (reasons(result), len(replay.asked)) == ([], 2)
    assert set(statuses(result).values()) == {"verified" if verify else "unverified"}
    assert "translated later" in replay.asked[0] and "already translated" in replay.asked[1]
    assert printed(tmp_path / "out", "from p.Ev import Ev; print(Ev.even(4))") == "True"
    assert printed(tmp_path / "out", "from p.Od import Od; print(Od.odd(4))") == "False"
    assert translate(PARITY, answers, pair="java:python", verify=verify)["reused"] == 2


def test_a_base_class_stays_imported_and_a_cycle_that_cannot_load_is_listed(translate, tmp_path):
    answers = {"p/Ev.py": EVEN, "p/Od.py": ODD.replace("Od:", "Od(Ev):")}
    assert not reasons(translate(PARITY, by_file(answers), pair="java:python"))
    assert printed(tmp_path / "out", "import p.Od, p.Ev; print(p.Ev.Ev.even(4))") == "True"
    answers["p/Ev.py"] += "FIRST = Od.odd(1)"
    assert "need each other" in reasons(translate(PARITY, by_file(answers), pair="java:python", budget=1))[0]


def test_a_cycle_in_a_compiled_target_is_judged_whole(translate):
    answers = {path: text.replace("n % 9 - 1", "(n % 9) - 1") for path, text in PARITY.items()}
    result = translate(PARITY, by_file(answers), pair="java:java", verify=True, budget=1)
    assert (set(statuses(result).values()), reasons(result)) == ({"verified"}, [])


@pytest.mark.parametrize(
    ("start", "call", "error"),
    [
        ("from plant import Plant", "Plant", ""),
        ("from .Plant import Plant", "Plant", ""),
        ("from garden.flowers import Plant as P", "P", ""),
        ("import os, plant", "plant.Plant", ""),
        ("from . import Plant", "Plant.Plant", ""),
        ("try:\n    import numpy\nexcept ImportError:\n    pass", "Plant", ""),
        ("import numpy", "Plant", "No module named 'numpy'"),
        ("from Plant import Plant, Tree", "Plant", "cannot import name 'Tree'"),
    ],
)
def test_an_import_is_mended_or_listed_without_running_anything(translate, tmp_path, start, call, error):
    files = {"Plant.java": "class Plant { static int one() { return 1; } }"}
    files["Bed.java"] = "class Bed { static int two() { return 2 * Plant.one(); } }"
    answers = {
        "Plant.py": "class Plant:\n    def one(): return 1",
        "Bed.py": f"{start}\ndef two(): return 2 * {call}.one()",
    }
    found = reasons(translate(files, by_file(answers), pair="java:python", budget=1))
    assert [error in reason for reason in found] == [True] * bool(error)
    assert printed(tmp_path / "out", "import Bed; print(Bed.two())") == "2"


def test_every_output_can_be_imported(translate, tmp_path):
    names = ["time", "class", "2-d", "json/a", "lib", "lib/math"]
    result = translate({f"{name}.cpp": "int one() { return 1; }" for name in names}, "def one(): return 1")
    modules = ["_2_d", "class_cpp", "json_cpp.a", "lib.math", "lib_cpp", "time_cpp"]
    assert sorted(file["output"][:-3].replace("/", ".") for file in result["files"]) == modules
    assert (
        printed(tmp_path / "out", "".join(f"import {name}; print({name}.one(), end='');" for name in modules))
        == "1" * 6
    )


@pytest.mark.parametrize("name", ["MyUtil", "Other"])
def test_a_java_file_is_named_like_a_class(translate, name):
    answer = f"public final class {name} {{ public static int same(int a) {{ return a; }} }}"
    files = {"my_util.py": "def same(a: int) -> int:\n    return a"}
    result = translate(files, answer, pair="python:java", verify=True, budget=1)
    assert (result["files"][0]["output"], statuses(result)) == ("MyUtil.java", {"same": "verified"})


def test_a_header_and_its_source_become_one_module(translate, replay, tmp_path):
    files = {
        "c.h": "#pragma once\nclass C { public: C(int n); int next();\nint peek() const { return n_; } int n_; };",
        "c.cpp": '#include "c.h"\nC::C(int n): n_(n) {}\nint C::next() { return ++n_; }\n',
        "use.cpp": '#include "c.h"\nint on(int n) { C c(n); c.next(); return c.next(); }\n',
    }
    whole = "from c_h import C\nclass C:\n    def __init__(self, n): self.n_ = n\n    def peek(self): return self.n_\n"
    whole += "    def next(self):\n        self.n_ += 1\n        return self.n_"
    answers = by_file({"c.py": whole, "use.py": "from c_h import C\ndef on(n): return C(n + 1).next()"})
    result = translate(files, answers, verify=True)
    found = {file["path"]: [(own["name"], own["line"]) for own in file["functions"]] for file in result["files"]}
    assert found == {"c.h": [("C.peek", 3)], "c.cpp": [("C.C", 2), ("C.next", 3)], "use.cpp": [("on", 2)]}
    assert (result["counts"]["verified"], reasons(result), len(replay.asked)) == (4, [], 2)
    assert "def next(self): ...\n" in replay.asked[1] and "def __init__(self, n): ...\n" in replay.asked[1]
    assert printed(tmp_path / "out", "import use; print(use.on(1))") == "3"
    assert translate(files, answers, verify=True) == result | {"reused": 3}


@pytest.mark.parametrize("guidance", [{"examples": ["hlf(3)"]}, {"examples": ["half("]}, {"preconditions": ["zz > 0"]}])
def test_guidance_that_fits_nothing_is_an_error_before_any_work(translate, replay, tmp_path, guidance):
    with pytest.raises(sagkit.SagkitError, match=r"fits no function|is not a call"):
        translate({"a.cpp": "int half(int n) { return n / 2; }"}, "", **guidance)
    assert not (replay.asked or (tmp_path / "out").exists())
