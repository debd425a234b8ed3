import pytest
from hypothesis import given
from hypothesis import strategies as st

import sagkit
from sagkit.core.errors import SagkitError
from sagkit.execution.differential.calls.values import Tolerance, same_printed, same_value

# Each is a function in the four languages. The sources of `product` overflow from 13 on.
SAME = {
    "changes and prints": {
        "cpp": "int total(int a[], int n, int k) { int s = 0; while (n--) s += k * a[n]++; cout << s; return s; }",
        "java": "static int total(int[] a, int k) { int s = 0; for (int i = 0; i < a.length; i++) s += k * a[i]++;"
        " System.out.println(s); return s; }",
        "csharp": "static int Total(List<int> a, int k) { int s = 0; for (int i = 0; i < a.Count; i++) s += k * a[i]++;"
        " Console.WriteLine(s); return s; }",
        "python": "def total(a, k):\n    s = k * sum(a)\n    a[:] = [x + 1 for x in a]\n    print(s)\n    return s",
    },
    "text": {
        "cpp": "#include <string>\nstd::string back(const std::string& s) { return {s.rbegin(), s.rend()}; }",
        "java": 'package a;\npublic class A { String back(String s) { return new StringBuilder(s).reverse() + ""; } }',
        "csharp": "using System;\nnamespace X;\nclass A { string Back(string s) => string.Concat(s.Reverse()); }",
        "python": "class A:\n    def back(self, s):\n        return s[::-1]",
    },
    "matrix": {
        "cpp": "double half(int m[][MAX], int r, int c) { double t = 0; for (int i = 0; i < r * c; i++) "
        "t += m[i / c][i % c] / 2.0; return t; }",
        "java": "double half(int[][] m) { double t = 0; for (int[] r : m) for (int x : r) t += x / 2.; return t; }",
        "csharp": "static double Half(int[,] m) { double t = 0; foreach (int x in m) t += x / 2.0; return t; }",
        "python": "def half(m):\n    return sum(x / 2 for r in m for x in r)",
    },
    "state": {
        "cpp": "int c = 1; int bump(int n) { return c += n; }",
        "java": "class B { static int c = 1; static int bump(int n) { return c += n; } }",
        "csharp": "class B { static int c = 1; static int Bump(int n) { return c += n; } }",
        "python": "c = 1\ndef bump(n):\n    global c\n    c += n\n    return c",
    },
}
PRODUCT = "int product(int n) { int r = 1; for (int i = 2; i <= n; i++) r *= i; return r; }"
EXACT = "import math\ndef product(n):\n    return math.factorial(max(n, 0))"


def verified(needs, pair, rows):
    needs("bwrap", *pair.split(":"))
    listed = [{"id": name, "source": source, "prediction": code} for name, (source, code) in rows.items()]
    return {row["id"]: row for row in sagkit.verify(listed, pair)["rows"]}


def test_a_difference_names_a_function_that_stands_for_another(needs):
    source = "int twice(int n) { return 2 * n; } int scaled(int n) { return twice(n) + 1; }"
    helper, outer = "def twice(n):\n    return 2 * n\n", "def other_name(n):\n    return twice(n) + 1"
    found = verified(needs, "cpp:python", {"left out": (source, helper), "renamed": (source, helper + outer)})
    assert found["left out"]["verdict"] == "differs"
    assert found["left out"]["reason"].endswith("(with twice taken for scaled)")
    assert found["renamed"]["verdict"] == "agrees"


@pytest.mark.parametrize("pair", ["java:python", "csharp:python", "cpp:java", "python:csharp", "python:cpp"])
def test_each_language_on_either_side(needs, pair):
    ours, theirs = pair.split(":")
    rows = {name: (codes[ours], codes[theirs]) for name, codes in SAME.items()}
    rows["wrong"] = (rows["state"][0], rows["state"][1].replace("c = 1", "c = 2"))
    rows["broken"] = (rows["state"][0], rows["state"][1].replace("+= n", "+= n +"))
    if theirs == "python":
        rows["overflow"] = (PRODUCT, EXACT)
        rows["unknown"] = ("int f(int n) { return missing(n); }", "def f(n):\n    return n")
    found = verified(needs, pair, rows)
    assert {name: found[name]["verdict"] for name in SAME} == dict.fromkeys(SAME, "agrees"), found
    assert [found["wrong"][key] for key in ("verdict", "expected", "got")] == ["differs", "2", "3"]
    assert found["wrong"]["input"].lower() == "bump(1)"
    assert (found["broken"]["verdict"], found["broken"]["failure"]) == ("differs", "compile_error")
    if theirs == "python":
        assert (found["overflow"]["verdict"], found["overflow"]["at_edges"]) == ("differs", True)
        assert found["overflow"]["input"] == "product(13)"
        assert "the source does not compile" in found["unknown"]["reason"]


SORT = "void order(vector<int>& v) { sort(v.begin(), v.end()); }"
FROM_CPP = {
    "overflow": (PRODUCT, EXACT, "agrees"),
    "wraps": (PRODUCT.replace("int", "unsigned"), EXACT, "differs"),
    "past the end": (
        "int at(int a[], int n, int i) { return a[i]; }",
        "def at(a, n, i):\n    return a[i % n]",
        "agrees",
    ),
    "far past the end": (
        "int at(int a[], int n, int i) { return a[(i & 1) * (n + (i & 63))]; }",
        "def at(a, n, i):\n    assert i % 2 == 0\n    return a[0]",
        "agrees",
    ),
    "unset": (
        "int odd(int n) { int r; if (n % 2) r = n; return r; }",
        "def odd(n):\n    assert n % 2\n    return n",
        "agrees",
    ),
    "overloads std": (
        "int max(int a, int b, int c) { return max(a, max(b, c)); }",
        "def most(*a):\n    return max(a)",
        "agrees",
    ),
    "macros": (
        "#define int long long\n#define K 3\nint f(int n) { return K * n; }",
        "f = 0\ndef f(n): return 3 * n",
        "agrees",
    ),
    "macros end": ("int f(int K) { return K + sizeof(int); }", "def f(k): return k + 4", "agrees"),
    "characters": (
        "void up(char s[]) { for (; *s; s++) *s = toupper(*s); }",
        "def up(s):\n    s[:] = map(str.upper, s)",
        "agrees",
    ),
    "endless source": ("int f(int n) { while (n == 3); return n; }", "def f(n): return n", "unverified"),
    "fenced": (SORT, "Here it is:\n```python\ndef order(v):\n    v.sort()\n```\nDone.", "agrees"),
    "in place": (SORT, "def order(v):\n    v.sort()", "agrees"),
    "not in place": (SORT, "def order(v):\n    v = sorted(v)", "differs"),
    "floors": ("int half(int n) { return n / 2; }", "def half(n): return n // 2", "differs"),
    "constant": ("bool f(int n) { return n > 1900; }", "def f(n): return n >= 1900", "differs"),
    "prints": ('void f(int n) { cout << n << " " << n; }', "def f(n):\n    print(n)\n    print(n)", "differs"),
    "endless": ("int f(int n) { return n; }", "def f(n):\n    while n: pass\n    return n", "differs"),
    "exits": ("int f(int n) { return n; }", "import os\ndef f(n): os._exit(0)", "differs"),
    "empty": ("int f(int n) { return n; }", "", "differs"),
    "second function": (
        "int f(int n) { return n; } int g(int n) { return -n; }",
        "def f(n): return n\ndef g(n): return n",
        "differs",
    ),
    "one result": ("int f(int n) { return 1; }", "def f(n): return 1", "unverified"),
    "every input": ("int f(bool b) { return b; }", "def f(b): return b", "agrees"),
    "random": ("int f(int n) { return rand(); }", "def f(n): return 1", "unverified"),
    "object": ("struct N { int v; }; int f(N* n) { return n->v; }", "def f(n): return n.v", "unverified"),
    "by reference": ("void f(int& n) { n++; }", "def f(n): n += 1", "unverified"),
    "open bracket": ("int f(int n) { return n;", "def f(n): return n", "unverified"),
}


def test_undefined_behaviour_never_counts_and_weak_evidence_never_agrees(needs):
    found = verified(needs, "cpp:python", {name: row[:2] for name, row in FROM_CPP.items()})
    assert {name: row["verdict"] for name, row in found.items()} == {name: row[2] for name, row in FROM_CPP.items()}
    assert (found["not in place"]["reason"], found["not in place"]["input"]) == (
        "v differs afterwards",
        "order([2, 1])",
    )
    assert found["constant"]["input"] == "f(1900)"


def test_bad_use_is_explained(needs, cli, tmp_path, monkeypatch):
    needs("bwrap")
    (tmp_path / "rows.csv").write_text('\ufeffID;Source;Prediction\r\n7;"def f(n): return n";"def f(n): return -n"\r\n')
    ended = cli("verify", "rows.csv", "--pair", "python:python")
    assert (ended.returncode, ended.stdout.split(":")[:2]) == (3, ["7", " differs"])
    assert "SOURCE:TARGET" in cli("verify", "rows.csv", "--pair", "python").stderr
    assert "There is no file" in cli("verify", "other.csv", "--pair", "cpp:python").stderr
    with pytest.raises(SagkitError, match="Row 1 has no prediction"):
        sagkit.verify([{"source": "x"}], "cpp:python")
    monkeypatch.setattr("shutil.which", lambda name: None if name == "g++" else f"/usr/bin/{name}")
    assert "apt install g++" in cli("verify", "rows.csv", "--pair", "cpp:python").stderr


@pytest.mark.parametrize(
    ("expected", "got", "is_same"),
    [
        (True, 1, True),
        (5, 5.0, True),
        (10**7, 10**7 + 0.5, False),
        (0.1 + 0.2, 0.3, True),
        (1.0, 10**400, False),
        ("ab", ["a", "b"], True),
        ({"set": [10, 2]}, [2, 10], True),
        ({"map": [["a", 1], ["b", 2]]}, {"map": [["b", 2], ["a", True]]}, True),
        ({"map": [["a", 1]]}, {"map": [["a", 2]]}, False),
        ({"object": {"m_topLeft": 1, "w": 2}}, {"object": {"width": 2, "_top_left": 1}}, True),
        ({"object": {"x": 1, "y": 2}}, {"object": {"x": 2, "y": 1}}, False),
        ({"object": {"x": 1, "y": 2}}, {"object": {"x": 1}}, False),
        ({"object": {"x": 1, "y": 2}}, [1, 2], True),
        ({"enum": "DarkRed", "value": 3}, {"enum": "DARK_RED", "value": 4}, True),
        ({"enum": "Red", "value": 3}, 4, False),
        ([-1, 65], {"bytes": [255, 65]}, True),
        (float("nan"), float("nan"), True),
        (float("inf"), 1e300, False),
        (1e-12, 0.0, False),
        ([2, 1], [1, 2], False),
        ([], None, False),
        ("1", 1, False),
    ],
)
def test_same_value(expected, got, is_same):
    assert same_value(expected, got, Tolerance(1e-6)) == is_same


@given(st.integers(0, 10**9))
def test_printed_integers_are_exact_and_decimals_have_six_digits(number):
    assert not same_printed(str(number), str(number + 1))
    assert same_printed(f"{number / 7:g} \n", f"{number / 7}")


def test_the_rarer_spaces_are_tried_where_a_library_knows_them(needs):
    needs("bwrap", "g++")
    source = "bool blank(const std::string& s) { for (char c : s) if (!isspace(c)) return false; return true; }"
    drafts = [f"def blank(s): return all(c in {spaces!r} for c in s)" for spaces in (" \t\n", " \t\n\r\v\f")]
    rows = sagkit.verify([{"source": source, "prediction": draft} for draft in drafts], "cpp:python")["rows"]
    assert [row["verdict"] for row in rows] == ["differs", "agrees"]


def test_an_example_that_the_translation_cannot_take_leaves_it_unverified(needs):
    needs("bwrap", "g++")
    row = {"source": "def last(n: int):\n    return abs(n) % 10", "examples": ["last(8718452538119)"]}
    drafts = [f"int last({kind} n) {{ return llabs(n) % 10; }}" for kind in ("int", "long long")]
    rows = sagkit.verify([row | {"prediction": draft} for draft in drafts], "python:cpp")["rows"]
    assert [row["verdict"] for row in rows] == ["unverified", "agrees"]
