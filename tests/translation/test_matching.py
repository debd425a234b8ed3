"""Finding a source's functions and values in its translation."""

import pytest
from source_trees import printed, reasons, statuses

from sagkit.translation.discovery import SourceFile
from sagkit.translation.source_file import FileWork
from sagkit.translation.values import changed_values

AUTO = "class S(Enum):\n    A = auto()\n    B = auto()"


@pytest.mark.parametrize(
    ("pair", "source", "translation", "change"),
    [
        ("cpp:python", "const int LIMIT = 100;", "LIMIT = 10", "LIMIT is 100 but became 10"),
        ("cpp:python", "const int M = 1e9 + 7;", "M: int = 10**9 + 9", "M is 1000000007 but became 1000000009"),
        ("cpp:python", "const int M = 1e9 + 7;", "M = 10**9 + 7", ""),
        ("cpp:python", "const int A = -7, B = A / 2;", "A = -7\nB = A // 2", "B is -3 but became -4"),
        ("cpp:python", "enum S { A = 200, B = 2 };", AUTO, "A is 200 but became 1"),
        ("cpp:python", "enum S { A = 1, B };", AUTO, ""),
        ("cpp:python", "enum S { A = 2, B = 4 };", "class S(IntFlag):\n    A = 2\n    B = auto()", ""),
        ("cpp:python", "enum { A, B };", "A = 0\nB = 2", "B is 1 but became 2"),
        ("cpp:python", "int T[] = {1, 2};", "T = (1, 3)", "T is [1, 2] but became [1, 3]"),
        ("cpp:python", "int T[] = {1, 2};", "T = [1]\nT.append(2)", ""),
        ("cpp:python", "const char C = 'A', T[] = {'a', 'b'};", "C = 65\nT = 'ab'", ""),
        ("cpp:python", "const float F = 0.1f;", "F = 0.10000000149011612", ""),
        ("cpp:python", "const double F = 0.1;", "F = 0.10000001", "F is 0.1 but became 0.10000001"),
        ("cpp:python", "const int N = 1; int n = 2;", "N = f()\nn = 2", ""),
        ("cpp:python", "#if X\nconst int N = 1;\n#else\nconst int N = 2;\n#endif", "N = 2", ""),
        ("java:python", "enum S { A, B }", AUTO, ""),
        ("java:python", "class A { static int x = 1; static { x = 2; } }", "x = 2", ""),
        (
            "java:python",
            "class A { static final int N = 1; } class B { static final int N = 2; }",
            "class A:\n    N = 1\nclass B:\n    N = 1",
            "N is 2 but became 1",
        ),
        ("python:java", "TOP = 'a b'", 'class A { static final String TOP = "ab"; }', "TOP is 'a b' but became 'ab'"),
        ("cpp:csharp", "enum S { A = 1, B };", "enum S { A, B = 2 }", "A is 1 but became 0"),
    ],
)
def test_a_value_that_surely_changed_is_found(pair, source, translation, change):
    work = FileWork(SourceFile("a", "a", source), *pair.split(":"))
    assert "".join(found for _, found in changed_values(work, translation)) == change


def test_a_changed_value_is_listed_and_shown_to_the_model(translate, replay):
    files = {"a.cpp": "const int LIMIT = 100;"}
    result = translate(files, "LIMIT = 10", budget=1)
    assert reasons(result) == ["the translation changes a value: LIMIT is 100 but became 10"]
    assert not reasons(translate(files, "LIMIT = 10", "LIMIT = 100")) and "but became 10" in replay.asked[-1]


@pytest.mark.parametrize(
    "answer",
    [
        "class P:\n    def __init__(self, x): self._x = x\n    @property\n    def x(self): return self._x\n"
        "    @x.setter\n    def x(self, x): self._x = x",
        "@dataclass\nclass P:\n    x: int",
    ],
)
def test_a_property_or_a_field_stands_for_a_getter_and_a_setter(translate, answer):
    source = "class P { int x; P(int x) { this.x = x; } int getX() { return x; } void setX(int x) { this.x = x; } }"
    result = translate({"P.java": source}, answer, pair="java:python", verify=True, budget=1)
    assert (statuses(result), reasons(result)) == (dict.fromkeys(["P.P", "P.getX", "P.setX"], "verified"), [])


def test_operators_are_found_as_special_methods(translate):
    source = """#include <string>
    struct C { int n; C(int n): n(n) {} operator std::string() const;
      int add(int d) { return n - d; } int operator+(int d) const { return n + d; } };
    C::operator std::string() const { return std::to_string(n); }
    bool operator<(const C& a, const C& b) { return a.n < b.n; }"""
    methods = [("__init__(self, n)", "self.n = n"), ("__str__(self)", "return str(self.n)")]
    methods += [("__add__(self, d)", "return self.n + d"), ("add(self, d)", "return self.n - d")]
    methods += [("__lt__(self, b)", "return self.n < b.n")]
    answer = "class C:\n" + "".join(f"    def {heading}: {body}\n" for heading, body in methods)
    result = translate({"c.cpp": source}, answer, verify=True, budget=1)
    expected = dict.fromkeys(["C.C", "C.add", "C.operator+", "operator<", "C.operator std::string"], "verified")
    assert (statuses(result), reasons(result)) == (expected, [])


def test_a_special_method_is_found_in_java(translate):
    source, answer = "class A:\n    def __str__(self): return 'a'", 'class A { String toString() { return "a"; } }'
    assert not reasons(translate({"a.py": source}, answer, pair="python:java", budget=1))


@pytest.mark.parametrize("names", [("f", "f"), ("a_f", "b_f")])
def test_functions_of_different_namespaces_are_named_after_them(translate, tmp_path, names):
    source = "namespace a { int f(int x) { return x + 1; } }\nnamespace b { int f(int x) { return x + 2; } }"
    answer = "def {}(x): return x + 1\ndef {}(x): return x + 2".format(*names)
    assert statuses(translate({"n.cpp": source}, answer, verify=True)) == {"a.f": "verified", "b.f": "verified"}
    assert printed(tmp_path / "out", "import n; print(n.a_f(0), n.b_f(0))") == "1 2"
