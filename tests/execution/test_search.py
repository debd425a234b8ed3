"""What the guided search finds, and what it tells apart. Each table is one command, so it is compiled once."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sagkit
from sagkit.core.errors import SagkitError
from sagkit.execution.differential import tester
from sagkit.execution.differential.calls.protocol import Signature, encoded
from sagkit.execution.differential.calls.value_types import Kind, ValueType, from_python, list_of, to_python
from sagkit.execution.differential.inputs.constants import Constants, constants_of
from sagkit.execution.differential.inputs.generator import InputGenerator
from sagkit.execution.differential.inputs.mutation import Mutator
from sagkit.languages.outline import functions_of

SUM = "int f(vector<int> v) { int s = 0; for (int x : v) s += x; %s return s; }"
ORDINARY, EDGES = "differs", "differs at the edges"
FROM_CPP = {
    "clamp": (
        "int f(vector<int> v) { int s = 0; for (int x : v) s += min(x, 7000); return s; }",
        "return sum(v)",
        ORDINARY,
    ),
    "keyword": ('int f(string v) { return v == "overdue" ? 0 : v.size(); }', "return len(v)", ORDINARY),
    "prefix": ("int f(string v) { return v.size(); }", "return len(v.removeprefix('www.'))", ORDINARY),
    "length": (SUM % "if (v.size() > 64) s++;", "return sum(v)", ORDINARY),
    "computed": (SUM % "if (3 * s + 1 == 2000 + 335) s++;", "return sum(v)", ORDINARY),
    "added guard": (SUM % "", "return 0 if len(v) == 11 and v[0] % 97 == 41 else sum(v)", ORDINARY),
    "guarded edge": (SUM % "if (v.empty()) return -1;", "return sum(v)", ORDINARY),
    "empty": (
        "int f(vector<int> v) { int m = 0; for (int x : v) m = max(m, x); return m; }",
        "return max(max(v), 0)",
        EDGES,
    ),
    "negative": ("int f(int v) { return v % 7; }", "return v % 7", EDGES),
    "throw": ('int f(int v) { if (v > 300) throw range_error("v"); return v; }', "return v", ORDINARY),
    "both throw": (
        'int f(int v) { if (v > 300) throw range_error("v"); return v; }',
        "assert v <= 300\n    return v",
        "agrees",
    ),
    "broken throw": ("int f(int v) { if (v > 300) throw 1; return v; }", "return Oops() if v > 300 else v", ORDINARY),
    "hash": (
        "unsigned f(string v) { unsigned h = 5381; for (char c : v) h = h * 33 + c; return h; }",
        "h = 5381\n    for c in v: h = h * 33 + ord(c)\n    return h",
        ORDINARY,
    ),
    "masked hash": (
        "unsigned f(string v) { unsigned h = 5381; for (char c : v) h = h * 33 + c; return h; }",
        "h = 5381\n    for c in v: h = (h * 33 + ord(c)) % 2**32\n    return h",
        "agrees",
    ),
    "global": ("int calls; int f(int v) { calls++; return v; }", "return v", ORDINARY),
    "kept global": (
        "int num_calls; int f(int v) { num_calls++; return v; }",
        "global numCalls\n    numCalls += 1\n    return v\nnumCalls = 0",
        "agrees",
    ),
    "static": ("int f(int v) { static int last; swap(last, v); return last + v; }", "return v", ORDINARY),
    "leaked state": ("int f(int v) { return v; }", "f.all.append(v)\n    return max(f.all)\nf.all = []", ORDINARY),
    "tiny": ("double f(int v) { return v / 4e15; }", "return v / 5e15", ORDINARY),
    "slow and endless": (
        "long f(int v) { long s = v; if (v > 70) for (int i = 0; i < 99999; i++) s++; return s; }",
        "while v > 70: pass\n    return v",
        ORDINARY,
    ),
    "slow and right": (
        "long f(int v) { long s = v; if (v > 70) for (int i = 0; i < 99999; i++) s++; return s; }",
        "for _ in range(99999 * (v > 70)): v += 1\n    return v",
        "agrees",
    ),
    "unreached": (
        "int f(string v) { if (hash<string>()(v) == 7) return -1; return v.size(); }",
        "return len(v)",
        "unverified",
    ),
    "map": (
        "int f(map<string, int> v) { int s = 0; for (auto& p : v) s += p.second; return s; }",
        "return sum(v.values())",
        "agrees",
    ),
}


def kinds(result):
    return {row["id"]: EDGES if row.get("at_edges") else row["verdict"] for row in result["rows"]}


def test_guards_throws_wrapping_state_and_work_are_compared(needs):
    needs("bwrap", "cpp")
    rows = [{"id": name, "source": row[0], "prediction": f"def f(v):\n    {row[1]}"} for name, row in FROM_CPP.items()]
    result = sagkit.verify(rows, "cpp:python")
    assert kinds(result) == {name: row[2] for name, row in FROM_CPP.items()}
    found = {row["id"]: row for row in result["rows"]}
    assert (found["keyword"]["input"], found["slow and endless"]["got"]) == ("f('overdue')", "no end")
    assert found["unreached"]["source_coverage"] == {"reached": 2, "branches": 3, "missed": ("line 1: return -1;",)}
    assert found["empty"]["reason"] == "the translation fails on an empty sequence"
    assert result["differs_at_edges"] == 2


STACK = """class Stack {
    private final List<Integer> items = new ArrayList<>();
    private final int limit;
    Stack(int limit) { this.limit = limit; }
    void push(int x) { if (items.size() < limit) items.add(x); }
    int peek() { return items.isEmpty() ? -1 : items.get(items.size() - 1); }
}"""
PORTED = """class Stack:
    def __init__(self, limit):
        self._items, self._limit = [], limit
    def push(self, x):
        if len(self._items) < self._limit:
            self._items.append(x)
    def peek(self):
        return self._items[-1] if self._items else -1
"""


def test_methods_are_compared_on_objects_after_other_calls(needs):
    needs("bwrap", "java")
    rows = [
        {"id": "right", "source": STACK, "prediction": PORTED},
        {"id": "wrong", "source": STACK, "prediction": PORTED.replace("[-1]", "[0]")},
        {
            "id": "sum",
            "source": "static int f(int a, int b) { return a * b + 1; }",
            "prediction": "def f(a, b): return a * b + 1",
        },
    ]
    result = sagkit.verify(rows, "java:python")
    assert kinds(result) == {"right": "agrees", "wrong": ORDINARY, "sum": "agrees"}
    functions = {row["id"]: row["verdict"] for row in result["rows"][1]["functions"]}
    assert functions == {"Stack.Stack": "agrees", "Stack.push": "agrees", "Stack.peek": "differs"}
    assert result["rows"][1]["input"].startswith("x = Stack(") and result["rows"][1]["input"].endswith("; x.peek()")


def test_operators_are_compared_with_special_methods(needs):
    needs("bwrap", "cpp")
    source = "struct P { int x; P(int x) : x(x) {} P operator+(const P& o) const { return P(x + o.x); } };"
    code = "class P:\n    def __init__(self, x): self.x = x\n    def __add__(self, o): return P(self.x %s o.x)"
    rows = [{"id": sign, "source": source, "prediction": code % sign} for sign in "+-"]
    assert kinds(sagkit.verify(rows, "cpp:python")) == {"+": "agrees", "-": ORDINARY}


FROM_JAVA = {
    "rows": ("static int[][] f(int v) { return new int[v & 3][2]; }", "return [[0] * 2] * (v & 3)", ORDINARY),
    "own rows": (
        "static int[][] f(int v) { return new int[v & 3][2]; }",
        "return [[0, 0] for _ in range(v & 3)]",
        "agrees",
    ),
    "copy": ("static int[] f(int[] v) { return v.clone(); }", "return v", ORDINARY),
    "no copy": ("static int[] f(int[] v) { return v; }", "return v", "agrees"),
    "lazy": ("static int[] f(int[] v) { return v.clone(); }", "return iter(v)", ORDINARY),
    "spelt out": ("static String f(String v) { return v + v; }", "return list(v + v)", ORDINARY),
    "unordered": ("static int[] f(int v) { return new int[] {v & 1, 9}; }", "return {v & 1, 9}", ORDINARY),
    "message": (
        'static int f(int v) { if (v > 5) throw new Error("" + v); return v; }',
        "if v > 5: raise OSError('' + v)\n    return v",
        ORDINARY,
    ),
    "money": ('static void f(int v) { System.out.printf("%.2f", v / 4.); }', "print(v / 4)", ORDINARY),
    "decimal": (
        "static BigDecimal f(int v) { return BigDecimal.valueOf(v, 2); }",
        "return __import__('decimal').Decimal(v) / 100",
        "agrees",
    ),
    "fields": (
        'static int f(String v) { var p = v.split(":"); return p.length == 3 && p[1].equals("59") ? 0 : v.length(); }',
        "return len(v)",
        ORDINARY,
    ),
    "sum": (
        "static int f(byte[] v) { int s = 0; for (byte b : v) s = (s + (b & 127)) % 4093; return s; }",
        "return sum(b & 127 for b in v) % 4096",
        ORDINARY,
    ),
}
BAG = "class B { List<Integer> all = new ArrayList<>(); void add(int n) { all.add(n); } }"
COUNTER = "class C { int n; boolean hit() { return ++n > 14; } int getN() { return n; } }"
RECORD = "record R(int a) { R { if (a > 40) throw new Error(); } int twice() { return 2 * a; } }"
CLASSES = {
    "late": (COUNTER, "class C:\n    n = 0\n    def hit(self):\n        self.n += 1\n        return False", ORDINARY),
    "field": (
        COUNTER,
        "class C:\n    n = 0\n    def hit(self):\n        self.n += 1\n        return self.n > 14",
        "agrees",
    ),
    "record": (
        RECORD,
        "import dataclasses\n@dataclasses.dataclass\nclass R:\n    a: int\n    def twice(self): return 2 * self.a",
        ORDINARY,
    ),
    "class's": (BAG, "class B:\n    all = []\n    def add(self, n): self.all.append(n)", ORDINARY),
    "default's": (
        BAG,
        "class B:\n    def __init__(self, v=[]): self.all = v\n    def add(self, n): self.all += [n]",
        ORDINARY,
    ),
    "static": (
        BAG.replace("List<", "static List<", 1),
        "class B:\n    all = []\n    def add(self, n): self.all.append(n)",
        "agrees",
    ),
    "only null": (
        "static int[] f(int n) { if (n > 5) throw new Error(); return null; }",
        "def f(n): assert n <= 5",
        "unverified",
    ),
    "spent": (
        "class W { int left = 9; void use(int n) { if (n > left) throw new Error(); left -= n; } }",
        "class W:\n    left = 9\n    def use(self, n):\n        self.left -= n\n        if self.left < 0: 1 / 0",
        ORDINARY,
    ),
}


def test_sharing_formats_and_long_sequences_are_compared(needs):
    needs("bwrap", "java")
    table = {name: (row[0], f"def f(v):\n    {row[1]}", row[2]) for name, row in FROM_JAVA.items()} | CLASSES
    rows = [{"id": name, "source": row[0], "prediction": row[1]} for name, row in table.items()]
    assert kinds(sagkit.verify(rows, "java:python")) == {name: row[2] for name, row in table.items()}


def test_defaults_headers_and_members_that_cannot_be_called(needs, tmp_path):
    needs("bwrap", "cpp")
    (tmp_path / "rate.h").write_text("const int RATE = 3;")
    scaled = '#include "rate.h"\nint f(int n, int k = 2) { return n * k + RATE; }'
    total = "int f(int a[], int n) { return accumulate(a, a + n, 0); }"
    box = "struct B { int n; B(int size) : n(size) {} int half() { return n / 2; } %s };"
    ported = "class B:\n    def __init__(self, size): self.n = size\n    def half(self): return self.n // 2\n"
    rows = python_rows(
        right=(scaled, "def f(n, k=2): return n * k + 3"),
        ignored=(scaled, "def f(n, k=2): return n * 2 + 3"),
        other_default=(scaled, "def f(n, k=1): return n * k + 3"),
        declared=("int f(int n, int k = 2);\nint f(int n, int k) { return n * k; }", "def f(n, k=1): return n * k"),
        whole=(total, "def f(a, n): return sum(a)"),
        start=(total, "def f(a, n): return sum(a[:n])"),
        no_length=(total, "def f(a): return sum(a)"),
        guarded=(box % "", ported, ("preconditions", "size >= 0")),
        friend=(
            box % "friend bool operator<(B a, B b) { return a.n < b.n; }",
            ported + "    def __lt__(self, o): return 0",
        ),
        shift=(box % "int operator<<(int k) { return k; }", ported, ("preconditions", "size >= 0")),
    )
    assert kinds(sagkit.verify(rows, "cpp:python", include_paths=[tmp_path])) == {
        **dict.fromkeys(("right", "guarded", "start", "no_length"), "agrees"),
        "whole": EDGES,
        **dict.fromkeys(("ignored", "other_default", "declared", "friend"), ORDINARY),
        "shift": "unverified",
    }


NODES = {
    "cpp": "struct N { int v; N *l, *r; N(int v) : N(v, 0, 0) {} N(int v, N* l, N* r) : v(v), l(l), r(r) {} };\n"
    "int depth(N* n) { return n ? 1 + max(depth(n->l), depth(n->r)) : 0; }",
    "java": "class N { int v; N l, r; N() {} N(int v, N l, N r) { this.v = v; this.l = l; this.r = r; }\n"
    "static int depth(N n) { return n == null ? 0 : 1 + Math.max(depth(n.l), depth(n.r)); } }",
}


@pytest.mark.parametrize("language", NODES)
def test_trees_are_deep_and_large_numbers_count_against_the_translation(needs, language):
    needs("bwrap", language)
    tree = "class N:\n    def __init__(self, v=0, l=None, r=None): self.v, self.l, self.r = v, l, r\n"
    tree += "def depth(n): return %s(1 + max(depth(n.l), depth(n.r)), 4) if n else 0"
    tenth, same = "long f(long n) { return n < 0 ? 0 : n / 10; }", "int f(int n) { return n; }"
    rows = python_rows(
        right=(NODES[language], tree % "(lambda a, _: a)"),
        shallow=(NODES[language], tree % "min"),
        through_float=(tenth, "def f(n): return int(max(n, 0) / 10)"),
        shown=(same, "def f(n): return (n + 2**31 - 9) % 2**32 - 2**31 + 9", ("examples", "f(-2147483648)")),
        ranged=(same, "def f(n): return n", ("preconditions", "50000 <= n <= 60000")),
    )
    assert kinds(sagkit.verify(rows, f"{language}:python")) == {
        **dict.fromkeys(("right", "ranged"), "agrees"),
        **dict.fromkeys(("shallow", "shown"), ORDINARY),
        "through_float": EDGES,
    }


def python_rows(**rows):
    return [{"id": name, "source": row[0], "prediction": row[1], **dict(row[2:])} for name, row in rows.items()]


MEAN = "def mean(v: list[int]):\n    return sum(v) // max(len(v), 1)", "def mean(v):\n    return sum(v) // len(v)"


def test_examples_and_preconditions_say_what_is_meant(needs):
    needs("bwrap")
    rows = python_rows(
        plain=MEAN,
        guarded=(*MEAN, ("preconditions", "len(v) > 0")),
        shown=(*MEAN, ("examples", ["mean([])"])),
        rare=(
            "def f(s: str): return len(s) + (s[::-1] == 'q!7-z'[::2] * 2)",
            "def f(s): return len(s)",
            ("examples", ["f('z7qz7q')"]),
        ),
        helper=("def g(n): return n % 5\ndef f(n): return g(n * 5)+n", "def g(n): return 0\ndef f(n): return n"),
        inlined=("def g(n): return n * 2\ndef f(n): return g(n)", "def f(n): return n + n"),
        forked=("def f(n): return n", "import enum\nseen = []\ndef f(n):\n    seen.append(n)\n    return seen[0]"),
        forked_right=("def f(n): return n", "import enum\ndef f(n): return n"),
        forked_endless=("def f(n): return n", "import enum\ndef f(n):\n    while n == 3: pass\n    return n"),
        untyped=("def f(n, k=2): return n * k", "def f(n, k=2): return n * 2"),
        coding=("def f(n): return n", "# Huffman coding: the tree\ndef f(n): return n"),
        starred=("def f(n, /, *, k=2): return n * k", "def f(*given): return 2 * given[0]"),
    )
    assert kinds(sagkit.verify(rows, "python:python")) == {
        **dict.fromkeys(("guarded", "inlined", "starred", "forked_right"), "agrees"),
        **dict.fromkeys(("shown", "rare", "helper", "untyped", "coding", "forked", "forked_endless"), ORDINARY),
        "plain": EDGES,
    }
    with pytest.raises(SagkitError, match=r"'len\(w\) > 0' fits no function"):
        sagkit.verify(rows, "python:python", preconditions=["len(w) > 0"])


def test_fail_on_tells_edges_apart(needs, cli, tmp_path):
    needs("bwrap")
    (tmp_path / "rows.jsonl").write_text(json.dumps(python_rows(mean=MEAN)[0]))
    command = "verify", "rows.jsonl", "--pair", "python:python"
    ended = cli(*command)
    assert ended.returncode == 3 and "0 agree, 1 differ (1 only at the edges)" in ended.stdout
    assert cli(*command, "--fail-on", "ordinary").returncode == 0
    assert cli(*command, "--precondition", "len(v) > 0").returncode == 0


def test_a_source_is_explored_once_and_gives_the_same_verdict(needs, monkeypatch, tmp_path):
    needs("bwrap")
    monkeypatch.setenv("SAGKIT_CACHE", str(tmp_path))
    first = sagkit.verify(python_rows(mean=MEAN), "python:python")["rows"]
    monkeypatch.setattr(tester, "record", None)
    assert sagkit.verify(python_rows(mean=MEAN), "python:python")["rows"] == first


def test_constants_are_read_as_the_language_writes_them():
    code = r"""f(-40, 0x1Fu, 1'000LL, 017, 2.5f, 1e3, INT_MAX, 'x', "a\tb", "\d"); // 99 "no" """
    assert constants_of(code, "cpp") == Constants((40, -40, 31, 1000, 15, 2.5, 2**31 - 1), ("x", "a\tb", "\\d"))


SCALARS = st.sampled_from(
    [
        *map(ValueType, (Kind.INT, Kind.FLOAT, Kind.BOOL)),
        ValueType(Kind.INT, low=0, high=255),
        ValueType(Kind.STRING, high=127),
        ValueType(Kind.CHAR, high=127),
        ValueType(Kind.ENUM, name="E", names=("A", "B")),
    ]
)


def containers(inner):
    return st.one_of(
        inner.map(list_of),
        st.builds(lambda kind, own: ValueType(kind, (own,)), st.sampled_from([Kind.OPTIONAL, Kind.NULLABLE]), inner),
        SCALARS.map(lambda own: ValueType(Kind.SET, (own,))),
        st.builds(lambda *parts: ValueType(Kind.MAP, parts), SCALARS, inner),
        st.builds(
            lambda kind, *parts: ValueType(kind, parts), st.sampled_from([Kind.TUPLE, Kind.OBJECT]), inner, inner
        ),
    )


@settings(max_examples=60)
@given(st.lists(st.recursive(SCALARS, containers, max_leaves=3), min_size=2, max_size=2), st.integers(0, 99))
def test_every_mutant_fits_its_types_and_keeps_its_length(types, seed):
    rng, signature = random.Random(seed), Signature((*types, ValueType(Kind.INT)))
    [function] = functions_of("def f(a, b, n): return a[0], b[0]", "python")
    generator = InputGenerator(function, signature, Constants((300, -7.5), ("é!", "key"), True), rng)
    mutator, call = Mutator([generator], rng), generator.call()
    for _ in range(8):
        changes = (
            mutator.at_random(call),
            mutator.towards(call, 3, 20),
            mutator.with_null(call),
            mutator.with_length(call, 9),
        )
        call = rng.choice([call, *filter(None, changes)])
        encoded(call, [signature])
        written = list(map(from_python, to_python(call.arguments), generator.types))
        assert to_python(written) == to_python(call.arguments)
        flat = [call.arguments[at] for at in generator.sequences if types[at].dimensions == 1 and generator.lengths]
        if all(types[at].dimensions == 1 for at in generator.sequences):
            assert all(len(items) == call.arguments[2] for items in flat if items is not None)


def test_a_tree_of_lists_stays_small():
    node = ValueType(Kind.OBJECT, (ValueType(Kind.INT, high=9),), name="Tree")
    for _ in range(6):
        node = ValueType(Kind.OBJECT, (ValueType(Kind.LIST, (node,)),), name="Tree")
    [function] = functions_of("def f(tree): pass", "python")
    generator = InputGenerator(function, Signature((node,)), Constants(), random.Random(0))
    assert max(len(repr(generator.call())) for _ in range(50)) < 10_000
